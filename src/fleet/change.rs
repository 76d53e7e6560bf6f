//! What a write changes, in a form that can be made to any copy. Pure.
//!
//! Copies of one object differ: each member assigns addresses, adds finalizers and applies its own
//! defaults. So a write is kept as the difference between the object that the client saw and the
//! one that it asked for, plus the fields that its patch names. Maps change key by key and lists
//! item by item, so whatever else a copy holds stays. Making a change twice is making it once.

mod diff;
mod list;
pub(crate) mod pairing;
mod patched_fields;
pub(crate) mod superseded;
#[cfg(test)]
mod tests;
mod tree;
mod type_info;

use indexmap::IndexMap;
use serde_json::{Map, Value};

pub(crate) use patched_fields::PatchedFields;
pub(crate) use tree::{Change, Item, ListChange, Presence};
use tree::{field, items};
pub(crate) use type_info::TypeInfo;

impl Change {
    /// The change from `before` to `after`, which also sets what `named` names.
    pub(crate) fn between(
        before: &Value,
        after: &Value,
        type_info: &TypeInfo,
        named: &PatchedFields,
    ) -> Self {
        diff::between(Some(before), Some(after), type_info, named.root()).unwrap_or_default()
    }

    /// The change between two states of an object that says what type it has.
    pub(crate) fn of(before: &Value, after: &Value) -> Self {
        Self::between(
            before,
            after,
            &TypeInfo::of_object(before),
            &PatchedFields::default(),
        )
    }

    pub(crate) fn is_empty(&self) -> bool {
        matches!(self, Self::Fields(fields, Presence::Kept) if fields.is_empty())
    }

    pub(crate) fn made_to(&self, copy: &Value) -> Value {
        self.make(Some(copy.clone())).unwrap_or_default()
    }

    fn make(&self, held: Option<Value>) -> Option<Value> {
        let (made, is_empty, presence, existed) = match (self, held) {
            (Self::Value { now, .. }, _) => return now.clone(),
            (Self::Fields(fields, presence), held) => {
                let existed = held.as_ref().is_some_and(Value::is_object);
                let map = make_fields(fields, held);
                let is_empty = map.is_empty();
                (Value::Object(map), is_empty, presence, existed)
            }
            (Self::Items(list, presence), held) => {
                let existed = held.as_ref().is_some_and(Value::is_array);
                let items = list.make(items(held.as_ref()));
                let is_empty = items.is_empty();
                (Value::Array(items), is_empty, presence, existed)
            }
        };
        match presence {
            Presence::Removed if is_empty => None,
            Presence::Kept if is_empty && !existed => None,
            _ => Some(made),
        }
    }

    /// Whether a field that this changes holds neither its old value nor its new one in `copy`.
    pub(crate) fn is_contradicted_by(&self, copy: Option<&Value>) -> bool {
        match self {
            Self::Value { was, now } => ![was, now].into_iter().any(|value| match (value, copy) {
                (Some(value), Some(copy)) => pairing::agree(value, copy),
                (value, copy) => value.as_ref() == copy,
            }),
            Self::Fields(fields, _) => fields
                .iter()
                .any(|(key, change)| change.is_contradicted_by(field(copy, key))),
            Self::Items(list, _) => list.is_contradicted_by(items(copy)),
        }
    }

    /// This change without the fields that it only names, which had their value already.
    pub(crate) fn without_repeats(&self) -> Option<Self> {
        match self {
            Self::Value { was, now } => (was != now).then(|| self.clone()),
            Self::Fields(fields, presence) => {
                let changed = fields
                    .iter()
                    .filter_map(|(key, change)| Some((key.clone(), change.without_repeats()?)));
                Some(Self::Fields(changed.collect(), *presence)).filter(|it| !it.is_empty())
            }
            Self::Items(list, presence) => {
                let list = list.without_repeats();
                (*presence != Presence::Kept || !list.is_empty())
                    .then(|| Self::Items(Box::new(list), *presence))
            }
        }
    }

    /// Whether this changes any of the fields that an entry of `managedFields` lists.
    pub(crate) fn touches(&self, owned: &Value) -> bool {
        match self {
            Self::Fields(fields, _) if owned.as_object().is_some_and(|it| !it.is_empty()) => fields
                .iter()
                .any(|(key, change)| change.touches(&owned[format!("f:{key}")])),
            _ => owned.is_object(),
        }
    }

    /// Whether two states of one copy are the same wherever this changes something.
    pub(crate) fn finds_alike(&self, one: Option<&Value>, other: Option<&Value>) -> bool {
        match self {
            Self::Fields(fields, _) => fields
                .iter()
                .all(|(key, change)| change.finds_alike(field(one, key), field(other, key))),
            Self::Value { .. } | Self::Items(..) => one == other,
        }
    }

    /// The part of this change that `copy` already has.
    pub(crate) fn held_by(&self, copy: Option<&Value>) -> Option<Self> {
        let Self::Fields(fields, _) = self else {
            return (self.make(copy.cloned()).as_ref() == copy).then(|| self.clone());
        };
        let held = fields
            .iter()
            .filter_map(|(key, change)| Some((key.clone(), change.held_by(field(copy, key))?)));
        let held: IndexMap<_, _> = held.collect();
        (!held.is_empty()).then_some(Self::Fields(held, Presence::Kept))
    }
}

fn make_fields(fields: &IndexMap<String, Change>, held: Option<Value>) -> Map<String, Value> {
    let mut map = match held {
        Some(Value::Object(map)) => map,
        _ => Map::new(),
    };
    let mut removed = std::collections::HashSet::new();
    for (key, change) in fields {
        match change.make(map.get_mut(key).map(Value::take)) {
            Some(value) => drop(map.insert(key.clone(), value)),
            None => drop(removed.insert(key)),
        }
    }
    map.retain(|key, _| !removed.contains(key));
    map
}
