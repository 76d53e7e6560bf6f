use serde_json::json;

use super::*;

fn seed(copies: &[&Value]) -> Value {
    let kind = copies[0]["kind"].as_str().unwrap();
    MemberFields::of(kind, copies[0], copies, &[]).seed(copies[0])
}

/// Adds an entry to `managedFields`. The name `fleet` stands for the object's creator.
fn written(mut object: Value, manager: &str, operation: &str, mut fields: Value) -> Value {
    if matches!(manager, "fleet" | "before-first-apply") {
        fields["f:metadata"] = json!({"f:labels": {"f:kubemeld.io/managed": {}}});
    }
    let entries = object["metadata"]["managedFields"].as_array();
    let mut entries = entries.cloned().unwrap_or_default();
    entries.push(json!({"manager": manager, "operation": operation, "fieldsV1": fields}));
    object["metadata"]["managedFields"] = entries.into();
    object
}

fn applied(mut object: Value, manifest: Value) -> Value {
    object::set_annotation(&mut object, LAST_APPLIED, manifest.to_string());
    object
}

fn service(address: &str, node_ports: [u16; 2]) -> Value {
    let ports = json!([
        {"port": 80, "nodePort": node_ports[0]},
        {"port": 443, "nodePort": node_ports[1]},
    ]);
    let spec = json!({"clusterIP": address, "ports": ports});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"uid": "u"}, "spec": spec, "status": {}})
}

#[test]
fn a_new_copy_of_a_service_gets_only_what_a_client_chose() {
    let (home, other) = (service("10.0.0.1", [1, 2]), service("10.1.0.1", [1, 3]));
    let moved = service("10.1.0.1", [4, 5]);
    let first_port =
        json!({"f:spec": {"f:ports": {r#"k:{"port":80,"protocol":"TCP"}"#: {"f:nodePort": {}}}}});
    let mut everything = first_port.clone();
    everything["f:spec"]["f:clusterIP"] = json!({});
    let manifest = json!({"spec": {"ports": [{"port": 80, "nodePort": 1}, {"port": 443}]}});
    let by = |manager, operation, fields: &Value| {
        written(home.clone(), manager, operation, fields.clone())
    };

    let none = json!({"ports": [{"port": 80}, {"port": 443}]});
    let chosen = manifest["spec"].clone();
    let mut headless = none.clone();
    headless["clusterIP"] = "None".into();
    let cases = [
        (vec![home.clone()], &none),
        (vec![home.clone(), other.clone()], &chosen),
        (vec![service("None", [1, 2])], &headless),
        (vec![by("before-first-apply", "Update", &everything)], &none),
        (vec![by("fleet", "Update", &first_port)], &chosen),
        (vec![by("kubectl-patch", "Update", &first_port)], &chosen),
        (vec![by("fleet", "Update", &json!({})), other], &none),
        (
            vec![by("fleet", "Apply", &first_port), moved.clone()],
            &chosen,
        ),
        (
            vec![applied(home.clone(), manifest), moved.clone()],
            &chosen,
        ),
        (vec![applied(home.clone(), home.clone()), moved], &none),
    ];
    for (at, (copies, spec)) in cases.iter().enumerate() {
        let seed = seed(&copies.iter().collect::<Vec<_>>());
        assert_eq!(seed["spec"], **spec, "case {at}");
        assert!(seed["metadata"].get("uid").is_none() && seed.get("status").is_none());
    }
}

#[test]
fn an_applied_value_stays_unless_it_is_the_homes_own() {
    let copies = [&service("10.0.0.1", [1, 2]), &service("10.1.0.1", [3, 4])];
    let mut applied = service("10.0.0.1", [30080, 2]);
    MemberFields::of("Service", copies[0], &copies, &[]).strip_echoed(&copies, &mut applied);
    assert_eq!(
        applied["spec"],
        json!({"ports": [{"port": 80, "nodePort": 30080}, {"port": 443}]})
    );
}

#[test]
fn a_ca_bundle_travels_only_if_it_came_with_the_manifest() {
    let api = |bundle: &str| json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {}, "spec": {"caBundle": bundle}});
    let by = |manager| {
        let created = written(api("QQ=="), "fleet", "Update", json!({}));
        written(
            created,
            manager,
            "Update",
            json!({"f:spec": {"f:caBundle": {}}}),
        )
    };
    let mut asking = api("QQ==");
    object::set_annotation(&mut asking, "cert-manager.io/inject-ca-from", "a/b");
    let cases = [
        (vec![api("QQ==")], true),
        (vec![api("QQ=="), api("QQ==")], true),
        (vec![api("QQ=="), api("Qg==")], false),
        (vec![asking], false),
        (vec![by("fleet")], true),
        (vec![by("cainjector"), api("QQ==")], false),
        (vec![by("kubectl-patch")], false),
        (vec![applied(api("QQ=="), api("Cg=="))], false),
        (vec![applied(api("QQ=="), api("QQ==")), api("Qg==")], true),
    ];
    for (at, (copies, travels)) in cases.iter().enumerate() {
        let seed = seed(&copies.iter().collect::<Vec<_>>());
        assert_eq!(
            seed["spec"].get("caBundle").is_some(),
            *travels,
            "case {at}"
        );
    }
}

fn database(endpoint: &str) -> Value {
    let spec = json!({"size": 1, "endpoint": endpoint, "nodes": [{"name": "a", "id": endpoint}]});
    json!({"apiVersion": "example.com/v1", "kind": "Database", "metadata": {}, "spec": spec})
}

#[test]
fn what_only_a_controller_wrote_is_the_members_in_any_kind() {
    let endpoint = json!({"f:spec": {"f:endpoint": {}}});
    let by = |manager| written(database("east"), manager, "Update", endpoint.clone());
    let owned = written(database("west"), "fleet", "Update", endpoint.clone());
    let cases = [
        (vec![by("database-operator")], false),
        (vec![database("west"), by("manager")], false),
        (vec![by("database-operator"), database("east")], true),
        (vec![by("database-operator"), owned], true),
        (vec![applied(by("database-operator"), database("x"))], true),
        (vec![by("kubectl-edit"), database("west")], true),
        (vec![by("argocd-controller"), database("west")], true),
        (vec![by("before-first-apply"), database("west")], true),
    ];
    for (at, (copies, travels)) in cases.iter().enumerate() {
        let seed = seed(&copies.iter().collect::<Vec<_>>());
        assert_eq!(
            seed["spec"].get("endpoint").is_some(),
            *travels,
            "case {at}"
        );
        assert_eq!(seed["spec"]["size"], 1);
    }
}

#[test]
fn the_config_names_further_fields_but_not_an_objects_identity() {
    let paths = [".spec.endpoint".to_owned(), "spec.nodes[*].id".to_owned()];
    let copy = database("east");
    let spec = |group, kind| {
        let rules = [MemberFieldRule::new(group, kind, &paths).unwrap()];
        MemberFields::of("Database", &copy, &[&copy, &copy], &rules).seed(&copy)["spec"].take()
    };
    let without = json!({"size": 1, "nodes": [{"name": "a"}]});
    assert_eq!(spec(None, "Database"), without);
    assert_eq!(spec(Some("example.com"), "Database"), without);
    assert_eq!(spec(Some(""), "Database"), copy["spec"]);
    assert_eq!(spec(None, "Cache"), copy["spec"]);

    for path in [
        "spec[0]",
        "kind",
        "*",
        "metadata.name",
        "metadata.labels.*",
        "metadata.labels['kubemeld.io/managed']",
    ] {
        let error = MemberFieldRule::new(None, "Database", &[path.to_owned()]).unwrap_err();
        assert!(error.contains(path), "{error}");
    }
}

#[test]
fn a_pods_node_and_token_and_a_members_finalizer_stay_behind() {
    let names = json!([{"name": "api-token-cache"}, {"name": "kube-api-access-x7k2p"}]);
    let spec = json!({"nodeName": "n", "volumes": names, "containers": [{"name": "a", "volumeMounts": names}]});
    let metadata = json!({"finalizers": ["example.com/members", "example.com/ours"]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    let ours = json!({"finalizers": ["example.com/ours"]});
    let seed = seed(&[&applied(pod, json!({"metadata": ours}))]);
    let own = json!([names[0]]);
    assert_eq!(
        seed["spec"],
        json!({"volumes": own, "containers": [{"name": "a", "volumeMounts": own}]})
    );
    assert_eq!(seed["metadata"]["finalizers"], ours["finalizers"]);
}

#[test]
fn every_path_of_the_table_can_be_read() {
    let source = include_str!("table.rs");
    let quoted = source.split('"').skip(1).step_by(2);
    let paths: Vec<_> = quoted
        .filter(|text| text.starts_with("spec.") || text.contains('['))
        .collect();
    assert!(paths.len() > 30);
    for path in paths {
        assert!(place::parse(path).is_ok(), "{path}");
    }
}
