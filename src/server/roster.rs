//! The running members, and which of them are one cluster under two names.
//!
//! Writing to a cluster under both of its names would write twice, so a scope keeps only the first.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::config::MemberConfig;
use crate::convert::Registry;
use crate::member::{Endpoint, Health, Member};
use crate::translate::offer::{Offers, Peers};

/// How long the start waits for a member's exec plugin, beside the member's probe timeout.
const PLUGIN_TIMEOUT: Duration = Duration::from_secs(6);
/// How long the start waits for the discovery of a member that is up.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Roster {
    members: Vec<Joined>,
    peers: Arc<Peers>,
    /// Signalled when a member's identity changes.
    pub(super) identified: Arc<Notify>,
}

#[derive(Clone)]
pub(crate) struct Joined {
    pub(crate) config: MemberConfig,
    pub(crate) offers: Arc<Offers>,
    /// The fingerprint of `config` when it was read.
    fingerprint: u64,
    /// Whether the member stays out of every fleet until it has been up once.
    is_new: bool,
}

impl Roster {
    /// Connects to the members in the background.
    pub(crate) fn start(members: &[MemberConfig], registry: Registry) -> Self {
        let empty = Self {
            members: Vec::new(),
            peers: Peers::new(Arc::new(registry)),
            identified: Arc::default(),
        };
        empty.with_members(members)
    }

    /// The roster of these members. One that keeps its name and address keeps running.
    pub(super) fn with_members(&self, members: &[MemberConfig]) -> Self {
        let join = |config: &MemberConfig| {
            let fingerprint = config.fingerprint();
            // An unusable member is replaced when its config changes, so that it gives its new reason.
            let stays = |old: &&Joined| {
                let is_at_same_address =
                    |endpoint: Endpoint| endpoint.address() == old.member().address();
                let is_usable = !old.member().address().is_empty();
                match old.fingerprint == fingerprint {
                    true => is_usable || config.endpoint().is_err(),
                    false => config.endpoint().is_ok_and(is_at_same_address),
                }
            };
            let old = self.named(&config.name);
            match old.filter(stays) {
                Some(old) => Joined {
                    config: config.clone(),
                    fingerprint,
                    ..old.clone()
                },
                None => Joined::start(config, self, old.map_or(config.is_new, Joined::is_awaited)),
            }
        };
        Self {
            members: members.iter().map(join).collect(),
            ..self.clone()
        }
    }

    /// Gives the members that stay their new credentials, and waits for those that are new.
    pub(super) async fn take_over_from(&self, previous: &Self) {
        let take_over = self.members.iter().map(|member| async move {
            match previous
                .named(&member.config.name)
                .filter(|old| Arc::ptr_eq(&old.offers, &member.offers))
            {
                Some(old)
                    if old.fingerprint == member.fingerprint
                        && old.config.timeouts() == member.config.timeouts() => {}
                Some(_) => {
                    if let Ok(endpoint) = member.config.endpoint() {
                        member.member().update(endpoint).await;
                    }
                }
                None => member.settled().await,
            }
        });
        join_all(take_over).await;
    }

    pub(super) fn set_rules(&self, registry: Registry) {
        self.peers.set_registry(Arc::new(registry));
    }

    pub(super) fn named(&self, name: &str) -> Option<&Joined> {
        self.members
            .iter()
            .find(|member| member.config.name == name)
    }

    /// Waits until each member is either known to be down or ready for requests.
    pub(crate) async fn settled(&self) {
        join_all(self.members.iter().map(Joined::settled)).await;
    }

    pub(crate) fn all(&self) -> &[Joined] {
        &self.members
    }

    pub(crate) fn distinct(&self) -> Vec<&Joined> {
        self.distinct_among(|_| true)
    }

    pub(super) fn distinct_among(&self, wanted: impl Fn(&MemberConfig) -> bool) -> Vec<&Joined> {
        let mut distinct: Vec<&Joined> = Vec::new();
        for member in self
            .members
            .iter()
            .filter(|member| wanted(&member.config) && !member.is_awaited())
        {
            if !distinct
                .iter()
                .any(|earlier| earlier.is_same_cluster(member))
            {
                distinct.push(member);
            }
        }
        distinct
    }

    /// The earlier member that `member` is another name for.
    pub(crate) fn twin_of(&self, member: &Joined) -> Option<&Joined> {
        let mut earlier = self
            .members
            .iter()
            .take_while(|other| other.config.name != member.config.name);
        earlier.find(|other| other.is_same_cluster(member))
    }
}

impl Joined {
    fn start(config: &MemberConfig, roster: &Roster, is_new: bool) -> Self {
        let member = match config.endpoint() {
            Ok(endpoint) => {
                Member::start_identified(&config.name, endpoint, Some(roster.identified.clone()))
            }
            Err(error) => Member::unusable(&config.name, &error),
        };
        Self {
            config: config.clone(),
            offers: roster.peers.join(member),
            fingerprint: config.fingerprint(),
            is_new,
        }
    }

    pub(crate) fn member(&self) -> &Arc<Member> {
        self.offers.member()
    }

    /// Whether this member comes from a new Secret, and its cluster has never answered. It can hold
    /// nothing that a client has seen, so the fleets go on without it.
    pub(crate) fn is_awaited(&self) -> bool {
        self.is_new && self.offers.current().snapshot().is_none()
    }

    /// Uids decide where both are known. Otherwise the two must have one address, and either one
    /// credential or servers that advertise one address, since a gateway chooses by the credential.
    fn is_same_cluster(&self, other: &Self) -> bool {
        let members = [self.member(), other.member()];
        if let [Some(ours), Some(theirs)] = members.map(|member| member.cluster_uid()) {
            return ours == theirs;
        }
        let [ours, theirs] = members.map(|member| member.identity()?.advertised);
        self.shares_address_with(other)
            && (self.fingerprint == other.fingerprint || (ours.is_some() && ours == theirs))
    }

    pub(crate) fn shares_address_with(&self, other: &Self) -> bool {
        let address = self.member().address();
        !address.is_empty() && address == other.member().address()
    }

    async fn settled(&self) {
        let mut health = self.member().watch_health();
        let probed = health.wait_for(|health| *health != Health::Starting);
        let limit = PLUGIN_TIMEOUT + self.config.timeouts().probe;
        if timeout(limit, probed).await.is_ok() {
            tokio::select! {
                _ = timeout(DISCOVERY_TIMEOUT, self.offers.ready()) => {}
                _ = health.wait_for(|health| !health.is_up()) => {}
            }
        }
    }
}

/// A cluster that is no member, but holds Secrets of the proxy's.
pub(super) fn connect(config: &MemberConfig) -> Arc<Member> {
    match config.endpoint() {
        Ok(endpoint) => Member::start(&config.name, endpoint),
        Err(error) => Member::unusable(&config.name, &error),
    }
}
