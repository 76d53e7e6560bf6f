//! One copy from a member's list or watch, kept as bytes beside the little that sorting needs.

mod head;

use std::sync::Arc;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::cursor::MAX_VERSION_LENGTH;
use super::pages::OBJECT_OVERHEAD;
use super::raw_fields::decode;
use super::table::{Columns, Row};
use crate::api::memory::{self, Reservation};
use crate::api::{ApiError, Caller};
use crate::fleet::object::local::is_local_given;
use crate::fleet::object::owners::{Links, Referent};
use crate::fleet::object::references::subject_field;
use crate::fleet::object::view::{View, key};
use head::Head;

#[derive(Debug, Default)]
pub(super) struct Item {
    pub(super) member: usize,
    /// See [`key`].
    pub(super) key: String,
    pub(super) uid: String,
    pub(super) version: String,
    pub(super) local: bool,
    pub(super) object: Bytes,
    pub(super) row: Option<Row>,
    pub(super) links: Links,
    /// The memory of the page that `object` is part of, or the item's own once it is kept.
    pub(super) memory: Option<Arc<Reservation>>,
}

/// An item whose links are yet to be looked up.
pub(super) struct Unlinked {
    pub(super) item: Item,
    pub(super) referents: Vec<Referent>,
    /// For an event, the uid of what it is about.
    pub(super) subject: Option<String>,
}

#[derive(Deserialize)]
struct WireRow<'a> {
    #[serde(default)]
    cells: Value,
    #[serde(default)]
    conditions: Value,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Item {
    /// Reads an object, or a row if the member's `columns` are given. The item shares `bytes`.
    pub(super) fn read(
        view: &View,
        member: usize,
        bytes: Bytes,
        columns: Option<&Columns>,
    ) -> Result<Unlinked, ApiError> {
        let (object, row) = match columns {
            Some(columns) => {
                let row: WireRow = decode(&bytes)?;
                let kept = Row::new(columns.clone(), &row.cells, &row.conditions);
                (bytes.slice_ref(row.object.get().as_bytes()), Some(kept))
            }
            None => (bytes, None),
        };
        let (group, kind) = (view.group(), view.kind());
        let head = Head::of(&object, subject_field(group, kind).is_some())
            .map_err(|_| ApiError::broken_reply("an object is malformed"))?;
        if head.name.is_empty() || head.version.len() > MAX_VERSION_LENGTH {
            return Err(ApiError::broken_reply(
                "an object has no usable name or version",
            ));
        }
        let has_controller = head.owners.iter().any(|it| it.controller == Some(true));
        let local = is_local_given(
            group,
            kind,
            member == view.scope.policy.arbiter,
            has_controller,
            || head.is_managed(kind),
        );
        let Head {
            name,
            namespace,
            uid,
            version,
            owners,
            subject,
            ..
        } = head;
        let (key, about) = (
            key(&namespace, &name),
            subject.as_ref().and_then(|it| it.uid.clone()),
        );
        let namespace = Some(&*namespace).filter(|it| !it.is_empty());
        Ok(Unlinked {
            referents: Referent::all(namespace, owners, subject),
            subject: about,
            item: Self {
                member,
                key,
                uid: uid.into_owned(),
                version: version.into_owned(),
                local,
                object,
                row,
                links: Links::default(),
                memory: None,
            },
        })
    }

    /// Prepares the item to be held for long. It lets go of the read buffer, of which the object
    /// is a small part, and counts against `caller` for as long as anyone holds it.
    pub(super) fn keep(&mut self, caller: &Caller) -> Result<(), ApiError> {
        let cells = self.row.as_ref().map_or(0, |row| row.cells.len());
        let bytes = self.object.len() + OBJECT_OVERHEAD + cells * 2 * size_of::<Value>();
        self.memory = Some(Arc::new(memory::reserve(caller, bytes)?));
        self.object = Bytes::copy_from_slice(&self.object);
        Ok(())
    }

    pub(super) fn is_managed(&self, kind: &str) -> bool {
        Head::of(&self.object, false).is_ok_and(|head| head.is_managed(kind))
    }

    /// Whether this later state of a copy differs from `earlier` only in what controllers report.
    /// That cannot be told for a kind without generations.
    pub(super) fn only_reports_on(&self, earlier: &Self) -> bool {
        let [now, then] = [self, earlier].map(|it| Head::of(&it.object, false).ok());
        now.zip(then)
            .is_some_and(|(now, then)| now.is_as_written(&then))
    }

    pub(super) fn name(&self) -> &str {
        self.key.rsplit('/').next().unwrap_or_default()
    }

    /// XORed over a member's items, it tells whether two views of that member are the same.
    pub(super) fn fingerprint(&self) -> u64 {
        let identity = xxh3_64_with_seed(self.uid.as_bytes(), xxh3_64(self.key.as_bytes()));
        xxh3_64_with_seed(self.version.as_bytes(), identity)
    }
}

#[cfg(test)]
pub(super) fn item(member: usize, key: &str, version: u64, local: bool) -> Item {
    Item {
        member,
        key: key.to_owned(),
        version: version.to_string(),
        local,
        ..Item::default()
    }
}
