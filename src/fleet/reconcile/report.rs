//! What the proxy tells the commands, which is also what they print with `-o json`.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::api::{Target, object};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Status {
    pub(crate) members: Vec<MemberStatus>,
    pub(crate) pending: Vec<Pending>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MemberStatus {
    pub(crate) name: String,
    pub(crate) release: Option<String>,
    pub(crate) problem: Option<String>,
    pub(crate) latency_ms: Option<u64>,
    pub(crate) read_only: bool,
}

/// A write that one member has not got.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Pending {
    pub(crate) member: String,
    pub(crate) verb: String,
    pub(crate) object: ObjectName,
    pub(crate) user: Option<String>,
    pub(crate) age_seconds: u64,
    /// Why the write is left to a person. If `None`, it is made when the member returns.
    pub(crate) held: Option<String>,
}

/// The retained fields that members could hold by now.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Dormant {
    pub(crate) dormant: Vec<DormantFields>,
    /// For each member that could not be searched in full, why not.
    pub(crate) unread: Vec<String>,
}

/// The fields of one copy that were retained before its member's upgrade, and still have no effect.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct DormantFields {
    pub(crate) member: String,
    pub(crate) object: ObjectName,
    pub(crate) fields: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ObjectName {
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) resource: String,
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
}

impl ObjectName {
    pub(crate) fn of(target: &Target) -> Self {
        Self {
            group: target.group.clone(),
            version: target.version.clone(),
            resource: target.resource.clone(),
            namespace: target.namespace.clone(),
            name: target.name.clone().unwrap_or_default(),
        }
    }

    /// The name of an item of a list of `resource`.
    pub(super) fn in_resource(resource: &Target, item: &serde_json::Value) -> Self {
        Self {
            namespace: object::meta(item, "namespace").map(str::to_owned),
            name: object::name(item).to_owned(),
            ..Self::of(resource)
        }
    }

    pub(crate) fn target(&self) -> Target {
        Target::new(&self.group, &self.version, &self.resource)
            .in_namespace(self.namespace.as_deref())
            .named(&self.name)
    }

    /// A text that is the same for one object in all its versions.
    pub(crate) fn key(&self) -> String {
        // Every kind of `extensions` has moved to one of these groups, under the same plural.
        let has_twin = matches!(
            self.group.as_str(),
            "extensions" | "apps" | "networking.k8s.io" | "policy"
        );
        let group = if has_twin { "extensions" } else { &self.group };
        format!(
            "{group}/{}/{}/{}",
            self.resource,
            self.namespace.as_deref().unwrap_or_default(),
            self.name
        )
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ", self.target().group_resource())?;
        if let Some(namespace) = &self.namespace {
            write!(formatter, "{namespace}/")?;
        }
        formatter.write_str(&self.name)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Drift {
    /// The findings, in the order in which to carry them out.
    pub(crate) findings: Vec<Finding>,
    /// For each member that could not be read in full, what and why.
    pub(crate) unread: Vec<String>,
}

/// One way in which one member is out of line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Finding {
    pub(crate) remedy: Remedy,
    pub(crate) object: ObjectName,
    pub(crate) member: String,
    /// The member that it was compared with.
    pub(crate) from: String,
    pub(crate) why: String,
    /// A unified diff from the member's copy to the source's, without a Secret's values.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) diff: String,
    /// The volume claims and unmanaged objects that the member deletes along with the copy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) takes: Vec<ObjectName>,
    /// A hash that changes when what the remedy would do changes.
    pub(crate) fingerprint: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Remedy {
    Create,
    Update,
    /// Finishes a held delete.
    Delete,
    /// Deletes a copy that placement does not want.
    Prune,
    /// Forgets a held write, where the member is as the source is.
    Dismiss,
    /// `sync` does nothing about it.
    Leave,
}

impl fmt::Display for Remedy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// The reply to a finding that was carried out.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Repaired {
    pub(crate) warnings: Vec<String>,
}
