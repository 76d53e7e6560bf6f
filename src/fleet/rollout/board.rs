//! What the driver has last found of each rollout, for status and metrics to read.
//!
//! None of it is stored. A process that starts finds it anew, and begins every soak again.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::report::{Cause, Wait};
use crate::journal::Rollout;

#[derive(Default)]
pub(crate) struct Board(Mutex<HashMap<(String, String), Notice>>);

struct Notice {
    /// The rollout as it was judged.
    position: Position,
    waits: Vec<Wait>,
    posted: Instant,
    /// Since when the rollout has been in this position.
    since: Instant,
}

/// Changes when a write joins the rollout, a member has got its writes, or a person approves.
#[derive(PartialEq)]
struct Position {
    approval: crate::journal::Approval,
    waiting: Vec<String>,
}

impl Position {
    fn of(rollout: &Rollout) -> Self {
        Self {
            approval: rollout.approval(),
            waiting: rollout
                .waiting_members()
                .into_iter()
                .map(str::to_owned)
                .collect(),
        }
    }
}

impl Board {
    pub(super) fn post(&self, rollout: &Rollout, waits: Vec<Wait>) {
        let (position, posted) = (Position::of(rollout), Instant::now());
        let mut notices = self.0.lock();
        let earlier = notices
            .get(&rollout.key())
            .filter(|it| it.position == position);
        let since = earlier.map_or(posted, |it| it.since);
        notices.insert(
            rollout.key(),
            Notice {
                position,
                waits,
                posted,
                since,
            },
        );
    }

    pub(super) fn remove(&self, key: &(String, String)) {
        self.0.lock().remove(key);
    }

    /// What a rollout waits for, and for how long it has not moved.
    pub(super) fn read(&self, rollout: &Rollout) -> (Vec<Wait>, Duration) {
        let notices = self.0.lock();
        let notice = notices
            .get(&rollout.key())
            .filter(|it| it.position == Position::of(rollout));
        let idle = notice.map(|it| it.since.elapsed()).unwrap_or_default();
        let waits = match notice.filter(|it| !it.waits.is_empty()) {
            _ if rollout.is_aborted() => {
                let reason = "its abort has not finished; if it does not, run `kubemeld rollout abort` again";
                vec![Wait::new(Cause::Aborting, reason)]
            }
            None => vec![Wait::new(Cause::Writing, "it has just changed")],
            Some(notice) => {
                let mut waits = notice.waits.clone();
                for left in waits.iter_mut().flat_map(|it| &mut it.soak_left_seconds) {
                    *left = left.saturating_sub(notice.posted.elapsed().as_secs());
                }
                waits
            }
        };
        (waits, idle)
    }
}
