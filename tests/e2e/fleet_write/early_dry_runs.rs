//! A write's dry run goes beside its reads, and counts only if it was guessed right.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;

use super::outages::set;
use super::*;

#[test]
fn a_member_gets_the_one_dry_run_of_a_write_before_it_has_answered_the_read() {
    let ([east, west], seen) = (contexts(), Arc::new(Mutex::new(Vec::new())));
    let (has_dry_run, noted) = (watch::Sender::new(false), seen.clone());
    let west = go_between::before(&west, move |method, path| {
        let (has_dry_run, seen) = (has_dry_run.clone(), noted.clone());
        async move {
            if !path.contains("/configmaps") {
                return None;
            }
            if method == "GET" {
                let mut dry_runs = has_dry_run.subscribe();
                let dry_run = dry_runs.wait_for(|it| *it);
                let _ = tokio::time::timeout(Duration::from_secs(10), dry_run).await;
            }
            // The first other request is the dry run, and the second the write.
            seen.lock().unwrap().push(method.to_string());
            has_dry_run.send_modify(|it| *it ^= method != "GET");
            None
        }
    });
    let pair = Pair::behind(Proxy::start(&[east, west], &[]));
    let requests = || std::mem::take(&mut *seen.lock().unwrap()).join(" ");
    let path = pair.create("a", json!({"k": "0"}));
    assert_eq!(requests(), "POST GET POST");
    set(&pair.fleet, &path, "k", "1").ok();
    assert_eq!(requests(), "PATCH GET PATCH");
    pair.fleet.delete(&path).ok();
    assert_eq!(requests(), "DELETE GET DELETE");
    for value in ["new", "changed"] {
        let (path, applied) = (
            format!("{path}?fieldManager=test"),
            config_map("a", json!({"k": value})),
        );
        pair.fleet.patch(&path, APPLY, &applied).ok();
        assert_eq!(requests(), "PATCH GET PATCH");
    }
    assert_eq!(pair.each(&path, "/data/k"), ["changed", "changed"]);
}

#[test]
fn what_has_changed_behind_the_proxy_decides_and_not_what_it_remembers() {
    let pair = Pair::start();
    let path = pair.create("a", json!({"k": "0"}));
    // By what the proxy remembers, this patch changes nothing on west, and so would pass there.
    let frozen = json!({"data": {"k": "9"}, "immutable": true});
    pair.west.patch(&path, MERGE, &frozen).ok();
    set(&pair.east, &path, "k", "8").ok();
    assert_has(
        &set(&pair.fleet, &path, "k", "0").fails(422),
        &["west", "immutable"],
    );
    assert_eq!(pair.each(&path, "/data/k"), ["8", "9"]);

    let placed = json!({"metadata": {"annotations": {PLACEMENT: "east"}}});
    let namespace = format!("/api/v1/namespaces/{}", pair.namespace);
    pair.east.patch(&namespace, MERGE, &placed).ok();
    assert_eq!(pair.holders(&pair.create("b", json!({}))), [true, false]);
}
