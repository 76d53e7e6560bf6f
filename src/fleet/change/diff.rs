//! Computes a [`Change`] from two values.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::TypeInfo;
use super::patched_fields::PatchedField;
use super::tree::{Change, ListChange, Presence, field, items};

/// `None` if nothing differs and nothing is named.
pub(super) fn between(
    before: Option<&Value>,
    after: Option<&Value>,
    type_info: &TypeInfo,
    named: Option<PatchedField<'_>>,
) -> Option<Change> {
    // To a built-in type `null` is absent, and releases differ in which of the two they print.
    let is_there = |value: &&Value| !(value.is_null() && type_info.is_builtin());
    let (before, after) = (before.filter(is_there), after.filter(is_there));
    if before == after && named.is_none() {
        return None;
    }
    // A field that the patch clears goes from every copy, with whatever only that copy has in it.
    let is_empty = |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
    if named.is_some_and(|named| is_empty(named.node())) && after.is_none_or(is_empty) {
        return Some(value(before, after));
    }
    let presence = |is_same_type: fn(&Value) -> bool| match (before, after) {
        (_, None) => Presence::Removed,
        (Some(before), _) if is_same_type(before) => Presence::Kept,
        _ => Presence::Added,
    };
    // What neither side has may still be named item by item.
    let form = after.or(before).or(named.map(PatchedField::node));
    match (form, after) {
        // A struct goes as a whole: what a member had defaulted in it would be invalid alone.
        (Some(Value::Object(_)), None) if before.is_some() && !type_info.is_map() => {
            Some(value(before, after))
        }
        (Some(Value::Object(_)), _) => {
            let fields = fields(before, after, type_info, named);
            let change = Change::Fields(fields, presence(Value::is_object));
            (!change.is_empty()).then_some(change)
        }
        (Some(Value::Array(_)), _) => {
            let list = ListChange::between(items(before), items(after), type_info, named);
            let presence = presence(Value::is_array);
            let is_change = presence != Presence::Kept || !list.is_empty();
            is_change.then(|| Change::Items(Box::new(list), presence))
        }
        _ => Some(value(before, after)),
    }
}

fn value(before: Option<&Value>, after: Option<&Value>) -> Change {
    Change::Value {
        was: before.cloned(),
        now: after.cloned(),
    }
}

fn fields(
    before: Option<&Value>,
    after: Option<&Value>,
    type_info: &TypeInfo,
    named: Option<PatchedField<'_>>,
) -> IndexMap<String, Change> {
    let maps = [after, before].into_iter().flatten();
    let own = maps.filter_map(Value::as_object).flat_map(|map| map.keys());
    let keys: IndexSet<&String> = own
        .chain(named.into_iter().flat_map(PatchedField::keys))
        .collect();
    let change = |key: &String| {
        let named = named.and_then(|named| named.field(key));
        let type_info = type_info.field(key);
        let change = between(field(before, key), field(after, key), &type_info, named)?;
        Some((key.clone(), change))
    };
    keys.into_iter().filter_map(change).collect()
}
