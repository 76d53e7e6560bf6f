//! Walks the `openAPIV3Schema` of a CustomResourceDefinition.

use std::collections::HashSet;

use serde_json::Value;

use crate::convert::{Object, edit};

pub(super) const KEEP_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
pub(super) const INT_OR_STRING: &str = "x-kubernetes-int-or-string";

/// Whether a boolean keyword is set.
pub(super) fn has(schema: &Object, keyword: &str) -> bool {
    schema.get(keyword) == Some(&Value::Bool(true))
}

/// Calls `visit` with the schema of each field, map value and list item directly inside.
pub(super) fn each_child(schema: &mut Object, visit: &mut dyn FnMut(&mut Object)) {
    let properties = edit::existing(schema, "properties")
        .into_iter()
        .flat_map(Object::values_mut);
    properties
        .filter_map(Value::as_object_mut)
        .for_each(&mut *visit);
    edit::each(schema, "additionalProperties", visit);
    edit::each(schema, "items", visit);
}

/// Marks every object as keeping its unknown fields. One mark at the root would not do, since
/// pruning starts again in each field that a schema names.
pub(super) fn keep_unknown_fields(schema: &mut Object) {
    let is_map = schema
        .get("additionalProperties")
        .is_some_and(Value::is_object);
    if edit::text(schema, "type") == "object" && !is_map {
        // Beside that mark, `additionalProperties: true` would empty the unknown fields.
        edit::drop_if(schema, "additionalProperties", |allowed| *allowed == true);
        schema.insert(KEEP_UNKNOWN.to_owned(), true.into());
    }
    each_child(schema, &mut keep_unknown_fields);
}

/// Removes every `default`, and stops requiring the fields that had one. Says whether any did.
pub(super) fn remove_defaults(schema: &mut Object) -> bool {
    let properties = schema
        .get("properties")
        .and_then(Value::as_object)
        .into_iter()
        .flatten();
    let defaulted = properties.filter(|(_, property)| property.get("default").is_some());
    let defaulted: HashSet<Value> = defaulted.map(|(name, _)| name.as_str().into()).collect();
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| !defaulted.contains(name));
    }
    edit::drop_if(schema, "required", |left| edit::is_unset(Some(left)));
    let mut removed = schema.shift_remove("default").is_some();
    each_child(schema, &mut |child| removed |= remove_defaults(child));
    removed
}

/// Makes a plain list of each whose elements may lack a key, which servers refuse from 1.18 on.
/// Requiring the key would refuse objects that are valid today. Says whether there was any.
pub(super) fn drop_optional_list_keys(schema: &mut Object) -> bool {
    const KEYS: &str = "x-kubernetes-list-map-keys";
    let list = |path| edit::get(schema, path).and_then(Value::as_array);
    let required: HashSet<&Value> = list("items.required").into_iter().flatten().collect();
    let is_optional = |key: &Value| {
        let property = edit::get(schema, "items.properties").and_then(|all| all.get(key.as_str()?));
        property.is_some_and(|property| {
            property["nullable"] == true || !required.contains(key) && property["default"].is_null()
        })
    };
    let mut dropped = list(KEYS).into_iter().flatten().any(is_optional);
    if dropped {
        schema.retain(|keyword, _| keyword != KEYS && keyword != "x-kubernetes-list-type");
    }
    each_child(schema, &mut |child| {
        dropped |= drop_optional_list_keys(child)
    });
    dropped
}
