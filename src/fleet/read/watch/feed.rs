//! One client's stream of a hub's events.
//!
//! An informer resumes from the last version that it saw, and only a cursor works on every replica.
//! So the events of each change are sent in one piece with their bookmark, and wherever the stream
//! is ended, the client holds the cursor of what it has seen.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream;
use tokio::sync::watch;
use tokio::time::{Instant, Sleep, sleep};

use super::history::Frame;
use super::hub::Reading;
use super::lines::{self, Lines};
use super::resume::Occasion;
use super::sharing::{Joined, Subscription};
use super::store::Entry;
use crate::api::{ApiError, Body, compute};

/// As often as an API server sends a bookmark.
const HEARTBEAT: Duration = Duration::from_secs(60);

/// What a watch is sent before the changes that follow its origin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Opening {
    Nothing,
    /// An `ADDED` for each object.
    State,
    /// The same, and a bookmark that says that they were all.
    StateAndMark,
    /// The one selected object, unless it still has this version.
    ChangeSince(u64),
}

pub(super) struct Feed {
    subscription: Subscription,
    changed: watch::Receiver<()>,
    /// The objects still to be sent as `ADDED`; they come before `ready`.
    initial: std::vec::IntoIter<Arc<Entry>>,
    ready: VecDeque<Bytes>,
    /// The frame that the client will have seen once `ready` is sent, and the number after it.
    last: Arc<Frame>,
    next: u64,
    /// The version of the last object that was sent, and the frame whose cursor is on record for it.
    resume_point: Option<(u64, Arc<Frame>)>,
    is_shared: bool,
    bookmarks: bool,
    owes_columns: bool,
    deadline: Instant,
    /// Rings at the next heartbeat, or at the deadline.
    alarm: Pin<Box<Sleep>>,
    ended: bool,
}

impl Feed {
    pub(super) fn new(
        joined: Joined,
        opening: Opening,
        bookmarks: bool,
        lifetime: Duration,
    ) -> Result<Self, ApiError> {
        let Joined {
            subscription,
            stand,
            is_shared,
            ..
        } = joined;
        let hub = subscription.hub().clone();
        let (first, initial) = match opening {
            Opening::Nothing => {
                let encode = || hub.encoder.changes(&stand.missed);
                (compute::run(stand.missed.len() << 10, encode)?, Vec::new())
            }
            Opening::State | Opening::StateAndMark => (Lines::default(), stand.entries),
            Opening::ChangeSince(version) => {
                let entry = stand.entries.first().map(|entry| &**entry);
                (hub.encoder.change_since(entry, version)?, Vec::new())
            }
        };
        if stand.is_reordered {
            let points = &hub.resume_points;
            points.refuse(first.earlier_versions.iter().chain(&first.version));
        }
        let sends_events = !first.bytes.is_empty() || !initial.is_empty();
        let mut feed = Self {
            subscription,
            changed: hub.subscribe(),
            initial: initial.into_iter(),
            ready: VecDeque::new(),
            last: Arc::new(Frame::new(Lines::default(), stand.cursor, Vec::new())),
            next: stand.next,
            resume_point: None,
            is_shared,
            bookmarks,
            owes_columns: hub.selection.plan.form.is_table(),
            deadline: Instant::now() + lifetime,
            alarm: Box::pin(sleep(lifetime.min(HEARTBEAT))),
            ended: false,
        };
        feed.record(&first);
        let first = first.bytes;
        feed.ready.push_back(match (bookmarks, opening) {
            (true, Opening::StateAndMark) => hub.encoder.bookmark(&feed.last.cursor, true),
            (true, _) if sends_events => [first, feed.bookmarked()].concat().into(),
            _ => first,
        });
        Ok(feed)
    }

    /// Whether the watch begins without any event.
    pub(super) fn is_current(&self) -> bool {
        self.initial.len() == 0 && self.ready.iter().all(Bytes::is_empty)
    }

    /// Records that the opening events, which end with `lines`, take the client to the cursor.
    fn record(&mut self, lines: &Lines) {
        if let Some(version) = lines.version {
            let points = &self.subscription.hub().resume_points;
            points.record(version, &self.last.cursor, Occasion::Opening);
            self.resume_point = Some((version, self.last.clone()));
        }
    }

    /// Keeps the last object's version fit to resume from, however long no event has followed it.
    fn renew_resume_point(&mut self) {
        if let Some((version, frame)) = &mut self.resume_point {
            let points = &self.subscription.hub().resume_points;
            points.advance(*version, &frame.cursor, &self.last.cursor);
            *frame = self.last.clone();
        }
    }

    pub(super) fn into_body(self) -> Body {
        Body::from_stream(stream::unfold(self, |mut feed| async move {
            let mut lines = feed.lines().await?;
            if feed.owes_columns
                && let Some(with_columns) = feed.subscription.hub().encoder.with_columns(&lines)
            {
                // kubectl takes no notice of a bookmark, or of its columns.
                feed.owes_columns = lines.starts_with(br#"{"type":"BOOKMARK""#);
                lines = with_columns;
            }
            Some((Ok(lines), feed))
        }))
    }

    /// One or more whole events, or `None` at the end.
    async fn lines(&mut self) -> Option<Bytes> {
        loop {
            if let Some(entry) = self.initial.next() {
                match self
                    .subscription
                    .hub()
                    .encoder
                    .state(&entry, self.is_shared)
                {
                    Ok(lines) => {
                        if self.initial.len() == 0 {
                            self.record(&lines);
                        }
                        tokio::task::coop::consume_budget().await;
                        return Some(lines.bytes);
                    }
                    Err(error) => self.fail(&error),
                }
            }
            match self.ready.pop_front() {
                Some(lines) if lines.is_empty() => {}
                Some(lines) => return Some(lines),
                None if self.ended => return None,
                None => self.fill().await,
            }
        }
    }

    async fn fill(&mut self) {
        if Instant::now() >= self.deadline {
            return self.close();
        }
        self.changed.mark_unchanged();
        match self.subscription.hub().read(self.next) {
            Reading::Frames(frames) if frames.is_empty() => self.wait().await,
            Reading::Frames(frames) => {
                for frame in frames {
                    if !frame.lines.bytes.is_empty() {
                        self.resume_point = frame.lines.version.map(|it| (it, frame.clone()));
                    }
                    (self.last, self.next) = (frame, self.next + 1);
                    self.ready.push_back(match self.bookmarks {
                        true => self.bookmarked(),
                        false => self.last.lines.bytes.clone(),
                    });
                }
            }
            Reading::LeftBehind => self.close(),
            // An API server just closes the watches of a deleted CRD.
            Reading::Ended(error) if error.is_not_found() => self.ended = true,
            Reading::Ended(error) => self.fail(&error),
        }
    }

    async fn wait(&mut self) {
        tokio::select! {
            biased;
            _ = self.changed.changed() => {}
            () = &mut self.alarm => {
                let now = Instant::now();
                self.alarm.as_mut().reset(self.deadline.min(now + HEARTBEAT));
                self.renew_resume_point();
                if now < self.deadline {
                    self.bookmark();
                }
            }
        }
    }

    /// The last frame's events, and its bookmark.
    fn bookmarked(&self) -> Bytes {
        let Frame {
            lines,
            cursor,
            bookmarked,
            ..
        } = &*self.last;
        let encode = || {
            [
                lines.bytes.clone(),
                self.subscription.hub().encoder.bookmark(cursor, false),
            ]
            .concat()
            .into()
        };
        bookmarked.get_or_init(encode).clone()
    }

    fn bookmark(&mut self) {
        if self.bookmarks {
            self.ready
                .push_back(self.bookmarked().slice(self.last.lines.bytes.len()..));
        }
    }

    fn close(&mut self) {
        self.bookmark();
        self.ended = true;
    }

    fn fail(&mut self, error: &ApiError) {
        self.initial = Vec::new().into_iter();
        self.ready = [lines::error(error)].into();
        self.ended = true;
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.renew_resume_point();
    }
}
