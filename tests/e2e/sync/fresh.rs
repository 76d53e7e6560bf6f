//! What has only been written through the fleet shows no drift, whatever each release makes of it.

use super::{commands, findings};
use crate::support::*;

const CHART: [(&str, &str); 4] = [
    ("Chart.yaml", include_str!("chart/Chart.yaml")),
    (
        "templates/cluster.yaml",
        include_str!("chart/templates/cluster.yaml"),
    ),
    (
        "templates/namespaced.yaml",
        include_str!("chart/templates/namespaced.yaml"),
    ),
    (
        "templates/workloads.yaml",
        include_str!("chart/templates/workloads.yaml"),
    ),
];

/// The resources of the chart's cluster-wide objects that are named after its namespace.
const CLUSTER_WIDE: [&str; 8] = [
    "rbac.authorization.k8s.io/v1/clusterroles",
    "networking.k8s.io/v1/ingressclasses",
    "scheduling.k8s.io/v1/priorityclasses",
    "storage.k8s.io/v1/storageclasses",
    "storage.k8s.io/v1/csidrivers",
    "node.k8s.io/v1/runtimeclasses",
    "admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
    "admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
];

fn helm_with_chart(proxy: &Proxy, major: u8, namespace: &str) -> Cli {
    let helm = proxy.fleet().helm(major).namespace(namespace);
    for (name, content) in CHART {
        helm.write(&format!("chart/{name}"), content);
    }
    helm
}

/// Deletes the chart's cluster-wide objects when the result is dropped.
fn clean_up(proxy: &Proxy, namespace: &str) -> Vec<impl Sized + use<>> {
    let named = CLUSTER_WIDE.map(|resource| format!("{resource}/{namespace}"));
    let crds = ["monitors", "alerts", "probes"].map(|plural| {
        format!(
            "apiextensions.k8s.io/v1/customresourcedefinitions/{plural}.{namespace}.example.com"
        )
    });
    let paths = named.into_iter().chain(crds);
    paths
        .map(|path| proxy.fleet().delete_on_drop(&format!("/apis/{path}")))
        .collect()
}

#[track_caller]
fn assert_clean(proxy: &Proxy, namespace: &str, flags: &str) {
    for extent in [format!("-n {namespace}"), format!("-l test={namespace}")] {
        let line = format!("diff {extent} {flags}");
        assert_eq!(findings(&commands(proxy), &line), [""; 0], "{line}");
    }
}

#[test]
fn a_chart_that_helm_3_installed_is_no_drift_even_without_dry_runs() {
    let members = members([V1_17, V1_25, V1_34]);
    let proxy = Proxy::start(&members, &[]);
    let namespace = proxy.fleet().namespace("helm3");
    let _objects = clean_up(&proxy, &namespace);
    helm_with_chart(&proxy, 3, &namespace).ok("install platform ./chart");
    assert_clean(&proxy, &namespace, "");
    assert_clean(
        &Proxy::start(&members, &["--read-only"]),
        &namespace,
        "--from v1-34",
    );
}

#[test]
fn a_chart_that_helm_4_installed_is_no_drift_and_fills_a_new_member() {
    let [old, middle, new] = members([V1_17, V1_25, V1_34]);
    let before = Proxy::start(&[old, middle], &[]);
    let proxy = Proxy::start(&[old, middle, new], &[]);
    let namespace = before.fleet().namespace("helm4");
    let _objects = clean_up(&proxy, &namespace);
    helm_with_chart(&before, 4, &namespace).ok("install platform ./chart");

    // 1.17 has no IngressClass.
    for extent in [
        format!("v1-17 -n {namespace}"),
        format!("v1-25 -l test={namespace}"),
    ] {
        let outcome = commands(&proxy).json(&format!("sync --yes --from {extent}"));
        let done = outcome["done"].as_array().unwrap();
        let fills = |it: &Value| it["remedy"] == "create" && it["member"] == "v1-34";
        assert!(done.len() > 10 && done.iter().all(fills), "{outcome:#}");
    }
    assert_clean(&proxy, &namespace, "");
}

#[test]
fn moving_to_server_side_apply_is_no_drift() {
    lab::in_parallel([[V1_17, V1_34], [V1_25, V1_15]], |releases| {
        let proxy = Proxy::start(&members(releases), &[]);
        let namespace = proxy.fleet().namespace("moving");
        let kubectl = proxy.kubectl(V1_34).namespace(&namespace);
        for flags in ["", "--server-side --force-conflicts"] {
            let manifest = include_str!("shop.yaml");
            kubectl.stdin(manifest).ok(&format!("apply -f - {flags}"));
            let diff = format!("diff -n {namespace}");
            assert_eq!(findings(&commands(&proxy), &diff), [""; 0], "{flags}");
        }
    });
}
