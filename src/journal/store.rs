//! Where entries are kept: in this process, with or without a file behind it, or in Secrets.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::file::File;
use super::secrets::{Blank, Secrets};
use super::{DeliveryState, Entry, JournalError};

pub(super) enum Store {
    Local(Local),
    Secrets(Box<Secrets>),
}

/// An entry and, only where there is no file, its change.
type Indexed = (Arc<Entry>, Vec<u8>);

pub(super) struct Local {
    /// By id.
    index: Mutex<BTreeMap<String, Indexed>>,
    file: Option<File>,
}

impl Store {
    pub(super) fn memory() -> Self {
        Self::Local(Local {
            index: Mutex::default(),
            file: None,
        })
    }

    pub(super) async fn file(folder: PathBuf) -> Result<Self, JournalError> {
        let (file, entries) = File::open(folder).await?;
        let index = entries.into_iter().map(|mut entry| {
            // Whoever was sending these was of an earlier process.
            let sending = entry
                .deliveries
                .values_mut()
                .filter(|state| **state == DeliveryState::Sending);
            sending.for_each(|state| *state = DeliveryState::Waiting);
            (entry.id.clone(), (Arc::new(entry), Vec::new()))
        });
        Ok(Self::Local(Local {
            index: Mutex::new(index.collect()),
            file: Some(file),
        }))
    }

    /// Those of one object, or all; oldest first.
    pub(super) async fn entries(
        &self,
        object: Option<&str>,
    ) -> Result<Vec<Arc<Entry>>, JournalError> {
        let index = match self {
            Self::Local(local) => &local.index,
            Self::Secrets(secrets) => return secrets.entries(object).await,
        };
        let is_asked = |entry: &&Arc<Entry>| object.is_none_or(|object| entry.object() == object);
        Ok(index
            .lock()
            .values()
            .map(|it| &it.0)
            .filter(is_asked)
            .cloned()
            .collect())
    }

    /// `None` where there are no other replicas.
    pub(super) fn shared(&self) -> Option<&Secrets> {
        match self {
            Self::Local(_) => None,
            Self::Secrets(secrets) => Some(secrets),
        }
    }

    pub(super) async fn insert(
        &self,
        entry: &Entry,
        work: &[u8],
        blank: Option<Blank>,
    ) -> Result<(), JournalError> {
        let local = match self {
            Self::Local(local) => local,
            Self::Secrets(secrets) => return secrets.insert(entry, work, blank).await,
        };
        let kept = match &local.file {
            Some(file) => file.put(entry, Some(work)).await.map(|()| Vec::new())?,
            None => work.to_vec(),
        };
        local
            .index
            .lock()
            .insert(entry.id.clone(), (Arc::new(entry.clone()), kept));
        Ok(())
    }

    pub(super) async fn work(&self, entry: &Entry) -> Result<Vec<u8>, JournalError> {
        match self {
            Self::Secrets(secrets) => secrets.work(entry).await,
            Self::Local(Local {
                file: Some(file), ..
            }) => file.work(entry).await,
            Self::Local(Local { index, .. }) => {
                let work = index.lock().get(&entry.id).map(|it| it.1.clone());
                work.ok_or_else(|| JournalError::Unreadable(entry.id.clone()))
            }
        }
    }

    pub(super) async fn update(&self, entry: &Entry) -> Result<(), JournalError> {
        let local = match self {
            Self::Local(local) => local,
            Self::Secrets(secrets) => return secrets.update(entry).await,
        };
        if let Some(file) = &local.file {
            file.put(entry, None).await?;
        }
        if let Some(kept) = local.index.lock().get_mut(&entry.id) {
            kept.0 = Arc::new(entry.clone());
        }
        Ok(())
    }

    /// An entry that could not be removed stays in sight, or a restart would replay it after
    /// later writes.
    pub(super) async fn remove(&self, entry: &Entry) -> Result<(), JournalError> {
        let local = match self {
            Self::Local(local) => local,
            Self::Secrets(secrets) => return secrets.remove(entry).await,
        };
        if let Some(file) = &local.file {
            file.remove(entry).await?;
        }
        local.index.lock().remove(&entry.id);
        Ok(())
    }
}
