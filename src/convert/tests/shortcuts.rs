//! Editing an object's text must give what converting its tree does, or decline.

use std::collections::HashMap;
use std::ops::Range;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use super::{family_of, oracle};
use crate::convert::Form;

/// Whether there was a shortcut for this object.
fn agrees(object: &Value, text: &str, to: &str) -> bool {
    let (family, from) = (family_of(object), super::api_version(object));
    let Some(shortcut) = family.shortcut(from, to) else {
        return false;
    };
    let Some(edited) = shortcut.convert(text.as_bytes()) else {
        return false;
    };
    let mut want = object.clone();
    family.convert(&mut want, from, to, Form::Whole).unwrap();
    want["apiVersion"] = from.into();
    let edited: Value = serde_json::from_slice(&edited).unwrap();
    assert_eq!(edited.to_string(), want.to_string(), "{text}");
    true
}

#[test]
fn what_real_servers_hold_takes_the_shortcut_and_comes_out_alike() {
    let mut edited: HashMap<String, usize> = HashMap::new();
    for (_, case) in oracle::cases() {
        for (view, to) in case
            .views
            .values()
            .flat_map(|view| case.views.keys().map(move |to| (view, to)))
        {
            let object = &view.object;
            agrees(object, &format!("{object:#}"), to);
            let is_edited =
                super::api_version(object) != to && agrees(object, &object.to_string(), to);
            let kind = object["kind"].as_str().unwrap().to_owned();
            *edited.entry(kind).or_default() += usize::from(is_edited);
        }
    }
    for kind in ["Ingress", "HorizontalPodAutoscaler", "Deployment"] {
        assert!(edited[kind] >= 10, "{edited:?}");
    }
}

fn scalar() -> impl Strategy<Value = Value> + Clone {
    let usual = prop::sample::select(vec![json!("web"), json!(80)]);
    let odd = prop::sample::select(vec![
        json!(""),
        json!(0),
        json!(null),
        json!("\"}"),
        json!(-1),
        json!(1.5),
        json!({}),
    ]);
    prop_oneof![4 => usual, 1 => odd]
}

/// Mostly in the `usual` forms, and otherwise in any.
fn backend(usual: Range<i32>) -> impl Strategy<Value = Value> + Clone {
    (prop_oneof![3 => usual, 1 => 0..8], scalar(), scalar()).prop_map(|(form, name, port)| {
        match form {
            0..3 => json!({"serviceName": name, "servicePort": port}),
            3 | 4 => json!({"service": {"name": name, "port": {"number": port}}}),
            5 => json!({"service": {"name": name, "port": {"name": port}}}),
            6 => json!({"service": {"name": name, "port": {"name": name, "number": port}}}),
            _ => json!({"serviceName": name, "servicePort": port, "resource": {}}),
        }
    })
}

fn ingress_spec(usual: Range<i32>) -> impl Strategy<Value = Value> {
    let backend = || backend(usual.clone());
    let field = |key: &'static str, value: BoxedStrategy<Value>, chance: f64| {
        prop::option::weighted(chance, value.prop_map(move |value| (key, value)))
    };
    let map = |fields: [Option<(&str, Value)>; 3]| Value::from_iter(fields.into_iter().flatten());
    let path = [
        field("pathType", scalar().boxed(), 0.5),
        field("backend", backend().boxed(), 0.9),
        field("future", backend().boxed(), 0.2),
    ];
    let rules = prop::collection::vec(path.prop_map(map), 0..3)
        .prop_map(|paths| json!([{"host": "a"}, {"http": {"paths": paths}}]));
    [
        field("backend", backend().boxed(), 0.2),
        field("rules", rules.boxed(), 0.9),
        field("defaultBackend", backend().boxed(), 0.2),
    ]
    .prop_map(map)
}

/// The floors keep this from passing on a shortcut that declines everything, or nothing.
#[test]
fn any_ingress_comes_out_alike_or_is_declined() {
    let mut runner = TestRunner::new(crate::seeded());
    let versions = ["networking.k8s.io/v1", "extensions/v1beta1"];
    for (from, to, usual) in [
        (versions[0], versions[1], 3..6),
        (versions[1], versions[0], 0..3),
    ] {
        let strategy = ingress_spec(usual);
        let (mut edited, mut declined) = (0, 0);
        for _ in 0..2000 {
            let spec = strategy.new_tree(&mut runner).unwrap().current();
            let has_backend = spec.to_string().contains("ackend\":");
            let ingress = json!({"kind": "Ingress", "apiVersion": from, "spec": spec, "status": {"spec": spec}});
            match agrees(&ingress, &ingress.to_string(), to) {
                true => edited += usize::from(has_backend),
                false => declined += 1,
            }
        }
        assert!(
            edited >= 100 && declined >= 100,
            "from {from}: {edited} edited, {declined} declined"
        );
    }
}

/// Replaces or removes one value of `object`, at any depth.
fn damage(object: &mut Value, random: &mut fastrand::Rng) {
    let odd = [
        json!(null),
        json!(0),
        json!(""),
        json!("0"),
        json!([]),
        json!({}),
        json!(7),
    ];
    let goes_deeper = random.u8(..5) > 0;
    match object {
        Value::Object(fields) if goes_deeper && !fields.is_empty() => {
            let key = fields
                .keys()
                .nth(random.usize(..fields.len()))
                .unwrap()
                .clone();
            match random.u8(..6) {
                0 => drop(fields.shift_remove(&key)),
                1 => {
                    let names = [
                        "type",
                        "value",
                        "target",
                        "metric",
                        "averageValue",
                        "name",
                        "future",
                    ];
                    let moved = fields.shift_remove(&key).unwrap();
                    fields.insert(random.choice(names).unwrap().to_owned(), moved);
                }
                _ => damage(&mut fields[&key], random),
            }
        }
        Value::Array(items) if goes_deeper && !items.is_empty() => {
            let index = random.usize(..items.len());
            damage(&mut items[index], random);
        }
        _ => *object = random.choice(odd).unwrap(),
    }
}

#[test]
fn any_autoscaler_comes_out_alike_or_is_declined() {
    let (mut random, mut edited, mut declined) = (fastrand::Rng::with_seed(1), 0, 0);
    let versions = [
        "autoscaling/v2",
        "autoscaling/v2beta2",
        "autoscaling/v2beta1",
    ];
    for (_, case) in oracle::cases() {
        for view in versions.iter().filter_map(|it| case.views.get(*it)) {
            for _ in 0..150 {
                let mut object = view.object.clone();
                object["metadata"] = json!({});
                damage(
                    &mut object[["spec", "status"][random.usize(..2)]],
                    &mut random,
                );
                let from = super::api_version(&object);
                for to in versions.iter().filter(|to| **to != from) {
                    match agrees(&object, &object.to_string(), to) {
                        true => edited += 1,
                        false => declined += 1,
                    }
                }
            }
        }
    }
    assert!(
        edited >= 500 && declined >= 500,
        "{edited} edited, {declined} declined"
    );
}
