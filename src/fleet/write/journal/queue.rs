//! Gives each member the writes that wait for it, in the order that [`order`] requires.
//!
//! Every replica does this, and the lock on each object keeps them apart. An entry that cannot be
//! replayed is held, so that it blocks no other.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use tracing::Instrument;

use super::live::forget_held;
use super::replay::{self, Verdict};
use super::{order, rebalance};
use crate::fleet::binding::MemberId;
use crate::fleet::scope::Scope;
use crate::fleet::write::errors::retry_after;
use crate::journal::{DeliveryState, Entry, JournalError, ObjectLock};

/// Other replicas' entries, and members that return, are noticed by looking this often.
const POLL: Duration = Duration::from_secs(1);
/// An entry that is still being sent after this long may have lost its sender.
const SENDING_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a member that is up may fail one write, while the rest of its queue waits.
const FAILING_TIMEOUT: Duration = Duration::from_secs(20);
/// The same while an earlier object of the name, such as a namespace, is being deleted.
const TERMINATING_TIMEOUT: Duration = Duration::from_secs(90);
/// The number of writes that are replayed on one member at the same time.
const MAX_PARALLEL_REPLAYS: usize = 32;

/// Runs until the scope, which must have every member, is dropped.
pub(crate) async fn replay_forever(scope: Weak<Scope>) {
    let mut drains: HashMap<(MemberId, Option<String>), JoinHandle<()>> = HashMap::new();
    let mut rebalances: HashMap<String, JoinHandle<()>> = HashMap::new();
    let mut limits: HashMap<MemberId, Arc<Semaphore>> = HashMap::new();
    while let Some(scope) = scope.upgrade() {
        drains.retain(|_, drain| !drain.is_finished());
        // A journal that cannot be reached is reported by the writes that it concerns.
        let entries = scope.journal.poll().await.unwrap_or_default();
        rebalances.retain(|_, task| !task.is_finished());
        for entry in entries.iter().filter(|entry| entry.is_deferred()) {
            let start = || tokio::spawn(rebalance::follow(Arc::downgrade(&scope), entry.clone()));
            rebalances.entry(entry.id.clone()).or_insert_with(start);
        }
        let is_due = |member: &MemberId| {
            entries
                .iter()
                .any(|entry| entry.is_due_on(scope.member_name(*member)))
        };
        for member in scope
            .everyone()
            .filter(|it| is_due(it) && scope.members[*it].is_up())
        {
            let name = scope.member_name(member);
            let undelivered = entries.iter().filter(|entry| entry.is_due_on(name));
            let is_ready = |entry: &Entry| {
                entry.deliveries.get(name) == Some(&DeliveryState::Waiting)
                    || entry.age() > SENDING_TIMEOUT
            };
            let limit = limits
                .entry(member)
                .or_insert_with(|| Arc::new(Semaphore::new(MAX_PARALLEL_REPLAYS)));
            for (namespace, queue) in order::queues(undelivered, is_ready) {
                let start =
                    || tokio::spawn(drain(Arc::downgrade(&scope), member, queue, limit.clone()));
                drains.entry((member, namespace)).or_insert_with(start);
            }
        }
        let journal = scope.journal.clone();
        drop(scope);
        let _ = timeout(POLL, journal.replay_called_for()).await;
    }
}

/// What became of one attempt to replay an entry.
enum Progress {
    /// The entry is settled or held.
    Done,
    RetryAfter(Duration),
    /// The member refused the write while an earlier one waited, which may be what it lacks.
    RetryAfterEarlierWrites,
}

async fn drain(
    scope: Weak<Scope>,
    member: MemberId,
    queue: Vec<Arc<Entry>>,
    limit: Arc<Semaphore>,
) {
    for entry in queue {
        let (mut failing_since, mut awaits_earlier) = (Instant::now(), false);
        loop {
            let Some(scope) = scope
                .upgrade()
                .filter(|scope| scope.members[member].is_up())
            else {
                return;
            };
            let name = scope.member_name(member);
            if awaits_earlier && has_earlier(&scope, member, &entry) {
                sleep(POLL / 10).await;
                failing_since = Instant::now();
                continue;
            }
            let permit = limit.acquire().await;
            let span = tracing::debug_span!("replay", member = name, write = %entry);
            let progress = advance(&scope, member, &entry, &mut failing_since)
                .instrument(span)
                .await;
            drop(permit);
            match progress {
                Ok(Progress::Done) => break,
                Ok(Progress::RetryAfter(pause)) => sleep(pause).await,
                Ok(Progress::RetryAfterEarlierWrites) => {
                    awaits_earlier = true;
                    sleep(POLL / 10).await;
                }
                Err(error) => {
                    tracing::warn!(%error, member = name, "cannot replay for now");
                    return sleep(2 * POLL).await;
                }
            }
        }
    }
}

fn has_earlier(scope: &Scope, member: MemberId, entry: &Entry) -> bool {
    let index = scope.journal.pending_index();
    index
        .borrow()
        .has_waiting_before(scope.member_name(member), entry)
}

/// Replays `goal`, after the earlier writes to its object that the member still lacks.
async fn advance(
    scope: &Scope,
    member: MemberId,
    goal: &Entry,
    failing_since: &mut Instant,
) -> Result<Progress, JournalError> {
    let lock = scope.journal.lock_to_settle(goal).await?;
    // Its sender, or another replica, may have finished it meanwhile.
    let is_due =
        |entry: &&Arc<Entry>| entry.is_due_on(scope.member_name(member)) && entry.id <= goal.id;
    for entry in lock.own_entries().filter(is_due) {
        match settle(scope, &lock, entry, member, failing_since).await? {
            Progress::Done => {}
            unfinished => return Ok(unfinished),
        }
    }
    Ok(Progress::Done)
}

async fn settle(
    scope: &Scope,
    lock: &ObjectLock<'_>,
    entry: &Entry,
    member: MemberId,
    failing_since: &mut Instant,
) -> Result<Progress, JournalError> {
    let (name, had_earlier) = (scope.member_name(member), has_earlier(scope, member, entry));
    let held = match Box::pin(replay::run(scope, lock, entry, member)).await? {
        Verdict::Settled => None,
        Verdict::Held(why) => Some(why),
        Verdict::Refused(_) | Verdict::Blocked if had_earlier => {
            return Ok(Progress::RetryAfterEarlierWrites);
        }
        Verdict::Refused(error) => Some(format!("the member refused it: {}", error.message())),
        Verdict::Blocked if failing_since.elapsed() < TERMINATING_TIMEOUT => {
            return Ok(Progress::RetryAfter(POLL));
        }
        Verdict::Blocked => {
            Some("an earlier object of that name is still being deleted".to_owned())
        }
        // A member that is away or busy says nothing against this write.
        Verdict::Failed(error) if error.fault().is_some() || retry_after(&error).is_some() => {
            *failing_since = Instant::now();
            let pause = retry_after(&error).map_or(POLL, |it| Duration::from_secs(it.min(60)));
            return Ok(Progress::RetryAfter(pause));
        }
        Verdict::Failed(_) if failing_since.elapsed() < FAILING_TIMEOUT => {
            return Ok(Progress::RetryAfter(POLL));
        }
        Verdict::Failed(error) => Some(format!("the member keeps failing it: {}", error.message())),
    };
    match held {
        Some(_) => {
            tracing::warn!(member = name, write = %entry, "a write is held; see `kubemeld status`")
        }
        None if entry.verb == "delete" => forget_held(lock, &entry.target, &[name]).await,
        None => tracing::debug!("replayed the write"),
    }
    lock.settle(entry, name, held.map(DeliveryState::Held))
        .await?;
    Ok(Progress::Done)
}
