//! A hub's recent changes, encoded once. Pure.
//!
//! It is every watch's queue: a watch holds only the number of its next frame, and one whose frame
//! has been dropped has fallen too far behind. It also lets a watch begin a little in the past.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::lines::Lines;
use super::store::Cause;
use crate::api::memory::Reservation;
use crate::fleet::read::cursor::Cursor;

/// How far a reader may fall behind.
const MAX_BYTES: usize = 24 << 20;
const MAX_AGE: Duration = Duration::from_secs(120);

/// What one step means to clients.
#[derive(Debug)]
pub(super) struct Frame {
    /// Encoded events; none where only the cursor moved.
    pub(super) lines: Lines,
    /// Where a client stands after them.
    pub(super) cursor: Cursor,
    /// The lines and then the bookmark of that cursor, encoded for the first watch that wants it.
    /// Sending them as one piece halves what an event costs for each watch.
    pub(super) bookmarked: OnceLock<Bytes>,
    /// The members' events that make up the step.
    causes: Vec<Cause>,
    made: Instant,
}

impl Frame {
    pub(super) fn new(lines: Lines, cursor: Cursor, causes: Vec<Cause>) -> Self {
        let (bookmarked, made) = (OnceLock::new(), Instant::now());
        Self {
            lines,
            cursor,
            bookmarked,
            causes,
            made,
        }
    }

    /// Roughly the memory that it keeps alive.
    fn weight(&self) -> usize {
        let copies = self.causes.iter().map(|(event, _)| event.item.object.len());
        self.own_weight() + copies.sum::<usize>()
    }

    /// The same without its copies, which are counted against the memory budget by themselves.
    fn own_weight(&self) -> usize {
        2 * self.lines.bytes.len() + 64 * self.cursor.0.len() + 512
    }
}

#[derive(Debug)]
pub(super) struct History {
    frames: VecDeque<Arc<Frame>>,
    /// The number of the first frame that is kept.
    first: u64,
    weight: usize,
    own_weight: usize,
    memory: Reservation,
    /// The earliest cursor that events can be replayed from, and the frame that follows it.
    base: (Cursor, u64),
}

impl History {
    pub(super) fn new(cursor: Cursor, memory: Reservation) -> Self {
        Self {
            frames: VecDeque::new(),
            first: 0,
            weight: 0,
            own_weight: 0,
            memory,
            base: (cursor, 0),
        }
    }

    /// The number that the next frame will have.
    pub(super) fn end(&self) -> u64 {
        self.first + self.frames.len() as u64
    }

    /// Adds a frame, and drops the oldest ones to stay within the limits and the memory budget.
    pub(super) fn push(&mut self, frame: Frame) {
        let now = frame.made;
        self.weight += frame.weight();
        self.own_weight += frame.own_weight();
        self.frames.push_back(Arc::new(frame));
        // The oldest is not weighed, so that one large catch-up does not cut off every reader.
        while self.frames.front().is_some_and(|oldest| {
            self.weight - oldest.weight() > MAX_BYTES || now - oldest.made > MAX_AGE
        }) {
            self.drop_oldest();
        }
        while self.memory.resize(self.own_weight).is_err() && self.frames.len() > 1 {
            self.shed();
        }
    }

    /// Drops the older half of the frames to make room. Says whether there were any.
    pub(super) fn shed(&mut self) -> bool {
        let count = self.frames.len().div_ceil(2);
        (0..count).for_each(|_| self.drop_oldest());
        // If even the rest does not fit, the reservation stays as it is.
        let _ = self.memory.resize(self.own_weight);
        count > 0
    }

    fn drop_oldest(&mut self) {
        let Some(oldest) = self.frames.pop_front() else {
            return;
        };
        self.weight -= oldest.weight();
        self.own_weight -= oldest.own_weight();
        self.first += 1;
        if self.first > self.base.1 {
            self.base = (oldest.cursor.clone(), self.first);
        }
    }

    /// Forbids replaying from before `cursor`, after a change that was no single event.
    pub(super) fn rebase(&mut self, cursor: Cursor) {
        self.base = (cursor, self.end());
    }

    /// The frames from number `next` on, or `None` if that one has been dropped.
    pub(super) fn from(&self, next: u64) -> Option<impl Iterator<Item = &Arc<Frame>>> {
        let skipped = usize::try_from(next.checked_sub(self.first)?).ok()?;
        Some(self.frames.range(skipped.min(self.frames.len())..))
    }

    /// The steps that a client at `cursor` has not seen, or `None` if they are not all here. The
    /// client may have seen the members' events in another order, so each member is cut apart.
    pub(super) fn missed(&self, cursor: &Cursor) -> Option<Vec<Vec<&Cause>>> {
        if cursor.behind(&self.base.0).is_some() {
            return None;
        }
        let mut missed = Vec::new();
        for frame in self.from(self.base.1)? {
            let mut step = Vec::new();
            for cause @ (event, _) in &frame.causes {
                let member = event.item.member;
                if frame.cursor.0[member].number()? > cursor.0[member].number()? {
                    step.push(cause);
                }
            }
            missed.extend(Some(step).filter(|step| !step.is_empty()));
        }
        Some(missed)
    }

    /// Whether a client at `cursor` has seen an event that came here after one that it has missed.
    pub(super) fn is_reordered_for(&self, cursor: &Cursor) -> bool {
        let frames = self.from(self.base.1).into_iter().flatten();
        let is_missed = frames.flat_map(|frame| {
            let members = frame.causes.iter().map(|(event, _)| event.item.member);
            members.map(|member| frame.cursor.0[member].number() > cursor.0[member].number())
        });
        !is_missed.is_sorted()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::read::cursor::Position;

    fn at(version: u64) -> Cursor {
        Cursor(vec![Position::At(version.to_string().into())])
    }

    #[test]
    fn memory_is_bounded_and_a_reader_left_behind_is_told() {
        let mut history = History::new(
            at(0),
            crate::api::memory::reserve(&Default::default(), 0).unwrap(),
        );
        let megabyte = Lines {
            bytes: vec![b' '; 1 << 20].into(),
            ..Lines::default()
        };
        for version in 1..=100 {
            history.push(Frame::new(megabyte.clone(), at(version), Vec::new()));
        }
        assert!(history.weight < MAX_BYTES + (3 << 20));
        assert!(history.from(0).is_none());
        assert!(history.missed(&at(1)).is_none());
        assert_eq!(history.from(90).map(Iterator::count), Some(10));
        assert!(history.missed(&at(90)).is_some());
    }
}
