//! Makes the objects in the backing CRDs of a side-by-side kind behave as one kind.
//!
//! A name is unique across the versions. No server can check two CRDs at once, so a create looks
//! in the other versions before it writes and again after, and takes its object back if a
//! namesake has appeared. Of two rivals in different replicas at least one sees the other, so
//! both are never acknowledged.

use std::sync::LazyLock;

use futures::future::join_all;
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::manifest::crd_name;
use crate::api::media::{Accept, Format, View};
use crate::api::{
    ApiError, Cause, Query, Reply, Request, Response, ResponseExt, Target, Verb, object,
};
use crate::convert::SideBySide;
use crate::member::served::{Pool, hash_of};
use crate::schema::protobuf;
use crate::translate::dispatch::Dispatcher;
use crate::translate::offer::Offer;

/// Creates of one name take turns within this process, so that one of them succeeds.
static CREATING: LazyLock<Pool<tokio::sync::Mutex<()>>> = LazyLock::new(Pool::default);

pub(super) async fn call(
    member: &Dispatcher,
    offer: &Offer,
    kind: &SideBySide,
    request: Request,
) -> Result<Response, ApiError> {
    let is_offered = |version: &str| offer.find(&kind.group, version, &kind.plural).is_some();
    let others = kind.versions.iter().map(String::as_str);
    let others: Vec<_> = others
        .filter(|one| *one != request.target.version && is_offered(one))
        .collect();
    if others.is_empty() || !is_offered(&request.target.version) {
        return member.call(request).await;
    }
    let call = Call {
        member,
        kind,
        others,
        request,
    };
    let applies = call
        .request
        .format()
        .is_ok_and(|format| format == Format::ApplyPatch);
    match call.request.verb() {
        Verb::Create | Verb::Patch if call.request.target.subresource.is_some() => {
            call.named().await
        }
        Verb::Create => call.create().await,
        Verb::Patch if applies => call.create().await,
        Verb::List if call.request.accept().view == View::Table => call.table().await,
        Verb::List | Verb::Watch | Verb::DeleteCollection => call.forward().await,
        Verb::Get | Verb::Update | Verb::Patch | Verb::Delete => call.named().await,
    }
}

struct Call<'a> {
    member: &'a Dispatcher,
    kind: &'a SideBySide,
    /// The versions beside the request's that the member has.
    others: Vec<&'a str>,
    request: Request,
}

impl Call<'_> {
    /// A request for one object. One that another version holds stays a 404, so that this
    /// version's controller leaves it alone, but the message names that version.
    async fn named(&self) -> Result<Response, ApiError> {
        let error = match self.forward().await?.success().await {
            Err(error) if error.is_not_found() => error,
            outcome => return outcome,
        };
        let name = self.request.target.name.as_deref().unwrap_or_default();
        let Ok(Some(version)) = self.holder(name).await else {
            return Err(error);
        };
        // The cause is what makes the fleet pass this 404 on.
        let cause = Cause {
            reason: "HeldInAnotherVersion".into(),
            message: self.held_in(version),
            field: "apiVersion".into(),
        };
        let (kind, asked) = (crd_name(self.kind), self.request.target.api_version());
        let message = format!("{kind} {name:?} not found in {asked}: {}", cause.message);
        Err(error
            .with_message(message)
            .with_detail("causes", json!([cause])))
    }

    /// A create, or an apply, which may be one.
    async fn create(&self) -> Result<Response, ApiError> {
        let name = self.request.target.name.clone().or_else(|| {
            let body = self.request.decode(protobuf::decode).ok()?;
            object::meta(&body, "name").map(str::to_owned)
        });
        let key = (
            self.member.name(),
            crd_name(self.kind),
            &self.request.target.namespace,
            &name,
        );
        let turn = CREATING.get_or(hash_of(&key), Default::default);
        let _turn = turn.lock().await;
        if let Some(name) = &name
            && let Some(version) = self.holder(name).await?
            && !self.exists(&self.request.target.version, name).await?
        {
            return Err(self.taken(name, version));
        }
        let response = self.forward().await?;
        if response.status() != StatusCode::CREATED || self.request.is_dry_run() {
            return Ok(response);
        }
        let reply = Reply::read(response).await?;
        // A Table of one row has the object in that row.
        let created = Some(&reply.body["rows"][0]["object"]).filter(|row| row.is_object());
        let created = created.unwrap_or(&reply.body);
        let name = object::name(created);
        if name.is_empty() {
            return Ok(reply.into_response());
        }
        match self.holder(name).await? {
            Some(version) => Err(self.take_back(created, self.taken(name, version)).await),
            None => Ok(reply.into_response()),
        }
    }

    async fn take_back(&self, created: &Value, refusal: ApiError) -> ApiError {
        let own = self
            .objects(&self.request.target.version)
            .named(object::name(created));
        let options = json!({"preconditions": {"uid": created["metadata"]["uid"]}});
        let request = self.request.derive(Method::DELETE, own);
        match self.send(request.with_body(Format::Json, &options)).await {
            Err(error) if !error.is_not_found() => {
                let message = format!(
                    "{refusal}; this one was made at the same moment, and is left to delete: {error}"
                );
                refusal.with_message(message)
            }
            _ => refusal,
        }
    }

    /// A Table warns of objects in the other versions, since people who list a kind expect all of it.
    async fn table(&self) -> Result<Response, ApiError> {
        if self.request.query.get("continue").is_some() {
            return self.forward().await;
        }
        let hidden = join_all(self.others.iter().map(|version| self.has_objects(version)));
        let (response, hidden) = tokio::join!(self.forward(), hidden);
        let mut response = response?;
        let SideBySide { group, plural, .. } = self.kind;
        for (version, _) in self.others.iter().zip(hidden).filter(|(_, has)| *has) {
            response.warn(&format!(
                "{plural}.{group} also has objects in {group}/{version}, which are not listed here; \
                 ask for {plural}.{version}.{group}"
            ));
        }
        Ok(response)
    }

    /// Whether the same list in another version would show anything to this caller.
    async fn has_objects(&self, version: &str) -> bool {
        let mut query = Query::default().with("limit", "1");
        for key in ["labelSelector", "fieldSelector"] {
            if let Some(selector) = self.request.query.get(key) {
                query.set(key, selector);
            }
        }
        let list = self.request.derive(Method::GET, self.objects(version));
        let list = self
            .send(
                list.with_query(query)
                    .accepting(Accept::METADATA.header(true)),
            )
            .await;
        list.is_ok_and(|list| list.body["items"][0].is_object())
    }

    /// The other version that has an object of this name.
    async fn holder(&self, name: &str) -> Result<Option<&str>, ApiError> {
        for version in &self.others {
            if self.exists(version, name).await? {
                return Ok(Some(version));
            }
        }
        Ok(None)
    }

    async fn exists(&self, version: &str, name: &str) -> Result<bool, ApiError> {
        let get = self
            .request
            .derive(Method::GET, self.objects(version).named(name));
        match self
            .send(get.accepting(Accept::METADATA.header(false)))
            .await
        {
            Ok(_) => Ok(true),
            Err(error) if error.is_not_found() => Ok(false),
            Err(error) => {
                let message =
                    format!("cannot check that {name:?} is unique across the versions: {error}");
                Err(error.with_message(message))
            }
        }
    }

    fn taken(&self, name: &str, version: &str) -> ApiError {
        let message = format!(
            "{} {name:?} already exists: {}",
            crd_name(self.kind),
            self.held_in(version)
        );
        ApiError::new(StatusCode::CONFLICT, "AlreadyExists", message)
            .about(&self.objects(version).named(name))
    }

    fn held_in(&self, version: &str) -> String {
        let SideBySide { group, plural, .. } = self.kind;
        format!(
            "it is held in {group}/{version}, which does not convert; ask for {plural}.{version}.{group}"
        )
    }

    fn objects(&self, version: &str) -> Target {
        Target::new(&self.kind.group, version, &self.kind.plural)
            .in_namespace(self.request.target.namespace.as_deref())
    }

    async fn forward(&self) -> Result<Response, ApiError> {
        self.member.call(self.request.clone()).await
    }

    async fn send(&self, request: Request) -> Result<Reply, ApiError> {
        Reply::read(self.member.call(request).await?).await
    }
}
