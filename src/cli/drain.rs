//! `kubemeld drain`: moves what a member holds to the others, waits for them, and deletes its copies.

use std::collections::HashSet;
use std::process::ExitCode;

use super::consent::Consent;
use super::extent::{self, Extent};
use super::readiness::Wait;
use super::repairs::Outcome;
use super::{Failure, diff, running};
use crate::fleet::reconcile::report::{Drift, Finding, Remedy};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The member to empty
    member: String,
    /// A member that takes its shares, and the objects that only it holds; may be repeated [default: the others]
    #[arg(long, value_name = "MEMBER", value_delimiter = ',')]
    to: Vec<String>,
    /// Also delete its volume claims, and objects whose deletion takes claims or unmanaged objects with it
    #[arg(long)]
    delete_data: bool,
    /// Also move the workloads that have volume claims, although their data does not move
    #[arg(long)]
    move_without_data: bool,
    #[command(flatten)]
    wait: Wait,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    extent: Extent,
    #[command(flatten)]
    proxy: running::Args,
}

pub(super) async fn run(args: Args) -> Result<ExitCode, Failure> {
    let (proxy, to) = (args.proxy.connect()?, extent::list(&args.to));
    let asked = [
        ("member", Some(&*args.member)),
        ("to", to.as_deref()),
        ("deleteData", args.delete_data.then_some("true")),
        ("moveWithoutData", args.move_without_data.then_some("true")),
    ];
    let (query, plan) = (
        args.extent.query(&asked)?,
        args.extent.plan(&proxy, "drain", &asked).await?,
    );
    // Recording the drain on an object goes without saying, unless something moves with it.
    let shown: Vec<Finding> = plan
        .findings
        .iter()
        .filter(|it| !it.why.is_empty())
        .cloned()
        .collect();
    let changes = plan.findings.iter().any(|it| it.remedy != Remedy::Leave);
    args.consent.obtain(args.proxy.output, changes, |colour| {
        diff::describe(&shown, colour)
    })?;

    let Drift {
        mut findings,
        unread,
        awaited,
    } = plan;
    let left = findings
        .extract_if(.., |it| it.remedy == Remedy::Leave)
        .collect();
    let agreed: Vec<Finding> = findings
        .extract_if(.., |it| it.remedy == Remedy::Delete)
        .collect();
    let mut outcome = Outcome {
        left,
        unread,
        ..Outcome::default()
    };
    outcome.carry_out(&proxy, ("drain", &query), findings).await;
    if outcome.failed.is_empty() && changes {
        outcome.unready = args.wait.until_ready(&proxy, &awaited).await?;
    }
    if !outcome.failed.is_empty() || !outcome.unready.is_empty() {
        super::output::note(&format!(
            "Nothing was deleted on {}. Run the command again to go on.",
            args.member
        ));
    } else if !agreed.is_empty() {
        // The wait may have been long, so only what is still safe to delete is deleted.
        let now: Drift = proxy.get("drain", &query).await?;
        let uids: HashSet<&str> = agreed.iter().map(|it| &*it.fingerprint).collect();
        let own = now
            .findings
            .into_iter()
            .filter(|it| matches!(it.remedy, Remedy::Delete | Remedy::Leave));
        let (deletions, mut left): (Vec<_>, Vec<_>) =
            own.partition(|it| it.remedy == Remedy::Delete && uids.contains(&*it.fingerprint));
        let is_outdated = left.iter().any(|it| it.remedy == Remedy::Delete);
        for finding in left.iter_mut().filter(|it| it.remedy == Remedy::Delete) {
            (finding.remedy, finding.why) = (
                Remedy::Leave,
                "it came after the plan was made; run drain again".to_owned(),
            );
        }
        // A Namespace or CRD could take such a copy with it.
        let deletions = deletions
            .into_iter()
            .filter(|it| !is_outdated || !it.object.is_container());
        outcome.left = left;
        outcome
            .carry_out(&proxy, ("drain", &query), deletions.collect())
            .await;
    }
    outcome.report(&args.proxy)
}
