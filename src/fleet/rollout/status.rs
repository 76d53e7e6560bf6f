//! Describes a scope's rollouts. Callers see the objects that they wrote or may read.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::board::Board;
use super::report::{ObjectStatus, Phase, RolloutStatus, Rollouts, StageStatus};
use super::rights::{self, MAX_PARALLEL_REVIEWS};
use crate::api::{ApiError, Request};
use crate::fleet::reconcile::report::ObjectName;
use crate::fleet::scope::Scope;
use crate::journal::{Entry, Role, Rollout};

pub(super) async fn of(
    scope: &Scope,
    board: &Board,
    origin: &Request,
    namespace: Option<&str>,
) -> Result<Rollouts, ApiError> {
    let mut report = Rollouts::default();
    let rollouts = Rollout::all(&scope.journal.survey().await?);
    for rollout in rollouts
        .iter()
        .filter(|it| namespace.is_none_or(|asked| asked == it.namespace))
    {
        if scope.drives(&rollout.scope) {
            report
                .rollouts
                .extend(describe(scope, board, origin, rollout).await?);
        } else if rollout
            .entries
            .iter()
            .any(|entry| rights::is_own(origin, entry))
        {
            report.elsewhere.push(rollout.scope.clone());
        }
    }
    report.elsewhere.dedup();
    Ok(report)
}

/// `None` if the caller may see none of the rollout's objects.
async fn describe(
    scope: &Scope,
    board: &Board,
    origin: &Request,
    rollout: &Rollout,
) -> Result<Option<RolloutStatus>, ApiError> {
    let all = rollout.objects();
    let visible = async |entries: Vec<Arc<Entry>>| {
        let object = object_status(&entries);
        let is_visible = entries.iter().any(|it| rights::is_own(origin, it))
            || rights::may_read(scope, origin, &object.object.target()).await?;
        Ok::<Option<ObjectStatus>, ApiError>(is_visible.then_some(object))
    };
    let reviews: Vec<_> = all.iter().cloned().map(visible).collect();
    let objects: Vec<_> = stream::iter(reviews)
        .buffered(MAX_PARALLEL_REVIEWS)
        .try_collect()
        .await?;
    let objects: Vec<ObjectStatus> = objects.into_iter().flatten().collect();
    let (mut waits_for, _) = board.read(rollout);
    for wait in &mut waits_for {
        let is_hidden = |name: &ObjectName| objects.iter().all(|it| it.object.key() != name.key());
        if wait.object.as_ref().is_some_and(is_hidden) {
            wait.hide_object();
        }
    }
    let first = &rollout.entries[0];
    Ok((!objects.is_empty()).then(|| RolloutStatus {
        namespace: Some(rollout.namespace.clone()).filter(|it| !it.is_empty()),
        revision: rollout.revision(),
        phase: Phase::of(&waits_for),
        started_by: first.user.clone(),
        age_seconds: first.age().as_secs(),
        stages: stages(scope, rollout),
        hidden_objects: all.len() - objects.len(),
        objects,
        waits_for,
    }))
}

/// The stages that the rollout has something for.
fn stages(scope: &Scope, rollout: &Rollout) -> Vec<StageStatus> {
    let is_target = |name: &str| {
        rollout
            .stagings()
            .flat_map(|it| &it.targets)
            .any(|it| it == name)
    };
    let targets: Vec<usize> = scope
        .everyone()
        .filter(|it| is_target(scope.member_name(*it)))
        .collect();
    let waiting = rollout.waiting_members();
    let describe = |members: &[usize]| {
        let stage = scope.stage_of(members[0]);
        let members: Vec<String> = members
            .iter()
            .map(|it| scope.member_name(*it).to_owned())
            .collect();
        StageStatus {
            stage: stage + 1,
            waiting: members
                .iter()
                .filter(|it| waiting.contains(&it.as_str()))
                .cloned()
                .collect(),
            members,
            soak_seconds: scope.policy.stages.soak(stage).as_secs(),
            approval: scope.policy.stages.needs_approval(stage),
        }
    };
    targets
        .chunk_by(|one, other| scope.stage_of(*one) == scope.stage_of(*other))
        .map(describe)
        .collect()
}

/// The objects of which a gated write or a Helm record waits for one of `members`.
pub(super) fn objects_for(rollout: &Rollout, members: &[&str]) -> Vec<ObjectStatus> {
    let waits = |entry: &Arc<Entry>| {
        entry.role() != Some(Role::Follower) && entry.staged_for().any(|it| members.contains(&it))
    };
    let objects = rollout.objects();
    objects
        .iter()
        .filter(|it| it.iter().any(waits))
        .map(|it| object_status(it))
        .collect()
}

fn object_status(entries: &[Arc<Entry>]) -> ObjectStatus {
    let distinct = |names: Vec<&str>| {
        let names: indexmap::IndexSet<&str> = names.into_iter().collect();
        names.into_iter().map(str::to_owned).collect()
    };
    ObjectStatus {
        object: ObjectName::of(&entries[0].target),
        writes: entries.iter().map(|it| it.verb.clone()).collect(),
        users: distinct(entries.iter().filter_map(|it| it.user.as_deref()).collect()),
        waiting: distinct(entries.iter().flat_map(|it| it.staged_for()).collect()),
    }
}
