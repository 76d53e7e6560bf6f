//! How far each copy of an object has come, in words for people. Pure.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fleet::object::merge::conditions;
use crate::fleet::object::merge::readiness::{self, Readiness};
use crate::fleet::object::view::View;

/// The state of an object on one member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum State {
    Ready,
    NotReady,
    /// The copy will not become ready by waiting.
    Failed,
    /// The member was given a copy, and holds none.
    Missing,
    /// The member should hold a copy, and has never been given one. Nothing waits for it.
    Unfilled,
    /// The copy ran to its end, and was cleaned up.
    Finished,
    /// The member is down, or does not allow the caller.
    Unknown,
}

impl State {
    /// Whether the fleet object cannot be taken for ready while a member is in this state.
    pub(crate) fn holds_up(self) -> bool {
        !matches!(self, Self::Ready | Self::Unfilled | Self::Finished)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Progress {
    pub(super) state: State,
    /// How many pods are ready and how many are wanted, for a kind that counts them.
    counts: Option<(i64, i64)>,
}

impl Progress {
    /// Whether a view's objects have copies that can become ready.
    pub(super) fn is_reported_by(view: &View) -> bool {
        let resource = view.scope.resource(&view.origin.target);
        !view.is_local_kind() && resource.is_ok_and(|it| it.subresource("status").is_some())
    }

    /// The progress of each copy, judged as a wait at the fleet judges it.
    pub(super) fn of_each<'a>(
        view: &View,
        copies: impl Iterator<Item = &'a Value> + Clone,
    ) -> Vec<Self> {
        let ranked = readiness::of_each_in(view.group(), view.kind(), copies.clone());
        let progress = |(readiness, copy)| Self {
            state: match readiness {
                Readiness::Failed => State::Failed,
                Readiness::Unready { .. } => State::NotReady,
                Readiness::Ready => State::Ready,
            },
            counts: counts(view, copy),
        };
        ranked.into_iter().zip(copies).map(progress).collect()
    }

    /// Such as `1/2`.
    pub(super) fn fraction(self) -> Option<String> {
        let (ready, wanted) = self.counts?;
        Some(format!("{ready}/{wanted}"))
    }

    /// Such as `1/2`, `2/2 updating` or `not ready`.
    pub(super) fn brief(self) -> String {
        let looks_whole = self.counts.is_some_and(|(ready, wanted)| ready >= wanted);
        match (self.fraction(), self.state) {
            (Some(fraction), State::Failed) => fraction + " failed",
            (Some(fraction), State::NotReady) if looks_whole => fraction + " updating",
            (Some(fraction), _) => fraction,
            (None, State::Ready) => "ready".to_owned(),
            (None, State::Failed) => "failed".to_owned(),
            (None, _) => "not ready".to_owned(),
        }
    }
}

fn counts(view: &View, copy: &Value) -> Option<(i64, i64)> {
    let count = |field| readiness::count(copy, field);
    match (view.group(), view.kind()) {
        ("apps" | "extensions", "DaemonSet") => {
            Some((count("numberReady"), count("desiredNumberScheduled")))
        }
        ("apps" | "extensions", _) | ("", "ReplicationController") => {
            Some((count("readyReplicas"), readiness::replicas(copy)))
        }
        _ => None,
    }
}

/// The trouble that a copy's own conditions report, if any.
pub(super) fn complaint(copy: &Value) -> Option<String> {
    let mut found = None;
    conditions::for_each(copy, &mut |_, condition| {
        let name = condition["type"].as_str().unwrap_or_default();
        let is_trouble = match name {
            "Progressing" => condition["reason"] == "ProgressDeadlineExceeded",
            // A Deployment says only that too few pods are available, which its counts show.
            _ if condition["reason"] == "MinimumReplicasUnavailable" => false,
            _ if conditions::is_positive(name) => condition["status"] == "False",
            _ => condition["status"] == "True",
        };
        if is_trouble && found.is_none() {
            let plain = || format!("{name} is {}", condition["status"].as_str().unwrap_or("?"));
            found = Some(reason_and_message(condition).unwrap_or_else(plain));
        }
    });
    found
}

/// What a copy that is not ready has yet to do, for when nothing reports trouble.
pub(super) fn remainder(copy: &Value, progress: Progress) -> String {
    match (progress.counts, copy["status"]["phase"].as_str()) {
        _ if readiness::lags(copy) => "its controller has not seen the latest spec".to_owned(),
        (Some((ready, wanted)), _) if ready < wanted => {
            format!("{ready} of {wanted} pods are ready")
        }
        (Some(_), _) => "its pods are being updated".to_owned(),
        (None, Some(phase)) => format!("its phase is {phase}"),
        (None, None) if copy["spec"]["type"] == "LoadBalancer" => {
            "its load balancer has no address".to_owned()
        }
        (None, None) => "its status does not report success yet".to_owned(),
    }
}

/// The trouble that a pod reports, such as an image that cannot be pulled.
pub(super) fn pod_complaint(pod: &Value) -> Option<String> {
    let lists = ["initContainerStatuses", "containerStatuses"].map(|it| &pod["status"][it]);
    let containers = lists.into_iter().filter_map(Value::as_array).flatten();
    let mut waiting = containers.map(|container| &container["state"]["waiting"]);
    let is_trouble = |state: &&Value| {
        let reason = state["reason"].as_str();
        !matches!(reason, None | Some("ContainerCreating" | "PodInitializing"))
    };
    let unscheduled = conditions::find(pod, "PodScheduled").filter(|it| it["status"] == "False");
    let failed = (pod["status"]["phase"] == "Failed").then_some(&pod["status"]);
    reason_and_message(waiting.find(is_trouble).or(unscheduled).or(failed)?)
}

fn reason_and_message(report: &Value) -> Option<String> {
    /// A controller may put a whole log into a message.
    const MAX_LETTERS: usize = 300;
    let parts = ["reason", "message"].map(|key| report[key].as_str().filter(|it| !it.is_empty()));
    let text = parts.into_iter().flatten().collect::<Vec<_>>().join(": ");
    (!text.is_empty()).then(|| text.chars().take(MAX_LETTERS).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_conditions_that_report_trouble_are_complaints() {
        let cases = [
            ("Available", "False", "MinimumReplicasUnavailable", false),
            ("Progressing", "True", "ReplicaSetUpdated", false),
            ("Progressing", "False", "ProgressDeadlineExceeded", true),
            ("ReplicaFailure", "True", "FailedCreate", true),
            ("Ready", "False", "NoIssuer", true),
            ("Ready", "True", "Issued", false),
            ("Degraded", "False", "AsExpected", false),
        ];
        for (name, status, reason, is_trouble) in cases {
            let condition = json!({"type": name, "status": status, "reason": reason});
            let found = complaint(&json!({"status": {"conditions": [condition]}}));
            assert_eq!(found.as_deref(), is_trouble.then_some(reason), "{name}");
        }
    }

    #[test]
    fn a_pod_that_only_starts_has_no_complaint() {
        let waiting = |reason: &str| json!({"containerStatuses": [{"state": {"waiting": {"reason": reason}}}]});
        let unscheduled = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no nodes"});
        let cases = [
            (waiting("ContainerCreating"), None),
            (waiting("CrashLoopBackOff"), Some("CrashLoopBackOff")),
            (
                json!({"conditions": [unscheduled]}),
                Some("Unschedulable: no nodes"),
            ),
            (
                json!({"phase": "Failed", "reason": "Evicted"}),
                Some("Evicted"),
            ),
            (json!({"phase": "Running"}), None),
        ];
        for (status, want) in cases {
            assert_eq!(pod_complaint(&json!({"status": status})).as_deref(), want);
        }
    }
}
