//! How often, and for how long, a write is tried again while others keep changing its object.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::api::ApiError;

pub(super) const MAX_ATTEMPTS: u32 = 64;
const RETRY_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Retry {
    attempts: u32,
    deadline: Instant,
}

impl Retry {
    pub(super) fn new() -> Self {
        Self {
            attempts: 0,
            deadline: Instant::now() + RETRY_TIMEOUT,
        }
    }

    /// Waits a moment, so that two writers fall out of step. Returns `conflict` if it is time to
    /// give up.
    pub(super) async fn pause_after(&mut self, conflict: ApiError) -> Result<(), ApiError> {
        self.attempts += 1;
        if self.attempts >= MAX_ATTEMPTS || Instant::now() >= self.deadline {
            return Err(conflict);
        }
        tracing::debug!(self.attempts, "the object changed under the write");
        sleep(Duration::from_millis(fastrand::u64(
            ..u64::from(self.attempts),
        )))
        .await;
        Ok(())
    }
}
