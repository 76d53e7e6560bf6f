//! All members of one process, as far as one member's offer depends on the others.
//!
//! A CRD without conversion could be relabelled to any version at all. It is offered only in
//! those that some member serves, so that a misspelt version stays a 404.

use std::fmt;
use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::table::Offer;
use super::versions::CustomVersions;
use crate::convert::Registry;
use crate::member::Member;
use crate::member::served::{Served, Shared};

pub(crate) struct Peers {
    registry: ArcSwap<Registry>,
    shared: Arc<Shared>,
    members: Mutex<Vec<Weak<Served>>>,
    /// The custom versions, with the count of changes at which they were collected.
    custom_versions: Mutex<(u64, Arc<CustomVersions>)>,
}

impl Peers {
    pub(crate) fn new(registry: Arc<Registry>) -> Arc<Self> {
        Arc::new(Self {
            registry: ArcSwap::new(registry),
            shared: Arc::default(),
            members: Mutex::default(),
            custom_versions: Mutex::default(),
        })
    }

    /// Starts to follow what `member` serves, until the result is dropped. Returns at once.
    pub(crate) fn join(self: &Arc<Self>, member: Arc<Member>) -> Arc<Offers> {
        let served = Arc::new(Served::start(member, self.shared.clone()));
        let mut members = self.members.lock();
        members.retain(|other| other.strong_count() > 0);
        members.push(Arc::downgrade(&served));
        Arc::new(Offers::new(served, self.clone()))
    }

    /// Every member's next offer follows the new rules.
    pub(crate) fn set_registry(&self, registry: Arc<Registry>) {
        self.registry.store(registry);
        self.shared.note_change();
    }

    pub(crate) fn registry(&self) -> Arc<Registry> {
        self.registry.load_full()
    }

    pub(crate) fn changes(&self) -> u64 {
        self.shared.changes()
    }

    /// Returns the same `Arc` for as long as the versions stay the same.
    fn custom_versions(&self) -> Arc<CustomVersions> {
        let mut held = self.custom_versions.lock();
        let changes = self.changes();
        if held.0 != changes {
            let members = self.members.lock().clone();
            let snapshots = members.iter().filter_map(|one| one.upgrade()?.snapshot());
            let fresh = CustomVersions::of(snapshots);
            if fresh != *held.1 {
                held.1 = Arc::new(fresh);
            }
            held.0 = changes;
        }
        held.1.clone()
    }
}

/// The offers of one member over time. Made by [`Peers::join`].
pub(crate) struct Offers {
    served: Arc<Served>,
    peers: Arc<Peers>,
    /// The last offer, with the count of changes at which it was known to be current.
    built: ArcSwap<(u64, Arc<Offer>)>,
}

impl Offers {
    fn new(served: Arc<Served>, peers: Arc<Peers>) -> Self {
        let offer = Offer::new(
            served.member().name(),
            Err(None),
            &peers.registry(),
            Arc::default(),
        );
        Self {
            built: ArcSwap::from_pointee((0, Arc::new(offer))),
            served,
            peers,
        }
    }

    pub(crate) fn member(&self) -> &Arc<Member> {
        self.served.member()
    }

    pub(crate) fn served(&self) -> &Served {
        &self.served
    }

    /// Waits until the first attempt to read what the member serves has ended, well or badly.
    pub(crate) async fn ready(&self) {
        self.served.ready().await;
    }

    /// Catches up with a CRD that may have just changed. While the member's CRDs are watched this
    /// costs nothing; otherwise callers that arrive together share one reading of its discovery.
    pub(crate) async fn refresh(&self) {
        if !self.served.watches_crds() {
            self.served.refresh().await;
        }
    }

    /// The current offer. It is the same `Arc` for as long as none of its inputs changes.
    pub(crate) fn current(&self) -> Arc<Offer> {
        let changes = self.peers.changes();
        let built = self.built.load();
        let (built_at, known) = &**built;
        if *built_at == changes {
            return known.clone();
        }
        let snapshot = self.served.snapshot();
        let (registry, elsewhere) = (self.peers.registry(), self.peers.custom_versions());
        let unchanged = (snapshot.as_ref().zip(known.snapshot()))
            .is_some_and(|(now, then)| Arc::ptr_eq(now, then))
            && Arc::ptr_eq(&registry, &known.registry)
            && Arc::ptr_eq(&elsewhere, &known.elsewhere);
        let offer = if unchanged {
            known.clone()
        } else {
            let snapshot = snapshot.ok_or_else(|| self.served.problem());
            let name = self.member().name();
            Arc::new(Offer::new(name, snapshot, &registry, elsewhere))
        };
        self.built.store(Arc::new((changes, offer.clone())));
        offer
    }
}

impl fmt::Debug for Offers {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Offers({:?})", self.member().name())
    }
}
