//! Spells a configuration so that the server-side apply of a member before 1.20 takes it.
//!
//! Such a member fails an apply in which a list element leaves out a key that has a default, as
//! nearly every port does with `protocol`, or in which a quantity is a number, as in `cpu: 1`.

use serde_json::Value;

use crate::schema::{Form, ListType, Release, Scalar, Shape};

pub(super) const NEEDED_BEFORE: Release = Release::new(1, 20);

pub(super) fn apply(shape: &Shape, value: &mut Value) {
    match value {
        Value::Object(fields) => {
            for (key, value) in fields {
                if let Some(child) = shape.child(key) {
                    apply(&child, value);
                }
            }
        }
        Value::Array(elements) => {
            let Some(element_shape) = shape.element() else {
                return;
            };
            for element in elements {
                if let ListType::Map(keys) = shape.list_type() {
                    add_keys(&element_shape, keys, element);
                }
                apply(&element_shape, element);
            }
        }
        Value::Number(number) if shape.form() == Form::Scalar(Scalar::Quantity) => {
            *value = number.to_string().into();
        }
        _ => {}
    }
}

fn add_keys(shape: &Shape, keys: &[String], element: &mut Value) {
    for key in keys {
        let default = shape
            .field(key)
            .and_then(|field| field.default_value().cloned());
        if let (Some(default), Some(fields)) = (default, element.as_object_mut()) {
            fields.entry(key).or_insert(default);
        }
    }
}
