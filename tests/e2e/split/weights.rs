//! Changing the weights, and adding or removing the annotation.

use super::*;

#[test]
fn a_share_falls_only_when_the_raised_one_is_ready_even_across_a_restart() {
    for apply in ["apply -f -", "apply --server-side -f -"] {
        let mut shop = Shop::open();
        let kubectl = shop.kubectl(V1_34);
        let set = |split: Value, replicas: i32| drop(kubectl.stdin(web(split, replicas)).ok(apply));
        set(Value::Null, 3);
        set("east=2,west=1".into(), 3);
        assert_eq!(shop.on_each("deploy/web", REPLICAS), ["2", "1"]);
        kubectl.ok("rollout status deploy/web");

        shop.kubelets[1].hold();
        set("east=1,west=2".into(), 3);
        shop.proxy.restart();
        eventually_eq(
            || shop.on_each("deploy/web", ".status.replicas"),
            ["2", "2"],
        );
        kubectl.fails("rollout status deploy/web --timeout=2s");
        assert!(
            shop.kubemeld()
                .run("status")
                .stdout
                .contains("rebalance deployments")
        );
        // The same manifest again, and a write to another object, neither wait nor undo anything.
        set("east=1,west=2".into(), 3);
        kubectl.ok("create configmap other");
        assert_eq!(shop.on_each("deploy/web", REPLICAS), ["2", "2"]);
        assert_eq!(shop.shown("deploy/web", REPLICAS), "3");

        shop.kubelets[1].release();
        kubectl.ok("rollout status deploy/web");
        assert_eq!(shop.on_each("deploy/web", REPLICAS), ["1", "2"]);
        eventually("the journal to be empty", || {
            shop.kubemeld().run("status").code == Some(0)
        });
        set("east=1,west=2".into(), 6);
        assert_eq!(shop.on_each("deploy/web", REPLICAS), ["2", "4"]);
        set(Value::Null, 6);
        assert_eq!(shop.on_each("deploy/web", REPLICAS), ["6", "6"]);
        shop.assert_no_drift();
    }
}

#[test]
fn scaling_while_a_share_is_pending_keeps_the_total() {
    let shop = Shop::open();
    let kubectl = shop.kubectl(V1_34);
    kubectl.stdin(web("east=1", 4)).ok("create -f -");
    assert_eq!(shop.on_each("deploy/web", REPLICAS), ["4", "0"]);
    shop.kubelets[1].hold();
    kubectl.ok("annotate deploy web --overwrite kubemeld.io/split=even");
    for (total, running) in [("6", ["4", "3"]), ("8", ["4", "4"]), ("2", ["1", "1"])] {
        kubectl.ok(&format!("scale deploy web --replicas={total}"));
        assert_eq!(shop.shown("deploy/web", REPLICAS), total);
        assert_eq!(shop.on_each("deploy/web", REPLICAS), running);
    }
}

#[test]
fn an_applier_that_leaves_the_replicas_to_others_never_resets_them() {
    let shop = Shop::open();
    let kubectl = shop.kubectl(V1_34);
    let apply = |split: &str| {
        drop(
            kubectl
                .stdin(web(split, Value::Null))
                .ok("apply --server-side -f -"),
        )
    };
    apply("even");
    assert_eq!(shop.on_each("deploy/web", REPLICAS), ["1", "1"]);
    kubectl.ok("scale deploy web --replicas=4");
    for (split, want) in [
        ("even", ["2", "2"]),
        ("east=1,west=3", ["1", "3"]),
        ("west=1", ["0", "4"]),
    ] {
        apply(split);
        kubectl.ok("rollout status deploy/web");
        assert_eq!(shop.on_each("deploy/web", REPLICAS), want, "{split}");
        apply(split);
        assert_eq!(shop.on_each("deploy/web", REPLICAS), want, "{split}");
    }
}
