//! Shows the copies of one resource as one caller sees them.
//!
//! Get, list, watch and the replies to writes all go through here, so they agree.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use http::Method;
use serde_json::Value;

use super::copies::{Copies, ObjectCopy};
use super::departures::Ending;
use super::merge::{self, AwaitedCopies, Merged, Part};
use super::owners::{self, Links, Referent};
use super::{applied, local, references, version};
use crate::api::{ApiError, Request, Target, object};
use crate::fleet::binding::mark::{self, Mark};
use crate::fleet::binding::overrides::{Field, displaced};
use crate::fleet::binding::split::{self, Counts, Totals};
use crate::fleet::binding::{Binding, MemberId, last_applied};
use crate::fleet::scope::Scope;
use crate::journal::Lack;

#[derive(Clone)]
pub(crate) struct View {
    pub(crate) scope: Arc<Scope>,
    /// A `GET` of the whole resource in the request's namespace, as the caller.
    pub(crate) origin: Request,
    pub(crate) kind: String,
    /// Whether a selector may hide copies, so that one which is not seen need not be missing.
    pub(crate) selective: bool,
}

/// The members whose present copy is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct UnavailableMembers {
    pub(crate) down: Vec<MemberId>,
    /// They lack the resource or do not allow the caller, so nothing is expected of them.
    pub(crate) excused: Vec<MemberId>,
    pub(crate) pending: Arc<Pending>,
}

/// The copies that lack an acknowledged write, by [`key`] and member.
pub(crate) type Pending = BTreeSet<(String, MemberId, Lack)>;

/// Whether a rollout has yet to delete a member's copy of the object with this [`key`].
pub(crate) fn awaits_deletion(pending: &Pending, key: &str, member: MemberId) -> bool {
    !pending.is_empty() && pending.contains(&(key.to_owned(), member, Lack::Deletion))
}

/// `namespace/name` or `name`. Its byte order is etcd's, in which `a-b/x` comes before `a/x`.
pub(crate) fn key(namespace: &str, name: &str) -> String {
    match namespace {
        "" => name.to_owned(),
        _ => [namespace, name].join("/"),
    }
}

impl View {
    /// Fails if no member serves the request's resource.
    pub(crate) fn new(scope: &Arc<Scope>, request: &Request) -> Result<Self, ApiError> {
        let asked = &request.target;
        let target = Target::new(&asked.group, &asked.version, &asked.resource)
            .in_namespace(asked.namespace.as_deref());
        Ok(Self {
            scope: scope.clone(),
            kind: scope.resource(&target)?.kind.clone(),
            origin: request.derive(Method::GET, target),
            selective: false,
        })
    }

    pub(crate) fn group(&self) -> &str {
        &self.origin.target.group
    }

    pub(crate) fn kind(&self) -> &str {
        &self.kind
    }

    pub(crate) fn is_local_kind(&self) -> bool {
        local::is_local_kind(self.group(), &self.kind)
    }

    pub(crate) fn is_local(&self, member: MemberId, object: &Value) -> bool {
        local::is_local(
            self.group(),
            &self.kind,
            member == self.scope.policy.arbiter,
            object,
        )
    }

    /// The copies that lack an acknowledged write: those of the object with this name, or of all.
    pub(crate) fn pending(&self, name: Option<&str>) -> Arc<Pending> {
        let target = Target {
            name: name.map(str::to_owned),
            ..self.origin.target.clone()
        };
        let pending_index = self.scope.journal.pending_index();
        let pending_index = pending_index.borrow();
        let copies = pending_index.within(&self.scope.name, &target).into_iter();
        let pending = copies.filter_map(|([namespace, name, member], lack)| {
            Some((key(namespace, name), self.scope.member_named(member)?, lack))
        });
        Arc::new(pending.collect())
    }

    pub(crate) fn unavailable(&self, copies: &Copies) -> UnavailableMembers {
        let (errors, member) = (&copies.errors, |(member, _): &(MemberId, ApiError)| *member);
        let name = copies.found.first().map(|copy| object::name(&copy.object));
        UnavailableMembers {
            down: errors.down.iter().map(member).collect(),
            excused: errors
                .unserved
                .iter()
                .chain(&errors.forbidden)
                .map(member)
                .collect(),
            pending: self.pending(name),
        }
    }

    /// The one object that the copies make, or `None` if there is no copy.
    pub(crate) async fn fleet_object(&self, copies: &Copies) -> Option<Value> {
        self.record_versions(&copies.found);
        let links = self.links_or_none(copies.found.first()?).await;
        let unavailable = self.unavailable(copies);
        Some(
            self.merged(copies.found.clone(), &links, &unavailable)?
                .object,
        )
    }

    /// One copy, under the name that was asked for it.
    pub(crate) async fn one_copy(&self, copy: ObjectCopy, asked: &str) -> Value {
        self.record_versions(std::slice::from_ref(&copy));
        let links = self.links_or_none(&copy).await;
        // The first member's Lease is located alone, yet a managed one is listed as a fleet object.
        if asked == object::name(&copy.object) && !self.is_local(copy.member, &copy.object) {
            let merged = self.merged(vec![copy], &links, &UnavailableMembers::default());
            return merged.map(|merged| merged.object).unwrap_or_default();
        }
        self.alone(copy, &links, asked)
    }

    /// Lets a watch resume from the version that these copies are shown under.
    fn record_versions(&self, copies: &[ObjectCopy]) {
        let copies = copies.iter().map(|copy| (copy.member, &copy.object));
        self.scope
            .versions
            .record_copies(&self.origin, self.scope.member_names(), copies);
    }

    pub(crate) async fn links(&self, copy: &ObjectCopy) -> Result<Links, ApiError> {
        let referents = [Referent::of(self.group(), &self.kind, &copy.object)];
        let mut links = owners::resolve(&self.scope, &self.origin, copy.member, &referents).await?;
        Ok(links.pop().unwrap_or_default())
    }

    /// A write that has happened must be answered, even if its owners cannot be read just now.
    async fn links_or_none(&self, copy: &ObjectCopy) -> Links {
        self.links(copy).await.unwrap_or_default()
    }

    /// Merges copies that are in member order; `links` are those of the first.
    pub(crate) fn merged(
        &self,
        mut copies: Vec<ObjectCopy>,
        links: &Links,
        unavailable: &UnavailableMembers,
    ) -> Option<Merged> {
        let home = copies.first()?.member;
        let (mut is_rescaled, mut displaced) = (false, Vec::new());
        for copy in &mut copies {
            is_rescaled |= displaced::rescale(&mut copy.object);
            displaced.push(self.restore(&mut copy.object));
        }
        let mut awaited = self.awaited(&copies, unavailable);
        awaited.totals = self.totals(&copies);
        let is_recounted = is_rescaled || awaited.totals.is_some();
        let parts = copies.into_iter().map(|copy| Part {
            member: self.scope.member_name(copy.member),
            object: copy.object,
        });
        let mut merged = merge::merge(self.group(), &self.kind, parts.collect(), awaited)?;
        self.rename_references(&mut merged.object, home, links);
        merged.displaced = displaced.swap_remove(merged.lead);
        merged.counts = is_recounted
            .then(|| self.scope.counts(&self.origin.target, &self.kind))
            .flatten();
        Some(merged)
    }

    /// Turns a copy that overrides have changed back into what the client wrote, and gives those fields.
    pub(crate) fn restore(&self, copy: &mut Value) -> Vec<Field> {
        if !displaced::has_records(copy) {
            return Vec::new();
        }
        // The items of a list, and metadata alone, do not say what they are.
        object::set(copy, &["kind"], self.kind());
        object::set(copy, &["apiVersion"], self.origin.target.api_version());
        let records = displaced::restore(copy, &self.scope.versions_of(&self.origin.target));
        records
            .into_iter()
            .filter(|it| it.is_held)
            .filter_map(|it| it.field)
            .collect()
    }

    /// The copies as the client wrote them.
    pub(crate) fn restored<'a>(&self, copies: &'a Copies) -> Cow<'a, Copies> {
        let mut copies = Cow::Borrowed(copies);
        if copies
            .found
            .iter()
            .any(|copy| displaced::has_records(&copy.object))
        {
            for copy in &mut copies.to_mut().found {
                self.restore(&mut copy.object);
            }
        }
        copies
    }

    /// Where an object has the numbers that its copies share; `None` unless it is split.
    pub(crate) fn split_counts(&self, object: &Value) -> Option<Counts> {
        split::is_split(object, &self.kind)
            .then(|| self.scope.counts(&self.origin.target, &self.kind))?
    }

    /// The totals of a split object. The home's annotation says whether it is one.
    pub(crate) fn totals(&self, copies: &[ObjectCopy]) -> Option<Totals<'_>> {
        let home = &copies.first()?.object;
        let counts = self.split_counts(home)?;
        let mut unread = self.scope.binding(home, &self.kind).bound;
        unread.retain(|member| copies.iter().all(|copy| copy.member != *member));
        let copies = copies
            .iter()
            .map(|copy| (self.scope.member_name(copy.member), &copy.object));
        Some(Totals::of(
            counts,
            &self.kind,
            &copies.collect::<Vec<_>>(),
            &self.scope.names_of(unread),
        ))
    }

    /// Gives a `Scale` the numbers that its parent is shown with, where those are not the home's own.
    pub(crate) fn adjust_scale(&self, scale: &mut Value, parents: &Copies) {
        let differs = |copy: &ObjectCopy| {
            split::is_split(&copy.object, &self.kind) || displaced::has_records(&copy.object)
        };
        let counts = self.scope.counts(&self.origin.target, &self.kind);
        if let Some(counts) = counts.filter(|_| parents.found.iter().any(differs))
            && let Some(parent) = self.merged(
                parents.found.clone(),
                &Links::default(),
                &self.unavailable(parents),
            )
            && let Some(&[replicas]) = counts.read(&parent.object).as_deref()
        {
            object::set(scale, &["spec", "replicas"], replicas);
            object::set(
                scale,
                &["status", "replicas"],
                counts.present(&parent.object),
            );
        }
    }

    /// A copy by itself, with the member's own uid and status.
    pub(crate) fn alone(&self, copy: ObjectCopy, links: &Links, name: &str) -> Value {
        let ObjectCopy { member, mut object } = copy;
        if let Some(own) = object::meta(&object, "resourceVersion") {
            let shown = version::of([(self.scope.member_name(member), own)]);
            let path = ["metadata", "resourceVersion"];
            object::set(&mut object, &path, shown.to_string());
        }
        object::set(&mut object, &["metadata", "name"], name);
        self.rename_references(&mut object, member, links);
        object
    }

    fn rename_references(&self, object: &mut Value, member: MemberId, links: &Links) {
        let name = self.scope.member_name(member);
        links.apply(self.group(), &self.kind, object, (member, name));
        references::to_fleet(self.group(), &self.kind, object, name);
    }

    /// Whether an object is of the sort that several members hold, unlike most Pods.
    pub(crate) fn spans_members(&self, object: &Value) -> bool {
        !self.is_local_kind()
            || Mark::of(object, &self.kind).is_some_and(|mark| mark.spans_members())
    }

    /// The members that were given a copy of a managed object. Only its `metadata` is read.
    pub(crate) fn bound(&self, object: &Value) -> Vec<MemberId> {
        match self.spans_members(object) {
            true => self.scope.binding(object, &self.kind).bound,
            false => Vec::new(),
        }
    }

    /// Remembers how a copy ended that is being deleted, if it is of an object that finishes.
    pub(crate) fn note_deleted(&self, member: MemberId, last: &Value) {
        // Under a selector, a copy that no longer matches looks deleted too.
        let Some(mark) = Mark::of(last, &self.kind).filter(|_| !self.selective) else {
            return;
        };
        let ending = match merge::outcome(self.group(), &self.kind, last) {
            Some(true) => Ending::Succeeded,
            Some(false) => Ending::Failed,
            None if last["spec"]["ttlSecondsAfterFinished"].is_number() => Ending::Unfinished,
            None => return,
        };
        self.scope.departures.note(&mark.uid, member, ending);
    }

    /// How the copy ended that a bound member no longer holds. `home` is another copy.
    fn ending(&self, home: &Value, binding: &Binding, member: MemberId) -> Ending {
        let seen = Mark::of(home, &self.kind)
            .and_then(|mark| self.scope.departures.ending(&mark.uid, member));
        seen.unwrap_or(match binding.cleans_up {
            true => Ending::Succeeded,
            false => Ending::Unfinished,
        })
    }

    /// The members whose copy has finished and was cleaned up.
    pub(crate) fn finished_elsewhere(&self, copies: &Copies) -> Vec<MemberId> {
        let Some(ObjectCopy { object: home, .. }) = copies.found.first() else {
            return Vec::new();
        };
        let binding = self.scope.binding(home, &self.kind);
        let is_finished = |member: &MemberId| {
            copies.on(*member).is_none()
                && self.ending(home, &binding, *member) == Ending::Succeeded
        };
        binding.bound.iter().copied().filter(is_finished).collect()
    }

    /// A Warning if some copy does not hold the manifest that was last applied to the home.
    pub(crate) async fn last_applied_warning(&self, copies: &Copies) -> Option<String> {
        let copies = &*self.restored(copies);
        let (home, others) = copies.found.split_first()?;
        if others.is_empty() || !mark::is_managed(&home.object, &self.kind) {
            return None;
        }
        let applied =
            applied::of(&self.scope, &self.origin, &self.kind, &home.object, copies).await?;
        let counts = self.split_counts(&home.object);
        let differs = |copy: &&ObjectCopy| {
            let mut held = copy.object.clone();
            applied.hold(&mut held, last_applied::manifest_of(&copy.object).as_ref());
            if let Some((counts, share)) = counts
                .as_ref()
                .and_then(|it| Some((it, it.read(&copy.object)?)))
            {
                counts.write(&mut held, &share);
            }
            held != copy.object
        };
        // A copy that waits for a write gets it without anyone applying again.
        let pending = self.pending(Some(object::name(&home.object)));
        let differing = others.iter().filter(differs).map(|copy| copy.member);
        let members = self
            .scope
            .names_of(differing.filter(|member| pending.iter().all(|it| it.1 != *member)));
        (!members.is_empty()).then(|| {
            format!(
                "the copy on {} differs from the one on {} in fields that `kubectl apply` has set; applying a manifest here makes every copy hold it",
                members.join(", "),
                self.scope.member_name(home.member),
            )
        })
    }

    fn awaited(
        &self,
        copies: &[ObjectCopy],
        unavailable: &UnavailableMembers,
    ) -> AwaitedCopies<'_> {
        let Some(home) = copies
            .first()
            .filter(|home| self.spans_members(&home.object))
        else {
            return AwaitedCopies::default();
        };
        let name = |member: MemberId| self.scope.member_name(member);
        let lacks_write = |member: &MemberId| {
            let namespace = object::meta(&home.object, "namespace").unwrap_or_default();
            !unavailable.pending.is_empty()
                && unavailable.pending.contains(&(
                    key(namespace, object::name(&home.object)),
                    *member,
                    Lack::Write,
                ))
        };
        let mut awaited = AwaitedCopies {
            pending: copies
                .iter()
                .map(|copy| copy.member)
                .find(lacks_write)
                .map(name),
            outdated: (0..copies.len())
                .filter(|at| lacks_write(&copies[*at].member))
                .collect(),
            ..AwaitedCopies::default()
        };
        let managed = copies
            .iter()
            .find(|copy| mark::is_managed(&copy.object, &self.kind));
        let Some(ObjectCopy {
            object: managed, ..
        }) = managed
        else {
            awaited.down = self.scope.names_of(unavailable.down.iter().copied());
            return awaited;
        };
        let binding = self.scope.binding(managed, &self.kind);
        for &member in &binding.wanted {
            let (is_down, is_bound) = (
                unavailable.down.contains(&member),
                binding.bound.contains(&member),
            );
            if is_down && is_bound {
                awaited.down.push(name(member));
            }
            let is_hidden = unavailable.excused.contains(&member) || self.selective && !is_down;
            if is_hidden || copies.iter().any(|copy| copy.member == member) {
                continue;
            }
            // A copy that the journal has yet to create cannot have finished.
            match (is_bound && !is_down && !lacks_write(&member))
                .then(|| self.ending(managed, &binding, member))
            {
                Some(Ending::Succeeded) => continue,
                Some(Ending::Failed) => awaited.failed = Some(name(member)),
                Some(Ending::Unfinished) | None => {}
            }
            awaited.missing.push(name(member));
            awaited.absent.extend(is_bound.then(|| name(member)));
        }
        awaited
    }
}
