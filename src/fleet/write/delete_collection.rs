//! Deletes a collection object by object. All are tried as a dry run first, so that one refusal
//! deletes none.

use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{StreamExt, stream};
use serde_json::Value;

use super::commit::{self, PreparedWrite};
use super::plan::Plan;
use super::plan::collection;
use super::plan::delete::DeleteOptions;
use super::request::WriteRequest;
use super::response;
use crate::api::{ApiError, Reply, object};

/// The number of objects that are tried or deleted at the same time. Each takes four round trips,
/// so few at a time would take minutes with distant members.
const MAX_PARALLEL_DELETES: usize = 96;
/// The JSON of the copies whose plans are kept from the dry run. A plan takes many times that
/// in memory, so any further objects are read and tried once more at their turn.
const MAX_KEPT_BYTES: usize = 4 << 20;

/// An object as it was last shown, with the Warnings of its deletion.
type Deleted = (Value, Vec<String>);

pub(super) async fn run(mut request: WriteRequest) -> Result<Reply, ApiError> {
    // Here the query's resourceVersion is that of the list.
    request.origin.query.remove("resourceVersion");
    let options = &DeleteOptions::take(&request)?;
    let listed = &collection::list(&request).await?;
    let names = listed.iter().map(|it| it.shown_name(&request.scope));
    let requests: &Vec<WriteRequest> = &names.map(|name| request.naming(&name)).collect();
    let planner = |index: usize| {
        move |request| async move { collection::plan(&request, &listed[index], options).await }
    };
    if request.dry_run {
        let delete = |index: usize| async move {
            let committed = commit::commit(&requests[index], planner(index)).await?;
            deleted(&requests[index], committed.release()).await
        };
        let deleted = all_that_exist((0..listed.len()).map(delete)).await?;
        return Ok(response::of_collection(&request, deleted));
    }

    let kept = &AtomicUsize::new(0);
    let prepare = |index: usize| async move {
        let mut prepared = Box::pin(PreparedWrite::new(&requests[index], planner(index))).await?;
        prepared.plan.take_if(|plan| {
            let bytes = size_of_copies(plan);
            kept.fetch_add(bytes, Ordering::Relaxed) + bytes > MAX_KEPT_BYTES
        });
        Ok((index, Box::new(prepared)))
    };
    let all_prepared = all_that_exist((0..listed.len()).map(prepare)).await?;
    let mut deletions = Vec::new();
    for (index, prepared) in all_prepared {
        deletions.push(async move {
            let committed = Box::pin(prepared.commit(planner(index))).await?;
            Box::pin(deleted(&requests[index], committed.release())).await
        });
    }
    let deleted = all_that_exist(deletions.into_iter()).await?;
    Ok(response::of_collection(&request, deleted))
}

fn size_of_copies(plan: &Plan) -> usize {
    let copies = plan.writes.iter().filter_map(|write| write.copy.as_ref());
    copies.map(|copy| object::to_bytes(copy).len()).sum()
}

async fn deleted(request: &WriteRequest, plan: Plan) -> Result<Deleted, ApiError> {
    let shown = plan.current.existing(request)?.clone();
    Ok((shown, response::of(request, plan).await?.warnings))
}

/// Runs a step for each object, and leaves out the objects that are gone. A failure does not cancel
/// the steps that are under way.
async fn all_that_exist<T, F>(steps: impl Iterator<Item = F>) -> Result<Vec<T>, ApiError>
where
    F: Future<Output = Result<T, ApiError>>,
{
    let steps = stream::iter(steps).buffered(MAX_PARALLEL_DELETES);
    let results: Vec<Result<T, ApiError>> = steps.collect().await;
    let is_gone = |result: &Result<T, ApiError>| result.as_ref().is_err_and(ApiError::is_not_found);
    results.into_iter().filter(|it| !is_gone(it)).collect()
}
