//! One caller cannot use up the proxy's memory. These proxies run under a cap, past which they abort.

use super::*;

const MIB: u64 = 1 << 20;

/// A shared proxy whose heap and stacks may take `cap` bytes.
fn capped(members: &[&Member], cap: u64, budget: &str) -> Setup {
    let script = format!(r#"echo $$ > pid; ulimit -d {}; exec "$0" "$@""#, cap >> 10);
    let shell = Cli::new("/bin/sh").args(&["-c", &script, env!("CARGO_BIN_EXE_kubemeld")]);
    Setup::running(shell, members, &[], json!({"limits": {"memory": budget}}))
}

/// The most memory that the proxy has had in use so far.
fn peak(setup: &Setup) -> u64 {
    let pid = std::fs::read_to_string(setup.serve.home().join("pid")).unwrap();
    let status = std::fs::read_to_string(format!("/proc/{}/status", pid.trim())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    line.unwrap()
        .trim_end_matches("kB")
        .trim()
        .parse::<u64>()
        .unwrap()
        << 10
}

fn with_zeros(name: &str, count: usize) -> String {
    let zeros = "0,".repeat(count);
    format!(
        r#"{{"apiVersion":"v1","kind":"ConfigMap","metadata":{{"name":"{name}"}},"unknown":[{zeros}0]}}"#
    )
}

/// A ConfigMap whose `metadata` has a million empty owner references.
fn protobuf_with_owners() -> Vec<u8> {
    let field = |number: u8, content: &[u8]| {
        let mut bytes = vec![number << 3 | 2];
        prost::encoding::encode_varint(content.len() as u64, &mut bytes);
        [&bytes, content].concat()
    };
    let kind = [field(1, b"v1"), field(2, b"ConfigMap")].concat();
    let object = field(1, &field(13, b"").repeat(1_000_000));
    [b"k8s\0".to_vec(), field(1, &kind), field(2, &object)].concat()
}

#[test]
fn a_caller_without_rights_costs_little_whatever_the_body_holds() {
    let [old, new] = members([V1_17, V1_34]);
    let setup = capped(&[old, new], 1024 * MIB, "256Mi");
    let (proxy, ann) = (setup.start(), &setup.users[0]);
    let json = with_zeros("large", 1_500_000).into_bytes();
    let yaml = format!(
        "metadata: {{name: large}}\nunknown: [{}]",
        "0,".repeat(1_500_000)
    );
    let aliases = format!("a: &a {}\nb: [{}]", "x".repeat(10_000), "*a,".repeat(6000));
    let patch = format!(
        r#"[{{"op":"add","path":"/unknown","value":[{}0]}}]"#,
        "0,".repeat(1_500_000)
    );
    let bodies = [
        ("POST", "", "application/json", json.clone()),
        ("POST", "", "application/yaml", yaml.clone().into_bytes()),
        ("POST", "", "application/yaml", aliases.into_bytes()),
        (
            "POST",
            "",
            "application/vnd.kubernetes.protobuf",
            protobuf_with_owners(),
        ),
        ("PUT", "/large", "application/json", json.clone()),
        ("PATCH", "/large", STRATEGIC, json.clone()),
        ("PATCH", "/large", JSON_PATCH, patch.into_bytes()),
        ("PATCH", "/large?fieldManager=a", APPLY, yaml.into_bytes()),
        ("DELETE", "/large", "application/json", json.clone()),
    ];
    let maps = config_maps("default");
    let exact = as_user(&proxy, "/clusters/v1-34", ann)
        .post(&maps, &named("small"))
        .fails(403);
    let before = peak(&setup);
    for scope in ["", "/clusters/v1-17"] {
        let api = as_user(&proxy, scope, ann);
        for (method, name, format, body) in &bodies {
            let request = api.request(method, &format!("{maps}{name}"));
            let message = request.body(format, body.clone()).send().fails(403);
            assert!(*method != "POST" || message == exact, "{message}");
        }
    }
    let api = as_user(&proxy, "", ann);
    for open_to_all in [
        "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
        "/kubemeld/v1/repair",
    ] {
        let request = api
            .request("POST", open_to_all)
            .body("application/json", json.clone());
        assert!(request.send().fails(413).contains("too many values"));
    }
    let grown = peak(&setup) - before;
    assert!(grown < 60 * MIB, "{} MiB more", grown / MIB);
}

#[test]
fn bodies_sent_at_once_stay_within_the_budget_and_leave_room_for_others() {
    let [old, new] = members([V1_17, V1_34]);
    let setup = capped(&[old, new], 768 * MIB, "128Mi");
    let (proxy, [ann, ben]) = (setup.start(), &setup.users);
    let namespace = namespace(&[old, new], "budget");
    for (member, user) in [(old, ann), (new, ann), (old, ben), (new, ben)] {
        grant(
            member,
            user,
            Some(&namespace),
            on_config_maps(&["create", "get"]),
        );
    }
    grant(
        new,
        ben,
        None,
        json!({"nonResourceURLs": ["/metrics"], "verbs": ["get"]}),
    );
    let (anns, bens, maps) = (
        as_user(&proxy, "", ann),
        as_user(&proxy, "", ben),
        config_maps(&namespace),
    );
    let post = |name: &str, zeros| {
        let request = anns.request("POST", &format!("{maps}?fieldValidation=Ignore"));
        request
            .body("application/json", with_zeros(name, zeros))
            .send()
    };
    bens.post(&maps, &named("first")).ok();
    let before = peak(&setup);

    let refused = post("largest", 1_500_000);
    assert!(refused.fails(429).contains("limits.memory"));
    assert_eq!(refused.header("Retry-After"), Some("1"));
    let codes = lab::in_parallel(0..24, |index| {
        let name = format!("map-{index}");
        match index % 4 {
            0 => bens
                .post(&maps, &named(&name))
                .ok()
                .is_object()
                .then_some(0)
                .unwrap(),
            1 => post(&name, 1_500_000).code,
            _ => post(&name, 100_000).code,
        }
    });
    assert!(
        codes.contains(&201) && codes.iter().all(|code| [0, 201, 429].contains(code)),
        "{codes:?}"
    );
    let grown = peak(&setup) - before;
    assert!(grown < 128 * MIB, "{} MiB more", grown / MIB);

    let metric = |name: &str| {
        let page = bens.get("/metrics").text();
        let value = page
            .lines()
            .find_map(|line| line.strip_prefix(&format!("kubemeld_memory_{name} ")));
        value.unwrap().parse::<u64>().unwrap()
    };
    assert_eq!(metric("limit_bytes"), 128 * MIB);
    assert!(metric("refusals_total") >= 7);
    eventually_eq(|| metric("reserved_bytes"), 0);
}
