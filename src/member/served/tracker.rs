//! The state that a member's tasks share, and the two of them that poll.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use super::discovery::{Discovery, Round};
use super::{Crd, Packed, Resource, Shared, Snapshot, openapi};
use crate::api::ApiError;
use crate::member::{Health, Member};

/// While CRDs are watched, only an upgrade or an aggregated API changes discovery.
const INTERVAL_WHILE_WATCHING: Duration = Duration::from_secs(10);
pub(super) const PAUSE: Duration = Duration::from_secs(3);
const BUILT_IN_MAX_AGE: Duration = Duration::from_secs(600);

/// How long a member's discovery may go on listing a deleted CRD.
const DISCOVERY_LAG: Duration = Duration::from_secs(5);

pub(super) struct Tracker {
    pub(super) member: Arc<Member>,
    pub(super) shared: Arc<Shared>,
    pub(super) state: watch::Sender<State>,
    rounds_begun: AtomicU64,
    round_wanted: Notify,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) snapshot: Option<Arc<Snapshot>>,
    pub(super) problem: Option<ApiError>,
    pub(super) rounds_ended: u64,
    pub(super) discovery: Option<Arc<Discovery>>,
    pub(super) crds: Option<BTreeMap<String, Arc<Crd>>>,
    /// Whether the first snapshot has waited for the CRDs as long as it may.
    pub(super) crds_tried: bool,
    pub(super) crds_refused: bool,
    pub(super) watching: bool,
    /// CRDs that are gone, and since when, which `discovery` may not know yet.
    pub(super) deleted: BTreeMap<String, Instant>,
    openapi: Option<Arc<Packed>>,
    pub(super) openapi_tried: bool,
}

impl Tracker {
    pub(super) fn new(member: Arc<Member>, shared: Arc<Shared>) -> Self {
        Self {
            member,
            shared,
            state: watch::Sender::default(),
            rounds_begun: AtomicU64::new(0),
            round_wanted: Notify::new(),
        }
    }

    /// The number of a round of discovery that begins after this call.
    pub(super) fn request_round(&self) -> u64 {
        let round = self.rounds_begun.load(Ordering::SeqCst) + 1;
        self.round_wanted.notify_one();
        round
    }

    /// Changes the state and publishes the snapshot that follows from it.
    pub(super) fn update(&self, change: impl FnOnce(&mut State)) {
        self.state.send_modify(|state| {
            change(state);
            let snapshot = state.assemble();
            // Without a snapshot, it is the problem that requests are told.
            if snapshot.is_none() || snapshot.as_ref() != state.snapshot.as_deref() {
                state.snapshot = snapshot.map(Arc::new);
                self.shared.note_change();
            }
        });
    }

    /// Waits for `pick` to find something in the state.
    pub(super) async fn wait_for<T>(&self, mut pick: impl FnMut(&State) -> Option<T>) -> T {
        let mut state = self.state.subscribe();
        loop {
            if let Some(found) = pick(&state.borrow_and_update()) {
                return found;
            }
            // It fails only without a sender, and `self` holds that.
            let _ = state.changed().await;
        }
    }

    pub(super) async fn poll_discovery(self: Arc<Self>) {
        let mut health = self.member.watch_health();
        // A server that is starting lists only some of its groups.
        drop(health.wait_for(|health| *health != Health::Starting).await);
        let mut built_in_read = None::<Instant>;
        loop {
            let reread = built_in_read.is_none_or(|read| read.elapsed() > BUILT_IN_MAX_AGE);
            built_in_read = match self.read_discovery(reread).await {
                true if reread => Some(Instant::now()),
                true => built_in_read,
                false => None,
            };
            let pause = async {
                sleep(PAUSE).await;
                if built_in_read.is_some() && self.state.borrow().watching {
                    sleep(INTERVAL_WHILE_WATCHING - PAUSE).await;
                }
            };
            tokio::select! {
                () = pause => {}
                () = self.round_wanted.notified() => {}
                Ok(()) = health.changed() => built_in_read = None,
            }
        }
    }

    /// Reads discovery once, and says whether that succeeded.
    async fn read_discovery(&self, reread_built_in: bool) -> bool {
        let number = self.rounds_begun.fetch_add(1, Ordering::SeqCst) + 1;
        let began = Instant::now();
        let (previous, watched) = {
            let state = self.state.borrow();
            let watched = state.crd_resources().filter(|_| state.watching);
            (
                state.discovery.clone(),
                watched.cloned().collect::<Vec<_>>(),
            )
        };
        let round = Round {
            member: &self.member,
            shared: &self.shared,
            previous: previous.as_deref(),
            reread_built_in,
            watched: &watched,
        };
        let outcome = round.read().await;
        let succeeded = outcome.is_ok();
        self.update(|state| {
            state.rounds_ended = number;
            match outcome {
                Ok(discovery) => {
                    state.problem = None;
                    state.discovery = Some(Arc::new(discovery));
                    state
                        .deleted
                        .retain(|_, since| *since + DISCOVERY_LAG > began);
                }
                Err(error) => {
                    if state.problem.is_none() && self.member.health().is_up() {
                        let member = self.member.name();
                        tracing::warn!("cannot read the discovery of member {member:?}: {error}");
                    }
                    state.problem = Some(error);
                }
            }
        });
        succeeded
    }

    pub(super) async fn follow_openapi(self: Arc<Self>) {
        // Holding the download is what lets other members find it.
        let mut _download;
        loop {
            let snapshot = self.wait_for(|state| state.snapshot.clone()).await;
            let key = openapi::key(&self.member, &snapshot);
            let download = self.shared.downloads.get_or(key, Default::default);
            _download = download.clone();
            let outcome = download.get(&self.member, &snapshot).await;
            self.update(|state| {
                match outcome {
                    Ok(document) => state.openapi = document,
                    Err(error) if !state.openapi_tried => {
                        let member = self.member.name();
                        tracing::warn!("cannot read the OpenAPI of member {member:?}: {error}");
                    }
                    Err(_) => {}
                }
                state.openapi_tried = true;
            });
            let round = self.state.borrow().rounds_ended;
            self.wait_for(|state| (state.rounds_ended > round).then_some(()))
                .await;
        }
    }
}

impl State {
    fn crd_resources(&self) -> impl Iterator<Item = &Arc<Resource>> {
        let crds = self.crds.iter().flat_map(BTreeMap::values);
        crds.flat_map(|crd| crd.resources())
    }

    /// Builds the snapshot. A watched CRD is newer than what discovery says of it, so the CRD wins.
    fn assemble(&self) -> Option<Snapshot> {
        let discovery = self.discovery.as_ref().filter(|_| self.crds_tried)?;
        let defined = self.crds.iter().flat_map(BTreeMap::keys);
        let defined: HashSet<_> = (defined.chain(self.deleted.keys()))
            .filter_map(|name| name.split_once('.'))
            .collect();
        let discovered = discovery.group_versions().flat_map(|one| &one.resources);
        let discovered = discovered.filter(|one| {
            super::is_built_in_group(&one.group) || !defined.contains(&(&one.plural, &one.group))
        });
        // A member also reports the group of a CRD as stale for a moment when that comes or goes.
        let is_defined = |group: &str| defined.iter().any(|(_, defined)| *defined == group);
        let failing = discovery
            .group_versions()
            .filter(|one| one.failing && !is_defined(&one.group));
        Some(Snapshot {
            version: discovery.version.clone(),
            resources: discovered.chain(self.crd_resources()).cloned().collect(),
            failing: failing
                .map(|one| (one.group.clone(), one.version.clone()))
                .collect(),
            crds: self.crds.clone(),
            awaits_crds: self.crds.is_none() && !self.crds_refused,
            openapi: self.openapi.clone(),
        })
    }
}
