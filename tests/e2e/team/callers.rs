//! Callers with static tokens, certificates and service accounts, and who the members take them for.

use super::*;

#[test]
fn a_member_sees_the_caller_whatever_else_the_request_claims() {
    let new = member(V1_34);
    let setup = Setup::new(
        &[new],
        json!({"authentication": {"clientCAFile": "ca.crt"}}),
    );
    let (proxy, ann) = (setup.start(), &setup.users[0]);
    let api = as_user(&proxy, "/clusters/v1-34", ann);
    assert_eq!(seen_as(&api), format!("{ann} staff ops"));
    assert_eq!(
        seen_as(&as_user(&proxy, "", ann)),
        format!("{ann} staff ops")
    );
    let secrets = || api.request("GET", "/api/v1/secrets");
    let smuggled = secrets()
        .header("X-Remote-User", "admin")
        .header("X-Remote-Group", "system:masters")
        .send();
    assert!(smuggled.fails(403).contains(ann));
    secrets()
        .header("Impersonate-Group", "system:masters")
        .send()
        .fails(400);
    assert!(
        secrets()
            .header("Impersonate-User", ann)
            .header("Impersonate-Group", "system:masters")
            .send()
            .fails(403)
            .contains("cannot impersonate")
    );

    let own: Value =
        serde_json::from_slice(&std::fs::read(proxy.state_dir().join("credentials.json")).unwrap())
            .unwrap();
    for token in [
        "",
        "token-of-nobody",
        text(&own["token"]),
        &new.admin().token,
    ] {
        with_token(&proxy, "", token).get("/version").fails(401);
    }

    // A colleague starts from the printed kubeconfig, and adds a certificate.
    let kubectl = Cli::new(lab::Tool::Kubectl(V1_34).path().unwrap());
    let printed = setup
        .command("kubeconfig")
        .ok(&format!("--server https://{}", proxy.address()));
    let kubectl = kubectl.env("KUBECONFIG", kubectl.write("printed", printed));
    let present = |authority: &Authority| {
        let issued = authority.client("erin", "auditors").unwrap();
        let (certificate, key) = (
            kubectl.write("me.crt", issued.certificate),
            kubectl.write("me.key", issued.key),
        );
        kubectl.ok(&format!(
            "config set-credentials kubemeld --client-certificate {certificate} --client-key {key}"
        ));
    };
    present(&PKI.0);
    let user = &kubectl.json("auth whoami")["status"]["userInfo"];
    assert_eq!(
        (&user["username"], &user["groups"][0]),
        (&json!("erin"), &json!("auditors"))
    );
    present(new.authority());
    assert!(kubectl.fails("get --raw /version").contains("Unauthorized"));
}

#[test]
fn one_members_service_account_is_not_its_namesake_in_another_unless_configured() {
    let [home, other] = members([V1_25, V1_34]);
    let namespace = namespace(&[home, other], "accounts");
    let account = format!("system:serviceaccount:{namespace}:robot");
    let token = service_account_token(home, &namespace, "robot", &["fleet"]);
    for member in [home, other] {
        grant(
            member,
            &account,
            Some(&namespace),
            on_config_maps(&["list"]),
        );
    }
    let review = json!({"member": home.name(), "audiences": ["fleet"]});
    let mut setup = Setup::new(
        &[home, other],
        json!({"authentication": {"tokenReview": review}}),
    );
    let proxy = setup.start();
    let list = |member: &Member| {
        with_token(&proxy, &format!("/clusters/{}", member.name()), &token)
            .get(&config_maps(&namespace))
    };

    list(home).ok();
    assert!(
        list(other)
            .fails(403)
            .contains(&format!("kubemeld:v1-25:{account}"))
    );
    let abroad = seen_as(&with_token(&proxy, "/clusters/v1-34", &token));
    assert!(
        abroad
            .split(' ')
            .all(|name| name.starts_with("kubemeld:v1-25:system:")),
        "{abroad}"
    );
    for stranger in [
        service_account_token(home, &namespace, "robot", &["vault"]),
        service_account_token(other, &namespace, "robot", &["fleet"]),
    ] {
        with_token(&proxy, "", &stranger).get("/version").fails(401);
    }

    setup.change(json!({"authentication": {"tokenReview": {"trustedBy": [other.name()]}}}));
    eventually("the other member takes its word", || {
        list(other).code == 200
    });
}

#[test]
fn in_front_of_one_cluster_a_pods_own_token_is_passed_on() {
    let new = member(V1_34);
    let namespace = namespace(&[new], "sidecar");
    let account = format!("system:serviceaccount:{namespace}:old-controller");
    let token = service_account_token(new, &namespace, "old-controller", &[]);
    grant(
        new,
        &account,
        Some(&namespace),
        json!({"apiGroups": ["batch"], "resources": ["cronjobs"], "verbs": ["list"]}),
    );
    let proxy = Setup::new(
        &[new],
        json!({"rootMember": new.name(), "authentication": {"passThrough": true}}),
    )
    .start();
    let api = with_token(&proxy, "", &token);

    // The proxy's own certificate would win over the token, and impersonating would lose the extras.
    let user = &whoami(&api).ok()["status"]["userInfo"];
    assert_eq!(
        user,
        &whoami(&new.api().with_token(&token)).ok()["status"]["userInfo"]
    );
    assert_eq!(user["username"], account);
    assert_eq!(
        api.get(&format!(
            "/apis/batch/v1beta1/namespaces/{namespace}/cronjobs"
        ))
        .ok()["apiVersion"],
        "batch/v1beta1"
    );
    assert!(
        api.request("GET", "/api/v1/secrets")
            .header("Impersonate-User", "admin")
            .send()
            .fails(403)
            .contains("cannot impersonate")
    );
    with_token(&proxy, "", "made-up").get("/apis").fails(401);
}

#[test]
fn an_identity_that_a_header_would_change_is_refused() {
    let new = member(V1_34);
    let setup = Setup::new(
        &[new],
        json!({"authentication": {"clientCAFile": "ca.crt"}}),
    );
    let root = unique("root");
    setup.serve.write(
        "tokens.csv",
        format!("spaced,\"al \",1\ntoken-of-{root},{root},2\n"),
    );
    grant(
        new,
        &root,
        None,
        json!({"apiGroups": [""], "resources": ["users", "groups"], "verbs": ["impersonate"]}),
    );
    let proxy = setup.start();
    assert!(
        with_token(&proxy, "", "spaced")
            .get("/version")
            .fails(401)
            .contains("header")
    );

    let kubectl = with_token(&proxy, "", "unknown").kubectl(V1_34);
    for (user, group, is_taken) in [
        ("al", "the admins", true),
        ("al ", "admins", false),
        ("al", "admins ", false),
    ] {
        let issued = PKI.0.client(user, group).unwrap();
        let (certificate, key) = (
            kubectl.write("me.crt", issued.certificate),
            kubectl.write("me.key", issued.key),
        );
        let output = kubectl.run(&format!(
            "--client-certificate {certificate} --client-key {key} get --raw /version"
        ));
        assert_eq!(
            output.code == Some(0),
            is_taken,
            "{user:?} {group:?}: {}",
            output.stderr
        );

        // HTTP/1.1 would lose the space on the way to the proxy.
        let client = as_user(&proxy, "", &root)
            .access()
            .multiplexing_client()
            .unwrap();
        let request = client.request(http::Method::GET, "/version");
        let request = request
            .header("Impersonate-User", user)
            .header("Impersonate-Group", group);
        let code = lab::block_on(async { request.send().await })
            .unwrap()
            .status();
        assert_eq!(code, if is_taken { 200 } else { 400 }, "{user:?} {group:?}");
    }
}
