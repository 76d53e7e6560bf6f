//! Writes that go through stages.
//!
//! [`divide`] gives a planned write to its first stage and leaves the rest to the journal. The
//! rollout's driver later has [`delivery`] give a stage the net change of each object, and an abort
//! has [`undo`] take it back.

pub(crate) mod delivery;
mod division;
pub(crate) mod edits;
mod followers;
mod net;
pub(super) mod refusals;
mod role;
mod shares;
pub(crate) mod undo;
pub(crate) mod waiting;

use futures::future::try_join_all;

use super::access;
use super::execute::Ending;
use super::journal::live;
use super::member_write::MemberWrite;
use super::plan::Plan;
use super::request::WriteRequest;
use crate::api::ApiError;
use crate::journal::ObjectLock;
pub(super) use division::divide;
use waiting::{Backlog, WaitingWrite};

/// Has the members that wait for earlier writes try the net change. Those that have no copy yet to
/// try it on are asked whether they allow the caller.
pub(super) async fn prepare_dry_run(
    request: &WriteRequest,
    plan: &mut Plan,
) -> Result<(), ApiError> {
    if request.waiting.is_empty() || !role::can_follow(request, plan) {
        return Ok(());
    }
    let (scope, operation) = (&*request.scope, &plan.operation);
    let unreached = plan.queued.iter().filter(|it| it.is_staged);
    let unreached = unreached
        .map(|it| &scope.members[it.member])
        .filter(|it| it.is_up());
    let check =
        |member| access::check(member, &request.origin, operation.verb(), &operation.target);
    try_join_all(unreached.map(check)).await?;
    if operation.change().is_none() || role::is_unstaged(request, plan) {
        return Ok(());
    }
    let waiting = WaitingWrite::load_all(scope, &request.waiting).await?;
    for write in plan
        .writes
        .iter_mut()
        .filter(|it| request.waits_on(it.member))
    {
        let backlog = Backlog::of(scope, write.member, &waiting);
        write.after_waiting = backlog.made_to(write.copy.clone())?;
    }
    Ok(())
}

/// Makes a planned write on the members that get it now, and records it for the others.
pub(super) async fn execute(
    request: &WriteRequest,
    plan: &mut Plan,
    lock: &ObjectLock<'_>,
) -> Result<Ending, ApiError> {
    let follower = match divide(request, plan, lock.entries())? {
        Some(staging) => Box::pin(followers::record(request, plan, staging, lock)).await?,
        None => None,
    };
    let ending = live::execute(&request.scope, &request.origin, plan, lock).await;
    let may_be_made = plan.writes.iter().any(MemberWrite::may_be_written);
    match (&ending, follower) {
        (Ok(Ending::Done), _) => Box::pin(shares::move_now(request, plan, lock)).await,
        (_, Some(mut follower)) if !may_be_made => {
            follower.deliveries.clear();
            follower.staging = None;
            lock.revise(&follower).await?;
        }
        _ => {}
    }
    ending
}
