//! OpenAPI v2 definitions of the built-in types, for versions that no member describes.
//!
//! They have upstream's names and `x-kubernetes` extensions, so they mix with a member's own, and
//! no descriptions. kubectl validates with them and takes its merge keys from them.

mod gnostic;
#[cfg(test)]
pub(crate) mod tests;

use serde_json::{Map, Value, json};

pub(crate) use gnostic::v2_protobuf;

use super::table::{Class, Struct};
use super::{Form, Scalar, Shape, facts};

/// Go structs that are one string in JSON: their definitions' names and formats.
const NAMED_SCALARS: [(Scalar, &str, Option<&str>); 4] = [
    (
        Scalar::Time,
        "io.k8s.apimachinery.pkg.apis.meta.v1.Time",
        Some("date-time"),
    ),
    (
        Scalar::MicroTime,
        "io.k8s.apimachinery.pkg.apis.meta.v1.MicroTime",
        Some("date-time"),
    ),
    (
        Scalar::Quantity,
        "io.k8s.apimachinery.pkg.api.resource.Quantity",
        None,
    ),
    (
        Scalar::IntOrString,
        "io.k8s.apimachinery.pkg.util.intstr.IntOrString",
        Some("int-or-string"),
    ),
];

/// Such as `io.k8s.api.apps.v1beta1.Deployment`.
pub(crate) fn definition_name(api_version: &str, kind: &str) -> Option<String> {
    super::of(api_version, kind)?.structure().map(name_of)
}

/// One definition. Whatever it refers to, as `#/definitions/NAME`, is also found here.
pub(crate) fn definition(name: &str) -> Option<Value> {
    if let Some(&(.., format)) = NAMED_SCALARS.iter().find(|(_, named, _)| *named == name) {
        return Some(typed("string", format).into());
    }
    let (package, name) = name.rsplit_once('.')?;
    let structs = &facts::builtin().table.structs;
    let found = structs
        .iter()
        .find(|it| it.name == name && it.package == package)?;
    Some(match found.class {
        Class::Raw if name != "JSON" => json!({"type": "object"}),
        Class::Raw | Class::Union => json!({}),
        Class::Plain | Class::Open => object(found).into(),
    })
}

fn name_of(structure: &Struct) -> String {
    format!("{}.{}", structure.package, structure.name)
}

fn object(structure: &Struct) -> Map<String, Value> {
    let (mut required, mut properties) = (Vec::new(), Map::new());
    for field in structure.members.iter().copied().map(Shape::builtin) {
        let name = field.node().name.to_string();
        if field.is_required() {
            required.push(name.clone());
        }
        properties.insert(name, property(&field).into());
    }
    properties.sort_keys();

    let mut schema = typed("object", None);
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    if !properties.is_empty() {
        schema.insert("properties".into(), properties.into());
    }
    if let Some(api_version) = structure.api_version {
        // Servers publish `Status` in the core group.
        let grouped = api_version
            .split_once('/')
            .filter(|_| structure.name != "Status");
        let (group, version) = grouped.unwrap_or(("", "v1"));
        let kinds = json!([{"group": group, "kind": structure.name, "version": version}]);
        schema.insert("x-kubernetes-group-version-kind".into(), kinds);
    }
    if structure.atomic {
        schema.insert("x-kubernetes-map-type".into(), "atomic".into());
    }
    schema
}

fn property(shape: &Shape) -> Map<String, Value> {
    let mut schema = type_of(shape);
    let Some(details) = shape.details() else {
        return schema;
    };
    let values: Vec<&str> = shape.enum_values().collect();
    let keyed = details.list_type.as_deref() == Some("map");
    let extras = [
        ("enum", json!((!values.is_empty()).then_some(values))),
        (
            "x-kubernetes-list-map-keys",
            json!(keyed.then_some(&details.list_keys)),
        ),
        ("x-kubernetes-list-type", json!(details.list_type)),
        (
            "x-kubernetes-map-type",
            json!(details.atomic_map.then_some("atomic")),
        ),
        ("x-kubernetes-patch-merge-key", json!(details.merge_key)),
        ("x-kubernetes-patch-strategy", json!(details.patch_strategy)),
    ];
    let present = extras.into_iter().filter(|(_, value)| !value.is_null());
    schema.extend(present.map(|(key, value)| (key.to_owned(), value)));
    schema
}

fn type_of(shape: &Shape) -> Map<String, Value> {
    let holding = |of_type, key: &str, inner: Option<Shape>| {
        let mut schema = typed(of_type, None);
        schema.extend(inner.map(|inner| (key.to_owned(), type_of(&inner).into())));
        schema
    };
    match shape.form() {
        Form::List => holding("array", "items", shape.element()),
        Form::Map => holding("object", "additionalProperties", shape.map_value()),
        Form::Object | Form::Any => reference(shape.structure().map(name_of).as_deref()),
        Form::Scalar(Scalar::String) => typed("string", None),
        Form::Scalar(Scalar::Bytes) => typed("string", Some("byte")),
        Form::Scalar(Scalar::Bool) => typed("boolean", None),
        Form::Scalar(Scalar::Int32) => typed("integer", Some("int32")),
        Form::Scalar(Scalar::Int64) => typed("integer", Some("int64")),
        Form::Scalar(Scalar::Float) => typed("number", Some("double")),
        Form::Scalar(scalar) => {
            let named = NAMED_SCALARS.iter().find(|(named, ..)| *named == scalar);
            reference(named.map(|&(_, name, _)| name))
        }
    }
}

fn reference(name: Option<&str>) -> Map<String, Value> {
    let entry = name.map(|name| ("$ref".to_owned(), format!("#/definitions/{name}").into()));
    entry.into_iter().collect()
}

fn typed(of_type: &str, format: Option<&str>) -> Map<String, Value> {
    let mut schema = Map::from_iter([("type".to_owned(), of_type.into())]);
    schema.extend(format.map(|format| ("format".to_owned(), format.into())));
    schema
}
