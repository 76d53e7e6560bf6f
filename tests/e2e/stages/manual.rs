//! The commands of `docs/stages.md`, as they stand.

use super::*;

const PAGE: &str = "docs/stages.md";

/// Lines without what differs from run to run: ages, and the name of a pod.
fn steady(lines: Vec<String>) -> Vec<String> {
    let is_steady = |word: &&str| !word.contains("@canary");
    let line = |line: String| {
        let words = line
            .split(" user, ")
            .next()
            .unwrap()
            .split(' ')
            .filter(is_steady);
        words.collect::<Vec<_>>().join(" ")
    };
    lines.into_iter().map(line).collect()
}

#[test]
fn the_manuals_commands_print_what_it_shows() {
    let fleet = StagedFleet::with_web(&(block_of(PAGE, "stages:") + &block_of(PAGE, "exempt:")));
    let own = |line: &str| {
        line.split_once(' ')
            .unwrap()
            .1
            .replace("shop", &fleet.namespace)
    };
    for (line, want) in transcript(PAGE, "$ kubectl set image") {
        let program = if line.starts_with("kubectl") {
            fleet.kubectl()
        } else {
            fleet.kubemeld()
        };
        let run = || {
            let output = program.run(&own(&line));
            steady(compact(
                &(output.stdout + &output.stderr).replace(&fleet.namespace, "shop"),
            ))
        };
        match line.starts_with("kubectl") {
            true => assert_eq!(run(), want),
            false => eventually_eq(run, steady(want)),
        }
    }
    for (number, line) in block_of(PAGE, "rollout promote -n").lines().enumerate() {
        fleet.kubemeld().stdin("y").ok(&own(line));
        fleet.apply(&settings(&number.to_string()));
    }
    assert_eq!(fleet.on_each("cm/settings", ".data.k"), ["3", "1", "1"]);
}

#[test]
fn a_mistake_in_the_stages_names_its_key() {
    let contexts = ["canary", "eu", "us"].map(|name| member(V1_34).admin().named(name));
    for (stages, words) in [
        (
            "[{members: canery}]",
            "stages[0].members: there is no member \"canery\"",
        ),
        (
            "[{members: canary}, {members: region=ap}]",
            "stages[1].members: it selects no member",
        ),
        ("[{members: canary, approval: true}]", "stages[0].approval"),
        ("[{members: canary, soak: 100h}]", "stages[0].soak"),
        ("[{members: canary, soak: soon}]", "stages[0].soak"),
        ("[{members: canary, soak: 60}]", "stages[0].soak"),
        ("[{members: canary, wait: 1m}]", "wait"),
    ] {
        let serve = Proxy::command(&contexts);
        let config = serve.write(
            "config.yaml",
            StagedFleet::config(&format!("stages: {stages}")),
        );
        assert_has(&serve.fails(&format!("--config {config}")), &[words]);
    }
}
