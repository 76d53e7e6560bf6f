//! A write that any member would refuse changes none, and the error says which member and why.

use super::*;

/// Lets `alice` do only this to the namespace's ConfigMaps.
pub(super) fn allow(member: &Api, namespace: &str, verbs: &[&str]) {
    let rbac = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}");
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs}]);
    member
        .post(
            &format!("{rbac}/roles"),
            &json!({"metadata": {"name": "a"}, "rules": rules}),
        )
        .ok();
    let binding = json!({
        "metadata": {"name": "a"},
        "roleRef": {"kind": "Role", "name": "a"},
        "subjects": [{"kind": "User", "name": "alice"}],
    });
    member.post(&format!("{rbac}/rolebindings"), &binding).ok();
}

#[test]
fn what_one_member_forbids_is_done_on_none() {
    let pair = Pair::start();
    let (all, path) = (pair.path("configmaps"), pair.create("a", json!({"k": "0"})));
    // A write reaches the home first and a delete reaches it last.
    allow(
        &pair.east,
        &pair.namespace,
        &["get", "list", "create", "patch"],
    );
    allow(
        &pair.west,
        &pair.namespace,
        &["get", "list", "delete", "update"],
    );
    let [old, new] = members([V1_17, V1_34]).map(|member| member.user("alice").unwrap());
    for alice in [&old, &new] {
        eventually("the role to hold", || alice.api().get(&path).code == 200);
    }
    let proxy = Proxy::start(&[old.named("east"), new.named("west")], &[]);
    let (alice, shown) = (proxy.fleet(), pair.fleet.get(&path).ok());

    let refused = [
        (alice.post(&all, &config_map("b", json!({}))), "west"),
        (
            alice.patch(&path, MERGE, &json!({"data": {"k": "1"}})),
            "west",
        ),
        (
            alice.put(&path, &config_map("a", json!({"k": "1"}))),
            "east",
        ),
        (alice.delete(&path), "east"),
        (
            alice
                .request("DELETE", &path)
                .json(&json!({"gracePeriodSeconds": 0}))
                .send(),
            "east",
        ),
        (
            alice.delete(&format!("{all}?labelSelector={MANAGED}")),
            "east",
        ),
    ];
    for (reply, member) in refused {
        assert_has(
            &reply.fails(403),
            &["alice", &format!("member \"{member}\"")],
        );
        assert_eq!(reply.json()["reason"], "Forbidden");
        assert_eq!(reply.json()["details"]["kind"], "configmaps");
    }
    assert_eq!(pair.fleet.get(&path).ok(), shown);
    assert_eq!(pair.holders(&format!("{all}/b")), [false, false]);

    let kubectl = proxy.kubectl(V1_34).namespace(&pair.namespace);
    assert_eq!(kubectl.ok("auth can-i list configmaps").trim(), "yes");
    assert_has(
        &kubectl.run("auth can-i create configmaps").stdout,
        &["no", "west"],
    );
    assert_eq!(
        kubectl.ok("auth can-i patch configmaps/a@east").trim(),
        "yes"
    );
}

#[test]
fn a_members_objection_and_warning_reach_the_client_with_its_name() {
    let pair = Pair::start();
    let (fleet, path) = (&pair.fleet, pair.create("a", json!({"k": "0"})));
    let warned = fleet.patch(&path, MERGE, &json!({"colour": "red"}));
    assert_has(
        &warned.warnings().join("\n"),
        &["unknown field \"colour\" (member \"west\")"],
    );
    pair.west
        .patch(&path, MERGE, &json!({"immutable": true}))
        .ok();
    let refused = fleet.patch(&path, MERGE, &json!({"data": {"k": "1"}}));
    refused.fails(422);
    assert_has(
        text(&refused.json()["details"]["causes"][0]["message"]),
        &["immutable", "west"],
    );
    assert_eq!(pair.each(&path, "/data/k"), ["0", "0"]);

    // Only etcd refuses this, which no dry run asks. It must not be taken for an outage.
    let mut large = deployment("large", "v1");
    large["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["x".repeat(1_700_000)]);
    let refused = fleet
        .post(&pair.path("apps/deployments"), &large)
        .fails(500);
    assert_has(&refused, &["too large", "east"]);
    assert_eq!(
        pair.holders(&pair.path("apps/deployments/large")),
        [false, false]
    );

    let all = pair.path("configmaps");
    let bad = [
        (fleet.post(&all, &json!([])), 400),
        (
            fleet.post(&all, &json!({"metadata": {"name": "b", "labels": 7}})),
            400,
        ),
        (fleet.post(&all, &json!({"metadata": {}})), 422),
        (fleet.post(&all, &config_map("../a", json!({}))), 422),
        (fleet.post(&path, &config_map("a", json!({}))), 405),
        (fleet.put(&path, &config_map("b", json!({}))), 400),
        (
            fleet.patch(&path, MERGE, &json!({"metadata": {"name": "b"}})),
            400,
        ),
        (
            fleet.patch(&path, MERGE, &json!({"metadata": {"uid": "other"}})),
            422,
        ),
        (fleet.patch(&path, "application/json", &json!({})), 415),
        (
            fleet.patch(
                &path,
                JSON_PATCH,
                &json!([{"op": "test", "path": "/data/k", "value": "9"}]),
            ),
            422,
        ),
        (
            fleet.delete("/api/v1/namespaces?labelSelector=no-such-label&dryRun=All"),
            405,
        ),
    ];
    for (reply, code) in bad {
        reply.fails(code);
    }
}

/// A webhook that declares side effects, for this namespace's ConfigMaps with the label `hooked`.
fn hook(member: &Api, name: &str, policy: &str, port: &lab::Port) -> Cleanup {
    let all = "/apis/admissionregistration.k8s.io/v1beta1/validatingwebhookconfigurations";
    let webhook = json!({
        "name": "old.example.com", "sideEffects": "Unknown", "failurePolicy": policy,
        "clientConfig": {"url": format!("https://127.0.0.1:{}", port.number())},
        "objectSelector": {"matchLabels": {"hooked": name}},
        "rules": [{
            "operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"],
        }],
    });
    member
        .post(
            all,
            &json!({"metadata": {"name": name}, "webhooks": [webhook]}),
        )
        .ok();
    eventually("the webhook to be in use", || {
        member
            .post(
                "/api/v1/namespaces/default/configmaps?dryRun=All",
                &hooked("probe", name),
            )
            .code
            == 400
    });
    member.delete_on_drop(&format!("{all}/{name}"))
}

fn hooked(name: &str, hook: &str) -> Value {
    json!({"metadata": {"name": name, "labels": {"hooked": hook}}})
}

#[test]
fn a_member_that_cannot_dry_run_is_written_first() {
    let [new, old, middle] = members([V1_34, V1_17, V1_21]);
    let proxy = Proxy::start(&[new, old, middle], &[]);
    let (fleet, port) = (proxy.fleet(), lab::Port::reserve().unwrap());
    let name = fleet.namespace("hook");
    let all = format!("/api/v1/namespaces/{name}/configmaps");
    let holders = |name: &str| {
        [new, old, middle].map(|it| it.api().get(&format!("{all}/{name}")).code == 200)
    };

    let _lenient = hook(&old.api(), &name, "Ignore", &port);
    let created = fleet.post(&all, &hooked("a", &name));
    assert_has(
        &created.warnings().join("\n"),
        &["member \"v1-17\" was written first"],
    );
    assert_eq!(holders("a"), [true, true, true]);

    let _strict = hook(&middle.api(), &name, "Fail", &port);
    let refused = fleet.post(&all, &hooked("b", &name));
    assert_has(
        &refused.fails(500),
        &["member \"v1-21\"", "already been made on v1-17"],
    );
    assert_eq!(holders("b"), [false, true, false]);
}

#[test]
fn a_read_only_scope_says_how_to_turn_writes_on_and_answers_questions() {
    let pair = Pair::start();
    let path = pair.create("a", json!({}));
    pair.fleet
        .post(
            &pair.path("serviceaccounts"),
            &json!({"metadata": {"name": "a"}}),
        )
        .ok();
    let unnamed = Proxy::launch(&Proxy::command(&[member(V1_34), member(V1_17)]));
    let fleet = unnamed.fleet();
    let refused = [
        fleet.post(&pair.path("configmaps"), &config_map("b", json!({}))),
        fleet.patch(&path, MERGE, &json!({"data": {"k": "1"}})),
        fleet.delete(&path),
        fleet.delete(&pair.path("configmaps")),
        fleet.post(&pair.path("pods/a@v1-34/eviction"), &json!({})),
    ];
    for reply in refused {
        assert_has(&reply.fails(403), &["read-only", "--context"]);
    }
    let kubectl = unnamed.kubectl(V1_34).namespace(&pair.namespace);
    assert_eq!(kubectl.ok("auth can-i list pods").trim(), "yes");
    assert_has(&kubectl.ok("auth whoami"), &["admin"]);
    assert_eq!(kubectl.ok("create token a").split('.').count(), 3);

    let config =
        "apiVersion: kubemeld.io/v1\nmembers: [{name: east}, {name: west, readOnly: true}]";
    let guarded = Proxy::with_config(&contexts(), config, &[]);
    assert_has(
        &guarded.fleet().delete(&path).fails(403),
        &["\"west\"", "readOnly"],
    );
    let token = guarded
        .kubectl(V1_34)
        .namespace(&pair.namespace)
        .ok("--context west create token a");
    assert_eq!(token.split('.').count(), 3);
    let created = guarded
        .fleet()
        .post(&pair.path("configmaps"), &config_map("b", json!({})));
    assert_has(
        &created.warnings().join("\n"),
        &["member \"west\" gets no copy", "readOnly"],
    );
    assert_eq!(pair.holders(&path), [true, true]);
    assert_eq!(pair.holders(&pair.path("configmaps/b")), [true, false]);
}

/// The objects are so large that only some of their plans are kept from the dry run.
#[test]
fn a_collection_is_deleted_only_if_each_of_its_objects_can_be() {
    let pair = Pair::start();
    let names = ["a", "b", "c", "d", "e", "f"];
    let paths = names.map(|name| pair.create(name, json!({"k": "x".repeat(600 << 10)})));
    for member in [&pair.east, &pair.west] {
        allow(member, &pair.namespace, &["get", "list", "delete"]);
    }
    let role = format!(
        "/apis/rbac.authorization.k8s.io/v1/namespaces/{}/roles/a",
        pair.namespace
    );
    let [old, new] = members([V1_17, V1_34]).map(|member| member.user("alice").unwrap());
    let may_delete = |names: &[&str], code: u16| {
        let rules = json!({"rules": [
            {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list"]},
            {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["delete"], "resourceNames": names},
        ]});
        pair.west.patch(&role, MERGE, &rules).ok();
        let delete =
            |user: &Access, path: &str| user.api().delete(&format!("{path}?dryRun=All")).code;
        eventually("the roles to hold", || {
            [
                delete(&old, &paths[0]),
                delete(&new, &paths[0]),
                delete(&new, &paths[5]),
            ] == [200, 200, code]
        });
    };
    let proxy = Proxy::start(&[old.named("east"), new.named("west")], &[]);
    let all = pair.path(&format!("configmaps?labelSelector={MANAGED}"));

    may_delete(&names[..5], 403);
    assert_has(&proxy.fleet().delete(&all).fails(403), &["\"f\"", "west"]);
    assert_eq!(paths.each_ref().map(|it| pair.holders(it)), [[true; 2]; 6]);

    may_delete(&names, 200);
    let deleted = proxy.fleet().delete(&all).ok();
    let shown = deleted["items"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(shown.map(|it| &it["metadata"]["name"])),
        names
    );
    assert_eq!(paths.each_ref().map(|it| pair.holders(it)), [[false; 2]; 6]);
}
