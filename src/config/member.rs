//! The settings of one member, and the way to reach it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::error::ConfigError;
use super::kubeconfig::{Access, Kubeconfigs};
use super::origin::read_small;
use super::policy::{PolicyChoices, ScopePolicy};
use crate::member::{Endpoint, EndpointError, Timeouts};

/// What a member takes from the top level, unless it has its own.
#[derive(Clone, Debug)]
pub(super) struct Defaults {
    pub(super) policy: PolicyChoices,
    pub(super) timeouts: Timeouts,
}

#[derive(Clone, Debug)]
pub(crate) struct MemberConfig {
    pub(crate) name: String,
    pub(crate) context: String,
    pub(crate) namespace: Option<String>,
    pub(crate) labels: BTreeMap<String, String>,
    /// No scope may write to it.
    pub(crate) read_only: bool,
    /// No scope may write to it what it cannot hold.
    pub(crate) refuses_loss: bool,
    /// The policy of `/clusters/NAME`.
    pub(crate) policy: ScopePolicy,
    /// Whether it comes from a Secret whose cluster may not exist yet.
    pub(crate) is_new: bool,
    pub(super) timeouts: Timeouts,
    pub(super) access: Result<Access, EndpointError>,
}

impl MemberConfig {
    /// A member with no settings of its own.
    pub(super) fn new(
        name: &str,
        context: &str,
        access: Result<Access, EndpointError>,
        defaults: &Defaults,
    ) -> Self {
        Self {
            name: name.to_owned(),
            context: context.to_owned(),
            namespace: None,
            labels: BTreeMap::new(),
            read_only: false,
            refuses_loss: false,
            policy: defaults.policy.clone().settle(&format!("/clusters/{name}")),
            is_new: false,
            timeouts: defaults.timeouts,
            access,
        }
    }

    /// A cluster that holds Secrets of the proxy's, named at `key` by its context.
    pub(super) fn host(
        key: &str,
        context: &str,
        kubeconfigs: &Kubeconfigs,
        defaults: &Defaults,
        problems: &mut ConfigError,
    ) -> Self {
        let host = Self::new(context, context, kubeconfigs.access(context), defaults);
        if let Err(error) = host.endpoint() {
            problems.add(format!("{key}.context {context:?}: {error}"));
        }
        host
    }

    /// The file of the CA, which unlike a credential's is not read again by itself.
    pub(super) fn authority_file(&self) -> Option<PathBuf> {
        self.access
            .as_ref()
            .ok()?
            .cluster
            .certificate_authority
            .as_ref()
            .map(PathBuf::from)
    }

    /// A hash of the address, the trust and the credential.
    pub(crate) fn fingerprint(&self) -> u64 {
        let access = self
            .access
            .as_ref()
            .map(|access| (&access.cluster, &access.user))
            .map_err(ToString::to_string);
        let mut described = serde_json::json!(access);
        described.sort_all_objects();
        let authority = self
            .authority_file()
            .and_then(|path| read_small(&path).ok())
            .unwrap_or_default();
        xxhash_rust::xxh3::xxh3_64(&[described.to_string().into_bytes(), authority].concat())
    }

    pub(crate) fn timeouts(&self) -> Timeouts {
        self.timeouts
    }

    pub(crate) fn endpoint(&self) -> Result<Endpoint, EndpointError> {
        let access = self.access.as_ref().map_err(Clone::clone)?;
        Ok(Endpoint::new(&access.cluster, &access.user)?.with_timeouts(self.timeouts))
    }
}
