//! The fields that a patch names. They are set in every copy, even where the home has the value.
//!
//! A merge patch must repeat a whole list in order to change one item, so it does not name the
//! others: they may be the home's own. A list that it repeats unchanged is meant as it stands.

use serde_json::Value;

use super::TypeInfo;
use crate::api::object;

/// A tree in the form of a merge patch, in which a list may also be a map from index to item.
#[derive(Clone, Debug, Default)]
pub(crate) struct PatchedFields {
    pub(crate) tree: Value,
    /// Whether lists that merge hold only the items that are meant.
    strategic: bool,
}

/// A place in a [`PatchedFields`].
#[derive(Clone, Copy)]
pub(super) struct PatchedField<'a> {
    node: &'a Value,
    strategic: bool,
}

impl PatchedFields {
    pub(crate) fn by_merge_patch(patch: &Value) -> Self {
        Self {
            tree: patch.clone(),
            strategic: false,
        }
    }

    pub(crate) fn by_strategic_patch(patch: &Value) -> Self {
        Self {
            tree: patch.clone(),
            strategic: true,
        }
    }

    pub(crate) fn by_json_patch(patch: &Value) -> Self {
        let operations = super::tree::items(Some(patch));
        let is_index = |step: &String| step.parse::<usize>().is_ok();
        // An index is looked up in the result, so it means nothing once items have moved.
        let shifts = operations.iter().any(|operation| {
            let ends = ["path", "from"].map(|key| steps(&operation[key]).pop());
            !matches!(operation["op"].as_str(), Some("replace" | "test"))
                && ends.iter().flatten().any(is_index)
        });
        let mut named = Self::default();
        for operation in operations {
            let path = steps(&operation["path"]);
            let sets = matches!(operation["op"].as_str(), Some("add" | "replace" | "remove"));
            let is_too_deep = path.len() > crate::api::limits::DEPTH;
            if sets && !is_too_deep && !(shifts && path.iter().any(is_index)) {
                let path: Vec<&str> = path.iter().map(String::as_str).collect();
                object::set(&mut named.tree, &path, operation["value"].clone());
            }
        }
        named
    }

    pub(crate) fn add(&mut self, path: &[&str]) {
        object::set(&mut self.tree, path, true);
    }

    pub(super) fn root(&self) -> Option<PatchedField<'_>> {
        self.tree.is_object().then_some(PatchedField {
            node: &self.tree,
            strategic: self.strategic,
        })
    }
}

/// The keys of a JSON pointer.
fn steps(pointer: &Value) -> Vec<String> {
    let steps = pointer.as_str().unwrap_or_default().split('/').skip(1);
    steps
        .map(|step| step.replace("~1", "/").replace("~0", "~"))
        .collect()
}

impl<'a> PatchedField<'a> {
    pub(super) fn node(self) -> &'a Value {
        self.node
    }

    /// The items of this list that a strategic patch deletes, each given by its key.
    pub(super) fn deleted(self) -> Vec<&'a Value> {
        let items = super::tree::items(Some(self.node)).iter();
        items
            .filter(|item| self.strategic && item["$patch"] == "delete")
            .collect()
    }

    pub(super) fn keys(self) -> impl Iterator<Item = &'a String> {
        let keys = self.node.as_object().into_iter().flat_map(|map| map.keys());
        keys.filter(move |key| !(self.strategic && key.starts_with('$')))
    }

    pub(super) fn field(self, key: &str) -> Option<Self> {
        Some(self.at(self.node.get(key)?))
    }

    /// What is named in each item of `list`, which is the list after the patch.
    pub(super) fn items(
        self,
        list: &[Value],
        type_info: &TypeInfo,
        changed: bool,
    ) -> Vec<Option<Self>> {
        let Value::Array(named) = self.node else {
            let indexes = 0..list.len();
            return indexes.map(|at| self.field(&at.to_string())).collect();
        };
        let merging = type_info
            .shape()
            .filter(|it| self.strategic && it.patch_merges());
        if merging.is_none() && changed {
            return Vec::new();
        }
        let key = merging.and_then(|shape| shape.merge_key());
        let keys: Vec<_> = key.map(|key| vec![key.to_owned()]).into_iter().collect();
        let found = super::pairing::surely(list, named, &keys);
        let item = |at: Option<usize>| Some(self.at(named.get(at?)?));
        found.into_iter().map(item).collect()
    }

    fn at(self, node: &'a Value) -> Self {
        Self { node, ..self }
    }
}
