//! Watch events as lines of JSON, in the form that the client asked for.

use bytes::Bytes;
use serde_json::{Value, json};

use super::lines::{Lines, line};
use super::store::{Change, Effect, Entry};
use crate::api::media::View;
use crate::api::{ApiError, memory, object};
use crate::fleet::read::cursor::{Cursor, Membership};
use crate::fleet::read::render::{Rendered, Renderer};
use crate::fleet::read::shown::Namer;

/// Marks the bookmark that ends the initial events.
const END_OF_INITIAL_EVENTS: &str = "k8s.io/initial-events-end";

const NO_COLUMNS: &[u8] = br#""columnDefinitions":null"#;

pub(super) struct Encoder {
    pub(super) renderer: Renderer,
    pub(super) namer: Namer,
    pub(super) membership: Membership,
}

impl Encoder {
    pub(super) fn changes(&self, changes: &[Change]) -> Result<Lines, ApiError> {
        let mut out = Buffer::default();
        for change in changes {
            let render = |shown| self.renderer.render(&shown, &change.after.unavailable);
            for effect in change.effects(&self.namer) {
                match effect {
                    Effect::Added(shown) => self.event(&mut out, "ADDED", render(shown)?),
                    Effect::Modified(shown) => self.event(&mut out, "MODIFIED", render(shown)?),
                    Effect::Deleted(shown) => self.event(&mut out, "DELETED", render(shown)?),
                    Effect::Reconsidered(shown, earlier) => {
                        let old = self.renderer.render(&shown, &earlier)?;
                        let new = render(shown)?;
                        if old.json != new.json {
                            self.event(&mut out, "MODIFIED", new);
                        }
                    }
                }
            }
        }
        Ok(out.finish())
    }

    /// The `ADDED` events of an entry. In a hub that `is_shared` they are kept if there is room.
    pub(super) fn state(&self, entry: &Entry, is_shared: bool) -> Result<Lines, ApiError> {
        if let Some((lines, _)) = entry.added.get() {
            return Ok(lines.clone());
        }
        let mut out = Buffer::default();
        for shown in entry.shown(&self.namer) {
            self.event(
                &mut out,
                "ADDED",
                self.renderer.render(&shown, &entry.unavailable)?,
            );
        }
        let (lines, caller) = (out.finish(), &self.renderer.view.origin.caller);
        if is_shared && let Ok(memory) = memory::reserve(caller, lines.bytes.len()) {
            entry.added.get_or_init(|| (lines.clone(), memory));
        }
        Ok(lines)
    }

    /// What a client that has seen one object at `version` needs: nothing, or its present state.
    pub(super) fn change_since(
        &self,
        entry: Option<&Entry>,
        version: u64,
    ) -> Result<Lines, ApiError> {
        let shown = entry.map(|entry| (entry.shown(&self.namer), entry));
        let Some(([shown], entry)) = shown.as_ref().map(|(all, entry)| (all.as_slice(), entry))
        else {
            let message =
                format!("too old resource version: {version} is of an object that is gone");
            return Err(ApiError::expired(message));
        };
        let (mut out, now) = (
            Buffer::default(),
            self.renderer.render(shown, &entry.unavailable)?,
        );
        if now.version != version.to_string() {
            self.event(&mut out, "MODIFIED", now);
        }
        Ok(out.finish())
    }

    pub(super) fn bookmark(&self, cursor: &Cursor, ends_initial_events: bool) -> Bytes {
        let Renderer { view, form, .. } = &self.renderer;
        let version = self.membership.encode(cursor);
        let mut mark = json!({
            "kind": view.kind(),
            "apiVersion": view.origin.target.api_version(),
            "metadata": {"resourceVersion": version},
        });
        if ends_initial_events {
            object::set_annotation(&mut mark, END_OF_INITIAL_EVENTS, "true");
        }
        let mark = match form.accept.view {
            View::Object => mark,
            View::Metadata => form.metadata(mark),
            // A Table's own metadata has no annotations, so the API server puts the mark in a row.
            View::Table if ends_initial_events => {
                let row = json!({"cells": [], "object": form.metadata(mark)});
                form.table(&version, Value::Null, vec![row])
            }
            View::Table => form.table(&version, Value::Null, Vec::new()),
        };
        let mut out = Vec::new();
        line(&mut out, "BOOKMARK", &[&object::to_bytes(&mark)]);
        out.into()
    }

    /// Gives the first of `lines` the columns that a watch's first Table must have. `None` where
    /// there is no Table.
    pub(super) fn with_columns(&self, lines: &[u8]) -> Option<Bytes> {
        let start = memchr::memmem::find(lines, NO_COLUMNS)?;
        let columns = format!(
            r#""columnDefinitions":{}"#,
            self.renderer.layout.definitions()
        );
        let (before, after) = (&lines[..start], &lines[start + NO_COLUMNS.len()..]);
        Some([before, columns.as_bytes(), after].concat().into())
    }

    fn event(&self, out: &mut Buffer, kind: &str, Rendered { json, version }: Rendered) {
        tracing::debug!("a {kind} event was encoded");
        let last = std::mem::replace(&mut out.version, version.parse().ok());
        out.earlier_versions.extend(last);
        let (form, out) = (self.renderer.form, &mut out.bytes);
        if !form.is_table() {
            return line(out, kind, &[&json]);
        }
        // The rows are a Table's last field.
        let empty = object::to_bytes(&form.table(&version, Value::Null, Vec::new()));
        let (before, after) = empty.split_at(empty.len() - "]}".len());
        line(out, kind, &[before, &json, after]);
    }
}

#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    version: Option<u64>,
    earlier_versions: Vec<u64>,
}

impl Buffer {
    fn finish(mut self) -> Lines {
        self.bytes.shrink_to_fit();
        Lines {
            bytes: self.bytes.into(),
            version: self.version,
            earlier_versions: self.earlier_versions,
        }
    }
}
