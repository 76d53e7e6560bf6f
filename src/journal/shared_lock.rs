//! The part of an object's lock that keeps other replicas off, in as few round trips as it can.
//!
//! The lease is taken together with a blank Secret for the write's entry. The informer then shows the
//! journal, so recording the entry is one more request. The entry and the lease are deleted after the
//! client has its answer.

use std::sync::Arc;

use futures::future::OptionFuture;
use parking_lot::Mutex;

use super::lease::Lease;
use super::secrets::{self, Blank, Secrets};
use super::{DeliveryState, Entry, JournalError};

pub(super) struct SharedLock<'a> {
    secrets: &'a Secrets,
    pub(super) lease: Lease,
    blank: Mutex<Option<Blank>>,
}

impl<'a> SharedLock<'a> {
    /// `expected` is the id of an entry that will probably be recorded.
    pub(super) async fn take(
        secrets: &'a Secrets,
        object: &str,
        expected: Option<String>,
    ) -> Result<Self, JournalError> {
        let blank = OptionFuture::from(expected.map(|id| secrets.create_blank(id, object)));
        let (lease, blank) = tokio::join!(secrets.leases.take(object), blank);
        // A blank that gets no lease is cleared as abandoned. Without a blank, the entry makes its own.
        Ok(Self {
            secrets,
            lease: lease?,
            blank: Mutex::new(blank.and_then(Result::ok)),
        })
    }

    /// Every entry, oldest first, if the informer can tell.
    pub(super) async fn entries(&self) -> Option<Vec<Arc<Entry>>> {
        let Lease { name, uid, .. } = &self.lease;
        self.secrets.informer.entries_since(name, uid).await
    }

    /// The blank, unless its id would put a write to `object` before one that it must follow. Writes to
    /// other objects that are still being sent are in no order with it.
    pub(super) fn take_blank(&self, object: &str, entries: &[Arc<Entry>]) -> Option<Blank> {
        let is_concurrent = |entry: &Arc<Entry>| {
            entry.staging.is_none()
                && entry
                    .deliveries
                    .values()
                    .all(|it| *it == DeliveryState::Sending)
                && entry.object() != object
        };
        self.blank.lock().take_if(|blank| {
            let mut later = entries.iter().rev().take_while(|it| it.id > blank.id);
            later.all(is_concurrent)
        })
    }

    pub(super) fn clear_on_release(&self, entry: &Entry) {
        let name = secrets::name(&entry.id, 0);
        self.lease.delete_on_release(name);
    }
}

impl Drop for SharedLock<'_> {
    fn drop(&mut self) {
        if let Some(unused) = self.blank.get_mut().take() {
            self.lease.delete_on_release(secrets::name(&unused.id, 0));
        }
    }
}
