//! `kubemeld migrate`: makes one member independent of translation.

use std::process::ExitCode;

use super::consent::Consent;
use super::extent::Extent;
use super::repairs::Outcome;
use super::{Failure, running};
use crate::api::Query;
use crate::fleet::reconcile::report::Remedy;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The member whose objects are rewritten; no other is changed
    member: String,
    /// Give Helm's records the manifests back that they had before
    #[arg(long)]
    undo: bool,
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
        ("member", Some(&*args.member)),
        ("undo", args.undo.then_some("true")),
    ];
    let mut drift = args.extent.plan(&proxy, "migrate", &asked).await?;
    let is_planned = |it| it != Remedy::Leave;
    let (mut outcome, plan) =
        Outcome::begin(&mut drift, &args.consent, args.proxy.output, is_planned)?;
    outcome
        .carry_out(&proxy, ("migrate", &Query::default()), plan)
        .await;
    outcome.report(&args.proxy)
}
