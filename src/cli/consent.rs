//! Shows a plan, and asks before it is carried out.

use std::io::{self, Write};

use super::running::Form;
use super::{Failure, output};

#[derive(Debug, clap::Args)]
pub(super) struct Consent {
    /// Do not ask first
    #[arg(short, long)]
    pub(super) yes: bool,
}

impl Consent {
    /// `describe` gives the plan, in colour if it is asked to. One that changes nothing is only shown.
    pub(super) fn obtain(
        &self,
        form: Form,
        changes: bool,
        describe: impl FnOnce(bool) -> String,
    ) -> Result<(), Failure> {
        match form {
            Form::Text => output::print(&describe(output::wants_colour(&io::stdout())))?,
            Form::Json if self.yes => {}
            Form::Json => output::note(&describe(false)),
        }
        if self.yes || !changes {
            Ok(())
        } else {
            confirm("Carry this out?")
        }
    }
}

/// Fails unless the user answers yes.
pub(super) fn confirm(question: &str) -> Result<(), Failure> {
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    tokio::task::block_in_place(|| io::stdin().read_line(&mut answer))?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Failure::new("nothing was changed; answer y, or give --yes")),
    }
}
