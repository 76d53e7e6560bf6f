//! What one member serves: its release, resources, CRDs and OpenAPI, kept fresh in the background.
//!
//! Everything is read with the proxy's own credential, and requests only ever see the last
//! [`Snapshot`], which stays while the member is down. Three tasks feed it, so that none waits for
//! another: discovery is polled, CRDs are watched, and OpenAPI follows both. While the watch is
//! open a new CRD costs the member no request; without it, discovery is polled more often.

mod crd;
mod crd_watch;
mod discovery;
mod fetch;
mod openapi;
mod resource;
mod sharing;
mod snapshot;
mod tracker;

use std::sync::Arc;

use tokio::task::JoinSet;

use super::Member;
use crate::api::ApiError;
pub(crate) use crd::{Crd, ScalePaths};
pub(crate) use resource::{Kind, Resource, Subresource, is_built_in_group};
pub(crate) use sharing::{Packed, Pool, Shared, hash_of};
pub(crate) use snapshot::{Snapshot, Version};
use tracker::{State, Tracker};

/// Dropping it ends its tasks.
pub(crate) struct Served {
    tracker: Arc<Tracker>,
    _tasks: JoinSet<()>,
}

impl Served {
    /// Returns at once; see [`Self::ready`].
    pub(crate) fn start(member: Arc<Member>, shared: Arc<Shared>) -> Self {
        let tracker = Arc::new(Tracker::new(member, shared));
        let mut tasks = JoinSet::new();
        tasks.spawn(tracker.clone().poll_discovery());
        tasks.spawn(tracker.clone().follow_crds());
        tasks.spawn(tracker.clone().follow_openapi());
        Self {
            tracker,
            _tasks: tasks,
        }
    }

    pub(crate) fn member(&self) -> &Arc<Member> {
        &self.tracker.member
    }

    /// `None` until the member has been reached once.
    pub(crate) fn snapshot(&self) -> Option<Arc<Snapshot>> {
        self.tracker.state.borrow().snapshot.clone()
    }

    /// Why the last attempt to read discovery failed.
    pub(crate) fn problem(&self) -> Option<ApiError> {
        self.tracker.state.borrow().problem.clone()
    }

    /// Waits until the first attempt has ended, well or badly.
    pub(crate) async fn ready(&self) {
        self.wait_for(|state| state.openapi_tried || state.problem.is_some())
            .await;
    }

    /// Reads discovery now. Callers that arrive together share one reading.
    pub(crate) async fn refresh(&self) {
        let round = self.tracker.request_round();
        self.wait_for(|state| state.rounds_ended >= round).await;
    }

    /// Whether a change of a CRD shows without [`Self::refresh`].
    pub(crate) fn watches_crds(&self) -> bool {
        self.tracker.state.borrow().watching
    }

    /// Waits, without a limit, for a snapshot that `is_wanted`.
    pub(crate) async fn until(&self, is_wanted: impl Fn(&Snapshot) -> bool) {
        self.wait_for(|state| state.snapshot.as_deref().is_some_and(&is_wanted))
            .await;
    }

    /// Whether the member, asked now, lists this resource. It answers requests from the same
    /// cache, which can be a moment behind a watch of its CRDs.
    pub(crate) async fn confirms(&self, resource: &Resource) -> bool {
        discovery::fetch_version(self.member(), &resource.group, &resource.version)
            .await
            .is_ok_and(|listed| listed.iter().any(|other| other.plural == resource.plural))
    }

    async fn wait_for(&self, condition: impl Fn(&State) -> bool) {
        self.tracker
            .wait_for(|state| condition(state).then_some(()))
            .await;
    }
}

#[cfg(test)]
mod tests;
