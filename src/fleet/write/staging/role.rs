//! Tells the writes that are staged from those that go to every member at once. Pure.

use serde_json::{Value, json};

use crate::api::object::{self, LAST_APPLIED};
use crate::fleet::binding::split::{SPLIT, is_split};
use crate::fleet::write::member_write::{MemberWrite, State};
use crate::fleet::write::operation::Action;
use crate::fleet::write::plan::{Plan, helm};
use crate::fleet::write::request::WriteRequest;

/// The states of the object that tell what it is: as it is shown, and as the write sends it.
pub(super) fn states(plan: &Plan) -> impl Iterator<Item = &Value> {
    let applied = match &plan.operation.action {
        Action::Apply(applied) => Some(applied),
        _ => None,
    };
    applied
        .into_iter()
        .chain(&plan.operation.seed)
        .chain(&plan.current.shown)
}

/// Whether the write is to the object's content on all its members, and so has to keep its order
/// with the writes that wait.
pub(super) fn can_follow(request: &WriteRequest, plan: &Plan) -> bool {
    plan.current.only.is_none() && matches!(request.subresource(), None | Some("scale"))
}

pub(super) fn is_helm_hook(plan: &Plan) -> bool {
    states(plan).any(|state| object::annotation(state, helm::HOOK).is_some())
}

/// For an apply, this can only be told after the dry run.
pub(super) fn is_unstaged(request: &WriteRequest, plan: &Plan) -> bool {
    let (stages, current) = (&request.scope.policy.stages, &plan.current);
    let user = request.origin.caller.user.as_ref();
    let is_new = current.shown.is_none();
    // Nothing can be written into a namespace, or of a kind, that a member does not have yet.
    let is_foundation = matches!(
        (request.group(), request.kind()),
        ("", "Namespace") | ("apiextensions.k8s.io", "CustomResourceDefinition")
    );
    plan.is_repair
        || current.only.is_some()
        || request.subresource().is_some()
        || request.view.is_local_kind()
        || user.is_some_and(|user| stages.exempt.contains(&user.name))
        || is_new && is_foundation
        || !is_new && current.objects().all(object::is_terminating)
        || is_helm_hook(plan)
        || only_resizes(request, plan)
}

/// Whether the write changes nothing but replicas, weights and the mark.
fn only_resizes(request: &WriteRequest, plan: &Plan) -> bool {
    let (operation, kind) = (&plan.operation, request.kind());
    let counts = request.scope.counts(request.target(), kind);
    let is_split = plan.current.objects().any(|copy| is_split(copy, kind));
    let counts = counts.filter(|it| is_split || !it.is_of_autoscaler());
    let is_same_otherwise = |one: Value, other: Value| {
        let [one, other] = [one, other].map(|mut state| {
            counts.iter().for_each(|counts| counts.strip(&mut state));
            for key in [SPLIT, LAST_APPLIED] {
                object::set_annotation(&mut state, key, "");
            }
            state
        });
        operation.difference(&one, &other).is_empty()
    };
    let is_resized = |write: &MemberWrite| {
        let trial = || write.reply.as_ref().map(|reply| reply.body.clone());
        let outcome = operation.outcome(write).or_else(trial);
        write.state == State::Unavailable
            || write
                .copy
                .as_ref()
                .zip(outcome)
                .is_some_and(|(copy, outcome)| {
                    is_same_otherwise(write.shared_form(copy), write.shared_form(&outcome))
                })
    };
    // A whole manifest, or a patch that repeats a value, would carry what waits past its gates.
    let names_no_more = || {
        let blank = json!({"spec": {}});
        let change = operation.change().filter(|_| operation.applied.is_none());
        change.is_some_and(|change| is_same_otherwise(change.made_to(&blank), blank))
    };
    !operation.is_delete()
        && plan.queued.iter().all(|write| !write.adds)
        && plan.writes.iter().all(is_resized)
        && (request.waiting.is_empty() || names_no_more())
}
