//! `kubemeld retire`: drops the writes that wait for a member which is gone for good.

use std::process::ExitCode;

use super::{Failure, consent, output, running, status};
use crate::api::Query;
use crate::fleet::reconcile::report::Pending;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The member, which the proxy must no longer be configured with
    member: String,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    proxy: running::Args,
}

pub(super) async fn run(args: Args) -> Result<ExitCode, Failure> {
    let proxy = args.proxy.connect()?;
    let query = Query::default().with("member", &args.member);
    if !args.yes {
        let waiting: Vec<Pending> = proxy
            .post("retire", &query.clone().with("dryRun", "All"), &())
            .await?;
        output::note(&status::pending_table(&waiting));
        consent::confirm("Drop these writes for good?")?;
    }
    let dropped: Vec<Pending> = proxy.post("retire", &query, &()).await?;
    let report = serde_json::json!({"dropped": dropped});
    args.proxy.output.print(&report, || {
        format!(
            "Retired {:?}; writes dropped: {}.\n",
            args.member,
            dropped.len()
        )
    })?;
    Ok(ExitCode::SUCCESS)
}
