//! `kubemeld migrate` of Helm's records.

use super::*;

#[test]
fn a_release_works_without_the_proxy_afterwards_and_can_be_put_back() {
    for (major, driver) in [(3, "configmap"), (4, "secret")] {
        let fleet = Fleet::start(3);
        let helm = |api: Api| {
            api.helm(major)
                .namespace(&fleet.namespace)
                .env("HELM_DRIVER", driver)
        };
        let (through, direct) = (helm(fleet.proxy.fleet()), helm(fleet.members[2].api()));
        write_chart(&through, false);
        through.ok("install shop ./chart");
        through.ok("upgrade shop ./chart --set tag=2");
        write_chart(&direct, true);
        let (original, upgrade) = (
            direct.ok("get manifest shop"),
            "upgrade shop ./chart --set tag=3 --dry-run=server",
        );
        assert_has(&direct.fails(upgrade), &["no matches for kind"]);

        let others = fleet.on_each(&format!("{driver}s"), ".items[*].metadata.resourceVersion");
        assert_has(
            &fleet.run("migrate new", 1),
            &["Ingress web goes from networking.k8s.io/v1beta1 to networking.k8s.io/v1"],
        );
        assert_has(&fleet.run("migrate new --yes", 0), &["2 done"]);
        assert_eq!(
            fleet.on_each(&format!("{driver}s"), ".items[*].metadata.resourceVersion")[..2],
            others[..2]
        );
        assert_has(
            &direct.ok("get manifest shop"),
            &[
                "# Source: shop/templates/1.yaml",
                "pathType: ImplementationSpecific",
                "number: 80",
            ],
        );
        direct.ok(upgrade);
        fleet.run("diff", 0);

        fleet.run("migrate new --undo --yes", 0);
        assert_eq!(direct.ok("get manifest shop"), original);
        assert!(
            !fleet
                .direct(2)
                .ok(&format!("get {driver}s"))
                .contains("backup")
        );
        fleet.run("migrate new --yes", 0);
        // The fleet goes on as one release, and the backups hold up no drain.
        write_chart(&through, true);
        through.ok("upgrade shop ./chart --set tag=3 --wait");
        assert_eq!(
            fleet.on_each("ingress/web", ".spec.rules[0].host"),
            ["v3.example.com"; 3]
        );
        fleet.run("drain new --yes", 0);
    }
}

#[test]
fn a_record_that_cannot_be_converted_is_left_and_named() {
    let fleet = Fleet::start(3);
    fleet
        .direct(2)
        .ok("create secret generic sh.helm.release.v1.x.v1 --from-literal=release=hush-hush");
    fleet
        .direct(2)
        .ok("label secret sh.helm.release.v1.x.v1 owner=helm name=x version=1");
    for line in ["migrate new --yes", "plan new --to 1.34"] {
        let said = fleet.run(line, 3);
        assert_has(&said, &["shop/sh.helm.release.v1.x.v1", "not in base64"]);
        assert!(!said.contains("hush"));
    }
}

#[test]
fn objects_that_change_their_group_or_have_no_successor_survive_a_plain_upgrade() {
    for major in [3, 4] {
        let mut fleet = Fleet::start(2);
        let through = fleet.proxy.fleet().helm(major).namespace(&fleet.namespace);
        write_chart(&through, false);
        for (file, version) in [("0", "apps/v1"), ("1", "networking.k8s.io/v1beta1")] {
            let path = format!("chart/templates/{file}.yaml");
            let text = std::fs::read_to_string(through.home().join(&path)).unwrap();
            through.write(&path, text.replace(version, "extensions/v1beta1"));
        }
        let any = json!({"rule": "RunAsAny"});
        let spec =
            json!({"seLinux": any, "runAsUser": any, "supplementalGroups": any, "fsGroup": any});
        let policy = json!({"apiVersion": "policy/v1beta1", "kind": "PodSecurityPolicy", "metadata": {"name": fleet.namespace}, "spec": spec});
        through.write("chart/templates/policy.yaml", policy.to_string());
        let _policy = fleet.members[0].api().delete_on_drop(&format!(
            "/apis/policy/v1beta1/podsecuritypolicies/{}",
            fleet.namespace
        ));
        through.ok("install shop ./chart");
        fleet.add_new();
        fleet.run("join new --from mid --yes", 0);
        assert_has(
            &fleet.run("migrate new --yes", 0),
            &[
                "PodSecurityPolicy shop is dropped",
                "Helm deletes an object whose group changes",
            ],
        );

        let direct = fleet.members[2]
            .api()
            .helm(major)
            .namespace(&fleet.namespace);
        let uids = || fleet.on_each("deploy/web ingress/web", ".items[*].metadata.uid")[2].clone();
        let before = uids();
        write_chart(&direct, true);
        direct.ok("upgrade shop ./chart --set tag=2 --wait");
        assert_eq!(
            fleet.on_each("ingress/web", ".spec.rules[0].host")[2],
            "v2.example.com"
        );
        direct.ok("rollback shop 1");
        assert_eq!(uids(), before);
    }
}
