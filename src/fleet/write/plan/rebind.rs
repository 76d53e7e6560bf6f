//! Keeps the list of bound members in an object's mark up to date.

use serde_json::Value;

use super::planned::Plan;
use super::shares;
use super::variants::{self, Transition};
use crate::api::ApiError;
use crate::fleet::binding::mark::Mark;
use crate::fleet::binding::placement::Placement;
use crate::fleet::change::Change;
use crate::fleet::write::current::CurrentObject;
use crate::fleet::write::operation::Action;
use crate::fleet::write::referents::Referents;
use crate::fleet::write::request::WriteRequest;

pub(crate) type Edit<'a> = dyn Fn(&mut Mark) + Sync + 'a;

/// The mark that the object should have after the planned write; `None` if it has none to keep.
pub(super) fn fresh_mark(request: &WriteRequest, plan: &Plan, stored: &Value) -> Option<Mark> {
    if plan.current.only.is_some()
        || request.subresource().is_some()
        || !plan.current.spans_members(request)
    {
        return None;
    }
    let (scope, mut mark) = (&request.scope, Mark::of(stored, request.kind())?);
    if mark.bound.is_none() {
        // A narrower scope does not know all the members that a mark of version 1 stands for.
        if scope.name != "/" && scope.name != mark.scope {
            return Some(mark);
        }
        let errors = &plan.current.copies.errors;
        let unread = scope.binding(stored, request.kind()).wanted.into_iter();
        mark.bind(scope.names_of(unread.filter(|member| errors.unread(*member).is_some())));
    }
    mark.bind(scope.names_of(plan.holders()));
    Some(mark)
}

/// Moves an object into the request's scope, if its placement selects a member outside its own.
/// Its members so far stay eligible, since they are bound.
pub(super) fn widen_scope(request: &WriteRequest, object: &mut Value) {
    let (scope, kind) = (&request.scope, request.kind());
    let Some((mut mark, placement)) = Mark::of(object, kind).zip(Placement::of(object).ok()) else {
        return;
    };
    let eligible = scope.binding(object, kind).eligible;
    let mut outside = scope.everyone().filter(|member| !eligible.contains(member));
    let selects =
        |member: usize| placement.selects(scope.member_name(member), &scope.members[member].labels);
    if placement != Placement::Anywhere && !mark.pinned && outside.any(selects) {
        mark.scope.clone_from(&scope.name);
        mark.stamp(object);
    }
}

/// Plans a write that changes nothing but the mark, and the shares if it drains a member or takes one back.
pub(crate) async fn plan(request: &WriteRequest, edit: &Edit<'_>) -> Result<Plan, ApiError> {
    let current = CurrentObject::find(request).await?;
    let stored = current.existing(request)?.clone();
    let is_managed = current.is_managed(request);
    let mut plan = Plan::for_copies(
        request,
        current,
        Action::Patch(Change::default()),
        &Referents::default(),
    )?;
    plan.operation.options = crate::api::Query::default().with("fieldManager", "kubemeld");
    let mark = fresh_mark(request, &plan, &stored).filter(|_| is_managed);
    if let Some(mut mark) = mark {
        let drains = mark.drained.clone();
        edit(&mut mark);
        if mark.drained != drains {
            plan.is_repair = true;
            move_shares(request, &mut plan, &stored, &mut mark)?;
        }
        plan.operation.mark = Some(mark.text());
    }
    plan.writes
        .retain(|write| !request.scope.members[write.member].read_only);
    Ok(plan)
}

fn move_shares(
    request: &WriteRequest,
    plan: &mut Plan,
    shown: &Value,
    mark: &mut Mark,
) -> Result<(), ApiError> {
    let mut after = shown.clone();
    mark.stamp(&mut after);
    let transition = Transition {
        before: Some(shown),
        after: &after,
        named: &Value::Null,
    };
    let Some(counts) = shares::counts(request, &transition)? else {
        return Ok(());
    };
    variants::assign(request, plan, &transition)?;
    if let Some(moved) = shares::assign(request, plan, &transition, (&counts, &after))? {
        shares::record(request, &mut mark.shares, moved);
    }
    // A lower maximum would have the drained member shed its pods before the others are ready.
    let is_drained = |member: usize| mark.drained.contains_key(request.scope.member_name(member));
    for (_, variant) in plan
        .variants_mut()
        .filter(|(member, _)| counts.is_of_autoscaler() && is_drained(*member))
    {
        let shares = variant.iter_mut().flat_map(|it| &mut it.shares);
        shares.for_each(|share| share.replicas = None);
    }
    Ok(())
}
