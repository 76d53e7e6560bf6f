//! `kubemeld sync`: shows what would bring the other members in line with one, asks, and does it.

use std::io::{self, Write};
use std::process::ExitCode;

use indicatif::ProgressBar;
use serde::Serialize;

use super::diff::{self, Extent};
use super::running::{self, Form, Proxy};
use super::{Failure, output};
use crate::api::{ApiError, Query};
use crate::fleet::reconcile::report::{Finding, Remedy, Repaired};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The member whose copies are right
    #[arg(long, value_name = "MEMBER")]
    from: String,
    /// Also delete the copies that placement no longer wants
    #[arg(long)]
    prune: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    extent: Extent,
    #[command(flatten)]
    proxy: running::Args,
}

#[derive(Default, Serialize)]
struct Outcome {
    done: Vec<Finding>,
    failed: Vec<Failed>,
    /// What `sync` does not mend, or not without `--prune`.
    left: Vec<Finding>,
    unread: Vec<String>,
}

#[derive(Serialize)]
struct Failed {
    #[serde(flatten)]
    finding: Finding,
    error: String,
}

pub(super) async fn run(args: Args) -> Result<ExitCode, Failure> {
    let proxy = args.proxy.connect()?;
    let from = [("from", Some(args.from.as_str()))];
    let drift = args.extent.drift(&proxy, &from).await?;
    let is_planned = |finding: &Finding| match finding.remedy {
        Remedy::Leave => false,
        Remedy::Prune => args.prune,
        _ => true,
    };
    let (plan, left): (Vec<_>, Vec<_>) = drift.findings.into_iter().partition(is_planned);
    match args.proxy.output {
        Form::Text => output::print(&diff::describe(&plan, diff::wants_colour(&io::stdout())))?,
        Form::Json if args.yes => {}
        Form::Json => output::note(&diff::describe(&plan, false)),
    }
    if !plan.is_empty() && !args.yes {
        confirm("Carry this out?")?;
    }

    let mut outcome = Outcome {
        left,
        unread: drift.unread,
        ..Outcome::default()
    };
    execute(&proxy, plan, &mut outcome).await;
    args.proxy.output.print(&outcome, || summary(&outcome))?;
    if !outcome.failed.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    let only_unwanted = outcome
        .left
        .iter()
        .all(|finding| finding.remedy == Remedy::Prune);
    Ok(running::exit_code(
        only_unwanted && outcome.unread.is_empty(),
    ))
}

/// Fails unless the user answers yes.
pub(super) fn confirm(question: &str) -> Result<(), Failure> {
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    tokio::task::block_in_place(|| io::stdin().read_line(&mut answer))?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Failure::new("nothing was changed; answer y, or give --yes")),
    }
}

async fn execute(proxy: &Proxy, mut plan: Vec<Finding>, outcome: &mut Outcome) {
    let progress = ProgressBar::new(plan.len() as u64);
    // What fails is tried again while others succeed: it may have lacked one of them, such as its owner.
    loop {
        let done_before = outcome.done.len();
        for finding in plan {
            match repair(proxy, &finding).await {
                Ok(repaired) => {
                    let note =
                        |warning| output::note(&format!("warning: {}: {warning}", finding.object));
                    progress.suspend(|| repaired.warnings.iter().for_each(note));
                    progress.inc(1);
                    outcome.done.push(finding);
                }
                Err(error) => outcome.failed.push(Failed {
                    finding,
                    error: error.to_string(),
                }),
            }
        }
        if outcome.failed.is_empty() || outcome.done.len() == done_before {
            return progress.finish_and_clear();
        }
        plan = outcome
            .failed
            .drain(..)
            .map(|failed| failed.finding)
            .collect();
    }
}

async fn repair(proxy: &Proxy, finding: &Finding) -> Result<Repaired, ApiError> {
    // These may be larger than a request can be, and the proxy goes by the fingerprint.
    let finding = Finding {
        diff: String::new(),
        takes: Vec::new(),
        ..finding.clone()
    };
    proxy.post("repair", &Query::default(), &finding).await
}

fn summary(outcome: &Outcome) -> String {
    let failed = outcome.failed.iter().map(|Failed { finding, error }| {
        format!(
            "failed to {} {} on {}: {error}",
            finding.remedy, finding.object, finding.member
        )
    });
    let left = outcome.left.iter().map(|finding| {
        let hint = if finding.remedy == Remedy::Prune {
            " (--prune deletes it)"
        } else {
            ""
        };
        format!(
            "left {} on {}: {}{hint}",
            finding.object, finding.member, finding.why
        )
    });
    let counts = format!(
        "{} done, {} failed, {} left.",
        outcome.done.len(),
        outcome.failed.len(),
        outcome.left.len()
    );
    failed
        .chain(left)
        .chain([counts])
        .map(|line| crate::api::text::printable(&line) + "\n")
        .collect()
}
