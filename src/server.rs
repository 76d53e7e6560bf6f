//! The endpoint that clients talk to: TLS, authentication, and the way to each scope.

mod auth;
mod body_budget;
mod compress;
mod context;
mod definition;
mod error;
mod handler;
mod identity;
mod inbound;
pub(crate) mod kubeconfig;
mod listener;
mod marks;
mod memory_limit;
mod observe;
mod peer;
mod pretty;
mod probes;
mod quota;
mod reauth;
mod reload;
mod roster;
mod runtime;
mod scope;
mod secrets;
mod service;
mod shared;
mod socket;
mod standalone;
mod state;
mod stream;
mod tls;
mod topology;
mod upgrade;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use crate::config::{Config, Flags, MemberConfig};
use crate::convert::Registry;
use crate::journal::{self, Backend, Journal};
use crate::member::Member;
use auth::Auth;
pub(crate) use error::ServerError;
pub(crate) use handler::REMOVED_VERSIONS_PATH;
pub(crate) use identity::{ask, check_issuer};
use kubeconfig::Published;
#[cfg(any(feature = "fuzzing", test))]
pub(crate) use marks::check_hiding;
pub(crate) use observe::RemovedVersionUse;
use reload::{Contents, Reloader};
pub(crate) use roster::{Joined, Roster};
use runtime::ClientRuntime;
use secrets::MemberSecrets;
use shared::{Lifetime, ServerState};
use socket::listen;
pub(crate) use standalone::fleet_without_journal;
use state::State;

/// How long requests in flight get to finish. Below the 30 seconds that a pod has by default.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(25);

/// A proxy that is serving.
pub(crate) struct Server {
    shared: Arc<ServerState>,
    address: SocketAddr,
    kubeconfig: PathBuf,
    _state: Arc<State>,
    _background: Vec<AbortOnDropHandle<()>>,
    _runtime: ClientRuntime,
}

impl Server {
    /// Returns once requests will succeed and the kubeconfig is written. `config` and `registry`
    /// were loaded from `flags`, as they will be again when a file changes.
    pub(crate) async fn start(
        flags: Flags,
        config: Config,
        registry: Registry,
    ) -> Result<Self, ServerError> {
        let contents = Contents::of(&flags, &config).await;
        let state = Arc::new(State::open(state_folder(&config)?, config.listen.ip())?);
        let (socket, address) = listen(config.listen, "--listen").await?;
        let probes = match config.metrics_listen {
            Some(address) => Some(listen(address, "metricsListen").await?.0),
            None => None,
        };
        let mut published = Published::prepare(&config, &state, address)?;
        let journal_host = config.journal_host.as_ref().map(roster::connect);
        let journal = Arc::new(open_journal(&config, journal_host.clone()).await?);
        let secrets = MemberSecrets::connect(&config);
        let roster = Roster::start(&secrets.members(&config).await?, registry);
        let auth = Auth::new(&config, &roster, &state)?;
        roster.settled().await;

        let (runtime, clients) = ClientRuntime::start().map_err(ServerError::Threads)?;
        let shared = Arc::new(ServerState::new(Arc::new(config), roster, auth, journal));
        shared
            .lifetime
            .tasks
            .spawn(listener::accept(socket, clients, shared.clone()));
        let probes = probes.map(|socket| tokio::spawn(probes::serve(socket, shared.clone())));
        published.update(&state, &shared.topology())?;
        let kubeconfig = published.path.clone();
        let reloader = Reloader {
            flags,
            front: shared.clone(),
            state: state.clone(),
            journal_host,
            secrets,
            published,
            contents,
        };
        let background = probes.into_iter().chain([tokio::spawn(reloader.run())]);
        Ok(Self {
            shared,
            address,
            kubeconfig,
            _state: state,
            _runtime: runtime,
            _background: background.map(AbortOnDropHandle::new).collect(),
        })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    pub(crate) fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    pub(crate) fn roster(&self) -> Roster {
        self.shared.topology().roster.clone()
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        self.shared.topology().config.clone()
    }

    /// A line for each member that the journal owes writes.
    pub(crate) async fn pending_writes(&self) -> Vec<String> {
        self.shared
            .journal
            .summary()
            .await
            .unwrap_or_else(|error| vec![error.to_string()])
    }

    /// Takes no more requests, ends watches, and waits for the rest. False if some did not finish.
    pub(crate) async fn drain(&self) -> bool {
        let Lifetime {
            leaving,
            draining,
            tasks,
        } = &self.shared.lifetime;
        leaving.cancel();
        tokio::time::sleep(self.config().drain_delay).await;
        draining.cancel();
        tasks.close();
        tokio::time::timeout(DRAIN_TIMEOUT, tasks.wait())
            .await
            .is_ok()
    }
}

/// `host` is the cluster of `journal.secrets`.
async fn open_journal(config: &Config, host: Option<Arc<Member>>) -> Result<Journal, ServerError> {
    let keys = &config.journal;
    let backend = match keys.secrets.clone().zip(host) {
        Some((secrets, member)) => Backend::Secrets {
            member,
            namespace: secrets.namespace,
            key_file: secrets.key_file,
        },
        None if keys.volatile => Backend::Memory,
        None => Backend::File(state_folder(config)?.to_owned()),
    };
    let settings = journal::Settings {
        backend,
        max_replay_age: keys.max_replay_age(),
        max_entries: keys.max_entries,
    };
    Ok(Journal::open(settings).await?)
}

/// Reads the journal's key and lists its Secrets, if it is in Secrets. A file may be in use.
pub(crate) async fn check_journal(config: &Config) -> Result<(), ServerError> {
    if let Some(host) = config.journal_host.as_ref().map(roster::connect) {
        open_journal(config, Some(host)).await?.entries().await?;
    }
    Ok(())
}

fn state_folder(config: &Config) -> Result<&Path, ServerError> {
    config
        .state_dir
        .as_deref()
        .ok_or(ServerError::NoStateFolder)
}

/// The config's own members and those of its Secrets.
pub(crate) async fn all_members(config: &Config) -> Result<Vec<MemberConfig>, ServerError> {
    MemberSecrets::connect(config).members(config).await
}

/// The proxy's own CA, as PEM.
pub(crate) fn stored_authority(config: &Config) -> Result<String, ServerError> {
    state::read_authority(state_folder(config)?)
}

/// Reads the certificates and token file as a start would, without touching the state folder.
pub(crate) fn check_files(config: &Config, roster: &Roster) -> Result<(), ServerError> {
    config.tls.as_ref().map(tls::read_key_pair).transpose()?;
    kubeconfig::authority(config, || Ok(String::new()))?;
    identity::Authenticator::new(config, roster, "").map(drop)
}
