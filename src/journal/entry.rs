//! What the journal knows of one write.

use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;

use super::staging::{Role, Staging};
use crate::api::Target;
use crate::member::served::is_built_in_group;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    /// Sorts in the order of recording. Empty until then.
    pub(crate) id: String,
    pub(crate) target: Target,
    /// As RBAC calls it, such as `patch`.
    pub(crate) verb: String,
    /// `None` is the person who runs the proxy.
    pub(crate) user: Option<String>,
    pub(crate) recorded: Timestamp,
    /// How far the write has got on each member. A member that has the write is not listed.
    pub(crate) deliveries: IndexMap<String, DeliveryState>,
    /// The write's place in a rollout, if it has one.
    pub(crate) staging: Option<Staging>,
    /// The size of the entry's record.
    pub(super) bytes: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum DeliveryState {
    /// The request that recorded the entry is sending it, unless that has died.
    Sending,
    /// The write is replayed when the member is up, before later ones that it holds back.
    Waiting,
    /// The member's share changes once other members are ready. This holds back no other write.
    Deferred,
    /// The member gets the write when its rollout reaches it. This holds back no other write.
    Staged,
    /// The write is not replayed, for this reason, and stays until a person settles it.
    Held(String),
}

/// Names an object in any version. The group is left out, since kinds have moved between groups.
pub(crate) fn object_key(target: &Target) -> String {
    let [namespace, name] = [&target.namespace, &target.name].map(|it| it.as_deref().unwrap_or(""));
    format!("{}/{namespace}/{name}", target.resource)
}

impl Entry {
    pub(crate) fn new(
        target: Target,
        verb: &str,
        user: Option<String>,
        deliveries: IndexMap<String, DeliveryState>,
    ) -> Self {
        let (id, verb, recorded) = (String::new(), verb.to_owned(), Timestamp::now());
        Self {
            id,
            target,
            verb,
            user,
            recorded,
            deliveries,
            staging: None,
            bytes: 0,
        }
    }

    pub(crate) fn object(&self) -> String {
        object_key(&self.target)
    }

    /// The API group, unless it is a built-in one. Built-in kinds have moved between groups.
    pub(super) fn custom_group(&self) -> Option<&str> {
        Some(self.target.group.as_str()).filter(|group| !is_built_in_group(group))
    }

    /// Whether the write is to the object that `target` names, in any version.
    pub(crate) fn is_to(&self, target: &Target) -> bool {
        let own = &self.target;
        (&own.name, &own.namespace, &own.resource)
            == (&target.name, &target.namespace, &target.resource)
            && self.custom_group() == Some(&*target.group).filter(|it| !is_built_in_group(it))
    }

    pub(crate) fn role(&self) -> Option<Role> {
        self.staging.as_ref().map(|staging| staging.role)
    }

    pub(super) fn is_in_rollout_of(&self, other: &Self) -> bool {
        let both = self.staging.as_ref().zip(other.staging.as_ref());
        both.is_some_and(|(one, other)| {
            (&one.scope, &one.namespace) == (&other.scope, &other.namespace)
        })
    }

    /// The members that get the write when its rollout reaches them.
    pub(crate) fn staged_for(&self) -> impl Iterator<Item = &str> {
        let deliveries = self.deliveries.iter();
        let staged = deliveries.filter(|(_, state)| **state == DeliveryState::Staged);
        staged.map(|(member, _)| member.as_str())
    }

    pub(crate) fn is_staged(&self) -> bool {
        self.staged_for().next().is_some()
    }

    pub(crate) fn is_staged_for(&self, member: &str) -> bool {
        self.deliveries.get(member) == Some(&DeliveryState::Staged)
    }

    /// Whether the write is part of a rollout, and `member` has been given it or is being given it.
    pub(crate) fn has_reached(&self, member: &str) -> bool {
        let mut targets = self.staging.iter().flat_map(|staging| &staging.targets);
        targets.any(|target| target == member) && !self.is_staged_for(member)
    }

    pub(crate) fn age(&self) -> Duration {
        Duration::try_from(Timestamp::now().duration_since(self.recorded)).unwrap_or_default()
    }

    /// Whether the member is still to get this write.
    pub(crate) fn is_due_on(&self, member: &str) -> bool {
        matches!(
            self.deliveries.get(member),
            Some(DeliveryState::Sending | DeliveryState::Waiting)
        )
    }

    /// Whether every member has the write, and no rollout needs the entry.
    pub(super) fn is_finished(&self) -> bool {
        self.deliveries.is_empty() && self.staging.is_none()
    }

    pub(crate) fn is_deferred(&self) -> bool {
        self.deliveries
            .values()
            .any(|state| *state == DeliveryState::Deferred)
    }

    /// Two replicas may pick one number, for writes whose order does not matter.
    pub(super) fn new_id(sequence: u64) -> String {
        format!("{sequence:020}-{:08x}", fastrand::u32(..))
    }

    pub(super) fn sequence(&self) -> u64 {
        let digits = self.id.split('-').next();
        digits
            .and_then(|digits| digits.parse().ok())
            .unwrap_or_default()
    }
}

/// Such as `patch deployments.apps shop/web`.
impl std::fmt::Display for Entry {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Target {
            namespace, name, ..
        } = &self.target;
        let parts: Vec<&str> = [namespace, name]
            .into_iter()
            .flatten()
            .map(String::as_str)
            .collect();
        let name = crate::api::text::printable(&parts.join("/"));
        write!(
            formatter,
            "{} {} {name}",
            self.verb,
            self.target.group_resource()
        )
    }
}
