//! `kubemeld rollout`: shows the changes that wait at a gate, and lets a person promote or abort them.

mod text;

use std::process::ExitCode;
use std::time::Duration;

use super::Failure;
use super::consent::Consent;
use super::running::{self, Proxy};
use crate::api::Query;
use crate::fleet::rollout::CLUSTER_SCOPED;
use crate::fleet::rollout::report::{
    Abort, AbortAction, Promoted, Promotion, RolloutStatus, Rollouts,
};

const WATCH_POLL: Duration = Duration::from_secs(1);

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Show each rollout's stages and objects, and what it waits for
    Status {
        /// Show every change, until no rollout is left
        #[arg(short, long)]
        watch: bool,
        #[command(flatten)]
        selection: Selection,
    },
    /// Let a rollout through its next gate
    Promote {
        /// Let it through every gate
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        selection: Selection,
    },
    /// Drop what waits, and put back the stages that a rollout has reached
    Abort {
        /// Also delete the volume claims that it has created, and objects whose deletion takes data with it
        #[arg(long)]
        delete_data: bool,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        selection: Selection,
    },
}

#[derive(Debug, clap::Args)]
struct Selection {
    /// Only the rollout in this namespace
    #[arg(short, long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespace: Option<String>,
    /// Only the rollout of cluster-scoped objects that belong to no namespace's
    #[arg(long, conflicts_with = "namespace")]
    cluster_scoped: bool,
    #[command(flatten)]
    proxy: running::Args,
}

pub(super) async fn run(args: Args) -> Result<ExitCode, Failure> {
    match args.command {
        Command::Status { watch, selection } => status(&selection, watch).await,
        Command::Promote {
            all,
            consent,
            selection,
        } => promote(&selection, all, &consent).await,
        Command::Abort {
            delete_data,
            consent,
            selection,
        } => abort(&selection, delete_data, &consent).await,
    }
}

impl Selection {
    async fn rollouts(&self, proxy: &Proxy) -> Result<Rollouts, Failure> {
        let mut query = Query::default();
        if let Some(namespace) = self
            .namespace
            .as_deref()
            .or(self.cluster_scoped.then_some(CLUSTER_SCOPED))
        {
            query.set("namespace", namespace);
        }
        Ok(proxy.get("rollouts", &query).await?)
    }

    /// The path of an action on the one rollout that is selected, and that rollout's title.
    async fn one(&self, proxy: &Proxy, action: &str) -> Result<(String, String), Failure> {
        let found = self.rollouts(proxy).await?;
        match &found.rollouts[..] {
            [] => Err(Failure::new(format!(
                "no such rollout waits, or you may not read its objects\n{}",
                text::elsewhere(&found)
            ))),
            [only] => {
                let namespace = only.namespace.as_deref().unwrap_or(CLUSTER_SCOPED);
                Ok((format!("rollouts/{namespace}/{action}"), text::title(only)))
            }
            several => {
                let flag = |it: &RolloutStatus| {
                    it.namespace
                        .as_ref()
                        .map_or("--cluster-scoped".to_owned(), |it| format!("-n {it}"))
                };
                let flags: Vec<String> = several.iter().map(flag).collect();
                Err(Failure::new(format!(
                    "several rollouts wait; give one of: {}",
                    flags.join(", ")
                )))
            }
        }
    }
}

async fn status(selection: &Selection, watch: bool) -> Result<ExitCode, Failure> {
    let (proxy, mut shown) = (selection.proxy.connect()?, None);
    loop {
        let found = selection.rollouts(&proxy).await?;
        let state: Vec<RolloutStatus> =
            found.rollouts.iter().cloned().map(without_clocks).collect();
        if shown.as_ref() != Some(&state) {
            let gap = if shown.is_some() { "\n" } else { "" };
            selection
                .proxy
                .output
                .print(&found, || gap.to_owned() + &text::status(&found))?;
        }
        if !watch || state.is_empty() {
            return Ok(running::exit_code(state.is_empty()));
        }
        shown = Some(state);
        tokio::time::sleep(WATCH_POLL).await;
    }
}

/// The passing of time alone is no change to show.
fn without_clocks(mut rollout: RolloutStatus) -> RolloutStatus {
    rollout.age_seconds = 0;
    rollout
        .waits_for
        .iter_mut()
        .for_each(|wait| wait.soak_left_seconds = None);
    rollout
}

fn flag(name: &str, is_set: bool) -> Query {
    Query::default().with(name, is_set.to_string())
}

async fn promote(selection: &Selection, all: bool, consent: &Consent) -> Result<ExitCode, Failure> {
    let proxy = selection.proxy.connect()?;
    let (path, title) = selection.one(&proxy, "promote").await?;
    let plan: Promotion = proxy.get(&path, &flag("all", all)).await?;
    consent.obtain(selection.proxy.output, !plan.members.is_empty(), |_| {
        text::promotion(&title, &plan)
    })?;
    let is_whole = plan.warnings.is_empty();
    // The lists may be larger than a request can be, and the proxy goes by the revision.
    let plan = Promotion {
        objects: Vec::new(),
        skips: Vec::new(),
        ..plan
    };
    let promoted: Promoted = proxy.post(&path, &Query::default(), &plan).await?;
    selection
        .proxy
        .output
        .print(&promoted, || text::promoted(&promoted))?;
    Ok(running::exit_code(is_whole && promoted.waiting.is_empty()))
}

async fn abort(
    selection: &Selection,
    delete_data: bool,
    consent: &Consent,
) -> Result<ExitCode, Failure> {
    let (proxy, query) = (selection.proxy.connect()?, flag("deleteData", delete_data));
    let (path, title) = selection.one(&proxy, "abort").await?;
    let plan: Abort = proxy.get(&path, &query).await?;
    consent.obtain(selection.proxy.output, true, |_| {
        text::abort_plan(&title, &plan)
    })?;
    let agreed = Abort {
        revision: plan.revision.clone(),
        ..Abort::default()
    };
    let done: Abort = proxy.post(&path, &query, &agreed).await?;
    selection
        .proxy
        .output
        .print(&done, || text::aborted(&plan, &done))?;
    Ok(running::exit_code(
        done.steps.iter().all(|it| it.action != AbortAction::Leave),
    ))
}
