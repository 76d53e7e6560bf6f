//! Asks members what a caller may do, as that caller, so that the proxy needs no right to ask.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use http::Method;
use serde_json::{Value, json};

use super::digest::Digest;
use super::principal::Principal;
use super::recent::Recent;
use crate::api::media::Format;
use crate::api::selector::FieldSelector;
use crate::api::{ApiError, Caller, Reply, Request, Target};
use crate::translate::Translator;

/// What the members have lately allowed, by member, caller and question. A refusal is not kept.
pub(in crate::server) struct Access(Recent<(String, Arc<Caller>, Digest), ()>);

impl Access {
    pub(in crate::server) fn new(lifetime: Duration) -> Self {
        Self(Recent::new(lifetime))
    }

    /// Each member's answer to `spec`, which is that of a SelfSubjectAccessReview.
    pub(in crate::server) async fn answers(
        &self,
        members: &[Arc<Translator>],
        caller: &Arc<Caller>,
        spec: &Value,
    ) -> Vec<Result<bool, ApiError>> {
        join_all(
            members
                .iter()
                .map(|member| self.answer(member, caller, spec)),
        )
        .await
    }

    async fn answer(
        &self,
        member: &Translator,
        caller: &Arc<Caller>,
        spec: &Value,
    ) -> Result<bool, ApiError> {
        // The caller chooses the names in a question, and so its size.
        let question = Digest::of(spec.to_string().as_bytes());
        let key = (member.name().to_owned(), caller.clone(), question);
        if self.0.get(&key).is_some() {
            return Ok(true);
        }
        let allowed = ask(member, caller.clone(), spec).await?;
        if allowed {
            self.0.remember(key, ());
        }
        Ok(allowed)
    }

    /// Refuses unless every member allows `spec`; `what` is the same in words.
    pub(in crate::server) async fn require(
        &self,
        members: &[Arc<Translator>],
        principal: &Principal,
        spec: &Value,
        what: &str,
    ) -> Result<(), ApiError> {
        for (member, answer) in members
            .iter()
            .zip(self.answers(members, &principal.caller, spec).await)
        {
            if !answer? {
                return Err(ApiError::forbidden(format!(
                    "User {:?} cannot {what}",
                    principal.name
                ))
                .on_member(member.name()));
            }
        }
        Ok(())
    }

    /// The `spec` of an access review that asks whether `request` is allowed.
    pub(in crate::server) fn spec_of(request: &Request) -> Value {
        let Target {
            group,
            version,
            resource,
            namespace,
            name,
            subresource,
            ..
        } = &request.target;
        let selector = FieldSelector::parse(request.query.get("fieldSelector").unwrap_or_default())
            .unwrap_or_default();
        // An API server authorizes a request for a Namespace as one within that namespace.
        let is_namespace = group.is_empty() && resource == "namespaces";
        let namespace = if is_namespace { name } else { namespace };
        json!({"resourceAttributes": {
            "verb": request.verb().as_str(),
            "group": group,
            "version": version,
            "resource": resource,
            "subresource": subresource,
            "namespace": namespace,
            "name": name.as_deref().or(selector.required("metadata.name")),
        }})
    }
}

pub(crate) async fn ask(
    member: &Translator,
    caller: Arc<Caller>,
    spec: &Value,
) -> Result<bool, ApiError> {
    let answer = async { Reply::read(member.call(question(caller, spec)).await?).await }.await;
    Ok(answer.map_err(|error| error.on_member(member.name()))?.body["status"]["allowed"] == true)
}

pub(super) fn question(caller: Arc<Caller>, spec: &Value) -> Request {
    let target = Target::new("authorization.k8s.io", "v1", "selfsubjectaccessreviews");
    let review = json!({"apiVersion": target.api_version(), "kind": "SelfSubjectAccessReview", "spec": spec});
    Request::new(Method::POST, target, caller).with_body(Format::Json, &review)
}
