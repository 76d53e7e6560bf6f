//! Properties of retention, on an Ingress that a 1.17 member stores without `pathType`.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::convert::{Form, Registry};
use crate::schema::Release;
use crate::translate::converter::{Drops, Side};

const V1: &str = "networking.k8s.io/v1";
const BETA: &str = "networking.k8s.io/v1beta1";
const UNTYPED: &str = "ImplementationSpecific";

fn converter(kind: &str, client: &str, member: &str, minor: u16) -> Converter {
    Converter {
        kind: kind.to_owned(),
        client: Side::built_in(client, kind),
        member: Side::built_in(member, kind),
        family: Registry::default().by_kind(client, kind).cloned(),
        release: Release::new(1, minor),
        form: Form::Manifest,
        respells: true,
        drops: Drops::GatedExcept(Vec::new()),
        knows_member: true,
        offer: None,
    }
}

fn on_old(client: &str) -> Converter {
    converter("Ingress", client, BETA, 17)
}

/// What the member holds after a replace.
fn write(converter: &Converter, wanted: &Value, live: Option<&Value>) -> Value {
    let live = live.map(|live| Held::new(live.clone(), converter));
    let mut prepared = prepare(
        converter,
        wanted,
        &[],
        live.as_ref(),
        Part::Whole,
        Omission::Replaced,
    )
    .unwrap();
    prepared
        .write_records(converter, live.as_ref(), Some((&Value::Null, wanted)))
        .unwrap();
    prepared.stored.object
}

fn read(converter: &Converter, stored: &Value) -> Value {
    restore(converter, stored.clone()).unwrap().view()
}

/// Few hosts and paths, so that twins are common.
fn ingresses() -> impl Strategy<Value = Value> {
    let path = (
        "/[ab]",
        prop::sample::select(vec!["Exact", "Prefix", UNTYPED]),
        80..82,
    );
    let path = path.prop_map(|(path, path_type, port)| {
        let backend = json!({"service": {"name": "web", "port": {"number": port}}});
        json!({"path": path, "pathType": path_type, "backend": backend})
    });
    let rule = (prop::option::of("[xy]"), prop::collection::vec(path, 1..5));
    let rule = rule.prop_map(|(host, paths)| match host {
        Some(host) => json!({"host": host, "http": {"paths": paths}}),
        None => json!({"http": {"paths": paths}}),
    });
    prop::collection::vec(rule, 1..4).prop_map(ingress)
}

fn ingress(rules: Vec<Value>) -> Value {
    json!({"apiVersion": V1, "kind": "Ingress", "metadata": {"name": "web"}, "spec": {"rules": rules}})
}

fn rules(ingress: &mut Value) -> &mut Vec<Value> {
    ingress["spec"]["rules"].as_array_mut().unwrap()
}

/// Each path with its host.
fn routes(mut ingress: Value) -> Vec<(Value, Value)> {
    let of_rule = |rule: &Value| {
        let paths = rule["http"]["paths"].as_array().unwrap();
        Vec::from_iter(
            paths
                .iter()
                .map(|path| (rule["host"].clone(), path.clone())),
        )
    };
    rules(&mut ingress).iter().flat_map(of_rule).collect()
}

fn values() -> impl Strategy<Value = Value> {
    (1..4)
        .prop_map(Value::from)
        .prop_recursive(4, 32, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 1..5).prop_map(Value::from),
                prop::collection::btree_map("[abc]", inner, 1..4).prop_map(Value::from_iter),
            ]
        })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_changes_between_two_values_turn_one_into_the_other(base in values(), wanted in values()) {
        let (base, wanted) = (json!({"spec": base}), json!({"spec": wanted}));
        let changes = change::between(&base, &wanted);
        prop_assert_eq!(applied(base, &changes), wanted);
    }

    #[test]
    fn whatever_was_there_a_write_reads_back_and_writing_that_changes_nothing(
        before in ingresses(),
        wanted in ingresses(),
    ) {
        let converter = on_old(V1);
        let stored = write(&converter, &wanted, Some(&write(&converter, &before, None)));
        prop_assert!(!stored["spec"].to_string().contains("pathType"));
        prop_assert_eq!(&read(&converter, &stored), &wanted);
        prop_assert_eq!(&write(&converter, &wanted, Some(&stored)), &stored);
    }

    #[test]
    fn an_old_clients_replace_erases_nothing(wanted in ingresses(), is_typed: bool) {
        let (new, old) = (on_old(V1), on_old(BETA));
        let stored = write(&new, &wanted, None);
        let sent = if is_typed { Held::new(stored.clone(), &old).stored } else { read(&old, &stored) };
        prop_assert_eq!(read(&new, &write(&old, &sent, Some(&stored))), wanted);
    }

    #[test]
    fn after_a_direct_edit_no_path_has_the_type_of_another(wanted in ingresses(), added in ingresses()) {
        let converter = on_old(V1);
        let mut stored = write(&converter, &wanted, None);
        let mut foreign = write(&converter, &added, None);
        rules(&mut foreign).iter_mut().for_each(|rule| rule["host"] = "z".into());
        rules(&mut stored).append(rules(&mut foreign));
        rules(&mut stored).reverse();
        let written = routes(wanted);
        for route in routes(read(&converter, &stored)) {
            prop_assert!(route.1["pathType"] == UNTYPED || written.contains(&route), "{route:?}");
        }
    }

    #[test]
    fn the_record_of_another_object_changes_nothing_that_the_member_holds(
        own in ingresses(),
        other in ingresses(),
        host in "[a-z]",
    ) {
        let converter = on_old(V1);
        let held = Held::new(write(&converter, &own, None), &converter).stored;
        let view = read(&converter, &held);
        let mut wished = other;
        rules(&mut wished)[0]["host"] = host.into();
        let mut record = Record::new("Ingress");
        record.fields.extend(change::between(&view, &wished).iter().map(|change| Field::new(V1, change, &mut Anchors::of(&view))));
        let (mut records, mut forged) = (Records::default(), held.clone());
        records.own.insert(record::KEY.to_owned(), record);
        records.write_to(&mut forged).unwrap();
        prop_assert_eq!(converter.store(read(&converter, &forged), None).unwrap().object, held);
    }
}

fn typed_paths(count: usize) -> Value {
    let path = |index| json!({"path": format!("/{index}"), "pathType": "Exact"});
    ingress(vec![
        json!({"http": {"paths": Value::from_iter((0..count).map(path))}}),
    ])
}

#[test]
fn the_stored_format_stays_readable() {
    let stored = write(&on_old(V1), &typed_paths(1), None);
    let record = r#"{"version":1,"kind":"Ingress","fields":[{"apiVersion":"networking.k8s.io/v1","path":["spec","rules",{"having":{}},"http","paths",{"having":{"/path":"/0","/pathType":"ImplementationSpecific"}},"pathType"],"edit":{"set":"Exact"}}]}"#;
    assert_eq!(
        stored["metadata"]["annotations"],
        json!({record::KEY: record})
    );
}

#[test]
fn a_long_record_is_packed() {
    let (converter, wanted) = (on_old(V1), typed_paths(200));
    let stored = write(&converter, &wanted, None);
    assert!(stored["metadata"].to_string().len() < 4000);
    assert_eq!(read(&converter, &stored), wanted);
}

#[test]
fn a_field_stays_shown_after_an_upgrade_until_the_member_is_given_another_value() {
    let mut stored = write(&on_old(V1), &typed_paths(40), None);
    stored["spec"]["rules"][0]["http"]["paths"][7]["pathType"] = "Prefix".into();
    let restored = restore(&converter("Ingress", V1, BETA, 18), stored).unwrap();
    assert_eq!(restored.dormant.len(), 39);
    for (index, (_, path)) in routes(restored.view()).iter().enumerate() {
        assert_eq!(
            path["pathType"],
            if index == 7 { "Prefix" } else { "Exact" }
        );
    }
}

/// At this size, anything that grows faster than the list would not finish.
#[test]
fn long_lists_of_alike_elements_read_back_in_every_version() {
    let (new, old) = (on_old(V1), on_old(BETA));
    for distinct_paths in [1, 1500] {
        let rule = |index: usize| {
            let path = format!("/{}", index % distinct_paths);
            let path_type = ["Exact", "Prefix"][index % 2];
            let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
            let paths = [json!({"path": path, "pathType": path_type, "backend": backend})];
            json!({"host": "shop", "http": {"paths": paths}})
        };
        let wanted = ingress((0..1500).map(rule).collect());
        let stored = write(&new, &wanted, None);
        let unaware = Held::new(stored.clone(), &old).stored;
        assert!(read(&new, &write(&old, &unaware, Some(&stored))) == wanted);
    }
}

#[test]
fn the_number_of_trials_does_not_grow_with_the_list() {
    let trials = |length: usize| {
        let base = json!({"list": vec![json!({"held": 0}); length]});
        // Of two changes to each element, only every third to `held` makes a difference.
        let element =
            |index: usize| json!({"held": usize::from(index.is_multiple_of(3)), "other": 1});
        let changes = change::between(
            &base,
            &json!({"list": Value::from_iter((0..length).map(element))}),
        );
        let count = std::cell::Cell::new(0);
        let effect = |object: Value| {
            count.set(count.get() + 1);
            let elements = object["list"].as_array()?.iter();
            Some(json!({"list": Value::from_iter(elements.map(|it| it["held"].clone()))}))
        };
        let units = change::units(changes, |change| change);
        let (passed, failed) = trials::invisible(&base, units, |change| change, effect, None);
        assert_eq!((passed.len(), failed.len()), (length, length / 3));
        count.get()
    };
    assert_eq!(trials(60), trials(900));
}

#[test]
fn a_template_that_an_earlier_kubemeld_wrote_is_read_in_replica_sets_and_changes_only_with_its_pods()
 {
    let [owner, child] =
        ["Deployment", "ReplicaSet"].map(|kind| converter(kind, "apps/v1", "apps/v1", 17));
    let pod = json!({"os": {"name": "linux"}, "containers": [{"name": "web", "image": "web:1"}]});
    let mut wanted =
        json!({"metadata": {"name": "web"}, "spec": {"template": {"metadata": {}, "spec": pod}}});
    let mut earlier = write(&owner, &wanted, None);
    object::take(
        &mut earlier,
        &["spec", "template", "metadata", "annotations"],
    )
    .unwrap();
    assert_eq!(read(&child, &earlier), wanted);
    assert_eq!(write(&owner, &wanted, Some(&earlier)), earlier);
    wanted["spec"]["template"]["spec"]["containers"][0]["image"] = "web:2".into();
    assert_eq!(
        write(&owner, &wanted, Some(&earlier)),
        write(&owner, &wanted, None)
    );
}

#[test]
fn a_substitute_is_taken_back_whole_or_not_at_all() {
    let converter = converter(
        "HorizontalPodAutoscaler",
        "autoscaling/v2",
        "autoscaling/v2beta2",
        17,
    );
    let target = json!({"type": "Utilization", "averageUtilization": 50});
    let metric = json!({"type": "ContainerResource", "containerResource": {"name": "cpu", "container": "web", "target": target}});
    let wanted = json!({"metadata": {"name": "web"}, "spec": {"metrics": [metric]}});
    let mut stored = write(&converter, &wanted, None);
    assert_eq!(read(&converter, &stored), wanted);
    stored["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"] = 60.into();
    assert_eq!(read(&converter, &stored)["spec"], stored["spec"]);
}

#[test]
fn a_field_that_was_retained_without_its_older_spelling_is_dormant() {
    let mut wanted = typed_paths(1);
    wanted["spec"]["ingressClassName"] = "edge".into();
    let earlier = Converter {
        respells: false,
        ..on_old(V1)
    };
    for (writer, dormant) in [(earlier, 1), (on_old(V1), 0)] {
        let restored = restore(&on_old(V1), write(&writer, &wanted, None)).unwrap();
        assert_eq!(
            (&restored.view(), restored.dormant.len()),
            (&wanted, dormant)
        );
    }
}
