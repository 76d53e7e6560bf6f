//! The setting `marks`, and its default for clients that compare all metadata.

use super::*;

const TERRAFORM: &str = "HashiCorp/1.0 Terraform/1.10.6";

fn terraform<'a>(api: &'a Api, method: &str, path: &str) -> Request<'a> {
    api.request(method, path).header("User-Agent", TERRAFORM)
}

fn written(name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "annotations": {"kubemeld.io/placement": "v1-17,v1-34"}},
        "data": {"note": "kubemeld.io/mark"},
    })
}

#[track_caller]
fn assert_as_written(object: &Value) {
    let metadata = &object["metadata"];
    assert_eq!(
        metadata["annotations"],
        written("")["metadata"]["annotations"],
        "{object}"
    );
    assert_eq!(metadata.get("labels"), None, "{object}");
    assert!(!metadata.to_string().contains("kubemeld.io/ma"), "{object}");
}

#[test]
fn terraform_sees_only_the_keys_that_it_wrote_in_every_scope_and_form() {
    let [old, new] = members([V1_17, V1_34]);
    let proxy = Proxy::start(&[old, new], &[]);
    let (fleet, maps) = (
        proxy.fleet(),
        config_maps(&proxy.fleet().namespace("hidden")),
    );
    let selected = format!("{maps}?labelSelector=kubemeld.io/managed");
    assert_as_written(
        &terraform(&fleet, "POST", &maps)
            .json(&written("a"))
            .send()
            .ok(),
    );
    fleet.post(&maps, &written("b")).ok();

    for api in [fleet, proxy.cluster(old), proxy.cluster(new)] {
        let one = format!("{maps}/a");
        assert_eq!(
            api.get(&one).ok()["metadata"]["labels"]["kubemeld.io/managed"],
            "true"
        );
        let get = |path: &str, accept: &str| terraform(&api, "GET", path).accept(accept);
        let object = get(&one, "application/vnd.kubernetes.protobuf, */*")
            .send()
            .ok();
        assert_as_written(&object);
        assert_eq!(object["data"], written("a")["data"]);

        let list = get(&selected, "application/json")
            .header("Accept-Encoding", "gzip")
            .send();
        assert_eq!(list.names(), ["a", "b"]);
        assert_eq!(list.ok()["kind"], "ConfigMapList");
        list.items().iter().for_each(assert_as_written);
        for path in [&selected, &one] {
            assert_as_written(&get(path, TABLE).send().ok()["rows"][0]["object"]);
        }
        let watch = format!("{selected}&watch=1");
        assert_as_written(&get(&watch, "application/json").stream().event()["object"]);
        assert_as_written(&get(&watch, TABLE).stream().event()["object"]["rows"][0]["object"]);
    }
}

#[test]
fn a_client_that_never_saw_the_marks_does_not_remove_them() {
    let [old, new] = members([V1_17, V1_34]);
    let proxy = Proxy::start(&[old, new], &[]);
    let maps = config_maps(&proxy.fleet().namespace("kept"));
    let team = json!({"team": "shop"});
    let whole_maps = |op: &str| {
        json!([
            {"op": op, "path": "/metadata/labels", "value": team},
            {"op": op, "path": "/metadata/annotations", "value": team},
        ])
    };
    let replacing = json!({"team": "shop", "$patch": "replace"});
    let writes = [
        (
            "PUT",
            "application/json",
            json!({"metadata": {"name": "NAME", "labels": team}}),
            &team,
        ),
        ("PATCH", JSON_PATCH, whole_maps("add"), &team),
        ("PATCH", JSON_PATCH, whole_maps("remove"), &Value::Null),
        (
            "PATCH",
            MERGE,
            json!({"metadata": {"labels": null, "annotations": null}}),
            &Value::Null,
        ),
        (
            "PATCH",
            STRATEGIC,
            json!({"metadata": {"labels": replacing, "annotations": replacing}}),
            &team,
        ),
    ];
    for api in [proxy.cluster(new), proxy.fleet()] {
        for (method, format, body, want) in &writes {
            let (name, labels) = (unique("map"), json!({"old": "x"}));
            let path = format!("{maps}/{name}");
            proxy
                .fleet()
                .post(
                    &maps,
                    &json!({"metadata": {"name": name, "labels": labels}}),
                )
                .ok();
            let marks = |member: &Member| {
                let metadata = member.api().get(&path).ok()["metadata"].take();
                [
                    &metadata["labels"]["kubemeld.io/managed"],
                    &metadata["annotations"]["kubemeld.io/mark"],
                ]
                .map(Value::clone)
            };
            let before = [old, new].map(marks);
            assert_eq!(before[1][0], "true");

            let write = terraform(&api, method, &path)
                .body(format, body.to_string().replace("NAME", &name));
            assert_eq!(write.send().ok()["metadata"]["labels"], **want, "{body}");
            assert_eq!(
                [old, new].map(marks),
                before,
                "{body} at {}",
                api.access().name
            );
        }
    }
}

#[test]
fn the_setting_of_a_scope_outweighs_the_client() {
    let [old, new] = members([V1_17, V1_34]);
    let config = "apiVersion: kubemeld.io/v1\nmarks: hidden\nmembers: [{name: v1-17}, {name: v1-34, marks: shown}]";
    let proxy = Proxy::with_config(&[old, new], config, &[]);
    let maps = config_maps(&proxy.fleet().namespace("setting"));
    assert_as_written(&proxy.fleet().post(&maps, &written("a")).ok());
    assert_as_written(&proxy.cluster(old).get(&format!("{maps}/a")).ok());
    let shown = terraform(&proxy.cluster(new), "GET", &format!("{maps}/a"))
        .send()
        .ok();
    assert_eq!(shown["metadata"]["labels"]["kubemeld.io/managed"], "true");
}
