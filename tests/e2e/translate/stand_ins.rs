//! A newer choice in a union, and what a real server would normalize.

use super::*;

#[test]
fn a_newer_choice_is_sent_as_the_nearest_older_one_and_reads_back_as_written() {
    let sleep = json!({"sleep": {"seconds": 5}});
    let file = json!({"fileKeyRef": {"volumeName": "model", "path": "env", "key": "A"}});
    let container = json!({
        "name": "web", "image": "web:1", "env": [{"name": "A", "valueFrom": file}],
        "readinessProbe": {"grpc": {"port": 9000}}, "lifecycle": {"preStop": sleep, "postStart": sleep},
    });
    let sources = json!([{"clusterTrustBundle": {"name": "roots", "path": "ca"}}, {"secret": {"name": "keys"}}]);
    let volumes = json!([
        {"name": "model", "image": {"reference": "model:1"}},
        {"name": "trust", "projected": {"sources": sources, "defaultMode": 256}},
    ]);
    let mut workload = running(
        "DaemonSet",
        "created",
        &json!({"containers": [container], "volumes": volumes}),
    );
    let surge =
        json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    workload["spec"]["updateStrategy"] = surge.clone();
    for release in [V1_15, V1_17, V1_21] {
        let old = Cluster::of(release);
        let mut applied = workload.clone();
        applied["metadata"]["name"] = "applied".into();
        for reply in [
            old.create("daemonsets", &workload),
            old.apply("daemonsets", "me", &applied),
        ] {
            assert_warns(&reply, &["readinessProbe.grpc", "TCP"]);
            let rest = format!("daemonsets/{}", text(&reply.ok()["metadata"]["name"]));
            let label = json!([{"op": "add", "path": "/metadata/labels", "value": {"a": "b"}}]);
            let spec = old
                .proxied
                .patch(&old.at("apps/v1", &rest), JSON_PATCH, &label)
                .ok()["spec"]
                .take();
            let pod = &spec["template"]["spec"];
            assert_eq!(
                (&pod["volumes"], &spec["updateStrategy"]),
                (&volumes, &surge)
            );
            for pointer in [
                "/env",
                "/lifecycle",
                "/readinessProbe/grpc",
                "/readinessProbe/tcpSocket",
            ] {
                assert_eq!(
                    pod["containers"][0].pointer(pointer),
                    container.pointer(pointer)
                );
            }
            let stored = old.stored("apps/v1", &rest);
            let held = &stored["spec"]["template"]["spec"]["containers"][0];
            assert_eq!(held["readinessProbe"]["tcpSocket"], json!({"port": 9000}));
            assert_eq!(
                held["lifecycle"],
                json!({"preStop": {"exec": {"command": ["sleep", "5"]}}})
            );
            assert_eq!(stored["metadata"]["generation"], 1);
        }
    }
}

#[test]
fn a_container_metric_is_retained_in_the_members_own_version_too() {
    let target = json!({"type": "Utilization", "averageUtilization": 50});
    let metric = json!({"type": "ContainerResource", "containerResource": {"name": "cpu", "container": "web", "target": target}});
    let scaled = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"scaleTargetRef": scaled, "maxReplicas": 5, "metrics": [metric]});
    for (release, version) in [(V1_17, "autoscaling/v2beta2"), (V1_25, "autoscaling/v2")] {
        let autoscaler = object(version, "HorizontalPodAutoscaler", "web", spec.clone());
        let created = Cluster::of(release).create("horizontalpodautoscalers", &autoscaler);
        assert_warns(&created, &["containerResource", "whole pod"]);
        assert_eq!(created.ok()["spec"]["metrics"], spec["metrics"]);
    }
}

#[test]
fn retaining_does_not_undo_what_a_server_normalizes() {
    let marker = json!({"key": "pdb.kubernetes.io/deprecated-v1beta1-empty-selector-match", "operator": "Exists"});
    let selector = json!({"matchLabels": {"app": "web"}, "matchExpressions": [marker]});
    let budget = object(
        "policy/v1",
        "PodDisruptionBudget",
        "web",
        json!({"selector": selector}),
    );
    let endpoints = json!([{"addresses": ["192.0.2.1"], "nodeName": "a"}, {"addresses": ["192.0.2.2"], "topology": {"rack": "b"}}]);
    let slice = json!({"apiVersion": "discovery.k8s.io/v1beta1", "kind": "EndpointSlice", "metadata": {"name": "web"}, "addressType": "IPv4", "endpoints": endpoints});
    let control = Cluster::of(V1_21);
    for (release, plural, written, pointer) in [
        (V1_17, "poddisruptionbudgets", &budget, "/spec/selector"),
        (V1_17, "endpointslices", &slice, "/endpoints/0"),
        (V1_34, "endpointslices", &slice, "/endpoints/0"),
    ] {
        let path = control.at(
            text(&written["apiVersion"]),
            &format!("{plural}?dryRun=All"),
        );
        let want = control.direct.post(&path, written).ok();
        let got = Cluster::of(release).create(plural, written).ok();
        assert_ne!(want.pointer(pointer), written.pointer(pointer));
        assert_eq!(got.pointer(pointer), want.pointer(pointer), "{plural}");
    }
}
