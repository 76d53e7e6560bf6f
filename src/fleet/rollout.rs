//! Takes staged writes through their gates, and answers `kubemeld rollout`.
//!
//! The [`driver`] collects [`evidence`] from the earlier stages, asks the [`gate`], and has [`advance`]
//! write the next stage. It posts what it waits for on the [`board`]. A person reads that as
//! [`status`], and may [`promote`] or [`abort`] the rollout, which both go through the journal.

mod abort;
mod advance;
mod board;
mod driver;
mod evidence;
mod gate;
mod promote;
pub(crate) mod report;
mod rights;
mod status;

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use serde::de::DeserializeOwned;

use super::reconcile::{members::check_writable, reply};
use super::scope::Scope;
use crate::api::text::excerpt;
use crate::api::{ApiError, Query, Request, Response};
use crate::journal::Rollout;
use board::Board;
use report::Phase;

/// Stands for the rollout of cluster-scoped objects in a path or query. No namespace has this name.
pub(crate) const CLUSTER_SCOPED: &str = "-";

pub(super) struct Rollouts {
    scope: Arc<Scope>,
    board: Arc<Board>,
}

impl Rollouts {
    pub(super) fn new(scope: Arc<Scope>) -> Self {
        Self {
            scope,
            board: Arc::default(),
        }
    }

    pub(super) fn driver(&self) -> impl Future<Output = ()> + use<> {
        driver::run(self.scope.clone(), self.board.clone())
    }

    /// The phase of each rollout, and for how long it has not moved.
    pub(super) fn phases(&self) -> Vec<(Phase, Duration)> {
        let entries = self.scope.journal.pending_index().borrow().staged();
        let rollouts = self.scope.rollouts_among(&entries);
        let read = rollouts.iter().map(|rollout| self.board.read(rollout));
        read.map(|(waits, idle)| (Phase::of(&waits), idle))
            .collect()
    }

    /// `path` is what follows `rollouts`. A `GET` of an action gives the plan that a `POST` carries out.
    pub(super) async fn answer(
        &self,
        origin: &Request,
        method: Method,
        path: &str,
        query: &Query,
        body: &[u8],
    ) -> Result<Response, ApiError> {
        let (scope, board) = (&self.scope, &*self.board);
        let delete_data = query.flag("deleteData");
        match (method, &path.split('/').collect::<Vec<&str>>()[..]) {
            (Method::GET, [""]) => reply(
                status::of(
                    scope,
                    board,
                    origin,
                    query.get("namespace").map(namespace_of),
                )
                .await?,
            ),
            (Method::GET, ["", namespace, "promote"]) => reply(
                promote::plan(
                    scope,
                    board,
                    origin,
                    &self.find(namespace).await?,
                    query.flag("all"),
                )
                .await?,
            ),
            (Method::POST, ["", namespace, "promote"]) => reply(
                promote::run(
                    scope,
                    board,
                    origin,
                    &self.find(namespace).await?,
                    shown(body)?,
                )
                .await?,
            ),
            (Method::GET, ["", namespace, "abort"]) => {
                reply(abort::plan(scope, origin, &self.find(namespace).await?, delete_data).await?)
            }
            (Method::POST, ["", namespace, "abort"]) => reply(
                abort::run(
                    scope,
                    origin,
                    &self.find(namespace).await?,
                    &shown(body)?,
                    delete_data,
                )
                .await?,
            ),
            _ => Err(ApiError::not_found(
                "the server could not find the requested resource",
            )),
        }
    }

    /// The rollout that is to be promoted or aborted.
    async fn find(&self, asked: &str) -> Result<Rollout, ApiError> {
        check_writable(&self.scope)?;
        let namespace = namespace_of(asked);
        let rollouts = self
            .scope
            .rollouts_among(&self.scope.journal.survey().await?);
        rollouts
            .into_iter()
            .find(|it| it.namespace == namespace)
            .ok_or_else(|| {
                let place = match namespace {
                    "" => "of cluster-scoped objects".to_owned(),
                    _ => format!("in namespace {:?}", excerpt(namespace)),
                };
                ApiError::conflict(format!(
                    "no rollout {place} waits at {}; see `kubemeld rollout status`",
                    self.scope.name
                ))
            })
    }
}

fn namespace_of(asked: &str) -> &str {
    if asked == CLUSTER_SCOPED { "" } else { asked }
}

fn shown<T: DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body)
        .map_err(|error| ApiError::bad_request(format!("the body is not a plan: {error}")))
}
