//! What applying means, for a member without server-side apply.
//!
//! The wanted fields are set, those that the same manager wanted last time and no longer does are
//! removed, and everyone else's stay. There is no ownership, so there are no conflicts.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::order::{Ranks, arrange, identity};
use crate::schema::{Form, ListType, Shape};

/// The object that applying `wanted` makes of `live`. Of `last`, the manager's previous wish, only
/// the keys of objects and the identities of list elements are read. Without a shape, every list
/// is one value.
pub(crate) fn three_way(
    last: &Value,
    wanted: &Value,
    live: &Value,
    shape: Option<&Shape>,
) -> Value {
    match (wanted, live) {
        (Value::Object(wanted), Value::Object(live)) if !is_atomic(shape) => {
            merge_object(last, wanted, live, shape).into()
        }
        (Value::Object(wanted), _) => merge_object(&Value::Null, wanted, &Map::new(), shape).into(),
        (Value::Array(wanted), Value::Array(live)) => match shape.and_then(Identities::of) {
            Some(identities) => merge_list(last, wanted, live, &identities).into(),
            None => wanted.clone().into(),
        },
        _ => wanted.clone(),
    }
}

fn is_atomic(shape: Option<&Shape>) -> bool {
    shape.is_some_and(|shape| shape.is_atomic_map() || shape.patch_replaces())
}

fn merge_object(
    last: &Value,
    wanted: &Map<String, Value>,
    live: &Map<String, Value>,
    shape: Option<&Shape>,
) -> Map<String, Value> {
    let child = |key: &str| shape.and_then(|shape| shape.child(key));
    let new_keys = wanted.keys().filter(|key| !live.contains_key(*key));
    let entries = live.keys().chain(new_keys).filter_map(|key| {
        let live = live.get(key).unwrap_or(&Value::Null);
        let value = match (wanted.get(key), last.get(key)) {
            (Some(Value::Null), _) => None,
            (Some(wanted), _) => Some(three_way(&last[key], wanted, live, child(key).as_ref())),
            (None, Some(last)) => withdraw(last, live, child(key).as_ref()),
            (None, None) => Some(live.clone()),
        };
        Some((key.clone(), value?))
    });
    let mut merged = entries.collect();
    if shape.is_some_and(Shape::patch_retains_keys) {
        keep_one_alternative(&mut merged, wanted, live);
    }
    merged
}

/// As kubectl does: when an object of alternatives changes, what was defaulted for the old one goes.
fn keep_one_alternative(
    merged: &mut Map<String, Value>,
    wanted: &Map<String, Value>,
    live: &Map<String, Value>,
) {
    if merged != live {
        merged.retain(|key, _| wanted.contains_key(key));
    }
}

/// What others have added below a field that is no longer wanted, if anything.
fn withdraw(last: &Value, live: &Value, shape: Option<&Shape>) -> Option<Value> {
    match live {
        Value::Object(live) if last.is_object() && !is_atomic(shape) => {
            let rest = merge_object(last, &Map::new(), live, shape);
            let is_left =
                !rest.is_empty() && !shape.is_some_and(|shape| are_defaults(&rest, shape));
            is_left.then(|| rest.into())
        }
        Value::Array(live) => {
            let rest = merge_list(last, &[], live, &Identities::of(shape?)?);
            (!rest.is_empty()).then(|| rest.into())
        }
        _ => None,
    }
}

/// Whether an optional struct holds only what a server fills in, as a probe without its handler
/// does. Left there, that would make the object invalid.
fn are_defaults(rest: &Map<String, Value>, shape: &Shape) -> bool {
    let is_plain = |field: Shape| matches!(field.form(), Form::Scalar(_)) && !field.is_pointer();
    shape.is_pointer()
        && rest
            .keys()
            .all(|key| shape.field(key).is_some_and(is_plain))
}

fn merge_list(
    last: &Value,
    wanted: &[Value],
    live: &[Value],
    identities: &Identities<'_>,
) -> Vec<Value> {
    let identify = |element: &Value| identities.identify(element);
    let last = last.as_array().into_iter().flatten();
    let last: HashMap<String, &Value> = last.map(|it| (identify(it), it)).collect();
    let before: Ranks = live.iter().map(identify).collect();
    let named: Ranks = wanted.iter().map(identify).collect();

    let others = live.iter().filter(|element| {
        let identity = identify(element);
        named.of(&identity).is_none() && !last.contains_key(&identity)
    });
    let own = wanted.iter().enumerate().map(|(position, element)| {
        let identity = identify(element);
        // Only the first of several with one identity takes over the live element's fields.
        let is_first = named.of(&identity) == Some(position);
        let last = last.get(&identity).copied().unwrap_or(&Value::Null);
        let at = before.of(&identity).filter(|_| is_first);
        let live = at.map_or(&Value::Null, |at| &live[at]);
        let mut merged = three_way(last, element, live, Some(&identities.element));
        if identities.alternatives
            && let (Value::Object(merged), Value::Object(wanted), Value::Object(live)) =
                (&mut merged, element, live)
        {
            keep_one_alternative(merged, wanted, live);
        }
        merged
    });
    arrange(
        others.cloned().chain(own).collect(),
        identify,
        &named,
        &before,
    )
}

/// How the elements of a list that merges are told apart.
struct Identities<'a> {
    keys: &'a [String],
    element: Shape,
    alternatives: bool,
}

impl<'a> Identities<'a> {
    fn of(list: &'a Shape) -> Option<Self> {
        let keys = match list.list_type() {
            ListType::Atomic => return None,
            ListType::Set => &[],
            ListType::Map(keys) => keys,
        };
        Some(Self {
            keys,
            element: list.element()?,
            alternatives: list.patch_retains_keys(),
        })
    }

    /// A manifest may leave out a key that the server defaults, such as a port's `protocol`.
    fn identify(&self, element: &Value) -> String {
        if self.keys.is_empty() {
            return identity(element, self.keys);
        }
        let keys = self.keys.iter().filter_map(|key| {
            let default = || self.element.field(key)?.default_value().cloned();
            Some((key.clone(), element.get(key).cloned().or_else(default)?))
        });
        identity(&keys.collect(), self.keys)
    }
}
