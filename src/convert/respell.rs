//! Writes a field that a release lacks in the older form that the release acts on.
//!
//! Many fields began as annotations. Those that became fields before 1.15, the oldest release that
//! the facts describe, need nothing here: the storage class, mount options, unready endpoints,
//! source ranges, sysctls, tolerations, affinity and init containers.

use serde_json::Value;

use super::builtin::release;
use super::{Note, edit};
use crate::schema::{Dropped, Release, Step, path};

const INGRESS_CLASS: &str = "kubernetes.io/ingress.class";
const POD_SECCOMP: &str = "seccomp.security.alpha.kubernetes.io/pod";
const CONTAINER_SECCOMP: &str = "container.seccomp.security.alpha.kubernetes.io/";
const CONTAINER_APP_ARMOR: &str = "container.apparmor.security.beta.kubernetes.io/";
const TOPOLOGY_HINTS: &str = "service.kubernetes.io/topology-aware-hints";
const TOPOLOGY_MODE: &str = "service.kubernetes.io/topology-mode";

/// Adds the older form of each of the `dropped` fields that has one, and returns a note for each.
/// An older form that `object` has already is never overwritten.
pub(crate) fn respell(object: &mut Value, dropped: &[Dropped], target: Release) -> Vec<Note> {
    // A container's own profile takes precedence over its pod's.
    let mut dropped: Vec<_> = dropped.iter().collect();
    dropped.sort_by_key(|field| std::cmp::Reverse(field.path.0.len()));
    let note = |field: &Dropped| {
        Some(Note {
            message: format!("is written as {}", older_form(object, field, target)?),
            path: field.path.clone(),
        })
    };
    dropped.into_iter().filter_map(note).collect()
}

/// Writes the older form of one field, and says what it is.
fn older_form(object: &mut Value, field: &Dropped, target: Release) -> Option<String> {
    // Every one of these fields is in a `spec`, whose parent has the annotations that go with it.
    let steps = &field.path.0;
    let spec = steps.iter().rposition(|step| step.key() == Some("spec"))?;
    let mut written = None;
    path::visit(object, &steps[..spec], &mut |owner| {
        written = write(owner, &steps[spec + 1..], &field.value, target);
    });
    written
}

/// `inside` leads from the `spec` of `owner` to the field.
fn write(owner: &mut Value, inside: &[Step], value: &Value, target: Release) -> Option<String> {
    let keys: Vec<&str> = inside.iter().filter_map(Step::key).collect();
    match keys[..] {
        ["ingressClassName"] => annotate(owner, INGRESS_CLASS, value.as_str()?),
        ["securityContext", "seccompProfile"] => annotate(owner, POD_SECCOMP, &profile(value)?),
        ["securityContext", "appArmorProfile"] => app_armor_for_all(owner, &profile(value)?),
        ["containers" | "initContainers", "securityContext", field] => {
            let prefix = match field {
                "seccompProfile" => CONTAINER_SECCOMP,
                "appArmorProfile" => CONTAINER_APP_ARMOR,
                _ => return None,
            };
            let name = path::get(&owner["spec"], &inside[..2])?["name"].as_str()?;
            annotate(owner, &format!("{prefix}{name}"), &profile(value)?)
        }
        ["trafficDistribution"] if value == "PreferClose" || value == "PreferSameZone" => {
            topology_hints(owner, target)
        }
        ["dataSourceRef"] => data_source(owner, value),
        ["timeZone"] if target >= release(22) => zoned_schedule(owner, value.as_str()?),
        _ => None,
    }
}

/// `None` if the annotation is there with another value, which then decides.
fn annotate(owner: &mut Value, key: &str, text: &str) -> Option<String> {
    let annotations = edit::ensure(owner.as_object_mut()?, "metadata.annotations")?;
    let held = annotations.entry(key).or_insert_with(|| text.into());
    (*held == text).then(|| format!("the annotation {key}"))
}

/// A seccomp or AppArmor profile, as its annotations spell it.
fn profile(profile: &Value) -> Option<String> {
    Some(match profile["type"].as_str()? {
        "RuntimeDefault" => "runtime/default".to_owned(),
        "Unconfined" => "unconfined".to_owned(),
        "Localhost" => format!("localhost/{}", profile["localhostProfile"].as_str()?),
        _ => return None,
    })
}

/// AppArmor has no annotation for a whole pod.
fn app_armor_for_all(pod: &mut Value, profile: &str) -> Option<String> {
    let lists = ["initContainers", "containers"].map(|list| pod["spec"][list].as_array());
    let names = lists.into_iter().flatten().flatten();
    let keys: Vec<String> = names
        .filter_map(|container| container["name"].as_str())
        .map(|name| format!("{CONTAINER_APP_ARMOR}{name}"))
        .collect();
    for key in &keys {
        annotate(pod, key, profile);
    }
    (!keys.is_empty())
        .then(|| format!("an annotation {CONTAINER_APP_ARMOR}NAME for each container"))
}

fn topology_hints(service: &mut Value, target: Release) -> Option<String> {
    let written = match target {
        _ if target >= release(27) => annotate(service, TOPOLOGY_MODE, "Auto"),
        _ if target >= release(21) => annotate(service, TOPOLOGY_HINTS, "auto"),
        _ => None,
    };
    Some(format!(
        "{}, which keeps traffic in its zone only while the zones' endpoints are balanced",
        written?
    ))
}

/// `dataSource` takes only a claim or a snapshot of the same namespace, and ignores anything else.
fn data_source(claim: &mut Value, source: &Value) -> Option<String> {
    let kind = (
        source["apiGroup"].as_str().unwrap_or_default(),
        source["kind"].as_str()?,
    );
    let is_taken = matches!(
        kind,
        ("", "PersistentVolumeClaim") | ("snapshot.storage.k8s.io", "VolumeSnapshot")
    );
    let spec = claim.get_mut("spec")?.as_object_mut()?;
    if !is_taken || !edit::is_unset(source.get("namespace")) {
        return None;
    }
    edit::default(spec, "dataSource", source.clone());
    (spec["dataSource"] == *source).then(|| "dataSource".to_owned())
}

fn zoned_schedule(cron_job: &mut Value, zone: &str) -> Option<String> {
    let schedule = cron_job.get_mut("spec")?.get_mut("schedule")?;
    let plain = schedule.as_str().filter(|text| !text.contains("TZ="))?;
    *schedule = format!("CRON_TZ={zone} {plain}").into();
    Some("a CRON_TZ prefix of the schedule".to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::schema;

    /// What 1.`minor` gets of an object of this kind, and how many fields were respelled.
    fn sent(kind: &str, mut object: Value, minor: u16) -> (Value, usize) {
        let (api_version, kind) = kind.split_once(' ').unwrap();
        let shape = schema::of(api_version, kind).unwrap();
        let dropped = shape.prune(&mut object, release(minor));
        let notes = respell(&mut object, &dropped, release(minor));
        (object, notes.len())
    }

    #[test]
    fn each_release_gets_the_form_that_it_acts_on() {
        let annotated =
            |key: &str, text: &str| json!({"spec": {}, "metadata": {"annotations": {key: text}}});
        let ingress = json!({"spec": {"ingressClassName": "internal"}});
        let service = json!({"spec": {"trafficDistribution": "PreferClose"}});
        let snapshot =
            json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "a"});
        let claim = |source: &Value| json!({"spec": {"dataSourceRef": source}});
        let cron_job = json!({"spec": {"schedule": "0 3 * * *", "timeZone": "Asia/Tokyo"}});
        #[rustfmt::skip]
        let cases = [
            ("extensions/v1beta1 Ingress", &ingress, 17, annotated(INGRESS_CLASS, "internal"), 1),
            ("extensions/v1beta1 Ingress", &ingress, 18, ingress.clone(), 0),
            ("v1 Service", &service, 20, json!({"spec": {}}), 0),
            ("v1 Service", &service, 25, annotated(TOPOLOGY_HINTS, "auto"), 1),
            ("v1 Service", &service, 30, annotated(TOPOLOGY_MODE, "Auto"), 1),
            ("v1 Service", &service, 31, service.clone(), 0),
            ("v1 PersistentVolumeClaim", &claim(&snapshot), 21, json!({"spec": {"dataSource": snapshot}}), 1),
            ("v1 PersistentVolumeClaim", &claim(&json!({"apiGroup": "a.b", "kind": "C"})), 21, json!({"spec": {}}), 0),
            ("batch/v1 CronJob", &cron_job, 21, json!({"spec": {"schedule": "0 3 * * *"}}), 0),
            ("batch/v1 CronJob", &cron_job, 22, json!({"spec": {"schedule": "CRON_TZ=Asia/Tokyo 0 3 * * *"}}), 1),
        ];
        for (kind, object, minor, want, notes) in cases {
            let got = sent(kind, object.clone(), minor);
            assert_eq!(got, (want, notes), "{kind} on 1.{minor}");
        }
    }

    #[test]
    fn a_containers_profile_beats_its_pods_and_a_written_annotation_beats_both() {
        let both = |profile: Value| json!({"seccompProfile": profile, "appArmorProfile": profile});
        let template = json!({
            "metadata": {"annotations": {format!("{CONTAINER_APP_ARMOR}own"): "unconfined"}},
            "spec": {
                "securityContext": both(json!({"type": "RuntimeDefault"})),
                "initContainers": [{"name": "init"}],
                "containers": [
                    {"name": "own"},
                    {"name": "web", "securityContext": both(json!({"type": "Localhost", "localhostProfile": "p"}))},
                ],
            },
        });
        let cron_job = json!({"spec": {"jobTemplate": {"spec": {"template": template}}}});
        let (sent, _) = sent("batch/v1beta1 CronJob", cron_job, 17);
        assert_eq!(
            sent["spec"]["jobTemplate"]["spec"]["template"]["metadata"]["annotations"],
            json!({
                POD_SECCOMP: "runtime/default",
                format!("{CONTAINER_SECCOMP}web"): "localhost/p",
                format!("{CONTAINER_APP_ARMOR}init"): "runtime/default",
                format!("{CONTAINER_APP_ARMOR}own"): "unconfined",
                format!("{CONTAINER_APP_ARMOR}web"): "localhost/p",
            })
        );
    }
}
