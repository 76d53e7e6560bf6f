//! What no real server can be asked: differences, the three-way merge, and limits.

use fastrand::Rng;
use serde_json::json;

use super::*;
use crate::api::ApiError;
use crate::schema;

/// Small values made of few words, so that two of them overlap.
fn arbitrary(random: &mut Rng, words: &[&str], depth: u8) -> Value {
    let word = |random: &mut Rng| words[random.usize(..words.len())];
    match random.u8(..if depth == 0 { 3 } else { 8 }) {
        0 => random.i8(-2..3).into(),
        1 | 2 => word(random).into(),
        3 => (0..random.u8(..3))
            .map(|_| arbitrary(random, words, depth - 1))
            .collect(),
        _ => (0..random.u8(..4))
            .map(|_| (word(random), arbitrary(random, words, depth - 1)))
            .collect(),
    }
}

#[test]
fn a_difference_leads_from_one_object_to_the_other() {
    let random = &mut Rng::with_seed(1);
    for _ in 0..2000 {
        let [mut from, to] =
            [(); 2].map(|()| json!({"spec": arbitrary(random, &["a", "b", "c"], 4)}));
        assert_eq!(diff(&from, &from), json!({}));
        let patch = diff(&from, &to);
        apply_merge(&mut from, &patch);
        assert_eq!(from, to, "{patch}");
    }
    let patch = diff(
        &json!({"a": {"b": 1, "c": 2, "d": 3}, "n": null}),
        &json!({"a": {"b": 1, "c": 4}}),
    );
    assert_eq!(patch, json!({"a": {"c": 4, "d": null}}));
}

#[test]
fn nonsense_is_refused_or_applied_but_never_panics() {
    let words = [
        "containers",
        "env",
        "name",
        "$patch",
        "delete",
        "replace",
        "$retainKeys",
        "$setElementOrder/containers",
        "$deleteFromPrimitiveList/containers",
    ];
    let paths = [
        "",
        "/",
        "/spec",
        "/spec/containers/0",
        "/spec/containers/-",
        "/spec/containers/-9",
        "/spec/name/~",
    ];
    let ops = ["add", "remove", "replace", "move", "copy", "test"];
    let shape = schema::of("v1", "Pod");
    let random = &mut Rng::with_seed(2);
    let mut outcomes = std::collections::HashSet::new();
    for _ in 0..5000 {
        let [object, patch] = [(); 2].map(|()| json!({"spec": arbitrary(random, &words, 4)}));
        let operation = json!({"op": random.choice(ops), "path": random.choice(paths), "from": random.choice(paths), "value": patch});
        three_way(&patch, &patch["spec"], &object, shape.as_ref());
        for (format, patch) in [
            (Format::StrategicPatch, patch),
            (Format::JsonPatch, json!([operation])),
        ] {
            let outcome = apply(format, &mut object.clone(), &patch, shape.as_ref());
            outcomes.insert(
                outcome.map_or_else(|error| ApiError::from(error).code().as_u16(), |()| 200),
            );
        }
    }
    assert_eq!(outcomes, [200, 400, 422, 500].into());
}

#[test]
fn moves_cannot_nest_an_object_without_bound() {
    let deeper = [
        json!({"op": "add", "path": "/b", "value": {}}),
        json!({"op": "move", "from": "/a", "path": "/b/a"}),
        json!({"op": "move", "from": "/b", "path": "/a"}),
    ];
    let patch: Value = deeper.iter().cycle().take(9000).cloned().collect();
    let error = apply_json(&mut json!({"a": 1}), &patch).unwrap_err();
    assert!(error.to_string().ends_with("nested too deeply"), "{error}");
}

#[test]
fn a_list_from_a_newer_release_is_not_replaced_on_a_guess() {
    let pod = schema::of("v1", "Pod").unwrap();
    let mut object = json!({"spec": {"future": {"a": 1}, "futures": [{"name": "a"}]}});
    apply_strategic(&mut object, &json!({"spec": {"future": {"b": 2}}}), &pod).unwrap();
    assert_eq!(object["spec"]["future"], json!({"a": 1, "b": 2}));
    let error = apply_strategic(
        &mut object,
        &json!({"spec": {"futures": [{"name": "secret"}]}}),
        &pod,
    )
    .unwrap_err();
    assert!(
        error.to_string().starts_with("cannot patch futures"),
        "{error}"
    );
    assert!(!error.to_string().contains("secret"));
}

#[test]
fn a_three_way_merge_takes_back_only_the_managers_own() {
    let deployment = |metadata: Value, strategy: Value, containers: Value| json!({"metadata": metadata, "spec": {"strategy": strategy, "template": {"spec": {"containers": containers}}}});
    let last = deployment(
        json!({"labels": {"mine": true}, "finalizers": ["mine"]}),
        json!({"type": true}),
        json!([{"name": "web", "args": true, "ports": [{"containerPort": 53}]}, {"name": "old"}]),
    );
    let live = deployment(
        json!({"labels": {"mine": "1", "theirs": "2"}, "finalizers": ["theirs", "mine"]}),
        json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%"}}),
        json!([
            {"name": "injected"},
            {"name": "web", "image": "1", "args": ["a"], "imagePullPolicy": "Always", "ports": [
                {"containerPort": 53, "protocol": "TCP"}, {"containerPort": 53, "protocol": "UDP"},
            ]},
            {"name": "old"},
        ]),
    );
    let wanted = deployment(
        json!({}),
        json!({"type": "Recreate"}),
        json!([{"name": "web", "image": "2", "ports": [{"containerPort": 53, "name": "dns"}]}, {"name": "new"}]),
    );
    let want = deployment(
        json!({"labels": {"theirs": "2"}, "finalizers": ["theirs"]}),
        json!({"type": "Recreate"}),
        json!([
            {"name": "injected"},
            {"name": "web", "image": "2", "imagePullPolicy": "Always", "ports": [
                {"containerPort": 53, "protocol": "TCP", "name": "dns"}, {"containerPort": 53, "protocol": "UDP"},
            ]},
            {"name": "new"},
        ]),
    );
    let shape = schema::of("apps/v1", "Deployment");
    assert_eq!(three_way(&last, &wanted, &live, shape.as_ref()), want);
    assert_eq!(three_way(&wanted, &wanted, &want, shape.as_ref()), want);
}

#[test]
fn a_manager_that_leaves_out_a_whole_struct_withdraws_only_its_own_fields() {
    let shape = schema::of("v1", "Pod");
    let pod = |spec: Value| json!({"spec": spec});
    let live = pod(
        json!({"hostname": "a", "subdomain": "b", "securityContext": {"runAsUser": 1, "fsGroup": 2}}),
    );
    let last = pod(json!({"hostname": 0, "securityContext": {"runAsUser": 0}}));
    let want = pod(json!({"subdomain": "b", "securityContext": {"fsGroup": 2}}));
    assert_eq!(three_way(&last, &json!({}), &live, shape.as_ref()), want);

    let probed = |probe: Value| pod(json!({"containers": [{"name": "a", "livenessProbe": probe}]}));
    let live = probed(json!({"httpGet": {"port": 80, "scheme": "HTTP"}, "periodSeconds": 10}));
    let last = probed(json!({"httpGet": {"port": 0}}));
    let wanted = pod(json!({"containers": [{"name": "a"}]}));
    assert_eq!(three_way(&last, &wanted, &live, shape.as_ref()), wanted);
}

#[test]
fn a_patch_that_would_multiply_the_work_is_refused() {
    let mut object = json!({"list": vec![0; 60_000]});
    let removal = |path| json!(vec![json!({"op": "remove", "path": path}); 900]);
    assert_eq!(apply_json(&mut object, &removal("/list/-1")), Ok(()));
    let refusal = apply_json(&mut object, &removal("/list/0")).unwrap_err();
    assert!(
        refusal.to_string().contains("replace the list"),
        "{refusal}"
    );

    let shape = schema::of("v1", "Pod").unwrap();
    let pod = |count| json!({"spec": {"containers": vec![json!({"name": "a"}); count]}});
    assert_eq!(apply_strategic(&mut pod(1), &pod(16), &shape), Ok(()));
    let refusal = apply_strategic(&mut pod(1), &pod(17), &shape).unwrap_err();
    assert!(refusal.to_string().contains("same name"), "{refusal}");
}

#[test]
fn no_refusal_quotes_a_secret() {
    let shape = schema::of("v1", "Secret");
    let secret = json!({"metadata": {"finalizers": ["hunter2"], "ownerReferences": [{"uid": "hunter2"}]}, "data": {"a": "hunter2"}});
    #[rustfmt::skip]
    let patches = [
        (Format::JsonPatch, json!([{"op": "test", "path": "/data/a", "value": "hunter2!"}])),
        (Format::JsonPatch, json!([{"op": "add", "path": "/data/a/b", "value": "hunter2"}])),
        (Format::JsonPatch, json!({"data": {"a": "hunter2"}})),
        (Format::MergePatch, json!("hunter2")),
        (Format::StrategicPatch, json!({"data": {"$patch": "hunter2"}})),
        (Format::StrategicPatch, json!({"data": {"$retainKeys": "hunter2"}})),
        (Format::StrategicPatch, json!({"metadata": {"finalizers": [{"a": "hunter2"}]}})),
        (Format::StrategicPatch, json!({"metadata": {"ownerReferences": [{"name": "hunter2"}]}})),
    ];
    for (format, patch) in patches {
        let refusal = apply(format, &mut secret.clone(), &patch, shape.as_ref()).unwrap_err();
        assert!(!refusal.to_string().contains("hunter2"), "{refusal}");
    }
}
