//! Recognises the one refusal that needs no proof: an API server's 404 for a single object.
//!
//! Every create reads one of those. The server gives it only after it has authorized the request and
//! asked its storage, and a gateway that has lost its cluster does not know enough to word it.

use http::{StatusCode, header};
use serde::Deserialize;

use super::probe::AUDIT_ID;
use crate::api::{ApiError, Body, Response, Target, limits};

#[derive(Deserialize)]
struct Status {
    message: String,
    details: Details,
}

#[derive(Deserialize)]
struct Details {
    name: String,
}

/// Whether `response` says that the object of `target` does not exist, in the API server's words.
/// The body is read and put back.
pub(super) async fn is_missing_object(
    response: &mut Response,
    target: &Target,
    needs_audit_id: bool,
) -> Result<bool, ApiError> {
    let headers = response.headers();
    let is_candidate = response.status() == StatusCode::NOT_FOUND
        && !headers.contains_key(header::CONTENT_ENCODING)
        && (headers.contains_key(AUDIT_ID) || !needs_audit_id);
    let Some(name) = target.name.as_ref().filter(|_| is_candidate) else {
        return Ok(false);
    };
    let body = std::mem::replace(response.body_mut(), Body::empty());
    let body = body.read(limits::OBJECT).await?;
    *response.body_mut() = body.clone().into();
    let message = format!("{} {name:?} not found", target.group_resource());
    Ok(match serde_json::from_slice::<Status>(&body) {
        Ok(status) => status.message == message && status.details.name == *name,
        // Protobuf holds the message as it is.
        Err(_) => {
            body.starts_with(b"k8s\0") && memchr::memmem::find(&body, message.as_bytes()).is_some()
        }
    })
}
