use serde_json::json;

use super::*;
use crate::fleet::binding::overrides::parse_annotation;
use crate::fleet::binding::placement::Candidate;

fn variant(entries: &Value) -> Variant {
    let labels = Default::default();
    let member = Candidate {
        name: "east",
        labels: &labels,
        fleets: &[],
        read_only: false,
    };
    let entries = parse_annotation(&entries.to_string()).unwrap();
    Variant {
        overrides: entries
            .iter()
            .map(|it| it.resolve(&member).unwrap())
            .collect(),
        ..Variant::default()
    }
}

fn some_of(random: &mut fastrand::Rng, mut items: Vec<Value>) -> Vec<Value> {
    random.shuffle(&mut items);
    items.truncate(random.usize(1..=items.len()));
    items
}

fn workload(random: &mut fastrand::Rng) -> Value {
    let container = |name: &str| {
        let mut container = json!({"name": name, "image": format!("{name}:{}", random.u8(1..3))});
        if random.bool() {
            let variables = ["A", "B", "C"]
                .map(|name| json!({"name": name, "value": random.u8(..2).to_string()}));
            container["env"] = some_of(random, variables.into()).into();
        }
        container
    };
    let containers = ["web", "log", "proxy"].map(container).into();
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {"replicas": random.u8(1..4), "template": {
            "metadata": {"labels": {"app": "web"}},
            "spec": {"containers": some_of(random, containers)},
        }},
    })
}

fn entries(random: &mut fastrand::Rng) -> Value {
    let pod = |spec: Value| json!({"patch": {"spec": {"template": {"spec": spec}}}});
    let all = vec![
        json!({"images": {"docker.io": "mirror.example"}}),
        json!({"patch": {"spec": {"replicas": 2}, "metadata": {"annotations": {"zone": "${member.name}"}}}}),
        pod(
            json!({"containers": [{"name": "web", "env": [{"name": "B", "value": "1"}, {"name": "D", "value": "x"}]}]}),
        ),
        pod(
            json!({"containers": [{"name": "agent", "image": "agent"}], "nodeSelector": {"pool": "a"}}),
        ),
        pod(
            json!({"containers": [{"name": "log", "$patch": "delete"}, {"name": "web", "args": ["-v"]}]}),
        ),
        json!({"jsonPatch": [{"op": "add", "path": "/spec/template/spec/containers/0/workingDir", "value": "/srv"}]}),
    ];
    some_of(random, all).into()
}

#[test]
fn a_copy_reads_back_as_written_after_any_writes() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let (entries, mut copy) = (entries(&mut random), None);
        let variant = variant(&entries);
        for _ in 0..3 {
            let object = workload(&mut random);
            let made = variant.to_member(object.clone(), copy.as_ref()).unwrap();
            assert_eq!(
                variant.from_member(made.clone()),
                object,
                "{entries}\n{made}"
            );
            assert_eq!(variant.to_member(object, Some(&made)).unwrap(), made);
            copy = Some(made);
        }
    }
}

#[test]
fn a_changed_copy_holds_what_a_new_one_would() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..500 {
        let entries = entries(&mut random);
        let (variant, [first, second]) =
            (variant(&entries), [(); 2].map(|()| workload(&mut random)));
        let copy = variant.to_member(first.clone(), None).unwrap();
        let changed = variant.to_member(second.clone(), Some(&copy)).unwrap();
        assert_eq!(
            changed,
            variant.to_member(second.clone(), None).unwrap(),
            "{entries}\n{first}\n{second}"
        );
    }
}

#[test]
fn lists_know_the_key_of_displaced_replicas() {
    let variant = variant(&json!([{"patch": {"spec": {"replicas": 9}}}]));
    let copy = variant
        .to_member(workload(&mut fastrand::Rng::with_seed(1)), None)
        .unwrap();
    assert!(
        copy["metadata"]["annotations"][displaced::REPLICAS].is_string(),
        "{copy}"
    );
}
