//! The life of one release on members that serve different versions of most of its kinds.

use super::Stage;
use crate::support::*;

pub(crate) const CHART: [(&str, &str); 4] = [
    ("Chart.yaml", include_str!("chart/Chart.yaml")),
    ("crds/banner.yaml", include_str!("chart/crds/banner.yaml")),
    (
        "templates/shop.yaml",
        include_str!("chart/templates/shop.yaml"),
    ),
    (
        "templates/hook.yaml",
        include_str!("chart/templates/hook.yaml"),
    ),
];

#[test]
fn helm_3_installs_upgrades_rolls_back_and_uninstalls() {
    life_cycle(3);
}

#[test]
fn helm_4_installs_upgrades_rolls_back_and_uninstalls() {
    life_cycle(4);
}

fn life_cycle(major: u8) {
    let stage = Stage::new(&members([V1_17, V1_25, V1_34]), "helm");
    let group = format!("{}.example.com", stage.namespace);
    let crd = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/banners.{group}");
    let _crds: Vec<_> = stage
        .members
        .iter()
        .map(|member| member.api().delete_on_drop(&crd))
        .collect();
    let helm = stage.proxy.fleet().helm(major).namespace(&stage.namespace);
    for (name, content) in CHART {
        helm.write(&format!("chart/{name}"), content.replace("GROUP", &group));
    }
    let hook = stage.path("/apis/batch/v1", "jobs/migrate");

    // The hook is created when the wait ends, so its absence shows that Helm still waits.
    stage.kubelets[2].hold();
    let mut install = helm.spawn("install shop ./chart --set tag=1 --wait");
    eventually("the first two members to be ready", || {
        assert!(install.is_running());
        stage.members[..2]
            .iter()
            .all(|member| stage.has_rolled_out(member, "web:1"))
    });
    assert_eq!(
        helm.json("status shop")["info"]["status"],
        "pending-install"
    );
    stage.proxy.fleet().get(&hook).fails(404);
    stage.kubelets[2].release();
    install.finish().ok();
    let installed = assert_everywhere(&stage, &group, 1);

    helm.ok("upgrade shop ./chart --set tag=2 --wait");
    assert_eq!(assert_everywhere(&stage, &group, 2), installed);
    for member in &stage.members {
        let job = member.api().get(&hook).ok();
        assert_eq!(
            job["spec"]["template"]["spec"]["containers"][0]["image"],
            "migrate:2"
        );
        assert_eq!(job["status"]["succeeded"], 1, "on {}", member.name());
    }

    helm.ok("rollback shop 1 --wait");
    assert_eq!(assert_everywhere(&stage, &group, 1), installed);
    let history = helm.json("history shop");
    let states: Vec<_> = history
        .as_array()
        .unwrap()
        .iter()
        .map(|revision| text(&revision["status"]))
        .collect();
    assert_eq!(states, ["superseded", "superseded", "deployed"]);

    helm.ok("uninstall shop --wait");
    for member in &stage.members {
        for (path, ..) in objects(&stage, member, &group, 1) {
            member.api().get(&path).fails(404);
        }
        assert_eq!(
            member.api().get(&stage.path("/api/v1", "secrets")).names(),
            [""; 0]
        );
    }
}

/// Checks every member directly, and gives what must never change: uids and assigned addresses.
fn assert_everywhere(stage: &Stage, group: &str, tag: u8) -> Vec<Value> {
    let mut lasting = Vec::new();
    for member in &stage.members {
        for (path, field, want) in objects(stage, member, group, tag) {
            let object = member.api().get(&path).ok();
            assert_eq!(
                object.pointer(field),
                Some(&want),
                "{path} on {}",
                member.name()
            );
            let spec = &object["spec"];
            lasting.push(json!([
                object["metadata"]["uid"],
                spec["clusterIP"],
                spec["ports"][0]["nodePort"]
            ]));
        }
        let status = &stage.deployment(member)["status"];
        assert!(
            status["updatedReplicas"] == 1 && status["readyReplicas"].as_u64() >= Some(1),
            "{status} on {}",
            member.name()
        );
    }
    lasting
}

/// Each object's path in a version that the member serves, and a field that shows the tag.
fn objects(
    stage: &Stage,
    member: &Member,
    group: &str,
    tag: u8,
) -> [(String, &'static str, Value); 7] {
    let version = if member.release() == V1_17 {
        "v1beta1"
    } else {
        "v1"
    };
    let path =
        |group_version: &str, resource: &str| stage.path(group_version, &format!("{resource}/web"));
    let moved = |group: &str, resource| path(&format!("/apis/{group}/{version}"), resource);
    [
        (
            path("/apis/apps/v1", "deployments"),
            "/spec/template/spec/containers/0/image",
            json!(format!("web:{tag}")),
        ),
        (
            path("/api/v1", "services"),
            "/spec/ports/0/targetPort",
            json!(8080 + u16::from(tag)),
        ),
        (
            moved("networking.k8s.io", "ingresses"),
            "/spec/rules/0/host",
            json!(format!("v{tag}.example.com")),
        ),
        (
            path("/apis/autoscaling/v1", "horizontalpodautoscalers"),
            "/spec/maxReplicas",
            json!(tag),
        ),
        (
            moved("policy", "poddisruptionbudgets"),
            "/spec/maxUnavailable",
            json!(tag),
        ),
        (
            moved("batch", "cronjobs"),
            "/spec/schedule",
            json!(format!("{tag} 3 * * *")),
        ),
        (
            path(&format!("/apis/{group}/v1"), "banners"),
            "/spec/text",
            json!(format!("sale {tag}")),
        ),
    ]
}
