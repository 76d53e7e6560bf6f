//! What each step does to objects, paths and selectors.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::{HUB, OLD, parsed, rules, value};
use crate::convert::{Family, Form};
use crate::schema::FieldPath;

const EMBED: &str =
    "- {embed: .spec.in, kind: Ingress, from: extensions/v1beta1, to: networking.k8s.io/v1}";
const ADDRESS: &str = r#"
- cel: [.spec.host, .spec.port]
  to: .spec.address
  toHub: self.host + ':' + string(self.port)
  fromHub: "{'host': self.split(':')[0], 'port': int(self.split(':')[1])}"
"#;

/// The spec that the steps make of a spec.
fn convert(steps: &str, spec: &str, from: &str, form: Form) -> Result<Value, String> {
    let mut object = json!({"metadata": {"namespace": "shop", "name": "web"}, "spec": value(spec)});
    let to = if from == OLD { HUB } else { OLD };
    rules(steps)
        .convert(&mut object, from, to, form)
        .map_err(|error| error.to_string())?;
    Ok(object["spec"].take())
}

#[test]
fn the_cost_limit_covers_all_items_of_an_object() {
    let steps = "- {cel: '.spec.l[*].a', toHub: self.distinct(), fromHub: self}";
    let item = json!({"a": vec![1; 1000]});
    let spec = |items| json!({"l": vec![&item; items]}).to_string();
    assert!(convert(steps, &spec(2), OLD, Form::Whole).is_ok());
    let problem = convert(steps, &spec(10), OLD, Form::Whole).unwrap_err();
    assert!(problem.contains("cost more than the limit"), "{problem}");
}

#[test]
fn a_step_written_once_runs_both_ways_and_keeps_the_order_of_keys() {
    let cases = [
        (
            "- {rename: .spec.b, to: c}",
            "{a: 1, b: 2, z: 3}",
            "{a: 1, c: 2, z: 3}",
        ),
        (
            "- {move: .spec.b, to: .spec.c.d.e}",
            "{a: 1, b: 2, z: 3}",
            "{a: 1, c: {d: {e: 2}}, z: 3}",
        ),
        (
            "- {move: .spec.b, to: .spec.c.b}",
            "{b: 2, c: {a: 1}}",
            "{c: {a: 1, b: 2}}",
        ),
        (
            "- {move: .spec.b, to: .spec.b.c}",
            "{b: {c: 1}}",
            "{b: {c: {c: 1}}}",
        ),
        ("- {move: .spec.b, to: .spec.c.d}", "{a: {}}", "{a: {}}"),
        ("- {move: .spec.b, to: .spec.c}", "{b: false}", "{c: false}"),
        (
            "- {rename: '.spec.l[*].m.*.a', to: b}",
            "{l: [{m: {k: {a: 1}, j: {}}}, {}]}",
            "{l: [{m: {k: {b: 1}, j: {}}}, {}]}",
        ),
        (
            "- {move: '.spec.l[*]', to: '.spec.l[*].name'}",
            "{l: [a, b]}",
            "{l: [{name: a}, {name: b}]}",
        ),
        ("- {wrap: .spec.a, as: list}", "{a: 1}", "{a: [1]}"),
        (
            "- {wrap: .spec.a.*, under: name}",
            "{a: {k: v}}",
            "{a: {k: {name: v}}}",
        ),
        (
            "- {unwrap: .spec.a, under: name}",
            "{a: {name: v}}",
            "{a: v}",
        ),
        ("- {unwrap: .spec.a, as: list}", "{a: [v]}", "{a: v}"),
        (
            "- {enum: '.spec.a[*]', values: {p: q, q: p}}",
            "{a: [p, q, other]}",
            "{a: [q, p, other]}",
        ),
        (
            "- {enum: .spec.a, values: {off: Disabled}}",
            "{a: 'off'}",
            "{a: Disabled}",
        ),
        (
            "- {cel: .spec.a, toHub: self * 60, fromHub: self / 60}",
            "{a: 2, z: 1}",
            "{a: 120, z: 1}",
        ),
        (
            ADDRESS,
            "{a: 1, host: db, port: 5432, z: 1}",
            "{a: 1, address: 'db:5432', z: 1}",
        ),
        (ADDRESS, "{a: 1}", "{a: 1}"),
        (
            EMBED,
            "{in: {backend: {serviceName: web, servicePort: http}}}",
            "{in: {defaultBackend: {service: {name: web, port: {name: http}}}}}",
        ),
        (
            "- {rename: .spec.a, to: b}\n- {wrap: .spec.b, as: list}\n- {rename: .spec.c, to: a}",
            "{a: 1, c: 2}",
            "{b: [1], a: 2}",
        ),
    ];
    for (steps, old, hub) in cases {
        for form in [Form::Whole, Form::Partial] {
            let text = |spec, from| convert(steps, spec, from, form).unwrap().to_string();
            assert_eq!(text(old, OLD), value(hub).to_string(), "{steps}");
            assert_eq!(text(hub, HUB), value(old).to_string(), "{steps}");
        }
    }
}

#[test]
fn what_a_version_cannot_hold_is_left_out() {
    let cases = [
        (
            "- added: [.spec.a, '.spec.l[*].b']",
            HUB,
            "{a: 1, l: [{b: 1, c: 2}]}",
            "{l: [{c: 2}]}",
        ),
        ("- removed: .spec.a", OLD, "{a: 1, b: 2}", "{b: 2}"),
        ("- {wrap: .spec.a, as: list}", HUB, "{a: [1, 2]}", "{a: 1}"),
        ("- {wrap: .spec.a, as: list}", HUB, "{a: []}", "{}"),
        (
            "- {wrap: .spec.a, under: name}",
            HUB,
            "{a: {name: v, namespace: w}}",
            "{a: v}",
        ),
        (
            "- {enum: .spec.a, values: {p: R, q: R}}",
            HUB,
            "{a: R}",
            "{a: p}",
        ),
        (
            "- {cel: .spec.a, toHub: 'null', fromHub: self}",
            OLD,
            "{a: 1}",
            "{}",
        ),
    ];
    for (steps, from, spec, want) in cases {
        assert_eq!(
            convert(steps, spec, from, Form::Whole),
            Ok(value(want)),
            "{steps}"
        );
    }
}

#[test]
fn defaults_fill_whole_objects_and_never_an_applied_part() {
    let each_side = "- {default: .spec.a, value: 10}\n- {default: .spec.a, value: 5}";
    let hub_only = "- added: .spec.a\n- {default: .spec.a, value: 1}";
    let workload = "- {embed: .spec.in, kind: DaemonSet, from: extensions/v1beta1, to: apps/v1}";
    let cases = [
        (each_side, OLD, Form::Whole, "{}", "{a: 10}"),
        (each_side, HUB, Form::Whole, "{}", "{a: 5}"),
        (each_side, OLD, Form::Whole, "{a: 0}", "{a: 0}"),
        (each_side, OLD, Form::Partial, "{}", "{}"),
        (hub_only, OLD, Form::Manifest, "{}", "{a: 1}"),
        (hub_only, HUB, Form::Whole, "{}", "{}"),
        (
            "- {default: .spec.a.b, value: 1}",
            OLD,
            Form::Whole,
            "{}",
            "{}",
        ),
        (
            workload,
            OLD,
            Form::Manifest,
            "{in: {}}",
            "{in: {updateStrategy: {type: OnDelete}}}",
        ),
        (workload, OLD, Form::Partial, "{in: {}}", "{in: {}}"),
    ];
    for (steps, from, form, spec, want) in cases {
        assert_eq!(
            convert(steps, spec, from, form),
            Ok(value(want)),
            "{steps} {from} {form:?}"
        );
    }
}

#[test]
fn a_step_fails_rather_than_overwrite_or_guess() {
    assert_eq!(
        convert(
            "- {rename: .spec.a, to: b}",
            "{a: 1, b: hunter2}",
            OLD,
            Form::Whole
        )
        .unwrap_err(),
        "the rule `rename .spec.a` (widget.yaml:8) cannot convert Widget \"shop/web\" from example.com/v1beta1 \
         to example.com/v1: .spec.b already has another value"
    );
    let cases = [
        (
            "- {move: .spec.a, to: .spec.b.c}",
            OLD,
            "{a: 1, b: 2}",
            ".spec.b is a number, so it cannot hold `c`",
        ),
        (
            "- {move: .spec.a, to: .spec.a.b}",
            HUB,
            "{a: {b: 1, c: 2}}",
            ".spec.a already has another value",
        ),
        (
            "- {rename: '.spec.l[*].a', to: b}",
            OLD,
            "{l: {a: 1}}",
            "`[*]` needs a list, and found a map",
        ),
        (
            "- {wrap: .spec.a, as: list}",
            HUB,
            "{a: 1}",
            "it needs a list, and found a number",
        ),
        (
            "- {wrap: '.spec.l[*]', under: a}",
            HUB,
            "{l: [{b: 1}]}",
            "an item has nothing to unwrap",
        ),
        (
            "- {enum: .spec.a, values: {'1': one}}",
            OLD,
            "{a: 1}",
            "it needs a string, and found a number",
        ),
        (
            EMBED,
            OLD,
            "{in: text}",
            "it needs a map, and found a string",
        ),
        (ADDRESS, OLD, "{host: db}", "the field `port` is absent"),
        (
            ADDRESS,
            OLD,
            "{host: db, port: 1, address: other}",
            ".spec.address already has another value",
        ),
        (
            "- {cel: [.spec.a, .spec.b], toHub: \"{'c': 1}\", fromHub: self}",
            OLD,
            "{a: 1}",
            "a map with no keys but a, b",
        ),
    ];
    for (steps, from, spec, want) in cases {
        let message = convert(steps, spec, from, Form::Whole).unwrap_err();
        assert!(message.ends_with(want), "{steps}: {message}");
    }
}

#[test]
fn two_spokes_in_other_groups_meet_at_the_hub() {
    let set = parsed(
        "{format: 1, kind: Widget, plural: widgets, hub: new.example/v1, versions: [
           {apiVersion: old.example/v1alpha1, steps: [{move: '.metadata.annotations[\"old.example/size\"]', to: .spec.size}]},
           {apiVersion: new.example/v2, steps: [{rename: .spec.scale, to: size}]}]}",
    );
    let order: Vec<_> = set
        .versions()
        .iter()
        .map(|version| version.api_version.as_str())
        .collect();
    assert_eq!(
        order,
        ["new.example/v2", "new.example/v1", "old.example/v1alpha1"]
    );
    let old = json!({"apiVersion": order[2], "metadata": {"annotations": {"old.example/size": "L"}}, "spec": {}});
    let mut object = old.clone();
    set.convert(&mut object, order[2], order[0], Form::Whole)
        .unwrap();
    assert_eq!(
        object,
        json!({"apiVersion": order[0], "metadata": {}, "spec": {"scale": "L"}})
    );
    set.convert(&mut object, order[0], order[2], Form::Whole)
        .unwrap();
    assert_eq!(object, old);
}

#[test]
fn field_paths_follow_their_fields() {
    let cases = [
        (
            "- {move: .spec.a, to: .spec.b.c}",
            "spec.a[2].d",
            "spec.b.c[2].d",
        ),
        ("- {move: .spec.a, to: .spec.b.c}", "spec.ab", "spec.ab"),
        (
            "- {rename: '.spec.l[*].a', to: b}",
            r#"spec.l[k:{"name":"web"}].a"#,
            r#"spec.l[k:{"name":"web"}].b"#,
        ),
        (
            "- {rename: .spec.m.*.a, to: b}",
            "spec.m[x.y].a",
            "spec.m[x.y].b",
        ),
        ("- {wrap: .spec.a, as: list}", "spec.a.b", "spec.a[0].b"),
        ("- {wrap: .spec.a, under: name}", "spec.a", "spec.a.name"),
        (ADDRESS, "spec.host", "spec.address"),
        (
            EMBED,
            "spec.in.backend.serviceName",
            "spec.in.defaultBackend.service.name",
        ),
    ];
    for (steps, old, hub) in cases {
        let map = |path, from, to| {
            rules(steps).map_path(&FieldPath::parse(path), from, to)[0].to_string()
        };
        assert_eq!(map(old, OLD, HUB), hub, "{steps}");
        assert_eq!(map(hub, HUB, OLD), old, "{steps}");
    }
}

#[test]
fn only_fields_that_keep_their_values_can_be_selected_by() {
    let set = rules(
        "- {rename: .spec.a, to: b}\n- {rename: .spec.c, to: d}\n- {enum: .spec.d, values: {p: P}}",
    );
    let map = |key| set.map_field_selector(key, OLD, HUB);
    assert_eq!(map("metadata.name").as_deref(), Some("metadata.name"));
    assert_eq!(map("spec.a").as_deref(), Some("spec.b"));
    assert_eq!(map("spec.c"), None);
}

fn any_json() -> impl Strategy<Value = Value> {
    let key = prop::sample::select(vec![
        "a", "b", "l", "in", "host", "port", "address", "backend", "rules",
    ]);
    let leaf = prop_oneof![
        Just(json!(null)),
        Just(json!("p")),
        any::<i64>().prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            3 => prop::collection::vec((key.clone(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn numbers(value: &Value) -> Vec<i64> {
    let mut found: Vec<_> = match value {
        Value::Array(items) => items.iter().flat_map(numbers).collect(),
        Value::Object(map) => map.values().flat_map(numbers).collect(),
        other => other.as_i64().into_iter().collect(),
    };
    found.sort_unstable();
    found
}

#[test]
fn moves_keep_every_value_of_any_object_or_fail() {
    let set = rules(
        "- {move: .spec.a, to: .spec.b.a}\n- {move: '.spec.l[*].a.b', to: '.spec.l[*].a'}\n- {rename: .spec.in.*.a, to: b}",
    );
    let config = Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    proptest!(config, |(spec in any_json(), to_hub: bool)| {
        let mut object = json!({"spec": spec});
        let (from, to) = if to_hub { (OLD, HUB) } else { (HUB, OLD) };
        if set.convert(&mut object, from, to, Form::Whole).is_ok() {
            prop_assert_eq!(numbers(&object), numbers(&spec));
        }
    });
}
