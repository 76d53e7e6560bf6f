//! `scale`, `rollback`, `eviction` and `approval`.

use super::*;

#[test]
fn each_workload_version_has_its_own_scale_and_the_betas_roll_back() {
    let new = Cluster::of(V1_34);
    new.create("deployments", &workload(BETA, "Deployment", "web"))
        .ok();
    let stored = || new.stored("apps/v1", "deployments/web");
    for (replicas, version) in [(2, BETA), (3, "apps/v1beta1"), (4, "apps/v1beta2")] {
        let path = new.at(version, "deployments/web/scale");
        let mut scale = new.proxied.get(&path).ok();
        assert_eq!(
            (text(&scale["apiVersion"]), &scale["status"]["selector"]),
            (version, &json!({"app": "web"}))
        );
        scale["spec"]["replicas"] = replicas.into();
        scale["metadata"]["resourceVersion"].take();
        assert_eq!(
            new.proxied.put(&path, &scale).ok()["status"]["targetSelector"],
            "app=web"
        );
        assert_eq!(stored()["spec"]["replicas"], replicas);
        let patched = new
            .proxied
            .patch(&path, MERGE, &json!({"spec": {"replicas": 0}}))
            .ok();
        assert_eq!(
            (
                text(&patched["apiVersion"]),
                stored()["spec"]["replicas"].take()
            ),
            (version, 0.into())
        );
    }
    for (replicas, version) in [(5, BETA), (6, "apps/v1")] {
        let as_ansible = object(version, "Deployment", "web", json!({"replicas": replicas}));
        let path = new.at(version, "deployments/web/scale");
        new.proxied.patch(&path, STRATEGIC, &as_ansible).ok();
        assert_eq!(stored()["spec"]["replicas"], replicas);
    }
    let apply = new.at(BETA, "deployments/web/scale?fieldManager=me&force=true");
    new.proxied
        .patch(
            &apply,
            APPLY,
            &object(BETA, "Scale", "web", json!({"replicas": 1})),
        )
        .ok();
    assert_eq!(stored()["spec"]["replicas"], 1);

    let revision =
        || stored()["metadata"]["annotations"]["deployment.kubernetes.io/revision"].take();
    eventually_eq(revision, "1");
    let image = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "web:2"}]);
    new.proxied
        .patch(&new.at(BETA, "deployments/web"), JSON_PATCH, &image)
        .ok();
    eventually_eq(revision, "2");
    let rollback = json!({"name": "web", "rollbackTo": {"revision": 1}});
    new.proxied
        .post(
            &new.at("apps/v1beta2", "deployments/web/rollback"),
            &rollback,
        )
        .fails(404);
    assert_eq!(
        new.proxied
            .post(&new.at(BETA, "deployments/web/rollback"), &rollback)
            .ok()["status"],
        "Success"
    );
    eventually_eq(
        || stored()["spec"]["template"]["spec"]["containers"][0]["image"].take(),
        "web:1",
    );
}

#[test]
fn a_pod_is_evicted_in_either_version() {
    for (release, version) in [(V1_17, "policy/v1"), (V1_34, "policy/v1beta1")] {
        let cluster = Cluster::of(release);
        cluster
            .create(
                "pods",
                &object("v1", "Pod", "web", template()["spec"].take()),
            )
            .ok();
        let eviction =
            json!({"apiVersion": version, "kind": "Eviction", "metadata": {"name": "web"}});
        cluster
            .proxied
            .post(&cluster.at("v1", "pods/web/eviction"), &eviction)
            .ok();
        cluster.direct.get(&cluster.at("v1", "pods/web")).fails(404);
    }
}

#[test]
fn a_signing_request_is_approved_in_either_version_and_a_legacy_signer_is_refused() {
    let case = |name: &str| {
        let file = std::fs::read(repository(&format!(
            "tests/oracle/certificatesigningrequest/{name}.json"
        )));
        let mut input = serde_json::from_slice::<Value>(&file.unwrap()).unwrap()["input"].take();
        input["metadata"]["name"] = unique("request").into();
        input
    };
    let all = |request: &Value| {
        format!(
            "/apis/{}/certificatesigningrequests",
            text(&request["apiVersion"])
        )
    };
    let (old, new) = (Cluster::of(V1_17), Cluster::of(V1_34));
    for (cluster, request) in [
        (&old, case("v1-client")),
        (&new, case("beta-kubelet-client")),
    ] {
        let path = format!("{}/{}", all(&request), text(&request["metadata"]["name"]));
        let mut created = cluster.proxied.post(&all(&request), &request).ok();
        let _request = cluster.proxied.delete_on_drop(&path);
        let signer = created["spec"]["signerName"].clone();
        created["status"]["conditions"] =
            json!([{"type": "Approved", "status": "True", "reason": "Tested"}]);
        cluster
            .proxied
            .put(&format!("{path}/approval"), &created)
            .ok();
        let approved = cluster.proxied.get(&path).ok();
        let condition = &approved["status"]["conditions"][0];
        assert_eq!(
            (text(&condition["type"]), text(&condition["status"])),
            ("Approved", "True")
        );
        assert!(
            signer.is_string() && approved["spec"]["signerName"] == signer,
            "{approved}"
        );
    }
    let legacy = case("beta-minimal");
    assert_says(
        &new.proxied.post(&all(&legacy), &legacy).fails(422),
        &["v1-34", "spec.signerName"],
    );
}
