//! Plans the deletion of one object.

use serde_json::{Value, json};

use super::adoption::Marking;
use super::planned::Plan;
use crate::api::{ApiError, object};
use crate::fleet::write::current::CurrentObject;
use crate::fleet::write::operation::Action;
use crate::fleet::write::referents::Referents;
use crate::fleet::write::request::{WriteRequest, check_dry_run};

/// `DeleteOptions`, wherever the client put them.
#[derive(Clone)]
pub(crate) struct DeleteOptions {
    /// What each member is sent.
    shared: Value,
    preconditions: Value,
}

impl DeleteOptions {
    pub(crate) fn take(request: &WriteRequest) -> Result<Self, ApiError> {
        let mut shared = if request.origin.body.is_empty() {
            from_query(request)?
        } else {
            request.object()?
        };
        let dry_run = object::take(&mut shared, &["dryRun"]).unwrap_or_default();
        let dry_run: Option<Vec<String>> = serde_json::from_value(dry_run)
            .map_err(|_| ApiError::bad_request("dryRun must be a list of strings"))?;
        check_dry_run(dry_run.iter().flatten().map(String::as_str))?;
        let preconditions = object::take(&mut shared, &["preconditions"]).unwrap_or_default();
        object::set(&mut shared, &["apiVersion"], "v1");
        if shared.get("kind").is_none() {
            object::set(&mut shared, &["kind"], "DeleteOptions");
        }
        Ok(Self {
            shared,
            preconditions,
        })
    }
}

fn from_query(request: &WriteRequest) -> Result<Value, ApiError> {
    let query = &request.origin.query;
    let orphans = query
        .get("orphanDependents")
        .map(|_| query.flag("orphanDependents"));
    Ok(json!({
        "gracePeriodSeconds": query.number("gracePeriodSeconds")?,
        "propagationPolicy": query.get("propagationPolicy"),
        "orphanDependents": orphans,
        "preconditions": {"uid": query.get("uid"), "resourceVersion": query.get("resourceVersion")},
    }))
}

pub(crate) fn plan(
    request: &WriteRequest,
    current: CurrentObject,
    options: &DeleteOptions,
) -> Result<Plan, ApiError> {
    current.check_preconditions(request, &options.preconditions)?;
    current.check_writable(request)?;
    Marking::decide(request, &current, None)?;
    let action = Action::Delete(options.shared.clone());
    let mut plan = Plan::for_copies(request, current, action, &Referents::default())?;
    plan.is_conditional = options.preconditions["resourceVersion"].is_string();
    Ok(plan)
}
