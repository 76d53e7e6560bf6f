//! What a write waits for, what it does not wait for, and when it no longer begins.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::watch;

use super::outages::{PARTIAL, assert_queued, drain, relayed, set};
use super::*;

/// Holds back requests on their way to `west` while it is closed.
#[derive(Clone)]
struct Gate {
    is_open: Arc<watch::Sender<bool>>,
    arrivals: Arc<AtomicUsize>,
}

impl Gate {
    /// The relay lies between the gate and the member. `stops` gets each request's method, and its path and query.
    fn before_west(
        stops: impl Fn(&str, &str) -> bool + Clone + Send + 'static,
    ) -> (Self, Access, Relay) {
        let relay = Relay::to(&contexts()[1]).unwrap();
        let gate = Self {
            is_open: watch::Sender::new(true).into(),
            arrivals: Arc::default(),
        };
        let shared = gate.clone();
        let west = go_between::before(relay.as_ref(), move |method, uri| {
            let (gate, is_stopped) = (shared.clone(), stops(method.as_str(), &uri));
            async move {
                if is_stopped && !*gate.is_open.borrow() {
                    gate.arrivals.fetch_add(1, Ordering::SeqCst);
                    gate.is_open
                        .subscribe()
                        .wait_for(|is_open| *is_open)
                        .await
                        .unwrap();
                }
                None
            }
        });
        (gate, west, relay)
    }

    fn set_open(&self, is_open: bool) {
        self.is_open.send_replace(is_open);
    }

    fn await_arrivals(&self, count: usize) {
        eventually("requests to reach the gate", || {
            self.arrivals.load(Ordering::SeqCst) >= count
        });
    }
}

#[test]
fn a_patch_that_the_reachable_copies_have_already_is_queued_all_the_same() {
    let (pair, mut relay) = relayed(PARTIAL);
    let path = pair.create("a", json!({"k": "0"}));
    set(&pair.east, &path, "k", "1").ok();
    relay.cut();
    assert_queued(&set(&pair.fleet, &path, "k", "1"));
    relay.heal().unwrap();
    drain(&pair);
    assert_eq!(pair.each(&path, "/data/k"), ["1", "1"]);
}

#[test]
fn a_waiting_entry_holds_back_only_its_own_namespace() {
    let (gate, west, mut relay) =
        Gate::before_west(|method, uri| method == "PATCH" && uri.contains("/hangs"));
    let pair = Pair::behind(Proxy::start(
        &[&contexts()[0], &west],
        &["--on-member-down=partial"],
    ));
    let other = format!(
        "/api/v1/namespaces/{}/configmaps",
        pair.fleet.namespace("other")
    );
    let hangs = pair.create("hangs", json!({"k": "0"}));
    relay.cut();
    assert_queued(&set(&pair.fleet, &hangs, "k", "1"));
    let behind = pair.create("behind", json!({}));
    assert_queued(&pair.fleet.post(&other, &config_map("queued", json!({}))));

    gate.set_open(false);
    relay.heal().unwrap();
    gate.await_arrivals(1);
    eventually_eq(|| pair.holders(&format!("{other}/queued")), [true, true]);
    let live = pair.fleet.post(&other, &config_map("live", json!({})));
    assert_eq!((live.code, live.warnings()), (201, Vec::new()));
    assert_eq!(pair.holders(&behind), [true, false]);

    gate.set_open(true);
    drain(&pair);
    assert_eq!(pair.holders(&behind), [true, true]);
}

#[test]
fn a_replay_that_is_refused_while_an_earlier_one_waits_is_tried_again_after_it() {
    let (gate, west, mut relay) =
        Gate::before_west(|method, uri| method == "POST" && uri.contains("/clusterroles"));
    let pair = Pair::behind(Proxy::start(
        &[&contexts()[0], &west],
        &["--on-member-down=partial"],
    ));
    let (roles, name) = (
        "/apis/rbac.authorization.k8s.io/v1/clusterroles",
        unique("owner"),
    );
    let _roles = pair
        .members()
        .map(|member| member.delete_on_drop(&format!("{roles}/{name}")));
    let other = format!(
        "/api/v1/namespaces/{}/configmaps",
        pair.fleet.namespace("other")
    );
    relay.cut();
    let owner = pair
        .fleet
        .post(roles, &json!({"metadata": {"name": name}}))
        .ok();
    let mut dependent = config_map("dependent", json!({}));
    dependent["metadata"]["ownerReferences"] = json!([{"apiVersion": owner["apiVersion"], "kind": "ClusterRole", "name": name, "uid": owner["metadata"]["uid"]}]);
    assert_queued(&pair.fleet.post(&pair.path("configmaps"), &dependent));
    assert_queued(&pair.fleet.post(&other, &config_map("last", json!({}))));

    gate.set_open(false);
    relay.heal().unwrap();
    gate.await_arrivals(1);
    eventually_eq(|| pair.holders(&format!("{other}/last")), [true, true]);
    gate.set_open(true);
    drain(&pair);
    assert_eq!(
        pair.holders(&pair.path("configmaps/dependent")),
        [true, true]
    );
}

#[test]
fn a_write_does_not_begin_after_its_deadline() {
    let (gate, west, _relay) =
        Gate::before_west(|method, uri| method == "PATCH" && uri.contains("dryRun"));
    let pair = Pair::behind(Proxy::start(&[contexts()[0].clone(), west], &[]));
    let path = pair.create("a", json!({"k": "0"}));
    gate.set_open(false);
    let late = set(&pair.fleet, &format!("{path}?timeout=1s"), "k", "1");
    assert_has(&late.fails(504), &["nothing was changed"]);
    gate.set_open(true);
    set(&pair.fleet, &path, "other", "1").ok();
    assert_eq!(pair.each(&path, "/data/k"), ["0", "0"]);
}

#[test]
fn a_write_that_had_to_wait_does_not_begin_once_its_client_has_gone() {
    let (gate, west, _relay) =
        Gate::before_west(|_, uri| uri.contains("=first") && !uri.contains("dryRun"));
    let proxy =
        Proxy::command(&[contexts()[0].clone(), west]).env("KUBEMELD_LOG", "kubemeld=debug");
    let mut pair = Pair::behind(Proxy::launch(
        &proxy.args(&["--context=east", "--context=west"]),
    ));
    let path = pair.create("a", json!({"k": "0"}));
    let trials = |pair: &Pair| pair.proxy.output().matches("tried the write").count();
    gate.set_open(false);
    let mut first = pair
        .kubectl()
        .spawn(r#"patch configmap a --field-manager=first -p '{"data":{"first":"1"}}'"#);
    gate.await_arrivals(1);
    let before = trials(&pair);
    let mut second = pair
        .kubectl()
        .spawn(r#"patch configmap a -p '{"data":{"k":"1"}}'"#);
    eventually("the second write to wait for the lock", || {
        trials(&pair) > before
    });
    second.kill();
    pair.proxy.wait_for("its client has gone");
    gate.set_open(true);
    first.finish().ok();
    assert_eq!(
        pair.each(&path, "/data"),
        both(json!({"k": "0", "first": "1"}))
    );
}

#[test]
fn a_caller_whom_the_members_refuse_neither_waits_for_the_lock_nor_holds_it() {
    let is_slow = |uri: &str| uri.contains("fieldManager=slow");
    let (gate, west, _relay) =
        Gate::before_west(move |_, uri| is_slow(uri) && uri.contains("dryRun"));
    let pair = Pair::behind(Proxy::start(&[contexts()[0].clone(), west], &[]));
    let path = pair.create("a", json!({"k": "0"}));
    refusals::allow(&pair.east, &pair.namespace, &["get"]);
    refusals::allow(&pair.west, &pair.namespace, &["get"]);
    let as_alice = |method: &str, path: &str| {
        let request = pair
            .fleet
            .request(method, path)
            .header("impersonate-user", "alice");
        request
            .body(
                MERGE,
                if method == "GET" {
                    ""
                } else {
                    r#"{"data":{"k":"alice"}}"#
                },
            )
            .send()
    };
    eventually("the roles to hold", || {
        as_alice("GET", &path).warnings().is_empty() && as_alice("GET", &path).code == 200
    });

    gate.set_open(false);
    std::thread::scope(|threads| {
        let refused = [(); 3]
            .map(|()| threads.spawn(|| as_alice("PATCH", &format!("{path}?fieldManager=slow"))));
        // All three are with the member at once, and the admin's write passes them.
        gate.await_arrivals(3);
        set(&pair.fleet, &path, "k", "admin").ok();
        gate.set_open(true);
        for reply in refused {
            assert_has(&reply.join().unwrap().fails(403), &["alice"]);
        }
    });
    assert_eq!(pair.each(&path, "/data/k"), ["admin", "admin"]);
}

#[test]
fn a_queued_write_is_held_once_its_members_name_stands_for_another_cluster() {
    let (mut pair, mut relay) = relayed(PARTIAL);
    let path = pair.create("a", json!({}));
    relay.cut();
    assert_queued(&pair.fleet.delete(&path));
    pair.proxy
        .set_members(&[contexts()[0].clone(), member(V1_25).admin().named("west")]);
    pair.proxy.wait_for("a write is held");
    assert_has(
        &pair.kubemeld().run("status").stdout,
        &["stands for another cluster"],
    );
}
