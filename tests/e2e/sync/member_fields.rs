//! What a member's server or controllers wrote is not drift, is kept by `sync`, and is not copied.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{commands, findings};
use crate::support::*;

#[test]
fn each_member_keeps_its_own_ca_bundle() {
    let [old, middle, new] = members([V1_17, V1_25, V1_34]);
    let proxy = Proxy::start(&[old, middle, new], &[]);
    let name = unique("bundle");
    let resource = "validatingwebhookconfigurations";
    let path = format!("/apis/admissionregistration.k8s.io/v1/{resource}/{name}");
    let _webhooks = proxy.fleet().delete_on_drop(&path);
    let webhook = |name: &str, bundle: &str| {
        let client =
            json!({"url": "https://127.0.0.1:1", "caBundle": BASE64_STANDARD.encode(bundle)});
        json!({"name": name, "clientConfig": client, "sideEffects": "None", "admissionReviewVersions": ["v1"]})
    };
    let manifest = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": name, "labels": {"test": name}},
        "webhooks": [webhook("injected.example.com", "\n"), webhook("given.example.com", "given")],
    });
    proxy.kubectl(V1_34).stdin(manifest).ok("apply -f -");
    let set = |member: &Member, manager: &str, field: &str, value: Value| {
        let patch = json!([{"op": "add", "path": format!("/webhooks/{field}"), "value": value}]);
        let path = format!("{path}?fieldManager={manager}");
        member.api().patch(&path, JSON_PATCH, &patch).ok();
    };
    let bundle = |text: &str| json!(BASE64_STANDARD.encode(text));
    for member in [old, middle, new] {
        set(
            member,
            "cainjector",
            "0/clientConfig/caBundle",
            bundle(member.name()),
        );
    }
    let (commands, diff) = (commands(&proxy), format!("diff -l test={name}"));
    commands.ok(&diff);

    set(middle, "kubectl-edit", "0/timeoutSeconds", json!(3));
    set(
        middle,
        "kubectl-edit",
        "1/clientConfig/caBundle",
        bundle("edited"),
    );
    new.api().delete(&path).ok();
    assert_eq!(
        findings(&commands, &diff),
        [
            format!("update {resource}/{name} on v1-25"),
            format!("create {resource}/{name} on v1-34")
        ]
    );
    commands.ok(&format!("sync --yes --from v1-17 -l test={name}"));
    for (member, own) in [
        (old, bundle("v1-17")),
        (middle, bundle("v1-25")),
        (new, Value::Null),
    ] {
        let webhooks = &member.api().get(&path).ok()["webhooks"];
        assert_eq!(webhooks[0]["clientConfig"]["caBundle"], own);
        assert_eq!(webhooks[0]["timeoutSeconds"], 10);
        assert_eq!(webhooks[1]["clientConfig"]["caBundle"], bundle("given"));
    }
    commands.ok(&diff);
}

#[test]
fn what_a_controller_adds_to_any_kind_is_the_members_own() {
    let [old, new] = members([V1_17, V1_34]);
    let proxy = Proxy::start(&[old, new], &[]);
    let namespace = proxy.fleet().namespace("filled");
    let secrets = format!("/api/v1/namespaces/{namespace}/secrets");
    let path = format!("{secrets}/serving");
    let secret = json!({"metadata": {"name": "serving"}});
    proxy.fleet().post(&secrets, &secret).ok();
    let fill = |member: &Member, manager: &str, key: &str| {
        let patch = json!({"stringData": {key: member.name()}});
        let path = format!("{path}?fieldManager={manager}");
        member.api().patch(&path, MERGE, &patch).ok()["data"].take()
    };
    let (commands, diff) = (commands(&proxy), format!("diff -n {namespace}"));
    let own = fill(new, "certificate-controller", "tls.key");
    commands.ok(&diff);
    let olds = fill(old, "certificate-controller", "tls.key");
    commands.ok(&diff);

    fill(new, "kubectl-edit", "added");
    assert_eq!(
        findings(&commands, &diff),
        ["update secrets/serving on v1-34"]
    );
    commands.ok(&format!("sync --yes --from v1-17 -n {namespace}"));
    assert_eq!(new.api().get(&path).ok()["data"], own);
    assert_eq!(old.api().get(&path).ok()["data"], olds);

    old.api().delete(&path).ok();
    commands.ok(&format!("sync --yes --from v1-34 -n {namespace}"));
    assert_eq!(old.api().get(&path).ok()["data"], Value::Null);
}

#[test]
fn the_config_names_member_fields_where_no_manager_is_recorded() {
    let [oldest, old] = members([V1_15, V1_17]);
    let config = "apiVersion: kubemeld.io/v1
members: [{name: v1-15, context: v1-15}, {name: v1-17, context: v1-17}]
memberFields: [{kind: ConfigMap, paths: [.data.region]}]";
    let proxy = Proxy::with_config(&[oldest, old], config, &[]);
    let namespace = proxy.fleet().namespace("configured");
    let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
    let path = format!("{maps}/place");
    let map = json!({"metadata": {"name": "place"}, "data": {"text": "same"}});
    proxy.fleet().post(&maps, &map).ok();
    for member in [oldest, old] {
        let region = json!({"data": {"region": member.name()}});
        member.api().patch(&path, MERGE, &region).ok();
    }
    commands(&proxy).ok(&format!("diff -n {namespace}"));
    old.api().delete(&path).ok();
    commands(&proxy).ok(&format!("sync --yes --from v1-15 -n {namespace}"));
    assert_eq!(old.api().get(&path).ok()["data"], map["data"]);
}
