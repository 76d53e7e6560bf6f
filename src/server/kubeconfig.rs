//! The kubeconfig that points at the proxy, with a context for each scope.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::error::ServerError;
use super::state::{State, write_private};
use super::topology::Topology;
use crate::config::{self, Config, FLEET_CONTEXT, MemberConfig, read_small};

const USER: &str = "kubemeld";

/// The file that the proxy writes.
pub(super) struct Published {
    pub(super) path: PathBuf,
    server: String,
    written: String,
}

impl Published {
    /// Refuses to replace a file that holds someone's credentials.
    pub(super) fn prepare(
        config: &Config,
        state: &State,
        mut address: SocketAddr,
    ) -> Result<Self, ServerError> {
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let path = config
            .write_kubeconfig
            .clone()
            .unwrap_or_else(|| state.path("kubeconfig"));
        check_replaceable(&path, &config.kubeconfigs).map_err(|problem| failure(&path, problem))?;
        Ok(Self {
            path,
            server: format!("https://{address}"),
            written: String::new(),
        })
    }

    /// Writes only what differs from the last time, so that the user's current context stays.
    pub(super) fn update(&mut self, state: &State, topology: &Topology) -> Result<(), ServerError> {
        let config = &topology.config;
        let user = login(config).unwrap_or_else(|| json!({"token": state.token()}));
        let members = topology
            .roster
            .distinct()
            .into_iter()
            .map(|member| &member.config);
        let authority = authority(config, || Ok(state.authority().to_owned()))?;
        let text = render(&self.server, authority.as_deref(), &user, config, members);
        if text != self.written {
            write_private(&self.path, text.as_bytes())
                .map_err(|error| failure(&self.path, error.to_string()))?;
            self.written = text;
        }
        Ok(())
    }
}

/// The `user` of someone who calls a shared proxy, without any secret. `None` if it is not shared.
pub(crate) fn login(config: &Config) -> Option<Value> {
    let Some(oidc) = config.authentication.as_ref()?.oidc.first() else {
        return Some(json!({}));
    };
    let client = oidc
        .audiences
        .first()
        .map(String::as_str)
        .unwrap_or_default();
    Some(json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": "kubectl",
        "args": ["oidc-login", "get-token", format!("--oidc-issuer-url={}", oidc.issuer), format!("--oidc-client-id={client}")],
        "installHint": "This needs kubectl and its plugin oidc-login.",
    }}))
}

/// What clients have to trust, as PEM; `None` for the system's roots. `own` gives the proxy's own CA.
pub(crate) fn authority(
    config: &Config,
    own: impl FnOnce() -> Result<String, ServerError>,
) -> Result<Option<Vec<u8>>, ServerError> {
    let Some(tls) = &config.tls else {
        return Ok(Some(own()?.into_bytes()));
    };
    let read = |path: &PathBuf| {
        read_small(path).map_err(|problem| ServerError::file("tls.caFile", path, problem))
    };
    tls.ca_file.as_ref().map(read).transpose()
}

/// JSON is YAML too, and leaves no doubt whether a member named `no` or `1.17` is a string.
pub(crate) fn render<'a>(
    server: &str,
    authority: Option<&[u8]>,
    user: &Value,
    config: &Config,
    members: impl Iterator<Item = &'a MemberConfig>,
) -> String {
    let root = (FLEET_CONTEXT.to_owned(), String::new(), None);
    let members = members.map(|member| {
        (
            member.name.clone(),
            format!("/clusters/{}", member.name),
            member.namespace.clone(),
        )
    });
    let fleets = config.fleets.iter().map(|fleet| {
        (
            fleet.path.trim_start_matches('/').to_owned(),
            fleet.path.clone(),
            None,
        )
    });
    let (mut clusters, mut contexts) = (Vec::new(), Vec::new());
    for (name, prefix, namespace) in [root].into_iter().chain(members).chain(fleets) {
        // Prefixed, so that merging with the members' own kubeconfig never mixes the two.
        let cluster_name = format!("{}{name}", config::PROXY_CLUSTER_PREFIX);
        let mut cluster = json!({"server": format!("{}{prefix}", server.trim_end_matches('/'))});
        if let Some(authority) = authority {
            cluster["certificate-authority-data"] = BASE64_STANDARD.encode(authority).into();
        }
        let mut context = json!({"cluster": cluster_name, "user": USER});
        if let Some(namespace) = namespace {
            context["namespace"] = namespace.into();
        }
        clusters.push(json!({"name": cluster_name, "cluster": cluster}));
        contexts.push(json!({"name": name, "context": context}));
    }
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": FLEET_CONTEXT,
        "clusters": clusters,
        "contexts": contexts,
        "users": [{"name": USER, "user": user}],
    });
    format!("{kubeconfig:#}\n")
}

fn check_replaceable(path: &Path, inputs: &[PathBuf]) -> Result<(), String> {
    let Ok(real) = fs::canonicalize(path) else {
        return Ok(());
    };
    if inputs
        .iter()
        .any(|input| fs::canonicalize(input).is_ok_and(|input| input == real))
    {
        return Err("the members are read from it (is KUBECONFIG still set to it?)".to_owned());
    }
    if !real.is_file() {
        return Err("it is not a regular file".to_owned());
    }
    let users = config::read_kubeconfig(path)
        .map(|existing| existing.auth_infos)
        .unwrap_or_default();
    match users.iter().find(|user| user.name != USER) {
        Some(user) => Err(format!("it would lose the user {:?}", user.name)),
        None => Ok(()),
    }
}

fn failure(path: &Path, problem: String) -> ServerError {
    ServerError::Kubeconfig {
        path: path.to_owned(),
        problem,
    }
}
