//! What the proxy takes from a caller, and what it refuses.

use super::*;

#[test]
fn nothing_is_served_without_the_token() {
    let new = member(V1_34);
    let proxy = Proxy::start(&[new], &[]);
    for token in ["", "wrong", &new.admin().token] {
        for path in [
            "/version",
            "/api",
            "/healthz",
            "/api/v1/namespaces",
            "/clusters/v1-34/version",
            "/clusters/none",
        ] {
            let reply = proxy.fleet().with_token(token).get(path);
            assert_eq!(
                (reply.code, &reply.json()["reason"]),
                (401, &json!("Unauthorized")),
                "{path}"
            );
        }
    }
}

#[test]
fn both_http_versions_are_spoken() {
    let proxy = Proxy::start(&[member(V1_34)], &[]);
    let kubectl = proxy
        .kubectl(V1_34)
        .args(&["get", "namespace", "default", "-v=10"]);
    for (disabled, spoken) in [("", true), ("1", false)] {
        let output = kubectl
            .env("DISABLE_HTTP2", disabled)
            .env("GODEBUG", "http2debug=1")
            .run("");
        assert!(output.ok().contains("Active"));
        assert_eq!(
            output.stderr.contains("http2: Transport encoding header"),
            spoken
        );
    }
}

#[test]
fn impersonation_is_passed_on_and_other_claims_are_not() {
    let new = member(V1_34);
    let proxy = Proxy::start(&[new], &[]);
    let seen = proxy
        .kubectl(V1_34)
        .json("--context v1-34 --as bob --as-group ops auth whoami");
    assert_eq!(seen["status"]["userInfo"]["username"], "bob");
    assert_eq!(seen["status"]["userInfo"]["groups"][0], "ops");
    assert!(
        proxy
            .kubectl(V1_34)
            .fails("--as bob get secrets")
            .contains(r#"User "bob" cannot list"#)
    );
    let api = proxy.cluster(new);
    api.request("GET", "/api/v1/secrets")
        .header("Impersonate-Group", "ops")
        .send()
        .fails(400);
    api.request("GET", "/api/v1/secrets")
        .header("Impersonate-User", "")
        .send()
        .fails(400);
}

#[test]
fn a_path_cannot_leave_its_scope_or_resource() {
    let proxy = Proxy::start(&[member(V1_34)], &[]);
    let fleet = proxy.fleet();
    for path in [
        "/api/v1/namespaces/default/configmaps/..%2Fsecrets",
        "/api/v1/namespaces/a%2Fb/configmaps",
        "/clusters/v1-34/api/v1/namespaces/default/services/a/proxy/..%2F..%2F..%2Fsecrets",
    ] {
        fleet.get(path).fails(400);
    }
    assert!(
        fleet
            .get("/clusters/north/api")
            .fails(404)
            .contains("/clusters/v1-34")
    );
    fleet.get("/clusters/v1-34%2F/api").fails(404);
    fleet.get("/metrics/slis").fails(404);
    assert!(
        fleet
            .get("/clusters/v1-34/metrics/slis")
            .text()
            .contains("kubernetes_healthcheck")
    );
}

#[test]
fn bodies_and_headers_are_taken_up_to_their_limits() {
    let new = member(V1_34);
    let proxy = Proxy::start(&[new], &[]);
    let maps = format!(
        "/api/v1/namespaces/{}/configmaps",
        proxy.fleet().namespace("limits")
    );
    let sized = |name: &str, bytes: usize| json!({"metadata": {"name": name}, "data": {"a": "x".repeat(bytes)}});
    for (name, api) in [("fleet", proxy.fleet()), ("cluster", proxy.cluster(new))] {
        api.post(&maps, &sized(name, 1_000_000)).ok();
        assert!(
            api.post(&maps, &sized("large", 3 << 20))
                .fails(413)
                .contains("3145728")
        );
        api.request("GET", &maps)
            .header("X-Large", &"x".repeat(100_000))
            .send()
            .ok();
        let nested = format!(
            r#"{{"metadata": {{"name": "deep"}}, "data": {}}}"#,
            "[".repeat(100_000)
        );
        api.request("POST", &maps)
            .body("application/json", nested)
            .send()
            .fails(400);
    }
    let fields: Value = (0..50_000).map(|field| (field.to_string(), 0)).collect();
    let wide = json!({"metadata": {"name": "wide"}, "k".repeat(1 << 20): fields});
    assert!(
        proxy
            .fleet()
            .post(&maps, &wide)
            .fails(413)
            .contains("shorter keys")
    );
}

#[test]
fn more_watches_than_one_connection_holds_delay_nothing_and_are_limited() {
    const WATCHES: usize = 120;
    let new = member(V1_34);
    let config = format!("apiVersion: kubemeld.io/v1\nlimits: {{streamsPerCaller: {WATCHES}}}");
    let proxy = Proxy::with_config(&[new], &config, &[]);
    let api = proxy.cluster(new);
    let namespace = api.namespace("streams");
    let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
    let mut watches: Vec<Watch> = (1..WATCHES).map(|_| api.watch(&maps)).collect();
    watches.push(
        api.request(
            "GET",
            &format!("/api/v1/watch/namespaces/{namespace}/configmaps/one"),
        )
        .stream(),
    );

    let refused = api.get(&format!("{maps}?watch=1"));
    assert!(refused.fails(429).contains("streamsPerCaller"));
    assert_eq!(refused.json()["details"]["retryAfterSeconds"], 1);
    api.post(&maps, &json!({"metadata": {"name": "one"}})).ok();
    for watch in &mut watches {
        assert_eq!(watch.change(), "ADDED one");
    }

    watches.clear();
    eventually("closed watches stop counting", || {
        api.get(&format!("{maps}?watch=1&timeoutSeconds=1")).code == 200
    });
}

#[test]
fn many_headers_many_aliases_and_a_long_selector_are_taken_as_by_a_real_server() {
    let new = member(V1_34);
    let proxy = Proxy::start(&[new], &[]);
    let maps = format!(
        "/api/v1/namespaces/{}/configmaps",
        proxy.fleet().namespace("many")
    );
    let aliases: String = (0..500)
        .map(|key| format!("  key-{key}: *value\n"))
        .collect();
    let others: String = (0..10_000).map(|value| format!("v{value},")).collect();
    for api in [new.api(), proxy.cluster(new), proxy.fleet()] {
        let name = unique("map");
        let yaml = format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n  labels: {{a: &value {name}}}\ndata:\n{aliases}"
        );
        let created = api
            .request("POST", &maps)
            .body("application/yaml", yaml)
            .send()
            .ok();
        assert_eq!(created["data"]["key-499"], name);

        let list = api.request(
            "GET",
            &format!("{maps}?labelSelector=a+in+({others}{name})"),
        );
        let list = (0..500).fold(list, |list, header| {
            list.header(&format!("X-{header}"), "x")
        });
        assert_eq!(list.send().names(), [name]);
    }
}

#[test]
fn replies_are_indented_when_a_real_server_indents_them() {
    let new = member(V1_34);
    let proxy = Proxy::start(&[new], &[]);
    let maps = format!(
        "/api/v1/namespaces/{}/configmaps",
        proxy.fleet().namespace("pretty")
    );
    proxy
        .fleet()
        .post(&maps, &json!({"metadata": {"name": "a"}}))
        .ok();
    for api in [new.api(), proxy.cluster(new), proxy.fleet()] {
        for path in [
            &maps,
            &format!("{maps}/a"),
            &format!("{maps}/absent"),
            "/apis/apps/v1",
        ] {
            for (query, agent, want) in [
                ("pretty=true", "a", true),
                ("", "curl/8", true),
                ("pretty=false", "curl/8", false),
                ("", "a", false),
            ] {
                let reply = api
                    .request("GET", &format!("{path}?{query}"))
                    .header("User-Agent", agent)
                    .send();
                let indented = serde_json::to_string_pretty(&reply.json()).unwrap();
                assert_eq!(
                    reply.text().trim_end() == indented,
                    want,
                    "{agent}: {reply:?}"
                );
            }
        }
        let selected = "fieldSelector=metadata.name=a&pretty=true";
        assert_eq!(api.watch(&format!("{maps}?{selected}")).change(), "ADDED a");
    }
}
