//! A stand-in for the scheduler and the kubelet, for the pods of one namespace.
//!
//! It runs no containers. Pods are bound to its Node and become ready, a Job's pods succeed, and
//! deleted pods go. It answers `logs`, `exec`, `attach` and `port-forward`; [`program`] says how.
//!
//! The Node keeps the `not-ready` taint that it is created with, so that the DaemonSets of other
//! tests on the same member get no pods for it.

mod node;
mod pods;
pub mod program;
mod server;
mod spdy;
mod websocket;

use std::sync::{Arc, Mutex};

use anyhow::Result;
use reqwest::Method;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::Access;
use super::runtime::{RUNTIME, block_on};
use node::Node;

/// Dropping it deletes the Node.
pub struct Kubelet {
    node: Arc<Node>,
    _tasks: JoinSet<()>,
}

impl Kubelet {
    /// Registers the Node `node`. Different members may use one name.
    pub fn start(member: impl AsRef<Access>, node: &str, namespace: &str) -> Result<Self> {
        let node = Arc::new(Node {
            name: node.to_owned(),
            namespace: namespace.to_owned(),
            client: member.as_ref().client()?,
            held: watch::Sender::new(false),
            log: watch::Sender::default(),
            archive: Mutex::default(),
        });
        let listener = block_on(TcpListener::bind("127.0.0.1:0"))?;
        let object = json!({
            "metadata": {"name": node.name},
            "status": {
                "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": listener.local_addr()?.port()}},
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        });
        block_on(node.client.send(Method::POST, "/api/v1/nodes", &object))?;

        let mut tasks = JoinSet::new();
        tasks.spawn_on(
            // An API server that is given no authority for kubelets accepts any certificate.
            server::serve(
                listener,
                super::Authority::new()?.acceptor(&[])?,
                node.clone(),
            ),
            RUNTIME.handle(),
        );
        tasks.spawn_on(pods::keep(node.clone()), RUNTIME.handle());
        Ok(Self {
            node,
            _tasks: tasks,
        })
    }

    /// From now on pods start but do not become ready or succeed. Ready ones stay so.
    pub fn hold(&self) {
        self.node.held.send_replace(true);
    }

    pub fn release(&self) {
        self.node.held.send_replace(false);
    }

    /// Adds a line to the log of every pod. A log's first line is `POD on MEMBER`.
    pub fn log(&self, line: &str) {
        self.node.log.send_modify(|log| log.extend([line, "\n"]));
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        let _ = block_on(
            self.node
                .client
                .send(Method::DELETE, &self.node.path(), &json!({})),
        );
    }
}
