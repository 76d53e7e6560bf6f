//! The facts of a CustomResourceDefinition, read from `v1` or from 1.15's `v1beta1`.
//!
//! The two differ, for our purposes, only in that the beta may give the schema and the
//! subresources once for all versions.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{Kind, Packed, Resource, Shared, Subresource};

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Crd {
    pub(crate) name: String,
    pub(crate) uid: String,
    pub(crate) generation: i64,
    pub(crate) list_kind: String,
    /// With conversion `None`, the member changes only `apiVersion` between the versions.
    pub(crate) only_relabels: bool,
    pub(crate) established: bool,
    /// Whether the member has taken up the names that were last written.
    pub(crate) has_its_names: bool,
    /// Why the member will not serve it: another CRD has one of its names.
    pub(crate) name_conflict: Option<String>,
    pub(crate) versions: Vec<CrdVersion>,
    /// Every version that objects may still be stored in.
    pub(crate) stored_versions: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct CrdVersion {
    /// As the member's discovery lists it once it is served.
    pub(crate) resource: Arc<Resource>,
    pub(crate) served: bool,
    pub(crate) storage: bool,
    /// The `openAPIV3Schema`, as JSON.
    pub(crate) schema: Option<Arc<Packed>>,
    /// Whether the member drops the fields that the schema does not name.
    pub(crate) prunes: bool,
    pub(crate) scale: Option<ScalePaths>,
}

/// Where a custom resource that has a `scale` subresource counts its replicas, such as `.spec.size`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(crate) struct ScalePaths {
    #[serde(rename = "specReplicasPath")]
    pub(crate) spec: String,
    #[serde(rename = "statusReplicasPath")]
    pub(crate) status: String,
    /// The title and path of each column of its Table.
    #[serde(skip)]
    pub(crate) columns: Vec<(String, String)>,
}

impl Crd {
    pub(crate) fn parse(json: &[u8], shared: &Shared) -> serde_json::Result<Self> {
        let Stored {
            metadata,
            spec,
            status,
        } = serde_json::from_slice(json)?;
        let condition = |name: &str, wanted: &str| {
            let mut conditions = status.conditions.iter().flatten();
            conditions.find(|found| found.r#type == name && found.status == wanted)
        };
        let names = Some(&status.accepted_names)
            .filter(|accepted| !accepted.kind.is_empty() && !accepted.plural.is_empty())
            .unwrap_or(&spec.names);
        let terminating = metadata.deletion_timestamp.is_some();
        let versions = spec.versions.iter().map(|version| CrdVersion {
            resource: shared.resource(spec.resource(version, names, terminating)),
            served: version.served,
            storage: version.storage,
            schema: (version.schema.as_ref().or(spec.validation.as_ref()))
                .and_then(|schema| schema.root)
                .map(|root| shared.schema(root.get())),
            prunes: !spec.preserve_unknown_fields,
            scale: spec.scale(version),
        });
        Ok(Self {
            versions: versions.collect(),
            name: metadata.name,
            uid: metadata.uid,
            generation: metadata.generation,
            list_kind: names.list_kind.clone(),
            only_relabels: spec.conversion.is_none_or(|way| way.strategy == "None"),
            established: condition("Established", "True").is_some(),
            has_its_names: status.accepted_names == spec.names,
            name_conflict: condition("NamesAccepted", "False").map(|found| found.message.clone()),
            stored_versions: status.stored_versions.unwrap_or_default(),
        })
    }

    pub(crate) fn version(&self, name: &str) -> Option<&CrdVersion> {
        let mut versions = self.versions.iter();
        versions.find(|version| version.resource.version == name)
    }

    /// What the member serves because of this CRD.
    pub(crate) fn resources(&self) -> impl Iterator<Item = &Arc<Resource>> {
        let versions = self.versions.iter();
        versions
            .filter(|version| self.established && version.served)
            .map(|version| &version.resource)
    }
}

#[derive(Deserialize)]
struct Stored<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    spec: Spec<'a>,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    uid: String,
    generation: i64,
    deletion_timestamp: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec<'a> {
    group: String,
    names: Names,
    scope: String,
    #[serde(borrow)]
    versions: Vec<Version<'a>>,
    conversion: Option<Conversion>,
    #[serde(default)]
    preserve_unknown_fields: bool,
    #[serde(borrow)]
    validation: Option<Schema<'a>>,
    additional_printer_columns: Option<Vec<Column>>,
    subresources: Option<Subresources>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Names {
    plural: String,
    singular: String,
    kind: String,
    list_kind: String,
    short_names: Vec<String>,
    categories: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version<'a> {
    name: String,
    served: bool,
    storage: bool,
    #[serde(borrow)]
    schema: Option<Schema<'a>>,
    additional_printer_columns: Option<Vec<Column>>,
    subresources: Option<Subresources>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Column {
    name: String,
    #[serde(rename = "jsonPath", alias = "JSONPath")]
    path: String,
}

#[derive(Deserialize)]
struct Schema<'a> {
    #[serde(borrow, rename = "openAPIV3Schema")]
    root: Option<&'a RawValue>,
}

#[derive(Clone, Default, Deserialize)]
struct Subresources {
    status: Option<IgnoredAny>,
    scale: Option<ScalePaths>,
}

#[derive(Deserialize)]
struct Conversion {
    strategy: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    accepted_names: Names,
    conditions: Option<Vec<Condition>>,
    stored_versions: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    message: String,
}

impl Spec<'_> {
    fn subresources(&self, version: &Version<'_>) -> Subresources {
        let given = version.subresources.as_ref().or(self.subresources.as_ref());
        given.cloned().unwrap_or_default()
    }

    fn scale(&self, version: &Version<'_>) -> Option<ScalePaths> {
        let columns = version
            .additional_printer_columns
            .iter()
            .chain(&self.additional_printer_columns);
        Some(ScalePaths {
            columns: columns
                .flatten()
                .map(|it| (it.name.clone(), it.path.clone()))
                .collect(),
            ..self.subresources(version).scale?
        })
    }

    fn resource(&self, version: &Version<'_>, names: &Names, terminating: bool) -> Resource {
        let words = |verbs: &str| verbs.split(' ').map(str::to_owned).collect();
        let subresource = |name: &str, body| Subresource {
            name: name.to_owned(),
            body,
            verbs: words("get patch update"),
        };
        let Subresources { status, scale } = self.subresources(version);
        let own_kind = Kind::new(&self.group, &version.name, &names.kind);
        let subresources = [
            status.map(|_| subresource("status", own_kind)),
            scale.map(|_| subresource("scale", Kind::new("autoscaling", "v1", "Scale"))),
        ];
        Resource {
            group: self.group.clone(),
            version: version.name.clone(),
            plural: names.plural.clone(),
            singular: names.singular.clone(),
            kind: names.kind.clone(),
            namespaced: self.scope == "Namespaced",
            verbs: words(if terminating {
                "delete deletecollection get list watch"
            } else {
                "delete deletecollection get list patch create update watch"
            }),
            short_names: names.short_names.clone(),
            categories: names.categories.clone(),
            subresources: subresources.into_iter().flatten().collect(),
            storage_version_hash: self.storage_version_hash(&names.kind).unwrap_or_default(),
        }
    }

    /// The member computes it in this way.
    fn storage_version_hash(&self, kind: &str) -> Option<String> {
        let stored = self.versions.iter().find(|version| version.storage)?;
        let name = format!("{}/{}/{kind}", self.group, stored.name);
        Some(BASE64_STANDARD.encode(&digest(&SHA256, name.as_bytes()).as_ref()[..8]))
    }
}
