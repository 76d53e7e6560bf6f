//! Keeps long computation from holding up other connections.
//!
//! A worker thread serves many connections. Before it computes for long, it hands them all to a
//! spare thread. The computation stays where it is, so it may borrow.

use tokio::runtime::{Handle, RuntimeFlavor};

/// Parsing or converting this many bytes of JSON takes about a millisecond or more.
pub(crate) const LONG: usize = 128 << 10;

/// Runs `work`, whose input is `size` bytes. Pass [`LONG`] where the size does not bound the time.
pub(crate) fn run<T>(size: usize, work: impl FnOnce() -> T) -> T {
    let has_spare_threads =
        || Handle::try_current().is_ok_and(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread);
    match size >= LONG && has_spare_threads() {
        true => tokio::task::block_in_place(work),
        false => work(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn other_tasks_of_the_only_worker_run_during_a_long_computation() {
        let computing = tokio::spawn(async {
            let (sender, receiver) = mpsc::channel();
            tokio::spawn(async move { sender.send(()) });
            run(LONG, || receiver.recv_timeout(Duration::from_secs(60)))
        });
        assert_eq!(computing.await.unwrap(), Ok(()));
    }
}
