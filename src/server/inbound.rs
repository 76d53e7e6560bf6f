//! Takes from a client's HTTP request what may be passed on, within the limits.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::timeout;

use crate::api::memory::Reservation;
use crate::api::selector::FieldSelector;
use crate::api::{ApiError, Body, Query, Target, limits, text};

/// The API server's own deadline for a request.
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// Removes the headers of this hop, and all that say who the caller is: a member must hear that
/// only from the proxy.
pub(super) fn end_to_end(mut headers: HeaderMap, upgrade: bool) -> HeaderMap {
    let is_dropped = |name: &&HeaderName| match name.as_str() {
        "upgrade" => !upgrade,
        "authorization" | "host" | "content-length" | "expect" | "connection" | "keep-alive"
        | "te" | "trailer" | "transfer-encoding" | "http2-settings" => true,
        name => ["impersonate-", "x-remote-", "proxy-"]
            .iter()
            .any(|start| name.starts_with(start)),
    };
    let dropped: Vec<HeaderName> = headers.keys().filter(is_dropped).cloned().collect();
    for name in dropped {
        headers.remove(name);
    }
    if upgrade {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    }
    headers
}

pub(super) fn streamed(body: Incoming) -> Body {
    Body::wrap(body.map_err(|error| {
        ApiError::bad_request(format!(
            "the request's body broke off: {}",
            text::root_cause(&error)
        ))
    }))
}

/// Reads a whole body, whose bytes are added to `memory` before they are held.
pub(super) async fn read(body: Incoming, memory: &mut Reservation) -> Result<Bytes, ApiError> {
    let mut body = streamed(body);
    let read = timeout(BODY_TIMEOUT, collect(&mut body, memory))
        .await
        .map_err(|_| {
            ApiError::new(
                StatusCode::REQUEST_TIMEOUT,
                "Timeout",
                "the request's body took over a minute",
            )
        })?;
    if read.is_err() {
        // A client that is still sending when the connection closes sees a reset and not the answer.
        tokio::spawn(timeout(Duration::from_secs(2), async move {
            while let Ok(Some(_)) = body.chunk().await {}
        }));
    }
    read
}

async fn collect(body: &mut Body, memory: &mut Reservation) -> Result<Bytes, ApiError> {
    let mut whole = Vec::new();
    let mut make_room = |whole: &mut Vec<u8>, length: usize| {
        if length > limits::REQUEST_BODY {
            return Err(ApiError::too_large(format!(
                "Request entity too large: limit is {}",
                limits::REQUEST_BODY
            )));
        }
        if length > whole.capacity() {
            let capacity = length.max(whole.capacity() * 2);
            memory.grow(capacity - whole.capacity())?;
            whole.reserve_exact(capacity - whole.len());
        }
        Ok(())
    };
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    make_room(&mut whole, announced)?;
    while let Some(chunk) = body.chunk().await? {
        let length = whole.len() + chunk.len();
        make_room(&mut whole, length)?;
        whole.extend_from_slice(&chunk);
    }
    Ok(whole.into())
}

/// Rewrites a `/watch/` path as the list and query that replaced it.
pub(super) fn as_watch(mut target: Target, query: &mut Query) -> Result<Target, ApiError> {
    if target.subresource.is_some() {
        return Err(ApiError::not_found("a subresource cannot be watched"));
    }
    query.set("watch", "true");
    if let Some(name) = target.name.take() {
        let mut selector = FieldSelector::parse(query.get("fieldSelector").unwrap_or_default())?;
        selector.require("metadata.name", &name);
        query.set("fieldSelector", selector.to_string());
    }
    Ok(target)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn traces_go_on_and_claims_of_identity_do_not() {
        let kept = [
            "traceparent",
            "audit-id",
            "user-agent",
            "sec-websocket-protocol",
        ];
        let dropped = [
            "authorization",
            "impersonate-extra-a",
            "x-remote-user",
            "x-remote-extra-a",
            "proxy-authorization",
            "upgrade",
        ];
        let sent = kept
            .iter()
            .chain(&dropped)
            .map(|name| (HeaderName::from_static(name), HeaderValue::from_static("x")));
        let passed = end_to_end(sent.collect(), false);
        assert!(
            passed.len() == kept.len() && kept.iter().all(|name| passed.contains_key(*name)),
            "{passed:?}"
        );
    }
}
