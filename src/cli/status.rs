//! `kubemeld status`: the members' health, the writes that some member has not got, the retained
//! fields that can now take effect, and who still uses versions that Kubernetes has removed.

mod object;

use std::process::ExitCode;

use serde_json::json;

use super::output::{age, table_of};
use super::{Failure, output, running};
use crate::api::Query;
use crate::fleet::reconcile::report::{Dormant, DormantFields, MemberStatus, Pending, Status};
use crate::server::RemovedVersionUse;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Show this object's state on each member instead, and why it is not ready
    #[arg(value_name = "KIND/NAME", value_parser = object::parse)]
    object: Option<object::Named>,
    /// The namespace of that object
    #[arg(short, long, default_value = "default", requires = "object")]
    namespace: String,
    #[command(flatten)]
    proxy: running::Args,
}

pub(super) async fn run(args: Args) -> Result<ExitCode, Failure> {
    if let Some(named) = args.object {
        return object::run(named, &args.namespace, &args.proxy).await;
    }
    let args = args.proxy;
    let (proxy, query) = (args.connect()?, Query::default());
    let status: Status = proxy.get("status", &query).await?;
    let removed = proxy.removed_versions().await?;
    let Dormant { dormant, unread } = match proxy.get("dormant", &query).await {
        // The proxy is of an earlier release than this command.
        Err(error) if error.is_not_found() => Dormant::default(),
        searched => searched?,
    };
    for problem in &unread {
        output::note(&format!("warning: {problem}"));
    }
    let report = json!({
        "members": status.members,
        "pending": status.pending,
        "dormant": dormant,
        "unread": unread,
        "removedVersions": removed,
    });
    args.output.print(&report, || {
        let removed = removed_table(removed.as_deref().unwrap_or_default());
        text(&status) + &dormant_table(&dormant) + &removed
    })?;
    let are_up = status.members.iter().all(|member| member.problem.is_none());
    Ok(running::exit_code(are_up && status.pending.is_empty()))
}

fn text(status: &Status) -> String {
    let row = |member: &MemberStatus| {
        let count = |held: bool| {
            let own = status
                .pending
                .iter()
                .filter(|it| it.member == member.name && it.held.is_some() == held);
            own.count().to_string()
        };
        let health = member.problem.as_deref().unwrap_or(if member.read_only {
            "is up, read-only"
        } else {
            "is up"
        });
        vec![
            member.name.clone(),
            member.release.clone().unwrap_or_else(|| "-".to_owned()),
            member
                .latency_ms
                .map_or_else(|| "-".to_owned(), |latency| format!("{latency}ms")),
            count(false),
            count(true),
            health.strip_prefix("is ").unwrap_or(health).to_owned(),
        ]
    };
    let heading = ["MEMBER", "RELEASE", "LATENCY", "WAITING", "HELD", "HEALTH"];
    let mut text = table_of(&heading, status.members.iter().map(row));
    if !status.pending.is_empty() {
        text += &format!("\n{}", pending_table(&status.pending));
    }
    if status.pending.iter().any(|pending| pending.held.is_some()) {
        text += "\nA held write waits for you: `kubemeld sync --from MEMBER` settles it in favour of that member.\n";
    }
    text
}

fn dormant_table(dormant: &[DormantFields]) -> String {
    if dormant.is_empty() {
        return String::new();
    }
    let row = |it: &DormantFields| {
        vec![
            it.member.clone(),
            it.object.to_string(),
            it.fields.join(", "),
        ]
    };
    format!(
        "\n{}\nThese retained fields can now take effect: `kubemeld sync --from MEMBER` writes them.\n",
        table_of(
            &["MEMBER", "OBJECT", "RETAINED FIELDS"],
            dormant.iter().map(row)
        )
    )
}

fn removed_table(uses: &[RemovedVersionUse]) -> String {
    if uses.is_empty() {
        return String::new();
    }
    let row = |used: &RemovedVersionUse| {
        vec![
            format!("{} {}", used.api_version, used.resource),
            used.removed_in.clone(),
            used.user.clone(),
            used.client.clone(),
            used.requests.to_string(),
        ]
    };
    let heading = ["STILL USED", "REMOVED IN", "USER", "CLIENT", "REQUESTS"];
    format!("\n{}", table_of(&heading, uses.iter().map(row)))
}

pub(super) fn pending_table(pending: &[Pending]) -> String {
    let row = |pending: &Pending| {
        vec![
            pending.member.clone(),
            format!("{} {}", pending.verb, pending.object),
            pending.user.clone().unwrap_or_else(|| "-".to_owned()),
            age(pending.age_seconds),
            pending
                .held
                .as_ref()
                .map_or_else(|| "waiting".to_owned(), |why| format!("held: {why}")),
        ]
    };
    table_of(
        &["MEMBER", "WRITE", "USER", "AGE", "STATE"],
        pending.iter().map(row),
    )
}
