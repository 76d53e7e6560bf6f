//! Members that work, but are far away or behind a narrow line.

use std::time::Duration;

use super::detours::{SlowLine, Slowness};
use super::*;

const DEFAULT: &str = "/api/v1/namespaces/default";

#[test]
fn a_long_reply_on_a_narrow_line_is_not_taken_for_silence() {
    let new = member(V1_34);
    let maps = format!(
        "/api/v1/namespaces/{}/configmaps",
        namespace(&[new], "narrow")
    );
    let map = json!({"metadata": {"name": "large"}, "data": {"text": "x".repeat(1_000_000)}});
    new.api().post(&maps, &map).ok();
    let line = SlowLine::to(new.admin(), Slowness::default());
    let proxy = Proxy::start(&[&line.access], &[]);

    line.slowness.lock().bytes_per_second = Some(100_000);

    let read = proxy.cluster(new).get(&format!("{maps}/large")).ok();
    assert!(read["data"] == map["data"]);
    assert!(!proxy.output().contains("unreachable"));
}

#[test]
fn a_slow_connection_and_a_long_round_trip_come_back_after_a_cut() {
    let old = member(V1_17);
    let slow = [
        Slowness {
            connect: Duration::from_secs(5),
            ..Slowness::default()
        },
        Slowness {
            round_trip: Duration::from_secs(3),
            ..Slowness::default()
        },
    ];
    let mut relay = Relay::to(old).unwrap();
    let lines = slow.map(|_| SlowLine::to(relay.as_ref(), Slowness::default()));
    let names = ["late", "far"];
    let proxy = Proxy::start(&[0, 1].map(|it| lines[it].access.named(names[it])), &[]);
    let apis = names.map(|name| at(&proxy, &format!("/clusters/{name}")));

    relay.cut();
    for ((api, line), slowness) in apis.iter().zip(&lines).zip(slow) {
        eventually("it is down", || {
            api.get(DEFAULT).fails(503).contains("unreachable")
        });
        *line.slowness.lock() = slowness;
    }
    relay.heal().unwrap();

    for api in apis {
        eventually("it is back", || api.get(DEFAULT).code == 200);
    }
}

#[test]
fn each_member_has_timeouts_of_its_own() {
    let old = member(V1_17);
    let line = SlowLine::to(
        old.admin(),
        Slowness {
            connect: Duration::from_secs(5),
            ..Slowness::default()
        },
    );
    let contexts = ["hasty", "usual"].map(|name| line.access.named(name));
    let check = kubemeld().env("KUBECONFIG", "members");
    lab::write_kubeconfig(&check.home().join("members"), &contexts).unwrap();
    check.write(
        "config.yaml",
        "{apiVersion: kubemeld.io/v1, members: [{name: hasty, timeouts: {connect: 1s}}, {name: usual}], fleets: [{name: both, members: [usual, hasty]}]}",
    );
    let output = format!("{:?}", check.run("check --config config.yaml"));
    assert!(
        output.contains("is unreachable: no answer in 1 seconds"),
        "{output}"
    );
    assert_eq!(output.matches("is unreachable").count(), 1, "{output}");
    assert!(
        output.contains("/fleets/both lists its members as usual, hasty"),
        "{output}"
    );
}
