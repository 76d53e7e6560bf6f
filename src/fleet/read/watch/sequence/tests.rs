//! However the members' streams interleave, a history of writes to the fleet comes once, in order.

use std::sync::Arc;

use proptest::prelude::*;

use super::*;
use crate::fleet::read::cursor::{Cursor, Position};
use crate::fleet::read::item::item;
use crate::seeded;

const MEMBERS: usize = 3;

/// A key, what was done to it, and how many members' events were in the step.
type Step = (String, Write, usize);

struct Harness {
    sequencer: Sequencer,
    store: Store,
    start: Instant,
    steps: Vec<Step>,
}

impl Harness {
    fn new() -> Self {
        Self {
            sequencer: Sequencer::new(MEMBERS),
            store: Store::new(Cursor(vec![Position::At("1".into()); MEMBERS]), []),
            start: Instant::now(),
            steps: Vec::new(),
        }
    }

    fn arrive(&mut self, member: usize, key: &str, write: Write) {
        let event = Event {
            item: Arc::new(item(member, key, 2, false)),
            deleted: write == Write::Delete,
        };
        self.sequencer.push(Arrival {
            event,
            write: Some(write),
            bound: (0..MEMBERS).collect(),
            at: self.start,
        });
        self.run(Duration::ZERO);
    }

    fn run(&mut self, after: Duration) {
        while let Some(events) = self.sequencer.next(&self.store, self.start + after) {
            let key = events[0].item.key.clone();
            let existed = !self.store.copies(&key).is_empty();
            self.store.apply(&events);
            let write = match (existed, self.store.copies(&key).is_empty()) {
                (false, _) => Write::Create,
                (true, false) => Write::Change,
                (true, true) => Write::Delete,
            };
            self.steps.push((key, write, events.len()));
        }
    }
}

/// Turns choices of a key, and of whether to delete it, into writes that are possible.
fn history(choices: &[(String, bool)]) -> Vec<Step> {
    let mut existing = std::collections::HashSet::new();
    let write = |(key, deletes): &(String, bool)| {
        let write = match existing.insert(key.clone()) {
            true => Write::Create,
            false if *deletes && existing.remove(key) => Write::Delete,
            false => Write::Change,
        };
        (key.clone(), write, MEMBERS)
    };
    choices.iter().map(write).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_write_is_one_step(
        choices in prop::collection::vec(("[xyz]", any::<bool>()), 0..20),
        turns in prop::collection::vec((0..MEMBERS, 1..8_usize), 0..12),
    ) {
        let (history, mut harness) = (history(&choices), Harness::new());
        let mut streams = [(); MEMBERS].map(|()| history.iter());
        let rest = (0..MEMBERS).map(|member| (member, usize::MAX));
        for (member, count) in turns.into_iter().chain(rest) {
            for (key, write, _) in streams[member].by_ref().take(count) {
                harness.arrive(member, key, *write);
            }
        }
        prop_assert_eq!(harness.steps, history);
    }
}

#[test]
fn writes_in_different_orders_bring_nothing_back() {
    let mut harness = Harness::new();
    for (member, keys) in [["x", "y"], ["y", "x"], ["x", "y"]].into_iter().enumerate() {
        for write in [Write::Create, Write::Delete] {
            keys.iter()
                .for_each(|key| harness.arrive(member, key, write));
        }
    }
    harness.run(EXISTENCE_TIMEOUT);
    for key in ["x", "y"] {
        let steps = harness.steps.iter().filter(|step| step.0 == key);
        let mut writes: Vec<Write> = steps.map(|step| step.1).collect();
        writes.retain(|write| *write != Write::Change);
        assert_eq!(writes, [Write::Create, Write::Delete]);
    }
}

#[test]
fn a_write_to_one_member_goes_alone_after_its_timeout_or_once_the_others_are_down() {
    let mut harness = Harness::new();
    (0..MEMBERS).for_each(|member| harness.arrive(member, "x", Write::Create));
    harness.arrive(1, "x", Write::Change);
    assert_eq!(harness.steps.len(), 1);
    harness.run(CHANGE_TIMEOUT);
    assert_eq!(harness.steps[1], ("x".to_owned(), Write::Change, 1));

    (0..2).for_each(|member| harness.store.lose(member));
    harness.arrive(2, "x", Write::Change);
    assert_eq!(harness.steps.len(), 3);
}
