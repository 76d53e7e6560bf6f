//! Finds, takes and puts values in an object. Nothing here overwrites a value.
//!
//! `null` counts as absent, as it does to an API server, which prunes it from custom resources.

use serde_json::{Map, Value};

use crate::schema::path::{self, FieldPath, Mismatch, Step};

/// A path through maps alone. Empty, it is the value where the path starts.
pub(super) type Keys = Vec<String>;

/// Calls `change` with each value that the path names.
pub(super) fn each(
    value: &mut Value,
    within: &[Step],
    change: &mut dyn FnMut(&mut Value) -> Result<(), String>,
) -> Result<(), String> {
    path::try_visit(value, within, &mut |found| match found {
        Ok(Value::Null) => Ok(()),
        Ok(value) => change(value),
        Err(Mismatch { needs_list, found }) => Err(match needs_list {
            true => format!("`[*]` needs a list, and found {}", describe(found)),
            false => format!("`.*` needs a map, and found {}", describe(found)),
        }),
    })
}

pub(super) fn get<'a>(value: &'a Value, keys: &[String]) -> Option<&'a Value> {
    keys.iter()
        .try_fold(value, |parent, key| parent.get(key))
        .filter(|found| !found.is_null())
}

pub(super) fn get_mut<'a>(value: &'a mut Value, keys: &[String]) -> Option<&'a mut Value> {
    keys.iter()
        .try_fold(value, |parent, key| parent.get_mut(key))
        .filter(|found| !found.is_null())
}

/// Removes a value. Its parents stay.
pub(super) fn take(value: &mut Value, keys: &[String]) -> Option<Value> {
    let taken = match keys.split_last() {
        None => value.take(),
        Some((last, parents)) => get_mut(value, parents)?
            .as_object_mut()?
            .shift_remove(last)?,
    };
    (!taken.is_null()).then_some(taken)
}

/// Removes the parents of a taken value that hold nothing else, except the outer `keep` of them.
pub(super) fn tidy(value: &mut Value, keys: &[String], keep: usize) {
    for length in (keep + 1..keys.len()).rev() {
        if get(value, &keys[..length]).is_some_and(is_empty_map) {
            take(value, &keys[..length]);
        }
    }
}

/// Where a key stands among its siblings, so that what replaces it can stand there too.
#[derive(Clone, Copy)]
pub(super) struct Position {
    depth: usize,
    index: usize,
}

impl Position {
    /// The place of `from` in the last map that it shares with `to`.
    pub(super) fn of(value: &Value, from: &[String], to: &[String]) -> Option<Self> {
        let shared = from
            .iter()
            .zip(to)
            .take_while(|(from, to)| from == to)
            .count();
        let depth = shared.min(from.len().checked_sub(1)?);
        let siblings = get(value, &from[..depth])?.as_object()?;
        let index = siblings.keys().position(|key| *key == from[depth])?;
        Some(Self { depth, index })
    }
}

/// Sets a value, making maps on the way. `within` leads to `value`, and only words the error.
pub(super) fn put(
    value: &mut Value,
    within: &FieldPath,
    keys: &[String],
    new: Value,
    position: Option<Position>,
) -> Result<(), String> {
    let mut place = value;
    for (depth, key) in keys.iter().enumerate() {
        if place.is_null() {
            *place = Map::new().into();
        }
        let found = describe(place);
        let Value::Object(map) = place else {
            return Err(format!(
                "{} is {found}, so it cannot hold `{key}`",
                within.join(&keys[..depth]).json_path()
            ));
        };
        if let Some(position) = position.filter(|at| at.depth == depth && !map.contains_key(key)) {
            map.shift_insert(position.index.min(map.len()), key.clone(), Value::Null);
        }
        place = map.entry(key).or_insert(Value::Null);
    }
    if !place.is_null() && !is_empty_map(place) && *place != new {
        return Err(format!(
            "{} already has another value",
            within.join(keys).json_path()
        ));
    }
    *place = new;
    Ok(())
}

fn is_empty_map(value: &Value) -> bool {
    value.as_object().is_some_and(Map::is_empty)
}

/// The type of a value. Messages never quote the value, which may be a credential.
pub(super) fn describe(value: &Value) -> &'static str {
    match value {
        Value::Null => "nothing",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    }
}
