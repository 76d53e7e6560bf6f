//! The discovery documents as members send them. Go writes an empty list as `null`.

use serde::{Deserialize, Deserializer};

use crate::member::served::{Kind, Resource, Subresource};

/// `/api` or `/apis`: an `APIVersions`, an `APIGroupList` or an `APIGroupDiscoveryList`.
#[derive(Deserialize)]
pub(super) struct Index {
    pub(super) kind: String,
    #[serde(default, deserialize_with = "list")]
    pub(super) versions: Vec<String>,
    #[serde(default, deserialize_with = "list")]
    pub(super) groups: Vec<Group>,
    #[serde(default, deserialize_with = "list")]
    pub(super) items: Vec<AggregatedGroup>,
}

#[derive(Deserialize)]
pub(super) struct Group {
    pub(super) name: String,
    #[serde(default, deserialize_with = "list")]
    pub(super) versions: Vec<VersionName>,
}

#[derive(Deserialize)]
pub(super) struct VersionName {
    pub(super) version: String,
}

#[derive(Deserialize)]
pub(super) struct ResourceList {
    #[serde(deserialize_with = "list")]
    resources: Vec<Entry>,
}

/// A resource, or a subresource named like `pods/log`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    name: String,
    singular_name: String,
    namespaced: bool,
    group: String,
    version: String,
    kind: String,
    #[serde(deserialize_with = "list")]
    verbs: Vec<String>,
    short_names: Vec<String>,
    categories: Vec<String>,
    storage_version_hash: String,
}

impl ResourceList {
    pub(super) fn resources(self, group: &str, version: &str) -> Vec<Resource> {
        let (subresources, entries): (Vec<_>, Vec<_>) =
            (self.resources.into_iter()).partition(|entry| entry.name.contains('/'));
        let subresources_of = |parent: &str| {
            let found = subresources.iter().filter_map(|entry| {
                let name = entry.name.strip_prefix(parent)?.strip_prefix('/')?;
                let body = Kind::new(&entry.group, &entry.version, &entry.kind);
                Some(subresource(name, body, &entry.verbs, group, version))
            });
            found.collect()
        };
        let resources = entries.into_iter().map(|entry| Resource {
            group: group.to_owned(),
            version: version.to_owned(),
            subresources: subresources_of(&entry.name),
            plural: entry.name,
            singular: singular(entry.singular_name, &entry.kind),
            kind: entry.kind,
            namespaced: entry.namespaced,
            verbs: entry.verbs,
            short_names: entry.short_names,
            categories: entry.categories,
            storage_version_hash: entry.storage_version_hash,
        });
        resources.collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct AggregatedGroup {
    pub(super) metadata: GroupName,
    pub(super) versions: Vec<AggregatedVersion>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct GroupName {
    pub(super) name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct AggregatedVersion {
    pub(super) version: String,
    pub(super) resources: Vec<AggregatedEntry>,
    pub(super) freshness: String,
}

/// A resource, or one of its subresources.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct AggregatedEntry {
    #[serde(alias = "subresource")]
    resource: String,
    response_kind: Option<Kind>,
    scope: String,
    singular_resource: String,
    #[serde(deserialize_with = "list")]
    verbs: Vec<String>,
    short_names: Vec<String>,
    categories: Vec<String>,
    subresources: Vec<AggregatedEntry>,
}

impl AggregatedEntry {
    /// `None` for a name that only leads to subresources, as in the custom metrics API.
    pub(super) fn resource(self, group: &str, version: &str) -> Option<Resource> {
        let kind = self
            .response_kind
            .filter(|body| !body.kind.is_empty())?
            .kind;
        let subresources = self.subresources.into_iter().filter_map(|entry| {
            let body = entry.response_kind?;
            Some(subresource(
                &entry.resource,
                body,
                &entry.verbs,
                group,
                version,
            ))
        });
        Some(Resource {
            group: group.to_owned(),
            version: version.to_owned(),
            plural: self.resource,
            singular: singular(self.singular_resource, &kind),
            kind,
            namespaced: self.scope == "Namespaced",
            verbs: self.verbs,
            short_names: self.short_names,
            categories: self.categories,
            subresources: subresources.collect(),
            storage_version_hash: String::new(),
        })
    }
}

/// A body without a version is in the version of its resource.
fn subresource(
    name: &str,
    body: Kind,
    verbs: &[String],
    group: &str,
    version: &str,
) -> Subresource {
    Subresource {
        name: name.to_owned(),
        body: if body.version.is_empty() {
            Kind::new(group, version, &body.kind)
        } else {
            body
        },
        verbs: verbs.to_vec(),
    }
}

/// Before 1.27, built-in resources leave it to the client.
fn singular(given: String, kind: &str) -> String {
    if given.is_empty() {
        kind.to_lowercase()
    } else {
        given
    }
}

fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Vec<T>, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}
