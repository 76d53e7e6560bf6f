//! `kubemeld status KIND/NAME`: one object's state on each member, and why it is not ready.

use std::process::ExitCode;

use serde_json::json;

use crate::api::Query;
use crate::cli::{Failure, output, running};
use crate::fleet::reconcile::copies::CopyStatus;

/// An object, as kubectl names it.
#[derive(Clone, Debug)]
pub(super) struct Named {
    kind: String,
    name: String,
}

pub(super) fn parse(text: &str) -> Result<Named, &'static str> {
    match text.split_once('/') {
        Some((kind, name)) if !kind.is_empty() && !name.is_empty() => Ok(Named {
            kind: kind.to_owned(),
            name: name.to_owned(),
        }),
        _ => Err("expected KIND/NAME, such as deploy/web"),
    }
}

pub(super) async fn run(
    object: Named,
    namespace: &str,
    args: &running::Args,
) -> Result<ExitCode, Failure> {
    let query = Query::default()
        .with("kind", object.kind)
        .with("name", object.name)
        .with("namespace", namespace);
    let copies: Vec<CopyStatus> = args.connect()?.get("copies", &query).await?;
    args.output
        .print(&json!({"copies": copies}), || text(&copies))?;
    let is_ready = !copies.iter().any(|copy| copy.state.holds_up());
    Ok(running::exit_code(is_ready))
}

fn text(copies: &[CopyStatus]) -> String {
    let or_dash = |text: &Option<String>| text.as_deref().unwrap_or("-").to_owned();
    let row = |copy: &CopyStatus| {
        vec![
            copy.member.clone(),
            format!("{:?}", copy.state),
            or_dash(&copy.ready),
            or_dash(&copy.reason),
        ]
    };
    let mut rows = vec![
        ["MEMBER", "STATE", "READY", "REASON"]
            .map(str::to_owned)
            .into(),
    ];
    rows.extend(copies.iter().map(row));
    output::table(&rows)
}
