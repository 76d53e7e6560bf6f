//! Plans a write to the `scale` of an object whose members run different numbers of replicas.

use serde_json::Value;

use super::planned::Plan;
use super::shares;
use super::variants::{Transition, Variants};
use crate::api::{ApiError, Verb, object};
use crate::fleet::binding::mark::Mark;
use crate::fleet::binding::overrides::{displaced, evaluate};
use crate::fleet::binding::split::{Counts, is_split};
use crate::fleet::change::{Change, PatchedFields};
use crate::fleet::object::copies::Copies;
use crate::fleet::object::view::UnavailableMembers;
use crate::fleet::write::current::CurrentObject;
use crate::fleet::write::operation::Action;
use crate::fleet::write::referents::Referents;
use crate::fleet::write::request::WriteRequest;

/// The object that is scaled, as the client sees it before and after.
struct Scaled {
    counts: Counts,
    before: Value,
    after: Value,
}

impl Scaled {
    fn of(request: &WriteRequest, current: &CurrentObject, scale: &Value) -> Option<Self> {
        let parents = current.parents.clone().filter(|_| current.only.is_none())?;
        let counts = request.scope.counts(request.target(), request.kind())?;
        let before = request
            .view
            .merged(parents, &Default::default(), &UnavailableMembers::default())?
            .object;
        let mut after = before.clone();
        counts.write(&mut after, &[replicas(scale)]);
        Some(Self {
            counts,
            before,
            after,
        })
    }

    fn transition(&self) -> Transition<'_> {
        Transition {
            before: Some(&self.before),
            after: &self.after,
            named: &Value::Null,
        }
    }

    /// Whether an override sets the replicas on some member, or has done so.
    fn is_overridden(
        &self,
        request: &WriteRequest,
        parents: &CurrentObject,
    ) -> Result<bool, ApiError> {
        let variants = Variants::of(request, parents, &self.transition())?;
        let path: Vec<&str> = self.counts.spec[0].iter().map(String::as_str).collect();
        for copy in &parents.copies.found {
            let variant = variants.on(copy.member)?;
            let mut fields =
                evaluate(&variant.overrides, &self.after, &variant.versions).unwrap_or_default();
            let records = displaced::restore(&mut copy.object.clone(), &variant.versions);
            fields.extend(records.into_iter().filter_map(|record| record.field));
            if fields.iter().any(|field| field.shares(&path)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// A Scale leaves out a zero.
fn replicas(scale: &Value) -> i64 {
    scale["spec"]["replicas"].as_i64().unwrap_or_default()
}

/// The copies that `current` had before it read their Scales.
fn parents(current: &CurrentObject) -> CurrentObject {
    CurrentObject {
        copies: Copies {
            found: current.parents.clone().unwrap_or_default(),
            ..Copies::default()
        },
        ..CurrentObject::default()
    }
}

/// Whether the members are not all to get the number in `scale`. `current` has read its Scales.
pub(super) fn differs_between_members(
    request: &WriteRequest,
    current: &CurrentObject,
    scale: &Value,
) -> Result<bool, ApiError> {
    // Anything but a number is for the members to refuse.
    let is_number = scale["spec"]["replicas"].is_i64() || scale["spec"]["replicas"].is_null();
    match Scaled::of(request, current, scale).filter(|_| is_number) {
        Some(scaled) if is_split(&scaled.before, request.kind()) => Ok(true),
        Some(scaled) => scaled.is_overridden(request, &parents(current)),
        None => Ok(false),
    }
}

/// Each member's Scale gets its share. Where an annotation has to change too, as for an override
/// or a pending share, the object itself is patched, which the caller then needs the right to do.
pub(super) fn plan(
    request: &WriteRequest,
    mut current: CurrentObject,
    scale: &Value,
    is_conditional: bool,
) -> Result<Plan, ApiError> {
    let scaled = Scaled::of(request, &current, scale)
        .ok_or_else(|| ApiError::no_such_object(request.target()))?;
    let (
        Scaled {
            counts,
            before,
            after,
        },
        transition,
    ) = (&scaled, scaled.transition());
    let (parents, is_split) = (parents(&current), is_split(before, request.kind()));
    let patches_parent = !is_split || parents.objects().any(|copy| counts.pending(copy).is_some());
    let mut answer = current.existing(request)?.clone();
    object::set(&mut answer, &["spec", "replicas"], replicas(scale));
    current.scale = Some(answer);

    let action = match (is_split, request.origin.verb()) {
        (true, Verb::Update) if !patches_parent => Action::Replace(Change::default()),
        (true, _) => Action::Patch(Change::default()),
        (false, _) => {
            let mut named = PatchedFields::default();
            named.add(
                &counts.spec[0]
                    .iter()
                    .map(String::as_str)
                    .collect::<Vec<_>>(),
            );
            Action::Patch(Change::between(
                before,
                after,
                &request.type_info(before),
                &named,
            ))
        }
    };
    let variants = patches_parent
        .then(|| Variants::of(request, &parents, &transition))
        .transpose()?;
    if patches_parent {
        current.copies.found = parents.copies.found;
    }
    let mut plan = Plan::for_copies(request, current, action, &Referents::default())?;
    plan.is_conditional = is_conditional;
    plan.operation.options.remove("force");
    if let Some(variants) = variants {
        plan.operation.target.subresource = None;
        for (member, variant) in plan.variants_mut() {
            *variant = Some(variants.on(member)?);
        }
    }
    if is_split
        && let Some(shares) = shares::assign(request, &mut plan, &transition, (counts, after))?
    {
        plan.later_mark = Mark::of(before, request.kind());
        if let Some(mark) = &mut plan.later_mark {
            shares::record(request, &mut mark.shares, shares);
        }
    }
    if !patches_parent {
        for variant in plan
            .variants_mut()
            .filter_map(|(_, variant)| variant.as_mut())
        {
            for share in &mut variant.shares {
                share.path = vec!["spec".to_owned(), "replicas".to_owned()];
            }
        }
    }
    Ok(plan)
}
