//! Unmodified Helm 3 and 4 through three stages.

use super::*;

fn chart(fleet: &StagedFleet, major: u8) -> Cli {
    let helm = fleet.proxy.fleet().helm(major).namespace(&fleet.namespace);
    helm.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: shop, version: 1.0.0}",
    );
    helm.write(
        "chart/templates/web.yaml",
        web("web:{{ .Values.tag }}").to_string(),
    );
    helm.write(
        "chart/templates/settings.yaml",
        settings("{{ .Values.tag }}").to_string(),
    );
    helm
}

fn installed(stages: &str, major: u8) -> (StagedFleet, Cli) {
    let fleet = StagedFleet::start(stages);
    let helm = chart(&fleet, major);
    helm.ok("install shop ./chart --set tag=1");
    fleet.finish();
    fleet.kubectl().ok("rollout status deploy/web");
    (fleet, helm)
}

/// The state of each revision, which must be the same on every member.
#[track_caller]
fn revisions(fleet: &StagedFleet) -> String {
    let [canary, eu, us] =
        fleet.on_each("secrets -l owner=helm", ".items[*].metadata.labels.status");
    assert_eq!([&eu, &us], [&canary; 2]);
    canary
}

fn upgrade_passes_each_gate(major: u8) {
    let (fleet, helm) = installed(&STAGES.replace("canary}", "canary, soak: 4s}"), major);
    fleet.kubelets[0].hold();
    let mut upgrade = helm.spawn("upgrade shop ./chart --set tag=2 --wait --timeout 1h");
    assert_eq!(fleet.await_reason("pods")["member"], "canary");
    assert_eq!(fleet.images(), ["web:2", "web:1", "web:1"]);
    assert_eq!(fleet.on_each("cm/settings", ".data.k"), ["2", "1", "1"]);

    fleet.kubelets[0].release();
    fleet.await_approval(3);
    assert_eq!(fleet.images(), ["web:2", "web:2", "web:1"]);
    fleet.kubelets[2].hold();
    fleet.rollout("promote --yes").ok();
    assert_eq!(fleet.images(), ["web:2"; 3]);
    upgrade.wait_for("its pods are being updated");
    assert_eq!(
        helm.json("status shop")["info"]["status"],
        "pending-upgrade"
    );
    fleet.kubelets[2].release();
    assert_has(&upgrade.finish().ok(), &["STATUS: deployed"]);
    assert_eq!(revisions(&fleet), "superseded deployed");
    fleet.assert_settled();

    helm.ok("uninstall shop");
    assert_eq!(fleet.images()[2], "web:2");
    assert_eq!(helm.json("list"), json!([]));
    fleet.finish();
    assert_eq!(fleet.images(), [""; 3]);
    assert_eq!(revisions(&fleet), "");
}

fn bad_image_stays_on_the_canary(major: u8) {
    let (fleet, helm) = installed(AUTOMATIC, major);
    let generations = fleet.on_each("deploy/web", ".metadata.generation");
    let atomic = if major == 3 {
        "--atomic"
    } else {
        "--rollback-on-failure"
    };
    helm.fails(&format!(
        "upgrade shop ./chart --set tag=missing {atomic} --timeout 15s"
    ));
    fleet.await_end();
    assert_eq!(revisions(&fleet), "superseded failed deployed");

    helm.ok("upgrade shop ./chart --set tag=missing");
    fleet.await_reason("ImagePullBackOff");
    helm.ok("rollback shop --wait");
    fleet.await_end();
    assert_eq!(
        fleet.on_each("deploy/web", ".metadata.generation")[1..],
        generations[1..]
    );

    helm.ok("upgrade shop ./chart --set tag=missing");
    fleet.await_reason("ImagePullBackOff");
    fleet.rollout("abort --yes").ok();
    assert_eq!(helm.json("status shop")["version"], 5);

    helm.ok("upgrade shop ./chart --set tag=missing");
    helm.ok("upgrade shop ./chart --set tag=2 --wait");
    assert_eq!(
        fleet.history(),
        ["web:1 web:2 web:missing", "web:1 web:2", "web:1 web:2"]
    );
    fleet.assert_settled();
    assert!(revisions(&fleet).ends_with("superseded superseded deployed"));
}

#[test]
fn helm_3_waits_for_each_gate() {
    upgrade_passes_each_gate(3);
}

#[test]
fn helm_4_waits_for_each_gate() {
    upgrade_passes_each_gate(4);
}

#[test]
fn helm_3_takes_a_bad_image_back_from_the_canary() {
    bad_image_stays_on_the_canary(3);
}

#[test]
fn helm_4_takes_a_bad_image_back_from_the_canary() {
    bad_image_stays_on_the_canary(4);
}

#[test]
fn a_failed_install_never_reaches_the_later_stages() {
    let fleet = StagedFleet::start(STAGES);
    chart(&fleet, 3).fails("install shop ./chart --set tag=missing --atomic --timeout 6s");
    fleet.assert_settled();
    assert_eq!(fleet.history()[1..], [""; 2]);
    assert_eq!(revisions(&fleet), "");
}

#[test]
fn hooks_run_everywhere_and_cluster_scoped_objects_travel_with_their_release() {
    let fleet = StagedFleet::start(GATED);
    let (helm, role) = (chart(&fleet, 4), format!("clusterrole/{}", fleet.namespace));
    let metadata = json!({"name": fleet.namespace});
    helm.write(
        "chart/templates/role.yaml",
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata}).to_string(),
    );
    let pod =
        json!({"restartPolicy": "Never", "containers": [{"name": "job", "image": "migrate:1"}]});
    let metadata = json!({"name": "migrate", "annotations": {"helm.sh/hook": "pre-install"}});
    helm.write(
        "chart/templates/hook.yaml",
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": pod}}}).to_string(),
    );
    let installed = helm.run("install shop ./chart --set tag=1");
    installed.ok();
    assert_has(
        &installed.stderr,
        &["hooks are not staged", "this write is staged"],
    );
    assert_eq!(fleet.on_each("job/migrate", ".status.succeeded"), ["1"; 3]);
    assert_eq!(fleet.on_each(&role, ".kind"), ["ClusterRole", "", ""]);
    assert_has(
        &fleet.status()["objects"].to_string(),
        &["clusterroles", "deployments", "secrets"],
    );
    fleet.finish();
    assert_eq!(fleet.on_each(&role, ".kind"), ["ClusterRole"; 3]);
    helm.ok("uninstall shop");
    fleet.finish();
    assert_eq!(fleet.on_each(&role, ".kind"), [""; 3]);
}

#[test]
fn an_abort_frees_a_release_whose_helm_was_killed() {
    let (fleet, helm) = installed(STAGES, 4);
    let mut upgrade = helm.spawn("upgrade shop ./chart --set tag=missing --wait");
    fleet.await_reason("ImagePullBackOff");
    upgrade.kill();
    fleet.rollout("abort --yes").ok();
    assert_eq!(revisions(&fleet), "deployed");
    helm.ok("upgrade shop ./chart --set tag=2");
    fleet.finish();
    assert_eq!(fleet.images(), ["web:2"; 3]);
}
