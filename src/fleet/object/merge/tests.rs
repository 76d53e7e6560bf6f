//! A merged object looks ready to kubectl exactly when every copy does.

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::seeded;

const MEMBERS: [&str; 4] = ["a", "b", "c", "d"];

fn merged(group: &str, kind: &str, copies: &[Value], awaited: &AwaitedCopies) -> Value {
    let parts = MEMBERS.iter().zip(copies).map(|(member, object)| Part {
        member,
        object: object.clone(),
    });
    merge(group, kind, parts.collect(), awaited.clone())
        .unwrap()
        .object
}

fn status_of(group: &str, kind: &str, statuses: &[Value]) -> Value {
    let copies: Vec<Value> = statuses.iter().map(|it| json!({"status": it})).collect();
    merged(group, kind, &copies, &AwaitedCopies::default())["status"].take()
}

fn with_condition(name: &str, status: &str) -> Value {
    json!({"conditions": [{"type": name, "status": status}]})
}

#[derive(Debug, PartialEq)]
enum Rollout {
    Waiting,
    Failed,
    Done,
}

/// What `kubectl rollout status` concludes of a Deployment.
fn rollout(deployment: &Value) -> Rollout {
    let number = |path: &str| {
        deployment
            .pointer(path)
            .and_then(Value::as_i64)
            .unwrap_or(0)
    };
    let updated = number("/status/updatedReplicas");
    if number("/status/observedGeneration") < number("/metadata/generation") {
        Rollout::Waiting
    } else if deployment["status"]["conditions"][0]["reason"] == "ProgressDeadlineExceeded" {
        Rollout::Failed
    } else if updated < number("/spec/replicas")
        || number("/status/replicas") > updated
        || number("/status/availableReplicas") < updated
    {
        Rollout::Waiting
    } else {
        Rollout::Done
    }
}

fn deployment() -> impl Strategy<Value = Value> {
    let off = || prop_oneof![6 => Just(0_i64), 1 => -1..2_i64];
    let failed = prop::bool::weighted(0.1);
    (1..6_i64, 1..4_i64, [off(), off(), off(), off()], failed).prop_map(
        |(generation, replicas, off, failed)| {
            let reason = if failed {
                "ProgressDeadlineExceeded"
            } else {
                ""
            };
            json!({
                "metadata": {"generation": generation, "resourceVersion": "1"},
                "spec": {"replicas": replicas},
                "status": {
                    "observedGeneration": generation - off[0].abs(),
                    "replicas": replicas + off[1],
                    "updatedReplicas": replicas + off[2],
                    "availableReplicas": replicas + off[3],
                    "conditions": [{"type": "Progressing", "reason": reason}],
                },
            })
        },
    )
}

/// Any JSON, with the keys that merging looks at.
fn misshapen() -> impl Strategy<Value = Value> {
    let keys = "metadata|annotations|generation|spec|status|conditions|type|observedGeneration|replicas|updatedReplicas|loadBalancer|ingress";
    let numbers = prop_oneof![Just(i64::MIN), Just(i64::MAX), -2..3_i64];
    let leaf = prop_oneof![
        Just(Value::Null),
        Just(json!("Ready")),
        numbers.prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 64, 6, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            4 => prop::collection::vec((keys, inner), 0..8).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_rollout_ends_when_the_last_copys_does(
        copies in prop::collection::vec(deployment(), 1..4),
        one_is_down in prop::bool::weighted(0.2),
    ) {
        let awaited = AwaitedCopies { down: if one_is_down { vec!["d"] } else { vec![] }, ..AwaitedCopies::default() };
        let shown = merged("apps", "Deployment", &copies, &awaited);
        let each: Vec<Rollout> = copies.iter().map(rollout).collect();
        let want = if each.contains(&Rollout::Failed) {
            Rollout::Failed
        } else if each.contains(&Rollout::Waiting) || one_is_down {
            Rollout::Waiting
        } else {
            Rollout::Done
        };
        if want == Rollout::Done {
            prop_assert_eq!(&shown["status"], &copies[0]["status"]);
        }
        let mut current = shown.clone();
        current["status"]["observedGeneration"] = shown["metadata"]["generation"].clone();
        let lags = |it: &Value| it["status"]["observedGeneration"] != it["metadata"]["generation"];
        if rollout(&current) == Rollout::Waiting && !copies.iter().any(lags) {
            prop_assert_eq!(&shown, &current, "progress is hidden");
        }
        prop_assert_eq!(rollout(&shown), want);
        prop_assert_eq!(&shown["spec"], &copies[0]["spec"]);
    }

    #[test]
    fn any_shape_merges_and_keeps_the_homes_spec(copies in prop::collection::vec(misshapen(), 1..4)) {
        for (group, kind) in [("apps", "Deployment"), ("apps", "StatefulSet"), ("", "Service"), ("x.io", "X")] {
            let shown = merged(group, kind, &copies, &AwaitedCopies { absent: vec!["d"], ..AwaitedCopies::default() });
            prop_assert_eq!(&shown["spec"], &copies[0]["spec"]);
        }
    }
}

#[test]
fn the_home_copy_is_shown_with_where_it_lives() {
    let copy = |uid: &str| {
        let stored = json!({mark::MISSING: "stale"});
        json!({"metadata": {"name": "x", "uid": uid, "resourceVersion": "5", "annotations": stored}})
    };
    let mut copies = [copy("home"), copy("other")];
    let shown = merged("", "ConfigMap", &copies, &AwaitedCopies::default());
    let want = json!({"metadata": {
        "name": "x",
        "uid": "home",
        "resourceVersion": version::of([("a", "5"), ("b", "5")]).to_string(),
        "annotations": {mark::CLUSTERS: "a,b"},
    }});
    assert_eq!(shown, want);

    mark::Mark::new("minted", "/", "ConfigMap", "x").stamp(&mut copies[1]);
    let shown = merged(
        "",
        "ConfigMap",
        &copies,
        &AwaitedCopies {
            missing: vec!["c", "d"],
            ..AwaitedCopies::default()
        },
    );
    assert_eq!(shown["metadata"]["uid"], "minted");
    assert_eq!(object::annotation(&shown, mark::MISSING), Some("c,d"));
}

#[test]
fn the_least_ready_status_is_shown() {
    let (ready, unready) = (
        with_condition("Ready", "True"),
        with_condition("Ready", "False"),
    );
    let (complete, failed) = (
        with_condition("Complete", "True"),
        with_condition("Failed", "True"),
    );
    let (synced, degraded) = (
        with_condition("Synced", "True"),
        with_condition("Degraded", "True"),
    );
    let (running, empty) = (json!({"active": 1}), json!({}));
    let (bound, pending) = (json!({"phase": "Bound"}), json!({"phase": "Pending"}));
    let cases = [
        ("batch", "Job", &complete, &running),
        ("batch", "Job", &running, &failed),
        ("", "PersistentVolumeClaim", &bound, &pending),
        ("x.io", "X", &ready, &unready),
        ("x.io", "X", &ready, &empty),
        ("x.io", "X", &synced, &degraded),
        ("x.io", "X", &running, &empty),
    ];
    for (group, kind, better, worse) in cases {
        assert_eq!(
            status_of(group, kind, &[better.clone(), worse.clone()]),
            *worse,
            "{kind}"
        );
        assert_eq!(
            status_of(group, kind, &[worse.clone(), better.clone()]),
            *worse,
            "{kind}"
        );
    }
}

#[test]
fn a_condition_that_only_newer_releases_have_holds_nothing_back() {
    let budget = |generation: i64, mut status: Value| {
        status["observedGeneration"] = generation.into();
        json!({"metadata": {"generation": generation}, "status": status})
    };
    let copies = [
        budget(3, json!({})),
        budget(1, with_condition("DisruptionAllowed", "True")),
    ];
    let shown = merged(
        "policy",
        "PodDisruptionBudget",
        &copies,
        &AwaitedCopies::default(),
    );
    assert_eq!(shown["status"], copies[0]["status"]);
}

#[test]
fn generations_in_conditions_are_the_homes() {
    let copy = |generation: i64, name: &str| {
        let condition = json!({"type": name, "status": "True", "observedGeneration": generation});
        json!({"metadata": {"generation": generation}, "status": {"conditions": [condition]}})
    };
    for (other, want) in [("Stalled", 2), ("Reconciling", 1)] {
        let shown = merged(
            "x.io",
            "X",
            &[copy(2, "Ready"), copy(9, other)],
            &AwaitedCopies::default(),
        );
        let want = json!([{"type": other, "status": "True", "observedGeneration": want}]);
        assert_eq!(shown["status"]["conditions"], want);
    }
}

#[test]
fn a_job_is_not_complete_while_a_copy_is_missing() {
    let job = json!({"status": with_condition("Complete", "True")});
    let shown = merged(
        "batch",
        "Job",
        &[job],
        &AwaitedCopies {
            absent: vec!["b"],
            ..AwaitedCopies::default()
        },
    );
    assert_eq!(shown["status"]["conditions"][0]["status"], "Unknown");
}

#[test]
fn addresses_are_the_union_and_a_service_has_none_until_every_copy_has() {
    let at = |ips: &[&str]| {
        let ingress: Vec<Value> = ips.iter().map(|ip| json!({"ip": ip})).collect();
        json!({"spec": {"type": "LoadBalancer"}, "status": {"loadBalancer": {"ingress": ingress}}})
    };
    let shown =
        |group, kind, copies: &[Value]| merged(group, kind, copies, &AwaitedCopies::default());
    let both = [at(&["1", "2"]), at(&["2", "3"])];
    assert_eq!(
        shown("", "Service", &both)["status"],
        at(&["1", "2", "3"])["status"]
    );
    let one = [at(&[]), at(&["2"])];
    assert_eq!(
        shown("networking.k8s.io", "Ingress", &one)["status"],
        at(&["2"])["status"]
    );
    assert_eq!(
        shown("", "Service", &one)["status"],
        json!({"loadBalancer": {}})
    );
}

#[test]
fn conditions_count_at_any_depth() {
    let route = |generation: i64, accepted: [&str; 2]| {
        let parents = accepted.map(|status| {
            json!({"conditions": [{"type": "Accepted", "status": status, "observedGeneration": generation}]})
        });
        json!({"metadata": {"generation": generation}, "status": {"parents": parents}})
    };
    let shown = |copies: &[Value], absent| {
        let awaited = AwaitedCopies {
            absent,
            ..AwaitedCopies::default()
        };
        merged("gateway.networking.k8s.io", "HTTPRoute", copies, &awaited)["status"].take()
    };
    let (accepted, refused) = (["True"; 2], ["True", "False"]);
    for copies in [
        [route(2, accepted), route(7, refused)],
        [route(2, refused), route(7, accepted)],
    ] {
        assert_eq!(shown(&copies, vec![]), route(2, refused)["status"]);
    }
    let mut stale = route(6, accepted);
    stale["metadata"]["generation"] = 7.into();
    assert_eq!(
        shown(&[route(2, accepted), stale], vec![]),
        route(1, accepted)["status"]
    );
    let doubted = shown(&[route(2, accepted)], vec!["b"]);
    assert_eq!(doubted["parents"][1]["conditions"][0]["status"], "Unknown");

    let gateway = |conflicted: &str| {
        let mut status = with_condition("Ready", "True");
        status["listeners"] = json!([with_condition("Conflicted", conflicted)]);
        status
    };
    assert_eq!(
        status_of("x.io", "X", &[gateway("False"), gateway("True")]),
        gateway("True")
    );
}

#[test]
fn what_runs_to_an_end_has_succeeded_only_when_every_copy_has() {
    let mut running = with_condition("Ready", "True");
    running["phase"] = "Running".into();
    let succeeded = json!({"phase": "Succeeded"});
    assert_eq!(
        status_of("", "Pod", &[succeeded.clone(), running.clone()]),
        running
    );

    let pod = [json!({"status": succeeded})];
    let job = [json!({"status": with_condition("Complete", "True")})];
    let none = AwaitedCopies::default;
    let cases = [
        (
            AwaitedCopies {
                missing: vec!["b"],
                ..none()
            },
            Some(true),
        ),
        (
            AwaitedCopies {
                absent: vec!["b"],
                ..none()
            },
            None,
        ),
        (
            AwaitedCopies {
                absent: vec!["b"],
                failed: Some("b"),
                ..none()
            },
            Some(false),
        ),
    ];
    for (awaited, want) in cases {
        for (group, kind, copies) in [("", "Pod", &pod), ("batch", "Job", &job)] {
            let shown = merged(group, kind, copies, &awaited);
            assert_eq!(outcome(group, kind, &shown), want, "{shown}");
            assert_eq!(
                conditions::holds(&shown, "Complete"),
                kind == "Job" && want == Some(true)
            );
        }
    }
}
