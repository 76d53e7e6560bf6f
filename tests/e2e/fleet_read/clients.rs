//! What clients and scripts see of one cluster, and must see of a fleet.

use super::*;

#[test]
fn an_applier_owns_only_what_it_sent() {
    let real = members([V1_25, V1_34]);
    let pair = Pair::reached(real, real.map(Member::admin), &[]);
    let apply = |at: &Api, name: &str, value: &str| {
        let metadata = json!({"name": name, "labels": {"ours": "1"}});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"value": value}});
        at.patch(
            &pair.path(&format!("configmaps/{name}?fieldManager=argo")),
            APPLY,
            &map,
        )
        .ok()
    };
    let owned = |map: &Value| {
        let entries = map["metadata"]["managedFields"].as_array().unwrap().iter();
        entries
            .map(|entry| entry["fieldsV1"].clone())
            .collect::<Vec<_>>()
    };
    let want = owned(&apply(&pair.old, "control", "1"));
    let mut watch = pair.watch_from(&pair.fleet, &pair.cursor());
    let (created, path) = (apply(&pair.fleet, "x", "1"), pair.path("configmaps/x"));
    let metadata = pair
        .fleet
        .request("GET", &pair.maps(""))
        .accept(METADATA_LIST);
    for shown in [
        &created,
        &pair.fleet.get(&path).ok(),
        &pair.fleet.get(&pair.maps("")).items()[1],
        &metadata.send().items()[1],
        &watch.event()["object"],
    ] {
        assert_eq!(owned(shown), want);
    }

    // A client may send back what it was shown, or edit it as kubectl does to hand fields over.
    let mut renamed = pair.fleet.put(&path, &created).ok();
    assert_eq!(version(&renamed), version(&created));
    renamed["metadata"]["managedFields"][0]["manager"] = "other".into();
    assert_eq!(owned(&pair.fleet.put(&path, &renamed).ok()), want);
    assert_eq!(
        apply(&pair.fleet, "x", "1")["metadata"]["uid"],
        created["metadata"]["uid"]
    );
    for member in [&pair.old, &pair.new] {
        let metadata = member.get(&path).ok()["metadata"].take();
        assert_eq!(metadata["labels"]["kubemeld.io/managed"], "true");
        assert!(metadata["annotations"]["kubemeld.io/mark"].is_string());
    }
}

#[test]
fn rollout_status_shows_the_slowest_members_progress_and_helm_still_waits() {
    let (pair, node) = (Pair::start(), unique("node"));
    let kubelets =
        members([V1_17, V1_34]).map(|it| Kubelet::start(it, &node, &pair.namespace).unwrap());
    kubelets[1].hold();
    let kubectl = pair.proxy.kubectl(V1_34).namespace(&pair.namespace);
    kubectl.ok("create deployment web --image=web --replicas=2");
    let path = pair.path_in("/apis/apps/v1", "deployments/web");
    eventually_eq(
        || pair.old.get(&path).ok()["status"]["availableReplicas"].take(),
        2,
    );
    let mut status = kubectl.spawn("rollout status deployment/web");
    status.wait_for("0 of 2 updated replicas are available");

    let observed = |agent: &str| {
        let get = pair.fleet.request("GET", &path).header("user-agent", agent);
        get.send().ok()["status"]["observedGeneration"].take()
    };
    let built_on_helm = "operator/v0.0.0 (linux/amd64) kubernetes/$Format";
    assert_eq!(
        ["curl/8", "Helm/3.19.0", built_on_helm].map(observed),
        [1, 0, 0]
    );
    kubelets[1].release();
    status.finish().ok();
    assert_eq!(observed("Helm/3.19.0"), 1);
}

#[test]
fn a_members_node_can_be_debugged() {
    let (pair, node) = (Pair::start(), unique("node"));
    let _kubelet = Kubelet::start(member(V1_34), &node, &pair.namespace).unwrap();
    let kubectl = pair.proxy.kubectl(V1_34).namespace(&pair.namespace);
    kubectl.stdin("typed").ok(&format!(
        "debug node/{node}@new --image=shell --profile=general -i"
    ));
    let pods = pair.new.get(&pair.path("pods")).items();
    assert_eq!(pods[0]["spec"]["nodeName"], node);
    let name = text(&pods[0]["metadata"]["name"]);
    let suffix = name
        .strip_prefix(&format!("node-debugger-{node}-"))
        .unwrap();
    assert_eq!(
        pair.fleet.get(&pair.path("pods")).names(),
        [format!("{name}@new")]
    );
    kubectl.ok(&format!(
        "delete pod node-debugger-{node}@new-{suffix} --wait=false"
    ));
}

#[test]
fn an_error_that_every_member_gives_has_the_servers_text() {
    let real = members([V1_25, V1_34]);
    let alice = real.map(|member| member.user("alice").unwrap());
    let pair = Pair::reached(real, alice.each_ref(), &[]);
    let direct = alice[1].api();
    let compare = |path: &str, code: u16| {
        let path = pair.path(path);
        assert_eq!(
            pair.fleet.get(&path).fails(code),
            direct.get(&path).fails(code)
        );
    };
    for path in ["configmaps", "configmaps?watch=1", "configmaps/x"] {
        compare(path, 403);
    }

    for admin in [&pair.old, &pair.new] {
        let admin = admin.kubectl(V1_34).namespace(&pair.namespace);
        admin.ok("create role reader --verb=get,list,watch --resource=configmaps");
        admin.ok("create rolebinding reader --role=reader --user=alice");
    }
    for at in &alice {
        eventually_eq(|| at.api().get(&pair.maps("")).code, 200);
    }
    compare("configmaps/x", 404);
    compare("configmaps?fieldSelector=spec.x=1", 400);
    compare("configmaps?resourceVersionMatch=Exact", 422);
    compare(
        "configmaps?resourceVersionMatch=Exact&resourceVersion=0",
        422,
    );
    compare(
        "configmaps?resourceVersionMatch=Later&resourceVersion=1",
        422,
    );
}
