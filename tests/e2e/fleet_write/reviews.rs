//! Requests that store nothing.

use super::*;

#[test]
fn a_token_comes_from_the_first_member_that_has_that_api() {
    let pair = Pair::start();
    pair.kubectl().ok("create serviceaccount robot");
    let token = pair.kubectl().ok("create token robot");
    let review = json!({"spec": {"token": token.trim()}});
    let review = pair
        .west
        .post("/apis/authentication.k8s.io/v1/tokenreviews", &review)
        .ok();
    assert_eq!(
        review["status"]["user"]["username"],
        format!("system:serviceaccount:{}:robot", pair.namespace)
    );
}

#[test]
fn the_list_of_rights_is_what_every_member_allows() {
    let pair = Pair::start();
    refusals::allow(&pair.east, &pair.namespace, &["get", "list", "delete"]);
    refusals::allow(&pair.west, &pair.namespace, &["get", "list", "create"]);
    let verbs = || {
        let listed = pair.kubectl().ok("auth can-i --list --as alice");
        let line = listed.lines().find(|line| line.starts_with("configmaps"));
        line.and_then(|line| Some(line.rsplit_once('[')?.1.to_owned()))
    };
    assert_eq!(eventually_some("the roles to hold", verbs), "get list]");
}

#[test]
fn an_error_has_the_servers_exact_text_if_all_agree_and_never_a_secrets_data() {
    let pair = Pair::start();
    let existing = config_map("a", json!({}));
    pair.create("a", json!({}));
    let [direct, merged] = [&pair.east, &pair.fleet]
        .map(|api| api.post(&pair.path("configmaps"), &existing).fails(409));
    assert_eq!(merged, direct);

    pair.kubectl()
        .ok("create secret generic s --from-literal=key=hunter2hunter2");
    for name in ["s", "s@east", "s@west"] {
        let refusal = pair.kubectl().fails(&format!(
            r#"patch secret {name} -p '{{"metadata":{{"labels":"invalid"}}}}'"#
        ));
        assert!(
            !refusal.contains("aHVudGVy") && !refusal.contains("VudGVyMg"),
            "{refusal}"
        );
    }
}
