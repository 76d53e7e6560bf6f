//! Keeps other replicas off one object, by a Secret that only one of them can create.
//!
//! The holder renews it while it works. A waiter takes it over once it has seen no renewal for a
//! whole term, and the holder stops before that, so no clocks are compared. A holder that stalls
//! past both is fenced by the preconditions of its writes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::JournalError;
use super::namespace::{Namespace, ROLE, fingerprint};
use crate::api::{ApiError, object};

/// The annotation that names the process which holds a lease.
pub(super) const HOLDER: &str = "kubemeld.io/holder";
const TERM: Duration = Duration::from_secs(10);
const RENEWAL: Duration = Duration::from_secs(2);
/// Leaves the holder's last request time to arrive.
const MARGIN: Duration = Duration::from_secs(1);
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(45);

/// Takes this process's leases.
pub(super) struct Leases {
    namespace: Namespace,
    holder: String,
    /// By name, the leases that are held or being deleted.
    keepers: Arc<Mutex<HashMap<String, Keeper>>>,
}

#[derive(Clone, Default)]
struct Keeper {
    released: CancellationToken,
    deleted: CancellationToken,
}

/// Dropping a lease releases it. Its Secret is then deleted in the background.
pub(super) struct Lease {
    pub(super) name: String,
    pub(super) uid: String,
    /// When the last successful renewal was sent.
    renewed: Arc<Mutex<Instant>>,
    /// The names of other Secrets, which are deleted together with the lease.
    leftovers: Arc<Mutex<Vec<String>>>,
    _release: DropGuard,
}

pub(super) fn name(object: &str) -> String {
    format!("kubemeld-lease-{}", fingerprint(object))
}

impl Leases {
    pub(super) fn new(namespace: Namespace, holder: String) -> Self {
        let keepers = Arc::default();
        Self {
            namespace,
            holder,
            keepers,
        }
    }

    /// The caller must hold the object's lock within this process.
    pub(super) async fn take(&self, object: &str) -> Result<Lease, JournalError> {
        let (namespace, name) = (&self.namespace, name(object));
        let earlier = self.keepers.lock().get(&name).cloned();
        if let Some(earlier) = earlier {
            earlier.deleted.cancelled().await;
        }
        let metadata =
            json!({"name": name, "labels": {ROLE: "lease"}, "annotations": {HOLDER: self.holder}});
        let secret = json!({"metadata": metadata});
        let (began, mut seen) = (Instant::now(), None);
        while began.elapsed() < ACQUIRE_TIMEOUT {
            let sent = Instant::now();
            match namespace.create(&secret).await {
                Ok(created) => return Ok(self.keep(&created, sent)),
                Err(error) if error.reason() == "AlreadyExists" => {
                    let waited = wait_for_holder(namespace, &name, &mut seen).await;
                    waited.map_err(|cause| namespace.failure(cause))?;
                }
                Err(error) => return Err(namespace.failure(error)),
            }
        }
        Err(JournalError::Busy)
    }

    /// Waits until the leases that have been released so far are deleted, with their leftovers.
    pub(super) async fn released(&self) {
        let keepers: Vec<Keeper> = self.keepers.lock().values().cloned().collect();
        let released: Vec<_> = keepers
            .iter()
            .filter(|it| it.released.is_cancelled())
            .collect();
        for keeper in released {
            keeper.deleted.cancelled().await;
        }
    }

    fn keep(&self, secret: &Value, sent: Instant) -> Lease {
        let keeper = Keeper::default();
        let lease = Lease {
            name: object::name(secret).to_owned(),
            uid: object::meta(secret, "uid").unwrap_or_default().to_owned(),
            renewed: Arc::new(Mutex::new(sent)),
            leftovers: Arc::default(),
            _release: keeper.released.clone().drop_guard(),
        };
        self.keepers
            .lock()
            .insert(lease.name.clone(), keeper.clone());
        let (namespace, keepers) = (self.namespace.clone(), self.keepers.clone());
        let (name, uid) = (lease.name.clone(), lease.uid.clone());
        let (renewed, leftovers) = (lease.renewed.clone(), lease.leftovers.clone());
        tokio::spawn(async move {
            let _deleted = keeper.deleted.drop_guard();
            let renewing = async {
                for count in 0_u64.. {
                    sleep(RENEWAL).await;
                    let annotations = json!({"kubemeld.io/renewals": count.to_string()});
                    let patch = json!({"metadata": {"uid": uid, "annotations": annotations}});
                    let sent = Instant::now();
                    if namespace.patch(&name, &patch).await.is_ok() {
                        *renewed.lock() = sent;
                    }
                }
            };
            keeper.released.run_until_cancelled(renewing).await;
            let leftovers = std::mem::take(&mut *leftovers.lock());
            let deletes = leftovers.iter().map(|it| namespace.delete(it, json!({})));
            // A lease that stays runs out. An entry that stays is replayed, which finds it done.
            let _ = join_all(deletes.chain([namespace.delete(&name, json!({"uid": uid}))])).await;
            keepers.lock().remove(&name);
        });
        lease
    }
}

impl Lease {
    pub(super) fn check(&self) -> Result<(), JournalError> {
        let is_held = self.renewed.lock().elapsed() < TERM - MARGIN;
        is_held.then_some(()).ok_or(JournalError::Expired)
    }

    pub(super) fn delete_on_release(&self, secret: String) {
        self.leftovers.lock().push(secret);
    }
}

/// Waits a little, or clears the lease away if its holder has stopped renewing it.
async fn wait_for_holder(
    namespace: &Namespace,
    name: &str,
    seen: &mut Option<(Value, Instant)>,
) -> Result<(), ApiError> {
    let version = match namespace.get(name).await {
        Ok(secret) => secret["metadata"]["resourceVersion"].clone(),
        Err(error) if error.is_not_found() => return Ok(()),
        Err(error) => return Err(error),
    };
    seen.take_if(|(earlier, _)| *earlier != version);
    let unchanged = seen
        .get_or_insert_with(|| (version.clone(), Instant::now()))
        .1
        .elapsed();
    if unchanged > TERM {
        return namespace
            .delete(name, json!({"resourceVersion": version}))
            .await;
    }
    let pause = Duration::from_millis(fastrand::u64(10..40)) + unchanged / 8;
    sleep(pause).await;
    Ok(())
}
