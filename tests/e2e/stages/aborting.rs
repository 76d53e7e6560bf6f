//! `kubemeld rollout abort`.

use super::*;

#[test]
fn an_abort_puts_every_reached_stage_back() {
    let fleet = StagedFleet::with_web(STAGES);
    let kubectl = fleet.kubectl();
    fleet.apply(&settings("1"));
    fleet.finish();
    fleet.apply(&web("web:2"));
    kubectl.ok("set env deploy/web MODE=new");
    kubectl.ok("delete cm settings");
    kubectl.ok("create secret generic new --from-literal=k=hush");
    kubectl.ok("scale deploy web --replicas=2");
    fleet.await_approval(3);

    let asked = fleet.rollout("abort");
    assert_eq!(asked.code, Some(1));
    assert_has(
        &compact(&asked.stdout).join("\n"),
        &[
            "eu revert deployments",
            "canary delete secrets",
            "eu create again configmaps",
            "do not come back",
        ],
    );
    assert_eq!(fleet.images(), ["web:2", "web:2", "web:1"]);
    fleet.rollout("abort --yes").ok();
    assert_eq!(fleet.images(), ["web:1"; 3]);
    assert_eq!(fleet.on_each("deploy/web", "..env"), [""; 3]);
    assert_eq!(fleet.on_each("deploy/web", REPLICAS), ["2"; 3]);
    assert_eq!(fleet.on_each("cm/settings", ".data.k"), ["1"; 3]);
    assert_eq!(fleet.on_each("secret/new", ".kind"), [""; 3]);
    fleet.assert_settled();
    assert_has(&fleet.apply(&settings("1")), &["unchanged"]);
    assert_eq!(fleet.rollout("abort --yes").code, Some(1));
}

#[test]
fn a_claim_is_deleted_only_when_asked_for() {
    let fleet = StagedFleet::start(GATED);
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = |name: &str| json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec});
    fleet.apply(&claim("kept"));
    fleet.apply(&settings("1"));
    let uid = &fleet.on_each("cm/settings", ".metadata.uid")[0];
    let owners = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "settings", "uid": uid}]);
    let dependent = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "issued", "ownerReferences": owners}});
    fleet.direct(0).stdin(dependent).ok("create -f -");
    let aborted = fleet.rollout("abort --yes");
    assert_eq!(aborted.code, Some(3), "{aborted}");
    assert_has(
        &aborted.stdout,
        &[
            "left persistentvolumeclaims",
            "left configmaps",
            "/issued",
            "--delete-data",
        ],
    );
    assert_eq!(
        fleet.on_each("pvc/kept", ".metadata.name"),
        ["kept", "", ""]
    );
    assert_eq!(fleet.on_each("cm/settings", ".data.k"), ["1", "", ""]);

    fleet.apply(&claim("scratch"));
    fleet.rollout("abort --yes --delete-data").ok();
    eventually_eq(|| fleet.on_each("pvc/scratch", ".kind"), [""; 3]);
}

#[test]
fn a_cluster_scoped_object_waits_behind_its_callers_writes_or_by_itself() {
    let fleet = StagedFleet::start(GATED);
    let create = format!(
        "create clusterrole {} --verb=get --resource=pods",
        fleet.namespace
    );
    fleet.kubectl().ok(&create);
    fleet.apply(&settings("1"));
    assert_has(
        &fleet.kubemeld().fails("rollout abort --yes"),
        &["--cluster-scoped", &fleet.namespace],
    );
    fleet.kubemeld().ok("rollout abort --cluster-scoped --yes");
    fleet.kubectl().ok(&create);
    assert_has(&fleet.status()["objects"].to_string(), &["clusterroles"]);
    fleet.kubemeld().ok("rollout abort --yes");
    assert_eq!(
        fleet.on_each(&format!("clusterrole/{}", fleet.namespace), ".kind"),
        [""; 3]
    );
}
