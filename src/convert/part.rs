//! Converts a piece of a built-in object that a custom resource embeds, such as an Ingress spec.
//!
//! The piece is put into an otherwise empty object of its kind, so it gets exactly the conversion
//! that it would get there. What that conversion carries outside the piece, as in an annotation,
//! is lost to the piece.

use std::sync::Arc;

use serde_json::Value;

use super::{ConvertError, Family, Form, edit};
use crate::schema::{FieldPath, Step};

/// One top-level field of a family's objects.
#[derive(Debug, Clone)]
pub(crate) struct Part {
    family: Arc<dyn Family>,
    field: String,
}

impl Part {
    /// `field` is `spec` or `status`, say.
    pub(crate) fn new(family: Arc<dyn Family>, field: impl Into<String>) -> Self {
        Self {
            family,
            field: field.into(),
        }
    }

    /// See [`Family::convert`].
    pub(crate) fn convert(
        &self,
        part: &mut Value,
        from: &str,
        to: &str,
        form: Form,
    ) -> Result<(), ConvertError> {
        self.inside_object(part, |object| self.family.convert(object, from, to, form))
    }

    /// See [`Family::apply_defaults`].
    pub(crate) fn apply_defaults(&self, part: &mut Value, version: &str) {
        self.inside_object(part, |object| self.family.apply_defaults(object, version));
    }

    /// [`Family::map_path`] for a path that starts inside the part.
    pub(crate) fn map_path(&self, path: &FieldPath, from: &str, to: &str) -> Vec<FieldPath> {
        let root = [Step::Key(self.field.clone())];
        let whole = FieldPath([&root[..], &path.0].concat());
        let mapped = self.family.map_path(&whole, from, to);
        let inside = mapped.iter().filter_map(|path| path.0.strip_prefix(&root));
        let inside: Vec<_> = inside.map(|steps| FieldPath(steps.to_vec())).collect();
        if inside.is_empty() {
            vec![path.clone()]
        } else {
            inside
        }
    }

    fn inside_object<T>(&self, part: &mut Value, change: impl FnOnce(&mut Value) -> T) -> T {
        let mut object = Value::Object(edit::single(&self.field, part.take()));
        let outcome = change(&mut object);
        *part = object
            .get_mut(&self.field)
            .map(Value::take)
            .unwrap_or_default();
        outcome
    }
}
