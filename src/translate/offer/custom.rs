//! Which versions of a custom resource a member really has.
//!
//! A CRD with conversion `None` answers in every version that it lists by changing `apiVersion`
//! alone. That is right only if the versions have the same fields, and a rule or a side-by-side
//! kind says that they do not. There, only the storage version is taken at its word.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde_json::Value;

use crate::convert::{Family, Registry, SideBySide};
use crate::member::served::{Packed, Resource, Snapshot, is_built_in_group};

/// The group of the CRD that stores a side-by-side version, unless the kind's own CRD does.
pub(crate) fn backing_group(group: &str, version: &str) -> String {
    format!("{version}.{group}")
}

pub(crate) fn side_by_side<'a>(
    registry: &'a Registry,
    group: &str,
    plural: &str,
) -> Option<&'a SideBySide> {
    let mut kinds = registry.side_by_side().iter();
    kinds.find(|kind| kind.plural == plural && kind.group == group)
}

/// The family that a rule file gives this resource. It must agree on the kind too.
pub(crate) fn rule<'a>(registry: &'a Registry, resource: &Resource) -> Option<&'a Arc<dyn Family>> {
    let family = registry.by_resource(&resource.group, &resource.version, &resource.plural);
    family.filter(|family| !family.is_built_in() && family.kind() == resource.kind)
}

/// Why a version that the member serves cannot be trusted to have that version's fields.
pub(crate) fn doubt(
    snapshot: &Snapshot,
    registry: &Registry,
    resource: &Resource,
) -> Option<String> {
    let apart = side_by_side(registry, &resource.group, &resource.plural)
        .filter(|kind| kind.versions.contains(&resource.version));
    if is_built_in_group(&resource.group) || (apart.is_none() && rule(registry, resource).is_none())
    {
        return None;
    }
    let name = resource.crd_name();
    if snapshot.crds.is_none() {
        let versions = snapshot.resources.iter();
        let versions =
            versions.filter(|one| one.plural == resource.plural && one.group == resource.group);
        return (versions.count() > 1).then(|| {
            format!(
                "its CRD {name} has several versions, and kubemeld cannot see which one is stored; \
                 let kubemeld's credential list and watch customresourcedefinitions"
            )
        });
    }
    let crd = snapshot.crd(&name)?;
    let stored = &crd
        .versions
        .iter()
        .find(|one| one.storage)?
        .resource
        .version;
    match apart {
        _ if *stored == resource.version => None,
        Some(kind) if kind.versions.contains(stored) => Some(format!(
            "its CRD {name} stores {stored}; replace the CRD through kubemeld to give {} its own",
            resource.version
        )),
        None if crd.only_relabels => Some(format!(
            "its CRD {name} stores {stored} and converts nothing; the storage version must be \
             served, and be among the versions of the rule for {}",
            resource.kind
        )),
        _ => None,
    }
}

/// After a change of storage version, the member reads older objects as if they had the new
/// version's fields, and nothing in an object tells which version it is stored in.
pub(crate) fn caution(
    snapshot: &Snapshot,
    family: &dyn Family,
    stored: &Resource,
) -> Option<String> {
    let crd = snapshot.crd_of(stored).filter(|crd| crd.only_relabels)?;
    let mut earlier = crd
        .stored_versions
        .iter()
        .filter(|one| **one != stored.version);
    let earlier = earlier.find(|one| {
        let mut versions = family.versions().iter();
        versions.any(|known| known.group() == stored.group && known.name() == *one)
    })?;
    Some(format!(
        "{} may still hold objects stored as {earlier}, which it reads as {} without converting \
         them; rewrite those, then remove {earlier} from the CRD's status.storedVersions",
        crd.name, stored.version
    ))
}

/// The schema of one version of a custom resource.
#[derive(Clone, Debug)]
pub(crate) struct CustomSchema {
    json: Arc<Packed>,
    /// Whether the member drops the fields that the schema does not name.
    pub(crate) prunes: bool,
    /// When `json` is of another version: the family, that version and this one.
    conversion: Option<(Arc<dyn Family>, String, String)>,
}

impl CustomSchema {
    /// As the member's own CRD has it, whether or not that version is served.
    pub(crate) fn of(snapshot: &Snapshot, resource: &Resource) -> Option<Self> {
        let version = snapshot.crd_of(resource)?.version(&resource.version)?;
        Some(Self {
            json: version.schema.clone()?,
            prunes: version.prunes,
            conversion: None,
        })
    }

    pub(crate) fn converted(
        self,
        family: &Arc<dyn Family>,
        from: &Resource,
        to: &Resource,
    ) -> Self {
        Self {
            conversion: Some((family.clone(), from.api_version(), to.api_version())),
            ..self
        }
    }

    /// The `openAPIV3Schema`. This inflates and parses, so it is not for a request's path.
    pub(crate) fn read(&self) -> Option<Value> {
        let schema = serde_json::from_slice(&self.json.unpack().ok()?).ok()?;
        match &self.conversion {
            Some((family, from, to)) => family.convert_schema(&schema, from, to),
            None => Some(schema),
        }
    }

    fn identity(&self) -> (&Packed, bool, Option<(&str, &str)>) {
        let conversion = self.conversion.as_ref();
        let versions = conversion.map(|(_, from, to)| (from.as_str(), to.as_str()));
        (&self.json, self.prunes, versions)
    }
}

impl PartialEq for CustomSchema {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Hash for CustomSchema {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.identity().hash(hasher);
        // Clients keep a document by this hash, also across an edit of the rule.
        if let Some((family, ..)) = &self.conversion {
            format!("{family:?}").hash(hasher);
        }
    }
}
