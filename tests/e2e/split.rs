//! Replicas that are divided between the members.

mod kinds;
mod weights;

use crate::support::*;

const REPLICAS: &str = ".spec.replicas";

/// A Deployment; `split` and `replicas` are left out where they are null.
fn web(split: impl Into<Value>, replicas: impl Into<Value>) -> Value {
    let mut web = json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": "web", "annotations": {"kubemeld.io/split": split.into()}},
        "spec": {
            "replicas": replicas.into(),
            "selector": {"matchLabels": {"app": "web"}},
            "template": {
                "metadata": {"labels": {"app": "web"}},
                "spec": {"containers": [{"name": "web", "image": "web:1"}]},
            },
        },
    });
    for map in ["/metadata/annotations", "/spec"] {
        web.pointer_mut(map)
            .unwrap()
            .as_object_mut()
            .unwrap()
            .retain(|_, it| !it.is_null());
    }
    web
}

#[test]
fn the_fleet_shows_totals_and_is_ready_when_every_share_is() {
    let shop = Shop::open();
    let kubectl = shop.kubectl(V1_34).stdin(web("east=1,west=2", 6));
    kubectl.ok("apply -f -");
    assert_eq!(shop.on_each("deploy/web", REPLICAS), ["2", "4"]);
    assert!(kubectl.ok("apply -f -").contains("unchanged"));
    kubectl.ok("rollout status deploy/web");

    shop.kubelets[1].hold();
    shop.kubectl(V1_17)
        .ok("scale deploy web --current-replicas=6 --replicas=9");
    assert_eq!(shop.on_each("deploy/web", REPLICAS), ["3", "6"]);
    let mut wait = kubectl.spawn("rollout status deploy/web");
    wait.wait_for("7 of 9 updated replicas are available");
    assert!(wait.is_running());
    shop.kubelets[1].release();
    wait.finish().ok();
    for line in ["get deploy", "get deploy web"] {
        assert!(
            compact(&kubectl.ok(line))[1].starts_with("web 9/9 9 9 "),
            "{line}"
        );
    }
    assert_eq!(shop.shown("deploy/web", ".status.availableReplicas"), "9");
    let scale = kubectl.json("get deploy web --subresource scale");
    assert_eq!(
        [&scale["spec"]["replicas"], &scale["status"]["replicas"]],
        [9, 9]
    );

    // A member's own autoscaler moves its share, and other writes leave that alone.
    kubectl.ok("scale deploy web@east --replicas=5");
    kubectl.ok("set image deploy/web web=web:2");
    assert_eq!(shop.shown("deploy/web", REPLICAS), "11");
    kubectl.ok("scale deploy web --replicas=12");
    assert_eq!(shop.on_each("deploy/web", REPLICAS), ["5", "7"]);
    shop.assert_no_drift();
    kubectl.ok("scale deploy web --replicas=0");
    assert_eq!(shop.on_each("deploy/web", REPLICAS), ["0", "0"]);
}

#[test]
fn helm_waits_for_every_share() {
    for major in [3, 4] {
        let shop = Shop::open();
        let helm = shop.proxy.fleet().helm(major).namespace(&shop.namespace);
        helm.write(
            "chart/Chart.yaml",
            "{apiVersion: v2, name: shop, version: 1.0.0}",
        );
        helm.write(
            "chart/templates/web.yaml",
            web("east=1,west=2", 6).to_string(),
        );
        shop.kubelets[1].hold();
        let mut install = helm.spawn("install shop ./chart --wait");
        install.wait_for("is not ready on member");
        assert_eq!(
            helm.json("status shop")["info"]["status"],
            "pending-install"
        );
        shop.kubelets[1].release();
        install.finish().ok();

        helm.write(
            "chart/templates/web.yaml",
            web("east=2,west=1", 3)
                .to_string()
                .replace("web:1", "web:2"),
        );
        helm.ok("upgrade shop ./chart --wait");
        assert_eq!(
            shop.on_each("deploy/web", ".status.updatedReplicas"),
            ["2", "1"]
        );
        helm.ok("rollback shop 1 --wait");
        assert_eq!(shop.on_each("deploy/web", REPLICAS), ["2", "4"]);
    }
}

#[test]
fn the_last_written_share_stands_in_for_a_member_that_is_down() {
    let mut shop = Shop::with_config("onMemberDown: partial");
    let kubectl = shop.kubectl(V1_34);
    kubectl.stdin(web("east=1,west=2", 3)).ok("apply -f -");
    kubectl.ok("scale deploy web --replicas=6");
    kubectl.ok("rollout status deploy/web");
    shop.relay.cut();
    assert_eq!(shop.shown("deploy/web", REPLICAS), "6");
    kubectl.fails("rollout status deploy/web --timeout=2s");
    kubectl.ok("scale deploy web --replicas=9");
    assert_eq!(shop.shown("deploy/web", REPLICAS), "9");
    shop.relay.heal().unwrap();
    eventually("the journal to be empty", || {
        shop.kubemeld().run("status").code == Some(0)
    });
    assert_eq!(shop.on_each("deploy/web", REPLICAS), ["3", "6"]);

    // A copy that is made anew gets that share too.
    kubectl.ok("delete deploy web@west");
    assert_eq!(shop.shown("deploy/web", REPLICAS), "9");
    shop.kubemeld()
        .ok(&format!("sync --from east --yes -n {}", shop.namespace));
    assert_eq!(shop.on_each("deploy/web", REPLICAS), ["3", "6"]);
}

#[test]
fn a_split_that_cannot_be_made_is_a_422() {
    let shop = Shop::open();
    let deployments = format!("/apis/apps/v1/namespaces/{}/deployments", shop.namespace);
    for (split, replicas, words) in [
        ("half", json!(2), "`even`"),
        ("north=1", json!(2), "east, west"),
        ("even", json!(-1), "between 0"),
        ("even", json!("6"), "whole number"),
        ("even", json!(1.5), "whole number"),
        ("even", json!(u64::MAX), "whole number"),
    ] {
        let refusal = shop
            .proxy
            .fleet()
            .post(&deployments, &web(split, replicas))
            .fails(422);
        assert!(refusal.contains(words), "{refusal}");
    }
    let kubectl = shop.kubectl(V1_34);
    kubectl.stdin(web("even", 4)).ok("create -f -");
    for line in [
        "apply --validate=false -f -",
        "apply --validate=false --server-side --force-conflicts -f -",
        "replace --validate=false -f -",
        r#"patch deploy web --type merge -p '{"spec":{"replicas":"6"}}'"#,
        r#"patch deploy web --subresource scale --type merge -p '{"spec":{"replicas":"6"}}'"#,
    ] {
        kubectl.stdin(web("even", "6")).fails(line);
        assert_eq!(shop.on_each("deploy/web", REPLICAS), ["2", "2"], "{line}");
    }
    let render = |manifest: Value| shop.kubemeld().stdin(manifest).fails("render -f -");
    assert!(render(web("even", "6")).contains("whole number"));
    let mut misspelled = web("even", 6);
    misspelled["kind"] = "deployment".into();
    assert!(render(misspelled).contains("check the spelling"));

    let map = json!({"metadata": {"name": "motd", "annotations": {"kubemeld.io/split": "even"}}});
    assert!(
        shop.proxy
            .fleet()
            .post(&shop.path("configmaps"), &map)
            .fails(422)
            .contains("`scale`")
    );
}
