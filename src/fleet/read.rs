//! Get, list and watch across the members, and the channels to one of them.

mod channel;
mod cursor;
pub(super) mod diagnosis;
#[cfg(any(feature = "fuzzing", test))]
mod fast_paths;
mod get;
mod item;
mod kubectl;
mod list;
mod managed_fields;
pub(super) mod member_label;
pub(super) mod member_objects;
pub(super) mod pages;
pub(super) mod pin;
pub(super) mod progress;
mod raw_fields;
mod rename;
mod render;
mod revisions;
mod selection;
mod shown;
mod snapshot;
mod table;
mod waits;
mod watch;

#[cfg(any(feature = "fuzzing", test))]
pub(crate) use {fast_paths::check_item, list::check_cursor};

#[cfg(feature = "benchmarks")]
pub(crate) use render::merge_deployments;

use std::sync::Arc;

use super::scope::Scope;
use crate::api::{ApiError, Request, Response, ResponseExt, Verb};

pub(super) struct Reader {
    scope: Arc<Scope>,
    orders: Arc<list::KeyOrders>,
    watches: watch::Watches,
    waits: waits::Waits,
}

impl Reader {
    pub(super) fn new(scope: Arc<Scope>) -> Self {
        Self {
            scope,
            orders: Arc::default(),
            watches: watch::Watches::default(),
            waits: waits::Waits::default(),
        }
    }

    pub(super) async fn call(&self, mut request: Request) -> Result<Response, ApiError> {
        let warnings = match waits::may_wait(&request) {
            true => Box::pin(self.waits.explain(&self.scope, &mut request)).await,
            false => Vec::new(),
        };
        let mut response = self.read(request).await?;
        response.warn_all(&warnings);
        Ok(response)
    }

    async fn read(&self, request: Request) -> Result<Response, ApiError> {
        let scope = &self.scope;
        match request.target.subresource.as_deref() {
            None => match request.verb() {
                Verb::Watch => self.watches.open(scope, &request).await,
                Verb::List => list::list(scope, &self.orders, &request).await,
                // Most clients get an object before they write it.
                _ if scope.policy.read_only.is_none() => {
                    let get = Box::pin(get::object(scope, &request));
                    scope.recent.following(&request.target, get).await
                }
                _ => get::object(scope, &request).await,
            },
            // These subresources read as the object itself.
            Some("status" | "approval" | "ephemeralcontainers" | "resize") => {
                get::object(scope, &request).await
            }
            Some("scale") => get::scale(scope, &request).await,
            Some(_) => channel::open(scope, request).await,
        }
    }
}
