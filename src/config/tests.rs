use super::*;
use crate::catalog::Advertise;
use crate::fleet::OnMemberDown;

const KUBECONFIG: &str = "
clusters:
- {name: c, cluster: {server: 'https://127.0.0.1:1'}}
- {name: broken, cluster: {server: 'https://127.0.0.1:2', certificate-authority: missing.pem}}
users:
- {name: u, user: {token: t}}
contexts:
- {name: west, context: {cluster: c, user: u, namespace: shop}}
- {name: admin@east, context: {cluster: c, user: u}}
- {name: stale, context: {cluster: broken, user: u}}
";

fn load(config: &str, contexts: &[&str]) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("kubeconfig"), KUBECONFIG).unwrap();
    let path = folder.path().join("config.yaml");
    std::fs::write(
        &path,
        format!("apiVersion: kubemeld.io/v1\nkubeconfig: kubeconfig\n{config}"),
    )
    .unwrap();
    let contexts = contexts.iter().map(|context| context.to_string()).collect();
    Config::load(&Flags {
        config: Some(path),
        contexts,
        ..Flags::default()
    })
    .map_err(|error| error.to_string())
}

fn names(config: &Config) -> Vec<&str> {
    config
        .members
        .iter()
        .map(|member| member.name.as_str())
        .collect()
}

#[test]
fn every_context_makes_a_read_only_fleet_and_a_stale_one_stays() {
    let config = load("", &[]).unwrap();
    assert_eq!(names(&config), ["west", "admin-east", "stale"]);
    assert!(config.root.policy.read_only.unwrap().contains("--context"));
    assert_eq!(config.root.policy.on_member_down, OnMemberDown::Partial);
    assert_eq!(config.members[0].policy.read_only, None);
    assert_eq!(config.members[0].namespace.as_deref(), Some("shop"));
}

#[test]
fn named_contexts_keep_their_order_take_writes_and_must_work() {
    let config = load("", &["admin@east", "west", "west"]).unwrap();
    assert_eq!(names(&config), ["admin-east", "west"]);
    assert_eq!(
        (
            config.root.policy.read_only,
            config.root.policy.on_member_down
        ),
        (None, OnMemberDown::Fail)
    );
    let error = load("", &["west", "stale"]).unwrap_err();
    assert!(
        error
            .starts_with(r#"member "stale" (context "stale"): certificate-authority: cannot read"#),
        "{error}"
    );
}

#[test]
fn scopes_take_from_the_top_level_what_they_do_not_set() {
    let config = "
readOnly: true
advertise: newest
members:
- {name: west, labels: {region: eu}}
- {name: east, context: admin@east, readOnly: true, advertise: all}
fleets:
- {name: eu, selector: region=eu, readOnly: false}
";
    let config = load(config, &[]).unwrap();
    let [west, east] = &config.members[..] else {
        panic!()
    };
    let eu = &config.fleets[0];
    assert_eq!((eu.includes(west), eu.includes(east)), (true, false));
    assert_eq!(
        (&eu.policy.read_only, eu.policy.advertise),
        (&None, Advertise::Newest)
    );
    assert_eq!(
        (west.read_only, west.policy.read_only.is_some()),
        (false, true)
    );
    assert_eq!(
        (east.read_only, east.policy.advertise),
        (true, Advertise::All)
    );
}

#[test]
fn all_problems_are_reported_at_once_with_their_keys() {
    let config = "
listen: 0.0.0.0:443
serverVersion: latest
limits: {requestsPerCaller: 0, memory: 1Mi}
timeouts: {probe: 0s}
memberFields: [{kind: A, paths: [.spec.a]}, {kind: B, paths: [.metadata.name]}]
members:
- {name: west, labels: {'a b': c}}
- {name: west, timeouts: {request: 2h}}
- {name: nowhere}
fleets:
- {name: a/b, members: [north]}
- {name: none, selector: x=y}
- {name: both, selector: x=y, members: [west]}
";
    let error = load(config, &[]).unwrap_err();
    for key in [
        "listen:",
        "config.yaml: serverVersion:",
        "limits.requestsPerCaller:",
        "limits.memory:",
        "memberFields[1]:",
        "config.yaml: timeouts.probe:",
        "members[1].timeouts.request:",
        "members[0].labels:",
        "members[1].name:",
        r#"members[2]: there is no context "nowhere""#,
        "fleets[0].name:",
        "fleets[0].members:",
        "fleets[1]: it selects no member",
        "fleets[2]: give either",
    ] {
        assert!(error.contains(key), "{key} is not in {error}");
    }
}

#[test]
fn memory_is_a_kubernetes_quantity() {
    let memory = |text: &str| {
        load(&format!("limits: {{memory: {text}}}"), &[]).map(|it| it.limits.memory_bytes())
    };
    for (text, bytes) in [
        ("512Mi", 512 << 20),
        ("1.5Gi", 3 << 29),
        ("'2G'", 2_000_000_000),
        ("129e6", 129_000_000),
        ("134217728", 128 << 20),
    ] {
        assert_eq!(memory(text), Ok(Some(bytes)), "{text}");
    }
    for text in ["1GB", "Gi", "-1Gi", "1 Gi", "inf", "1é", "[1]"] {
        assert!(memory(text).unwrap_err().contains("quantity"), "{text}");
    }
}

#[test]
fn members_and_fleets_take_timeouts_and_marks_from_the_top_level() {
    let config = "
timeouts: {connect: 30s}
members:
- {name: west, marks: shown}
- {name: east, context: admin@east, timeouts: {probe: 1m}}
fleets:
- {name: both, members: [east, west], marks: hidden}
- {name: ordered, members: [west, east]}
";
    let config = load(config, &[]).unwrap();
    let seconds = |member: &MemberConfig| {
        let timeouts = member.timeouts();
        [timeouts.connect, timeouts.probe, timeouts.request].map(|it| it.as_secs())
    };
    assert_eq!(seconds(&config.members[0]), [30, 4, 120]);
    assert_eq!(seconds(&config.members[1]), [30, 60, 120]);
    let marks: Vec<_> = config.scopes().map(|scope| scope.policy.marks).collect();
    assert_eq!(marks, [None, Some(Marks::Hidden), None]);
    assert_eq!(config.members[0].policy.marks, Some(Marks::Shown));
    let warnings: Vec<_> = config
        .scopes()
        .filter_map(|scope| scope.order_warning(&config.members))
        .collect();
    assert!(
        matches!(&warnings[..], [only] if only.starts_with("/fleets/both lists its members as east, west")),
        "{warnings:?}"
    );
}

#[test]
fn an_argo_cd_secret_without_a_credential_means_the_cluster_that_holds_it() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let source = "memberSecrets: [{context: west, namespace: argocd, format: argoCD}]";
    let source = load(source, &[]).unwrap().secret_sources.remove(0);
    let is_host = |server: &str, config: &str| {
        let [server, config] = [server, config].map(|text| BASE64_STANDARD.encode(text));
        let secret = serde_json::json!({"metadata": {"name": "c"}, "data": {"server": server, "config": config}});
        source.member(&secret, &[]).unwrap().fingerprint() == source.host.fingerprint()
    };
    let inside = "https://kubernetes.default.svc";
    assert!(is_host(
        inside,
        r#"{"tlsClientConfig": {"insecure": false}}"#
    ));
    assert!(is_host(
        inside,
        r#"{"bearerToken": "", "proxyUrl": "http://127.0.0.1:3"}"#
    ));
    assert!(is_host(inside, ""));
    assert!(!is_host(inside, r#"{"bearerToken": "own"}"#));
    assert!(!is_host("https://127.0.0.1:3", "{}"));
}

#[test]
fn an_unknown_key_is_an_error_with_its_line() {
    let error = load("members:\n- name: west\n  readonly: true\n", &[]).unwrap_err();
    assert!(
        error.contains("config.yaml: line 5: unknown field `readonly`"),
        "{error}"
    );
}

#[test]
fn the_committed_schema_is_the_codes() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/config/kubemeld.schema.json");
    let schema = format!("{:#}\n", schemars::schema_for!(File).as_value());
    if std::env::var_os("KUBEMELD_BLESS").is_some() {
        std::fs::write(path, &schema).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == schema,
        "run this test with KUBEMELD_BLESS=1"
    );
}
