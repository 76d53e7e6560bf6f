//! Strategic merge patches: merge patches in which some lists merge, steered by directives.
//!
//! | Directive | Meaning |
//! |---|---|
//! | `$patch: replace` | in an object, or as an element: do not merge this object or list |
//! | `$patch: delete` | in an object: empty it; in an element: remove it by its merge key |
//! | `$retainKeys` | remove all other keys of this object |
//! | `$deleteFromPrimitiveList/F` | remove these values from the list `F` |
//! | `$setElementOrder/F` | order the list `F` so |
//!
//! No specification settles the corners; a test compares them with a real server.

use std::collections::{HashMap, HashSet};
use std::mem::{discriminant, take};

use serde_json::{Map, Value};

use super::entries::remove_key;
use super::error::{NOT_AN_OBJECT, PatchError};
use super::order::{Ranks, arrange, identity};
use crate::api::text::excerpt;
use crate::schema::{Form, Shape};

const PATCH: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";
const DELETE_FROM: &str = "$deleteFromPrimitiveList";
const SET_ORDER: &str = "$setElementOrder";

/// Each element of a patch's list merges into the whole of the element with its key, so repeating
/// one key multiplies the work. A port that is listed for TCP and for UDP is the usual repeat.
const MAX_REPEATS: usize = 16;

type Object = Map<String, Value>;
type Merged<T = ()> = Result<T, PatchError>;

pub(super) fn apply_strategic(object: &mut Value, patch: &Value, shape: &Shape) -> Merged {
    let (Value::Object(entries), Value::Object(patch)) = (&mut *object, patch) else {
        return Err(PatchError::Malformed(NOT_AN_OBJECT.into()));
    };
    merge_object(entries, patch, Some(shape))?;
    drop_directives(object, shape);
    Ok(())
}

fn merge_object(object: &mut Object, patch: &Object, shape: Option<&Shape>) -> Merged {
    if let Some(directive) = patch.get(PATCH) {
        *object = match directive.as_str() {
            Some("replace") => patch.clone(),
            Some("delete") => Object::new(),
            _ => return Err(unknown_directive()),
        };
        object.shift_remove(PATCH);
        return Ok(());
    }
    retain_keys(object, patch)?;
    let child = |key: &str| shape.and_then(|shape| shape.child(key));

    let mut ordered = HashSet::new();
    for (directive, order) in patch {
        if let Some(key) = subject(directive, SET_ORDER, "setElementOrder list")? {
            merge_in_order(object, key, patch.get(key), order, child(key).as_ref())?;
            ordered.insert(key);
        }
    }
    if patch.values().any(Value::is_null) {
        object.retain(|key, _| !patch.get(key).is_some_and(Value::is_null));
    }
    for (key, change) in patch {
        if !change.is_null() && !is_directive(key) && !ordered.contains(key.as_str()) {
            merge_entry(object, key, change, child(key).as_ref())?;
        }
    }
    for (directive, unwanted) in patch {
        if let Some(key) = subject(directive, DELETE_FROM, "primitive list")? {
            delete_from(object, key, unwanted)?;
        }
    }
    Ok(())
}

fn delete_from(object: &mut Object, key: &str, unwanted: &Value) -> Merged {
    match (object.get_mut(key), unwanted) {
        (Some(Value::Array(list)), Value::Array(unwanted)) => {
            check_elements(key, list, unwanted)?;
            let unwanted: HashSet<&Value> = unwanted.iter().collect();
            list.retain(|element| !unwanted.contains(element));
        }
        (_, Value::Null) => drop(remove_key(object, key)),
        _ => {}
    }
    Ok(())
}

fn merge_entry(object: &mut Object, key: &str, change: &Value, shape: Option<&Shape>) -> Merged {
    match (object.get_mut(key), change) {
        (Some(Value::Object(entries)), Value::Object(change)) => {
            if shape.is_some_and(Shape::patch_replaces) {
                entries.clone_from(change);
            } else {
                merge_object(entries, change, shape)?;
            }
        }
        (Some(Value::Array(list)), Value::Array(change)) => {
            merge_list(key, list, change, shape)?;
        }
        _ => match fresh(change) {
            Some(value) => drop(object.insert(key.to_owned(), value)),
            None => drop(remove_key(object, key)),
        },
    }
    Ok(())
}

/// A value with nothing to merge into: a server drops its nulls, and whatever holds a `$patch`.
fn fresh(change: &Value) -> Option<Value> {
    Some(match change {
        Value::Object(entries) if entries.contains_key(PATCH) => return None,
        Value::Object(entries) => {
            let set = entries.iter().filter(|(_, value)| !value.is_null());
            set.filter_map(|(key, value)| Some((key.clone(), fresh(value)?)))
                .collect()
        }
        Value::Array(elements) => elements.iter().filter_map(fresh).collect(),
        scalar => scalar.clone(),
    })
}

fn retain_keys(object: &mut Object, patch: &Object) -> Merged {
    let Some(retained) = patch.get(RETAIN_KEYS) else {
        return Ok(());
    };
    let malformed = || PatchError::Malformed("invalid patch format of retainKeys".into());
    let retained = retained.as_array().ok_or_else(malformed)?;
    let retained: HashSet<&str> = retained.iter().filter_map(Value::as_str).collect();
    let mut set = patch
        .iter()
        .filter(|(key, value)| !value.is_null() && !is_directive(key));
    if !set.all(|(key, _)| retained.contains(key.as_str())) {
        return Err(malformed());
    }
    object.retain(|key, _| retained.contains(key.as_str()));
    Ok(())
}

/// Merges one list and then orders it by a `$setElementOrder`.
fn merge_in_order(
    object: &mut Object,
    key: &str,
    change: Option<&Value>,
    order: &Value,
    shape: Option<&Shape>,
) -> Merged {
    let not_a_list = || unmergeable(key, "$setElementOrder needs lists");
    let shape = shape.filter(|shape| shape.form() == Form::List);
    let (Some(shape), Value::Array(order)) = (shape, order) else {
        return Err(not_a_list());
    };
    let change = change.map(|change| change.as_array().ok_or_else(not_a_list));
    let change = change.transpose()?;
    let merge_key = shape.merge_key();
    let identify = |element: &Value| identity(element, merge_key.as_slice());
    check_keys(key, order, merge_key)?;

    let mut remaining = order.iter().map(identify);
    let mut named = change
        .into_iter()
        .flatten()
        .filter(|it| it.get(PATCH).is_none());
    if !order.is_empty() && !named.all(|it| remaining.find(|next| *next == identify(it)).is_some())
    {
        let problem = "the order in the patch list doesn't match the $setElementOrder list";
        return Err(unmergeable(key, problem));
    }
    let (merged, server) = match (object.get_mut(key), change) {
        (None, None) => return Ok(()),
        (None, Some(change)) => (
            change.iter().filter_map(fresh).collect(),
            Ranks::from_iter([]),
        ),
        (Some(Value::Array(list)), Some(change)) => {
            let server = merge_list(key, list, change, Some(shape))?;
            (take(list), server)
        }
        (Some(Value::Array(list)), None) => {
            let server = list.iter().map(identify).collect();
            (take(list), server)
        }
        (Some(_), _) => return Err(not_a_list()),
    };
    let arranged = arrange(
        merged,
        identify,
        &order.iter().map(identify).collect(),
        &server,
    );
    object.insert(key.to_owned(), arranged.into());
    Ok(())
}

/// Returns the order that a following `$setElementOrder` takes for the server's.
fn merge_list(
    key: &str,
    list: &mut Vec<Value>,
    change: &[Value],
    shape: Option<&Shape>,
) -> Merged<Ranks> {
    let merge_key = shape.and_then(Shape::merge_key);
    let identify = |element: &Value| identity(element, merge_key.as_slice());
    let ranks = |list: &[Value]| list.iter().map(identify).collect::<Ranks>();
    let before = ranks(list);
    let of_objects = list.iter().chain(change).any(Value::is_object);
    let Some(shape) = shape.filter(|shape| shape.patch_merges()) else {
        // Replacing a list that a newer release merges would delete what the patch leaves out.
        if shape.is_none() && of_objects && !list.is_empty() && list != change {
            let problem = "it is not known how this list merges; send a merge patch or JSON patch";
            return Err(unmergeable(key, problem));
        }
        *list = change.to_vec();
        return Ok(before);
    };
    check_elements(key, list, change)?;
    if !of_objects {
        let mut seen = HashSet::new();
        let all = list.iter().chain(change).filter(|&it| seen.insert(it));
        *list = arrange(all.cloned().collect(), identify, &ranks(change), &before);
        return Ok(before);
    }
    let merge_key =
        merge_key.ok_or_else(|| unmergeable(key, "cannot merge lists without merge key"))?;
    let length = list.len();
    let (plain, replace) = apply_element_directives(key, list, change, merge_key)?;
    let named: Ranks = plain.iter().copied().map(identify).collect();
    if replace {
        let replacement = plain.into_iter().cloned().collect();
        *list = arrange(replacement, identify, &named, &named);
        return Ok(before);
    }
    check_repeats(key, &plain, merge_key)?;
    let survivors = ranks(list);
    merge_elements(list, &plain, merge_key, shape.element().as_ref())?;
    // A server deletes and appends in place, so new elements that fill the room of deleted ones
    // count as having been there.
    let server = list.iter().take(length).map(identify).collect();
    *list = arrange(take(list), identify, &named, &survivors);
    Ok(server)
}

/// Deletes the elements that `change` says to. Returns its other elements, and whether they replace the list.
fn apply_element_directives<'a>(
    key: &str,
    list: &mut Vec<Value>,
    change: &'a [Value],
    merge_key: &str,
) -> Merged<(Vec<&'a Value>, bool)> {
    let (mut plain, mut deleted, mut replace) = (Vec::new(), Vec::new(), false);
    for element in change {
        match element.get(PATCH).map(Value::as_str) {
            None => plain.push(element),
            Some(Some("delete")) => deleted.push(element),
            Some(Some("replace")) => replace = true,
            Some(_) => return Err(unknown_directive()),
        }
    }
    check_keys(key, plain.iter().chain(&deleted).copied(), Some(merge_key))?;
    let deleted: HashSet<&Value> = deleted.iter().map(|element| &element[merge_key]).collect();
    list.retain(|element| !deleted.contains(&element[merge_key]));
    Ok((plain, replace))
}

fn merge_elements(
    list: &mut Vec<Value>,
    changes: &[&Value],
    merge_key: &str,
    shape: Option<&Shape>,
) -> Merged {
    let mut positions = HashMap::new();
    for (position, element) in list.iter().enumerate() {
        positions
            .entry(element[merge_key].clone())
            .or_insert(position);
    }
    for &change in changes {
        let position = *positions
            .entry(change[merge_key].clone())
            .or_insert(list.len());
        match (list.get_mut(position), change) {
            (Some(Value::Object(element)), Value::Object(change)) => {
                merge_object(element, change, shape)?
            }
            _ => list.push(change.clone()),
        }
    }
    Ok(())
}

fn check_repeats(key: &str, changes: &[&Value], merge_key: &str) -> Merged {
    let mut counts = HashMap::<&Value, usize>::new();
    for change in changes {
        *counts.entry(&change[merge_key]).or_default() += 1;
    }
    if counts.values().all(|count| *count <= MAX_REPEATS) {
        return Ok(());
    }
    Err(PatchError::Malformed(format!(
        "cannot patch {}: more than {MAX_REPEATS} elements have the same {merge_key}",
        excerpt(key)
    )))
}

fn check_elements(key: &str, list: &[Value], change: &[Value]) -> Merged {
    let mut all = list.iter().chain(change);
    match all.next() {
        Some(Value::Array(_)) => Err(PatchError::Rejected(
            "lists of lists are not supported".into(),
        )),
        Some(first) if all.any(|element| discriminant(element) != discriminant(first)) => {
            Err(unmergeable(key, "list element types are not identical"))
        }
        _ => Ok(()),
    }
}

fn check_keys<'a>(
    key: &str,
    elements: impl IntoIterator<Item = &'a Value>,
    merge_key: Option<&str>,
) -> Merged {
    match merge_key {
        Some(merge_key) if elements.into_iter().any(|it| it.get(merge_key).is_none()) => {
            let problem = format!("an element does not contain declared merge key: {merge_key}");
            Err(unmergeable(key, &problem))
        }
        _ => Ok(()),
    }
}

/// The field that a key such as `$setElementOrder/env` is about.
fn subject<'a>(key: &'a str, directive: &str, wording: &str) -> Merged<Option<&'a str>> {
    let malformed = || PatchError::Malformed(format!("invalid patch format of {wording}"));
    let rest = key.strip_prefix(directive);
    rest.map(|rest| rest.strip_prefix('/').ok_or_else(malformed))
        .transpose()
}

fn is_directive(key: &str) -> bool {
    key == PATCH || key == RETAIN_KEYS || key.starts_with(DELETE_FROM) || key.starts_with(SET_ORDER)
}

/// Parts of a patch that are copied whole may hold directives. A server loses those when it reads
/// the result into its types; here they would pass through as unknown fields.
fn drop_directives(value: &mut Value, shape: &Shape) {
    match value {
        Value::Object(entries) if shape.form() != Form::Any => entries.retain(|key, entry| {
            match shape.child(key) {
                Some(child) => drop_directives(entry, &child),
                None => return !is_directive(key),
            }
            true
        }),
        Value::Array(elements) => {
            if let Some(shape) = shape.element() {
                elements
                    .iter_mut()
                    .for_each(|it| drop_directives(it, &shape));
            }
        }
        _ => {}
    }
}

fn unknown_directive() -> PatchError {
    PatchError::Unmergeable("unknown patch type: $patch must be replace or delete".into())
}

fn unmergeable(key: &str, problem: &str) -> PatchError {
    PatchError::Unmergeable(format!("cannot patch {}: {problem}", excerpt(key)))
}
