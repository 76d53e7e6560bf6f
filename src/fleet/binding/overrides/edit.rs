//! What an override does to an object on one member, and what it may not do.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::field::{Field, Step};
use super::images;
use super::versions::Versions;
use crate::api::media::Format;
use crate::api::object::{self, LAST_APPLIED};
use crate::api::{ApiError, Cause, Target};
use crate::fleet::change::TypeInfo;
use crate::patch;

/// One entry as it holds for one member, with that member's name and labels filled in.
///
/// Its serialized form is stored in the journal. Add only optional fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Override {
    /// Where the entry was written, such as `overrides[2]`.
    pub(super) source: String,
    pub(super) images: BTreeMap<String, String>,
    pub(super) ingress_classes: BTreeMap<String, String>,
    pub(super) storage_classes: BTreeMap<String, String>,
    pub(super) api_version: Option<String>,
    pub(super) patch: Option<Value>,
    pub(super) json_patch: Option<Value>,
}

/// What is wrong with one entry.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{entry}: {problem}")]
pub(crate) struct Mistake {
    pub(crate) entry: String,
    pub(crate) problem: String,
}

impl Mistake {
    /// The 422 for the object that `target` names, where the mistake shows on `member` or on any.
    pub(crate) fn refusal(&self, target: &Target, kind: &str, member: Option<&str>) -> ApiError {
        let place = member
            .map(|it| format!("on member {it:?}, "))
            .unwrap_or_default();
        let cause = Cause {
            reason: "FieldValueInvalid".to_owned(),
            message: format!("Invalid value: {place}{}", self.problem),
            field: self.entry.clone(),
        };
        ApiError::invalid(
            &target.group,
            kind,
            target.name.as_deref().unwrap_or_default(),
            &[cause],
        )
    }
}

/// The fields that `overrides`, made in order, displace in `object`.
pub(crate) fn evaluate(
    overrides: &[Override],
    object: &Value,
    versions: &Versions,
) -> Result<Vec<Field>, Mistake> {
    let mut made = object.clone();
    for entry in overrides {
        entry.replace_names(&mut made);
        if entry.patch.is_some() || entry.json_patch.is_some() {
            entry
                .apply_patches(&mut made, versions)
                .map_err(|problem| Mistake {
                    entry: entry.source.clone(),
                    problem,
                })?;
        }
    }
    Ok(Field::between(object, &made))
}

/// Why no override may change `field` of an object of this kind, if none may.
pub(super) fn objection(kind: Option<&str>, field: &Field) -> Option<String> {
    let annotation = match field.path.as_slice() {
        [.., Step::Key(map), Step::Key(key)] if map == "annotations" => Some(key),
        _ => None,
    };
    let is_in = |keys: &[&[&str]]| keys.iter().any(|keys| field.is_under(keys));
    let why =
        if annotation.is_some_and(|key| key.starts_with("kubemeld.io/") || key == LAST_APPLIED) {
            "that annotation is bookkeeping, which every copy must share"
        } else if is_in(&[&["apiVersion"], &["kind"], &["metadata"]]) && annotation.is_none() {
            "of metadata, only annotations may differ between members"
        } else if is_in(&[
            &["spec", "selector"],
            &["spec", "jobTemplate", "spec", "selector"],
        ]) {
            "an object selects the same pods on every member"
        } else if is_in(&[&["status"]]) {
            "the status is each member's own"
        } else if kind == Some("Secret") && is_in(&[&["data"], &["stringData"]]) {
            "the value that it displaces would be kept in an annotation"
        } else {
            return None;
        };
    Some(format!("it cannot change {}: {why}", field.place()))
}

impl Override {
    fn apply_patches(&self, object: &mut Value, versions: &Versions) -> Result<(), String> {
        let before = object.clone();
        let own = before["apiVersion"].as_str().unwrap_or_default();
        let version = self
            .api_version
            .as_deref()
            .or(versions.newest())
            .unwrap_or(own);
        if versions.0.is_none() && version != own {
            return Err(format!(
                "it is written in {version}, which kubemeld cannot convert to {own}; write it in {own}, or add a rule file"
            ));
        }
        versions.edit(object, version, |object| {
            let type_info = TypeInfo::of_object(object);
            let shape = type_info.shape();
            let merge = shape.map_or(Format::MergePatch, |_| Format::StrategicPatch);
            let patches = [
                ("patch", merge, &self.patch),
                ("jsonPatch", Format::JsonPatch, &self.json_patch),
            ];
            for (key, format, patch) in patches {
                let applied = patch
                    .as_ref()
                    .map(|it| patch::apply(format, object, it, shape));
                applied
                    .transpose()
                    .map_err(|why| format!("its {key} does not apply: {why}"))?;
            }
            Ok(())
        })?;
        let fields = Field::between(&before, object);
        let objection = fields
            .iter()
            .find_map(|it| objection(before["kind"].as_str(), it));
        objection.map_or(Ok(()), Err)
    }

    fn replace_names(&self, object: &mut Value) {
        let annotations = [
            ("kubernetes.io/ingress.class", &self.ingress_classes),
            (
                "volume.beta.kubernetes.io/storage-class",
                &self.storage_classes,
            ),
        ];
        for (key, names) in annotations {
            let class = object::get_mut(object, &["metadata", "annotations", key]);
            class.into_iter().for_each(|class| rename(class, names));
        }
        // A PodTemplate has its pod at the top.
        for key in ["spec", "template"] {
            object
                .get_mut(key)
                .into_iter()
                .for_each(|it| self.replace_within(it));
        }
    }

    /// Custom resources embed pod and claim templates under names of their own, so the fields are
    /// found by their keys.
    fn replace_within(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|it| self.replace_within(it)),
            Value::Object(fields) => {
                for (key, value) in fields {
                    match key.as_str() {
                        "containers" | "initContainers" | "ephemeralContainers" => {
                            self.replace_images(value)
                        }
                        "ingressClassName" => rename(value, &self.ingress_classes),
                        "storageClassName" => rename(value, &self.storage_classes),
                        "labels" | "annotations" | "selector" | "nodeSelector" => {}
                        _ => self.replace_within(value),
                    }
                }
            }
            _ => {}
        }
    }

    fn replace_images(&self, containers: &mut Value) {
        for container in containers.as_array_mut().into_iter().flatten() {
            let image = container["image"].as_str().filter(|it| !it.is_empty());
            if let Some(image) = image.and_then(|it| images::replace(it, &self.images)) {
                object::set(container, &["image"], image);
            }
        }
    }
}

fn rename(name: &mut Value, names: &BTreeMap<String, String>) {
    if let Some(other) = name.as_str().and_then(|it| names.get(it)) {
        *name = other.as_str().into();
    }
}
