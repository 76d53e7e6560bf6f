//! Edits of JSON objects that keep key order and leave alone whatever has an unexpected type.
//!
//! A malformed object therefore reaches the member much as it came, and the member refuses it.
//! Paths here are dotted, and `[]` after a name means each item of that list.

use serde_json::Value;

use super::Object;
use crate::schema::{Step, path};

/// Calls `visit` with every object at `path`.
pub(super) fn each(object: &mut Object, path: &str, visit: &mut dyn FnMut(&mut Object)) {
    let mut steps = path::steps(path);
    let Some(Step::Key(first)) = steps.next() else {
        return visit(object);
    };
    if let Some(child) = object.get_mut(first) {
        path::visit(child, steps, &mut |found| {
            if let Value::Object(found) = found {
                visit(found);
            }
        });
    }
}

/// Calls `visit` with each object in the list at `path`, and its index.
pub(super) fn each_item(
    object: &mut Object,
    path: &str,
    mut visit: impl FnMut(usize, &mut Object),
) {
    let (parent, key) = path.rsplit_once('.').unwrap_or(("", path));
    each(object, parent, &mut |parent| {
        let items = parent
            .get_mut(key)
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        for (index, item) in items.enumerate() {
            if let Value::Object(item) = item {
                visit(index, item);
            }
        }
    });
}

/// The value at a path without lists. Null counts as absent, as it does to an API server.
pub(super) fn get<'a>(object: &'a Object, path: &str) -> Option<&'a Value> {
    let mut steps = path.split('.');
    let first = object.get(steps.next()?)?;
    steps
        .try_fold(first, |value, step| value.get(step))
        .filter(|value| !value.is_null())
}

/// The string at `path`; empty if there is none.
pub(super) fn text<'a>(object: &'a Object, path: &str) -> &'a str {
    get(object, path)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

/// The objects in the list at `path`, with their indices.
pub(super) fn items<'a>(
    object: &'a Object,
    path: &str,
) -> impl Iterator<Item = (usize, &'a Object)> + use<'a> {
    let items = get(object, path)
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    items
        .enumerate()
        .filter_map(|(index, item)| Some((index, item.as_object()?)))
}

/// The object at a path without lists, if there is one.
pub(super) fn existing<'a>(object: &'a mut Object, path: &str) -> Option<&'a mut Object> {
    path.split('.')
        .try_fold(object, |object, step| object.get_mut(step)?.as_object_mut())
}

/// The object at a path without lists, created where it is absent.
pub(super) fn ensure<'a>(object: &'a mut Object, path: &str) -> Option<&'a mut Object> {
    path.split('.').try_fold(object, |object, step| {
        let child = object.entry(step).or_insert(Value::Null);
        if child.is_null() {
            *child = Object::new().into();
        }
        child.as_object_mut()
    })
}

/// Whether a server would see nothing in `value`: absent, null, or an empty string, list or map.
pub(super) fn is_unset(value: Option<&Value>) -> bool {
    match value {
        None | Some(Value::Null) => true,
        Some(Value::String(text)) => text.is_empty(),
        Some(Value::Array(items)) => items.is_empty(),
        Some(Value::Object(fields)) => fields.is_empty(),
        Some(Value::Bool(_) | Value::Number(_)) => false,
    }
}

/// Sets `key` unless it is set.
pub(super) fn default(object: &mut Object, key: &str, value: impl Into<Value>) {
    if is_unset(object.get(key)) {
        object.insert(key.to_owned(), value.into());
    }
}

/// Removes `key` and returns its value, unless that is null.
pub(super) fn take(object: &mut Object, key: &str) -> Option<Value> {
    object.shift_remove(key).filter(|value| !value.is_null())
}

/// Removes `key` if `is_dropped` holds for its value.
pub(super) fn drop_if(object: &mut Object, key: &str, is_dropped: impl Fn(&Value) -> bool) {
    if object.get(key).is_some_and(is_dropped) {
        object.shift_remove(key);
    }
}

/// Removes the `keys` and puts what `build` makes of them where the first of them stood.
/// Does nothing if the object has none of them.
pub(super) fn reshape(object: &mut Object, keys: &[&str], build: impl FnOnce(Object) -> Object) {
    reshape_where(object, |key| keys.contains(&key), build);
}

/// Like [`reshape`], for the keys of which `is_taken` holds.
pub(super) fn reshape_where(
    object: &mut Object,
    is_taken: impl Fn(&str) -> bool,
    build: impl FnOnce(Object) -> Object,
) {
    let Some(position) = object.keys().position(|key| is_taken(key)) else {
        return;
    };
    let mut entries = std::mem::replace(object, Object::with_capacity(object.len())).into_iter();
    object.extend(entries.by_ref().take(position));
    let (taken, behind): (Object, Object) = entries.partition(|(key, _)| is_taken(key));
    object.extend(build(taken));
    for (key, value) in behind {
        object.entry(key).or_insert(value);
    }
}

/// Gives the field `from` the name `to`, in its place.
pub(super) fn rename(object: &mut Object, from: &str, to: &str) {
    reshape(object, &[from], |taken| {
        taken
            .into_values()
            .map(|value| (to.to_owned(), value))
            .collect()
    });
}

/// Moves fields into a new object at `parent`. Each pair is a name outside and the name inside.
pub(super) fn nest(object: &mut Object, parent: &str, names: &[(&str, &str)]) {
    let outer: Vec<&str> = names.iter().map(|(outer, _)| *outer).collect();
    reshape(object, &outer, |mut taken| {
        for (outer, inner) in names.iter().filter(|(outer, inner)| outer != inner) {
            rename(&mut taken, outer, inner);
        }
        single(parent, taken)
    });
}

/// The reverse of [`nest`]. Fields that `names` does not mention come out under their own name.
pub(super) fn unnest(object: &mut Object, parent: &str, names: &[(&str, &str)]) {
    drop_if(object, parent, Value::is_null);
    if !object.get(parent).is_some_and(Value::is_object) {
        return;
    }
    reshape(object, &[parent], |mut taken| {
        let Some(Value::Object(mut fields)) = taken.shift_remove(parent) else {
            return taken;
        };
        for (outer, inner) in names.iter().filter(|(outer, inner)| outer != inner) {
            rename(&mut fields, inner, outer);
        }
        fields
    });
}

/// An object with one field.
pub(super) fn single(key: &str, value: impl Into<Value>) -> Object {
    Object::from_iter([(key.to_owned(), value.into())])
}

pub(super) fn annotation<'a>(object: &'a Object, key: &str) -> Option<&'a str> {
    get(object, "metadata.annotations")?.get(key)?.as_str()
}

pub(super) fn set_annotation(object: &mut Object, key: &str, text: impl Into<String>) {
    if let Some(annotations) = ensure(object, "metadata.annotations") {
        annotations.insert(key.to_owned(), Value::String(text.into()));
    }
}

/// Removes an annotation, and the map with its last entry, as a server never prints an empty one.
pub(super) fn take_annotation(object: &mut Object, key: &str) -> Option<String> {
    let metadata = existing(object, "metadata")?;
    let value = existing(metadata, "annotations")?.shift_remove(key)?;
    drop_if(metadata, "annotations", |annotations| {
        is_unset(Some(annotations))
    });
    match value {
        Value::String(text) => Some(text),
        _ => None,
    }
}
