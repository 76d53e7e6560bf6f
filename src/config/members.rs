//! Resolves the members: those named by `--context` or the config file, or else every context.
//!
//! A named member that cannot work is an error. One that merely is in the kubeconfig stays, as a
//! member that is down, so that one stale context does not stop the start.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::error::ConfigError;
use super::file::{File, MemberEntry};
use super::flags::Flags;
use super::kubeconfig::{Access, Kubeconfigs};
use super::member::{Defaults, MemberConfig};
use super::names::{self, FLEET_CONTEXT};
use super::secrets::{self, SecretSource};
use crate::api::selector::{is_label_key, is_label_value};
use crate::member::{EndpointError, Timeouts};
use crate::translate::OnLoss;

#[derive(Debug, Default)]
pub(super) struct Found {
    pub(super) members: Vec<MemberConfig>,
    /// Whether someone chose them, rather than taking every context.
    pub(super) named: bool,
    pub(super) kubeconfigs: Vec<PathBuf>,
    pub(super) secret_sources: Vec<SecretSource>,
    pub(super) journal_host: Option<MemberConfig>,
}

/// A member whose name may still have to be derived.
struct Candidate<'a> {
    entry: &'a MemberEntry,
    context: String,
    namespace: Option<String>,
    access: Result<Access, EndpointError>,
    timeouts: Timeouts,
}

/// Reads each kubeconfig once, and only if a member needs it. `None` is the ambient one.
struct KubeconfigCache {
    read: BTreeMap<Option<PathBuf>, Option<Kubeconfigs>>,
    reaches_proxy: bool,
}

impl KubeconfigCache {
    fn open(&mut self, path: Option<&Path>, problems: &mut ConfigError) -> Option<&Kubeconfigs> {
        let slot = self.read.entry(path.map(Path::to_owned));
        slot.or_insert_with(|| problems.keep(Kubeconfigs::load(path, self.reaches_proxy)))
            .as_ref()
    }
}

pub(super) fn resolve(
    flags: &Flags,
    file: &File,
    defaults: &Defaults,
    problems: &mut ConfigError,
) -> Found {
    let common = flags.kubeconfig.clone().or_else(|| {
        file.kubeconfig
            .as_ref()
            .map(|path| file.origin.resolve(path))
    });
    let named =
        !(flags.contexts.is_empty() && file.members.is_empty() && file.member_secrets.is_empty());
    if !flags.contexts.is_empty() && !file.members.is_empty() {
        problems.add(format!(
            "{}: name the members here or with --context, not both",
            file.origin.key("members")
        ));
    }
    let mut cache = KubeconfigCache {
        read: BTreeMap::new(),
        reaches_proxy: flags.reaches_proxy,
    };
    let contexts: Vec<String> = if named {
        flags
            .contexts
            .iter()
            .cloned()
            .collect::<indexmap::IndexSet<String>>()
            .into_iter()
            .collect()
    } else {
        every_context(cache.open(common.as_deref(), problems), problems)
    };
    let implied: Vec<MemberEntry> = contexts.into_iter().map(MemberEntry::of_context).collect();
    let mut candidates = Vec::new();
    for (index, entry) in file.members.iter().chain(&implied).enumerate() {
        let key = if index < file.members.len() {
            file.origin.key(&format!("members[{index}]"))
        } else {
            "--context".to_owned()
        };
        check(
            entry,
            &key,
            &file.members[..index.min(file.members.len())],
            problems,
        );
        let timeouts =
            entry
                .timeouts
                .resolve(&format!("{key}.timeouts"), defaults.timeouts, problems);
        let own = entry
            .kubeconfig
            .as_ref()
            .map(|path| file.origin.resolve(path));
        if let Some(kubeconfigs) = cache.open(own.as_deref().or(common.as_deref()), problems) {
            candidates.extend(problems.keep(candidate(entry, &key, kubeconfigs, timeouts)));
        }
    }
    let members = name_all(candidates, defaults);
    let broken = members
        .iter()
        .filter_map(|member| Some((member, member.endpoint().err()?)));
    let broken: Vec<(&MemberConfig, EndpointError)> = broken.collect();
    if named || broken.len() == members.len() {
        for (member, error) in broken {
            problems.add(format!(
                "member {:?} (context {:?}): {error}",
                member.name, member.context
            ));
        }
    }
    let hosts = file
        .member_secrets
        .first()
        .and_then(|_| cache.open(common.as_deref(), problems));
    let secret_sources = hosts
        .map(|hosts| {
            secrets::sources(
                &file.member_secrets,
                &file.origin,
                hosts,
                defaults,
                problems,
            )
        })
        .unwrap_or_default();
    let journal_host = file.journal.secrets.as_ref().and_then(|secrets| {
        let kubeconfigs = cache.open(common.as_deref(), problems)?;
        let key = file.origin.key("journal.secrets");
        Some(MemberConfig::host(
            &key,
            &secrets.context,
            kubeconfigs,
            defaults,
            problems,
        ))
    });
    let kubeconfigs = cache
        .read
        .into_values()
        .flatten()
        .flat_map(|loaded| loaded.paths)
        .collect();
    Found {
        members,
        named,
        kubeconfigs,
        secret_sources,
        journal_host,
    }
}

fn every_context(kubeconfigs: Option<&Kubeconfigs>, problems: &mut ConfigError) -> Vec<String> {
    let Some(kubeconfigs) = kubeconfigs else {
        return Vec::new();
    };
    let contexts = kubeconfigs.context_names();
    if contexts.is_empty() {
        problems.add(format!(
            "kubeconfig {} has no contexts, so there are no members",
            kubeconfigs.describe()
        ));
    }
    contexts.into_iter().map(str::to_owned).collect()
}

fn check(entry: &MemberEntry, key: &str, earlier: &[MemberEntry], problems: &mut ConfigError) {
    match entry.name.as_deref() {
        Some(FLEET_CONTEXT) => problems.add(format!(
            "{key}.name: {FLEET_CONTEXT:?} names the whole fleet; choose another"
        )),
        Some(name) if !names::is_valid(name) => problems.add(format!(
            "{key}.name: {name:?} is not valid: {}",
            names::RULE
        )),
        Some(name) if earlier.iter().any(|other| other.name == entry.name) => {
            problems.add(format!("{key}.name: {name:?} is used twice"));
        }
        None if entry.context.is_some()
            && earlier
                .iter()
                .any(|other| other.name.is_none() && other.context == entry.context) =>
        {
            problems.add(format!(
                "{key}: an earlier member has this context too; give each a name"
            ));
        }
        _ => {}
    }
    for (label, value) in &entry.labels {
        if !is_label_key(label) || !is_label_value(value) {
            problems.add(format!(
                "{key}.labels: {label:?}: {value:?} is not a valid Kubernetes label"
            ));
        }
    }
    entry
        .policy()
        .check(&format!("{key}.serverVersion"), problems);
}

fn candidate<'a>(
    entry: &'a MemberEntry,
    key: &str,
    kubeconfigs: &Kubeconfigs,
    timeouts: Timeouts,
) -> Result<Candidate<'a>, ConfigError> {
    let known = kubeconfigs.context_names();
    let by_name = entry
        .name
        .as_deref()
        .filter(|name| entry.kubeconfig.is_none() || known.contains(name));
    let current = entry
        .kubeconfig
        .as_ref()
        .and_then(|_| kubeconfigs.current_context());
    let context = entry.context.as_deref().or(by_name).or(current);
    let context = context.ok_or_else(|| ConfigError::one(format!("{key}: it needs a context")))?;
    if !known.contains(&context) {
        return Err(ConfigError::one(format!(
            "{key}: there is no context {context:?} in {}; it has: {}",
            kubeconfigs.describe(),
            known.join(", ")
        )));
    }
    Ok(Candidate {
        entry,
        context: context.to_owned(),
        namespace: kubeconfigs.namespace(context),
        access: kubeconfigs.access(context),
        timeouts,
    })
}

fn name_all(candidates: Vec<Candidate<'_>>, defaults: &Defaults) -> Vec<MemberConfig> {
    let given: Vec<&str> = candidates
        .iter()
        .filter_map(|member| member.entry.name.as_deref())
        .collect();
    let unnamed = candidates
        .iter()
        .filter(|member| member.entry.name.is_none());
    let contexts: Vec<&str> = unnamed.map(|member| member.context.as_str()).collect();
    let mut derived = names::for_contexts(&contexts, &given).into_iter();
    let finish = |Candidate {
                      entry,
                      context,
                      namespace,
                      access,
                      timeouts,
                  }: Candidate<'_>| {
        let name = entry
            .name
            .clone()
            .or_else(|| derived.next())
            .unwrap_or_default();
        let own = entry.policy();
        let policy = own.clone().or(&defaults.policy);
        MemberConfig {
            read_only: own.read_only == Some(true),
            refuses_loss: own.on_loss == Some(OnLoss::Refuse),
            labels: entry.labels.clone(),
            namespace,
            ..MemberConfig::new(&name, &context, access, &Defaults { policy, timeouts })
        }
    };
    candidates.into_iter().map(finish).collect()
}
