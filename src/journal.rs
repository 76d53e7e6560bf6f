//! Writes that not every member has yet.
//!
//! A write with several targets is recorded before it starts and cleared when all have it. What is
//! left finishes the write after a crash, or waits for a member that is down. The journal knows
//! which members lack an entry's write, and not what it does: that is sealed, and `fleet`'s to read.
//!
//! An entry is changed only under the [`ObjectLock`] on its object, which also keeps other requests and
//! other replicas off that object.

mod annotation;
mod entry;
mod error;
mod file;
mod format;
mod informer;
mod lease;
mod local_lock;
mod namespace;
mod pending;
mod rollout;
mod seal;
mod secrets;
mod shared_lock;
mod staging;
mod store;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{Notify, watch};

use crate::member::Member;
pub(crate) use entry::{DeliveryState, Entry, object_key};
pub(crate) use error::JournalError;
pub(crate) use format::TargetV1;
use informer::Observation;
use local_lock::{LocalLock, LocalLocks};
use pending::PendingTracker;
pub(crate) use pending::{Lack, PendingIndex};
pub(crate) use rollout::Rollout;
use seal::Seal;
use shared_lock::SharedLock;
pub(crate) use staging::{Approval, Role, Staging};
use store::Store;

/// One entry's record, before it is compressed: a few times the largest request.
const MAX_RECORD_BYTES: usize = 32 << 20;

pub(crate) enum Backend {
    /// An embedded file in this folder, for one process.
    File(PathBuf),
    /// Secrets in one namespace, for any number of replicas that have the same key.
    Secrets {
        member: Arc<Member>,
        namespace: String,
        key_file: PathBuf,
    },
    /// Nothing outlives the process, and replicas know nothing of each other.
    Memory,
}

pub(crate) struct Settings {
    pub(crate) backend: Backend,
    /// The default is 15 minutes, and a day for Secrets.
    pub(crate) max_replay_age: Option<Duration>,
    /// The default is 20,000, and 2,000 for Secrets.
    pub(crate) max_entries: Option<usize>,
}

pub(crate) struct Journal {
    store: Store,
    locks: LocalLocks,
    max_replay_age: Duration,
    max_entries: usize,
    max_bytes: usize,
    last_sequence: AtomicU64,
    replay: Notify,
    pending_index: PendingTracker,
}

/// The right to write one object, among all replicas, until it is dropped.
pub(crate) struct ObjectLock<'a> {
    journal: &'a Journal,
    /// The journal's entries, oldest first, as they were when the lock was taken.
    entries: Vec<Arc<Entry>>,
    shared: Option<SharedLock<'a>>,
    local: LocalLock<'a>,
    is_undisturbed: bool,
}

/// A write's place before it takes its object's lock. It tells the write afterwards whether what
/// it has read in the meantime still holds.
pub(crate) struct Ticket<'a> {
    journal: &'a Journal,
    local: LocalLock<'a>,
    /// Whether any write was waiting for a member when the ticket was taken.
    had_waiting_writes: bool,
    /// What other replicas had done by then, if that is known.
    observed: Option<Observation>,
    expects_entry: bool,
}

impl Journal {
    /// Fails for a file that cannot be trusted. The member that holds Secrets need not be up.
    pub(crate) async fn open(settings: Settings) -> Result<Self, JournalError> {
        let store = match settings.backend {
            Backend::File(folder) => Store::file(folder).await?,
            Backend::Secrets {
                member,
                namespace,
                key_file,
            } => {
                let seal = Seal::from_file(&key_file)?;
                Store::Secrets(Box::new(secrets::Secrets::new(member, namespace, seal)))
            }
            Backend::Memory => Store::memory(),
        };
        let usual = Self::of(store);
        if !usual.is_shared() {
            usual.survey().await?;
        }
        Ok(Self {
            max_replay_age: settings.max_replay_age.unwrap_or(usual.max_replay_age),
            max_entries: settings.max_entries.unwrap_or(usual.max_entries),
            ..usual
        })
    }

    fn of(store: Store) -> Self {
        let (minutes, max_entries, max_bytes) = match store {
            Store::Local(_) => (15, 20_000, 512 << 20),
            Store::Secrets(_) => (24 * 60, 2_000, 128 << 20),
        };
        Self {
            store,
            locks: LocalLocks::default(),
            max_replay_age: Duration::from_secs(60 * minutes),
            max_entries,
            max_bytes,
            last_sequence: AtomicU64::new(0),
            replay: Notify::new(),
            pending_index: PendingTracker::default(),
        }
    }

    pub(crate) fn is_shared(&self) -> bool {
        matches!(self.store, Store::Secrets(_))
    }

    pub(crate) fn max_replay_age(&self) -> Duration {
        self.max_replay_age
    }

    /// Every entry, oldest first.
    pub(crate) async fn entries(&self) -> Result<Vec<Arc<Entry>>, JournalError> {
        self.store.entries(None).await
    }

    /// Every entry, as [`Self::entries`]. The pending index then also has what other replicas, or an earlier process, have left.
    pub(crate) async fn survey(&self) -> Result<Vec<Arc<Entry>>, JournalError> {
        self.pending_index.take_from(self.entries()).await
    }

    /// As [`Self::survey`], but other replicas' latest changes may be missing, which spares a list.
    pub(crate) async fn poll(&self) -> Result<Vec<Arc<Entry>>, JournalError> {
        let reading = async {
            match self.store.shared().and_then(|it| it.informer.entries()) {
                Some(entries) => Ok(entries),
                None => self.entries().await,
            }
        };
        self.pending_index.take_from(reading).await
    }

    /// An id that comes after `last`. Replicas' clocks differ, so the time alone could put a write
    /// before one that it followed.
    fn next_id(&self, last: Option<&Arc<Entry>>) -> String {
        let now = u64::try_from(Timestamp::now().as_microsecond()).unwrap_or_default();
        let least = now.max(last.map_or(0, |last| last.sequence() + 1));
        self.last_sequence.fetch_max(least, Ordering::Relaxed);
        Entry::new_id(self.last_sequence.fetch_add(1, Ordering::Relaxed))
    }

    pub(crate) fn pending_index(&self) -> watch::Receiver<PendingIndex> {
        self.pending_index.subscribe()
    }

    /// The change that was recorded with an entry, which never changes and so needs no lock.
    pub(crate) async fn work(&self, entry: &Entry) -> Result<Vec<u8>, JournalError> {
        self.store.work(entry).await
    }

    /// Has the next look for entries to replay taken at once.
    pub(crate) fn call_for_replay(&self) {
        self.replay.notify_one();
    }

    pub(crate) async fn replay_called_for(&self) {
        self.replay.notified().await;
    }

    /// A line for each member that is owed writes and for each rollout, for the start and the exit of the process.
    pub(crate) async fn summary(&self) -> Result<Vec<String>, JournalError> {
        let entries = self.entries().await?;
        let mut counts: BTreeMap<&str, (usize, usize)> = BTreeMap::new();
        let deliveries = entries.iter().flat_map(|entry| &entry.deliveries);
        for (member, state) in deliveries.filter(|(_, it)| **it != DeliveryState::Staged) {
            let (pending, held) = counts.entry(member).or_default();
            *(if matches!(state, DeliveryState::Held(_)) {
                held
            } else {
                pending
            }) += 1;
        }
        let line = |(member, (pending, held))| {
            format!(
                "Writes for member {member}: {pending} pending, {held} held. See `kubemeld status`."
            )
        };
        let rollouts = Rollout::all(&entries).into_iter().map(|rollout| {
            format!(
                "A rollout waits: {rollout} has yet to reach {}. It goes on only while `kubemeld serve` runs. See `kubemeld rollout status`.",
                rollout.waiting_members().join(", ")
            )
        });
        Ok(counts.into_iter().map(line).chain(rollouts).collect())
    }

    /// Begins to observe the object that [`object_key`] names.
    pub(crate) fn ticket(&self, object: String) -> Ticket<'_> {
        let informer = self.store.shared().map(|secrets| &secrets.informer);
        Ticket {
            journal: self,
            observed: informer.and_then(|it| it.observe(&lease::name(&object))),
            expects_entry: false,
            local: self.locks.observe(object),
            had_waiting_writes: self.pending_index().borrow().has_waiting(),
        }
    }

    /// Waits until nobody else writes an entry's object. The lock sees only that object's entries,
    /// which is enough to settle them.
    pub(crate) async fn lock_to_settle(
        &self,
        entry: &Entry,
    ) -> Result<ObjectLock<'_>, JournalError> {
        self.ticket(entry.object()).lock_seeing(false).await
    }

    /// Gives up an entry's write to one member, because a person has settled it.
    pub(crate) async fn dismiss(&self, entry: &Entry, member: &str) -> Result<(), JournalError> {
        self.edit(entry, |entry| drop(entry.deliveries.shift_remove(member)))
            .await
    }

    /// Edits an entry as it is under its object's lock, unless it has been cleared by then.
    pub(crate) async fn edit(
        &self,
        entry: &Entry,
        edit: impl FnOnce(&mut Entry),
    ) -> Result<(), JournalError> {
        let lock = self.lock_to_settle(entry).await?;
        let Some(current) = lock.own_entries().find(|current| current.id == entry.id) else {
            return Ok(());
        };
        let mut current = Entry::clone(current);
        edit(&mut current);
        lock.revise(&current).await
    }
}

impl<'a> Ticket<'a> {
    pub(crate) fn object(&self) -> &str {
        &self.local.object
    }

    /// Whether no other write through kubemeld can have touched the object, or what it depends on,
    /// since the ticket was taken. Other replicas' writes are known only under the lock, so with
    /// them it is false.
    pub(crate) fn is_undisturbed(&self) -> bool {
        !self.journal.is_shared() && !self.had_waiting_writes && !self.local.was_held_by_another()
    }

    /// Says that the write will probably record an entry, which can then be prepared beside the lock.
    pub(crate) fn expect_entry(&mut self) {
        self.expects_entry = true;
    }

    /// Waits for this process's earlier writes to the object. Unlike [`Self::lock`], this can be
    /// cancelled without leaving a lease behind.
    pub(crate) async fn wait_for_turn(&mut self) {
        self.local.acquire().await;
    }

    /// Waits until nobody else writes the object, in any replica.
    pub(crate) async fn lock(self) -> Result<ObjectLock<'a>, JournalError> {
        self.lock_seeing(true).await
    }

    /// Waits only for this process's other writes, for a write that needs no entry.
    pub(crate) async fn lock_locally(mut self) -> ObjectLock<'a> {
        self.local.acquire().await;
        ObjectLock {
            journal: self.journal,
            entries: Vec::new(),
            shared: None,
            is_undisturbed: !self.local.was_held_by_another(),
            local: self.local,
        }
    }

    async fn lock_seeing(mut self, all: bool) -> Result<ObjectLock<'a>, JournalError> {
        self.local.acquire().await;
        let (journal, object) = (self.journal, self.local.object.as_str());
        let only = (!all).then_some(object);
        let (mut shared, mut is_undisturbed) = (None, self.is_undisturbed());
        let entries = match journal.store.shared() {
            None => journal.store.entries(only).await?,
            Some(secrets) => {
                let expected = self
                    .expects_entry
                    .then(|| journal.next_id(secrets.informer.last_entry().as_ref()));
                let reading = async {
                    let lock = shared.insert(SharedLock::take(secrets, object, expected).await?);
                    let watched = lock.entries().await;
                    is_undisturbed = watched.is_some()
                        && !self.local.was_held_by_another()
                        && self.observed.is_some()
                        && self.observed == secrets.informer.observe(&lock.lease.name);
                    let Some(mut entries) = watched else {
                        return secrets.entries(only).await;
                    };
                    entries.retain(|entry| all || entry.object() == object);
                    Ok(entries)
                };
                match all {
                    // The write reads copies by the index, which must have what other replicas have staged.
                    true => journal.pending_index.take_from(reading).await?,
                    false => reading.await?,
                }
            }
        };
        Ok(ObjectLock {
            journal,
            entries,
            shared,
            is_undisturbed,
            local: self.local,
        })
    }
}

impl ObjectLock<'_> {
    /// Whether no other write through kubemeld can have touched the object, or what it depends on,
    /// between the ticket and the lock.
    pub(crate) fn is_undisturbed(&self) -> bool {
        self.is_undisturbed
    }

    pub(crate) fn entries(&self) -> &[Arc<Entry>] {
        &self.entries
    }

    /// The entries of the locked object. Whoever was sending one of them has stopped.
    pub(crate) fn own_entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries
            .iter()
            .filter(|entry| entry.object() == self.local.object)
    }

    /// What a rollout has of the locked object, of which `first` is its oldest entry. Older ones
    /// are left from a rollout that has ended.
    pub(crate) fn rollout_entries(&self, first: &Entry) -> Vec<Arc<Entry>> {
        let own = self.own_entries().filter(|it| it.is_to(&first.target));
        own.filter(|it| it.id >= first.id && it.is_in_rollout_of(first))
            .cloned()
            .collect()
    }

    /// Fails if this replica has stalled for so long that another may have the object.
    pub(crate) fn check(&self) -> Result<(), JournalError> {
        self.shared.as_ref().map_or(Ok(()), |it| it.lease.check())
    }

    /// Stores an entry durably, after every entry that there is.
    pub(crate) async fn record(
        &self,
        mut entry: Entry,
        work: &[u8],
    ) -> Result<Entry, JournalError> {
        self.check()?;
        entry.bytes = work.len();
        self.check_room(&entry)?;
        let blank = self.shared.as_ref();
        let blank = blank.and_then(|it| it.take_blank(&self.local.object, &self.entries));
        entry.id = match &blank {
            Some(blank) => blank.id.clone(),
            None => self.journal.next_id(self.entries.last()),
        };
        self.journal.store.insert(&entry, work, blank).await?;
        if entry.staging.is_some() {
            self.journal.pending_index.revise(&entry);
        }
        Ok(entry)
    }

    /// A named caller may fill a quarter, so that one cannot stop everyone's writes.
    fn check_room(&self, entry: &Entry) -> Result<(), JournalError> {
        if entry.bytes > MAX_RECORD_BYTES {
            return Err(JournalError::TooLarge(MAX_RECORD_BYTES >> 20));
        }
        let Journal {
            max_entries,
            max_bytes,
            ..
        } = self.journal;
        let overflows = |user: Option<&String>, share: usize| {
            let counted = self
                .entries
                .iter()
                .filter(|it| user.is_none() || it.user.as_ref() == user);
            let (count, bytes) =
                counted.fold((1, entry.bytes), |sum, it| (sum.0 + 1, sum.1 + it.bytes));
            (count > max_entries.div_ceil(share) || bytes > max_bytes / share).then_some(count - 1)
        };
        if let Some(entries) = overflows(None, 1) {
            return Err(JournalError::Full(entries));
        }
        match entry
            .user
            .as_ref()
            .and_then(|user| Some((user, overflows(Some(user), 4)?)))
        {
            Some((user, entries)) => Err(JournalError::ShareUsed {
                user: user.clone(),
                entries,
            }),
            None => Ok(()),
        }
    }

    /// Stores which members still lack an entry's write, and clears the entry if none does and it
    /// is in no rollout.
    pub(crate) async fn revise(&self, entry: &Entry) -> Result<(), JournalError> {
        self.check()?;
        let store = &self.journal.store;
        match entry.is_finished() {
            true => store.remove(entry).await?,
            false => store.update(entry).await?,
        }
        self.journal.pending_index.revise(entry);
        Ok(())
    }

    /// Changes an entry's state on one member. `None` says that the member needs the write no more.
    pub(crate) async fn settle(
        &self,
        entry: &Entry,
        member: &str,
        state: Option<DeliveryState>,
    ) -> Result<(), JournalError> {
        let mut entry = entry.clone();
        match state {
            Some(state) => entry.deliveries.insert(member.to_owned(), state),
            None => entry.deliveries.shift_remove(member),
        };
        self.revise(&entry).await
    }

    /// As [`Self::revise`], for a write that has been made. Where that clears an entry in Secrets, it
    /// is left until the lock is dropped, since replaying the entry would change nothing.
    pub(crate) async fn finish(&self, entry: &Entry) -> Result<(), JournalError> {
        match &self.shared {
            Some(shared) if entry.is_finished() => {
                shared.clear_on_release(entry);
                Ok(())
            }
            _ => self.revise(entry).await,
        }
    }
}
