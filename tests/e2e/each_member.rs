//! Seeing one member of a fleet.

mod members;
mod readiness;
mod selector;
mod workloads;

use crate::support::*;

/// The transcript of `docs/fleet.md` that has `command`.
fn transcript_with(command: &str) -> Vec<(String, Vec<String>)> {
    transcript("docs/fleet.md", command)
}
