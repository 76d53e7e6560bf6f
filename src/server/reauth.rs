//! Ends a watch or a followed log whose caller has lost access.
//!
//! An API server authenticates and authorizes a watch only once, so someone who has lost access
//! could go on reading for an hour. Here both are repeated every `limits.recheckSeconds`.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use http::HeaderValue;
use serde_json::Value;

use super::peer::Peer;
use super::scope::Scope;
use super::shared::ServerState;
use crate::api::Caller;

/// The credential and the right with which a watch began.
pub(super) struct WatchReauth {
    pub(super) authorization: Option<HeaderValue>,
    pub(super) peer: Arc<Peer>,
    pub(super) scope: Arc<Scope>,
    pub(super) caller: Arc<Caller>,
    /// The `spec` of an access review.
    pub(super) review: Value,
}

impl WatchReauth {
    /// Notes what the members allow now, before the watch begins. The result completes when the
    /// credential no longer holds or one of those has changed its mind. What cannot be asked at the
    /// moment counts as unchanged.
    pub(super) async fn revocation(self, state: Arc<ServerState>) -> BoxFuture<'static, ()> {
        let mut allowed = vec![false; self.scope.members().len()];
        self.is_revoked(&state, &mut allowed).await;
        async move {
            loop {
                let pause = state.topology().config.limits.recheck();
                tokio::time::sleep(pause).await;
                if self.is_unknown(&state).await || self.is_revoked(&state, &mut allowed).await {
                    return;
                }
            }
        }
        .boxed()
    }

    async fn is_unknown(&self, state: &ServerState) -> bool {
        let (auth, certificate) = (state.auth(), self.peer.certificate.as_ref());
        let known = auth
            .authenticator
            .authenticate(self.authorization.as_ref(), certificate)
            .await;
        known.is_err_and(|error| error.code().is_client_error())
    }

    /// `allowed` is whether each member has ever said yes.
    async fn is_revoked(&self, state: &ServerState, allowed: &mut [bool]) -> bool {
        let answers = state
            .auth()
            .access
            .answers(self.scope.members(), &self.caller, &self.review)
            .await;
        allowed.iter_mut().zip(answers).any(|(before, now)| {
            *before |= matches!(now, Ok(true));
            *before && matches!(now, Ok(false))
        })
    }
}
