//! Finds and merges kubeconfig files as kubectl does.
//!
//! In a `KUBECONFIG` list the first file to define a name wins, and missing files are skipped.
//! A relative path starts at the folder of the file that holds it.

use std::path::{Path, PathBuf};

use super::error::ConfigError;
use super::origin::read_small;
use crate::api::yaml;
use crate::member::EndpointError;
use crate::member::kubeconfig::{AuthInfo, Cluster, Kubeconfig};

/// How the name of each cluster starts in a kubeconfig that kubemeld has written.
pub(crate) const PROXY_CLUSTER_PREFIX: &str = "kubemeld/";

#[derive(Debug, Default)]
pub(super) struct Kubeconfigs {
    pub(super) paths: Vec<PathBuf>,
    /// All entries in the order of the files; a lookup takes the first.
    merged: Kubeconfig,
}

/// A context's cluster and user.
#[derive(Clone, Debug)]
pub(super) struct Access {
    pub(super) cluster: Cluster,
    pub(super) user: AuthInfo,
}

impl Kubeconfigs {
    pub(super) fn load(explicit: Option<&Path>, reaches_proxy: bool) -> Result<Self, ConfigError> {
        let paths = match explicit {
            Some(path) => vec![path.to_owned()],
            None if reaches_proxy => ambient_paths()?,
            None => members_paths()?,
        };
        let mut merged = Kubeconfig::default();
        for path in &paths {
            let file = read(path)?;
            merged.clusters.extend(file.clusters);
            merged.auth_infos.extend(file.auth_infos);
            merged.contexts.extend(file.contexts);
            merged.current_context = merged
                .current_context
                .filter(|name| !name.is_empty())
                .or(file.current_context);
        }
        Ok(Self { paths, merged })
    }

    pub(super) fn of(merged: Kubeconfig) -> Self {
        Self {
            paths: Vec::new(),
            merged,
        }
    }

    pub(super) fn context_names(&self) -> Vec<&str> {
        let names: indexmap::IndexSet<&str> = self
            .merged
            .contexts
            .iter()
            .map(|named| named.name.as_str())
            .collect();
        names.into_iter().collect()
    }

    pub(super) fn current_context(&self) -> Option<&str> {
        self.merged
            .current_context
            .as_deref()
            .filter(|name| !name.is_empty())
    }

    pub(super) fn namespace(&self, context: &str) -> Option<String> {
        self.context(context)?
            .namespace
            .clone()
            .filter(|name| !name.is_empty())
    }

    fn context(&self, name: &str) -> Option<&crate::member::kubeconfig::Context> {
        self.merged
            .contexts
            .iter()
            .find(|named| named.name == name)?
            .context
            .as_ref()
    }

    pub(super) fn access(&self, context: &str) -> Result<Access, EndpointError> {
        let missing = |field: &'static str, name: &str| {
            EndpointError::new(
                field,
                format!("the context names {name:?}, which the kubeconfig does not define"),
            )
        };
        let context = self
            .context(context)
            .ok_or_else(|| EndpointError::new("context", "the kubeconfig does not define it"))?;
        let cluster = self
            .merged
            .clusters
            .iter()
            .find(|named| named.name == context.cluster);
        let cluster = cluster.ok_or_else(|| missing("cluster", &context.cluster))?;
        let user = context
            .user
            .as_deref()
            .filter(|name| !name.is_empty())
            .map(|name| {
                let user = self
                    .merged
                    .auth_infos
                    .iter()
                    .find(|named| named.name == name);
                user.map(|named| named.auth_info.clone())
                    .ok_or_else(|| missing("user", name))
            });
        Ok(Access {
            cluster: cluster.cluster.clone().unwrap_or_default(),
            user: user.transpose()?.flatten().unwrap_or_default(),
        })
    }

    /// The files, for a message.
    pub(super) fn describe(&self) -> String {
        let paths: Vec<String> = self
            .paths
            .iter()
            .map(|path| path.display().to_string())
            .collect();
        paths.join(", ")
    }
}

fn ambient_paths() -> Result<Vec<PathBuf>, ConfigError> {
    let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    let candidates: Vec<PathBuf> = match &listed {
        Some(list) => std::env::split_paths(list).collect(),
        None => Vec::from_iter(home_kubeconfig()),
    };
    let existing: Vec<PathBuf> = candidates
        .iter()
        .filter(|path| path.exists())
        .cloned()
        .collect();
    if existing.is_empty() {
        return Err(ConfigError::one(format!(
            "no kubeconfig at {candidates:?}; pass --kubeconfig FILE or set KUBECONFIG"
        )));
    }
    Ok(existing)
}

/// Whether kubemeld has written the file, so that its contexts are a proxy's and no members.
fn is_of_proxy(path: &Path) -> bool {
    let clusters = read(path).map(|file| file.clusters).unwrap_or_default();
    !clusters.is_empty()
        && clusters
            .iter()
            .all(|it| it.name.starts_with(PROXY_CLUSTER_PREFIX))
}

/// The `explicit` file, or else the first ambient one, if that is a proxy's.
pub(crate) fn proxy_kubeconfig(explicit: Option<&Path>) -> Option<PathBuf> {
    let first = explicit
        .map(Path::to_owned)
        .or_else(|| ambient_paths().ok()?.into_iter().next());
    first.filter(|path| is_of_proxy(path))
}

/// The ambient files without a proxy's own, which `serve` tells its user to export.
fn members_paths() -> Result<Vec<PathBuf>, ConfigError> {
    let mut paths = ambient_paths()?;
    paths.retain(|path| !is_of_proxy(path));
    if paths.is_empty() {
        paths.extend(home_kubeconfig().filter(|path| path.exists() && !is_of_proxy(path)));
    }
    match paths.is_empty() {
        true => Err(ConfigError::one(
            "KUBECONFIG is still set to the file that kubemeld wrote, which holds no members; pass --kubeconfig with the members' own",
        )),
        false => Ok(paths),
    }
}

fn home_kubeconfig() -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join(".kube/config"))
}

/// One kubeconfig, with its paths made absolute.
pub(crate) fn read(path: &Path) -> Result<Kubeconfig, ConfigError> {
    let failed = |problem: &dyn std::fmt::Display| {
        ConfigError::one(format!("kubeconfig {}: {problem}", path.display()))
    };
    let bytes = read_small(path).map_err(|problem| failed(&problem))?;
    let mut file: Kubeconfig = yaml::from_bytes(&bytes).map_err(|error| failed(&error))?;
    if file
        .kind
        .as_deref()
        .is_some_and(|kind| !matches!(kind, "Config" | ""))
    {
        return Err(failed(&"its kind is not Config"));
    }
    let absolute = std::path::absolute(path).map_err(|error| failed(&error))?;
    let folder = absolute.parent().unwrap_or(&absolute);
    let anchor = |field: &mut Option<String>| {
        if let Some(path) = field.as_mut().filter(|path| !path.is_empty()) {
            *path = folder.join(&path).to_string_lossy().into_owned();
        }
    };
    for cluster in file
        .clusters
        .iter_mut()
        .filter_map(|named| named.cluster.as_mut())
    {
        anchor(&mut cluster.certificate_authority);
    }
    for user in file
        .auth_infos
        .iter_mut()
        .filter_map(|named| named.auth_info.as_mut())
    {
        anchor(&mut user.client_certificate);
        anchor(&mut user.client_key);
        anchor(&mut user.token_file);
        // A command without a folder is looked up in PATH.
        if let Some(exec) = &mut user.exec
            && exec
                .command
                .as_deref()
                .is_some_and(|command| command.contains(std::path::is_separator))
        {
            anchor(&mut exec.command);
        }
    }
    Ok(file)
}
