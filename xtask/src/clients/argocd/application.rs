//! One Application, with a Git repository and a namespace of its own.

use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::installation::RESOURCES;
use crate::clients::fleet::{Scope, eventually, finish, ingress, patch};
use crate::lab::{self, Client, process};

pub(super) struct Application<'a> {
    hub: &'a Client,
    scope: &'a Scope,
    server_side: bool,
    /// Also that of its namespace.
    name: String,
    repository: TempDir,
}

impl<'a> Application<'a> {
    pub(super) fn new(hub: &'a Client, scope: &'a Scope, server_side: bool) -> Result<Self> {
        let name = format!(
            "argo-{}-{}",
            scope.access.name,
            if server_side { "server" } else { "client" }
        );
        Ok(Self {
            hub,
            scope,
            server_side,
            name,
            repository: lab::scratch("git")?,
        })
    }

    pub(super) fn life_cycle(&self) -> Result<()> {
        self.sync().context("sync")?;
        self.edit().context("edit")?;
        self.self_heal().context("self-heal")?;
        self.prune().context("prune")
    }

    fn sync(&self) -> Result<()> {
        self.git("init --quiet")?;
        self.write("shop.yaml", include_str!("shop.yaml"), 1)?;
        self.write("pruned-budget.yaml", include_str!("pruned-budget.yaml"), 1)?;
        for number in 0..self.pruned_ingresses() {
            let manifest =
                include_str!("pruned-ingress.yaml").replace("$NUMBER", &number.to_string());
            self.write(&format!("pruned-{number}.yaml"), &manifest, 1)?;
        }
        if self.has_crd() {
            self.write("pruned-crd.yaml", include_str!("pruned-crd.yaml"), 1)?;
        }
        self.commit()?;
        let options = [
            "CreateNamespace=true".to_owned(),
            format!("ServerSideApply={}", self.server_side),
        ];
        let spec = json!({
            "project": "default",
            "source": {"repoURL": format!("file://{}", self.repository.path().display()), "path": ".", "targetRevision": "HEAD"},
            "destination": {"name": self.scope.access.name, "namespace": self.name},
            "syncPolicy": {"automated": {"prune": true, "selfHeal": true}, "syncOptions": options},
        });
        let application = json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": "Application",
            "metadata": {"name": self.name}, "spec": spec,
        });
        lab::block_on(self.hub.send(
            Method::POST,
            &format!("{RESOURCES}/applications"),
            &application,
        ))?;
        self.wait_until_synced()?;
        for (path, name) in self.pruned() {
            self.scope.expect(&path, "/metadata/name", &json!(name))?;
        }
        self.scope.expect_edition(&self.name, 1)
    }

    fn edit(&self) -> Result<()> {
        self.write("shop.yaml", include_str!("shop.yaml"), 2)?;
        self.commit()?;
        self.compare()?;
        self.scope.expect_edition(&self.name, 2)
    }

    /// Nothing asks Argo CD to look, so it must learn of the changes from its watches.
    fn self_heal(&self) -> Result<()> {
        let (namespace, person) = (&self.name, self.scope.access.client()?);
        for (path, pointer) in [
            (
                format!("/api/v1/namespaces/{namespace}/configmaps/settings"),
                "/data/edition",
            ),
            (
                format!("/apis/apps/v1/namespaces/{namespace}/deployments/web"),
                "/spec/template/spec/containers/0/image",
            ),
            (ingress(namespace, "web"), "/spec/rules/0/host"),
        ] {
            let change = json!([{"op": "replace", "path": pointer, "value": "tampered"}]);
            patch(&person, &path, "application/json-patch+json", &change)?;
        }
        eventually(|| self.scope.expect_edition(namespace, 2))?;
        self.wait_until_synced().map(drop)
    }

    fn prune(&self) -> Result<()> {
        self.git("rm --quiet pruned-*")?;
        self.commit()?;
        self.compare()?;
        for (path, _) in self.pruned() {
            eventually(|| self.scope.expect_gone(&path))?;
        }
        if self.has_crd() {
            // Argo CD never prunes a CRD. When a person deletes one, it must stop watching the kind.
            let crd =
                "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/coupons.shop.example.com";
            lab::block_on(
                self.scope
                    .access
                    .client()?
                    .send(Method::DELETE, crd, &json!({})),
            )?;
            eventually(|| self.scope.expect_gone(crd))?;
        }
        self.scope.expect_edition(&self.name, 2)
    }

    /// Every CRD that comes or goes makes Argo CD read each destination's OpenAPI document again.
    fn has_crd(&self) -> bool {
        self.server_side && self.scope.path == "/"
    }

    /// Argo CD picks one of an Ingress's two groups by chance, and prunes it only in the group of
    /// its manifest, so it takes several to show a fault. 1.17 itself lists both groups.
    fn pruned_ingresses(&self) -> usize {
        if self.scope.access.name == "old" {
            0
        } else {
            6
        }
    }

    /// The paths and names of the objects that the last commit removes.
    fn pruned(&self) -> Vec<(String, String)> {
        let names = (0..self.pruned_ingresses()).map(|number| format!("pruned-{number}"));
        let mut pruned: Vec<_> = names
            .map(|name| (ingress(&self.name, &name), name))
            .collect();
        let budget = format!(
            "/apis/policy/v1/namespaces/{}/poddisruptionbudgets/pruned",
            self.name
        );
        pruned.push((budget, "pruned".to_owned()));
        if self.has_crd() {
            let coupon = format!(
                "/apis/shop.example.com/v1/namespaces/{}/coupons/spring",
                self.name
            );
            pruned.push((coupon, "spring".to_owned()));
        }
        pruned
    }

    /// Has Argo CD compare Git with the cluster now, and waits until they agree. Gives the time at
    /// which its last sync began.
    pub(super) fn compare(&self) -> Result<Value> {
        let refresh =
            json!({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}});
        patch(
            self.hub,
            &self.path(),
            "application/merge-patch+json",
            &refresh,
        )?;
        self.wait_until_synced()
    }

    fn wait_until_synced(&self) -> Result<Value> {
        let (revision, mut started) = (self.git("rev-parse HEAD")?, Value::Null);
        eventually(|| {
            let application = lab::block_on(self.hub.get(&self.path()))?;
            let (sync, operation) = (
                &application["status"]["sync"],
                &application["status"]["operationState"],
            );
            let is_synced = application["metadata"]["annotations"]["argocd.argoproj.io/refresh"]
                .is_null()
                && application["operation"].is_null()
                && application["status"]["conditions"]
                    .as_array()
                    .is_none_or(Vec::is_empty)
                && sync["status"] == "Synced"
                && sync["revision"] == revision
                && operation["phase"] == "Succeeded"
                && operation["syncResult"]["revision"] == revision;
            ensure!(is_synced, "{}", describe(&application["status"]));
            started = operation["startedAt"].clone();
            Ok(())
        })?;
        Ok(started)
    }

    fn path(&self) -> String {
        format!("{RESOURCES}/applications/{}", self.name)
    }

    fn write(&self, file: &str, manifest: &str, edition: u8) -> Result<()> {
        // Server-side, Argo CD can compare only a manifest in the version that it watches.
        let batch = if self.server_side { "v1" } else { "v1beta1" };
        let manifest = manifest
            .replace("$EDITION", &edition.to_string())
            .replace("$BATCH", batch);
        Ok(fs::write(self.repository.path().join(file), manifest)?)
    }

    fn commit(&self) -> Result<()> {
        self.git("add --all")?;
        self.git("-c user.name=lab -c user.email=lab@example.com commit --quiet --message=change")
            .map(drop)
    }

    fn git(&self, line: &str) -> Result<String> {
        let mut command = process::command("git");
        command
            .args(line.split(' '))
            .current_dir(self.repository.path())
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        Ok(finish("git", &mut command)?.stdout().trim().to_owned())
    }
}

impl fmt::Display for Application<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let side = if self.server_side { "server" } else { "client" };
        write!(formatter, "at {}, {side}-side", self.scope.path)
    }
}

fn describe(status: &Value) -> String {
    let resources = status["resources"].as_array().into_iter().flatten();
    let unsynced: Vec<String> = resources
        .filter(|resource| resource["status"] != "Synced")
        .map(|resource| format!("{}/{}", resource["kind"], resource["name"]).replace('"', ""))
        .collect();
    let operation = &status["operationState"];
    format!(
        "it is {}, with {unsynced:?} not synced and the conditions {}; its last sync is {}: {}",
        status["sync"]["status"], status["conditions"], operation["phase"], operation["message"]
    )
}
