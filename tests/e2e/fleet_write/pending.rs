//! A copy that lacks an acknowledged write is not ready, though its member is up and says that it is.

use super::outages::{PARTIAL, assert_queued, drain, relayed};
use super::*;

#[test]
fn a_rollout_waits_for_a_copy_whose_write_is_held() {
    let (pair, mut relay) = relayed(PARTIAL);
    // With no pods to wait for, each member finishes a rollout by itself.
    let mut web = deployment("web", "v1");
    web["spec"]["replicas"] = 0.into();
    let (all, path) = (
        pair.path("apps/deployments"),
        pair.path("apps/deployments/web"),
    );
    pair.fleet.post(&all, &web).ok();
    pair.kubectl().ok("rollout status deployment/web");

    let image = |image: &str| json!({"spec": deployment("web", image)["spec"]});
    relay.cut();
    assert_queued(&pair.fleet.patch(&path, STRATEGIC, &image("v2")));
    pair.west.patch(&path, STRATEGIC, &image("by-hand")).ok();
    relay.heal().unwrap();
    drain(&pair);
    for member in pair.members() {
        member
            .kubectl(V1_34)
            .namespace(&pair.namespace)
            .ok("rollout status deployment/web");
    }

    let is_held_back = |shown: &Value| {
        shown["status"]["observedGeneration"].as_i64() < shown["metadata"]["generation"].as_i64()
    };
    assert!(is_held_back(&pair.fleet.get(&path).ok()));
    assert!(is_held_back(&pair.fleet.get(&all).items()[0]));
    let mut rollout = pair.kubectl().spawn("rollout status deployment/web");
    rollout.wait_for("Waiting for deployment spec update");

    pair.sync("--from east");
    assert_has(&rollout.finish().ok(), &["successfully rolled out"]);
    assert_eq!(
        pair.each(&path, "/spec/template/spec/containers/0/image"),
        ["v2", "v2"]
    );
}
