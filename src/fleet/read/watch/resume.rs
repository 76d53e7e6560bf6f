//! Remembers the cursor behind each object version that a watch has sent.
//!
//! A client that asks for no bookmarks reconnects from the version of the last object that it
//! saw. Only the last event of each step is recorded, since only there does a cursor describe what
//! the client holds. A version that was sent at two places in a stream does not say which of them
//! its client has reached. A watch from it gets 410, since a guess would repeat or lose changes.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::fleet::object::version::{Generations, capacity};
use crate::fleet::read::cursor::{Cursor, Position};
use crate::fleet::read::selection::Selection;

/// The records of all queries of a scope, which outlive their hubs.
#[derive(Default)]
pub(super) struct SentVersions {
    hasher: RandomState,
    /// By a hash of the caller and query, and the version.
    records: Mutex<Generations<(u64, u64), Record>>,
}

#[derive(Clone)]
enum Record {
    Known {
        /// The cursor at which the version was first sent.
        sent_at: Cursor,
        /// The cursor to resume from.
        cursor: Cursor,
        occasion: Occasion,
    },
    Ambiguous,
}

/// Why a watch sent a version. Where it was sent several times, the last of these counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Occasion {
    /// It was the last of a watch's opening events. As on an API server, a watch from it may be
    /// sent the changes that the other opening events had in them already.
    Opening,
    /// A copy was lost, or a member caught up. A get may have shown the version long before.
    Other,
    /// It was sent for the write that made it.
    Write,
}

/// The records of one caller and query.
pub(super) struct ResumePoints {
    all: Arc<SentVersions>,
    query: u64,
    capacity: usize,
}

impl ResumePoints {
    pub(super) fn of(all: &Arc<SentVersions>, selection: &Selection) -> Self {
        let origin = &selection.view.origin;
        let query = (&origin.caller, &origin.target, &selection.plan);
        Self {
            query: all.hasher.hash_one(query),
            all: all.clone(),
            capacity: capacity(6 * selection.scope().members.len()),
        }
    }

    pub(super) fn record(&self, version: u64, cursor: &Cursor, occasion: Occasion) {
        let (records, key) = (&mut *self.all.records.lock(), (self.query, version));
        let record = match records.get(&key) {
            None => Record::Known {
                sent_at: cursor.clone(),
                cursor: cursor.clone(),
                occasion,
            },
            Some(Record::Known {
                sent_at,
                cursor: earlier,
                occasion: first,
            }) if sent_at == cursor
                || occasion == Occasion::Opening
                || (*first, occasion) == (Occasion::Opening, Occasion::Write) =>
            {
                Record::Known {
                    sent_at: sent_at.clone(),
                    // The earliest cursor misses nothing.
                    cursor: earlier.earliest(cursor),
                    occasion: occasion.max(*first),
                }
            }
            Some(_) => Record::Ambiguous,
        };
        records.insert(key, record, self.capacity);
    }

    /// Lets no watch resume from these versions.
    pub(super) fn refuse<'a>(&self, versions: impl IntoIterator<Item = &'a u64>) {
        for version in versions {
            self.all.records.lock().insert(
                (self.query, *version),
                Record::Ambiguous,
                self.capacity,
            );
        }
    }

    /// Moves a record on through a time without events, whose history the members will compact.
    pub(super) fn advance(&self, version: u64, from: &Cursor, to: &Cursor) {
        let (records, key) = (&mut *self.all.records.lock(), (self.query, version));
        let (sent_at, occasion) = match records.get(&key) {
            None => (from.clone(), Occasion::Opening),
            Some(Record::Known {
                sent_at,
                cursor,
                occasion,
            }) if cursor == from => (sent_at.clone(), *occasion),
            Some(_) => return,
        };
        records.insert(
            key,
            Record::Known {
                sent_at,
                cursor: to.clone(),
                occasion,
            },
            self.capacity,
        );
    }

    /// The cursors that a watch from `version` can begin at, best first.
    pub(super) fn cursors(&self, selection: &Selection, version: u64) -> Vec<Cursor> {
        let sent = self.all.records.lock().get(&(self.query, version)).cloned();
        let written = written_at(selection, version);
        match sent {
            None => Vec::from_iter(written),
            Some(Record::Known {
                cursor, occasion, ..
            }) => match occasion {
                Occasion::Opening => written.into_iter().chain([cursor]).collect(),
                Occasion::Other if written.is_some() => Vec::new(),
                Occasion::Other | Occasion::Write => vec![cursor],
            },
            Some(Record::Ambiguous) => Vec::new(),
        }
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
