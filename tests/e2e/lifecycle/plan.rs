//! `kubemeld plan`, and the migration of what it finds, on a member that is upgraded in place.

use std::collections::BTreeSet;

use super::*;

#[test]
fn each_thing_that_an_upgrade_would_break_is_named_with_its_remedy() {
    let mut old = Spec::new(V1_17).start().unwrap();
    let proxy = Proxy::start(
        &[old.admin().named("old"), member(V1_34).admin().named("new")],
        &[],
    );
    let commands = kubemeld().env("KUBECONFIG", proxy.kubeconfig());
    assert_has(
        &commands.ok("plan old --to 1.25"),
        &["Nothing needs attention before old goes from 1.17 to 1.25."],
    );

    let (direct, namespace) = (old.api().kubectl(V1_17), proxy.fleet().namespace("plan"));
    let apply = |object: Value| direct.stdin(object).ok("apply -f -");
    let named = |api_version: &str, kind: &str, name: &str, more: Value| {
        let mut object =
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
        json_patch::merge(&mut object, &more);
        object
    };
    apply(named(
        "extensions/v1beta1",
        "Ingress",
        "applied",
        json!({"spec": {"backend": {"serviceName": "web", "servicePort": 80}}}),
    ));
    let uid = direct.json("get ingress applied")["metadata"]["uid"].clone();
    let owner = json!({"apiVersion": "extensions/v1beta1", "kind": "Ingress", "name": "applied", "uid": uid});
    direct
        .stdin(named(
            "v1",
            "ConfigMap",
            "owned",
            json!({"metadata": {"ownerReferences": [owner]}}),
        ))
        .ok("create -f -");
    for (name, groups) in [
        ("stale", json!(["extensions"])),
        ("fine", json!(["extensions", "networking.k8s.io"])),
    ] {
        let rules = json!([{"apiGroups": groups, "resources": ["ingresses"], "verbs": ["get"]}]);
        apply(named(
            "rbac.authorization.k8s.io/v1",
            "Role",
            name,
            json!({"rules": rules}),
        ));
    }
    let webhook = |name: &str, versions: Value| {
        let rule = json!({"apiGroups": ["batch"], "apiVersions": versions, "resources": ["cronjobs"], "operations": ["CONNECT"]});
        let service = json!({"service": {"namespace": "none", "name": "none"}});
        json!({"name": name, "rules": [rule], "clientConfig": service, "sideEffects": "None", "admissionReviewVersions": ["v1"]})
    };
    let webhooks = [
        webhook("stale.example.com", json!(["v1beta1"])),
        webhook("fine.example.com", json!(["*"])),
    ];
    apply(named(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "guard",
        json!({"webhooks": webhooks}),
    ));
    let any = json!({"rule": "RunAsAny"});
    let policy =
        json!({"seLinux": any, "runAsUser": any, "supplementalGroups": any, "fsGroup": any});
    apply(named(
        "policy/v1beta1",
        "PodSecurityPolicy",
        "lax",
        json!({"spec": policy}),
    ));
    let helm = old.api().helm(3);
    write_chart(&helm, false);
    helm.ok("install shop ./chart --disable-openapi-validation");
    let mut probed = workload("probed", 1, json!({}));
    probed["spec"]["template"]["spec"]["containers"][0]["startupProbe"] =
        json!({"tcpSocket": {"port": 80}});
    probed["spec"]["template"]["spec"]["hostUsers"] = false.into();
    let path = json!({"path": "/", "pathType": "Exact", "backend": {"service": {"name": "web", "port": {"number": 80}}}});
    for object in [
        probed,
        named(
            "networking.k8s.io/v1",
            "Ingress",
            "exact",
            json!({"spec": {"rules": [{"http": {"paths": [path]}}]}}),
        ),
    ] {
        proxy
            .kubectl(V1_34)
            .namespace(&namespace)
            .stdin(object)
            .ok("apply -f -");
    }
    proxy.fleet().get("/apis/batch/v1beta1/cronjobs").ok();

    let concerns = |to: &str| {
        let plan = commands.json_with_code(&format!("plan old --to {to}"), 3);
        let concern = |it: &Value| {
            format!(
                "{} {}",
                text(&it["topic"]),
                it["object"]["name"].as_str().unwrap_or("-")
            )
        };
        plan["concerns"]
            .as_array()
            .unwrap()
            .iter()
            .map(concern)
            .collect::<Vec<_>>()
    };
    let for_people = ["noSuccessor lax", "webhook guard", "role stale", "caller -"];
    let for_migrate = [
        "helmRelease sh.helm.release.v1.shop.v1",
        "lastApplied applied",
        "reference owned",
        "retainedField probed",
        "retainedField exact",
    ];
    assert_eq!(
        BTreeSet::from_iter(concerns("1.25")),
        for_people
            .iter()
            .chain(&for_migrate)
            .map(|it| it.to_string())
            .collect()
    );
    assert_eq!(concerns("1.21"), for_migrate[3..]);
    let said = commands.run("plan old --to 1.25").stdout;
    assert_has(
        &said,
        &[
            "stale.example.com",
            "containers[0].startupProbe",
            "paths[0].pathType",
            "batch/v1beta1 CronJob",
            "Remedy: grant them in networking.k8s.io",
        ],
    );
    assert!(
        !said.contains("fine") && !said.contains("hostUsers"),
        "{said}"
    );
    assert_has(
        &commands.fails("plan old --to 1.16"),
        &["runs 1.17 already"],
    );
    assert_eq!(commands.run("plan old --to soon").code, Some(2));

    old.upgrade(V1_21).unwrap();
    eventually("the proxy to see the upgrade", || {
        commands.run("status").stdout.contains("v1.21")
    });
    commands.ok("migrate old --yes");
    assert_eq!(concerns("1.25"), for_people);
    assert_has(&commands.ok("migrate old --yes"), &["0 done"]);
    let direct = old.api().kubectl(V1_34);
    assert_eq!(
        direct.json("get cm owned")["metadata"]["ownerReferences"][0]["apiVersion"],
        "networking.k8s.io/v1"
    );
    assert_has(
        &direct.ok("apply view-last-applied ingress/applied"),
        &["networking.k8s.io/v1", "defaultBackend"],
    );
    assert_has(
        &direct.ok(&format!(
            "get deploy,ingress -n {namespace} -o 'jsonpath={{..startupProbe}} {{..pathType}}'"
        )),
        &["80", "Exact"],
    );
    commands.ok(&format!("diff -n {namespace}"));
}
