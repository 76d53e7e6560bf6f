//! Definitions and their protobuf, against what real servers publish.

use serde_json::{Value, json};
use xtask::lab::release::{V1_21, V1_34};

use crate::schema::openapi::tests::references;
use crate::schema::openapi::{definition, definition_name, v2_protobuf};
use crate::schema::wire::{Wire, fields};
use crate::schema::{kinds, of};
use crate::server::Oracle;

const PROTOBUF: &str = "application/com.github.proto-openapi.spec.v2@v1.0+protobuf";

fn document(oracle: &Oracle) -> Value {
    serde_json::from_slice(&oracle.get("/openapi/v2", "application/json")).unwrap()
}

/// Without prose, the enums of elements, and a map type that is the default.
fn essentials(property: &Value) -> Value {
    let mut entries = property.as_object().unwrap().clone();
    entries.retain(|key, value| key != "description" && value != "granular");
    for inner in entries.values_mut().filter_map(Value::as_object_mut) {
        inner.shift_remove("enum");
    }
    entries.into()
}

#[test]
fn definitions_equal_the_newest_servers_but_for_prose() {
    let published = document(&Oracle::new(V1_34));
    let mut compared = 0;
    for (name, theirs) in published["definitions"].as_object().unwrap() {
        let Some(ours) = definition(name) else {
            let stable = name.starts_with("io.k8s.api.") && !name.contains("alpha");
            assert!(!stable, "{name} is missing");
            continue;
        };
        for key in ["type", "format", "required", "x-kubernetes-map-type"] {
            assert_eq!(ours[key], theirs[key], "{key} of {name}");
        }
        for (field, theirs) in theirs["properties"].as_object().into_iter().flatten() {
            assert_eq!(
                ours["properties"][field],
                essentials(theirs),
                "{field} of {name}"
            );
            compared += 1;
        }
        if let Some([kind]) = theirs["x-kubernetes-group-version-kind"]
            .as_array()
            .map(Vec::as_slice)
        {
            assert_eq!(ours["x-kubernetes-group-version-kind"], json!([kind]));
        }
    }
    assert!(compared > 2000, "only {compared} fields");
}

#[test]
fn an_old_server_has_the_fields_that_the_facts_say() {
    let oracle = Oracle::new(V1_21);
    let published = document(&oracle);
    let mut pending = Vec::new();
    for (version, kind) in kinds() {
        pending.push((
            of(version, kind).unwrap(),
            definition_name(version, kind).unwrap(),
        ));
    }
    let mut seen = std::collections::HashSet::new();
    while let Some((shape, name)) = pending.pop() {
        let theirs = published["definitions"][&name]["properties"].as_object();
        let Some(theirs) = theirs.filter(|_| seen.insert((shape.type_name(), name.clone()))) else {
            continue;
        };
        let known = shape
            .fields()
            .filter(|(_, field)| field.is_known_to(oracle.release()));
        let mut ours: Vec<&str> = known.map(|(name, _)| name).collect();
        ours.sort_unstable();
        assert_eq!(ours, theirs.keys().collect::<Vec<_>>(), "{name}");
        for (key, property) in theirs {
            let field = shape.field(key).unwrap();
            let inner = field
                .element()
                .or_else(|| field.map_value())
                .unwrap_or(field);
            pending.extend(references(property).pop().map(|name| (inner, name)));
        }
    }
    assert!(seen.len() > 500, "only {} types", seen.len());
}

/// Equal as messages, in which the order of different fields is free, or else as YAML.
fn equivalent(ours: &[u8], theirs: &[u8]) -> bool {
    let sorted = |message| {
        let mut all = fields(message).collect::<Result<Vec<_>, _>>().ok()?;
        // A server leaves out zeros.
        all.retain(|(_, value)| {
            !matches!(value, Wire::Varint(0) | Wire::Fixed64(0) | Wire::Bytes([]))
        });
        all.sort_by_key(|&(number, _)| number);
        Some(all)
    };
    let same_field = |pair: (&(u32, Wire<'_>), &(u32, Wire<'_>))| match pair {
        (&(a, Wire::Bytes(ours)), &(b, Wire::Bytes(theirs))) => a == b && equivalent(ours, theirs),
        (ours, theirs) => ours == theirs,
    };
    let as_messages = || {
        let pair = sorted(ours).zip(sorted(theirs));
        pair.is_some_and(|(a, b)| a.len() == b.len() && a.iter().zip(&b).all(same_field))
    };
    let as_yaml = || {
        let ours = serde_json::from_slice::<Value>(ours);
        ours.is_ok_and(|ours| {
            crate::api::yaml::from_bytes::<Value>(theirs).is_ok_and(|theirs| ours == theirs)
        })
    };
    ours == theirs || as_messages() || as_yaml()
}

/// The entries of `paths`, `definitions` and `parameters`, by name.
fn entries(document: &[u8]) -> std::collections::BTreeMap<String, &[u8]> {
    let parts = fields(document)
        .map(Result::unwrap)
        .filter(|(number, _)| (8..=10).contains(number));
    let entries = parts.flat_map(|(_, part)| fields(part.bytes().unwrap()));
    let named = entries.map(|entry| {
        let entry = entry.unwrap().1.bytes().unwrap();
        let name = fields(entry).next().unwrap().unwrap().1.bytes().unwrap();
        (String::from_utf8_lossy(name).into_owned(), entry)
    });
    named.collect()
}

#[test]
fn the_protobuf_is_the_one_a_server_sends() {
    let oracle = Oracle::new(V1_34);
    let group = format!("{}.example.com", oracle.namespace);
    let spec = json!({"type": "object", "required": ["size"], "properties": {
        "size": {"type": "number", "minimum": -1.5, "maximum": 9, "exclusiveMaximum": true, "multipleOf": 0.5},
        "mode": {"type": "string", "enum": ["a: b", "1"], "pattern": "^.+$", "minLength": 1, "maxLength": 9, "title": "Mode"},
        "tags": {"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": 3, "x-kubernetes-list-type": "set"},
        "more": {"type": "object", "additionalProperties": true, "minProperties": 1, "maxProperties": 2, "example": {"a": 1}},
    }});
    let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    oracle.create(crds, &json!({
        "metadata": {"name": format!("dials.{group}")},
        "spec": {"group": group, "scope": "Cluster", "names": {"plural": "dials", "kind": "Dial"}, "versions": [{
            "name": "v1", "served": true, "storage": true,
            "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}},
        }]},
    }));
    let dial = format!("com.example.{}.v1.Dial", oracle.namespace);
    let published = xtask::lab::poll("the CRD in OpenAPI", xtask::lab::PATIENCE, || {
        Ok(Some(document(&oracle)).filter(|it| it["definitions"].get(&dial).is_some()))
    });
    let (ours, theirs) = (
        v2_protobuf(&published.unwrap()),
        oracle.get("/openapi/v2", PROTOBUF),
    );
    oracle.send(
        http::Method::DELETE,
        &format!("{crds}/dials.{group}"),
        "*/*",
        None,
    );

    // Other tests' CRDs come and go between the two requests.
    let (ours, theirs) = (entries(&ours), entries(&theirs));
    let stable = |name: &str| !name.contains("example") || name.contains(&oracle.namespace);
    for (name, theirs) in theirs
        .iter()
        .filter(|(name, _)| stable(name) && ours.contains_key(*name))
    {
        assert!(equivalent(ours[name], theirs), "{name}");
    }
    for name in [
        &dial,
        "/api/v1/namespaces/{namespace}/pods/{name}",
        "io.k8s.api.core.v1.Pod",
    ] {
        assert!(
            ours.contains_key(name) && theirs.contains_key(name),
            "{name}"
        );
    }
}
