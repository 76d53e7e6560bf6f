//! Tells the workloads that keep data on their member, and what they need in order to go on running. Pure.

use serde_json::Value;

use crate::api::object;

/// Whether anything in an object's spec, such as a pod template, mounts or makes a volume claim.
pub(super) fn has_claims(object: &Value) -> bool {
    any_field(&object["spec"], &|key, value| match key {
        "persistentVolumeClaim" => value["claimName"].is_string(),
        "volumeClaimTemplates" => value[0].is_object(),
        _ => false,
    })
}

/// Whether `workload` names `other`, or is what `other` selects, scales or gives rights to. Both are
/// in one namespace.
pub(super) fn needs(workload: &Value, other: &Value) -> bool {
    let (name, spec) = (object::name(other), &workload["spec"]);
    let is_named = |name: &str| {
        any_field(spec, &|key, value| {
            key.to_lowercase().ends_with("name") && value == name
        })
    };
    let selects = |selector: &Value| {
        let labels = &spec["template"]["metadata"]["labels"];
        selector
            .as_object()
            .is_some_and(|it| !it.is_empty() && it.iter().all(|(key, value)| labels[key] == *value))
    };
    match other["kind"].as_str().unwrap_or_default() {
        "ConfigMap" | "Secret" | "ServiceAccount" | "PersistentVolumeClaim" => is_named(name),
        "Service" => spec["serviceName"] == name || selects(&other["spec"]["selector"]),
        "PodDisruptionBudget" => selects(&other["spec"]["selector"]["matchLabels"]),
        "HorizontalPodAutoscaler" => crate::fleet::object::applied::is_scaled_by(workload, other),
        // Deleting these could open the workload to others, or take its rights or its share of a quota.
        "NetworkPolicy" | "Role" | "RoleBinding" | "LimitRange" | "ResourceQuota" => true,
        _ => false,
    }
}

fn any_field(value: &Value, holds: &dyn Fn(&str, &Value) -> bool) -> bool {
    match value {
        Value::Object(fields) => fields
            .iter()
            .any(|(key, it)| holds(key, it) || any_field(it, holds)),
        Value::Array(items) => items.iter().any(|it| any_field(it, holds)),
        _ => false,
    }
}
