//! OpenTofu with the Kubernetes provider: apply, empty plan, change, import and destroy.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::json;
use tempfile::TempDir;

use super::fleet::{Fleet, Outcome, Scope, finish};
use crate::lab::{self, Kubelet, Tool, process};

pub(super) fn run(fleet: &Fleet) -> Result<Vec<Outcome>> {
    let (tofu, provider) = (Tool::OpenTofu.path()?, Tool::KubernetesProvider.prefix()?);
    let version = Tool::OpenTofu.version();
    Ok(lab::in_parallel(&fleet.scopes, |scope| {
        let outcome = Project::new(&tofu, &provider, scope).and_then(|it| it.life_cycle(fleet));
        (format!("OpenTofu {version} at {}", scope.path), outcome)
    }))
}

struct Project<'a> {
    tofu: PathBuf,
    scope: &'a Scope,
    namespace: String,
    folder: TempDir,
}

impl<'a> Project<'a> {
    fn new(tofu: &Path, provider: &Path, scope: &'a Scope) -> Result<Self> {
        let folder = lab::scratch("opentofu")?;
        // With a mirror as the only source, OpenTofu asks no registry.
        let settings = format!(
            "disable_checkpoint = true\nprovider_installation {{\n  filesystem_mirror {{\n    path = {}\n  }}\n}}\n",
            json!(provider.join("plugins"))
        );
        fs::write(folder.path().join("settings.tfrc"), settings)?;
        fs::write(
            folder.path().join("main.tf"),
            include_str!("opentofu/main.tf"),
        )?;
        lab::write_kubeconfig(&folder.path().join("kubeconfig"), &[&scope.access])?;
        let namespace = format!("tofu-{}", scope.access.name);
        Ok(Self {
            tofu: tofu.to_owned(),
            scope,
            namespace,
            folder,
        })
    }

    fn life_cycle(&self, fleet: &Fleet) -> Result<()> {
        let (scope, namespace) = (self.scope, &self.namespace);
        // The provider waits for the Deployment's rollout.
        let kubelets = fleet
            .members
            .iter()
            .map(|it| Kubelet::start(it, namespace, namespace));
        let _kubelets = kubelets.collect::<Result<Vec<_>>>()?;
        self.tofu("init", 1)?;
        for edition in [1, 2] {
            self.tofu("apply -auto-approve", edition)?;
            scope.expect_edition(namespace, edition)?;
            self.expect_empty_plan(edition)?;
        }

        // It adopts one object that another client made, and two of its own that it has forgotten.
        let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
        let foreign = json!({"metadata": {"name": "foreign"}, "data": {"made": "elsewhere"}});
        lab::block_on(scope.access.client()?.send(Method::POST, &maps, &foreign))?;
        fs::write(
            self.folder.path().join("foreign.tf"),
            include_str!("opentofu/foreign.tf"),
        )?;
        self.tofu(
            "state rm kubernetes_ingress_v1.web kubernetes_cron_job_v1.report",
            2,
        )?;
        for (resource, name) in [
            ("config_map_v1", "foreign"),
            ("ingress_v1", "web"),
            ("cron_job_v1", "report"),
        ] {
            self.tofu(
                &format!("import kubernetes_{resource}.{name} {namespace}/{name}"),
                2,
            )?;
        }
        self.expect_empty_plan(2).context("after the import")?;

        self.tofu("destroy -auto-approve", 2)?;
        scope.expect_gone(&format!("/api/v1/namespaces/{namespace}"))
    }

    fn expect_empty_plan(&self, edition: u8) -> Result<()> {
        let plan = self.tofu("plan -detailed-exitcode", edition);
        plan.with_context(|| format!("the plan of edition {edition} is not empty"))
    }

    fn tofu(&self, line: &str, edition: u8) -> Result<()> {
        let mut command = process::command(&self.tofu);
        command
            .args(line.split(' '))
            .current_dir(self.folder.path())
            .env_clear()
            .env("HOME", self.folder.path())
            .env("TF_CLI_CONFIG_FILE", "settings.tfrc")
            .env("TF_CLI_ARGS", "-no-color")
            .env("TF_INPUT", "0")
            .env("TF_VAR_namespace", &self.namespace)
            .env("TF_VAR_edition", edition.to_string());
        finish(&format!("`tofu {line}`"), &mut command).map(drop)
    }
}
