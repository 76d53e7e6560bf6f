//! The `kubemeld` of this checkout.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::lab::{Process, process};

pub(crate) const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Builds it, optimised if this program is, and gives the path that cargo reports.
pub fn build() -> Result<PathBuf> {
    let output = Command::new(env!("CARGO"))
        .args(["build", "--bin", "kubemeld"])
        .args(["--message-format", "json-render-diagnostics"])
        // Naming the example gives a debug build the features that the tests have built it with.
        .arg(if cfg!(debug_assertions) {
            "--example=tasks"
        } else {
            "--release"
        })
        .current_dir(REPOSITORY)
        .stderr(std::process::Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "kubemeld did not build");
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .map_while(Result::ok)
        .filter(|message| message["target"]["name"] == "kubemeld")
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo named no executable")
}

/// In the folder of [`serve`]: the members' kubeconfig, and the one that kubemeld writes.
pub(crate) const MEMBERS: &str = "members";
pub(crate) const WRITTEN: &str = "kubeconfig";

/// Runs `kubemeld serve` on a free port, with its files in `folder`, until it is ready. `log`
/// takes the place of its usual log filter.
pub(crate) fn serve(
    kubemeld: &Path,
    folder: &Path,
    args: &[&str],
    log: Option<&str>,
) -> Result<Process> {
    let mut command = process::command(kubemeld);
    command.env_clear().current_dir(folder).arg("serve");
    command.envs(log.map(|filter| ("KUBEMELD_LOG", filter)));
    command.args(["--listen", "127.0.0.1:0", "--state-dir", "state"]);
    command.args(["--kubeconfig", MEMBERS, "--write-kubeconfig", WRITTEN]);
    let mut proxy = Process::spawn("kubemeld", command.args(args))?;
    proxy.wait_until("it writes its kubeconfig", |_| {
        folder.join(WRITTEN).exists()
    })?;
    Ok(proxy)
}
