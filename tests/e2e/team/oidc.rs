//! Callers with ID tokens.

use super::issuer::{Issuer, Key, signed_with_p521, unsigned};
use super::*;

#[test]
fn only_a_current_token_of_the_issuer_for_this_audience_gets_in() {
    let new = member(V1_34);
    let (issuer, key) = (Issuer::start(), Key::new("first"));
    let oidc = json!({
        "issuer": issuer.url, "audiences": ["fleet"], "caFile": "ca.crt",
        "usernameClaim": "name", "usernamePrefix": "-", "groupsClaim": "groups",
    });
    let setup = Setup::new(&[new], json!({"authentication": {"oidc": [oidc]}}));
    let proxy = setup.start();
    let now = jiff::Timestamp::now().as_second();
    let claims = |changes: Value| {
        let mut claims = json!({"iss": issuer.url, "aud": ["other", "fleet"], "exp": now + 3600, "name": "dana", "groups": ["dev"]});
        json_patch::merge(&mut claims, &changes);
        claims
    };
    let api = |token: &str| with_token(&proxy, "", token);
    let good = key.sign(&claims(json!({})));
    assert!(
        api(&good)
            .get("/version")
            .fails(503)
            .contains("keys cannot be fetched")
    );
    assert!(setup.command("check").fails("").contains("the OIDC issuer"));
    issuer.publish(&key);
    eventually("the keys are fetched", || {
        api(&good).get("/version").code == 200
    });
    assert_eq!(seen_as(&api(&good)), "dana dev");

    let early = key.sign(&claims(
        json!({"nbf": now + 60, "aud": "fleet", "exp": now as f64 + 3600.5}),
    ));
    assert_eq!(seen_as(&api(&early)), "dana dev");

    let refused = [
        (key.sign(&claims(json!({"name": "dana "}))), "header"),
        (key.sign(&claims(json!({"groups": ["\tdev"]}))), "header"),
        (key.sign(&claims(json!({"exp": now - 1}))), "expired"),
        (key.sign(&claims(json!({"exp": null}))), "lacks exp"),
        (
            key.sign(&claims(json!({"nbf": now + 3000}))),
            "not valid yet",
        ),
        (
            key.sign(&claims(json!({"aud": "other"}))),
            "another audience",
        ),
        (key.sign(&claims(json!({"aud": null}))), "lacks exp or aud"),
        (
            key.sign(&claims(json!({"iss": format!("{}/2", issuer.url)}))),
            "another issuer",
        ),
        (
            key.sign(&claims(json!({"groups": ["system:masters"]}))),
            "reserved",
        ),
        (
            key.sign(&claims(json!({"name": "system:kube-controller-manager"}))),
            "reserved",
        ),
        (
            Key::new(&key.id).sign(&claims(json!({}))),
            "not signed by its issuer",
        ),
        (
            unsigned(&json!({"alg": "none"}), &claims(json!({}))) + ".",
            "public key",
        ),
        (
            unsigned(&json!({"alg": "HS256", "kid": key.id}), &claims(json!({}))) + ".AAAA",
            "public key",
        ),
    ];
    for (token, why) in &refused {
        let message = api(token).get("/version").fails(401);
        assert!(message.contains(why), "{why}: {message}");
    }

    let rotated = Key::new("second");
    issuer.publish(&rotated);
    let fresh = rotated.sign(&claims(json!({})));
    eventually("the new key is taken", || {
        api(&fresh).get("/version").code == 200
    });
    api(&good).get("/version").fails(401);
    assert!(!proxy.output().contains(&good[good.len() - 20..]));

    let printed = setup
        .command("kubeconfig")
        .ok("--server https://fleet.example.com/");
    let printed: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(
        printed["clusters"][1]["cluster"]["server"],
        "https://fleet.example.com/clusters/v1-34"
    );
    assert_eq!(
        printed["users"][0]["user"]["exec"]["args"][2],
        format!("--oidc-issuer-url={}", issuer.url)
    );
}

#[test]
fn keys_outlast_a_reload_while_their_issuer_is_down() {
    let issuer = Issuer::start();
    let exp = jiff::Timestamp::now().as_second() + 3600;
    let claims = json!({"iss": issuer.url, "aud": "fleet", "exp": exp, "sub": "dana"});
    let (token, key) = signed_with_p521(&claims);
    issuer.publish_set(json!({"keys": [key]}));
    let oidc = |prefix: &str| {
        let issuer = json!({"issuer": issuer.url, "audiences": ["fleet"], "caFile": "ca.crt", "usernamePrefix": prefix});
        json!({"authentication": {"oidc": [issuer]}})
    };
    let mut setup = Setup::new(&[member(V1_34)], oidc("before:"));
    let mut proxy = setup.start();
    let api = with_token(&proxy, "", &token);
    assert_eq!(seen_as(&api), "before:dana");
    let forged = with_token(&proxy, "", &signed_with_p521(&claims).0);
    assert!(
        forged
            .get("/version")
            .fails(401)
            .contains("not signed by its issuer")
    );

    issuer.publish_set(Value::Null);
    setup.change(oidc("after:"));
    proxy.wait_for("reloaded the config");
    assert_eq!(seen_as(&api), "after:dana");
}
