//! `kubemeld drain`.

use super::*;

fn split(weights: &str) -> Value {
    json!({"kubemeld.io/split": weights})
}

fn only_on_old() -> Value {
    json!({"kubemeld.io/placement": "old"})
}

#[test]
fn nothing_is_deleted_before_the_others_are_ready_and_later_writes_put_nothing_back() {
    let fleet = Fleet::start(3);
    let objects = [
        workload("web", 8, split("old=2,mid=1,new=1")),
        workload("solo", 1, only_on_old()),
        workload("everywhere", 1, json!({})),
        settings("own", only_on_old()),
    ];
    objects.iter().for_each(|it| fleet.apply(it));
    fleet.kubectl().ok("rollout status deploy");
    assert_has(
        &fleet.run("drain old", 1),
        &[
            "create deployments.apps shop/solo on mid",
            "its share of the replicas goes to the others",
            "delete namespaces shop on old",
        ],
    );
    assert_eq!(fleet.on_each("deploy/web", REPLICAS), ["4", "2", "2"]);

    fleet.kubelets[2].hold();
    assert_has(
        &fleet.run("drain old --yes --timeout 3s", 3),
        &[
            "Nothing was deleted on old",
            "not ready: deployments.apps shop/web on new",
        ],
    );
    assert_eq!(fleet.on_each("deploy/web", REPLICAS), ["4", "4", "4"]);
    assert_eq!(
        fleet.kubectl().json("get deploy web")["spec"]["replicas"],
        8
    );
    assert_eq!(fleet.holders("cm/own"), [true; 3]);
    fleet.kubelets[2].release();
    fleet.run("drain old --yes", 0);
    let namespace = format!("namespace/{}", fleet.namespace);
    eventually_eq(|| fleet.holders(&namespace), [false, true, true]);
    assert_has(&fleet.run("drain old --yes", 0), &["0 done"]);

    for (object, verb) in objects.iter().flat_map(|it| {
        [
            (it, "apply"),
            (it, "apply --server-side --force-conflicts"),
            (it, "replace"),
        ]
    }) {
        let written = fleet
            .kubectl()
            .stdin(object)
            .update(&format!("{verb} -f -"));
        assert!(!written.stderr.contains("\"old\""), "{written}");
    }
    fleet.kubectl().ok("scale deploy web --replicas=6");
    fleet.kubectl().ok("rollout status deploy");
    assert_eq!(fleet.on_each("deploy/web", REPLICAS), ["", "3", "3"]);
    assert_eq!(
        fleet
            .kubectl()
            .stdin(settings("later", json!({})))
            .run("create -f -")
            .stderr,
        ""
    );
    fleet.run("diff", 0);

    fleet.run("join old --from mid --yes", 0);
    fleet.kubectl().ok("rollout status deploy/web");
    eventually_eq(|| fleet.on_each("deploy/web", REPLICAS)[0].clone(), "3");
    assert_eq!(
        fleet.kubectl().json("get deploy web")["spec"]["replicas"],
        6
    );
    assert_eq!(fleet.holders("cm/later"), [true; 3]);
    fleet.run("sync --from old --prune --yes", 0);
    assert_eq!(fleet.holders("deploy/solo"), [true, false, false]);
}

#[test]
fn the_members_of_to_take_over_and_a_selector_narrows_the_drain() {
    let fleet = Fleet::start(3);
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    fleet.apply(&workload("web", 4, split("old=1,mid=1")));
    fleet.apply(&json!({
        "apiVersion": "autoscaling/v1", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web", "annotations": split("old=1,mid=1")},
        "spec": {"scaleTargetRef": target, "minReplicas": 4, "maxReplicas": 10},
    }));
    fleet.apply(&workload("solo", 1, only_on_old()));
    fleet.kubectl().ok("label deploy,hpa --all move=yes");
    fleet.apply(&settings("stays", json!({})));
    fleet.kubectl().ok("rollout status deploy");
    fleet.run("drain old --to new -l move=yes --yes", 0);
    assert_eq!(fleet.on_each("deploy/web", REPLICAS), ["", "2", "2"]);
    assert_eq!(
        fleet.on_each("hpa/web", ".spec.maxReplicas"),
        ["", "5", "5"]
    );
    assert_eq!(
        fleet.kubectl().json("get hpa web")["spec"]["maxReplicas"],
        10
    );
    assert_eq!(fleet.holders("deploy/solo"), [false, false, true]);
    assert_eq!(fleet.holders("cm/stays"), [true; 3]);
    // The namespace is still there, so only the marks keep these away.
    fleet
        .kubectl()
        .stdin(workload("web", 8, split("old=1,mid=1")))
        .ok("apply --server-side --force-conflicts -f -");
    fleet.apply(&workload("solo", 2, only_on_old()));
    assert_eq!(fleet.on_each("deploy/web", REPLICAS), ["", "4", "4"]);
    assert_eq!(fleet.on_each("deploy/solo", REPLICAS), ["", "", "2"]);
    fleet.run("diff", 0);

    // What `new` has taken over passes on when it is drained in turn.
    fleet.run("drain new -l move=yes --yes", 0);
    assert_eq!(fleet.on_each("deploy/web", REPLICAS), ["", "8", ""]);
    assert_eq!(fleet.holders("deploy/solo"), [false, true, false]);
    assert_has(
        &fleet.run("drain mid -l move=yes --yes", 3),
        &["no other member of its fleet can take it"],
    );
    assert_has(
        &fleet.run("drain mid --to mid --yes", 1),
        &["another member"],
    );
}

#[test]
fn data_and_what_runs_on_it_stay_unless_a_flag_says_otherwise() {
    let fleet = Fleet::start(2);
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    fleet.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim}));
    let mut database = workload("db", 1, only_on_old());
    database["spec"]["template"]["spec"]["volumes"] = json!([
        {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
        {"name": "conf", "configMap": {"name": "db"}},
    ]);
    for object in [
        database,
        settings("db", json!({})),
        settings("other", json!({})),
    ] {
        fleet.apply(&object);
    }
    fleet.direct(0).ok("create secret generic by-hand");
    let left = fleet.run("drain old --yes", 3);
    assert_has(
        &left,
        &[
            "left persistentvolumeclaims shop/data",
            "left deployments.apps shop/db",
            "shop/db stays, and needs it",
            "left namespaces shop",
        ],
    );
    let objects = [
        "pvc/data",
        "deploy/db",
        "cm/db",
        "cm/other",
        "secret/by-hand",
    ];
    let on_old = || objects.map(|it| fleet.holders(it)[0]);
    assert_eq!(on_old(), [true, true, true, false, true]);
    fleet.run("drain old --yes --delete-data", 3);
    assert_eq!(on_old(), [true, true, true, false, true]);

    assert_has(
        &fleet.run("drain old --yes --move-without-data", 3),
        &["would delete secrets shop/by-hand"],
    );
    assert_eq!(on_old(), [true, false, false, false, true]);
    fleet.run("sync --from mid --prune --yes", 0);
    fleet.apply(&settings("later", json!({})));
    assert_eq!(fleet.holders("cm/later"), [false, true, false]);
    assert_eq!(on_old(), [true, false, false, false, true]);
    assert_has(
        &fleet.run("drain old --yes --delete-data", 0),
        &["also deletes secrets shop/by-hand"],
    );
    eventually_eq(on_old, [false; 5]);
}

#[test]
fn a_namespace_that_only_the_member_held_moves_with_all_that_is_in_it() {
    let mut fleet = Fleet::start(3);
    fleet.namespace = unique("placed");
    fleet.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": fleet.namespace, "annotations": only_on_old()}}));
    fleet.apply(&settings("owner", json!({})));
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": fleet.kubectl().json("get cm owner")["metadata"]["uid"]});
    let mut dependent = settings("dependent", json!({}));
    dependent["metadata"]["ownerReferences"] = json!([owner]);
    fleet.apply(&dependent);
    fleet.run("drain old --to new --yes", 0);
    fleet.apply(&settings("later", json!({})));
    for name in ["cm/owner", "cm/dependent", "cm/later"] {
        assert_eq!(fleet.holders(name), [false, false, true], "{name}");
    }
    fleet.run("diff", 0);
}

#[test]
fn what_waits_in_a_rollout_is_left_alone() {
    let mut fleet = Fleet::start(2);
    fleet.apply(&settings("waits", json!({})));
    fleet.proxy.kill();
    fleet.proxy.set_config(&Fleet::config(3).replace(
        "\"members\"",
        r#""stages":[{"members":"mid"},{"members":"old","approval":true}],"members""#,
    ));
    fleet.proxy.restart();
    fleet.kubectl().ok("label cm waits a=b");
    assert_has(
        &fleet.run("join new --from mid --yes", 3),
        &["shop/waits", "still waits"],
    );
    assert_has(
        &fleet.run("drain old --yes", 3),
        &[
            "shop/waits on old: a write to it still waits",
            "left namespaces shop",
        ],
    );
    assert_eq!(fleet.holders("cm/waits"), [true, true, false]);
}

#[test]
fn a_crd_goes_after_its_objects_and_stays_for_an_unmanaged_one() {
    let fleet = Fleet::start(3);
    let (group, selector) = (
        format!("{}.example.com", fleet.namespace),
        format!("-l test={}", fleet.namespace),
    );
    let metadata = |name: &str| json!({"name": name, "labels": {"test": fleet.namespace}, "annotations": only_on_old()});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "Toy", "plural": "toys"}, "versions": [version]});
    let name = format!("toys.{group}");
    let _crds = fleet.members.each_ref().map(|it| {
        it.api().delete_on_drop(&format!(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}"
        ))
    });
    fleet.apply(&json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata(&name), "spec": spec}));
    let toys = format!("/apis/{group}/v1/namespaces/{}/toys", fleet.namespace);
    let toy = |metadata: Value| json!({"apiVersion": format!("{group}/v1"), "kind": "Toy", "metadata": metadata});
    eventually_eq(|| fleet.proxy.fleet().get(&toys).code, 200);
    fleet
        .proxy
        .fleet()
        .post(&toys, &toy(metadata("managed")))
        .ok();
    fleet.members[0]
        .api()
        .post(&toys, &toy(json!({"name": "by-hand"})))
        .ok();

    let drained = fleet
        .kubemeld()
        .run(&format!("drain old --to new --yes {selector}"));
    assert_eq!(drained.code, Some(3), "{drained}");
    assert_eq!(fleet.members[0].api().get(&toys).names(), ["by-hand"]);
    assert_eq!(fleet.members[2].api().get(&toys).names(), ["managed"]);
    fleet
        .kubemeld()
        .ok(&format!("drain old --yes --delete-data {selector}"));
    eventually_eq(
        || fleet.holders(&format!("crd/{name}")),
        [false, false, true],
    );
}
