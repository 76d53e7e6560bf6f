//! Who makes a request, and to which scope: what the shared steps find out for the handler.

use std::sync::{Arc, OnceLock};

use http::HeaderValue;

use super::identity::Principal;
use super::peer::Peer;
use super::scope::Scope;
use super::shared::ServerState;
use crate::api::Caller;
use crate::config::Config;

pub(super) struct RequestContext {
    pub(super) state: Arc<ServerState>,
    pub(super) config: Arc<Config>,
    pub(super) scope: Arc<Scope>,
    pub(super) principal: Principal,
    /// The principal's own identity, or the one that they impersonate.
    pub(super) caller: Arc<Caller>,
    /// The credential, kept so that a watch can be authenticated again.
    pub(super) authorization: Option<HeaderValue>,
    pub(super) peer: Arc<Peer>,
    pub(super) labels: Arc<Labels>,
}

/// The labels of a request's metrics. Each is set by the step that learns it, if that is reached.
#[derive(Default)]
pub(super) struct Labels {
    pub(super) scope: OnceLock<String>,
    pub(super) verb: OnceLock<&'static str>,
}
