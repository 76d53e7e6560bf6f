//! A place in an object, which names list items by what they hold, so that it fits every copy.

use serde_json::{Value, json};

use crate::schema::{self, FieldPath};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Key(String),
    /// The list item that has these fields, or that is this scalar.
    Item(Value),
    /// Every item of a list.
    Items,
    /// Every value of a map.
    Values,
}

pub(super) type Place = Vec<Step>;

/// Reads a path as rule files spell it. The error says how to write it.
pub(super) fn parse(text: &str) -> Result<Place, String> {
    let step = |step: schema::Step| match step {
        schema::Step::Key(key) | schema::Step::Item(key) => Step::Key(key),
        schema::Step::AnyValue => Step::Values,
        schema::Step::AnyItem | schema::Step::Index(_) => Step::Items,
    };
    let path = FieldPath::parse_json_path(text)?;
    Ok(path.0.into_iter().map(step).collect())
}

/// Whether a list item is the one that `identity` names. A manifest may leave out a key field
/// that has a default, such as a port's `protocol`.
pub(super) fn is_item(identity: &Value, item: &Value) -> bool {
    let Some(keys) = identity.as_object() else {
        return identity == item;
    };
    let mut shared = keys.iter().filter(|(key, _)| item.get(key).is_some());
    shared.clone().next().is_some() && shared.all(|(key, value)| item[key] == *value)
}

impl Step {
    fn takes_item(&self, item: &Value) -> bool {
        match self {
            Self::Item(identity) => is_item(identity, item),
            Self::Items => true,
            Self::Key(_) | Self::Values => false,
        }
    }
}

/// The value at a place that has no wildcard. `null` counts as no value.
pub(super) fn get<'a>(object: &'a Value, place: &[Step]) -> Option<&'a Value> {
    let found = place.iter().try_fold(object, |value, step| match step {
        Step::Key(key) => value.get(key),
        _ => value.as_array()?.iter().find(|item| step.takes_item(item)),
    });
    found.filter(|value| !value.is_null())
}

/// Replaces each wildcard of `pattern` by what `object` has there. A list item is named by its
/// `port`, else by its `name`, else by all that it holds.
pub(super) fn expand(pattern: &[Step], object: &Value) -> Vec<Place> {
    let is_wildcard = |step: &Step| matches!(step, Step::Items | Step::Values);
    let Some(at) = pattern.iter().position(is_wildcard) else {
        return vec![pattern.to_vec()];
    };
    let identity = |item: &Value| {
        let only = |key: &str| Some(json!({key: item.get(key)?}));
        Step::Item((only("port").or_else(|| only("name"))).unwrap_or_else(|| item.clone()))
    };
    let steps: Vec<Step> = match (&pattern[at], get(object, &pattern[..at])) {
        (Step::Items, Some(Value::Array(items))) => items.iter().map(identity).collect(),
        (Step::Values, Some(Value::Object(all))) => all.keys().cloned().map(Step::Key).collect(),
        _ => Vec::new(),
    };
    let places = |step| {
        expand(
            &[&pattern[..at], &[step], &pattern[at + 1..]].concat(),
            object,
        )
    };
    steps.into_iter().flat_map(places).collect()
}

/// Removes whatever stands at `place`.
pub(super) fn remove(value: &mut Value, place: &[Step]) {
    match (place, value) {
        ([Step::Key(key)], Value::Object(fields)) => drop(fields.shift_remove(key)),
        ([Step::Values], Value::Object(fields)) => fields.clear(),
        ([last], Value::Array(items)) => items.retain(|item| !last.takes_item(item)),
        ([Step::Key(key), rest @ ..], Value::Object(fields)) => {
            if let Some(inner) = fields.get_mut(key) {
                remove(inner, rest);
            }
        }
        ([Step::Values, rest @ ..], Value::Object(fields)) => {
            fields.values_mut().for_each(|inner| remove(inner, rest));
        }
        ([step, rest @ ..], Value::Array(items)) => {
            let chosen = items.iter_mut().filter(|item| step.takes_item(item));
            chosen.for_each(|item| remove(item, rest));
        }
        _ => {}
    }
}

/// Whether a copy without this place would no longer be a copy of the same managed object.
pub(super) fn hides_identity(place: &[Step]) -> bool {
    match place {
        [Step::Key(top), Step::Key(_), Step::Key(key)] if top == "metadata" => {
            key.starts_with("kubemeld.io/")
        }
        [Step::Key(top), ..] => matches!(top.as_str(), "apiVersion" | "kind" | "metadata"),
        _ => true,
    }
}

/// Whether `place` is at or under these keys.
pub(super) fn is_under(place: &[Step], keys: &[&str]) -> bool {
    let is_key = |(step, key): (&Step, &&str)| matches!(step, Step::Key(it) if it == key);
    place.len() >= keys.len() && place.iter().zip(keys).all(is_key)
}
