//! Moves each pod one step on whenever any pod changes: bind, start, become ready or succeed, go.
//!
//! An image whose tag starts with `missing` cannot be pulled, so its pod never starts.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};

use super::node::Node;

/// Also the longest that an uncordoned Node goes unnoticed.
const RESYNC: Duration = Duration::from_secs(2);

pub(super) async fn keep(node: Arc<Node>) {
    let mut held = node.held.subscribe();
    loop {
        held.mark_unchanged();
        match advance_all(&node).await {
            Ok(version) => tokio::select! {
                Ok(()) = next_change(&node, &version) => {}
                _ = held.changed() => {}
                () = tokio::time::sleep(RESYNC) => {}
            },
            // A conflict, or a member that is down. The next list shows what is left to do.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

fn collection(node: &Node) -> String {
    format!("/api/v1/namespaces/{}/pods", node.namespace)
}

/// Gives the version of the list that it acted on.
async fn advance_all(node: &Node) -> Result<String> {
    let list = node.client.get(&collection(node)).await?;
    for pod in list["items"].as_array().into_iter().flatten() {
        advance(node, pod).await?;
    }
    Ok(list["metadata"]["resourceVersion"]
        .as_str()
        .unwrap_or_default()
        .to_owned())
}

async fn next_change(node: &Node, version: &str) -> Result<()> {
    let path = format!("{}?watch=true&resourceVersion={version}", collection(node));
    node.client
        .request(Method::GET, &path)
        .send()
        .await?
        .error_for_status()?
        .chunk()
        .await?;
    Ok(())
}

async fn advance(node: &Node, pod: &Value) -> Result<()> {
    let (client, metadata) = (&node.client, &pod["metadata"]);
    let path = format!(
        "{}/{}",
        collection(node),
        metadata["name"].as_str().unwrap_or_default()
    );
    let bound_to = pod["spec"]["nodeName"].as_str();
    if bound_to.is_some_and(|name| name != node.name) {
        return Ok(());
    }
    if let Some(grace) = metadata["deletionGracePeriodSeconds"].as_u64() {
        // At 0, only a finalizer keeps the pod.
        if grace > 0 {
            let options =
                json!({"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}});
            client.send(Method::DELETE, &path, &options).await?;
        }
    } else if bound_to.is_none() {
        if client.get(&node.path()).await?["spec"]["unschedulable"] != true {
            let binding = json!({"metadata": {"name": metadata["name"]}, "target": {"kind": "Node", "name": node.name}});
            client
                .send(Method::POST, &format!("{path}/binding"), &binding)
                .await?;
        }
    } else if let Some(stage) = next_stage(pod, node) {
        let mut pod = pod.clone();
        pod["status"] = status(&pod, stage);
        client
            .send(Method::PUT, &format!("{path}/status"), &pod)
            .await?;
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Unpulled,
    Started,
    Ready,
    Succeeded,
}

fn next_stage(pod: &Value, node: &Node) -> Option<Stage> {
    let phase = &pod["status"]["phase"];
    let ready = pod["status"]["containerStatuses"][0]["ready"] == true;
    if phase == "Succeeded" || phase == "Failed" || ready {
        None
    } else if pod["spec"]["containers"][0]["image"]
        .as_str()
        .is_some_and(|it| it.contains(":missing"))
    {
        pod["status"]["containerStatuses"]
            .is_null()
            .then_some(Stage::Unpulled)
    } else if *node.held.borrow() {
        (phase != "Running").then_some(Stage::Started)
    } else if pod["metadata"]["ownerReferences"][0]["kind"] == "Job" {
        Some(Stage::Succeeded)
    } else {
        Some(Stage::Ready)
    }
}

fn status(pod: &Value, stage: Stage) -> Value {
    let since = &pod["metadata"]["creationTimestamp"];
    let ready = stage == Stage::Ready;
    let (phase, state) = match stage {
        Stage::Unpulled => (
            "Pending",
            json!({"waiting": {"reason": "ImagePullBackOff"}}),
        ),
        Stage::Started | Stage::Ready => ("Running", json!({"running": {"startedAt": since}})),
        Stage::Succeeded => (
            "Succeeded",
            json!({"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": since, "finishedAt": since}}),
        ),
    };
    let condition = |kind: &str, holds: bool| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": since});
    let containers: Vec<_> = (pod["spec"]["containers"].as_array().into_iter().flatten())
        .map(|container| json!({"name": container["name"], "image": container["image"], "ready": ready, "state": state}))
        .collect();
    json!({
        "phase": phase,
        "startTime": since,
        "qosClass": pod["status"]["qosClass"],
        "conditions": [condition("PodScheduled", true), condition("ContainersReady", ready), condition("Ready", ready)],
        "containerStatuses": containers,
    })
}
