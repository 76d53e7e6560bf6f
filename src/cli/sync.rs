//! `kubemeld sync`: shows what would bring the other members in line with one, asks, and does it.

use std::process::ExitCode;

use super::consent::Consent;
use super::extent::{self, Extent};
use super::repairs::Outcome;
use super::{Failure, running};
use crate::api::Query;
use crate::fleet::reconcile::report::Remedy;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The member whose copies are right
    #[arg(long, value_name = "MEMBER")]
    from: String,
    /// Change only this member; may be repeated [default: all]
    #[arg(long, value_name = "MEMBER", value_delimiter = ',')]
    to: Vec<String>,
    /// Also delete the copies that placement no longer wants
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    extent: Extent,
    #[command(flatten)]
    proxy: running::Args,
}

pub(super) async fn run(args: Args) -> Result<ExitCode, Failure> {
    let (proxy, to) = (args.proxy.connect()?, extent::list(&args.to));
    let members = [("from", Some(args.from.as_str())), ("to", to.as_deref())];
    let mut drift = args.extent.plan(&proxy, "drift", &members).await?;
    let is_planned = |it| it != Remedy::Leave && (it != Remedy::Prune || args.prune);
    let (mut outcome, plan) =
        Outcome::begin(&mut drift, &args.consent, args.proxy.output, is_planned)?;
    outcome
        .carry_out(&proxy, ("repair", &Query::default()), plan)
        .await;
    outcome.report(&args.proxy)
}
