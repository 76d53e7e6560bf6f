//! What `kubemeld status`, `diff`, `sync`, `render` and `retire` ask of a running proxy.
//!
//! Drift is reported and never reverted unasked. A [`scan`] finds how the copies of managed objects
//! differ from a source member's. The client shows that, and sends back each finding that its user
//! agreed to; [`repair`] looks again and acts only if it finds the same. Members are read and
//! written as the caller, so nobody can see or do more here than with kubectl.

mod cascade;
mod content;
pub(crate) mod copies;
mod dormant;
mod drift;
mod extent;
mod members;
mod overridden;
pub(crate) mod render;
mod repair;
pub(crate) mod report;
mod scan;
mod status;
mod surroundings;

use std::sync::Arc;

use http::{Method, StatusCode};
use serde::Serialize;
use serde_json::json;

use super::Scope;
use crate::api::{self, ApiError, Query, Request, Response, Target};
use crate::member::Outgoing;

/// Where the paths below start, within a fleet's scope.
pub(crate) const PREFIX: &str = "/kubemeld/v1/";

pub(super) async fn answer(
    scope: &Arc<Scope>,
    request: Outgoing,
    query: &Query,
) -> Result<Response, ApiError> {
    // Every request to a member is derived from this one.
    let origin = Request::new(
        Method::GET,
        Target::new("", "v1", "namespaces"),
        request.caller,
    );
    let path = request.path.strip_prefix(PREFIX).unwrap_or_default();
    match (request.method, path) {
        (Method::GET, "status") => reply(status::of(scope, &origin).await?),
        (Method::GET, "dormant") => reply(dormant::search(scope, &origin).await),
        (Method::GET, "drift") => reply(scan::run(scope, &origin, query).await?),
        (Method::POST, "repair") => {
            let finding = serde_json::from_slice(&request.body).map_err(|error| {
                ApiError::bad_request(format!("the body is not a finding: {error}"))
            })?;
            reply(repair::run(scope, &origin, finding).await?)
        }
        (Method::GET, "copies") => reply(copies::of(scope, &origin, query).await?),
        (Method::POST, "render") => {
            let manifest = api::object::parse(&request.body)?;
            reply(render::run(scope, &origin, query, manifest).await?)
        }
        (Method::POST, "retire") => reply(status::retire(scope, &origin, query).await?),
        _ => Err(ApiError::not_found(
            "the server could not find the requested resource",
        )),
    }
}

fn reply(body: impl Serialize) -> Result<Response, ApiError> {
    Ok(api::json_response(StatusCode::OK, &json!(body)))
}
