//! Copies that were edited directly, are missing, or are no longer wanted.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{NEEDS_ATTENTION, commands, findings};
use crate::support::*;

/// Kinds whose defaults and assigned fields differ between 1.17 and 1.34.
fn apply_shop(kubectl: &Cli, flags: &str) {
    let examples = format!(
        "-f {} -f {}",
        repository("config/ingress.yaml"),
        repository("config/hpa.yaml")
    );
    kubectl
        .stdin(include_str!("shop.yaml"))
        .ok(&format!("apply -f - {examples} {flags}"));
}

#[test]
fn direct_edits_are_shown_without_secrets_and_mended_only_when_agreed() {
    let [old, new] = members([V1_17, V1_34]);
    let proxy = Proxy::start(&[old, new], &[]);
    let namespace = proxy.fleet().namespace("drift");
    apply_shop(&proxy.kubectl(V1_34).namespace(&namespace), "");
    let (commands, direct) = (
        commands(&proxy),
        new.api().kubectl(V1_34).namespace(&namespace),
    );
    let (diff, sync) = (
        format!("diff -n {namespace}"),
        format!("sync --from v1-17 -n {namespace}"),
    );
    direct.ok("scale deployment shop --replicas=4");
    assert_eq!(commands.ok(&diff), "No differences found.\n");

    direct.ok("set image deployment/shop shop=shop:edited");
    direct.ok(r#"patch secret login -p '{"stringData": {"password": "second-password"}}'"#);
    direct.ok(r#"patch service shop --type=json -p '[{"op": "add", "path": "/spec/ports/0/name", "value": "http"}]'"#);
    direct.ok("delete ingress shop");
    let service = direct.json("get service shop");
    let shown = commands.env("CLICOLOR_FORCE", "1").run(&diff);
    assert_eq!(shown.code, NEEDS_ATTENTION, "{shown}");
    let has_line = |start: &str, text: &str| {
        shown
            .stdout
            .lines()
            .any(|line| line.starts_with(start) && line.contains(text))
    };
    assert!(
        has_line("\x1b[31m-", "shop:edited") && has_line("\x1b[32m+", "shop:1"),
        "{shown}"
    );
    assert!(
        has_line("\x1b[32m+", "password: ") && has_line("\x1b[1mcreate ingresses", "on v1-34"),
        "{shown}"
    );
    for secret in ["first-password", "second-password"] {
        assert!(
            !shown.stdout.contains(secret)
                && !shown.stdout.contains(&BASE64_STANDARD.encode(secret)),
            "{shown}"
        );
    }

    assert!(commands.fails(&sync).contains("nothing was changed"));
    assert!(
        commands
            .stdin("n\n")
            .fails(&sync)
            .contains("nothing was changed")
    );
    assert_eq!(findings(&commands, &diff).len(), 4);
    assert!(
        commands
            .stdin("y\n")
            .ok(&sync)
            .ends_with("4 done, 0 failed, 0 left.\n")
    );
    assert_eq!(commands.ok(&diff), "No differences found.\n");

    let deployment = direct.json("get deployment shop");
    assert_eq!(
        deployment["spec"]["template"]["spec"]["containers"][0]["image"],
        "shop:1"
    );
    assert_eq!(
        deployment["spec"]["replicas"], 4,
        "an autoscaler's replicas are the member's own"
    );
    let mut spec = service["spec"].clone();
    spec["ports"][0]
        .as_object_mut()
        .unwrap()
        .shift_remove("name");
    assert_eq!(direct.json("get service shop")["spec"], spec);
    assert_eq!(
        direct.json("get ingress shop")["spec"]["rules"][0]["http"]["paths"][0]["pathType"],
        "Prefix"
    );
}

#[test]
fn a_new_member_is_filled_and_then_takes_writes_like_the_others() {
    lab::in_parallel([[V1_17, V1_34], [V1_34, V1_17]], |releases| {
        let [first, joining] = members(releases);
        let before = Proxy::start(&[first], &[]);
        let namespace = before.fleet().namespace("join");
        apply_shop(
            &before.kubectl(V1_34).namespace(&namespace),
            "--server-side",
        );
        let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
        let owner = before
            .fleet()
            .post(&maps, &json!({"metadata": {"name": "owner"}}))
            .ok();
        let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]});
        before
            .fleet()
            .post(
                &maps,
                &json!({"metadata": {"name": "child", "ownerReferences": [reference]}}),
            )
            .ok();
        first
            .api()
            .post(&maps, &json!({"metadata": {"name": "unmanaged"}}))
            .ok();

        let proxy = Proxy::start(&[first, joining], &[]);
        let commands = commands(&proxy);
        let outcome = commands.json(&format!(
            "sync --yes --from {} -n {namespace}",
            first.name()
        ));
        assert_eq!(outcome["done"][0]["object"]["resource"], "namespaces");
        assert_eq!(outcome["done"].as_array().unwrap().len(), 11, "{outcome}");
        assert_eq!(
            findings(&commands, &format!("diff -n {namespace}")),
            [""; 0]
        );

        let copies = joining.api().get(&maps);
        assert_eq!(copies.names(), ["child", "owner"]);
        let copies = copies.items();
        assert_eq!(
            copies[0]["metadata"]["ownerReferences"][0]["uid"],
            copies[1]["metadata"]["uid"]
        );
        assert_eq!(
            proxy.fleet().get(&format!("{maps}/owner")).ok()["metadata"]["uid"],
            owner["metadata"]["uid"]
        );

        // The new copies' fields belong to whoever applied them, so that there is no conflict.
        let kubectl = proxy.kubectl(V1_34).namespace(&namespace);
        kubectl
            .stdin(include_str!("shop.yaml").replace("shop:1", "shop:2"))
            .ok("apply --server-side -f -");
    });
}

#[test]
fn a_crd_is_created_before_its_objects() {
    let [old, new] = members([V1_17, V1_34]);
    let before = Proxy::start(&[new], &[]);
    let group = format!("{}.example.com", unique("join"));
    let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let _crds = [old, new].map(|member| {
        member
            .api()
            .delete_on_drop(&format!("{crds}/flags.{group}"))
    });
    let labels = json!({"test": group});
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({
        "metadata": {"name": format!("flags.{group}"), "labels": labels},
        "spec": {
            "group": group, "scope": "Cluster", "names": {"kind": "Flag", "plural": "flags"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    before.fleet().post(crds, &crd).ok();
    let flag = json!({"apiVersion": format!("{group}/v1"), "kind": "Flag", "metadata": {"name": "beta", "labels": labels}, "on": true});
    before
        .fleet()
        .post(&format!("/apis/{group}/v1/flags"), &flag)
        .ok();

    let proxy = Proxy::start(&[new, old], &[]);
    commands(&proxy).ok(&format!("sync --yes --from v1-34 -l test={group}"));
    assert_eq!(
        old.api().get(&format!("/apis/{group}/v1/flags/beta")).ok()["on"],
        true
    );
    assert_eq!(
        findings(&commands(&proxy), &format!("diff -l test={group}")),
        [""; 0]
    );
}

#[test]
fn only_prune_deletes_and_namesakes_and_last_copies_are_left() {
    let [old, new] = members([V1_17, V1_34]);
    let proxy = Proxy::start(&[old, new], &[]);
    let namespace = proxy.fleet().namespace("prune");
    let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
    for name in ["narrowed", "namesake", "nowhere", "orphan"] {
        proxy
            .fleet()
            .post(
                &maps,
                &json!({"metadata": {"name": name}, "data": {"from": "fleet"}}),
            )
            .ok();
    }
    let placed = |placement: &str| json!({"metadata": {"annotations": {"kubemeld.io/placement": placement}}});
    proxy
        .fleet()
        .patch(&format!("{maps}/narrowed"), MERGE, &placed("v1-17"))
        .ok();
    for member in [old, new] {
        member
            .api()
            .patch(&format!("{maps}/nowhere"), MERGE, &placed("misspelt"))
            .ok();
    }
    new.api().delete(&format!("{maps}/namesake")).ok();
    let namesake = new
        .api()
        .post(&maps, &json!({"metadata": {"name": "namesake"}}))
        .ok();
    old.api().delete(&format!("{maps}/orphan")).ok();

    let (commands, sync) = (
        commands(&proxy),
        format!("sync --yes --from v1-17 -n {namespace}"),
    );
    let mut found = findings(&commands, &format!("diff --from v1-17 -n {namespace}"));
    found.sort();
    assert_eq!(
        found,
        [
            "leave configmaps/namesake on v1-34",
            "leave configmaps/orphan on v1-34",
            "prune configmaps/narrowed on v1-34"
        ]
    );
    assert_eq!(commands.run(&sync).code, NEEDS_ATTENTION);
    assert_eq!(
        new.api().get(&maps).names(),
        ["namesake", "narrowed", "nowhere", "orphan"]
    );
    assert_eq!(
        commands.run(&format!("{sync} --prune")).code,
        NEEDS_ATTENTION
    );
    assert_eq!(
        new.api().get(&maps).names(),
        ["namesake", "nowhere", "orphan"]
    );
    assert_eq!(
        old.api().get(&maps).names(),
        ["namesake", "narrowed", "nowhere"]
    );
    assert_eq!(new.api().get(&format!("{maps}/namesake")).ok(), namesake);
}

#[test]
fn a_plan_is_not_carried_out_once_outdated_nor_in_a_read_only_scope() {
    let [old, new] = members([V1_17, V1_34]);
    let proxy = Proxy::start(&[old, new], &[]);
    let namespace = proxy.fleet().namespace("outdated");
    let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
    proxy
        .fleet()
        .post(&maps, &json!({"metadata": {"name": "motd"}}))
        .ok();
    let edit = |text: &str| {
        new.api()
            .patch(
                &format!("{maps}/motd"),
                MERGE,
                &json!({"data": {"text": text}}),
            )
            .ok()
    };
    edit("shown");
    let plan = proxy
        .fleet()
        .get(&format!("/kubemeld/v1/drift?namespace={namespace}"))
        .ok();
    let edited = edit("never shown");
    assert!(
        proxy
            .fleet()
            .post("/kubemeld/v1/repair", &plan["findings"][0])
            .fails(409)
            .contains("run sync again")
    );

    let read_only = Proxy::launch(&Proxy::command(&[old, new]));
    let refused = commands(&read_only).run(&format!("sync --yes --from v1-17 -n {namespace}"));
    assert!(
        refused.code == Some(1) && refused.stdout.contains("read-only"),
        "{refused}"
    );
    assert_eq!(new.api().get(&format!("{maps}/motd")).ok(), edited);

    let commands = commands(&proxy);
    assert!(
        commands
            .fails("diff --from north")
            .contains("the members are v1-17, v1-34")
    );
    assert!(commands.fails("diff -n ''").contains("cannot be empty"));
    assert!(
        commands
            .fails("status --context v1-17")
            .contains("is not a fleet of kubemeld")
    );
}

#[test]
fn a_new_member_gets_the_endpoints_that_a_person_wrote() {
    let [old, middle, new] = members([V1_17, V1_25, V1_34]);
    let before = Proxy::start(&[old, middle], &[]);
    let namespace = before.fleet().namespace("endpoints");
    let path = |rest: &str| format!("/api/v1/namespaces/{namespace}/{rest}");
    let service = json!({"metadata": {"name": "db"}, "spec": {"ports": [{"port": 5432}]}});
    let subsets =
        json!([{"addresses": [{"ip": "192.0.2.7"}], "ports": [{"port": 5432, "protocol": "TCP"}]}]);
    let endpoints = json!({"metadata": {"name": "db"}, "subsets": subsets});
    before.fleet().post(&path("services"), &service).ok();
    before.fleet().post(&path("endpoints"), &endpoints).ok();

    let proxy = Proxy::start(&[old, middle, new], &[]);
    commands(&proxy).ok(&format!("sync --yes --from v1-17 -n {namespace}"));
    assert_eq!(
        new.api().get(&path("endpoints/db")).ok()["subsets"],
        subsets
    );
    commands(&proxy).ok(&format!("diff -n {namespace}"));
}

#[test]
fn prune_unbinds_a_member_whose_unwanted_copy_is_gone_already() {
    let [old, new] = members([V1_17, V1_34]);
    let proxy = Proxy::start(&[old, new], &[]);
    let (fleet, commands) = (proxy.fleet(), commands(&proxy));
    let namespace = fleet.namespace("unbind");
    let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
    let labels = json!({"app": "motd"});
    fleet
        .post(
            &maps,
            &json!({"metadata": {"name": "motd", "labels": labels}}),
        )
        .ok();
    let placed = json!({"metadata": {"annotations": {"kubemeld.io/placement": "v1-17"}}});
    fleet
        .patch(&format!("/api/v1/namespaces/{namespace}"), MERGE, &placed)
        .ok();
    new.api().delete(&format!("{maps}/motd")).ok();

    let extent = format!("--from v1-17 -n {namespace} -l app=motd");
    let diff = format!("diff {extent}");
    assert_eq!(
        findings(&commands, &diff),
        ["prune configmaps/motd on v1-34"]
    );
    commands.ok(&format!("sync --yes --prune {extent}"));
    commands.ok(&diff);
    let shown = fleet.get(&format!("{maps}/motd")).ok();
    assert!(
        shown["metadata"]["annotations"]["kubemeld.io/missing"].is_null(),
        "{shown}"
    );
}

#[test]
fn diff_takes_an_object_and_a_misspelt_name_is_an_error() {
    let [old, new] = members([V1_17, V1_34]);
    let proxy = Proxy::start(&[old, new], &[]);
    let (commands, namespace) = (commands(&proxy), proxy.fleet().namespace("named"));
    for path in ["configmaps/a", "configmaps/b", "secrets/a"] {
        let (resource, name) = path.split_once('/').unwrap();
        let list = format!("/api/v1/namespaces/{namespace}/{resource}");
        proxy
            .fleet()
            .post(&list, &json!({"metadata": {"name": name}}))
            .ok();
        new.api().delete(&format!("{list}/{name}")).ok();
    }
    let found = |object: &str| findings(&commands, &format!("diff {object} -n {namespace}"));
    assert_eq!(found("cm/a"), ["create configmaps/a on v1-34"]);
    assert_eq!(found("Secret a"), ["create secrets/a on v1-34"]);
    assert_eq!(found("configmaps").len(), 2);

    let cases = [
        (
            format!("diff -n {namespace}x"),
            format!("did you mean {namespace:?}?"),
        ),
        (
            "diff confgmaps".to_owned(),
            "did you mean \"configmaps\"?".to_owned(),
        ),
        (
            format!("diff cm/c -n {namespace}"),
            "is named \"c\"".to_owned(),
        ),
        (
            "retire nosuch --yes".to_owned(),
            "nothing to retire".to_owned(),
        ),
    ];
    for (line, message) in cases {
        let error = commands.fails(&line);
        assert!(error.contains(&message), "{error}");
    }
}
