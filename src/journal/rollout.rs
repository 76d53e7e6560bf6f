//! Groups the journal's staged entries into rollouts. Pure.
//!
//! An entry stays in the journal after its last member has it, for as long as its rollout goes on,
//! since the gates judge it and an abort undoes it.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use xxhash_rust::xxh3::xxh3_64;

use super::entry::Entry;
use super::staging::{Approval, Role, Staging};

/// The waiting writes of one namespace, through one scope.
#[derive(Clone, Debug)]
pub(crate) struct Rollout {
    pub(crate) scope: String,
    pub(crate) namespace: String,
    /// Oldest first, and never empty.
    pub(crate) entries: Vec<Arc<Entry>>,
}

impl Rollout {
    /// A write that has waited for longer goes on only when a person promotes it.
    pub(crate) const MAX_AGE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

    /// The rollouts that go on among `entries`, which are oldest first.
    pub(crate) fn all(entries: &[Arc<Entry>]) -> Vec<Self> {
        let epochs = live_epochs(entries);
        let mut grouped: BTreeMap<(&str, &str), Vec<Arc<Entry>>> = BTreeMap::new();
        for (entry, staging) in staged(entries).filter(|(_, it)| epochs.contains(&*it.epoch)) {
            let key = (staging.scope.as_str(), staging.namespace.as_str());
            grouped.entry(key).or_default().push(entry.clone());
        }
        let rollout = |((scope, namespace), entries): ((&str, &str), _)| Self {
            scope: scope.to_owned(),
            namespace: namespace.to_owned(),
            entries,
        };
        grouped.into_iter().map(rollout).collect()
    }

    /// The rollout with this [`Self::key`], if it goes on among `entries`.
    pub(crate) fn find(entries: &[Arc<Entry>], key: &(String, String)) -> Option<Self> {
        Self::all(entries).into_iter().find(|it| it.key() == *key)
    }

    /// The scope and the namespace, which no other rollout has at the same time.
    pub(crate) fn key(&self) -> (String, String) {
        (self.scope.clone(), self.namespace.clone())
    }

    /// The entries that rollouts which have ended have left behind.
    pub(crate) fn leftovers(entries: &[Arc<Entry>]) -> Vec<Arc<Entry>> {
        let epochs = live_epochs(entries);
        let ended = staged(entries).filter(|(_, it)| !epochs.contains(&*it.epoch));
        ended.map(|(entry, _)| entry.clone()).collect()
    }

    pub(crate) fn stagings(&self) -> impl Iterator<Item = &Staging> {
        staged(&self.entries).map(|(_, staging)| staging)
    }

    /// The entries that make up the rollout's content.
    pub(crate) fn content(&self) -> impl DoubleEndedIterator<Item = &Arc<Entry>> {
        let entries = self.entries.iter();
        entries.filter(|entry| entry.role() != Some(Role::Follower))
    }

    /// Changes with every write that joins the rollout.
    pub(crate) fn revision(&self) -> String {
        let ids: String = self.content().map(|entry| entry.id.as_str()).collect();
        format!("{:016x}", xxh3_64(ids.as_bytes()))
    }

    /// The approval of the present revision, which is empty if nobody has given one.
    pub(crate) fn approval(&self) -> Approval {
        let revision = self.revision();
        let mut approvals = self.stagings().filter_map(|it| it.approval.as_ref());
        let given = approvals.find(|approval| approval.revision == revision);
        given.cloned().unwrap_or(Approval {
            revision,
            ..Approval::default()
        })
    }

    pub(crate) fn is_aborted(&self) -> bool {
        self.stagings().any(|staging| staging.is_aborted)
    }

    /// The members that have yet to get some write.
    pub(crate) fn waiting_members(&self) -> Vec<&str> {
        let mut members: Vec<&str> = self.entries.iter().flat_map(|it| it.staged_for()).collect();
        members.sort_unstable();
        members.dedup();
        members
    }

    /// The entries of each object, in the order in which the objects were first written.
    pub(crate) fn objects(&self) -> Vec<Vec<Arc<Entry>>> {
        let mut objects: IndexMap<_, Vec<Arc<Entry>>> = IndexMap::new();
        for entry in &self.entries {
            let key = (entry.object(), entry.custom_group());
            objects.entry(key).or_default().push(entry.clone());
        }
        objects.into_values().collect()
    }
}

/// Such as `the rollout in namespace shop at /fleets/prod`.
impl std::fmt::Display for Rollout {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.namespace.as_str() {
            "" => write!(formatter, "the rollout of cluster-scoped objects")?,
            namespace => {
                let namespace = crate::api::text::printable(namespace);
                write!(formatter, "the rollout in namespace {namespace}")?;
            }
        }
        match self.scope.as_str() {
            "/" => Ok(()),
            scope => write!(formatter, " at {scope}"),
        }
    }
}

fn staged(entries: &[Arc<Entry>]) -> impl Iterator<Item = (&Arc<Entry>, &Staging)> {
    let entries = entries.iter();
    entries.filter_map(|entry| Some((entry, entry.staging.as_ref()?)))
}

/// A rollout goes on while a member waits for it, or its abort is unfinished.
fn live_epochs(entries: &[Arc<Entry>]) -> HashSet<&str> {
    let live = staged(entries).filter(|(entry, it)| entry.is_staged() || it.is_aborted);
    live.map(|(_, staging)| staging.epoch.as_str()).collect()
}
