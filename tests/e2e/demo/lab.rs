//! What other tests assume of the lab.

use std::collections::BTreeSet;

use crate::support::*;

#[test]
fn shared_members_are_their_releases_and_have_nothing_in_common() {
    let members = members(lab::shared::RELEASES);
    let mut addresses = BTreeSet::new();
    let mut revisions = Vec::new();
    for member in members {
        let api = member.api();
        let version = api.get("/version").ok();
        assert!(
            text(&version["minor"]).starts_with(&member.release().minor().to_string()),
            "{version}"
        );
        let service = api
            .get("/api/v1/namespaces/default/services/kubernetes")
            .ok();
        addresses.insert(text(&service["spec"]["clusterIP"]).to_owned());
        revisions.push(
            text(&service["metadata"]["resourceVersion"])
                .parse::<u64>()
                .unwrap(),
        );

        let refusal = member
            .user("alice")
            .unwrap()
            .api()
            .get("/api/v1/secrets")
            .fails(403);
        assert!(refusal.contains("alice"), "{refusal}");
    }
    assert_eq!(addresses.len(), members.len());
    revisions.sort();
    assert!(
        revisions
            .windows(2)
            .all(|pair| pair[1] - pair[0] > 1_000_000),
        "{revisions:?}"
    );
    members[0]
        .api()
        .with_token(&members[1].admin().token)
        .get("/api")
        .fails(401);
}

#[test]
fn every_shared_member_runs_its_controllers() {
    for member in members(lab::shared::RELEASES) {
        let api = member.api();
        let namespace = api.namespace("controllers");
        let mut pods = api.watch(&format!("/api/v1/namespaces/{namespace}/pods"));
        api.kubectl(V1_17)
            .namespace(&namespace)
            .ok("create deployment web --image=web");
        assert!(pods.change().starts_with("ADDED web-"));
    }
}

#[test]
fn a_relay_can_be_cut_frozen_and_healed() {
    let member = member(V1_17);
    let maps = format!(
        "/api/v1/namespaces/{}/configmaps",
        namespace(&[member], "relay")
    );
    let mut relay = Relay::to(member).unwrap();
    let api = relay.api();

    let mut watch = api.watch(&maps);
    relay.cut();
    assert!(watch.line().is_err());
    assert!(api.request("GET", &maps).try_send().is_err());
    relay.heal().unwrap();
    api.get(&maps).ok();

    relay.freeze();
    std::thread::scope(|scope| {
        let write = scope.spawn(|| api.post(&maps, &json!({"metadata": {"name": "late"}})));
        member
            .api()
            .post(&maps, &json!({"metadata": {"name": "direct"}}))
            .ok();
        assert_eq!(member.api().get(&maps).names(), ["direct"]);
        relay.heal().unwrap();
        write.join().unwrap().ok();
    });
}

#[test]
fn a_member_restarts_with_its_data_on_its_port() {
    let mut member = Spec::new(V1_17)
        .with_first_revision(1 << 61)
        .start()
        .unwrap();
    let api = member.api();
    let path = format!("/api/v1/namespaces/{}", api.namespace("restart"));
    let before = api.get(&path).ok();
    assert!(
        text(&before["metadata"]["resourceVersion"])
            .parse::<u64>()
            .unwrap()
            > 1 << 61
    );

    member.stop();
    assert!(api.request("GET", &path).try_send().is_err());
    member.restart().unwrap();
    assert_eq!(api.get(&path).ok(), before);

    // The admin's rights come from a binding, so a server that is starting can refuse it.
    let review = json!({"spec": {"resourceAttributes": {"verb": "delete", "resource": "nodes"}}});
    let answer = api
        .post(
            "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
            &review,
        )
        .ok();
    assert!(
        text(&answer["status"]["reason"]).contains("lab-admins"),
        "{answer}"
    );

    member.upgrade(V1_21).unwrap();
    assert_eq!(api.get("/version").ok()["minor"], "21");
    assert_eq!(
        api.get(&path).ok()["metadata"]["uid"],
        before["metadata"]["uid"]
    );
}

#[test]
fn a_gateway_passes_watches_on_until_it_refuses_every_path() {
    let gateway = lab::Gateway::to(member(V1_25)).unwrap();
    let api = gateway.api();
    let maps = format!("/api/v1/namespaces/{}/configmaps", api.namespace("gateway"));
    api.post(&maps, &json!({"metadata": {"name": "a"}})).ok();
    let watched = api.get(&format!("{maps}?watch=true&timeoutSeconds=1"));
    assert_eq!(watched.json()["type"], "ADDED");
    api.with_token("wrong").get(&maps).fails(401);
    for code in [403, 404] {
        gateway.refuse(code).unwrap();
        api.get("/healthz").fails(code);
        api.get(&maps).fails(code);
    }
    gateway.heal();
    assert_eq!(api.get(&maps).names(), ["a"]);
}
