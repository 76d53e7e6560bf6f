//! The journal of several replicas: one Secret for each entry, in one namespace of one member.
//!
//! The entry is in an annotation, so one list of metadata shows the whole journal. Its change is the
//! data, and continues in further Secrets where it passes the 1 MiB that one holds. A Secret is first
//! created blank, since the entry is sealed for its uid, and counts from the patch that fills it.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::annotation::Annotations;
use super::informer::Informer;
use super::lease::Leases;
use super::namespace::{ENTRY, Namespace, ROLE, fingerprint};
use super::seal::Seal;
use super::{Entry, JournalError};
use crate::api::object;
use crate::member::Member;

/// The label that holds the [`fingerprint`] of an entry's object.
const OBJECT: &str = "kubemeld.io/object";
const PART_SIZE: usize = 900 << 10;

pub(super) struct Secrets {
    namespace: Namespace,
    annotations: Arc<Annotations>,
    pub(super) leases: Leases,
    pub(super) informer: Informer,
}

/// The Secret of an entry that has yet to be stored.
pub(super) struct Blank {
    /// The id that the entry must have.
    pub(super) id: String,
    uid: String,
}

impl Secrets {
    pub(super) fn new(member: Arc<Member>, name: String, seal: Seal) -> Self {
        let namespace = Namespace::new(member, name);
        let annotations = Arc::new(Annotations::new(seal));
        let holder = uuid::Uuid::new_v4().to_string();
        Self {
            informer: Informer::start(namespace.clone(), annotations.clone(), holder.clone()),
            leases: Leases::new(namespace.clone(), holder),
            namespace,
            annotations,
        }
    }

    pub(super) async fn entries(
        &self,
        object: Option<&str>,
    ) -> Result<Vec<Arc<Entry>>, JournalError> {
        self.leases.released().await;
        let only = object
            .map(|object| format!(",{OBJECT}={}", fingerprint(object)))
            .unwrap_or_default();
        let list = self.namespace.list(&format!("{ROLE}=entry{only}")).await;
        let list = list.map_err(|cause| self.namespace.failure(cause))?;
        let secrets = list["items"].as_array().into_iter().flatten();
        let mut entries: Vec<_> = secrets.filter_map(|it| self.annotations.open(it)).collect();
        entries.sort_by(|one, other| one.id.cmp(&other.id));
        Ok(entries)
    }

    pub(super) async fn create_blank(
        &self,
        id: String,
        object: &str,
    ) -> Result<Blank, JournalError> {
        let labels = json!({ROLE: "entry", OBJECT: fingerprint(object)});
        let secret = json!({"metadata": {"name": name(&id, 0), "labels": labels}});
        let created = self.namespace.create(&secret).await;
        let created = created.map_err(|cause| self.namespace.failure(cause))?;
        let uid = object::meta(&created, "uid").unwrap_or_default().to_owned();
        Ok(Blank { id, uid })
    }

    pub(super) async fn insert(
        &self,
        entry: &Entry,
        work: &[u8],
        blank: Option<Blank>,
    ) -> Result<(), JournalError> {
        let Blank { id, uid } = match blank {
            Some(blank) => blank,
            None => self.create_blank(entry.id.clone(), &entry.object()).await?,
        };
        let sealed = self.annotations.seal.close(&id, work);
        let sealed = sealed.ok_or_else(|| JournalError::Unreadable(id.clone()))?;
        let count = STANDARD.encode(sealed.len().div_ceil(PART_SIZE).to_string());
        let data = |part: &[u8]| json!({"work": STANDARD.encode(part), "parts": count});
        let mut parts = sealed.chunks(PART_SIZE);
        let first = data(parts.next().unwrap_or_default());
        let fill = async {
            for (number, part) in (1..).zip(parts) {
                let owner =
                    json!({"apiVersion": "v1", "kind": "Secret", "name": name(&id, 0), "uid": uid});
                let labels = json!({ROLE: "part", OBJECT: fingerprint(&entry.object())});
                let metadata = json!({"name": name(&id, number), "labels": labels, "ownerReferences": [owner]});
                let created = self
                    .namespace
                    .create(&json!({"metadata": metadata, "data": data(part)}))
                    .await;
                created.map_err(|cause| self.namespace.failure(cause))?;
            }
            self.annotate(entry, &uid, json!({"data": first})).await
        };
        let filled = fill.await;
        if filled.is_err() {
            // It may have been stored all the same, and its write is about to be refused.
            let _ = self.remove(entry).await;
        }
        filled
    }

    pub(super) async fn update(&self, entry: &Entry) -> Result<(), JournalError> {
        let secret = self.namespace.get(&name(&entry.id, 0)).await;
        let secret = secret.map_err(|cause| self.namespace.failure(cause))?;
        match self
            .annotations
            .open(&secret)
            .and(object::meta(&secret, "uid"))
        {
            Some(uid) => self.annotate(entry, uid, json!({})).await,
            None => Err(JournalError::Unreadable(entry.id.clone())),
        }
    }

    /// Stores the entry, together with whatever `patch` has.
    async fn annotate(
        &self,
        entry: &Entry,
        uid: &str,
        mut patch: Value,
    ) -> Result<(), JournalError> {
        let sealed = self.annotations.close(entry, uid);
        let sealed = sealed.ok_or_else(|| JournalError::Unreadable(entry.id.clone()))?;
        object::set(
            &mut patch,
            &["metadata"],
            json!({"uid": uid, "annotations": {ENTRY: sealed}}),
        );
        let patched = self.namespace.patch(&name(&entry.id, 0), &patch).await;
        let patched = patched.map_err(|cause| self.namespace.failure(cause))?;
        self.informer.note_written(&patched, entry);
        Ok(())
    }

    pub(super) async fn work(&self, entry: &Entry) -> Result<Vec<u8>, JournalError> {
        let unreadable = || JournalError::Unreadable(entry.id.clone());
        let mut sealed = Vec::new();
        for number in 0..=entry.bytes / PART_SIZE + 1 {
            let secret = match self.namespace.get(&name(&entry.id, number)).await {
                Err(error) if error.is_not_found() => break,
                secret => secret.map_err(|cause| self.namespace.failure(cause))?,
            };
            let field = |key: &str| STANDARD.decode(secret["data"][key].as_str()?).ok();
            sealed.extend(field("work").ok_or_else(unreadable)?);
            if field("parts") == Some((number + 1).to_string().into_bytes()) {
                break;
            }
        }
        self.annotations
            .seal
            .open(&entry.id, &sealed)
            .ok_or_else(unreadable)
    }

    /// The member's garbage collector removes the further parts.
    pub(super) async fn remove(&self, entry: &Entry) -> Result<(), JournalError> {
        let name = name(&entry.id, 0);
        let deleted = self.namespace.delete(&name, json!({})).await;
        deleted.map_err(|cause| self.namespace.failure(cause))?;
        self.informer.note_deleted(&name);
        Ok(())
    }
}

/// The name of one of an entry's Secrets.
pub(super) fn name(id: &str, part: usize) -> String {
    format!("kubemeld-{id}-{part}")
}
