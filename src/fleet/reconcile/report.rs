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

    pub(super) fn is_namespace(&self) -> bool {
        self.group.is_empty() && self.resource == "namespaces"
    }

    /// Whether deleting the object deletes all that is in it, or of its kind.
    pub(crate) fn is_container(&self) -> bool {
        self.is_namespace() || self.group == "apiextensions.k8s.io"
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
    /// What a join or a drain has to see ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) awaited: Vec<Awaited>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Awaited {
    pub(crate) object: ObjectName,
    pub(crate) members: Vec<String>,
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
    /// The members that take the place of a drained one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) to: Vec<String>,
    /// Neighbouring findings of one wave can be carried out at the same time.
    #[serde(default)]
    pub(crate) wave: u8,
}

impl Finding {
    /// A finding that compares `member` with no other.
    pub(super) fn new(
        remedy: Remedy,
        object: &ObjectName,
        member: &str,
        why: impl Into<String>,
    ) -> Self {
        Self {
            remedy,
            object: object.clone(),
            member: member.to_owned(),
            from: member.to_owned(),
            why: why.into(),
            diff: String::new(),
            takes: Vec::new(),
            fingerprint: String::new(),
            to: Vec::new(),
            wave: 0,
        }
    }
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
    /// Records on every copy that the member is drained, and moves its share.
    Drain,
    /// Takes that record back.
    Undrain,
    /// Rewrites what an object says in a version that its member lacks, or is going to lose.
    Convert,
    /// Gives one of Helm's records the manifests that it had before it was converted.
    Restore,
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

/// What the upgrade of one member would break or change.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct UpgradePlan {
    pub(crate) from: String,
    pub(crate) to: String,
    pub(crate) concerns: Vec<Concern>,
    pub(crate) unread: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Concern {
    pub(crate) topic: Topic,
    /// A concern about a caller has none.
    pub(crate) object: Option<ObjectName>,
    pub(crate) problem: String,
    pub(crate) remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Topic {
    NoSuccessor,
    HelmRelease,
    LastApplied,
    Webhook,
    Role,
    Reference,
    RetainedField,
    Caller,
}
