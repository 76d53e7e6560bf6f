//! Decides whether a request's body may be parsed, and reserves the memory that this takes.
//!
//! A fleet parses a body before any member has seen the request. So the members are first asked
//! whether the caller may make the request at all, if its body could be costly.

use futures::future::join_all;
use http::StatusCode;
use serde_json::Value;

use super::context::RequestContext;
use super::identity::{Access, ask};
use crate::api::media::Format;
use crate::api::memory::{self, Reservation};
use crate::api::{ApiError, Request, Verb, compute, weight};

/// A body of this size without aliases cannot make a tree of more than about 2 MiB.
const MAX_UNAUTHORIZED_BYTES: usize = 32 << 10;

/// Anyone may ask for a review of their own access, so authorization does not bound these trees.
const MAX_REVIEW_WEIGHT: usize = 4 << 20;

/// The tree of a request under `/kubemeld/v1/`, which no member authorizes as a whole.
const MAX_COMMAND_WEIGHT: usize = 32 << 20;

/// A write holds about this many trees of its body, and one more for each member.
const TREES: usize = 3;

/// What the YAML parser itself may hold for each byte, such as keys and anchored nodes.
const YAML_PARSER_BYTES: usize = 50;

/// What holding one header or query parameter takes, beside its text.
const FIELD_BYTES: usize = 100;

/// Headers and a query of up to this weight are bounded well enough by the number of requests.
const MAX_UNCOUNTED_HEAD: usize = 8 << 10;

/// Reserves for large headers or a large query, which a watch holds for as long as it lasts.
pub(super) fn reserve_for_head(
    context: &RequestContext,
    request: &Request,
) -> Result<Option<Reservation>, ApiError> {
    let headers = request
        .headers
        .iter()
        .map(|(name, value)| name.as_str().len() + value.len());
    let query = request
        .query
        .iter()
        .map(|(key, value)| key.len() + value.len());
    let path = request
        .target
        .name
        .iter()
        .chain(&request.target.namespace)
        .map(String::len);
    let weight: usize = headers
        .chain(query)
        .chain(path)
        .map(|text| text + FIELD_BYTES)
        .sum();
    let copies = TREES + context.scope.members().len();
    (weight > MAX_UNCOUNTED_HEAD)
        .then(|| memory::reserve(&context.caller, weight * copies))
        .transpose()
}

/// Adds what `request`'s body will take to `memory`, and gives the size of one tree of it.
pub(super) async fn reserve(
    context: &RequestContext,
    request: &Request,
    memory: &mut Reservation,
) -> Result<usize, ApiError> {
    // A body of an unknown format is never parsed.
    let (body, Ok(format)) = (&request.body, request.format()) else {
        return Ok(0);
    };
    let is_yaml = compute::run(body.len(), || weight::is_yaml(format, body));
    let may_be_costly =
        body.len() > MAX_UNAUTHORIZED_BYTES || (is_yaml && weight::has_aliases(body));
    if may_be_costly {
        Box::pin(authorize(context, request)).await?;
    }
    if is_yaml {
        memory.grow(body.len() * YAML_PARSER_BYTES)?;
    }
    let work = if may_be_costly { compute::LONG } else { 0 };
    let tree = compute::run(work, || weight::of(format, body));
    if request.is_review() {
        check_weight(tree, MAX_REVIEW_WEIGHT)?;
    }
    memory.grow(tree.saturating_mul(TREES + context.scope.members().len()))?;
    Ok(tree)
}

/// The same for the JSON body of a request from `kubemeld sync` and its like.
pub(super) fn reserve_for_command(body: &[u8], memory: &mut Reservation) -> Result<(), ApiError> {
    let tree = compute::run(body.len(), || weight::of(Format::Json, body));
    check_weight(tree, MAX_COMMAND_WEIGHT)?;
    memory.grow(tree * TREES)
}

fn check_weight(tree: usize, limit: usize) -> Result<(), ApiError> {
    match tree > limit {
        true => Err(ApiError::too_large(format!(
            "the body has too many values for this kind of request: parsed, it would take more than {} MiB",
            limit >> 20
        ))),
        false => Ok(()),
    }
}

/// One member's yes is enough, since placement may send the write to that member alone. Each member
/// still authorizes the write itself.
async fn authorize(context: &RequestContext, request: &Request) -> Result<(), ApiError> {
    let mut spec = Access::spec_of(request);
    let members = context.scope.members();
    let attributes = &mut spec["resourceAttributes"];
    if context.scope.is_fleet() {
        if let Some((name, member)) = request
            .target
            .name
            .as_ref()
            .and_then(|it| it.rsplit_once('@'))
            && members.iter().any(|it| it.name() == member)
        {
            attributes["name"] = name.into();
        }
        if request.verb() == Verb::DeleteCollection {
            attributes["verb"] = Verb::Delete.as_str().into();
        }
    }
    let reviews = members
        .iter()
        .map(|member| ask(member, request.caller.clone(), &spec));
    let mut unanswered = None;
    for answer in join_all(reviews).await {
        match answer {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            // A cluster may withhold reviews from a caller who does have rights.
            Err(error) if error.code() == StatusCode::FORBIDDEN => return Ok(()),
            Err(error) => unanswered = unanswered.or(Some(error)),
        }
    }
    Err(unanswered.unwrap_or_else(|| forbidden(context, request, &spec["resourceAttributes"])))
}

/// The API server's own words for a refusal.
fn forbidden(context: &RequestContext, request: &Request, attributes: &Value) -> ApiError {
    let target = &request.target;
    let user = request
        .caller
        .user
        .as_ref()
        .map_or(&*context.principal.name, |user| &user.name);
    let name = target.name.as_ref().map(|name| format!(" {name:?}"));
    let subresource = target.subresource.as_ref().map(|it| format!("/{it}"));
    let place = match attributes["namespace"].as_str() {
        Some(namespace) => format!("in the namespace {namespace:?}"),
        None => "at the cluster scope".to_owned(),
    };
    ApiError::forbidden(format!(
        "{}{} is forbidden: User {user:?} cannot {} resource \"{}{}\" in API group {:?} {place}",
        target.group_resource(),
        name.unwrap_or_default(),
        attributes["verb"].as_str().unwrap_or_default(),
        target.resource,
        subresource.unwrap_or_default(),
        target.group,
    ))
    .about(target)
}
