//! Keeps a member's health and identity current.
//!
//! A member comes up only once a whole probe has passed and it is known which cluster answers. From
//! then on `/healthz` alone is asked while that passes. A member that is serving requests is not
//! taken down for a slow or failed probe.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::endpoint::Endpoint;
use super::health::{Health, Monitor};
use super::identity::Identity;
use super::link::{Link, LinkError, Session, Wait};
use super::probe::{self, Verdict};
use super::timeouts::within;
use crate::api::ApiError;

const INTERVAL_WHILE_UP: Duration = Duration::from_secs(2);
const INTERVAL_WHILE_DOWN: Duration = Duration::from_millis(500);
/// How long `/healthz` alone is waited for, beside the round trip.
const HEALTHZ_TIMEOUT: Duration = Duration::from_secs(1);
/// How often a uid that the credential may not read is asked for again.
const UID_INTERVAL: Duration = Duration::from_secs(60);
/// A plugin may open a browser. After this many failures in a row it runs only for a request.
const MAX_UNASKED_PLUGIN_FAILURES: u32 = 3;
const MAX_PLUGIN_PAUSE: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Prober {
    pub(super) link: Link,
    monitor: Arc<Monitor>,
    /// Signalled when the identity changes. Without it, the identity is not read.
    identified: Option<Arc<Notify>>,
    /// With when it was read. It is kept while the member is down.
    identity: Mutex<Option<(Identity, Instant)>>,
    /// How often in a row the plugin's credential has failed, and when it last did.
    plugin_failures: Mutex<Option<(u32, Instant)>>,
    /// Held by a probe and by a change of endpoint, so that no verdict is about the old one.
    probing: tokio::sync::Mutex<()>,
    /// When the last confirmation that passed began.
    confirmed: tokio::sync::Mutex<Option<Instant>>,
    /// Whether the server's own replies have an `Audit-Id`, which a gateway's would lack.
    pub(super) sends_audit_id: AtomicBool,
    /// Whether the first probe got no answer in time, and the second has not ended.
    pub(super) may_be_slow: AtomicBool,
}

impl Prober {
    pub(super) fn new(link: Link, monitor: Arc<Monitor>, identified: Option<Arc<Notify>>) -> Self {
        Self {
            link,
            monitor,
            identified,
            identity: Mutex::default(),
            plugin_failures: Mutex::default(),
            probing: Default::default(),
            confirmed: Default::default(),
            sends_audit_id: AtomicBool::new(false),
            may_be_slow: AtomicBool::new(false),
        }
    }

    pub(super) fn identity(&self) -> Option<Identity> {
        self.identity.lock().clone().map(|(identity, _)| identity)
    }

    /// The probe timeout, with room for the member's round trip.
    pub(super) fn probe_timeout(&self) -> Duration {
        self.link.timeouts().probe + self.round_trip()
    }

    /// A probe that outlasted an outage does not show the round trip, so this has a limit.
    fn round_trip(&self) -> Duration {
        let latency = self.monitor.latency.lock().unwrap_or_default();
        latency.min(self.link.timeouts().probe)
    }

    pub(super) async fn run(self: Arc<Self>) {
        let (monitor, mut was_unhealthy) = (&self.monitor, false);
        loop {
            let probing = self.probing.lock().await;
            monitor.serving.store(false, Ordering::Relaxed);
            let before = monitor.health();
            let outcome = self.probe(&before).await;
            let is_silent = matches!(outcome, Some(Err(LinkError::Silent(_))));
            let is_unhealthy = matches!(outcome, Some(Ok(Verdict::Unhealthy(_))));
            self.may_be_slow
                .store(is_silent && before == Health::Starting, Ordering::Relaxed);
            let up = monitor.health().is_up();
            let serving = up && monitor.serving.load(Ordering::Relaxed);
            match outcome {
                None => {}
                Some(_) if serving && (is_silent || is_unhealthy) => {}
                Some(_) if up && is_unhealthy && !was_unhealthy => {}
                // A request that has found it down meanwhile knows better than this probe.
                Some(Ok(Verdict::Working)) if before.is_up() => {}
                Some(Ok(Verdict::Working)) => monitor.set(Health::Up),
                Some(Ok(Verdict::Unhealthy(problem) | Verdict::NotServing(problem))) => {
                    monitor.set(Health::Down(problem.into()));
                }
                Some(Err(LinkError::Credentials(problem))) => {
                    monitor.set(Health::Unauthorized(problem.into()));
                }
                Some(Err(error)) => {
                    monitor.set(Health::Down(error.to_string().into()));
                    if is_silent {
                        self.link.cut_connections();
                    }
                }
            }
            drop(probing);
            was_unhealthy = is_unhealthy;
            self.link.trim_connections();
            let is_up = monitor.health().is_up();
            sleep(if is_up {
                INTERVAL_WHILE_UP
            } else {
                INTERVAL_WHILE_DOWN
            })
            .await;
        }
    }

    /// `None` if the member cannot be probed without running a plugin that has to wait.
    async fn probe(&self, health: &Health) -> Option<Result<Verdict, LinkError>> {
        if !self.may_renew() {
            let session = self.link.last_session()?;
            let outcome = self.probe_in(&session, health).await;
            return matches!(outcome, Ok(Verdict::Working)).then(|| {
                *self.plugin_failures.lock() = None;
                outcome
            });
        }
        // A slow plugin is no silence of the member's, so it runs outside the timeouts.
        let probe = async {
            let session = self.link.session().await?;
            match self.probe_in(&session, health).await {
                Err(LinkError::Credentials(_)) => {
                    let session = self.link.renewed_after_refusal(&session).await?;
                    self.probe_in(&session, health).await
                }
                outcome => outcome,
            }
        };
        let outcome = probe.await;
        let has_failed =
            self.link.has_plugin() && matches!(outcome, Err(LinkError::Credentials(_)));
        let mut failures = self.plugin_failures.lock();
        let count = failures.map_or(1, |(count, _)| count.saturating_add(1));
        *failures = has_failed.then(|| (count, Instant::now()));
        Some(outcome)
    }

    fn may_renew(&self) -> bool {
        let Some((count, last)) = *self.plugin_failures.lock() else {
            return true;
        };
        let pause = INTERVAL_WHILE_DOWN * (1 << (count - 1).min(8));
        last.elapsed() >= pause.min(MAX_PLUGIN_PAUSE)
            && (self.monitor.wanted.swap(false, Ordering::Relaxed)
                || count < MAX_UNASKED_PLUGIN_FAILURES)
    }

    async fn probe_in(&self, session: &Session, health: &Health) -> Result<Verdict, LinkError> {
        let (link, timeouts) = (&self.link, self.link.timeouts());
        let reads_identity = !health.is_up() || self.is_uid_due();
        if !reads_identity {
            let (began, wait) = (Instant::now(), HEALTHZ_TIMEOUT + self.round_trip());
            let healthz = probe::ask(link, session, "/healthz", Wait::AtMost(wait)).await;
            if healthz.is_ok_and(|answer| answer.status.is_success()) {
                *self.monitor.latency.lock() = Some(began.elapsed());
                return Ok(Verdict::Working);
            }
        }
        // Nobody waits for a member that is down, so it gets all the time that a connection may take.
        let wait = Wait::WhileReceiving(match health.is_up() {
            true => self.probe_timeout(),
            false => timeouts.connect.max(timeouts.probe),
        });
        let began = Instant::now();
        let examined = probe::examine(link, session, wait, !health.is_up());
        let (verdict, api) = match health {
            Health::Starting => within(timeouts.probe, examined)
                .await
                .ok_or(LinkError::Silent(timeouts.probe))??,
            _ => examined.await?,
        };
        *self.monitor.latency.lock() = Some(began.elapsed());
        if api.status.is_success() {
            self.sends_audit_id
                .store(api.has_audit_id, Ordering::Relaxed);
        }
        if verdict == Verdict::Working && reads_identity && self.identified.is_some() {
            self.set_identity(Identity::read(link, session, &api).await?);
        }
        Ok(verdict)
    }

    fn is_uid_due(&self) -> bool {
        let identity = self.identity.lock();
        (identity.as_ref())
            .is_some_and(|(it, read)| it.uid.is_none() && read.elapsed() > UID_INTERVAL)
    }

    fn set_identity(&self, new: Identity) {
        let old = self.identity.lock().replace((new.clone(), Instant::now()));
        if old.is_none_or(|(old, _)| old != new) {
            self.identified.iter().for_each(|it| it.notify_one());
        }
    }

    /// Proves that the API server is up and authorizing, by a probe that begins after this call.
    /// Callers that arrive together share one. If it fails, the member is down from now on.
    pub(super) async fn confirm(&self) -> Result<(), ApiError> {
        let asked = Instant::now();
        let mut confirmed = self.confirmed.lock().await;
        if let Some(refusal) = self.monitor.refusal() {
            return Err(refusal);
        }
        if confirmed.is_some_and(|began| began > asked) {
            return Ok(());
        }
        let began = Instant::now();
        let wait = Wait::WhileReceiving(self.link.timeouts().connect);
        let examined = async {
            let session = self.link.session().await?;
            match probe::examine(&self.link, &session, wait, true).await {
                Err(LinkError::Credentials(_)) => {
                    let session = self.link.renewed_after_refusal(&session).await?;
                    probe::examine(&self.link, &session, wait, true).await
                }
                examined => examined,
            }
        };
        let error = match examined.await {
            // A server whose storage is slow still knows its roles and its resources.
            Ok((Verdict::Unhealthy(problem), api)) if !api.status.is_success() => {
                LinkError::Unreachable(problem)
            }
            Ok((Verdict::NotServing(problem), _)) => LinkError::Unreachable(problem),
            Ok(_) => {
                *confirmed = Some(began);
                return Ok(());
            }
            Err(error @ LinkError::Credentials(_)) => error,
            Err(error) => LinkError::Unreachable(error.to_string()),
        };
        Err(self.monitor.failed(&error))
    }

    /// Puts a new endpoint in use. Its credential may lead to another cluster, so that is found out
    /// first, or else the member is down until a probe has.
    pub(super) async fn switch_to(&self, endpoint: Endpoint) {
        let (link, timeouts) = (self.link.successor(endpoint), self.link.timeouts());
        let _probing = self.probing.lock().await;
        if self.identified.is_some() && self.monitor.health().is_up() {
            let identify = async {
                let session = link.session().await.ok()?;
                let (verdict, api) = probe::examine(&link, &session, Wait::Forever, false)
                    .await
                    .ok()?;
                let identity = Identity::read(&link, &session, &api).await.ok();
                identity.filter(|_| verdict == Verdict::Working)
            };
            let identity = within(timeouts.connect + timeouts.probe, identify)
                .await
                .flatten();
            let old = self.identity();
            match identity.filter(|new| !old.is_some_and(|old| old.contradicts(new))) {
                Some(identity) => self.set_identity(identity),
                None => {
                    self.monitor
                        .set(Health::Down("its new credential is being tried".into()));
                    self.link.cut_connections();
                }
            }
        }
        self.link.switch_to(link).await;
        *self.plugin_failures.lock() = None;
    }
}
