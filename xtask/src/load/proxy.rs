//! The kubemeld under test.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::h2load::Route;
use super::stage::Stage;
use super::usage::Usage;
use crate::binary;
use crate::lab::{self, Access, Process};

const CONFIG: &str = "config.json";

pub(super) struct Proxy {
    process: Process,
    folder: TempDir,
}

impl Proxy {
    /// With the defaults for named members: `/` takes writes, and the journal is a file.
    pub(super) fn start(stage: &Stage, members: &[&Access], args: &[&str]) -> Result<Self> {
        Self::logging(stage, members, args, None)
    }

    /// The same, with this as its `KUBEMELD_LOG`.
    pub(super) fn logging(
        stage: &Stage,
        members: &[&Access],
        args: &[&str],
        filter: Option<&str>,
    ) -> Result<Self> {
        Self::launch(
            &stage.kubemeld,
            members,
            &config(members, "0"),
            args,
            filter,
        )
    }

    /// The same, with more keys in its config.
    pub(super) fn configured(stage: &Stage, members: &[&Access], more: Value) -> Result<Self> {
        let mut config: Value = serde_json::from_str(&config(members, "0"))?;
        for (key, value) in more.as_object().into_iter().flatten() {
            config[key] = value.clone();
        }
        Self::launch(&stage.kubemeld, members, &config.to_string(), &[], None)
    }

    /// As [`Self::start`], but of another build.
    pub(super) fn of_build(build: &Path, members: &[&Access]) -> Result<Self> {
        Self::launch(build, members, &config(members, "0"), &[], None)
    }

    fn launch(
        build: &Path,
        members: &[&Access],
        config: &str,
        args: &[&str],
        filter: Option<&str>,
    ) -> Result<Self> {
        let folder = lab::scratch("kubemeld")?;
        lab::write_kubeconfig(&folder.path().join(binary::MEMBERS), members)?;
        fs::write(folder.path().join(CONFIG), config)?;
        let args = [&["--config", CONFIG], args].concat();
        let process = binary::serve(build, folder.path(), &args, filter)?;
        Ok(Self { process, folder })
    }

    /// Gives every member a new label, which makes the proxy reload.
    pub(super) fn relabel(&self, members: &[&Access], label: &str) -> Result<()> {
        Ok(fs::write(
            self.folder.path().join(CONFIG),
            config(members, label),
        )?)
    }

    pub(super) fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join(binary::WRITTEN)
    }

    pub(super) fn log(&self) -> String {
        self.process.stderr()
    }

    pub(super) fn usage(&self) -> Usage {
        Usage(self.process.id())
    }

    pub(super) fn fleet(&self) -> Result<Route> {
        self.context("fleet")
    }

    pub(super) fn context(&self, name: &str) -> Result<Route> {
        Ok(Route {
            access: Access::from_kubeconfig(&self.folder.path().join(binary::WRITTEN), name)?,
            usage: Some(self.usage()),
        })
    }
}

fn config(members: &[&Access], label: &str) -> String {
    let entry = |member: &&Access| json!({"name": member.name, "labels": {"edition": label}});
    let members: Vec<Value> = members.iter().map(entry).collect();
    json!({"apiVersion": "kubemeld.io/v1", "members": members}).to_string()
}
