//! The walk-through of `docs/lifecycle.md`, with its commands as they stand.

use super::*;

const PAGE: &str = "docs/lifecycle.md";

/// Runs the transcript that has `command`. A line that ends in `…` stands for any that begins so.
#[track_caller]
fn follow(fleet: &Fleet, command: &str) {
    for (line, want) in transcript(PAGE, &format!("$ kubemeld {command}")) {
        let output = fleet
            .kubemeld()
            .stdin("y")
            .run(&line["kubemeld ".len()..].replace("shop", &fleet.namespace));
        assert!(matches!(output.code, Some(0 | 3)), "{output}");
        let printed = compact(&output.stdout.replace(&fleet.namespace, "shop"));
        let want: Vec<&String> = want
            .iter()
            .filter(|it| !it.starts_with("Carry this out?"))
            .collect();
        let is_shown = |(got, want): (&String, &&String)| {
            want.strip_suffix('…')
                .map_or(got == *want, |it| got.starts_with(it))
        };
        assert!(
            printed.len() == want.len() && printed.iter().zip(&want).all(is_shown),
            "{line}\n{}",
            printed.join("\n")
        );
    }
}

#[test]
fn a_fleet_gains_a_member_upgrades_and_drains_another_and_ends_without_translation() {
    let mut old = Spec::new(V1_17).with_controllers().start().unwrap();
    let mut fleet = Fleet::with_old(&old, 2);
    let helm = fleet.proxy.fleet().helm(3).namespace(&fleet.namespace);
    write_chart(&helm, false);
    helm.ok("install web ./chart --wait");

    fleet.add_new();
    follow(&fleet, "join");
    follow(&fleet, "plan");
    old.upgrade(V1_21).unwrap();
    eventually("the proxy to see the upgrade", || {
        fleet.kubemeld().run("status").stdout.contains("v1.21")
    });
    follow(&fleet, "migrate old");
    let direct = |member: usize| {
        let helm = fleet.members[member]
            .api()
            .helm(3)
            .namespace(&fleet.namespace);
        write_chart(&helm, true);
        helm
    };
    direct(0).ok("upgrade web ./chart --dry-run=server");
    follow(&fleet, "drain");
    assert_eq!(fleet.on_each("deploy/web", REPLICAS), ["", "2", "2"]);
    follow(&fleet, "migrate mid");

    fleet.proxy.kill();
    let uids = fleet.on_each("ingress/web", ".metadata.uid");
    for member in [1, 2] {
        direct(member).ok("upgrade web ./chart --set tag=2 --wait");
    }
    assert_eq!(
        fleet.on_each("ingress/web", ".spec.rules[0].host")[1..],
        ["v2.example.com"; 2]
    );
    direct(2).ok("rollback web 1");
    assert_eq!(
        fleet.on_each("ingress/web", ".metadata.uid")[1..],
        uids[1..]
    );
}
