//! Members that are described by Secrets, in Cluster API's or Argo CD's form.
//!
//! Whoever can write such a Secret must not thereby run programs as the proxy, or have it send its
//! own files to their server. So plugins and paths are refused unless the config allows them.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::ConfigError;
use super::kubeconfig::{Access, Kubeconfigs};
use super::member::{Defaults, MemberConfig};
use super::names;
use super::origin::Origin;
use super::timeouts::TimeoutKeys;
use crate::api::selector::LabelSelector;
use crate::api::{object, yaml};
use crate::member::EndpointError;
use crate::member::kubeconfig::Kubeconfig;

const CLUSTER_API_LABEL: &str = "cluster.x-k8s.io/cluster-name";

/// Secrets that each describe one member. Their labels become the member's.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct SecretsEntry {
    /// The kubeconfig context of the cluster that holds them. It need not be a member.
    context: String,
    namespace: String,
    format: SecretFormat,
    /// A label selector that narrows them.
    selector: Option<String>,
    /// Let a Secret run an exec plugin, as kubemeld.
    #[serde(default)]
    allow_exec: bool,
    /// Let a Secret name files of kubemeld's machine.
    #[serde(default)]
    allow_files: bool,
    /// For the members that these Secrets describe.
    #[serde(default)]
    timeouts: TimeoutKeys,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
enum SecretFormat {
    /// Named CLUSTER-kubeconfig, labelled cluster.x-k8s.io/cluster-name, with a kubeconfig as `value`.
    #[serde(rename = "clusterAPI")]
    ClusterApi,
    /// Labelled argocd.argoproj.io/secret-type=cluster, with `name`, `server` and `config`.
    #[serde(rename = "argoCD")]
    ArgoCd,
}

#[derive(Clone, Debug)]
pub(crate) struct SecretSource {
    /// The cluster that holds the Secrets.
    pub(crate) host: MemberConfig,
    entry: SecretsEntry,
    defaults: Defaults,
}

pub(super) fn sources(
    entries: &[SecretsEntry],
    origin: &Origin,
    kubeconfigs: &Kubeconfigs,
    defaults: &Defaults,
    problems: &mut ConfigError,
) -> Vec<SecretSource> {
    let source = |(index, entry): (usize, &SecretsEntry)| {
        let key = origin.key(&format!("memberSecrets[{index}]"));
        let host = MemberConfig::host(&key, &entry.context, kubeconfigs, defaults, problems);
        if let Some(Err(error)) = entry.selector.as_deref().map(LabelSelector::parse) {
            problems.add(format!("{key}.selector: {error}"));
        }
        SecretSource {
            host,
            entry: entry.clone(),
            defaults: Defaults {
                policy: defaults.policy.clone(),
                timeouts: entry.timeouts.resolve(
                    &format!("{key}.timeouts"),
                    defaults.timeouts,
                    problems,
                ),
            },
        }
    };
    entries.iter().enumerate().map(source).collect()
}

impl SecretSource {
    pub(crate) fn namespace(&self) -> &str {
        &self.entry.namespace
    }

    pub(crate) fn selector(&self) -> String {
        let convention = match self.entry.format {
            SecretFormat::ClusterApi => CLUSTER_API_LABEL,
            SecretFormat::ArgoCd => "argocd.argoproj.io/secret-type=cluster",
        };
        match self
            .entry
            .selector
            .as_deref()
            .filter(|own| !own.trim().is_empty())
        {
            Some(own) => format!("{convention},{own}"),
            None => convention.to_owned(),
        }
    }

    /// `None` for a Secret that describes no cluster: Cluster API labels its CAs alike. One that
    /// cannot work gives a member that is down.
    pub(crate) fn member(&self, secret: &Value, taken: &[&str]) -> Option<MemberConfig> {
        let (cluster, access) = match self.entry.format {
            SecretFormat::ClusterApi => {
                let cluster = object::label(secret, CLUSTER_API_LABEL)?;
                let is_kubeconfig =
                    object::name(secret).strip_suffix("-kubeconfig") == Some(cluster);
                let access = is_kubeconfig.then(|| from_kubeconfig(secret))?;
                (cluster.to_owned(), access.and_then(|it| self.permitted(it)))
            }
            SecretFormat::ArgoCd => (
                data(secret, "name").unwrap_or_else(|_| object::name(secret).to_owned()),
                from_argo(secret).and_then(|access| match is_in_cluster(&access) {
                    // Nothing of the Secret is kept, so it cannot send this credential elsewhere.
                    true => self.host.access.clone(),
                    false => self.permitted(access),
                }),
            ),
        };
        let name = names::for_contexts(&[&cluster], taken).pop()?;
        let origin = format!("secret/{}", object::name(secret));
        let mut member = MemberConfig::new(&name, &origin, access, &self.defaults);
        member.labels = BTreeMap::deserialize(&secret["metadata"]["labels"]).unwrap_or_default();
        Some(member)
    }

    fn permitted(&self, access: Access) -> Result<Access, EndpointError> {
        if access.user.exec.is_some() && !self.entry.allow_exec {
            return Err(EndpointError::new(
                "exec",
                "a Secret may not run a program unless memberSecrets has allowExec",
            ));
        }
        let paths = [
            (
                "certificate-authority",
                &access.cluster.certificate_authority,
            ),
            ("client-certificate", &access.user.client_certificate),
            ("client-key", &access.user.client_key),
            ("tokenFile", &access.user.token_file),
        ];
        let named = paths
            .into_iter()
            .find_map(|(field, path)| path.as_ref().filter(|path| !path.is_empty()).map(|_| field));
        match named {
            Some(field) if !self.entry.allow_files => Err(EndpointError::new(
                field,
                "a Secret may not name a file unless memberSecrets has allowFiles",
            )),
            _ => Ok(access),
        }
    }
}

fn data(secret: &Value, key: &'static str) -> Result<String, EndpointError> {
    let decoded = secret["data"][key]
        .as_str()
        .and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    let text = decoded
        .and_then(|bytes| String::from_utf8(bytes).ok())
        .filter(|text| !text.is_empty());
    text.ok_or_else(|| EndpointError::new(key, "the Secret lacks this key"))
}

/// Reads Cluster API's form. The parser's message is dropped, since it could quote the Secret.
fn from_kubeconfig(secret: &Value) -> Result<Access, EndpointError> {
    let kubeconfig: Kubeconfig = yaml::from_bytes(data(secret, "value")?.as_bytes())
        .map_err(|_| EndpointError::new("value", "it is not a kubeconfig"))?;
    let kubeconfigs = Kubeconfigs::of(kubeconfig);
    let context = kubeconfigs
        .current_context()
        .or(kubeconfigs.context_names().first().copied());
    kubeconfigs.access(context.unwrap_or_default())
}

fn is_in_cluster_server(server: &str) -> bool {
    server.trim().trim_end_matches('/') == "https://kubernetes.default.svc"
}

/// Whether this is how Argo CD describes the cluster that it runs in, which is the one that holds
/// its Secrets: by the address that pods use, with no credential.
fn is_in_cluster(Access { cluster, user }: &Access) -> bool {
    let fields = json!(user);
    let mut fields = fields.as_object().into_iter().flat_map(|it| it.values());
    cluster.server.as_deref().is_some_and(is_in_cluster_server)
        && fields.all(|field| field.is_null() || field == "")
}

fn from_argo(secret: &Value) -> Result<Access, EndpointError> {
    let malformed = |_| EndpointError::new("config", "it is not an Argo CD cluster config");
    let config: Value = match data(secret, "config") {
        Ok(config) => serde_json::from_str(&config).map_err(malformed)?,
        Err(_) if data(secret, "server").is_ok_and(|server| is_in_cluster_server(&server)) => {
            json!({})
        }
        Err(missing) => return Err(missing),
    };
    if !config["awsAuthConfig"].is_null() {
        return Err(EndpointError::new(
            "awsAuthConfig",
            "it is Argo CD's own; use execProviderConfig",
        ));
    }
    let tls = &config["tlsClientConfig"];
    let cluster = json!({
        "server": data(secret, "server")?.trim(),
        "proxy-url": config["proxyUrl"],
        "insecure-skip-tls-verify": tls["insecure"],
        "tls-server-name": tls["serverName"],
        "certificate-authority-data": tls["caData"],
    });
    let exec = config["execProviderConfig"]
        .as_object()
        .cloned()
        .map(|mut exec| {
            let variables = exec
                .get("env")
                .and_then(Value::as_object)
                .into_iter()
                .flatten();
            let env: Value = variables
                .map(|(name, value)| json!({"name": name, "value": value}))
                .collect();
            exec.insert("env".to_owned(), env);
            exec
        });
    let user = json!({
        "token": config["bearerToken"],
        "username": config["username"],
        "password": config["password"],
        "client-certificate-data": tls["certData"],
        "client-key-data": tls["keyData"],
        "exec": exec,
    });
    Ok(Access {
        cluster: serde_json::from_value(cluster).map_err(malformed)?,
        user: serde_json::from_value(user).map_err(malformed)?,
    })
}
