//! Follows a journal of Secrets with a watch, so that a write need neither list it nor read its object twice.
//!
//! A watch keeps the order of events. So once it shows a write's own lease, it has shown every entry
//! that was there before, and every lease by which another replica may have written the object.
//! While there is no watch, every question here has no answer, and the journal is listed instead.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use xxhash_rust::xxh3::xxh3_64;

use super::annotation::Annotations;
use super::lease::HOLDER;
use super::namespace::{Namespace, ROLE};
use super::{DeliveryState, Entry};
use crate::api::{ApiError, object};

/// A watch that is further behind than this is started again.
const MAX_LAG: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_secs(1);
const PAUSE_IF_FORBIDDEN: Duration = Duration::from_secs(60);
/// Leases share this many counters, so an unrelated lease seldom makes a write read again.
const LEASE_COUNTERS: usize = 256;

pub(super) struct Informer {
    store: watch::Sender<Store>,
    restart: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

/// What a write saw of the journal before it read its object. It stays equal while no other replica
/// takes that object's lease, and no waiting write is settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Observation([u64; 2]);

struct Store {
    /// The name by which this process holds leases.
    holder: String,
    is_watching: bool,
    /// By the name of the Secret, which sorts as the entry's id does.
    entries: BTreeMap<String, Stored>,
    /// By the name of the Secret.
    leases: HashMap<String, SeenLease>,
    /// Counts the lists, and the changes to entries that were waiting for a member.
    disturbances: u64,
    /// Count the events of other replicas' leases.
    lease_events: [u64; LEASE_COUNTERS],
}

struct Stored {
    /// The Secret's resourceVersion, or the greatest number if this process has deleted it.
    version: u64,
    entry: Option<Arc<Entry>>,
}

struct SeenLease {
    uid: String,
    is_own: bool,
}

impl Informer {
    pub(super) fn start(
        namespace: Namespace,
        annotations: Arc<Annotations>,
        holder: String,
    ) -> Self {
        let store = watch::Sender::new(Store::new(holder));
        let restart = Arc::<Notify>::default();
        let (followed, restarted) = (store.clone(), restart.clone());
        let task = tokio::spawn(async move {
            let mut has_warned = false;
            loop {
                let ended = tokio::select! {
                    ended = follow(&namespace, &annotations, &followed) => ended,
                    () = restarted.notified() => Ok(()),
                };
                followed.send_modify(|store| store.is_watching = false);
                match ended {
                    Err(error) if error.code() == StatusCode::FORBIDDEN => {
                        if !std::mem::replace(&mut has_warned, true) {
                            tracing::warn!(%error, "writes are slower, since the journal's Secrets cannot be watched");
                        }
                        sleep(PAUSE_IF_FORBIDDEN).await;
                    }
                    // A journal that cannot be reached is reported by the writes that it concerns.
                    _ => sleep(PAUSE).await,
                }
            }
        });
        Self {
            store,
            restart,
            _task: AbortOnDropHandle::new(task),
        }
    }

    /// The entries, oldest first, with all of this process's changes and most of the others'.
    pub(super) fn entries(&self) -> Option<Vec<Arc<Entry>>> {
        let store = self.store.borrow();
        store.is_watching.then(|| store.all().cloned().collect())
    }

    /// The newest entry that is known.
    pub(super) fn last_entry(&self) -> Option<Arc<Entry>> {
        self.store.borrow().all().next_back().cloned()
    }

    /// The entries as they were when the lease with this name and uid was taken, or later.
    pub(super) async fn entries_since(&self, lease: &str, uid: &str) -> Option<Vec<Arc<Entry>>> {
        let shows_lease = |store: &Store| {
            !store.is_watching || store.leases.get(lease).is_some_and(|it| it.uid == uid)
        };
        let mut events = self.store.subscribe();
        match timeout(MAX_LAG, events.wait_for(shows_lease)).await {
            Ok(store) => {
                let store = store.ok().filter(|store| store.is_watching)?;
                Some(store.all().cloned().collect())
            }
            Err(_) => {
                self.restart.notify_waiters();
                None
            }
        }
    }

    /// `None` if the object of this lease may be changing.
    pub(super) fn observe(&self, lease: &str) -> Option<Observation> {
        self.store.borrow().observe(lease)
    }

    pub(super) fn note_written(&self, secret: &Value, entry: &Entry) {
        let entry = Some(Arc::new(entry.clone()));
        self.store.send_modify(|store| store.put(secret, entry));
    }

    pub(super) fn note_deleted(&self, name: &str) {
        self.store.send_modify(|store| {
            if let Some(stored) = store.entries.get_mut(name) {
                store.disturbances += u64::from(stored.is_waiting());
                (stored.version, stored.entry) = (u64::MAX, None);
            }
        });
    }
}

async fn follow(
    namespace: &Namespace,
    annotations: &Annotations,
    store: &watch::Sender<Store>,
) -> Result<(), ApiError> {
    let selector = format!("{ROLE} in (entry,lease)");
    let list = namespace.list(&selector).await?;
    store.send_modify(|store| store.replace(&list, |secret| annotations.open(secret)));
    let mut events = namespace.watch(&selector, &list).await?;
    drop(list);
    store.send_modify(|store| store.is_watching = true);
    while let Some(event) = events.next().await? {
        let event = object::parse(&event)?;
        let secret = &event["object"];
        match event["type"].as_str() {
            Some("ADDED" | "MODIFIED") => {
                let entry = annotations.open(secret);
                store.send_modify(|store| store.put(secret, entry));
            }
            Some("DELETED") => store.send_modify(|store| store.remove(secret)),
            _ => return Err(ApiError::from_status(secret)),
        }
    }
    Ok(())
}

impl Store {
    fn new(holder: String) -> Self {
        Self {
            holder,
            is_watching: false,
            entries: BTreeMap::new(),
            leases: HashMap::new(),
            disturbances: 0,
            lease_events: [0; LEASE_COUNTERS],
        }
    }

    fn all(&self) -> impl DoubleEndedIterator<Item = &Arc<Entry>> {
        self.entries.values().filter_map(|it| it.entry.as_ref())
    }

    fn observe(&self, lease: &str) -> Option<Observation> {
        let is_calm = self.is_watching && self.leases.get(lease).is_none_or(|it| it.is_own);
        is_calm.then(|| Observation([self.disturbances, self.lease_events[counter(lease)]]))
    }

    /// Takes a list, and keeps what this process has changed since the list was made.
    fn replace(&mut self, list: &Value, open: impl Fn(&Value) -> Option<Arc<Entry>>) {
        let mut earlier = std::mem::take(&mut self.entries);
        self.leases.clear();
        self.disturbances += 1;
        for secret in list["items"].as_array().into_iter().flatten() {
            self.entries
                .extend(earlier.remove_entry(object::name(secret)));
            self.put(secret, open(secret));
        }
        earlier.retain(|_, it| it.version > version(list) && it.entry.is_some());
        self.entries.extend(earlier);
    }

    fn put(&mut self, secret: &Value, entry: Option<Arc<Entry>>) {
        let (name, version) = (object::name(secret).to_owned(), version(secret));
        if object::label(secret, ROLE) == Some("lease") {
            let uid = object::meta(secret, "uid").unwrap_or_default().to_owned();
            let is_own = object::annotation(secret, HOLDER) == Some(&self.holder);
            self.lease_events[counter(&name)] += u64::from(!is_own);
            self.leases.insert(name, SeenLease { uid, is_own });
            return;
        }
        if self
            .entries
            .get(&name)
            .is_none_or(|it| it.version <= version)
        {
            let earlier = self.entries.insert(name, Stored { version, entry });
            self.disturbances += u64::from(earlier.is_some_and(|it| it.is_waiting()));
        }
    }

    fn remove(&mut self, secret: &Value) {
        self.leases.remove(object::name(secret));
        let earlier = self.entries.remove(object::name(secret));
        self.disturbances += u64::from(earlier.is_some_and(|it| it.is_waiting()));
    }
}

impl Stored {
    fn is_waiting(&self) -> bool {
        let mut states = self.entry.iter().flat_map(|it| it.deliveries.values());
        states.any(|it| *it == DeliveryState::Waiting)
    }
}

fn version(object: &Value) -> u64 {
    let version = object::meta(object, "resourceVersion");
    version.and_then(|it| it.parse().ok()).unwrap_or_default()
}

fn counter(lease: &str) -> usize {
    xxh3_64(lease.as_bytes()) as usize % LEASE_COUNTERS
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::Target;

    fn secret(role: &str, name: &str, version: u64, holder: &str) -> Value {
        json!({"metadata": {"name": name, "resourceVersion": version.to_string(), "labels": {ROLE: role}, "annotations": {HOLDER: holder}}})
    }

    fn entry(id: &str, state: DeliveryState) -> Option<Arc<Entry>> {
        let entry = Entry::new(
            Target::default(),
            "patch",
            None,
            [("west".to_owned(), state)].into(),
        );
        Some(Arc::new(Entry {
            id: id.to_owned(),
            ..entry
        }))
    }

    #[test]
    fn an_observation_lapses_with_another_replicas_lease_a_settled_write_or_a_new_list() {
        let mut store = Store::new("me".to_owned());
        assert_eq!(store.observe("web"), None);
        store.is_watching = true;
        let mut lapses = |secret: Value, entry| {
            let before = store.observe("web").unwrap();
            store.put(&secret, entry);
            let during = store.observe("web");
            store.remove(&secret);
            (during.is_none(), store.observe("web") != Some(before))
        };
        assert_eq!(
            lapses(secret("lease", "web", 1, "me"), None),
            (false, false)
        );
        assert_eq!(
            lapses(secret("lease", "cart", 2, "other"), None),
            (false, false)
        );
        assert_eq!(
            lapses(secret("lease", "web", 3, "other"), None),
            (true, true)
        );
        let of_entry = || secret("entry", "a", 4, "");
        assert_eq!(
            lapses(of_entry(), entry("a", DeliveryState::Sending)),
            (false, false)
        );
        assert_eq!(
            lapses(of_entry(), entry("a", DeliveryState::Waiting)),
            (false, true)
        );

        let before = store.observe("web");
        store.replace(&json!({}), |_| None);
        assert_ne!(store.observe("web"), before);
    }

    #[test]
    fn neither_a_late_event_nor_a_slow_list_undoes_what_this_process_has_written() {
        let mut store = Store::new("me".to_owned());
        let of = |name, version| secret("entry", name, version, "");
        let some = |id| entry(id, DeliveryState::Staged);
        store.put(&of("a", 1), some("gone"));
        store.put(&of("b", 7), some("revised"));
        store.put(&of("b", 2), some("stale"));
        store.put(&of("c", u64::MAX), None);
        store.put(&of("d", 8), some("new"));
        let list = json!({"metadata": {"resourceVersion": "5"}, "items": [of("b", 2), of("c", 3), of("e", 4)]});
        store.replace(&list, |_| some("listed"));
        let ids: Vec<&str> = store.all().map(|it| it.id.as_str()).collect();
        assert_eq!(ids, ["revised", "new", "listed"]);
    }
}
