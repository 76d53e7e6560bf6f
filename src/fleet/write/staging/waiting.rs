//! The writes that wait in a rollout, and what they would make of a member's copy.

use std::sync::Arc;

use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::api::media::Format;
use crate::api::{ApiError, Request, object};
use crate::fleet::binding::MemberId;
use crate::fleet::binding::mark::{self, Mark};
use crate::fleet::binding::overrides::Mistake;
use crate::fleet::binding::variant::Variant;
use crate::fleet::change::{Change, PatchedFields, TypeInfo};
use crate::fleet::scope::Scope;
use crate::fleet::write::journal::format;
use crate::fleet::write::journal::record::{JournalRecord, MemberRecord};
use crate::fleet::write::member_write::{MemberWrite, Uids};
use crate::fleet::write::operation::Action;
use crate::fleet::write::plan::update::fold_string_data;
use crate::fleet::write::referents;
use crate::journal::{Entry, JournalError, Role};
use crate::patch;

/// An entry of a rollout, with its record.
pub(crate) struct WaitingWrite {
    pub(crate) entry: Arc<Entry>,
    pub(super) record: JournalRecord,
}

impl WaitingWrite {
    pub(crate) async fn load_all(
        scope: &Scope,
        entries: &[Arc<Entry>],
    ) -> Result<Vec<Self>, JournalError> {
        let load = async |entry: Arc<Entry>| {
            let record = format::decode(&scope.journal.work(&entry).await?);
            let record = record.ok_or_else(|| JournalError::Unreadable(entry.to_string()))?;
            Ok(Self { entry, record })
        };
        try_join_all(entries.iter().cloned().map(load)).await
    }

    /// A `GET` of the object, in the write's version and as its caller.
    pub(crate) fn origin(&self) -> Request {
        let mut origin = self.record.origin();
        origin.target.subresource = None;
        origin
    }

    pub(crate) fn is_delete(&self) -> bool {
        self.record.operation.is_delete()
    }

    pub(crate) fn is_follower(&self) -> bool {
        self.entry.role() == Some(Role::Follower)
    }

    pub(super) fn is_scale(&self) -> bool {
        self.record.operation.target.subresource.is_some()
    }

    /// What the write expects of a member; `None` if it was not for that member.
    pub(super) fn on(&self, scope: &Scope, member: MemberId) -> Option<&MemberRecord> {
        self.record.members.get(scope.member_name(member))
    }

    pub(super) fn adds_on(&self, scope: &Scope, member: MemberId) -> bool {
        self.adds_to(scope.member_name(member))
    }

    /// Whether the write creates the copy of the member with this name.
    pub(crate) fn adds_to(&self, member: &str) -> bool {
        self.record.members.get(member).is_some_and(|it| it.adds)
    }

    /// Whether a member's copy is of the object that the write was made to.
    pub(super) fn is_to(&self, scope: &Scope, member: MemberId, copy: &Value) -> bool {
        let (operation, expected) = (&self.record.operation, self.on(scope, member));
        match (
            expected.and_then(|it| it.uid.as_deref()),
            Mark::of(copy, &operation.kind),
        ) {
            (Some(uid), _) if object::meta(copy, "uid") == Some(uid) => true,
            (_, Some(mark)) => Some(mark.uid) == operation.uid,
            (Some(_), None) => false,
            (None, None) => !self.adds_on(scope, member) && mark::is_managed(copy, &operation.kind),
        }
    }

    /// The member's part in the write, if its copy were `copy`.
    pub(super) fn member_write(
        &self,
        scope: &Scope,
        member: MemberId,
        copy: Option<Value>,
        uids: Uids,
    ) -> MemberWrite {
        let mut write = MemberWrite::new(member, copy, uids);
        let variant = self.on(scope, member).and_then(|it| it.variant.clone());
        write.variant = variant.map(|variant| Variant {
            versions: scope.versions_of(&self.entry.target),
            ..variant
        });
        write
    }

    /// What the write makes of a member's copy, which may be in another version. `None` is no copy.
    pub(super) fn made_to(
        &self,
        scope: &Scope,
        member: MemberId,
        state: Option<Value>,
        uids: Uids,
    ) -> Result<Option<Value>, ApiError> {
        let (operation, write) = (
            &self.record.operation,
            self.member_write(scope, member, None, uids),
        );
        let refusal = |it: Mistake| {
            it.refusal(
                &operation.target,
                &operation.kind,
                Some(scope.member_name(member)),
            )
        };
        let Some(mut state) = state.filter(|_| !self.is_delete()) else {
            let created = match (&operation.seed, &operation.action) {
                _ if !self.adds_on(scope, member) => return Ok(None),
                (None, Action::Apply(applied)) => operation.configuration(applied, &write, None),
                (seed, _) => operation.to_member(seed.clone().unwrap_or_default(), &write),
            };
            return created.map(|it| Some(as_stored(it))).map_err(refusal);
        };
        self.edit(scope, &mut state, |copy| {
            self.changed(scope, copy, write).map_err(refusal)
        })?;
        Ok(Some(state))
    }

    /// Replaces `state` by what `make` makes of it as it reads in the write's version.
    pub(super) fn edit(
        &self,
        scope: &Scope,
        state: &mut Value,
        make: impl FnOnce(&Value) -> Result<Value, ApiError>,
    ) -> Result<(), ApiError> {
        let (target, mut failure) = (&self.entry.target, None);
        let edited = scope
            .versions_of(target)
            .edit(state, &target.api_version(), |copy| {
                match make(copy) {
                    Ok(made) => *copy = made,
                    Err(error) => failure = Some(error),
                }
                Ok(())
            });
        edited.map_err(ApiError::bad_request)?;
        failure.map_or(Ok(()), Err)
    }

    fn changed(
        &self,
        scope: &Scope,
        copy: &Value,
        mut write: MemberWrite,
    ) -> Result<Value, Mistake> {
        let operation = &self.record.operation;
        let counts = scope
            .counts(&operation.target, &operation.kind)
            .filter(|_| self.is_scale());
        let mut made = match &counts {
            Some(counts) => json!({"spec": {"replicas": counts.read(copy).map(|it| it[0])}}),
            None => copy.clone(),
        };
        write.copy = Some(made.clone());
        match &operation.action {
            Action::Create | Action::Delete(_) => {}
            Action::Patch(change) | Action::Replace(change) => {
                made = operation.changed(&made, change, &write)?
            }
            // Only a member knows what an apply removes, so that is taken from what it did to the first.
            Action::Apply(applied) => {
                made = operation.changed(&made, &self.record.effect, &write)?;
                merge_configuration(
                    &mut made,
                    &as_stored(operation.configuration(applied, &write, None)?),
                );
            }
        }
        let Some(counts) = counts else {
            return Ok(made);
        };
        let mut scaled = copy.clone();
        counts.write(
            &mut scaled,
            &[made["spec"]["replicas"].as_i64().unwrap_or_default()],
        );
        Ok(scaled)
    }

    /// What the write did to a member's copy by that member's own dry run, in the shared terms.
    pub(super) fn tried_effect(&self, scope: &Scope, member: MemberId) -> Option<&Change> {
        let own = self.on(scope, member)?;
        let effect = own
            .undo
            .as_ref()
            .map(|_| own.effect.as_ref().unwrap_or(&self.record.effect));
        own.created.as_ref().or(effect)
    }
}

/// A Secret's `stringData` is stored as `data`, which is what later writes change.
pub(super) fn as_stored(mut object: Value) -> Value {
    if object["kind"] == "Secret" && object["apiVersion"] == "v1" {
        fold_string_data(&mut object, &mut PatchedFields::default());
    }
    object
}

fn merge_configuration(copy: &mut Value, configuration: &Value) {
    let (type_info, mut merged) = (TypeInfo::of_object(copy), copy.clone());
    let mut configuration = configuration.clone();
    object::take(&mut configuration, &["status"]);
    object::take(&mut configuration, &["metadata", "creationTimestamp"]);
    match patch::apply(
        Format::StrategicPatch,
        &mut merged,
        &configuration,
        type_info.shape(),
    ) {
        Ok(()) => *copy = merged,
        // A custom resource's lists may hold other managers' items, which a merge patch would drop.
        Err(_) => patch::apply_merge(copy, &without_lists(configuration)),
    }
}

fn without_lists(value: Value) -> Value {
    let Value::Object(fields) = value else {
        return value;
    };
    let kept = fields.into_iter().filter(|(_, it)| !it.is_array());
    kept.map(|(key, it)| (key, without_lists(it))).collect()
}

/// Writes to one object that wait for one member, oldest first.
#[derive(Clone)]
pub(super) struct Backlog<'a> {
    pub(super) scope: &'a Scope,
    pub(super) member: MemberId,
    pub(super) writes: Vec<&'a WaitingWrite>,
    /// The member's uids for what the writes refer to, once they have been looked up.
    pub(super) uids: Uids,
}

impl<'a> Backlog<'a> {
    pub(super) fn of(scope: &'a Scope, member: MemberId, all: &'a [WaitingWrite]) -> Self {
        let name = scope.member_name(member);
        let writes = all
            .iter()
            .filter(|it| it.entry.is_staged_for(name))
            .collect();
        Self {
            scope,
            member,
            writes,
            uids: Vec::new(),
        }
    }

    /// The writes in `range`.
    pub(super) fn part(&self, range: std::ops::Range<usize>) -> Self {
        Self {
            writes: self.writes[range].to_vec(),
            ..self.clone()
        }
    }

    pub(super) async fn with_uids(mut self) -> Result<Self, ApiError> {
        for write in &self.writes {
            let referents = &write.record.operation.referents;
            self.uids.extend(
                referents::uids_on(self.scope, &write.origin(), self.member, referents).await?,
            );
        }
        Ok(self)
    }

    /// What all the writes make of the member's copy. `None` is no copy.
    pub(super) fn made_to(&self, copy: Option<Value>) -> Result<Option<Value>, ApiError> {
        self.writes.iter().try_fold(copy, |state, write| {
            write.made_to(self.scope, self.member, state, self.uids.clone())
        })
    }
}
