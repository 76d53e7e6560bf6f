//! Decides whether one revision of a rollout may enter its next stage. Pure, apart from the clock.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::report::{Cause, Wait};
use crate::fleet::scope::Scope;
use crate::fleet::stages::Stages;
use crate::journal::{Entry, Role, Rollout};

/// The members that wait for a write which has to pass the gates.
pub(super) fn gated_members(rollout: &Rollout) -> Vec<&str> {
    let mut members = rollout.waiting_members();
    members.retain(|member| changes(rollout).any(|entry| entry.is_staged_for(member)));
    members
}

pub(super) fn changes(rollout: &Rollout) -> impl Iterator<Item = &Entry> {
    let entries = rollout.entries.iter().map(|entry| &**entry);
    entries.filter(|entry| entry.role() == Some(Role::Change))
}

/// Why only a person may let the rollout into the stage `next`, whatever the earlier ones show.
pub(super) fn approval_wait(scope: &Scope, rollout: &Rollout, next: usize) -> Option<Wait> {
    let waiting = || changes(rollout).filter(|entry| entry.is_staged());
    let mut stagings = waiting().flat_map(|entry| &entry.staging);
    let why = if stagings.any(|it| it.stages != scope.stages_digest(&it.targets)) {
        "the stages have changed since it began, so stage"
    } else if waiting().any(|entry| entry.age() > Rollout::MAX_AGE) {
        "a write has waited for over a week, so stage"
    } else if scope.policy.stages.needs_approval(next) {
        "stage"
    } else {
        return None;
    };
    Some(Wait::new(
        Cause::Approval,
        format!("{why} {} needs approval", next + 1),
    ))
}

/// Since when each stage has been ready without a break.
#[derive(Default)]
pub(super) struct Soaks(BTreeMap<usize, Instant>);

impl Soaks {
    /// Takes in which of the `reached` stages are ready now, and gives the soaks that have yet to end.
    pub(super) fn observe(
        &mut self,
        stages: &Stages,
        reached: &[usize],
        against: &[(usize, Wait)],
    ) -> Vec<Wait> {
        let is_ready = |stage: &usize| {
            against
                .iter()
                .all(|(at, wait)| at != stage || wait.cause == Cause::Approval)
        };
        self.0
            .retain(|stage, _| reached.contains(stage) && is_ready(stage));
        let unfinished = |stage: usize| {
            let since = self.0.entry(stage).or_insert_with(Instant::now);
            let left = stages.soak(stage).saturating_sub(since.elapsed());
            (!left.is_zero()).then(|| Wait {
                soak_left_seconds: Some(left.as_secs() + u64::from(left.subsec_nanos() > 0)),
                ..Wait::new(
                    Cause::Soak,
                    format!("stage {} is ready, and soaks", stage + 1),
                )
            })
        };
        reached
            .iter()
            .copied()
            .filter(is_ready)
            .filter_map(unfinished)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::fleet::binding::placement::Placement;
    use crate::fleet::stages::Stage;

    #[tokio::test(start_paused = true)]
    async fn a_soak_begins_again_after_its_stage_was_not_ready() {
        let canary = Stage {
            members: Placement::parse(Some("canary")).unwrap(),
            soak: Duration::from_secs(60),
            approval: false,
        };
        let stages = Stages {
            listed: vec![canary],
            exempt: Vec::new(),
        };
        let mut soaks = Soaks::default();
        let steps = [
            (0, None, Some(60)),
            (40, Some(Cause::Approval), Some(20)),
            (10, Some(Cause::NotReady), None),
            (20, None, Some(60)),
            (59, None, Some(1)),
            (1, None, None),
        ];
        for (seconds, cause, left) in steps {
            tokio::time::advance(Duration::from_secs(seconds)).await;
            let against = Vec::from_iter(cause.map(|it| (0, Wait::new(it, ""))));
            let waits = soaks.observe(&stages, &[0], &against);
            assert_eq!(waits.first().and_then(|it| it.soak_left_seconds), left);
        }
    }
}
