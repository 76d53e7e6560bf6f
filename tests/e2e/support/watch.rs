//! A response that is read as it comes: a watch's events, or a log's lines.

use std::time::{Duration, Instant};

use super::api::Body;
use super::{DEADLINE, Reply, Value, text};

/// Iterates over events, bookmarks included, until the server ends the watch. Waiting too long for
/// one is a panic, and so is a broken connection. Dropping it closes the connection.
pub(crate) struct Watch {
    /// The status and headers.
    pub(crate) head: Reply,
    body: Body,
    unread: Vec<u8>,
}

impl Watch {
    pub(super) fn new(head: Reply, body: Body) -> Self {
        Self {
            head,
            body,
            unread: Vec::new(),
        }
    }

    /// The next event that is not a bookmark.
    #[track_caller]
    pub(crate) fn event(&mut self) -> Value {
        self.until(|event| event["type"] != "BOOKMARK")
    }

    /// The type and object name of the next event that is not a bookmark: `ADDED web`.
    #[track_caller]
    pub(crate) fn change(&mut self) -> String {
        let event = self.event();
        assert_ne!(event["type"], "ERROR", "{event}");
        format!(
            "{} {}",
            text(&event["type"]),
            text(&event["object"]["metadata"]["name"])
        )
    }

    /// Skips events until one is `wanted`.
    #[track_caller]
    pub(crate) fn until(&mut self, wanted: impl FnMut(&Value) -> bool) -> Value {
        self.until_within(DEADLINE, wanted)
    }

    /// As [`Self::until`], for a watch that may be quiet for longer than a test usually waits.
    #[track_caller]
    pub(crate) fn until_within(
        &mut self,
        patience: Duration,
        mut wanted: impl FnMut(&Value) -> bool,
    ) -> Value {
        let end = Instant::now() + patience;
        let mut skipped = String::new();
        loop {
            let line = match self.line_before(end) {
                Ok(Some(line)) => line,
                Ok(None) => panic!("{} ended, after:\n{skipped}", self.head.asked),
                Err(error) => panic!("{error}, after:\n{skipped}"),
            };
            let event = serde_json::from_str(&line).expect(&line);
            if wanted(&event) {
                return event;
            }
            skipped += &format!("{line:.600}\n");
        }
    }

    /// The next line, `None` at an orderly end, or what broke.
    pub(crate) fn line(&mut self) -> Result<Option<String>, String> {
        self.line_before(Instant::now() + DEADLINE)
    }

    fn line_before(&mut self, end: Instant) -> Result<Option<String>, String> {
        loop {
            if let Some(length) = memchr::memchr(b'\n', &self.unread) {
                let line = String::from_utf8_lossy(&self.unread[..length]).into_owned();
                self.unread.drain(..=length);
                return Ok(Some(line));
            }
            match self
                .body
                .chunk(end.saturating_duration_since(Instant::now()))?
            {
                Some(chunk) => self.unread.extend(chunk),
                None if self.unread.is_empty() => return Ok(None),
                None => return Err(format!("{} ended within a line", self.head.asked)),
            }
        }
    }
}

impl Iterator for Watch {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        let line = self.line().unwrap()?;
        Some(serde_json::from_str(&line).expect(&line))
    }
}
