//! The members, the proxy before them, and the scopes that each client is pointed at.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::binary;
use crate::lab::release::{V1_17, V1_34};
use crate::lab::{self, Access, Client, Member, PATIENCE, Port, Process, Spec};

/// A scenario's name, and whether it passed.
pub(super) type Outcome = (String, Result<()>);

pub(super) struct Fleet {
    pub(super) proxy: Process,
    /// `old`, which is the home, and `new`.
    pub(super) members: Vec<Member>,
    /// `/`, and each `/clusters/NAME`.
    pub(super) scopes: Vec<Scope>,
    metrics: Port,
    _folder: TempDir,
}

pub(super) struct Scope {
    pub(super) path: String,
    /// Through the proxy.
    pub(super) access: Access,
    /// Each member, asked directly, and whether the scope has it.
    members: Vec<(Client, bool)>,
}

/// How many requests the proxy has answered.
#[derive(Clone, Copy, Debug)]
pub(super) struct Traffic {
    pub(super) writes: u64,
    pub(super) reads: u64,
}

impl Fleet {
    pub(super) fn start(kubemeld: &Path) -> Result<Self> {
        let start = |(name, release)| Spec::new(release).named(name).with_controllers().start();
        let members = lab::in_parallel([("old", V1_17), ("new", V1_34)], start);
        let members = members.into_iter().collect::<Result<Vec<_>>>()?;

        let (folder, metrics) = (lab::scratch("clients")?, Port::reserve()?);
        lab::write_kubeconfig(&folder.path().join(binary::MEMBERS), &members)?;
        let config = json!({
            "apiVersion": "kubemeld.io/v1",
            "metricsListen": metrics.address().to_string(),
            "members": [{"name": "old"}, {"name": "new"}],
            "overrides": [
                {"images": {"docker.io/library": "${member.name}.example"}, "ingressClasses": {"internal": "${member.name}"}},
                {"match": {"kind": "ConfigMap", "name": "settings"}, "patch": {"data": {"member": "${member.name}"}}},
            ],
        });
        fs::write(folder.path().join("config"), config.to_string())?;
        let proxy = binary::serve(kubemeld, folder.path(), &["--config", "config"], None)?;

        let scope = |(context, path): (&str, &str)| -> Result<Scope> {
            let direct = |member: &Member| -> Result<_> {
                Ok((
                    member.admin().client()?,
                    path == "/" || member.name() == context,
                ))
            };
            Ok(Scope {
                path: path.to_owned(),
                access: Access::from_kubeconfig(&folder.path().join(binary::WRITTEN), context)?,
                members: members.iter().map(direct).collect::<Result<_>>()?,
            })
        };
        let scopes = [
            ("fleet", "/"),
            ("old", "/clusters/old"),
            ("new", "/clusters/new"),
        ];
        let scopes = scopes.into_iter().map(scope).collect::<Result<_>>()?;
        Ok(Self {
            proxy,
            members,
            scopes,
            metrics,
            _folder: folder,
        })
    }

    pub(super) fn traffic(&self) -> Result<Traffic> {
        let url = format!("http://{}", self.metrics.address());
        let anonymous = Access {
            token: String::new(),
            ..self.scopes[0].access.at(&url)
        };
        let mut traffic = Traffic {
            writes: 0,
            reads: 0,
        };
        for line in anonymous.client()?.text("/metrics")?.lines() {
            let series = line.strip_prefix("kubemeld_requests_total{");
            let Some((labels, count)) = series.and_then(|it| it.rsplit_once(' ')) else {
                continue;
            };
            let is_verb = |verb: &&str| labels.contains(&format!("verb=\"{verb}\""));
            match ["create", "update", "patch", "delete"].iter().any(is_verb) {
                true => traffic.writes += count.parse::<u64>()?,
                false => traffic.reads += count.parse::<u64>()?,
            }
        }
        ensure!(
            traffic.writes > 0 && traffic.reads > 0,
            "the metrics count no requests"
        );
        Ok(traffic)
    }
}

impl Scope {
    /// Checks that the scope's members, and no others, hold the edition of the objects that both
    /// clients write.
    pub(super) fn expect_edition(&self, namespace: &str, edition: u8) -> Result<()> {
        let (image, host) = (format!("shop:{edition}"), format!("v{edition}.example.com"));
        let settings = format!("/api/v1/namespaces/{namespace}/configmaps/settings");
        self.expect(&settings, "/data/edition", &json!(edition.to_string()))?;
        let web = format!("/apis/apps/v1/namespaces/{namespace}/deployments/web");
        self.expect(
            &web,
            "/spec/template/spec/containers/0/image",
            &json!(if self.path == "/" {
                format!("$MEMBER.example/{image}")
            } else {
                image
            }),
        )?;
        self.expect(
            &ingress(namespace, "web"),
            "/spec/rules/0/host",
            &json!(host),
        )
    }

    /// Checks that the scope's members have `want` at a JSON pointer, and the others no such object.
    /// `$MEMBER` in a text stands for the member's name.
    pub(super) fn expect(&self, path: &str, pointer: &str, want: &Value) -> Result<()> {
        for (member, is_in_scope) in &self.members {
            let object = stored(member, path)?;
            let found = object
                .as_ref()
                .map(|it| it.pointer(pointer).unwrap_or(&Value::Null));
            let member = &member.access().name;
            let own = want.as_str().map(|it| json!(it.replace("$MEMBER", member)));
            let want = is_in_scope.then_some(own.as_ref().unwrap_or(want));
            ensure!(
                found == want,
                "{pointer} of {path} on {member} is {found:?}, not {want:?}"
            );
        }
        Ok(())
    }

    pub(super) fn expect_gone(&self, path: &str) -> Result<()> {
        for (member, _) in &self.members {
            let name = &member.access().name;
            ensure!(stored(member, path)?.is_none(), "{name} still has {path}");
        }
        Ok(())
    }
}

pub(super) fn ingress(namespace: &str, name: &str) -> String {
    format!("/apis/networking.k8s.io/v1/namespaces/{namespace}/ingresses/{name}")
}

/// The object in the version that `path` names, or else in the beta version that an old member has.
fn stored(member: &Client, path: &str) -> Result<Option<Value>> {
    for path in [path, &path.replacen("/v1/", "/v1beta1/", 1)] {
        let request = member.request(Method::GET, path).timeout(PATIENCE);
        let reply = lab::block_on(async { request.send().await })?;
        if reply.status() != StatusCode::NOT_FOUND {
            return Ok(Some(lab::block_on(reply.error_for_status()?.json())?));
        }
    }
    Ok(None)
}

/// Changes an object as a person with kubectl would.
pub(super) fn patch(client: &Client, path: &str, media_type: &str, patch: &Value) -> Result<()> {
    let request = client.request(Method::PATCH, path).timeout(PATIENCE);
    let request = request
        .header("content-type", media_type)
        .body(patch.to_string());
    lab::block_on(async { request.send().await })?.error_for_status()?;
    Ok(())
}

/// Waits until `check` passes, and fails with its last complaint if it never does.
pub(super) fn eventually(mut check: impl FnMut() -> Result<()>) -> Result<()> {
    let mut last = Ok(());
    let waited = lab::poll("that to change", PATIENCE / 2, || {
        last = check();
        Ok(last.is_ok().then_some(()))
    });
    waited.with_context(|| last.map_or_else(|error| format!("{error:#}"), |()| String::new()))
}

/// Runs a program to its end, and fails with its output unless it succeeds.
pub(super) fn finish(name: &str, command: &mut std::process::Command) -> Result<Process> {
    let mut process = Process::spawn(name, command)?;
    let status = process.wait()?;
    ensure!(status.success(), "{status}; {}", process.last_words());
    Ok(process)
}
