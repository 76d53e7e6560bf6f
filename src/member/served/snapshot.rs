//! What a member served at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::{Crd, Packed, Resource};
use crate::api::ApiError;
use crate::schema::Release;

#[derive(Debug, PartialEq)]
pub(crate) struct Snapshot {
    pub(crate) version: Version,
    /// In the order of the member's discovery, which is its order of preference.
    pub(crate) resources: Vec<Arc<Resource>>,
    /// Each `(group, version)` that is registered but does not answer: a dead aggregated API.
    pub(crate) failing: Vec<(String, String)>,
    /// By name. `None` if the proxy's credential may not list them.
    pub(crate) crds: Option<BTreeMap<String, Arc<Crd>>>,
    /// Whether `crds` is `None` only because the member has neither listed nor refused them yet.
    pub(crate) awaits_crds: bool,
    /// `/openapi/v2`. Where `crds` is known it may be another member's, or older than they are,
    /// so it speaks only for resources without a CRD.
    pub(crate) openapi: Option<Arc<Packed>>,
}

impl Snapshot {
    pub(crate) fn crd(&self, name: &str) -> Option<&Arc<Crd>> {
        self.crds.as_ref()?.get(name)
    }

    pub(crate) fn crd_of(&self, resource: &Resource) -> Option<&Arc<Crd>> {
        self.crd(&resource.crd_name())
    }
}

/// The member's `/version`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Version {
    pub(crate) release: Release,
    pub(crate) git_version: String,
    pub(crate) document: Arc<Value>,
}

impl Version {
    pub(super) fn new(document: Value) -> Result<Self, ApiError> {
        let text = |key: &str| document[key].as_str().unwrap_or_default();
        // A server that emulates an older release serves the APIs of that one. Builds from source
        // may have a `gitVersion` of `v0.0.0`, and providers a `minor` of `29+`.
        let release = [
            format!("{}.{}", text("emulationMajor"), text("emulationMinor")),
            format!("{}.{}", text("major"), text("minor")),
            text("gitVersion").to_owned(),
        ];
        let release = release.iter().find_map(|text| text.parse().ok());
        Ok(Self {
            release: release.ok_or_else(|| ApiError::broken_reply("/version names no release"))?,
            git_version: text("gitVersion").to_owned(),
            document: Arc::new(document),
        })
    }

    /// Orders by release, then by patch release.
    pub(crate) fn age_key(&self) -> (Release, u32) {
        let patch = self.git_version.split(['.', '-', '+']).nth(2);
        let patch = patch.and_then(|digits| digits.parse().ok());
        (self.release, patch.unwrap_or_default())
    }
}
