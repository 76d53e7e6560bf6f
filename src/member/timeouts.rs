//! How long the proxy waits for a member.

use std::time::Duration;

use tokio::time::sleep;

const SLEEPS: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Timeouts {
    /// For a connection, with its TLS handshake.
    pub(crate) connect: Duration,
    /// For any sign of life after a probe has been sent.
    pub(crate) probe: Duration,
    /// For the headers of a reply.
    pub(crate) request: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            connect: Duration::from_secs(15),
            probe: Duration::from_secs(4),
            // An API server gives up on a request by itself after one minute.
            request: Duration::from_secs(120),
        }
    }
}

/// The message for a member that was silent for `limit`.
pub(super) fn silence(limit: Duration) -> String {
    format!("no answer in {} seconds", limit.as_secs_f32().ceil())
}

/// Waits for `answer`, and gives `None` after `limit`.
///
/// The time is counted in short sleeps. When this process or its machine stands still, as under a
/// CPU limit or in a live migration, only one of them passes, and no member is blamed for that.
pub(super) async fn within<F: Future>(limit: Duration, answer: F) -> Option<F::Output> {
    let silence = async {
        for _ in 0..SLEEPS {
            sleep(limit / SLEEPS).await;
        }
    };
    tokio::select! {
        biased;
        answer = answer => Some(answer),
        () = silence => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn standing_still_is_not_taken_for_silence() {
        let limit = Duration::from_millis(160);
        let answer = async {
            tokio::task::yield_now().await;
            std::thread::sleep(2 * limit);
            sleep(limit / SLEEPS).await;
        };
        assert_eq!(within(limit, answer).await, Some(()));
        assert_eq!(within(limit, std::future::pending::<()>()).await, None);
    }
}
