//! Probes, metrics and the log.

use super::*;

fn plain(port: &lab::Port) -> Api {
    Api::new(&Access {
        name: "probes".into(),
        url: format!("http://{}", port.address()),
        ca: PKI.0.root.certificate.clone(),
        token: String::new(),
    })
}

#[test]
fn a_write_is_audited_and_counted_and_removed_versions_are_traced_to_their_user() {
    let [old, new] = members([V1_17, V1_34]);
    let port = lab::Port::reserve().unwrap();
    let more =
        json!({"logFormat": "json", "metricsListen": port.address(), "drainDelaySeconds": 600});
    let setup = Setup::new(&[old, new], more);
    let (mut proxy, [ann, ben]) = (setup.start(), &setup.users);
    let namespace = namespace(&[old, new], "audit");
    for member in [old, new] {
        grant(
            member,
            ann,
            Some(&namespace),
            json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}),
        );
    }
    let (api, probes) = (as_user(&proxy, "", ann), plain(&port));
    let secrets = format!("/api/v1/namespaces/{namespace}/secrets");

    let secret = json!({"metadata": {"name": "db"}, "stringData": {"password": "hunter2"}});
    api.request("POST", &secrets)
        .header("Audit-ID", "id-1")
        .json(&secret)
        .send()
        .ok();
    as_user(&proxy, "", ben)
        .delete(&format!("{secrets}/db"))
        .fails(403);
    let echoed = as_user(&proxy, "/clusters/v1-34", ann)
        .request("GET", &secrets)
        .header("Audit-ID", "id-2")
        .send();
    assert_eq!(echoed.header("Audit-Id"), Some("id-2"));
    let removed = format!("/apis/batch/v1beta1/namespaces/{namespace}/cronjobs");
    api.request("GET", &removed)
        .header("User-Agent", "legacy\"-operator/v0.3 (linux)")
        .send()
        .ok();

    let log = proxy.wait_for("delete");
    let lines: Vec<Value> = log
        .lines()
        .map(|line| serde_json::from_str(line).expect(line))
        .collect();
    let audited: Vec<_> = (lines
        .iter()
        .filter(|line| line["target"] == "kubemeld::audit"))
    .map(|line| {
        json!([
            line["user"],
            line["verb"],
            line["resource"],
            line["name"],
            line["members"],
            line["code"]
        ])
    })
    .collect();
    assert_eq!(
        audited,
        [
            json!([ann, "create", "secrets", "db", "v1-17=201,v1-34=201", 201]),
            json!([ben, "delete", "secrets", "db", "", 403])
        ]
    );
    assert!(
        log.contains("id-1")
            && !["hunter2", &base64("hunter2"), "token-of"]
                .iter()
                .any(|secret| log.contains(secret)),
        "{log}"
    );

    let metrics = probes.get("/metrics").text();
    for line in [
        r#"kubemeld_requests_total{scope="/",verb="create",code="201"} 1"#,
        r#"kubemeld_member_up{member="v1-17"} 1"#,
        r#"kubemeld_member_requests_total{member="v1-17",verb="create",code="201"}"#,
        &format!(
            r#"kubemeld_removed_version_requests_total{{api_version="batch/v1beta1",resource="cronjobs",user="{ann}",client="legacy_-operator/v0.3"}} 1"#
        ),
    ] {
        assert!(metrics.contains(line), "{line} is not in {metrics}");
    }
    api.get("/metrics").fails(403);
    grant(
        new,
        ann,
        None,
        json!({"nonResourceURLs": ["/metrics"], "verbs": ["get"]}),
    );
    eventually("ann may read metrics", || api.get("/metrics").code == 200);

    assert_eq!(
        [probes.get("/livez").code, probes.get("/readyz").code],
        [200, 200]
    );
    proxy.terminate();
    eventually_eq(|| probes.get("/readyz").code, 503);
    assert_eq!(
        [probes.get("/livez").code, api.get(&secrets).code],
        [200, 200]
    );
}

/// The audit lines so far, once one has `last` in it, each as the values of `fields`.
fn audited(proxy: &mut Proxy, last: &str, fields: &[&str]) -> Vec<Value> {
    let log = proxy.wait_for(last);
    let lines = log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).expect(line));
    lines
        .filter(|line| line["target"] == "kubemeld::audit")
        .map(|line| fields.iter().map(|field| line[field].clone()).collect())
        .collect()
}

#[test]
fn a_delete_is_audited_as_a_dry_run_only_if_it_was_one() {
    let new = member(V1_34);
    let setup = Setup::new(&[new], json!({"logFormat": "json"}));
    let (mut proxy, ann) = (setup.start(), &setup.users[0]);
    let namespace = namespace(&[new], "dry");
    grant(
        new,
        ann,
        Some(&namespace),
        on_config_maps(&["delete", "get"]),
    );
    let maps = config_maps(&namespace);
    let (mut want, mut name) = (Vec::new(), String::new());
    for scope in ["/clusters/v1-34", ""] {
        for (query, body) in [
            ("?dryRun=All", "{}"),
            ("?dryRun=All", ""),
            ("", r#"{"dryRun": [ "All" ]}"#),
        ] {
            name = unique("map");
            new.api().post(&maps, &named(&name)).ok();
            let api = as_user(&proxy, scope, ann);
            api.request("DELETE", &format!("{maps}/{name}{query}"))
                .body("application/json", body)
                .send()
                .ok();
            let was_dry = new.api().get(&format!("{maps}/{name}")).code == 200;
            want.push(json!([name, was_dry.then_some(true)]));
        }
    }
    assert_eq!(want[0][1], Value::Null);
    assert_eq!(audited(&mut proxy, &name, &["name", "dry_run"]), want);
}

#[test]
fn the_lines_of_one_request_share_a_span() {
    let new = member(V1_34);
    let mut setup = Setup::new(&[new], json!({"logFormat": "json"}));
    setup.serve = setup.serve.env("KUBEMELD_LOG", "kubemeld=debug");
    let (mut proxy, ann) = (setup.start(), &setup.users[0]);
    let path = format!("{}/traced", config_maps("default"));
    as_user(&proxy, "", ann)
        .delete(&format!("{path}?labelSelector=hunter2"))
        .fails(403);

    let log = proxy.wait_for(r#""message":"answered","code":403"#);
    let lines = log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).expect(line));
    let lines: Vec<Value> = lines
        .filter(|line| line["spans"][0]["path"] == path)
        .collect();
    assert!(
        lines.iter().any(|line| line["target"] == "kubemeld::audit"),
        "{log}"
    );
    assert!(
        lines.len() >= 2
            && lines
                .iter()
                .all(|line| line["spans"][0] == lines[0]["spans"][0])
    );
    assert_eq!(lines[0]["spans"][0]["user"], *ann);
    assert!(!log.contains("hunter2"), "{log}");
}

#[test]
fn an_upgrade_to_an_aggregated_api_is_a_write() {
    let new = member(V1_34);
    let setup = Setup::new(&[new], json!({"logFormat": "json", "readOnly": true}));
    let (mut proxy, ann) = (setup.start(), &setup.users[0]);
    let api = as_user(&proxy, "/clusters/v1-34", ann);
    let upgrade = |path: &str| {
        let request = api.request("GET", path).header("Connection", "Upgrade");
        request.header("Upgrade", "websocket").send().fails(403)
    };
    let machine = "/apis/subresources.example.com/v1/namespaces/default/machines/a";
    for path in [machine, &format!("{machine}/console?watch=true")] {
        assert!(upgrade(path).contains("read-only"));
    }
    for read in [
        "/apis/apps/v1/deployments?watch=true",
        "/api/v1/namespaces/default/pods/a/log",
    ] {
        assert!(upgrade(read).contains(ann.as_str()));
    }
    api.request("PUT", "/debug/flags/v").send().fails(403);
    assert_eq!(
        audited(
            &mut proxy,
            "/debug/flags/v",
            &["verb", "subresource", "path", "code"]
        ),
        [
            json!(["connect", null, null, 403]),
            json!(["connect", "console", null, 403]),
            json!(["put", null, "/debug/flags/v", 403])
        ]
    );
}
