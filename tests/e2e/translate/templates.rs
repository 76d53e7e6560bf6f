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

#[test]
fn a_claim_that_is_made_from_a_stateful_set_has_its_retained_fields() {
    let old = Cluster::of(V1_17);
    let claim = |name: &str| {
        let resources = json!({"requests": {"storage": "1Gi"}});
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": resources, "volumeAttributesClassName": name});
        json!({"metadata": {"name": name}, "spec": spec})
    };
    let mut set = running("StatefulSet", "db", &template()["spec"]);
    set["spec"]["serviceName"] = "db".into();
    set["spec"]["volumeClaimTemplates"] = json!([claim("fast"), claim("slow")]);
    old.create("statefulsets", &set).ok();
    for name in ["fast", "slow"] {
        let path = old.at("v1", &format!("persistentvolumeclaims/{name}-db-0"));
        let class = || old.proxied.get(&path).json()["spec"]["volumeAttributesClassName"].take();
        eventually_eq(class, name);
    }
    // Claim templates are immutable, so these writes must leave their annotations as they are.
    set["spec"]["replicas"] = 0.into();
    old.proxied
        .put(&old.at("apps/v1", "statefulsets/db"), &set)
        .ok();
    old.apply("statefulsets", "me&force=true", &set).ok();
}

#[test]
fn rollout_undo_at_a_fleet_keeps_on_newer_members_what_the_home_retains() {
    let all = members([V1_17, V1_34]);
    let proxy = Proxy::start(&all, &[]);
    let (fleet, namespace) = (proxy.fleet(), proxy.fleet().namespace("undo"));
    let kubectl = fleet.kubectl(V1_34).namespace(&namespace);
    let path = |rest: &str| format!("/apis/apps/v1/namespaces/{namespace}/{rest}");
    let (first, second) = (pod("web:1", 1), pod("web:2", 2));
    for (count, pod) in [(1, &first), (2, &second)] {
        kubectl
            .stdin(running("Deployment", "web", pod))
            .ok("apply -f -");
        for member in all {
            eventually_eq(
                || member.api().get(&path("replicasets")).items().len(),
                count,
            );
        }
    }
    kubectl.ok("rollout undo deployment web");
    for api in [&fleet, &all[1].api()] {
        assert_runs(
            &api.get(&path("deployments/web")).ok()["spec"]["template"],
            &first,
        );
    }
}
