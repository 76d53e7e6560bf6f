//! Helm and `kubectl rollout`, which compare a workload with its revisions.

use super::*;

#[test]
fn helm_waits_upgrades_and_rolls_back_an_unchanged_chart() {
    for major in [3, 4] {
        let shop = Shop::with_config(CONFIG);
        let helm = shop.proxy.fleet().helm(major).namespace(&shop.namespace);
        helm.write(
            "chart/Chart.yaml",
            "{apiVersion: v2, name: shop, version: 1.0.0}",
        );
        let template = web(0, json!({}))
            .to_string()
            .replace("web:0", "web:{{ .Values.tag }}");
        helm.write("chart/templates/web.yaml", template);
        for (line, tag) in [
            ("install shop ./chart --set tag=1 --wait", 1),
            ("upgrade shop ./chart --set tag=2 --wait", 2),
            ("rollback shop 1 --wait", 1),
        ] {
            helm.ok(line);
            assert_eq!(shop.on_each("deploy/web", IMAGE), mirrored(tag), "{line}");
        }
        // Each member has gone back to its first ReplicaSet.
        assert!(
            shop.on_each("rs", ".items[*].metadata.name")
                .iter()
                .all(|it| it.split(' ').count() == 2)
        );
        shop.assert_no_drift();
    }
}

#[test]
fn rollout_undo_takes_each_member_back_to_its_own_revision() {
    let shop = Shop::with_config(CONFIG);
    let kubectl = shop.kubectl(V1_34);
    for kind in ["Deployment", "StatefulSet"] {
        let object = format!("{kind}/web");
        for tag in [1, 2] {
            let mut workload = web(tag, json!({}));
            workload["kind"] = kind.into();
            workload["spec"]["selector"]["matchLabels"]["app"] = kind.into();
            workload["spec"]["template"]["metadata"]["labels"]["app"] = kind.into();
            if kind == "StatefulSet" {
                workload["spec"]["serviceName"] = "web".into();
            }
            kubectl.stdin(workload).ok("apply -f -");
            kubectl.ok(&format!("rollout status {object}"));
        }
        assert!(
            kubectl
                .ok(&format!("rollout history {object} --revision 1"))
                .contains("\tweb:1")
        );
        kubectl.ok(&format!("rollout undo {object}"));
        assert_eq!(shop.on_each(&object, IMAGE), mirrored(1), "{kind}");
        assert_eq!(shop.shown(&object, IMAGE), "web:1");
        kubectl.ok(&format!("rollout status {object}"));
    }
    shop.assert_no_drift();
}
