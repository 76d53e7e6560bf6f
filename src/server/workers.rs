//! The workers that serve clients. Each connection stays with one, with all its requests.
//!
//! A request passes between a few tasks, and a runtime that shares tasks among threads wakes a
//! second thread for nearly every one. So each worker is a runtime that runs one task at a time.
//! It is of the multi-threaded kind only so that `api::compute` can move it to a spare thread.
//!
//! Probes and discovery stay on the main runtime, so a busy worker cannot make a member seem silent.

use std::io;
use std::num::NonZero;

use tokio::runtime::{Builder, Handle, Runtime};

/// Far more than any fleet's API servers can keep busy.
const MAX_WORKERS: usize = 16;

/// The workers end, and drop their tasks, when this is dropped.
pub(super) struct Workers(Vec<Runtime>);

impl Workers {
    pub(super) fn start() -> io::Result<Self> {
        let count = std::thread::available_parallelism().map_or(1, NonZero::get);
        let mut workers = Self(Vec::new());
        for _ in 0..count.min(MAX_WORKERS) {
            // Watches that another thread has woken go before their connection's next write, which
            // then sends all their events at once.
            let runtime = Builder::new_multi_thread()
                .worker_threads(1)
                .global_queue_interval(1)
                .thread_name("worker")
                .enable_all()
                .build()?;
            workers.0.push(runtime);
        }
        Ok(workers)
    }

    pub(super) fn runtimes(&self) -> Vec<Handle> {
        self.0.iter().map(|it| it.handle().clone()).collect()
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.0.drain(..).for_each(Runtime::shutdown_background);
    }
}
