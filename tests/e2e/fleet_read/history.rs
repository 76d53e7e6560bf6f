//! Watches of objects that are written through the fleet: their order, and where they can resume.

use super::*;

/// The next event about a ConfigMap, as `ADDED name=value`, and its version.
#[track_caller]
fn step(watch: &mut Watch) -> (String, String) {
    let event = watch.event();
    assert_ne!(event["type"], "ERROR", "{event}");
    let map = &event["object"];
    let (name, value) = (text(&map["metadata"]["name"]), text(&map["data"]["value"]));
    (
        format!("{} {name}={value}", text(&event["type"])),
        version(map),
    )
}

/// The events up to the creation of `end`. On a busy machine a member's report of a write can come
/// too late to share an event, so a `MODIFIED` that repeats the last value is left out.
fn steps(mut watch: Watch) -> Vec<String> {
    let all = std::iter::repeat_with(|| step(&mut watch).0);
    let mut steps: Vec<String> = all.take_while(|step| step != "ADDED end=1").collect();
    steps.dedup_by(|later, earlier| {
        later.strip_prefix("MODIFIED ") == earlier.split_once(' ').map(|it| it.1)
    });
    steps
}

fn start() -> Pair {
    // An old member's watch cache reaches only a few events back, in all namespaces together.
    let real = members([V1_25, V1_34]);
    Pair::reached(real, real.map(Member::admin), &[])
}

fn watch_without_bookmarks(pair: &Pair, version: &str) -> Watch {
    pair.fleet
        .watch(&pair.maps(&format!("resourceVersion={version}")))
}

#[test]
fn a_history_comes_once_and_in_order() {
    let pair = start();
    let replica = Pair::proxy([pair.old.access(), pair.new.access()], &[]);
    let cursor = pair.cursor();
    let live = pair.watch_from(&pair.fleet, &cursor);
    for value in ["1", "2", "3"] {
        pair.set(&pair.fleet, "x", value);
    }
    pair.unset(&pair.fleet, "x");
    pair.set(&pair.fleet, "end", "1");

    let want = ["ADDED x=1", "MODIFIED x=2", "MODIFIED x=3", "DELETED x=3"];
    assert_eq!(steps(live), want);
    // The first is served from the running watch's history, and the second from the members'.
    for at in [&pair.fleet, &replica.fleet()] {
        assert_eq!(steps(pair.watch_from(at, &cursor)), want);
    }
}

#[test]
fn a_watch_resumes_from_any_version_that_was_shown() {
    let pair = start();
    pair.set(&pair.old, "on-one", "1");
    let listed = version(&pair.fleet.get(&pair.maps("")).items()[0]);
    let mut first = watch_without_bookmarks(&pair, "");
    let written = version(&pair.set(&pair.fleet, "x", "1"));
    first.until(|event| version(&event["object"]) == written);
    for member in [&pair.old, &pair.new] {
        pair.set(member, "y", "1");
    }
    let read = version(&pair.fleet.get(&pair.path("configmaps/y")).ok());
    first.until(|event| version(&event["object"]) == read);
    pair.set(&pair.new, "y", "2");
    let (_, sent) = step(&mut first);
    drop(first);
    pair.unset(&pair.fleet, "x");
    pair.set(&pair.fleet, "end", "1");

    assert_eq!(
        steps(watch_without_bookmarks(&pair, &sent)),
        ["DELETED x=1"]
    );
    let since_listed = steps(watch_without_bookmarks(&pair, &listed));
    assert_eq!(since_listed[0], "ADDED x=1");
    assert_eq!(since_listed.last().unwrap(), "DELETED x=1");
}

#[test]
fn a_watch_begins_at_the_reply_to_a_get_or_a_write() {
    let pair = start();
    let written = version(&pair.set(&pair.fleet, "x", "1"));
    for member in [&pair.old, &pair.new] {
        pair.set(member, "y", "1");
    }
    let read = version(&pair.fleet.get(&pair.path("configmaps/y")).ok());
    pair.set(&pair.fleet, "x", "2");
    pair.set(&pair.fleet, "end", "1");
    assert_eq!(
        steps(watch_without_bookmarks(&pair, &read)),
        ["MODIFIED x=2"]
    );
    let since_written = steps(watch_without_bookmarks(&pair, &written));
    assert_eq!(since_written, ["ADDED y=1", "MODIFIED x=2"]);
}

#[test]
fn a_watch_of_the_present_state_resumes_from_its_last_object() {
    let pair = start();
    for name in ["b", "a"] {
        pair.set(&pair.new, name, "1");
    }
    let mut first = watch_without_bookmarks(&pair, "");
    let [_, (last, sent)] = [(); 2].map(|()| step(&mut first));
    assert_eq!(last, "ADDED b=1");
    drop(first);
    pair.unset(&pair.new, "a");
    pair.set(&pair.new, "end", "1");
    assert_eq!(
        steps(watch_without_bookmarks(&pair, &sent)),
        ["DELETED a=1"]
    );
}

#[test]
fn the_watch_of_a_deleted_crd_closes_without_an_event() {
    let pair = Pair::start();
    let group = format!("{}.example.com", unique("gone"));
    let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let definition = json!({
        "metadata": {"name": format!("widgets.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    pair.fleet.post(definitions, &definition).ok();
    let cleanup = pair
        .fleet
        .delete_on_drop(&format!("{definitions}/widgets.{group}"));
    let widgets = pair.path_in(&format!("/apis/{group}/v1"), "widgets");
    for at in [&pair.old, &pair.new, &pair.fleet] {
        eventually_eq(|| at.get(&widgets).code, 200);
    }
    let again = format!(
        "{widgets}?watch=1&resourceVersion={}",
        version(&pair.fleet.get(&widgets).ok())
    );
    let watch = pair.fleet.watch(&again);
    drop(cleanup);
    assert_eq!(watch.collect::<Vec<_>>(), [] as [Value; 0]);
    eventually_eq(|| pair.fleet.get(&again).code, 404);
}
