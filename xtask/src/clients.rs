//! `cargo xtask clients`: real Argo CD and OpenTofu, through kubemeld, against an old and a new
//! real API server. `docs/clients.md` says what each must do.

mod argocd;
mod fleet;
mod opentofu;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::lab::process;
use fleet::Fleet;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Which to run [default: all]
    clients: Vec<Client>,
    /// Test this build instead of the checkout's
    #[arg(long, value_name = "FILE")]
    kubemeld: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
#[value(rename_all = "lower")]
enum Client {
    OpenTofu,
    ArgoCd,
}

pub fn run(args: Args) -> Result<()> {
    process::exit_on_interrupt()?;
    let kubemeld = match args.kubemeld {
        Some(path) => path.canonicalize()?,
        None => crate::binary::build()?,
    };
    let clients = match args.clients.is_empty() {
        true => Client::value_variants(),
        false => &args.clients,
    };
    let fleet = Fleet::start(&kubemeld)?;
    let mut failures = 0;
    for client in clients {
        let start = Instant::now();
        let outcomes = match client {
            Client::OpenTofu => opentofu::run(&fleet)?,
            Client::ArgoCd => argocd::run(&fleet)?,
        };
        for (scenario, outcome) in outcomes {
            match &outcome {
                Ok(()) => println!("ok      {scenario}"),
                Err(error) => println!("FAILED  {scenario}: {error:#}\n"),
            }
            failures += usize::from(outcome.is_err());
        }
        println!("{client:?} took {} s", start.elapsed().as_secs());
    }
    ensure!(
        failures == 0,
        "{failures} failed; {}",
        fleet.proxy.last_words()
    );
    Ok(())
}
