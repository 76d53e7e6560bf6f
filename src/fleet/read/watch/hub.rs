//! What all watches of one caller and query share: the store, its history, and one upstream watch
//! on each member.
//!
//! Followers write here and feeds read. The lock is never held across an await, and a feed holds it
//! only to copy pointers.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::encode::Encoder;
use super::history::{Frame, History};
use super::lines::Lines;
use super::resume::{Occasion, ResumePoints};
use super::sequence::{Arrival, Sequencer};
use super::store::{Cause, Change, Entry, Event, Store};
use crate::api::{ApiError, compute, memory};
use crate::fleet::object::view::Pending;
use crate::fleet::read::cursor::{Cursor, Position};
use crate::fleet::read::item::Item;
use crate::fleet::read::render::Renderer;
use crate::fleet::read::selection::Selection;
use crate::fleet::read::snapshot::FirstPages;

/// Bytes that a feed takes at once.
const BATCH: usize = 64 << 10;

pub(super) struct Hub {
    pub(super) selection: Arc<Selection>,
    pub(super) encoder: Encoder,
    pub(super) resume_points: Arc<ResumePoints>,
    /// For each member, tells its follower to open its watch anew.
    pub(super) rechecks: Vec<Notify>,
    state: Mutex<State>,
    changed: watch::Sender<()>,
}

struct State {
    store: Store,
    sequencer: Sequencer,
    history: History,
    resume_points: Arc<ResumePoints>,
    /// For each member, the versions that [`Hub::vouch`] has skipped.
    vouched: Vec<std::ops::Range<u64>>,
    /// Why the hub has ended. A 404 means that the resource is gone.
    ended: Option<ApiError>,
}

/// Where a new watch stands in a hub.
pub(super) struct StartingPoint {
    /// The changes that it has missed, for a watch from a cursor.
    pub(super) missed: Vec<Change>,
    /// Whether those come in another order than they did for the hub's other watches.
    pub(super) is_reordered: bool,
    /// The present state, for any other.
    pub(super) entries: Vec<Arc<Entry>>,
    pub(super) cursor: Cursor,
    pub(super) next: u64,
}

pub(super) enum Reading {
    /// Empty if the reader has seen them all.
    Frames(Vec<Arc<Frame>>),
    LeftBehind,
    Ended(ApiError),
}

impl Hub {
    pub(super) fn new(
        selection: Arc<Selection>,
        snapshots: FirstPages,
        resume_points: Arc<ResumePoints>,
    ) -> Result<Self, ApiError> {
        let encoder = Encoder {
            renderer: Renderer::new(&selection, &snapshots),
            namer: selection.namer(),
            membership: selection.membership,
        };
        let members = snapshots.cursor.0.len();
        let memory = memory::reserve(&selection.view.origin.caller, 0)?;
        let size = snapshots
            .pages
            .iter()
            .map(|(_, page)| weight(&page.items))
            .sum();
        let items = snapshots.pages.into_iter().flat_map(|(_, page)| page.items);
        let mut state = State {
            vouched: vec![0..0; members],
            sequencer: Sequencer::new(members),
            resume_points: resume_points.clone(),
            history: History::new(snapshots.cursor.clone(), memory),
            store: compute::run(size, || Store::new(snapshots.cursor, items)),
            ended: None,
        };
        state.store.set_pending(selection.view.pending(None));
        Ok(Self {
            selection,
            encoder,
            resume_points,
            rechecks: (0..members).map(|_| Notify::new()).collect(),
            state: Mutex::new(state),
            changed: watch::Sender::new(()),
        })
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// A member's position, and the fingerprint of its copies there.
    pub(super) fn position(&self, member: usize) -> (Position, u64) {
        let store = &self.state.lock().store;
        (store.cursor().0[member].clone(), store.fingerprint(member))
    }

    /// The last state of a copy that has been read.
    pub(super) fn latest(&self, member: usize, key: &str) -> Option<Arc<Item>> {
        let state = self.state.lock();
        let queued = state.sequencer.latest(member, key).map(|event| &event.item);
        queued.or_else(|| state.store.copy(key, member)).cloned()
    }

    /// How many of a member's events wait for other members'.
    pub(super) fn queued(&self, member: usize) -> usize {
        self.state.lock().sequencer.queued(member)
    }

    /// Takes an event, if one has arrived, and applies all that need not wait any longer.
    pub(super) fn sequence(&self, arrival: Option<Arrival>) {
        let mut state = self.state.lock();
        if state.ended.is_some() {
            return;
        }
        let (end, now) = (state.history.end(), Instant::now());
        arrival.into_iter().for_each(|it| state.sequencer.push(it));
        let mut run = || {
            let state = &mut *state;
            while let Some(events) = state.sequencer.next(&state.store, now) {
                self.apply(state, events)?;
            }
            Ok(())
        };
        state.ended = run().err();
        let has_changed = state.history.end() > end || state.ended.is_some();
        drop(state);
        if has_changed {
            self.changed.send_replace(());
        }
    }

    /// Applies all of a member's events that still wait.
    pub(super) fn flush(&self, member: usize) {
        self.update(|state| {
            while let Some(event) = state.sequencer.pop(member) {
                self.apply(state, vec![event])?;
            }
            Ok(())
        });
    }

    fn apply(&self, state: &mut State, events: Vec<Event>) -> Result<(), ApiError> {
        let mut before = Vec::new();
        for Event { item, .. } in &events {
            let version = item.version.parse().unwrap_or_default();
            if state.vouched[item.member].contains(&version) {
                return Err(ApiError::expired(
                    "too old resource version: the watch ran ahead of a member",
                ));
            }
            let replaced = state.store.copy(&item.key, item.member).cloned();
            before.push((state.store.cursor().0[item.member].clone(), replaced));
        }
        let lines = self.encoder.changes(&[state.store.apply(&events)])?;
        let (positions, replaced): (Vec<_>, Vec<_>) = before.into_iter().unzip();
        let cursor = state.store.cursor();
        let mut moves = events.iter().zip(positions);
        // An event that does not move the cursor cannot be found again by one.
        match moves.all(|(event, before)| cursor.0[event.item.member] != before) {
            true => state.step(lines, events.into_iter().zip(replaced).collect()),
            false => state.leap(lines),
        }
        Ok(())
    }

    /// Makes an item count against the memory budget, giving up history if there is no room.
    pub(super) fn keep(&self, item: &mut Item) -> Result<(), ApiError> {
        loop {
            let kept = item.keep(&self.selection.view.origin.caller);
            if kept.is_ok() || !self.state.lock().history.shed() {
                return kept;
            }
        }
    }

    /// Takes a member's bookmark, unless earlier events of that member still wait.
    pub(super) fn advance(&self, member: usize, version: &str) {
        self.update(|state| {
            if state.sequencer.queued(member) == 0 {
                state.store.advance(member, version);
                state.step(Lines::default(), Vec::new());
            }
            Ok(())
        });
    }

    /// Has the member decide again whether the caller may watch, if its watch is open.
    pub(super) fn recheck(&self, member: usize) {
        if self.state.lock().store.is_followed(member) {
            self.rechecks[member].notify_one();
        }
    }

    /// Whether the hub has reached `version` of a member, where a list found this `fingerprint`.
    ///
    /// A quiet watch says nothing of how far it has come, so equal fingerprints are taken to mean
    /// that nothing lies between. That is wrong only if an object came and went in between, and
    /// its events, when they arrive, end the hub.
    pub(super) fn vouch(&self, member: usize, version: u64, fingerprint: u64) -> bool {
        let state = &mut *self.state.lock();
        let Some(reached) = state.store.cursor().0[member].number() else {
            return false;
        };
        if reached < version
            && state.store.fingerprint(member) == fingerprint
            && !state.store.is_down(member)
            && state.sequencer.queued(member) == 0
        {
            let vouched = &mut state.vouched[member];
            let from = if vouched.end > reached {
                vouched.start
            } else {
                reached + 1
            };
            *vouched = from..version.saturating_add(1);
            state.store.advance(member, &version.to_string());
            state.step(Lines::default(), Vec::new());
            return true;
        }
        reached >= version
    }

    /// Marks a member as down.
    pub(super) fn lose(&self, member: usize) {
        self.update(|state| {
            if !state.store.is_down(member) && state.store.cursor().0[member] != Position::Excused {
                state.store.lose(member);
                // Replayed now, earlier events would be shown without the member.
                state.history.rebase(state.store.cursor().clone());
            }
            Ok(())
        });
    }

    /// The member is heard again at `version`, with these `items` if it had to be listed anew.
    pub(super) fn regain(&self, member: usize, version: Arc<str>, items: Option<Vec<Item>>) {
        self.update(|state| {
            if items.is_some() || state.store.is_down(member) {
                state.vouched[member] = 0..0;
                let catch_up = || {
                    self.encoder
                        .changes(&state.store.regain(member, version, items))
                };
                let lines = compute::run(compute::LONG, catch_up)?;
                state.leap(lines);
            }
            Ok(())
        });
    }

    pub(super) fn is_down(&self, member: usize) -> bool {
        self.state.lock().store.is_down(member)
    }

    pub(super) fn pending(&self) -> Arc<Pending> {
        self.state.lock().store.pending().clone()
    }

    pub(super) fn set_pending(&self, pending: Pending) {
        if *self.pending() == pending {
            return;
        }
        self.update(|state| {
            let lines = self
                .encoder
                .changes(&state.store.set_pending(Arc::new(pending)))?;
            if !lines.bytes.is_empty() {
                state.leap(lines);
            }
            Ok(())
        });
    }

    /// The member no longer serves the resource, or no longer allows the caller. Its objects may
    /// well exist, so rather than send `DELETED` for them the hub ends. Its clients learn of a
    /// missing resource when they reconnect, as from an API server, and otherwise list again.
    pub(super) fn refuse(&self, member: usize, error: &ApiError) {
        self.update(|state| {
            let positions = &state.store.cursor().0;
            if positions[member] == Position::Excused {
                return Ok(());
            }
            let others = positions
                .iter()
                .filter(|it| **it != Position::Excused)
                .count()
                > 1;
            if state.store.fingerprint(member) != 0 || !others {
                let name = self.selection.scope().member_name(member);
                return Err(match error.is_not_found() {
                    true => error.clone(),
                    false => ApiError::expired(error.message()).on_member(name),
                });
            }
            let changes = state.store.excuse(member);
            state.leap(self.encoder.changes(&changes)?);
            Ok(())
        });
    }

    pub(super) fn end(&self, error: ApiError) {
        self.update(|_| Err(error));
    }

    /// Changes the state and wakes the feeds. An error from `change` ends
    /// every watch of this hub with it.
    fn update(&self, change: impl FnOnce(&mut State) -> Result<(), ApiError>) {
        let mut state = self.state.lock();
        if state.ended.is_none() {
            state.ended = change(&mut state).err();
        }
        drop(state);
        self.changed.send_replace(());
    }

    pub(super) fn has_ended(&self) -> bool {
        self.state.lock().ended.is_some()
    }

    /// Where a client at `cursor` stands, if the hub can take it on from there exactly. With
    /// `afresh` the client holds nothing, and needs a state at least as new as the cursor.
    pub(super) fn stand(&self, cursor: &Cursor, afresh: bool) -> Option<StartingPoint> {
        let state = self.state.lock();
        let (store, own) = (&state.store, state.store.cursor());
        let fits = |member: usize| match (&cursor.0[member], &own.0[member]) {
            (Position::At(_), _) if afresh && store.is_down(member) => false,
            (Position::At(_), Position::At(_)) if afresh => true,
            (theirs @ Position::At(_), ours @ (Position::At(_) | Position::Stale(_))) => {
                theirs == ours || (theirs.number().is_some() && ours.number().is_some())
            }
            (theirs, ours) => theirs == ours,
        };
        if state.ended.is_some() || !(0..own.0.len()).all(fits) || own.behind(cursor).is_some() {
            return None;
        }
        let mut stand = state.present(afresh);
        if !afresh {
            stand.missed = store.replay(&state.history.missed(cursor)?);
            stand.is_reordered = state.history.is_reordered_for(cursor);
        }
        Some(stand)
    }

    /// Where the watch stands that the hub was made for.
    pub(super) fn first_stand(&self, afresh: bool) -> StartingPoint {
        self.state.lock().present(afresh)
    }

    pub(super) fn read(&self, next: u64) -> Reading {
        let state = self.state.lock();
        let Some(frames) = state.history.from(next) else {
            return Reading::LeftBehind;
        };
        let mut bytes = 0;
        let fits = |frame: &&Arc<Frame>| {
            let room = bytes < BATCH;
            bytes += frame.lines.bytes.len();
            room
        };
        let frames: Vec<Arc<Frame>> = frames.take_while(fits).cloned().collect();
        match &state.ended {
            Some(error) if frames.is_empty() => Reading::Ended(error.clone()),
            _ => Reading::Frames(frames),
        }
    }
}

/// What storing `items` costs, as a number of bytes to parse.
fn weight(items: &[Item]) -> usize {
    items.len() * 128
}

impl State {
    fn step(&mut self, lines: Lines, causes: Vec<Cause>) {
        let cursor = self.store.cursor();
        if let Some(version) = lines.version {
            // Losing a copy or catching up can show a version again that is long past.
            let is_new = !causes.is_empty() && causes.iter().all(|(event, _)| !event.deleted);
            let occasion = if is_new {
                Occasion::Write
            } else {
                Occasion::Other
            };
            self.resume_points.record(version, cursor, occasion);
        }
        // No cursor says where a client stands in the middle of a step.
        self.resume_points.refuse(&lines.earlier_versions);
        self.history.push(Frame::new(lines, cursor.clone(), causes));
    }

    /// Adds a step that cannot be replayed.
    fn leap(&mut self, lines: Lines) {
        self.step(lines, Vec::new());
        self.history.rebase(self.store.cursor().clone());
    }

    fn present(&self, with_entries: bool) -> StartingPoint {
        StartingPoint {
            missed: Vec::new(),
            is_reordered: false,
            entries: if with_entries {
                self.store.entries()
            } else {
                Vec::new()
            },
            cursor: self.store.cursor().clone(),
            next: self.history.end(),
        }
    }
}
