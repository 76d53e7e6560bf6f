//! What the commands that look after a fleet ask of a running proxy: `status`, `diff`, `sync`, `join`,
//! `drain`, `plan`, `migrate`, `render`, `retire` and `versions`.
//!
//! Drift is reported and never reverted unasked. A [`scan`] finds how the copies of managed objects
//! differ from a source member's. The client shows that, and sends back each finding that its user
//! agreed to; [`repair`] looks again and acts only if it finds the same. Members are read and
//! written as the caller, so nobody can see or do more here than with kubectl.

pub(super) mod cascade;
mod census;
mod content;
pub(crate) mod copies;
mod dormant;
mod drain;
mod drift;
mod extent;
mod helm_record;
mod join;
pub(super) mod members;
mod overridden;
pub(crate) mod render;
mod repair;
pub(crate) mod report;
mod scan;
pub(super) mod status;
mod surroundings;
mod upgrade;
pub(crate) mod versions;

use std::sync::Arc;

use http::{Method, StatusCode};
use serde::Serialize;
use serde_json::json;

use super::Scope;
use crate::api::{self, ApiError, Query, Request, Response};

/// Where the paths below start, within a fleet's scope.
pub(crate) const PREFIX: &str = "/kubemeld/v1/";

pub(super) async fn answer(
    scope: &Arc<Scope>,
    origin: &Request,
    method: Method,
    path: &str,
    query: &Query,
    body: &[u8],
) -> Result<Response, ApiError> {
    match (method, path) {
        (Method::GET, "status") => reply(status::of(scope, origin).await?),
        (Method::GET, "dormant") => reply(dormant::search(scope, origin).await),
        (Method::GET, "drift") => reply(scan::run(scope, origin, query).await?),
        (Method::POST, "repair") => {
            reply(repair::run(scope, origin, finding(body)?, query.flag("join")).await?)
        }
        (Method::GET, "drain") => reply(drain::plan(scope, origin, query).await?),
        (Method::POST, "drain") => reply(drain::run(scope, origin, query, finding(body)?).await?),
        (Method::GET, "upgrade") => reply(upgrade::concerns(scope, origin, query).await?),
        (Method::GET, "migrate") => reply(upgrade::plan_migration(scope, origin, query).await?),
        (Method::POST, "migrate") => reply(upgrade::migrate(scope, origin, finding(body)?).await?),
        (Method::GET, "versions") => reply(versions::of_scope(scope, query)?),
        (Method::GET, "copies") => reply(copies::of(scope, origin, query).await?),
        (Method::POST, "render") => {
            let manifest = api::object::parse(body)?;
            reply(render::run(scope, origin, query, manifest).await?)
        }
        (Method::POST, "retire") => reply(status::retire(scope, origin, query).await?),
        _ => Err(ApiError::not_found(
            "the server could not find the requested resource",
        )),
    }
}

fn finding(body: &[u8]) -> Result<report::Finding, ApiError> {
    serde_json::from_slice(body)
        .map_err(|error| ApiError::bad_request(format!("the body is not a finding: {error}")))
}

pub(super) fn reply(body: impl Serialize) -> Result<Response, ApiError> {
    Ok(api::json_response(StatusCode::OK, &json!(body)))
}
