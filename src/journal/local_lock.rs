//! Lets the writes to one object in this process go one at a time, in the order that they came.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

/// The locks that some request holds or observes, by object.
#[derive(Default)]
pub(super) struct LocalLocks(Mutex<HashMap<String, Arc<Slot>>>);

#[derive(Default)]
struct Slot {
    queue: Arc<tokio::sync::Mutex<()>>,
    /// Counts each taking and each release of the lock, so it is odd while the lock is held.
    transitions: AtomicU64,
}

/// One request's handle on an object's lock, which it observes at first and may then acquire.
pub(super) struct LocalLock<'a> {
    locks: &'a LocalLocks,
    pub(super) object: String,
    slot: Arc<Slot>,
    /// The slot's transitions when this handle was made.
    observed: u64,
    guard: Option<OwnedMutexGuard<()>>,
}

impl LocalLocks {
    pub(super) fn observe(&self, object: String) -> LocalLock<'_> {
        let slot = self.0.lock().entry(object.clone()).or_default().clone();
        LocalLock {
            locks: self,
            object,
            observed: slot.transitions.load(Ordering::SeqCst),
            slot,
            guard: None,
        }
    }
}

impl LocalLock<'_> {
    /// Whether any other request has held the lock at some time since this handle was made.
    pub(super) fn was_held_by_another(&self) -> bool {
        let own = u64::from(self.guard.is_some());
        self.observed % 2 == 1
            || self.slot.transitions.load(Ordering::SeqCst) != self.observed + own
    }

    pub(super) async fn acquire(&mut self) {
        if self.guard.is_none() {
            self.guard = Some(self.slot.queue.clone().lock_owned().await);
            self.slot.transitions.fetch_add(1, Ordering::SeqCst);
        }
    }
}

impl Drop for LocalLock<'_> {
    fn drop(&mut self) {
        let mut slots = self.locks.0.lock();
        if let Some(_guard) = self.guard.take() {
            self.slot.transitions.fetch_add(1, Ordering::SeqCst);
        }
        // This handle's reference must go while the map is locked, or two handles that are dropped
        // together would each leave the slot to the other.
        let slot = std::mem::take(&mut self.slot);
        if Arc::strong_count(&slot) == 2 {
            slots.remove(&self.object);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_observer_knows_whether_anyone_else_has_held_the_lock() {
        let locks = LocalLocks::default();
        let observe = |object: &str| locks.observe(object.to_owned());
        let (mut first, mut before, other) = (observe("a"), observe("a"), observe("b"));
        first.acquire().await;
        let during = observe("a");
        assert!(!first.was_held_by_another());
        assert!(during.was_held_by_another());
        drop(first);
        assert!(!observe("a").was_held_by_another());
        before.acquire().await;
        assert!(before.was_held_by_another());
        assert!(!other.was_held_by_another());
        drop((before, during, other));
        assert!(locks.0.lock().is_empty());
    }
}
