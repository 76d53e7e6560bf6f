//! Edits an object in another version of its kind than the one that it has.

use std::sync::Arc;

use serde_json::Value;

use crate::api::object;
use crate::convert::{Family, Form};
use crate::fleet::change::{Change, PatchedFields, TypeInfo};

/// The versions of one kind. Without a family, they are all taken to have the same fields.
#[derive(Clone, Debug, Default)]
pub(crate) struct Versions(pub(crate) Option<Arc<dyn Family>>);

impl Versions {
    pub(super) fn newest(&self) -> Option<&str> {
        Some(&self.0.as_ref()?.versions().first()?.api_version)
    }

    /// The API groups that serve the kind of an object of `api_version`.
    pub(crate) fn groups<'a>(&'a self, api_version: &'a str) -> Vec<&'a str> {
        let versions = self.0.iter().flat_map(|family| family.versions());
        let groups = versions.map(|version| version.group());
        groups
            .chain([object::split_api_version(api_version).0])
            .collect()
    }

    /// Makes `edit` to `object` as it reads in `version`. What that version cannot hold stays.
    pub(crate) fn edit(
        &self,
        object: &mut Value,
        version: &str,
        edit: impl FnOnce(&mut Value) -> Result<(), String>,
    ) -> Result<(), String> {
        let own = object["apiVersion"].as_str().unwrap_or_default().to_owned();
        let Some(family) = self.0.as_ref().filter(|_| version != own) else {
            return edit(object);
        };
        let converted = |mut object: Value, from: &str, to: &str| {
            let outcome = family.convert(&mut object, from, to, Form::Manifest);
            outcome.map(|()| object).map_err(|error| error.to_string())
        };
        let unedited = converted(object.clone(), &own, version)?;
        let mut edited = unedited.clone();
        edit(&mut edited)?;
        let before = converted(unedited, version, &own)?;
        let after = converted(edited, version, &own)?;
        let type_info = TypeInfo::of_object(object);
        let change = Change::between(&before, &after, &type_info, &PatchedFields::default());
        *object = change.made_to(object);
        Ok(())
    }
}
