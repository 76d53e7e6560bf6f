//! A real server and `patch` apply the same patches, and must end with the same object or code.

use fastrand::Rng;
use http::Method;
use serde_json::{Map, Value, json};
use xtask::lab::release::V1_34;

use crate::api::ApiError;
use crate::api::media::Format;
use crate::patch::{apply, diff};
use crate::server::Oracle;

const NAMES: [&str; 7] = ["a", "b", "c", "d", "e", "f", "g"];

struct Bench {
    oracle: Oracle,
    path: String,
    object: Value,
}

impl Bench {
    fn new() -> Self {
        let oracle = Oracle::new(V1_34);
        let present = ["d", "a", "e", "b"];
        let container = |name| json!({"name": name, "image": "i", "args": ["x", "y"], "env": present.map(variable)});
        let collection = oracle.path("apps/v1", "deployments");
        let object = oracle.create(&collection, &json!({
            "metadata": {"name": "web", "labels": {"a": "1", "b": "2", "x/y": "3"}, "finalizers": present.map(finalizer)},
            "spec": {"selector": {"matchLabels": {"app": "web"}}, "template": {
                "metadata": {"labels": {"app": "web"}},
                "spec": {
                    "containers": present.map(container),
                    "volumes": present.map(|name| json!({"name": name, "emptyDir": {}})),
                    "tolerations": [{"key": "a", "operator": "Exists"}],
                    "securityContext": {"runAsUser": 1, "runAsGroup": 2},
                },
            }},
        }));
        let path = format!("{collection}/web?dryRun=All&fieldValidation=Ignore");
        Self {
            oracle,
            path,
            object,
        }
    }

    /// Our result is put to the server too, for it to default and validate. Returns the code.
    fn compare(&self, format: Format, patch: &Value) -> u16 {
        let (code, mut theirs) = self.oracle.json(Method::PATCH, &self.path, format, patch);
        let mut ours = self.object.clone();
        let shape = crate::schema::of("apps/v1", "Deployment");
        let (our_code, mut ours) = match apply(format, &mut ours, patch, shape.as_ref()) {
            Ok(()) => {
                assert_eq!(shape.unwrap().unknown_fields(&ours), [], "{patch}");
                self.oracle
                    .json(Method::PUT, &self.path, Format::Json, &ours)
            }
            Err(error) => (
                ApiError::from(error.clone()).code().as_u16(),
                json!({"message": error.to_string()}),
            ),
        };
        assert_eq!(
            our_code, code,
            "{patch}\nours: {}\ntheirs: {}",
            ours["message"], theirs["message"]
        );
        if code == 200 {
            for object in [&mut ours, &mut theirs] {
                object["metadata"]["managedFields"].take();
            }
            assert!(
                ours == theirs,
                "{patch}\nours: {}\ntheirs: {}",
                diff(&theirs, &ours),
                diff(&ours, &theirs)
            );
        }
        code
    }
}

fn variable(name: &str) -> Value {
    json!({"name": name, "value": "old"})
}

fn finalizer(name: &str) -> Value {
    format!("example.com/{name}").into()
}

fn some_names(random: &mut Rng) -> Vec<&'static str> {
    let mut names = NAMES.to_vec();
    random.shuffle(&mut names);
    names.split_off(random.usize(1..NAMES.len()))
}

/// Adds a change of the list `key`, whose elements merge by name, and perhaps its order.
fn keyed_list(
    random: &mut Rng,
    patch: &mut Map<String, Value>,
    key: &str,
    element: fn(&mut Rng, &str) -> Value,
) {
    let (mut changes, mut order) = (Vec::new(), Vec::new());
    for name in some_names(random) {
        let choice = random.u8(..4);
        match choice {
            0 => changes.push(json!({"name": name, "$patch": "delete"})),
            1 => {}
            _ => changes.push(element(random, name)),
        }
        order.extend((choice != 0).then(|| json!({"name": name})));
    }
    match random.u8(..40) {
        0 => changes.push(json!({"$patch": "merge"})),
        1 => changes.push(json!({"value": "nameless"})),
        2 => order.reverse(),
        3..6 => changes.insert(0, json!({"$patch": "replace"})),
        _ => {}
    }
    if random.bool() {
        patch.insert(format!("$setElementOrder/{key}"), order.into());
    }
    if random.u8(..8) != 0 {
        patch.insert(key.to_owned(), changes.into());
    }
}

fn container(random: &mut Rng, name: &str) -> Value {
    let mut patch = Map::from_iter([("name".into(), name.into()), ("image".into(), "new".into())]);
    match random.u8(..4) {
        0 => drop(patch.insert("args".into(), json!(random.bool().then_some(["z"])))),
        // In a new container, a server would keep the directives as empty elements.
        1 | 2 if "abde".contains(name) => keyed_list(
            random,
            &mut patch,
            "env",
            |_, name| json!({"name": name, "value": "new"}),
        ),
        _ => {}
    }
    patch.into()
}

fn volume(_: &mut Rng, name: &str) -> Value {
    json!({"name": name, "$retainKeys": ["name", "hostPath"], "hostPath": {"path": "/"}})
}

fn strategic_patch(random: &mut Rng) -> Value {
    let (mut metadata, mut pod) = (Map::new(), Map::new());
    match random.u8(..4) {
        0 => {
            let names = some_names(random);
            let set: Value = names
                .iter()
                .filter(|_| random.bool())
                .map(|name| finalizer(name))
                .collect();
            metadata.insert("finalizers".into(), set);
            if random.bool() {
                metadata.insert(
                    "$setElementOrder/finalizers".into(),
                    names.into_iter().map(finalizer).collect(),
                );
            }
        }
        1 => keyed_list(random, &mut pod, "volumes", volume),
        _ => keyed_list(random, &mut pod, "containers", container),
    }
    json!({"metadata": metadata, "spec": {"template": {"spec": pod}}})
}

#[test]
fn seeded_strategic_merge_patches() {
    let bench = Bench::new();
    let codes = (0..200).map(|seed| {
        bench.compare(
            Format::StrategicPatch,
            &strategic_patch(&mut Rng::with_seed(seed)),
        )
    });
    let applied = codes.filter(|&code| code == 200).count();
    assert!((150..200).contains(&applied), "{applied} were applied");
}

#[test]
fn corners_of_strategic_merge_patches() {
    let bench = Bench::new();
    let pod = |spec: Value| json!({"spec": {"template": {"spec": spec}}});
    let finalizers = |names: &[&str]| names.iter().map(|name| finalizer(name)).collect::<Value>();
    let cases = [
        (
            200,
            json!({"metadata": {"labels": {"a": null, "z": null, "c": "3"}}}),
        ),
        (
            200,
            json!({"metadata": {"labels": {"$patch": "replace", "c": "3"}}}),
        ),
        (200, json!({"metadata": {"labels": {"$patch": "delete"}}})),
        (500, json!({"metadata": {"labels": {"$patch": "merge"}}})),
        (
            200,
            json!({"metadata": {"annotations": {"a": "1", "b": null}}}),
        ),
        (
            200,
            json!({"metadata": {"annotations": {"$patch": "replace", "a": "1"}}}),
        ),
        (
            200,
            json!({"metadata": {"$deleteFromPrimitiveList/finalizers": finalizers(&["a", "g"])}}),
        ),
        (
            200,
            json!({"metadata": {
                "$deleteFromPrimitiveList/finalizers": finalizers(&["a"]),
                "$setElementOrder/finalizers": finalizers(&["b", "c", "d"]), "finalizers": finalizers(&["c"]),
            }}),
        ),
        (
            200,
            json!({"metadata": {"$deleteFromPrimitiveList/finalizers": null}}),
        ),
        (
            400,
            json!({"metadata": {"$deleteFromPrimitiveListfinalizers": []}}),
        ),
        (400, json!({"metadata": {"$setElementOrder": []}})),
        (
            500,
            json!({"metadata": {"$setElementOrder/finalizers": "a"}}),
        ),
        (500, json!({"metadata": {"finalizers": [1]}})),
        (200, json!({"metadata": {"finalizers": []}})),
        (
            200,
            json!({"spec": {"strategy": {"$retainKeys": ["type"], "type": "Recreate"}}}),
        ),
        (422, json!({"spec": {"strategy": {"type": "Recreate"}}})),
        (
            400,
            json!({"spec": {"strategy": {"$retainKeys": ["rollingUpdate"], "type": "Recreate"}}}),
        ),
        (400, json!({"spec": {"strategy": {"$retainKeys": "type"}}})),
        (
            200,
            pod(json!({"tolerations": [{"key": "b", "operator": "Exists"}]})),
        ),
        (
            200,
            pod(json!({"securityContext": {"$patch": "replace", "fsGroup": 3}})),
        ),
        (
            200,
            pod(
                json!({"initContainers": [{"name": "x", "$patch": "delete"}, {"name": "y", "image": "i"}]}),
            ),
        ),
        (
            200,
            pod(json!({"$setElementOrder/initContainers": [{"name": "x"}]})),
        ),
        (
            200,
            pod(json!({"containers": [{"name": "a", "$deleteFromPrimitiveList/args": ["x"]}]})),
        ),
        (
            200,
            pod(json!({"containers": [{"name": "z", "image": "i"}, {"name": "z", "args": ["x"]}]})),
        ),
        (500, pod(json!({"containers": [{"$patch": "delete"}]}))),
        (400, json!([])),
    ];
    for (code, patch) in cases {
        assert_eq!(
            bench.compare(Format::StrategicPatch, &patch),
            code,
            "{patch}"
        );
    }
}

#[test]
fn corners_of_json_and_merge_patches() {
    let bench = Bench::new();
    let one = |op: &str, path: &str, value: Value| json!([{"op": op, "path": format!("/metadata/{path}"), "value": value}]);
    let from = |op: &str, from: &str, path: &str| json!([{"op": op, "from": format!("/metadata/{from}"), "path": format!("/metadata/{path}")}]);
    let doubling =
        vec![json!({"op": "copy", "from": "/spec", "path": "/spec/template/spec/volumes/-"}); 30];
    let cases = [
        (200, one("add", "finalizers/-", finalizer("z"))),
        (200, one("add", "finalizers/4", finalizer("z"))),
        (422, one("add", "finalizers/5", finalizer("z"))),
        (200, one("add", "finalizers/-2", finalizer("z"))),
        (422, one("add", "annotations/a", json!("1"))),
        (200, one("replace", "labels/missing", json!("1"))),
        (200, one("replace", "finalizers/1", finalizer("z"))),
        (422, one("replace", "finalizers/4", finalizer("z"))),
        (200, one("remove", "labels/x~1y", json!(null))),
        (422, one("remove", "labels/missing", json!(null))),
        (200, one("remove", "finalizers/-1", json!(null))),
        (422, one("remove", "finalizers/-", json!(null))),
        (200, one("test", "labels/a", json!("1"))),
        (422, one("test", "labels/a", json!(1))),
        (200, one("test", "annotations", json!(null))),
        (422, one("test", "annotations/a", json!(null))),
        (422, one("increment", "generation", json!(1))),
        (200, from("move", "finalizers/0", "finalizers/2")),
        (200, from("copy", "labels", "annotations")),
        (422, from("move", "labels/missing", "labels/c")),
        (422, from("move", "labels", "labels/c")),
        (422, doubling.into()),
        (
            413,
            vec![json!({"op": "test", "path": "/kind", "value": "Deployment"}); 10_001].into(),
        ),
        (200, json!([])),
        (400, json!({})),
        (400, json!([1])),
    ];
    for (index, (code, patch)) in cases.iter().enumerate() {
        assert_eq!(
            bench.compare(Format::JsonPatch, patch),
            *code,
            "case {index}"
        );
    }
    let merge = json!({"metadata": {"labels": {"a": null}, "annotations": {"a": "1", "b": null}, "finalizers": []}});
    assert_eq!(bench.compare(Format::MergePatch, &merge), 200);
    assert_eq!(bench.compare(Format::MergePatch, &json!([])), 422);
}
