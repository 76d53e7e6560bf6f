//! What kubectl accepts in a kubeconfig works, and what cannot work is named.

use std::os::unix::fs::PermissionsExt;

use super::*;

fn user_at(proxy: &Proxy, member: &str) -> Value {
    whoami(&at(proxy, &format!("/clusters/{member}"))).json()["status"]["userInfo"]["username"]
        .clone()
}

/// A plugin that prints the file `$STATUS` beside it as its credential, and keeps what it was told.
fn plugin(serve: &Cli, status_file: &str) -> Value {
    let script = serve.write(
        "kube/bin/login",
        r#"#!/bin/sh
cd "$(dirname "$0")" && echo "$1 $KUBERNETES_EXEC_INFO" > "$STATUS.told"
echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status":' "$(cat "$STATUS")" '}' | tr -d '\n' | sed 's/|/\\n/g'
"#,
    );
    std::fs::set_permissions(script, std::fs::Permissions::from_mode(0o755)).unwrap();
    json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "./bin/login",
        "args": ["first argument"],
        "env": [{"name": "STATUS", "value": status_file}],
        "interactiveMode": "Never",
        "provideClusterInfo": true,
    }})
}

#[test]
fn every_kind_of_credential_and_address_works() {
    let new = member(V1_34);
    let admin = new.admin();
    let inner = Proxy::start(&[new], &[]);
    let serve = kubemeld().args(&["serve", "--kubeconfig", "kube/config"]);
    let alice = new.user("alice").unwrap().token;
    let token = json!({"token": alice});
    let issued = |user: &str| new.authority().client(user, "testers").unwrap();
    let (pkcs8, minted) = (issued("pkcs8"), issued("minted"));
    let (rsa, elliptic) = (
        certificates::rsa_key(),
        rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap(),
    );
    let inline = |certificate: &str, key: &str| json!({"client-certificate-data": base64(certificate), "client-key-data": base64(key)});
    serve.write("kube/pki/ca.crt", admin.ca.replace('\n', "\r\n"));
    serve.write("kube/pki/me.crt", &pkcs8.certificate);
    serve.write("kube/pki/me.key", &pkcs8.key);
    serve.write("kube/token", format!("\u{feff}{alice}\r\n"));
    let status = json!({"clientCertificateData": minted.certificate.replace('\n', "|"), "clientKeyData": minted.key.replace('\n', "|")});
    serve.write("kube/bin/pair", status.to_string());
    let plain = cluster(admin, json!({}));
    let hidden = |proxy: String| {
        let server = format!("https://{}", tunnels::HIDDEN_HOST);
        cluster(
            admin,
            json!({"server": server, "tls-server-name": "kubernetes", "proxy-url": proxy}),
        )
    };
    let prefixed = inner.cluster(new);
    let cases = [
        (
            "files",
            json!({"server": admin.url, "certificate-authority": "pki/ca.crt"}),
            json!({"client-certificate": "pki/me.crt", "client-key": "pki/me.key"}),
            "pkcs8",
        ),
        (
            "sec1",
            plain.clone(),
            inline(
                &certificates::version_1(new, "sec1", &elliptic),
                &certificates::sec1(&elliptic),
            ),
            "sec1",
        ),
        (
            "rsa",
            plain.clone(),
            inline(
                &certificates::version_1(new, "rsa-v1", &rsa),
                &certificates::pkcs1(&rsa),
            ),
            "rsa-v1",
        ),
        (
            "token-file",
            plain.clone(),
            json!({"tokenFile": "token"}),
            "alice",
        ),
        ("plugin", plain.clone(), plugin(&serve, "pair"), "minted"),
        (
            "as",
            plain.clone(),
            json!({"token": admin.token, "as": "bob"}),
            "bob",
        ),
        (
            "insecure",
            json!({"server": admin.url, "insecure-skip-tls-verify": true}),
            token.clone(),
            "alice",
        ),
        (
            "http-proxy",
            hidden(tunnels::http(admin)),
            token.clone(),
            "alice",
        ),
        ("socks", hidden(tunnels::socks5(admin)), token, "alice"),
        (
            "prefix",
            cluster(prefixed.access(), json!({})),
            json!({"token": prefixed.access().token}),
            "admin",
        ),
    ];
    let contexts = cases
        .clone()
        .map(|(name, cluster, user, _)| (name, cluster, user));
    serve.write("kube/config", kubeconfig(&contexts));

    let proxy = Proxy::launch(&serve);

    for (name, _, _, user) in cases {
        assert_eq!(user_at(&proxy, name), user, "{name}");
    }
    let told = std::fs::read_to_string(serve.home().join("kube/bin/pair.told")).unwrap();
    assert!(
        told.starts_with("first argument {") && told.contains(&admin.url),
        "{told}"
    );
}

#[test]
fn a_plugin_is_run_again_when_its_token_expires_or_is_refused() {
    let new = member(V1_34);
    let token = |user: &str| new.user(user).unwrap().token;
    let serve = kubemeld().args(&["serve", "--kubeconfig", "kube/config"]);
    let soon = jiff::Timestamp::now() + std::time::Duration::from_secs(2);
    serve.write(
        "kube/bin/expiring",
        json!({"token": token("alice"), "expirationTimestamp": soon}).to_string(),
    );
    serve.write(
        "kube/bin/revoked",
        json!({"token": "no-longer-valid"}).to_string(),
    );
    let plain = cluster(new.admin(), json!({}));
    let contexts = ["expiring", "revoked"].map(|name| (name, plain.clone(), plugin(&serve, name)));
    serve.write("kube/config", kubeconfig(&contexts));
    let proxy = Proxy::launch(&serve);
    assert_eq!(user_at(&proxy, "expiring"), "alice");
    let refusal = whoami(&at(&proxy, "/clusters/revoked")).fails(503);
    assert!(
        refusal.contains("revoked") && refusal.contains("credentials"),
        "{refusal}"
    );

    serve.write(
        "kube/bin/expiring",
        json!({"token": token("bob")}).to_string(),
    );
    serve.write(
        "kube/bin/revoked",
        json!({"token": token("carol")}).to_string(),
    );

    eventually_eq(|| user_at(&proxy, "expiring"), "bob");
    eventually_eq(|| user_at(&proxy, "revoked"), "carol");
    assert!(
        !proxy.output().contains(&token("alice")) && !proxy.output().contains("no-longer-valid")
    );
}

#[test]
fn a_plugin_that_keeps_failing_runs_again_only_for_a_request() {
    let new = member(V1_34);
    let gateway = detours::ScriptedGateway::to(&[new.admin().clone()]);
    let serve = kubemeld().args(&["serve", "--kubeconfig", "config"]);
    let credential = r#"{"status": {"token": "%s"}}"#;
    let script = format!("echo >> runs; test -f token && printf '{credential}' $(cat token)");
    let exec = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]}});
    let contexts = [
        ("failing", cluster(new.admin(), json!({})), exec),
        (
            "clock",
            cluster(&gateway.contexts[0], json!({})),
            json!({"token": new.admin().token}),
        ),
    ];
    serve.write("config", kubeconfig(&contexts));
    let proxy = Proxy::launch(&serve);
    let runs = || std::fs::read(serve.home().join("runs")).unwrap().len();
    eventually("three runs", || runs() >= 3);

    // Four probes of another member take longer than the pause before a fourth run would.
    let (probed, probes) = std::sync::mpsc::channel();
    gateway.follow(move |request| {
        let _ = (request.uri.path() == "/healthz").then(|| probed.send(()));
        detours::Step::Pass
    });
    assert_eq!(probes.iter().take(4).count(), 4);
    assert_eq!(runs(), 3);

    serve.write("token", &new.admin().token);
    eventually_eq(|| user_at(&proxy, "failing"), "admin");
}

#[test]
fn what_cannot_work_stops_the_start_with_member_and_field() {
    let admin = member(V1_34).admin();
    let other = member(V1_34).authority();
    let (one, two) = (
        other.client("one", "g").unwrap(),
        other.client("two", "g").unwrap(),
    );
    let token = json!({"token": "hunter2"});
    let mismatched = json!({"client-certificate-data": base64(&one.certificate), "client-key-data": base64(&two.key)});
    let cases = [
        (
            "server",
            json!({"server": "ftp://127.0.0.1"}),
            token.clone(),
        ),
        (
            "certificate-authority-data",
            json!({"certificate-authority-data": base64("junk")}),
            token.clone(),
        ),
        (
            "insecure-skip-tls-verify",
            json!({"insecure-skip-tls-verify": true}),
            token.clone(),
        ),
        (
            "proxy-url",
            json!({"proxy-url": "gopher://me:hunter2@127.0.0.1"}),
            token,
        ),
        (
            "token",
            json!({}),
            json!({"token": "hunter2\nX-Injected: 1"}),
        ),
        ("tokenFile", json!({}), json!({"tokenFile": "missing"})),
        ("client-key-data", json!({}), mismatched),
        (
            "auth-provider",
            json!({}),
            json!({"auth-provider": {"name": "gcp"}}),
        ),
        (
            "exec.apiVersion",
            json!({}),
            json!({"exec": {"command": "true"}}),
        ),
    ];
    for (field, more, user) in cases {
        let serve = kubemeld();
        serve.write(
            "config",
            kubeconfig(&[("east", cluster(admin, more), user)]),
        );
        let error = serve.fails("serve --kubeconfig config --context east");
        assert!(
            error.contains(r#"member "east""#) && error.contains(&format!(" {field}: ")),
            "{error}"
        );
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_server_that_fails_verification_is_not_trusted() {
    let [old, new] = members([V1_17, V1_34]);
    let token = json!({"token": new.admin().token});
    let by_name = new.admin().url.replace("127.0.0.1", "localhost");
    let serve = kubemeld().args(&["serve", "--kubeconfig", "config"]);
    let contexts = [
        (
            "other-ca",
            cluster(
                new.admin(),
                json!({"certificate-authority-data": base64(&old.admin().ca)}),
            ),
            token.clone(),
        ),
        ("no-ca", json!({"server": by_name}), token.clone()),
        (
            "other-name",
            cluster(new.admin(), json!({"tls-server-name": "elsewhere.invalid"})),
            token,
        ),
    ];
    serve.write("config", kubeconfig(&contexts));
    let mut proxy = Proxy::launch(&serve);
    for (name, field) in [
        ("other-ca", "certificate-authority"),
        ("no-ca", "certificate-authority"),
        ("other-name", "tls-server-name"),
    ] {
        let row = row(&mut proxy, name);
        assert!(row.contains("unreachable") && row.contains(field), "{row}");
        let refusal = proxy
            .context(name)
            .get("/api/v1/namespaces/default")
            .fails(503);
        assert!(refusal.contains(name), "{refusal}");
    }
}
