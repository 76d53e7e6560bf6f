//! Gives each member of a planned write its share of a split object's replicas.

use std::collections::BTreeMap;

use serde_json::Value;

use super::planned::Plan;
use super::variants::Transition;
use crate::api::{ApiError, object};
use crate::fleet::binding::mark::Mark;
use crate::fleet::binding::placement::PLACEMENT;
use crate::fleet::binding::split::{
    Counts, Division, Holder, SPLIT, Split, UNSPLITTABLE, is_split,
};
use crate::fleet::write::operation::Action;
use crate::fleet::write::request::WriteRequest;

/// What each member counts for, by its name, as a mark records it.
pub(super) type Shares = BTreeMap<String, Vec<i64>>;

/// Where the object has the numbers that the write divides; `None` if it is split neither before
/// nor after. It is a 422 to split a kind that has none.
pub(super) fn counts(
    request: &WriteRequest,
    transition: &Transition<'_>,
) -> Result<Option<Counts>, ApiError> {
    let (kind, Transition { before, after, .. }) = (request.kind(), transition);
    let was_split = before.is_some_and(|before| is_split(before, kind));
    if !was_split && !is_split(after, kind) {
        return Ok(None);
    }
    match request.scope.counts(request.target(), kind) {
        None if !was_split => Err(refusal(request, after, UNSPLITTABLE)),
        counts => Ok(counts),
    }
}

/// Gives the shares for the object's mark; `None` if the write leaves them alone. `sent` is the
/// object or configuration whose numbers the client wants.
pub(super) fn assign(
    request: &WriteRequest,
    plan: &mut Plan,
    transition: &Transition<'_>,
    (counts, sent): (&Counts, &Value),
) -> Result<Option<Shares>, ApiError> {
    let (scope, Transition { before, after, .. }) = (&*request.scope, transition);
    let text = object::annotation(after, SPLIT).filter(|_| is_split(after, request.kind()));
    let split = text
        .map(Split::parse)
        .transpose()
        .map_err(|why| refusal(request, after, &why))?;
    counts
        .check(sent)
        .map_err(|why| refusal(request, after, &why))?;
    let differs = |key: &str| {
        before.is_none_or(|it| object::annotation(it, key) != object::annotation(after, key))
    };
    if let Some(Split::Weights(weights)) = split.as_ref().filter(|_| differs(SPLIT)) {
        let unknown = weights
            .keys()
            .filter(|name| scope.member_names().all(|it| it != *name));
        let names = scope.names_of(scope.everyone()).join(", ");
        plan.warnings.extend(
            unknown.map(|name| format!("{SPLIT} names {name:?}, which is not one of {names}")),
        );
    }
    let copies = plan
        .current
        .parents
        .as_ref()
        .unwrap_or(&plan.current.copies.found);
    let totals = request.view.totals(copies);
    let before_totals = totals.as_ref();
    let selected = scope.binding(after, request.kind()).selected;
    let holder = |member, copy: Option<&Value>, is_new: bool| {
        let name = scope.member_name(member);
        let counted = before_totals
            .and_then(|totals| totals.shares.get(name))
            .cloned();
        // Before an object is split, each copy has the whole number.
        let whole = before
            .filter(|_| before_totals.is_none() && !is_new)
            .and_then(|it| counts.read(it));
        let share = counted
            .or(whole)
            .unwrap_or_else(|| vec![0; counts.spec.len()]);
        let running = copy
            .and_then(|it| counts.read(it))
            .unwrap_or_else(|| share.clone());
        let is_selected = selected.contains(&member);
        (
            member,
            Holder {
                name,
                is_selected,
                running: (!is_new).then(|| running[0]),
                share,
            },
        )
    };
    let copy = |member| {
        copies
            .iter()
            .find(|it| it.member == member)
            .map(|it| &it.object)
    };
    let up = plan
        .writes
        .iter()
        .map(|it| holder(it.member, copy(it.member), it.copy.is_none()));
    let down = plan
        .queued
        .iter()
        .filter(|it| it.is_expected)
        .map(|it| holder(it.member, None, it.adds));
    let (members, holders): (Vec<_>, Vec<_>) = up.chain(down).unzip();
    let is_newcomer = |it: &Holder<'_>| {
        it.running.is_none()
            && before_totals.is_none_or(|totals| !totals.shares.contains_key(it.name))
    };
    let uid = plan.operation.uid.clone().unwrap_or_default();
    let drains = |object: &Value| Mark::drains_of(object, request.kind());
    let division = Division {
        counts,
        split: split.map(|it| it.after_drains(after, request.kind())),
        is_reweighed: before_totals.is_none()
            || differs(SPLIT)
            || differs(PLACEMENT)
            || before.is_some_and(|it| drains(it) != drains(after))
            || holders.iter().any(is_newcomer),
        before: before.and_then(|it| counts.read(it)),
        after: counts.read(sent),
        is_applied: matches!(plan.operation.action, Action::Apply(_))
            && request.subresource().is_none(),
        uid: &uid,
    };
    let allotments = division
        .allot(&holders)
        .map_err(|why| refusal(request, after, &why))?;
    let counted = holders
        .iter()
        .zip(&allotments)
        .map(|(holder, it)| (holder.name.to_owned(), it.counted.clone()));
    let shares: Shares = counted.filter(|_| text.is_some()).collect();
    let is_moved = division.is_reweighed
        || holders
            .iter()
            .zip(&allotments)
            .any(|(holder, it)| holder.share != it.counted);
    let mut allotments: BTreeMap<_, _> = members.into_iter().zip(allotments).collect();
    for (member, variant) in plan.variants_mut() {
        if let Some(allotment) = allotments.remove(&member) {
            let variant = variant.get_or_insert_default();
            (variant.shares, variant.pending) = (allotment.shares, allotment.pending);
        }
    }
    Ok(is_moved.then_some(shares))
}

/// Takes new shares into a mark's. Those of members outside the scope stay as they are.
pub(super) fn record(request: &WriteRequest, recorded: &mut Shares, shares: Shares) {
    recorded
        .retain(|name, _| !shares.is_empty() && request.scope.member_names().all(|it| it != name));
    recorded.extend(shares);
}

fn refusal(request: &WriteRequest, object: &Value, why: &str) -> ApiError {
    let text = object::annotation(object, SPLIT).unwrap_or_default();
    request.invalid(
        &format!("metadata.annotations[{SPLIT}]"),
        format!("Invalid value: {text:?}: {why}"),
    )
}
