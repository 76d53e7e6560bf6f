//! Stand-ins for the choices of a union that a member's release lacks.
//!
//! Such a member drops the choice. It then refuses the object for having none, or fills in a
//! default that the client never wrote. So it is sent the nearest choice that is safe. The client
//! reads its own back, since a stand-in is retained like any other difference.

use serde_json::{Value, json};

use crate::convert::Note;
use crate::schema::{Dropped, Shape, Step};
use crate::translate::change;

/// Mends each union that has lost its choice among the `dropped` fields, and says how.
pub(super) fn substitute(shape: &Shape, object: &mut Value, dropped: &[Dropped]) -> Vec<Note> {
    let notes = dropped.iter().filter_map(|dropped| {
        let (Step::Key(choice), place) = dropped.path.0.split_last()? else {
            return None;
        };
        let union = change::shape_at(shape, place)?.type_name()?;
        let message = stand_in(object, place, (union, choice), &dropped.value)?;
        Some(Note {
            path: dropped.path.clone(),
            message: format!("is retained, and {message}"),
        })
    });
    notes.collect()
}

/// Writes the stand-in for one `choice`, named by its Go type and its field, into the union at
/// `place`. Returns what the stand-in does.
fn stand_in(
    object: &mut Value,
    place: &[Step],
    choice: (&str, &str),
    value: &Value,
) -> Option<&'static str> {
    let union = change::find_mut(object, place)?.as_object_mut()?;
    // The union still has a choice that the member knows.
    if union.values().any(Value::is_object) {
        return None;
    }
    let is_pre_stop = matches!(place.last(), Some(Step::Key(key)) if key == "preStop");
    match choice {
        ("Probe", "grpc") => {
            union.insert("tcpSocket".to_owned(), json!({"port": value["port"]}));
            Some("the member only checks that its port accepts TCP connections")
        }
        ("LifecycleHandler", "sleep") if is_pre_stop => {
            let seconds = value["seconds"].as_i64().unwrap_or_default().to_string();
            union.insert("exec".to_owned(), json!({"command": ["sleep", seconds]}));
            Some("the member runs the command `sleep`, which waits only if the image has it")
        }
        // A postStart command that the image lacks would kill the container.
        ("LifecycleHandler", "sleep") => {
            remove(object, place)?;
            Some("the member runs no postStart hook")
        }
        ("EnvVarSource", "fileKeyRef") => {
            remove(object, place)?;
            Some("the variable is empty on the member")
        }
        ("Volume", "csi" | "ephemeral" | "image") => {
            union.insert("emptyDir".to_owned(), json!({}));
            Some("the member mounts an empty directory in its place")
        }
        ("MetricSpec", "containerResource") => {
            let mut resource = value.clone();
            resource.as_object_mut()?.shift_remove("container");
            union.insert("type".to_owned(), "Resource".into());
            union.insert("resource".to_owned(), resource);
            Some("the member measures the whole pod")
        }
        // Exactly one of the two may be zero.
        ("RollingUpdateDaemonSet", "maxSurge") if is_zero(union.get("maxUnavailable")?) => {
            if is_zero(value) {
                return None;
            }
            union.insert("maxUnavailable".to_owned(), 1.into());
            Some("the member replaces one pod at a time, stopping the old one first")
        }
        _ => None,
    }
}

fn is_zero(value: &Value) -> bool {
    *value == 0 || value == "0%"
}

fn remove(object: &mut Value, place: &[Step]) -> Option<Value> {
    let (Step::Key(key), parent) = place.split_last()? else {
        return None;
    };
    change::find_mut(object, parent)?
        .as_object_mut()?
        .shift_remove(key)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::schema::{self, Form, Release};

    /// The newer optional objects that stand among others, and so look like choices of a union, yet
    /// need no stand-in. Only `VolumeProjection` is a union, and a member takes one with no choice.
    const HARMLESS: [&str; 17] = [
        "CSIPersistentVolumeSource.controllerExpandSecretRef",
        "CSIPersistentVolumeSource.nodeExpandSecretRef",
        "Container.startupProbe",
        "JobSpec.podFailurePolicy",
        "JobSpec.successPolicy",
        "PersistentVolumeClaimSpec.dataSource",
        "PersistentVolumeClaimSpec.dataSourceRef",
        "PodSecurityContext.appArmorProfile",
        "PodSecurityContext.seccompProfile",
        "PodSpec.os",
        "PodSpec.resources",
        "SecurityContext.appArmorProfile",
        "SecurityContext.seccompProfile",
        "StatefulSetSpec.ordinals",
        "StatefulSetSpec.persistentVolumeClaimRetentionPolicy",
        "VolumeProjection.clusterTrustBundle",
        "VolumeProjection.podCertificate",
    ];

    fn newer_choices(shape: &Shape, seen: &mut BTreeSet<&str>, found: &mut BTreeSet<String>) {
        if let Some(inner) = shape.element().or_else(|| shape.map_value()) {
            return newer_choices(&inner, seen, found);
        }
        let Some(name) = shape.type_name().filter(|name| seen.insert(name)) else {
            return;
        };
        let is_choice = |field: &Shape| field.is_pointer() && field.form() == Form::Object;
        let choices = shape.fields().filter(|(_, field)| is_choice(field)).count();
        for (key, field) in shape.fields().filter(|(key, _)| *key != "status") {
            if choices > 2 && is_choice(&field) && !field.is_kept_by(Release::new(1, 15)) {
                found.insert(format!("{name}.{key}"));
            }
            newer_choices(&field, seen, found);
        }
    }

    #[test]
    fn every_newer_choice_in_the_facts_has_a_stand_in_or_needs_none() {
        let (mut seen, mut found) = (BTreeSet::new(), BTreeSet::new());
        for (api_version, kind) in [
            ("batch/v1", "CronJob"),
            ("apps/v1", "StatefulSet"),
            ("apps/v1", "DaemonSet"),
            ("apps/v1", "Deployment"),
            ("v1", "PersistentVolume"),
            ("v1", "Service"),
            ("autoscaling/v2beta2", "HorizontalPodAutoscaler"),
            ("networking.k8s.io/v1", "NetworkPolicy"),
        ] {
            let shape = schema::of(api_version, kind).unwrap();
            newer_choices(&shape, &mut seen, &mut found);
        }
        assert!(found.contains("Probe.grpc"), "{found:?}");
        found.retain(|name| {
            let place = [Step::Key("union".to_owned())];
            let choice = name.split_once('.').unwrap();
            stand_in(&mut json!({"union": {}}), &place, choice, &json!({})).is_none()
        });
        assert_eq!(Vec::from_iter(found), HARMLESS);
    }
}
