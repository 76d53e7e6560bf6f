//! A shared proxy: callers of many kinds, real RBAC on the members, and running it in production.
//!
//! The proxy's own credential is always a service account with just `deploy/member-rbac.yaml`.

mod callers;
mod deploying;
mod differential;
mod issuer;
mod limits;
mod manual;
mod marks;
mod observing;
mod oidc;
mod permissions;
mod reloading;
mod rolling;
mod rollouts;

use std::sync::LazyLock;

use xtask::lab::Authority;

use crate::serve::{base64, cluster, kubeconfig, whoami};
use crate::support::*;

/// The serving certificate of every proxy here, and the CA of its callers' certificates.
static PKI: LazyLock<(Authority, lab::Credential)> = LazyLock::new(|| {
    let authority = Authority::new().unwrap();
    let server = authority.server().unwrap();
    (authority, server)
});

/// A token of a service account. Before 1.20 the lab's members issue none, so this needs a newer one.
fn service_account_token(
    member: &Member,
    namespace: &str,
    name: &str,
    audiences: &[&str],
) -> String {
    let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
    let created = member
        .api()
        .post(&accounts, &json!({"metadata": {"name": name}}));
    assert!(matches!(created.code, 201 | 409), "{created:?}");
    let issued = member.api().post(
        &format!("{accounts}/{name}/token"),
        &json!({"spec": {"audiences": audiences}}),
    );
    text(&issued.ok()["status"]["token"]).to_owned()
}

/// The `user` of a kubeconfig with the rights of `deploy/member-rbac.yaml`, under names of its own.
fn least_rights(member: &Member) -> Value {
    let name = unique("proxy");
    let manifest = std::fs::read_to_string(repository("deploy/member-rbac.yaml")).unwrap();
    member
        .api()
        .kubectl(V1_34)
        .stdin(manifest.replace("kubemeld", &name))
        .ok("create --validate=false -f -");
    let issued = member
        .authority()
        .client(&format!("system:serviceaccount:{name}:{name}"), "proxies")
        .unwrap();
    let allowed = format!("auth can-i impersonate users --as system:serviceaccount:{name}:{name}");
    eventually("the binding holds", || {
        member.api().kubectl(V1_34).run(&allowed).code == Some(0)
    });
    json!({"client-certificate-data": base64(&issued.certificate), "client-key-data": base64(&issued.key)})
}

/// The files of a shared proxy, in the home of `serve`.
struct Setup {
    serve: Cli,
    config: Value,
    /// Users of the token file, each with the token `token-of-NAME`.
    users: [String; 2],
}

impl Setup {
    /// `more` is merged into the config.
    fn new(members: &[&Member], more: Value) -> Self {
        Self::with_contexts(members, &[], more)
    }

    /// `others` are contexts of the kubeconfig that are not members.
    fn with_contexts(members: &[&Member], others: &[Access], more: Value) -> Self {
        Self::running(kubemeld(), members, others, more)
    }

    /// `program` is kubemeld, or something that passes its arguments on to it.
    fn running(program: Cli, members: &[&Member], others: &[Access], more: Value) -> Self {
        let serve = program.args(&["serve", "--config", "config.json"]);
        let users = lab::in_parallel(members.iter(), |member| least_rights(member));
        let contexts: Vec<_> = (members.iter().zip(users))
            .map(|(member, user)| (member.name(), cluster(member.admin(), json!({})), user))
            .chain(others.iter().map(|other| {
                (
                    other.name.as_str(),
                    cluster(other, json!({})),
                    json!({"token": other.token}),
                )
            }))
            .collect();
        serve.write("members", kubeconfig(&contexts));
        serve.write("ca.crt", &PKI.0.root.certificate);
        serve.write("tls.crt", &PKI.1.certificate);
        serve.write("tls.key", &PKI.1.key);
        let users = ["ann", "ben"].map(unique);
        serve.write(
            "tokens.csv",
            users
                .each_ref()
                .map(|user| format!("token-of-{user},{user},7,\"staff,ops\"\n"))
                .concat(),
        );
        let config = json!({
            "apiVersion": "kubemeld.io/v1",
            "kubeconfig": "members",
            "members": members.iter().map(|member| json!({"name": member.name()})).collect::<Value>(),
            "tls": {"certFile": "tls.crt", "keyFile": "tls.key", "caFile": "ca.crt"},
            "authentication": {"tokenFile": "tokens.csv"},
            "limits": {"recheckSeconds": 1},
        });
        let mut setup = Self {
            serve,
            config,
            users,
        };
        setup.change(more);
        setup
    }

    fn change(&mut self, more: Value) {
        json_patch::merge(&mut self.config, &more);
        self.serve.write("config.json", self.config.to_string());
    }

    fn start(&self) -> Proxy {
        Proxy::launch(&self.serve)
    }

    /// Another command, with the same files.
    fn command(&self, name: &str) -> Cli {
        kubemeld().args(&[
            name,
            "--config",
            &self.serve.home().join("config.json").display().to_string(),
        ])
    }
}

/// `prefix` of a shared proxy, with a bearer token.
fn with_token(proxy: &Proxy, prefix: &str, token: &str) -> Api {
    Api::new(&Access {
        name: "proxy".to_owned(),
        url: format!("https://{}{prefix}", proxy.address()),
        ca: PKI.0.root.certificate.clone(),
        token: token.to_owned(),
    })
}

fn as_user(proxy: &Proxy, prefix: &str, user: &str) -> Api {
    with_token(proxy, prefix, &format!("token-of-{user}"))
}

/// The name and groups that a 1.34 member sees, on one line.
#[track_caller]
fn seen_as(api: &Api) -> String {
    let user = &whoami(api).ok()["status"]["userInfo"];
    let groups = user["groups"]
        .as_array()
        .unwrap()
        .iter()
        .map(text)
        .filter(|group| *group != "system:authenticated");
    [text(&user["username"])]
        .into_iter()
        .chain(groups)
        .collect::<Vec<_>>()
        .join(" ")
}

/// Gives `user` one rule, in a namespace or else everywhere, and waits until it holds. Returns the
/// path of the binding.
fn grant(member: &Member, user: &str, namespace: Option<&str>, rule: Value) -> String {
    const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
    let (api, name) = (member.api(), unique("grant"));
    api.post(
        &format!("{RBAC}/clusterroles"),
        &json!({"metadata": {"name": name}, "rules": [rule]}),
    )
    .ok();
    let bindings = namespace.map_or(format!("{RBAC}/clusterrolebindings"), |namespace| {
        format!("{RBAC}/namespaces/{namespace}/rolebindings")
    });
    let role =
        json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name});
    api.post(&bindings, &json!({"metadata": {"name": name}, "roleRef": role, "subjects": [{"kind": "User", "name": user}]})).ok();
    let attributes = json!({
        "namespace": namespace, "verb": rule["verbs"][0], "group": rule["apiGroups"][0],
        "resource": rule["resources"][0], "name": rule["resourceNames"][0],
    });
    let mut spec = json!({"user": user, "resourceAttributes": attributes});
    if let Some(path) = rule["nonResourceURLs"].get(0) {
        spec = json!({"user": user, "nonResourceAttributes": {"verb": "get", "path": path}});
    }
    let review = json!({"spec": spec});
    eventually("the grant holds", || {
        api.post(
            "/apis/authorization.k8s.io/v1/subjectaccessreviews",
            &review,
        )
        .ok()["status"]["allowed"]
            == true
    });
    format!("{bindings}/{name}")
}

fn on_config_maps(verbs: &[&str]) -> Value {
    json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs})
}

fn config_maps(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/configmaps")
}

fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}
