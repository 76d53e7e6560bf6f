//! What is known about the type at a place in an object: what is a map, and what keys a list has.

use serde_json::Value;

use crate::schema::{self, Form, ListType, Shape};

#[derive(Clone, Default)]
pub(crate) struct TypeInfo {
    shape: Option<Shape>,
    /// Whether a Go type stands behind the shape, rather than a CRD.
    is_builtin: bool,
    /// Whether this is the top of an object, whose `metadata` is like any other's.
    is_root: bool,
}

impl TypeInfo {
    pub(crate) fn of(api_version: &str, kind: &str) -> Self {
        let shape = schema::of(api_version, kind);
        Self {
            is_builtin: shape.is_some(),
            shape,
            is_root: true,
        }
    }

    pub(crate) fn of_object(object: &Value) -> Self {
        let text = |key: &str| object[key].as_str().unwrap_or_default();
        Self::of(text("apiVersion"), text("kind"))
    }

    /// With what the CRD declares, if this is no built-in kind.
    pub(crate) fn or_declared(mut self, declared: Option<&Shape>) -> Self {
        self.shape = self.shape.or_else(|| declared.cloned());
        self
    }

    /// Only a built-in kind takes a strategic merge patch.
    pub(crate) fn shape(&self) -> Option<&Shape> {
        self.shape.as_ref().filter(|_| self.is_builtin)
    }

    pub(crate) fn field(&self, key: &str) -> Self {
        if self.is_root && !self.is_builtin && key == "metadata" {
            return Self::of("v1", "ConfigMap").field(key);
        }
        self.within(|shape| shape.child(key))
    }

    pub(crate) fn element(&self) -> Self {
        self.within(Shape::element)
    }

    fn within(&self, step: impl Fn(&Shape) -> Option<Shape>) -> Self {
        Self {
            shape: self.shape.as_ref().and_then(step),
            is_builtin: self.is_builtin,
            is_root: false,
        }
    }

    pub(crate) fn is_builtin(&self) -> bool {
        self.shape().is_some_and(|shape| shape.form() != Form::Any)
    }

    pub(crate) fn is_map(&self) -> bool {
        self.shape
            .as_ref()
            .is_some_and(|shape| shape.form() == Form::Map)
    }

    /// The sets of fields that each tell the items of this list apart, the most exact first.
    pub(crate) fn keys(&self) -> Vec<Vec<String>> {
        let owned = |keys: &[&str]| keys.iter().map(|key| (*key).to_owned()).collect();
        let declared = self.shape.as_ref();
        let Some(shape) =
            declared.filter(|it| self.is_builtin || it.list_type() != ListType::Atomic)
        else {
            return vec![owned(&["name"])];
        };
        match shape.element().and_then(|element| element.type_name()) {
            // Their declared key is the uid, which is each member's own.
            Some("OwnerReference") => return vec![owned(&["kind", "name"])],
            Some("ManagedFieldsEntry") => {
                return vec![owned(&["manager", "operation", "subresource"])];
            }
            _ => {}
        }
        let mut keys: Vec<Vec<String>> = Vec::new();
        if let ListType::Map(fields) = shape.list_type() {
            keys.push(fields.to_vec());
        }
        keys.extend(shape.merge_key().map(|key| owned(&[key])));
        keys.dedup();
        keys
    }
}
