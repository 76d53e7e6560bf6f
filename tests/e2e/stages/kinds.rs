//! Kinds other than Deployments, and the ways in which objects go.

use super::*;

#[test]
fn a_chart_of_many_kinds_goes_through_its_whole_life() {
    // Helm 4 applies on the server, of which a later stage's net change is the harder to make.
    let fleet = StagedFleet::start(AUTOMATIC);
    let group = format!("{}.example.com", fleet.namespace);
    let crd = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/banners.{group}");
    let _crds = fleet
        .members
        .each_ref()
        .map(|it| it.api().delete_on_drop(&crd));
    let helm = fleet.proxy.fleet().helm(4).namespace(&fleet.namespace);
    for (name, content) in crate::clients::helm::CHART {
        helm.write(&format!("chart/{name}"), content.replace("GROUP", &group));
    }
    for (line, tag) in [
        ("install shop ./chart --set tag=1", 1),
        ("upgrade shop ./chart --set tag=2", 2),
        ("rollback shop 1", 1),
    ] {
        helm.ok(&format!("{line} --wait --timeout 80s"));
        fleet.assert_settled();
        let each = |object: &str, path: &str, want: String| {
            assert_eq!(fleet.on_each(object, path), [want.as_str(); 3], "{line}")
        };
        each("deploy/web", IMAGE, format!("web:{tag}"));
        each(
            "ingress/web",
            ".spec.rules[0].host",
            format!("v{tag}.example.com"),
        );
        each("hpa/web", ".spec.maxReplicas", tag.to_string());
        each("cronjob/web", ".spec.schedule", format!("{tag} 3 * * *"));
        each(
            &format!("banners.{group}/web"),
            ".spec.text",
            format!("sale {tag}"),
        );
    }
    helm.ok("upgrade shop ./chart --set tag=3");
    fleet.rollout("abort --yes").ok();
    fleet.assert_settled();
    helm.ok("upgrade shop ./chart --set tag=4 --wait --timeout 80s");
    helm.ok("uninstall shop --wait");
    fleet.assert_settled();
    assert_eq!(
        fleet.on_each("deploy,svc,hpa,secrets", ".items[*].kind"),
        [""; 3]
    );
}

#[test]
fn stateful_sets_daemon_sets_and_jobs_prove_themselves_on_the_canary() {
    let fleet = StagedFleet::start(AUTOMATIC);
    let mut set = web("web:1");
    set["kind"] = "StatefulSet".into();
    set["spec"]["serviceName"] = "web".into();
    fleet.apply(&set);
    fleet.kubectl().ok("rollout status sts/web");
    fleet.kubectl().ok("set image sts/web web=web:missing");
    fleet.await_reason("ImagePullBackOff");
    fleet.kubectl().ok("rollout undo sts/web");
    fleet.await_end();
    assert_eq!(
        fleet.on_each("sts/web", ".metadata.generation")[1..],
        ["1"; 2]
    );

    fleet.kubelets[0].hold();
    fleet.kubectl().ok("create job once --image=work:1");
    assert_eq!(
        fleet.await_reason("does not report success")["member"],
        "canary"
    );
    fleet.kubelets[0].release();
    fleet
        .kubectl()
        .ok("wait --for=condition=Complete job/once --timeout=80s");
    assert_eq!(fleet.on_each("job/once", ".status.succeeded"), ["1"; 3]);

    let mut daemon = web("agent:1");
    daemon["kind"] = "DaemonSet".into();
    daemon["spec"].as_object_mut().unwrap().remove("replicas");
    daemon["spec"]["template"]["spec"]["nodeSelector"] = json!({"pool": "none"});
    fleet.apply(&daemon);
    fleet.await_reason("runs no pod");
}

#[test]
fn a_deletion_waits_for_its_finalizers_on_each_stage() {
    let fleet = StagedFleet::start(AUTOMATIC);
    let (kubectl, mut guarded) = (fleet.kubectl(), settings("1"));
    guarded["metadata"]["finalizers"] = json!(["example.com/guard"]);
    fleet.apply(&guarded);
    fleet.await_end();
    kubectl.ok("delete cm settings --wait=false");
    fleet.await_reason("still being deleted");
    assert_eq!(
        fleet.on_each("cm/settings", ".metadata.deletionTimestamp")[1..],
        [""; 2]
    );
    kubectl.ok(r#"patch cm settings --type merge -p '{"metadata":{"finalizers":null}}'"#);
    fleet.assert_settled();
    assert_eq!(fleet.on_each("cm/settings", ".kind"), [""; 3]);
}

#[test]
fn a_collection_and_a_namespace_are_deleted_stage_by_stage() {
    let fleet = StagedFleet::with_web(GATED);
    let (kubectl, namespace) = (fleet.kubectl(), format!("namespace/{}", fleet.namespace));
    fleet.apply(&settings("1"));
    fleet.finish();
    fleet
        .proxy
        .fleet()
        .delete(&format!(
            "/api/v1/namespaces/{}/configmaps",
            fleet.namespace
        ))
        .ok();
    assert_eq!(fleet.on_each("cm/settings", ".data.k"), ["", "1", "1"]);
    kubectl.ok("set image deploy/web web=web:2");
    kubectl.ok(&format!("delete {namespace}"));
    assert_eq!(
        fleet.on_each(&namespace, ".status.phase"),
        ["", "Active", "Active"]
    );
    fleet.await_approval(2);
    fleet.finish();
    eventually_eq(|| fleet.on_each(&namespace, ".kind"), [""; 3]);
}

#[test]
fn the_rollout_of_a_fleet_that_is_gone_is_left_to_a_person_at_the_root() {
    let mut fleet = StagedFleet::start(&format!(
        "fleets: [{{name: all, members: [canary, eu, us], {GATED}}}]"
    ));
    fleet
        .kubectl()
        .stdin(settings("1"))
        .ok("--context fleets/all apply -f -");
    fleet.proxy.kill();
    fleet.proxy.set_config(&StagedFleet::config(""));
    fleet.proxy.restart();
    fleet.await_reason("the stages have changed");
    assert_eq!(fleet.on_each("cm/settings", ".data.k"), ["1", "", ""]);
    fleet.rollout("promote --yes").ok();
    assert_eq!(fleet.on_each("cm/settings", ".data.k"), ["1"; 3]);
}
