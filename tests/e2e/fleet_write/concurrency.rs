//! Several writers at once lose no update and leave equal copies.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use tokio_util::sync::CancellationToken;

use super::*;

fn together<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..count).map(|at| scope.spawn(move || work(at))).collect();
        threads.into_iter().map(|it| it.join().unwrap()).collect()
    })
}

#[test]
fn twenty_clients_of_two_proxies_lose_no_increment() {
    let (pair, other) = (Pair::start(), Proxy::start(&contexts(), &[]));
    let (fleets, path) = (
        [pair.fleet.clone(), other.fleet()],
        pair.create("n", json!({"n": "0"})),
    );
    let stale = pair.fleet.get(&path).ok();
    together(20, |client| {
        replace(&fleets[client % 2], &path, |counter| {
            let count: u32 = text(&counter["data"]["n"]).parse().unwrap();
            counter["data"]["n"] = json!((count + 1).to_string());
        })
    });
    assert_eq!(pair.each(&path, "/data/n"), ["20", "20"]);
    assert_eq!(pair.fleet.put(&path, &stale).json()["reason"], "Conflict");
    pair.fleet.patch(&path, MERGE, &stale).fails(409);

    together(10, |client| {
        let patch = json!({"data": {"last": client.to_string(), format!("k{client}"): "1"}});
        fleets[client % 2].patch(&path, MERGE, &patch).ok()
    });
    let [east, west] = pair.each(&path, "/data");
    assert_eq!((east.as_object().unwrap().len(), &east), (12, &west));
}

#[test]
fn replicas_take_turns_whether_or_not_they_may_watch_their_journal() {
    let ([east, west], keys) = (contexts(), kubemeld());
    let (journal, entries) = super::journal::shared("west", &west.api(), &keys);
    let pair = Pair::configured(&format!(
        "members: [{{name: east}}, {{name: west}}]\n{journal}"
    ));
    let unwatched = go_between::before(&west, |_, path| {
        let status =
            json!({"kind": "Status", "code": 403, "reason": "Forbidden", "message": "no watch"});
        let refusal = http::Response::builder()
            .status(403)
            .header("Content-Type", "application/json");
        let refusal = refusal.body(status.to_string().into()).unwrap();
        std::future::ready(
            (path.contains("/secrets?") && path.contains("watch=")).then_some(refusal),
        )
    });
    let config =
        format!("apiVersion: kubemeld.io/v1\nmembers: [{{name: east}}, {{name: west}}]\n{journal}");
    let other = Proxy::with_config(&[east, unwatched], &config, &[]);
    let (fleets, path) = (
        [pair.fleet.clone(), other.fleet()],
        pair.create("n", json!({"n": "0"})),
    );
    together(6, |client| {
        replace(&fleets[client % 2], &path, |counter| {
            let count: u32 = text(&counter["data"]["n"]).parse().unwrap();
            counter["data"]["n"] = json!((count + 1).to_string());
        })
    });
    assert_eq!(pair.each(&path, "/data/n"), ["6", "6"]);
    assert_has(
        &other.output(),
        &["the journal's Secrets cannot be watched"],
    );
    assert!(!pair.proxy.output().contains("cannot be watched"));
    // No lease, entry or blank Secret stays behind.
    eventually_eq(
        || pair.west.get(&entries.replace("=entry", "")).items().len(),
        0,
    );
}

#[test]
fn an_election_through_two_proxies_has_one_winner() {
    let (pair, other) = (Pair::start(), Proxy::start(&contexts(), &[]));
    let (fleets, all) = (
        [pair.fleet.clone(), other.fleet()],
        pair.path("coordination.k8s.io/leases"),
    );
    let (path, lease) = (
        format!("{all}/leader"),
        json!({"metadata": {"name": "leader"}}),
    );
    let winners = |codes: Vec<u16>| {
        assert_eq!(
            codes.iter().filter(|code| **code == 409).count(),
            5,
            "{codes:?}"
        );
        assert!(codes.iter().any(|code| *code < 300), "{codes:?}");
    };
    winners(together(6, |client| {
        fleets[client % 2].post(&all, &lease).code
    }));
    assert_eq!(pair.holders(&path), [true, false]);
    let expired = pair.fleet.get(&path).ok();
    winners(together(6, |client| {
        let mut taken = expired.clone();
        taken["spec"]["holderIdentity"] = json!(client.to_string());
        fleets[client % 2].put(&path, &taken).code
    }));

    let by_replace = pair
        .fleet
        .put(&format!("{all}/new"), &json!({"metadata": {"name": "new"}}));
    assert_eq!(by_replace.code, 201);
}

#[test]
fn a_patch_is_not_refused_because_members_keep_changing_their_copies() {
    let pair = Pair::start();
    let (path, is_done) = (pair.create("a", json!({})), AtomicBool::new(false));
    // For each patch. A writer that never lets up may win every race, and then 409 is the answer.
    let beats_left = AtomicUsize::new(0);
    let codes = together(3, |worker| {
        let Some(member) = pair.members().get(worker).copied() else {
            let append = |round: usize| {
                beats_left.store(50, Ordering::Relaxed);
                let name = format!("x.io/{round}");
                let patch = json!({"metadata": {"finalizers": [name]}});
                pair.fleet.patch(&path, STRATEGIC, &patch).code
            };
            let codes = (0..5).map(append).collect();
            is_done.store(true, Ordering::Relaxed);
            return codes;
        };
        // Each beat waits for a read through the proxy, so that writers are of like speed.
        for beat in (0..5_000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
            let spend = |left: usize| left.checked_sub(1);
            if beats_left
                .fetch_update(Ordering::Relaxed, Ordering::Relaxed, spend)
                .is_ok()
            {
                member
                    .patch(&path, MERGE, &json!({"data": {"beat": beat.to_string()}}))
                    .ok();
            }
            pair.fleet.get(&path).ok();
        }
        Vec::new()
    });
    assert_eq!(codes.concat(), [200; 5]);
    let [east, west] = pair.each(&path, "/metadata/finalizers");
    assert_eq!((east.as_array().unwrap().len(), &east), (5, &west));
}

/// A pair whose `west` holds a dry run on the ConfigMap `a`. The first token says that one has
/// arrived, and the second lets it pass.
fn holding_dry_runs() -> (Pair, [CancellationToken; 2]) {
    let tokens = [(); 2].map(|()| CancellationToken::new());
    let ([east, west], gate) = (contexts(), tokens.clone());
    let west = go_between::before(&west, move |_, path| {
        let [arrived, released] = gate.clone();
        async move {
            if path.contains("/configmaps/a?") && path.contains("dryRun") {
                arrived.cancel();
                released.cancelled().await;
            }
            None
        }
    });
    (Pair::behind(Proxy::start(&[east, west], &[])), tokens)
}

/// kubectl diff relies on the 409 to read again, and would otherwise show the other's change.
#[test]
fn a_dry_run_from_a_version_conflicts_with_a_write_that_overtakes_it() {
    let (pair, [arrived, released]) = holding_dry_runs();
    let path = pair.create("a", json!({"k": "0"}));
    let version = pair.fleet.get(&path).ok()["metadata"]["resourceVersion"].take();
    let patch = json!({"metadata": {"resourceVersion": version}, "data": {"k": "1"}});
    thread::scope(|threads| {
        let trial = threads.spawn(|| {
            pair.fleet
                .patch(&format!("{path}?dryRun=All"), MERGE, &patch)
        });
        eventually("the dry run", || arrived.is_cancelled());
        pair.west
            .patch(&path, MERGE, &json!({"data": {"other": "1"}}))
            .ok();
        released.cancel();
        assert_has(&trial.join().unwrap().fails(409), &["has been modified"]);
    });
}

#[test]
fn a_client_that_hangs_up_does_not_cancel_its_write() {
    // The dry run is held, since until that has passed the journal would not finish the write.
    let (pair, [arrived, released]) = holding_dry_runs();
    let path = pair.create("a", json!({"k": "0"}));
    let mut kubectl = pair
        .kubectl()
        .spawn(r#"patch configmap a -p '{"data":{"k":"1"}}'"#);
    eventually("the dry run", || arrived.is_cancelled());
    assert_eq!(kubectl.kill().code, None);
    assert_eq!(pair.fleet.get(&path).ok()["data"]["k"], "0");

    released.cancel();
    eventually_eq(|| pair.each(&path, "/data/k"), ["1", "1"]);
}
