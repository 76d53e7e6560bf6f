//! The settings that each scope has. A scope takes those it does not set from the top level.

use schemars::JsonSchema;
use serde::Deserialize;

use super::error::ConfigError;
use crate::catalog::Advertise;
use crate::fleet::binding::member_fields::MemberFieldRule;
use crate::fleet::binding::overrides::Entry;
use crate::fleet::{OnMemberDown, Unmanaged};
use crate::schema::Release;
use crate::translate::OnLoss;

/// Whether clients see the `kubemeld.io/*` labels and annotations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Marks {
    Shown,
    Hidden,
}

/// Fields of one kind that belong to each member.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct MemberFields {
    /// The kind's API group. The default is any.
    pub(crate) group: Option<String>,
    pub(crate) kind: String,
    /// Paths as in rule files, such as `.spec.nodes[*].id`.
    pub(crate) paths: Vec<String>,
}

impl MemberFields {
    /// The entry with its paths parsed. A config that has loaded holds none that fails.
    pub(crate) fn rule(&self) -> Result<MemberFieldRule, String> {
        MemberFieldRule::new(self.group.as_deref(), &self.kind, &self.paths)
    }
}

/// What one place in the config, or the command line, set.
#[derive(Clone, Debug, Default)]
pub(crate) struct PolicyChoices {
    pub(crate) read_only: Option<bool>,
    pub(crate) advertise: Option<Advertise>,
    pub(crate) server_version: Option<String>,
    pub(crate) on_loss: Option<OnLoss>,
    pub(crate) on_member_down: Option<OnMemberDown>,
    pub(crate) unmanaged: Option<Unmanaged>,
    pub(crate) marks: Option<Marks>,
    /// Only the top level has these.
    pub(crate) member_fields: Vec<MemberFields>,
    /// Those of the whole file, which every scope has.
    pub(crate) overrides: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ScopePolicy {
    /// Why the scope refuses writes, and how to turn them on.
    pub(crate) read_only: Option<String>,
    pub(crate) advertise: Advertise,
    pub(crate) server_version: Option<String>,
    pub(crate) on_loss: OnLoss,
    pub(crate) on_member_down: OnMemberDown,
    pub(crate) unmanaged: Unmanaged,
    /// `None` leaves it to each client's `User-Agent`.
    pub(crate) marks: Option<Marks>,
    pub(crate) member_fields: Vec<MemberFields>,
    pub(crate) overrides: Vec<Entry>,
}

impl PolicyChoices {
    pub(super) fn or(self, other: &Self) -> Self {
        Self {
            read_only: self.read_only.or(other.read_only),
            advertise: self.advertise.or(other.advertise),
            server_version: self.server_version.or_else(|| other.server_version.clone()),
            on_loss: self.on_loss.or(other.on_loss),
            on_member_down: self.on_member_down.or(other.on_member_down),
            unmanaged: self.unmanaged.or(other.unmanaged),
            marks: self.marks.or(other.marks),
            member_fields: [self.member_fields, other.member_fields.clone()].concat(),
            overrides: [self.overrides, other.overrides.clone()].concat(),
        }
    }

    pub(super) fn check(&self, version_key: &str, problems: &mut ConfigError) {
        let valid = |version: &str| {
            version.starts_with('v')
                && version.split('.').count() >= 3
                && version.parse::<Release>().is_ok()
        };
        if let Some(version) = self
            .server_version
            .as_deref()
            .filter(|version| !valid(version))
        {
            problems.add(format!(
                "{version_key}: {version:?} is not a version such as v1.34.0"
            ));
        }
    }

    /// `path` is the scope's, for the message of a refused write.
    pub(super) fn settle(self, path: &str) -> ScopePolicy {
        let reason = || {
            format!(
                "{path} is read-only; to write here, remove readOnly from kubemeld's config file, or --read-only from its command line"
            )
        };
        let read_only = self.read_only.unwrap_or(false).then(reason);
        self.settle_with(read_only)
    }

    /// A shorter list means deletion to a program that writes, so a scope that takes writes fails
    /// while a member is down.
    pub(super) fn settle_with(self, read_only: Option<String>) -> ScopePolicy {
        let on_member_down = if read_only.is_some() {
            OnMemberDown::Partial
        } else {
            OnMemberDown::Fail
        };
        ScopePolicy {
            read_only,
            advertise: self.advertise.unwrap_or_default(),
            server_version: self.server_version,
            on_loss: self.on_loss.unwrap_or_default(),
            on_member_down: self.on_member_down.unwrap_or(on_member_down),
            unmanaged: self.unmanaged.unwrap_or_default(),
            marks: self.marks,
            member_fields: self.member_fields,
            overrides: self.overrides,
        }
    }
}
