//! The objects that the members are filled with, and checks of the replies that hold them.

use std::io::Read;
use std::time::Duration;

use anyhow::Result;
use flate2::read::GzDecoder;
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::lab::{self, Access};

pub(super) const INGRESS_V1: &str = "networking.k8s.io/v1";
pub(super) const INGRESS_BETA: &str = "networking.k8s.io/v1beta1";

/// The path of a namespace's objects of one resource.
pub(super) fn path(api_version: &str, namespace: &str, plural: &str) -> String {
    let root = if api_version == "v1" { "api" } else { "apis" };
    format!("/{root}/{api_version}/namespaces/{namespace}/{plural}")
}

/// Names sort as their numbers do.
pub(super) fn name(number: usize) -> String {
    format!("shop-{number:07}")
}

pub(super) fn create_namespace(member: &Access, name: &str) -> Result<()> {
    create(
        member,
        "/api/v1/namespaces",
        [json!({"metadata": {"name": name}})],
    )
}

pub(super) fn create(
    member: &Access,
    path: &str,
    objects: impl IntoIterator<Item = Value>,
) -> Result<()> {
    let client = &member.client()?;
    let post = |object| async move { client.send(Method::POST, path, &object).await };
    lab::block_on(
        stream::iter(objects)
            .map(post)
            .buffer_unordered(16)
            .try_collect(),
    )
}

/// Creates `count` pods as Deployments have them, 25 to a ReplicaSet, and gives their path.
pub(super) fn create_pods(member: &Access, namespace: &str, count: usize) -> Result<String> {
    let sets = path("apps/v1", namespace, "replicasets");
    create(member, &sets, (0..count.div_ceil(25)).map(replica_set))?;
    let owners = lab::block_on(member.client()?.get(&sets))?;
    let pod = |number: usize| {
        let owner = &owners["items"][number / 25];
        let mut pod = owner["spec"]["template"].clone();
        pod["metadata"]["name"] = name(number).into();
        pod["metadata"]["ownerReferences"] = controller("ReplicaSet", &owner["metadata"]);
        pod["spec"]["nodeName"] = format!("node-{}", number % 100).into();
        pod
    };
    let pods = path("v1", namespace, "pods");
    create(member, &pods, (0..count).map(pod))?;
    Ok(pods)
}

fn controller(kind: &str, owner: &Value) -> Value {
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": owner["name"], "uid": owner["uid"], "controller": true}])
}

fn replica_set(number: usize) -> Value {
    let labels = json!({"app.kubernetes.io/name": name(number), "pod-template-hash": "7c9d5b8f64"});
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10});
    let amounts = json!({"cpu": "250m", "memory": "256Mi"});
    let container = json!({
        "name": "shop",
        "image": "registry.example.com/shop/storefront:2.14.1",
        "args": ["--listen=:8080", "--config=/etc/shop/config.yaml"],
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": [
            {"name": "LOG_LEVEL", "value": "info"},
            {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        ],
        "resources": {"requests": amounts, "limits": amounts},
        "readinessProbe": probe,
        "livenessProbe": probe,
        "volumeMounts": [{"name": "config", "mountPath": "/etc/shop"}],
    });
    let spec = json!({"containers": [container], "volumes": [{"name": "config", "configMap": {"name": "shop"}}]});
    let deployment =
        json!({"name": name(number), "uid": format!("00000000-0000-4000-8000-{number:012}")});
    json!({
        "metadata": {"name": name(number), "ownerReferences": controller("Deployment", &deployment)},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
    })
}

/// Six replicas of the pods above, as `kubectl apply` leaves them.
pub(super) fn deployment(number: usize, annotations: &Value) -> Value {
    let mut spec = replica_set(number)["spec"].take();
    spec["replicas"] = 6.into();
    let metadata = json!({"name": name(number), "annotations": annotations});
    applied(
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}),
    )
}

/// One host with TLS and two paths, as `kubectl apply` leaves it.
pub(super) fn ingress(api_version: &str, name: &str) -> Value {
    let path = |path: &str, service: &str| match api_version {
        INGRESS_V1 => {
            let backend = json!({"service": {"name": service, "port": {"number": 8080}}});
            json!({"path": path, "pathType": "ImplementationSpecific", "backend": backend})
        }
        _ => json!({"path": path, "backend": {"serviceName": service, "servicePort": 8080}}),
    };
    let host = format!("{name}.example.com");
    let ingress = json!({
        "apiVersion": api_version,
        "kind": "Ingress",
        "metadata": {
            "name": name,
            "labels": {"app.kubernetes.io/name": name, "app.kubernetes.io/part-of": "shop"},
            "annotations": {"cert-manager.io/cluster-issuer": "production"},
        },
        "spec": {
            "tls": [{"hosts": [host], "secretName": format!("{name}-tls")}],
            "rules": [{"host": host, "http": {"paths": [path("/", "storefront"), path("/api", "api")]}}],
        },
    });
    applied(ingress)
}

/// On CPU and on a metric of its pods, as `kubectl apply` leaves it.
pub(super) fn autoscaler(name: &str) -> Value {
    let cpu = json!({"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 70}});
    let rate = json!({"metric": {"name": "requests"}, "target": {"type": "AverageValue", "averageValue": "100"}});
    applied(json!({
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": name, "labels": {"app.kubernetes.io/name": name}},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
            "maxReplicas": 20,
            "metrics": [{"type": "Resource", "resource": cpu}, {"type": "Pods", "pods": rate}],
        },
    }))
}

/// Creates the CRD of [`widget`], and waits until it is served.
pub(super) fn define_widgets(member: &Access) -> Result<()> {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let definition = json!({
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    });
    let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    create(member, definitions, [definition])?;
    let client = member.client()?;
    lab::poll("the CRD", Duration::from_secs(60), || {
        Ok(lab::block_on(client.get("/apis/example.com/v1"))
            .ok()
            .map(drop))
    })
}

/// A custom resource that a rule file converts, as `kubectl apply` leaves it.
pub(super) fn widget(name: &str) -> Value {
    let ports = json!([{"name": "http", "number": 80}, {"name": "https", "number": 443}]);
    applied(json!({
        "apiVersion": "example.com/v1",
        "kind": "Widget",
        "metadata": {"name": name, "labels": {"app.kubernetes.io/name": name}},
        "spec": {"scale": {"replicas": 3}, "ports": ports, "mode": "Fast", "timeout": "90s"},
    }))
}

fn applied(mut object: Value) -> Value {
    object["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
        format!("{object}\n").into();
    object
}

pub(super) fn config_map(name: &str) -> Value {
    json!({"metadata": {"name": name}, "data": {"config.yaml": "setting: value\n".repeat(40)}})
}

/// A reply's body, which may be gzip.
pub(super) fn inflated(reply: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    match GzDecoder::new(reply).read_to_end(&mut plain) {
        Ok(_) => plain,
        Err(_) => reply.to_vec(),
    }
}

/// Whether a reply is JSON with something at this pointer.
pub(super) fn has(reply: &[u8], pointer: &str) -> bool {
    serde_json::from_slice::<Value>(reply).is_ok_and(|reply| reply.pointer(pointer).is_some())
}

/// Whether a reply is a list of `count` items, each with something at this pointer.
pub(super) fn lists(reply: &[u8], count: usize, pointer: &str) -> bool {
    #[derive(Deserialize)]
    struct List<'a> {
        #[serde(borrow)]
        items: Vec<&'a serde_json::value::RawValue>,
    }
    serde_json::from_slice(reply).is_ok_and(|List { items }| {
        items.len() == count && items.iter().all(|it| has(it.get().as_bytes(), pointer))
    })
}

/// Whether a reply is protobuf, and names the last of `count` objects.
pub(super) fn lists_as_protobuf(reply: &[u8], count: usize) -> bool {
    let last = name(count - 1);
    reply.starts_with(b"k8s\0") && reply.windows(last.len()).any(|it| it == last.as_bytes())
}
