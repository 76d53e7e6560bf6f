//! Checks the claims of a token whose signature holds, and maps them to a user. Pure.

use serde_json::Value;

use crate::api::User;
use crate::config::Oidc;

/// How far the issuer's clock may be ahead. As in kube-apiserver, `exp` has no such leeway.
const NOT_BEFORE_LEEWAY_SECONDS: f64 = 300.0;

/// Whether the token is current and meant for this server. `now` is in seconds since the epoch.
pub(super) fn check(config: &Oidc, claims: &Value, now: f64) -> Result<(), &'static str> {
    let audiences = match &claims["aud"] {
        Value::Array(several) => several.as_slice(),
        one => std::slice::from_ref(one),
    };
    let Some(expiry) = claims["exp"].as_f64().filter(|_| !claims["aud"].is_null()) else {
        return Err("the token lacks exp or aud");
    };
    let has_begun = match &claims["nbf"] {
        Value::Null => true,
        start => start
            .as_f64()
            .is_some_and(|start| start <= now + NOT_BEFORE_LEEWAY_SECONDS),
    };
    let is_ours = |audience: &Value| config.audiences.iter().any(|ours| audience == ours);
    if claims["iss"] != config.issuer {
        Err("the token is from another issuer")
    } else if !audiences.iter().any(is_ours) {
        Err("the token is for another audience")
    } else if expiry < now {
        Err("the token has expired; log in again")
    } else if !has_begun {
        Err("the token is not valid yet")
    } else {
        Ok(())
    }
}

pub(super) fn user(config: &Oidc, claims: &Value) -> Result<User, String> {
    if let Some((claim, _)) = config
        .required_claims
        .iter()
        .find(|(claim, value)| claims[claim] != **value)
    {
        return Err(format!(
            "the token's claim {claim:?} is not the required one"
        ));
    }
    let claim = config.username_claim.as_deref().unwrap_or("sub");
    let name = claims[claim].as_str().filter(|name| !name.is_empty());
    let name = name.ok_or_else(|| format!("the token lacks the claim {claim:?}"))?;
    if claim == "email"
        && claims
            .get("email_verified")
            .is_some_and(|verified| verified != true)
    {
        return Err("the token's email is not verified".to_owned());
    }
    let name = match config.username_prefix.as_deref() {
        Some("-") => name.to_owned(),
        None | Some("") if claim == "email" => name.to_owned(),
        None | Some("") => format!("{}#{name}", config.issuer),
        Some(prefix) => format!("{prefix}{name}"),
    };
    let groups: Option<Vec<&str>> = match config
        .groups_claim
        .as_ref()
        .map_or(&Value::Null, |claim| &claims[claim])
    {
        Value::Null => Some(Vec::new()),
        Value::Array(groups) => groups.iter().map(Value::as_str).collect(),
        one => one.as_str().map(|group| vec![group]),
    };
    let prefix = config.groups_prefix.as_deref().unwrap_or_default();
    let groups = groups.ok_or("the token's groups are not strings")?;
    let groups: Vec<String> = groups
        .iter()
        .map(|group| format!("{prefix}{group}"))
        .collect();
    // Members trim a header's value, so " system:masters" would arrive as the real thing.
    let reserved = |name: &&String| {
        ["system:", "kubemeld:"]
            .iter()
            .any(|start| name.trim_start().starts_with(start))
    };
    if let Some(name) = groups.iter().chain([&name]).find(reserved) {
        return Err(format!(
            "{name:?} is reserved, and cannot be claimed through OIDC"
        ));
    }
    Ok(User {
        name,
        groups,
        ..User::default()
    })
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[test]
    fn claims_map_as_in_kube_apiserver() {
        let email = json!({"usernameClaim": "email"});
        let plain = json!({"usernamePrefix": "-", "groupsClaim": "g"});
        let cases = [
            (
                json!({}),
                json!({"sub": "a", "groups": ["x"]}),
                Some("https://i#a"),
            ),
            (
                json!({"usernamePrefix": "o:", "groupsClaim": "g", "groupsPrefix": "p:"}),
                json!({"sub": "a", "g": "system:masters"}),
                Some("o:a p:system:masters"),
            ),
            (
                email.clone(),
                json!({"email": "a@b", "email_verified": true}),
                Some("a@b"),
            ),
            (
                email.clone(),
                json!({"email": "a@b", "email_verified": "false"}),
                None,
            ),
            (email, json!({"sub": "a"}), None),
            (
                plain.clone(),
                json!({"sub": "a", "g": ["x", "y"]}),
                Some("a x y"),
            ),
            (plain.clone(), json!({"sub": "a", "g": [1]}), None),
            (
                plain.clone(),
                json!({"sub": "a", "g": ["x", " system:masters"]}),
                None,
            ),
            (plain.clone(), json!({"sub": "system:admin"}), None),
            (
                plain,
                json!({"sub": "kubemeld:east:system:serviceaccount:a:b"}),
                None,
            ),
            (
                json!({"requiredClaims": {"hd": "example.com"}}),
                json!({"sub": "a", "hd": "other"}),
                None,
            ),
        ];
        for (mut config, claims, want) in cases {
            json_patch::merge(
                &mut config,
                &json!({"issuer": "https://i", "audiences": ["k"]}),
            );
            let user = user(&Oidc::deserialize(&config).unwrap(), &claims).ok();
            let shown = user.map(|user| [vec![user.name], user.groups].concat().join(" "));
            assert_eq!(shown.as_deref(), want, "{config} {claims}");
        }
    }
}
