//! Remembers the cursor behind each object version that a watch has sent.
//!
//! A client that asks for no bookmarks reconnects from the version of the last object that it
//! saw. Only the last event of each step is recorded, since only there does a cursor describe what
//! the client holds.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::fleet::read::cursor::{Cursor, Position};
use crate::fleet::read::selection::Selection;
use crate::fleet::version::{Generations, capacity};

/// The records of all queries of a scope, which outlive their hubs.
#[derive(Default)]
pub(super) struct SentVersions {
    hasher: RandomState,
    /// By a hash of the caller and query, and the version.
    records: Mutex<Generations<(u64, u64), Record>>,
}

#[derive(Clone)]
struct Record {
    cursor: Cursor,
    /// Whether the version was sent for the write that made it. Otherwise a get may have shown it
    /// long before the cursor.
    is_new: bool,
}

/// The records of one caller and query.
pub(super) struct ResumePoints {
    all: Arc<SentVersions>,
    query: u64,
}

impl ResumePoints {
    pub(super) fn of(all: &Arc<SentVersions>, selection: &Selection) -> Self {
        let origin = &selection.view.origin;
        let query = (&origin.caller, &origin.target, &selection.plan);
        Self {
            query: all.hasher.hash_one(query),
            all: all.clone(),
        }
    }

    /// A version can be sent more than once, and the earliest cursor misses nothing.
    pub(super) fn record(&self, version: u64, cursor: &Cursor, is_new: bool) {
        let (records, key) = (&mut *self.all.records.lock(), (self.query, version));
        let mut record = Record {
            cursor: cursor.clone(),
            is_new,
        };
        if let Some(earlier) = records.get(&key) {
            record.cursor = earlier.cursor.earliest(cursor);
            record.is_new |= earlier.is_new;
        }
        records.insert(key, record, capacity(3 * cursor.0.len()));
    }

    /// Moves a record on through a time without events, whose history the members will compact.
    pub(super) fn advance(&self, version: u64, from: &Cursor, to: &Cursor) {
        let (records, key) = (&mut *self.all.records.lock(), (self.query, version));
        let is_new = match records.get(&key) {
            Some(record) if record.cursor != *from => return,
            record => record.is_some_and(|it| it.is_new),
        };
        let cursor = to.clone();
        records.insert(key, Record { cursor, is_new }, capacity(3 * to.0.len()));
    }

    /// The cursors that a watch from `version` can begin at, best first.
    pub(super) fn cursors(&self, selection: &Selection, version: u64) -> Vec<Cursor> {
        let key = (self.query, version);
        let sent = self.all.records.lock().get(&key).cloned();
        let is_new = sent.as_ref().is_some_and(|it| it.is_new);
        let written = written_at(selection, version).filter(|_| !is_new);
        written
            .into_iter()
            .chain(sent.map(|it| it.cursor))
            .collect()
    }
}

/// Where the members stood when an object that a get, list or write has shown was written.
fn written_at(selection: &Selection, version: u64) -> Option<Cursor> {
    let (scope, origin) = (selection.scope(), &selection.view.origin);
    let positions = selection.view.scope.versions.positions(origin, version)?;
    let mut cursor = Cursor(vec![Position::Excused; positions.len()]);
    for member in selection.members() {
        if !scope.members[member].lacks(&origin.target) {
            let own = Some(positions[member]).filter(|own| *own > 0)?;
            cursor.0[member] = Position::At(own.to_string().into());
        }
    }
    Some(cursor)
}
