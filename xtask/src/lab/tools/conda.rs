//! Programs from conda-forge. Its client verifies each package's checksum.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use super::tool::Tool;
use crate::lab::release::V1_17;
use crate::lab::{Process, poll};

pub(super) struct Conda(PathBuf);

impl Conda {
    pub(super) fn find() -> Option<Self> {
        let path = std::env::var_os("PATH")?;
        ["micromamba", "conda"]
            .iter()
            .flat_map(|name| std::env::split_paths(&path).map(move |folder| folder.join(name)))
            .find(|program| program.is_file())
            .map(Self)
    }

    /// `wanted` is one or more packages, and then any flags.
    pub(super) fn install(&self, wanted: &[&str], prefix: &Path) -> Result<()> {
        let mut command = crate::lab::process::command(&self.0);
        command
            .args(["create", "--yes", "--quiet"])
            .args([
                "--override-channels",
                "--channel",
                "conda-forge",
                "--prefix",
            ])
            .arg(prefix)
            .args(wanted);
        run_installer(wanted[0], &mut command)
    }
}

/// Runs an installer to its end behind a spinner. Its output is shown only if it fails.
pub(super) fn run_installer(what: &str, command: &mut Command) -> Result<()> {
    let style = ProgressStyle::with_template("{spinner} {msg} {elapsed}")?;
    let spinner = ProgressBar::new_spinner()
        .with_style(style)
        .with_message(what.to_owned());
    let mut installer = Process::spawn(&format!("the installer of {what}"), command)?;
    let status = poll(what, Duration::from_secs(3600), || {
        spinner.tick();
        installer.status()
    })?;
    spinner.finish_and_clear();
    ensure!(status.success(), "{}", installer.last_words());
    Ok(())
}

pub(super) fn package(tool: Tool) -> &'static str {
    use Tool::{ApiServer, ControllerManager, Etcd, Helm3, Helm4, Kubectl};
    match tool {
        Etcd => "etcd",
        Helm3 | Helm4 => "kubernetes-helm",
        Tool::ArgoCd => "argocd-cli",
        Tool::OpenTofu => "opentofu",
        Tool::Redis | Tool::KubernetesProvider => tool.program(),
        ApiServer(release) | ControllerManager(release) | Kubectl(release) if release < V1_17 => {
            "kubernetes"
        }
        ApiServer(_) | ControllerManager(_) => "kubernetes-server",
        Kubectl(_) => "kubernetes-client",
    }
}
