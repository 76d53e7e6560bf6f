//! The steps that every request goes through before its handler, as one tower stack.
//!
//! Each step is an `async fn` that gets the request and the rest of the stack. A step that learns
//! something hands on a richer type, so the compiler holds the steps in their order.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use http::{HeaderValue, StatusCode, Version, header};
use hyper::body::Incoming;
use tower::util::ServiceFn;
use tower::{Service, ServiceBuilder, ServiceExt, service_fn};
use tracing::{Instrument, Span, field};

use super::context::{Labels, RequestContext};
use super::identity::{self, Principal};
use super::peer::Peer;
use super::shared::ServerState;
use super::{compress, handler, pretty};
use crate::api::{ApiError, Response};

/// A request as it arrives.
struct Inbound {
    request: http::Request<Incoming>,
    state: Arc<ServerState>,
    peer: Arc<Peer>,
    labels: Arc<Labels>,
}

struct Authenticated {
    inbound: Inbound,
    principal: Principal,
    authorization: Option<HeaderValue>,
}

type Routed = (RequestContext, http::Request<Incoming>);

pub(super) fn call(
    request: http::Request<Incoming>,
    state: Arc<ServerState>,
    peer: Arc<Peer>,
) -> impl Future<Output = Result<Response, Infallible>> + Send + 'static {
    let stack = ServiceBuilder::new()
        .map_response(for_this_hop)
        .map_response(compress::if_worthwhile)
        // Errors are indented too, so this is outside of the step that turns them into responses.
        .layer_fn(|next| around(indent, next))
        // Outside of authentication, so that a refusal has a span and is counted.
        .layer_fn(|next| around(observe, next))
        // Before routing, so that nobody without a credential learns which scopes exist.
        .layer_fn(|next| around(authenticate, next))
        .layer_fn(|next| around(route, next))
        // After routing, since the members of the scope decide who may impersonate.
        .layer_fn(|next| around(impersonate, next))
        .service_fn(|(context, request): Routed| handler::handle(context, request));
    // An HTTP/2 stream keeps the room of this future for as long as its body lasts, as a watch's does.
    Box::pin(stack.oneshot(Inbound {
        request,
        state,
        peer,
        labels: Arc::default(),
    }))
}

/// The service that gives each request to `step`, together with the rest of the stack.
fn around<R, S: Clone, F>(step: fn(R, S) -> F, next: S) -> ServiceFn<impl Fn(R) -> F + Clone> {
    service_fn(move |request| step(request, next.clone()))
}

/// Removes what a member's response says about the connection to that member.
fn for_this_hop(mut response: Response) -> Response {
    *response.version_mut() = Version::default();
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        response.headers_mut().remove(header::CONNECTION);
    }
    response
}

async fn indent(
    inbound: Inbound,
    next: impl Service<Inbound, Response = Response, Error = Infallible>,
) -> Result<Response, Infallible> {
    let (is_asked, labels) = (pretty::is_asked(&inbound.request), inbound.labels.clone());
    let response = next.oneshot(inbound).await?;
    // Events are one to a line, and a channel's bytes are not ours to change.
    Ok(
        match is_asked && !matches!(labels.verb.get(), Some(&("watch" | "connect"))) {
            true => pretty::indented(response),
            false => response,
        },
    )
}

/// Gives the request a span, turns any error into a `Status`, and counts the answer.
async fn observe(
    inbound: Inbound,
    next: impl Service<Inbound, Response = Response, Error = ApiError>,
) -> Result<Response, Infallible> {
    let span = tracing::debug_span!(
        "request",
        id = %format_args!("{:08x}", fastrand::u32(..)),
        method = %inbound.request.method(),
        path = inbound.request.uri().path(),
        user = field::Empty,
    );
    let (state, labels, started) = (
        inbound.state.clone(),
        inbound.labels.clone(),
        Instant::now(),
    );
    let answer = next.oneshot(inbound).instrument(span.clone()).await;
    let response = answer.unwrap_or_else(ApiError::into_response);
    let (code, took) = (response.status(), started.elapsed());
    tracing::debug!(parent: &span, code = code.as_u16(), ?took, "answered");
    let scope = labels.scope.get().cloned().unwrap_or_default();
    let verb = labels.verb.get().copied().unwrap_or("other");
    state.metrics.record(scope, verb, code, took);
    Ok(response)
}

async fn authenticate(
    mut inbound: Inbound,
    next: impl Service<Authenticated, Response = Response, Error = ApiError>,
) -> Result<Response, ApiError> {
    let authorization = inbound.request.headers_mut().remove(header::AUTHORIZATION);
    let (auth, certificate) = (inbound.state.auth(), inbound.peer.certificate.as_ref());
    let principal = auth
        .authenticator
        .authenticate(authorization.as_ref(), certificate)
        .await?;
    inbound.peer.authenticated.store(true, Ordering::Relaxed);
    Span::current().record("user", &*principal.name);
    let authenticated = Authenticated {
        inbound,
        principal,
        authorization,
    };
    next.oneshot(authenticated).await
}

async fn route(
    authenticated: Authenticated,
    next: impl Service<Routed, Response = Response, Error = ApiError>,
) -> Result<Response, ApiError> {
    let Authenticated {
        inbound,
        principal,
        authorization,
    } = authenticated;
    let topology = inbound.state.topology();
    let (scope, _) = topology.route(inbound.request.uri().path())?;
    inbound.labels.scope.get_or_init(|| scope.path().to_owned());
    let context = RequestContext {
        state: inbound.state,
        config: topology.config.clone(),
        scope: scope.clone(),
        caller: principal.caller.clone(),
        principal,
        authorization,
        peer: inbound.peer,
        labels: inbound.labels,
    };
    next.oneshot((context, inbound.request)).await
}

async fn impersonate(
    (mut context, request): Routed,
    next: impl Service<Routed, Response = Response, Error = ApiError>,
) -> Result<Response, ApiError> {
    if let Some(user) = identity::requested_user(request.headers())? {
        let (auth, members) = (context.state.auth(), context.scope.members());
        let allowed = identity::acting_as(user, &context.principal, members, &auth.access);
        context.caller = Box::pin(allowed).await?;
    }
    next.oneshot((context, request)).await
}
