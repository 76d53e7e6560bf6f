//! A blocking client for a member or for a scope of the proxy.

use std::time::Duration;

use xtask::lab::Client;

use super::{Access, Cli, DEADLINE, Release, Reply, Value, Watch, json, lab, unique};

pub(crate) const MERGE: &str = "application/merge-patch+json";
pub(crate) const STRATEGIC: &str = "application/strategic-merge-patch+json";
pub(crate) const JSON_PATCH: &str = "application/json-patch+json";
pub(crate) const APPLY: &str = "application/apply-patch+yaml";
pub(crate) const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";

/// Paths are relative to the scope and may carry a query.
#[derive(Clone, Debug)]
pub(crate) struct Api {
    client: Client,
}

impl Api {
    pub(crate) fn new(access: &Access) -> Self {
        Self {
            client: access.client().unwrap(),
        }
    }

    pub(crate) fn access(&self) -> &Access {
        self.client.access()
    }

    /// The same endpoint with another token, or with none if it is empty.
    pub(crate) fn with_token(&self, token: &str) -> Self {
        Self::new(&Access {
            token: token.to_owned(),
            ..self.access().clone()
        })
    }

    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Reply {
        self.request("GET", path).send()
    }

    #[track_caller]
    pub(crate) fn post(&self, path: &str, object: &Value) -> Reply {
        self.request("POST", path).json(object).send()
    }

    #[track_caller]
    pub(crate) fn put(&self, path: &str, object: &Value) -> Reply {
        self.request("PUT", path).json(object).send()
    }

    /// `kind` is [`MERGE`], [`STRATEGIC`], [`JSON_PATCH`] or [`APPLY`].
    #[track_caller]
    pub(crate) fn patch(&self, path: &str, kind: &str, patch: &Value) -> Reply {
        self.request("PATCH", path)
            .body(kind, patch.to_string())
            .send()
    }

    #[track_caller]
    pub(crate) fn delete(&self, path: &str) -> Reply {
        self.request("DELETE", path).send()
    }

    /// Opens a watch, adding `watch=true` to the query.
    #[track_caller]
    pub(crate) fn watch(&self, path: &str) -> Watch {
        let separator = if path.contains('?') { '&' } else { '?' };
        self.request("GET", &format!("{path}{separator}watch=true"))
            .stream()
    }

    /// Any other request.
    pub(crate) fn request(&self, method: &str, path: &str) -> Request<'_> {
        Request {
            api: self,
            method: method.to_owned(),
            path: path.to_owned(),
            headers: Vec::new(),
            body: None,
        }
    }

    /// Creates a namespace with a unique name through this endpoint.
    #[track_caller]
    pub(crate) fn namespace(&self, stem: &str) -> String {
        let name = unique(stem);
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        self.post("/api/v1/namespaces", &namespace).ok();
        name
    }

    /// Deletes `path` when the result is dropped. Shared members get slower with every CRD left on them.
    pub(crate) fn delete_on_drop(&self, path: &str) -> Cleanup {
        Cleanup {
            api: self.clone(),
            path: path.to_owned(),
        }
    }

    pub(crate) fn kubectl(&self, release: Release) -> Cli {
        Cli::new(lab::Tool::Kubectl(release).path().unwrap()).reaching(self.access())
    }

    /// `major` is 3 or 4.
    pub(crate) fn helm(&self, major: u8) -> Cli {
        let tool = match major {
            3 => lab::Tool::Helm3,
            4 => lab::Tool::Helm4,
            _ => panic!("the lab has no Helm {major}"),
        };
        Cli::new(tool.path().unwrap()).reaching(self.access())
    }
}

#[must_use]
#[derive(Clone)]
pub(crate) struct Request<'a> {
    api: &'a Api,
    method: String,
    path: String,
    headers: Vec<(String, String)>,
    body: Option<Vec<u8>>,
}

impl Request<'_> {
    pub(crate) fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub(crate) fn accept(self, media_type: &str) -> Self {
        self.header("accept", media_type)
    }

    /// An empty `content_type` sends no such header.
    pub(crate) fn body(mut self, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        self.body = Some(body.into());
        if content_type.is_empty() {
            self
        } else {
            self.header("content-type", content_type)
        }
    }

    pub(crate) fn json(self, body: &Value) -> Self {
        self.body("application/json", body.to_string())
    }

    #[track_caller]
    pub(crate) fn send(self) -> Reply {
        self.try_send().unwrap()
    }

    /// For where the connection itself may fail.
    pub(crate) fn try_send(self) -> Result<Reply, String> {
        let (mut reply, mut body) = self.open()?;
        while let Some(chunk) = body.chunk(DEADLINE)? {
            reply.body.extend(chunk);
        }
        Ok(reply)
    }

    /// Expects 200, and gives the body line by line as it comes.
    #[track_caller]
    pub(crate) fn stream(self) -> Watch {
        let (mut reply, mut body) = self.open().unwrap();
        if reply.code != 200 {
            reply.body = body.chunk(DEADLINE).unwrap().unwrap_or_default();
            panic!("expected a stream: {reply:?}");
        }
        Watch::new(reply, body)
    }

    fn open(self) -> Result<(Reply, Body), String> {
        let asked = format!(
            "{} {} at {}",
            self.method,
            self.path,
            self.api.access().name
        );
        let mut request = self
            .api
            .client
            .request(self.method.parse().unwrap(), &self.path);
        for (name, value) in self.headers {
            request = request.header(name, value);
        }
        if let Some(body) = self.body {
            request = request.body(body);
        }
        let response = within(DEADLINE, &asked, async { request.send().await })?;
        let reply = Reply {
            asked: asked.clone(),
            code: response.status().as_u16(),
            headers: response.headers().clone(),
            body: Vec::new(),
        };
        Ok((reply, Body { asked, response }))
    }
}

/// The part of a response that has not been read yet.
pub(super) struct Body {
    asked: String,
    response: lab::Response,
}

impl Body {
    pub(super) fn chunk(&mut self, deadline: Duration) -> Result<Option<Vec<u8>>, String> {
        Ok(within(deadline, &self.asked, self.response.chunk())?.map(Vec::from))
    }
}

fn within<T, E: std::fmt::Debug>(
    deadline: Duration,
    asked: &str,
    future: impl Future<Output = Result<T, E>>,
) -> Result<T, String> {
    lab::block_on(async { tokio::time::timeout(deadline, future).await })
        .map_err(|_| format!("{asked}: nothing came in time"))?
        .map_err(|error| format!("{asked}: {error:?}"))
}

#[must_use]
pub(crate) struct Cleanup {
    api: Api,
    path: String,
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        let _ = self.api.request("DELETE", &self.path).try_send();
    }
}
