//! Changes the shares of a split object that a write has left pending.
//!
//! The copies say what is to be done, and the journal's entry only says for whom. A share that rises
//! is written at once, and one that falls when all other copies are ready.

use std::sync::{Arc, Weak};
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::Value;

use super::format;
use super::record::JournalRecord;
use crate::api::{ApiError, Request, object};
use crate::fleet::binding::mark::Mark;
use crate::fleet::binding::split::{Counts, PENDING_SHARE};
use crate::fleet::change::{Change, PatchedFields, TypeInfo};
use crate::fleet::object::copies::{Copies, ObjectCopy};
use crate::fleet::object::merge;
use crate::fleet::scope::Scope;
use crate::fleet::write::errors::{is_outage, is_race, retry_after};
use crate::fleet::write::member_write::MemberWrite;
use crate::fleet::write::member_writer::MemberWriter;
use crate::fleet::write::operation::{Action, Operation};
use crate::fleet::write::plan::Plan;
use crate::journal::{DeliveryState, Entry, JournalError, ObjectLock};

/// The copies are read this often at first, and ever less often while nothing changes.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Records that the planned write leaves shares pending, if it does. This comes before the write,
/// since an entry for a write that then fails only finds nothing to do.
pub(super) async fn record(
    scope: &Scope,
    origin: &Request,
    plan: &Plan,
    lock: &ObjectLock<'_>,
) -> Result<(), JournalError> {
    let waiting = plan
        .variants()
        .filter(|(_, variant)| variant.pending.is_some());
    let deliveries: IndexMap<String, DeliveryState> = waiting
        .map(|(member, _)| {
            (
                scope.member_name(member).to_owned(),
                DeliveryState::Deferred,
            )
        })
        .collect();
    if deliveries.is_empty() {
        return Ok(());
    }
    let Operation {
        target, kind, uid, ..
    } = &plan.operation;
    let operation = Operation {
        uid: uid.clone(),
        ..Operation::new(target.clone(), kind, Action::Patch(Change::default()))
    };
    let record = JournalRecord::of(scope, origin, &Plan::new(Default::default(), operation));
    let user = origin.caller.user.as_ref().map(|user| user.name.clone());
    let entry = Entry::new(target.clone(), "rebalance", user, deliveries);
    lock.record(entry, &format::encode(record, false)).await?;
    scope.journal.call_for_replay();
    Ok(())
}

/// Runs until the entry is settled or held, or the journal fails.
pub(super) async fn follow(scope: Weak<Scope>, entry: Arc<Entry>) {
    let (mut record, mut pause) = (None, FIRST_PAUSE);
    while let Some(scope) = scope.upgrade() {
        // Looking needs no lock, which in a shared journal would be a write each time.
        let is_due = match &record {
            Some(record) => !Steps::read(&scope, record, &entry).await.due.is_empty(),
            None => true,
        };
        if is_due {
            match advance(&scope, &entry).await {
                Ok(None) => return,
                Ok(known) => record = known,
                Err(error) => {
                    return tracing::warn!(%error, write = %entry, "cannot rebalance for now");
                }
            }
        }
        drop(scope);
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause + FIRST_PAUSE / 2);
    }
}

/// Takes the steps that are due, and gives the entry's record if a member still waits.
async fn advance(scope: &Scope, entry: &Entry) -> Result<Option<JournalRecord>, JournalError> {
    let lock = scope.journal.lock_to_settle(entry).await?;
    advance_locked(scope, &lock, entry).await
}

async fn advance_locked(
    scope: &Scope,
    lock: &ObjectLock<'_>,
    entry: &Entry,
) -> Result<Option<JournalRecord>, JournalError> {
    let Some(entry) = lock.own_entries().find(|it| it.id == entry.id) else {
        return Ok(None);
    };
    let mut entry = Entry::clone(entry);
    let Some(record) = format::decode(&scope.journal.work(&entry).await?) else {
        return Err(JournalError::Unreadable(entry.to_string()));
    };
    // The write that leaves a share pending may itself still wait for a member.
    if lock
        .own_entries()
        .any(|it| it.deliveries.keys().any(|member| it.is_due_on(member)))
    {
        return Ok(Some(record));
    }
    for (member, step) in Steps::read(scope, &record, &entry).await.due {
        let made = match step {
            Step::Settle => Ok(()),
            Step::Refused(error) => Err(error),
            Step::Write(planned) => write(scope, lock, &record, planned.0, planned.1).await,
        };
        match made {
            Ok(()) => drop(entry.deliveries.shift_remove(&member)),
            Err(error) if is_race(&error) || is_outage(&error) || retry_after(&error).is_some() => {
            }
            Err(error) => {
                let why = format!(
                    "the member refused it: {}; scale the object to settle its shares",
                    error.message()
                );
                entry.deliveries.insert(member, DeliveryState::Held(why));
            }
        }
    }
    lock.revise(&entry).await?;
    Ok(entry.is_deferred().then_some(record))
}

async fn write(
    scope: &Scope,
    lock: &ObjectLock<'_>,
    record: &JournalRecord,
    copy: ObjectCopy,
    change: Change,
) -> Result<(), ApiError> {
    let operation = Operation {
        action: Action::Patch(change),
        // Whoever applies the replicas must not find them owned by this write.
        managed_fields: copy.object["metadata"]["managedFields"]
            .as_array()
            .cloned()
            .unwrap_or_default(),
        ..record.operation.clone()
    };
    let writer = MemberWriter {
        scope,
        origin: &record.origin(),
        operation: &operation,
        lock: Some(lock),
    };
    writer
        .write(
            &mut MemberWrite::new(copy.member, Some(copy.object), Vec::new()),
            true,
        )
        .await
}

enum Step {
    /// The member's copy has no share pending any more, or is gone.
    Settle,
    Write(Box<(ObjectCopy, Change)>),
    Refused(ApiError),
}

/// What can be done now for each member of an entry.
#[derive(Default)]
struct Steps {
    due: Vec<(String, Step)>,
}

impl Steps {
    async fn read(scope: &Scope, record: &JournalRecord, entry: &Entry) -> Self {
        let Operation {
            target, kind, uid, ..
        } = &record.operation;
        let Ok(mut copies) = Copies::gather(scope, scope.everyone(), &record.origin()).await else {
            return Self::default();
        };
        copies
            .found
            .retain(|copy| Mark::of(&copy.object, kind).is_none_or(|mark| Some(mark.uid) == *uid));
        let counts = scope.counts(target, kind);
        let step = |member: usize| {
            let mut forbidden = copies.errors.forbidden.iter();
            if let Some((_, refusal)) = forbidden.find(|(at, _)| *at == member) {
                return Some(Step::Refused(refusal.clone()));
            }
            let Some(copy) = copies.on(member) else {
                return copies
                    .errors
                    .down
                    .iter()
                    .all(|(at, _)| *at != member)
                    .then_some(Step::Settle);
            };
            let counts = counts.as_ref()?;
            let Some(pending) = counts.pending(copy) else {
                return Some(Step::Settle);
            };
            let mut changed = copy.clone();
            counts.write(&mut changed, &[pending.to]);
            object::take_annotation(&mut changed, PENDING_SHARE);
            let change = Change::between(
                copy,
                &changed,
                &TypeInfo::of_object(copy),
                &PatchedFields::default(),
            );
            let may_change = pending.to > pending.from
                || others_are_ready(scope, &record.operation, counts, &copies, copy);
            may_change.then(|| {
                Step::Write(Box::new((
                    ObjectCopy {
                        member,
                        object: copy.clone(),
                    },
                    change,
                )))
            })
        };
        let waiting = scope.everyone().filter(|member| {
            entry.deliveries.get(scope.member_name(*member)) == Some(&DeliveryState::Deferred)
        });
        let due = waiting
            .filter_map(|member| Some((scope.member_name(member).to_owned(), step(member)?)));
        Self { due: due.collect() }
    }
}

/// Whether every bound member but those whose share is to fall has a copy that is ready.
fn others_are_ready(
    scope: &Scope,
    operation: &Operation,
    counts: &Counts,
    copies: &Copies,
    falling: &Value,
) -> bool {
    let bound = Mark::of(falling, &operation.kind)
        .and_then(|mark| mark.bound)
        .unwrap_or_default();
    let is_lacking = |member: usize| {
        bound.iter().any(|it| it == scope.member_name(member)) && copies.on(member).is_none()
    };
    let objects = copies.found.iter().map(|copy| &copy.object);
    let others: Vec<Value> = objects
        .filter(|it| counts.pending(it).is_none_or(|it| it.to > it.from))
        .cloned()
        .collect();
    let has_its_share = |copy: &Value| {
        counts.pending(copy).is_none()
            && counts
                .read(copy)
                .is_none_or(|share| counts.present(copy) >= share[0])
    };
    !scope.everyone().any(is_lacking)
        && others.iter().all(has_its_share)
        && merge::are_ready(&operation.target.group, &operation.kind, &others)
}
