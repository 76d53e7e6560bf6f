//! The definitions of a custom resource, made from its schema as the API server makes them.
//!
//! v3 can say all that a CRD can. v2 cannot, and kubectl refuses whatever its v2 definition does
//! not allow, so there a schema is loosened wherever it would refuse a valid object.

use serde_json::{Map, Value, json};

use super::dialect::Dialect;
use super::library::{KINDS, META, REFERENCE};
use crate::api::object;
use crate::catalog::listing::Entry;
use crate::member::served::Kind;

const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

/// Such as `com.example.v1.Widget`.
pub(super) fn name_of(kind: &Kind) -> String {
    let domain: Vec<_> = kind.group.rsplit('.').collect();
    format!("{}.{}.{}", domain.join("."), kind.version, kind.kind)
}

/// Of the kind and of its list. Without a schema, an object may hold anything.
pub(super) fn definitions(entry: &Entry, dialect: Dialect) -> [(String, Value); 2] {
    let (kind, list_kind) = (entry.resource().object_kind(), entry.list_kind());
    let schema = entry.offered.schema.as_ref();
    let prunes = schema.is_some_and(|schema| schema.prunes);
    let known = schema
        .filter(|_| prunes || dialect == Dialect::V3)
        .and_then(|schema| schema.read());
    let mut root = match known {
        Some(Value::Object(root)) => root,
        _ => Map::new(),
    };
    if !prunes || root.is_empty() {
        root.insert(KEEPS_UNKNOWN.into(), true.into());
    }
    add_type_and_metadata(&mut root);
    adapt(&mut root, dialect);
    root.insert("type".into(), "object".into());
    root.insert(KINDS.into(), json!([kind]));
    let list = json!({
        "description": format!("A list of {}.", kind.kind),
        "type": "object",
        "required": ["items"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"$ref": format!("{REFERENCE}{META}ListMeta")},
            "items": {"type": "array", "items": {"$ref": format!("{REFERENCE}{}", name_of(&kind))}},
        },
        KINDS: [list_kind],
    });
    [(name_of(&kind), root.into()), (name_of(&list_kind), list)]
}

fn add_type_and_metadata(schema: &mut Map<String, Value>) {
    let fields = schema.entry("properties").or_insert_with(|| json!({}));
    let text = |prose: &str| json!({"type": "string", "description": prose});
    object::set(
        fields,
        &["apiVersion"],
        text("The group and version of this object's schema."),
    );
    object::set(fields, &["kind"], text("The kind of this object."));
    let metadata = json!({"$ref": format!("{REFERENCE}{META}ObjectMeta"), "description": "Standard object metadata."});
    object::set(fields, &["metadata"], metadata);
}

fn adapt(schema: &mut Map<String, Value>, dialect: Dialect) {
    if is_set(schema, "x-kubernetes-embedded-resource") {
        add_type_and_metadata(schema);
    }
    if dialect == Dialect::V2 {
        loosen(schema);
    }
    for (key, value) in schema {
        match (key.as_str(), value) {
            ("items" | "additionalProperties", Value::Object(inner)) => adapt(inner, dialect),
            ("properties", Value::Object(fields)) => {
                let fields = fields.values_mut().filter_map(Value::as_object_mut);
                fields.for_each(|field| adapt(field, dialect));
            }
            _ => {}
        }
    }
}

/// To kubectl, properties are a closed list, a typed or required value may not be null, and an
/// array must say what it holds.
fn loosen(schema: &mut Map<String, Value>) {
    let is_open = is_set(schema, "nullable") || is_set(schema, KEEPS_UNKNOWN);
    let is_bare_array = schema.get("type").is_some_and(|name| name == "array")
        && !schema.get("items").is_some_and(Value::is_object);
    schema.retain(|key, _| match key.as_str() {
        "allOf" | "oneOf" | "anyOf" | "not" | "nullable" | "default" => false,
        "type" | "items" | "properties" | "additionalProperties" | "required" => {
            !is_open && !is_bare_array
        }
        _ => true,
    });
    let Some(Value::Array(required)) = schema.get("required") else {
        return;
    };
    let is_nullable = |name: &Value| {
        let field = || schema.get("properties")?.get(name.as_str()?);
        let field = field().or(schema.get("additionalProperties"));
        field.is_some_and(|field| field["nullable"] == true)
    };
    let required: Vec<_> = required
        .iter()
        .filter(|name| !is_nullable(name))
        .cloned()
        .collect();
    schema.insert("required".into(), required.into());
}

fn is_set(schema: &Map<String, Value>, flag: &str) -> bool {
    schema.get(flag) == Some(&Value::Bool(true))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn v2_is_loosened_where_kubectl_would_refuse_a_valid_object() {
        let mut schema = json!({
            "type": "object",
            "required": ["maybe", "port"],
            "properties": {
                "maybe": {"type": "array", "nullable": true, "items": {"type": "string"}},
                "port": {"x-kubernetes-int-or-string": true, "anyOf": [{"type": "integer"}]},
                "open": {"type": "object", KEEPS_UNKNOWN: true, "properties": {"a": {}}},
                "default": {"type": "string", "default": "a field may have a keyword's name"},
            },
        });
        adapt(schema.as_object_mut().unwrap(), Dialect::V2);
        let want = json!({
            "type": "object",
            "required": ["port"],
            "properties": {
                "maybe": {},
                "port": {"x-kubernetes-int-or-string": true},
                "open": {KEEPS_UNKNOWN: true},
                "default": {"type": "string"},
            },
        });
        assert_eq!(schema, want);
    }
}
