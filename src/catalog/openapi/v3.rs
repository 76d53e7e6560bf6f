//! `/openapi/v3`: an index, and one self-contained document for each group-version.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::dialect::Dialect;
use super::library::{Library, REFERENCE, references};
use super::paths::Description;
use crate::api::object;
use crate::catalog::listing::{GroupVersion, Listing};

/// Each URL names its content, so that clients keep a document for as long as it is current.
pub(super) fn index(listing: &Listing, prefix: &str) -> Value {
    let paths = listing.versions().map(|version| {
        let (path, hash) = (version.path(), version.fingerprint);
        let url = format!("{prefix}/openapi/v3/{path}?hash={hash:032X}");
        (path, json!({"serverRelativeURL": url}))
    });
    json!({"paths": Map::from_iter(paths)})
}

/// Each definition is a tree only for a moment, since all together would take megabytes.
pub(super) fn document(version: &GroupVersion, library: &Library, add: &mut dyn FnMut(&[u8])) {
    let Description {
        paths,
        definitions: mut own,
    } = Description::of(version, library, Dialect::V3);
    let (mut paths, mut wanted) = (Value::from(paths), Vec::from_iter(own.keys().cloned()));
    wanted.extend(references(&paths));
    move_references(&mut paths);
    add(br#"{"openapi":"3.0.0","info":{"title":"Kubernetes","version":"unversioned"},"paths":"#);
    add(&object::to_bytes(&std::mem::take(&mut paths)));
    add(br#","components":{"schemas":{"#);
    let built_in = library.definitions();
    let read = |name: &str| serde_json::from_str(built_in.json(name)).unwrap_or_default();
    let mut names = BTreeSet::new();
    while let Some(name) = wanted.pop() {
        if !names.contains(&name) {
            wanted.extend(
                own.get(&name)
                    .map_or_else(|| references(&read(&name)), references),
            );
            names.insert(name);
        }
    }
    for (position, name) in names.iter().enumerate() {
        let mut definition = own.remove(name).unwrap_or_else(|| read(name));
        allow_numbers(name, &mut definition);
        move_references(&mut definition);
        let separator = if position == 0 { "" } else { "," };
        add(format!("{separator}{}:{definition}", Value::from(name.as_str())).as_bytes());
    }
    add(b"}}}");
}

/// v2 calls these strings, for want of a way to say "or".
fn allow_numbers(name: &str, definition: &mut Value) {
    let other = match name.strip_prefix("io.k8s.apimachinery.pkg.") {
        Some("util.intstr.IntOrString") => "integer",
        Some("api.resource.Quantity") => "number",
        _ => return,
    };
    object::take(definition, &["type"]);
    object::set(
        definition,
        &["oneOf"],
        json!([{"type": other}, {"type": "string"}]),
    );
}

/// In v3 whatever stands beside a `$ref` is ignored, so such a one goes into an `allOf`.
fn move_references(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(move_references),
        Value::Object(fields) => {
            fields.values_mut().for_each(move_references);
            let target = fields.get("$ref").and_then(Value::as_str);
            let Some(name) = target.and_then(|to| to.strip_prefix(REFERENCE)) else {
                return;
            };
            let reference = json!({"$ref": format!("#/components/schemas/{name}")});
            fields.shift_remove("$ref");
            if fields.is_empty() {
                *value = reference;
            } else {
                fields.insert("allOf".into(), json!([reference]));
            }
        }
        _ => {}
    }
}
