//! Serves one request of a known caller to a known scope, from its path to its response.

use std::future::poll_fn;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, select_all};
use http::request::Parts;
use http::{Method, StatusCode, header};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::context::RequestContext;
use super::identity::Access;
use super::observe::audit;
use super::quota::{Permit, Use};
use super::reauth::WatchReauth;
use super::{body_budget, inbound, marks, probes, stream, upgrade};
use crate::api::{
    ApiError, Caller, Parsed, Query, Request, Response, Target, Upload, Verb, compute,
    json_response, memory,
};
use crate::member::Outgoing;
use crate::member::served::is_built_in_group;

/// Where a scope lists who uses removed versions, as `items`.
pub(crate) const REMOVED_VERSIONS_PATH: &str = "/kubemeld/v1/removed-versions";

pub(super) async fn handle(
    context: RequestContext,
    request: http::Request<Incoming>,
) -> Result<Response, ApiError> {
    let (mut parts, body) = request.into_parts();
    let uri = std::mem::take(&mut parts.uri);
    let path = context.scope.path_within(uri.path());
    let mut query = Query::parse(uri.query().unwrap_or_default());
    let target = match Target::parse(path)? {
        Parsed::Resource(target) => target,
        Parsed::Watch(target) if parts.method == Method::GET => {
            inbound::as_watch(target, &mut query)?
        }
        Parsed::Watch(_) => {
            return Err(ApiError::method_not_allowed(
                "a /watch/ path takes only GET",
            ));
        }
        Parsed::Other => return Box::pin(non_resource(&context, parts, path, query, body)).await,
    };
    // `curl --http2` offers h2c, which is about this hop and not for the member.
    let upgrades = parts
        .headers
        .get(header::UPGRADE)
        .is_some_and(|protocol| protocol != "h2c");
    let client = parts.extensions.remove::<OnUpgrade>().filter(|_| upgrades);
    let request = Request {
        method: parts.method,
        target,
        query,
        headers: inbound::end_to_end(parts.headers, client.is_some()),
        caller: context.caller.clone(),
        body: Bytes::new(),
        upload: None,
        client_gone: None,
        gzip_in_transit: false,
    };
    context.labels.verb.get_or_init(|| request.verb_name());
    resource(&context, request, body, client).await
}

/// `client` is the client's connection, if it asks for an upgrade.
async fn resource(
    context: &RequestContext,
    request: Request,
    body: Incoming,
    client: Option<OnUpgrade>,
) -> Result<Response, ApiError> {
    let follows =
        request.target.subresource.as_deref() == Some("log") && request.query.flag("follow");
    let open_ended = request.verb() == Verb::Watch || follows;
    let is_stream = open_ended || client.is_some();
    let mut permit = admit(context, if is_stream { Use::Stream } else { Use::Request })?;
    permit.memory = body_budget::reserve_for_head(context, &request)?;
    context
        .state
        .metrics
        .usage
        .note(&context.principal.name, &request);
    let stop = match open_ended {
        true => Some(Box::pin(end_of_stream(context, &request)).await),
        false => None,
    };
    let (response, permit) = if request.verb().is_read() && !request.is_write() {
        // An API server ignores the body of a read. The future is boxed, or every request would
        // move the largest future of any layer.
        (marks::call(&context.scope, request).boxed().await?, permit)
    } else {
        Box::pin(write(context, request, body, permit)).await?
    };
    Ok(match client {
        Some(client) if response.status() == StatusCode::SWITCHING_PROTOCOLS => {
            upgrade::splice(client, response, permit)
        }
        _ => stream::hold(response, permit, stop),
    })
}

/// Serves a write, a channel or a review. A write runs in a task of its own, so that a client that
/// hangs up cannot stop it between two members, nor keep it out of the audit log.
async fn write(
    context: &RequestContext,
    mut request: Request,
    body: Incoming,
    permit: Permit,
) -> Result<(Response, Permit), ApiError> {
    let mut memory = memory::reserve(&context.caller, 0)?;
    let mut admitted = Ok(0);
    if http_body::Body::is_end_stream(&body) {
        drop(body);
    } else if request.is_connect() {
        request.upload = Some(Upload::new(inbound::streamed(body)));
    } else {
        request.body = inbound::read(body, &mut memory).await?;
        admitted = body_budget::reserve(context, &request, &mut memory).await;
    }
    if admitted.is_err() {
        request.body = Bytes::new();
    }
    // A tree is several times the size of the JSON that it was parsed from.
    let size = admitted
        .as_ref()
        .map_or(0, |tree| request.body.len().max(tree / 8));
    let (scope, user) = (context.scope.clone(), &context.principal.name);
    let begin_line = || audit::Line::of_resource(user, scope.path(), &mut request);
    let line = compute::run(size, begin_line);
    let (is_audited, is_channel) = (request.is_write(), request.opens_channel());
    let _hang_up = request
        .client_gone
        .insert(CancellationToken::new())
        .clone()
        .drop_guard();
    let mut write = async move {
        let _memory = memory;
        let call = async {
            admitted?;
            marks::call(&scope, request).boxed().await
        };
        let answer = if is_audited {
            line.record(call).await
        } else {
            call.await
        };
        Ok((answer?, permit))
    }
    .boxed();
    let write = poll_fn(move |task| compute::run(size, || write.poll_unpin(task)));
    // The other end of a channel may never answer, and a review changes nothing.
    if is_channel || !is_audited {
        return write.await;
    }
    let finished = context
        .state
        .lifetime
        .tasks
        .spawn(write.in_current_span())
        .await;
    finished.map_err(|_| {
        ApiError::internal("the write stopped unexpectedly; read the object to see its state")
    })?
}

/// The result completes when a watch or a followed log has to end.
async fn end_of_stream(context: &RequestContext, request: &Request) -> BoxFuture<'static, ()> {
    let mut ends = vec![
        context
            .scope
            .retired
            .child_token()
            .cancelled_owned()
            .boxed(),
    ];
    if !is_built_in_group(&request.target.group) {
        ends.push(context.state.rules_changed().cancelled_owned().boxed());
    }
    if context.config.authentication.is_some() {
        let reauth = WatchReauth {
            authorization: context.authorization.clone(),
            peer: context.peer.clone(),
            scope: context.scope.clone(),
            caller: context.caller.clone(),
            review: Access::spec_of(request),
        };
        ends.push(reauth.revocation(context.state.clone()).await);
    }
    select_all(ends).map(drop).boxed()
}

/// Serves discovery, probes, metrics, kubemeld's own commands and a member's other paths.
async fn non_resource(
    context: &RequestContext,
    parts: Parts,
    path: &str,
    query: Query,
    body: Incoming,
) -> Result<Response, ApiError> {
    let RequestContext { state, scope, .. } = context;
    let permit = admit(context, Use::Request)?;
    if scope.is_fleet()
        && let Some(answer) = probes::answer(path, state)
    {
        return Ok(answer);
    }
    if path == REMOVED_VERSIONS_PATH {
        require_metrics_access(context).await?;
        let uses = json!({"items": state.metrics.usage.all()});
        return Ok(json_response(StatusCode::OK, &uses));
    }
    if path == "/metrics" && scope.is_fleet() {
        require_metrics_access(context).await?;
        return Ok(state.metrics_page().await);
    }
    let mut memory = memory::reserve(&context.caller, 0)?;
    let mut request = Outgoing {
        method: parts.method,
        headers: inbound::end_to_end(parts.headers, false),
        caller: context.caller.clone(),
        body: inbound::read(body, &mut memory).await?,
        ..Outgoing::get(path, "")
    };
    let response = if matches!(request.method, Method::GET | Method::HEAD) {
        scope.call_path(request, &query).await?
    } else {
        if scope.is_fleet() {
            body_budget::reserve_for_command(&request.body, &mut memory)?;
        }
        let line = audit::Line::of_path(&context.principal.name, scope.path(), &mut request);
        line.record(scope.call_path(request, &query)).await?
    };
    Ok(stream::hold(response, permit, None))
}

/// Metrics name other callers, so they are for those who may read some member's own metrics.
async fn require_metrics_access(context: &RequestContext) -> Result<(), ApiError> {
    if *context.caller == Caller::default() {
        return Ok(());
    }
    let review = json!({"nonResourceAttributes": {"verb": "get", "path": "/metrics"}});
    let (auth, members) = (context.state.auth(), context.scope.members());
    let answers = auth.access.answers(members, &context.caller, &review).await;
    match answers.iter().any(|answer| matches!(answer, Ok(true))) {
        true => Ok(()),
        false => Err(ApiError::forbidden(format!(
            "User {:?} cannot get path \"/metrics\" on any member",
            context.principal.name
        ))),
    }
}

fn admit(context: &RequestContext, kind: Use) -> Result<Permit, ApiError> {
    context
        .state
        .quota
        .admit(&context.principal.name, kind, &context.config.limits)
}
