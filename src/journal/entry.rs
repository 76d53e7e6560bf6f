//! What the journal knows of one write.

use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;

use crate::api::Target;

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
            bytes: 0,
        }
    }

    pub(crate) fn object(&self) -> String {
        object_key(&self.target)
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

    pub(crate) fn is_deferred(&self) -> bool {
        self.deliveries
            .values()
            .any(|state| *state == DeliveryState::Deferred)
    }

    /// Two replicas may pick one number, for writes whose order does not matter.
    pub(super) fn number(&mut self, sequence: u64) {
        self.id = format!("{sequence:020}-{:08x}", fastrand::u32(..));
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
