//! What a controller copies from a template reads back as its owner does.

use super::*;

fn pod(image: &str, seconds: u8) -> Value {
    let container = json!({"name": "web", "image": image, "lifecycle": {"preStop": {"sleep": {"seconds": seconds}}}});
    json!({"containers": [container], "os": {"name": "linux"}, "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}}})
}

#[track_caller]
fn assert_runs(got: &Value, want: &Value) {
    for pointer in [
        "/os",
        "/securityContext",
        "/containers/0/image",
        "/containers/0/lifecycle",
    ] {
        assert_eq!(got["spec"].pointer(pointer), want.pointer(pointer), "{got}");
    }
    assert_eq!(got["metadata"]["annotations"], Value::Null, "{got}");
}

#[test]
fn helm_3_waits_for_a_deployment_whose_template_has_retained_fields() {
    let old = Cluster::of(V1_17);
    let _kubelet = Kubelet::start(member(V1_17), &unique("node"), &old.namespace).unwrap();
    let helm = old.proxied.helm(3).namespace(&old.namespace);
    helm.write(
        "shop/Chart.yaml",
        "apiVersion: v2\nname: shop\nversion: 1.0.0\n",
    );
    // The upgrade changes a retained field alone.
    for profile in ["RuntimeDefault", "Unconfined"] {
        let mut pod = pod("web:1", 1);
        pod["securityContext"]["seccompProfile"]["type"] = profile.into();
        helm.write(
            "shop/templates/web.yaml",
            running("Deployment", "web", &pod).to_string(),
        );
        helm.ok("upgrade --install shop ./shop --wait --timeout 3m");
    }
    helm.ok("rollback shop 1 --wait --timeout 3m");
    let sets = old.proxied.get(&old.at("apps/v1", "replicasets")).items();
    assert_eq!(sets.len(), 2);
}

#[test]
fn rollout_undo_brings_back_the_retained_fields_of_the_earlier_revision() {
    let old = Cluster::of(V1_17);
    let kubectl = old.proxied.kubectl(V1_34).namespace(&old.namespace);
    let (first, second) = (pod("web:1", 1), pod("web:2", 2));
    for (kind, name, revisions) in [
        ("Deployment", "deployment", "replicasets"),
        ("StatefulSet", "statefulset", "controllerrevisions"),
        ("DaemonSet", "daemonset", "controllerrevisions"),
    ] {
        let selected = format!("?labelSelector=app={name}");
        let revisions = || {
            old.proxied
                .get(&old.at("apps/v1", &format!("{revisions}{selected}")))
                .items()
        };
        for (count, pod) in [(1, &first), (2, &second)] {
            let mut workload = running(kind, name, pod);
            if kind == "StatefulSet" {
                workload["spec"]["serviceName"] = "web".into();
            }
            old.apply(&format!("{name}s"), "me", &workload).ok();
            eventually_eq(|| revisions().len(), count);
        }
        kubectl.ok(&format!("rollout undo {name} {name}"));
        let read = || old.read("apps/v1", &format!("{name}s/{name}"));
        assert_runs(&read()["spec"]["template"], &first);
        eventually("the controller has seen the undo", || {
            let now = read();
            now["status"]["observedGeneration"] == now["metadata"]["generation"]
        });
        assert_eq!(revisions().len(), 2, "{kind} uses its first revision again");
    }
    let pods = || {
        old.proxied
            .get(&old.at("v1", "pods?labelSelector=app=deployment"))
            .items()
    };
    let is_first = |pod: &Value| pod["spec"]["containers"][0]["image"] == "web:1";
    assert_runs(
        &eventually_some("a pod", || pods().into_iter().find(is_first)),
        &first,
    );

    let revision = old
        .proxied
        .get(&old.at("apps/v1", "controllerrevisions"))
        .names()
        .remove(0);
    kubectl.ok(&format!(
        "label controllerrevision {revision} data=immutable"
    ));
}

#[test]
fn a_job_that_is_made_from_a_cron_job_has_its_retained_fields() {
    let old = Cluster::of(V1_17);
    let (mut report, mut want) = (cron_job("batch/v1", "report"), pod("web:1", 1));
    want["restartPolicy"] = "Never".into();
    report["spec"]["schedule"] = "0 0 29 2 *".into();
    report["spec"]["jobTemplate"]["spec"] =
        json!({"podReplacementPolicy": "Failed", "template": {"spec": want}});
    old.create("cronjobs", &report).ok();
    let direct = old.direct.kubectl(V1_17).namespace(&old.namespace);
    direct.ok("create job now --from cronjob/report");
    let job = old.read("batch/v1", "jobs/now");
    assert_eq!(job["spec"]["podReplacementPolicy"], "Failed");
    assert_runs(&job["spec"]["template"], &want);
    let label = json!([{"op": "add", "path": "/metadata/labels/template", "value": "immutable"}]);
    old.proxied
        .patch(&old.at("batch/v1", "jobs/now"), JSON_PATCH, &label)
        .ok();
}
