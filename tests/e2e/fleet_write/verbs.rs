//! Each verb reaches every copy, and leaves nothing of the proxy's view in it.

use super::*;

const VERSION: &str = "/metadata/resourceVersion";

#[test]
fn each_verb_reaches_every_copy_and_answers_as_a_get_does() {
    let pair = Pair::start();
    let (fleet, all) = (&pair.fleet, pair.path("configmaps"));
    let path = format!("{all}/a");
    let created = fleet.post(&all, &config_map("a", json!({"k": "0"})));
    assert_eq!((created.code, created.ok()), (201, fleet.get(&path).ok()));
    let uid = &created.ok()["metadata"]["uid"];
    assert!(!pair.each(&path, "/metadata/uid").contains(uid));

    let applied = format!("{path}?fieldManager=test&force=true");
    let writes: [(&str, &str, Value); 4] = [
        (&path, MERGE, json!({"data": {"k": "1"}})),
        (&path, STRATEGIC, json!({"data": {"k": "2"}})),
        (
            &path,
            JSON_PATCH,
            json!([{"op": "replace", "path": "/data/k", "value": "3"}]),
        ),
        (&applied, APPLY, config_map("a", json!({"k": "4"}))),
    ];
    for (number, (path_with_query, kind, patch)) in (1..).zip(writes) {
        let reply = fleet.patch(path_with_query, kind, &patch).ok();
        assert_eq!(pair.each(&path, "/data/k"), both(json!(number.to_string())));
        assert_eq!(reply, fleet.get(&path).ok());
        assert_eq!(&reply["metadata"]["uid"], uid);
    }
    let replaced = replace(fleet, &path, |object| {
        object["data"] = json!({"other": "5"})
    });
    assert_eq!(replaced, fleet.get(&path).ok());
    assert_eq!(pair.each(&path, "/data"), both(json!({"other": "5"})));

    let deleted = fleet.delete(&path).ok();
    assert_eq!(
        (&deleted["status"], &deleted["details"]["uid"]),
        (&json!("Success"), uid)
    );
    assert_eq!(pair.holders(&path), [false, false]);
    assert_eq!(
        fleet.delete(&path).fails(404),
        r#"configmaps "a" not found"#
    );
    fleet.patch(&path, MERGE, &json!({})).fails(404);
    fleet.put(&path, &config_map("a", json!({}))).fails(404);
}

#[test]
fn a_dry_run_or_a_write_of_what_is_there_writes_nothing() {
    let pair = Pair::start();
    let (fleet, path) = (&pair.fleet, pair.create("a", json!({"k": "0"})));
    let applied = format!("{path}?fieldManager=test");
    fleet
        .patch(&applied, APPLY, &config_map("a", json!({"k": "0"})))
        .ok();
    let (versions, shown) = (pair.each(&path, VERSION), fleet.get(&path).ok());

    assert_eq!(fleet.put(&path, &shown).ok(), shown);
    assert_eq!(fleet.patch(&path, MERGE, &shown).ok(), shown);
    assert_eq!(
        fleet
            .patch(&applied, APPLY, &config_map("a", json!({"k": "0"})))
            .ok(),
        shown
    );
    let tried = fleet.patch(
        &format!("{path}?dryRun=All"),
        MERGE,
        &json!({"data": {"k": "1"}}),
    );
    assert_eq!(tried.ok()["data"]["k"], "1");
    fleet.delete(&format!("{path}?dryRun=All")).ok();
    fleet
        .request("DELETE", &path)
        .json(&json!({"dryRun": ["All"]}))
        .send()
        .ok();
    fleet
        .delete(&pair.path("configmaps?dryRun=All&labelSelector=kubemeld.io/managed"))
        .ok();
    fleet.delete(&format!("{path}?dryRun=yes")).fails(422);
    assert_eq!(pair.each(&path, VERSION), versions);

    let tried = fleet.post(
        &pair.path("configmaps?dryRun=All"),
        &config_map("b", json!({})),
    );
    assert_eq!(tried.ok()["metadata"]["annotations"][CLUSTERS], "east,west");
    assert_eq!(pair.holders(&pair.path("configmaps/b")), [false, false]);
}

#[test]
fn a_patch_sets_what_it_names_and_a_replace_what_differs() {
    let pair = Pair::start();
    let path = pair.create("a", json!({"x": "0", "y": "0", "z": "0"}));
    let drift = json!({"data": {"x": "drift", "y": "drift", "own": "1"}});
    pair.west.patch(&path, MERGE, &drift).ok();
    pair.fleet
        .patch(&path, MERGE, &json!({"data": {"x": "0"}}))
        .ok();
    replace(&pair.fleet, &path, |object| {
        object["data"]["z"] = json!("1")
    });
    assert_eq!(
        pair.each(&path, "/data"),
        [
            json!({"x": "0", "y": "0", "z": "1"}),
            json!({"x": "0", "y": "drift", "z": "1", "own": "1"})
        ],
    );

    let secret = json!({"metadata": {"generateName": "s-"}, "stringData": {"k": "one"}});
    let secret = pair.fleet.post(&pair.path("secrets"), &secret).ok();
    let path = pair.path(&format!("secrets/{}", text(&secret["metadata"]["name"])));
    pair.west
        .patch(&path, MERGE, &json!({"stringData": {"k": "drift"}}))
        .ok();
    pair.fleet
        .patch(&path, MERGE, &json!({"stringData": {"k": "one"}}))
        .ok();
    assert_eq!(pair.each(&path, "/data/k"), both(json!("b25l")));
}

#[test]
fn marks_can_be_neither_dropped_nor_forged() {
    let pair = Pair::start();
    let forged = json!({"v": 1, "uid": "forged", "scope": "/", "kind": "ConfigMap", "name": "a"});
    let mut forging = config_map("a", json!({}));
    forging["metadata"]["annotations"] = json!({MARK: forged.to_string(), CLUSTERS: "nowhere"});
    let (fleet, path) = (&pair.fleet, pair.path("configmaps/a"));
    let applied = format!("{path}?fieldManager=test");
    let uid = fleet.patch(&applied, APPLY, &forging).ok()["metadata"]["uid"].clone();
    assert_ne!(uid, "forged");
    let marks = || ["/metadata/labels", "/metadata/annotations"].map(|at| pair.each(&path, at));
    let stamped = marks();
    assert_eq!(stamped[0], both(json!({MANAGED: "true"})));
    assert_eq!(
        stamped[1][0]
            .as_object()
            .unwrap()
            .keys()
            .collect::<Vec<_>>(),
        [MARK]
    );

    let erase = json!({"metadata": {"labels": null, "annotations": null}});
    let writes: [&dyn Fn() -> Reply; 7] = [
        &|| fleet.patch(&applied, APPLY, &config_map("a", json!({"k": "1"}))),
        &|| fleet.patch(&format!("{path}?fieldManager=other"), APPLY, &forging),
        &|| fleet.put(&path, &config_map("a", json!({"k": "2"}))),
        &|| fleet.put(&path, &forging),
        &|| fleet.patch(&path, MERGE, &erase),
        &|| fleet.patch(&format!("{path}@west"), MERGE, &erase),
        &|| {
            fleet.patch(
                &format!("{path}@west"),
                MERGE,
                &json!({"metadata": {"annotations": {MARK: "x"}}}),
            )
        },
    ];
    for (number, write) in writes.into_iter().enumerate() {
        write().ok();
        assert_eq!(marks(), stamped, "write {number}");
    }
    assert_eq!(fleet.get(&path).ok()["metadata"]["uid"], uid);
}

#[test]
fn kubectl_applies_diffs_edits_scales_and_prunes() {
    let pair = Pair::start();
    let (kubectl, path) = (pair.kubectl(), pair.path("apps/deployments/web"));
    let image = "/spec/template/spec/containers/0/image";
    let manifest = |image| kubectl.stdin(deployment("web", image));
    assert_has(&manifest("v1").ok("apply -f -"), &["created"]);
    assert_has(&manifest("v1").ok("apply -f -"), &["unchanged"]);
    // What a controller writes between kubectl's read and its dry run would show as a difference.
    eventually_eq(|| pair.each(&path, "/status/updatedReplicas"), [1, 1]);
    assert_eq!(manifest("v1").ok("diff -f -"), "");
    assert_has(
        &manifest("v2").run("diff -f -").stdout,
        &["+      - image: v2"],
    );
    assert_eq!(pair.each(&path, image), both(json!("v1")));

    kubectl
        .env("KUBE_EDITOR", "sed -i s/image:.v1/image:\\ v3/")
        .ok("edit deployment web");
    assert_eq!(pair.each(&path, image), both(json!("v3")));
    kubectl.ok("scale deployment web --replicas 0");
    assert_eq!(pair.each(&path, "/spec/replicas"), both(json!(0)));
    pair.west
        .patch(&path, MERGE, &json!({"spec": {"replicas": 1}}))
        .ok();
    replace(&pair.fleet, &format!("{path}/scale"), |_| {});
    assert_eq!(pair.each(&path, "/spec/replicas"), both(json!(0)));

    // What was read back holds the fleet's uid, version and annotations.
    let path = pair.create("read-back", json!({"k": "0"}));
    let mut shown = pair.fleet.get(&path).ok();
    shown["data"]["k"] = json!("1");
    kubectl.stdin(shown).ok("apply -f -");
    let stored = "/metadata/annotations/kubemeld.io~1clusters";
    assert_eq!(pair.each(&path, stored), both(Value::Null));
    let mut plain = config_map("read-back", json!({"k": "2"}));
    plain["metadata"]["labels"] = json!({"set": "one"});
    kubectl.stdin(&plain).ok("apply -f -");
    plain["data"]["k"] = json!("3");
    kubectl
        .stdin(&plain)
        .ok("apply --server-side --force-conflicts -f -");
    assert_eq!(pair.each(&path, "/data/k"), both(json!("3")));
    let versions = pair.each(&path, VERSION);
    kubectl.stdin(&plain).ok("apply --server-side -f -");
    assert_eq!(pair.each(&path, VERSION), versions);

    // kubectl moves to server-side apply by editing the managers that it sees, which are the home's.
    let whole = kubectl.stdin(config_map("moved", json!({"a": "1", "b": "1"})));
    whole.ok("apply -f -");
    whole.ok("apply --server-side -f -");
    kubectl
        .stdin(config_map("moved", json!({"a": "1"})))
        .ok("apply --server-side -f -");
    assert_eq!(
        pair.each(&pair.path("configmaps/moved"), "/data"),
        both(json!({"a": "1"}))
    );

    let prune = "apply --prune -l set=one --prune-allowlist core/v1/ConfigMap -f -";
    for name in ["first", "second"] {
        plain["metadata"]["name"] = json!(name);
        kubectl.stdin(&plain).ok(prune);
    }
    assert_eq!(pair.holders(&pair.path("configmaps/first")), [false, false]);
    assert_eq!(pair.holders(&pair.path("configmaps/second")), [true, true]);
}

#[test]
fn finalizers_and_delete_options_act_on_each_copy() {
    let pair = Pair::start();
    let (fleet, path) = (&pair.fleet, pair.create("a", json!({})));
    let set = |names: Value| json!({"metadata": {"finalizers": names}});
    let finalizers = || pair.each(&path, "/metadata/finalizers");
    pair.west
        .patch(&path, MERGE, &set(json!(["x.io/own"])))
        .ok();
    fleet
        .patch(&path, MERGE, &set(json!(["x.io/a", "x.io/b", "x.io/c"])))
        .ok();

    let shown = fleet.get(&path).ok()["metadata"].clone();
    let delete = |conditions: Value| {
        fleet
            .request("DELETE", &path)
            .json(&json!({"preconditions": conditions}))
            .send()
    };
    delete(json!({"uid": pair.each(&path, "/metadata/uid")[0]})).fails(409);
    delete(json!({"resourceVersion": "1"})).fails(409);
    assert_eq!(
        pair.each(&path, "/metadata/deletionTimestamp"),
        both(Value::Null)
    );
    let ending = delete(json!({"uid": shown["uid"], "resourceVersion": shown["resourceVersion"]}));
    assert!(ending.ok()["metadata"]["deletionTimestamp"].is_string());

    let by_index = json!([{"op": "remove", "path": "/metadata/finalizers/0"}]);
    fleet.patch(&path, JSON_PATCH, &by_index).ok();
    assert_eq!(
        finalizers(),
        [
            json!(["x.io/b", "x.io/c"]),
            json!(["x.io/own", "x.io/b", "x.io/c"])
        ]
    );
    fleet.patch(&path, MERGE, &set(json!(["x.io/c"]))).ok();
    assert_eq!(
        finalizers(),
        [json!(["x.io/c"]), json!(["x.io/own", "x.io/c"])]
    );
    fleet.patch(&path, JSON_PATCH, &by_index).ok();
    assert_eq!(pair.holders(&path), [false, true]);
    assert_eq!(
        pair.west.get(&path).ok()["metadata"]["finalizers"],
        json!(["x.io/own"])
    );
}

#[test]
fn a_status_is_written_with_each_members_own_generation() {
    let pair = Pair::start();
    let all = format!(
        "/apis/autoscaling/v1/namespaces/{}/horizontalpodautoscalers",
        pair.namespace
    );
    let spec = json!({"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}});
    pair.fleet
        .post(&all, &json!({"metadata": {"name": "a"}, "spec": spec}))
        .ok();
    replace(&pair.fleet, &format!("{all}/a/status"), |it| {
        it["status"]["desiredReplicas"] = json!(2)
    });
    assert_eq!(
        pair.each(&format!("{all}/a"), "/status/desiredReplicas"),
        both(json!(2))
    );

    let all = format!(
        "/apis/policy/v1/namespaces/{}/poddisruptionbudgets",
        pair.namespace
    );
    let budget = json!({"metadata": {"name": "a"}, "spec": {"minAvailable": 1}});
    pair.fleet.post(&all, &budget).ok();
    let [east, west] = ["east", "west"].map(|name| pair.proxy.context(name));
    for count in [2, 1] {
        west.patch(
            &format!("{all}/a"),
            MERGE,
            &json!({"spec": {"minAvailable": count}}),
        )
        .ok();
    }
    let observed = json!({"status": {"observedGeneration": 1}});
    pair.fleet
        .patch(&format!("{all}/a/status"), MERGE, &observed)
        .ok();
    let observed = [east, west]
        .map(|it| it.get(&format!("{all}/a")).ok()["status"]["observedGeneration"].clone());
    assert_eq!(observed, [1, 3]);
}

#[test]
fn a_local_kind_is_made_on_one_member_and_written_there() {
    let pair = Pair::start();
    let (fleet, pods) = (&pair.fleet, pair.path("pods"));
    let pod = |name: &str| json!({"metadata": {"name": name}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let evict = |name: &str, uid: &Value| {
        let eviction = json!({
            "apiVersion": "policy/v1beta1", "kind": "Eviction", "metadata": {"name": name},
            "deleteOptions": {"preconditions": {"uid": uid}},
        });
        fleet
            .post(&format!("{pods}/{name}/eviction"), &eviction)
            .ok();
    };
    let first = fleet.post(&pods, &pod("a")).ok();
    assert_eq!(pair.holders(&format!("{pods}/a")), [true, false]);
    evict("a", &first["metadata"]["uid"]);
    assert_eq!(pair.holders(&format!("{pods}/a")), [false, false]);

    for name in ["b@east", "b@west"] {
        assert_eq!(fleet.post(&pods, &pod(name)).ok()["metadata"]["name"], name);
    }
    let path = format!("{pods}/b");
    assert_has(&fleet.delete(&path).fails(409), &["b@east", "b@west"]);
    let labelled = replace(fleet, &format!("{path}@west"), |it| {
        it["metadata"]["labels"] = json!({"x": "1"})
    });
    assert_eq!(
        pair.each(&path, "/metadata/labels/x"),
        [Value::Null, json!("1")]
    );
    fleet
        .delete(&format!("{pods}?fieldSelector=metadata.name=b@east"))
        .ok();
    assert_eq!(pair.holders(&path), [false, true]);
    evict("b@west", &labelled["metadata"]["uid"]);
    assert_eq!(pair.holders(&path), [false, false]);
}
