//! `kubemeld plan`: what the upgrade of one member would break or change. It changes nothing.

use std::process::ExitCode;

use super::extent::Extent;
use super::{Failure, output, running};
use crate::api::text::printable;
use crate::fleet::reconcile::report::{Concern, Topic, UpgradePlan};
use crate::schema::Release;
use crate::server::RemovedVersionUse;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The member that is to be upgraded
    member: String,
    /// The Kubernetes release that it is to run, such as 1.25
    #[arg(long, value_name = "RELEASE")]
    to: Release,
    #[command(flatten)]
    extent: Extent,
    #[command(flatten)]
    proxy: running::Args,
}

pub(super) async fn run(args: Args) -> Result<ExitCode, Failure> {
    let (proxy, to) = (args.proxy.connect()?, args.to.to_string());
    let query = args
        .extent
        .query(&[("member", Some(&args.member)), ("to", Some(&to))])?;
    let mut plan: UpgradePlan = proxy.get("upgrade", &query).await?;
    let is_removed = |used: &RemovedVersionUse| {
        used.removed_in
            .parse()
            .is_ok_and(|it: Release| it <= args.to)
    };
    match proxy.removed_versions().await? {
        Some(uses) => plan
            .concerns
            .extend(uses.into_iter().filter(is_removed).map(of_caller)),
        None => plan
            .unread
            .push("the callers were not searched: that needs the right to get /metrics".to_owned()),
    }
    plan.unread
        .iter()
        .for_each(|unread| output::note(&format!("warning: {unread}")));
    args.proxy
        .output
        .print(&plan, || text(&args.member, &plan))?;
    Ok(running::exit_code(
        plan.concerns.is_empty() && plan.unread.is_empty(),
    ))
}

fn of_caller(used: RemovedVersionUse) -> Concern {
    Concern {
        topic: Topic::Caller,
        object: None,
        problem: format!(
            "{} uses {} {} with {}, last at {:.0}",
            used.user, used.api_version, used.resource, used.client, used.last_seen
        ),
        remedy: "update that client or its manifests, or keep it behind kubemeld".to_owned(),
    }
}

fn text(member: &str, plan: &UpgradePlan) -> String {
    let line = |concern: &Concern| {
        let subject = concern
            .object
            .as_ref()
            .map_or("a caller".to_owned(), ToString::to_string);
        format!(
            "{subject}: {}. Remedy: {}.",
            concern.problem, concern.remedy
        )
    };
    let count = match plan.concerns.len() {
        0 if plan.unread.is_empty() => "Nothing needs".to_owned(),
        0 => "Nothing that could be searched needs".to_owned(),
        1 => "1 thing needs".to_owned(),
        count => format!("{count} things need"),
    };
    let last = format!(
        "{count} attention before {member} goes from {} to {}.",
        plan.from, plan.to
    );
    plan.concerns
        .iter()
        .map(line)
        .chain([last])
        .map(|it| printable(&it) + "\n")
        .collect()
}
