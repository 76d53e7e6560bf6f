//! What the members' dry runs tell about a staged write: what it creates, and how to take it back. Pure.

use serde_json::{Value, json};

use crate::api::object;
use crate::fleet::binding::member_fields::{self, MANAGED_FIELDS, MemberFields};
use crate::fleet::binding::split::{PENDING_SHARE, SPLIT};
use crate::fleet::change::Change;
use crate::fleet::scope::Scope;
use crate::fleet::write::member_write::MemberWrite;
use crate::fleet::write::operation::Operation;

#[derive(Clone, Copy)]
pub(super) struct Trials<'a> {
    pub(super) scope: &'a Scope,
    pub(super) operation: &'a Operation,
}

impl Trials<'_> {
    /// What takes the write back on the member's copy as it is stored.
    pub(super) fn own_undo(self, write: &MemberWrite) -> Option<Change> {
        self.undo(write, Value::clone)
    }

    /// The same without the member's overrides, for members that could not try the write.
    pub(super) fn shared_undo(self, write: &MemberWrite) -> Option<Change> {
        self.undo(write, |copy| match &write.variant {
            Some(variant) => variant.from_member(copy.clone()),
            None => copy.clone(),
        })
    }

    /// A write that adds a copy has none, since deleting the copy takes it back.
    fn undo(self, write: &MemberWrite, form: impl Fn(&Value) -> Value) -> Option<Change> {
        let before = form(write.copy.as_ref()?);
        if self.operation.is_delete() {
            let now = Some(self.member_fields(&before).seed(&before));
            return Some(Change::Value { was: None, now });
        }
        let trial = write.reply.as_ref().map(|reply| reply.body.clone());
        let after = form(&trial.or_else(|| self.operation.outcome(write))?);
        let [before, after] = [before, after].map(|mut state| {
            member_fields::strip_system(&mut state);
            object::take(&mut state, MANAGED_FIELDS);
            object::take(&mut state, &["status"]);
            // Shares and weights are not staged, so they are not taken back either.
            if let Some(variant) = write.variant.as_ref().filter(|it| !it.shares.is_empty()) {
                variant.strip_shares(&mut state);
                object::take_annotation(&mut state, PENDING_SHARE);
                object::take_annotation(&mut state, SPLIT);
            }
            state
        });
        Some(Change::of(&after, &before))
    }

    pub(super) fn created(self, write: &MemberWrite) -> Option<Change> {
        let reply = write.reply.as_ref().filter(|_| write.copy.is_none())?;
        let mut created = write.shared_form(&reply.body);
        self.member_fields(&created).strip(&mut created);
        let blank = json!({"apiVersion": created["apiVersion"], "kind": created["kind"]});
        Some(self.operation.difference(&blank, &created))
    }

    fn member_fields(self, copy: &Value) -> MemberFields {
        let rules = &self.scope.policy.member_fields;
        MemberFields::of(&self.operation.kind, copy, &[copy], rules)
    }
}
