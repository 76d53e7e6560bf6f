//! The state of one object on each member, with the reason wherever it is not ready.
//!
//! A workload seldom says why its pods do not start, so they are read too, as the caller.

use futures::future::join_all;
use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::progress::{self, Progress, State};
use crate::api::selector::LabelSelector;
use crate::api::{ApiError, Query, Target, object};
use crate::fleet::binding::{MemberId, mark};
use crate::fleet::object::copies::{Copies, ObjectCopy};
use crate::fleet::object::local::qualify;
use crate::fleet::object::merge::conditions;
use crate::fleet::object::view::{Pending, View};
use crate::fleet::scope::Scope;

/// How many of a workload's pods are searched for a reason.
const MAX_PODS: &str = "200";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct CopyStatus {
    pub(crate) member: String,
    pub(crate) state: State,
    /// Such as `1/2`, for a kind that counts its pods.
    pub(crate) ready: Option<String>,
    pub(crate) reason: Option<String>,
    /// Whether the reason is trouble that something reports, and not just work that remains.
    #[serde(skip)]
    pub(super) is_trouble: bool,
}

/// The status on each member that holds the object `name`, or should, or may.
pub(crate) async fn of(view: &View, name: &str) -> Result<Vec<CopyStatus>, ApiError> {
    let scope = &view.scope;
    let copies = Copies::fetch(scope, &view.origin, name).await?;
    if copies.found.is_empty() {
        let mode = scope.policy.on_member_down;
        copies.errors.allow(scope, scope.members.len(), mode)?;
        return Err(copies.not_found(&view.origin.target.clone().named(name)));
    }
    Ok(of_copies(view, name, &copies).await)
}

/// Whether the status of a resource's objects says that they work. A budget's only counts pods.
pub(crate) fn tells_health(scope: &Scope, target: &Target) -> bool {
    let resource = scope.resource(target).ok();
    resource.is_none_or(|it| it.subresource("status").is_some() && it.kind != "PodDisruptionBudget")
}

/// As [`of`], from copies that have been read.
pub(crate) async fn of_copies(view: &View, name: &str, copies: &Copies) -> Vec<CopyStatus> {
    let (scope, pending) = (&view.scope, view.pending(Some(name)));
    let objects = copies.found.iter().map(|copy| &copy.object);
    let held = copies.found.iter().zip(Progress::of_each(view, objects));
    let held = held.map(|(copy, progress)| {
        let lacks_write = pending.iter().any(|(_, member, _)| *member == copy.member);
        of_copy(view, copy, progress, lacks_write)
    });
    let mut all = join_all(held).await;
    all.extend(of_others(view, copies, &pending));
    all.sort_by_key(|status| scope.member_names().position(|it| it == status.member));
    all
}

async fn of_copy(
    view: &View,
    copy: &ObjectCopy,
    progress: Progress,
    lacks_write: bool,
) -> CopyStatus {
    let mut status = CopyStatus {
        member: view.scope.member_name(copy.member).to_owned(),
        state: progress.state,
        ready: progress.fraction(),
        reason: None,
        is_trouble: false,
    };
    if lacks_write {
        status.state = State::NotReady;
        status.reason = Some(waiting_reason(view).to_owned());
    } else if progress.state != State::Ready {
        let own = progress::complaint(&copy.object);
        let troubles: Vec<String> = own.into_iter().chain(in_pods(view, copy).await).collect();
        status.is_trouble = !troubles.is_empty();
        status.reason = Some(match status.is_trouble {
            true => troubles.join("; "),
            false => progress::remainder(&copy.object, progress),
        });
    }
    status
}

fn waiting_reason(view: &View) -> &'static str {
    match view.scope.policy.stages.is_empty() {
        true => "a write to it still waits; see `kubemeld status`",
        false => "a write to it still waits; see `kubemeld rollout status`",
    }
}

/// The members that show no copy, although they should or may hold one.
fn of_others(view: &View, copies: &Copies, pending: &Pending) -> Vec<CopyStatus> {
    let mut objects = copies.found.iter().map(|copy| &copy.object);
    let managed = objects.find(|it| mark::is_managed(it, view.kind()) && view.spans_members(it));
    let binding = managed.map(|managed| view.scope.binding(managed, view.kind()));
    let finished = view.finished_elsewhere(copies);
    let status = |member: MemberId| {
        let is_bound = binding.as_ref().map(|it| it.bound.contains(&member));
        let is_wanted = binding.as_ref().map(|it| it.wanted.contains(&member));
        let (state, reason) = match (copies.errors.unread(member), is_wanted, is_bound) {
            (_, Some(false), _) | (None, None, _) => return None,
            (_, _, Some(false)) => (
                State::Unfilled,
                "it was never given a copy; see `kubemeld diff`",
            ),
            (Some(error), ..) => (State::Unknown, error.message()),
            _ if pending.iter().any(|(_, at, _)| *at == member) => {
                (State::NotReady, waiting_reason(view))
            }
            _ if finished.contains(&member) => (State::Finished, "its copy was cleaned up"),
            _ => (State::Missing, "it holds no copy; see `kubemeld diff`"),
        };
        Some(CopyStatus {
            member: view.scope.member_name(member).to_owned(),
            state,
            ready: None,
            reason: Some(reason.to_owned()),
            is_trouble: state.holds_up(),
        })
    };
    let others = view.scope.everyone().filter(|it| copies.on(*it).is_none());
    others.filter_map(status).collect()
}

/// The trouble of one of a workload's pods. A caller who may not list pods is told none.
async fn in_pods(view: &View, copy: &ObjectCopy) -> Option<String> {
    let pods = Target::new("", "v1", "pods").in_namespace(view.origin.target.namespace.as_deref());
    let query = Query::default()
        .with("labelSelector", pod_selector(view, &copy.object)?)
        .with("limit", MAX_PODS);
    let list = view.origin.derive(Method::GET, pods).with_query(query);
    let member = &view.scope.members[copy.member];
    let list = member.send(list).await.ok()?.body;
    let is_unready =
        |pod: &&Value| !conditions::holds(pod, "Ready") && !object::is_terminating(pod);
    let mut unready = list["items"].as_array()?.iter().filter(is_unready);
    unready.find_map(|pod| {
        let name = qualify(object::name(pod), member.name());
        Some(format!("pod {name}: {}", progress::pod_complaint(pod)?))
    })
}

/// The selector of a built-in workload, as a query has it.
fn pod_selector(view: &View, workload: &Value) -> Option<String> {
    let selector = &workload["spec"]["selector"];
    let text = match (view.group(), view.kind()) {
        ("apps" | "extensions", _) | ("batch", "Job") => LabelSelector::text_of(selector),
        ("", "ReplicationController") => LabelSelector::text_of(&json!({"matchLabels": selector})),
        _ => return None,
    };
    (!text.is_empty()).then_some(text)
}
