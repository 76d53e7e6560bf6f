//! What an old member lacks beyond fields, and the words of warnings and errors.

use super::*;

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[test]
fn a_namespace_that_is_written_has_its_name_as_a_label_and_a_selector_warns_of_the_others() {
    let old = Cluster::of(V1_17);
    let (created, applied) = (old.proxied.namespace("created"), unique("applied"));
    let path = |name: &str| format!("/api/v1/namespaces/{name}");
    let config = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": applied}});
    let reply = old.proxied.patch(
        &format!("{}?fieldManager=me", path(&applied)),
        APPLY,
        &config,
    );
    assert!(
        !reply.ok()["metadata"]["managedFields"]
            .to_string()
            .contains(NAME_LABEL)
    );
    let patched = namespace(&[member(V1_17)], "patched");
    old.proxied
        .patch(
            &path(&patched),
            MERGE,
            &json!({"metadata": {"labels": {"a": "b"}}}),
        )
        .ok();
    old.proxied
        .patch(
            &path(&created),
            MERGE,
            &json!({"metadata": {"labels": null}}),
        )
        .ok();
    for name in [created, applied, patched] {
        assert_eq!(
            old.direct.get(&path(&name)).ok()["metadata"]["labels"][NAME_LABEL],
            name
        );
    }

    let peer = json!({"namespaceSelector": {"matchLabels": {NAME_LABEL: "kube-system"}}});
    let policy = object(
        V1,
        "NetworkPolicy",
        "web",
        json!({"podSelector": {}, "ingress": [{"from": [peer]}]}),
    );
    assert_warns(
        &old.create("networkpolicies", &policy),
        &["v1-17", NAME_LABEL, "misses"],
    );
    assert_eq!(
        Cluster::of(V1_21)
            .create("networkpolicies", &policy)
            .warnings(),
        [""; 0]
    );
}

#[test]
fn rules_that_name_only_versions_which_the_member_lacks_are_warned_about() {
    let admission = "admissionregistration.k8s.io/v1";
    let rule = |group: &str, version: &str| json!({"apiGroups": [group], "apiVersions": [version], "resources": ["ingresses"], "operations": ["CREATE"]});
    let (v1, beta) = (
        rule("networking.k8s.io", "v1"),
        rule("extensions", "v1beta1"),
    );
    let dry_run = |cluster: &Cluster, plural: &str, object: Value| {
        let reply = cluster
            .proxied
            .post(&format!("/apis/{admission}/{plural}?dryRun=All"), &object);
        reply.ok();
        reply
    };
    let (old, new) = (Cluster::of(V1_17), Cluster::of(V1_34));
    let hook = |rules: Value| {
        let hook = json!({"name": "a.example.com", "clientConfig": {"url": "https://127.0.0.1:1"}, "sideEffects": "None", "admissionReviewVersions": ["v1"], "rules": rules});
        dry_run(
            &old,
            "validatingwebhookconfigurations",
            json!({"metadata": {"name": unique("hook")}, "webhooks": [hook]}),
        )
    };
    assert_warns(
        &hook(json!([v1])),
        &["v1-17", "ingresses in networking.k8s.io/v1beta1"],
    );
    for rules in [json!([v1, beta]), json!([rule("networking.k8s.io", "*")])] {
        assert_eq!(hook(rules).warnings(), [""; 0]);
    }
    let spec = json!({"matchConstraints": {"resourceRules": [beta]}, "validations": [{"expression": "false"}]});
    let policy = object(
        admission,
        "ValidatingAdmissionPolicy",
        &unique("policy"),
        spec,
    );
    assert_warns(
        &dry_run(&new, "validatingadmissionpolicies", policy),
        &["v1-34", "ingresses in networking.k8s.io/v1"],
    );
}

#[test]
fn a_version_that_the_member_serves_has_only_the_members_deprecation_warning() {
    for (release, count) in [(V1_17, 0), (V1_21, 1)] {
        let cluster = Cluster::of(release);
        let [proxied, direct] = [&cluster.proxied, &cluster.direct]
            .map(|api| api.get(&cluster.at(BETA, "ingresses")).warnings());
        assert_eq!((proxied.len(), proxied), (count, direct));
    }
}

#[test]
fn no_error_quotes_the_data_of_a_secret() {
    const DATA: &str = "aHVudGVyMg==";
    for release in [V1_17, V1_34] {
        let cluster = Cluster::of(release);
        let secret =
            json!({"apiVersion": "v1", "metadata": {"name": "keys"}, "data": {"key": DATA}});
        cluster.create("secrets", &secret).ok();
        let path = cluster.at("v1", "secrets/keys");
        let labels = json!({"metadata": {"labels": "invalid"}});
        assert_says(&cluster.direct.patch(&path, MERGE, &labels).text(), &[DATA]);
        for (kind, patch) in [
            (MERGE, labels.clone()),
            (STRATEGIC, labels),
            (MERGE, json!({"data": {"l": 7}})),
            (MERGE, json!({"unknown": 7})),
            (
                JSON_PATCH,
                json!([{"op": "add", "path": "/type", "value": 7}]),
            ),
        ] {
            let reply =
                cluster
                    .proxied
                    .patch(&format!("{path}?fieldValidation=Strict"), kind, &patch);
            assert!(
                reply.code >= 400 && !reply.text().contains(&DATA[..6]),
                "{reply:?}"
            );
        }
    }
}
