//! What opens a gate, and what keeps it shut.

use super::*;

#[test]
fn a_soak_holds_until_a_person_promotes_what_they_were_shown() {
    let fleet = StagedFleet::with_web(&STAGES.replace("canary}", "canary, soak: 1h}"));
    let written = fleet.kubectl().run("set image deploy/web web=web:2");
    assert_has(
        &written.stderr,
        &["Warning: this write is staged", "canary now", "eu, us"],
    );
    let mut wait = fleet.kubectl().spawn("rollout status deploy/web");
    let mut watch = fleet
        .kubemeld()
        .spawn(&format!("rollout status --watch -n {}", fleet.namespace));
    let left = fleet.await_reason("soaks")["soakLeftSeconds"]
        .as_u64()
        .unwrap();
    assert!((3000..=3600).contains(&left));
    assert_eq!(fleet.rollout("status").code, Some(3));
    fleet.kubemeld().ok("status");
    assert_eq!(
        fleet.kubectl().json("get deploy web")["spec"]["template"]["spec"]["containers"][0]["image"],
        "web:2"
    );

    let asked = fleet.rollout("promote");
    assert_eq!(asked.code, Some(1));
    assert_has(&asked.stdout, &["to eu.", "deployments.apps", "soaks"]);
    assert_eq!(fleet.images(), ["web:2", "web:1", "web:1"]);
    let path = format!("/kubemeld/v1/rollouts/{}/promote", fleet.namespace);
    let shown = fleet.proxy.fleet().get(&path).ok();
    fleet.apply(&settings("1"));
    assert_has(
        &fleet.proxy.fleet().post(&path, &shown).fails(409),
        &["has changed since"],
    );

    fleet.rollout("promote --yes").ok();
    assert_eq!(fleet.images(), ["web:2", "web:2", "web:1"]);
    // The next write begins at the first gate again.
    fleet.kubectl().ok("set image deploy/web web=web:3");
    fleet.await_reason("stage 1 is ready, and soaks");
    assert_eq!(fleet.images(), ["web:3", "web:2", "web:1"]);
    assert!(wait.is_running() && watch.is_running());

    fleet.rollout("promote --all --yes").ok();
    wait.finish().ok();
    assert_has(&watch.finish().ok(), &["is soaking", "No rollout waits."]);
    assert_eq!(fleet.history()[2], "web:1 web:3");
    assert_eq!(fleet.rollout("promote --yes").code, Some(1));
    fleet.assert_settled();
}

#[test]
fn a_failed_copy_stops_the_rollout_and_reads_as_failed() {
    let fleet = StagedFleet::with_web(AUTOMATIC);
    let mut bad = web("web:missing");
    bad["spec"]["progressDeadlineSeconds"] = 1.into();
    fleet.apply(&bad);
    assert_has(
        &fleet.kubectl().fails("rollout status deploy/web"),
        &["progress deadline"],
    );
    assert_eq!(
        fleet.await_reason("ProgressDeadlineExceeded")["cause"],
        "Failed"
    );
    let metrics = fleet.proxy.fleet().get("/metrics").text();
    assert_has(
        &metrics,
        &[
            r#"kubemeld_rollouts{scope="/",phase="stopped"} 1"#,
            r#"kubemeld_journal_entries{state="pending"} 0"#,
        ],
    );
    assert!(
        !fleet
            .kubectl()
            .run("get deploy web")
            .stderr
            .contains("differs")
    );
    fleet.apply(&web("web:2"));
    fleet.await_end();
    fleet.kubectl().ok("rollout status deploy/web");
    assert_eq!(fleet.history()[1..], ["web:1 web:2"; 2]);
}

#[test]
fn a_canary_that_does_not_run_the_change_proves_nothing() {
    let fleet = StagedFleet::with_web(AUTOMATIC);
    fleet.kubectl().ok("set image deploy/web web=web:missing");
    fleet.direct(0).ok("set image deploy/web web=web:2");
    fleet.await_reason("someone has changed its copy");
    fleet.direct(0).ok("set image deploy/web web=web:missing");
    fleet.kubectl().ok("scale deploy web@canary --replicas=0");
    fleet.await_reason("runs no pod");
    fleet.direct(0).ok("delete deploy web");
    fleet.await_reason("its copy is gone");
    assert_eq!(fleet.history()[1..], ["web:1"; 2]);
}

#[test]
fn a_refusal_at_the_gate_stops_the_rollout_until_its_cause_is_gone() {
    let fleet = StagedFleet::start(GATED);
    fleet.apply(&settings("1"));
    fleet.direct(1).ok("create quota none --hard=configmaps=0");
    // The lab runs no quota controller.
    let status = json!({"status": {"hard": {"configmaps": "0"}, "used": {"configmaps": "0"}}});
    fleet.direct(1).ok(&format!(
        "patch quota none --subresource status --type merge -p '{status}'"
    ));
    eventually("the quota to hold", || {
        fleet
            .direct(1)
            .run("create configmap trial --dry-run=server")
            .code
            == Some(1)
    });
    let promoted = fleet.rollout("promote --yes");
    assert_eq!(promoted.code, Some(3), "{promoted}");
    assert_has(&promoted.stdout, &["exceeded quota"]);
    assert_eq!(fleet.status()["phase"], "Stopped");
    assert_eq!(fleet.on_each("cm/settings", ".data.k"), ["1", "", ""]);
    // A refusal that nothing explains is told at once, and the canary is not written.
    assert_has(
        &fleet.kubectl().fails("create configmap other"),
        &["eu", "exceeded quota"],
    );
    fleet.direct(1).ok("delete quota none");
    fleet.assert_settled();
    assert_eq!(fleet.on_each("cm/settings", ".data.k"), ["1"; 3]);
}

#[test]
fn a_change_by_hand_on_a_later_stage_is_overwritten_only_when_a_person_says_so() {
    let fleet = StagedFleet::with_web(STAGES);
    fleet.kubelets[0].hold();
    fleet.kubectl().ok("set image deploy/web web=web:2");
    fleet.direct(1).ok("set image deploy/web web=web:hotfix");
    fleet.kubelets[0].release();
    assert_eq!(
        fleet.await_reason("someone has changed on this member")["member"],
        "eu"
    );
    assert_has(&fleet.rollout("promote --yes").ok(), &["overwrites"]);
    assert_eq!(fleet.images(), ["web:2", "web:2", "web:1"]);
}

#[test]
fn a_waiting_rollout_blocks_only_its_own_objects() {
    let fleet = StagedFleet::with_web(&format!(
        "{GATED}\nfleets: [{{name: rest, members: [eu, us]}}]"
    ));
    fleet.kubectl().ok("set image deploy/web web=web:2");
    let rest = fleet.kubectl().args(&["--context", "fleets/rest"]);
    assert_has(
        &rest.fails("set image deploy/web web=web:3"),
        &["rollout in namespace", &fleet.namespace],
    );
    rest.stdin(settings("1")).ok("apply -f -");
    rest.ok("rollout status deploy/web");
    assert_eq!(fleet.on_each("cm/settings", ".data.k"), ["", "1", "1"]);
    fleet
        .kubemeld()
        .run(&format!("sync --from canary --yes -n {}", fleet.namespace));
    assert_eq!(fleet.images(), ["web:2", "web:1", "web:1"]);
    assert_has(
        &fleet.rollout("status --context fleets/rest").ok(),
        &["--context fleet."],
    );
}

#[test]
fn a_restart_goes_on_and_other_stages_need_a_person() {
    let mut fleet = StagedFleet::with_web(STAGES);
    fleet.kubelets[0].hold();
    fleet.kubectl().ok("set image deploy/web web=web:2");
    assert_has(
        &fleet.proxy.interrupt().to_string(),
        &["A rollout waits", "eu, us"],
    );
    fleet.kubelets[0].release();
    fleet.proxy.restart();
    fleet.await_approval(3);

    for stages in [AUTOMATIC, "stages: [{members: us}]", ""] {
        fleet.proxy.kill();
        fleet.proxy.set_config(&StagedFleet::config(stages));
        fleet.proxy.restart();
        fleet.await_reason("the stages have changed");
        assert_eq!(fleet.images(), ["web:2", "web:2", "web:1"]);
    }
    fleet.rollout("promote --yes").ok();
    fleet.assert_settled();
}
