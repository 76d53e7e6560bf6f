//! Server-side apply across versions, and on a member without it.

use super::*;

#[test]
fn ownership_holds_across_versions() {
    let new = Cluster::of(V1_34);
    assert_eq!(
        new.apply("ingresses", "old", &beta_ingress("web", 80)).code,
        201
    );
    let backend = json!({"defaultBackend": {"service": {"name": "web", "port": {"number": 81}}}});
    let other = object(V1, "Ingress", "web", backend);
    assert_says(
        &new.apply("ingresses", "new", &other).fails(409),
        &["conflict with \"old\""],
    );
    new.apply("ingresses", "new&force=true", &other).ok();
    assert_says(
        &new.apply("ingresses", "old", &beta_ingress("web", 80))
            .fails(409),
        &["conflict with \"new\""],
    );

    let mut copied = new.read(BETA, "ingresses/web");
    copied["metadata"]["managedFields"][0]["apiVersion"] = BETA.into();
    new.proxied
        .put(&new.at(BETA, "ingresses/web"), &copied)
        .ok();
    let entries = new.stored(V1, "ingresses/web")["metadata"]["managedFields"].take();
    let entries = entries.as_array().unwrap();
    assert!(
        !entries.is_empty() && entries.iter().all(|entry| entry["apiVersion"] == V1),
        "{entries:?}"
    );
}

#[test]
fn an_old_versions_defaults_fill_only_what_nobody_has_set() {
    let new = Cluster::of(V1_34);
    let mut web = workload("apps/v1beta1", "Deployment", "web");
    new.apply("deployments", "chart", &web).ok();
    web["spec"]["template"]["metadata"]["labels"]["more"] = "yes".into();
    new.apply("deployments", "chart", &web).ok();
    let spec = new.stored("apps/v1", "deployments/web")["spec"].take();
    assert_eq!(
        (&spec["selector"], &spec["revisionHistoryLimit"]),
        (&json!({"matchLabels": {"app": "web"}}), &json!(2))
    );

    new.apply(
        "deployments",
        "scaler",
        &object(BETA, "Deployment", "web", json!({"replicas": 0})),
    )
    .ok();
    let mut want = spec;
    want["replicas"] = 0.into();
    assert_eq!(new.stored("apps/v1", "deployments/web")["spec"], want);
}

#[test]
fn each_manager_has_its_own_retained_fields() {
    let old = Cluster::of(V1_17);
    let routes = ingress("web", &[("/", "Prefix")]);
    let class = object(V1, "Ingress", "web", json!({"ingressClassName": "edge"}));
    assert_warns(&old.apply("ingresses", "routes", &routes), &["pathType"]);
    let both = old.apply("ingresses", "class", &class).ok();
    assert_eq!(
        (path_types(&both), text(&both["spec"]["ingressClassName"])),
        (vec!["/ Prefix".to_owned()], "edge")
    );

    let exact = ingress("web", &[("/", "Exact")]);
    assert_says(
        &old.apply("ingresses", "rival", &exact).fails(409),
        &["\"routes\"", "pathType"],
    );
    for (options, config, want) in [
        ("rival&force=true", exact.clone(), "/ Exact"),
        ("rival", exact, "/ Exact"),
        (
            "routes&force=true",
            ingress("web", &[("/", "ImplementationSpecific")]),
            "/ ImplementationSpecific",
        ),
    ] {
        assert_eq!(
            path_types(&old.apply("ingresses", options, &config).ok()),
            [want],
            "{options}"
        );
    }
    let without = old
        .apply(
            "ingresses",
            "class",
            &object(V1, "Ingress", "web", json!({})),
        )
        .ok();
    assert_eq!(without["spec"]["ingressClassName"], Value::Null);
    assert_says(
        &old.apply("ingresses", "routes", &ingress("web", &[("/", "Odd")]))
            .fails(422),
        &["pathType"],
    );
}

#[test]
fn a_retained_value_has_its_defaults_and_two_managers_can_agree_on_it() {
    let old = Cluster::of(V1_17);
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let behavior = json!({"scaleDown": {"stabilizationWindowSeconds": 60}});
    let spec = json!({"scaleTargetRef": target, "maxReplicas": 5, "behavior": behavior});
    let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec);
    for manager in ["one", "other"] {
        let applied = old
            .apply("horizontalpodautoscalers", manager, &autoscaler)
            .ok();
        let down = &applied["spec"]["behavior"]["scaleDown"];
        assert_eq!(
            (
                &down["stabilizationWindowSeconds"],
                text(&down["selectPolicy"])
            ),
            (&json!(60), "Max")
        );
    }
}

#[test]
fn a_member_without_apply_gets_a_three_way_merge_that_keeps_no_secret() {
    let oldest = Cluster::of(V1_15);
    let secret = |data: Value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "data": data, "immutable": false});
    let (one, two) = ("aHVudGVyMg==", "c3dvcmRmaXNo");
    assert_eq!(
        oldest
            .apply("secrets", "a", &secret(json!({"mine": one, "both": one})))
            .code,
        201
    );
    oldest
        .apply(
            "secrets",
            "b&force=true",
            &secret(json!({"theirs": two, "both": one})),
        )
        .ok();
    let last = oldest
        .apply("secrets", "a", &secret(json!({"new": two})))
        .ok();
    assert_eq!(
        last["data"],
        json!({"both": one, "new": two, "theirs": two})
    );
    assert_eq!(
        oldest
            .apply("secrets", "a", &secret(json!({"new": two})))
            .ok(),
        last
    );
    let metadata = oldest.stored("v1", "secrets/keys")["metadata"].to_string();
    assert!(
        metadata.contains(RETAINED) && !metadata.contains(one) && !metadata.contains(two),
        "{metadata}"
    );
    assert!(!has_retained(&last));

    oldest
        .apply(
            "ingresses",
            "a&dryRun=All",
            &ingress("dry", &[("/", "Prefix")]),
        )
        .ok();
    oldest
        .apply("ingresses", "a", &ingress("web", &[("/", "Prefix")]))
        .ok();
    assert_eq!(
        path_types(
            &oldest
                .apply("ingresses", "a", &ingress("web", &[("/", "Exact")]))
                .ok()
        ),
        ["/ Exact"]
    );
    let misnamed = oldest.at(V1, "ingresses/other?fieldManager=a");
    oldest
        .proxied
        .patch(&misnamed, APPLY, &ingress("third", &[("/", "Exact")]))
        .fails(400);
    assert_eq!(
        oldest.proxied.get(&oldest.at(V1, "ingresses")).names(),
        ["web"]
    );
}

#[test]
fn a_quantity_may_be_a_number_also_where_the_member_wants_text() {
    let quota = object(
        "v1",
        "ResourceQuota",
        "all",
        json!({"hard": {"cpu": 0.5, "pods": 3}}),
    );
    let applied = Cluster::of(V1_17)
        .apply("resourcequotas", "me", &quota)
        .ok();
    assert_eq!(applied["spec"]["hard"], json!({"cpu": "500m", "pods": "3"}));
}
