//! Each member's RBAC decides, and the proxy's own rights never make up for the caller's.

use super::*;

#[test]
fn a_caller_allowed_in_one_member_reads_that_one_and_writes_to_none() {
    let [old, new] = members([V1_17, V1_34]);
    let setup = Setup::new(&[old, new], json!({}));
    let (proxy, [ann, ben]) = (setup.start(), &setup.users);
    let namespace = namespace(&[old, new], "rbac");
    let maps = config_maps(&namespace);
    let all = on_config_maps(&["get", "list", "watch", "create", "patch", "delete"]);
    for (member, user) in [(old, ann), (new, ann), (new, ben)] {
        grant(member, user, Some(&namespace), all.clone());
    }
    let (as_ann, as_ben) = (as_user(&proxy, "", ann), as_user(&proxy, "", ben));
    let mut watches = [&as_ann, &as_ben].map(|api| api.watch(&maps));

    old.api().post(&maps, &named("hidden")).ok();
    assert_eq!(watches[0].change(), "ADDED hidden");
    as_ann.post(&maps, &named("shared")).ok();

    assert_eq!(watches[1].change(), "ADDED shared");
    let listed = as_ben.get(&maps);
    assert_eq!(listed.names(), ["shared"]);
    assert!(listed.warnings().concat().contains("v1-17"), "{listed:?}");
    assert!(
        as_ben
            .post(&maps, &named("mine"))
            .fails(403)
            .contains("v1-17")
    );
    as_ben
        .patch(
            &format!("{maps}/shared"),
            MERGE,
            &json!({"data": {"by": "ben"}}),
        )
        .fails(403);
    as_ben.delete(&format!("{maps}/shared")).fails(403);
    assert_eq!(new.api().get(&maps).names(), ["shared"]);
    assert_eq!(
        new.api().get(&format!("{maps}/shared")).ok()["data"],
        Value::Null
    );

    let can = |api: &Api| {
        api.kubectl(V1_34)
            .namespace(&namespace)
            .run("auth can-i create configmaps")
            .stdout
    };
    assert_eq!(
        [
            can(&as_ann).starts_with("yes"),
            can(&as_ben).starts_with("no")
        ],
        [true, true]
    );
    assert_eq!(can(&as_user(&proxy, "/clusters/v1-34", ben)), "yes\n");
}

#[test]
fn acting_as_another_needs_every_members_leave() {
    let [old, new] = members([V1_17, V1_34]);
    let setup = Setup::new(&[new, old], json!({}));
    let (proxy, [ann, ben]) = (setup.start(), &setup.users);
    let rule = json!({"apiGroups": [""], "resources": ["users"], "resourceNames": [ben], "verbs": ["impersonate"]});
    let kubectl = |prefix: &str| {
        as_user(&proxy, prefix, ann)
            .kubectl(V1_34)
            .args(&["--as", ben])
    };
    let refusal = |kubectl: Cli| kubectl.fails("get --raw /api/v1/namespaces");
    grant(new, ann, None, rule.clone());

    assert_eq!(
        kubectl("/clusters/v1-34").json("auth whoami")["status"]["userInfo"]["username"],
        **ben
    );
    let refused = refusal(kubectl(""));
    assert!(
        refused.contains("cannot impersonate users") && refused.contains("v1-17"),
        "{refused}"
    );

    grant(old, ann, None, rule);
    eventually("ben's own refusal", || {
        refusal(kubectl("")).contains(&format!("User \"{ben}\" cannot list"))
    });
    assert!(
        refusal(kubectl("").args(&["--as-group", "system:masters"]))
            .contains("cannot impersonate groups")
    );
    assert!(refusal(kubectl("").args(&["--as-uid", "1"])).contains("cannot impersonate uids"));
}

#[test]
fn a_watch_ends_when_its_caller_loses_the_right_or_the_token() {
    let [old, new] = members([V1_17, V1_34]);
    let setup = Setup::new(&[old, new], json!({}));
    let (proxy, [ann, ben]) = (setup.start(), &setup.users);
    let namespace = namespace(&[old, new], "revoked");
    let maps = config_maps(&namespace);
    let reading = on_config_maps(&["watch", "list"]);
    let bindings = [(old, ann), (new, ann), (new, ben)]
        .map(|(member, user)| grant(member, user, Some(&namespace), reading.clone()));
    let anns = as_user(&proxy, "", ann).watch(&maps);
    let anns_of_one = as_user(&proxy, "/clusters/v1-17", ann).watch(&maps);
    let mut bens = as_user(&proxy, "/clusters/v1-34", ben).watch(&maps);

    old.api().delete(&bindings[0]).ok();

    assert_eq!(
        anns.chain(anns_of_one)
            .filter(|event| event["type"] != "BOOKMARK")
            .count(),
        0
    );
    as_user(&proxy, "/clusters/v1-17", ann)
        .get(&format!("{maps}?watch=1"))
        .fails(403);
    let mut again = as_user(&proxy, "", ann).watch(&maps);
    old.api().post(&maps, &named("unseen")).ok();
    new.api().post(&maps, &named("seen")).ok();
    assert_eq!([again.change(), bens.change()], ["ADDED seen"; 2]);

    setup
        .serve
        .write("tokens.csv", format!("token-of-{ann},{ann},7\n"));
    assert_eq!(bens.count(), 0);
    as_user(&proxy, "", ben).get("/version").fails(401);
}

#[test]
fn a_role_for_the_old_group_is_named_and_mended_by_convert() {
    let new = member(V1_34);
    let setup = Setup::new(&[new], json!({}));
    let (proxy, ann) = (setup.start(), &setup.users[0]);
    let namespace = namespace(&[new], "groups");
    let binding = grant(
        new,
        ann,
        Some(&namespace),
        json!({"apiGroups": ["extensions"], "resources": ["ingresses"], "verbs": ["list"]}),
    );
    let api = as_user(&proxy, "", ann);
    let list = || {
        api.get(&format!(
            "/apis/extensions/v1beta1/namespaces/{namespace}/ingresses"
        ))
    };
    let can = || {
        api.kubectl(V1_34)
            .namespace(&namespace)
            .run("auth can-i list ingresses.extensions")
            .stdout
    };

    let refusal = list().fails(403);
    assert!(
        refusal.contains(
            r#"{apiGroups: ["networking.k8s.io"], resources: ["ingresses"], verbs: ["list"]}"#
        ),
        "{refusal}"
    );
    assert!(can().starts_with("no"));

    let admin = new.api().kubectl(V1_34);
    let role = admin.ok(&format!(
        "get clusterrole {} -o yaml",
        binding.rsplit('/').next().unwrap()
    ));
    admin
        .stdin(kubemeld().stdin(role).ok("convert -f - --for 1.34"))
        .ok("replace -f -");
    eventually("the new rule holds", || list().code == 200);
    assert_eq!(can(), "yes\n");
}

#[test]
fn check_names_the_member_that_is_down_or_gives_too_little() {
    let [old, new] = members([V1_17, V1_34]);
    let setup = Setup::new(
        &[new],
        json!({"authentication": {"tokenReview": {"member": new.name()}}}),
    );
    let check = setup.command("check");
    assert!(check.ok("").contains("every member answers"));

    let closed = lab::Port::reserve().unwrap();
    let members = setup.serve.home().join("members");
    lab::write_kubeconfig(
        &members,
        &[new.user("carol").unwrap()].map(|carol| carol.named(new.name())),
    )
    .unwrap();
    let report = check.fails("");
    assert!(
        report.contains("does not let kubemeld impersonate users")
            && report.contains("create tokenreviews"),
        "{report}"
    );
    lab::write_kubeconfig(
        &members,
        &[old
            .admin()
            .named(new.name())
            .at(&format!("https://{}", closed.address()))],
    )
    .unwrap();
    assert!(check.fails("").contains(r#"member "v1-34" is unreachable"#));
    setup.serve.write("tls.key", "");
    assert!(check.fails("").contains("tls.keyFile"));
}

#[test]
fn a_drain_does_only_what_its_caller_may() {
    let [old, new] = members([V1_17, V1_34]);
    let setup = Setup::new(&[old, new], json!({}));
    let (proxy, [ann, _]) = (setup.start(), &setup.users);
    let namespace = namespace(&[old, new], "drain");
    let maps = config_maps(&namespace);
    for member in [old, new] {
        grant(
            member,
            ann,
            Some(&namespace),
            on_config_maps(&["get", "list", "create", "patch", "update"]),
        );
    }
    let as_ann = as_user(&proxy, "", ann);
    as_ann.post(&maps, &named("mine")).ok();
    let commands = kubemeld().reaching(&as_ann.access().named("fleet"));
    let drain = || commands.run(&format!("drain v1-17 -n {namespace} --yes"));
    let refused = drain();
    assert!(
        refused.code == Some(1) && refused.stdout.contains("cannot delete"),
        "{refused}"
    );
    assert_eq!(old.api().get(&maps).names(), ["mine"]);

    // What she may not list could not be drained, and the command says so.
    grant(old, ann, Some(&namespace), on_config_maps(&["delete"]));
    assert_eq!(drain().code, Some(3));
    assert_eq!(
        [old, new].map(|it| it.api().get(&maps).names().len()),
        [0, 1]
    );
}
