//! Config, certificates, credentials and members change while the proxy runs.

use super::*;

fn holders(api: &Api) -> Value {
    api.get("/api/v1/namespaces/default").json()["metadata"]["annotations"]["kubemeld.io/clusters"]
        .clone()
}

#[test]
fn a_reload_keeps_the_watches_that_it_does_not_affect_and_a_bad_one_changes_nothing() {
    let [old, new] = members([V1_17, V1_34]);
    let fleets = json!([{"name": "stable", "members": [new.name()]}]);
    let mut setup = Setup::new(
        &[new, old],
        json!({"members": [{"name": new.name()}], "fleets": fleets}),
    );
    setup
        .serve
        .write("tokens.csv", "token-of-root,root,0,system:masters\n");
    let mut proxy = setup.start();
    let namespace = namespace(&[old, new], "reload");
    let maps = config_maps(&namespace);
    let [root, stable, one] =
        ["", "/fleets/stable", "/clusters/v1-34"].map(|prefix| as_user(&proxy, prefix, "root"));
    let (affected, mut kept) = (root.watch(&maps), [stable.watch(&maps), one.watch(&maps)]);

    setup.change(json!({"members": [{"name": new.name()}, {"name": old.name()}]}));
    eventually_eq(|| holders(&root), "v1-34,v1-17");
    assert!(
        affected
            .into_iter()
            .all(|event| event["type"] == "BOOKMARK")
    );

    setup.change(json!({"members": [{"name": old.name()}], "fleeets": []}));
    proxy.wait_for("unknown field `fleeets`");
    eventually("the failure to be counted", || {
        root.get("/metrics")
            .text()
            .contains("kubemeld_config_reload_failed 1")
    });
    setup.change(json!({"fleeets": null, "members": [{"name": new.name()}, {"name": old.name()}], "authentication": null}));
    proxy.wait_for("needs a restart");
    assert_eq!(holders(&root), "v1-34,v1-17");

    // A credential without rights, so that its use shows; and a certificate of another CA.
    let contexts = [
        new.user("carol").unwrap().named(new.name()),
        old.admin().clone(),
    ];
    lab::write_kubeconfig(&setup.serve.home().join("members"), &contexts).unwrap();
    let renewed = new.authority().server().unwrap();
    setup.serve.write("tls.crt", renewed.certificate);
    setup.serve.write("tls.key", renewed.key);
    setup.change(json!({"authentication": {"tokenFile": "tokens.csv"}}));
    let trusting_it = Api::new(&Access {
        ca: new.admin().ca.clone(),
        ..one.access().clone()
    });
    let refusal = eventually_some("the new certificate", || {
        trusting_it.request("GET", &maps).try_send().ok()
    });
    assert!(
        refusal
            .fails(403)
            .contains(r#"User "carol" cannot impersonate"#)
    );

    new.api().post(&maps, &named("after")).ok();
    assert_eq!(kept.each_mut().map(Watch::change), ["ADDED after"; 2]);
}

#[test]
fn members_come_and_go_with_their_secrets_which_may_not_run_programs_or_read_files() {
    let [old, middle, host] = members([V1_17, V1_25, V1_34]);
    let namespace = namespace(&[host], "secrets");
    let secrets = format!("/api/v1/namespaces/{namespace}/secrets");
    let create = |name: &str, labels: Value, data: Value| {
        host.api()
            .post(
                &secrets,
                &json!({"metadata": {"name": name, "labels": labels}, "stringData": data}),
            )
            .ok();
    };
    let cluster_api = |name: &str, user: Value, tier: &str| {
        let value = kubeconfig(&[("any", cluster(old.admin(), json!({})), user)]);
        create(
            &format!("{name}-kubeconfig"),
            json!({"cluster.x-k8s.io/cluster-name": name, "tier": tier}),
            json!({"value": value}),
        );
    };
    cluster_api("edge", json!({"token": old.admin().token}), "prod");
    create(
        "edge-ca",
        json!({"cluster.x-k8s.io/cluster-name": "edge"}),
        json!({"tls.key": "not a member"}),
    );
    let source =
        |format: &str| json!({"context": host.name(), "namespace": namespace, "format": format});
    let config = json!({
        "apiVersion": "kubemeld.io/v1",
        "memberSecrets": [source("clusterAPI"), source("argoCD")],
        "fleets": [{"name": "prod", "selector": "tier=prod"}],
    });
    let mut proxy = Proxy::with_config(&[host], &config.to_string(), &[]);
    let prod = proxy.context("fleets/prod");
    assert_eq!(holders(&proxy.fleet()), "edge");

    let argo = json!({"bearerToken": middle.admin().token, "tlsClientConfig": {"insecure": false, "caData": base64(&middle.admin().ca)}});
    let labels = json!({"argocd.argoproj.io/secret-type": "cluster", "tier": "prod"});
    create(
        "cluster-1",
        labels,
        json!({"name": "core", "server": middle.admin().url, "config": argo.to_string()}),
    );
    let scratch = lab::scratch("secrets").unwrap();
    let mark = scratch.path().join("ran");
    cluster_api(
        "runs",
        json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [mark]}}),
        "none",
    );
    std::fs::write(scratch.path().join("token"), &old.admin().token).unwrap();
    cluster_api(
        "reads",
        json!({"tokenFile": scratch.path().join("token")}),
        "none",
    );

    eventually_eq(|| holders(&prod), "edge,core");
    for (name, setting) in [("runs", "allowExec"), ("reads", "allowFiles")] {
        let refusal = || {
            proxy
                .fleet()
                .get(&format!("/clusters/{name}/api/v1/namespaces"))
        };
        eventually(name, || refusal().code == 503);
        assert!(refusal().fails(503).contains(setting));
    }
    assert!(!mark.exists());

    // They are followed while a config that cannot be used is on disk, too.
    proxy.set_config("members: [");
    proxy.wait_for("cannot reload");
    host.api()
        .delete(&format!("{secrets}/edge-kubeconfig"))
        .ok();
    eventually_eq(|| holders(&prod), "core");
}

#[test]
fn a_secret_whose_cluster_does_not_exist_yet_joins_when_it_does_and_then_stays() {
    let [old, host] = members([V1_17, V1_34]);
    let namespace = namespace(&[host], "provisioning");
    let mut relay = Relay::to(old).unwrap();
    relay.cut();
    let value = kubeconfig(&[(
        "any",
        cluster(relay.as_ref(), json!({})),
        json!({"token": old.admin().token}),
    )]);
    let secret = json!({
        "metadata": {"name": "edge-kubeconfig", "labels": {"cluster.x-k8s.io/cluster-name": "edge"}},
        "stringData": {"value": value},
    });
    let config = json!({
        "apiVersion": "kubemeld.io/v1",
        "members": [{"name": host.name()}],
        "memberSecrets": [{"context": host.name(), "namespace": namespace, "format": "clusterAPI"}],
    });
    let mut proxy = Proxy::with_config(&[host], &config.to_string(), &[]);
    host.api()
        .post(&format!("/api/v1/namespaces/{namespace}/secrets"), &secret)
        .ok();
    eventually("the Secret is read", || {
        proxy.fleet().get("/clusters/edge/api/v1/namespaces").code == 503
    });
    assert_eq!(holders(&proxy.fleet()), "v1-34");
    proxy.restart();
    assert_eq!(holders(&proxy.fleet()), "v1-34");

    relay.heal().unwrap();
    eventually_eq(|| holders(&proxy.fleet()), "v1-34,edge");

    relay.cut();
    proxy.fleet().get("/api/v1/namespaces/default").fails(503);
    proxy.restart();
    proxy.fleet().get("/api/v1/namespaces/default").fails(503);
}

#[test]
fn a_new_rule_file_takes_effect_and_ends_only_watches_of_custom_resources() {
    let new = member(V1_34);
    let group = format!("{}.example.com", unique("reload"));
    let own = |file: &str| {
        std::fs::read_to_string(repository(file))
            .unwrap()
            .replace("gslb.example.com", &group)
    };
    let serve = Proxy::command(&[new]).args(&["--rules", "rules"]);
    serve.write(
        "rules/certificate.yaml",
        own("config/rules/cert-manager-certificate.yaml"),
    );
    let proxy = Proxy::launch(&serve);
    let api = proxy.cluster(new);
    let _crd = new.api().delete_on_drop(&format!(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/gslbs.{group}"
    ));
    api.kubectl(V1_34)
        .stdin(own("config/gslb/crd-v1.yaml"))
        .ok("create --validate=false -f -");
    let namespace = api.namespace("rules");
    let gslbs = |version: &str| format!("/apis/{group}/{version}/namespaces/{namespace}/gslbs");
    let (custom, mut built_in) = (api.watch(&gslbs("v1")), api.watch(&config_maps(&namespace)));
    api.get(&gslbs("v1beta1")).fails(404);

    serve.write("rules/gslb.yaml", own("config/rules/gslb.yaml"));

    eventually("the rule holds", || api.get(&gslbs("v1beta1")).code == 200);
    assert!(custom.into_iter().all(|event| event["type"] == "BOOKMARK"));
    api.post(&config_maps(&namespace), &named("after")).ok();
    assert_eq!(built_in.change(), "ADDED after");
}
