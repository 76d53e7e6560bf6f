//! What each member should hold, and which members an object waits for.

use super::*;

const MISSING: &str = "/metadata/annotations/kubemeld.io~1missing";

/// With no pods to wait for, each member finishes a rollout by itself.
fn idle_deployment(pair: &Pair) -> String {
    let mut web = deployment("web", "v1");
    web["spec"]["replicas"] = 0.into();
    pair.fleet.post(&pair.path("apps/deployments"), &web).ok();
    pair.kubectl().ok("rollout status deployment/web");
    pair.path("apps/deployments/web")
}

fn is_rolled_out(pair: &Pair, path: &str) -> bool {
    let shown = pair.fleet.get(path).ok();
    shown["status"]["observedGeneration"] == shown["metadata"]["generation"]
}

fn finish(member: &Api, job: &str, condition: &str) {
    let status = json!({"status": {"conditions": [{"type": condition, "status": "True"}]}});
    member.patch(&format!("{job}/status"), MERGE, &status).ok();
}

/// Two members that run no controllers and accept any status of a Job.
fn without_controllers() -> Pair {
    let members = lab::in_parallel([V1_21, V1_25], |release| {
        lab::shared::oracle(release).unwrap()
    });
    let contexts = [
        members[0].admin().named("east"),
        members[1].admin().named("west"),
    ];
    let proxy = Proxy::start(&contexts, &[]);
    let ([east, west], fleet) = (contexts.map(|context| context.api()), proxy.fleet());
    Pair {
        namespace: fleet.namespace("jobs"),
        proxy,
        fleet,
        east,
        west,
    }
}

fn holds(job: &Value, condition: &str) -> bool {
    let mut conditions = job["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|it| it["type"] == condition && it["status"] == "True")
}

#[test]
fn a_new_member_is_listed_as_missing_and_makes_nothing_unready_until_it_is_filled() {
    let config = |members: &str| format!("apiVersion: kubemeld.io/v1\nmembers: [{members}]");
    let pair = Pair::behind(Proxy::with_config(
        &contexts(),
        &config("{name: east}"),
        &[],
    ));
    let path = idle_deployment(&pair);
    let before = pair.fleet.get(&path).ok();

    pair.proxy.set_config(&config("{name: east}, {name: west}"));
    let mut after = eventually_some("west to be missing", || {
        Some(pair.fleet.get(&path).json()).filter(|it| it.pointer(MISSING) == Some(&json!("west")))
    });
    after["metadata"]["annotations"]
        .as_object_mut()
        .unwrap()
        .shift_remove("kubemeld.io/missing");
    assert_eq!(after, before);

    pair.sync("--from east");
    assert_eq!(pair.holders(&path), [true, true]);
    pair.kubectl().ok("rollout status deployment/web");
    pair.west.delete(&path).ok();
    assert!(!is_rolled_out(&pair, &path));
}

#[test]
fn objects_are_ready_again_once_their_namespace_has_been_narrowed_and_pruned() {
    for is_deleted_by_hand in [false, true] {
        let pair = Pair::start();
        let path = idle_deployment(&pair);
        pair.kubectl().ok(&format!(
            "annotate namespace {} {PLACEMENT}=east",
            pair.namespace
        ));
        if is_deleted_by_hand {
            pair.west.delete(&path).ok();
            assert!(!is_rolled_out(&pair, &path));
        }
        pair.sync("--from east --prune");
        assert_eq!(pair.holders(&path), [true, false]);
        pair.kubectl().ok("rollout status deployment/web");
        assert_eq!(pair.fleet.get(&path).ok().pointer(MISSING), None);
    }
}

#[test]
fn a_released_mark_gains_its_members_with_the_next_write_that_changes_something() {
    let pair = Pair::start();
    for name in ["patched", "applied"] {
        let path = pair.path(&format!("configmaps/{name}"));
        let released =
            json!({"v": 1, "uid": name, "scope": "/", "kind": "ConfigMap", "name": name})
                .to_string();
        let mut object = config_map(name, json!({"k": "0"}));
        object["metadata"] =
            json!({"name": name, "labels": {MANAGED: "true"}, "annotations": {MARK: released}});
        for member in pair.members() {
            member.post(&pair.path("configmaps"), &object).ok();
        }
        pair.fleet
            .patch(&path, MERGE, &json!({"data": {"k": "0"}}))
            .ok();
        assert_eq!(
            pair.each(&path, "/metadata/annotations/kubemeld.io~1mark"),
            both(json!(released))
        );

        let (kind, change) = (
            if name == "patched" { MERGE } else { APPLY },
            config_map(name, json!({"new": "1"})),
        );
        let write = || {
            pair.fleet
                .patch(&format!("{path}?fieldManager=test"), kind, &change)
                .ok()
        };
        assert_eq!(write(), pair.fleet.get(&path).ok());
        for mark in pair.each(&path, "/metadata/annotations/kubemeld.io~1mark") {
            let mark: Value = serde_json::from_str(text(&mark)).unwrap();
            assert_eq!(
                (&mark["uid"], &mark["bound"]),
                (&json!(name), &json!(["east", "west"]))
            );
        }
        write();
    }
}

#[test]
fn a_copy_that_was_cleaned_up_is_done_unless_it_is_known_to_have_failed_or_been_deleted() {
    let pair = without_controllers();
    let create = |name: &str, ttl: Value| {
        let mut job = job(name);
        job["spec"]["ttlSecondsAfterFinished"] = ttl;
        pair.fleet.post(&pair.path("batch/jobs"), &job).ok();
        let path = pair.path(&format!("batch/jobs/{name}"));
        finish(&pair.east, &path, "Complete");
        (format!("{path}?propagationPolicy=Background"), path)
    };
    for (name, ttl, want) in [
        ("cleaned", json!(0), true),
        ("early", json!(3600), false),
        ("kept", Value::Null, false),
    ] {
        let (deletion, path) = create(name, ttl);
        pair.west.delete(&deletion).ok();
        let shown = pair.fleet.get(&path).ok();
        assert_eq!(
            (holds(&shown, "Complete"), shown.pointer(MISSING).is_none()),
            (want, want),
            "{name}"
        );
    }
    let mut cleaned = job("cleaned");
    cleaned["spec"]["ttlSecondsAfterFinished"] = 0.into();
    let path = pair.path("batch/jobs/cleaned");
    pair.fleet
        .patch(&format!("{path}?fieldManager=test"), APPLY, &cleaned)
        .ok();
    assert_eq!(
        pair.holders(&path),
        [true, false],
        "an apply must not run it again"
    );

    let (deletion, path) = create("stopped", json!(0));
    pair.fleet
        .delete(&deletion.replace("stopped", "stopped@west"))
        .ok();
    assert!(!holds(&pair.fleet.get(&path).ok(), "Complete"));

    let (deletion, path) = create("failed", json!(0));
    let mut watch = pair
        .fleet
        .watch(&pair.path("batch/jobs?fieldSelector=metadata.name=failed"));
    watch.event();
    finish(&pair.west, &path, "Failed");
    pair.west.delete(&deletion).ok();
    let last = eventually_some("the copy to go", || {
        Some(watch.event()["object"].take())
            .filter(|it| it["metadata"]["annotations"][CLUSTERS] == "east")
    });
    for shown in [last, pair.fleet.get(&path).ok()] {
        assert!(
            holds(&shown, "Failed") && !holds(&shown, "Complete"),
            "{shown}"
        );
    }
}

#[test]
fn helm_waits_for_hooks_on_every_member_even_if_they_clean_up() {
    let pair = without_controllers();
    let helm = pair.fleet.helm(3).namespace(&pair.namespace);
    let mut hook = job("migrate");
    hook["metadata"]["annotations"] = json!({"helm.sh/hook": "post-install"});
    hook["spec"]["ttlSecondsAfterFinished"] = 0.into();
    let test = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "smoke", "annotations": {"helm.sh/hook": "test"}},
        "spec": hook["spec"]["template"]["spec"],
    });
    helm.write(
        "chart/Chart.yaml",
        "apiVersion: v2\nname: shop\nversion: 1.0.0\n",
    );
    helm.write("chart/templates/hooks.yaml", format!("{hook}\n---\n{test}"));

    let (mut install, job) = (
        helm.spawn("install shop ./chart"),
        pair.path("batch/jobs/migrate"),
    );
    eventually_eq(|| pair.holders(&job), [true, true]);
    finish(&pair.west, &job, "Complete");
    pair.west
        .delete(&format!("{job}?propagationPolicy=Background"))
        .ok();
    assert!(!holds(&pair.fleet.get(&job).ok(), "Complete") && install.is_running());
    finish(&pair.east, &job, "Complete");
    install.finish().ok();

    let (mut test, pod) = (helm.spawn("test shop"), pair.path("pods/smoke"));
    eventually_eq(|| pair.holders(&pod), [true, true]);
    for (member, phase) in [(&pair.east, "Succeeded"), (&pair.west, "Failed")] {
        assert_ne!(pair.fleet.get(&pod).ok()["status"]["phase"], "Succeeded");
        member
            .patch(
                &format!("{pod}/status"),
                MERGE,
                &json!({"status": {"phase": phase}}),
            )
            .ok();
    }
    assert_has(&test.finish().stderr, &["pod smoke failed"]);
}

#[test]
fn what_is_written_for_a_fleet_object_goes_where_that_goes() {
    let pair = Pair::start();
    let service = |name: &str, placement: &str| {
        json!({
            "metadata": {"name": name, "annotations": {PLACEMENT: placement}}, "spec": {"ports": [{"port": 80}]},
        })
    };
    let subsets = |ip: &str| json!([{"addresses": [{"ip": ip}], "ports": [{"port": 80}]}]);
    pair.fleet
        .post(&pair.path("services"), &service("both", "east,west"))
        .ok();
    pair.fleet
        .post(&pair.path("services"), &service("narrow", "west"))
        .ok();
    for (name, want) in [
        ("both", [true, true]),
        ("narrow", [false, true]),
        ("ahead", [true, true]),
    ] {
        let created = pair.fleet.post(
            &pair.path("endpoints"),
            &json!({"metadata": {"name": name}, "subsets": subsets("10.1.1.1")}),
        );
        assert_eq!(created.ok().pointer(MISSING), None);
        assert_eq!(
            pair.holders(&pair.path(&format!("endpoints/{name}"))),
            want,
            "{name}"
        );
    }
    let path = pair.path("endpoints/both");
    pair.fleet
        .patch(&path, MERGE, &json!({"subsets": subsets("10.2.2.2")}))
        .ok();
    assert_eq!(
        pair.each(&path, "/subsets/0/addresses/0/ip"),
        ["10.2.2.2", "10.2.2.2"]
    );
    assert_eq!(
        pair.fleet.get(&pair.path("endpoints")).names(),
        ["ahead", "both", "narrow"]
    );
    pair.fleet.delete(&path).ok();
    assert_eq!(pair.holders(&path), [false, false]);

    let alone = pair.kubectl().run("run alone --image=work");
    assert_has(
        &alone.stderr,
        &["Pod is on member \"east\" only", PLACEMENT],
    );
    assert_eq!(
        pair.fleet
            .get(&pair.path("pods/alone"))
            .ok()
            .pointer(MISSING),
        None
    );
    pair.kubectl().ok(&format!(
        "run placed --image=work --annotations {PLACEMENT}=east,west"
    ));
    assert_eq!(
        ["pods/alone", "pods/placed"].map(|it| pair.holders(&pair.path(it))),
        [[true, false], [true, true]]
    );
}
