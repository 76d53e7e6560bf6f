//! What is known of a connection's other end.

use std::sync::atomic::AtomicBool;

use super::identity::Presented;

#[derive(Debug)]
pub(super) struct Peer {
    /// Whether any request of this connection has shown a valid credential.
    pub(super) authenticated: AtomicBool,
    pub(super) certificate: Option<Presented>,
}
