//! Asks a member whether it would allow the caller a request.

use http::Method;
use serde_json::json;

use crate::api::media::Format;
use crate::api::text::printable;
use crate::api::{ApiError, Request, Target};
use crate::fleet::members::ScopeMember;

/// The review that asks whether the caller of `origin` may use `verb` on `target`.
pub(super) fn review(origin: &Request, verb: &str, target: &Target) -> Request {
    let attributes = json!({
        "verb": verb, "group": target.group, "resource": target.resource,
        "subresource": target.subresource, "namespace": target.namespace, "name": target.name,
    });
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": attributes},
    });
    let reviews = Target::new("authorization.k8s.io", "v1", "selfsubjectaccessreviews");
    origin
        .derive(Method::POST, reviews)
        .with_body(Format::Json, &review)
}

/// Fails with 403 unless the member allows the caller of `origin` to use `verb` on `target`.
pub(crate) async fn check(
    member: &ScopeMember,
    origin: &Request,
    verb: &str,
    target: &Target,
) -> Result<(), ApiError> {
    // A create is authorized before its name is known.
    let mut asked = target.clone();
    asked.name.take_if(|_| verb == "create");
    if member.send(review(origin, verb, &asked)).await?.body["status"]["allowed"] == true {
        return Ok(());
    }
    let user = origin.caller.user.as_ref();
    let user = user.map_or("the member's own credential".to_owned(), |it| {
        format!("user {:?}", it.name)
    });
    let within = target.namespace.as_deref();
    let within = within
        .map(|it| format!(" in the namespace {}", printable(it)))
        .unwrap_or_default();
    let (resource, name) = (
        target.group_resource(),
        target.name.as_deref().unwrap_or_default(),
    );
    let message = format!("{user} cannot {verb} {resource} {name:?}{within}");
    Err(ApiError::forbidden(message)
        .about(target)
        .on_member(member.name()))
}
