//! Carries out one finding of a drain, if the drained member's copy is still the one that was shown.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::handover::{Options, is_live_copy};
use crate::api::{ApiError, Query, Request, object};
use crate::fleet::Scope;
use crate::fleet::binding::mark::{Drain, Mark};
use crate::fleet::binding::placement::PLACEMENT;
use crate::fleet::object::copies::Copies;
use crate::fleet::reconcile::cascade::{Inventories, is_claim};
use crate::fleet::reconcile::content;
use crate::fleet::reconcile::drift::{Examination, is_finished_job};
use crate::fleet::reconcile::members::member_named;
use crate::fleet::reconcile::report::{Finding, Remedy, Repaired};
use crate::fleet::write::commit::commit;
use crate::fleet::write::plan::Plan;
use crate::fleet::write::plan::repair::Repair;
use crate::fleet::write::request::WriteRequest;
use crate::fleet::write::update_mark;

pub(in crate::fleet::reconcile) async fn run(
    scope: &Arc<Scope>,
    origin: &Request,
    query: &Query,
    shown: Finding,
) -> Result<Repaired, ApiError> {
    let (options, shown) = (&Options::of(scope, query)?, &shown);
    let request =
        WriteRequest::on_behalf_of(scope, origin, shown.object.target(), shown.remedy.method())?;
    let warnings = match shown.remedy {
        Remedy::Drain => record(&request, options, shown).await?,
        Remedy::Create | Remedy::Delete => {
            let plan = |request| async move { plan(&request, options, shown).await };
            commit(&request, plan).await?.release().into_warnings()
        }
        _ => {
            return Err(ApiError::bad_request(
                "there is nothing to carry out for this finding",
            ));
        }
    };
    Ok(Repaired { warnings })
}

fn stale() -> ApiError {
    ApiError::conflict("it has changed since the plan was made; run drain again")
}

/// All copies, and the drained member's. That is `None` if it is gone.
async fn read(
    request: &WriteRequest,
    options: &Options,
    shown: &Finding,
) -> Result<(Copies, Option<Value>), ApiError> {
    let (scope, get) = (
        &request.scope,
        request
            .origin
            .derive(http::Method::GET, request.target().clone()),
    );
    let mut copies = Copies::gather_stored(scope, scope.everyone(), &get).await?;
    request.discount_behind(&mut copies, &Vec::from_iter(scope.everyone()));
    if let Some((_, error)) = copies
        .errors
        .down
        .iter()
        .chain(&copies.errors.forbidden)
        .next()
    {
        return Err(error.clone());
    }
    let copy = copies.on(options.member).cloned();
    match copy
        .as_ref()
        .is_none_or(|it| content::fingerprint(&[&it["metadata"]["uid"]]) == shown.fingerprint)
    {
        true => Ok((copies, copy)),
        false => Err(stale()),
    }
}

async fn record(
    request: &WriteRequest,
    options: &Options,
    shown: &Finding,
) -> Result<Vec<String>, ApiError> {
    let (copies, Some(copy)) = read(request, options, shown).await? else {
        return Err(stale());
    };
    for name in &shown.to {
        let taken = copies.on(member_named(&request.scope, name)?);
        if !taken.is_some_and(|it| is_live_copy(it, &copy, request.kind())) {
            return Err(ApiError::conflict(format!(
                "{name} has no copy to take over with"
            )));
        }
    }
    let drain = Drain {
        to: shown.to.clone(),
        placement: object::annotation(&copy, PLACEMENT)
            .filter(|_| !shown.to.is_empty())
            .map(str::to_owned),
    };
    let name = request.scope.member_name(options.member);
    let recorded = update_mark(request, &|mark: &mut Mark| mark.drain(name, drain.clone())).await?;
    match Mark::drains_of(&recorded.body, request.kind()).contains_key(name) {
        true => Ok(recorded.warnings),
        false => Err(ApiError::conflict(
            "another member has a different object of this name; see `kubemeld diff`",
        )),
    }
}

async fn plan(
    request: &WriteRequest,
    options: &Options,
    shown: &Finding,
) -> Result<Plan, ApiError> {
    let (scope, kind, source) = (&*request.scope, request.kind(), options.member);
    let (copies, copy) = read(request, options, shown).await?;
    if shown.remedy == Remedy::Delete {
        if let Some(copy) = &copy {
            check_deletion(request, options, shown, (&copies, copy)).await?;
        }
        return Ok(Repair {
            request,
            copies: &copies,
            member: source,
            source,
        }
        .delete());
    }
    let member = member_named(scope, &shown.member)?;
    request.check_member_is_writable(member)?;
    let examination = Examination::new(scope, shown.object.clone(), kind, copies, source);
    let variant = examination.overridden().ok_or_else(stale)?.variant(member);
    let variant = variant.map_err(|it| it.refusal(request.target(), kind, Some(&shown.member)))?;
    Repair {
        request,
        copies: &examination.stored,
        member,
        source,
    }
    .create(variant, |_| ())
    .await
}

async fn check_deletion(
    request: &WriteRequest,
    options: &Options,
    shown: &Finding,
    (copies, copy): (&Copies, &Value),
) -> Result<(), ApiError> {
    let (scope, kind, name) = (&*request.scope, request.kind(), &shown.object);
    let is_drained = Mark::drains_of(copy, kind).contains_key(scope.member_name(options.member));
    let mut wanted = scope.binding(copy, kind).wanted.into_iter();
    let lives_on = wanted.any(|it| copies.on(it).is_some_and(|it| is_live_copy(it, copy, kind)));
    if !is_drained || !lives_on && !is_finished_job(copy) {
        return Err(stale());
    }
    // Someone may have put data there while the others were getting ready.
    let mut inventories = Inventories::new(scope, &request.origin);
    let takes_data = !options.delete_data
        && (is_claim(name)
            || name.is_container()
                && !inventories
                    .around(options.member, name)
                    .await
                    .taken_with(name, copy, &HashSet::new())
                    .is_empty());
    match takes_data {
        true => Err(ApiError::conflict(
            "deleting it would delete data, which only --delete-data does",
        )),
        false => Ok(()),
    }
}
