//! `kubemeld join`: gives one member the copies that it lacks, and waits until they are ready.

use std::process::ExitCode;

use super::consent::Consent;
use super::extent::Extent;
use super::readiness::Wait;
use super::repairs::Outcome;
use super::{Failure, running};
use crate::fleet::reconcile::report::Remedy;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The member that joins, which the proxy must be configured with already
    #[arg(value_name = "NEW")]
    member: String,
    /// The member to copy from
    #[arg(long, value_name = "MEMBER")]
    from: String,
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
    let proxy = args.proxy.connect()?;
    let asked = [
        ("from", Some(&*args.from)),
        ("to", Some(&*args.member)),
        ("join", Some("true")),
    ];
    let mut drift = args.extent.plan(&proxy, "drift", &asked).await?;
    let is_planned = |it| it != Remedy::Leave;
    let (mut outcome, plan) =
        Outcome::begin(&mut drift, &args.consent, args.proxy.output, is_planned)?;
    outcome
        .carry_out(&proxy, ("repair", &args.extent.query(&asked)?), plan)
        .await;
    if outcome.failed.is_empty() {
        outcome.unready = args.wait.until_ready(&proxy, &drift.awaited).await?;
    }
    outcome.report(&args.proxy)
}
