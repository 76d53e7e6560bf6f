//! Plans a server-side apply. It stays an apply, so each member tracks who owns which field.
//!
//! A manager loses the fields that it stops sending, so every apply repeats the marks.

use futures::future::OptionFuture;
use serde_json::Value;

use super::adoption::{self, Marking};
use super::planned::Plan;
use super::targets::Namespaces;
use super::variants::{self, Transition};
use super::{create, rebind, scale, shares, split_advice, targets};
use crate::api::{ApiError, object};
use crate::fleet::binding::mark::{self, MANAGED, MARK, Mark};
use crate::fleet::binding::member_fields::{self, MemberFields};
use crate::fleet::binding::placement::PLACEMENT;
use crate::fleet::object::copies::ObjectCopy;
use crate::fleet::object::references;
use crate::fleet::write::current::CurrentObject;
use crate::fleet::write::member_writer::MemberWriter;
use crate::fleet::write::operation::{Action, SendOptions};
use crate::fleet::write::referents::{self, Referents};
use crate::fleet::write::request::WriteRequest;

pub(crate) async fn plan(request: &WriteRequest) -> Result<Plan, ApiError> {
    // An object that is probably new will need its namespace, which is therefore read beside it.
    let scope = &request.scope;
    let may_be_new = request.subresource().is_none()
        && !scope
            .recent
            .has_seen(scope.member_names(), request.target());
    let namespaces = OptionFuture::from(may_be_new.then(|| Namespaces::read(request)));
    let (current, namespaces) = tokio::join!(CurrentObject::find(request), namespaces);
    let mut current = current?;
    let mut applied = request.object()?;
    if object::meta(&applied, "name").is_some() {
        current.check_name(request, &applied)?;
    }
    if current.shown.is_none() && request.subresource().is_none() {
        return match object::meta(&applied, "uid") {
            None => {
                let is_free = current.only.is_none() && current.copies.errors.down.is_empty();
                let known = create::Known {
                    copies: is_free.then_some(current.copies),
                    namespaces: namespaces.transpose()?,
                };
                create::plan_knowing(request, applied, known).await
            }
            Some(uid) => Err(request.conflict(&format!(
                "uid mismatch: the provided object specified UID {uid}, and no existing object \
                 was found"
            ))),
        };
    }
    current.check_preconditions(request, &applied["metadata"])?;
    current.check_writable(request)?;
    let marking = Marking::decide(request, &current, object::label(&applied, MANAGED))?;
    let is_managed = marking.leaves_managed(request, &current);
    let is_conditional = object::meta(&applied, "resourceVersion").is_some();
    let shown = &current.existing(request)?.clone();
    let stored_mark = Mark::of(shown, request.kind());
    let generation = shown["metadata"]["generation"].as_i64();
    let placement = object::annotation(&applied, PLACEMENT);
    let is_placed_anew = placement.is_some() && placement != object::annotation(shown, PLACEMENT);

    let referents = referents::named_in(request, &Value::Null, &applied);
    let referents = Referents::find(request, referents).await?;
    keep_writable(request, &current, &mut applied);
    if request.subresource().is_none() {
        repeat_marks(request, &current, &marking, &mut applied);
    } else if request.subresource() == Some("scale") {
        current.read_scales(request).await?;
        if applied["spec"]["replicas"].is_i64()
            && scale::differs_between_members(request, &current, &applied)?
        {
            return scale::plan(request, current, &applied, is_conditional);
        }
        current.scale = None;
    }
    if is_placed_anew {
        rebind::widen_scope(request, &mut applied);
    }
    let mut plan = Plan::for_copies(request, current, Action::Apply(applied.clone()), &referents)?;
    plan.operation.generation = generation.filter(|_| request.subresource() == Some("status"));
    plan.is_conditional = is_conditional;
    if is_placed_anew {
        targets::check_placement(request, &applied, &mut plan.warnings)?;
    }
    let after = variants::after_apply(request, &plan.current, shown, &applied);
    let transition = Transition {
        before: Some(shown),
        after: &after,
        named: &applied,
    };
    variants::assign(request, &mut plan, &transition)?;
    if is_managed && targets::could_widen(request, &plan) {
        add_missing(request, &mut plan, &applied).await?;
        variants::assign(request, &mut plan, &transition)?;
    }
    let mut fresh = rebind::fresh_mark(request, &plan, &applied)
        .filter(|_| is_managed && marking == Marking::Keep);
    if variants::is_to_object(request, &plan.current)
        && let Some(counts) = shares::counts(request, &transition)?
        && let Some(shares) = shares::assign(request, &mut plan, &transition, (&counts, &applied))?
        && let Some(fresh) = &mut fresh
    {
        shares::record(request, &mut fresh.shares, shares);
    }
    if let Some(fresh) = fresh.filter(|fresh| Some(fresh) != stored_mark.as_ref()) {
        // Only a new copy gets this mark with the apply. The others keep their own text.
        fresh.stamp(&mut applied);
        plan.operation
            .seed
            .iter_mut()
            .for_each(|seed| fresh.stamp(seed));
        plan.operation.action = Action::Apply(applied);
        plan.later_mark = Some(fresh);
    }
    if request.subresource().is_none() {
        let advice = Box::pin(split_advice::warnings(request, &plan, &after)).await;
        plan.warnings.extend(advice);
    }
    Ok(plan)
}

fn keep_writable(request: &WriteRequest, current: &CurrentObject, applied: &mut Value) {
    object::set(applied, &["metadata", "name"], current.name.as_str());
    member_fields::strip_system(applied);
    adoption::strip_reserved(applied);
    let restored = request.view.restored(&current.copies);
    let copies: Vec<&Value> = restored.found.iter().map(|copy| &copy.object).collect();
    if let Some(home) = copies.first() {
        MemberFields::of(
            request.kind(),
            home,
            &copies,
            &request.scope.policy.member_fields,
        )
        .strip_echoed(&copies, applied);
    }
    if let [copy] = current.copies.found.as_slice() {
        let member = request.scope.member_name(copy.member);
        references::to_member(request.group(), request.kind(), applied, member);
    }
}

fn repeat_marks(
    request: &WriteRequest,
    current: &CurrentObject,
    marking: &Marking,
    applied: &mut Value,
) {
    match marking {
        Marking::Adopt(mark) => mark.stamp(applied),
        Marking::Keep if current.is_managed(request) => {
            adoption::default_labels(request, applied);
            object::set(applied, &["metadata", "labels", MANAGED], "true");
            let mut marked = current.objects().filter(|copy| mark::is_labelled(copy));
            if let Some(text) = marked.find_map(|copy| object::annotation(copy, MARK)) {
                object::set_annotation(applied, MARK, text);
            }
        }
        Marking::Keep | Marking::Release => {}
    }
}

/// A configuration may be only one manager's part of the object, so a missing copy is made from
/// what the home's becomes.
async fn add_missing(
    request: &WriteRequest,
    plan: &mut Plan,
    applied: &Value,
) -> Result<(), ApiError> {
    let Some(home) = plan.writes.first() else {
        return Ok(());
    };
    let options = SendOptions {
        dry_run: true,
        fenced: false,
    };
    let (scope, origin, member) = (&*request.scope, &request.origin, home.member);
    let writer = MemberWriter {
        scope,
        origin,
        operation: &plan.operation,
        lock: None,
    };
    let Ok(trial) = writer.send(home, options).await else {
        // The dry run meets the same refusal, and knows what to make of it.
        return targets::widen(request, plan, applied).await;
    };
    let copies: Vec<&Value> = plan.current.objects().collect();
    let member_fields = MemberFields::of(
        request.kind(),
        &trial.body,
        &copies,
        &request.scope.policy.member_fields,
    );
    let becomes = ObjectCopy {
        member,
        object: trial.body,
    };
    let mut seed = member_fields.seed(&request.view.one_copy(becomes, &plan.current.name).await);
    if let Some(mark) = Mark::of(applied, request.kind()) {
        mark.stamp(&mut seed);
    }
    targets::widen(request, plan, &seed).await?;
    // A home that tracks no managers could not tell the new copy that this one owns its fields.
    plan.operation.seed = Some(seed).filter(|seed| seed["metadata"]["managedFields"].is_array());
    Ok(())
}
