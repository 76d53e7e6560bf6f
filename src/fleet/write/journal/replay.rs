//! Makes one recorded write on one member, as its caller.
//!
//! It always reads first, since an earlier attempt may have arrived, and someone may have mended
//! the member by hand meanwhile. Their work is never undone: the entry is held for a person.

use jiff::Timestamp;
use serde_json::Value;

use super::format;
use super::record::{JournalRecord, MemberRecord};
use crate::api::retry::Retry;
use crate::api::{ApiError, object};
use crate::fleet::binding::variant::Variant;
use crate::fleet::binding::{MemberId, mark};
use crate::fleet::change::Change;
use crate::fleet::scope::Scope;
use crate::fleet::write::errors::{
    already_exists, is_outage, is_race, lacks_namespace, retry_after,
};
use crate::fleet::write::execute::{self, Ending};
use crate::fleet::write::member_write::MemberWrite;
use crate::fleet::write::member_writer::MemberWriter;
use crate::fleet::write::operation::Action;
use crate::fleet::write::referents;
use crate::journal::{Entry, JournalError, ObjectLock, Rollout};

#[derive(Debug)]
pub(crate) enum Verdict {
    /// The member has the write, or has no need of it.
    Settled,
    /// The write must not be made, for this reason.
    Held(String),
    /// The member refused the write, or lacks something that it needs.
    Refused(ApiError),
    /// An earlier object of this name is still being deleted.
    Blocked,
    /// The member failed rather than refused.
    Failed(ApiError),
}

struct Replay<'a> {
    writer: MemberWriter<'a>,
    entry: &'a Entry,
    record: &'a JournalRecord,
    member: MemberId,
    expected: &'a MemberRecord,
}

pub(crate) async fn run(
    scope: &Scope,
    lock: &ObjectLock<'_>,
    entry: &Entry,
    member: MemberId,
) -> Result<Verdict, JournalError> {
    let record = match scope
        .journal
        .work(entry)
        .await
        .map(|bytes| format::decode(&bytes))
    {
        Ok(Some(record)) => record,
        Ok(None) => {
            return Ok(Verdict::Held(
                "this release of kubemeld cannot read it".to_owned(),
            ));
        }
        Err(error @ JournalError::Unreadable(_)) => return Ok(Verdict::Held(error.to_string())),
        Err(error) => return Err(error),
    };
    let Some(expected) = record.members.get(scope.member_name(member)) else {
        return Ok(Verdict::Settled);
    };
    let origin = record.origin();
    let writer = MemberWriter {
        scope,
        origin: &origin,
        operation: &record.operation,
        lock: Some(lock),
    };
    let replay = Replay {
        writer,
        entry,
        record: &record,
        member,
        expected,
    };
    let mut retry = Retry::new();
    loop {
        let race = match replay.attempt().await {
            Ok(verdict) => return Ok(verdict),
            Err(error) if is_outage(&error) || retry_after(&error).is_some() => {
                return Ok(Verdict::Failed(error));
            }
            Err(error) if is_race(&error) && !lacks_namespace(&error) || already_exists(&error) => {
                error
            }
            Err(error) => return Ok(Verdict::Refused(error)),
        };
        if let Err(error) = retry.pause_after(race).await {
            return Ok(Verdict::Refused(error));
        }
    }
}

impl Replay<'_> {
    async fn attempt(&self) -> Result<Verdict, ApiError> {
        let (writer, operation) = (self.writer, self.writer.operation);
        let mut copy = writer.read_part(self.member, None).await?;
        if let Some(verdict) = self.judge_identity(copy.as_ref()) {
            return Ok(verdict);
        }
        if operation.target.subresource.as_deref() == Some("scale") {
            copy = writer.read(self.member).await?;
        }
        let mut write = MemberWrite::new(self.member, copy, Vec::new());
        write.generation = self.expected.generation.or(write.generation);
        write.variant = self.expected.variant.clone().map(|variant| Variant {
            versions: writer.scope.versions_of(&operation.target),
            ..variant
        });
        if self.is_made(&write) {
            return Ok(Verdict::Settled);
        }
        if let Some(why) = self.objection(&write) {
            return Ok(Verdict::Held(why));
        }
        write.uids = referents::uids_on(
            writer.scope,
            writer.origin,
            self.member,
            &operation.referents,
        )
        .await?;
        match execute::run(writer, std::slice::from_mut(&mut write), false).await? {
            Ending::Done => write.failure.map_or(Ok(Verdict::Settled), Err),
            Ending::Conflict(race) => Err(ApiError::conflict(race.message())),
        }
    }

    /// `None` if the member holds the object that the write is for, or is to get it.
    fn judge_identity(&self, copy: Option<&Value>) -> Option<Verdict> {
        let cluster = self.writer.scope.members[self.member]
            .translator
            .member()
            .cluster_uid();
        if self
            .expected
            .cluster
            .as_deref()
            .zip(cluster)
            .is_some_and(|(then, now)| *then != *now)
        {
            return Some(Verdict::Held(
                "the member's name now stands for another cluster".to_owned(),
            ));
        }
        let hold_if_expected = |why: &str| match self.expected.is_expected {
            true => Some(Verdict::Held(why.to_owned())),
            false => Some(Verdict::Settled),
        };
        match copy {
            None if self.writer.operation.is_delete() => Some(Verdict::Settled),
            None if self.expected.adds => None,
            None => hold_if_expected("the member has no such object"),
            Some(copy) if self.is_meant(copy) => None,
            Some(copy) if self.expected.adds && object::is_terminating(copy) => {
                Some(Verdict::Blocked)
            }
            Some(_) => hold_if_expected("a different object has that name on the member"),
        }
    }

    fn is_meant(&self, copy: &Value) -> bool {
        let operation = self.writer.operation;
        match (&self.expected.uid, mark::Mark::of(copy, &operation.kind)) {
            (Some(uid), _) => object::meta(copy, "uid") == Some(uid),
            (None, Some(mark)) => Some(mark.uid) == operation.uid,
            (None, None) => {
                !matches!(operation.action, Action::Create)
                    && mark::is_managed(copy, &operation.kind)
            }
        }
    }

    fn is_made(&self, write: &MemberWrite) -> bool {
        let operation = self.writer.operation;
        write
            .copy
            .as_ref()
            .is_some_and(|copy| match operation.action {
                Action::Create => true,
                Action::Delete(_) => object::is_terminating(copy),
                // An apply also tells the member who owns the fields, and is harmless to repeat.
                Action::Apply(_) => false,
                Action::Replace(_) | Action::Patch(_) => {
                    let acts_alone = write.variant.as_ref().is_some_and(Variant::acts_alone);
                    operation.leaves_unchanged(write)
                        || !acts_alone
                            && self.shows_effect(&write.shared_form(copy))
                            && self.repeated_fields(write).is_empty()
                }
            })
    }

    fn effect(&self) -> &Change {
        self.expected.effect.as_ref().unwrap_or(&self.record.effect)
    }

    /// Whether `copy` shows that an earlier attempt arrived.
    fn shows_effect(&self, copy: &Value) -> bool {
        !self.effect().is_empty() && self.effect().made_to(copy) == *copy
    }

    /// What the write would change, on a copy that was never read, in fields that the client only
    /// repeated. Nobody knows what that copy had in them when the write was made.
    fn repeated_fields(&self, write: &MemberWrite) -> Change {
        let operation = self.writer.operation;
        let unread = write.copy.as_ref().filter(|_| self.expected.uid.is_none());
        let Some((copy, outcome)) = unread.zip(operation.outcome(write)) else {
            return Change::default();
        };
        let changed = operation
            .change()
            .and_then(Change::without_repeats)
            .unwrap_or_default();
        operation.difference(
            &changed.made_to(&write.shared_form(copy)),
            &write.shared_form(&outcome),
        )
    }

    /// Why the write must not be made after all, if it must not.
    fn objection(&self, write: &MemberWrite) -> Option<String> {
        let scope = self.writer.scope;
        let (member, max_age) = (&scope.members[self.member], scope.journal.max_replay_age());
        // A rollout's write holds its stage until the member has it, and has the rollout's age limit.
        if self.entry.age() > max_age
            && (self.entry.staging.is_none() || self.entry.age() > Rollout::MAX_AGE)
        {
            return Some(format!(
                "it is older than maxReplayAge, which is {} seconds",
                max_age.as_secs()
            ));
        }
        // A copy's uid tells that it is the same cluster. A clone of a cluster has the cluster's uid.
        let has_moved = |earlier: &String| earlier != member.translator.member().address();
        let why = if write.copy.is_none() && self.expected.address.as_ref().is_some_and(has_moved) {
            "the member has another address now, and may be another cluster"
        } else if member.read_only {
            "the member has been made read-only"
        } else if self.is_contradicted(write) {
            "a field that it sets has been changed on the member"
        } else {
            return None;
        };
        Some(why.to_owned())
    }

    /// Whether someone has changed a field that the write touches. A status is the controller's.
    fn is_contradicted(&self, write: &MemberWrite) -> bool {
        let operation = self.writer.operation;
        let Some(copy) = write.copy.as_ref().filter(|_| !operation.writes_status()) else {
            return false;
        };
        let copy = &write.shared_form(copy);
        // The effect on a copy that was never read is not known, so the whole change counts too.
        let change = operation.change().filter(|_| self.expected.uid.is_none());
        let change = change.and_then(Change::without_repeats);
        let mut changes = change.iter().chain([self.effect()]);
        !self.shows_effect(copy) && changes.any(|change| change.is_contradicted_by(Some(copy)))
            || may_be_edited_since(copy, &self.repeated_fields(write), self.entry.recorded)
    }
}

/// Whether a field that `change` sets may have been written after `time`. Only `managedFields` tell.
fn may_be_edited_since(copy: &Value, change: &Change, time: Timestamp) -> bool {
    let is_later = |entry: &Value| {
        let written: Option<Timestamp> = entry["time"].as_str().and_then(|it| it.parse().ok());
        change.touches(&entry["fieldsV1"]) && written.is_none_or(|written| written > time)
    };
    let entries = copy["metadata"]["managedFields"].as_array();
    !change.is_empty() && entries.is_none_or(|entries| entries.iter().any(is_later))
}
