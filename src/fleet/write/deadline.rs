//! Keeps a write from beginning after its client has given it up.
//!
//! Such a client takes the write for one that was not made. A write that has begun is finished.

use std::time::Duration;

use http::StatusCode;
use jiff::SignedDuration;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::api::{ApiError, Request};

/// A write must begin within this time, which is an API server's limit for a whole request. The
/// client's `timeout` can shorten it.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// The same once the client has hung up.
const ABANDONED_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct Deadline {
    began: Instant,
    timeout: Duration,
    client_gone: CancellationToken,
}

impl Deadline {
    /// The deadline of a write that begins to be planned now.
    pub(super) fn of(request: &Request) -> Self {
        let asked = request
            .query
            .get("timeout")
            .and_then(|it| it.parse::<SignedDuration>().ok());
        let asked = asked
            .filter(SignedDuration::is_positive)
            .map(SignedDuration::unsigned_abs);
        Self {
            began: Instant::now(),
            timeout: asked.map_or(WRITE_TIMEOUT, |asked| asked.min(WRITE_TIMEOUT)),
            client_gone: request.client_gone.clone().unwrap_or_default(),
        }
    }

    /// Runs a step that changes nothing, and gives it up at the deadline.
    pub(super) async fn limit<T>(
        &self,
        step: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        self.check()?;
        timeout_at(self.began + self.timeout, step)
            .await
            .unwrap_or_else(|_| Err(self.missed()))
    }

    /// Waits for `turn` until the deadline, but not for a client that has hung up.
    pub(super) async fn wait_for(&self, turn: impl Future<Output = ()>) -> Result<(), ApiError> {
        let wait = async {
            tokio::select! {
                biased;
                () = turn => Ok(()),
                () = self.client_gone.cancelled() => Err(self.missed()),
            }
        };
        self.limit(wait).await
    }

    pub(super) fn check(&self) -> Result<(), ApiError> {
        let limit = match self.client_gone.is_cancelled() {
            true => self.timeout.min(ABANDONED_TIMEOUT),
            false => self.timeout,
        };
        match self.began.elapsed() >= limit {
            true => Err(self.missed()),
            false => Ok(()),
        }
    }

    fn missed(&self) -> ApiError {
        tracing::debug!("the write does not begin, since it is late or its client has gone");
        let message = format!(
            "the write could not begin within {:?}, or before its client hung up, so nothing was changed; try again",
            self.timeout
        );
        ApiError::new(StatusCode::GATEWAY_TIMEOUT, "Timeout", message)
    }
}
