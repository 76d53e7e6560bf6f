//! One field in which a member's copy differs from its object.

use std::collections::HashMap;
use std::fmt::Write;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::fleet::change::TypeInfo;
use crate::schema::quantity;

/// One step of a path. An item of a list is named by its key where the list has one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Step {
    Key(String),
    Index(usize),
    Item(String, Value),
}

/// Its serialized form is stored on copies. Add only optional fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Field {
    pub(crate) path: Vec<Step>,
    /// What the client wrote; `None` if it left the field out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) was: Option<Value>,
    /// What the member has instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) now: Option<Value>,
    /// The position of an item that only one of the two has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) at: Option<usize>,
}

impl Step {
    fn position(&self, items: &[Value]) -> Option<usize> {
        match self {
            Self::Key(_) => None,
            Self::Index(index) => (*index < items.len()).then_some(*index),
            Self::Item(key, value) => items.iter().position(|item| item[key] == *value),
        }
    }

    fn get<'a>(&self, parent: &'a Value) -> Option<&'a Value> {
        let child = match self {
            Self::Key(key) => parent.get(key),
            _ => parent.get(self.position(parent.as_array()?)?),
        };
        child.filter(|it| !it.is_null())
    }

    fn get_mut<'a>(&self, parent: &'a mut Value) -> Option<&'a mut Value> {
        match self {
            Self::Key(key) => parent.get_mut(key),
            _ => {
                let position = self.position(parent.as_array()?)?;
                parent.get_mut(position)
            }
        }
    }
}

fn find<'a>(object: &'a Value, path: &[Step]) -> Option<&'a Value> {
    path.iter().try_fold(object, |place, step| step.get(place))
}

fn find_mut<'a>(object: &'a mut Value, path: &[Step]) -> Option<&'a mut Value> {
    path.iter()
        .try_fold(object, |place, step| step.get_mut(place))
}

impl Field {
    /// The fields in which `now` differs from `was`.
    pub(crate) fn between(was: &Value, now: &Value) -> Vec<Self> {
        let mut fields = Vec::new();
        let type_info = TypeInfo::of_object(was);
        compare(
            Some(was),
            Some(now),
            &type_info,
            &mut Vec::new(),
            &mut fields,
        );
        fields
    }

    pub(crate) fn value_in<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        find(object, &self.path)
    }

    /// Whether `object` has every list item that the field lies in.
    pub(crate) fn has_place_in(&self, object: &Value) -> bool {
        let parents = self
            .path
            .split_last()
            .map_or(&[][..], |(_, parents)| parents);
        let last_item = parents
            .iter()
            .rposition(|step| !matches!(step, Step::Key(_)));
        last_item.is_none_or(|last| find(object, &parents[..=last]).is_some())
    }

    /// Whether a write from `before` to `after` changes the field, or moves the item that it is.
    pub(crate) fn is_changed_between(&self, before: &Value, after: &Value) -> bool {
        let position = |object: &Value| {
            let (item, list) = self.path.split_last().filter(|_| self.at.is_some())?;
            item.position(find(object, list)?.as_array()?)
        };
        if position(before) != position(after) {
            return true;
        }
        match (self.value_in(before), self.value_in(after)) {
            (Some(before), Some(after)) => before != after && !quantity::are_equal(before, after),
            (before, after) => before != after,
        }
    }

    /// Whether `copy` still has the member's value, perhaps with defaults and in a server's spelling.
    pub(super) fn is_held_by(&self, copy: &Value) -> bool {
        match (&self.now, self.value_in(copy)) {
            (Some(now), held) => self.has_place_in(copy) && is_stored_as(now, held),
            // A server puts its default in the place of a field, but never adds an item.
            (None, held) => self.has_place_in(copy) && (held.is_none() || self.at.is_none()),
        }
    }

    pub(crate) fn is_under(&self, keys: &[&str]) -> bool {
        self.path.len() >= keys.len() && self.shares(keys)
    }

    /// Whether the field is at, under or above `keys`.
    pub(crate) fn shares(&self, keys: &[&str]) -> bool {
        let mut steps = self.path.iter().zip(keys);
        steps.all(|(step, key)| matches!(step, Step::Key(own) if own == key))
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.path
            .iter()
            .zip(&other.path)
            .all(|(one, other)| one == other)
    }

    /// The field with its two values exchanged.
    pub(super) fn reversed(&self) -> Self {
        Self {
            was: self.now.clone(),
            now: self.was.clone(),
            ..self.clone()
        }
    }

    /// The path as Kubernetes' messages write it.
    pub(crate) fn place(&self) -> String {
        let mut text = String::new();
        for step in &self.path {
            let _ = match step {
                Step::Key(key) => write!(text, ".{}", key.escape_debug()),
                Step::Index(index) => write!(text, "[{index}]"),
                Step::Item(key, value) => write!(text, "[{key}={value}]"),
            };
        }
        text.trim_start_matches('.').to_owned()
    }

    /// Gives `object` the member's value of each field.
    pub(crate) fn set_all(object: &mut Value, fields: &[Self]) {
        // Items are added after others are removed, and in order, so that each finds its position.
        let mut fields: Vec<&Self> = fields.iter().collect();
        fields.sort_by_key(|field| (field.now.is_some(), field.at));
        for field in &fields {
            field.set(object);
        }
        for field in fields.iter().filter(|field| field.now.is_none()) {
            if let [parents @ .., Step::Key(key), _] = field.path.as_slice()
                && let Some(Value::Object(map)) = find_mut(object, parents)
                && map.get(key).is_some_and(is_empty_collection)
            {
                map.shift_remove(key);
            }
        }
    }

    fn set(&self, object: &mut Value) -> Option<()> {
        let (last, parents) = self.path.split_last()?;
        let mut parent = object;
        for step in parents {
            if let (Step::Key(key), true) = (step, self.now.is_some()) {
                as_map(parent)?.entry(key).or_insert(Value::Null);
            }
            parent = step.get_mut(parent)?;
        }
        match (last, self.now.clone()) {
            (Step::Key(key), Some(now)) => drop(as_map(parent)?.insert(key.clone(), now)),
            (Step::Key(key), None) => drop(parent.as_object_mut()?.shift_remove(key)),
            (item, now) => {
                if parent.is_null() && now.is_some() {
                    *parent = Value::Array(Vec::new());
                }
                let items = parent.as_array_mut()?;
                match (item.position(items), now) {
                    (Some(position), Some(now)) => items[position] = now,
                    (Some(position), None) => drop(items.remove(position)),
                    (None, Some(now)) => items.insert(self.at?.min(items.len()), now),
                    (None, None) => {}
                }
            }
        }
        Some(())
    }
}

fn as_map(value: &mut Value) -> Option<&mut Map<String, Value>> {
    if value.is_null() {
        *value = Map::new().into();
    }
    value.as_object_mut()
}

fn is_empty_collection(value: &Value) -> bool {
    value.as_object().is_some_and(Map::is_empty) || value.as_array().is_some_and(Vec::is_empty)
}

/// Whether a server that was sent `sent` may have stored `held`.
fn is_stored_as(sent: &Value, held: Option<&Value>) -> bool {
    match (sent, held.filter(|it| !it.is_null())) {
        (Value::Object(fields), held) if held.is_none_or(Value::is_object) => fields
            .iter()
            .all(|(key, sent)| is_stored_as(sent, held.and_then(|it| it.get(key)))),
        (Value::Array(sent), Some(Value::Array(held))) => {
            sent.len() == held.len() && sent.iter().zip(held).all(|(a, b)| is_stored_as(a, Some(b)))
        }
        (sent, Some(held)) => sent == held || quantity::are_equal(sent, held),
        (sent, None) => {
            sent.is_null() || sent == false || sent == 0 || sent == "" || is_empty_collection(sent)
        }
    }
}

fn compare(
    was: Option<&Value>,
    now: Option<&Value>,
    type_info: &TypeInfo,
    path: &mut Vec<Step>,
    fields: &mut Vec<Field>,
) {
    let (was, now) = (
        was.filter(|it| !it.is_null()),
        now.filter(|it| !it.is_null()),
    );
    if was == now {
        return;
    }
    let sides = || [was, now].into_iter().flatten();
    // A struct is added or removed as a whole, with the defaults that a server puts into it. A map
    // goes key by key, since others write to it too.
    let is_entered = sides().count() == 2 || type_info.is_map();
    if is_entered && sides().all(Value::is_object) {
        let keys = sides().filter_map(Value::as_object).flat_map(Map::keys);
        for key in keys.collect::<IndexSet<_>>() {
            let [was, now] = [was, now].map(|side| side?.get(key));
            path.push(Step::Key(key.clone()));
            compare(was, now, &type_info.field(key), path, fields);
            path.pop();
        }
        return;
    }
    let [old, new] = [was, now].map(|side| {
        side.and_then(Value::as_array)
            .map_or(&[][..], Vec::as_slice)
    });
    let pairs = sides()
        .all(Value::is_array)
        .then(|| pair(old, new, type_info));
    let Some(pairs) = pairs.flatten() else {
        let (path, was, now) = (path.clone(), was.cloned(), now.cloned());
        return fields.push(Field {
            path,
            was,
            now,
            at: None,
        });
    };
    for (step, from, to) in pairs {
        let (was, now) = (from.map(|at| &old[at]), to.map(|at| &new[at]));
        path.push(step);
        match from.xor(to) {
            None => compare(was, now, &type_info.element(), path, fields),
            at => fields.push(Field {
                path: path.clone(),
                was: was.cloned(),
                now: now.cloned(),
                at,
            }),
        }
        path.pop();
    }
}

/// An item's name, with its position in each of two lists.
type Pair = (Step, Option<usize>, Option<usize>);

/// `None` if the lists can only be told apart as a whole.
fn pair(old: &[Value], new: &[Value], type_info: &TypeInfo) -> Option<Vec<Pair>> {
    let keys = type_info.keys();
    let by_key = keys.iter().find_map(|key| pair_by(key.first()?, old, new));
    by_key.or_else(|| {
        let are_alike = old.len() == new.len() && old.iter().chain(new).all(Value::is_object);
        let by_index = (0..old.len()).map(|at| (Step::Index(at), Some(at), Some(at)));
        are_alike.then(|| by_index.collect())
    })
}

/// `None` unless `key` tells all items apart, and those that both lists have are in one order.
fn pair_by<'a>(key: &str, old: &'a [Value], new: &'a [Value]) -> Option<Vec<Pair>> {
    let positions = |items: &'a [Value]| {
        let named = items
            .iter()
            .zip(0..)
            .map(|(item, at)| Some((item.get(key)?, at)));
        named
            .collect::<Option<HashMap<_, usize>>>()
            .filter(|all| all.len() == items.len())
    };
    let (from, to) = (positions(old)?, positions(new)?);
    let names: IndexSet<&Value> = old.iter().chain(new).map(|item| &item[key]).collect();
    let pairs = names.into_iter().map(|name| {
        let step = Step::Item(key.to_owned(), name.clone());
        (step, from.get(name).copied(), to.get(name).copied())
    });
    let pairs: Vec<Pair> = pairs.collect();
    let shared = pairs.iter().filter_map(|(_, from, to)| from.and(*to));
    shared.is_sorted().then_some(pairs)
}
