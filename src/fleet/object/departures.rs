//! Remembers how copies ended that have since been deleted.
//!
//! A Job's copy that is gone may have finished and been cleaned up, or failed, or been deleted
//! while it ran. The members no longer tell which, but this process may have seen it happen.

use indexmap::IndexMap;
use parking_lot::Mutex;

use crate::fleet::binding::MemberId;

/// The number of copies that a scope remembers. When it is reached, the older half is forgotten.
const MAX_DEPARTURES: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Succeeded,
    Failed,
    Unfinished,
}

/// Keyed by the object's uid at the fleet, and by the member.
#[derive(Default)]
pub(crate) struct Departures(Mutex<IndexMap<(String, MemberId), Ending>>);

impl Departures {
    pub(crate) fn note(&self, uid: &str, member: MemberId, ending: Ending) {
        let mut endings = self.0.lock();
        if endings.len() >= MAX_DEPARTURES {
            endings.drain(..MAX_DEPARTURES / 2);
        }
        endings.insert((uid.to_owned(), member), ending);
    }

    pub(crate) fn ending(&self, uid: &str, member: MemberId) -> Option<Ending> {
        self.0.lock().get(&(uid.to_owned(), member)).copied()
    }
}
