//! Argo CD, applying client-side and server-side: sync, edit, self-heal, prune, and stay quiet.

mod application;
mod installation;

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::fleet::{Fleet, Outcome};
use crate::lab::{self, Tool};
use application::Application;
use installation::Installation;

/// Argo CD repeats a sync that did not help, or a list that failed, more often than this.
const QUIET_PERIOD: Duration = Duration::from_secs(12);
/// It also asks each destination for its version every 10 seconds.
const MAX_QUIET_READS: u64 = 9;
/// On a busy machine, the last prune's aftermath can reach into the first periods.
const MAX_QUIET_ATTEMPTS: usize = 6;

pub(super) fn run(fleet: &Fleet) -> Result<Vec<Outcome>> {
    let installation = Installation::start(fleet)?;
    let mut applications = Vec::new();
    for scope in &fleet.scopes {
        for server_side in [false, true] {
            applications.push(Application::new(&installation.hub, scope, server_side)?);
        }
    }
    let name = format!("Argo CD {}", Tool::ArgoCd.version());
    let mut outcomes = lab::in_parallel(&applications, |application| {
        (format!("{name} {application}"), application.life_cycle())
    });
    if outcomes.iter().all(|(_, outcome)| outcome.is_ok()) {
        outcomes.push((
            format!("{name} stays Synced and quiet"),
            stay_quiet(fleet, &applications),
        ));
    }
    if outcomes.iter().any(|(_, outcome)| outcome.is_err()) {
        eprintln!("{}", installation.last_words());
    }
    Ok(outcomes)
}

fn stay_quiet(fleet: &Fleet, applications: &[Application<'_>]) -> Result<()> {
    let last_syncs = || {
        applications
            .iter()
            .map(Application::compare)
            .collect::<Result<Vec<_>>>()
    };
    let syncs = last_syncs()?;
    let start = fleet.traffic()?;
    let mut reads = Vec::new();
    for _ in 0..MAX_QUIET_ATTEMPTS {
        let before = fleet.traffic()?;
        std::thread::sleep(QUIET_PERIOD);
        let after = fleet.traffic()?;
        ensure!(
            after.writes == start.writes,
            "it wrote {} times more",
            after.writes - start.writes
        );
        if after.reads - before.reads <= MAX_QUIET_READS {
            ensure!(last_syncs()? == syncs, "it synced again");
            return Ok(());
        }
        reads.push(after.reads - before.reads);
    }
    bail!("it keeps reading: {reads:?} requests in each {QUIET_PERIOD:?}")
}
