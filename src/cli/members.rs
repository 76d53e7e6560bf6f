//! The flags that choose the members, which several commands share.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Failure, running};
use crate::config::{self, Config, FLEET_CONTEXT, Flags};
use crate::member::Health;
use crate::server::{Joined, Roster};
use crate::translate::offer::Offers;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "members")]
pub(super) struct Args {
    /// The kubeconfig that holds the members [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// A context to use as a member; repeat it, in order [default: every context, and / is read-only]
    #[arg(long = "context", value_name = "NAME")]
    contexts: Vec<String>,
    /// A config file, with members, labels and fleets
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Conversion rules for custom resources; may be repeated
    #[arg(long, value_name = "FILE|DIR")]
    rules: Vec<PathBuf>,
}

impl Args {
    pub(super) fn flags(self) -> Flags {
        Flags {
            config: self.config,
            kubeconfig: self.kubeconfig,
            contexts: self.contexts,
            rules: self.rules,
            ..Flags::default()
        }
    }

    /// The running proxy and the members that are named, if the kubeconfig is the proxy's own.
    pub(super) fn proxy(&self) -> Option<(running::Args, Vec<String>)> {
        let path = config::proxy_kubeconfig(self.kubeconfig.as_deref())
            .filter(|_| self.config.is_none() && self.rules.is_empty())?;
        let is_fleet =
            |context: &String| context == FLEET_CONTEXT || context.starts_with("fleets/");
        let (fleets, members): (Vec<String>, Vec<String>) =
            self.contexts.iter().cloned().partition(is_fleet);
        let context = fleets
            .into_iter()
            .next()
            .unwrap_or_else(|| FLEET_CONTEXT.to_owned());
        Some((
            running::Args {
                kubeconfig: Some(path),
                context,
                output: running::Form::Text,
            },
            members,
        ))
    }

    /// The distinct members, once each is ready or known to be down.
    pub(super) async fn connect(self) -> Result<Vec<Arc<Offers>>, Failure> {
        let config = Config::load(&self.flags())?;
        let roster = Roster::start(
            &crate::server::all_members(&config).await?,
            crate::rules::load(&config.rules)?,
        );
        roster.settled().await;
        Ok(roster
            .distinct()
            .into_iter()
            .map(|member| member.offers.clone())
            .collect())
    }
}

pub(super) fn table(roster: &Roster) -> String {
    let heading = ["MEMBER", "CONTEXT", "RELEASE", "STATUS"].map(str::to_owned);
    let rows: Vec<Vec<String>> = [heading]
        .into_iter()
        .chain(rows(roster))
        .map(Vec::from)
        .collect();
    super::output::table(&rows)
}

/// Each member with its context, its release, and whether it is reachable or why not.
pub(super) fn rows(roster: &Roster) -> Vec<[String; 4]> {
    let row = |member: &Joined| {
        let offer = member.offers.current();
        let release = offer
            .snapshot()
            .map(|snapshot| snapshot.version.git_version.clone());
        let status = match (roster.twin_of(member), member.member().health()) {
            (Some(twin), _) => format!("the same cluster as {}, counted once", twin.config.name),
            (None, Health::Up) => "reachable".to_owned(),
            (None, Health::Starting) => "no answer yet; waiting for its exec plugin".to_owned(),
            (None, Health::Down(reason)) => format!("unreachable: {reason}"),
            (None, Health::Unauthorized(reason)) => format!("no working credentials: {reason}"),
        };
        let status = match member.is_awaited() {
            true => format!("new, and in no fleet until it answers; {status}"),
            false => status,
        };
        let config = &member.config;
        [
            config.name.clone(),
            config.context.clone(),
            release.unwrap_or_else(|| "-".to_owned()),
            status,
        ]
    };
    roster.all().iter().map(row).collect()
}
