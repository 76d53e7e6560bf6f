//! JSON patches (RFC 6902), in the API server's dialect.
//!
//! Scripts rely on where that is laxer than the RFC: `replace` also sets a missing key, a missing
//! key tests equal to `null`, and a negative index counts from the end of a list.

use serde_json::{Map, Value};

use super::entries::remove_key;
use super::error::{MAX_OPERATIONS, PatchError};
use crate::api::text::excerpt;

/// Each `copy` can double the object, so all together may add no more than a body could.
const MAX_COPIED_BYTES: usize = 3 << 20;

/// Adding to or removing from a list shifts the elements behind. This many take well under a second.
const MAX_SHIFTED_ELEMENTS: usize = 50_000_000;

/// Operations could otherwise build an object too deep to be parsed, or dropped.
const MAX_DEPTH: usize = 127;

/// Why one operation does not apply.
type Problem = &'static str;

const MISSING: Problem = "the path does not exist";

/// What the rest of a patch may still do.
struct Budget {
    copied_bytes: usize,
    shifted_elements: usize,
}

impl Budget {
    fn copy(&mut self, value: &Value) -> Result<(), Problem> {
        let left = self.copied_bytes.checked_sub(value.to_string().len());
        self.copied_bytes = left.ok_or("the patch copies more than 3 MiB")?;
        Ok(())
    }

    fn shift(&mut self, elements: usize) -> Result<(), Problem> {
        let left = self.shifted_elements.checked_sub(elements);
        self.shifted_elements =
            left.ok_or("the patch shifts more than 50 million list elements; replace the list")?;
        Ok(())
    }
}

pub(super) fn apply_json(object: &mut Value, patch: &Value) -> Result<(), PatchError> {
    let operations = patch
        .as_array()
        .filter(|list| list.iter().all(Value::is_object))
        .ok_or_else(|| {
            PatchError::Malformed(
                "error decoding patch: a JSON patch must be a list of operations".into(),
            )
        })?;
    if operations.len() > MAX_OPERATIONS {
        return Err(PatchError::TooManyOperations(operations.len()));
    }
    let mut budget = Budget {
        copied_bytes: MAX_COPIED_BYTES,
        shifted_elements: MAX_SHIFTED_ELEMENTS,
    };
    for (index, operation) in operations.iter().enumerate() {
        perform(object, operation, &mut budget).map_err(|problem| {
            let word = |key: &str| excerpt(operation[key].as_str().unwrap_or_default());
            let (name, path) = (word("op"), word("path"));
            PatchError::Rejected(format!("operation {index} ({name} {path}): {problem}"))
        })?;
    }
    Ok(())
}

fn perform(object: &mut Value, operation: &Value, budget: &mut Budget) -> Result<(), Problem> {
    let path = pointer(&operation["path"])?;
    let value = &operation["value"];
    match operation["op"].as_str() {
        Some("add") => add(object, &path, fitting(value, &path)?.clone(), budget),
        Some("remove") => remove(object, &path, budget).map(drop),
        Some("replace") => replace(object, &path, fitting(value, &path)?.clone()),
        Some("test") if same(read(object, &path)?, value) => Ok(()),
        Some("test") => Err("the value differs"),
        Some("copy") => {
            let source = read(object, &pointer(&operation["from"])?)?;
            budget.copy(source)?;
            let copy = fitting(source, &path)?.clone();
            add(object, &path, copy, budget)
        }
        Some("move") => {
            let from = pointer(&operation["from"])?;
            let moved = remove(object, &from, budget)?;
            if path.len() > from.len() {
                // Measuring the depth is as much work as a copy.
                budget.copy(&moved)?;
                fitting(&moved, &path)?;
            }
            add(object, &path, moved, budget)
        }
        _ => Err("op must be add, remove, replace, move, copy or test"),
    }
}

fn pointer(text: &Value) -> Result<Vec<String>, Problem> {
    let text = text.as_str().ok_or("path or from is missing")?;
    if !text.is_empty() && !text.contains('/') {
        return Err(MISSING);
    }
    // A server does not look at what stands before the first slash.
    let tokens = text.split('/').skip(1).take(MAX_DEPTH + 1);
    Ok(tokens
        .map(|token| token.replace("~1", "/").replace("~0", "~"))
        .collect())
}

/// What holds the last token of a path.
enum Parent<'a> {
    Object(&'a mut Map<String, Value>),
    List(&'a mut Vec<Value>),
}

fn parent<'a, 'p>(
    object: &'a mut Value,
    path: &'p [String],
) -> Result<(Parent<'a>, &'p str), Problem> {
    let (last, way) = path.split_last().ok_or(MISSING)?;
    let found = way.iter().try_fold(object, |value, token| match value {
        Value::Object(entries) => entries.get_mut(token),
        Value::Array(items) => position(token, items.len()).ok().map(|at| &mut items[at]),
        _ => None,
    });
    match found {
        Some(Value::Object(entries)) => Ok((Parent::Object(entries), last)),
        Some(Value::Array(items)) => Ok((Parent::List(items), last)),
        _ => Err(MISSING),
    }
}

/// An index below `length`, counted from the start.
fn position(token: &str, length: usize) -> Result<usize, Problem> {
    let index: isize = token.parse().map_err(|_| "a list needs an index")?;
    let index = usize::try_from(index)
        .ok()
        .or_else(|| length.checked_add_signed(index));
    index
        .filter(|&index| index < length)
        .ok_or("the index is outside the list")
}

fn read<'a>(object: &'a mut Value, path: &[String]) -> Result<&'a Value, Problem> {
    if path.is_empty() {
        return Ok(object);
    }
    Ok(match parent(object, path)? {
        (Parent::Object(entries), key) => entries.get(key).unwrap_or(&Value::Null),
        (Parent::List(items), index) => &items[position(index, items.len())?],
    })
}

fn add(
    object: &mut Value,
    path: &[String],
    value: Value,
    budget: &mut Budget,
) -> Result<(), Problem> {
    match parent(object, path)? {
        (Parent::Object(entries), key) => drop(entries.insert(key.to_owned(), value)),
        (Parent::List(items), "-") => items.push(value),
        (Parent::List(items), index) => {
            let index = position(index, items.len() + 1)?;
            budget.shift(items.len() - index)?;
            items.insert(index, value);
        }
    }
    Ok(())
}

fn remove(object: &mut Value, path: &[String], budget: &mut Budget) -> Result<Value, Problem> {
    match parent(object, path)? {
        (Parent::Object(entries), key) => remove_key(entries, key).ok_or(MISSING),
        (Parent::List(items), index) => {
            let index = position(index, items.len())?;
            budget.shift(items.len() - index - 1)?;
            Ok(items.remove(index))
        }
    }
}

fn replace(object: &mut Value, path: &[String], value: Value) -> Result<(), Problem> {
    if path.is_empty() && value.is_object() {
        *object = value;
        return Ok(());
    }
    match parent(object, path)? {
        (Parent::Object(entries), key) => drop(entries.insert(key.to_owned(), value)),
        (Parent::List(items), index) => {
            let index = position(index, items.len())?;
            items[index] = value;
        }
    }
    Ok(())
}

/// Equality in which `1.0` is `1`, since clients' languages do not all tell them apart.
fn same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            let matched = |(key, a)| b.get::<String>(key).is_some_and(|b| same(a, b));
            a.len() == b.len() && a.iter().all(matched)
        }
        _ => left == right,
    }
}

fn fitting<'a>(value: &'a Value, path: &[String]) -> Result<&'a Value, Problem> {
    if path.len() + depth(value) > MAX_DEPTH {
        return Err("the object would be nested too deeply");
    }
    Ok(value)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(entries) => 1 + entries.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
