//! `kubemeld convert`: rewrites manifests with the conversions that the proxy uses, offline.
//!
//! Every manifest of the input is in the output. One that needs no change, or that cannot be
//! converted, is there byte for byte; the latter is reported and makes the exit status 1.

mod documents;
mod kustomize;
mod layout;

use std::path::PathBuf;
use std::process::ExitCode;

use self::documents::{Content, Rewritten};
use self::kustomize::{Kustomizations, Overlays, Role};
use super::inputs::{self, Input};
use super::{Failure, output};
use crate::convert::{self, Goal, Registry};
use crate::rules;
use crate::schema::Release;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// A YAML or JSON file, a folder to search for them, or - for standard input; may be repeated
    #[arg(short, long, value_name = "FILE|DIR|-", required = true)]
    filename: Vec<PathBuf>,

    /// Convert the kinds that have this version to it [default: replace every deprecated version]
    #[arg(long, value_name = "APIVERSION")]
    to: Option<String>,

    /// Convert what this Kubernetes release, such as 1.34, does not serve
    #[arg(long = "for", value_name = "RELEASE", conflicts_with = "to")]
    release: Option<Release>,

    /// Conversion rules for custom resources; may be repeated
    #[arg(long, value_name = "FILE|DIR")]
    rules: Vec<PathBuf>,

    /// Replace the files that change, instead of printing everything
    #[arg(short, long)]
    in_place: bool,

    /// Change nothing, name the files that would change, and exit with 3 if there are any
    #[arg(long, conflicts_with = "in_place")]
    check: bool,
}

/// The exit status of `--check` if something would change, as that of `diff`.
const WOULD_CHANGE: u8 = 3;

pub(super) fn run(args: Args) -> Result<ExitCode, Failure> {
    let registry = rules::load(&args.rules)?;
    let goal = match (args.to, args.release) {
        (Some(api_version), _) => Goal::ApiVersion(known_version(&registry, api_version)?),
        (None, Some(release)) => Goal::Release(release),
        (None, None) => Goal::Modern,
    };
    let inputs = inputs::find(&args.filename)?;
    if args.in_place && inputs.contains(&Input::Stdin) {
        return Err(Failure::new("--in-place needs files, not standard input"));
    }

    let kustomizations = Kustomizations::find(&inputs);
    let (mut is_clean, mut would_change) = (true, false);
    let mut printed = Vec::new();
    for input in &inputs {
        let file = rewrite(input, kustomizations.role(input), &registry, &goal);
        for remark in &file.remarks {
            let severity = if remark.is_error { "error" } else { "warning" };
            let line = remark
                .line
                .map(|line| format!(":{line}"))
                .unwrap_or_default();
            output::note(&format!(
                "{severity}: {input}{line}: {}",
                remark.text.replace('\n', " ")
            ));
            is_clean &= !remark.is_error;
        }
        if args.check {
            if file.is_changed {
                output::note(&format!("would convert {input}"));
                would_change = true;
            }
        } else if !args.in_place {
            printed.push(file.text);
        } else if file.is_changed {
            input.replace(&file.text)?;
            output::note(&format!("converted {input}"));
        }
    }
    output::print(&documents::join(printed))?;
    Ok(match (is_clean, would_change) {
        (false, _) => ExitCode::FAILURE,
        (true, true) => WOULD_CHANGE.into(),
        (true, false) => ExitCode::SUCCESS,
    })
}

fn rewrite(input: &Input, role: Role<'_>, registry: &Registry, goal: &Goal) -> Rewritten {
    let bytes = match input.read() {
        Ok(bytes) => bytes,
        Err(error) => return Rewritten::unreadable(None, error),
    };
    let overlays = Overlays { registry, goal };
    let file = documents::rewrite_file(&bytes, &|document| match role {
        Role::Manifests => convert::rewrite(registry, goal, document).map_err(|it| it.to_string()),
        Role::Kustomization(bases) => overlays.kustomization(document, bases),
        Role::Patch(uses) => overlays.patch(document, uses),
    });
    if !matches!((input, role), (Input::Found(_), Role::Manifests)) {
        return file;
    }
    match documents::classify(&bytes, &file) {
        Content::Manifests => file,
        Content::Other => Rewritten::default(),
        Content::Template => {
            let advice =
                "is a template, and is not converted; edit it by hand, or convert what it renders";
            let mut skipped = Rewritten::unreadable(None, advice);
            skipped.remarks[0].is_error = false;
            skipped
        }
    }
}

/// A misspelt version would otherwise convert nothing and look like success.
fn known_version(registry: &Registry, wanted: String) -> Result<String, Failure> {
    let versions = registry
        .families()
        .iter()
        .flat_map(|family| family.versions());
    let known = versions.map(|version| version.api_version.as_str());
    match known.min_by_key(|known| strsim::levenshtein(known, &wanted)) {
        Some(closest) if closest != wanted => Err(Failure::new(format!(
            "--to: no kind converts to {wanted:?}; the closest version is {closest}, and custom resources need --rules"
        ))),
        _ => Ok(wanted),
    }
}
