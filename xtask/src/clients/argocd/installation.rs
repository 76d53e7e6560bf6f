//! Argo CD's repo server and application controller, with Redis. Its API server is not needed:
//! Applications are written to the hub, and their status is read there.

use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::clients::fleet::{Fleet, eventually};
use crate::lab::{self, Client, Port, Process, Tool, process};

/// Where Applications and AppProjects are, on the hub.
pub(super) const RESOURCES: &str = "/apis/argoproj.io/v1alpha1/namespaces/argocd";

pub(super) struct Installation {
    /// The member `new`, asked directly.
    pub(super) hub: Client,
    controller: Process,
    _servers: [Process; 2],
    _ports: [Port; 4],
    _folder: TempDir,
}

impl Installation {
    pub(super) fn start(fleet: &Fleet) -> Result<Self> {
        let (argocd, folder) = (Tool::ArgoCd.path()?, lab::scratch("argocd")?);
        let hub = fleet.members[1].admin().client()?;
        configure(&hub, fleet)?;
        lab::write_kubeconfig(&folder.path().join("kubeconfig"), &[hub.access()])?;
        let ports = [
            Port::reserve()?,
            Port::reserve()?,
            Port::reserve()?,
            Port::reserve()?,
        ];
        let [redis_port, repo_port, repo_metrics, metrics] = &ports;
        let redis_flag = format!("--redis={}", redis_port.address());

        let mut command = process::command(Tool::Redis.path()?);
        command.env_clear().current_dir(folder.path());
        command.args(["--bind", "127.0.0.1", "--save", "", "--port"]);
        command.arg(redis_port.number().to_string());
        let redis = listening("Redis", &mut command, redis_port)?;

        let mut command = component(&argocd, "argocd-repo-server", folder.path())?;
        command
            .args([
                "--address=127.0.0.1",
                "--metrics-address=127.0.0.1",
                "--disable-tls",
                &redis_flag,
            ])
            .arg(format!("--port={}", repo_port.number()))
            .arg(format!("--metrics-port={}", repo_metrics.number()));
        let repo_server = listening("Argo CD's repo server", &mut command, repo_port)?;

        let mut command = component(&argocd, "argocd-application-controller", folder.path())?;
        command
            .args(["--kubeconfig=kubeconfig", "--namespace=argocd", &redis_flag])
            .args(["--repo-server-plaintext", "--self-heal-timeout-seconds=1"])
            .arg(format!("--repo-server={}", repo_port.address()))
            // It has no flag for this port's address, and listens on every interface.
            .arg(format!("--metrics-port={}", metrics.number()));
        let controller = listening("Argo CD's controller", &mut command, metrics)?;
        Ok(Self {
            hub,
            controller,
            _servers: [redis, repo_server],
            _ports: ports,
            _folder: folder,
        })
    }

    pub(super) fn last_words(&self) -> String {
        self.controller.last_words()
    }
}

/// The one `argocd` binary, as the component `name`, with all of its files in `folder`.
fn component(argocd: &Path, name: &str, folder: &Path) -> Result<Command> {
    let mut command = process::command(argocd);
    command
        .args(["--loglevel=warn", "--logformat=text"])
        .current_dir(folder)
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("ARGOCD_BINARY_NAME", name)
        .env("ARGOCD_FAKE_IN_CLUSTER", "true")
        .env("ARGOCD_LOG_LEVEL", "warn")
        .env("ARGOCD_GPG_ENABLED", "false")
        // Otherwise its gRPC client asks DNS for a service config.
        .env("GRPC_ENABLE_TXT_SERVICE_CONFIG", "false")
        .env("KUBECONFIG", folder.join("kubeconfig"));
    for variable in [
        "HOME",
        "TMPDIR",
        "ARGOCD_SSH_DATA_PATH",
        "ARGOCD_TLS_DATA_PATH",
        "ARGOCD_PLUGINSOCKFILEPATH",
    ] {
        fs::create_dir_all(folder.join(variable))?;
        command.env(variable, folder.join(variable));
    }
    Ok(command)
}

fn listening(name: &str, command: &mut Command, port: &Port) -> Result<Process> {
    let mut process = Process::spawn(name, command)?;
    process.wait_until("it listens", |_| TcpStream::connect(port.address()).is_ok())?;
    Ok(process)
}

/// Gives the hub Argo CD's kinds and settings, and each scope as a destination.
fn configure(hub: &Client, fleet: &Fleet) -> Result<()> {
    let create = |path: &str, object: &Value| lab::block_on(hub.send(Method::POST, path, object));
    for (kind, plural) in [
        ("Application", "applications"),
        ("AppProject", "appprojects"),
    ] {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let version = json!({"name": "v1alpha1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
        let spec = json!({
            "group": "argoproj.io", "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural}, "versions": [version],
        });
        let crd = json!({"metadata": {"name": format!("{plural}.argoproj.io")}, "spec": spec});
        create(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            &crd,
        )?;
        eventually(|| hub.text(&format!("{RESOURCES}/{plural}")).map(drop))?;
    }
    create(
        "/api/v1/namespaces",
        &json!({"metadata": {"name": "argocd"}}),
    )?;
    let secrets = "/api/v1/namespaces/argocd/secrets";
    let metadata = |name| json!({"name": name, "labels": {"app.kubernetes.io/part-of": "argocd"}});
    // Without this it would also take the hub as a destination, by a name that only a pod resolves.
    let settings =
        json!({"metadata": metadata("argocd-cm"), "data": {"cluster.inClusterEnabled": "false"}});
    create("/api/v1/namespaces/argocd/configmaps", &settings)?;
    let key = json!({"server.secretkey": lab::random_hex(16)});
    create(
        secrets,
        &json!({"metadata": metadata("argocd-secret"), "stringData": key}),
    )?;
    let project = json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": {"name": "default"},
        "spec": {
            "sourceRepos": ["*"],
            "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        },
    });
    create(&format!("{RESOURCES}/appprojects"), &project)?;
    for access in fleet.scopes.iter().map(|scope| &scope.access) {
        let tls = json!({"caData": BASE64_STANDARD.encode(&access.ca)});
        let config = json!({"bearerToken": access.token, "tlsClientConfig": tls});
        let destination = json!({
            "metadata": {"name": access.name, "labels": {"argocd.argoproj.io/secret-type": "cluster"}},
            "stringData": {"name": access.name, "server": access.url, "config": config.to_string()},
        });
        create(secrets, &destination)?;
    }
    Ok(())
}
