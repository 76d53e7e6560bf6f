//! The state that all requests share. A reload replaces its topology and its `Auth`.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::auth::Auth;
use super::memory_limit;
use super::observe::Metrics;
use super::quota::{Quota, Use};
use super::roster::Roster;
use super::topology::Topology;
use crate::api::Response;
use crate::config::Config;
use crate::journal::Journal;

/// The two steps of a shutdown, and the work that it waits for.
#[derive(Debug, Default)]
pub(super) struct Lifetime {
    /// Once this is cancelled, requests are still taken, but `/readyz` fails.
    pub(super) leaving: CancellationToken,
    /// Once this is cancelled, the port closes and watches end.
    pub(super) draining: CancellationToken,
    pub(super) tasks: TaskTracker,
}

pub(super) struct ServerState {
    topology: ArcSwap<Topology>,
    auth: ArcSwap<Auth>,
    /// Cancelled, and replaced, when the rules for custom resources change.
    rules_changed: Mutex<CancellationToken>,
    pub(super) journal: Arc<Journal>,
    pub(super) quota: Quota,
    pub(super) metrics: Metrics,
    pub(super) lifetime: Lifetime,
}

impl ServerState {
    pub(super) fn new(
        config: Arc<Config>,
        roster: Roster,
        auth: Auth,
        journal: Arc<Journal>,
    ) -> Self {
        memory_limit::apply(&config);
        let lifetime = Lifetime::default();
        Self {
            topology: ArcSwap::from_pointee(Topology::new(
                config,
                roster,
                &journal,
                None,
                &lifetime.draining,
            )),
            auth: ArcSwap::from_pointee(auth),
            rules_changed: Mutex::default(),
            journal,
            quota: Quota::default(),
            metrics: Metrics::new(),
            lifetime,
        }
    }

    pub(super) fn topology(&self) -> Arc<Topology> {
        self.topology.load_full()
    }

    pub(super) fn replace_topology(&self, config: Arc<Config>, roster: Roster) -> Arc<Topology> {
        memory_limit::apply(&config);
        let current = self.topology();
        let next = Arc::new(Topology::new(
            config,
            roster,
            &self.journal,
            Some(&current),
            &self.lifetime.draining,
        ));
        self.topology.store(next.clone());
        current.retire_for(&next);
        next
    }

    pub(super) fn auth(&self) -> Arc<Auth> {
        self.auth.load_full()
    }

    /// The OIDC keys carry over, since their issuer may be down right now.
    pub(super) fn set_auth(&self, auth: Auth) {
        auth.authenticator.take_keys_of(&self.auth().authenticator);
        self.auth.store(Arc::new(auth));
    }

    pub(super) fn rules_changed(&self) -> CancellationToken {
        self.rules_changed.lock().clone()
    }

    /// A watch converts by the rules that it began with, so these have to begin again.
    pub(super) fn end_custom_watches(&self) {
        std::mem::take(&mut *self.rules_changed.lock()).cancel();
    }

    pub(super) async fn metrics_page(&self) -> Response {
        let (topology, streams) = (self.topology(), self.quota.open(Use::Stream));
        self.metrics
            .page(&self.journal, &topology.roster, &topology.fleets(), streams)
            .await
    }

    /// Completes once no request has been in flight for long enough to flush the last reply.
    pub(super) async fn quiet(&self) {
        loop {
            let before = self.quota.open(Use::Request);
            tokio::time::sleep(Duration::from_secs(1)).await;
            if before + self.quota.open(Use::Request) == 0 {
                return;
            }
        }
    }
}
