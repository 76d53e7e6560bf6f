//! Puts one member's copy back to what it was before a rollout reached it.
//!
//! The copy is changed back field by field, so whatever else has happened to it since stays.

use http::Method;
use serde_json::{Value, json};

use super::waiting::WaitingWrite;
use crate::api::retry::Retry;
use crate::api::{ApiError, Query, Request, object};
use crate::fleet::binding::MemberId;
use crate::fleet::binding::mark::Mark;
use crate::fleet::change::Change;
use crate::fleet::scope::Scope;
use crate::fleet::write::errors::{already_exists, is_race, lacks_namespace};
use crate::fleet::write::member_write::MemberWrite;
use crate::fleet::write::member_writer::MemberWriter;
use crate::fleet::write::operation::{Action, Operation};
use crate::journal::ObjectLock;

/// One object of a rollout on one member.
#[derive(Clone, Copy)]
pub(crate) struct Undo<'a> {
    pub(crate) scope: &'a Scope,
    /// A request of the person who aborts the rollout.
    pub(crate) origin: &'a Request,
    /// All that the rollout has of the object, which is not empty.
    pub(crate) writes: &'a [WaitingWrite],
    pub(crate) member: MemberId,
}

/// What has to be done to a copy. Both are there where the rollout has deleted and created the object.
#[derive(Debug, Default)]
pub(crate) struct Steps {
    /// A copy that the rollout has created.
    pub(crate) removed: Option<Value>,
    /// The copy as it is, and as it was.
    pub(crate) reverted: Option<(Value, Value)>,
    /// A copy that the rollout has deleted.
    pub(crate) recreated: Option<Value>,
}

impl<'a> Undo<'a> {
    /// The writes that have reached the member, oldest first.
    fn reached(self) -> impl DoubleEndedIterator<Item = &'a WaitingWrite> {
        let name = self.scope.member_name(self.member);
        self.writes.iter().filter(move |it| {
            !it.is_follower()
                && it.entry.has_reached(name)
                && it.on(self.scope, self.member).is_some()
        })
    }

    pub(crate) async fn plan(self) -> Result<Steps, ApiError> {
        let (scope, member) = (self.scope, self.member);
        let Some(first) = self.reached().next() else {
            return Ok(Steps::default());
        };
        let get = self.origin.derive(Method::GET, first.origin().target);
        let copy = match scope.members[member].send(get).await {
            Err(error) if error.is_not_found() => None,
            reply => Some(reply?.body),
        };
        if copy
            .as_ref()
            .is_some_and(|copy| !self.reached().any(|it| it.is_to(scope, member, copy)))
        {
            return Ok(Steps::default());
        }
        let mut earlier = copy.clone();
        for write in self.reached().rev() {
            earlier = self.before(write, earlier)?;
        }
        for write in self.writes.iter().filter(|it| it.is_follower()) {
            earlier = self.after_follower(write, earlier)?;
        }
        // Only a copy that comes from the record of its deletion has no uid.
        let is_restored = earlier
            .as_ref()
            .is_some_and(|it| object::meta(it, "uid").is_none());
        let uid = |it: &Value| Mark::of(it, &first.record.operation.kind).map(|mark| mark.uid);
        Ok(match (copy, earlier) {
            (Some(copy), Some(earlier)) if !is_restored => Steps {
                reverted: (copy != earlier).then_some((copy, earlier)),
                ..Steps::default()
            },
            (Some(copy), Some(earlier))
                if uid(&copy) == uid(&earlier) && !object::is_terminating(&copy) =>
            {
                Steps::default()
            }
            (copy, earlier) => Steps {
                removed: copy.filter(|it| !object::is_terminating(it)),
                reverted: None,
                recreated: earlier,
            },
        })
    }

    /// What the copy was before `write`, which has made `state` of it.
    fn before(self, write: &WaitingWrite, state: Option<Value>) -> Result<Option<Value>, ApiError> {
        let (scope, member, operation) = (self.scope, self.member, &write.record.operation);
        let own = write.on(scope, member).and_then(|it| it.undo.as_ref());
        let Some(undo) = own
            .or(write.record.undo.as_ref())
            .filter(|_| !self.creates(write))
        else {
            return Ok(state.filter(|_| !self.creates(write)));
        };
        // Another member's undo knows nothing of this one's overrides.
        let made_to = |copy: &Value| {
            let mut part = write.member_write(scope, member, Some(copy.clone()), Vec::new());
            part.variant
                .iter_mut()
                .for_each(|variant| variant.shares.clear());
            let plain = Operation::new(operation.target.clone(), &operation.kind, Action::Create);
            match own {
                Some(_) => Ok(undo.made_to(copy)),
                None => plain
                    .changed(copy, undo, &part)
                    .map_err(|it| it.refusal(&operation.target, &operation.kind, None)),
            }
        };
        match state {
            _ if write.is_delete() => made_to(&json!({})).map(Some),
            Some(mut state) => write.edit(scope, &mut state, made_to).map(|()| Some(state)),
            None => Ok(None),
        }
    }

    /// A member that was down is told to add a copy if it has none, although it may well have one.
    fn creates(self, write: &WaitingWrite) -> bool {
        write
            .on(self.scope, self.member)
            .is_some_and(|it| it.adds && !it.was_bound)
    }

    /// A write that was not staged stays made.
    fn after_follower(
        self,
        write: &WaitingWrite,
        state: Option<Value>,
    ) -> Result<Option<Value>, ApiError> {
        let Some(mut state) = state else {
            return Ok(None);
        };
        if write.is_scale() {
            let is_shared = write.record.members.values().any(|it| it.variant.is_some());
            return match is_shared {
                true => Ok(Some(state)),
                false => write.made_to(self.scope, self.member, Some(state), Vec::new()),
            };
        }
        write.edit(self.scope, &mut state, |it| {
            Ok(write.record.effect.made_to(it))
        })?;
        Ok(Some(state))
    }

    /// Plans anew and writes. A copy that the rollout has created stays unless `may_remove`.
    pub(crate) async fn run(self, lock: &ObjectLock<'_>, may_remove: bool) -> Result<(), ApiError> {
        let mut retry = Retry::new();
        loop {
            match self.take(self.plan().await?, lock, may_remove).await {
                Err(error)
                    if is_race(&error) && !lacks_namespace(&error) || already_exists(&error) =>
                {
                    retry.pause_after(error).await?;
                }
                taken => return taken,
            }
        }
    }

    async fn take(
        self,
        steps: Steps,
        lock: &ObjectLock<'_>,
        may_remove: bool,
    ) -> Result<(), ApiError> {
        if let Some(copy) = steps.removed {
            if !may_remove {
                return Ok(());
            }
            // Without a policy, a Job would leave its pods.
            let options = json!({"kind": "DeleteOptions", "apiVersion": "v1", "propagationPolicy": "Background"});
            self.send(lock, Action::Delete(options), Some(copy), None)
                .await?;
        }
        if let Some((copy, earlier)) = steps.reverted {
            self.send(
                lock,
                Action::Patch(Change::of(&copy, &earlier)),
                Some(copy),
                None,
            )
            .await?;
        }
        match steps.recreated {
            Some(seed) => {
                self.send(lock, Action::Patch(Change::default()), None, Some(seed))
                    .await
            }
            None => Ok(()),
        }
    }

    async fn send(
        self,
        lock: &ObjectLock<'_>,
        action: Action,
        copy: Option<Value>,
        seed: Option<Value>,
    ) -> Result<(), ApiError> {
        let first = self.reached().next().unwrap_or(&self.writes[0]);
        let mut target = first.origin().target;
        // A deleted copy was recorded in the version of its delete.
        if let Some(api_version) = seed.as_ref().and_then(|it| it["apiVersion"].as_str()) {
            let (group, version) = object::split_api_version(api_version);
            (target.group, target.version) = (group.to_owned(), version.to_owned());
        }
        let reverted = copy.as_ref().filter(|_| matches!(action, Action::Patch(_)));
        let entries = reverted.and_then(|it| it["metadata"]["managedFields"].as_array().cloned());
        let operation = Operation {
            seed,
            options: Query::default().with("fieldManager", "kubemeld-abort"),
            // Whoever applies the object must not find its fields owned by the abort.
            managed_fields: entries.unwrap_or_default(),
            ..Operation::new(target, &first.record.operation.kind, action)
        };
        let writer = MemberWriter {
            scope: self.scope,
            origin: self.origin,
            operation: &operation,
            lock: Some(lock),
        };
        writer
            .write(&mut MemberWrite::new(self.member, copy, Vec::new()), false)
            .await
    }
}

/// Whether a follower is owed to a member that was down, and so outlives its rollout.
pub(crate) fn is_owed(write: &WaitingWrite, member: &str) -> bool {
    write.is_follower()
        && write
            .record
            .members
            .get(member)
            .is_some_and(|it| it.is_expected)
}
