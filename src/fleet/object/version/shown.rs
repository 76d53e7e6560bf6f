//! Remembers what the versions that gets, lists and writes have shown were made of.
//!
//! An object's version is a sum, which cannot be taken apart again. A watch from it needs each
//! member's own version, so this replica keeps those for a while.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;

use super::generations::Generations;
use super::sum;
use crate::api::{Request, Target, object};
use crate::member::served::is_built_in_group;

/// etcd is compacted this often, so a member rarely has the history for an older record.
const LIFETIME: Duration = Duration::from_secs(300);

/// Each member's own version, or 0 where none is known.
type Positions = Box<[u64]>;

#[derive(Default)]
pub(crate) struct ShownVersions {
    hasher: RandomState,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By a hash of the caller, the resource and the shown version.
    records: Generations<u64, (Positions, Instant)>,
    /// The last version seen of each member, by [`store`]. It stands in for a member that holds no
    /// copy, whose changes have no order relative to the object's.
    latest: HashMap<String, Positions>,
}

impl ShownVersions {
    /// Records the object that is made of `copies`, each with its index in `members`.
    pub(crate) fn record_copies<'a>(
        &self,
        origin: &Request,
        members: impl Iterator<Item = &'a str>,
        copies: impl IntoIterator<Item = (usize, &'a Value)>,
    ) {
        let members: Vec<&str> = members.collect();
        let version = |copy| object::meta(copy, "resourceVersion").unwrap_or_default();
        let copies: Vec<_> = copies
            .into_iter()
            .map(|(at, it)| (at, version(it)))
            .collect();
        let shown = sum::of(copies.iter().map(|(at, own)| (members[*at], *own)));
        let mut positions = {
            let latest = &mut self.state.lock().latest;
            let latest = latest.entry(store(&origin.target));
            let latest = latest.or_insert_with(|| vec![0; members.len()].into());
            for (member, own) in &copies {
                latest[*member] = latest[*member].max(own.parse().unwrap_or_default());
            }
            latest.clone()
        };
        for (member, own) in copies {
            positions[member] = own.parse().unwrap_or_default();
        }
        self.record(origin, shown, positions);
    }

    /// Notes the members' versions in a list.
    pub(crate) fn record_list(&self, target: &Target, listed: &[u64]) {
        let latest = &mut self.state.lock().latest;
        let latest = latest.entry(store(target)).or_insert_with(|| listed.into());
        for (latest, listed) in latest.iter_mut().zip(listed).filter(|it| *it.1 > 0) {
            *latest = *listed;
        }
    }

    /// Two objects can have the same sum. A watch from it then begins at the earlier version of
    /// each member, so it may repeat a change but misses none.
    pub(crate) fn record(&self, origin: &Request, shown: u64, mut positions: Positions) {
        let (key, capacity) = (self.key(origin, shown), capacity(positions.len()));
        let records = &mut self.state.lock().records;
        let mut first_shown = Instant::now();
        if let Some((earlier, since)) = records.get(&key).filter(|it| it.1.elapsed() < LIFETIME) {
            for (own, earlier) in positions.iter_mut().zip(earlier).filter(|it| *it.1 > 0) {
                if *own == 0 || earlier < own {
                    (*own, first_shown) = (*earlier, *since);
                }
            }
        }
        records.insert(key, (positions, first_shown), capacity);
    }

    /// Where each member stood at a version that was shown to this caller.
    pub(crate) fn positions(&self, origin: &Request, shown: u64) -> Option<Positions> {
        let records = &self.state.lock().records;
        let (positions, since) = records.get(&self.key(origin, shown))?;
        (since.elapsed() < LIFETIME).then(|| positions.clone())
    }

    fn key(&self, origin: &Request, shown: u64) -> u64 {
        let Target {
            group, resource, ..
        } = &origin.target;
        self.hasher
            .hash_one((&origin.caller, group, resource, shown))
    }
}

/// How many records of a version for each of `members` fit in a few megabytes.
pub(crate) fn capacity(members: usize) -> usize {
    100_000 / (members + 8)
}

/// Names the resources whose versions come from one counter. Events and leases are often kept in
/// an etcd of their own, and any other group may be an aggregated API's.
fn store(target: &Target) -> String {
    let is_apart = matches!(target.resource.as_str(), "events" | "leases");
    match is_built_in_group(&target.group) && !is_apart {
        true => String::new(),
        false => target.group_resource(),
    }
}
