//! Why a member cannot be asked for a resource.
//!
//! Programs read a 404 as "deleted", so it is given only when the member is known to lack the
//! resource. Not knowing is a 503.

use std::fmt;
use std::sync::Arc;

use super::custom;
use super::offered::Offered;
use super::table::Offer;
use crate::api::{ApiError, Fault, object, text};
use crate::member::served::{Snapshot, is_built_in_group};

#[derive(Clone, Debug)]
pub(crate) struct Unavailable(ApiError);

impl Unavailable {
    /// Whether the member is known to lack the resource, so that it can be skipped.
    pub(crate) fn is_absent(&self) -> bool {
        self.0.is_not_found()
    }
}

impl fmt::Display for Unavailable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl From<Unavailable> for ApiError {
    fn from(unavailable: Unavailable) -> Self {
        unavailable.0
    }
}

impl Offer {
    pub(crate) fn lookup(
        &self,
        group: &str,
        version: &str,
        plural: &str,
    ) -> Result<&Arc<Offered>, Unavailable> {
        let found = self.find(group, version, plural);
        found.ok_or_else(|| self.explain(group, version, plural))
    }

    /// The 503 of a member that has never been reached.
    pub(crate) fn check_reached(&self) -> Result<&Snapshot, ApiError> {
        let member = &self.member;
        let error = match &self.snapshot {
            Ok(snapshot) => return Ok(snapshot),
            Err(Some(error))
                if matches!(error.fault(), Some(Fault::NotSent | Fault::Credentials)) =>
            {
                return Err(error.clone());
            }
            Err(Some(error)) => format!("cannot read the discovery of member {member:?}: {error}"),
            Err(None) => format!("member {member:?} has not answered yet"),
        };
        Err(ApiError::unavailable(error).with_fault(Fault::NotSent))
    }

    fn explain(&self, group: &str, version: &str, plural: &str) -> Unavailable {
        let snapshot = match self.check_reached() {
            Ok(snapshot) => snapshot,
            Err(error) => return Unavailable(error),
        };
        let member = &self.member;
        let api_version = text::excerpt(&object::join_api_version(group, version));
        let cannot = format!(
            "member {member:?} cannot serve {} in {api_version}",
            text::excerpt(plural)
        );
        if (snapshot.failing.iter()).any(|(name, number)| name == group && number == version) {
            let message = format!("{cannot}: the server behind that APIService does not answer");
            return Unavailable(ApiError::unavailable(message));
        }
        // The member holds objects that cannot be shown, which must not look like none.
        if let Some(doubt) = self.doubt(snapshot, group, version, plural) {
            return Unavailable(ApiError::unavailable(format!("{cannot}: {doubt}")));
        }
        let absence = self.absence(snapshot, group, version, plural);
        // Its CRD may yet show that this version can be relabelled.
        if snapshot.awaits_crds && absence.is_some() && !is_built_in_group(group) {
            let message = format!("{cannot}: it has not listed its CRDs yet; try again shortly");
            return Unavailable(ApiError::unavailable(message));
        }
        Unavailable(ApiError::not_found(match absence {
            Some(reason) => format!("{cannot}: {reason}"),
            None => format!("the server could not find the requested resource: {cannot}"),
        }))
    }

    fn doubt(
        &self,
        snapshot: &Snapshot,
        group: &str,
        version: &str,
        plural: &str,
    ) -> Option<String> {
        let family = self.registry.by_resource(group, version, plural);
        let mut related = snapshot.resources.iter().filter(|one| {
            let in_family =
                family.is_some_and(|family| family.version(&one.api_version()).is_some());
            one.plural == plural && (in_family || (one.group == group && one.version == version))
        });
        related.find_map(|one| custom::doubt(snapshot, &self.registry, one))
    }

    fn absence(
        &self,
        snapshot: &Snapshot,
        group: &str,
        version: &str,
        plural: &str,
    ) -> Option<String> {
        let release = snapshot.version.release;
        let family = self.registry.by_resource(group, version, plural);
        if let Some(family) = family.filter(|family| family.is_built_in()) {
            let (kind, versions) = (family.kind(), family.versions());
            if versions.iter().any(|one| one.exists_in(release)) {
                return Some(format!("every version of {kind} is turned off there"));
            }
            let removed = versions.iter().filter_map(|one| one.removed).max();
            return Some(match (family.successor(), removed) {
                (Some(successor), Some(removed)) if removed <= release => format!(
                    "Kubernetes {removed} removed {kind} in favour of {successor}; to keep charts \
                     from rendering it, set `advertise: newest` or pass --advertise newest"
                ),
                _ => format!("Kubernetes {release} has no version of {kind}"),
            });
        }
        let mut own = self.resources().map(|one| one.target());
        let own = own.find(|one| one.group == group && one.plural == plural)?;
        let name = own.crd_name();
        if custom::side_by_side(&self.registry, group, plural).is_some() {
            return Some(format!(
                "that version has no backing CRD; apply {name} through kubemeld"
            ));
        }
        let mut known = self.elsewhere.named(&name).iter();
        known.find(|other| other.resource.version == version)?;
        Some(match snapshot.crd(&name) {
            None if snapshot.crds.is_none() => format!(
                "it serves {}, and kubemeld's credential may not list customresourcedefinitions \
                 to see whether they differ; allow that, or add a conversion rule (--rules)",
                own.version
            ),
            _ => format!(
                "it serves {}, which cannot simply be relabelled; add a conversion rule (--rules)",
                own.version
            ),
        })
    }
}
