//! A release keeps one history, or is refused with the way back to one.

use super::*;

/// Helm and kubectl with the proxy's own kubeconfig, and a chart of two ConfigMaps.
fn clients(pair: &Pair) -> (Cli, Cli) {
    let helm =
        Cli::new(lab::Tool::Helm3.path().unwrap()).env("KUBECONFIG", pair.proxy.kubeconfig());
    let chart = [
        config_map("fixed", json!({})),
        config_map(
            "settings",
            json!({"tag": "{{ .Values.tag }}", "zone": "{{ .Values.zone }}"}),
        ),
    ];
    helm.write(
        "chart/Chart.yaml",
        "apiVersion: v2\nname: shop\nversion: 1.0.0\n",
    );
    helm.write(
        "chart/templates/all.yaml",
        format!("{}\n---\n{}", chart[0], chart[1]),
    );
    (helm.namespace(&pair.namespace), pair.kubectl())
}

/// The arguments of each kubectl command that a refusal proposes.
fn proposed(refusal: &str) -> Vec<&str> {
    let commands = refusal.split('`').skip(1).step_by(2);
    commands
        .filter_map(|command| Some(command.split_once("kubectl ")?.1))
        .collect()
}

#[test]
fn a_release_that_was_upgraded_on_one_member_is_refused_until_that_is_taken_back() {
    for (member, other) in [("west", "east"), ("east", "west")] {
        let pair = Pair::start();
        let ((helm, kubectl), settings) = (clients(&pair), pair.path("configmaps/settings"));
        helm.ok("install shop ./chart --set tag=1,zone=all");
        helm.ok(&format!(
            "upgrade shop ./chart --kube-context {member} --reuse-values --set zone=own"
        ));
        let before = pair.each(&settings, "");

        let refusal = helm.fails("upgrade shop ./chart --reuse-values --set tag=2");
        assert_has(&refusal, &[&format!("changed separately on {member}")]);
        assert_eq!(pair.each(&settings, ""), before);

        kubectl.ok(proposed(&refusal)[0]);
        pair.sync(&format!("--from {other}"));
        helm.ok("upgrade shop ./chart --reuse-values --set tag=2");
        assert_eq!(
            pair.each(&settings, "/data"),
            both(json!({"tag": "2", "zone": "all"}))
        );
        assert_eq!(
            pair.each(
                &pair.path("secrets/sh.helm.release.v1.shop.v1"),
                "/metadata/labels/status"
            ),
            ["superseded", "superseded"]
        );
    }
}

#[test]
fn a_release_of_a_narrower_fleet_is_refused_until_it_has_been_widened() {
    let pair = Pair::configured(
        "members: [{name: east}, {name: west}]\nfleets: [{name: canary, members: [west]}]",
    );
    let (helm, kubectl) = clients(&pair);
    helm.ok("install shop ./chart --kube-context fleets/canary --set tag=1,zone=all");
    let upgrade = "upgrade --install shop ./chart --set tag=2,zone=all";
    let refusal = helm.fails(upgrade);
    assert_has(
        &refusal,
        &["belongs to /fleets/canary", "would not reach east"],
    );

    let kubectl = kubectl.stdin(helm.ok("get manifest shop"));
    for command in proposed(&refusal) {
        kubectl.ok(command);
    }
    helm.ok(upgrade);
    assert_eq!(pair.holders(&pair.path("configmaps/fixed")), [true, true]);
    assert_eq!(
        pair.each(&pair.path("configmaps/settings"), "/data/tag"),
        ["2", "2"]
    );
    helm.ok("upgrade shop ./chart --set tag=3,zone=all");
}
