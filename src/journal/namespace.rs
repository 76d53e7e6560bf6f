//! The requests to the namespace that holds a journal of Secrets.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use http::Method;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::JournalError;
use crate::api::media::{Accept, Format};
use crate::api::split::ValueReader;
use crate::api::{ApiError, Query, Reply, Request, ResponseExt, Target, object};
use crate::member::Member;

/// Says what a Secret is to the journal: `entry`, `part` or `lease`.
pub(super) const ROLE: &str = "kubemeld.io/journal";
/// The annotation that holds a sealed entry.
pub(super) const ENTRY: &str = "kubemeld.io/entry";
/// An entry that has no content after this long was begun by a replica that died.
const ABANDONED: SignedDuration = SignedDuration::from_mins(10);
const WATCH_SECONDS: &str = "600";

/// The journal's namespace, used with the proxy's own credential.
#[derive(Clone)]
pub(super) struct Namespace {
    member: Arc<Member>,
    name: String,
}

impl Namespace {
    pub(super) fn new(member: Arc<Member>, name: String) -> Self {
        Self { member, name }
    }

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

    /// The metadata of the Secrets that a label selector matches.
    pub(super) async fn list(&self, selector: &str) -> Result<Value, ApiError> {
        let list = self
            .request(Method::GET, None)
            .accepting(Accept::METADATA.header(true));
        let query = Query::default().with("labelSelector", selector);
        let list = self.send(list.with_query(query)).await?;
        for secret in list["items"].as_array().into_iter().flatten() {
            self.clear_if_abandoned(secret).await;
        }
        Ok(list)
    }

    async fn clear_if_abandoned(&self, secret: &Value) {
        let created = object::meta(secret, "creationTimestamp").and_then(|it| it.parse().ok());
        if object::label(secret, ROLE) == Some("entry")
            && object::annotation(secret, ENTRY).is_none()
            && created.is_some_and(|it: Timestamp| Timestamp::now().duration_since(it) > ABANDONED)
        {
            let unchanged = json!({"resourceVersion": secret["metadata"]["resourceVersion"]});
            // The next list tries again.
            let _ = self.delete(object::name(secret), unchanged).await;
        }
    }

    /// The events that follow a list, for some minutes.
    pub(super) async fn watch(
        &self,
        selector: &str,
        list: &Value,
    ) -> Result<ValueReader, ApiError> {
        let query = Query::default()
            .with("watch", "true")
            .with("labelSelector", selector)
            .with("timeoutSeconds", WATCH_SECONDS)
            .with(
                "resourceVersion",
                object::meta(list, "resourceVersion").unwrap_or_default(),
            );
        let watch = self
            .request(Method::GET, None)
            .accepting(Accept::METADATA.header(false));
        let response = self
            .member
            .call(watch.with_query(query))
            .await?
            .success()
            .await?;
        Ok(ValueReader::new(response.into_plain_body()))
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

/// An object's key in a form that fits a name or a label.
pub(super) fn fingerprint(object: &str) -> String {
    let hash = digest(&SHA256, object.as_bytes());
    hash.as_ref()
        .iter()
        .take(20)
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
