//! Overrides that are refused, and annotations that give no right.

use super::*;

#[test]
fn a_mistake_in_the_annotation_is_a_422_that_names_the_entry_and_changes_no_member() {
    let shop = Shop::open();
    let deployments = format!("/apis/apps/v1/namespaces/{}/deployments", shop.namespace);
    let fine = json!({"images": {"web": "other"}});
    for (entry, words) in [
        (
            json!({"patch": {"metadata": {"labels": {"a": "b"}}}}),
            "metadata.labels",
        ),
        (
            json!({"jsonPatch": [{"op": "remove", "path": "/spec/selector/matchLabels/app"}]}),
            "spec.selector",
        ),
        (
            json!({"members": "west", "images": {"a": "${member.labels.zone}"}}),
            r#""west" has no label "zone""#,
        ),
        (
            json!({"members": "west", "jsonPatch": [{"op": "replace", "path": "/spec/none/x", "value": 1}]}),
            r#"on member "west", its jsonPatch does not apply"#,
        ),
        (
            json!({"match": {"kind": "Pod"}, "images": {"a": "b"}}),
            "remove `match`",
        ),
    ] {
        let refusal = shop
            .proxy
            .fleet()
            .post(&deployments, &web(1, own(json!([fine, entry]))))
            .fails(422);
        assert!(
            refusal.contains("kubemeld.io/overrides[1]") && refusal.contains(words),
            "{refusal}"
        );
    }
    assert_eq!(shop.on_each("deploy", ".items"), ["[]", "[]"]);

    let data = own(json!([{"patch": {"stringData": {"key": "hunter2"}}}]));
    let secret = json!({"metadata": {"name": "key", "annotations": data}});
    let refusal = shop
        .proxy
        .fleet()
        .post(&shop.path("secrets"), &secret)
        .fails(422);
    assert!(
        refusal.contains("stringData") && !refusal.contains("hunter2"),
        "{refusal}"
    );
    let roles = format!(
        "/apis/rbac.authorization.k8s.io/v1/namespaces/{}/roles",
        shop.namespace
    );
    let role = json!({"metadata": {"name": "reader", "annotations": own(json!([fine]))}});
    assert!(
        shop.proxy
            .fleet()
            .post(&roles, &role)
            .fails(422)
            .contains("a Role cannot have")
    );

    let nobody = own(json!([{"members": "north", "images": {"a": "b"}}]));
    let warnings = shop
        .proxy
        .fleet()
        .post(&deployments, &web(1, nobody))
        .warnings();
    assert!(
        warnings
            .iter()
            .any(|it| it.contains("[0]: it selects none of the members east, west")),
        "{warnings:?}"
    );
}

#[test]
fn a_mistake_in_the_config_stops_check_and_the_start() {
    let [east, west] =
        [(V1_17, "east"), (V1_34, "west")].map(|(it, name)| member(it).admin().named(name));
    let command = kubemeld();
    lab::write_kubeconfig(&command.home().join("members"), &[east, west]).unwrap();
    let run = |verb: &str, more: &str| {
        command.write("config.yaml", Shop::config(more));
        command.run(&format!("{verb} --config config.yaml --kubeconfig members"))
    };
    let wrong = r#"overrides: [{images: {a: "${member.labels.zone}"}}, {patch: {status: {a: b}}}]"#;
    for verb in ["check", "serve"] {
        let output = run(verb, wrong);
        assert_eq!(output.code, Some(1));
        for words in [
            r#"overrides[0]: member "east" has no label "zone""#,
            "overrides[1]: it cannot change status",
        ] {
            assert!(output.stderr.contains(words), "{output}");
        }
    }
    let doubts = run(
        "check",
        "overrides: [{members: region=cn, images: {a: b}}, {members: '!west', images: {a: b}}]",
    )
    .ok();
    assert!(
        doubts.contains("overrides[0]: it selects none")
            && doubts.contains("overrides[1]: the selector has the key"),
        "{doubts}"
    );
    let mut shop = Shop::with_config("overrides: [{members: WEST, images: {a: b}}]");
    shop.proxy.wait_for("overrides[0]: it selects none");
}

#[test]
fn an_annotation_that_is_put_on_one_copy_is_drift_and_no_write_evaluates_it() {
    let shop = Shop::open();
    let kubectl = shop.kubectl(V1_34);
    kubectl
        .stdin(web(
            1,
            own(json!([{"members": "west", "images": {"web": "good"}}])),
        ))
        .ok("create -f -");
    let planted =
        json!({"metadata": {"annotations": own(json!([{"images": {"web": "planted"}}]))}});
    shop.east
        .api()
        .kubectl(V1_34)
        .namespace(&shop.namespace)
        .ok(&format!("patch deploy web -p '{planted}'"));

    let output = kubectl.run("set image deploy/web web=web:2");
    assert!(output.stderr.contains("is not evaluated"), "{output}");
    kubectl
        .stdin(
            kubectl
                .json("get deploy web")
                .to_string()
                .replace("web:2", "web:3")
                .replace("resourceVersion", "unused"),
        )
        .update("replace --validate=false -f -");
    assert_eq!(shop.on_each("deploy/web", IMAGE), ["web:3", "good:3"]);
    shop.kubemeld()
        .json_with_code(&format!("diff -n {}", shop.namespace), 3);
    shop.kubemeld()
        .ok(&format!("sync --from west --yes -n {}", shop.namespace));
    assert_eq!(shop.on_each("deploy/web", IMAGE), ["web:3", "good:3"]);
    shop.assert_no_drift();
}

#[test]
fn an_override_is_made_as_the_caller() {
    let [east, west] = members([V1_17, V1_34]);
    let namespace = namespace(&[east, west], "rights");
    let grant = |member: &Member| {
        let kubectl = member.api().kubectl(V1_34).namespace(&namespace);
        kubectl.ok("create role maps --verb get,create,patch --resource configmaps,roles");
        kubectl.ok("create rolebinding maps --role maps --user alice");
        eventually("the binding to hold", || {
            kubectl.run("auth can-i create configmaps --as alice").code == Some(0)
        });
    };
    [east, west].into_iter().for_each(grant);
    let rule = "{apiGroups: [''], resources: [secrets], verbs: [get]}";
    let config = Shop::config(&format!(
        "{CONFIG}  - {{members: west, match: {{kind: Role}}, patch: {{rules: [{rule}]}}}}"
    ));
    let users =
        [(east, "east"), (west, "west")].map(|(it, name)| it.user("alice").unwrap().named(name));
    let proxy = Proxy::with_config(&users, &config, &[]);
    let kubectl = proxy.kubectl(V1_34).namespace(&namespace);
    kubectl.ok("create configmap settings");
    assert_eq!(
        kubectl.json("get configmap settings@west")["data"]["CLUSTER"],
        "west"
    );
    let refusal = kubectl.fails("create role reader --verb get --resource configmaps");
    assert!(refusal.contains("not currently held"), "{refusal}");
    kubectl.fails("get role reader");
}

#[test]
fn a_placement_that_takes_a_members_name_for_a_label_warns() {
    let shop = Shop::open();
    let map =
        json!({"metadata": {"name": "motd", "annotations": {"kubemeld.io/placement": "!west"}}});
    let warnings = shop
        .proxy
        .fleet()
        .post(&shop.path("configmaps"), &map)
        .warnings();
    assert!(
        warnings
            .iter()
            .any(|it| it.contains("a member's name and no member's label")),
        "{warnings:?}"
    );
}
