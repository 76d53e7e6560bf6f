//! Overrides over time: an edited config, a member that is down or new, and `render`.

use super::*;

#[test]
fn an_edited_config_changes_no_member_until_sync_or_a_write_of_the_field() {
    let mut shop = Shop::with_config(CONFIG);
    let kubectl = shop.kubectl(V1_34);
    kubectl.stdin(web(1, json!({}))).ok("apply -f -");
    let claim = json!({"storageClassName": "standard", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claims = shop.path("persistentvolumeclaims");
    shop.proxy
        .fleet()
        .post(
            &claims,
            &json!({"metadata": {"name": "data"}, "spec": claim}),
        )
        .ok();

    shop.restart_with("overrides: [{members: west, images: {docker.io: new.example}, storageClasses: {standard: fast}}]");
    kubectl
        .stdin(web(1, json!({"note": "new"})))
        .ok("apply -f -");
    kubectl.ok("label pvc data tier=hot");
    assert_eq!(shop.on_each("deploy/web", IMAGE), mirrored(1));
    assert_eq!(shop.shown("deploy/web", IMAGE), "web:1");
    let drift = shop
        .kubemeld()
        .json_with_code(&format!("diff -n {}", shop.namespace), 3);
    assert_eq!(drift["findings"].as_array().unwrap().len(), 2, "{drift}");

    shop.kubemeld()
        .ok(&format!("sync --from east --yes -n {}", shop.namespace));
    assert_eq!(
        shop.on_each("deploy/web", IMAGE),
        ["web:1", "new.example/library/web:1"]
    );
    assert_eq!(
        shop.on_each("pvc/data", ".spec.storageClassName"),
        ["gp3", "standard"]
    );
    shop.assert_no_drift();
}

#[test]
fn a_replay_and_a_new_copy_get_their_members_overrides() {
    let mut shop = Shop::with_config(&format!("onMemberDown: partial{CONFIG}"));
    let kubectl = shop.kubectl(V1_34);
    kubectl.stdin(web(1, json!({}))).ok("apply -f -");
    shop.relay.cut();
    kubectl.ok("set image deploy/web web=web:2");
    kubectl.stdin(web(3, json!({}))).ok("apply -f -");
    kubectl.ok("create configmap settings");
    shop.proxy.restart();
    shop.relay.heal().unwrap();
    eventually("the journal to be empty", || {
        shop.kubemeld().run("status").code == Some(0)
    });
    assert_eq!(shop.on_each("deploy/web", IMAGE), mirrored(3));
    assert_eq!(
        shop.on_each("cm/settings", ".data.CLUSTER"),
        ["east", "west"]
    );

    kubectl.ok("delete deploy/web@west cm/settings@west");
    shop.kubemeld()
        .ok(&format!("sync --from east --yes -n {}", shop.namespace));
    assert_eq!(shop.on_each("deploy/web", IMAGE), mirrored(3));
    assert_eq!(
        shop.on_each("cm/settings", ".data.CLUSTER"),
        ["east", "west"]
    );
    shop.assert_no_drift();
}

#[test]
fn a_fleets_overrides_stay_with_its_objects_wherever_they_are_written() {
    let shop = Shop::with_config(
        "fleets: [{name: eu, members: [west], overrides: [{images: {web: own/web}}]}]",
    );
    let kubectl = shop.kubectl(V1_34);
    kubectl.ok("--context fleets/eu create deployment web --image web:1");
    kubectl.ok("set image deploy/web web=web:2");
    kubectl.ok("create deployment other --image web:1");
    assert_eq!(
        shop.web_on(&shop.west)["spec"]["template"]["spec"]["containers"][0]["image"],
        "own/web:2"
    );
    assert_eq!(shop.on_each("deploy/other", IMAGE), ["web:1", "web:1"]);
    shop.assert_no_drift();
}

#[test]
fn render_shows_each_members_translated_copy_and_writes_nothing() {
    let shop = Shop::with_config(CONFIG);
    let ingress = "\u{feff}---\r\n# The shop.\r\n---\r\napiVersion: networking.k8s.io/v1\r\nkind: Ingress\r\nmetadata: {name: web}\r\n\
        spec: {ingressClassName: nginx, defaultBackend: {service: {name: web, port: {number: 80}}}}\r\n";
    let standalone = kubemeld();
    let members = standalone.home().join("members");
    lab::write_kubeconfig(&members, &[&shop.east, &shop.west]).unwrap();
    standalone.write("config.yaml", Shop::config(CONFIG));
    for (command, flags) in [
        (shop.kubemeld(), ""),
        (
            standalone.env("KUBECONFIG", members),
            "--config config.yaml",
        ),
    ] {
        let rendered = command
            .stdin(ingress)
            .json(&format!("render -f - -n {} {flags}", shop.namespace));
        let [east, west] = [0, 1].map(|at| &rendered["copies"][at]["object"]);
        assert_eq!(
            east["spec"],
            json!({"backend": {"serviceName": "web", "servicePort": 80}})
        );
        assert_eq!(
            east["metadata"],
            json!({"name": "web", "annotations": {"kubernetes.io/ingress.class": "alb"}})
        );
        assert_eq!(west["spec"]["ingressClassName"], "gce");
        assert!(
            command
                .stdin(ingress)
                .fails(&format!("render -f - --member north {flags}"))
                .contains("east, west")
        );
    }
    assert_eq!(shop.on_each("ingress", ".items"), ["[]", "[]"]);
}
