//! How often, and for how long, a write is tried again while others keep changing its object.

use std::time::Duration;

use tokio::time::{Instant, sleep};

pub(crate) const MAX_ATTEMPTS: u32 = 64;
const RETRY_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Retry {
    attempts: u32,
    deadline: Instant,
}

impl Retry {
    pub(crate) fn new() -> Self {
        Self {
            attempts: 0,
            deadline: Instant::now() + RETRY_TIMEOUT,
        }
    }

    /// Waits a moment, so that two writers fall out of step. Returns `conflict` if it is time to
    /// give up.
    pub(crate) async fn pause_after<E>(&mut self, conflict: E) -> Result<(), E> {
        self.attempts += 1;
        if self.attempts >= MAX_ATTEMPTS || Instant::now() >= self.deadline {
            return Err(conflict);
        }
        tracing::debug!(self.attempts, "the object changed under the write");
        let longest = u64::from(self.attempts.min(20)) * 5;
        sleep(Duration::from_millis(fastrand::u64(..longest))).await;
        Ok(())
    }
}
