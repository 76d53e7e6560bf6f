//! `kubemeld versions`: each version of each kind against each member.

use std::process::ExitCode;

use super::{Failure, members, output};
use crate::api::Query;
use crate::fleet::reconcile::versions::Report;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Show only these kinds, in any spelling that kubectl takes [default: all]
    #[arg(value_name = "KIND")]
    kinds: Vec<String>,
    #[command(flatten)]
    members: members::Args,
    /// The form of the report; JSON also says why a version is unavailable
    #[arg(short, long, value_enum, default_value_t)]
    output: Form,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Form {
    #[default]
    Table,
    Json,
}

pub(super) async fn run(args: Args) -> Result<ExitCode, Failure> {
    let report: Report = match args.members.proxy() {
        // The proxy's own contexts would all seem to serve every version.
        Some((proxy, members)) => {
            let query = Query::default()
                .with("kinds", args.kinds.join(","))
                .with("members", members.join(","));
            proxy.connect()?.get("versions", &query).await?
        }
        None => {
            let kinds: Vec<&str> = args.kinds.iter().map(String::as_str).collect();
            Report::new(&args.members.connect().await?, &kinds)?
        }
    };
    for error in report
        .members
        .iter()
        .filter_map(|member| member.error.as_ref())
    {
        output::note(&format!("warning: {error}"));
    }
    if report.members.iter().all(|member| member.error.is_some()) {
        return Err(Failure::new("no member could be asked what it serves"));
    }
    output::print(&match args.output {
        Form::Table => table(&report),
        Form::Json => serde_json::to_string_pretty(&report)? + "\n",
    })?;
    Ok(ExitCode::SUCCESS)
}

fn table(report: &Report) -> String {
    let names = report.members.iter().map(|member| member.name.clone());
    let heading = ["KIND".to_owned(), "APIVERSION".to_owned()];
    let mut rows = vec![heading.into_iter().chain(names).collect()];
    rows.extend(report.versions.iter().map(|row| {
        let cells = row
            .members
            .values()
            .map(|support| support.word().to_owned());
        [row.kind.clone(), row.api_version.clone()]
            .into_iter()
            .chain(cells)
            .collect()
    }));
    output::table(&rows)
}
