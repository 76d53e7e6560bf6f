//! Warns of objects that do not suit a split workload's shares. What cannot be read gives no warning.

use serde_json::Value;

use super::planned::Plan;
use crate::api::selector::LabelSelector;
use crate::api::{Query, Target, object};
use crate::fleet::binding::mark::MANAGED;
use crate::fleet::binding::split::{SPLIT, Split, is_split};
use crate::fleet::read::pages;
use crate::fleet::write::request::WriteRequest;

/// `written` is what the planned write makes of its object.
pub(super) async fn warnings(request: &WriteRequest, plan: &Plan, written: &Value) -> Vec<String> {
    match (request.group(), request.kind()) {
        ("policy", "PodDisruptionBudget") if written["spec"]["minAvailable"].is_i64() => {
            of_budget(request, plan, written).await
        }
        ("apps" | "extensions", "Deployment" | "StatefulSet") => {
            of_workload(request, plan, written).await
        }
        ("autoscaling", "HorizontalPodAutoscaler") if is_split(written, request.kind()) => {
            of_autoscaler(request, plan, written).await
        }
        _ => Vec::new(),
    }
}

async fn list(request: &WriteRequest, member: usize, resource: Target) -> Vec<Value> {
    let target = resource.in_namespace(request.target().namespace.as_deref());
    let list = request
        .get(target)
        .with_query(Query::default().with("labelSelector", format!("{MANAGED}=true")));
    pages::all(&request.scope.members[member], list)
        .await
        .unwrap_or_default()
}

async fn of_budget(request: &WriteRequest, plan: &Plan, budget: &Value) -> Vec<String> {
    let on_member = async |member: usize, plural: &str, kind: &str| {
        let workloads = list(request, member, Target::new("apps", "v1", plural)).await;
        let split = workloads.iter().filter(|it| is_split(it, kind));
        let unmet = split.filter_map(|it| {
            unmet(
                budget,
                it,
                request.scope.member_name(member),
                it["spec"]["replicas"].as_i64()?,
            )
        });
        unmet.collect::<Vec<_>>()
    };
    let kinds = [
        ("deployments", "Deployment"),
        ("statefulsets", "StatefulSet"),
    ];
    let reads = plan
        .writes
        .iter()
        .flat_map(|write| kinds.map(|(plural, kind)| on_member(write.member, plural, kind)));
    futures::future::join_all(reads).await.concat()
}

async fn of_workload(request: &WriteRequest, plan: &Plan, workload: &Value) -> Vec<String> {
    let shares = plan
        .variants()
        .filter_map(|(member, it)| Some((member, it.pending.or(it.shares.first()?.replicas)?)));
    let shares: Vec<(usize, i64)> = shares.collect();
    let Some(home) = plan
        .writes
        .first()
        .filter(|_| !shares.is_empty() && is_split(workload, request.kind()))
    else {
        return Vec::new();
    };
    let budgets = list(
        request,
        home.member,
        Target::new("policy", "v1", "poddisruptionbudgets"),
    )
    .await;
    let pairs = budgets
        .iter()
        .flat_map(|budget| shares.iter().map(move |share| (budget, share)));
    let unmet = pairs.filter_map(|(budget, (member, share))| {
        unmet(budget, workload, request.scope.member_name(*member), *share)
    });
    unmet.collect()
}

/// The warning if `budget` covers the workload's pods, and `share` of them leave none to evict.
fn unmet(budget: &Value, workload: &Value, member: &str, share: i64) -> Option<String> {
    let least = budget["spec"]["minAvailable"]
        .as_i64()
        .filter(|least| (1..=*least).contains(&share))?;
    let selector =
        LabelSelector::parse(&LabelSelector::text_of(budget["spec"].get("selector")?)).ok()?;
    selector.matches(|key| object::label(&workload["spec"]["template"], key)).then(|| {
        format!(
            "the PodDisruptionBudget {:?} has minAvailable {least} on every member, but the share of {:?} on member \
             {member:?} is {share}, so no pod can be evicted there; use maxUnavailable or a percentage",
            object::name(budget),
            object::name(workload),
        )
    })
}

async fn of_autoscaler(request: &WriteRequest, plan: &Plan, autoscaler: &Value) -> Vec<String> {
    let scaled = &autoscaler["spec"]["scaleTargetRef"];
    let [api_version, kind, name] =
        ["apiVersion", "kind", "name"].map(|key| scaled[key].as_str().unwrap_or_default());
    let on_member = async |member: usize| {
        let member = &request.scope.members[member];
        let resource = member
            .offer()
            .lookup_kind(api_version, kind)?
            .resource
            .target();
        let counts = request.scope.counts(&resource, kind)?;
        let target = resource
            .in_namespace(request.target().namespace.as_deref())
            .named(name);
        let copy = member.send(request.get(target)).await.ok()?.body;
        (counts.read(&copy)? == [0]).then(|| {
            format!("{kind} {name:?} has no replica on member {:?}, and an autoscaler ignores a target at zero; scale it up", member.name())
        })
    };
    let weights = object::annotation(autoscaler, SPLIT).and_then(|text| {
        Some(
            Split::parse(text)
                .ok()?
                .after_drains(autoscaler, "HorizontalPodAutoscaler"),
        )
    });
    let has_weight = |member: &usize| {
        weights
            .as_ref()
            .is_some_and(|it| it.weight(request.scope.member_name(*member)) > 0)
    };
    let weighted = plan
        .writes
        .iter()
        .map(|write| write.member)
        .filter(has_weight);
    futures::future::join_all(weighted.map(on_member))
        .await
        .into_iter()
        .flatten()
        .collect()
}
