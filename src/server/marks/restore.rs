//! Puts an object's label and mark back into a write from a client that was not shown them. Pure.
//!
//! Without this, replacing the object or all of its labels would take that copy out of its fleet.

use serde_json::{Map, Value, json};

use crate::api::media::Format;
use crate::api::{ApiError, Request, object};
use crate::fleet::binding::mark::{MANAGED, MARK};
use crate::schema::protobuf;

/// Each map of `metadata`, with the key that is hidden in it.
const HIDDEN: [(&str, &str); 2] = [("labels", MANAGED), ("annotations", MARK)];

/// `live` is the object as the member has it now.
pub(super) fn into_write(request: &mut Request, live: &Value) -> Result<(), ApiError> {
    if object::annotation(live, MARK).is_none() {
        return Ok(());
    }
    let (format, mut body) = (request.format()?, request.decode(protobuf::decode)?);
    for (map, key) in HIDDEN {
        let held = &live["metadata"][map];
        let Some(value) = held.get(key) else {
            continue;
        };
        let path = ["metadata", map, key];
        match format {
            Format::JsonPatch => {
                let operations = body.as_array_mut().into_iter().flatten();
                operations.for_each(|operation| into_operation(operation, &path, value));
            }
            Format::MergePatch | Format::StrategicPatch => into_merge(&mut body, &path, held),
            _ => set_if_absent(&mut body, &path, value),
        }
    }
    let format = match format {
        Format::Yaml | Format::Protobuf => Format::Json,
        other => other,
    };
    *request = request.clone().with_body(format, &body);
    Ok(())
}

/// A key that the client names itself, to change it or to remove it, is left to the client.
fn set_if_absent(body: &mut Value, path: &[&str], value: &Value) {
    if object::get_mut(body, path).is_none() {
        object::set(body, path, value.clone());
    }
}

/// `held` is the live map in which `path` ends.
fn into_merge(patch: &mut Value, path: &[&str; 3], held: &Value) {
    let metadata = &patch[path[0]];
    let is_replaced = [&*patch, metadata, &metadata[path[1]]]
        .iter()
        .any(|it| it["$patch"] == "replace");
    if let Some(map) = object::get_mut(patch, &path[..2])
        && (map.is_null() || map["$patch"] == "delete")
    {
        let others = held
            .as_object()
            .into_iter()
            .flat_map(Map::keys)
            .filter(|key| *key != path[2]);
        *map = others.map(|key| (key.clone(), Value::Null)).collect();
    } else if is_replaced {
        set_if_absent(patch, path, &held[path[2]]);
    }
}

/// Changes an operation of a JSON patch if it is about a whole map that holds `path`.
fn into_operation(operation: &mut Value, path: &[&str; 3], value: &Value) {
    let pointers = [
        String::new(),
        format!("/{}", path[0]),
        format!("/{}/{}", path[0], path[1]),
    ];
    let Some(depth) = pointers.iter().position(|it| operation["path"] == *it) else {
        return;
    };
    if operation["op"] == "remove" && depth == 2 {
        *operation = json!({"op": "replace", "path": pointers[depth], "value": {}});
    }
    if let Some(whole) = operation.get_mut("value") {
        set_if_absent(whole, &path[depth..], value);
    }
}
