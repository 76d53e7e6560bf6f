//! Rollouts while a member is down.

use super::*;

#[test]
fn a_member_that_is_down_holds_its_stage() {
    let mut fleet = StagedFleet::with_web(&format!("{AUTOMATIC}\nonMemberDown: partial"));
    fleet.relays[1].cut();
    fleet.kubectl().ok("set image deploy/web web=web:missing");
    fleet.kubectl().ok("set image deploy/web web=web:2");
    eventually_eq(
        || fleet.status()["waitsFor"][0]["cause"].clone(),
        "MemberDown",
    );
    assert_has(&fleet.rollout("promote --yes").stderr, &["eu", "down"]);
    assert_eq!(fleet.images(), ["web:2", "web:1", "web:1"]);
    fleet.relays[1].heal().unwrap();
    fleet.assert_settled();
    assert_eq!(fleet.history()[1..], ["web:1 web:2"; 2]);

    fleet.relays[0].cut();
    assert_has(
        &fleet.kubectl().fails("set image deploy/web web=web:3"),
        &["first stage", "canary"],
    );
    assert_eq!(fleet.images(), ["web:2"; 3]);
}

#[test]
fn a_strict_fleet_refuses_writes_and_an_abort_needs_the_members_that_it_puts_back() {
    let mut fleet = StagedFleet::with_web(GATED);
    fleet.kubectl().ok("set image deploy/web web=web:2");
    fleet.relays[0].cut();
    assert_has(&fleet.rollout("abort --yes").stderr, &["canary"]);
    fleet.relays[0].heal().unwrap();
    fleet.await_approval(2);

    fleet.relays[2].cut();
    assert_has(
        &fleet.kubectl().fails("set image deploy/web web=web:3"),
        &["us"],
    );
    eventually("the proxy to find us down", || {
        fleet.kubemeld().run("status").code == Some(3)
    });
    fleet.rollout("abort --yes").ok();
    assert_eq!(fleet.images(), ["web:1"; 3]);
}
