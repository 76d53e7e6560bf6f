//! A real API server, to compare schemas and patches with.

use http::Method;
use serde_json::{Value, json};
use xtask::lab::{self, Client, Member, block_on};

use crate::api::media::Format;
use crate::schema::Release;

pub(crate) struct Oracle {
    pub(crate) member: &'static Member,
    pub(crate) namespace: String,
    client: Client,
}

impl Oracle {
    /// With a namespace of the caller's own.
    pub(crate) fn new(release: lab::Release) -> Self {
        let member = lab::shared::oracle(release).unwrap();
        let oracle = Self {
            member,
            namespace: format!("schema-{}", lab::random_hex(4)),
            client: member.admin().client().unwrap(),
        };
        let namespace = json!({"metadata": {"name": oracle.namespace}});
        oracle.create("/api/v1/namespaces", &namespace);
        oracle
    }

    pub(crate) fn release(&self) -> Release {
        Release::new(1, self.member.release().minor().into())
    }

    /// The path of a collection in the namespace.
    pub(crate) fn path(&self, api_version: &str, resource: &str) -> String {
        let root = if api_version == "v1" { "api" } else { "apis" };
        format!(
            "/{root}/{api_version}/namespaces/{}/{resource}",
            self.namespace
        )
    }

    pub(crate) fn create(&self, path: &str, object: &Value) -> Value {
        let (code, reply) = self.json(Method::POST, path, Format::Json, object);
        assert_eq!(code, 201, "{} {path}: {}", self.release(), reply["message"]);
        reply
    }

    pub(crate) fn get(&self, path: &str, accept: &str) -> Vec<u8> {
        let (code, body) = self.send(Method::GET, path, accept, None);
        assert_eq!(code, 200, "{path}: {}", String::from_utf8_lossy(&body));
        body
    }

    pub(crate) fn json(
        &self,
        method: Method,
        path: &str,
        format: Format,
        body: &Value,
    ) -> (u16, Value) {
        let (code, reply) = self.send(method, path, "application/json", Some((format, body)));
        (code, serde_json::from_slice(&reply).unwrap_or_default())
    }

    pub(crate) fn send(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        body: Option<(Format, &Value)>,
    ) -> (u16, Vec<u8>) {
        let mut request = self.client.request(method, path).header("accept", accept);
        if let Some((format, body)) = body {
            request = request
                .header("content-type", format.media_type())
                .body(body.to_string());
        }
        block_on(async {
            let response = request.timeout(lab::PATIENCE).send().await.unwrap();
            (
                response.status().as_u16(),
                response.bytes().await.unwrap().into(),
            )
        })
    }

    /// Calls the server's etcd, behind its back.
    pub(crate) fn etcd(&self, call: &str, body: &Value) {
        let etcd = self.member.admin().at(self.member.etcd_url());
        let client = lab::Access {
            token: String::new(),
            ..etcd
        }
        .client()
        .unwrap();
        block_on(client.send(Method::POST, &format!("/v3/kv/{call}"), body)).unwrap();
    }
}
