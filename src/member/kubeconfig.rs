//! The parts of a kubeconfig file that kubemeld reads. Any other key is ignored, as kubectl does.

use std::collections::HashMap;

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct Kubeconfig {
    pub(crate) kind: Option<String>,
    #[serde(deserialize_with = "list")]
    pub(crate) clusters: Vec<NamedCluster>,
    #[serde(rename = "users", deserialize_with = "list")]
    pub(crate) auth_infos: Vec<NamedAuthInfo>,
    #[serde(deserialize_with = "list")]
    pub(crate) contexts: Vec<NamedContext>,
    pub(crate) current_context: Option<String>,
}

/// kubectl writes `null` for a list that is empty.
fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Vec<T>, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct NamedCluster {
    pub(crate) name: String,
    pub(crate) cluster: Option<Cluster>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Cluster {
    pub(crate) server: Option<String>,
    pub(crate) tls_server_name: Option<String>,
    pub(crate) insecure_skip_tls_verify: Option<bool>,
    pub(crate) certificate_authority: Option<String>,
    pub(crate) certificate_authority_data: Option<String>,
    pub(crate) proxy_url: Option<String>,
    pub(crate) extensions: Option<Vec<NamedExtension>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct NamedExtension {
    pub(crate) name: String,
    pub(crate) extension: Value,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct NamedAuthInfo {
    pub(crate) name: String,
    #[serde(rename = "user")]
    pub(crate) auth_info: Option<AuthInfo>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct AuthInfo {
    #[serde(serialize_with = "exposed")]
    pub(crate) token: Option<SecretString>,
    #[serde(rename = "tokenFile")]
    pub(crate) token_file: Option<String>,
    pub(crate) client_certificate: Option<String>,
    pub(crate) client_certificate_data: Option<String>,
    pub(crate) client_key: Option<String>,
    #[serde(serialize_with = "exposed")]
    pub(crate) client_key_data: Option<SecretString>,
    pub(crate) username: Option<String>,
    #[serde(serialize_with = "exposed")]
    pub(crate) password: Option<SecretString>,
    pub(crate) exec: Option<ExecConfig>,
    pub(crate) auth_provider: Option<AuthProvider>,
    #[serde(rename = "as")]
    pub(crate) impersonate: Option<String>,
    #[serde(rename = "as-uid")]
    pub(crate) impersonate_uid: Option<String>,
    #[serde(rename = "as-groups")]
    pub(crate) impersonate_groups: Option<Vec<String>>,
    #[serde(rename = "as-user-extra")]
    pub(crate) impersonate_user_extra: Option<HashMap<String, Vec<String>>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct AuthProvider {
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) config: HashMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ExecConfig {
    pub(crate) api_version: Option<String>,
    pub(crate) command: Option<String>,
    pub(crate) args: Option<Vec<String>>,
    pub(crate) env: Option<Vec<HashMap<String, String>>>,
    pub(crate) install_hint: Option<String>,
    pub(crate) interactive_mode: Option<ExecInteractiveMode>,
    #[serde(default)]
    pub(crate) provide_cluster_info: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ExecInteractiveMode {
    Never,
    IfAvailable,
    Always,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct NamedContext {
    pub(crate) name: String,
    pub(crate) context: Option<Context>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Context {
    pub(crate) cluster: String,
    pub(crate) user: Option<String>,
    pub(crate) namespace: Option<String>,
}

/// A user is serialized only to tell whether it has changed, which a new secret has to show.
fn exposed<S: Serializer>(secret: &Option<SecretString>, output: S) -> Result<S::Ok, S::Error> {
    secret
        .as_ref()
        .map(ExposeSecret::expose_secret)
        .serialize(output)
}
