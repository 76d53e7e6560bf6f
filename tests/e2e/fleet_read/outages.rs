//! Reading while a member is down, and after it returns.

use super::stand_in::StandIn;
use super::*;

const PARTIAL: [&str; 2] = ["--on-member-down", "partial"];

#[track_caller]
fn assert_warns(reply: &Reply) {
    assert!(
        reply
            .warnings()
            .concat()
            .contains(r#"leaves out member "old""#),
        "{reply:?}"
    );
}

#[test]
fn each_read_gets_its_row_of_the_table_in_both_modes() {
    let real = members([V1_17, V1_34]);
    let mut relay = Relay::to(real[0]).unwrap();
    let ways = [relay.as_ref(), real[1].admin()];
    let (pair, lenient) = (Pair::reached(real, ways, &[]), Pair::proxy(ways, &PARTIAL));
    let (fail, partial) = (&pair.fleet, &lenient.fleet());
    pair.set(&pair.old, "a", "1");
    pair.set(&pair.old, "both", "1");
    pair.set(&pair.new, "both", "2");
    pair.proxy
        .kubectl(V1_34)
        .namespace(&pair.namespace)
        .ok("create deployment web --image=web --replicas=0");
    pair.pod(&pair.new, "web");
    let rollout = lenient.kubectl(V1_34).namespace(&pair.namespace);
    rollout.ok("rollout status deployment/web");
    let first = fail.get(&pair.maps("limit=1")).ok();
    relay.cut();

    let (list, one, absent) = (
        pair.maps(""),
        pair.path("configmaps/both"),
        pair.path("configmaps/a"),
    );
    for path in [&list, &one, &absent, &pair.maps("watch=1")] {
        assert!(fail.get(path).fails(503).contains(r#"member "old""#));
    }
    assert_eq!(partial.get(&list).names(), ["both"]);
    assert_eq!(describe(&partial.get(&one).ok()), "both=2 on new");
    partial.get(&absent).fails(404);
    // The member that is down may have a pod of that name too.
    fail.get(&pair.path("pods/web")).fails(503);
    assert_warns(&partial.get(&pair.path("pods/web")));
    [&list, &one, &absent]
        .iter()
        .for_each(|path| assert_warns(&partial.get(path)));
    assert!(
        rollout
            .ok("rollout status deployment/web --watch=false")
            .starts_with("Waiting")
    );
    for at in [fail, partial] {
        for path in [&list, &one] {
            let table = at.request("GET", path).accept(TABLE).send();
            assert_eq!(column(&table.ok(), "Clusters"), ["new"]);
            assert_warns(&table);
        }
        at.get(&pair.path("configmaps/both@new")).ok();
        for path in [
            pair.maps(&format!("resourceVersion={}", version(&first))),
            pair.maps(&format!("resourceVersion={}", version(&first["items"][0]))),
            pair.maps(&format!(
                "continue={}",
                text(&first["metadata"]["continue"])
            )),
            pair.maps(&format!("watch=1&resourceVersion={}", version(&first))),
            pair.path("configmaps/both@old"),
            pair.path_in("/apis/coordination.k8s.io/v1", "leases/leader"),
        ] {
            assert!(at.get(&path).fails(503).contains(r#"member "old""#));
        }
    }

    // What a partial list left out is added when the member returns.
    let mut watch = pair.watch_from(partial, &version(&partial.get(&list).ok()));
    let mut waiting = rollout.spawn("rollout status deployment/web");
    waiting.wait_for("Waiting");
    relay.heal().unwrap();
    assert_eq!(change(&mut watch), "ADDED a=1 on old");
    assert_eq!(change(&mut watch), "MODIFIED both=1 on old,new");
    waiting.finish().ok();
}

#[test]
fn a_watch_goes_on_without_a_member_and_misses_nothing_of_it() {
    let real = members([V1_17, V1_34]);
    let mut relay = Relay::to(real[0]).unwrap();
    let pair = Pair::reached(real, [relay.as_ref(), real[1].admin()], &[]);
    pair.set(&pair.old, "theirs", "0");
    let mut watch = pair.watch_from(&pair.fleet, &pair.cursor());
    for outage in [Relay::cut, |relay: &mut Relay| relay.freeze()] {
        pair.set(&pair.old, "both", "1");
        assert_eq!(change(&mut watch), "ADDED both=1 on old");
        pair.set(&pair.new, "both", "2");
        assert_eq!(change(&mut watch), "MODIFIED both=1 on old,new");
        outage(&mut relay);
        pair.fleet.get(&pair.maps("")).fails(503);

        pair.unset(&pair.new, "both");
        assert_eq!(change(&mut watch), "MODIFIED both=1 on old");
        // An informer whose watch times out comes back with its bookmark.
        let cursor = bookmark(&mut watch);
        watch = pair.watch_from(&pair.fleet, &cursor);
        pair.set(&pair.old, "theirs", "1");
        pair.set(&pair.old, "theirs", "2");
        pair.unset(&pair.old, "both");

        relay.heal().unwrap();
        for want in [
            "MODIFIED theirs=1 on old",
            "MODIFIED theirs=2 on old",
            "DELETED both=1 on old",
        ] {
            assert_eq!(change(&mut watch), want);
        }
    }
}

#[test]
fn a_watch_catches_up_with_a_member_that_has_compacted_its_history() {
    let forgetful = Spec::new(V1_17)
        .with_flag("--watch-cache=false")
        .with_flag("--etcd-compaction-interval=1s");
    let forgetful = forgetful.with_first_revision(1 << 61).start().unwrap();
    let real = [&forgetful, member(V1_34)];
    let mut relay = Relay::to(real[0]).unwrap();
    let pair = Pair::reached(real, [relay.as_ref(), real[1].admin()], &[]);
    for name in ["changed", "deleted", "kept", "replaced"] {
        pair.set(&pair.old, name, "1");
    }
    let mut watch = pair.watch_from(&pair.fleet, "0");
    watch.until(|event| event["object"]["metadata"]["name"] == "replaced");
    let cursor = bookmark(&mut watch);
    relay.cut();

    pair.set(&pair.old, "added", "1");
    pair.unset(&pair.old, "deleted");
    pair.unset(&pair.old, "replaced");
    pair.set(&pair.old, "replaced", "2");
    let last = version(&pair.set(&pair.old, "changed", "2"));
    eventually_eq(
        || {
            pair.old
                .get(&pair.maps(&format!("limit=1&resourceVersion={last}")))
                .code
        },
        410,
    );
    relay.heal().unwrap();
    for want in [
        "DELETED deleted=1",
        "DELETED replaced=1",
        "ADDED added=1",
        "MODIFIED changed=2",
        "ADDED replaced=2",
    ] {
        assert_eq!(change(&mut watch), format!("{want} on old"));
    }
    assert_expires(pair.watch_from(&pair.fleet, &cursor));
    pair.fleet
        .get(&pair.maps(&format!("limit=1&resourceVersion={cursor}")))
        .fails(410);
}

/// Another real member stands for the restored one: the same names, and lower versions.
#[test]
fn a_watch_catches_up_with_a_member_that_was_restored_from_a_backup() {
    let mut lives = members([V1_17, V1_21]);
    lives.sort_by_key(|life| {
        version(&life.api().get("/api/v1/namespaces?limit=1").ok())
            .parse::<u64>()
            .unwrap()
    });
    let [backup, original] = lives;
    let restored = StandIn::before(original);
    let real = [original, member(V1_34)];
    let pair = Pair::reached(real, [restored.access(), real[1].admin()], &[]);
    backup
        .api()
        .post(
            "/api/v1/namespaces",
            &json!({"metadata": {"name": pair.namespace}}),
        )
        .ok();
    pair.set(&backup.api(), "earlier", "1");
    pair.set(&pair.old, "later", "1");
    let cursor = pair.cursor();
    let mut watch = pair.watch_from(&pair.fleet, &cursor);

    restored.switch_to(backup);
    assert_eq!(change(&mut watch), "DELETED later=1 on old");
    assert_eq!(change(&mut watch), "ADDED earlier=1 on old");
    pair.set(&backup.api(), "earlier", "2");
    assert_eq!(change(&mut watch), "MODIFIED earlier=2 on old");

    assert_expires(pair.watch_from(&pair.fleet, &cursor));
    let relist = pair
        .fleet
        .get(&pair.maps(&format!("resourceVersion={cursor}")));
    relist.fails(504);
    assert_eq!(
        relist.json()["details"]["causes"][0]["reason"],
        "ResourceVersionTooLarge"
    );
}

/// An informer drops what a `DELETED` event names, and what a second list lacks.
#[test]
fn an_informer_loses_nothing_to_a_gateways_refusals_or_a_restart() {
    let mut own = Spec::new(V1_17).start().unwrap();
    let gateway = lab::Gateway::to(&own).unwrap();
    let new = member(V1_34);
    let pair = Pair::reached([&own, new], [gateway.as_ref(), new.admin()], &[]);
    pair.set(&pair.old, "theirs", "0");
    pair.set(&pair.new, "ours", "0");
    let mut watch = pair.watch_from(&pair.fleet, &pair.cursor());
    let is_whole = || {
        let list = pair.fleet.get(&pair.maps("resourceVersion=0"));
        assert!(
            list.code == 503 || list.names() == ["ours", "theirs"],
            "{list:?}"
        );
        list.code == 200
    };
    let mut sees_a_change = |on: &Api, name: &str, value: u16, member: &str| {
        pair.set(on, name, &value.to_string());
        assert_eq!(
            change(&mut watch),
            format!("MODIFIED {name}={value} on {member}")
        );
    };
    for code in [404, 403] {
        gateway.refuse(code).unwrap();
        assert!(!is_whole());
        pair.fleet.get(&pair.maps("watch=1")).fails(503);
        pair.fleet.get(&pair.path("configmaps/theirs")).fails(503);
        sees_a_change(&pair.new, "ours", code, "new");
        gateway.heal();
        eventually("the member to return", is_whole);
        sees_a_change(&pair.old, "theirs", code, "old");
    }

    own.stop();
    std::thread::scope(|scope| {
        let restarting = scope.spawn(|| own.restart().unwrap());
        eventually("the member to return", || {
            is_whole() && restarting.is_finished()
        });
    });
    sees_a_change(&pair.old, "theirs", 1, "old");
}
