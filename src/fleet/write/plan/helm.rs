//! Keeps Helm from upgrading a release whose history is not the same on every member.
//!
//! At a fleet's scope Helm would take one member's history and values for those of all. Its first
//! write of an upgrade or a rollback creates the next revision's Secret, so refusing that one write
//! refuses the whole operation before anything has changed.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::api::selector::is_label_value;
use crate::api::{ApiError, Query, object};
use crate::fleet::binding::MemberId;
use crate::fleet::binding::mark::Mark;
use crate::fleet::binding::placement::PLACEMENT;
use crate::fleet::fan_out::fan_out;
use crate::fleet::object::local::qualify;
use crate::fleet::read::pages;
use crate::fleet::write::request::WriteRequest;

/// The annotation of a hook.
pub(crate) const HOOK: &str = "helm.sh/hook";
/// The annotations by which every other object of a release names it.
pub(crate) const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub(crate) const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// Whether an object is Helm's record of one revision of a release.
pub(crate) fn is_record(group: &str, kind: &str, object: &Value) -> bool {
    group.is_empty()
        && matches!(kind, "Secret" | "ConfigMap")
        && object::label(object, "owner") == Some("helm")
}

/// The revisions that a release has so far.
pub(super) struct History<'a> {
    request: &'a WriteRequest,
    release: String,
    /// The metadata of each revision's copies, by the revision's number and name.
    revisions: BTreeMap<(u64, String), Vec<(MemberId, Value)>>,
}

impl<'a> History<'a> {
    /// `None` unless `created` is a revision of a release.
    pub(super) async fn read(
        request: &'a WriteRequest,
        created: &Value,
    ) -> Result<Option<Self>, ApiError> {
        let scope = &request.scope;
        let is_revision = is_record(request.group(), request.kind(), created);
        let release = object::label(created, "name").filter(|name| is_label_value(name));
        let Some(release) = release.filter(|_| is_revision && scope.members.len() > 1) else {
            return Ok(None);
        };
        let mut all = request.target().clone();
        all.name = None;
        let query = Query::default().with("labelSelector", format!("owner=helm,name={release}"));
        let list = request.get_metadata(all).with_query(query);
        let list = |member: MemberId| pages::all(&scope.members[member], list.clone());
        let (lists, errors) = fan_out(scope, scope.everyone(), list).await?;
        if !errors.down.is_empty() {
            errors.allow(scope, scope.members.len(), scope.policy.on_member_down)?;
        }
        let mut revisions: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (member, list) in lists {
            for copy in list {
                let number = object::label(&copy, "version").and_then(|it| it.parse().ok());
                let key = (number.unwrap_or_default(), object::name(&copy).to_owned());
                revisions.entry(key).or_default().push((member, copy));
            }
        }
        let release = release.to_owned();
        Ok(Some(Self {
            request,
            release,
            revisions,
        }))
    }

    /// A new revision goes to no member that the last one was drained from, unless that leaves none.
    pub(super) fn keep_off_drained(&self, members: &mut Vec<MemberId>, mark: &mut Mark) {
        let Some((_, latest)) = self
            .revisions
            .values()
            .next_back()
            .and_then(|it| it.first())
        else {
            return;
        };
        let drains = Mark::drains_of(latest, self.request.kind());
        let stays =
            |member: &MemberId| !drains.contains_key(self.request.scope.member_name(*member));
        if members.iter().any(stays) {
            members.retain(stays);
            mark.drained.extend(drains);
        }
    }

    /// Fails unless the release can go on as one on `members`, which are to get the new revision.
    pub(super) fn check(&self, members: &[MemberId]) -> Result<(), ApiError> {
        let (kind, release) = (self.request.kind(), &self.release);
        let is_apart = |copies: &Vec<(MemberId, Value)>| {
            let mut uids = copies
                .iter()
                .filter_map(|(_, it)| Mark::of(it, kind))
                .map(|mark| mark.uid);
            uids.next()
                .is_none_or(|first| uids.any(|other| other != first))
        };
        let apart: Vec<_> = self
            .revisions
            .iter()
            .filter(|(_, copies)| is_apart(copies))
            .collect();
        let mut holders: Vec<MemberId> = apart
            .iter()
            .flat_map(|(_, it)| *it)
            .map(|it| it.0)
            .collect();
        holders.sort_unstable();
        holders.dedup();
        let names = self.request.scope.names_of(holders);
        let Some(first) = names.first() else {
            return self.check_scope(members);
        };
        let on = names.join(", ");
        if apart.len() == self.revisions.len() {
            return Err(self.request.conflict(&format!(
                "the Helm release {release:?} was installed separately on {on}, and changing it here \
                 would mix their histories and values. Nothing was changed. Upgrade it on each member, \
                 as with `--kube-context {first}`, or uninstall it there and install it here",
            )));
        }
        let copies = apart.iter().flat_map(|((_, name), copies)| {
            copies
                .iter()
                .map(|(member, _)| qualify(name, self.request.scope.member_name(*member)))
        });
        Err(self.request.conflict(&format!(
            "the Helm release {release:?} was changed separately on {on}, and changing it here would \
             spread those values to every member. Nothing was changed. Go on upgrading it on each \
             member, as with `--kube-context {first}`. Or return to one history: run `kubectl delete \
             {} {}`, and then `kubemeld sync --from` a member that was not changed",
            self.records(),
            copies.collect::<Vec<_>>().join(" "),
        )))
    }

    /// Helm sends nothing for an object that its chart leaves as it was, so a release that was
    /// installed on a narrower fleet would not reach the other members.
    fn check_scope(&self, members: &[MemberId]) -> Result<(), ApiError> {
        let (scope, kind, release) = (&self.request.scope, self.request.kind(), &self.release);
        let latest = self.revisions.values().next_back().into_iter().flatten();
        let mut marked = latest.filter_map(|(_, copy)| Some((copy, Mark::of(copy, kind)?)));
        let Some((copy, mark)) = marked.next() else {
            return Ok(());
        };
        let eligible = scope.binding(copy, kind).eligible;
        let outside = scope.names_of(members.iter().copied().filter(|it| !eligible.contains(it)));
        if outside.is_empty() {
            return Ok(());
        }
        let placement = format!(
            "{PLACEMENT}={}",
            scope.names_of(members.iter().copied()).join(",")
        );
        let namespace = self
            .request
            .target()
            .namespace
            .as_deref()
            .unwrap_or_default();
        Err(self.request.conflict(&format!(
            "the Helm release {release:?} belongs to {}, and its objects would not reach {}. Nothing \
             was changed. Upgrade it there, or first widen it here: `helm get manifest -n {namespace} \
             {release} | kubectl annotate -n {namespace} --overwrite -f - {placement}` and `kubectl \
             annotate --overwrite {} -l owner=helm,name={release} {placement}`",
            mark.scope,
            outside.join(", "),
            self.records(),
        )))
    }

    /// How kubectl addresses the release's records, such as `-n shop secrets`.
    fn records(&self) -> String {
        let target = self.request.target();
        format!(
            "-n {} {}",
            target.namespace.as_deref().unwrap_or_default(),
            target.resource
        )
    }
}
