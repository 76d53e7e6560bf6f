//! How far one copy is from ready, by the tests that kubectl and Helm apply to its kind.

use std::collections::HashMap;

use serde_json::Value;

use super::conditions::{self, Place, Tally, find as condition, holds};

/// Worst first, so the least ready copy is the minimum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Readiness {
    /// It will not become ready by waiting.
    Failed,
    Unready {
        /// Whether no condition or phase says so. Old clients read nothing else, so a copy that
        /// admits to being unready is the one to show.
        looks_ready: bool,
        percent: i64,
    },
    Ready,
}

/// The readiness of each copy.
pub(crate) fn of_each(group: &str, kind: &str, copies: &[Value]) -> Vec<Readiness> {
    of_each_in(group, kind, copies.iter())
}

/// As [`of_each`], for copies that do not lie side by side.
pub(crate) fn of_each_in<'a>(
    group: &str,
    kind: &str,
    copies: impl Iterator<Item = &'a Value> + Clone,
) -> Vec<Readiness> {
    let mut peers = None;
    let some_have_succeeded = copies
        .clone()
        .any(|it| outcome(group, kind, it) == Some(true));
    let judge = |copy: &Value| {
        let verdict = built_in(group, kind, copy).unwrap_or_else(|| {
            custom(copy, peers.get_or_insert_with(|| Peers::of(copies.clone())))
        });
        // A Pod that runs is ready, but not if it is one that runs to an end.
        let verdict = match outcome(group, kind, copy) {
            None if some_have_succeeded => ready_if(false),
            _ => verdict,
        };
        // A verdict on an earlier spec says nothing about this one.
        let verdict = if lags(copy) {
            Verdict::Progress(0, 1)
        } else {
            verdict
        };
        match verdict {
            Verdict::Failed => Readiness::Failed,
            Verdict::Progress(done, wanted) if done < wanted => Readiness::Unready {
                looks_ready: conditions::READY.iter().any(|name| holds(copy, name)),
                percent: done.saturating_mul(100) / wanted.max(1),
            },
            Verdict::Progress(..) => Readiness::Ready,
        }
    };
    copies.clone().map(judge).collect()
}

pub(crate) fn are_ready(group: &str, kind: &str, copies: &[Value]) -> bool {
    of_each(group, kind, copies)
        .iter()
        .all(|it| *it == Readiness::Ready)
}

/// Whether a client that sees only this object could take it for ready.
pub(super) fn reads_as_ready(group: &str, kind: &str, object: &Value) -> bool {
    let denies = || {
        let tallies = conditions::tally(object);
        let mut positive = tallies.iter().filter(|it| conditions::is_positive(it.0.0));
        !holds(object, "Ready") && positive.any(|(_, tally)| tally.unwell > 0)
    };
    of_each(group, kind, std::slice::from_ref(object)) == [Readiness::Ready]
        && (built_in(group, kind, object).is_some() || !denies())
}

/// For a copy that runs to an end, whether it has succeeded. `None` while it has not ended.
pub(crate) fn outcome(group: &str, kind: &str, copy: &Value) -> Option<bool> {
    let can_end = matches!((group, kind), ("batch", "Job") | ("", "Pod"));
    let phase = &copy["status"]["phase"];
    if !can_end && built_in(group, kind, copy).is_some() {
        None
    } else if holds(copy, "Failed") || phase == "Failed" {
        Some(false)
    } else {
        let ended = holds(copy, "Complete") || holds(copy, "Succeeded") || is_finished_phase(phase);
        ended.then_some(true)
    }
}

pub(super) fn is_finished_phase(phase: &Value) -> bool {
    matches!(phase.as_str(), Some("Succeeded" | "Complete" | "Completed"))
}

enum Verdict {
    Failed,
    /// How many replicas or checks are done, and how many are wanted.
    Progress(i64, i64),
}

fn ready_if(ready: bool) -> Verdict {
    Verdict::Progress(ready.into(), 1)
}

/// Built-in kinds gain conditions from release to release, so each is judged alone.
fn built_in(group: &str, kind: &str, copy: &Value) -> Option<Verdict> {
    let phase = copy["status"]["phase"].as_str();
    Some(match (group, kind) {
        ("apps" | "extensions", "Deployment") => deployment(copy),
        ("apps" | "extensions", "DaemonSet") => daemon_set(copy),
        ("apps", "StatefulSet") => stateful_set(copy),
        ("apps" | "extensions", "ReplicaSet") | ("", "ReplicationController") => {
            observed(copy, count(copy, "readyReplicas"), replicas(copy))
        }
        ("batch", "Job") if holds(copy, "Failed") => Verdict::Failed,
        ("batch", "Job") => ready_if(holds(copy, "Complete")),
        ("", "Pod") if phase == Some("Failed") => Verdict::Failed,
        ("", "Pod") => ready_if(phase == Some("Succeeded") || holds(copy, "Ready")),
        ("", "PersistentVolumeClaim") if phase == Some("Lost") => Verdict::Failed,
        ("", "PersistentVolumeClaim") => ready_if(phase == Some("Bound")),
        ("", "Namespace") => ready_if(phase != Some("Terminating")),
        ("", "Service") => ready_if(!awaits_address(copy)),
        ("policy", "PodDisruptionBudget") => observed(copy, 1, 1),
        ("apiextensions.k8s.io", _) => ready_if(holds(copy, "Established")),
        ("apiregistration.k8s.io", _) => ready_if(holds(copy, "Available")),
        ("networking.k8s.io" | "flowcontrol.apiserver.k8s.io", _) => ready_if(true),
        _ if !group.contains('.') => ready_if(true),
        _ => return None,
    })
}

fn deployment(copy: &Value) -> Verdict {
    if condition(copy, "Progressing").is_some_and(|it| it["reason"] == "ProgressDeadlineExceeded") {
        return Verdict::Failed;
    }
    let updated = count(copy, "updatedReplicas");
    let old = count(copy, "replicas").saturating_sub(updated).max(0);
    let done = updated.min(count(copy, "availableReplicas"));
    let wanted = replicas(copy).max(updated).saturating_add(old);
    observed(copy, done, wanted)
}

fn daemon_set(copy: &Value) -> Verdict {
    let mut done = count(copy, "numberAvailable");
    if rolls(copy) {
        done = done.min(count(copy, "updatedNumberScheduled"));
    }
    observed(copy, done, count(copy, "desiredNumberScheduled"))
}

fn stateful_set(copy: &Value) -> Verdict {
    let mut done = count(copy, "readyReplicas");
    if rolls(copy) {
        let partition = &copy["spec"]["updateStrategy"]["rollingUpdate"]["partition"];
        let held = partition.as_i64().unwrap_or_default();
        done = done.min(count(copy, "updatedReplicas").saturating_add(held));
    }
    observed(copy, done, replicas(copy))
}

/// The best that any copy of a custom resource has reached.
struct Peers<'a> {
    /// For each place and type, the tally with the fewest conditions that are unwell.
    best: HashMap<Place<'a>, Tally>,
    any_has_status: bool,
}

impl<'a> Peers<'a> {
    fn of(mut copies: impl Iterator<Item = &'a Value> + Clone) -> Self {
        let mut best: HashMap<_, Tally> = HashMap::new();
        for (place, tally) in copies.clone().flat_map(conditions::tally) {
            let known = best.entry(place).or_insert(tally);
            if tally.unwell < known.unwell {
                *known = tally;
            }
        }
        let any_has_status = copies.any(has_status);
        Self {
            best,
            any_has_status,
        }
    }
}

/// A custom resource says that it is ready with `Ready`. For its other conditions the only measure
/// is the other copies: it is unready while it is worse off than one of them.
fn custom(copy: &Value, peers: &Peers<'_>) -> Verdict {
    let phase = copy["status"]["phase"].as_str();
    if holds(copy, "Stalled") || holds(copy, "Failed") || phase == Some("Failed") {
        return Verdict::Failed;
    }
    let has_verdict = condition(copy, "Ready").is_some();
    if has_verdict && (!holds(copy, "Ready") || holds(copy, "Reconciling")) {
        return ready_if(false);
    }
    let own = conditions::tally(copy);
    // `Ready` speaks for the conditions beside it, and for those that a copy does not report.
    let compared = peers
        .best
        .iter()
        .filter(|((_, path), _)| !has_verdict || !path.is_empty());
    let keeps_up = |(place, best): (&Place<'_>, &Tally)| match own.get(place) {
        Some(own) => own.unwell <= best.unwell,
        None => has_verdict || !conditions::is_positive(place.0) || best.unwell == best.all,
    };
    let mut checks: Vec<bool> = compared.map(keeps_up).collect();
    if !has_verdict {
        checks.push(has_status(copy) || !peers.any_has_status);
        checks.push(!matches!(
            phase,
            Some(
                "Pending"
                    | "Creating"
                    | "Provisioning"
                    | "Initializing"
                    | "Progressing"
                    | "Updating"
            )
        ));
    }
    let passed = checks.iter().map(|passed| i64::from(*passed)).sum();
    Verdict::Progress(passed, checks.len() as i64)
}

/// For a kind whose controller always reports `observedGeneration`.
fn observed(copy: &Value, done: i64, wanted: i64) -> Verdict {
    match copy["status"]["observedGeneration"].as_i64() {
        Some(_) => Verdict::Progress(done, wanted),
        None => ready_if(false),
    }
}

/// Whether the member's controller has yet to see the copy's current spec.
pub(crate) fn lags(copy: &Value) -> bool {
    let seen = copy["status"]["observedGeneration"].as_i64();
    let seen = seen.or_else(|| {
        let verdicts = conditions::READY
            .iter()
            .filter_map(|it| condition(copy, it));
        verdicts
            .filter_map(|it| it["observedGeneration"].as_i64())
            .min()
    });
    // A route has no conditions but those of its parents.
    let seen = seen.or_else(|| {
        let mut newest = None;
        if conditions::top_level(copy).next().is_none() {
            conditions::for_each(copy, &mut |_, condition| {
                newest = newest.max(condition["observedGeneration"].as_i64());
            });
        }
        newest
    });
    seen.zip(copy["metadata"]["generation"].as_i64())
        .is_some_and(|(seen, generation)| seen < generation)
}

fn awaits_address(service: &Value) -> bool {
    let addresses = service["status"]["loadBalancer"]["ingress"].as_array();
    service["spec"]["type"] == "LoadBalancer" && addresses.is_none_or(Vec::is_empty)
}

fn rolls(copy: &Value) -> bool {
    copy["spec"]["updateStrategy"]["type"] != "OnDelete"
}

pub(crate) fn replicas(copy: &Value) -> i64 {
    copy["spec"]["replicas"].as_i64().unwrap_or(1)
}

pub(crate) fn count(copy: &Value, field: &str) -> i64 {
    copy["status"][field].as_i64().unwrap_or_default()
}

fn has_status(copy: &Value) -> bool {
    copy["status"].as_object().is_some_and(|it| !it.is_empty())
}
