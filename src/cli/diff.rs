//! `kubemeld diff`: how the copies of managed objects differ.

use std::process::ExitCode;

use super::extent::Extent;
use super::running;
use super::{Failure, output};
use crate::api::text;
use crate::fleet::reconcile::report::{Finding, Remedy};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Only objects of this kind, such as deploy, or only one, such as deploy/web
    #[arg(value_name = "KIND[/NAME]")]
    kind: Option<String>,
    /// Only the object of that kind with this name
    name: Option<String>,
    /// The member to compare the others with [default: for each object, the first that holds it]
    #[arg(long, value_name = "MEMBER")]
    from: Option<String>,
    #[command(flatten)]
    extent: Extent,
    #[command(flatten)]
    proxy: running::Args,
}

pub(super) async fn run(args: Args) -> Result<ExitCode, Failure> {
    let pair = args.kind.as_deref().and_then(|kind| kind.split_once('/'));
    let (kind, name) = match (pair, args.name.as_deref()) {
        (Some(_), Some(_)) => return Err(Failure::new("give one object: KIND/NAME or KIND NAME")),
        (Some((kind, name)), None) => (Some(kind), Some(name)),
        (None, name) => (args.kind.as_deref(), name),
    };
    let more = [
        ("from", args.from.as_deref()),
        ("kind", kind),
        ("name", name),
    ];
    let drift = args
        .extent
        .plan(&args.proxy.connect()?, "drift", &more)
        .await?;
    args.proxy
        .output
        .print(&drift, || match &drift.findings[..] {
            [] if drift.unread.is_empty() => "No differences found.\n".to_owned(),
            [] => "No differences in what could be compared.\n".to_owned(),
            findings => describe(findings, output::wants_colour(&std::io::stdout())),
        })?;
    Ok(running::exit_code(
        drift.findings.is_empty() && drift.unread.is_empty(),
    ))
}

/// A line for each finding, and under it the finding's diff or what its deletion takes along.
pub(super) fn describe(findings: &[Finding], coloured: bool) -> String {
    const BOLD: u8 = 1;
    const RED: u8 = 31;
    const GREEN: u8 = 32;
    const CYAN: u8 = 36;
    let paint = |style: Option<u8>, line: &str| match style.filter(|_| coloured) {
        Some(style) => format!("\x1b[{style}m{}\x1b[0m\n", text::printable(line)),
        None => text::printable(line) + "\n",
    };
    let mut text = String::new();
    for Finding {
        remedy,
        object,
        member,
        from,
        why,
        diff,
        takes,
        ..
    } in findings
    {
        text += &paint(Some(BOLD), &format!("{remedy} {object} on {member}: {why}"));
        for taken in takes {
            let verb = if *remedy == Remedy::Leave {
                "would delete"
            } else {
                "also deletes"
            };
            text += &paint(Some(RED), &format!("  {verb} {taken}"));
        }
        if !diff.is_empty() {
            for line in format!("--- {member}\n+++ {from}\n{diff}").lines() {
                let colour = [('-', RED), ('+', GREEN), ('@', CYAN)]
                    .into_iter()
                    .find(|(sign, _)| line.starts_with(*sign));
                text += &paint(colour.map(|(_, colour)| colour), line);
            }
        }
    }
    text
}
