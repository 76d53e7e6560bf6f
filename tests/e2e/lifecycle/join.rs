//! `kubemeld join` and `sync --to`.

use super::*;

#[test]
fn a_join_fills_the_new_member_changes_no_other_and_ends_when_it_is_ready() {
    let mut fleet = Fleet::start(2);
    fleet.apply(&workload("web", 1, json!({})));
    fleet.apply(&settings("all", json!({})));
    fleet.apply(&settings("own", json!({"kubemeld.io/placement": "old"})));
    fleet.apply(&settings(
        "theirs",
        json!({"kubemeld.io/placement": "mid,new"}),
    ));
    fleet
        .kubectl()
        .ok("set image deploy/web@old app=app:canary");
    fleet.kubectl().ok("rollout status deploy/web");
    fleet.add_new();
    let versions =
        || fleet.on_each("deploy/web cm/all", ".items[*].metadata.resourceVersion")[..2].to_vec();
    let before = versions();

    assert_has(
        &fleet.run("join new --from old", 1),
        &["create namespaces shop on new", "nothing was changed"],
    );
    assert_eq!(fleet.holders("cm/all"), [true, true, false]);
    fleet.kubelets[2].hold();
    let waited = fleet.run("join new --from old --yes --timeout 2s", 3);
    assert_has(
        &waited,
        &[
            "not ready: deployments.apps shop/web on new",
            "shop/theirs on new: old has no copy to give it; join --from mid",
        ],
    );
    assert_eq!(
        fleet.on_each("deploy/web", IMAGE),
        ["app:canary", "app:1", "app:canary"]
    );
    assert_eq!(fleet.holders("cm/own"), [true, false, false]);

    fleet.run("sync --from mid --to new --yes -l '!none'", 0);
    assert_eq!(
        fleet.on_each("deploy/web", IMAGE),
        ["app:canary", "app:1", "app:1"]
    );
    let mut again = fleet.kubemeld().spawn(&format!(
        "join new --from mid -o json -n {}",
        fleet.namespace
    ));
    again.wait_for("waiting for 1 of");
    fleet.kubelets[2].release();
    assert_eq!(
        serde_json::from_str::<Value>(&again.finish().ok()).unwrap()["done"],
        json!([])
    );
    assert_eq!(versions(), before);
    assert_eq!(
        fleet.kubectl().json("get deploy web")["metadata"]["annotations"]["kubemeld.io/clusters"],
        "old,mid,new"
    );
    fleet
        .kubectl()
        .stdin(workload("web", 2, json!({})))
        .ok("apply --server-side --force-conflicts -f -");
    assert_eq!(fleet.on_each("deploy/web", REPLICAS), ["2"; 3]);
    fleet.run("diff", 0);

    assert_has(
        &fleet.run("join nwe --from old --yes", 1),
        &["\"nwe\" is not a member"],
    );
    assert_has(&fleet.run("join new --from new --yes", 1), &["another one"]);
}

#[test]
fn every_command_does_the_right_thing_with_the_proxys_kubeconfig() {
    let fleet = Fleet::start(3);
    let table = compact(
        &fleet
            .kubemeld()
            .ok("versions deploy psp ingresses.networking.k8s.io"),
    );
    for row in [
        "KIND APIVERSION old mid new",
        "Ingress extensions/v1beta1 native translated translated",
        "Ingress networking.k8s.io/v1 translated native native",
        "Deployment apps/v1 native native native",
        "PodSecurityPolicy policy/v1beta1 native unavailable unavailable",
    ] {
        assert!(
            table.contains(&row.to_owned()),
            "{row} is not in {table:#?}"
        );
    }
    assert_eq!(
        compact(&fleet.kubemeld().ok("versions deploy --context new"))[0],
        "KIND APIVERSION new"
    );
    assert_has(
        &fleet.kubemeld().fails("versions ingreses"),
        &["did you mean \"ingresses\""],
    );
    fleet.kubemeld().fails("versions ingresses.example.com");
    let own = kubemeld().reaching(&fleet.members[2]);
    assert_has(
        &own.ok("versions psp ing"),
        &["PodSecurityPolicy", "Ingress"],
    );

    let exported = fleet.kubemeld();
    for line in ["check", "serve --context old"] {
        assert_has(
            &exported.fails(line),
            &["KUBECONFIG is still set to the file that kubemeld wrote"],
        );
    }
    let usual = exported.write(".kube/config", "");
    lab::write_kubeconfig(usual.as_ref(), &fleet.members).unwrap();
    assert!(!exported.ok("check").contains("\nfleet "));
}
