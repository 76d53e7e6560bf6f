//! Why the server cannot start, or cannot take a new config.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use crate::api::ApiError;
use crate::journal::JournalError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ServerError {
    #[error("there is no home folder to keep state in; pass --state-dir")]
    NoStateFolder,
    #[error("state folder {}: {problem}", path.display())]
    State { path: PathBuf, problem: String },
    #[error("cannot listen on {address}: {source}; choose another address with {setting}")]
    Listen {
        address: SocketAddr,
        setting: &'static str,
        source: io::Error,
    },
    #[error("cannot write the kubeconfig {}: {problem}; choose another file with --write-kubeconfig", path.display())]
    Kubeconfig { path: PathBuf, problem: String },
    #[error("{key} {}: {problem}", path.display())]
    File {
        key: &'static str,
        path: PathBuf,
        problem: String,
    },
    #[error("memberSecrets: cannot list the Secrets of namespace {namespace:?}: {error}")]
    Secrets { namespace: String, error: ApiError },
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error("cannot start a thread: {0}; raise the limit of processes or open files")]
    Threads(io::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
}

impl ServerError {
    /// A problem with the file that the config names at `key`.
    pub(super) fn file(key: &'static str, path: &Path, problem: impl Into<String>) -> Self {
        Self::File {
            key,
            path: path.to_owned(),
            problem: problem.into(),
        }
    }
}
