//! Merged watches: what they send, where they can begin, and what they share.

use super::stand_in::StandIn;
use super::*;

const INITIAL_EVENTS: &str =
    "watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";

#[test]
fn each_change_of_a_copy_is_one_event_and_can_be_resumed_from() {
    let pair = Pair::start();
    // Started first, since an old member can be watched from only a few events back.
    let replica = Pair::proxy([pair.old.access(), pair.new.access()], &[]);
    let mut watch = pair.watch_from(&pair.fleet, &pair.cursor());
    let steps = [
        (&pair.new, Some("1"), "ADDED x=1 on new"),
        (&pair.old, Some("2"), "MODIFIED x=2 on old,new"),
        (&pair.new, Some("3"), "MODIFIED x=2 on old,new"),
        (&pair.old, None, "MODIFIED x=3 on new"),
        (&pair.new, None, "DELETED x=3 on new"),
    ];
    let mut cursors = Vec::new();
    for (member, value, want) in steps {
        match value {
            Some(value) => drop(pair.set(member, "x", value)),
            None => pair.unset(member, "x"),
        }
        let event = watch.event();
        assert_eq!(
            format!("{} {}", text(&event["type"]), describe(&event["object"])),
            want
        );
        assert!(version(&event["object"]).parse::<i64>().is_ok());
        if event["type"] != "DELETED" {
            assert_eq!(
                event["object"],
                pair.fleet.get(&pair.path("configmaps/x")).ok()
            );
        }
        cursors.push(bookmark(&mut watch));
    }
    pair.set(&pair.new, "y", "1");

    // The first joins the running watch in its past; the second lists the members as they were.
    for at in [&pair.fleet, &replica.fleet()] {
        let mut resumed = pair.watch_from(at, &cursors[3]);
        assert_eq!(change(&mut resumed), "DELETED x=3 on new");
        assert_eq!(change(&mut resumed), "ADDED y=1 on new");
    }
    let mut resumed = pair.watch_from(&pair.fleet, &cursors[0]);
    for (_, _, want) in &steps[1..] {
        assert_eq!(change(&mut resumed), *want);
    }
}

#[test]
fn initial_events_end_with_one_bookmark_after_every_member() {
    let pair = Pair::start();
    pair.set(&pair.old, "a", "1");
    pair.set(&pair.old, "b", "1");
    pair.set(&pair.new, "b", "1");
    let mut watch = pair.fleet.watch(&pair.maps(INITIAL_EVENTS));
    assert_eq!(change(&mut watch), "ADDED a=1 on old");
    assert_eq!(change(&mut watch), "ADDED b=1 on old,new");
    let end = watch.next().unwrap();
    assert_eq!(
        [&end["type"], &end["object"]["kind"]],
        ["BOOKMARK", "ConfigMap"]
    );
    assert_eq!(
        end["object"]["metadata"]["annotations"],
        json!({"k8s.io/initial-events-end": "true"})
    );

    // A second watch joins the first, and still begins after its client's last write.
    pair.set(&pair.new, "c", "1");
    let timed: Vec<Value> = pair
        .fleet
        .watch(&pair.maps(&format!("{INITIAL_EVENTS}&timeoutSeconds=1")))
        .collect();
    let types: Vec<&str> = timed.iter().map(|event| text(&event["type"])).collect();
    assert_eq!(
        types[..5],
        ["ADDED", "ADDED", "ADDED", "BOOKMARK", "BOOKMARK"]
    );
    let marks = timed
        .iter()
        .filter(|event| event.to_string().contains("initial-events-end"));
    assert_eq!(marks.count(), 1);

    let plain = pair.fleet.watch(&pair.maps("watch=1&timeoutSeconds=1"));
    assert_eq!(
        plain.map(|event| event["type"].clone()).collect::<Vec<_>>(),
        ["ADDED"; 3]
    );
    let mut from_now = pair
        .fleet
        .watch(&pair.maps(&INITIAL_EVENTS.replace("Events=true", "Events=false")));
    pair.unset(&pair.old, "a");
    assert_eq!(change(&mut from_now), "DELETED a=1 on old");
}

#[test]
fn a_watch_of_one_name_resumes_exactly_on_old_members_too() {
    let real = members([V1_17, V1_21]);
    let pair = Pair::reached(real, real.map(Member::admin), &[]);
    let replica = Pair::proxy(real.map(Member::admin), &[]);
    let by_name =
        |query: &str| pair.path(&format!("configmaps?fieldSelector=metadata.name=x&{query}"));
    let watch_from = |version: &str| {
        pair.fleet
            .watch(&by_name(&format!("watch=1&resourceVersion={version}")))
    };
    for member in [&pair.old, &pair.new] {
        pair.set(member, "x", "1");
        pair.set(member, "other", "1");
    }
    let list = pair.fleet.get(&by_name("")).ok();
    pair.set(&pair.old, "x", "2");
    pair.set(&pair.old, "x", "3");
    let mut watch = watch_from(&version(&list));
    assert_eq!(change(&mut watch), "MODIFIED x=2 on old,new");
    assert_eq!(change(&mut watch), "MODIFIED x=3 on old,new");

    // To a replica that has not shown it, an object's version serves one name only.
    let other = replica.fleet();
    let watch_from =
        |version: &str| other.watch(&by_name(&format!("watch=1&resourceVersion={version}")));
    let (stale, current) = (
        &list["items"][0],
        pair.fleet.get(&pair.path("configmaps/x")).ok(),
    );
    assert_expires(pair.watch_from(&other, &version(&current)));
    assert_eq!(
        change(&mut watch_from(&version(stale))),
        "MODIFIED x=3 on old,new"
    );
    let mut up_to_date = watch_from(&version(&current));
    pair.unset(&pair.old, "x");
    assert_eq!(change(&mut up_to_date), "MODIFIED x=1 on new");
    pair.unset(&pair.new, "x");
    assert_eq!(change(&mut up_to_date), "DELETED x=1 on new");
    let mut resumed = watch_from(&version(&current));
    assert_eq!(change(&mut resumed), "MODIFIED x=1 on new");
    assert_expires(watch_from(&version(stale)));
}

#[test]
fn tables_and_metadata_can_be_watched() {
    let pair = Pair::start();
    pair.set(&pair.old, "a", "1");
    let path = pair.maps(&format!("watch=1&resourceVersion={}", pair.cursor()));
    let mut table = pair.fleet.request("GET", &path).accept(TABLE).stream();
    let metadata = METADATA_LIST.replace("List", "");
    let mut metadata = pair.fleet.request("GET", &path).accept(&metadata).stream();
    let kubectl = pair.proxy.kubectl(V1_17).namespace(&pair.namespace);
    let mut printing = [
        kubectl.spawn("get configmaps -w -v=6"),
        kubectl.spawn("get configmap a -w -v=6"),
    ];
    for kubectl in &mut printing {
        kubectl.wait_for(" old\n");
        // Of one object, kubectl drops the state that its watch begins with. It logs the request
        // once that is answered.
        kubectl.wait_for("watch=true");
    }

    pair.set(&pair.new, "a", "1");
    let first = table.event()["object"].take();
    assert_eq!(titles(&first), ["Name", "Data", "Age", "Clusters"]);
    assert_eq!(column(&first, "Clusters"), ["old,new"]);
    let partial = metadata.event()["object"].take();
    assert_eq!(
        [text(&partial["kind"]), clusters(&partial)],
        ["PartialObjectMetadata", "old,new"]
    );
    assert_eq!(first["rows"][0]["object"], partial);
    for kubectl in &mut printing {
        assert_eq!(
            kubectl.wait_for(" old,new\n").matches("CLUSTERS").count(),
            1
        );
    }

    pair.set(&pair.new, "b", "1");
    let second = table.event()["object"].take();
    assert_eq!(second["columnDefinitions"], Value::Null);
    assert_eq!(
        [
            &second["rows"][0]["cells"][0],
            &second["rows"][0]["cells"][3]
        ],
        ["b", "new"]
    );
}

#[test]
fn watches_of_one_query_share_one_upstream_watch() {
    let real = members([V1_17, V1_34]);
    let counted = StandIn::before(real[0]);
    let pair = Pair::reached(real, [counted.access(), real[1].admin()], &[]);
    let upstream = || counted.open_watches(&pair.namespace);
    let mut watches = Vec::new();
    for round in 0..4 {
        // Each list is at a later version than the watch that is running knows of.
        pair.old
            .post(
                &pair.path("secrets"),
                &json!({"metadata": {"generateName": "x"}}),
            )
            .ok();
        pair.set(&pair.old, "a", &round.to_string());
        pair.old
            .post(
                &pair.path("secrets"),
                &json!({"metadata": {"generateName": "x"}}),
            )
            .ok();
        let cursor = pair.cursor();
        watches.extend(lab::in_parallel(0..5, |_| {
            (round, pair.watch_from(&pair.fleet, &cursor))
        }));
    }
    // A watch that joins opens one of its own for a moment, to prove its right.
    eventually_eq(upstream, 1);
    pair.set(&pair.old, "a", "4");
    for (round, watch) in &mut watches {
        for value in *round + 1..=4 {
            assert_eq!(change(watch), format!("MODIFIED a={value} on old"));
        }
    }

    let other = pair.fleet.watch(&pair.path("configmaps?watch=1"));
    assert_eq!(upstream(), 2);
    drop((watches, other));
    eventually_eq(upstream, 0);
}

#[test]
fn a_reader_that_falls_behind_is_cut_off_and_holds_up_no_other() {
    const EVENTS: usize = 60;
    let real = members([V1_17, V1_34]);
    let busy = StandIn::before(real[0]);
    let pair = Pair::reached(real, [busy.access(), real[1].admin()], &[]);
    let mut map = pair.set(&pair.old, "a", "1");
    let first: usize = version(&pair.old.get(&pair.maps("")).ok()).parse().unwrap();
    let cursor = pair.cursor();
    let (slow, mut quick) = (
        pair.watch_from(&pair.fleet, &cursor),
        pair.watch_from(&pair.fleet, &cursor),
    );
    map["data"]["filler"] = "x".repeat(500_000).into();
    for count in 0..EVENTS {
        map["metadata"]["resourceVersion"] = (first + 1_000_000 + count).to_string().into();
        busy.inject(
            &pair.namespace,
            format!("{}\n", json!({"type": "MODIFIED", "object": map})),
        );
        while !quick
            .line()
            .unwrap()
            .unwrap()
            .starts_with(r#"{"type":"MODIFIED""#)
        {}
    }
    let received: Vec<Value> = slow.map(|mut event| event["type"].take()).collect();
    assert!(received.iter().filter(|kind| **kind == "MODIFIED").count() < EVENTS);
    assert_eq!(received.last().unwrap(), "BOOKMARK");
}
