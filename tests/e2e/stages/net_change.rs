//! What a later stage gets of the writes that waited for it.

use super::*;

#[test]
fn an_undone_change_leaves_the_later_stages_untouched() {
    let fleet = StagedFleet::with_web(STAGES);
    let generations = fleet.on_each("deploy/web", ".metadata.generation");
    for undo in [
        "rollout undo deploy/web",
        "set image deploy/web web=web:1",
        "apply -f -",
    ] {
        fleet.kubectl().ok("set image deploy/web web=web:missing");
        fleet.await_reason("ImagePullBackOff");
        fleet.kubectl().stdin(web("web:1")).ok(undo);
        fleet.kubectl().ok("rollout status deploy/web --timeout 1m");
        fleet.await_end();
        assert_eq!(
            fleet.on_each("deploy/web", ".metadata.generation")[1..],
            generations[1..],
            "{undo}"
        );
    }
    fleet.assert_settled();
}

#[test]
fn every_kind_of_write_arrives_as_its_net_change() {
    let fleet = StagedFleet::with_web(GATED);
    let kubectl = fleet.kubectl();
    let verbs = [
        "apply -f -",
        "apply --server-side --force-conflicts -f -",
        "replace -f -",
    ];
    for (number, verb) in verbs.into_iter().enumerate() {
        kubectl.stdin(web("web:missing")).update(verb);
        kubectl.ok(&format!("label deploy web step={number} --overwrite"));
        let image = format!("web:{}", number + 2);
        kubectl.stdin(web(&image)).update(verb);
        fleet.await_approval(2);
        let revision = fleet.status()["revision"].clone();
        // A replace drops the controller's annotation, and so is a change every time.
        if verb.starts_with("apply") {
            kubectl.stdin(web(&image)).update(verb);
        }
        assert_eq!(
            fleet.status()["revision"],
            revision,
            "repeating `{verb}` joined the rollout"
        );
        fleet.finish();
        assert_eq!(fleet.images(), [image.as_str(); 3]);
        fleet.assert_settled();
    }
    assert_eq!(fleet.history()[1..], ["web:1 web:2 web:3 web:4"; 2]);
}

#[test]
fn a_delete_reads_as_done_and_a_create_after_it_is_a_new_object() {
    let fleet = StagedFleet::start(GATED);
    let kubectl = fleet.kubectl();
    fleet.apply(&settings("1"));
    fleet.finish();
    let uids = fleet.on_each("cm/settings", ".metadata.uid");
    let mut watch = fleet.proxy.fleet().watch(&format!(
        "/api/v1/namespaces/{}/configmaps?watch=true&fieldSelector=metadata.name=settings",
        fleet.namespace
    ));
    assert_eq!(watch.event()["type"], "ADDED");
    kubectl.ok("delete cm settings");
    watch.until(|event| event["type"] == "DELETED");
    assert_has(&kubectl.fails("get cm settings"), &["NotFound"]);
    assert!(!kubectl.ok("get cm").contains("settings"));
    assert_eq!(fleet.on_each("cm/settings", ".data.k"), ["", "1", "1"]);

    kubectl.stdin(settings("2")).ok("create -f -");
    assert_eq!(watch.event()["object"]["data"]["k"], "2");
    kubectl.ok(r#"patch cm settings -p '{"data":{"k":"3"}}'"#);
    fleet.finish();
    assert_eq!(fleet.on_each("cm/settings", ".data.k"), ["3"; 3]);
    assert!(
        fleet
            .on_each("cm/settings", ".metadata.uid")
            .iter()
            .all(|it| !uids.contains(it))
    );
    fleet.assert_settled();
}

#[test]
fn a_scale_is_not_staged_and_what_waited_before_does_not_undo_it() {
    let fleet = StagedFleet::with_web(GATED);
    let mut next = web("web:2");
    next["spec"]["replicas"] = 2.into();
    fleet.apply(&next);
    fleet.kubectl().ok("scale deploy web --replicas=3");
    assert_eq!(fleet.on_each("deploy/web", REPLICAS), ["3"; 3]);
    assert_eq!(fleet.images(), ["web:2", "web:1", "web:1"]);
    fleet.await_approval(2);
    fleet.finish();
    assert_eq!(fleet.on_each("deploy/web", REPLICAS), ["3"; 3]);
    fleet.assert_settled();
}

#[test]
fn placement_overrides_and_shares_hold_on_every_stage() {
    let fleet = StagedFleet::start(STAGES);
    let manifest = |image: &str, replicas: u8| {
        let mut manifest = web(image);
        manifest["spec"]["replicas"] = replicas.into();
        manifest["metadata"]["annotations"] = json!({
            "kubemeld.io/placement": "eu,us",
            "kubemeld.io/split": "eu=1,us=2",
            "kubemeld.io/overrides": "[{members: us, images: {docker.io: mirror.example.com}}]",
        });
        manifest
    };
    fleet.apply(&manifest("web:1", 3));
    assert_eq!(fleet.images(), ["", "web:1", ""]);
    assert_eq!(
        fleet.kubectl().json("get deploy web")["spec"]["replicas"],
        3
    );
    fleet.await_approval(3);
    fleet.finish();

    fleet.apply(&manifest("web:2", 6));
    assert_eq!(fleet.on_each("deploy/web", REPLICAS), ["", "2", "4"]);
    assert_eq!(
        fleet.images(),
        ["", "web:2", "mirror.example.com/library/web:1"]
    );
    fleet.await_approval(3);
    fleet.rollout("promote --yes").ok();
    fleet.kubectl().ok("rollout status deploy/web");
    assert_eq!(
        fleet.images(),
        ["", "web:2", "mirror.example.com/library/web:2"]
    );

    // A member that placement adds gets its copy as any first stage does.
    let mut wider = manifest("web:3", 6);
    wider["metadata"]["annotations"]["kubemeld.io/placement"] = "canary,eu,us".into();
    wider["metadata"]["annotations"]["kubemeld.io/split"] = "even".into();
    let applied = fleet.kubectl().stdin(&wider).run("apply -f -");
    assert_has(
        &applied.stderr,
        &["it goes to canary now, and later to eu, us"],
    );
    assert_eq!(fleet.images()[0], "web:3");
    fleet.await_approval(3);
    fleet.finish();
    fleet.kubectl().ok("rollout status deploy/web");
    eventually_eq(|| fleet.on_each("deploy/web", REPLICAS), ["2"; 3]);
    fleet.assert_settled();
}

#[test]
fn later_stages_get_translated_objects_with_their_own_addresses_and_owners() {
    let fleet = StagedFleet::start(GATED);
    let kubectl = fleet.kubectl();
    kubectl.ok("create service nodeport web --tcp=80");
    kubectl.ok("create ingress web --rule=a.example.com/*=web:80");
    kubectl.ok("create secret generic key --from-literal=k=1");
    let uid = kubectl.json("get service web")["metadata"]["uid"].clone();
    let mut owned = settings("1");
    owned["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "Service", "name": "web", "uid": uid}]);
    fleet.apply(&owned);
    kubectl.ok("label service web tier=front");
    kubectl.ok(r#"patch secret key -p '{"stringData":{"k":"2"}}'"#);
    kubectl.ok(r#"patch ingress web --type json -p '[{"op":"replace","path":"/spec/rules/0/host","value":"b.example.com"}]'"#);
    fleet.await_approval(2);
    fleet.finish();
    assert_eq!(
        fleet.on_each("ingress/web", ".spec.rules[0].host"),
        ["b.example.com"; 3]
    );
    assert_eq!(fleet.on_each("secret/key", ".data.k"), ["Mg=="; 3]);
    assert_eq!(
        fleet.on_each("cm/settings", ".metadata.ownerReferences[0].uid"),
        fleet.on_each("svc/web", ".metadata.uid")
    );
    fleet.assert_settled();
}
