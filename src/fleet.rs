//! Several members as one cluster.
//!
//! Every member has been made to look alike by `translate`, so nothing here knows of versions.
//! `binding` says what each member should hold. Reads fan out and merge (`read`), and everything
//! else is planned and executed (`write`). Both find and show an object through `object`.
//! `reconcile` finds drift, and repairs it by the same way as a write. `rollout` takes a write
//! that was made on the first stage to the later ones.

pub(crate) mod binding;
pub(crate) mod change;
mod fan_out;
mod members;
mod object;
mod read;
pub(crate) mod reconcile;
pub(crate) mod rollout;
mod scope;
mod stages;
pub(crate) mod write;

#[cfg(feature = "benchmarks")]
pub(crate) use read::merge_deployments;
#[cfg(any(feature = "fuzzing", test))]
pub(crate) use read::{check_cursor, check_item};

use std::sync::Arc;
use std::time::Duration;

use http::Method;

use crate::api::{ApiError, Query, Request, Response, Target};
use crate::member::Outgoing;
pub(crate) use members::ScopeMember;
pub(crate) use read::member_objects::resource as members_resource;
use read::{member_label, member_objects};
pub(crate) use scope::{OnMemberDown, Policy, Scope, Unmanaged};
pub(crate) use stages::{Stage, Stages};
pub(crate) use write::journal::replay_forever;

pub(crate) struct Fleet {
    scope: Arc<Scope>,
    reader: read::Reader,
    rollouts: rollout::Rollouts,
}

impl Fleet {
    pub(crate) fn new(scope: Scope) -> Self {
        let scope = Arc::new(scope);
        Self {
            reader: read::Reader::new(scope.clone()),
            rollouts: rollout::Rollouts::new(scope.clone()),
            scope,
        }
    }

    /// Takes the scope's rollouts through their gates, until it is dropped.
    pub(crate) fn rollout_driver(&self) -> impl Future<Output = ()> + use<> {
        self.rollouts.driver()
    }

    /// The phase of each rollout, and for how long it has not moved.
    pub(crate) fn rollout_phases(&self) -> Vec<(rollout::report::Phase, Duration)> {
        self.rollouts.phases()
    }

    /// Answers a request for a path under [`reconcile::PREFIX`].
    pub(crate) async fn administer(
        &self,
        request: Outgoing,
        query: &Query,
    ) -> Result<Response, ApiError> {
        member_label::refuse(&self.scope, query)?;
        // Every request to a member is derived from this one.
        let origin = Request::new(
            Method::GET,
            Target::new("", "v1", "namespaces"),
            request.caller,
        );
        let path = request
            .path
            .strip_prefix(reconcile::PREFIX)
            .unwrap_or_default();
        let (method, body) = (request.method, &request.body);
        match path.strip_prefix("rollouts") {
            Some(rest) => {
                self.rollouts
                    .answer(&origin, method, rest, query, body)
                    .await
            }
            None => reconcile::answer(&self.scope, &origin, method, path, query, body).await,
        }
    }

    pub(crate) async fn call(&self, request: Request) -> Result<Response, ApiError> {
        if member_objects::is_addressed_by(&request.target) {
            member_objects::answer(&self.scope, &request)
        } else if request.is_connect() || request.verb().is_read() {
            self.reader.call(request).await
        } else {
            member_label::refuse(&self.scope, &request.query)?;
            write::call(&self.scope, request).await
        }
    }
}
