//! Plans a replace or a patch: what the client makes of the object that it sees, as a change.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Method;
use serde_json::{Value, json};

use super::adoption::{self, Marking};
use super::planned::Plan;
use super::variants::{self, Transition};
use super::{create, rebind, scale, shares, split_advice, targets};
use crate::api::media::Format;
use crate::api::object::LAST_APPLIED;
use crate::api::{ApiError, Verb, object};
use crate::fleet::binding::last_applied;
use crate::fleet::binding::mark::{MANAGED, MARK, Mark};
use crate::fleet::binding::member_fields::{self, MemberFields};
use crate::fleet::binding::placement::PLACEMENT;
use crate::fleet::binding::split::SPLIT;
use crate::fleet::change::{Change, PatchedFields, TypeInfo};
use crate::fleet::object::{applied, references};
use crate::fleet::write::current::CurrentObject;
use crate::fleet::write::operation::Action;
use crate::fleet::write::referents::{self, Referents};
use crate::fleet::write::request::{WriteRequest, unsupported};
use crate::patch;

/// The object as the client wants it, with the fields that its patch names.
struct Desired {
    after: Value,
    named: PatchedFields,
    is_conditional: bool,
}

pub(crate) async fn plan(
    request: &WriteRequest,
    mut current: CurrentObject,
) -> Result<Plan, ApiError> {
    let is_replace = request.origin.verb() == Verb::Update;
    if is_replace && current.shown.is_none() {
        let body = request.object()?;
        current.check_name(request, &body)?;
        return create::plan_by_replace(request, body).await;
    }
    // A server refuses a strategic patch of a custom resource before it looks for the object.
    if current.shown.is_none()
        && request.is_custom()
        && request.origin.format()? == Format::StrategicPatch
    {
        patch::apply(Format::StrategicPatch, &mut json!({}), &json!({}), None)?;
    }
    current.check_writable(request)?;
    let is_scale = request.subresource() == Some("scale");
    if is_scale {
        Marking::decide(request, &current, None)?;
        current.read_scales(request).await?;
    }
    let mut before = current.existing(request)?.clone();
    let Desired {
        mut after,
        mut named,
        is_conditional,
    } = desired(request, &current, &before).await?;
    current.check_name(request, &after)?;
    if !is_replace && object::meta(&after, "uid").is_some_and(|uid| Some(uid) != current.uid()) {
        return Err(request.invalid(
            "metadata.uid",
            "Invalid value: field is immutable".to_owned(),
        ));
    }
    current.check_preconditions(request, &after["metadata"])?;

    if is_scale && scale::differs_between_members(request, &current, &after)? {
        return scale::plan(request, current, &after, is_conditional);
    }
    current.scale = None;
    last_applied::undo_respelling(&before, &mut after);
    // `kubectl rollout undo` sends an old manifest back in a JSON patch, and does not apply it.
    let applies_manifest = request.subresource().is_none()
        && matches!(
            request.origin.format()?,
            Format::MergePatch | Format::StrategicPatch
        )
        && object::annotation(&named.tree, LAST_APPLIED).is_some();
    let is_shared = current.copies.found.len() + current.unavailable.len() > 1;
    name_cleared_keys(&current, &mut named);
    let (mut is_managed, mut keeps_mark) = (false, false);
    if is_scale {
        named.add(&["spec", "replicas"]);
    } else {
        let marking = Marking::decide(
            request,
            &current,
            adoption::label_set(&before, &after, &named),
        )?;
        marking.enforce(&before, &mut after, &mut named);
        is_managed = marking.leaves_managed(request, &current);
        keeps_mark = is_managed && marking == Marking::Keep;
    }
    let referents = Referents::find(request, referents::named_in(request, &before, &after)).await?;
    let generation = before["metadata"]["generation"].as_i64();
    keep_writable(request, &current, &mut before, &mut after, &mut named);

    let is_to_object = variants::is_to_object(request, &current);
    let (seen, wanted) = (before.clone(), after.clone());
    // A JSON patch may only send back what it has read, as `kubectl rollout undo` does.
    let sent = match request.origin.format()? {
        _ if applies_manifest => last_applied::manifest_of(&after).unwrap_or_default(),
        Format::MergePatch | Format::StrategicPatch => named.tree.clone(),
        _ => Value::Null,
    };
    let transition = Transition {
        before: Some(&seen),
        after: &wanted,
        named: &sent,
    };
    let counts = if is_to_object {
        shares::counts(request, &transition)?
    } else {
        None
    };
    let changes_home = before != after;
    if let Some(counts) = &counts {
        for part in [&mut before, &mut after, &mut named.tree] {
            counts.strip(part);
        }
    }

    let change = Change::between(&before, &after, &request.type_info(&before), &named);
    let action = if is_replace {
        Action::Replace(change)
    } else {
        Action::Patch(change)
    };
    let is_applied_client_side = |object: &Value| {
        let mut entries = object["metadata"]["managedFields"]
            .as_array()
            .into_iter()
            .flatten();
        entries.any(member_fields::is_client_side_applier)
    };
    let applied = match applies_manifest && is_shared {
        true => {
            applied::of(
                &request.scope,
                &request.origin,
                request.kind(),
                &after,
                &request.view.restored(&current.copies),
            )
            .await
        }
        false => None,
    };
    let mut plan = Plan::for_copies(request, current, action, &referents)?;
    plan.is_conditional = is_conditional;
    plan.operation.applied = applied;
    plan.operation.ends_client_side_apply =
        is_applied_client_side(&before) && !is_applied_client_side(&after);
    plan.operation.generation = generation.filter(|_| request.subresource() == Some("status"));

    let placement = object::annotation(&after, PLACEMENT);
    if placement != object::annotation(&before, PLACEMENT)
        || object::annotation(&named.tree, PLACEMENT).is_some()
    {
        place_anew(request, &mut plan, &mut after, keeps_mark, is_managed).await?;
    }
    variants::assign(request, &mut plan, &transition)?;
    let shares =
        counts.map(|counts| shares::assign(request, &mut plan, &transition, (&counts, &wanted)));
    let shares = shares.transpose()?.flatten();
    // A write that changes nothing else leaves the mark as it is too.
    let adds_copies = plan.holders().count() > plan.current.copies.found.len();
    let mut fresh = rebind::fresh_mark(request, &plan, &after)
        .filter(|_| keeps_mark && (changes_home || adds_copies));
    if let Some((fresh, shares)) = fresh.as_mut().zip(shares) {
        shares::record(request, &mut fresh.shares, shares);
    }
    if let Some(fresh) =
        fresh.filter(|fresh| Some(fresh) != Mark::of(&before, request.kind()).as_ref())
    {
        plan.operation
            .seed
            .iter_mut()
            .for_each(|seed| fresh.stamp(seed));
        plan.operation.mark = Some(fresh.text());
    }
    if is_to_object && seen["spec"] != wanted["spec"]
        || seen["metadata"]["annotations"][SPLIT] != wanted["metadata"]["annotations"][SPLIT]
    {
        let advice = Box::pin(split_advice::warnings(request, &plan, &wanted)).await;
        plan.warnings.extend(advice);
    }
    Ok(plan)
}

/// A patch that clears all labels or annotations clears those that only another copy has too.
fn name_cleared_keys(current: &CurrentObject, named: &mut PatchedFields) {
    for map in ["labels", "annotations"] {
        if named.tree["metadata"].get(map) != Some(&Value::Null) {
            continue;
        }
        let held = current
            .objects()
            .filter_map(|copy| copy["metadata"][map].as_object())
            .flatten();
        for (key, _) in held.filter(|(key, _)| *key != MANAGED && *key != MARK) {
            object::set(&mut named.tree, &["metadata", map, key], Value::Null);
        }
    }
}

async fn desired(
    request: &WriteRequest,
    current: &CurrentObject,
    shown: &Value,
) -> Result<Desired, ApiError> {
    if request.origin.verb() == Verb::Update {
        let mut after = request.object()?;
        request.complete(&mut after);
        let is_conditional = object::meta(&after, "resourceVersion").is_some();
        return Ok(Desired {
            after,
            named: PatchedFields::default(),
            is_conditional,
        });
    }
    let (format, mut patch) = (request.origin.format()?, request.body()?);
    // A server ignores the kind in a strategic patch, and Ansible names the Deployment's for a Scale.
    if format == Format::StrategicPatch {
        object::take(&mut patch, &["kind"]);
        object::take(&mut patch, &["apiVersion"]);
    }
    let named = match format {
        Format::JsonPatch => PatchedFields::by_json_patch(&patch),
        Format::MergePatch => PatchedFields::by_merge_patch(&patch),
        Format::StrategicPatch => PatchedFields::by_strategic_patch(&patch),
        other => return Err(unsupported(other)),
    };
    let mut after = shown.clone();
    match patch::apply(
        format,
        &mut after,
        &patch,
        TypeInfo::of_object(shown).shape(),
    ) {
        Err(_) if format == Format::StrategicPatch => {
            after = merged_by_home(request, current, &patch).await?
        }
        applied => applied?,
    }
    let mut operations = patch.as_array().into_iter().flatten();
    let reads = operations.any(|it| matches!(it["op"].as_str(), Some("test" | "copy" | "move")));
    let is_conditional = reads || object::meta(&named.tree, "resourceVersion").is_some();
    Ok(Desired {
        after,
        named,
        is_conditional,
    })
}

/// Only a member knows the merge keys of kinds and fields that are newer than this release.
async fn merged_by_home(
    request: &WriteRequest,
    current: &CurrentObject,
    patch: &Value,
) -> Result<Value, ApiError> {
    let (mut after, mut own) = (current.existing(request)?.clone(), patch.clone());
    // Its metadata is in the fleet's terms, and of a type that is known.
    let metadata = object::take(&mut own, &["metadata"]).unwrap_or_else(|| json!({}));
    let any_kind = TypeInfo::of("v1", "ConfigMap");
    patch::apply(
        Format::StrategicPatch,
        &mut after,
        &json!({"metadata": metadata}),
        any_kind.shape(),
    )?;
    let Some(home) = current.copies.found.first() else {
        return Ok(after);
    };
    let trial = request
        .origin
        .derive(Method::PATCH, current.target(request));
    let trial = trial.with_query(request.options().with("dryRun", "All"));
    let trial = trial.with_body(Format::StrategicPatch, &own);
    let merged = request.scope.members[home.member].send(trial).await?.body;
    for key in own.as_object().into_iter().flat_map(|fields| fields.keys()) {
        match merged.get(key) {
            Some(value) => object::set(&mut after, &[key], value.clone()),
            None => drop(object::take(&mut after, &[key])),
        }
    }
    Ok(after)
}

/// Leaves in the object before and after, and in the patched fields, only what a member takes from
/// a client, under the names that the member uses.
fn keep_writable(
    request: &WriteRequest,
    current: &CurrentObject,
    before: &mut Value,
    after: &mut Value,
    named: &mut PatchedFields,
) {
    if (request.group(), request.kind()) == ("", "Secret") {
        fold_string_data(after, named);
    }
    // To a server, a body without managedFields leaves them as they are.
    if after["metadata"]["managedFields"]
        .as_array()
        .is_none_or(Vec::is_empty)
    {
        object::take(before, member_fields::MANAGED_FIELDS);
        object::take(after, member_fields::MANAGED_FIELDS);
    }
    // Each member adds to these lists, so repeating one names no item. But clearing one clears all.
    let is_cleared = |list: &&str| {
        let patched = named.tree["metadata"].get(list);
        patched.is_some_and(|it| it.is_null() || it.as_array().is_some_and(Vec::is_empty))
    };
    let cleared: Vec<&str> = ["finalizers", "ownerReferences"]
        .into_iter()
        .filter(is_cleared)
        .collect();
    let restored = request.view.restored(&current.copies);
    let copies: Vec<&Value> = restored.found.iter().map(|copy| &copy.object).collect();
    let home = copies.first().copied().unwrap_or(before);
    MemberFields::of(
        request.kind(),
        home,
        &copies,
        &request.scope.policy.member_fields,
    )
    .strip(&mut named.tree);
    for list in cleared {
        object::set(&mut named.tree, &["metadata", list], Value::Null);
    }
    object::take(&mut named.tree, &["metadata", "name"]);
    let ignores_status = match request.subresource() {
        None => request.resource.subresource("status").is_some(),
        Some(subresource) => subresource == "scale",
    };
    for object in [&mut *before, &mut *after] {
        object::set(object, &["metadata", "name"], current.name.as_str());
    }
    for part in [before, after, &mut named.tree] {
        member_fields::strip_system(part);
        if ignores_status {
            object::take(part, &["status"]);
        }
        if let [copy] = current.copies.found.as_slice() {
            let member = request.scope.member_name(copy.member);
            references::to_member(request.group(), request.kind(), part, member);
        }
    }
}

/// `stringData` is never stored, so a change to it could not be compared with any copy.
pub(crate) fn fold_string_data(secret: &mut Value, named: &mut PatchedFields) {
    let entries = secret["stringData"].as_object();
    let Some(entries) = entries
        .filter(|it| it.values().all(Value::is_string))
        .cloned()
    else {
        return;
    };
    object::take(secret, &["stringData"]);
    let is_named = object::take(&mut named.tree, &["stringData"]).is_some();
    for (key, text) in &entries {
        object::set(
            secret,
            &["data", key],
            STANDARD.encode(text.as_str().unwrap_or_default()),
        );
        if is_named {
            named.add(&["data", key]);
        }
    }
}

/// A wider placement adds copies. A narrower one deletes nothing.
async fn place_anew(
    request: &WriteRequest,
    plan: &mut Plan,
    after: &mut Value,
    keeps_mark: bool,
    is_managed: bool,
) -> Result<(), ApiError> {
    if !is_managed || !targets::could_widen(request, plan) {
        return targets::check_placement(request, after, &mut plan.warnings).map(drop);
    }
    if keeps_mark {
        rebind::widen_scope(request, after);
    }
    let restored = request.view.restored(&plan.current.copies);
    let copies: Vec<&Value> = restored.found.iter().map(|copy| &copy.object).collect();
    let mut whole = after.clone();
    // The managers' entries tell what was chosen, and a replace may have left them out.
    if let Some(entries) = copies
        .first()
        .and_then(|it| it["metadata"].get("managedFields"))
    {
        object::set(&mut whole, member_fields::MANAGED_FIELDS, entries.clone());
    }
    let seed = MemberFields::of(
        request.kind(),
        &whole,
        &copies,
        &request.scope.policy.member_fields,
    )
    .seed(&whole);
    targets::widen(request, plan, &seed).await?;
    plan.operation.seed = Some(seed);
    Ok(())
}
