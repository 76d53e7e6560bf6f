//! Finds a watch its hub: the running one of the same caller and query, or else a new one.
//!
//! A hub's own watches were allowed earlier, so a watch that joins first lists one object on each
//! member and opens a watch there, as the caller. That proves both rights anew. It also says how far
//! the hub must have come for the watch not to be shown a state older than its own writes.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::follow::{self, Follower, Upstream};
use super::hub::{Hub, StartingPoint};
use super::pending;
use super::resume::{ResumePoints, SentVersions};
use crate::api::{ApiError, Caller, Target};
use crate::fleet::fan_out::Absence;
use crate::fleet::read::cursor::{Cursor, Position};
use crate::fleet::read::selection::{Plan, Selection};
use crate::fleet::read::snapshot::{FirstPages, Page, Start, or_expired};
use crate::fleet::scope::OnMemberDown;

/// How long a hub outlives its last watch, so that a client that reconnects finds it. That spares
/// the lists, and works even while a member is down.
const LINGER: Duration = Duration::from_secs(2);

/// How long a watch waits for a hub to catch up before it makes its own.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(10);

/// Where a watch begins.
pub(super) enum Origin {
    /// At the members' latest state, as a list with this policy would read it.
    Now(OnMemberDown),
    Cursor(Cursor),
}

type Key = (Arc<Caller>, Target, Plan);

/// The newest hub of one key. It is locked while one is made, so that a crowd makes only one.
type Slot = tokio::sync::Mutex<Weak<Running>>;

#[derive(Default)]
pub(super) struct Hubs {
    slots: Mutex<HashMap<Key, Weak<Slot>>>,
    sent: Arc<SentVersions>,
}

/// A hub and its followers, which stop when this is dropped.
struct Running {
    hub: Arc<Hub>,
    /// For each member; locked while it is listed, so that one list serves all who wait.
    vouching: Vec<tokio::sync::Mutex<()>>,
    _followers: JoinSet<()>,
    _slot: Arc<Slot>,
}

/// Keeps a hub running.
pub(super) struct Subscription(Arc<Running>);

/// A watch that has found its hub.
pub(super) struct Joined {
    pub(super) subscription: Subscription,
    pub(super) stand: StartingPoint,
    pub(super) warnings: Vec<String>,
    /// Whether the hub was already running.
    pub(super) is_shared: bool,
}

impl Subscription {
    pub(super) fn hub(&self) -> &Arc<Hub> {
        &self.0.hub
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let running = self.0.clone();
            runtime.spawn(async move {
                tokio::time::sleep(LINGER).await;
                drop(running);
            });
        }
    }
}

impl Hubs {
    pub(super) fn resume_points(&self, selection: &Selection) -> ResumePoints {
        ResumePoints::of(&self.sent, selection)
    }

    pub(super) async fn subscribe(
        &self,
        selection: &Arc<Selection>,
        origin: &Origin,
    ) -> Result<Joined, ApiError> {
        let slot = self.slot(selection);
        let points = Arc::new(self.resume_points(selection));
        // The ages in a Table's rows are those of the moment when they were read.
        let needs_own = selection.plan.form.is_table() && matches!(origin, Origin::Now(_));
        let mut tried = Weak::new();
        for _ in 0..2 {
            let newest = slot.lock().await;
            let untried = !needs_own && !newest.ptr_eq(&tried);
            let Some(running) = newest.upgrade().filter(|_| untried) else {
                return start_hub(selection, origin, points, slot.clone(), newest).await;
            };
            tried = newest.clone();
            drop(newest);
            if let Some(joined) = join(running, selection, origin).await? {
                return Ok(joined);
            }
        }
        start_hub(selection, origin, points, slot.clone(), slot.lock().await).await
    }

    fn slot(&self, selection: &Selection) -> Arc<Slot> {
        let origin = &selection.view.origin;
        let key = (
            origin.caller.clone(),
            origin.target.clone(),
            selection.plan.clone(),
        );
        let mut slots = self.slots.lock();
        if slots.len() == slots.capacity() {
            slots.retain(|_, slot| slot.strong_count() > 0);
        }
        let known = slots.entry(key).or_default();
        known.upgrade().unwrap_or_else(|| {
            let slot = Arc::default();
            *known = Arc::downgrade(&slot);
            slot
        })
    }
}

/// Joins a running hub. Gives `None` if that cannot serve this watch exactly.
async fn join(
    running: Arc<Running>,
    selection: &Selection,
    origin: &Origin,
) -> Result<Option<Joined>, ApiError> {
    let (scope, members) = (selection.scope(), selection.members());
    let hub = &running.hub;
    let prove = |member: usize| async move {
        let proof = watch_after(selection, member, selection.probe(member).await).await;
        // The hub's own watch of that member must not go on in place of the one that failed.
        proof.map(|(page, _)| page).inspect_err(|error| {
            if Absence::of(error).is_some() {
                hub.recheck(member);
            }
        })
    };
    let now = selection.on_each(&members, prove).await?;
    now.errors
        .allow(scope, members.len(), OnMemberDown::Partial)?;
    let cursor = match origin {
        Origin::Now(mode) => {
            now.errors.allow(scope, members.len(), *mode)?;
            &now.cursor
        }
        Origin::Cursor(cursor) => cursor,
    };
    let still_heard = |member: &usize| {
        now.cursor.0[*member] != Position::Excused || cursor.0[*member] == Position::Excused
    };
    if !members.iter().all(still_heard) || now.cursor.behind(cursor).is_some() {
        return Ok(None);
    }
    let waits = members
        .iter()
        .map(|member| running.catch_up(*member, &cursor.0[*member]));
    if tokio::time::timeout(CATCH_UP_TIMEOUT, join_all(waits))
        .await
        .is_err()
    {
        return Ok(None);
    }
    let stand = running.hub.stand(cursor, matches!(origin, Origin::Now(_)));
    Ok(stand.map(|stand| Joined {
        subscription: Subscription(running),
        stand,
        is_shared: true,
        warnings: now
            .errors
            .explain_read(scope, &selection.view.origin.target),
    }))
}

impl Running {
    /// Waits until the hub is known to have reached a position of a member, if that can be known.
    async fn catch_up(&self, member: usize, wanted: &Position) -> Option<()> {
        let hub = &self.hub;
        let _turn = self.vouching[member].lock().await;
        if hub.position(member).0.number()? >= wanted.number()? {
            return Some(());
        }
        let listed = hub.selection.fingerprint(member, &Start::Latest).await;
        let (version, fingerprint) = listed.ok()?;
        let version = version.parse().ok()?;
        let mut changed = hub.subscribe();
        while !hub.vouch(member, version, fingerprint) && !hub.has_ended() {
            changed.changed().await.ok()?;
        }
        Some(())
    }
}

async fn start_hub(
    selection: &Arc<Selection>,
    origin: &Origin,
    resume_points: Arc<ResumePoints>,
    slot: Arc<Slot>,
    mut newest: tokio::sync::MutexGuard<'_, Weak<Running>>,
) -> Result<Joined, ApiError> {
    let (snapshots, mut upstreams) = read_members(selection, origin).await?;
    let warnings = snapshots
        .errors
        .explain_read(selection.scope(), &selection.view.origin.target);
    let mut columns: HashMap<usize, _> = snapshots
        .pages
        .iter()
        .map(|(member, page)| (*member, page.columns.clone()))
        .collect();
    let hub = Arc::new(Hub::new(selection.clone(), snapshots, resume_points)?);
    let stand = hub.first_stand(matches!(origin, Origin::Now(_)));

    let mut followers = JoinSet::new();
    followers.spawn(pending::follow(hub.clone()));
    for member in hub.selection.members() {
        let follower = Follower {
            hub: hub.clone(),
            member,
            columns: columns.remove(&member).unwrap_or_default(),
            on_trust: matches!(origin, Origin::Cursor(_)),
        };
        followers.spawn(follower.run(upstreams.remove(&member)));
    }
    let running = Arc::new(Running {
        vouching: stand.cursor.0.iter().map(|_| Default::default()).collect(),
        hub,
        _followers: followers,
        _slot: slot,
    });
    *newest = Arc::downgrade(&running);
    let subscription = Subscription(running);
    Ok(Joined {
        subscription,
        stand,
        warnings,
        is_shared: false,
    })
}

/// Lists each member at the origin and opens its watch there, so that a refusal of either is the
/// reply's status.
async fn read_members(
    selection: &Selection,
    origin: &Origin,
) -> Result<(FirstPages, HashMap<usize, Upstream>), ApiError> {
    let (scope, upstreams) = (selection.scope(), Mutex::new(HashMap::new()));
    let read = async |member: usize, start: Start| {
        let listed = selection.snapshot(member, &start).await;
        let (page, upstream) = watch_after(selection, member, listed).await?;
        upstreams.lock().insert(member, upstream);
        Ok(page)
    };
    let mut members = selection.members();
    let snapshots = match origin {
        Origin::Now(mode) => {
            let snapshots = selection
                .on_each(&members, |member| read(member, Start::Latest))
                .await?;
            snapshots.errors.allow(scope, members.len(), *mode)?;
            snapshots
        }
        Origin::Cursor(cursor) => {
            members.retain(|member| cursor.0[*member].version().is_some());
            let exactly = |member: usize| {
                let version = cursor.0[member].version().cloned().unwrap_or_default();
                let page = read(member, Start::Exactly(version));
                async { page.await.map_err(or_expired) }
            };
            let mut snapshots = selection.on_each(&members, exactly).await?;
            snapshots.errors.require_all(scope, members.len())?;
            refuse_stale(cursor)?;
            snapshots.cursor = cursor.clone();
            snapshots
        }
    };
    Ok((snapshots, upstreams.into_inner()))
}

/// Opens a member's watch where it was listed. A caller who may do neither is told of the watch,
/// which is what it asked for.
async fn watch_after(
    selection: &Selection,
    member: usize,
    listed: Result<Page, ApiError>,
) -> Result<(Page, Upstream), ApiError> {
    match listed {
        Ok(page) => {
            let upstream = follow::open(selection, member, &page.version).await?;
            Ok((page, upstream))
        }
        Err(error) if Absence::of(&error) == Some(Absence::Forbidden) => {
            let refusal = follow::open(selection, member, "").await.err();
            Err(refusal
                .filter(|it| it.code() == error.code())
                .unwrap_or(error))
        }
        Err(error) => Err(error),
    }
}

/// Refuses a cursor from an outage. Only the hub that issued it knows which objects it showed
/// without the member.
fn refuse_stale(cursor: &Cursor) -> Result<(), ApiError> {
    match cursor
        .0
        .iter()
        .any(|position| matches!(position, Position::Stale(_)))
    {
        true => Err(ApiError::expired(
            "too old resource version: it was issued while a member was down",
        )),
        false => Ok(()),
    }
}
