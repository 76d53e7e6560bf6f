//! Status and scale, of a custom resource whose status the test sets on each member.

use super::*;

#[test]
fn status_is_the_least_ready_copys_in_the_homes_generations() {
    let pair = Pair::start();
    let group = format!("{}.example.com", unique("status"));
    let scale =
        json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
    let definition = json!({
        "metadata": {"name": format!("widgets.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
                "subresources": {"status": {}, "scale": scale},
                "additionalPrinterColumns": [{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[0].status"}],
            }],
        },
    });
    let widgets = pair.path_in(&format!("/apis/{group}/v1"), "widgets");
    let path = format!("{widgets}/w");
    let install = |member: &Api| {
        let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        member.post(definitions, &definition).ok();
        let cleanup = member.delete_on_drop(&format!("{definitions}/widgets.{group}"));
        let widget = json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"name": "w"}, "spec": {"replicas": 1}});
        eventually("the resource to be served", || {
            member.post(&widgets, &widget).code == 201
        });
        cleanup
    };

    // A resource that one member has is read from that one, and a watch takes in the next.
    let _old = install(&pair.old);
    eventually("the fleet to serve it", || {
        pair.fleet.get(&widgets).code == 200
    });
    let mut watch = pair.fleet.watch(&format!("{widgets}?watch=1"));
    assert_eq!(clusters(&watch.event()["object"]), "old");
    let _new = install(&pair.new);
    assert_eq!(clusters(&watch.event()["object"]), "old,new");

    for replicas in [2, 3] {
        pair.new
            .patch(&path, MERGE, &json!({"spec": {"replicas": replicas}}))
            .ok();
    }
    let status = |generation: i64, replicas: i64, ready: &str| {
        let condition = json!({"type": "Ready", "status": ready, "observedGeneration": generation});
        json!({"observedGeneration": generation, "replicas": replicas, "conditions": [condition]})
    };
    for (old, new, want) in [
        (
            status(1, 1, "True"),
            status(3, 2, "False"),
            status(1, 2, "False"),
        ),
        (
            status(1, 1, "True"),
            status(2, 2, "True"),
            status(0, 2, "True"),
        ),
        (
            status(1, 0, "False"),
            status(3, 3, "True"),
            status(1, 0, "False"),
        ),
        (
            status(1, 1, "True"),
            status(3, 3, "True"),
            status(1, 1, "True"),
        ),
    ] {
        for (member, status) in [(&pair.old, old), (&pair.new, new)] {
            member
                .patch(&format!("{path}/status"), MERGE, &json!({"status": status}))
                .ok();
        }
        let widget = pair.fleet.get(&path).ok();
        assert_eq!(widget["status"], want);
        let by_status = pair.fleet.get(&format!("{path}/status")).ok();
        assert_eq!(
            (version(&by_status), &by_status["status"]),
            (version(&widget), &want)
        );
        watch.until(|event| event["object"] == widget);
        for path in [&widgets, &path] {
            let table = pair.fleet.request("GET", path).accept(TABLE).send().ok();
            assert_eq!(column(&table, "Ready")[0], want["conditions"][0]["status"]);
        }
        let scale = pair.fleet.get(&format!("{path}/scale")).ok();
        assert_eq!(
            [&scale["spec"]["replicas"], &scale["status"]["replicas"]],
            [&json!(1), &want["replicas"]]
        );
        assert_eq!(
            (version(&scale), &scale["metadata"]["uid"]),
            (version(&widget), &widget["metadata"]["uid"])
        );
    }
    let scale = pair.fleet.get(&format!("{path}@new/scale")).ok();
    assert_eq!(
        (text(&scale["metadata"]["name"]), &scale["spec"]["replicas"]),
        ("w@new", &json!(3))
    );
}

#[test]
fn a_managed_object_says_where_it_is_missing_and_is_not_ready() {
    let pair = Pair::start();
    let kubectl = pair.proxy.kubectl(V1_34).namespace(&pair.namespace);
    kubectl.ok("create deployment web --image=web --replicas=0");
    kubectl.ok("rollout status deployment/web");
    let path = pair.path_in("/apis/apps/v1", "deployments/web");
    let before = pair.fleet.get(&path).ok();
    assert_eq!(
        pair.fleet.get(&format!("{path}/scale")).ok()["metadata"]["uid"],
        before["metadata"]["uid"]
    );

    pair.old.delete(&path).ok();
    let after = pair.fleet.get(&path).ok();
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(clusters(&after), "new");
    assert_eq!(
        after["metadata"]["annotations"]["kubemeld.io/missing"],
        "old"
    );
    assert!(
        kubectl
            .ok("rollout status deployment/web --watch=false")
            .starts_with("Waiting")
    );
}

/// Helm 3 compares the Deployment's size with the oldest of its ReplicaSets, by name where they are
/// of an age. That would be the one of `new`, which never reaches the home's size.
#[test]
fn helm_waits_for_the_home_where_the_members_run_different_numbers_of_replicas() {
    const DEPLOYMENT: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  strategy: {rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: 'web:{{ .Values.tag }}'}]}
";
    lab::in_parallel([3, 4], |major| {
        let (pair, node) = (Pair::start(), unique("node"));
        let kubelets =
            members([V1_17, V1_34]).map(|it| Kubelet::start(it, &node, &pair.namespace).unwrap());
        let helm = pair.fleet.helm(major).namespace(&pair.namespace);
        helm.write(
            "chart/Chart.yaml",
            "{apiVersion: v2, name: web, version: 1.0.0}",
        );
        helm.write("chart/templates/web.yaml", DEPLOYMENT);
        helm.ok("install web ./chart --set tag=1");
        let path = pair.path_in("/apis/apps/v1", "deployments/web");
        pair.old
            .patch(&path, MERGE, &json!({"spec": {"replicas": 3}}))
            .ok();
        let ready_pods = |member: &Api| {
            let pods = member.get(&pair.path("pods")).items().into_iter();
            let upgraded = pods.filter(|pod| pod["spec"]["containers"][0]["image"] == "web:2");
            upgraded
                .filter(|pod| pod["status"]["containerStatuses"][0]["ready"] == true)
                .count()
        };

        kubelets[0].hold();
        let mut upgrade = helm.spawn("upgrade web ./chart --set tag=2 --wait");
        eventually_eq(|| ready_pods(&pair.new), 1);
        assert_eq!(helm.json("status web")["info"]["status"], "pending-upgrade");
        kubelets[0].release();
        upgrade.finish().ok();
        assert_eq!([ready_pods(&pair.old), ready_pods(&pair.new)], [3, 1]);
    });
}

#[test]
fn a_job_that_was_removed_before_it_finished_never_reads_as_complete() {
    let pair = Pair::start();
    let (jobs, path) = (
        pair.path_in("/apis/batch/v1", "jobs"),
        pair.path_in("/apis/batch/v1", "jobs/hook"),
    );
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "main"}]});
    let spec = json!({"ttlSecondsAfterFinished": 0, "template": {"spec": pod}});
    pair.fleet
        .post(&jobs, &json!({"metadata": {"name": "hook"}, "spec": spec}))
        .ok();
    let mut watch = pair.fleet.watch(&jobs);
    pair.new
        .delete(&format!("{path}?propagationPolicy=Background"))
        .ok();
    watch.until(|event| clusters(&event["object"]) == "old");

    let complete = json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}});
    pair.old
        .patch(&format!("{path}/status"), MERGE, &complete)
        .ok();
    let status = |job: &Value| job["status"]["conditions"][0]["status"].clone();
    let event = watch.until(|event| !status(&event["object"]).is_null());
    assert_eq!(status(&event["object"]), "Unknown");
    assert_eq!(status(&pair.fleet.get(&path).ok()), "Unknown");
}
