//! The state of one stand-in Node.

use std::sync::Mutex;

use tokio::sync::watch;

use crate::lab::Client;

/// What the tasks of one kubelet share.
pub(super) struct Node {
    pub(super) name: String,
    pub(super) namespace: String,
    pub(super) client: Client,
    pub(super) held: watch::Sender<bool>,
    /// What every pod has logged after its first line.
    pub(super) log: watch::Sender<String>,
    /// What `tar` was last given to unpack.
    pub(super) archive: Mutex<Vec<u8>>,
}

impl Node {
    pub(super) fn path(&self) -> String {
        format!("/api/v1/nodes/{}", self.name)
    }

    /// Tells which member a request reached.
    pub(super) fn greeting(&self, pod: &str) -> String {
        format!("{pod} on {}\n", self.client.access().name)
    }
}
