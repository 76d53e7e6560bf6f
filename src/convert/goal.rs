//! The version that `kubemeld convert` gives each kind.

use super::builtin::release;
use super::{Family, Version};
use crate::schema::Release;

/// Which version each kind should have.
#[derive(Debug, Clone)]
pub(crate) enum Goal {
    /// One that is not deprecated, which is its own if possible. For a custom kind, its newest.
    Modern,
    /// This one, if the kind has it.
    ApiVersion(String),
    /// One that this release serves, which is its own if possible.
    Release(Release),
}

/// Since this release a new beta API is off unless the cluster's operator turns it on. The last
/// one to be on came just before it.
const BETAS_ARE_OFF: Release = release(27);

impl Goal {
    /// The version for an object of version `from`. `None` if the release has none at all.
    pub(super) fn version<'a>(&self, family: &'a dyn Family, from: &str) -> Option<&'a Version> {
        match self {
            Self::Modern => {
                let is_lasting =
                    |version: &Version| family.is_built_in() && version.removed.is_none();
                family
                    .choose(from, &is_lasting)
                    .or(family.versions().first())
            }
            Self::ApiVersion(wanted) => family.version(wanted).or_else(|| family.version(from)),
            Self::Release(release) => {
                let exists = |version: &Version| version.exists_in(*release);
                let is_off = |version: &Version| {
                    version.removed.is_some() && version.introduced >= Some(BETAS_ARE_OFF)
                };
                let served = family.choose(from, &|version| exists(version) && !is_off(version));
                served.or_else(|| family.choose(from, &exists))
            }
        }
    }

    /// The release whose fields and rules bind an object of `version`, unless that is any future one.
    pub(super) fn release(&self, version: &Version) -> Option<Release> {
        match self {
            Self::Release(release) => Some(*release),
            _ => version
                .removed
                .map(|removed| release(removed.minor.saturating_sub(1))),
        }
    }
}
