//! Which fields a release drops and which values it decodes, by the facts and by real servers.

use http::Method;
use serde_json::{Value, json};
use xtask::lab::release::{V1_21, V1_34};

use crate::api::media::Format;
use crate::schema::{Scalar, of};
use crate::server::Oracle;

/// Objects that set fields which arrived after 1.15, most of them behind a feature gate at first.
fn objects_with_late_fields() -> Vec<(&'static str, Value)> {
    let term = json!({"topologyKey": "zone", "labelSelector": {"matchLabels": {"a": "b"}}, "namespaceSelector": {"matchLabels": {"a": "b"}}, "matchLabelKeys": ["c"]});
    let container = json!({
        "name": "main", "image": "i",
        "startupProbe": {"exec": {"command": ["true"]}, "terminationGracePeriodSeconds": 5},
        "resizePolicy": [{"resourceName": "cpu", "restartPolicy": "NotRequired"}],
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}, "appArmorProfile": {"type": "RuntimeDefault"}},
        "volumeMounts": [{"name": "v", "mountPath": "/v", "readOnly": true, "recursiveReadOnly": "Enabled"}],
        "lifecycle": {"stopSignal": "SIGUSR1", "preStop": {"exec": {"command": ["true"]}}},
        "resources": {"claims": [{"name": "gpu"}]},
    });
    let pod = json!({
        "containers": [container], "initContainers": [{"name": "side", "image": "i", "restartPolicy": "Always"}],
        "volumes": [{"name": "v", "emptyDir": {}}], "os": {"name": "linux"}, "hostUsers": false,
        "preemptionPolicy": "Never", "setHostnameAsFQDN": true, "overhead": {"cpu": "1"},
        "schedulingGates": [{"name": "wait"}], "resources": {"limits": {"cpu": "1"}},
        "resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}],
        "securityContext": {"fsGroupChangePolicy": "Always", "supplementalGroupsPolicy": "Strict", "seLinuxChangePolicy": "Recursive"},
        "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
        "topologySpreadConstraints": [{
            "maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "minDomains": 2,
            "labelSelector": {"matchLabels": {"a": "b"}}, "matchLabelKeys": ["c"], "nodeTaintsPolicy": "Honor",
        }],
    });
    let plain = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
    let job = json!({
        "template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}], "hostnameOverride": "h"}},
        "ttlSecondsAfterFinished": 5, "suspend": true, "completionMode": "Indexed", "completions": 2,
        "backoffLimitPerIndex": 1, "podReplacementPolicy": "Failed", "managedBy": "example.com/x",
        "successPolicy": {"rules": [{"succeededCount": 1}]},
        "podFailurePolicy": {"rules": [{"action": "Ignore", "onExitCodes": {"operator": "In", "values": [3]}}]},
    });
    let stateful = json!({
        "selector": {"matchLabels": {"a": "b"}}, "template": plain, "minReadySeconds": 3, "ordinals": {"start": 2},
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
        "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 1, "maxUnavailable": 2}},
    });
    let service = json!({
        "type": "LoadBalancer", "ports": [{"port": 80}], "internalTrafficPolicy": "Local", "ipFamilyPolicy": "SingleStack",
        "loadBalancerClass": "example.com/x", "allocateLoadBalancerNodePorts": false, "trafficDistribution": "PreferClose",
    });
    let claim = json!({
        "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeAttributesClassName": "fast",
        "dataSource": {"kind": "PersistentVolumeClaim", "name": "a"}, "dataSourceRef": {"kind": "PersistentVolumeClaim", "name": "a"},
    });
    let ports = json!({"podSelector": {}, "ingress": [{"ports": [{"port": 1, "endPort": 9}]}]});
    vec![
        (
            "v1 PodTemplate podtemplates",
            json!({"template": {"spec": pod}}),
        ),
        ("batch/v1 Job jobs", json!({"spec": job})),
        (
            "apps/v1 StatefulSet statefulsets",
            json!({"spec": stateful}),
        ),
        ("v1 Service services", json!({"spec": service})),
        (
            "v1 PersistentVolumeClaim persistentvolumeclaims",
            json!({"spec": claim}),
        ),
        (
            "networking.k8s.io/v1 NetworkPolicy networkpolicies",
            json!({"spec": ports}),
        ),
        ("v1 ConfigMap configmaps", json!({"immutable": true})),
    ]
}

/// The outermost paths of `sent` that `held` lacks.
fn lost(sent: &Value, held: &Value, path: &str) -> Vec<String> {
    match sent {
        _ if held.is_null() => vec![path.trim_start_matches('.').to_owned()],
        Value::Object(entries) => entries
            .iter()
            .flat_map(|(key, sent)| lost(sent, &held[key], &format!("{path}.{key}")))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .flat_map(|(at, sent)| lost(sent, &held[at], &format!("{path}[{at}]")))
            .collect(),
        _ => Vec::new(),
    }
}

#[test]
fn pruning_removes_what_a_real_server_drops() {
    for oracle in [V1_21, V1_34].map(Oracle::new) {
        for (names, mut object) in objects_with_late_fields() {
            object["metadata"] = json!({"name": "late"});
            let [api_version, kind, resource] =
                Vec::from_iter(names.split(' ')).try_into().unwrap();
            let path = oracle.path(api_version, resource);
            let held = oracle.create(&format!("{path}?dryRun=All"), &object);

            let dropped = of(api_version, kind)
                .unwrap()
                .prune(&mut object.clone(), oracle.release());
            let dropped: Vec<String> = dropped.iter().map(|it| it.path.to_string()).collect();
            assert_eq!(
                dropped,
                lost(&object, &held, ""),
                "{kind} on {}",
                oracle.release()
            );
        }
    }
}

/// An object with `value` in a field of that type. A server answers 400 if it cannot decode it.
fn holder(scalar: Scalar, value: &Value) -> (&'static str, Value) {
    match scalar {
        Scalar::Quantity => ("resourcequotas", json!({"spec": {"hard": {"cpu": value}}})),
        Scalar::IntOrString => (
            "services",
            json!({"spec": {"ports": [{"targetPort": value}]}}),
        ),
        Scalar::Bytes => ("secrets", json!({"data": {"a": value}})),
        Scalar::Time => ("events", json!({"lastTimestamp": value})),
        Scalar::MicroTime => ("events", json!({"eventTime": value})),
        _ => ("events", json!({"count": value})),
    }
}

#[test]
fn values_are_accepted_where_a_server_decodes_them() {
    let oracle = Oracle::new(V1_34);
    let times = json!([
        "2030-01-02T03:04:05Z",
        "2030-01-02T03:04:05.123456+02:00",
        "2030-01-02T03:04:05.1Z",
        "2030-02-30T03:04:05Z",
        "2030-01-02 03:04:05Z",
        "2030-01-02T03:04:05",
        "2030-01-02",
        "",
        1,
        null,
    ]);
    let cases = [
        (
            Scalar::Quantity,
            json!([
                "250m", "1Gi", "+.5", "1.", " 1e3 ", "1E", 0.5, "1K", "1 Gi", "lots", "", true
            ]),
        ),
        (
            Scalar::IntOrString,
            json!([80, "http", 1.5, 1_u64 << 31, true]),
        ),
        (Scalar::Int32, json!([-1, 1.0, "1", 1_u64 << 31])),
        (Scalar::Bytes, json!(["YQ==", "YQ\n==", "", "YQ", "!", 1])),
        (Scalar::Time, times.clone()),
        (Scalar::MicroTime, times),
    ];
    for (scalar, values) in cases {
        for value in values.as_array().unwrap() {
            let (resource, object) = holder(scalar, value);
            let path = format!("{}?dryRun=All", oracle.path("v1", resource));
            let (code, _) = oracle.json(Method::POST, &path, Format::Json, &object);
            assert_eq!(
                scalar.accepts(value),
                code != 400,
                "{value} as {}",
                scalar.expectation()
            );
        }
    }
}
