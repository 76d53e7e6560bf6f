//! The versions of custom resources that the members serve between them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::custom::CustomSchema;
use crate::member::served::{Resource, Snapshot, is_built_in_group};

/// Each version of a custom resource that some member serves, by CRD name.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct CustomVersions(BTreeMap<String, Vec<CustomVersion>>);

/// One version, as it is on the first member that serves it.
#[derive(Debug, PartialEq)]
pub(crate) struct CustomVersion {
    pub(crate) resource: Arc<Resource>,
    pub(crate) schema: Option<CustomSchema>,
}

impl CustomVersions {
    pub(crate) fn of(snapshots: impl IntoIterator<Item = Arc<Snapshot>>) -> Self {
        let mut by_name = BTreeMap::<_, Vec<CustomVersion>>::new();
        for snapshot in snapshots {
            let resources = snapshot.resources.iter();
            for resource in resources.filter(|one| !is_built_in_group(&one.group)) {
                let versions = by_name.entry(resource.crd_name()).or_default();
                if !versions
                    .iter()
                    .any(|known| known.resource.version == resource.version)
                {
                    versions.push(CustomVersion {
                        resource: resource.clone(),
                        schema: CustomSchema::of(&snapshot, resource),
                    });
                }
            }
        }
        Self(by_name)
    }

    pub(crate) fn named(&self, crd: &str) -> &[CustomVersion] {
        self.0.get(crd).map_or(&[], Vec::as_slice)
    }
}
