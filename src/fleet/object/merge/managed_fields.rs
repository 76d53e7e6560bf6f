//! Takes the proxy's label and mark out of the `managedFields` that a client sees. Pure.
//!
//! The proxy writes both in its caller's name. An applier that is shown as owning a field which
//! its manifest lacks wants to remove it, so Argo CD would never be in sync.

use serde_json::{Map, Value};

use crate::api::object;
use crate::fleet::binding::mark::{MANAGED, MARK};

pub(crate) const PATH: [&str; 2] = ["metadata", "managedFields"];
/// The part of an entry that [`disown_in_entry`] changes.
pub(crate) const OWNED_METADATA: [&str; 2] = ["fieldsV1", "f:metadata"];

/// An entry that is left owning nothing goes too, since a server stores none such.
pub(super) fn disown_marks(object: &mut Value) {
    let Some(entries) = object::get_mut(object, &PATH).and_then(Value::as_array_mut) else {
        return;
    };
    entries.retain_mut(|entry| {
        !(disown_in_entry(entry) && entry["fieldsV1"].as_object().is_some_and(Map::is_empty))
    });
    if entries.is_empty() {
        object::take(object, &PATH);
    }
}

/// Whether the entry owned the label or the mark.
pub(crate) fn disown_in_entry(entry: &mut Value) -> bool {
    let metadata = object::get_mut(entry, &OWNED_METADATA).and_then(Value::as_object_mut);
    let Some(metadata) = metadata else {
        return false;
    };
    let mut owned = false;
    for (field, key) in [("f:labels", MANAGED), ("f:annotations", MARK)] {
        if let Some(keys) = metadata.get_mut(field).and_then(Value::as_object_mut)
            && keys.shift_remove(&format!("f:{key}")).is_some()
        {
            owned = true;
            // A dot stands for the map itself, which then was made only for the proxy's key.
            if keys.keys().all(|key| key == ".") {
                metadata.shift_remove(field);
            }
        }
    }
    if owned && metadata.is_empty() {
        object::take(entry, &OWNED_METADATA);
    }
    owned
}
