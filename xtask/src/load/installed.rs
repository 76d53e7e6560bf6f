//! Finds the system's programs that the load test runs.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};

/// Debian puts servers in a folder that only root has on its `PATH`.
pub(super) fn program(name: &str, package: &str) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(["/usr/sbin".into()]);
    let found = folders
        .map(|folder| folder.join(name))
        .find(|it| it.is_file());
    found.with_context(|| format!("the load test needs {name}; on Debian, install {package}"))
}
