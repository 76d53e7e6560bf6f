//! Keeps the running proxy in line with its files and its members' Secrets.
//!
//! Files are polled and compared by content, which also sees the symlink swap of a mounted Secret.
//! A reload is checked whole before any of it is used, and one that fails changes nothing.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tower::BoxError;

use super::auth::Auth;
use super::kubeconfig::Published;
use super::roster::Roster;
use super::secrets::MemberSecrets;
use super::shared::ServerState;
use super::state::State;
use super::topology::Topology;
use crate::config::{Config, Flags, read_small};
use crate::member::{Endpoint, Member};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const SECRETS_POLL_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Reloader {
    pub(super) flags: Flags,
    pub(super) front: Arc<ServerState>,
    pub(super) state: Arc<State>,
    pub(super) journal_host: Option<Arc<Member>>,
    pub(super) secrets: MemberSecrets,
    pub(super) published: Published,
    /// The hashes of the files that are in use.
    pub(super) contents: Contents,
}

/// Hashes of what the files hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Contents {
    config: u64,
    rules: u64,
}

impl Contents {
    pub(super) async fn of(flags: &Flags, config: &Config) -> Self {
        let files: Vec<PathBuf> = flags.config.iter().cloned().chain(config.files()).collect();
        let rules = config.rules.clone();
        let hashed = tokio::task::spawn_blocking(move || Self {
            config: hash(&files),
            rules: hash(&rules),
        });
        hashed.await.unwrap_or(Self {
            config: 0,
            rules: 0,
        })
    }
}

fn hash(paths: &[PathBuf]) -> u64 {
    fn add(path: &Path, depth: u8, hasher: &mut DefaultHasher) {
        path.hash(hasher);
        match std::fs::read_dir(path) {
            Ok(entries) if depth > 0 => {
                let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
                paths.sort();
                paths.iter().for_each(|inner| add(inner, depth - 1, hasher));
            }
            // A pipe, as from `--kubeconfig <(…)`, can be read only once.
            _ if path.is_file() => read_small(path).hash(hasher),
            _ => {}
        }
    }
    let mut hasher = DefaultHasher::new();
    paths.iter().for_each(|path| add(path, 4, &mut hasher));
    hasher.finish()
}

/// The last failure of one kind, which is logged once however often it recurs.
#[derive(Default)]
struct LastFailure(Option<String>);

impl LastFailure {
    fn note(&mut self, outcome: Result<(), BoxError>) {
        let problem = outcome.err().map(|error| error.to_string());
        if let Some(problem) = problem.as_ref().filter(|_| problem != self.0) {
            let problem = crate::api::text::printable(problem);
            tracing::error!("cannot reload, so the last good config stays in use: {problem}");
        }
        self.0 = problem;
    }
}

impl Reloader {
    pub(super) async fn run(mut self) {
        let (mut last_seen, mut secrets_read) = (self.contents, Instant::now());
        // The two are kept apart, so that neither failure hides the other or holds it up.
        let (mut of_files, mut of_secrets) = (LastFailure::default(), LastFailure::default());
        self.secrets.remember(&self.front.topology().roster);
        loop {
            let current = self.front.topology();
            // A member that was down may turn out to be another under a second name.
            if tokio::time::timeout(POLL_INTERVAL, current.roster.identified.notified())
                .await
                .is_ok()
            {
                self.install(current.config.clone(), current.roster.clone());
                continue;
            }
            let seen = Contents::of(&self.flags, &current.config).await;
            // A file that is still being written may be valid and incomplete.
            let steady = std::mem::replace(&mut last_seen, seen) == seen;
            if seen == self.contents {
                of_files.note(Ok(()));
            } else if steady {
                of_files.note(self.reload(&current, seen).await);
            }
            if self.secrets.is_empty() {
                of_secrets.note(Ok(()));
            } else if secrets_read.elapsed() > SECRETS_POLL_INTERVAL {
                secrets_read = Instant::now();
                of_secrets.note(self.follow_secrets(&self.front.topology()).await);
            }
            let has_failed = of_files.0.is_some() || of_secrets.0.is_some();
            self.front.metrics.reload_failed.set(has_failed.into());
        }
    }

    async fn reload(&mut self, current: &Topology, seen: Contents) -> Result<(), BoxError> {
        let config = Config::load(&self.flags)?;
        check_fixed_keys(&current.config, &config)?;
        let contents = match config.files() == current.config.files()
            && config.rules == current.config.rules
        {
            true => seen,
            false => Contents::of(&self.flags, &config).await,
        };
        let rules = (contents.rules != self.contents.rules)
            .then(|| crate::rules::load(&config.rules))
            .transpose()?;
        let secrets = MemberSecrets::connect(&config);
        let roster = current
            .roster
            .with_members(&secrets.members(&config).await?);
        let auth = Auth::new(&config, &roster, &self.state)?;

        roster.take_over_from(&current.roster).await;
        if let Some((host, endpoint)) = self.journal_host.as_ref().zip(journal_endpoint(&config)) {
            host.update(endpoint).await;
        }
        self.front.set_auth(auth);
        if let Some(registry) = rules {
            roster.set_rules(registry);
            self.front.end_custom_watches();
        }
        (self.secrets, self.contents) = (secrets, contents);
        self.install(Arc::new(config), roster);
        tracing::info!("reloaded the config");
        Ok(())
    }

    async fn follow_secrets(&mut self, current: &Topology) -> Result<(), BoxError> {
        let roster = current
            .roster
            .with_members(&self.secrets.members(&current.config).await?);
        roster.take_over_from(&current.roster).await;
        self.install(current.config.clone(), roster);
        Ok(())
    }

    fn install(&mut self, config: Arc<Config>, roster: Roster) {
        self.secrets.remember(&roster);
        let topology = self.front.replace_topology(config, roster);
        if let Err(error) = self.published.update(&self.state, &topology) {
            tracing::warn!("{error}");
        }
    }
}

fn journal_endpoint(config: &Config) -> Option<Endpoint> {
    config.journal_host.as_ref()?.endpoint().ok()
}

fn check_fixed_keys(old: &Config, new: &Config) -> Result<(), String> {
    let addresses = |config: &Config| -> (SocketAddr, Option<SocketAddr>) {
        (config.listen, config.metrics_listen)
    };
    let journal_address =
        |config: &Config| journal_endpoint(config).map(|endpoint| endpoint.address());
    let changes = [
        ("listen or metricsListen", addresses(old) != addresses(new)),
        ("stateDir", old.state_dir != new.state_dir),
        (
            "writeKubeconfig",
            old.write_kubeconfig != new.write_kubeconfig,
        ),
        (
            "journal",
            old.journal != new.journal || journal_address(old) != journal_address(new),
        ),
        ("logFormat", old.log_format != new.log_format),
        (
            "whether there is authentication",
            old.authentication.is_some() != new.authentication.is_some(),
        ),
    ];
    match changes.into_iter().find(|(_, changed)| *changed) {
        Some((key, _)) => Err(format!("changing {key} needs a restart")),
        None => Ok(()),
    }
}
