//! Everything that one member offers at one moment, indexed by plural and by kind.

use std::sync::Arc;

use super::custom::backing_group;
use super::offered::Offered;
use super::routes;
use super::versions::CustomVersions;
use crate::api::{ApiError, object};
use crate::convert::Registry;
use crate::member::served::Snapshot;
use crate::schema::Release;

/// What one member offers at one moment.
#[derive(Debug)]
pub(crate) struct Offer {
    pub(super) member: String,
    /// What the member serves. Before it is first reached, the last attempt's error, if any.
    pub(super) snapshot: Result<Arc<Snapshot>, Option<ApiError>>,
    pub(super) registry: Arc<Registry>,
    pub(super) elsewhere: Arc<CustomVersions>,
    by_plural: Vec<Arc<Offered>>,
    by_kind: Vec<Arc<Offered>>,
    /// Side-by-side versions that are stored under another group.
    backed: Vec<Arc<Offered>>,
}

impl Offer {
    pub(super) fn new(
        member: &str,
        snapshot: Result<Arc<Snapshot>, Option<ApiError>>,
        registry: &Arc<Registry>,
        elsewhere: Arc<CustomVersions>,
    ) -> Self {
        let routes = (snapshot.iter()).flat_map(|served| routes::all(served, registry, &elsewhere));
        let mut by_plural: Vec<_> = routes.map(Arc::new).collect();
        by_plural.sort_by(|a, b| plural_key(a).cmp(&plural_key(b)));
        by_plural.dedup_by(|a, b| plural_key(a) == plural_key(b));
        let mut by_kind = by_plural.clone();
        by_kind.sort_by(|a, b| kind_key(a).cmp(&kind_key(b)));
        let backed = by_plural.iter().filter(|offered| {
            let (seen, stored) = (&offered.resource, offered.target());
            !offered.is_native() && stored.group == backing_group(&seen.group, &seen.version)
        });
        Self {
            member: member.to_owned(),
            snapshot,
            registry: registry.clone(),
            elsewhere,
            backed: backed.cloned().collect(),
            by_plural,
            by_kind,
        }
    }

    /// `None` if the member has never been reached.
    pub(crate) fn snapshot(&self) -> Option<&Arc<Snapshot>> {
        self.snapshot.as_ref().ok()
    }

    /// `None` if the member has never been reached.
    pub(crate) fn release(&self) -> Option<Release> {
        self.snapshot().map(|snapshot| snapshot.version.release)
    }

    pub(crate) fn registry(&self) -> &Arc<Registry> {
        &self.registry
    }

    /// Ordered by plural, group and version.
    pub(crate) fn resources(&self) -> impl Iterator<Item = &Arc<Offered>> {
        self.by_plural.iter()
    }

    /// Finds a resource. [`Self::lookup`] also says why one is missing.
    pub(crate) fn find(&self, group: &str, version: &str, plural: &str) -> Option<&Arc<Offered>> {
        let wanted = (plural, group, version);
        let found = self
            .by_plural
            .binary_search_by(|one| plural_key(one).cmp(&wanted));
        self.by_plural.get(found.ok()?)
    }

    pub(crate) fn lookup_kind(&self, api_version: &str, kind: &str) -> Option<&Arc<Offered>> {
        let (group, version) = object::split_api_version(api_version);
        let wanted = (kind, group, version);
        let found = self
            .by_kind
            .binary_search_by(|one| kind_key(one).cmp(&wanted));
        self.by_kind.get(found.ok()?)
    }

    /// Whether any object may refer to a group that clients do not know.
    pub(crate) fn has_backing_groups(&self) -> bool {
        !self.backed.is_empty()
    }

    /// What clients call the `apiVersion` of a side-by-side version's backing CRD.
    pub(crate) fn client_api_version(&self, api_version: &str, kind: &str) -> Option<String> {
        let (group, version) = object::split_api_version(api_version);
        let found = self.backed.iter().find(|offered| {
            let stored = offered.target();
            stored.kind == kind && stored.group == group && stored.version == version
        });
        found.map(|offered| offered.resource.api_version())
    }
}

fn plural_key(offered: &Offered) -> (&str, &str, &str) {
    let resource = &offered.resource;
    (&resource.plural, &resource.group, &resource.version)
}

fn kind_key(offered: &Offered) -> (&str, &str, &str) {
    let resource = &offered.resource;
    (&resource.kind, &resource.group, &resource.version)
}
