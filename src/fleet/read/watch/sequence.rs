//! Puts the members' events in one order, in which a write to the fleet is one step. Pure.
//!
//! Each member reports each write to a managed object. Taken as they come, one member's whole
//! history could precede another's: a deleted object would be added again, and its values would go
//! back. So an event about a write waits briefly for the other members' events about that write.
//! Each member's events keep their order, and whatever is behind a waiting event waits too.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use indexmap::IndexMap;

use super::store::{Event, Store};

/// How long a change waits. One that was made on a single member is delayed by this much.
const CHANGE_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a creation or deletion waits. These are what keeps a lagging member's history in place.
const EXISTENCE_TIMEOUT: Duration = Duration::from_secs(2);

/// What a write does to an object, in the order of an object's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Write {
    Create,
    Change,
    Delete,
}

/// An event that has been read and not yet applied.
#[derive(Debug)]
pub(super) struct Arrival {
    pub(super) event: Event,
    /// `None` for an event that no other member repeats, such as a new status.
    pub(super) write: Option<Write>,
    /// For a creation, the members that should get a copy.
    pub(super) bound: Vec<usize>,
    pub(super) at: Instant,
}

#[derive(Debug)]
pub(super) struct Sequencer(Vec<Queue>);

#[derive(Debug, Default)]
struct Queue {
    arrivals: VecDeque<Arrival>,
    /// How many of them are writes to each key.
    writes: HashMap<String, usize>,
}

/// The members whose next event is the same write, and what keeps it waiting.
struct Group {
    members: Vec<usize>,
    write: Write,
    since: Instant,
    /// The awaited members that have a write to this object further back in their queue.
    behind: usize,
    /// The other awaited members.
    silent: Vec<usize>,
}

impl Sequencer {
    pub(super) fn new(members: usize) -> Self {
        Self((0..members).map(|_| Queue::default()).collect())
    }

    pub(super) fn queued(&self, member: usize) -> usize {
        self.0[member].arrivals.len()
    }

    /// The member's latest queued event about `key`, if a write to that key is waiting.
    pub(super) fn latest(&self, member: usize, key: &str) -> Option<&Event> {
        let queue = &self.0[member];
        queue.writes.get(key)?;
        let mut events = queue.arrivals.iter().rev().map(|it| &it.event);
        events.find(|event| event.item.key == key)
    }

    pub(super) fn push(&mut self, arrival: Arrival) {
        let queue = &mut self.0[arrival.event.item.member];
        if arrival.write.is_some() {
            let key = arrival.event.item.key.clone();
            *queue.writes.entry(key).or_default() += 1;
        }
        queue.arrivals.push_back(arrival);
    }

    /// Takes a member's next event, whatever it waits for.
    pub(super) fn pop(&mut self, member: usize) -> Option<Event> {
        let queue = &mut self.0[member];
        let Arrival { event, write, .. } = queue.arrivals.pop_front()?;
        if let Some(count) = queue
            .writes
            .get_mut(&event.item.key)
            .filter(|_| write.is_some())
        {
            *count -= 1;
            if *count == 0 {
                queue.writes.remove(&event.item.key);
            }
        }
        Some(event)
    }

    /// Takes the events of the next step, which are all about one key, unless all must wait.
    pub(super) fn next(&mut self, store: &Store, now: Instant) -> Option<Vec<Event>> {
        let members = self.choose(store, now)?.into_iter();
        members.map(|member| self.pop(member)).collect()
    }

    fn choose(&self, store: &Store, now: Instant) -> Option<Vec<usize>> {
        let mut heads: IndexMap<(&str, Write), Vec<usize>> = IndexMap::new();
        for (member, queue) in self.0.iter().enumerate() {
            if let Some(head) = queue.arrivals.front() {
                let Some(write) = head.write else {
                    return Some(vec![member]);
                };
                let same = (head.event.item.key.as_str(), write);
                heads.entry(same).or_default().push(member);
            }
        }
        let mut groups: Vec<Group> = Vec::new();
        for ((key, write), members) in heads {
            let group = self.group(store, key, write, members);
            if group.behind == 0 && group.silent.is_empty() {
                return Some(group.members);
            }
            groups.push(group);
        }
        // Members can take concurrent writes in different orders, and then wait for each other.
        let is_blocked = |member: &usize| self.queued(*member) > 0;
        let is_deadlock = groups.iter().all(|it| it.silent.iter().all(is_blocked));
        groups.retain(|group| {
            let (timeout, can_go_alone) = match group.write {
                Write::Change => (CHANGE_TIMEOUT, true),
                Write::Create | Write::Delete => (EXISTENCE_TIMEOUT, group.silent.is_empty()),
            };
            now >= group.since + timeout || (is_deadlock && can_go_alone)
        });
        let best = groups.into_iter();
        let best = best.min_by_key(|group| (group.behind > 0, group.write, group.since))?;
        Some(best.members)
    }

    fn group(&self, store: &Store, key: &str, write: Write, members: Vec<usize>) -> Group {
        let first = &self.0[members[0]].arrivals[0];
        let (mut behind, mut silent) = (0, Vec::new());
        let holders = store.copies(key);
        for (member, queue) in self.0.iter().enumerate() {
            let head = queue.arrivals.front().filter(|it| it.event.item.key == key);
            let has_reached_it = head.is_some_and(|head| head.write >= Some(write));
            if has_reached_it || !store.is_followed(member) {
                continue;
            }
            let held = holders.binary_search_by_key(&member, |copy| copy.member);
            let (holds, has_queued) = (held.is_ok(), queue.writes.contains_key(key));
            let is_awaited = match write {
                Write::Create => !holds && first.bound.contains(&member),
                Write::Change | Write::Delete => holds || has_queued,
            };
            match (is_awaited, has_queued) {
                (true, true) => behind += 1,
                (true, false) => silent.push(member),
                (false, _) => {}
            }
        }
        let arrivals = members.iter().map(|it| self.0[*it].arrivals[0].at);
        Group {
            since: arrivals.min().unwrap_or(first.at),
            members,
            write,
            behind,
            silent,
        }
    }
}
