//! Only a member's API server, up and authorizing, can say that something is absent or forbidden.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::detours::{ScriptedGateway, Step};
use super::*;

const DEFAULT: &str = "/api/v1/namespaces/default";

fn holders(api: &Api, path: &str) -> Value {
    api.get(path).json()["metadata"]["annotations"]["kubemeld.io/clusters"].clone()
}

fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
}

#[test]
fn a_gateway_that_has_lost_its_cluster_gives_503_and_changes_nothing() {
    let [old, new] = members([V1_17, V1_34]);
    let gateway = ScriptedGateway::to(&[new.admin().clone()]);
    let proxy = Proxy::start(&[old.admin(), &gateway.contexts[0]], &[]);
    let (fleet, one) = (proxy.fleet(), proxy.cluster(new));
    let maps = format!(
        "/api/v1/namespaces/{}/configmaps",
        fleet.namespace("gateway")
    );
    let both = format!("{maps}/both");
    fleet.post(&maps, &config_map("both")).ok();
    new.api().post(&maps, &config_map("behind")).ok();

    let outages: [fn(&str) -> Step; 6] = [
        |_| Step::refuse(404),
        |_| Step::refuse(403),
        |_| Step::Answer(404, "404 page not found".into()),
        // It words its 404 as the API server would.
        |path| {
            let name = path.rsplit('/').next().unwrap();
            let status = json!({"kind": "Status", "reason": "NotFound", "message": format!("configmaps {name:?} not found"), "details": {"name": name, "kind": "configmaps"}});
            Step::Answer(404, status.to_string())
        },
        |path| match path {
            "/healthz" | "/readyz" => Step::Answer(200, "ok".into()),
            _ => Step::refuse(404),
        },
        // A server that has loaded its cluster roles, and not yet its role bindings.
        |path| match path {
            "/readyz" => Step::Answer(500, "[-]informer-sync failed: reason withheld".into()),
            _ if path.contains("/configmaps") => Step::refuse(403),
            _ => Step::Pass,
        },
    ];
    let requests: [&dyn Fn() -> Reply; 4] = [
        &|| fleet.get(&maps),
        &|| fleet.get(&format!("{maps}/behind")),
        &|| fleet.delete(&both),
        &|| one.get(&both),
    ];
    for (number, outage) in outages.into_iter().enumerate() {
        gateway.follow(move |request| outage(request.uri.path()));
        // Each kind of request takes a turn as the first, which comes before any probe has noticed.
        for request in requests.iter().cycle().skip(number).take(requests.len()) {
            assert!(request().fails(503).contains("v1-34"), "outage {number}");
        }
        old.api().get(&both).ok();
        one.get("/apis/resource.k8s.io/v1").ok();
        gateway.follow(|_| Step::Pass);
        eventually_eq(|| holders(&fleet, &both), "v1-17,v1-34");
    }
}

#[test]
fn a_watch_that_reconnects_to_a_lost_gateway_loses_nothing() {
    let [old, new] = members([V1_17, V1_34]);
    let gateway = lab::Gateway::to(new).unwrap();
    let proxy = Proxy::start(&[old.admin(), gateway.as_ref()], &[]);
    let fleet = proxy.fleet();
    let maps = format!(
        "/api/v1/namespaces/{}/configmaps",
        fleet.namespace("reconnect")
    );
    new.api().post(&maps, &config_map("behind")).ok();
    let mut watch = fleet.watch(&maps);
    for code in [404, 403] {
        let outages = || proxy.output().matches("is unreachable").count();
        let before = outages();
        gateway.refuse(code).unwrap();
        // Only the broken watches and the probe can notice, since no client asks.
        eventually("it is down", || outages() > before);
        let name = format!("during-{code}");
        new.api().post(&maps, &config_map(&name)).ok();
        gateway.heal();
        watch.until(|event| {
            assert!(
                event["type"] != "DELETED" && event["type"] != "ERROR",
                "{event}"
            );
            event["object"]["metadata"]["name"] == name
        });
    }
}

#[test]
fn a_refusal_that_ends_before_the_probe_is_not_believed_and_a_missing_object_costs_one_request() {
    let new = member(V1_34);
    let gateway = ScriptedGateway::to(&[new.admin().clone()]);
    let proxy = Proxy::start(&gateway.contexts, &[]);
    let api = proxy.cluster(new);
    for code in [403, 404] {
        let mut refusal = Some(Step::refuse(code));
        gateway.follow(move |request| {
            refusal
                .take_if(|_| request.uri.path() == DEFAULT)
                .unwrap_or(Step::Pass)
        });
        api.get(DEFAULT).ok();
    }

    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = asked.clone();
    gateway.follow(move |request| {
        log.lock().push(request.uri.path().to_owned());
        Step::Pass
    });
    let missing = format!("{DEFAULT}/configmaps/missing");
    for accept in ["application/json", "application/vnd.kubernetes.protobuf"] {
        assert_eq!(api.request("GET", &missing).accept(accept).send().code, 404);
    }
    assert_eq!(
        asked.lock().iter().filter(|path| **path == missing).count(),
        2
    );
    api.get("/api/v1/nonsense").fails(404);
}

#[test]
fn a_member_that_works_is_up_whatever_its_healthz_says() {
    let new = member(V1_34);
    let answers: [fn() -> Step; 4] = [
        || Step::refuse(404),
        || Step::refuse(403),
        || {
            Step::Answer(
                500,
                "[+]etcd ok\n[-]kms-provider-0 failed: reason withheld\n".into(),
            )
        },
        || Step::Hang,
    ];
    let gateways = answers.map(|answer| {
        let gateway = ScriptedGateway::to(&[new.user("alice").unwrap()]);
        gateway.follow(move |request| match request.uri.path() {
            "/healthz" | "/readyz" => answer(),
            _ => Step::Pass,
        });
        gateway
    });
    let names = ["hidden", "forbidden", "kms", "hanging"];
    let contexts: Vec<_> = (gateways.iter().zip(names))
        .map(|(it, name)| it.contexts[0].named(name))
        .collect();
    let proxy = Proxy::start(&contexts, &[]);
    for name in names {
        let api = at(&proxy, &format!("/clusters/{name}"));
        eventually(name, || whoami(&api).code == 201);
        assert!(
            api.get(DEFAULT)
                .fails(403)
                .contains(r#"User "alice" cannot get"#)
        );
    }
}

#[test]
fn clusters_at_one_address_are_told_apart_by_what_answers() {
    let [old, new] = members([V1_17, V1_34]);
    let limited = |member: &Member, name: &str| member.user("alice").unwrap().named(name);
    let gateway = ScriptedGateway::to(&[
        old.admin().clone(),
        new.admin().clone(),
        limited(old, "old-alice"),
        limited(new, "new-alice"),
    ]);
    let mut proxy = Proxy::start(&gateway.contexts, &[]);
    // Alice may not read the uids, so the addresses that the servers advertise decide.
    assert!(row(&mut proxy, "old-alice").contains("same cluster as v1-17"));
    assert!(row(&mut proxy, "new-alice").contains("same cluster as v1-34"));
    let namespace = format!(
        "/api/v1/namespaces/{}",
        proxy.fleet().namespace("one-address")
    );
    old.api().get(&namespace).ok();
    new.api().get(&namespace).ok();

    // A new credential at the same address can lead to another cluster.
    let mut contexts = gateway.contexts.clone();
    contexts[1].token.clone_from(&old.admin().token);
    contexts[3].token.clone_from(&old.admin().token);
    proxy.set_members(&contexts);
    eventually_eq(|| holders(&proxy.fleet(), &namespace), "v1-17");

    // A cluster that has never answered is not taken for its neighbour.
    let away = new.admin().token.clone();
    gateway.follow(move |request| {
        match request.headers["authorization"]
            .as_bytes()
            .ends_with(away.as_bytes())
        {
            true => Step::refuse(404),
            false => Step::Pass,
        }
    });
    Proxy::start(&gateway.contexts[..2], &[])
        .fleet()
        .get(&namespace)
        .fails(503);
}

#[test]
fn a_member_that_never_finishes_listing_its_crds_is_served_without_them() {
    let new = member(V1_34);
    let gateway = ScriptedGateway::to(&[new.admin().clone()]);
    gateway.follow(
        |request| match request.uri.path().ends_with("/customresourcedefinitions") {
            true => Step::Hang,
            false => Step::Pass,
        },
    );
    let config = "{apiVersion: kubemeld.io/v1, members: [{name: v1-34, timeouts: {request: 1h}}]}";
    let mut proxy = Proxy::with_config(&gateway.contexts, config, &[]);
    assert!(row(&mut proxy, "v1-34").contains("v1.34.3"));
    proxy
        .fleet()
        .get("/apis/extensions/v1beta1/namespaces/default/ingresses")
        .ok();
}

#[test]
fn a_server_that_restarts_under_a_limited_credential_never_seems_empty() {
    let mut restarting = Spec::new(V1_17).named("restarting").start().unwrap();
    let steady = member(V1_34);
    let namespace = namespace(&[&restarting, steady], "restart");
    let binding = json!({
        "metadata": {"name": "alice"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "User", "name": "alice"}],
    });
    let bindings =
        format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/rolebindings");
    restarting.api().post(&bindings, &binding).ok();
    let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
    restarting.api().post(&maps, &config_map("kept")).ok();
    let proxy = Proxy::start(&[steady.admin(), &restarting.user("alice").unwrap()], &[]);
    let fleet = proxy.fleet();
    let is_listed = |reply: &Reply| reply.code == 200 && reply.names().contains(&"kept".to_owned());
    eventually("the binding holds", || is_listed(&fleet.get(&maps)));

    restarting.stop();
    fleet.get(&maps).fails(503);
    let has_started = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            restarting.restart().unwrap();
            has_started.store(true, Ordering::Relaxed);
        });
        eventually("the member is back", || {
            let reply = fleet.get(&maps);
            assert!(reply.code == 503 || is_listed(&reply), "{reply:?}");
            reply.code == 200 && has_started.load(Ordering::Relaxed)
        });
    });
}
