//! The embedded facts, through the cursor. `tests/oracle` compares them with real servers.

use serde_json::{Value, json};

use super::*;

impl Shape {
    /// Follows [`Shape::child`], stepping through lists: `["spec", "containers", "image"]`.
    fn at(&self, keys: &[&str]) -> Option<Shape> {
        keys.iter().try_fold(self.clone(), |shape, key| {
            shape.element().unwrap_or(shape).child(key)
        })
    }
}

fn shape(api_version: &str, kind: &str, path: &str) -> Shape {
    let keys: Vec<&str> = path.split_terminator('.').collect();
    let found = of(api_version, kind).and_then(|root| root.at(&keys));
    found.unwrap_or_else(|| panic!("{api_version} {kind} has no {path}"))
}

#[test]
fn a_removed_version_is_described() {
    let template = shape("apps/v1beta1", "Deployment", "spec.template.spec");
    let containers = template.field("containers").unwrap();
    assert_eq!(containers.merge_key(), Some("name"));
    assert!(containers.patch_merges());
    let port = template.at(&["containers", "livenessProbe", "httpGet", "port"]);
    assert_eq!(port.unwrap().form(), Form::Scalar(Scalar::IntOrString));
    assert!(of("apps/v1beta1", "DeleteOptions").is_some());
    assert!(of("example.com/v1", "Deployment").is_none());
}

#[test]
fn unknown_fields_are_worded_as_a_server_words_them() {
    let pod = json!({
        "metadata": {"labels": {"any": "key"}, "lables": {}},
        "spec": {"containers": [{"name": "a"}, {"Name": "b", "ports": [{"port": 1}]}]},
    });
    let found = shape("v1", "Pod", "").unknown_fields(&pod);
    let found: Vec<String> = found.iter().map(ToString::to_string).collect();
    let want = [
        "metadata.lables",
        "spec.containers[1].Name",
        "spec.containers[1].ports[0].port",
    ];
    assert_eq!(found, want);
}

#[test]
fn duplicate_keys_are_found_once_each() {
    let body = br#"{"a": 1, "b": [{}, {"c": 1, "\u0063": 2, "c": 3}], "a": {"a": null}}"#;
    let found: Vec<String> = duplicate_fields(body)
        .iter()
        .map(ToString::to_string)
        .collect();
    assert_eq!(found, ["b[1].c", "a"]);
}

#[test]
fn pruning_reports_what_had_a_meaning_and_leaves_the_unknown() {
    let cron_job = shape("batch/v1beta1", "CronJob", "");
    let pruned = |minor| {
        let template = json!({"spec": {"schedulingGates": [], "fromTheFuture": 1}});
        let mut object =
            json!({"spec": {"timeZone": "UTC", "jobTemplate": {"spec": {"template": template}}}});
        let dropped = cron_job.prune(&mut object, Release::new(1, minor));
        let pod = object["spec"]["jobTemplate"]["spec"]["template"]["spec"].take();
        let dropped = dropped
            .iter()
            .map(|it| json!([it.path.to_string(), it.value, it.gated]));
        json!([dropped.collect::<Value>(), pod])
    };
    let future = json!({"fromTheFuture": 1});
    assert_eq!(
        pruned(21),
        json!([[["spec.timeZone", "UTC", false]], future])
    );
    assert_eq!(
        pruned(24),
        json!([[["spec.timeZone", "UTC", true]], future])
    );
    assert_eq!(
        pruned(27),
        json!([[], {"schedulingGates": [], "fromTheFuture": 1}])
    );

    let config_map = shape("v1", "ConfigMap", "");
    assert!(config_map.lacks_fields(Release::new(1, 18)));
    assert!(!config_map.lacks_fields(Release::new(1, 19)));
}

#[test]
fn a_crd_schema_gives_a_shape() {
    let shape = Shape::from_crd(&json!({"type": "object", "properties": {
        "metadata": {"type": "object"},
        "spec": {"type": "object", "required": ["ports"], "properties": {
            "ports": {
                "type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["port"],
                "items": {"type": "object", "properties": {"port": {"x-kubernetes-int-or-string": true}}},
            },
            "limits": {"type": "object", "additionalProperties": {"type": "integer"}},
            "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        }},
    }}));
    let ports = shape.at(&["spec", "ports"]).unwrap();
    assert_eq!(ports.list_type(), ListType::Map(&["port".to_owned()]));
    assert!(ports.is_required());
    assert_eq!(
        shape.at(&["metadata", "finalizers"]).unwrap().list_type(),
        ListType::Set
    );

    let object = json!({
        "apiVersion": "a/v1", "kind": "A", "metadata": {"name": "a", "nom": "a"},
        "spec": {"ports": [{"port": 1, "host": 2}], "limits": {"any": 1}, "free": {"any": 1}},
    });
    let unknown: Vec<String> = shape
        .unknown_fields(&object)
        .iter()
        .map(ToString::to_string)
        .collect();
    assert_eq!(unknown, ["metadata.nom", "spec.ports[0].host"]);
    let mut known = object.clone();
    shape.remove_unknown_fields(&mut known);
    assert_eq!(known["metadata"], json!({"name": "a"}));
    assert_eq!(
        known["spec"],
        json!({"ports": [{"port": 1}], "limits": {"any": 1}, "free": {"any": 1}})
    );
    assert_eq!(
        Shape::from_crd(&Value::Null).unknown_fields(&json!({"spec": 1})),
        []
    );
}
