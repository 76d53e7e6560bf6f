//! Plans what `sync` does to one member's copy.

use serde_json::{Value, json};

use super::planned::Plan;
use crate::api::{ApiError, Query, object};
use crate::fleet::binding::MemberId;
use crate::fleet::binding::mark::Mark;
use crate::fleet::binding::member_fields::{MANAGED_FIELDS, MemberFields};
use crate::fleet::binding::split::Share;
use crate::fleet::binding::variant::Variant;
use crate::fleet::change::Change;
use crate::fleet::object::copies::{Copies, ObjectCopy};
use crate::fleet::object::merge;
use crate::fleet::write::current::CurrentObject;
use crate::fleet::write::member_write::MemberWrite;
use crate::fleet::write::operation::{Action, Operation};
use crate::fleet::write::referents::{self, Referents};
use crate::fleet::write::request::WriteRequest;

/// One member's copy, and the member that it is brought in line with.
pub(crate) struct Repair<'a> {
    pub(crate) request: &'a WriteRequest,
    pub(crate) copies: &'a Copies,
    pub(crate) member: MemberId,
    pub(crate) source: MemberId,
}

impl Repair<'_> {
    /// Gives the member a copy of the source's. `edit` is made to the new copy's mark.
    pub(crate) async fn create(
        &self,
        mut variant: Variant,
        edit: impl FnOnce(&mut Mark),
    ) -> Result<Plan, ApiError> {
        let (request, kind) = (self.request, self.request.kind());
        let source = self
            .copies
            .on(self.source)
            .ok_or_else(|| ApiError::no_such_object(request.target()))?;
        let copy = ObjectCopy {
            member: self.source,
            object: source.clone(),
        };
        // As it is shown, it refers to its owners by the uids that every member's can be found by.
        let shown = request.view.one_copy(copy, request.asked()).await;
        let restored = request.view.restored(self.copies);
        let stored: Vec<&Value> = restored.found.iter().map(|copy| &copy.object).collect();
        let mut seed = MemberFields::of(
            kind,
            restored.on(self.source).unwrap_or(source),
            &stored,
            &request.scope.policy.member_fields,
        )
        .seed(&shown);
        object::take(&mut seed, MANAGED_FIELDS);
        if let Some(mut mark) = Mark::of(&seed, kind) {
            mark.bind(
                request
                    .scope
                    .names_of(self.copies.holders().chain([self.member])),
            );
            edit(&mut mark);
            mark.stamp(&mut seed);
        }
        let referents =
            Referents::find(request, referents::named_in(request, &Value::Null, &seed)).await?;
        // A new member starts with no replicas, so the total stays. An autoscaler needs one.
        if let Some(counts) = request.view.split_counts(source) {
            let recorded = Mark::of(source, kind)
                .and_then(|mut it| it.shares.remove(request.scope.member_name(self.member)));
            variant.shares = Share::all(
                &counts,
                Some(&recorded.unwrap_or_else(|| vec![0; counts.spec.len()])),
            );
        }
        let mut plan = self.plan(Action::Create);
        plan.writes = vec![MemberWrite::new(
            self.member,
            None,
            referents.on(request, self.member)?,
        )];
        plan.writes[0].variant = Some(variant);
        plan.operation.referents = referents.named().collect();
        plan.operation.seed = Some(seed);
        Ok(plan)
    }

    pub(crate) fn update(&self, change: Change, variant: Variant) -> Plan {
        let mut plan = self.plan(Action::Replace(change));
        plan.writes
            .iter_mut()
            .for_each(|write| write.variant = Some(variant.clone()));
        plan.is_conditional = true;
        plan
    }

    /// Writes the copy as it reads, so that its dormant fields take effect.
    pub(crate) fn rewrite(&self) -> Plan {
        let mut plan = self.plan(Action::Replace(Change::default()));
        plan.is_conditional = true;
        plan
    }

    /// A copy that is gone already needs no write.
    pub(crate) fn delete(&self) -> Plan {
        // Without a policy, a Job would leave its pods.
        let options =
            json!({"kind": "DeleteOptions", "apiVersion": "v1", "propagationPolicy": "Background"});
        let mut plan = self.plan(Action::Delete(options));
        plan.operation.managed_fields.clear();
        plan
    }

    /// Leaves the member as it is.
    pub(crate) fn nothing(&self) -> Plan {
        let mut plan = self.plan(Action::Patch(Change::default()));
        plan.writes.clear();
        plan
    }

    fn plan(&self, action: Action) -> Plan {
        let (target, kind) = (self.request.target(), self.request.kind());
        let entries = self
            .copies
            .on(self.source)
            .and_then(|it| it["metadata"]["managedFields"].as_array());
        let entries = entries
            .into_iter()
            .flatten()
            .filter(|entry| entry["subresource"].is_null());
        let operation = Operation {
            uid: merge::uid(kind, self.copies.on(self.source).into_iter()),
            options: Query::default().with("fieldManager", "kubemeld-sync"),
            managed_fields: entries.cloned().collect(),
            ..Operation::new(target.clone(), kind, action)
        };
        let mut plan = Plan::new(CurrentObject::default(), operation);
        let copy = self.copies.on(self.member).cloned();
        plan.writes
            .extend(copy.map(|copy| MemberWrite::new(self.member, Some(copy), Vec::new())));
        plan.is_repair = true;
        plan
    }
}
