//! A member that is upgraded in place, and can then hold what was retained.

use super::*;

#[test]
fn a_retained_field_stays_shown_and_takes_effect_only_when_it_is_sent() {
    let mut upgraded = Spec::new(V1_21).named("upgraded").start().unwrap();
    let mut cluster = Cluster::with(&upgraded, &[]);
    let probe = json!({"grpc": {"port": 9000}});
    let pod = json!({"containers": [{"name": "web", "image": "web:1", "readinessProbe": probe}], "os": {"name": "linux"}});
    let written = cluster
        .create("deployments", &running("Deployment", "web", &pod))
        .ok();
    let spec = json!({"ports": [{"port": 80}], "internalTrafficPolicy": "Local"});
    for name in ["named", "edited"] {
        cluster
            .create("services", &object("v1", "Service", name, spec.clone()))
            .ok();
    }
    let mut report = cron_job("batch/v1", "report");
    report["spec"]["timeZone"] = "Europe/Oslo".into();
    cluster.create("cronjobs", &report).ok();

    upgraded.upgrade(V1_34).unwrap();
    cluster.proxy.restart();
    cluster.proxied = cluster.proxy.cluster(&upgraded);
    let (proxied, direct) = (&cluster.proxied, upgraded.api());
    let policies = |api: &Api| {
        let services = api.get(&cluster.at("v1", "services")).items();
        Value::from_iter(
            services
                .iter()
                .map(|it| it["spec"]["internalTrafficPolicy"].clone()),
        )
    };
    assert_eq!(policies(proxied), json!(["Local", "Local"]));
    assert_eq!(policies(&direct), json!(["Cluster", "Cluster"]));
    for (name, policy) in [("named", "Local"), ("edited", "Cluster")] {
        let patch = json!({"spec": {"internalTrafficPolicy": policy}});
        proxied
            .patch(
                &cluster.at("v1", &format!("services/{name}")),
                MERGE,
                &patch,
            )
            .ok();
    }
    for api in [proxied, &direct] {
        assert_eq!(policies(api), json!(["Cluster", "Local"]));
    }

    let path = cluster.at("batch/v1", "cronjobs/report");
    assert_eq!(proxied.get(&path).ok()["spec"]["timeZone"], "Europe/Oslo");
    direct
        .patch(&path, MERGE, &json!({"spec": {"timeZone": "Asia/Tokyo"}}))
        .ok();
    assert_eq!(proxied.get(&path).ok()["spec"]["timeZone"], "Asia/Tokyo");

    let web = cluster.at("apps/v1", "deployments/web");
    let template = |api: &Api| api.get(&web).ok()["spec"]["template"].take();
    let before = template(&direct);
    let pod_of = |deployment: &Value| deployment["spec"]["template"]["spec"].clone();
    assert_eq!(pod_of(&proxied.get(&web).ok()), pod_of(&written));
    let label = json!([{"op": "add", "path": "/metadata/labels", "value": {"a": "b"}}]);
    let labelled = proxied.patch(&web, JSON_PATCH, &label).ok();
    assert_eq!(pod_of(&labelled), pod_of(&written));
    assert_eq!(template(&direct), before);
    proxied.put(&web, &labelled).ok();
    let stored = direct.get(&web).ok();
    let held = &stored["spec"]["template"]["spec"];
    assert_eq!(
        (
            &held["os"],
            &held["containers"][0]["readinessProbe"]["grpc"]["port"]
        ),
        (&pod["os"], &json!(9000))
    );
    assert!(!stored.to_string().contains(RETAINED), "{stored}");
}
