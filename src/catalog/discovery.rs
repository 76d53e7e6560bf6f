//! The discovery documents and `/version`, in the forms that kube-apiserver gives them.

use serde_json::{Value, json};

use super::client;
use super::document::Document;
use super::listing::{Entry, Group, GroupVersion, Listing};
use super::settings::Settings;
use crate::api::{media, object};
use crate::member::served::Kind;
use crate::schema::Release;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Page {
    Version,
    /// `/api` or `/apis`.
    Root {
        core: bool,
        aggregated: Option<Aggregated>,
        /// The client's release, which decides the preferred versions.
        client: Option<Release>,
    },
    /// With the client's release.
    Group(String, Option<Release>),
    Resources(String, String),
}

/// The versions of `apidiscovery.k8s.io`, which have the same fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Aggregated {
    V2,
    V2Beta1,
}

impl Page {
    /// `None` if the scope has no such group or version.
    pub(super) fn encode(&self, listing: &Listing, settings: &Settings) -> Option<Document> {
        let groups =
            |core: bool| (listing.groups.iter()).filter(move |group| group.name.is_empty() == core);
        let value = match self {
            Self::Version => version(listing, settings.version.as_deref()),
            Self::Root {
                core,
                aggregated: Some(form),
                client,
            } => return Some(form.encode(groups(*core), *client)),
            Self::Root { core: true, .. } => {
                let versions = groups(true).flat_map(|group| &group.versions);
                json!({
                    "kind": "APIVersions",
                    "versions": versions.map(|one| &one.version).collect::<Vec<_>>(),
                    // A member's address would lead clients around the proxy.
                    "serverAddressByClientCIDRs": [],
                })
            }
            Self::Root { client, .. } => {
                let groups: Vec<_> = groups(false)
                    .map(|group| api_group(group, *client))
                    .collect();
                json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups})
            }
            Self::Group(name, client) => {
                let typed = json!({"kind": "APIGroup", "apiVersion": "v1"});
                joined(typed, api_group(listing.group(name)?, *client))
            }
            Self::Resources(group, version) => resource_list(listing.version(group, version)?),
        };
        Some(Document::json(media::JSON, &value))
    }
}

fn version(listing: &Listing, configured: Option<&str>) -> Value {
    let mut document = Value::clone(&listing.newest.version.document);
    let Some((text, Ok(Release { major, minor }))) = configured.map(|text| (text, text.parse()))
    else {
        return document;
    };
    object::set(&mut document, &["major"], major.to_string());
    object::set(&mut document, &["minor"], minor.to_string());
    object::set(&mut document, &["gitVersion"], text);
    for key in [
        "emulationMajor",
        "emulationMinor",
        "minCompatibilityMajor",
        "minCompatibilityMinor",
    ] {
        object::take(&mut document, &[key]);
    }
    document
}

fn api_group(group: &Group, client: Option<Release>) -> Value {
    let versions = client::versions(group, client).into_iter();
    let versions: Vec<_> = versions
        .map(|one| json!({"groupVersion": one.api_version(), "version": one.version}))
        .collect();
    json!({"name": group.name, "versions": versions, "preferredVersion": versions.first()})
}

fn resource_list(version: &GroupVersion) -> Value {
    let mut resources = Vec::new();
    for entry in &version.entries {
        let resource = entry.resource();
        let listed = json!({
            "name": resource.plural,
            "singularName": resource.singular,
            "namespaced": resource.namespaced,
            "kind": resource.kind,
            "verbs": verbs(entry),
        });
        let mut listed = with_aliases(listed, entry, true);
        if let Some(hash) = entry.storage_version_hash() {
            object::set(&mut listed, &["storageVersionHash"], hash);
        }
        resources.push(listed);
        resources.extend(resource.subresources.iter().map(|subresource| {
            let Kind {
                group,
                version,
                kind,
            } = &subresource.body;
            let listed = json!({
                "name": format!("{}/{}", resource.plural, subresource.name),
                "singularName": "",
                "namespaced": resource.namespaced,
                "kind": kind,
                "verbs": subresource.verbs,
            });
            if (group, version) == (&resource.group, &resource.version) {
                return listed;
            }
            joined(listed, json!({"group": group, "version": version}))
        }));
    }
    json!({
        "kind": "APIResourceList",
        "apiVersion": "v1",
        "groupVersion": version.api_version(),
        "resources": resources,
    })
}

impl Aggregated {
    fn encode<'a>(
        self,
        groups: impl Iterator<Item = &'a Group>,
        client: Option<Release>,
    ) -> Document {
        let (api_version, content_type) = match self {
            Self::V2 => (
                "apidiscovery.k8s.io/v2",
                "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList",
            ),
            Self::V2Beta1 => (
                "apidiscovery.k8s.io/v2beta1",
                "application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList",
            ),
        };
        let items = groups.map(|group| {
            let versions = client::versions(group, client).into_iter().map(|one| {
                let resources: Vec<_> = one.entries.iter().map(aggregated_resource).collect();
                json!({"version": one.version, "resources": resources, "freshness": "Current"})
            });
            json!({"metadata": {"name": group.name}, "versions": versions.collect::<Vec<_>>()})
                .to_string()
        });
        // As one tree it would take a megabyte, which the allocator would keep.
        let items = items.collect::<Vec<_>>().join(",");
        let list = format!(
            r#"{{"kind":"APIGroupDiscoveryList","apiVersion":"{api_version}","metadata":{{}},"items":[{items}]}}"#
        );
        Document::encoded(content_type, list.as_bytes())
    }
}

fn aggregated_resource(entry: &Entry) -> Value {
    let resource = entry.resource();
    let mut listed = json!({
        "resource": resource.plural,
        "responseKind": resource.object_kind(),
        "scope": if resource.namespaced { "Namespaced" } else { "Cluster" },
        "singularResource": resource.singular,
        "verbs": verbs(entry),
    });
    let subresources = resource.subresources.iter();
    let subresources: Vec<_> = subresources
        .map(|one| json!({"subresource": one.name, "responseKind": one.body, "verbs": one.verbs}))
        .collect();
    if !subresources.is_empty() {
        object::set(&mut listed, &["subresources"], subresources);
    }
    // The clients that read this form warn whenever a short name is in two groups.
    with_aliases(listed, entry, !entry.superseded)
}

/// A client that lists every resource would otherwise meet each object under two groups.
fn verbs(entry: &Entry) -> Vec<&str> {
    let verbs = entry.resource().verbs.iter().map(String::as_str);
    verbs
        .filter(|verb| !entry.is_duplicate() || !matches!(*verb, "list" | "watch"))
        .collect()
}

fn with_aliases(mut listed: Value, entry: &Entry, has_short_names: bool) -> Value {
    let resource = entry.resource();
    for (key, names, shown) in [
        ("shortNames", &resource.short_names, has_short_names),
        ("categories", &resource.categories, !entry.superseded),
    ] {
        if shown && !names.is_empty() {
            object::set(&mut listed, &[key], names.as_slice());
        }
    }
    listed
}

fn joined(mut first: Value, second: Value) -> Value {
    json_patch::merge(&mut first, &second);
    first
}
