//! Numbered copies of one real object, which can be got, listed in pages and watched.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::broadcast;

use super::response::{Response, json_stream};
use crate::lab::{self, Access};
use crate::load::objects;

/// The annotation in which a changed object has the number of its event.
pub(in crate::load) const EVENT_KEY: &str = "example.com/event";

/// Of every list. The events come after it.
const VERSION: usize = 1_000_000_000;

pub(in crate::load) struct Collection {
    path: String,
    count: usize,
    original: Value,
    /// The original's JSON, cut at each mention of its name.
    pieces: Arc<[String]>,
    events: broadcast::Sender<Bytes>,
}

impl Collection {
    /// `count` copies of the object numbered 0 that `member` has at `path`.
    pub(in crate::load) fn copying(member: &Access, path: &str, count: usize) -> Result<Arc<Self>> {
        let name = objects::name(0);
        let original = lab::block_on(member.client()?.get(&format!("{path}/{name}")))?;
        let (text, quoted) = (
            original.to_string(),
            format!(r#""metadata":{{"name":"{name}"#),
        );
        Ok(Arc::new(Self {
            path: path.to_owned(),
            count,
            pieces: text.split(&quoted).map(str::to_owned).collect(),
            original,
            events: broadcast::Sender::new(1024),
        }))
    }

    pub(in crate::load) fn open_watches(&self) -> usize {
        self.events.receiver_count()
    }

    /// Tells the watches that an object has changed. Lists do not show it.
    pub(in crate::load) fn change(&self, event: usize) {
        let mut object = self.original.clone();
        let metadata = &mut object["metadata"];
        metadata["name"] = objects::name(event % self.count).into();
        metadata["resourceVersion"] = (VERSION + 1 + event).to_string().into();
        metadata["annotations"][EVENT_KEY] = event.to_string().into();
        let line = format!("{}\n", json!({"type": "MODIFIED", "object": object}));
        drop(self.events.send(line.into()));
    }

    /// `None` if the path is not this collection's.
    pub(super) fn answer(&self, path: &str, query: &HashMap<String, String>) -> Option<Response> {
        let rest = path.strip_prefix(&self.path)?;
        if let Some(name) = rest.strip_prefix('/') {
            return Some(json_stream(stream::iter([copy(&self.pieces, name).into()])));
        }
        if query.contains_key("watch") {
            let events = stream::unfold(self.events.subscribe(), |mut events| async {
                Some((events.recv().await.ok()?, events))
            });
            return Some(json_stream(events));
        }
        let number = |key: &str| query.get(key).and_then(|it| it.parse::<usize>().ok());
        let first = number("continue").unwrap_or(0);
        let end = self
            .count
            .min(first + number("limit").unwrap_or(self.count));
        let next = if end < self.count {
            end.to_string()
        } else {
            String::new()
        };
        let kind = self.original["kind"].as_str().unwrap_or_default();
        let head = format!(
            r#"{{"kind":"{kind}List","apiVersion":{},"metadata":{},"items":["#,
            self.original["apiVersion"],
            json!({"resourceVersion": VERSION.to_string(), "continue": next}),
        );
        let pieces = self.pieces.clone();
        let item = move |number: usize| {
            let comma = if number == first { "" } else { "," };
            comma.to_owned() + &copy(&pieces, &objects::name(number))
        };
        let items = stream::iter(first..end)
            .map(item)
            .chunks(16)
            .map(|it| it.concat());
        let whole = stream::iter([head])
            .chain(items)
            .chain(stream::iter(["]}\n".to_owned()]));
        Some(json_stream(whole.map(Bytes::from)))
    }
}

fn copy(pieces: &[String], name: &str) -> String {
    pieces.join(&format!(r#""metadata":{{"name":"{name}"#))
}
