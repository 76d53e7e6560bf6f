//! The kinds other than Deployments: StatefulSets, custom resources, autoscalers and budgets.

use super::*;

#[test]
fn a_stateful_set_rolls_out_its_shares() {
    let shop = Shop::open();
    let mut set = web("east=1,west=2", 3);
    (set["kind"], set["spec"]["serviceName"]) = ("StatefulSet".into(), "web".into());
    let kubectl = shop.kubectl(V1_34).stdin(set);
    for line in ["apply -f -", "set image sts/web web=web:2"] {
        kubectl.ok(line);
        kubectl.ok("rollout status sts/web");
        assert_eq!(
            shop.on_each("sts/web", ".status.updatedReplicas"),
            ["1", "2"]
        );
    }
    eventually("a Table of totals", || {
        kubectl.ok("get sts").contains(" 3/3 ")
    });
}

#[test]
fn a_custom_resource_is_split_at_the_paths_of_its_scale() {
    let shop = Shop::open();
    let (kubectl, group) = (
        shop.kubectl(V1_34),
        format!("{}.example.com", shop.namespace),
    );
    let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let _crds = [&shop.east, &shop.west]
        .map(|it| it.api().delete_on_drop(&format!("{crds}/pools.{group}")));
    let version = json!({
        "name": "v1", "served": true, "storage": true,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        "subresources": {"status": {}, "scale": {"specReplicasPath": ".spec.workers.size", "statusReplicasPath": ".status.size"}},
        "additionalPrinterColumns": [{"name": "Size", "type": "integer", "jsonPath": ".spec.workers.size"}],
    });
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "Pool", "plural": "pools"}, "versions": [version]});
    shop.proxy
        .fleet()
        .post(
            crds,
            &json!({"metadata": {"name": format!("pools.{group}")}, "spec": spec}),
        )
        .ok();
    kubectl.ok(&format!(
        "wait crd/pools.{group} --for condition=Established"
    ));
    let pool = json!({
        "apiVersion": format!("{group}/v1"), "kind": "Pool",
        "metadata": {"name": "web", "annotations": {"kubemeld.io/split": "east=1,west=2"}},
        "spec": {"workers": {"size": 6}},
    });
    let (object, size) = (format!("pools.{group}/web"), ".spec.workers.size");
    kubectl.stdin(&pool).ok("apply -f -");
    assert!(kubectl.stdin(&pool).ok("apply -f -").contains("unchanged"));
    assert_eq!(shop.on_each(&object, size), ["2", "4"]);
    kubectl.ok(&format!("scale {object} --replicas=9"));
    assert_eq!(shop.on_each(&object, size), ["3", "6"]);
    assert_eq!(shop.shown(&object, size), "9");
    assert!(compact(&kubectl.ok(&format!("get pools.{group}")))[1].starts_with("web 9 "));
    for (member, count) in [("east", 3), ("west", 5)] {
        kubectl.ok(&format!(r#"patch {object}@{member} --subresource status --type merge -p '{{"status":{{"size":{count}}}}}'"#));
    }
    assert_eq!(
        kubectl.json(&format!("get {object} --subresource scale"))["status"]["replicas"],
        8
    );
    shop.assert_no_drift();
}

#[test]
fn a_split_autoscaler_scales_each_member_and_the_fleet_shows_the_sum() {
    // The shared members run no autoscaler, which would edit other tests' objects.
    let start = |release: Release, name: &str| {
        let member = Spec::new(release).start().unwrap();
        let (access, folder) = (member.admin().named(name), lab::scratch(name).unwrap());
        let kubeconfig = folder.path().join("kubeconfig");
        lab::write_kubeconfig(&kubeconfig, &[&access]).unwrap();
        let controller = lab::controller_manager(release, &kubeconfig, "horizontalpodautoscaling");
        (access, controller.unwrap(), member, folder)
    };
    let (east, west) = (start(V1_17, "east"), start(V1_34, "west"));
    let proxy = Proxy::start(&[&east.0, &west.0], &[]);
    let namespace = proxy.fleet().namespace("shop");
    let kubectl = proxy.kubectl(V1_34).namespace(&namespace);
    let get = |objects: &str, path: &str| {
        let printed = kubectl.ok(&format!(
            "get {objects} --no-headers -o custom-columns=X:{path}"
        ));
        compact(&printed)
    };
    kubectl
        .stdin(web("east=1,west=2", Value::Null))
        .ok("apply -f -");
    let autoscaler = |least: i32| {
        kubectl.stdin(json!({
            "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler",
            "metadata": {"name": "web", "annotations": {"kubemeld.io/split": "east=1,west=2"}},
            "spec": {
                "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
                "minReplicas": least, "maxReplicas": 12,
            },
        }))
    };
    assert!(
        autoscaler(1)
            .fails("apply -f -")
            .contains("minReplicas to at least 2")
    );
    autoscaler(6).ok("apply -f -");
    let all = "web web@east web@west";
    assert_eq!(
        get(&format!("hpa {all}"), ".spec.minReplicas"),
        ["6", "2", "4"]
    );
    assert_eq!(
        get(&format!("hpa {all}"), ".spec.maxReplicas"),
        ["12", "4", "8"]
    );
    assert!(compact(&kubectl.ok("get hpa"))[1].contains(" 6 12 "));
    assert!(autoscaler(6).ok("apply -f -").contains("unchanged"));
    eventually_eq(|| get(&format!("deploy {all}"), REPLICAS), ["6", "2", "4"]);
    kubemeld()
        .env("KUBECONFIG", proxy.kubeconfig())
        .ok(&format!("diff -n {namespace}"));

    kubectl.ok("scale deploy web@east --replicas=0");
    assert!(
        autoscaler(3)
            .run("apply -f -")
            .stderr
            .contains(r#"no replica on member "east""#)
    );
}

#[test]
fn a_budget_that_a_share_cannot_meet_warns_whichever_comes_last() {
    let shop = Shop::open();
    let kubectl = shop.kubectl(V1_34);
    let warning = r#"the share of "web" on member "east" is 2"#;
    kubectl.stdin(web("east=1,west=2", 6)).ok("apply -f -");
    let budget = kubectl.run("create pdb web --selector app=web --min-available 3");
    assert!(
        budget.stderr.contains(warning) && !budget.stderr.contains(r#""west" is"#),
        "{budget}"
    );
    let roomy = kubectl.stdin(web("east=1,west=2", 12)).run("apply -f -");
    assert!(!roomy.stderr.contains("PodDisruptionBudget"), "{roomy}");
    assert!(
        kubectl
            .stdin(web("east=1,west=2", 6))
            .run("apply -f -")
            .stderr
            .contains(warning)
    );
}
