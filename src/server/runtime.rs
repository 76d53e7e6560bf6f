//! The threads that serve clients.
//!
//! Probes and discovery stay on the main runtime, so busy clients cannot make a member seem silent.

use std::io;
use std::num::NonZero;

use tokio::runtime::{Builder, Handle, Runtime};

/// Far more than any fleet's API servers can keep busy.
const MAX_THREADS: usize = 16;

/// The threads end, and drop their tasks, when this is dropped.
pub(super) struct ClientRuntime(Option<Runtime>);

impl ClientRuntime {
    pub(super) fn start() -> io::Result<(Self, Handle)> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let runtime = Builder::new_multi_thread()
            .worker_threads(cores.min(MAX_THREADS))
            .thread_name("worker")
            .enable_all()
            .build()?;
        let handle = runtime.handle().clone();
        Ok((Self(Some(runtime)), handle))
    }
}

impl Drop for ClientRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
