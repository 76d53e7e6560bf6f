//! Several members as one cluster.
//!
//! Every member has been made to look alike by `translate`, so nothing here knows of versions.
//! `binding` says what each member should hold. Reads fan out and merge (`read`), and everything
//! else is planned and executed (`write`). Both find and show an object through `object`.
//! `reconcile` finds drift, and repairs it by the same way as a write.

pub(crate) mod binding;
pub(crate) mod change;
mod fan_out;
mod members;
mod object;
mod read;
pub(crate) mod reconcile;
mod scope;
pub(crate) mod write;

#[cfg(any(fuzzing, test))]
pub(crate) use read::check_cursor;
#[cfg(feature = "benchmarks")]
pub(crate) use read::merge_deployments;

use std::sync::Arc;

use crate::api::{ApiError, Query, Request, Response};
use crate::member::Outgoing;
pub(crate) use members::ScopeMember;
pub(crate) use read::member_objects::resource as members_resource;
use read::{member_label, member_objects};
pub(crate) use scope::{OnMemberDown, Policy, Scope, Unmanaged};
pub(crate) use write::journal::replay_forever;

pub(crate) struct Fleet {
    scope: Arc<Scope>,
    reader: read::Reader,
}

impl Fleet {
    pub(crate) fn new(scope: Scope) -> Self {
        let scope = Arc::new(scope);
        Self {
            reader: read::Reader::new(scope.clone()),
            scope,
        }
    }

    /// Answers a request for a path under [`reconcile::PREFIX`].
    pub(crate) async fn administer(
        &self,
        request: Outgoing,
        query: &Query,
    ) -> Result<Response, ApiError> {
        member_label::refuse(&self.scope, query)?;
        reconcile::answer(&self.scope, request, query).await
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
