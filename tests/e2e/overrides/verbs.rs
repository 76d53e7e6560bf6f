//! Overrides hold through every verb and version, and clients read back what they wrote.

use super::*;

#[test]
fn every_verb_overrides_what_it_writes_and_reads_back_as_written() {
    let shop = Shop::with_config(CONFIG);
    let kubectl = shop.kubectl(V1_34);
    let mut watch = shop.proxy.fleet().watch(&format!(
        "/apis/apps/v1/namespaces/{}/deployments?watch=1",
        shop.namespace
    ));
    let json_patch = r#"patch deploy web --type json -p '[{"op":"test","path":"/spec/template/spec/containers/0/image","value":"web:4"},{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"web:5"}]'"#;
    for (tag, line) in (1..).zip([
        "create --save-config -f -",
        "apply -f -",
        "replace -f -",
        "set image deploy/web web=web:4",
        json_patch,
        "apply --server-side --force-conflicts --field-manager one -f -",
        "apply --server-side --field-manager one -f -",
    ]) {
        let written = kubectl.stdin(web(tag, json!({}))).json(line);
        let image = format!("web:{tag}");
        assert_eq!(
            written["spec"]["template"]["spec"]["containers"][0]["image"], image,
            "{line}"
        );
        assert_eq!(shop.on_each("deploy/web", IMAGE), mirrored(tag), "{line}");
        assert_eq!(shop.shown("deploy/web", IMAGE), image);
        assert_eq!(
            shop.shown("deploy/web", ".spec.template.metadata.annotations"),
            ""
        );
        watch.until(|event| {
            event["object"]["spec"]["template"]["spec"]["containers"][0]["image"] == image
        });
    }
    shop.assert_no_drift();
    for line in ["get deploy -o wide", "get deploy web -o wide"] {
        assert!(kubectl.ok(line).contains(" web:7 "), "{line}");
    }
    assert_eq!(
        kubectl.ok(&format!("get deploy web@west -o jsonpath={{{IMAGE}}}")),
        mirrored(7)[1]
    );

    // A write to one copy is taken as it is, and is drift.
    kubectl.ok("set image deploy/web@west web=web:7");
    assert_eq!(shop.on_each("deploy/web", IMAGE)[1], "web:7");
    let drift = shop.kubemeld().run(&format!("diff -n {}", shop.namespace));
    assert!(
        drift.stdout.contains(&mirrored(7)[1]) && drift.code == Some(3),
        "{drift}"
    );
    shop.kubemeld()
        .ok(&format!("sync --from east --yes -n {}", shop.namespace));
    assert_eq!(shop.on_each("deploy/web", IMAGE), mirrored(7));
}

#[test]
fn classes_patches_and_other_templates_read_back_in_any_version() {
    let shop = Shop::with_config(CONFIG);
    let digest = format!("@sha256:{}", "0".repeat(64));
    let pod = json!({
        "restartPolicy": "Never",
        "initContainers": [{"name": "first", "image": format!("tools/init{digest}")}],
        "containers": [{"name": "report", "image": "quay.io/report"}],
    });
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let items = json!([
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"REGION": "none"}},
        {"apiVersion": "batch/v1beta1", "kind": "CronJob", "metadata": {"name": "report"},
         "spec": {"schedule": "0 0 29 2 *", "jobTemplate": {"spec": {"template": {"spec": pod}}}}},
        {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "web"},
         "spec": {"ingressClassName": "nginx", "defaultBackend": backend}},
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
         "spec": {"storageClassName": "standard", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}},
    ]);
    let apply = shop
        .kubectl(V1_34)
        .stdin(json!({"apiVersion": "v1", "kind": "List", "items": items}));
    apply.ok("apply -f -");
    assert_eq!(apply.ok("apply -f -").matches("unchanged").count(), 4);
    apply.ok("diff -f -");
    shop.assert_no_drift();

    assert_eq!(
        shop.on_each("cm/settings", ".data"),
        [
            r#"{"CLUSTER":"east","REGION":"us"}"#,
            r#"{"CLUSTER":"west","REGION":"eu"}"#
        ]
    );
    assert_eq!(shop.shown("cm/settings", ".data"), r#"{"REGION":"none"}"#);
    let images = ["east", "eu"].map(|it| format!("{it}.example/tools/init{digest}"));
    let first = ".spec.jobTemplate.spec.template.spec.initContainers[0].image";
    assert_eq!(shop.on_each("cronjob/report", first), images);
    assert_eq!(
        shop.on_each("pvc/data", ".spec.storageClassName"),
        ["gp3", "standard"]
    );
    assert_eq!(shop.shown("pvc/data", ".spec.storageClassName"), "standard");
    assert_eq!(
        shop.on_each(
            "ingress/web",
            r".metadata.annotations.kubernetes\.io/ingress\.class"
        )[0],
        "alb"
    );
    assert_eq!(
        shop.on_each("ingress/web", ".spec.ingressClassName")[1],
        "gce"
    );
    for version in ["v1", "v1beta1"] {
        assert_eq!(
            shop.shown(&format!("cronjobs.{version}.batch/report"), first),
            format!("tools/init{digest}")
        );
        let ingress = format!("ingresses.{version}.networking.k8s.io/web");
        assert_eq!(shop.shown(&ingress, ".spec.ingressClassName"), "nginx");
        assert!(
            !shop
                .shown(&ingress, ".metadata.annotations")
                .contains("displaced")
        );
    }
}

#[test]
fn a_patch_in_the_newest_version_holds_for_a_client_of_an_older_one() {
    let shop = Shop::open();
    let patch = json!({"spec": {"defaultBackend": {"service": {"name": "web-${member.name}"}}}});
    let kubectl = shop.kubectl(V1_17).stdin(json!({
        "apiVersion": "extensions/v1beta1", "kind": "Ingress",
        "metadata": {"name": "web", "annotations": own(json!([{"patch": patch}]))},
        "spec": {"backend": {"serviceName": "web", "servicePort": 80}},
    }));
    kubectl.ok("apply -f -");
    let modern = "ingresses.v1.networking.k8s.io/web";
    assert_eq!(
        shop.shown(modern, ".spec.defaultBackend.service.name"),
        "web"
    );
    shop.kubectl(V1_34).ok(&format!(r#"patch {modern} -p '{{"spec":{{"defaultBackend":{{"service":{{"port":{{"number":81}}}}}}}}}}'"#));
    assert_eq!(
        shop.on_each("ingress/web", ".spec.backend")[0],
        r#"{"serviceName":"web-east","servicePort":81}"#
    );
    assert_eq!(
        shop.on_each("ingress/web", ".spec.defaultBackend.service.name")[1],
        "web-west"
    );
    assert_eq!(
        shop.shown(
            "ingresses.v1beta1.extensions/web",
            ".spec.backend.serviceName"
        ),
        "web"
    );
    shop.assert_no_drift();
}

#[test]
fn the_annotation_takes_effect_when_it_is_set_changed_or_removed() {
    for apply in ["apply -f -", "apply --server-side -f -"] {
        let shop = Shop::open();
        let environment = |value: &str| {
            let container = json!({"name": "web", "env": [{"name": "ZONE", "value": value}], "resources": {"limits": {"cpu": 0.5}}});
            own(json!([{"patch": {"spec": {"template": {"spec": {"containers": [container]}}}}}]))
        };
        for (annotations, want) in [
            (json!({}), ["", ""]),
            (environment("${member.name}"), ["east", "west"]),
            (
                environment("a: ${member.labels.region}"),
                ["a: us", "a: eu"],
            ),
            (json!({}), ["", ""]),
        ] {
            let kubectl = shop.kubectl(V1_34).stdin(web(1, annotations));
            kubectl.ok(apply);
            let generations = shop.on_each("deploy/web", ".metadata.generation");
            kubectl.ok(apply);
            assert_eq!(
                shop.on_each("deploy/web", ".metadata.generation"),
                generations,
                "{apply}"
            );
            assert_eq!(
                shop.on_each("deploy/web", ".spec..env[0].value"),
                want,
                "{apply}"
            );
            assert_eq!(
                shop.shown("deploy/web", ".spec.template.spec.containers[0].env"),
                ""
            );
            assert_eq!(
                shop.shown("deploy/web", ".spec.template.spec.containers[0].resources"),
                "{}"
            );
            shop.assert_no_drift();
        }
    }
}

#[test]
fn overridden_replicas_read_as_written_and_become_ready() {
    let shop = Shop::open();
    let kubectl = shop.kubectl(V1_34);
    let entries = json!([{"members": "east", "patch": {"spec": {"replicas": 1}}}]);
    kubectl.stdin(web(1, own(entries))).ok("apply -f -");
    kubectl.ok("scale deploy web --current-replicas=2 --replicas=3");
    assert_eq!(shop.on_each("deploy/web", ".spec.replicas"), ["1", "3"]);
    kubectl.ok("rollout status deploy/web");
    assert_eq!(shop.shown("deploy/web", ".status.readyReplicas"), "3");
    assert!(kubectl.ok("get deploy").contains(" 3/3 "));
    assert_eq!(
        kubectl.json("get deploy web --subresource scale")["spec"]["replicas"],
        3
    );
    shop.assert_no_drift();
}
