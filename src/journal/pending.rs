//! Which copies lack a write that was acknowledged, in a form that reads can ask without waiting.
//!
//! It follows this process's changes at once, and other replicas' with each survey of the journal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::sync::broadcast::{self, error::TryRecvError};
use tokio::sync::watch;

use super::{DeliveryState, Entry, JournalError, object_key};
use crate::api::Target;
use crate::member::served::is_built_in_group;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PendingIndex {
    /// The writes that wait and those that are held, by object.
    writes: BTreeSet<PendingWrite>,
    /// The member and the entry of each write that waits.
    waiting: BTreeSet<(String, String)>,
    /// The entries of all rollouts, by id.
    staged: BTreeMap<String, Arc<Entry>>,
}

/// What a copy lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lack {
    #[default]
    Write,
    /// A rollout has yet to delete the copy, which is therefore not shown.
    Deletion,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct PendingWrite {
    object: String,
    group: String,
    member: String,
    entry: String,
    is_waiting: bool,
    /// The scope of the rollout that the write waits in.
    staged_at: Option<String>,
    lack: Lack,
}

/// Keeps the index current.
pub(super) struct PendingTracker {
    index: watch::Sender<PendingIndex>,
    /// For whoever is reading the store just now. It is sent to only under the lock of `index`.
    revised: broadcast::Sender<Arc<Entry>>,
}

impl Default for PendingTracker {
    fn default() -> Self {
        Self {
            index: watch::Sender::default(),
            revised: broadcast::Sender::new(1024),
        }
    }
}

impl PendingTracker {
    pub(super) fn subscribe(&self) -> watch::Receiver<PendingIndex> {
        self.index.subscribe()
    }

    pub(super) fn revise(&self, entry: &Entry) {
        self.index.send_if_modified(|index| {
            if self.revised.receiver_count() > 0 {
                drop(self.revised.send(Arc::new(entry.clone())));
            }
            index.revise(entry)
        });
    }

    /// Goes by what `reading` finds, except for the entries that are revised while it runs.
    pub(super) async fn take_from(
        &self,
        reading: impl Future<Output = Result<Vec<Arc<Entry>>, JournalError>>,
    ) -> Result<Vec<Arc<Entry>>, JournalError> {
        let mut revised = self.revised.subscribe();
        let entries = reading.await?;
        let mut read = PendingIndex::of(&entries);
        self.index.send_if_modified(|index| {
            loop {
                match revised.try_recv() {
                    Ok(entry) => _ = read.revise(&entry),
                    Err(TryRecvError::Lagged(_)) => return false,
                    Err(_) => return std::mem::replace(index, read) != *index,
                }
            }
        });
        Ok(entries)
    }
}

impl PendingIndex {
    fn of(entries: &[Arc<Entry>]) -> Self {
        let pending = entries.iter().flat_map(|entry| {
            let deliveries = entry.deliveries.iter();
            deliveries.filter_map(|(member, state)| PendingWrite::new(entry, member, state))
        });
        let mut index = Self::default();
        pending.for_each(|write| index.insert(write));
        let staged = entries.iter().filter(|entry| entry.staging.is_some());
        index.staged = staged.map(|it| (it.id.clone(), it.clone())).collect();
        index
    }

    fn insert(&mut self, write: PendingWrite) {
        if write.is_waiting {
            self.waiting.insert(write.queue_position());
        }
        self.writes.insert(write);
    }

    /// Whether any write waits for any member. A held write does not wait.
    pub(crate) fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Whether a write that was recorded before `entry` still waits for the member.
    pub(crate) fn has_waiting_before(&self, member: &str, entry: &Entry) -> bool {
        let queue = (member.to_owned(), String::new())..(member.to_owned(), entry.id.clone());
        self.waiting.range(queue).next().is_some()
    }

    /// Whether a write to the object that `target` names still waits for the member.
    pub(crate) fn has_waiting_for(&self, member: &str, target: &Target) -> bool {
        let object = object_key(target);
        let mut writes = self.starting_with(&object);
        writes.any(|it| it.is_waiting && it.object == object && it.member == member)
    }

    /// Takes an entry's present states in place of its earlier ones, and says whether they differ.
    fn revise(&mut self, entry: &Entry) -> bool {
        let object = entry.object();
        let known = self
            .starting_with(&object)
            .filter(|it| it.entry == entry.id);
        let before: BTreeSet<PendingWrite> = known.cloned().collect();
        let deliveries = entry.deliveries.iter();
        let pending =
            deliveries.filter_map(|(member, state)| PendingWrite::new(entry, member, state));
        let after: BTreeSet<PendingWrite> = pending.collect();
        for settled in &before {
            self.writes.remove(settled);
            self.waiting.remove(&settled.queue_position());
        }
        after.iter().for_each(|write| self.insert(write.clone()));
        let staged = entry.staging.is_some().then(|| Arc::new(entry.clone()));
        let earlier = match &staged {
            Some(staged) => self.staged.insert(entry.id.clone(), staged.clone()),
            None => self.staged.remove(&entry.id),
        };
        before != after || earlier != staged
    }

    /// The entries of all rollouts, oldest first.
    pub(crate) fn staged(&self) -> Vec<Arc<Entry>> {
        self.staged.values().cloned().collect()
    }

    /// The namespace, name and member of each such copy among the objects that `target` addresses.
    /// A rollout's writes count only for readers at its own `scope`.
    pub(crate) fn within(&self, scope: &str, target: &Target) -> Vec<([&str; 3], Lack)> {
        if self.writes.is_empty() {
            return Vec::new();
        }
        let prefix = match target.namespace.is_some() || target.name.is_some() {
            true => object_key(target),
            false => format!("{}/", target.resource),
        };
        // Built-in kinds have moved between groups.
        let is_of_resource = |write: &&PendingWrite| {
            write.group == target.group
                || is_built_in_group(&write.group) && is_built_in_group(&target.group)
        };
        let copies = self.starting_with(&prefix).filter(is_of_resource);
        let copies = copies.filter_map(|write| {
            let (namespace, name) = write.object.split_once('/')?.1.split_once('/')?;
            let is_meant = target.name.as_deref().is_none_or(|asked| asked == name)
                && write.staged_at.as_deref().is_none_or(|it| it == scope);
            is_meant.then_some(([namespace, name, write.member.as_str()], write.lack))
        });
        copies.collect()
    }

    fn starting_with<'a>(
        &'a self,
        prefix: &str,
    ) -> impl Iterator<Item = &'a PendingWrite> + use<'a> {
        let first = PendingWrite {
            object: prefix.to_owned(),
            ..PendingWrite::default()
        };
        let from = self.writes.range(&first..);
        from.take_while(move |write| write.object.starts_with(&first.object))
    }
}

impl PendingWrite {
    /// A write that is still being sent has not been acknowledged.
    fn new(entry: &Entry, member: &str, state: &DeliveryState) -> Option<Self> {
        let staging = entry.staging.as_ref();
        let staging = staging.filter(|_| *state == DeliveryState::Staged);
        (*state != DeliveryState::Sending).then(|| Self {
            staged_at: staging.map(|staging| staging.scope.clone()),
            lack: match staging.is_some() && entry.verb == "delete" {
                true => Lack::Deletion,
                false => Lack::Write,
            },
            object: entry.object(),
            group: entry.target.group.clone(),
            member: member.to_owned(),
            entry: entry.id.clone(),
            is_waiting: *state == DeliveryState::Waiting,
        })
    }

    fn queue_position(&self) -> (String, String) {
        (self.member.clone(), self.entry.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn within<'a>(index: &'a PendingIndex, target: &Target) -> Vec<[&'a str; 3]> {
        index
            .within("/", target)
            .into_iter()
            .map(|it| it.0)
            .collect()
    }

    #[test]
    fn a_copy_is_pending_until_its_last_entry_is_settled() {
        let all = Target::new("", "v1", "services");
        let shop = all.clone().in_namespace(Some("shop"));
        let entry = |id: &str, name: &str, state: DeliveryState| Entry {
            id: id.to_owned(),
            ..Entry::new(
                shop.clone().named(name),
                "patch",
                None,
                [("west".to_owned(), state)].into(),
            )
        };
        let mut entries = [
            entry("1", "web", DeliveryState::Waiting),
            entry("2", "web", DeliveryState::Held(String::new())),
            entry("3", "web-2", DeliveryState::Waiting),
            entry("4", "sending", DeliveryState::Sending),
        ];
        let mut index = PendingIndex::of(&entries.clone().map(Arc::new));
        assert_eq!(within(&index, &all).len(), 3);
        assert!(within(&index, &all.clone().in_namespace(Some("sho"))).is_empty());
        assert!(
            within(
                &index,
                &Target::new("serving.knative.dev", "v1", "services")
            )
            .is_empty()
        );

        let web = shop.clone().named("web");
        for (entry, left) in entries
            .iter_mut()
            .zip([&[["shop", "web", "west"]][..], &[]])
        {
            assert!(!index.revise(entry));
            entry.deliveries.clear();
            assert!(index.revise(entry));
            assert_eq!(within(&index, &web), left);
        }
    }

    #[tokio::test]
    async fn a_slow_reading_does_not_bring_back_what_was_settled_meanwhile() {
        let all = Target::new("", "v1", "namespaces");
        let entry = |name: &str| Entry {
            id: name.to_owned(),
            ..Entry::new(
                all.clone().named(name),
                "patch",
                None,
                [("west".to_owned(), DeliveryState::Waiting)].into(),
            )
        };
        let tracker = PendingTracker::default();
        let reading = async {
            let mut settled = entry("settled");
            settled.deliveries.clear();
            tracker.revise(&settled);
            tracker.revise(&entry("new"));
            Ok(vec![entry("others").into(), entry("settled").into()])
        };
        tracker.take_from(reading).await.unwrap();
        assert_eq!(
            within(&tracker.index.borrow(), &all),
            [["", "new", "west"], ["", "others", "west"]]
        );
    }
}
