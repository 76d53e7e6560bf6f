//! Keeps one member's watch running for a hub, through timeouts, outages and restores.
//!
//! After an orderly end the watch simply goes on. After any other, the member may have been
//! restored from a backup, where the same version can mean another history. So it is first listed
//! at the hub's position, and only if that is what the hub holds does the watch go on from there.
//! Otherwise the member is listed anew, and clients get the difference.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::FutureExt;
use http::StatusCode;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::{sleep, sleep_until, timeout};

use super::hub::Hub;
use super::sequence::{Arrival, Write};
use super::store::Event;
use crate::api::split::ValueReader;
use crate::api::{ApiError, ResponseExt};
use crate::fleet::fan_out::Absence;
use crate::fleet::object::merge;
use crate::fleet::read::cursor::MAX_VERSION_LENGTH;
use crate::fleet::read::item::Item;
use crate::fleet::read::pages::{is_over_budget, retry_after};
use crate::fleet::read::raw_fields::{self, decode};
use crate::fleet::read::selection::Selection;
use crate::fleet::read::snapshot::{Depth, Start};
use crate::fleet::read::table::{self, Columns};
use crate::translate::is_unconvertible;

const MIN_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// A watch that lasts so long is in working order.
const STEADY: Duration = Duration::from_secs(2);
/// How often to look whether a member is up again or has gained the resource, which is known
/// without asking it.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// How often waiting events are looked at again.
const TICK: Duration = Duration::from_millis(50);
/// While so many of a member's events wait, no more are read.
const MAX_QUEUED: usize = 1000;

/// A member's open watch.
pub(super) struct Upstream {
    events: ValueReader,
    /// The time after which the member should have ended it.
    lifetime: Duration,
}

pub(super) async fn open(
    selection: &Selection,
    member: usize,
    version: &str,
) -> Result<Upstream, ApiError> {
    // Each new watch has the member check the caller's access again.
    let seconds = fastrand::u64(300..600);
    let query = selection
        .query(member, |_| true)
        .with("watch", "true")
        .with("resourceVersion", version)
        .with("allowWatchBookmarks", "true")
        .with("timeoutSeconds", seconds.to_string());
    let request = selection.request(query, Depth::Shown, false);
    let response = async {
        selection.scope().members[member]
            .call(request)
            .boxed()
            .await?
            .success()
            .await
    };
    let late = |_| ApiError::broken_reply("it did not begin in time");
    let response = timeout(MAX_BACKOFF, response).await.map_err(late)?;
    let response = response.map_err(|it| it.on_member(selection.scope().member_name(member)))?;
    Ok(Upstream {
        events: ValueReader::new(response.into_plain_body()),
        lifetime: Duration::from_secs(seconds) + MAX_BACKOFF,
    })
}

pub(super) struct Follower {
    pub(super) hub: Arc<Hub>,
    pub(super) member: usize,
    pub(super) columns: Columns,
    /// Whether a client gave the position, and nothing has yet shown that the member still has
    /// its history from there.
    pub(super) on_trust: bool,
}

/// What a follower does next.
enum Next {
    Read(Box<Upstream>),
    Reopen,
    Verify,
    List,
}

#[derive(Deserialize)]
struct WireEvent<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// The parts of a Table that an event is made from.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Envelope<'a> {
    column_definitions: Value,
    #[serde(borrow)]
    rows: Option<Vec<&'a RawValue>>,
}

impl Follower {
    /// Runs until the hub ends or the task is dropped.
    pub(super) async fn run(mut self, first: Option<Upstream>) {
        let mut next = first.map_or(Next::List, |upstream| Next::Read(Box::new(upstream)));
        let (mut pause, mut broken_at) = (MIN_BACKOFF, None);
        if matches!(next, Next::List) {
            sleep(POLL_INTERVAL).await;
        }
        while !self.hub.has_ended() {
            let (began, was_reading) = (Instant::now(), matches!(next, Next::Read(_)));
            let before = self.hub.position(self.member).0;
            let outcome = self.take(next).await;
            let moved = self.hub.position(self.member).0 != before;
            if was_reading && (moved || began.elapsed() > STEADY) {
                pause = MIN_BACKOFF;
            }
            let wait = match &outcome {
                Ok(_) if !was_reading => Duration::ZERO,
                Err(error) if self.costs_nothing(error) => POLL_INTERVAL,
                // Each refusal is a line in the member's audit log.
                Err(error) if error.code() == StatusCode::FORBIDDEN => MAX_BACKOFF,
                // A member that ends every watch at once must not be asked in a tight loop.
                _ => {
                    let longer = MAX_BACKOFF.min(pause * 2);
                    let asked = outcome.as_ref().err().map(retry_after).unwrap_or_default();
                    std::mem::replace(&mut pause, longer).max(asked)
                }
            };
            next = outcome.unwrap_or_else(|error| self.after(&error, was_reading, &mut broken_at));
            sleep(wait).await;
        }
    }

    async fn take(&mut self, step: Next) -> Result<Next, ApiError> {
        let (hub, member) = (self.hub.clone(), self.member);
        let (position, fingerprint) = hub.position(member);
        match (step, position.version()) {
            (Next::Read(upstream), _) => {
                let late = |_| ApiError::broken_reply("it did not end in time");
                let next = timeout(upstream.lifetime, self.read(upstream.events)).await;
                hub.flush(member);
                let next = next.map_err(late)??;
                self.on_trust = false;
                Ok(next)
            }
            (Next::Reopen, Some(version)) => {
                let upstream = open(&hub.selection, member, version).await?;
                Ok(Next::Read(Box::new(upstream)))
            }
            (Next::Verify, Some(version)) => {
                let start = Start::Exactly(version.clone());
                match hub.selection.fingerprint(member, &start).await {
                    Ok((_, then)) if then == fingerprint => {
                        let upstream = open(&hub.selection, member, version).await?;
                        hub.regain(member, version.clone(), None);
                        Ok(Next::Read(Box::new(upstream)))
                    }
                    Err(error) if error.fault().is_some() => Err(error),
                    _ => Ok(Next::List),
                }
            }
            _ => self.list().await,
        }
    }

    /// Lists the member anew. The hub gets the list only if the caller may also watch, or it
    /// would never be kept current.
    async fn list(&mut self) -> Result<Next, ApiError> {
        let (selection, member) = (&self.hub.selection, self.member);
        if self.lacks_resource() {
            return Err(ApiError::not_found("the resource is no longer served"));
        }
        let now = selection.snapshot(member, &Start::Latest).await?;
        let upstream = open(selection, member, &now.version).await?;
        self.hub.regain(member, now.version, Some(now.items));
        (self.columns, self.on_trust) = (now.columns, false);
        Ok(Next::Read(Box::new(upstream)))
    }

    /// Tells the hub what a failure means, and says how to go on.
    fn after(&self, error: &ApiError, was_reading: bool, broken_at: &mut Option<u64>) -> Next {
        let (hub, member) = (&self.hub, self.member);
        let name = hub.selection.scope().member_name(member);
        tracing::debug!(member = name, "an upstream watch failed: {error}");
        if is_unconvertible(error) || is_over_budget(error) {
            hub.end(error.clone());
            return Next::List;
        }
        if error.code() == StatusCode::GONE {
            if self.on_trust && was_reading {
                hub.end(error.clone().on_member(name));
            }
            return Next::List;
        }
        if let Some(Absence::Forbidden | Absence::Unserved) = Absence::of(error) {
            hub.refuse(member, error);
            return Next::List;
        }
        // One broken connection is no outage; failing to make another is.
        if !was_reading {
            hub.lose(member);
            return Next::Verify;
        }
        // Breaking twice at one place suggests an event that cannot be read. A list gets past it.
        let position = hub.position(member).0.number();
        match std::mem::replace(broken_at, position) == position {
            true => Next::List,
            false => Next::Verify,
        }
    }

    fn lacks_resource(&self) -> bool {
        let selection = &self.hub.selection;
        selection.scope().members[self.member].lacks(&selection.view.origin.target)
    }

    fn costs_nothing(&self, error: &ApiError) -> bool {
        let member = &self.hub.selection.scope().members[self.member];
        !member.is_up() || (error.is_not_found() && self.lacks_resource())
    }

    async fn read(&mut self, mut events: ValueReader) -> Result<Next, ApiError> {
        let (hub, member) = (self.hub.clone(), self.member);
        let (mut is_open, mut tick) = (true, Instant::now());
        loop {
            let queued = hub.queued(member);
            if hub.has_ended() || (!is_open && queued == 0) {
                return Ok(Next::Reopen);
            }
            tokio::select! {
                () = hub.rechecks[member].notified() => return Ok(Next::Verify),
                () = sleep_until(tick.into()), if queued > 0 => {
                    hub.sequence(None);
                    tick = Instant::now() + TICK;
                }
                bytes = events.next(), if is_open && queued < MAX_QUEUED => match bytes? {
                    Some(bytes) => self.take_event(&bytes).await?,
                    None => is_open = false,
                },
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn take_event(&mut self, bytes: &[u8]) -> Result<(), ApiError> {
        let event: WireEvent = decode(bytes)?;
        let object = event.object.get().as_bytes();
        match event.kind {
            "ADDED" => self.changed(object, Write::Create).await?,
            "MODIFIED" => self.changed(object, Write::Change).await?,
            "DELETED" => self.changed(object, Write::Delete).await?,
            "BOOKMARK" => self.bookmarked(&decode(object)?),
            "ERROR" => {
                let name = self.hub.selection.scope().member_name(self.member);
                return Err(ApiError::from_status(&decode(object)?).on_member(name));
            }
            _ => return Err(ApiError::broken_reply("an event is of no known type")),
        }
        self.on_trust = false;
        Ok(())
    }

    async fn changed(&mut self, object: &[u8], write: Write) -> Result<(), ApiError> {
        let selection = &self.hub.selection;
        let table: Envelope = match selection.plan.form.is_table() {
            true => decode(object)?,
            false => Envelope::default(),
        };
        if let Some(columns) = table::columns_of(&table.column_definitions) {
            self.columns = columns;
        }
        let read = |bytes: &[u8], columns| {
            Item::read(
                &selection.view,
                self.member,
                Bytes::copy_from_slice(bytes),
                columns,
            )
        };
        let copies: Result<Vec<_>, ApiError> = match &table.rows {
            Some(rows) => rows
                .iter()
                .map(|row| read(row.get().as_bytes(), Some(&self.columns)))
                .collect(),
            None => read(object, None).map(|copy| vec![copy]),
        };
        for mut item in selection.admit(self.member, copies?, Depth::Shown).await? {
            self.hub.keep(&mut item)?;
            self.hub.sequence(Some(self.arrival(item, write)?));
        }
        Ok(())
    }

    /// Works out whether other members will report the same write, and which ones. It also notes
    /// how a deleted copy ended, before the others are shown without it.
    fn arrival(&self, item: Item, write: Write) -> Result<Arrival, ApiError> {
        let view = &self.hub.selection.view;
        let is_report = || {
            let earlier = self.hub.latest(self.member, &item.key);
            write == Write::Change && earlier.is_some_and(|it| item.only_reports_on(&it))
        };
        let is_repeated = !item.local && item.is_managed(view.kind()) && !is_report();
        let mut bound = Vec::new();
        if is_repeated && write != Write::Change {
            let fields = [&merge::IDENTITY_FIELDS[..], &merge::STATUS_FIELDS].concat();
            let (object, _) = raw_fields::open(&item.object, &fields)?;
            match write {
                Write::Create => bound = view.bound(&object),
                _ => view.note_deleted(self.member, &object),
            }
        }
        Ok(Arrival {
            event: Event {
                item: Arc::new(item),
                deleted: write == Write::Delete,
            },
            write: is_repeated.then_some(write),
            bound,
            at: Instant::now(),
        })
    }

    fn bookmarked(&mut self, object: &Value) {
        // The columns come with a watch's first event, whatever its type.
        if let Some(columns) = table::columns_of(&object["columnDefinitions"]) {
            self.columns = columns;
        }
        let version = crate::api::object::meta(object, "resourceVersion");
        if let Some(version) = version.filter(|it| it.len() <= MAX_VERSION_LENGTH) {
            self.hub.advance(self.member, version);
        }
    }
}
