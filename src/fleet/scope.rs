//! The members that a URL addresses, by stage and then in their configured order, and the policy that holds there.

use std::sync::Arc;

use clap::ValueEnum;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::binding::member_fields::MemberFieldRule;
use super::binding::overrides::{Entry, Versions};
use super::binding::split::Counts;
use super::binding::{self, Binding, Candidate, MemberId, NamespacePlacement};
use super::members::ScopeMember;
use super::object::departures::Departures;
use super::object::owners::OwnerCache;
use super::object::version::ShownVersions;
use super::stages::Stages;
use crate::api::{ApiError, Target};
use crate::journal::{self, Journal, Lack, Rollout};
use crate::member::RecentObjects;
use crate::member::served::Resource;

pub(crate) struct Scope {
    /// `/` or `/fleets/NAME`.
    pub(crate) name: String,
    pub(crate) members: Vec<ScopeMember>,
    pub(crate) policy: Policy,
    /// One for all scopes of the process.
    pub(crate) journal: Arc<Journal>,
    pub(super) owners: OwnerCache,
    pub(super) departures: Departures,
    pub(super) versions: ShownVersions,
    pub(super) recent: Arc<RecentObjects>,
}

#[derive(Clone, Debug)]
pub(crate) struct Policy {
    /// Why the scope refuses writes and how to turn them on; `None` where it takes them.
    pub(crate) read_only: Option<String>,
    pub(crate) unmanaged: Unmanaged,
    pub(crate) on_member_down: OnMemberDown,
    /// The fields that the config file says belong to each member.
    pub(crate) member_fields: Vec<MemberFieldRule>,
    /// The overrides of the whole config file, since an object of one fleet can be written at another.
    pub(crate) overrides: Vec<Entry>,
    pub(crate) stages: Stages,
    /// The member that holds the Leases. It is the first in the config, so stages move no election.
    pub(crate) arbiter: MemberId,
}

/// What a write does to an unmanaged object that has several copies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Unmanaged {
    /// Answer 409, since copies that only share a name may have nothing else in common.
    #[default]
    Refuse,
    /// Adopt the object, and change every copy.
    Adopt,
}

/// What a request gets while a member that it needs is down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "camelCase")]
pub(crate) enum OnMemberDown {
    /// Answer 503 and change nothing.
    Fail,
    /// Go on with the other members and warn. Writes are queued for the one that is down.
    Partial,
}

impl Scope {
    pub(crate) fn new(
        name: String,
        members: Vec<ScopeMember>,
        policy: Policy,
        journal: Arc<Journal>,
    ) -> Self {
        Self {
            name,
            members,
            policy,
            journal,
            owners: OwnerCache::default(),
            departures: Departures::default(),
            versions: ShownVersions::default(),
            recent: Arc::default(),
        }
    }

    pub(crate) fn member_name(&self, member: MemberId) -> &str {
        self.members[member].name()
    }

    pub(crate) fn member_names(&self) -> impl Iterator<Item = &str> {
        self.members.iter().map(ScopeMember::name)
    }

    pub(crate) fn everyone(&self) -> std::ops::Range<MemberId> {
        0..self.members.len()
    }

    pub(crate) fn names_of(&self, members: impl IntoIterator<Item = MemberId>) -> Vec<&str> {
        members
            .into_iter()
            .map(|member| self.member_name(member))
            .collect()
    }

    pub(crate) fn member_named(&self, name: &str) -> Option<MemberId> {
        self.member_names().position(|it| it == name)
    }

    pub(crate) fn stage_of(&self, member: MemberId) -> usize {
        let member = &self.members[member];
        self.policy.stages.of(member.name(), &member.labels)
    }

    /// Changes with anything in the config that decides the gates of these members.
    pub(crate) fn stages_digest(&self, members: &[String]) -> String {
        let stages = &self.policy.stages;
        let gate = |name: &String| match self.member_named(name).map(|it| self.stage_of(it)) {
            Some(stage) => {
                let (soak, approval) = (stages.soak(stage), stages.needs_approval(stage));
                format!("{} {stage} {} {approval};", self.name, soak.as_millis())
            }
            None => ";".to_owned(),
        };
        let gates: String = members.iter().map(gate).collect();
        format!("{:016x}", xxh3_64(gates.as_bytes()))
    }

    /// Whether the rollouts that began at `path` are this scope's. `/` has those of fleets that are gone.
    pub(crate) fn drives(&self, path: &str) -> bool {
        let mut fleets = self.members.iter().flat_map(|member| &member.fleets);
        path == self.name || self.name == "/" && !fleets.any(|fleet| fleet == path)
    }

    pub(crate) fn rollouts_among(&self, entries: &[Arc<journal::Entry>]) -> Vec<Rollout> {
        let mut rollouts = Rollout::all(entries);
        rollouts.retain(|rollout| self.drives(&rollout.scope));
        rollouts
    }

    /// The members whose copy of an object is not shown, because a rollout has yet to delete it.
    pub(crate) fn awaiting_deletion(&self, object: &Target) -> Vec<MemberId> {
        let index = self.journal.pending_index();
        let index = index.borrow();
        let copies = index.within(&self.name, object).into_iter();
        let deleted = copies.filter(|(_, lack)| *lack == Lack::Deletion);
        deleted
            .filter_map(|([.., member], _)| self.member_named(member))
            .collect()
    }

    /// An object's binding as far as the object itself tells, which is how reads see it.
    pub(crate) fn binding(&self, object: &Value, kind: &str) -> Binding {
        self.schedule(object, kind, NamespacePlacement::Marked)
    }

    /// An object's binding under the present placement of its namespace.
    pub(crate) fn binding_in(
        &self,
        object: &Value,
        kind: &str,
        namespace: Option<&Value>,
    ) -> Binding {
        self.schedule(object, kind, NamespacePlacement::Present(namespace))
    }

    fn schedule(&self, object: &Value, kind: &str, namespace: NamespacePlacement) -> Binding {
        binding::schedule(
            &self.candidates(),
            object,
            kind,
            namespace,
            Timestamp::now(),
        )
    }

    pub(crate) fn candidates(&self) -> Vec<Candidate<'_>> {
        self.members.iter().map(ScopeMember::candidate).collect()
    }

    /// The versions that overrides of a resource may be written in.
    pub(crate) fn versions_of(&self, target: &Target) -> Versions {
        Versions(self.members.iter().find_map(|member| {
            let offer = member.offer();
            offer
                .registry()
                .by_resource(&target.group, &target.version, &target.resource)
                .cloned()
        }))
    }

    /// Where a resource counts its replicas; `None` if it has none that can be split.
    pub(crate) fn counts(&self, target: &Target, kind: &str) -> Option<Counts> {
        let defined = |member: &ScopeMember, is_exact: bool| {
            let offer = member.offer();
            let offered = offer.find(&target.group, &target.version, &target.resource)?;
            let served = Some(offered.target()).filter(|_| offered.is_native() || !is_exact)?;
            let version = offer.snapshot()?.crd_of(served)?.version(&served.version)?;
            version.scale.as_ref().map(Counts::of_custom)
        };
        let custom = |is_exact: bool| self.members.iter().find_map(|it| defined(it, is_exact));
        Counts::of_built_in(&target.group, kind)
            .or_else(|| custom(true))
            .or_else(|| custom(false))
    }

    /// Splits `name@member`, if that is a member of this scope.
    pub(crate) fn split<'a>(&self, name: &'a str) -> Option<(&'a str, MemberId)> {
        let (bare, member) = name.rsplit_once('@')?;
        let member = self.member_names().position(|name| name == member)?;
        (!bare.is_empty()).then_some((bare, member))
    }

    /// A target's resource on the first member that serves it, or why none does.
    pub(crate) fn resource(&self, target: &Target) -> Result<Arc<Resource>, ApiError> {
        let (mut absent, mut unknown) = (None, None);
        for member in &self.members {
            let offer = member.offer();
            match offer.lookup(&target.group, &target.version, &target.resource) {
                Ok(offered) => return Ok(offered.resource.clone()),
                Err(why) if why.is_absent() => absent = absent.or(Some(why.into())),
                Err(why) => unknown = unknown.or(Some(why.into())),
            }
        }
        let error = match self.policy.on_member_down {
            OnMemberDown::Fail => unknown.or(absent),
            OnMemberDown::Partial => absent.or(unknown),
        };
        Err(error.unwrap_or_else(|| {
            ApiError::unavailable(format!("the fleet {:?} has no members", self.name))
        }))
    }
}
