//! The one executor, which sends a client's write, a replay or a repair to its members.
//!
//! One member goes first, normally the home, and so decides between concurrent writers: until it
//! has the write, the write can start over. The others then follow, whatever their controllers do
//! meanwhile. A delete reaches the home last, so that the object keeps its looks until it is gone.
//! Unless it is conditional it has nothing to decide, and so goes to all other members at once.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;

use super::errors::{already_exists, is_outage, is_race, may_have_happened, retry_after};
use super::member_write::{MemberWrite, State};
use super::member_writer::{MemberWriter, is_same};
use super::operation::{Action, Operation};
use crate::api::ApiError;
use crate::api::retry::Retry;
use crate::fleet::binding::mark::Mark;
use crate::fleet::scope::OnMemberDown;

/// How many seconds a write waits in all for a later member that answers 429.
const MAX_THROTTLED_SECONDS: u64 = 5;

#[derive(Debug)]
pub(super) enum Ending {
    Done,
    /// The object changed before any member had the write, which can therefore be planned again.
    Conflict(ApiError),
}

/// Leaves in each member's write how it ended. An error means that no member was changed.
pub(super) async fn run(
    writer: MemberWriter<'_>,
    writes: &mut [MemberWrite],
    is_conditional: bool,
) -> Result<Ending, ApiError> {
    let home = writes.first().map(|write| write.member);
    let is_last = |write: &MemberWrite| {
        writer.operation.is_delete() && write.state == State::Pending && Some(write.member) == home
    };
    let mut queue = in_order(writer.operation, writes, is_last);
    let deletes_at_once = writer.operation.is_delete()
        && !is_conditional
        && queue.iter().all(|write| write.state == State::Pending);
    let mut count = match deletes_at_once {
        true => queue.iter().filter(|write| !is_last(write)).count().max(1),
        false => 1,
    };
    let first = loop {
        if !queue.front().is_some_and(|write| write.is_pending()) {
            return Ok(Ending::Done);
        }
        match write_first_wave(writer, &mut queue, count, is_conditional).await {
            ControlFlow::Break(ending) => return ending,
            ControlFlow::Continue(Some(first)) => break first,
            ControlFlow::Continue(None) => count = 1,
        }
    };
    while !queue.is_empty() {
        // A member that had no dry run may still refuse, so the others wait for its answer.
        let goes_alone =
            |write: &&mut MemberWrite| write.state == State::NoDryRun || is_last(write);
        let count = queue
            .iter()
            .position(goes_alone)
            .unwrap_or(queue.len())
            .max(1);
        let mut wave: Vec<&mut MemberWrite> = queue.drain(..count).collect();
        join_all(
            wave.iter_mut()
                .map(|write| write_rest(writer, write, first)),
        )
        .await;
        if wave.iter().any(|write| write.state == State::Refused) {
            break;
        }
    }
    Ok(Ending::Done)
}

/// Sends the write to the first `count` members of `queue`, while no member has it. Continues with a
/// member that may have it now, or with `None` if all are down and the scope goes on without them.
async fn write_first_wave<'a>(
    writer: MemberWriter<'_>,
    queue: &mut VecDeque<&'a mut MemberWrite>,
    count: usize,
    is_conditional: bool,
) -> ControlFlow<Result<Ending, ApiError>, Option<&'a MemberWrite>> {
    let mut wave: Vec<&mut MemberWrite> = queue.drain(..count).collect();
    let endings = wave
        .iter_mut()
        .map(|write| write_first(writer, write, is_conditional));
    let mut endings = join_all(endings).await;
    let has_begun = |ending: &Result<Ending, ApiError>| match ending {
        Ok(ending) => matches!(ending, Ending::Done),
        Err(error) => may_have_happened(error),
    };
    let is_partial = writer.scope.policy.on_member_down == OnMemberDown::Partial;
    let is_queued =
        |ending: &Result<_, ApiError>| is_partial && ending.as_ref().is_err_and(is_outage);
    if !endings.iter().any(has_begun)
        && let Some(failed) = endings.iter().position(|ending| !is_queued(ending))
    {
        return ControlFlow::Break(endings.swap_remove(failed));
    }
    let (mut first, mut is_refused) = (None, false);
    for (write, ending) in wave.into_iter().zip(endings).rev() {
        match ending {
            Ok(Ending::Done) => first = Some(&*write),
            Err(error) if may_have_happened(&error) => {
                write.fail(State::Unknown, error);
                first = Some(&*write);
            }
            Err(error) if is_outage(&error) => write.fail(State::Unavailable, error),
            Err(error) if retry_after(&error).is_none() => {
                write.fail(State::Refused, error);
                is_refused = true;
            }
            // These are sent again, as to any later member.
            Ok(Ending::Conflict(_)) | Err(_) => queue.push_front(write),
        }
    }
    match is_refused {
        true => ControlFlow::Break(Ok(Ending::Done)),
        false => ControlFlow::Continue(first),
    }
}

fn in_order<'a>(
    operation: &Operation,
    writes: &'a mut [MemberWrite],
    is_last: impl Fn(&MemberWrite) -> bool,
) -> VecDeque<&'a mut MemberWrite> {
    // A copy that needed no change is read again, in case it has changed since.
    let is_rechecked =
        |write: &MemberWrite| write.state == State::Unchanged && operation.leaves_unchanged(write);
    let mut writes: Vec<_> = writes
        .iter_mut()
        .filter(|it| it.is_pending() || is_rechecked(it))
        .collect();
    writes.sort_by_key(|write| {
        (
            write.state != State::NoDryRun,
            is_last(write),
            !write.is_pending(),
        )
    });
    writes.into()
}

/// Writes the member that goes first. If its copy has changed only in fields that the write does
/// not touch, the write is sent again. Any other change is a conflict.
async fn write_first(
    writer: MemberWriter<'_>,
    write: &mut MemberWrite,
    is_conditional: bool,
) -> Result<Ending, ApiError> {
    let mut retry = Retry::new();
    loop {
        let race = match writer.write(write, is_conditional).await {
            Ok(()) => return Ok(Ending::Done),
            Err(error) if is_race(&error) && write.copy.is_some() => error,
            Err(error) => return Err(error),
        };
        if is_conditional {
            return conflict_unless_refused(writer, write, race).await;
        }
        retry.pause_after(race.clone()).await?;
        let Ok(now) = writer.read(write.member).await else {
            return Ok(Ending::Conflict(race));
        };
        let (was, is) = (write.copy.as_ref(), now.as_ref());
        if is_same(was, is, "resourceVersion") {
            return Err(race);
        }
        if !is_same(was, is, "uid") || !writer.operation.finds_alike(was, is) {
            return Ok(Ending::Conflict(race));
        }
        write.copy = now;
    }
}

/// A 404 or 409 is the member's own refusal if the copy is still as it was read.
async fn conflict_unless_refused(
    writer: MemberWriter<'_>,
    write: &MemberWrite,
    race: ApiError,
) -> Result<Ending, ApiError> {
    match writer.read(write.member).await {
        Ok(now) if is_same(write.copy.as_ref(), now.as_ref(), "resourceVersion") => Err(race),
        _ => Ok(Ending::Conflict(race)),
    }
}

/// Writes a member after `first`. By then the write cannot start over.
async fn write_rest(writer: MemberWriter<'_>, write: &mut MemberWrite, first: &MemberWrite) {
    match retry_until_written(writer, write, first).await {
        Ok(()) => {}
        // The copy was as it should be when it was last seen.
        Err(_) if write.state == State::Unchanged => {}
        Err(error) if is_outage(&error) || retry_after(&error).is_some() => {
            write.fail(State::Unavailable, error);
        }
        Err(error) => write.fail(State::Refused, error),
    }
}

async fn retry_until_written(
    writer: MemberWriter<'_>,
    write: &mut MemberWrite,
    first: &MemberWrite,
) -> Result<(), ApiError> {
    if write.state == State::Unchanged {
        read_again(writer, write, first).await?;
    }
    let (mut retry, mut waited) = (Retry::new(), 0);
    while write.is_pending() {
        let Err(error) = writer.write(write, false).await else {
            break;
        };
        if let Some(wait) =
            retry_after(&error).filter(|wait| *wait <= MAX_THROTTLED_SECONDS - waited)
        {
            waited += wait;
            tokio::time::sleep(Duration::from_secs(wait)).await;
            continue;
        }
        if !is_race(&error) && !already_exists(&error) {
            return Err(error);
        }
        retry.pause_after(error.clone()).await?;
        let was = write.copy.clone();
        read_again(writer, write, first).await?;
        // A create also conflicts over the namespace's quota, and may simply be sent again.
        let is_quota_conflict = was.is_none() && error.is_conflict();
        if write.is_pending()
            && is_same(was.as_ref(), write.copy.as_ref(), "resourceVersion")
            && !is_quota_conflict
        {
            return Err(error);
        }
    }
    Ok(())
}

/// Reads a later member's copy again, and decides whether the write is still to be made there.
async fn read_again(
    writer: MemberWriter<'_>,
    write: &mut MemberWrite,
    first: &MemberWrite,
) -> Result<(), ApiError> {
    let (operation, now) = (writer.operation, writer.read(write.member).await?);
    if write.copy.is_none() {
        let mark = now
            .as_ref()
            .and_then(|copy| Mark::of(copy, &operation.kind));
        if mark.is_some_and(|mark| Some(mark.uid) == operation.uid) {
            (write.state, write.copy, write.reply) = (State::Unchanged, now, None);
        }
    } else if !is_same(write.copy.as_ref(), now.as_ref(), "uid") {
        write.state = State::Gone;
    } else if !is_same(write.copy.as_ref(), now.as_ref(), "resourceVersion") {
        // A proxy that does not share the journal may have written after this one on the first
        // member, and before it here.
        let home = match first.state {
            State::Written => writer.read(first.member).await.ok().flatten(),
            _ => None,
        };
        let later = first.reply.as_ref().zip(home.as_ref());
        let later = later.map(|(reply, home)| operation.difference(&reply.body, home));
        write.later = later.and_then(|later| later.held_by(now.as_ref()));
        let is_superseded = now
            .as_ref()
            .is_some_and(|now| is_superseded_apply(operation, write, now));
        write.copy = now;
        write.state = match is_superseded || operation.leaves_unchanged(write) {
            true => State::Unchanged,
            false => State::Pending,
        };
    }
    Ok(())
}

/// An apply cannot be sent in part, so it is left out where a later write has undone all of it.
fn is_superseded_apply(operation: &Operation, write: &MemberWrite, now: &Value) -> bool {
    let (Action::Apply(_), Some(later)) = (&operation.action, &write.later) else {
        return false;
    };
    let made = operation.effect(write).made_to(now);
    made != *now && later.made_to(&made) == *now
}
