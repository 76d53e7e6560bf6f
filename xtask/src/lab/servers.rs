//! The processes of one member, and the flags that each release needs.

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::Result;
use rcgen::KeyPair;
use reqwest::Method;
use serde_json::json;
use tempfile::TempDir;

use super::etcd::Etcd;
use super::release::{V1_20, V1_24, V1_32};
use super::{
    Access, Authority, Port, Process, Release, Spec, Tool, block_on, process, random_hex, scratch,
    write_kubeconfig,
};

/// What works without nodes. `cronjob` and `disruption` are left to tests that run them through the
/// proxy, and the controllers that put objects into every namespace are left out.
const CONTROLLERS: &str = "clusterrole-aggregation,daemonset,deployment,endpoint,garbagecollector,job,\
    namespace,persistentvolume-binder,pv-protection,pvc-protection,replicaset,replicationcontroller,statefulset";

/// The group that is bound to `cluster-admin`.
pub(super) const ADMINS: &str = "lab:admins";

#[derive(Debug)]
pub(super) struct Servers {
    /// The token of a user in `system:masters`, who makes the first binding and runs the controllers.
    root_token: String,
    running: Vec<Process>,
    etcd: Etcd,
    spec: Spec,
    port: Port,
    folder: TempDir,
}

impl Servers {
    /// Starts etcd and writes the API server's files. `tokens` is its token file.
    pub(super) fn prepare(spec: Spec, authority: &Authority, tokens: &str) -> Result<Self> {
        let folder = scratch(&spec.name)?;
        let serving = authority.server()?;
        let service_accounts = KeyPair::generate()?;
        let root_token = random_hex(16);
        let tokens = format!("{tokens}{root_token},root,root,system:masters\n");
        for (name, content) in [
            ("ca.crt", authority.root.certificate.as_str()),
            ("serving.crt", &serving.certificate),
            ("serving.key", &serving.key),
            ("service-accounts.pub", &service_accounts.public_key_pem()),
            ("service-accounts.key", &service_accounts.serialize_pem()),
            ("tokens.csv", &tokens),
        ] {
            fs::write(folder.path().join(name), content)?;
        }
        let port = Port::reserve()?;
        let apart = (u64::from(port.slot()) + 1) * 10_000_000;
        let etcd = Etcd::start(
            &folder.path().join("etcd"),
            spec.first_revision.unwrap_or(apart),
        )?;
        Ok(Self {
            root_token,
            running: Vec::new(),
            etcd,
            spec,
            port,
            folder,
        })
    }

    pub(super) fn url(&self) -> String {
        format!("https://{}", self.port.address())
    }

    pub(super) fn etcd_url(&self) -> String {
        self.etcd.url()
    }

    /// Takes effect at the next start.
    pub(super) fn set_release(&mut self, release: Release) {
        self.spec.release = release;
    }

    /// Starts the API server, waits until it serves, and starts the controllers if there are any.
    pub(super) fn start(&mut self, admin: &Access) -> Result<()> {
        self.stop();
        let release = self.spec.release;
        let mut command = process::command(Tool::ApiServer(release).path()?);
        command
            .env_clear()
            .current_dir(self.folder.path())
            .args(self.flags());
        let mut server = Process::spawn(&format!("kube-apiserver {release}"), &mut command)?;

        let root = Access {
            token: self.root_token.clone(),
            ..admin.clone()
        };
        wait_until_serving(&mut server, &root)?;
        bind_admins(&root)?;
        wait_until_serving(&mut server, admin)?;
        self.running.push(server);

        if self.spec.controllers {
            let kubeconfig = self.folder.path().join("kubeconfig");
            write_kubeconfig(&kubeconfig, &[root])?;
            self.running
                .push(controller_manager(release, &kubeconfig, CONTROLLERS)?);
        }
        Ok(())
    }

    /// Kills all but etcd.
    pub(super) fn stop(&mut self) {
        self.running.clear();
    }

    fn flags(&self) -> Vec<String> {
        let release = self.spec.release;
        let services = Ipv4Addr::from_bits(10 << 24 | u32::from(self.port.slot()) << 12);
        let mut flags = vec![
            format!("--etcd-servers={}", self.etcd.url()),
            format!("--secure-port={}", self.port.number()),
            format!("--service-cluster-ip-range={services}/20"),
        ];
        let mut add = |more: &[&str]| flags.extend(more.iter().map(|flag| flag.to_string()));
        add(&[
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            // Endpoints may not hold a loopback address.
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=serving.crt",
            "--tls-private-key-file=serving.key",
            "--client-ca-file=ca.crt",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            // All tests are one user, and one test's burst must not get another a 429.
            "--max-requests-inflight=8000",
            "--max-mutating-requests-inflight=4000",
            "--service-account-key-file=service-accounts.pub",
            "--disable-admission-plugins=ServiceAccount",
        ]);
        if release >= V1_20 {
            add(&[
                "--service-account-issuer=https://kubernetes.default.svc",
                "--service-account-signing-key-file=service-accounts.key",
            ]);
        }
        if release < V1_20 {
            // These remember 100 changes of a resource in all namespaces together, so a burst from
            // one test would expire the version that another is about to watch from.
            add(&["--default-watch-cache-size=5000"]);
        }
        if release < V1_24 {
            add(&["--insecure-port=0"]);
        }
        if release >= V1_32 {
            // The cache of these releases needs progress reports that etcd 3.4.16 does not send.
            add(&["--watch-cache=false"]);
        }
        flags.extend(self.spec.flags.iter().cloned());
        flags
    }
}

fn wait_until_serving(server: &mut Process, user: &Access) -> Result<()> {
    // A server reports health a moment before it has made its first objects.
    let client = user.client()?;
    let signs = [
        "/healthz",
        "/api/v1/namespaces/kube-system",
        "/api/v1/namespaces/default/services/kubernetes",
    ];
    server.wait_until("it serves", |_| {
        signs.iter().all(|path| client.text(path).is_ok())
    })
}

fn bind_admins(root: &Access) -> Result<()> {
    let path = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/lab-admins";
    let binding = json!({
        "metadata": {"name": "lab-admins"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "Group", "name": ADMINS}],
    });
    block_on(root.client()?.send(Method::PUT, path, &binding))
}

/// Runs the named controllers (`cronjob,disruption`) against a kubeconfig's current context.
pub fn controller_manager(
    release: Release,
    kubeconfig: &Path,
    controllers: &str,
) -> Result<Process> {
    let mut command = process::command(Tool::ControllerManager(release).path()?);
    command
        .env_clear()
        .arg("--kubeconfig")
        .arg(kubeconfig)
        .args(["--leader-elect=false", "--secure-port=0"])
        // At the default of 20 a second, tests that share a member would queue behind each other.
        .args(["--kube-api-qps=200", "--kube-api-burst=400"])
        .arg(format!("--controllers={controllers}"));
    if release < V1_24 {
        command.arg("--port=0");
    }
    if controllers.contains("persistentvolume") {
        // The volume controllers would make this folder under /usr/libexec.
        command
            .arg("--flex-volume-plugin-dir")
            .arg(kubeconfig.with_file_name("volume-plugins"));
    }
    Process::spawn(&format!("kube-controller-manager {release}"), &mut command)
}
