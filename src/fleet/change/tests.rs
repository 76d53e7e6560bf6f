use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Change, PatchedFields, TypeInfo};
use crate::patch;

fn replaced(kind: &str, home: &Value, after: &Value, copy: &Value) -> Value {
    let type_info = TypeInfo::of("v1", kind);
    Change::between(home, after, &type_info, &PatchedFields::default()).made_to(copy)
}

fn merged(home: &Value, patch: &Value, copy: &Value) -> Value {
    let mut after = home.clone();
    patch::apply_merge(&mut after, patch);
    Change::between(
        home,
        &after,
        &TypeInfo::of("x.io/v1", "Widget"),
        &PatchedFields::by_merge_patch(patch),
    )
    .made_to(copy)
}

#[test]
fn a_renumbered_port_keeps_each_members_node_port() {
    let service = |port, node_port, address| {
        let ports = json!([{"port": port, "protocol": "TCP", "nodePort": node_port}]);
        json!({"spec": {"clusterIP": address, "ports": ports}})
    };
    let (home, after) = (service(80, 30001, "a"), service(8080, 30001, "a"));
    let want = service(8080, 30002, "b");
    assert_eq!(
        replaced("Service", &home, &after, &service(80, 30002, "b")),
        want
    );
    assert_eq!(replaced("Service", &home, &after, &want), want);
}

#[test]
fn a_finalizer_is_removed_by_value_and_all_by_clearing_the_list() {
    let holding = |names: Value| json!({"metadata": {"finalizers": names}});
    let cases = [
        (
            json!(["home", "a", "b"]),
            json!(["home", "b"]),
            json!(["a", "own", "b"]),
            json!(["own", "b"]),
        ),
        (json!(["a"]), json!([]), json!(["own", "a"]), json!([])),
        (
            json!(["home"]),
            json!(["home", "a"]),
            json!(["own"]),
            json!(["own", "a"]),
        ),
    ];
    for (home, patch, copy, want) in cases {
        assert_eq!(
            merged(&holding(home), &holding(patch), &holding(copy)),
            holding(want)
        );
    }
    let [home, patch, copy] = [json!(["a"]), Value::Null, json!(["own", "a"])].map(holding);
    assert_eq!(merged(&home, &patch, &copy), json!({"metadata": {}}));
}

#[test]
fn a_patch_sets_what_it_names_and_a_replace_only_what_differs() {
    let home = json!({"data": {"a": "1", "b": "1"}});
    let copy = json!({"data": {"a": "drift", "b": "drift", "c": "own", "d": "own"}});
    assert_eq!(
        merged(&home, &json!({"data": {"a": "1", "c": null}}), &copy),
        json!({"data": {"a": "1", "b": "drift", "d": "own"}}),
    );
    assert_eq!(replaced("ConfigMap", &home, &home, &copy), copy);
    assert_eq!(
        replaced("ConfigMap", &home, &json!({}), &copy),
        json!({"data": {"c": "own", "d": "own"}}),
    );
}

#[test]
fn an_index_means_the_item_that_the_home_has_there() {
    let pod = |containers: Value| json!({"spec": {"containers": containers}});
    let home = pod(json!([{"name": "app", "image": "v2"}]));
    let copy = pod(json!([{"name": "mesh", "image": "m"}, {"name": "app", "image": "v1"}]));
    let want = pod(json!([{"name": "mesh", "image": "m"}, {"name": "app", "image": "v2"}]));
    let by_index = json!([{"op": "replace", "path": "/spec/containers/0/image", "value": "v2"}]);
    for named in [
        PatchedFields::by_json_patch(&by_index),
        PatchedFields::by_strategic_patch(&home),
    ] {
        let change = Change::between(&home, &home, &TypeInfo::of("v1", "Pod"), &named);
        assert_eq!(change.made_to(&copy), want);
    }
}

#[test]
fn a_strategic_patch_deletes_an_item_that_only_another_copy_has() {
    let pod = |volumes: Value| json!({"spec": {"volumes": volumes}});
    let named = PatchedFields::by_strategic_patch(&pod(json!([{"name": "a", "$patch": "delete"}])));
    let home = json!({"spec": {}});
    let change = Change::between(&home, &home, &TypeInfo::of("v1", "Pod"), &named);
    assert_eq!(change.made_to(&home), home);
    assert_eq!(
        change.made_to(&pod(json!([{"name": "a"}, {"name": "b"}]))),
        pod(json!([{"name": "b"}]))
    );
}

#[test]
fn an_item_without_a_key_is_found_despite_a_members_default() {
    let rules = |rules: Value| json!({"rules": rules});
    let (home, after) = (rules(json!([{"to": "a"}])), rules(json!([{"to": "b"}])));
    let copy = rules(json!([{"to": "own"}, {"to": "a", "scope": "*"}]));
    let want = rules(json!([{"to": "own"}, {"to": "b"}]));
    assert_eq!(replaced("Widget", &home, &after, &copy), want);
}

#[test]
fn only_a_third_value_in_a_touched_field_contradicts() {
    let object = |image: &str, other| json!({"list": [{"name": "a", "image": image}], "x": other});
    let (before, after) = (object("v1", 1), object("v2", 1));
    let change = Change::between(
        &before,
        &after,
        &TypeInfo::of("x.io/v1", "Widget"),
        &PatchedFields::default(),
    );
    for (image, want) in [("v1", false), ("v2", false), ("fix", true)] {
        assert_eq!(
            change.is_contradicted_by(Some(&object(image, 7))),
            want,
            "{image}"
        );
    }
    assert!(change.is_contradicted_by(Some(&json!({"list": []}))));
}

/// Few distinct keys and values, so that two documents overlap and lists hold duplicates.
fn document() -> impl Strategy<Value = Value> {
    let key = || prop::sample::select(vec!["name", "host", "a", "b"]).prop_map(str::to_owned);
    let map = move |inner| {
        prop::collection::vec((key(), inner), 0..4)
            .prop_map(|fields| Value::Object(fields.into_iter().collect()))
    };
    let leaf = prop::sample::select(vec![json!(null), json!(1), json!("x"), json!("y")]);
    let value = leaf.prop_recursive(3, 24, 4, move |inner| {
        let list = prop::collection::vec(inner.clone(), 0..5).prop_map(Value::Array);
        prop_oneof![list, map(inner)]
    });
    map(value.boxed())
}

/// Distinct names, each with a value.
fn keyed_list() -> impl Strategy<Value = Vec<Value>> {
    let names = prop::sample::subsequence(vec!["a", "b", "c", "d", "e"], 0..5).prop_shuffle();
    (names, prop::collection::vec(0..3, 5)).prop_map(|(names, values)| {
        let item = |(name, value)| json!({"name": name, "value": value});
        names.into_iter().zip(values).map(item).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..crate::seeded() })]

    #[test]
    fn the_home_becomes_what_was_asked_and_stays_so(before in document(), after in document()) {
        let change = Change::between(&before, &after, &TypeInfo::default(), &PatchedFields::default());
        prop_assert_eq!(&change.made_to(&before), &after);
        prop_assert_eq!(&change.made_to(&after), &after);
        prop_assert!(!change.is_contradicted_by(Some(&before)));
        prop_assert_eq!(change.is_empty(), before == after);
    }

    #[test]
    fn a_merge_patch_means_on_the_home_what_it_always_does(home in document(), patch in document()) {
        let mut want = home.clone();
        patch::apply_merge(&mut want, &patch);
        prop_assert_eq!(merged(&home, &patch, &home), want);
    }

    #[test]
    fn a_copy_keeps_its_own_items_and_fields(
        before in keyed_list(),
        after in keyed_list(),
        place in 0usize..5,
    ) {
        let assigned = |item: &Value| json!({"name": item["name"], "value": item["value"], "ip": 7});
        let own = json!({"name": "own"});
        let mut copy: Vec<Value> = before.iter().map(assigned).collect();
        copy.insert(place.min(copy.len()), own.clone());
        let [home, asked, copy] = [&before, &after, &copy].map(|list| json!({"list": list}));

        let made = replaced("Widget", &home, &asked, &copy);
        prop_assert_eq!(&replaced("Widget", &home, &asked, &made), &made);
        let items = made["list"].as_array().unwrap().iter().cloned();
        let (kept, rest): (Vec<_>, Vec<_>) = items.partition(|item| *item == own);
        prop_assert_eq!(kept.len(), 1);
        let was_there = |item: &Value| before.iter().any(|old| old["name"] == item["name"]);
        let want = after.iter().map(|it| if was_there(it) { assigned(it) } else { it.clone() });
        prop_assert_eq!(rest, want.collect::<Vec<_>>());
    }
}
