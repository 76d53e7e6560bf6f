//! Runs a kubeconfig's exec plugin, which prints an `ExecCredential`.
//!
//! Its output is a credential and is never quoted. Its stderr is the user's, as in kubectl:
//! plugins print login instructions there.

use std::collections::HashMap;
use std::io::{ErrorKind, IsTerminal};
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::credential::{Credential, bearer};
use super::fields::{EndpointError, authority_of, given};
use super::kubeconfig::{Cluster, ExecConfig, ExecInteractiveMode};
use super::tls::{self, KeyPairError};
use crate::api::{text, yaml};

/// Long enough to log in through a browser.
const RUN_TIMEOUT: Duration = Duration::from_secs(180);
const MAX_OUTPUT: u64 = 1 << 20;
const VERSIONS: [&str; 3] = [
    "client.authentication.k8s.io/v1",
    "client.authentication.k8s.io/v1beta1",
    "client.authentication.k8s.io/v1alpha1",
];

pub(super) struct Plugin {
    command: String,
    args: Vec<String>,
    env: Vec<(String, String)>,
    /// Several plugins run at once, so only one that insists gets the terminal's input.
    interactive: bool,
    install_hint: String,
}

#[derive(Deserialize)]
struct Output {
    status: Issued,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Issued {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<jiff::Timestamp>,
}

impl Plugin {
    pub(super) fn new(exec: &ExecConfig, cluster: &Cluster) -> Result<Self, EndpointError> {
        let command = given(&exec.command)
            .ok_or_else(|| EndpointError::new("exec.command", "it is missing"))?;
        let version = given(&exec.api_version).filter(|version| VERSIONS.contains(version));
        let version = version.ok_or_else(|| {
            EndpointError::new(
                "exec.apiVersion",
                format!("it must be one of {}", VERSIONS.join(", ")),
            )
        })?;
        let interactive = exec.interactive_mode == Some(ExecInteractiveMode::Always);
        if interactive && !std::io::stdin().is_terminal() {
            return Err(EndpointError::new(
                "exec.interactiveMode",
                "Always needs a terminal",
            ));
        }
        let mut spec = json!({"interactive": interactive});
        if exec.provide_cluster_info {
            spec["cluster"] = cluster_info(cluster)?;
        }
        let info = json!({"kind": "ExecCredential", "apiVersion": version, "spec": spec});
        let variable = |entry: &HashMap<String, String>| {
            Some((
                entry.get("name")?.clone(),
                entry.get("value").cloned().unwrap_or_default(),
            ))
        };
        let env = exec.env.iter().flatten().filter_map(variable);
        Ok(Self {
            command: command.to_owned(),
            args: exec.args.clone().unwrap_or_default(),
            env: env
                .chain([("KUBERNETES_EXEC_INFO".to_owned(), info.to_string())])
                .collect(),
            interactive,
            install_hint: text::excerpt(given(&exec.install_hint).unwrap_or("install it")),
        })
    }

    pub(super) async fn run(&self) -> Result<Credential, EndpointError> {
        let output = tokio::time::timeout(RUN_TIMEOUT, self.output())
            .await
            .unwrap_or_else(|_| {
                Err(format!(
                    "did not finish in {} seconds",
                    RUN_TIMEOUT.as_secs()
                ))
            });
        output
            .and_then(|output| credential(&output))
            .map_err(|problem| EndpointError::new("exec", format!("{:?} {problem}", self.command)))
    }

    async fn output(&self) -> Result<Vec<u8>, String> {
        let mut child = Command::new(&self.command)
            .args(&self.args)
            .envs(self.env.iter().cloned())
            .stdin(if self.interactive {
                Stdio::inherit()
            } else {
                Stdio::null()
            })
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| match error.kind() {
                ErrorKind::NotFound => format!("was not found: {}", self.install_hint),
                _ => format!("cannot be run: {error}"),
            })?;
        let failed = |error: std::io::Error| format!("failed: {error}");
        let mut output = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            stdout
                .take(MAX_OUTPUT)
                .read_to_end(&mut output)
                .await
                .map_err(failed)?;
        }
        match child.wait().await.map_err(failed)? {
            status if status.success() => Ok(output),
            status => Err(format!("failed with {status}")),
        }
    }
}

fn credential(output: &[u8]) -> Result<Credential, String> {
    let Output { status } = yaml::from_bytes(output).map_err(|_| "printed no ExecCredential")?;
    let token = given(&status.token).map(|token| bearer("token", token));
    let key_pair = given(&status.client_certificate_data).zip(given(&status.client_key_data));
    let certificate = key_pair.map(|(chain, key)| {
        tls::signing_key(chain.as_bytes(), key.as_bytes()).map_err(|error| match error {
            KeyPairError::Certificate(problem) => format!("printed a bad certificate: {problem}"),
            KeyPairError::Key(problem) => format!("printed a bad key: {problem}"),
        })
    });
    if token.is_none() && certificate.is_none() {
        return Err("printed neither a token nor a certificate and key".to_owned());
    }
    Ok(Credential {
        authorization: token
            .transpose()
            .map_err(|error| format!("printed a bad {error}"))?,
        certificate: certificate.transpose()?.map(Arc::new),
        renew_at: status.expiration_timestamp.map(SystemTime::from),
    })
}

fn cluster_info(cluster: &Cluster) -> Result<Value, EndpointError> {
    let authority = authority_of(cluster)?.map(|pem| pem.read()).transpose()?;
    let mut extensions = cluster.extensions.iter().flatten();
    let config = extensions.find(|named| named.name == "client.authentication.k8s.io/exec");
    let mut info = json!({
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": authority.map(|pem| BASE64_STANDARD.encode(pem)),
        "proxy-url": cluster.proxy_url,
        "config": config.map(|named| &named.extension),
    });
    if let Some(fields) = info.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    Ok(info)
}
