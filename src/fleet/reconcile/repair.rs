//! Carries out one finding, if the object is still as it was when the finding was shown.
//!
//! A repair is planned here, and then takes the same way as any client's write.

use std::sync::Arc;

use futures::future::OptionFuture;
use serde_json::Value;

use super::drift::Examination;
use super::members::{check_writable, member_named};
use super::report::{Finding, Remedy, Repaired};
use super::status;
use super::surroundings::Surroundings;
use crate::api::{ApiError, Request, object};
use crate::fleet::binding::mark::Mark;
use crate::fleet::binding::overrides::Mistake;
use crate::fleet::binding::placement::PLACEMENT;
use crate::fleet::scope::Scope;
use crate::fleet::write::commit::commit;
use crate::fleet::write::plan::Plan;
use crate::fleet::write::plan::repair::Repair;
use crate::fleet::write::request::WriteRequest;
use crate::fleet::write::update_mark;

pub(super) async fn run(
    scope: &Arc<Scope>,
    origin: &Request,
    shown: Finding,
    is_join: bool,
) -> Result<Repaired, ApiError> {
    check_writable(scope)?;
    let (target, shown) = (shown.object.target(), &shown);
    // A held write can outlive its kind, and then there is no copy to look at.
    if shown.remedy == Remedy::Dismiss && scope.members.iter().all(|member| member.lacks(&target)) {
        let lock = scope
            .journal
            .ticket(crate::journal::object_key(&target))
            .lock()
            .await?;
        let dismissed =
            status::dismiss_held(scope, &lock, origin, &shown.object, &shown.member).await;
        return dismissed.map(|()| Repaired {
            warnings: Vec::new(),
        });
    }
    let request = WriteRequest::on_behalf_of(scope, origin, target, shown.remedy.method())?;
    if shown.remedy == Remedy::Undrain {
        let undrain = |mark: &mut Mark| drop(mark.drained.remove(&shown.member));
        let warnings = update_mark(&request, &undrain).await?.warnings;
        return Ok(Repaired { warnings });
    }
    let committed = commit(&request, |request| async move {
        plan(&request, shown, is_join).await
    })
    .await?;
    let dismissed = match &committed.lock {
        Some(lock) => status::dismiss_held(scope, lock, origin, &shown.object, &shown.member).await,
        None => Ok(()),
    };
    let mut warnings = committed.release().into_warnings();
    dismissed?;
    if matches!(shown.remedy, Remedy::Create | Remedy::Prune)
        // A join changes no other member. Their marks learn of it with the object's next write.
        && !is_join
        && let Err(error) = Box::pin(rebind(&request, shown)).await
    {
        warnings.push(format!(
            "the other copies' marks were not brought up to date: {error}"
        ));
    }
    Ok(Repaired { warnings })
}

async fn plan(request: &WriteRequest, shown: &Finding, is_join: bool) -> Result<Plan, ApiError> {
    let scope = &*request.scope;
    let (member, source) = (
        member_named(scope, &shown.member)?,
        member_named(scope, &shown.from)?,
    );
    let mut around = Surroundings::new(scope, &request.origin).await?;
    // Only the source's namespace has a say in the placement, and an update does not depend on that.
    // A member that lacks the namespace says so itself, in the dry run.
    around
        .namespace_members
        .retain(|it| shown.remedy != Remedy::Update && *it == source);
    let namespace = shown.object.namespace.as_ref();
    let namespace = OptionFuture::from(namespace.map(|name| around.namespace(name)));
    let (copies, namespace) = tokio::join!(around.copies(request.target().clone()), namespace);
    let (mut copies, namespace) = (copies?, namespace.transpose()?);
    request.discount_behind(&mut copies, &[member, source]);
    if let Some(error) = copies
        .errors
        .unread(member)
        .or(copies.errors.unread(source))
    {
        return Err(error.clone());
    }
    let mut examination =
        Examination::new(scope, shown.object.clone(), request.kind(), copies, source);
    examination.narrow(vec![member], is_join);
    let stale = || ApiError::conflict("it has changed since the plan was made; run sync again");
    let holds = |now: &Finding| {
        (now.remedy, &now.member, &now.fingerprint)
            == (shown.remedy, &shown.member, &shown.fingerprint)
    };
    // Dry runs only take out of a difference what a member would put back. So a difference that is
    // the one shown without them needs none.
    around.makes_dry_runs = shown.remedy != Remedy::Update;
    while !examination.findings(&around).await?.iter().any(holds) {
        if std::mem::replace(&mut around.makes_dry_runs, true) {
            return Err(stale());
        }
    }
    let repair = Repair {
        request,
        copies: &examination.stored,
        member,
        source,
    };
    let refusal =
        |mistake: Mistake| mistake.refusal(request.target(), request.kind(), Some(&shown.member));
    let variant = || {
        examination
            .overridden()
            .ok_or_else(stale)?
            .variant(member)
            .map_err(refusal)
    };
    Ok(match shown.remedy {
        Remedy::Create => {
            let namespace = namespace.as_ref().and_then(|copies| copies.on(source));
            repair
                .create(variant()?, |mark| record_namespace(mark, namespace))
                .await?
        }
        Remedy::Update => {
            let difference = examination.difference(member, &around).await;
            repair.update(
                difference.map_err(refusal)?.ok_or_else(stale)?.change(),
                variant()?,
            )
        }
        Remedy::Delete | Remedy::Prune => repair.delete(),
        Remedy::Dismiss => repair.nothing(),
        Remedy::Leave | Remedy::Drain | Remedy::Undrain | Remedy::Convert | Remedy::Restore => {
            return Err(ApiError::bad_request(
                "there is nothing to carry out for this finding",
            ));
        }
    })
}

/// Tells the other copies that a member has been given a copy, or is to hold none any more.
async fn rebind(request: &WriteRequest, shown: &Finding) -> Result<(), ApiError> {
    let namespace = source_namespace(request, shown).await?;
    let edit = |mark: &mut Mark| {
        record_namespace(mark, namespace.as_ref());
        if shown.remedy == Remedy::Prune {
            mark.unbind(&shown.member);
        }
    };
    update_mark(request, &edit).await.map(drop)
}

/// The source's copy of the object's namespace, if there is one and the caller may read it.
async fn source_namespace(
    request: &WriteRequest,
    shown: &Finding,
) -> Result<Option<Value>, ApiError> {
    let Some(name) = &shown.object.namespace else {
        return Ok(None);
    };
    let get = request.get_metadata(super::surroundings::namespace_target(name));
    let copies = request
        .gather([member_named(&request.scope, &shown.from)?], &get)
        .await?;
    Ok(copies.found.into_iter().next().map(|copy| copy.object))
}

fn record_namespace(mark: &mut Mark, namespace: Option<&Value>) {
    if let Some(namespace) = namespace {
        mark.within = object::annotation(namespace, PLACEMENT).map(str::to_owned);
    }
}

impl Remedy {
    /// The method of the request that carries the remedy out.
    pub(super) fn method(self) -> http::Method {
        match self {
            Self::Create => http::Method::POST,
            Self::Drain | Self::Undrain | Self::Convert | Self::Restore => http::Method::PATCH,
            Self::Update | Self::Dismiss | Self::Leave => http::Method::PUT,
            Self::Delete | Self::Prune => http::Method::DELETE,
        }
    }
}
