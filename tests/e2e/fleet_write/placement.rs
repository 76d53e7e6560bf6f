//! Which members get a copy.

use super::*;

const LABELLED: &str = "
members:
- {name: east, labels: {region: us}}
- {name: west, labels: {region: eu}}
fleets:
- {name: eu, selector: region=eu}
";

fn placed(mut object: Value, placement: &str) -> Value {
    object["metadata"]["annotations"] = json!({PLACEMENT: placement});
    object
}

fn place(api: &Api, path: &str, placement: Value) -> Reply {
    api.patch(
        path,
        MERGE,
        &json!({"metadata": {"annotations": {PLACEMENT: placement}}}),
    )
}

#[test]
fn an_annotation_narrows_by_names_or_labels_and_only_widening_moves_copies() {
    let pair = Pair::configured(LABELLED);
    let (fleet, all) = (&pair.fleet, pair.path("configmaps"));
    let cases = [
        ("names", "west, east", [true, true]),
        ("name", "east", [true, false]),
        ("labels", "region in (eu)", [false, true]),
    ];
    for (name, placement, want) in cases {
        fleet
            .post(&all, &placed(config_map(name, json!({})), placement))
            .ok();
        assert_eq!(pair.holders(&format!("{all}/{name}")), want, "{placement}");
    }
    for placement in ["north", "region=mars", "", "region in (eu"] {
        let refused = fleet.post(&all, &placed(config_map("none", json!({})), placement));
        assert_has(&refused.fails(422), &[PLACEMENT]);
        place(fleet, &format!("{all}/names"), json!(placement)).fails(422);
    }
    let misspelt = place(fleet, &format!("{all}/names"), json!("east,wset"));
    assert_has(&misspelt.warnings().join("\n"), &["\"wset\"", "east, west"]);
    assert_eq!(pair.holders(&format!("{all}/names")), [true, true]);

    for (resource, object) in [
        ("services", node_port_service("a")),
        ("batch/jobs", job("a")),
    ] {
        let created = fleet
            .post(&pair.path(resource), &placed(object, "west"))
            .ok();
        let path = pair.path(&format!("{resource}/a"));
        let widened = place(fleet, &path, Value::Null).ok();
        assert_eq!(pair.holders(&path), [true, true]);
        assert_eq!(widened["metadata"]["uid"], created["metadata"]["uid"]);
        assert_eq!(widened["metadata"]["annotations"][CLUSTERS], "east,west");
        fleet.delete(&path).ok();
    }

    // An object stays in the scope that it was created in, until a wider scope places it.
    pair.proxy
        .context("fleets/eu")
        .post(&all, &config_map("eu", json!({})))
        .ok();
    let applied = config_map("eu", json!({"k": "1"}));
    fleet
        .patch(&format!("{all}/eu?fieldManager=test"), APPLY, &applied)
        .ok();
    assert_eq!(pair.holders(&format!("{all}/eu")), [false, true]);
    place(fleet, &format!("{all}/eu"), json!("east,west")).ok();
    assert_eq!(pair.each(&format!("{all}/eu"), "/data/k"), ["1", "1"]);
}

#[test]
fn a_namespace_narrows_its_objects_and_a_member_without_it_is_skipped() {
    let pair = Pair::start();
    let (fleet, all) = (&pair.fleet, pair.path("configmaps"));
    place(
        fleet,
        &format!("/api/v1/namespaces/{}", pair.namespace),
        json!("west"),
    )
    .ok();
    let created = fleet.post(&all, &config_map("a", json!({}))).ok();
    assert_eq!(pair.holders(&format!("{all}/a")), [false, true]);
    assert_eq!(
        created["metadata"]["annotations"].get("kubemeld.io/missing"),
        None
    );
    let beyond = fleet.post(&all, &placed(config_map("b", json!({})), "east"));
    assert_has(&beyond.fails(422), &["metadata.namespace", "\"west\""]);

    let all = format!(
        "/api/v1/namespaces/{}/configmaps",
        pair.west.namespace("west-only")
    );
    let created = fleet.post(&all, &config_map("a", json!({})));
    assert_has(
        &created.warnings().join("\n"),
        &["member \"east\" gets no copy", "namespaces"],
    );
    assert_eq!(
        created.ok()["metadata"]["annotations"].get("kubemeld.io/missing"),
        None
    );
    let nowhere = fleet.post(
        "/api/v1/namespaces/nowhere/configmaps",
        &config_map("a", json!({})),
    );
    assert_eq!(nowhere.fails(404), r#"namespaces "nowhere" not found"#);

    let all = format!(
        "/apis/resource.k8s.io/v1/namespaces/{}/resourceclaims",
        pair.namespace
    );
    place(
        fleet,
        &format!("/api/v1/namespaces/{}", pair.namespace),
        Value::Null,
    )
    .ok();
    let created = fleet.post(&all, &json!({"metadata": {"name": "a"}, "spec": {}}));
    assert_eq!(created.ok()["metadata"]["annotations"][CLUSTERS], "west");
    assert_has(
        &created.warnings().join("\n"),
        &["member \"east\" gets no copy"],
    );
}

#[test]
fn an_apply_adds_a_missing_copy_whole_and_with_its_managers() {
    let pair = Pair::start();
    let (fleet, path) = (&pair.fleet, pair.path("configmaps/a"));
    let apply = |manager: &str, data: Value| {
        fleet.patch(
            &format!("{path}?fieldManager={manager}"),
            APPLY,
            &config_map("a", data),
        )
    };
    assert_eq!(apply("one", json!({"x": "1"})).code, 201);
    pair.west.delete(&path).ok();
    fleet.patch(&path, MERGE, &json!({"data": {"z": "1"}})).ok();
    assert_eq!(pair.holders(&path), [true, false]);

    apply("two", json!({"y": "1"})).ok();
    assert_eq!(
        pair.each(&path, "/data"),
        both(json!({"x": "1", "y": "1", "z": "1"}))
    );
    apply("one", json!({"x": "2"})).ok();
    let conflict = apply("two", json!({"x": "3"}));
    assert_has(&conflict.fails(409), &["conflict with \"one\""]);
    assert_eq!(pair.each(&path, "/data/x"), ["2", "2"]);
}
