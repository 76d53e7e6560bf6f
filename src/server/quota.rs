//! Counts what each caller has open, so that one cannot use up the proxy.

use std::sync::Arc;

use dashmap::DashMap;

use crate::api::ApiError;
use crate::api::memory::Reservation;
use crate::config::Limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Use {
    Request,
    /// Open for as long as the client likes: a watch, a followed log, an exec.
    Stream,
}

type Key = (Arc<str>, Use);

#[derive(Clone, Debug, Default)]
pub(super) struct Quota(Arc<DashMap<Key, usize>>);

/// Counts until it is dropped.
#[derive(Debug)]
pub(super) struct Permit {
    quota: Quota,
    key: Key,
    /// For the request's headers and query, if they are large.
    pub(super) memory: Option<Reservation>,
}

impl Quota {
    pub(super) fn admit(
        &self,
        caller: &Arc<str>,
        kind: Use,
        limits: &Limits,
    ) -> Result<Permit, ApiError> {
        let (limit, what, setting) = match kind {
            Use::Request => (
                limits.requests_per_caller,
                "requests in flight",
                "requestsPerCaller",
            ),
            Use::Stream => (
                limits.streams_per_caller,
                "open watches and streams",
                "streamsPerCaller",
            ),
        };
        let key = (caller.clone(), kind);
        let mut open = self.0.entry(key.clone()).or_default();
        if *open >= limit {
            let message = format!(
                "you have {limit} {what}, which is kubemeld's limits.{setting}; try again later"
            );
            return Err(ApiError::too_many_requests(message));
        }
        *open += 1;
        Ok(Permit {
            quota: self.clone(),
            key,
            memory: None,
        })
    }

    /// Of all callers together.
    pub(super) fn open(&self, kind: Use) -> usize {
        self.0
            .iter()
            .filter(|open| open.key().1 == kind)
            .map(|open| *open.value())
            .sum()
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.quota.0.remove_if_mut(&self.key, |_, open| {
            *open -= 1;
            *open == 0
        });
    }
}
