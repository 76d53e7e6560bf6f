//! Real servers encode objects as JSON and as protobuf, and the two must agree.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use serde_json::{Value, json};
use xtask::lab::release::{V1_21, V1_34};

use crate::api::media::{Format, JSON};
use crate::patch::diff;
use crate::schema::protobuf::decode;
use crate::schema::{Form, Scalar, Shape, of};
use crate::server::Oracle;

const PROTOBUF: &str = Format::Protobuf.media_type();

/// Which fields are `null` and which are absent differs between releases, and means nothing.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(entries) => {
            let set = entries.iter().filter(|(_, value)| !value.is_null());
            set.map(|(key, value)| (key.clone(), without_nulls(value)))
                .collect()
        }
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        _ => value.clone(),
    }
}

fn assert_same(ours: &Value, theirs: &Value) {
    let mut expected = without_nulls(theirs);
    // Protobuf has no room for the type of an embedded object.
    if let Some(Value::Array(claims)) = expected.pointer_mut("/spec/volumeClaimTemplates") {
        for claim in claims.iter_mut().filter_map(Value::as_object_mut) {
            claim.retain(|key, _| key != "kind" && key != "apiVersion");
        }
    }
    let difference = diff(&without_nulls(ours), &expected);
    assert_eq!(
        difference,
        json!({}),
        "{} {}",
        theirs["apiVersion"],
        theirs["kind"]
    );
}

/// An object with every field set, or with every field zero.
fn filled(shape: &Shape, zero: bool, next: &mut i64) -> Value {
    *next += 1;
    let text = if zero {
        String::new()
    } else {
        format!("é{next}")
    };
    let number = if zero {
        0
    } else {
        *next * if *next % 3 == 0 { -1 } else { 1 }
    };
    match shape.form() {
        Form::Object => shape
            .fields()
            .map(|(name, field)| (name, filled(&field, zero, next)))
            .collect(),
        Form::List => json!([filled(&shape.element().unwrap(), zero, next)]),
        Form::Map => json!({"key": filled(&shape.map_value().unwrap(), zero, next)}),
        Form::Any => json!({"f:any": {}}),
        Form::Scalar(Scalar::String) => text.into(),
        Form::Scalar(Scalar::Bytes) => BASE64_STANDARD.encode(text).into(),
        Form::Scalar(Scalar::Bool) => (!zero).into(),
        Form::Scalar(Scalar::IntOrString) if *next % 2 == 0 => text.into(),
        Form::Scalar(Scalar::Int32 | Scalar::Float | Scalar::IntOrString) => number.into(),
        Form::Scalar(Scalar::Int64) => (number << 32).into(),
        Form::Scalar(Scalar::Quantity) => format!("{number}Mi").into(),
        Form::Scalar(Scalar::Time | Scalar::MicroTime) if zero => Value::Null,
        Form::Scalar(Scalar::Time) => "1969-12-31T23:59:58Z".into(),
        Form::Scalar(Scalar::MicroTime) => "2031-02-03T04:05:06.000789Z".into(),
    }
}

/// No valid object sets every field, so these go straight into etcd.
#[test]
fn every_field_reads_as_a_server_writes_it() {
    let kinds = [
        (V1_34, "v1 Pod pods"),
        (V1_34, "v1 Secret secrets"),
        (V1_34, "v1 PersistentVolumeClaim persistentvolumeclaims"),
        (V1_34, "apps/v1 StatefulSet statefulsets"),
        (V1_34, "apps/v1 ControllerRevision controllerrevisions"),
        (V1_34, "batch/v1 Job jobs"),
        (V1_34, "events.k8s.io/v1 Event events"),
        (
            V1_34,
            "autoscaling/v2 HorizontalPodAutoscaler horizontalpodautoscalers",
        ),
        (
            V1_34,
            "resource.k8s.io/v1beta1 ResourceClaim resourceclaims",
        ),
        (V1_21, "batch/v1beta1 CronJob cronjobs"),
        (V1_21, "extensions/v1beta1 Ingress ingresses"),
        (
            V1_21,
            "policy/v1beta1 PodDisruptionBudget poddisruptionbudgets",
        ),
    ];
    for (release, names) in kinds {
        let [api_version, kind, resource] = Vec::from_iter(names.split(' ')).try_into().unwrap();
        let folder = resource.replace("ingresses", "ingress");
        let oracle = Oracle::new(release);
        // Which zeros are omitted has changed over time, and the facts have the newest rule.
        let zeros = (release == V1_34).then_some(("zero", true));
        for (name, zero) in [("set", false)].into_iter().chain(zeros) {
            let mut object = filled(&of(api_version, kind).unwrap(), zero, &mut 0);
            (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
            object["metadata"]["name"] = name.into();
            object["metadata"]["namespace"] = oracle.namespace.as_str().into();
            let key =
                BASE64_STANDARD.encode(format!("/registry/{folder}/{}/{name}", oracle.namespace));
            oracle.etcd(
                "put",
                &json!({"key": key, "value": BASE64_STANDARD.encode(object.to_string())}),
            );

            let path = format!("{}/{name}", oracle.path(api_version, resource));
            let [json, protobuf] =
                [JSON, PROTOBUF].map(|accept| oracle.send(Method::GET, &path, accept, None));
            oracle.etcd("deleterange", &json!({"key": key}));
            assert_eq!(json.0, 200, "{path}: {}", String::from_utf8_lossy(&json.1));
            assert_same(
                &decode(&protobuf.1).unwrap(),
                &serde_json::from_slice(&json.1).unwrap(),
            );
            survives_mutation(&protobuf.1);
        }
    }
}

fn survives_mutation(body: &[u8]) {
    let mut random = fastrand::Rng::with_seed(body.len() as u64);
    for _ in 0..40 {
        let mut mutated = body.to_vec();
        for _ in 0..random.usize(1..4) {
            mutated[random.usize(4..body.len())] = random.u8(..);
        }
        if let Ok(object) = decode(&mutated) {
            let [api_version, kind] =
                ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap());
            assert_eq!(of(api_version, kind).unwrap().unknown_fields(&object), []);
        }
    }
}

#[test]
fn recorded_objects_of_all_kinds_read_as_a_server_writes_them() {
    let oracles = [V1_21, V1_34].map(Oracle::new);
    let folders = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/oracle")).unwrap();
    let files =
        folders.flat_map(|folder| fs::read_dir(folder.unwrap().path()).into_iter().flatten());
    let mut compared = std::collections::BTreeSet::new();
    for file in files {
        let case: Value = serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap();
        let path = format!("{}?dryRun=All", case["path"].as_str().unwrap());
        for oracle in &oracles {
            let create = |accept| {
                oracle.send(
                    Method::POST,
                    &path,
                    accept,
                    Some((Format::Json, &case["input"])),
                )
            };
            let ((201, json), (201, protobuf)) = (create(JSON), create(PROTOBUF)) else {
                continue;
            };
            let mut both = [
                decode(&protobuf).unwrap(),
                serde_json::from_slice(&json).unwrap(),
            ];
            for object in &mut both {
                // These differ between any two creations.
                for key in ["uid", "creationTimestamp", "managedFields"] {
                    object["metadata"][key] = Value::Null;
                }
                object["status"] = Value::Null;
            }
            assert_same(&both[0], &both[1]);
            compared.insert(both[0]["kind"].to_string());
        }
    }
    assert!(compared.len() >= 30, "only {compared:?}");
}
