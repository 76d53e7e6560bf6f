//! Records a person's approval of one revision of a rollout. The driver then makes the writes.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::board::Board;
use super::gate;
use super::report::{Cause, Promoted, Promotion, Wait};
use super::rights::{self, Rights};
use super::status::objects_for;
use crate::api::{ApiError, Request};
use crate::fleet::scope::Scope;
use crate::fleet::write::staging::waiting::WaitingWrite;
use crate::journal::{Entry, Rollout};

/// How long the answer to a promotion waits for the members to be written.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(15);
const DELIVERY_POLL: Duration = Duration::from_millis(100);

pub(super) async fn plan(
    scope: &Scope,
    board: &Board,
    origin: &Request,
    rollout: &Rollout,
    all: bool,
) -> Result<Promotion, ApiError> {
    // A member that has left the fleet comes last.
    let stage_of = |name: &str| {
        scope
            .member_named(name)
            .map_or(usize::MAX, |it| scope.stage_of(it))
    };
    let is_down = |name: &str| {
        scope
            .member_named(name)
            .is_some_and(|it| !scope.members[it].is_up())
    };
    let mut waiting = gate::gated_members(rollout);
    waiting.sort_by_key(|name| stage_of(name));
    // The rollout is past the gate of a stage of which only members that are down still wait.
    let has_all = |name: &str| {
        !waiting.contains(&name) && gate::changes(rollout).any(|it| it.has_reached(name))
    };
    let is_entered = |stage: usize| {
        scope
            .member_names()
            .any(|it| stage_of(it) == stage && has_all(it))
    };
    let next = waiting
        .iter()
        .find(|it| !is_down(it) || !is_entered(stage_of(it)));
    let next = next.filter(|_| !all).map_or(usize::MAX, |it| stage_of(it));
    let asked = waiting.iter().filter(|it| stage_of(it) <= next);
    let (down, members): (Vec<&str>, Vec<&str>) = asked.partition(|it| is_down(it));
    if members.is_empty() && !down.is_empty() {
        return Err(ApiError::unavailable(format!(
            "{rollout} waits for {}, and a member that is down cannot be promoted to; see `kubemeld status`",
            down.join(", ")
        )));
    }
    check(scope, origin, rollout, &members).await?;

    let objects = objects_for(rollout, &members);
    let (mut skips, _) = board.read(rollout);
    skips.retain(|wait| !matches!(wait.cause, Cause::Writing | Cause::Refused));
    for wait in &mut skips {
        if let Some(name) = &wait.object
            && objects.iter().all(|it| it.object.key() != name.key())
            && !rights::may_read(scope, origin, &name.target()).await?
        {
            wait.hide_object();
        }
    }
    let has_conflict = |name: &&&str| {
        skips
            .iter()
            .any(|it| it.cause == Cause::Conflict && it.member.as_deref() == Some(name))
    };
    let warning = |name: &&str| {
        format!("member {name:?} is down and is left out; it still has to pass its gate")
    };
    Ok(Promotion {
        revision: rollout.revision(),
        overrules: members
            .iter()
            .filter(has_conflict)
            .map(|it| (*it).to_owned())
            .collect(),
        members: members.into_iter().map(str::to_owned).collect(),
        warnings: down.iter().map(warning).collect(),
        objects,
        skips,
    })
}

/// Fails unless the caller could make on each of `members` the writes that wait for it.
async fn check(
    scope: &Scope,
    origin: &Request,
    rollout: &Rollout,
    members: &[&str],
) -> Result<(), ApiError> {
    if rollout.is_aborted() {
        return Err(ApiError::conflict(format!(
            "{rollout} is being aborted; finish that with `kubemeld rollout abort`"
        )));
    }
    let (writes, mut rights) = (
        WaitingWrite::load_all(scope, &rollout.entries).await?,
        Rights::default(),
    );
    for name in members {
        let member = scope
            .member_named(name)
            .map_or_else(|| rights::reviewer(scope, name), Ok)?;
        rights.add_waiting(member, name, &writes);
    }
    rights.check(scope, origin).await
}

pub(super) async fn run(
    scope: &Scope,
    board: &Board,
    origin: &Request,
    rollout: &Rollout,
    shown: Promotion,
) -> Result<Promoted, ApiError> {
    rights::check_revision(rollout, &shown.revision)?;
    let mut members = gate::gated_members(rollout);
    members.retain(|name| shown.members.iter().any(|it| it == name));
    check(scope, origin, rollout, &members).await?;
    let approve = |entry: &mut Entry| {
        let Some(staging) = &mut entry.staging else {
            return;
        };
        let earlier = staging
            .approval
            .take()
            .filter(|it| it.revision == shown.revision);
        let mut approval = earlier.unwrap_or_else(|| rollout.approval());
        approval.add(&members, &shown.overrules);
        staging.approval = Some(approval);
    };
    if let Some(newest) = rollout
        .content()
        .next_back()
        .filter(|_| !members.is_empty())
    {
        scope.journal.edit(newest, approve).await?;
        let user = origin.caller.user.as_ref().map(|it| &it.name);
        tracing::info!(target: "kubemeld::audit", user, revision = shown.revision, members = members.join(","), "promoted {rollout}");
    }
    let (waiting, waits_for) = await_delivery(scope, board, rollout, &members).await;
    Ok(Promoted {
        revision: shown.revision,
        members: members.into_iter().map(str::to_owned).collect(),
        waiting,
        waits_for,
    })
}

/// Gives those of `members` that still wait, and why.
async fn await_delivery(
    scope: &Scope,
    board: &Board,
    rollout: &Rollout,
    members: &[&str],
) -> (Vec<String>, Vec<Wait>) {
    let deadline = Instant::now() + DELIVERY_TIMEOUT;
    loop {
        let entries = scope.journal.pending_index().borrow().staged();
        let Some(now) = Rollout::find(&entries, &rollout.key()) else {
            return Default::default();
        };
        let mut waiting = gate::gated_members(&now);
        waiting.retain(|name| members.contains(name));
        let (mut waits, _) = board.read(&now);
        waits.retain(|wait| {
            wait.member
                .as_deref()
                .is_some_and(|it| waiting.contains(&it))
        });
        let is_stopped = |name: &&str| {
            waits
                .iter()
                .any(|it| it.member.as_deref() == Some(name) && it.cause != Cause::Writing)
        };
        if waiting.iter().all(is_stopped)
            || now.revision() != rollout.revision()
            || Instant::now() > deadline
        {
            return (waiting.into_iter().map(str::to_owned).collect(), waits);
        }
        sleep(DELIVERY_POLL).await;
    }
}
