//! `kubemeld render`: what each member would get of some manifests, translated and overridden.

use std::path::PathBuf;
use std::process::ExitCode;

use http::Method;
use serde_json::{Value, json};

use super::inputs::{self, Input};
use super::running::{self, Proxy};
use super::{Failure, output};
use crate::api::{ApiError, Query, Reply, media, object, text, yaml};
use crate::config::{Config, FLEET_CONTEXT, Flags};
use crate::fleet::Fleet;
use crate::fleet::reconcile::PREFIX;
use crate::fleet::reconcile::render::{Rendered, RenderedCopy};
use crate::member::Outgoing;
use crate::server::{self, Roster};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// A YAML or JSON file, a folder to search for them, or - for standard input; may be repeated
    #[arg(short, long, value_name = "FILE|DIR|-", required = true)]
    filename: Vec<PathBuf>,
    /// Only what this member would get
    #[arg(long, value_name = "NAME")]
    member: Option<String>,
    /// The namespace of the manifests that name none
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// Go by this config file and ask its members, in place of a running proxy
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    proxy: running::Args,
}

/// Who renders: a running proxy, or a fleet of this process's own.
enum Renderer {
    Running(Proxy),
    Own(Fleet),
}

impl Renderer {
    async fn render(&self, query: &Query, manifest: &Value) -> Result<Rendered, ApiError> {
        match self {
            Self::Running(proxy) => proxy.post("render", query, manifest).await,
            Self::Own(fleet) => {
                let request = Outgoing {
                    method: Method::POST,
                    body: object::to_bytes(manifest),
                    ..Outgoing::get(format!("{PREFIX}render"), media::JSON)
                };
                let reply = Reply::read(fleet.administer(request, query).await?).await?;
                serde_json::from_value(reply.body).map_err(ApiError::internal)
            }
        }
    }
}

pub(super) async fn run(args: Args) -> Result<ExitCode, Failure> {
    let mut manifests = Vec::new();
    for input in inputs::find(&args.filename)? {
        let read = read(&input).map_err(|Failure(why)| Failure::new(format!("{input}: {why}")))?;
        manifests.extend(
            read.into_iter()
                .map(|(line, manifest)| (format!("{input}:{line}"), manifest)),
        );
    }
    if manifests.is_empty() {
        return Err(Failure::new("the input holds no manifest"));
    }
    let renderer = match args.config {
        Some(_) => {
            let flags = Flags {
                config: args.config,
                kubeconfig: args.proxy.kubeconfig.clone(),
                ..Flags::default()
            };
            Renderer::Own(own_fleet(&Config::load(&flags)?, &args.proxy.context).await?)
        }
        None => Renderer::Running(args.proxy.connect()?),
    };
    let mut query = Query::default().with("namespace", args.namespace);
    args.member
        .iter()
        .for_each(|member| query.set("member", member));
    let mut copies = Vec::new();
    for (place, manifest) in &manifests {
        let place = format!(
            "{place}: {} {:?}",
            manifest["kind"].as_str().unwrap_or_default(),
            object::name(manifest)
        );
        let rendered = renderer
            .render(&query, manifest)
            .await
            .map_err(|why| Failure::new(format!("{place}: {why}")))?;
        for warning in rendered.warnings {
            output::note(&format!("warning: {place}: {warning}"));
        }
        copies.extend(rendered.copies);
    }
    let documents: Vec<String> = copies.iter().map(document).collect::<Result<_, _>>()?;
    args.proxy
        .output
        .print(&json!({"copies": copies}), || documents.concat())?;
    Ok(ExitCode::SUCCESS)
}

/// The fleet that `context` would stand for in the proxy's kubeconfig.
async fn own_fleet(config: &Config, context: &str) -> Result<Fleet, Failure> {
    let path = if context == FLEET_CONTEXT {
        "/".to_owned()
    } else {
        format!("/{context}")
    };
    let scope = config.scopes().find(|scope| scope.path == path);
    let scope = scope.ok_or_else(|| {
        Failure::new(format!(
            "the config has no fleet {context:?}; use fleet or fleets/NAME"
        ))
    })?;
    let members = server::all_members(config).await?;
    for warning in config.override_warnings(&members) {
        output::note(&format!("warning: {warning}"));
    }
    let roster = Roster::start(&members, crate::rules::load(&config.rules)?);
    roster.settled().await;
    Ok(server::fleet_without_journal(scope, config, &roster).await?)
}

fn document(copy: &RenderedCopy) -> Result<String, Failure> {
    let yaml = serde_saphyr::to_string(&copy.object)?;
    Ok(format!(
        "---\n# member: {}\n{yaml}",
        text::printable(&copy.member)
    ))
}

/// Each manifest of a file with its first line. A `List` stands for its items.
fn read(input: &Input) -> Result<Vec<(usize, Value)>, Failure> {
    let (bytes, mut manifests) = (input.read()?, Vec::new());
    for document in yaml::documents(&yaml::decode(&bytes)?)
        .iter()
        .filter(|it| !it.is_empty())
    {
        let parsed: Value = document.parse_manifest()?;
        let items = parsed["items"].as_array().filter(|_| {
            parsed["kind"]
                .as_str()
                .is_some_and(|it| it.ends_with("List"))
        });
        for manifest in items.map_or(std::slice::from_ref(&parsed), Vec::as_slice) {
            match manifest["apiVersion"].is_string() && manifest["kind"].is_string() {
                true => manifests.push((document.line, manifest.clone())),
                // A folder may hold other YAML, such as a chart's values.
                false if matches!(input, Input::Found(_)) || manifest.is_null() => {}
                false => {
                    return Err(Failure::new(format!(
                        "line {}: a manifest needs apiVersion and kind",
                        document.line
                    )));
                }
            }
        }
    }
    Ok(manifests)
}
