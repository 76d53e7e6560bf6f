//! The way to one API endpoint as one user: a kubeconfig context, and a client for it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::{Certificate, Method, RequestBuilder};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::runtime::{PATIENCE, block_on};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Access {
    /// The context's name.
    pub name: String,
    pub url: String,
    /// The authority of the server's certificate, in PEM.
    pub ca: String,
    pub token: String,
}

impl Access {
    /// Reads a context that has `certificate-authority-data` and a `token`.
    pub fn from_kubeconfig(path: &Path, context: &str) -> Result<Self> {
        let config: Value = serde_saphyr::from_str(&fs::read_to_string(path)?)?;
        let field = |kind: &str, name: &str, key: &str| {
            let mut entries = config[format!("{kind}s")].as_array().into_iter().flatten();
            entries
                .find(|entry| entry["name"] == name)
                .and_then(|entry| entry[kind][key].as_str())
                .with_context(|| format!("{} has no {kind} {name} with {key}", path.display()))
        };
        let cluster = field("context", context, "cluster")?;
        let ca =
            BASE64_STANDARD.decode(field("cluster", cluster, "certificate-authority-data")?)?;
        Ok(Self {
            name: context.to_owned(),
            url: field("cluster", cluster, "server")?.to_owned(),
            ca: String::from_utf8(ca)?,
            token: field("user", field("context", context, "user")?, "token")?.to_owned(),
        })
    }

    /// The same under another context name.
    pub fn named(&self, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..self.clone()
        }
    }

    /// The same at another address, such as a relay's.
    pub fn at(&self, url: &str) -> Self {
        Self {
            url: url.to_owned(),
            ..self.clone()
        }
    }

    /// With a connection per watch, no limit on streams makes one request wait for another.
    pub fn client(&self) -> Result<Client> {
        self.client_from(reqwest::Client::builder().http1_only())
    }

    /// Over one HTTP/2 connection, as Go's clients.
    pub fn multiplexing_client(&self) -> Result<Client> {
        self.client_from(reqwest::Client::builder())
    }

    fn client_from(&self, builder: reqwest::ClientBuilder) -> Result<Client> {
        let http = builder
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .tls_certs_only([Certificate::from_pem(self.ca.as_bytes())?])
            .build()?;
        Ok(Client {
            access: self.clone(),
            http,
        })
    }
}

impl AsRef<Access> for Access {
    fn as_ref(&self) -> &Access {
        self
    }
}

/// Writes a kubeconfig with these contexts, of which the first is current.
pub fn write_kubeconfig(path: &Path, contexts: &[impl AsRef<Access>]) -> Result<()> {
    let entries = |kind: &str, entry: fn(&Access) -> Value| -> Vec<Value> {
        let contexts = contexts.iter().map(AsRef::as_ref);
        contexts
            .map(|access| json!({"name": access.name, kind: entry(access)}))
            .collect()
    };
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": contexts.first().map(|first| &first.as_ref().name),
        "clusters": entries("cluster", |access| json!({
            "server": access.url,
            "certificate-authority-data": BASE64_STANDARD.encode(&access.ca),
        })),
        "users": entries("user", |access| json!({"token": access.token})),
        "contexts": entries("context", |access| json!({"cluster": access.name, "user": access.name})),
    });
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    serde_json::to_writer_pretty(&mut file, &config)?;
    file.persist(path)
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(())
}

#[derive(Clone, Debug)]
pub struct Client {
    access: Access,
    http: reqwest::Client,
}

impl Client {
    pub fn access(&self) -> &Access {
        &self.access
    }

    /// An authenticated request, unless the token is empty. Send it under [`block_on`].
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let url = format!("{}{path}", self.access.url.trim_end_matches('/'));
        let request = self.http.request(method, url);
        match self.access.token.as_str() {
            "" => request,
            token => request.bearer_auth(token),
        }
    }

    /// The body of a successful GET.
    pub fn text(&self, path: &str) -> Result<String> {
        block_on(self.success(self.request(Method::GET, path)))
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_str(
            &self.success(self.request(Method::GET, path)).await?,
        )?)
    }

    pub async fn send(&self, method: Method, path: &str, body: &Value) -> Result<()> {
        self.success(self.request(method, path).json(body))
            .await
            .map(drop)
    }

    async fn success(&self, request: RequestBuilder) -> Result<String> {
        let response = request.timeout(PATIENCE).send().await?;
        let (status, path) = (response.status(), response.url().path().to_owned());
        let body = response.text().await?;
        ensure!(
            status.is_success(),
            "{} answered {status} for {path}: {body}",
            self.access.name
        );
        Ok(body)
    }
}
