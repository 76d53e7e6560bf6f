//! One URL prefix: its catalog, and the fleet or single member that takes its requests.

use std::sync::Arc;

use futures::FutureExt;
use http::Method;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::definition::Definition;
use crate::api::{ApiError, Query, Request, Response};
use crate::catalog::{self, Catalog};
use crate::fleet::{self, Fleet};
use crate::journal::Journal;
use crate::member::Outgoing;
use crate::translate::Translator;

pub(super) struct Scope {
    pub(super) definition: Definition,
    /// Cancelled when this scope's streams should end.
    pub(super) retired: CancellationToken,
    /// A scope that is dropped stops driving its rollouts.
    _retire: DropGuard,
    catalog: Catalog,
    members: Vec<Arc<Translator>>,
    backend: Backend,
}

enum Backend {
    Fleet(Fleet),
    Cluster(Arc<Translator>),
}

impl Scope {
    pub(super) fn new(
        definition: Definition,
        journal: &Arc<Journal>,
        retired: CancellationToken,
    ) -> Self {
        let (policy, members) = (&definition.policy, definition.translators());
        let settings = catalog::Settings {
            advertise: policy.advertise,
            version: policy.server_version.clone(),
            own: definition.merged.then(fleet::members_resource),
        };
        let catalog = Catalog::new(
            members
                .iter()
                .map(|member| member.offers().clone())
                .collect(),
            settings,
        );
        let backend = match members.as_slice() {
            [only] if !definition.merged => Backend::Cluster(only.clone()),
            _ => Backend::Fleet(Fleet::new(definition.fleet_scope(&members, journal))),
        };
        if let Backend::Fleet(fleet) = &backend {
            tokio::spawn(
                retired
                    .clone()
                    .run_until_cancelled_owned(fleet.rollout_driver()),
            );
        }
        Self {
            _retire: retired.clone().drop_guard(),
            definition,
            retired,
            catalog,
            members,
            backend,
        }
    }

    pub(super) fn path(&self) -> &str {
        self.definition.path()
    }

    /// `path`, which addresses this scope, without the scope's prefix.
    pub(super) fn path_within<'a>(&self, path: &'a str) -> &'a str {
        let rest = path.strip_prefix(&self.definition.prefix);
        rest.filter(|rest| !rest.is_empty()).unwrap_or("/")
    }

    pub(super) fn members(&self) -> &[Arc<Translator>] {
        &self.members
    }

    pub(super) fn is_fleet(&self) -> bool {
        self.definition.merged
    }

    pub(super) fn fleet(&self) -> Option<&Fleet> {
        match &self.backend {
            Backend::Fleet(fleet) => Some(fleet),
            Backend::Cluster(_) => None,
        }
    }

    pub(super) async fn call(&self, request: Request) -> Result<Response, ApiError> {
        match &self.backend {
            Backend::Fleet(fleet) => fleet.call(request).boxed().await,
            Backend::Cluster(translator) => {
                if request.needs_write_access() {
                    self.check_writable()?;
                }
                translator.call(request).await
            }
        }
    }

    /// A request for a path that is no resource's: `request.path` is without its query.
    pub(super) async fn call_path(
        &self,
        request: Outgoing,
        query: &Query,
    ) -> Result<Response, ApiError> {
        let reads = matches!(request.method, Method::GET | Method::HEAD);
        let prefix = &self.definition.prefix;
        if reads
            && let Some(answer) = self
                .catalog
                .answer(prefix, &request.path, query, &request.headers)
                .await?
        {
            return Ok(answer);
        }
        match &self.backend {
            Backend::Cluster(translator) => {
                if !reads {
                    self.check_writable()?;
                }
                translator.member().send(request.with_query(query)).await
            }
            Backend::Fleet(fleet) if request.path.starts_with(fleet::reconcile::PREFIX) => {
                Box::pin(fleet.administer(request, query)).await
            }
            Backend::Fleet(_) => Err(ApiError::not_found(
                "the server could not find the requested resource; a member's own paths are under /clusters/NAME",
            )),
        }
    }

    fn check_writable(&self) -> Result<(), ApiError> {
        self.definition
            .policy
            .read_only
            .as_ref()
            .map_or(Ok(()), |reason| Err(ApiError::forbidden(reason)))
    }
}
