//! Records a write that is not staged behind the writes that wait, where those would undo it.
//!
//! A scale to 7 reaches every member at once. If a manifest with 3 replicas waits for one of them,
//! that member must still end up with 7.

use std::sync::Arc;

use super::waiting::{Backlog, WaitingWrite};
use crate::api::ApiError;
use crate::fleet::write::journal::live;
use crate::fleet::write::journal::record::JournalRecord;
use crate::fleet::write::member_write::{MemberWrite, QueuedWrite, State};
use crate::fleet::write::plan::Plan;
use crate::fleet::write::request::WriteRequest;
use crate::journal::{Entry, ObjectLock, Staging};

/// Gives the follower's entry, if any member needs one. The members that cannot take the write now
/// are taken out of `plan`.
pub(super) async fn record(
    request: &WriteRequest,
    plan: &mut Plan,
    staging: Staging,
    lock: &ObjectLock<'_>,
) -> Result<Option<Entry>, ApiError> {
    let scope = &*request.scope;
    let mut follower = Plan::new(Default::default(), plan.operation.clone());
    let queued = plan.queued.extract_if(.., |it| request.waits_on(it.member));
    follower.queued = queued
        .map(|write| QueuedWrite {
            is_staged: true,
            // An abort hands the write on to the members that missed it by being down.
            is_expected: plan.current.copies.errors.unread(write.member).is_some(),
            ..write
        })
        .collect();
    let is_behind = |it: &&MemberWrite| it.state == State::Staged || request.waits_on(it.member);
    let behind: Vec<&MemberWrite> = plan.writes.iter().filter(is_behind).collect();
    let staged = |write: &MemberWrite| MemberWrite {
        state: State::Staged,
        failure: None,
        ..write.clone()
    };
    follower.writes = behind.iter().map(|write| staged(write)).collect();
    let record = |follower: &Plan| {
        let mut record = JournalRecord::of(scope, &request.origin, follower);
        record.effect = plan
            .writes
            .first()
            .map(|it| plan.operation.effect(it))
            .unwrap_or_default();
        for write in &follower.writes {
            record.members[scope.member_name(write.member)].is_expected = false;
        }
        record
    };

    let waiting = WaitingWrite::load_all(scope, &request.waiting).await?;
    let entry = Arc::new(Entry::new(
        plan.operation.target.clone(),
        "",
        None,
        Default::default(),
    ));
    let own = WaitingWrite {
        entry,
        record: record(&follower),
    };
    let stored = plan
        .current
        .parents
        .as_ref()
        .unwrap_or(&plan.current.copies.found);
    let is_undone = |write: &MemberWrite| {
        let copy = stored.iter().find(|it| it.member == write.member);
        let made = |state| own.made_to(scope, write.member, state, Vec::new());
        let made_now = made(copy.map(|it| it.object.clone()))?;
        let delivered = Backlog::of(scope, write.member, &waiting).made_to(made_now)?;
        Ok::<bool, ApiError>(made(delivered.clone())? != delivered)
    };
    let needed = behind
        .iter()
        .filter(|it| it.state == State::Staged || is_undone(it).unwrap_or(true));
    follower.writes = needed.map(|write| staged(write)).collect();
    if follower.members().next().is_none() {
        return Ok(None);
    }
    let record = record(&follower);
    follower.staging = Some(staging);
    let entry = live::record(scope, record, &follower, lock).await?;
    for write in plan
        .writes
        .iter_mut()
        .filter(|it| it.state == State::Staged)
    {
        write.state = State::Spared;
    }
    Ok(Some(entry))
}
