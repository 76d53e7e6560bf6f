//! Writes while a member is down, in both modes.

use super::*;

pub(super) const PARTIAL: &str = "onMemberDown: partial";

/// A [`Pair`] whose `west` is behind a relay.
pub(super) fn relayed(config: &str) -> (Pair, Relay) {
    let [east, west] = contexts();
    let relay = Relay::to(&west).unwrap();
    let config =
        format!("apiVersion: kubemeld.io/v1\nmembers: [{{name: east}}, {{name: west}}]\n{config}");
    let proxy = Proxy::with_config(&[&east, relay.as_ref()], &config, &[]);
    (Pair::behind(proxy), relay)
}

pub(super) fn set(api: &Api, path: &str, key: &str, value: &str) -> Reply {
    api.patch(path, MERGE, &json!({"data": {key: value}}))
}

#[track_caller]
pub(super) fn assert_queued(reply: &Reply) {
    reply.ok();
    assert_has(
        &reply.warnings().join("\n"),
        &["queued for member \"west\""],
    );
}

/// Returns once `west` is up and has had every write that can be replayed.
pub(super) fn drain(pair: &Pair) {
    let (name, all) = (unique("drained"), pair.path("configmaps"));
    eventually("a write to pass", || {
        pair.fleet.post(&all, &config_map(&name, json!({}))).code == 201
    });
    eventually_eq(|| pair.holders(&format!("{all}/{name}")), [true, true]);
    eventually("the other namespaces' queues to end", || {
        let status = pair.fleet.get("/kubemeld/v1/status").ok();
        status["pending"]
            .as_array()
            .unwrap()
            .iter()
            .all(|write| write["held"].is_string())
    });
}

#[test]
fn in_fail_a_write_is_refused_and_changes_nothing() {
    let (pair, mut relay) = relayed("");
    let (fleet, path) = (&pair.fleet, pair.create("a", json!({"k": "0"})));
    relay.cut();
    let refused = [
        fleet.post(&pair.path("configmaps"), &config_map("b", json!({}))),
        set(fleet, &path, "k", "1"),
        fleet.delete(&path),
        fleet.delete(&pair.path("configmaps")),
    ];
    for reply in refused {
        assert_has(&reply.fails(503), &["west"]);
    }
    let mut placed = config_map("placed", json!({}));
    placed["metadata"]["annotations"] = json!({PLACEMENT: "east"});
    fleet.post(&pair.path("configmaps"), &placed).ok();
    set(fleet, &format!("{path}@east"), "own", "1").ok();

    relay.heal().unwrap();
    drain(&pair);
    assert_eq!(pair.each(&path, "/data/k"), ["0", "0"]);
    assert_eq!(pair.holders(&pair.path("configmaps/b")), [false, false]);
}

#[test]
fn in_partial_a_member_catches_up_after_a_restart_and_nothing_deleted_returns() {
    let (mut pair, mut relay) = relayed(PARTIAL);
    let [edited, deleted] = ["edited", "deleted"].map(|name| pair.create(name, json!({"k": "0"})));
    pair.fleet
        .post(&pair.path("apps/deployments"), &deployment("web", "v1"))
        .ok();
    relay.cut();
    let fleet = pair.fleet.clone();
    let all = format!(
        "/api/v1/namespaces/{}/configmaps",
        fleet.namespace("queued")
    );
    let [owner, child, brief] = ["owner", "child", "brief"].map(|name| format!("{all}/{name}"));
    let made = fleet.post(&all, &config_map("owner", json!({"k": "0"})));
    assert_eq!(
        made.ok()["metadata"]["annotations"]["kubemeld.io/missing"],
        "west"
    );
    let dependent = owners::child("child", &made.ok());
    let replicas = json!({"spec": {"replicas": 0}});
    let queued = [
        made,
        fleet.patch(&format!("{child}?fieldManager=test"), APPLY, &dependent),
        fleet.post(&all, &config_map("brief", json!({}))),
        fleet.delete(&brief),
        set(&fleet, &owner, "k", "1"),
        set(&fleet, &edited, "k", "1"),
        fleet.put(&edited, &config_map("edited", json!({"k": "2"}))),
        fleet.patch(&pair.path("apps/deployments/web/scale"), MERGE, &replicas),
        fleet.delete(&deleted),
    ];
    queued.iter().for_each(assert_queued);
    set(&fleet, &format!("{edited}@west"), "k", "3").fails(503);

    pair.proxy.restart();
    pair.proxy
        .wait_for("Writes for member west: 10 pending, 0 held");
    relay.heal().unwrap();
    drain(&pair);
    assert_eq!(pair.each(&owner, "/data/k"), ["1", "1"]);
    assert_eq!(pair.each(&edited, "/data/k"), ["2", "2"]);
    assert_eq!(
        pair.each(&child, "/metadata/ownerReferences/0/uid"),
        pair.each(&owner, "/metadata/uid")
    );
    assert_eq!(
        pair.each(&pair.path("apps/deployments/web"), "/spec/replicas"),
        [0, 0]
    );
    assert_eq!(
        [&brief, &deleted].map(|path| pair.holders(path)),
        [[false; 2]; 2]
    );
}

#[test]
fn a_replay_that_would_undo_someones_work_or_is_refused_is_held_and_blocks_nothing() {
    let (mut pair, mut relay) = relayed(PARTIAL);
    let names = ["mended", "remade", "frozen", "beside"];
    let [mended, remade, frozen, beside] = names.map(|name| pair.create(name, json!({"k": "0"})));
    relay.cut();
    let (fleet, west) = (&pair.fleet, &pair.west);
    let queued = [
        set(fleet, &mended, "k", "1"),
        fleet.delete(&remade),
        set(fleet, &frozen, "k", "1"),
        set(fleet, &beside, "k", "1"),
    ];
    queued.iter().for_each(assert_queued);
    set(west, &mended, "k", "by hand").ok();
    west.delete(&remade).ok();
    west.post(&pair.path("configmaps"), &config_map("remade", json!({})))
        .ok();
    west.patch(&frozen, MERGE, &json!({"immutable": true})).ok();
    set(west, &beside, "other", "by hand").ok();

    relay.heal().unwrap();
    drain(&pair);
    assert_eq!(pair.each(&mended, "/data/k"), ["1", "by hand"]);
    assert_eq!(pair.holders(&remade), [false, true]);
    assert_eq!(pair.each(&frozen, "/data/k"), ["1", "0"]);
    assert_eq!(
        west.get(&beside).ok()["data"],
        json!({"k": "1", "other": "by hand"})
    );

    fleet.delete(&frozen).ok();
    let exit = pair.proxy.interrupt();
    assert_has(
        &(exit.stdout + &exit.stderr),
        &["Writes for member west: 0 pending, 2 held"],
    );
}

#[test]
fn a_write_that_is_too_old_is_held_and_a_full_journal_refuses_more() {
    let limits = "journal: {maxReplayAge: 1s, maxEntries: 2}";
    let (pair, mut relay) = relayed(&format!("{PARTIAL}\n{limits}"));
    let path = pair.create("a", json!({"k": "0"}));
    relay.cut();
    assert_queued(&set(&pair.fleet, &path, "k", "1"));
    assert_queued(&set(&pair.fleet, &path, "k", "2"));
    assert_has(
        &set(&pair.fleet, &path, "k", "3").fails(503),
        &["journal is full"],
    );
    let queued = std::time::Instant::now();
    eventually("the writes to age", || queued.elapsed().as_secs() >= 1);

    relay.heal().unwrap();
    // This needs no entry, and passes once the member's queue is empty.
    eventually("the queue to end", || {
        set(&pair.fleet, &format!("{path}@west"), "own", "1").code == 200
    });
    assert_eq!(pair.each(&path, "/data/k"), ["2", "0"]);
}

#[test]
fn a_write_whose_outcome_is_unknown_is_not_made_twice() {
    let (mut pair, mut relay) = relayed(PARTIAL);
    let mut web = deployment("web", "v1");
    web["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["-v"]);
    pair.fleet.post(&pair.path("apps/deployments"), &web).ok();
    let (path, args) = (
        pair.path("apps/deployments/web"),
        "/spec/template/spec/containers/0/args",
    );
    let append = json!([{"op": "add", "path": format!("{args}/-"), "value": "-v"}]);
    relay.cut();
    assert_queued(&pair.fleet.patch(&path, JSON_PATCH, &append));

    // The journal as it is now is what a crash just after the member's write would leave.
    pair.proxy.kill();
    let file = pair.proxy.state_dir().join("journal.redb");
    let unfinished = std::fs::read(&file).unwrap();
    relay.heal().unwrap();
    for _ in 0..2 {
        pair.proxy.kill();
        std::fs::write(&file, &unfinished).unwrap();
        pair.proxy.restart();
        drain(&pair);
        assert_eq!(pair.each(&path, args), both(json!(["-v", "-v"])));
    }
}

#[test]
fn a_replay_can_do_only_what_its_caller_can() {
    let files = kubemeld();
    let tokens = files.write("tokens.csv", "token-of-alice,alice,7\n");
    let authority = lab::Authority::new().unwrap();
    let server = authority.server().unwrap();
    let tls = json!({
        "certFile": files.write("tls.crt", &server.certificate),
        "keyFile": files.write("tls.key", &server.key),
    });
    let [east, west] = contexts();
    let mut relay = Relay::to(&west).unwrap();
    let config = json!({
        "apiVersion": "kubemeld.io/v1", "members": [{"name": "east"}, {"name": "west"}],
        "onMemberDown": "partial", "authentication": {"tokenFile": tokens}, "tls": tls,
    });
    let mut proxy = Proxy::with_config(&[&east, relay.as_ref()], &config.to_string(), &[]);
    let alice = Api::new(&Access {
        name: "proxy".to_owned(),
        url: format!("https://{}", proxy.address()),
        ca: authority.root.certificate.clone(),
        token: "token-of-alice".to_owned(),
    });
    let (members, namespace) = (
        [east.api(), west.api()],
        namespace(&[&east, &west], "caller"),
    );
    let all = format!("/api/v1/namespaces/{namespace}/configmaps");
    refusals::allow(&members[0], &namespace, &["get", "create", "patch"]);
    refusals::allow(&members[1], &namespace, &["get", "create"]);
    eventually("the roles to hold", || {
        alice.post(&all, &config_map("a", json!({"k": "0"}))).code == 201
    });

    relay.cut();
    assert_queued(&set(&alice, &format!("{all}/a"), "k", "1"));
    assert_queued(&alice.post(&all, &config_map("b", json!({}))));
    relay.heal().unwrap();
    eventually("the create to be replayed", || {
        members[1].get(&format!("{all}/b")).code == 200
    });
    assert_eq!(members[1].get(&format!("{all}/a")).ok()["data"]["k"], "0");
    proxy.wait_for("a write is held");
}

#[test]
fn a_replay_waits_until_an_earlier_namespace_of_the_name_is_gone() {
    let (pair, mut relay) = relayed(PARTIAL);
    let name = pair.fleet.namespace("again");
    let namespace = format!("/api/v1/namespaces/{name}");
    let all = format!("{namespace}/configmaps");
    let stubborn = json!({"metadata": {"name": "stubborn", "finalizers": ["x.io/wait"]}});
    pair.west.post(&all, &stubborn).ok();
    relay.cut();
    assert_queued(&pair.fleet.delete(&namespace));
    eventually_eq(|| pair.holders(&namespace), [false, true]);
    let again = json!({"metadata": {"name": name}});
    assert_queued(&pair.fleet.post("/api/v1/namespaces", &again));
    assert_queued(&pair.fleet.post(&all, &config_map("new", json!({}))));

    relay.heal().unwrap();
    let stubborn = format!("{all}/stubborn");
    eventually("the namespace to be emptied", || {
        pair.west.get(&stubborn).ok()["metadata"]["deletionTimestamp"].is_string()
    });
    let release = json!({"metadata": {"finalizers": null}});
    pair.west.patch(&stubborn, MERGE, &release).ok();
    eventually_eq(|| pair.holders(&format!("{all}/new")), [true, true]);
    assert_eq!(pair.each(&namespace, "/status/phase"), ["Active", "Active"]);
}

#[test]
fn a_queued_create_is_held_once_its_member_has_another_address() {
    let (mut pair, mut relay) = relayed(PARTIAL);
    let edited = pair.create("edited", json!({"k": "0"}));
    relay.cut();
    let created = pair.create("created", json!({}));
    assert_queued(&set(&pair.fleet, &edited, "k", "1"));

    pair.proxy.set_members(&contexts());
    pair.proxy.wait_for("a write is held");
    eventually_eq(|| pair.each(&edited, "/data/k"), ["1", "1"]);
    assert_eq!(pair.holders(&created), [true, false]);
}
