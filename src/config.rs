//! What to serve: the flags, the config file and the kubeconfig, resolved into one checked value.
//!
//! A flag wins over the file. All problems are reported at once, each with its key.

mod authentication;
mod error;
mod file;
mod flags;
mod journal;
mod kubeconfig;
mod limits;
mod member;
mod members;
mod names;
mod origin;
mod overrides;
mod policy;
mod scopes;
mod secrets;
mod stages;
#[cfg(test)]
mod tests;
mod timeouts;

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

pub(crate) use authentication::{Authentication, Oidc, Tls, TokenReview};
use error::ConfigError;
use file::File;
pub(crate) use file::LogFormat;
pub(crate) use flags::Flags;
use journal::JournalKeys;
pub(crate) use kubeconfig::{PROXY_CLUSTER_PREFIX, proxy_kubeconfig, read as read_kubeconfig};
pub(crate) use limits::Limits;
use member::Defaults;
pub(crate) use member::MemberConfig;
pub(crate) use names::FLEET_CONTEXT;
pub(crate) use origin::read_small;
pub(crate) use policy::{Marks, PolicyChoices, ScopePolicy};
pub(crate) use scopes::ScopeConfig;
pub(crate) use secrets::SecretSource;

const DEFAULT_PORT: u16 = 7443;

#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub(crate) members: Vec<MemberConfig>,
    /// The scope `/`.
    pub(crate) root: ScopeConfig,
    pub(crate) fleets: Vec<ScopeConfig>,
    pub(crate) secret_sources: Vec<SecretSource>,
    /// The member that `/` is, in place of the fleet.
    pub(crate) root_member: Option<String>,
    /// `None` on a laptop, where the one caller is the person who started the proxy.
    pub(crate) authentication: Option<Authentication>,
    pub(crate) tls: Option<Tls>,
    pub(crate) metrics_listen: Option<SocketAddr>,
    pub(crate) log_format: LogFormat,
    pub(crate) drain_delay: Duration,
    pub(crate) rules: Vec<PathBuf>,
    pub(crate) listen: SocketAddr,
    /// `None` where there is no home folder and none was named.
    pub(crate) state_dir: Option<PathBuf>,
    pub(crate) write_kubeconfig: Option<PathBuf>,
    pub(crate) journal: JournalKeys,
    /// The cluster of `journal.secrets`.
    pub(crate) journal_host: Option<MemberConfig>,
    pub(crate) limits: Limits,
    /// The kubeconfig files that the members came from.
    pub(crate) kubeconfigs: Vec<PathBuf>,
}

impl Config {
    /// `/` and the named fleets.
    pub(crate) fn scopes(&self) -> impl Iterator<Item = &ScopeConfig> {
        [&self.root].into_iter().chain(&self.fleets)
    }

    /// The doubts about overrides, given all `members`, which includes those from Secrets.
    pub(crate) fn override_warnings(&self, members: &[MemberConfig]) -> Vec<String> {
        overrides::warnings(&self.root.policy.overrides, &self.fleets, members)
    }

    /// The files that this was made from or names, beside the config file and the rules.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let tls = self
            .tls
            .iter()
            .flat_map(|tls| [&tls.cert_file, &tls.key_file]);
        let named = self
            .kubeconfigs
            .iter()
            .chain(tls)
            .chain(self.authentication.iter().flat_map(Authentication::files));
        named
            .cloned()
            .chain(self.members.iter().filter_map(MemberConfig::authority_file))
            .collect()
    }

    pub(crate) fn load(flags: &Flags) -> Result<Self, ConfigError> {
        let file = flags
            .config
            .as_deref()
            .map(File::read)
            .transpose()?
            .unwrap_or_default();
        let origin = &file.origin;
        let mut problems = ConfigError::default();
        let defaults = Defaults {
            policy: PolicyChoices {
                member_fields: file.member_fields.clone(),
                overrides: overrides::entries(&file),
                ..flags.policy.clone().or(&file.policy())
            },
            timeouts: file.timeouts.resolve(
                &origin.key("timeouts"),
                Default::default(),
                &mut problems,
            ),
        };
        defaults
            .policy
            .check(&origin.key("serverVersion"), &mut problems);
        for (index, entry) in file.member_fields.iter().enumerate() {
            if let Err(problem) = entry.rule() {
                problems.add(format!(
                    "{}: {problem}",
                    origin.key(&format!("memberFields[{index}]"))
                ));
            }
        }
        let found = members::resolve(flags, &file, &defaults, &mut problems);
        // Members from Secrets are not known yet, so any name or selector may come to match.
        let complete: &[MemberConfig] = if found.secret_sources.is_empty() {
            &found.members
        } else {
            &[]
        };
        let root = scopes::root(&file, &found, complete, &defaults.policy, &mut problems);
        let fleets = scopes::fleets(&file, complete, &defaults.policy, &mut problems);
        overrides::check(&file, &fleets, &found.members, &mut problems);
        let authentication = file.authentication.as_ref().map(|keys| {
            keys.resolve(
                origin,
                &found.members,
                !file.member_secrets.is_empty(),
                &mut problems,
            )
        });
        if file
            .root_member
            .as_ref()
            .is_some_and(|root| !found.members.iter().any(|member| member.name == *root))
        {
            problems.add(format!(
                "{}: it must be one of members",
                origin.key("rootMember")
            ));
        }
        let listen = problems.keep(listen_address(
            flags.listen.as_ref().or(file.listen.as_ref()),
            authentication.is_some(),
        ));
        let metrics_listen = file
            .metrics_listen
            .as_ref()
            .and_then(|given| problems.keep(address(&origin.key("metricsListen"), given)));
        let journal = file.journal.resolve(origin, &mut problems);
        file.limits.check(origin, &mut problems);
        let Some(listen) = listen.filter(|_| problems.is_empty()) else {
            return Err(problems);
        };
        let in_file = |path: &Option<PathBuf>| path.as_ref().map(|path| origin.resolve(path));
        Ok(Self {
            members: found.members,
            root,
            fleets,
            secret_sources: found.secret_sources,
            root_member: file.root_member.clone(),
            authentication,
            tls: file.tls.as_ref().map(|tls| Tls {
                cert_file: origin.resolve(&tls.cert_file),
                key_file: origin.resolve(&tls.key_file),
                ca_file: in_file(&tls.ca_file),
            }),
            metrics_listen,
            log_format: file.log_format,
            drain_delay: Duration::from_secs(file.drain_delay_seconds.into()),
            rules: file
                .rules
                .iter()
                .map(|path| origin.resolve(path))
                .chain(flags.rules.clone())
                .collect(),
            listen,
            state_dir: flags
                .state_dir
                .clone()
                .or_else(|| in_file(&file.state_dir))
                .or_else(default_state_dir),
            write_kubeconfig: flags
                .write_kubeconfig
                .clone()
                .or_else(|| in_file(&file.write_kubeconfig)),
            journal,
            journal_host: found.journal_host,
            limits: file.limits,
            kubeconfigs: found.kubeconfigs,
        })
    }
}

pub(crate) fn default_state_dir() -> Option<PathBuf> {
    let xdg = std::env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    Some(
        xdg.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?
            .join("kubemeld"),
    )
}

fn listen_address(given: Option<&String>, shared: bool) -> Result<SocketAddr, ConfigError> {
    let Some(given) = given else {
        return Ok((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into());
    };
    match address("listen", given)? {
        address if shared || address.ip().is_loopback() => Ok(address),
        _ => Err(ConfigError::one(format!(
            "listen: {given:?} is not on loopback, and callers would act with your own credentials; \
             use 127.0.0.1, or set up authentication in a config file"
        ))),
    }
}

fn address(key: &str, given: &str) -> Result<SocketAddr, ConfigError> {
    let candidates = given.to_socket_addrs().into_iter().flatten();
    candidates.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| {
        ConfigError::one(format!(
            "{key}: {given:?} is not an address such as 127.0.0.1:{DEFAULT_PORT}"
        ))
    })
}
