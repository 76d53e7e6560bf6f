//! One resource in one version, as discovery describes it.

use crate::api::{Target, object};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Resource {
    /// Empty for the core group.
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) plural: String,
    pub(crate) singular: String,
    pub(crate) kind: String,
    pub(crate) namespaced: bool,
    pub(crate) verbs: Vec<String>,
    pub(crate) short_names: Vec<String>,
    pub(crate) categories: Vec<String>,
    pub(crate) subresources: Vec<Subresource>,
    /// Empty where the member gives none.
    pub(crate) storage_version_hash: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Subresource {
    /// Such as `status`.
    pub(crate) name: String,
    /// What it reads and writes, such as an `autoscaling/v1` Scale.
    pub(crate) body: Kind,
    pub(crate) verbs: Vec<String>,
}

/// A group, version and kind.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub(crate) struct Kind {
    #[serde(default)]
    pub(crate) group: String,
    #[serde(default)]
    pub(crate) version: String,
    #[serde(default)]
    pub(crate) kind: String,
}

impl Kind {
    pub(crate) fn new(group: &str, version: &str, kind: &str) -> Self {
        Self {
            group: group.to_owned(),
            version: version.to_owned(),
            kind: kind.to_owned(),
        }
    }

    pub(crate) fn api_version(&self) -> String {
        object::join_api_version(&self.group, &self.version)
    }
}

impl Resource {
    pub(crate) fn api_version(&self) -> String {
        object::join_api_version(&self.group, &self.version)
    }

    pub(crate) fn object_kind(&self) -> Kind {
        Kind::new(&self.group, &self.version, &self.kind)
    }

    /// All objects of this resource.
    pub(crate) fn target(&self) -> Target {
        Target::new(&self.group, &self.version, &self.plural)
    }

    pub(crate) fn allows(&self, verb: &str) -> bool {
        self.verbs.iter().any(|allowed| allowed == verb)
    }

    pub(crate) fn subresource(&self, name: &str) -> Option<&Subresource> {
        self.subresources.iter().find(|sub| sub.name == name)
    }

    /// The name that a CRD of this resource must have.
    pub(crate) fn crd_name(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }
}

/// Whether kube-apiserver itself serves this group. The `k8s.io` domain alone does not tell:
/// `metrics.k8s.io` is an aggregated API and `gateway.networking.k8s.io` is made of CRDs.
pub(crate) fn is_built_in_group(group: &str) -> bool {
    const PREFIXES: [&str; 20] = [
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "auditregistration",
        "authentication",
        "authorization",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "imagepolicy",
        "internal.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "settings",
        "storage",
    ];
    match group.strip_suffix(".k8s.io") {
        Some(prefix) => PREFIXES.contains(&prefix),
        // The group of a CRD must hold a dot.
        None => !group.contains('.'),
    }
}
