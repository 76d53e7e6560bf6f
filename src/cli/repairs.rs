//! Carries out a plan's findings through the running proxy, many at a time, and reports what came of it.

use std::process::ExitCode;

use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use serde::Serialize;

use super::consent::Consent;
use super::readiness::Unready;
use super::running::{self, Form, Proxy};
use super::{Failure, diff, output};
use crate::api::{ApiError, Query};
use crate::fleet::reconcile::report::{Drift, Finding, Remedy, Repaired};

/// A repair takes three round trips or more, so few at a time would take minutes with distant members.
const MAX_PARALLEL_REPAIRS: usize = 96;

#[derive(Default, Serialize)]
pub(super) struct Outcome {
    pub(super) done: Vec<Finding>,
    pub(super) failed: Vec<Failed>,
    /// What the command does not do, or not without a further flag.
    pub(super) left: Vec<Finding>,
    pub(super) unread: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) unready: Vec<Unready>,
}

#[derive(Serialize)]
pub(super) struct Failed {
    #[serde(flatten)]
    finding: Finding,
    error: String,
}

impl Outcome {
    /// Shows the findings of `drift` for which `is_planned` holds, and gives them once the user has
    /// agreed. The outcome begins with the others.
    pub(super) fn begin(
        drift: &mut Drift,
        consent: &Consent,
        form: Form,
        is_planned: impl Fn(Remedy) -> bool,
    ) -> Result<(Self, Vec<Finding>), Failure> {
        let (plan, left): (Vec<_>, Vec<_>) = drift
            .findings
            .drain(..)
            .partition(|it| is_planned(it.remedy));
        consent.obtain(form, !plan.is_empty(), |colour| {
            diff::describe(&plan, colour)
        })?;
        Ok((
            Self {
                left,
                unread: drift.unread.clone(),
                ..Self::default()
            },
            plan,
        ))
    }

    /// Sends each finding to `path`. What fails is tried again while others succeed, since it may have
    /// lacked one of them, such as its owner.
    pub(super) async fn carry_out(
        &mut self,
        proxy: &Proxy,
        (path, query): (&str, &Query),
        mut plan: Vec<Finding>,
    ) {
        let progress = ProgressBar::new(plan.len() as u64);
        loop {
            let (done_before, mut failed) = (self.done.len(), Vec::new());
            for wave in plan.chunk_by(|one, other| one.wave == other.wave) {
                let repairs = stream::iter(wave).map(async |finding| {
                    (finding.clone(), repair(proxy, path, query, finding).await)
                });
                let mut repairs = repairs.buffered(MAX_PARALLEL_REPAIRS);
                while let Some((finding, repaired)) = repairs.next().await {
                    match repaired {
                        Ok(Repaired { warnings }) => {
                            let note = |warning| {
                                output::note(&format!("warning: {}: {warning}", finding.object))
                            };
                            progress.suspend(|| warnings.iter().for_each(note));
                            progress.inc(1);
                            self.done.push(finding);
                        }
                        Err(error) => failed.push(Failed {
                            finding,
                            error: error.to_string(),
                        }),
                    }
                }
            }
            if failed.is_empty() || self.done.len() == done_before {
                self.failed.extend(failed);
                return progress.finish_and_clear();
            }
            plan = failed.into_iter().map(|it| it.finding).collect();
        }
    }

    /// Prints the outcome. A copy that only `--prune` would delete needs no attention.
    pub(super) fn report(&self, args: &running::Args) -> Result<ExitCode, Failure> {
        args.output.print(self, || summary(self))?;
        let is_whole = self.left.iter().all(|it| it.remedy == Remedy::Prune)
            && self.unread.is_empty()
            && self.unready.is_empty();
        Ok(if self.failed.is_empty() {
            running::exit_code(is_whole)
        } else {
            ExitCode::FAILURE
        })
    }
}

async fn repair(
    proxy: &Proxy,
    path: &str,
    query: &Query,
    finding: &Finding,
) -> Result<Repaired, ApiError> {
    // These may be larger than a request can be, and the proxy goes by the fingerprint.
    let finding = Finding {
        diff: String::new(),
        takes: Vec::new(),
        ..finding.clone()
    };
    proxy.post(path, query, &finding).await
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
        .chain(outcome.unready.iter().map(|it| format!("not ready: {it}")))
        .chain([counts])
        .map(|line| crate::api::text::printable(&line) + "\n")
        .collect()
}
