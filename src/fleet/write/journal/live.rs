//! Keeps the journal for a write that is being made. Such a write is acknowledged only when every
//! target has it or the rest is in the journal.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use tokio::time::{Instant, sleep};

use super::record::JournalRecord;
use super::{format, order, rebalance};
use crate::api::{ApiError, Request, Target};
use crate::fleet::binding::MemberId;
use crate::fleet::binding::variant::Variant;
use crate::fleet::scope::Scope;
use crate::fleet::write::execute::{self, Ending};
use crate::fleet::write::member_write::{MemberWrite, State};
use crate::fleet::write::member_writer::MemberWriter;
use crate::fleet::write::plan::Plan;
use crate::journal::{DeliveryState, Entry, ObjectLock, Ticket, object_key};

/// How long a write waits for a member that is up to get the earlier writes that hold it back.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const DRAIN_POLL: Duration = Duration::from_millis(100);

/// An object's lock, with what the write learned by waiting for it.
pub(crate) struct Locked<'a> {
    pub(crate) lock: ObjectLock<'a>,
    /// The members that must get earlier writes first. To this write they count as down.
    pub(crate) behind: Vec<MemberId>,
    /// Whether a plan that was made since the ticket was taken still holds.
    pub(crate) is_undisturbed: bool,
}

/// Locks the object, once the members that are up have the earlier writes that hold it back.
pub(crate) async fn lock<'a>(
    scope: &'a Scope,
    mut ticket: Ticket<'a>,
    target: &Target,
) -> Result<Locked<'a>, ApiError> {
    let (object, deadline) = (ticket.object().to_owned(), Instant::now() + DRAIN_TIMEOUT);
    let is_draining = |behind: &[MemberId]| {
        Instant::now() < deadline && behind.iter().any(|member| scope.members[*member].is_up())
    };
    let mut has_waited = false;
    loop {
        let lock = ticket.lock().await?;
        let mut behind = members_behind(scope, lock.entries(), target, Some(&object));
        if !is_draining(&behind) {
            let is_undisturbed = lock.is_undisturbed() && behind.is_empty() && !has_waited;
            return Ok(Locked {
                lock,
                behind,
                is_undisturbed,
            });
        }
        drop(lock);
        scope.journal.call_for_replay();
        while is_draining(&behind) {
            sleep(DRAIN_POLL).await;
            behind = members_behind(scope, &scope.journal.poll().await?, target, None);
        }
        (ticket, has_waited) = (scope.journal.ticket(object.clone()), true);
    }
}

/// Locks the object for a write that needs no entry, and that no entry holds back.
pub(crate) async fn lock_locally(ticket: Ticket<'_>) -> Result<Locked<'_>, ApiError> {
    let lock = ticket.lock_locally().await;
    Ok(Locked {
        is_undisturbed: lock.is_undisturbed(),
        lock,
        behind: Vec::new(),
    })
}

/// `locked` is the object whose lock the caller holds. Whoever was sending one of its entries has
/// stopped, so that entry waits too.
fn members_behind(
    scope: &Scope,
    entries: &[Arc<Entry>],
    target: &Target,
    locked: Option<&str>,
) -> Vec<MemberId> {
    let is_behind = |member: &MemberId| {
        entries.iter().any(
            |entry| match entry.deliveries.get(scope.member_name(*member)) {
                Some(DeliveryState::Waiting) => order::holds_back(&entry.target, target),
                Some(DeliveryState::Sending) => locked == Some(&object_key(&entry.target)),
                Some(DeliveryState::Held(_) | DeliveryState::Deferred | DeliveryState::Staged)
                | None => false,
            },
        )
    };
    scope.everyone().filter(is_behind).collect()
}

/// Records a write that has several targets, executes it, and records what is left of it.
pub(crate) async fn execute(
    scope: &Scope,
    origin: &Request,
    plan: &mut Plan,
    lock: &ObjectLock<'_>,
) -> Result<Ending, ApiError> {
    let undelivered = plan
        .writes
        .iter()
        .filter(|write| write.is_undelivered())
        .count();
    let mut variants = plan
        .queued
        .iter()
        .filter_map(|write| write.variant.as_ref());
    if undelivered == 0 && plan.operation.is_empty() && !variants.any(Variant::acts_alone) {
        plan.queued.clear();
    }
    let pending = plan
        .writes
        .iter()
        .filter(|write| write.is_pending())
        .count();
    let targets = undelivered + plan.queued.len();
    if targets == 0 {
        return Ok(Ending::Done);
    }
    rebalance::record(scope, origin, plan, lock).await?;
    // A write to one member either happens or does not, and its caller hears which.
    let entry = match targets > 1 || pending == 0 || plan.is_repair || plan.staging.is_some() {
        true => Some(record(scope, JournalRecord::of(scope, origin, plan), plan, lock).await?),
        false => None,
    };
    let untried = untried_warnings(scope, plan);
    plan.warnings.extend(untried);
    let writer = MemberWriter {
        scope,
        origin,
        operation: &plan.operation,
        lock: Some(lock),
    };
    let ending = execute::run(writer, &mut plan.writes, plan.is_conditional).await;
    for write in &plan.writes {
        tracing::debug!(member = scope.member_name(write.member), state = ?write.state, "a member's write ended");
    }
    let has = |state| plan.writes.iter().any(|write| write.state == state);
    // With a copy that is as it should be, there is an object to answer with.
    let is_made =
        matches!(ending, Ok(Ending::Done)) && (has(State::Written) || has(State::Unchanged));
    let failure = plan.writes.iter().find_map(|write| write.failure.clone());
    if plan.operation.is_delete() {
        forget_held(lock, &plan.operation.target, &changed_members(scope, plan)).await;
    }

    let Some(mut entry) = entry else {
        return failure.map_or(ending, Err);
    };
    if !is_made && !has(State::Unknown) {
        entry.deliveries.clear();
        entry.staging = None;
        lock.revise(&entry)
            .await
            .map_err(|error| undecided(&error.into()))?;
        return ending.and_then(|ending| failure.map_or(Ok(ending), Err));
    }
    entry.deliveries = delivery_states(scope, plan, false);
    // If this fails, the entry as it was recorded finishes the write too, only later.
    if let Err(error) = lock.finish(&entry).await {
        tracing::warn!(%error, write = %entry, "the journal still holds a write as unfinished");
    }
    if let Some(refusal) = half_done(scope, plan) {
        return Err(refusal);
    }
    if let (Some(failure), false) = (failure, is_made) {
        return Err(undecided(&failure));
    }
    let warnings = queued_warnings(scope, plan);
    plan.warnings.extend(warnings);
    ending
}

/// Stores the entry of a planned write that has not been sent.
pub(crate) async fn record(
    scope: &Scope,
    record: JournalRecord,
    plan: &Plan,
    lock: &ObjectLock<'_>,
) -> Result<Entry, ApiError> {
    let user = record.caller.user.as_ref().map(|user| user.name.clone());
    let (target, verb) = (plan.operation.target.clone(), plan.operation.verb());
    let mut entry = Entry::new(target, verb, user, delivery_states(scope, plan, true));
    entry.staging.clone_from(&plan.staging);
    let record = format::encode(record, plan.staging.is_some());
    let entry = lock.record(entry, &record).await?;
    tracing::debug!(entry = entry.id, "recorded the write");
    Ok(entry)
}

/// The state of each member that lacks the write, before it is sent or after.
fn delivery_states(
    scope: &Scope,
    plan: &Plan,
    is_before_sending: bool,
) -> IndexMap<String, DeliveryState> {
    let state = |write: &MemberWrite| match (write.state, &write.failure) {
        (State::Refused, Some(refusal)) => {
            DeliveryState::Held(format!("the member refused it: {}", refusal.message()))
        }
        (State::Unavailable | State::Unknown, _) => DeliveryState::Waiting,
        (State::Staged, _) => DeliveryState::Staged,
        _ if is_before_sending => DeliveryState::Sending,
        _ => DeliveryState::Held("it was not sent, since another member had refused it".to_owned()),
    };
    let undelivered = plan.writes.iter().filter(|write| write.is_undelivered());
    let queued = plan.queued.iter().map(|write| match write.is_staged {
        true => (write.member, DeliveryState::Staged),
        false => (write.member, DeliveryState::Waiting),
    });
    let all = undelivered
        .map(|write| (write.member, state(write)))
        .chain(queued);
    all.map(|(member, state)| (scope.member_name(member).to_owned(), state))
        .collect()
}

/// A held write needs no person once its copy has been deleted.
pub(super) async fn forget_held(lock: &ObjectLock<'_>, deleted: &Target, members: &[&str]) {
    for earlier in lock
        .own_entries()
        .filter(|it| it.target.group == deleted.group)
    {
        let mut entry = Entry::clone(earlier);
        entry.deliveries.retain(|member, state| {
            !matches!(state, DeliveryState::Held(_)) || !members.contains(&member.as_str())
        });
        if entry != **earlier {
            // If this fails, the entry stays on show in `kubemeld status`, which does no harm.
            let _ = lock.revise(&entry).await;
        }
    }
}

fn changed_members<'a>(scope: &'a Scope, plan: &Plan) -> Vec<&'a str> {
    let changed = plan.writes.iter().filter(|it| it.may_be_written());
    scope.names_of(changed.map(|write| write.member))
}

/// The error for a refusal that came after the dry run had passed.
fn half_done(scope: &Scope, plan: &Plan) -> Option<ApiError> {
    let refused = plan
        .writes
        .iter()
        .find(|write| write.state == State::Refused)?;
    let refusal = refused.failure.clone()?;
    let changed = changed_members(scope, plan).join(", ");
    let note = format!("the write had already been made on {changed}; see `kubemeld status`");
    let message = format!("{refusal}; {note}");
    // kubectl prints only the causes of a 422, but every Warning.
    Some(refusal.with_warnings([note]).with_message(message))
}

fn undecided(cause: &ApiError) -> ApiError {
    ApiError::unavailable(format!(
        "{cause}; the write is in the journal and may yet be made, so read the object before you repeat it"
    ))
}

fn untried_warnings(scope: &Scope, plan: &Plan) -> Vec<String> {
    let untried = plan.writes.iter().filter(|it| it.state == State::NoDryRun);
    let warning = |write: &MemberWrite| {
        let (member, cause) = (
            scope.member_name(write.member),
            write.dry_run_refusal.as_ref()?,
        );
        Some(format!(
            "member {member:?} was written first, without a dry run: {}",
            cause.message()
        ))
    };
    untried.filter_map(warning).collect()
}

fn queued_warnings(scope: &Scope, plan: &Plan) -> Vec<String> {
    let failed = plan
        .writes
        .iter()
        .filter_map(|write| Some((write.member, write.failure.as_ref()?)));
    let queued = plan.queued.iter().filter(|write| !write.is_staged);
    let queued = queued.map(|write| (write.member, &write.why));
    let warning = |(member, why): (MemberId, &ApiError)| {
        format!(
            "this write is queued for member {:?}: {}",
            scope.member_name(member),
            why.message()
        )
    };
    failed.chain(queued).map(warning).collect()
}
