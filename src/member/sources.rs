//! Where a member's credential comes from.
//!
//! The order is kubectl's: a token file, a token, a password, then an exec plugin, which is not
//! run when the user has a credential of another kind.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderValue;
use secrecy::{ExposeSecret, SecretString};

use super::credential::{Credential, bearer, sensitive};
use super::exec::Plugin;
use super::fields::{EndpointError, Pem, given, read_text};
use super::kubeconfig::{AuthInfo, Cluster};
use super::tls::{self, KeyPairError};

/// How often files are read again, as in client-go.
const REREAD_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Sources {
    authorization: Option<HeaderValue>,
    token_file: Option<PathBuf>,
    key_pair: Option<(Pem, Pem)>,
    plugin: Option<Plugin>,
}

impl fmt::Debug for Sources {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Sources")
    }
}

impl Sources {
    pub(super) fn new(cluster: &Cluster, user: &AuthInfo) -> Result<Self, EndpointError> {
        let mut sources = Self {
            authorization: fixed_authorization(user)?,
            token_file: given(&user.token_file).map(PathBuf::from),
            key_pair: key_pair(user)?,
            plugin: None,
        };
        let stored = sources.read_stored()?;
        if stored.authorization.is_none() && stored.certificate.is_none() {
            sources.plugin = user
                .exec
                .as_ref()
                .map(|exec| Plugin::new(exec, cluster))
                .transpose()?;
        }
        Ok(sources)
    }

    pub(super) fn has_plugin(&self) -> bool {
        self.plugin.is_some()
    }

    pub(super) async fn fetch(&self) -> Result<Credential, EndpointError> {
        match &self.plugin {
            Some(plugin) => plugin.run().await,
            None => self.read_stored(),
        }
    }

    fn read_stored(&self) -> Result<Credential, EndpointError> {
        let from_file = |path: &PathBuf| bearer("tokenFile", &read_text("tokenFile", path)?);
        let authorization = match self.token_file.as_ref().map(from_file) {
            Some(Err(error)) if self.authorization.is_none() => return Err(error),
            Some(Ok(token)) => Some(token),
            _ => self.authorization.clone(),
        };
        let certificate = self.key_pair.as_ref().map(|(chain, key)| {
            tls::signing_key(&chain.read()?, &key.read()?).map_err(|error| match error {
                KeyPairError::Certificate(problem) => EndpointError::new(chain.field, problem),
                KeyPairError::Key(problem) => EndpointError::new(key.field, problem),
            })
        });
        Ok(Credential {
            authorization,
            certificate: certificate.transpose()?.map(Arc::new),
            renew_at: Some(SystemTime::now() + REREAD_INTERVAL),
        })
    }
}

fn secret(field: &Option<SecretString>) -> Option<&str> {
    field
        .as_ref()
        .map(ExposeSecret::expose_secret)
        .filter(|text| !text.is_empty())
}

fn fixed_authorization(user: &AuthInfo) -> Result<Option<HeaderValue>, EndpointError> {
    if let Some(token) = secret(&user.token) {
        return bearer("token", token).map(Some);
    }
    if let Some(name) = given(&user.username) {
        let pair = format!("{name}:{}", secret(&user.password).unwrap_or_default());
        return sensitive(
            "username",
            &format!("Basic {}", BASE64_STANDARD.encode(pair)),
        )
        .map(Some);
    }
    let Some(provider) = &user.auth_provider else {
        return Ok(None);
    };
    match provider.config.get("id-token") {
        Some(token) if provider.name == "oidc" => bearer("auth-provider", token).map(Some),
        _ => Err(EndpointError::new(
            "auth-provider",
            format!(
                "{:?} gives no token here; use its exec plugin instead",
                provider.name
            ),
        )),
    }
}

fn key_pair(user: &AuthInfo) -> Result<Option<(Pem, Pem)>, EndpointError> {
    let chain = Pem::new(
        (
            "client-certificate-data",
            given(&user.client_certificate_data),
        ),
        ("client-certificate", given(&user.client_certificate)),
    )?;
    let key = Pem::new(
        ("client-key-data", secret(&user.client_key_data)),
        ("client-key", given(&user.client_key)),
    )?;
    match (chain, key) {
        (Some(_), None) => Err(EndpointError::new(
            "client-key",
            "a client certificate needs it",
        )),
        (chain, key) => Ok(chain.zip(key)),
    }
}
