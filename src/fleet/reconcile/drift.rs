//! Decides what is out of line about one object, given all its copies.
//!
//! Only copies of one managed object are ever changed. A namesake, and an object that the source
//! lacks, are reported and left: anyone who can write to one member can put marks there.

use serde_json::Value;

use super::content::{self, Comparison, Difference};
use super::overridden::Overridden;
use super::report::{Finding, ObjectName, Pending, Remedy};
use super::surroundings::{Surroundings, definition_target, namespace_target};
use super::{dormant, helm_record};
use crate::api::{ApiError, object};
use crate::fleet::Scope;
use crate::fleet::binding::Binding;
use crate::fleet::binding::mark::{self, Mark};
use crate::fleet::binding::member_fields::MemberFields;
use crate::fleet::binding::overrides::{Mistake, OVERRIDES, displaced};
use crate::fleet::binding::overriding::unaccepted_warning;
use crate::fleet::binding::split::{Counts, is_split};
use crate::fleet::object::copies::{Copies, ObjectCopy};
use crate::fleet::object::local;
use crate::member::served::is_built_in_group;

/// One object, whose copies are compared with that of the member `source`.
pub(super) struct Examination<'a> {
    pub(super) scope: &'a Scope,
    pub(super) name: ObjectName,
    pub(super) kind: &'a str,
    /// The copies as the client wrote them, without their overrides.
    copies: Copies,
    /// The same as their members store them.
    pub(super) stored: Copies,
    pub(super) source: usize,
    /// The members to examine; all of them if there is none.
    only: Vec<usize>,
}

impl<'a> Examination<'a> {
    pub(super) fn new(
        scope: &'a Scope,
        name: ObjectName,
        kind: &'a str,
        stored: Copies,
        source: usize,
    ) -> Self {
        let mut copies = stored.clone();
        for copy in copies
            .found
            .iter_mut()
            .filter(|it| displaced::has_records(&it.object))
        {
            displaced::restore(&mut copy.object, &scope.versions_of(&name.target()));
        }
        Self {
            scope,
            name,
            kind,
            copies,
            stored,
            source,
            only: Vec::new(),
        }
    }

    /// Examines only these members. One that joins counts as if it had never been drained.
    pub(super) fn narrow(&mut self, only: Vec<usize>, is_join: bool) {
        for copy in self.copies.found.iter_mut().filter(|_| is_join) {
            if let Some(mut mark) =
                Mark::of(&copy.object, self.kind).filter(|it| !it.drained.is_empty())
            {
                mark.drained.retain(|name, _| {
                    !self
                        .scope
                        .names_of(only.iter().copied())
                        .contains(&name.as_str())
                });
                mark.stamp(&mut copy.object);
            }
        }
        self.only = only;
    }

    fn is_examined(&self, member: usize) -> bool {
        self.has_answered(member) && (self.only.is_empty() || self.only.contains(&member))
    }

    /// `None` if the source has no copy.
    pub(super) fn overridden(&self) -> Option<Overridden<'_>> {
        let source = self.copy(self.source)?;
        let stored = self.stored.found.iter().map(|copy| &copy.object);
        Some(Overridden {
            scope: self.scope,
            target: self.name.target(),
            source,
            stored: stored
                .filter(|copy| self.is_copy_of(source, copy))
                .collect(),
        })
    }

    pub(super) async fn findings(
        &self,
        around: &Surroundings<'_>,
    ) -> Result<Vec<Finding>, ApiError> {
        let pending: Vec<Pending> = around
            .pending
            .iter()
            .filter(|it| it.object.key() == self.name.key())
            .cloned()
            .collect();
        // The source itself may be the member that is behind.
        if let Some(waiting) = pending.iter().find(|it| it.held.is_none()) {
            let why = format!("a {} still waits for this member", waiting.verb);
            return Ok(vec![Finding {
                member: waiting.member.clone(),
                ..self.finding(Remedy::Leave, self.source, why)
            }]);
        }
        if !self.has_answered(self.source) {
            return Ok(Vec::new());
        }
        let mut findings = match self.managed_copy(self.source) {
            Some(source) if object::meta(source, "deletionTimestamp").is_some() => {
                self.without_source(&pending)
            }
            Some(source) => self.against(source, around).await?,
            None => self.without_source(&pending),
        };
        for member in self
            .scope
            .everyone()
            .filter(|member| self.is_examined(*member))
        {
            let name = self.scope.member_name(member);
            let is_covered = findings
                .iter()
                .any(|it| it.member == name && it.remedy != Remedy::Prune);
            if let Some(held) = pending.iter().find(|it| it.member == name && !is_covered) {
                let why = format!(
                    "a {} is held, and this member is to stay as it is",
                    held.verb
                );
                findings.push(self.finding(Remedy::Dismiss, member, why));
            }
        }
        Ok(findings)
    }

    pub(super) fn copy(&self, member: usize) -> Option<&Value> {
        self.copies.on(member)
    }

    /// How a member's copy has to change. The difference has no content where the copy only has to be
    /// written again, for its dormant fields or its overrides to take effect.
    pub(super) async fn difference(
        &self,
        member: usize,
        around: &Surroundings<'_>,
    ) -> Result<Option<Difference>, Mistake> {
        let (Some(overridden), Some(copy), Some(stored)) =
            (self.overridden(), self.copy(member), self.stored.on(member))
        else {
            return Ok(None);
        };
        // `migrate` gives each member the record in the versions that it serves.
        if [overridden.source, copy]
            .into_iter()
            .any(helm_record::is_migrated)
        {
            return Ok(None);
        }
        let (source, counts) = (overridden.source, self.split_counts(overridden.source));
        let is_autoscaled = counts.is_none()
            && source["spec"]["replicas"] != copy["spec"]["replicas"]
            && (around.is_autoscaled(member, copy).await
                || around.is_autoscaled(self.source, source).await);
        let comparison = Comparison {
            member_fields: self.member_fields(source),
            is_autoscaled,
            counts,
        };
        let drift = self.drift(member, &comparison, around).await;
        let is_dormant = !dormant::fields(copy).is_empty();
        let difference = drift.or_else(|| is_dormant.then(|| comparison.unchanged(copy)));
        let variant = overridden.variant(member)?;
        if variant.overrides.is_empty() && !displaced::has_records(stored) {
            return Ok(difference);
        }
        let mended = difference
            .as_ref()
            .map_or_else(|| copy.clone(), |it| it.change().made_to(copy));
        let expected = variant.to_member(mended, Some(stored))?;
        let is_held = |object: &Value| comparison.between((object, None), (stored, None)).is_none();
        // A webhook may have changed the overridden value, and would do so again.
        let is_in_line = difference.is_none()
            && (is_held(&expected)
                || around
                    .dry_run(member, self.name.target(), &expected)
                    .await
                    .is_some_and(|it| is_held(&it)));
        let difference = difference.unwrap_or_else(|| comparison.unchanged(copy));
        Ok((!is_in_line).then(|| {
            difference.shown_as(comparison.content(&expected), comparison.content(stored))
        }))
    }

    fn split_counts(&self, source: &Value) -> Option<Counts> {
        is_split(source, self.kind).then(|| self.scope.counts(&self.name.target(), self.kind))?
    }

    /// How a copy differs from the source's, apart from what either member's defaults and webhooks
    /// put there. Dry runs tell what that is.
    async fn drift(
        &self,
        member: usize,
        comparison: &Comparison,
        around: &Surroundings<'_>,
    ) -> Option<Difference> {
        let (source, copy) = (self.copy(self.source)?, self.copy(member)?);
        let release = |member: usize| self.scope.members[member].offer().release();
        let mut difference =
            comparison.between((source, release(self.source)), (copy, release(member)))?;

        // An aggregated API might take a dry run for a write, which must never hit the source.
        if is_built_in_group(&self.name.group) {
            let reverted = difference.reverse().made_to(source);
            let stored = around.dry_run(self.source, self.name.target(), &reverted);
            if let Some(stored) = stored.await {
                difference = comparison.without_reinstated(difference, source, &stored)?;
            }
        }
        let mended = difference.change().made_to(copy);
        match around.dry_run(member, self.name.target(), &mended).await {
            Some(stored) if comparison.between((&stored, None), (copy, None)).is_none() => None,
            _ => Some(difference),
        }
    }

    /// The fields that are each member's own. A namesake is no evidence of that.
    pub(super) fn member_fields(&self, source: &Value) -> MemberFields {
        let copies = self.copies.found.iter().map(|copy| &copy.object);
        let copies: Vec<&Value> = copies.filter(|it| self.is_copy_of(source, it)).collect();
        MemberFields::of(self.kind, source, &copies, &self.scope.policy.member_fields)
    }

    pub(super) fn managed_copy(&self, member: usize) -> Option<&Value> {
        self.copy(member)
            .filter(|copy| mark::is_managed(copy, self.kind))
    }

    fn has_answered(&self, member: usize) -> bool {
        self.copies.errors.unread(member).is_none()
    }

    fn without_source(&self, pending: &[Pending]) -> Vec<Finding> {
        let source = self.scope.member_name(self.source);
        let finding = |ObjectCopy { member, object }: &ObjectCopy| {
            self.managed_copy(*member)
                .filter(|copy| self.is_examined(*member) && !object::is_terminating(copy))?;
            let name = self.scope.member_name(*member);
            if pending
                .iter()
                .any(|it| it.member == name && it.verb == "delete")
            {
                let why = format!("its delete is held, and {source} has no copy");
                return Some(
                    self.finding(Remedy::Delete, *member, why)
                        .of(&[&object["metadata"]["uid"]]),
                );
            }
            let binding = self.scope.binding(object, self.kind);
            let is_expected = binding.wanted.contains(&self.source)
                && !is_cleaned_up(&binding, self.source)
                && !self.scope.members[self.source].lacks(&self.name.target())
                && !is_finished_job(object);
            let why = format!("{source} has no managed copy; to give it one, sync --from {name}");
            is_expected.then(|| self.finding(Remedy::Leave, *member, why))
        };
        self.copies.found.iter().filter_map(finding).collect()
    }

    async fn against(
        &self,
        source: &Value,
        around: &Surroundings<'_>,
    ) -> Result<Vec<Finding>, ApiError> {
        let namespaces = match &self.name.namespace {
            Some(namespace) => Some(around.namespace(namespace).await?),
            None => None,
        };
        // The source's namespace has a say in the placement.
        if (namespaces.as_ref()).is_some_and(|it| is_down(it, self.source)) {
            return Ok(Vec::new());
        }
        // The mark records where the object could go when it was written, and the namespace may
        // have been placed anew since.
        let marked = self.scope.binding(source, self.kind);
        let wanted = match namespaces.as_ref().map(|all| all.on(self.source)) {
            Some(None) => marked.wanted.clone(),
            namespace => {
                let present = self
                    .scope
                    .binding_in(source, self.kind, namespace.flatten());
                present.wanted
            }
        };
        let is_copy = |member: usize| {
            self.copy(member)
                .is_some_and(|copy| self.is_copy_of(source, copy))
        };
        // The last copies are never pruned, so a placement that wants nobody deletes nothing.
        let is_kept_elsewhere = wanted.iter().any(|member| {
            is_copy(*member)
                && self
                    .copy(*member)
                    .is_some_and(|copy| object::meta(copy, "deletionTimestamp").is_none())
        });

        let (mut findings, drains) = (Vec::new(), Mark::drains_of(source, self.kind));
        if self.overridden().is_some_and(|it| it.is_in_doubt())
            && object::annotation(source, OVERRIDES).is_some()
        {
            findings.push(self.finding(Remedy::Leave, self.source, unaccepted_warning()));
        }
        for member in self
            .scope
            .everyone()
            .filter(|it| self.is_examined(*it) && !self.scope.members[*it].read_only)
        {
            let is_wanted = wanted.contains(&member);
            match self.copy(member) {
                None if is_cleaned_up(&marked, member) => {}
                None if !is_wanted && is_kept_elsewhere && marked.bound.contains(&member) => {
                    let why = "its copy is gone, but the others still wait for it".to_owned();
                    findings.push(self.pruning(member, source, why));
                }
                None if is_wanted => {
                    findings.extend(self.missing(member, source, namespaces.as_ref(), around))
                }
                Some(copy)
                    if is_copy(member) && object::meta(copy, "deletionTimestamp").is_none() =>
                {
                    findings.extend(match self.difference(member, around).await {
                        Ok(difference) => difference.map(|it| self.outdated(member, copy, &it)),
                        Err(mistake) => {
                            Some(self.finding(Remedy::Leave, member, mistake.to_string()))
                        }
                    });
                    // What a drain has left may be data, which is for `kubemeld drain` to delete.
                    let is_drained = drains.contains_key(self.scope.member_name(member));
                    if !is_wanted && is_kept_elsewhere && !is_drained {
                        findings.push(self.unwanted(member, copy));
                    }
                }
                Some(_) if is_wanted => {
                    let why = if is_copy(member) {
                        "its copy is being deleted"
                    } else {
                        "a different object has this name"
                    };
                    findings.push(self.finding(Remedy::Leave, member, why.to_owned()));
                }
                _ => {}
            }
        }
        Ok(findings)
    }

    /// Whether `copy` is of the same managed object. One that the label alone adopted has no mark.
    pub(super) fn is_copy_of(&self, source: &Value, copy: &Value) -> bool {
        let marks = Mark::of(source, self.kind).zip(Mark::of(copy, self.kind));
        mark::is_managed(copy, self.kind) && marks.is_none_or(|(one, other)| one.uid == other.uid)
    }

    fn outdated(&self, member: usize, copy: &Value, difference: &Difference) -> Finding {
        let (diff, dormant) = (difference.text(), dormant::fields(copy));
        let differs = (!diff.is_empty()).then(|| "its copy differs".to_owned());
        let wakes = (!dormant.is_empty()).then(|| {
            let fields = dormant.join(", ");
            format!("it can now hold {fields}, which was retained and can take effect")
        });
        let why: Vec<String> = differs.into_iter().chain(wakes).collect();
        let [source, held] = difference.sides();
        let finding = self.finding(Remedy::Update, member, why.join("; "));
        Finding { diff, ..finding }.of(&[&copy["metadata"]["uid"], source, held, &dormant.into()])
    }

    fn missing(
        &self,
        member: usize,
        source: &Value,
        namespaces: Option<&Copies>,
        around: &Surroundings<'_>,
    ) -> Option<Finding> {
        let target = self.name.target();
        let is_unserved = self.scope.members[member].lacks(&target)
            && !around.is_coming(member, &definition_target(&target));
        if is_unserved
            || is_finished_job(source)
            || namespaces.is_some_and(|it| is_down(it, member))
        {
            return None;
        }
        let name = self.scope.member_name(member);
        let was_skipped = Mark::of(source, self.kind)
            .is_some_and(|mark| mark.skipped.iter().any(|it| it == name));
        // The member lacked the Service or the claim that the object was written for.
        if was_skipped && local::is_local_kind(&self.name.group, self.kind) {
            return None;
        }
        if let Some((namespace, copies)) = self.name.namespace.as_ref().zip(namespaces)
            && around.namespace_members.contains(&member)
            && copies.on(member).is_none()
            && copies.errors.unread(member).is_none()
            && !around.is_coming(member, &namespace_target(namespace))
        {
            let why = "it lacks the namespace, which is not a managed one that it should have";
            return (!was_skipped).then(|| self.finding(Remedy::Leave, member, why.to_owned()));
        }
        let comparison = Comparison {
            member_fields: self.member_fields(source),
            is_autoscaled: true,
            counts: self.split_counts(source),
        };
        let finding = self.finding(Remedy::Create, member, "it has no copy".to_owned());
        Some(finding.of(&[&source["metadata"]["uid"], &comparison.content(source)]))
    }

    fn unwanted(&self, member: usize, copy: &Value) -> Finding {
        let extent = match self.kind {
            "Namespace" => "; everything in it goes too",
            "CustomResourceDefinition" => "; all objects of its kind go too",
            "PersistentVolumeClaim" => "; its data may go too",
            _ => "",
        };
        let why = format!("placement does not want this copy{extent}");
        self.pruning(member, copy, why)
    }

    /// The finding goes by the mark's uid, so it still holds after an earlier deletion of the plan
    /// has taken the copy. The member then only has to be unbound.
    fn pruning(&self, member: usize, copy: &Value, why: String) -> Finding {
        let marked = Mark::of(copy, self.kind).map(|mark| Value::from(mark.uid));
        let uid = marked.as_ref().unwrap_or(&copy["metadata"]["uid"]);
        self.finding(Remedy::Prune, member, why).of(&[uid])
    }

    pub(super) fn finding(&self, remedy: Remedy, member: usize, why: String) -> Finding {
        Finding {
            from: self.scope.member_name(self.source).to_owned(),
            ..Finding::new(remedy, &self.name, self.scope.member_name(member), why)
        }
    }
}

impl Finding {
    /// Makes the finding hold only while these values do. Where they are content, a uid is among
    /// them, so that the fingerprint cannot be used to guess a Secret.
    pub(super) fn of(self, values: &[&Value]) -> Self {
        Self {
            fingerprint: content::fingerprint(values),
            ..self
        }
    }
}

/// Whether a member without a copy may have removed it because it had finished.
fn is_cleaned_up(binding: &Binding, member: usize) -> bool {
    binding.cleans_up && binding.bound.contains(&member)
}

fn is_down(copies: &Copies, member: usize) -> bool {
    copies.errors.down.iter().any(|(down, _)| *down == member)
}

/// A finished Job is not copied, since the new copy would run again.
pub(super) fn is_finished_job(object: &Value) -> bool {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    object["apiVersion"] == "batch/v1"
        && conditions.any(|it| {
            it["status"] == "True" && (it["type"] == "Complete" || it["type"] == "Failed")
        })
}
