//! Merges the members' offers into what one scope lists, in order of preference.
//!
//! Clients resolve `deploy` to the first group that has it, in that group's first version, and
//! expand `all` to every resource in that category. So order matters, and a kind that lives in
//! several groups keeps its category in only one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;

use super::settings::{Advertise, Settings};
use crate::api::object;
use crate::convert::Version;
use crate::member::served::{Kind, Packed, Resource, Snapshot, hash_of, is_built_in_group};
use crate::schema::Release;
use crate::translate::offer::{Offer, Offered, Route};

/// The first release that acts on `?fieldValidation` by default.
const VALIDATES_FIELDS: Release = Release::new(1, 25);

pub(super) struct Listing {
    pub(super) newest: Arc<Snapshot>,
    /// The core group first.
    pub(super) groups: Vec<Group>,
    /// Changes whenever anything in the OpenAPI of any version would.
    pub(super) fingerprint: u128,
}

pub(super) struct Group {
    pub(super) name: String,
    /// The preferred one first.
    pub(super) versions: Vec<GroupVersion>,
}

pub(super) struct GroupVersion {
    pub(super) group: String,
    pub(super) version: String,
    pub(super) entries: Vec<Entry>,
    /// Changes whenever anything in its OpenAPI would.
    pub(super) fingerprint: u128,
}

/// One resource in one version.
pub(super) struct Entry {
    /// By the newest member that serves it natively, or else the newest that can translate it.
    pub(super) offered: Arc<Offered>,
    /// That member.
    pub(super) source: Arc<Snapshot>,
    /// Whether every member that offers it refuses unknown fields when asked to. If not, clients
    /// must be left to validate for themselves.
    pub(super) checks_fields: bool,
    /// Whether the kind has moved on from this group.
    pub(super) superseded: bool,
    /// The releases that have this version, if the kind is built in and has had several.
    pub(super) version: Option<Version>,
    /// Whether some member that offers it has the kind in this group itself, in any version.
    is_native_group: bool,
    /// Whether some member that offers it has the kind only in another group.
    is_added_group: bool,
    /// The `storageVersionHash` of each member that gives one.
    storage_hashes: BTreeSet<String>,
}

impl Listing {
    /// `None` if no member has been reached.
    pub(super) fn new(offers: &[Arc<Offer>], settings: &Settings) -> Option<Self> {
        let reached = offers
            .iter()
            .filter_map(|offer| Some((&**offer, offer.snapshot()?)));
        let mut members: Vec<_> = reached.collect();
        members.sort_by_key(|(_, snapshot)| Reverse(snapshot.version.age_key()));
        let &(newest, newest_snapshot) = members.first()?;

        let mut entries = merge(&members);
        if settings.advertise == Advertise::Newest {
            entries.retain(|(group, version, plural), entry| {
                let is_custom = entry.source.crd_of(&entry.offered.resource).is_some();
                let served = newest.find(group, version, plural);
                is_custom || !is_built_in_group(group) || served.is_some_and(|one| one.is_native())
            });
        }
        if let Some(own) = &settings.own {
            let key = (&*own.group, &*own.version, &*own.plural);
            let offered = Arc::new(Offered::new(Arc::new(own.clone()), Route::Native));
            entries.insert(key, Entry::new(offered, newest, newest_snapshot));
        }
        let mut by_group = IndexMap::<_, BTreeMap<_, Vec<_>>>::new();
        for (_, snapshot) in &members {
            for resource in &snapshot.resources {
                by_group.entry(resource.group.as_str()).or_default();
            }
        }
        for ((group, version, _), entry) in entries {
            by_group
                .entry(group)
                .or_default()
                .entry(version)
                .or_default()
                .push(entry);
        }
        let sources: Vec<_> = by_group
            .values()
            .flat_map(BTreeMap::values)
            .flatten()
            .collect();
        let documents = hash_of(&documents_of(sources));
        let groups = by_group
            .into_iter()
            .filter(|(_, versions)| !versions.is_empty());
        let mut groups: Vec<_> = groups
            .map(|(name, versions)| Group::new(name, versions, newest, documents))
            .collect();
        // The scope's own group is last, so that a custom resource of the same name keeps that name.
        let is_own = |group: &Group| {
            settings
                .own
                .as_ref()
                .is_some_and(|it| it.group == group.name)
        };
        groups.sort_by(|a, b| (is_own(a), a.rank()).cmp(&(is_own(b), b.rank())));
        let versions = groups.iter().flat_map(|group| &group.versions);
        let fingerprints: Vec<_> = versions.map(|version| version.fingerprint).collect();
        Some(Self {
            fingerprint: hash_of(&(fingerprints, &newest_snapshot.version.git_version)),
            newest: newest_snapshot.clone(),
            groups,
        })
    }

    pub(super) fn group(&self, name: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.name == name)
    }

    pub(super) fn version(&self, group: &str, version: &str) -> Option<&GroupVersion> {
        let mut versions = self.group(group)?.versions.iter();
        versions.find(|known| known.version == version)
    }

    pub(super) fn versions(&self) -> impl Iterator<Item = &GroupVersion> {
        self.groups.iter().flat_map(|group| &group.versions)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.versions().flat_map(|version| &version.entries)
    }
}

/// By group, version and plural. `members` are the newest first.
fn merge<'a>(
    members: &[(&'a Offer, &Arc<Snapshot>)],
) -> BTreeMap<(&'a str, &'a str, &'a str), Entry> {
    let mut entries = HashMap::new();
    for (offer, snapshot) in members {
        for offered in offer.resources() {
            let Resource {
                group,
                version,
                plural,
                ..
            } = &*offered.resource;
            let key = (group.as_str(), version.as_str(), plural.as_str());
            let entry = entries
                .entry(key)
                .or_insert_with(|| Entry::new(offered.clone(), offer, snapshot));
            let is_added = offered.target().group != *group
                && (offer.registry().by_resource(group, version, plural)).is_some_and(|family| {
                    let mut own = family.versions().iter().filter(|one| one.group() == group);
                    !own.any(|one| {
                        offer
                            .find(group, one.name(), plural)
                            .is_some_and(|it| it.is_native())
                    })
                });
            let stored_as = &offered.target().storage_version_hash;
            if !stored_as.is_empty() {
                entry.storage_hashes.insert(stored_as.clone());
            }
            entry.is_added_group |= is_added;
            entry.is_native_group |= !is_added;
            if offered.is_native() && !entry.offered.is_native() {
                (entry.offered, entry.source) = (offered.clone(), Arc::clone(snapshot));
            }
            entry.checks_fields &= snapshot.version.release >= VALIDATES_FIELDS;
        }
    }
    entries.into_iter().collect()
}

fn built_in_version(offer: &Offer, resource: &Resource) -> Option<Version> {
    let registry = offer.registry();
    let family = registry.by_resource(&resource.group, &resource.version, &resource.plural)?;
    let version = family.version(&resource.api_version());
    version.filter(|_| family.is_built_in()).cloned()
}

/// Events live in two groups for good; a rule's first version names the group of its kind.
fn is_superseded(offer: &Offer, resource: &Resource) -> bool {
    let family =
        (offer.registry()).by_resource(&resource.group, &resource.version, &resource.plural);
    family.is_some_and(|family| {
        let has_moved = family
            .versions()
            .first()
            .is_some_and(|first| first.group() != resource.group);
        let version = family.version(&resource.api_version());
        has_moved && (!family.is_built_in() || version.is_some_and(|one| one.removed.is_some()))
    })
}

/// The members' OpenAPI documents that describe these entries, each once and the newest first.
pub(super) fn documents_of<'a>(
    entries: impl IntoIterator<Item = &'a Entry>,
) -> Vec<(Release, &'a Packed)> {
    let described = entries
        .into_iter()
        .filter(|entry| entry.offered.is_native() && !entry.has_crd());
    let mut documents = Vec::new();
    for Entry { source, .. } in described {
        let document = source
            .openapi
            .as_deref()
            .map(|held| (source.version.release, held));
        documents.extend(document.filter(|document| !documents.contains(document)));
    }
    documents.sort_by_key(|(release, _)| Reverse(*release));
    documents
}

impl Group {
    fn new(name: &str, versions: BTreeMap<&str, Vec<Entry>>, any: &Offer, documents: u128) -> Self {
        let versions = versions.into_iter().map(|(version, entries)| GroupVersion {
            fingerprint: hash_of(&(env!("CARGO_PKG_VERSION"), documents, &entries)),
            group: name.to_owned(),
            version: version.to_owned(),
            entries,
        });
        let mut versions: Vec<_> = versions.collect();
        versions.sort_by_cached_key(|one| {
            let only_relabelled = one.entries.iter().all(|entry| entry.is_relabelled(any));
            let priority = crate::api::object::version_priority(&one.version);
            (only_relabelled, Reverse(priority))
        });
        Self {
            name: name.to_owned(),
            versions,
        }
    }

    /// Built-in groups stay in the newest member's order.
    fn rank(&self) -> (u8, &str) {
        let mut entries = self.versions.iter().flat_map(|version| &version.entries);
        match self.name.as_str() {
            "" => (0, ""),
            "extensions" => (2, ""),
            name if is_built_in_group(name) => (1, ""),
            name if entries.all(|entry| entry.superseded) => (5, name),
            // As on a real server, where `metrics.k8s.io` has the lowest priority.
            name if name.ends_with("metrics.k8s.io") => (4, name),
            name => (3, name),
        }
    }
}

impl GroupVersion {
    pub(super) fn api_version(&self) -> String {
        object::join_api_version(&self.group, &self.version)
    }

    /// Such as `apis/apps/v1`.
    pub(super) fn path(&self) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        format!("{root}/{}", self.api_version())
    }
}

impl Entry {
    fn new(offered: Arc<Offered>, offer: &Offer, source: &Arc<Snapshot>) -> Self {
        Self {
            source: source.clone(),
            checks_fields: true,
            superseded: is_superseded(offer, &offered.resource),
            version: built_in_version(offer, &offered.resource),
            is_native_group: false,
            is_added_group: false,
            storage_hashes: BTreeSet::new(),
            offered,
        }
    }

    pub(super) fn resource(&self) -> &Resource {
        &self.offered.resource
    }

    /// Whether the proxy adds this group to objects that another group lists. Where members differ
    /// in which group they have, the older group is the duplicate.
    pub(super) fn is_duplicate(&self) -> bool {
        self.is_added_group && (self.superseded || !self.is_native_group)
    }

    /// The members' own if they agree, and otherwise one that changes whenever theirs do.
    pub(super) fn storage_version_hash(&self) -> Option<String> {
        match self.storage_hashes.len() {
            0 | 1 => self.storage_hashes.first().cloned(),
            _ => Some(BASE64_STANDARD.encode(&hash_of(&self.storage_hashes).to_be_bytes()[..8])),
        }
    }

    pub(super) fn list_kind(&self) -> Kind {
        let Resource {
            group,
            version,
            kind,
            ..
        } = self.resource();
        match self.source.crd_of(self.offered.target()) {
            Some(crd) if !crd.list_kind.is_empty() => Kind::new(group, version, &crd.list_kind),
            _ => Kind::new(group, version, &format!("{kind}List")),
        }
    }

    /// Whether a CRD that the proxy can read defines it.
    pub(super) fn has_crd(&self) -> bool {
        self.source.crd_of(self.offered.target()).is_some()
    }

    /// Whether it is listed only because a member outside the scope serves that version.
    fn is_relabelled(&self, any: &Offer) -> bool {
        let Resource { group, plural, .. } = self.resource();
        !self.offered.is_native()
            && self.offered.target().group == *group
            && any.registry().by_group_resource(group, plural).is_none()
    }
}

impl Hash for Entry {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (
            self.resource(),
            &self.offered.schema,
            self.checks_fields,
            self.list_kind(),
        )
            .hash(hasher);
    }
}
