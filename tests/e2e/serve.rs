//! `kubemeld serve` itself: its start and end, members' credentials, and what it takes from callers.

pub(crate) mod certificates;
mod credentials;
mod detours;
mod gateways;
mod health;
mod lifecycle;
mod requests;
mod slow;
mod tunnels;

use crate::support::*;

const WHOAMI: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

/// The user that a 1.34 member sees.
pub(crate) fn whoami(api: &Api) -> Reply {
    api.post(
        WHOAMI,
        &json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}),
    )
}

/// A kubeconfig with a context for each name, cluster and user.
pub(crate) fn kubeconfig(contexts: &[(&str, Value, Value)]) -> String {
    let named = |key: &str, part: &dyn Fn(&(&str, Value, Value)) -> Value| -> Vec<Value> {
        contexts
            .iter()
            .map(|context| json!({"name": context.0, key: part(context)}))
            .collect()
    };
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": named("cluster", &|context| context.1.clone()),
        "users": named("user", &|context| context.2.clone()),
        "contexts": named("context", &|context| json!({"cluster": context.0, "user": context.0})),
    })
    .to_string()
}

pub(crate) fn base64(text: &str) -> String {
    base64::Engine::encode(&base64::prelude::BASE64_STANDARD, text)
}

/// The `cluster` of a kubeconfig, with `more` fields.
pub(crate) fn cluster(access: &Access, more: Value) -> Value {
    let mut cluster =
        json!({"server": access.url, "certificate-authority-data": base64(&access.ca)});
    json_patch::merge(&mut cluster, &more);
    cluster
}

/// A scope of the proxy by its prefix, whether or not it has a context.
fn at(proxy: &Proxy, prefix: &str) -> Api {
    let fleet = proxy.fleet();
    Api::new(
        &fleet
            .access()
            .at(&format!("{}{prefix}", fleet.access().url)),
    )
}

/// The line of the table of members that is about `member`.
fn row(proxy: &mut Proxy, member: &str) -> String {
    proxy.wait_for("export KUBECONFIG=");
    let output = proxy.output();
    let row = output
        .lines()
        .find(|line| line.starts_with(&format!("{member} ")));
    row.unwrap_or_else(|| panic!("no row for {member} in {output}"))
        .to_owned()
}
