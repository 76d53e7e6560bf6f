//! The journal of several replicas: one Secret for each entry, in one namespace of one member.
//!
//! The entry is in an annotation, so one list of metadata shows the whole journal. Its change is the
//! data, and continues in further Secrets where it passes the 1 MiB that one holds. The entry is
//! sealed for the uid of its Secret, so a copy that someone puts back later does not open.

use std::collections::HashSet;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Method;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::seal::Seal;
use super::{Entry, JournalError, format};
use crate::api::media::{Accept, Format, View};
use crate::api::{ApiError, Query, Reply, Request, Target, object};
use crate::member::Member;

/// Says what a Secret is to the journal: `entry`, `part` or `lease`.
pub(super) const ROLE: &str = "kubemeld.io/journal";
/// The label that holds the [`fingerprint`] of an entry's object.
const OBJECT: &str = "kubemeld.io/object";
const ENTRY: &str = "kubemeld.io/entry";
const PART_SIZE: usize = 900 << 10;
/// An entry that has no content after this long was begun by a replica that died.
const ABANDONED: SignedDuration = SignedDuration::from_mins(10);

/// The journal's namespace, used with the proxy's own credential.
#[derive(Clone)]
pub(super) struct Namespace {
    member: Arc<Member>,
    name: String,
}

pub(super) struct Secrets {
    namespace: Namespace,
    seal: Seal,
    /// Secrets that do not open and have been reported.
    foreign: Mutex<HashSet<String>>,
}

impl Namespace {
    fn request(&self, method: Method, name: Option<&str>) -> Request {
        let mut target = Target::new("", "v1", "secrets").in_namespace(Some(&self.name));
        target.name = name.map(str::to_owned);
        Request::new(method, target, Arc::default())
    }

    async fn send(&self, request: Request) -> Result<Value, ApiError> {
        let reply = async { Reply::read(self.member.call(request).await?).await };
        let reply = reply
            .await
            .map_err(|error| error.on_member(self.member.name()))?;
        Ok(reply.body)
    }

    pub(super) async fn get(&self, name: &str) -> Result<Value, ApiError> {
        self.send(self.request(Method::GET, Some(name))).await
    }

    pub(super) async fn create(&self, secret: &Value) -> Result<Value, ApiError> {
        self.send(
            self.request(Method::POST, None)
                .with_body(Format::Json, secret),
        )
        .await
    }

    pub(super) async fn patch(&self, name: &str, patch: &Value) -> Result<Value, ApiError> {
        let request = self.request(Method::PATCH, Some(name));
        self.send(request.with_body(Format::MergePatch, patch))
            .await
    }

    /// A Secret that is gone, or is no longer as the preconditions say, counts as deleted.
    pub(super) async fn delete(&self, name: &str, preconditions: Value) -> Result<(), ApiError> {
        let options =
            json!({"kind": "DeleteOptions", "apiVersion": "v1", "preconditions": preconditions});
        let request = self.request(Method::DELETE, Some(name));
        match self.send(request.with_body(Format::Json, &options)).await {
            Err(error) if !error.is_not_found() && !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }

    pub(super) fn failure(&self, cause: ApiError) -> JournalError {
        JournalError::Unreachable {
            namespace: self.name.clone(),
            cause,
        }
    }
}

impl Secrets {
    pub(super) fn new(member: Arc<Member>, name: String, seal: Seal) -> Self {
        let namespace = Namespace { member, name };
        Self {
            namespace,
            seal,
            foreign: Mutex::default(),
        }
    }

    pub(super) fn namespace(&self) -> &Namespace {
        &self.namespace
    }

    pub(super) async fn entries(
        &self,
        object: Option<&str>,
    ) -> Result<Vec<Arc<Entry>>, JournalError> {
        let only = object
            .map(|object| format!(",{OBJECT}={}", fingerprint(object)))
            .unwrap_or_default();
        let metadata = Accept {
            view: View::Metadata,
            ..Accept::OBJECT
        };
        let list = self
            .namespace
            .request(Method::GET, None)
            .accepting(metadata.header(true));
        let list =
            list.with_query(Query::default().with("labelSelector", format!("{ROLE}=entry{only}")));
        let list = self
            .namespace
            .send(list)
            .await
            .map_err(|it| self.namespace.failure(it))?;
        let mut entries = Vec::new();
        for secret in list["items"].as_array().into_iter().flatten() {
            match object::annotation(secret, ENTRY) {
                Some(sealed) => entries.extend(self.open_entry(secret, sealed).map(Arc::new)),
                None => self.clear_if_abandoned(secret).await,
            }
        }
        entries.sort_by(|one: &Arc<Entry>, other| one.id.cmp(&other.id));
        Ok(entries)
    }

    fn open_entry(&self, secret: &Value, sealed: &str) -> Option<Entry> {
        let uid = object::meta(secret, "uid")?;
        let json = STANDARD
            .decode(sealed)
            .ok()
            .and_then(|it| self.seal.open(uid, &it));
        let entry = json.and_then(|json| format::decode(&json));
        if entry.is_none() && self.foreign.lock().insert(uid.to_owned()) {
            tracing::error!(
                secret = object::name(secret),
                "a journal entry is left alone: it is forged, or from a replica with another key or a newer release"
            );
        }
        entry
    }

    async fn clear_if_abandoned(&self, secret: &Value) {
        let created = object::meta(secret, "creationTimestamp").and_then(|it| it.parse().ok());
        if created.is_some_and(|it: Timestamp| Timestamp::now().duration_since(it) > ABANDONED) {
            let unchanged = json!({"resourceVersion": secret["metadata"]["resourceVersion"]});
            // The next list tries again.
            let _ = self.namespace.delete(object::name(secret), unchanged).await;
        }
    }

    /// The entry counts from the last step on, when its Secret gets the annotation.
    pub(super) async fn insert(&self, entry: &Entry, work: &[u8]) -> Result<(), JournalError> {
        let failure = |cause| self.namespace.failure(cause);
        let sealed = self.close(entry, &entry.id, work)?;
        let (mut head, count) = (Value::Null, sealed.len().div_ceil(PART_SIZE));
        for (number, part) in sealed.chunks(PART_SIZE).enumerate() {
            let mut secret = json!({
                "metadata": {"name": name(entry, number), "labels": {ROLE: "entry"}},
                "data": {"work": STANDARD.encode(part)},
                "stringData": {"parts": count.to_string()},
            });
            object::set(
                &mut secret,
                &["metadata", "labels", OBJECT],
                fingerprint(&entry.object()),
            );
            if number > 0 {
                let owner = json!({"apiVersion": "v1", "kind": "Secret", "name": head["name"], "uid": head["uid"]});
                object::set(&mut secret, &["metadata", "labels", ROLE], "part");
                object::set(
                    &mut secret,
                    &["metadata", "ownerReferences"],
                    json!([owner]),
                );
            }
            let created = self.namespace.create(&secret).await.map_err(failure)?;
            if number == 0 {
                head = created["metadata"].clone();
            }
        }
        let annotated = self
            .annotate(entry, head["uid"].as_str().unwrap_or_default())
            .await;
        if annotated.is_err() {
            // It may have been stored all the same, and its write is about to be refused.
            let _ = self.remove(entry).await;
        }
        annotated
    }

    pub(super) async fn update(&self, entry: &Entry) -> Result<(), JournalError> {
        let secret = self.namespace.get(&name(entry, 0)).await;
        let secret = secret.map_err(|cause| self.namespace.failure(cause))?;
        let current =
            object::annotation(&secret, ENTRY).and_then(|it| self.open_entry(&secret, it));
        match current.and(object::meta(&secret, "uid")) {
            Some(uid) => self.annotate(entry, uid).await,
            None => Err(JournalError::Unreadable(entry.id.clone())),
        }
    }

    async fn annotate(&self, entry: &Entry, uid: &str) -> Result<(), JournalError> {
        let sealed = self.close(entry, uid, &format::encode(entry))?;
        let patch =
            json!({"metadata": {"uid": uid, "annotations": {ENTRY: STANDARD.encode(sealed)}}});
        let patched = self.namespace.patch(&name(entry, 0), &patch).await;
        patched
            .map(drop)
            .map_err(|cause| self.namespace.failure(cause))
    }

    fn close(&self, entry: &Entry, place: &str, content: &[u8]) -> Result<Vec<u8>, JournalError> {
        self.seal
            .close(place, content)
            .ok_or_else(|| JournalError::Unreadable(entry.id.clone()))
    }

    pub(super) async fn work(&self, entry: &Entry) -> Result<Vec<u8>, JournalError> {
        let unreadable = || JournalError::Unreadable(entry.id.clone());
        let mut sealed = Vec::new();
        for number in 0..=entry.bytes / PART_SIZE + 1 {
            let secret = match self.namespace.get(&name(entry, number)).await {
                Err(error) if error.is_not_found() => break,
                secret => secret.map_err(|cause| self.namespace.failure(cause))?,
            };
            let field = |key: &str| STANDARD.decode(secret["data"][key].as_str()?).ok();
            sealed.extend(field("work").ok_or_else(unreadable)?);
            if field("parts") == Some((number + 1).to_string().into_bytes()) {
                break;
            }
        }
        self.seal.open(&entry.id, &sealed).ok_or_else(unreadable)
    }

    /// The member's garbage collector removes the further parts.
    pub(super) async fn remove(&self, entry: &Entry) -> Result<(), JournalError> {
        let deleted = self.namespace.delete(&name(entry, 0), json!({})).await;
        deleted.map_err(|cause| self.namespace.failure(cause))
    }
}

/// An object's key in a form that fits a name or a label.
pub(super) fn fingerprint(object: &str) -> String {
    let hash = digest(&SHA256, object.as_bytes());
    hash.as_ref()
        .iter()
        .take(20)
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

fn name(entry: &Entry, part: usize) -> String {
    format!("kubemeld-{}-{part}", entry.id)
}
