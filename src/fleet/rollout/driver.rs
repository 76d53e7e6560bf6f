//! Takes each rollout of a scope through its gates.
//!
//! Every replica does this and keeps its own clock for the soaks. The lock on each object keeps them apart.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, timeout};

use super::board::Board;
use super::gate::{self, Soaks};
use super::report::{Cause, Wait};
use super::{advance, evidence};
use crate::fleet::scope::Scope;
use crate::fleet::write::staging::waiting::WaitingWrite;
use crate::journal::{Entry, JournalError, Role, Rollout};

/// A gate opens only after no write has joined for this long, so that one `kubectl apply` or
/// `helm upgrade` travels whole.
const QUIET: Duration = Duration::from_secs(2);
/// A rollout is judged less often the longer nothing happens to it.
const MIN_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// The number of objects that are judged at the same time.
const MAX_PARALLEL_READS: usize = 8;

/// Runs until it is dropped.
pub(super) async fn run(scope: Arc<Scope>, board: Arc<Board>) {
    let (mut index, mut tasks) = (scope.journal.pending_index(), JoinSet::new());
    let mut drivers: HashMap<(String, String), AbortHandle> = HashMap::new();
    loop {
        while tasks.try_join_next().is_some() {}
        drivers.retain(|_, task| !task.is_finished());
        let entries = index.borrow_and_update().staged();
        for rollout in scope.rollouts_among(&entries) {
            let start = || tasks.spawn(drive(scope.clone(), board.clone(), rollout.key()));
            drivers.entry(rollout.key()).or_insert_with(start);
        }
        if entries.is_empty() {
            let _ = index.changed().await;
            continue;
        }
        if !own_leftovers(&scope, &entries).is_empty()
            && let Err(error) = clear_leftovers(&scope).await
        {
            tracing::debug!(%error, "the entries of a rollout that has ended stay for now");
        }
        sleep(MIN_PAUSE).await;
    }
}

fn own_leftovers(scope: &Scope, entries: &[Arc<Entry>]) -> Vec<Arc<Entry>> {
    let mut leftovers = Rollout::leftovers(entries);
    leftovers.retain(|entry| entry.staging.iter().any(|it| scope.drives(&it.scope)));
    leftovers
}

async fn clear_leftovers(scope: &Scope) -> Result<(), JournalError> {
    for entry in own_leftovers(scope, &scope.journal.survey().await?) {
        let leave = |entry: &mut Entry| {
            if !entry.is_staged() {
                entry.staging = None;
            }
        };
        scope.journal.edit(&entry, leave).await?;
    }
    Ok(())
}

/// Drives one rollout to its end.
async fn drive(scope: Arc<Scope>, board: Arc<Board>, key: (String, String)) {
    let mut index = scope.journal.pending_index();
    let find = |entries: Vec<Arc<Entry>>| Rollout::find(&entries, &key);
    let (mut revision, mut moved) = (Revision::new(String::new()), Instant::now());
    loop {
        let Some(rollout) = find(index.borrow().staged()) else {
            return board.remove(&key);
        };
        if revision.id != rollout.revision() {
            revision = Revision::new(rollout.revision());
        }
        let started = Instant::now();
        let waits = match rollout.is_aborted() {
            true => Vec::new(),
            false => revision.round(&scope, &rollout).await,
        };
        // Judging a large rollout must not keep the members busy all the time.
        let pause = (moved.elapsed() / 10)
            .clamp(MIN_PAUSE, MAX_PAUSE)
            .max(started.elapsed() * 2);
        let soak_left = waits.iter().filter_map(|it| it.soak_left_seconds).min();
        let pause = soak_left.map_or(pause, |left| pause.min(Duration::from_secs(left)));
        board.post(&rollout, waits);
        sleep(MIN_PAUSE).await;
        let has_moved =
            index.wait_for(|it| find(it.staged()).is_none_or(|now| now.entries != rollout.entries));
        if timeout(pause.saturating_sub(MIN_PAUSE), has_moved)
            .await
            .is_ok()
        {
            moved = Instant::now();
        }
    }
}

/// What this process has observed of one revision of a rollout.
struct Revision {
    id: String,
    seen: Instant,
    soaks: Soaks,
    is_probed: bool,
    /// The entries that `objects` were loaded from.
    loaded: Vec<Arc<Entry>>,
    /// The writes of each object that the gates judge.
    objects: Vec<Vec<WaitingWrite>>,
}

impl Revision {
    fn new(id: String) -> Self {
        Self {
            id,
            seen: Instant::now(),
            soaks: Soaks::default(),
            is_probed: false,
            loaded: Vec::new(),
            objects: Vec::new(),
        }
    }

    /// Delivers what may be delivered now, and gives what the rest waits for.
    async fn round(&mut self, scope: &Arc<Scope>, rollout: &Rollout) -> Vec<Wait> {
        let (gated, approved) = (gate::gated_members(rollout), rollout.approval().members);
        let stage_of = |name: &str| scope.member_named(name).map(|it| scope.stage_of(it));
        let (mut open, mut closed): (Vec<&str>, Vec<&str>) =
            rollout.waiting_members().into_iter().partition(|name| {
                approved.iter().any(|it| it == name)
                    || !gated.contains(name)
                    || stage_of(name).is_none()
            });
        let mut waits = Vec::new();
        if let Some(next) = gated.iter().filter_map(|it| stage_of(it)).min() {
            closed.retain(|name| stage_of(name) == Some(next));
            if !closed.is_empty() {
                let judged = self.judge(scope, rollout, next).await;
                waits = judged
                    .unwrap_or_else(|error| vec![Wait::new(Cause::Writing, error.to_string())]);
            }
            if waits.is_empty() {
                open.append(&mut closed);
            }
        }
        if open.is_empty() {
            return waits;
        }
        // Another replica may have taken a write, or an abort, since the index last heard of it.
        let entries = scope.journal.survey().await.unwrap_or_default();
        let now = Rollout::find(&entries, &rollout.key());
        if !now.is_some_and(|now| now.revision() == self.id && !now.is_aborted()) {
            return Vec::new();
        }
        open.sort_by_key(|name| stage_of(name));
        for stage in open.chunk_by(|one, other| stage_of(one) == stage_of(other)) {
            let left = join_all(
                stage
                    .iter()
                    .map(|name| advance::member(scope, rollout, name)),
            )
            .await;
            for (name, _) in stage
                .iter()
                .zip(&left)
                .filter(|(name, left)| left.is_empty() && gated.contains(name))
            {
                tracing::info!(
                    member = name,
                    revision = self.id,
                    "{rollout} has reached a member"
                );
            }
            waits.extend(left.into_iter().flatten());
        }
        waits
    }

    /// What keeps the gate of the stage `next` shut.
    async fn judge(
        &mut self,
        scope: &Arc<Scope>,
        rollout: &Rollout,
        next: usize,
    ) -> Result<Vec<Wait>, JournalError> {
        if self.seen.elapsed() < QUIET {
            return Ok(vec![Wait::new(
                Cause::Writing,
                "more writes may be on their way",
            )]);
        }
        if !self.is_probed {
            self.is_probed = advance::void_writes(scope, rollout).await;
        }
        if self.loaded != rollout.entries {
            let mut objects = Vec::new();
            for entries in rollout.objects() {
                if entries.iter().any(|it| it.role() == Some(Role::Change)) {
                    objects.push(WaitingWrite::load_all(scope, &entries).await?);
                }
            }
            (self.objects, self.loaded) = (objects, rollout.entries.clone());
        }
        let readings: Vec<_> = self
            .objects
            .iter()
            .map(|it| evidence::against(scope, it, next))
            .collect();
        let against: Vec<(usize, Wait)> = stream::iter(readings)
            .buffered(MAX_PARALLEL_READS)
            .concat()
            .await;
        let is_reached = |member: &usize| {
            gate::changes(rollout).any(|it| it.has_reached(scope.member_name(*member)))
        };
        let mut reached: Vec<usize> = scope
            .everyone()
            .filter(is_reached)
            .map(|it| scope.stage_of(it))
            .collect();
        reached.retain(|stage| *stage < next);
        reached.dedup();
        let soaks = self.soaks.observe(&scope.policy.stages, &reached, &against);
        let waits = against.into_iter().map(|(_, wait)| wait).chain(soaks);
        Ok(waits
            .chain(gate::approval_wait(scope, rollout, next))
            .collect())
    }
}
