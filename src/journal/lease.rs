//! Keeps other replicas off one object, by a Secret that only one of them can create.
//!
//! The holder renews it while it works. A waiter takes it over once it has seen no renewal for a
//! whole term, and the holder stops before that, so no clocks are compared. A holder that stalls
//! past both is fenced by the preconditions of its writes.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::JournalError;
use super::secrets::{Namespace, ROLE, fingerprint};
use crate::api::{ApiError, object};

const TERM: Duration = Duration::from_secs(10);
const RENEWAL: Duration = Duration::from_secs(2);
/// Leaves the holder's last request time to arrive.
const MARGIN: Duration = Duration::from_secs(1);
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(45);

pub(super) struct Lease {
    /// When the last successful renewal was sent.
    renewed: Arc<Mutex<Instant>>,
    /// Dropping it ends the keeper, which deletes the Secret.
    holding: oneshot::Sender<()>,
    keeper: JoinHandle<()>,
}

impl Lease {
    pub(super) async fn take(namespace: &Namespace, object: &str) -> Result<Self, JournalError> {
        let name = format!("kubemeld-lease-{}", fingerprint(object));
        let secret = json!({"metadata": {"name": name, "labels": {ROLE: "lease"}}});
        let (began, mut seen) = (Instant::now(), None);
        while began.elapsed() < ACQUIRE_TIMEOUT {
            let sent = Instant::now();
            match namespace.create(&secret).await {
                Ok(created) => return Ok(Self::keep(namespace.clone(), created, sent)),
                Err(error) if error.reason() == "AlreadyExists" => {
                    let waited = wait_for_holder(namespace, &name, &mut seen).await;
                    waited.map_err(|cause| namespace.failure(cause))?;
                }
                Err(error) => return Err(namespace.failure(error)),
            }
        }
        Err(JournalError::Busy)
    }

    fn keep(namespace: Namespace, secret: Value, sent: Instant) -> Self {
        let renewed = Arc::new(Mutex::new(sent));
        let (holding, released) = oneshot::channel();
        let last = renewed.clone();
        let keeper = tokio::spawn(async move {
            let (name, uid) = (object::name(&secret), &secret["metadata"]["uid"]);
            let renewing = async {
                for count in 0_u64.. {
                    sleep(RENEWAL).await;
                    let annotations = json!({"kubemeld.io/renewals": count.to_string()});
                    let patch = json!({"metadata": {"uid": uid, "annotations": annotations}});
                    let sent = Instant::now();
                    if namespace.patch(name, &patch).await.is_ok() {
                        *last.lock() = sent;
                    }
                }
            };
            tokio::select! {
                () = renewing => {}
                _ = released => {}
            }
            // If this fails, the lease runs out.
            let _ = namespace.delete(name, json!({"uid": uid})).await;
        });
        Self {
            renewed,
            holding,
            keeper,
        }
    }

    pub(super) fn check(&self) -> Result<(), JournalError> {
        let is_held = self.renewed.lock().elapsed() < TERM - MARGIN;
        is_held.then_some(()).ok_or(JournalError::Expired)
    }

    pub(super) async fn release(self) {
        drop(self.holding);
        let _ = self.keeper.await;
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
