//! A write in the form that can be made to any member's copy, now or after a restart. Pure.

use http::Method;
use serde_json::{Value, json};

use super::member_write::MemberWrite;
use crate::api::media::Format;
use crate::api::object::LAST_APPLIED;
use crate::api::{Query, Request, Target, object};
use crate::fleet::binding::copy::MemberValues;
use crate::fleet::binding::last_applied::{self, Applied};
use crate::fleet::binding::mark::{MARK, Mark};
use crate::fleet::binding::member_fields::{self, MemberFields};
use crate::fleet::binding::overrides::Mistake;
use crate::fleet::change::{Change, PatchedFields, TypeInfo};
use crate::patch;

#[derive(Clone, Debug)]
pub(crate) struct Operation {
    /// The object, under the name that the members know.
    pub(super) target: Target,
    pub(super) kind: String,
    /// The uid that clients see.
    pub(super) uid: Option<String>,
    /// The options that each member gets, such as `fieldManager`.
    pub(super) options: Query,
    pub(super) action: Action,
    /// The object that a member without a copy is sent, if that is not the applied configuration.
    pub(super) seed: Option<Value>,
    /// The generation that the client saw, where it writes a status.
    pub(super) generation: Option<i64>,
    pub(super) referents: Vec<Referent>,
    /// Whether this is kubectl moving to server-side apply, by removing the manager that it finds
    /// on the home. Members before 1.18 have another name for that manager than later ones.
    pub(super) ends_client_side_apply: bool,
    /// The manifest that every copy is to hold, where this is the patch of a `kubectl apply`.
    pub(super) applied: Option<Applied>,
    /// The mark that a replace or patch also gives each copy, where the present one is out of date.
    pub(super) mark: Option<String>,
    /// The `managedFields` that a copy gets after a repair, which are those of the source's copy.
    pub(super) managed_fields: Vec<Value>,
}

/// Each member gets the client's own verb, so that its RBAC decides as it would for the client.
#[derive(Clone, Debug)]
pub(super) enum Action {
    Create,
    Replace(Change),
    Patch(Change),
    /// A server-side apply of this configuration.
    Apply(Value),
    /// A delete with these `DeleteOptions`.
    Delete(Value),
}

/// An object that the written one refers to by uid, such as its owner.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Referent {
    pub(super) api_version: String,
    pub(super) kind: String,
    pub(super) namespace: Option<String>,
    pub(super) name: String,
    /// The uid that the client knows.
    pub(super) uid: String,
    pub(super) is_owner: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct SendOptions {
    pub(super) dry_run: bool,
    /// Whether the copy must still have the resourceVersion that was read.
    pub(super) fenced: bool,
}

impl Operation {
    pub(super) fn new(target: Target, kind: &str, action: Action) -> Self {
        Self {
            target,
            kind: kind.to_owned(),
            uid: None,
            options: Query::default(),
            action,
            seed: None,
            generation: None,
            referents: Vec::new(),
            ends_client_side_apply: false,
            applied: None,
            mark: None,
            managed_fields: Vec::new(),
        }
    }

    /// The verb as RBAC calls it.
    pub(super) fn verb(&self) -> &'static str {
        match self.action {
            Action::Create => "create",
            Action::Replace(_) => "update",
            Action::Patch(_) | Action::Apply(_) => "patch",
            Action::Delete(_) => "delete",
        }
    }

    pub(super) fn writes_status(&self) -> bool {
        self.target.subresource.as_deref() == Some("status")
    }

    pub(super) fn is_delete(&self) -> bool {
        matches!(self.action, Action::Delete(_))
    }

    pub(super) fn change(&self) -> Option<&Change> {
        match &self.action {
            Action::Replace(change) | Action::Patch(change) => Some(change),
            Action::Create | Action::Apply(_) | Action::Delete(_) => None,
        }
    }

    /// Whether this would change no copy, whatever that holds.
    pub(super) fn is_empty(&self) -> bool {
        self.change().is_some_and(Change::is_empty) && self.applied.is_none() && self.mark.is_none()
    }

    /// Whether two states of one copy are the same wherever this operation changes something.
    pub(super) fn finds_alike(&self, one: Option<&Value>, other: Option<&Value>) -> bool {
        self.change()
            .is_none_or(|change| change.finds_alike(one, other))
    }

    /// Records in a new object's mark that `member` gets no copy after all.
    pub(super) fn skip(&mut self, member: &str) {
        self.edit_new_mark(|mark| {
            mark.unbind(member);
            mark.skipped.push(member.to_owned());
        });
    }

    /// Edits the mark that a new copy gets.
    pub(super) fn edit_new_mark(&mut self, edit: impl FnOnce(&mut Mark)) {
        let object = match (&mut self.seed, &mut self.action) {
            (Some(seed), _) => seed,
            (None, Action::Apply(applied)) => applied,
            _ => return,
        };
        if let Some(mut mark) = Mark::of(object, &self.kind) {
            edit(&mut mark);
            mark.stamp(object);
            self.mark = self.mark.take().map(|_| mark.text());
        }
    }

    /// What a replace or patch makes of a member's copy; `None` also if an override does not apply.
    pub(super) fn outcome(&self, write: &MemberWrite) -> Option<Value> {
        self.changed(
            write.after_waiting.as_ref().or(write.copy.as_ref())?,
            self.change()?,
            write,
        )
        .ok()
    }

    pub(super) fn changed(
        &self,
        stored: &Value,
        change: &Change,
        write: &MemberWrite,
    ) -> Result<Value, Mistake> {
        let values = self.values(write);
        let copy = values.from_member(match &write.variant {
            Some(variant) => variant.from_member(stored.clone()),
            None => stored.clone(),
        });
        let mut made = change.made_to(&copy);
        if let Some(applied) = &self.applied {
            applied.hold(&mut made, last_applied::manifest_of(&copy).as_ref());
        }
        if let Some(mark) = &self.mark {
            object::set_annotation(&mut made, MARK, mark);
        }
        if self.ends_client_side_apply
            && let Some(Value::Array(entries)) =
                object::get_mut(&mut made, member_fields::MANAGED_FIELDS)
        {
            entries.retain(|entry| !member_fields::is_client_side_applier(entry));
        }
        let made = self.to_member(made, write)?;
        Ok(match &write.later {
            Some(later) => later.made_to(&made),
            None => made,
        })
    }

    /// What the member is to hold of a whole object.
    pub(super) fn to_member(&self, object: Value, write: &MemberWrite) -> Result<Value, Mistake> {
        let object = self.values(write).to_member(object);
        match &write.variant {
            Some(variant) => variant.to_member(object, write.copy.as_ref()),
            None => Ok(object),
        }
    }

    pub(super) fn values(&self, write: &MemberWrite) -> MemberValues {
        let both = self.generation.zip(write.generation);
        MemberValues {
            uids: write.uids.clone(),
            generations_behind: both.map_or(0, |(shown, own)| shown.saturating_sub(own)),
        }
    }

    /// Whether it is plain, without asking the member, that its copy would not change.
    pub(super) fn leaves_unchanged(&self, write: &MemberWrite) -> bool {
        write.copy.is_some() && self.outcome(write) == write.copy
    }

    /// What the write does to a copy as its member stores it, apart from the member's own fields,
    /// overrides and share.
    pub(super) fn effect(&self, write: &MemberWrite) -> Change {
        let trial = write.reply.as_ref().map(|reply| reply.body.clone());
        let after = trial
            .or_else(|| self.outcome(write))
            .filter(|_| !self.is_delete());
        let Some((copy, after)) = write.copy.as_ref().zip(after) else {
            return Change::default();
        };
        let member_fields = MemberFields::of(&self.kind, copy, &[copy], &[]);
        let (mut before, mut after) = (write.shared_form(copy), write.shared_form(&after));
        for state in [&mut before, &mut after] {
            member_fields.strip(state);
        }
        self.difference(&before, &after)
    }

    /// The difference between two states of one copy, in the fields that clients write.
    pub(super) fn difference(&self, before: &Value, after: &Value) -> Change {
        let content = |object: &Value| {
            let mut content = object.clone();
            member_fields::strip_system(&mut content);
            object::take(&mut content, member_fields::MANAGED_FIELDS);
            object::take_annotation(&mut content, MARK);
            if !self.writes_status() {
                object::take(&mut content, &["status"]);
            }
            content
        };
        let type_info = TypeInfo::of_object(before);
        Change::between(
            &content(before),
            &content(after),
            &type_info,
            &PatchedFields::default(),
        )
    }

    /// The `managedFields` to give a copy once it has been written, if any. Whoever writes a field
    /// owns it, and would be in conflict with the manager that applies it on the other members.
    pub(super) fn managed_fields_for(&self, write: &MemberWrite) -> Option<Vec<&Value>> {
        let adds_copy = write.copy.is_none() && !matches!(self.action, Action::Create);
        let entries = match &self.seed {
            Some(seed) if adds_copy => seed["metadata"]["managedFields"].as_array()?,
            _ => &self.managed_fields,
        };
        // That manager stands for whatever was there, which includes the other member's own fields.
        let chosen = entries
            .iter()
            .filter(|it| it["manager"] != "before-first-apply");
        entries
            .iter()
            .any(|it| it["operation"] == "Apply")
            .then(|| chosen.collect())
    }

    pub(super) fn request(
        &self,
        origin: &Request,
        write: &MemberWrite,
        options: SendOptions,
    ) -> Result<Request, Mistake> {
        let (method, format, body) = self.message(write, options)?;
        let (mut query, mut target) = (self.options.clone(), self.target.clone());
        if method == Method::POST {
            target.name = None;
            query.remove("force");
        }
        if options.dry_run {
            query.set("dryRun", "All");
        }
        Ok(origin
            .derive(method, target)
            .with_query(query)
            .with_body(format, &body))
    }

    fn message(
        &self,
        write: &MemberWrite,
        options: SendOptions,
    ) -> Result<(Method, Format, Value), Mistake> {
        let conditions = preconditions(write.copy.as_ref(), options.fenced);
        let unchanged = Change::default();
        let change = self.change().unwrap_or(&unchanged);
        let changed =
            |copy| self.changed(write.after_waiting.as_ref().unwrap_or(copy), change, write);
        Ok(match (&self.action, &write.copy, &self.seed) {
            (Action::Delete(shared), ..) => {
                let mut body = shared.clone();
                object::set(&mut body, &["preconditions"], conditions);
                // A server ignores the query of a DELETE that has a body.
                if options.dry_run {
                    object::set(&mut body, &["dryRun"], json!(["All"]));
                }
                (Method::DELETE, Format::Json, body)
            }
            (Action::Apply(applied), Some(_), _) | (Action::Apply(applied), None, None) => {
                let conditions = Some(conditions).filter(|_| options.fenced);
                (
                    Method::PATCH,
                    Format::ApplyPatch,
                    self.configuration(applied, write, conditions)?,
                )
            }
            (_, None, seed) => {
                let body = self.to_member(seed.clone().unwrap_or_default(), write)?;
                (Method::POST, Format::Json, body)
            }
            (Action::Patch(_), Some(copy), _) => {
                let (format, body) = patch_to(copy, &changed(copy)?, conditions);
                (Method::PATCH, format, body)
            }
            (Action::Replace(_) | Action::Create, Some(copy), _) => {
                let mut body = changed(copy)?;
                if !options.fenced {
                    object::take(&mut body, &["metadata", "resourceVersion"]);
                }
                (Method::PUT, Format::Json, body)
            }
        })
    }

    /// The applied configuration for one member.
    pub(super) fn configuration(
        &self,
        applied: &Value,
        write: &MemberWrite,
        conditions: Option<Value>,
    ) -> Result<Value, Mistake> {
        let mut body = self.values(write).to_member(applied.clone());
        if let Some(variant) = &write.variant {
            let manager = self.options.get("fieldManager").unwrap_or_default();
            body = variant.to_member_applied(body, write.copy.as_ref(), manager)?;
        }
        let stored = |key: &str| object::annotation(write.copy.as_ref()?, key);
        let uid = |object: &Value| Mark::of(object, &self.kind).map(|mark| mark.uid);
        // Copies' marks can differ, and any other text would conflict with the manager that wrote it.
        if let Some(own) = stored(MARK)
            .filter(|_| uid(&body).is_some() && write.copy.as_ref().and_then(uid) == uid(&body))
        {
            object::set_annotation(&mut body, MARK, own);
        }
        let (manager, recorded) = (self.options.get("fieldManager"), stored(LAST_APPLIED));
        // kubectl takes over the annotation by applying it as it is, and members differ in it.
        if let (Some("kubectl-last-applied"), Some(own)) = (manager, recorded) {
            object::set_annotation(&mut body, LAST_APPLIED, own);
        }
        // For kubectl a member copies the body into that annotation. With a resourceVersion in it,
        // every apply would be a change.
        if let Some(conditions) =
            conditions.filter(|_| !(manager == Some("kubectl") && recorded.is_some()))
        {
            patch::apply_merge(&mut body, &json!({"metadata": conditions}));
        }
        Ok(body)
    }
}

fn preconditions(copy: Option<&Value>, fenced: bool) -> Value {
    let fields = ["uid"]
        .into_iter()
        .chain(fenced.then_some("resourceVersion"));
    let known = fields.filter_map(|field| Some((field, object::meta(copy?, field)?)));
    known.collect()
}

fn patch_to(copy: &Value, outcome: &Value, conditions: Value) -> (Format, Value) {
    let mut merge = patch::diff(copy, outcome);
    let mut merged = copy.clone();
    patch::apply_merge(&mut merged, &merge);
    let conditions = conditions.as_object().into_iter().flatten();
    if merged == *outcome {
        for (field, value) in conditions {
            object::set(&mut merge, &["metadata", field], value.clone());
        }
        return (Format::MergePatch, merge);
    }
    // A merge patch cannot set a field to null.
    let mut operations: Vec<Value> = json_patch::diff(copy, outcome)
        .iter()
        .map(|it| json!(it))
        .collect();
    operations.extend(conditions.map(|(field, value)| {
        json!({"op": "replace", "path": format!("/metadata/{field}"), "value": value})
    }));
    (Format::JsonPatch, operations.into())
}
