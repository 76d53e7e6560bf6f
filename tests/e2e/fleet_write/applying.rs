//! A patch or a manifest reaches every copy, also where the home needed no change.

use super::*;

#[test]
fn applying_a_manifest_makes_every_copy_hold_it() {
    const CONTAINER: &str = "/spec/template/spec/containers/0";
    let pair = Pair::start();
    let path = pair.path("apps/deployments/web");
    let v1 = deployment("web", "v1");
    let mut v2 = deployment("web", "v2");
    v2.pointer_mut(CONTAINER).unwrap()["env"] = json!([{"name": "NEW", "value": "1"}]);
    let apply = |context: &str, manifest: &Value| {
        pair.kubectl()
            .stdin(manifest)
            .run(&format!("apply -f - --context {context}"))
    };
    let runs = || {
        [
            format!("{CONTAINER}/image"),
            format!("{CONTAINER}/env/0/name"),
        ]
        .map(|it| pair.each(&path, &it))
    };

    apply("fleet", &v1).ok();
    for member in ["west", "east"] {
        apply(member, &v2).ok();
        let again = apply("fleet", &v1);
        assert_has(&again.ok(), &["configured"]);
        assert_has(&again.stderr, &["the copy on west differs"]);
        assert_eq!(
            runs(),
            [both(json!("v1")), both(Value::Null)],
            "after {member}"
        );
    }
    apply("east", &v2).ok();
    apply("fleet", &v2).ok();
    assert_eq!(runs(), [both(json!("v2")), both(json!("NEW"))]);
    let again = apply("fleet", &v2);
    assert_eq!(
        (again.ok().trim(), again.stderr.as_str()),
        ("deployment.apps/web unchanged", "")
    );
}

#[test]
fn an_applied_manifest_leaves_autoscaled_replicas_alone() {
    let pair = Pair::start();
    let (path, mut web) = (pair.path("apps/deployments/web"), deployment("web", "v1"));
    web["spec"]["replicas"] = 1.into();
    let apply = |web: &Value| pair.kubectl().stdin(web).ok("apply -f -");
    let scale_west = || {
        pair.west
            .patch(&path, MERGE, &json!({"spec": {"replicas": 2}}))
            .ok()
    };
    apply(&web);
    scale_west();
    apply(&web);
    assert_eq!(pair.each(&path, "/spec/replicas"), [1, 1]);

    pair.kubectl().ok("autoscale deployment web --max 5");
    scale_west();
    assert_has(&apply(&web), &["unchanged"]);
    web["metadata"]["labels"] = json!({"new": "label"});
    apply(&web);
    assert_eq!(pair.each(&path, "/spec/replicas"), [1, 2]);
}

#[test]
fn a_field_that_is_set_to_null_is_cleared_on_every_copy() {
    let pair = Pair::start();
    let clearings = [
        (MERGE, json!({"metadata": {"finalizers": null}})),
        (MERGE, json!({"metadata": {"finalizers": []}})),
        (STRATEGIC, json!({"metadata": {"finalizers": null}})),
        (
            JSON_PATCH,
            json!([{"op": "remove", "path": "/metadata/finalizers"}]),
        ),
    ];
    for (kind, clearing) in clearings {
        let path = pair.create("stuck", json!({}));
        for (member, finalizer) in pair.members().into_iter().zip(["x.io/east", "x.io/west"]) {
            member
                .patch(
                    &path,
                    MERGE,
                    &json!({"metadata": {"finalizers": [finalizer]}}),
                )
                .ok();
        }
        pair.fleet.delete(&path).ok();
        pair.fleet.patch(&path, kind, &clearing).ok();
        assert_eq!(pair.holders(&path), [false, false], "{clearing}");
    }
    let path = pair.create("a", json!({}));
    pair.west
        .patch(
            &path,
            MERGE,
            &json!({"metadata": {"labels": {"own": "1"}}, "data": {"own": "1"}}),
        )
        .ok();
    pair.fleet
        .patch(
            &path,
            MERGE,
            &json!({"metadata": {"labels": null}, "data": null}),
        )
        .ok();
    assert_eq!(
        pair.each(&path, "/metadata/labels"),
        both(json!({MANAGED: "true"}))
    );
    assert_eq!(pair.each(&path, "/data"), both(Value::Null));
}

#[test]
fn an_object_without_labels_takes_its_templates() {
    let pair = Pair::start();
    let mut job = job("a");
    job["spec"]["template"]["metadata"] = json!({"labels": {"app": "web"}});
    let controller = json!({"metadata": {"name": "a"}, "spec": {"replicas": 0, "template": deployment("web", "v1")["spec"]["template"]}});
    for (resource, object) in [("batch/jobs", job), ("replicationcontrollers", controller)] {
        pair.fleet.post(&pair.path(resource), &object).ok();
        assert_eq!(
            pair.each(&pair.path(&format!("{resource}/a")), "/metadata/labels/app"),
            ["web", "web"]
        );
    }
}

#[test]
fn a_strategic_patch_of_a_scale_may_name_the_kind_that_it_scales() {
    let pair = Pair::start();
    pair.fleet
        .post(&pair.path("apps/deployments"), &deployment("web", "v1"))
        .ok();
    let patch = json!({"kind": "Deployment", "metadata": {"name": "web"}, "spec": {"replicas": 0}});
    assert_eq!(
        pair.fleet
            .patch(&pair.path("apps/deployments/web/scale"), STRATEGIC, &patch)
            .ok()["kind"],
        "Scale"
    );
    assert_eq!(
        pair.each(&pair.path("apps/deployments/web"), "/spec/replicas"),
        [0, 0]
    );
}
