//! Writes to a scope of several members.
//!
//! This file turns each verb into a function that plans it. [`commit`] takes every plan the same
//! way, and [`response`] shows the result as a read would.

pub(super) mod access;
pub(super) mod commit;
mod current;
mod deadline;
mod delete_collection;
mod dry_run;
mod early_dry_run;
mod errors;
mod execute;
pub(crate) mod journal;
mod member_write;
mod member_writer;
pub(super) mod operation;
pub(super) mod plan;
pub(super) mod referents;
pub(super) mod request;
mod response;
mod reviews;
mod rules_review;
pub(super) mod staging;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use super::binding::mark::Mark;
use super::scope::Scope;
use crate::api::media::Format;
use crate::api::{ApiError, Reply, Request, Response, Verb, object};
use commit::commit;
use current::CurrentObject;
use plan::delete::DeleteOptions;
use plan::{Plan, apply, create, delete, rebind, update};
use request::WriteRequest;

/// Answers any request that is neither a read nor a connection to a pod.
pub(super) async fn call(scope: &Arc<Scope>, mut request: Request) -> Result<Response, ApiError> {
    if let Some(why) = &scope.policy.read_only
        && request.needs_write_access()
    {
        return Err(ApiError::forbidden(why).about(&request.target));
    }
    let warnings = Box::pin(request::decode_newer_protobuf(scope, &mut request)).await?;
    super::read::pin::remove(scope, &mut request)?;
    let request = WriteRequest::new(scope, request)?;
    let mut reply = match request.origin.verb() {
        Verb::Create if reviews::stores_nothing(&request) => reviews::answer(&request).await?,
        Verb::Create => {
            let (request, body) = create::named(&request)?;
            let body = &body;
            let plan = |request| async move { create::plan(&request, body.clone()).await };
            write(&request, plan).await?
        }
        Verb::Delete => {
            let options = &DeleteOptions::take(&request)?;
            let plan = |request| async move {
                delete::plan(&request, CurrentObject::find(&request).await?, options)
            };
            write(&request, plan).await?
        }
        Verb::DeleteCollection => delete_collection::run(request).await?,
        _ => write(&request, plan_change).await?,
    };
    reply.warnings.extend(warnings);
    Ok(reply.into_response())
}

async fn plan_change(request: WriteRequest) -> Result<Plan, ApiError> {
    let format = request.origin.format();
    if matches!(format, Ok(Format::ApplyPatch)) && request.origin.verb() == Verb::Patch {
        return apply::plan(&request).await;
    }
    let current = CurrentObject::find(&request).await?;
    format?;
    update::plan(&request, current).await
}

async fn write<F>(
    request: &WriteRequest,
    plan: impl Fn(WriteRequest) -> F,
) -> Result<Reply, ApiError>
where
    F: Future<Output = Result<Plan, ApiError>>,
{
    let plan = commit(request, plan).await?.release();
    let later_mark = plan.later_mark.clone().filter(|_| plan.has_written());
    let mut reply = response::of(request, plan).await?;
    // A mark that stays stale does no harm, and the next write tries again.
    if let Some(later) = later_mark {
        let mut of_object = request.clone();
        of_object.origin.target.subresource = None;
        let edit = |mark: &mut Mark| {
            mark.scope.clone_from(&later.scope);
            mark.shares.clone_from(&later.shares);
        };
        match (
            Box::pin(update_mark(&of_object, &edit)).await,
            request.subresource(),
        ) {
            (Ok(rebound), None) => reply.body = rebound.body,
            (Ok(rebound), Some(_)) => {
                let version = rebound.body["metadata"]["resourceVersion"].clone();
                object::set(&mut reply.body, &["metadata", "resourceVersion"], version);
            }
            (Err(_), _) => {}
        }
    }
    Ok(reply)
}

/// Brings the mark on every copy up to date with the members that hold one, and then edits it.
pub(super) async fn update_mark(
    request: &WriteRequest,
    edit: &rebind::Edit<'_>,
) -> Result<Reply, ApiError> {
    let plan = |request| async move { rebind::plan(&request, edit).await };
    response::of(request, commit(request, plan).await?.release()).await
}
