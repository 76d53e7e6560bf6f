//! What a member assigns stays that member's own.

use super::*;

#[test]
fn a_node_port_service_keeps_each_members_address_and_port() {
    let pair = Pair::start();
    let (fleet, path) = (&pair.fleet, pair.path("services/web"));
    fleet
        .post(&pair.path("services"), &node_port_service("web"))
        .ok();
    let _service = fleet.delete_on_drop(&path);
    let assigned = || ["/spec/clusterIP", "/spec/ports/0/nodePort"].map(|at| pair.each(&path, at));
    let first = assigned();
    assert_ne!(first[0][0], first[0][1]);

    replace(fleet, &path, |service| {
        service["spec"]["ports"][0]["port"] = json!(81)
    });
    let mut shown = fleet.get(&path).ok();
    shown["spec"]["ports"][0]["targetPort"] = json!(8081);
    fleet
        .patch(&path, MERGE, &json!({"spec": shown["spec"]}))
        .ok();
    shown["spec"]["selector"] = json!({"app": "web"});
    let applied = json!({"apiVersion": "v1", "kind": "Service", "spec": shown["spec"]});
    fleet
        .patch(
            &format!("{path}?fieldManager=test&force=true"),
            APPLY,
            &applied,
        )
        .ok();

    assert_eq!(pair.each(&path, "/spec/ports/0/port"), both(json!(81)));
    assert_eq!(
        pair.each(&path, "/spec/ports/0/targetPort"),
        both(json!(8081))
    );
    assert_eq!(pair.each(&path, "/spec/selector/app"), both(json!("web")));
    assert_eq!(assigned(), first);
}

#[test]
fn a_job_a_bound_claim_and_a_scaled_deployment_can_be_replaced() {
    let pair = Pair::start();
    let claim = json!({
        "metadata": {"name": "a"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    let volumes = ["pv-east", "pv-west"].map(|name| json!({"spec": {"volumeName": name}}));
    let replicas = [2, 0].map(|count| json!({"spec": {"replicas": count}}));
    let cases = [
        ("batch/jobs", job("a"), both(json!({})), "/spec/selector"),
        ("persistentvolumeclaims", claim, volumes, "/spec/volumeName"),
        (
            "apps/deployments",
            deployment("a", "v1"),
            replicas,
            "/spec/replicas",
        ),
    ];
    for (resource, object, assignments, own) in cases {
        pair.fleet.post(&pair.path(resource), &object).ok();
        let path = pair.path(&format!("{resource}/a"));
        for (member, assignment) in pair.members().into_iter().zip(assignments) {
            member.patch(&path, MERGE, &assignment).ok();
        }
        let assigned = pair.each(&path, own);
        assert_ne!(assigned[0], assigned[1]);
        replace(&pair.fleet, &path, |it| {
            it["metadata"]["labels"]["edited"] = json!("yes")
        });
        assert_eq!(
            pair.each(&path, "/metadata/labels/edited"),
            both(json!("yes"))
        );
        assert_eq!(pair.each(&path, own), assigned);
    }
}

#[test]
fn a_members_own_container_survives_an_edit_by_index() {
    let pair = Pair::start();
    pair.fleet
        .post(&pair.path("apps/deployments"), &deployment("web", "v1"))
        .ok();
    let (path, list) = (
        pair.path("apps/deployments/web"),
        "/spec/template/spec/containers",
    );
    let sidecar = json!({"name": "mesh", "image": "mesh"});
    let inject = json!([{"op": "add", "path": format!("{list}/0"), "value": sidecar}]);
    pair.west.patch(&path, JSON_PATCH, &inject).ok();
    let edit = json!([{"op": "replace", "path": format!("{list}/0/image"), "value": "v2"}]);
    pair.fleet.patch(&path, JSON_PATCH, &edit).ok();
    assert_eq!(pair.each(&path, &format!("{list}/0/image")), ["v2", "mesh"]);
    assert_eq!(
        pair.each(&path, &format!("{list}/1/image")),
        [Value::Null, json!("v2")]
    );
}

#[test]
fn a_copy_that_an_apply_brings_back_allocates_for_itself() {
    for lost in [0, 1] {
        let pair = Pair::start();
        let mut service = node_port_service("web");
        (service["apiVersion"], service["kind"]) = (json!("v1"), json!("Service"));
        let mut job = job("once");
        (job["apiVersion"], job["kind"]) = (json!("batch/v1"), json!("Job"));
        let cases = [
            (service, "services/web", "/spec/clusterIP"),
            (job, "batch/jobs/once", "/spec/selector"),
        ];
        for (manifest, path, own) in cases {
            let (kubectl, path) = (pair.kubectl().stdin(manifest), pair.path(path));
            kubectl.ok("create -f -");
            let _object = pair.fleet.delete_on_drop(&path);
            let gone = format!("{path}?propagationPolicy=Background");
            pair.members()[lost].delete(&gone).ok();
            let kept = pair.members()[1 - lost].get(&path).ok();
            // With the other copy's port taken, the new one cannot pick it even by chance.
            let _blocker = kept.pointer("/spec/ports/0/nodePort").map(|port| {
                let mut blocker = node_port_service("blocker");
                blocker["spec"]["ports"][0]["nodePort"] = port.clone();
                let _unless_taken = pair.members()[lost].post(&pair.path("services"), &blocker);
                pair.members()[lost].delete_on_drop(&pair.path("services/blocker"))
            });
            kubectl.ok("apply --server-side -f -");
            let [east, west] = pair.each(&path, own);
            assert!(east != west && !east.is_null() && !west.is_null(), "{path}");
        }
    }
}
