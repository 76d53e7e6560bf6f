//! Tells which items of two lists are the same item. Position never counts.

use std::borrow::Borrow;
use std::collections::{HashMap, VecDeque};

use serde_json::Value;

/// Comparing every item with every other is left to lists where that is cheap.
const MAX_COMPARED: usize = 256;

/// For each item of `left`, its place in `right`: an equal item, or one with the same key.
pub(crate) fn surely(
    left: &[impl Borrow<Value>],
    right: &[impl Borrow<Value>],
    keys: &[Vec<String>],
) -> Vec<Option<usize>> {
    Pairing::by_value_and_keys(left, right, keys).found
}

/// Also pairs items that differ, where they look like one item: a port that was renumbered, or an
/// item of a list without keys to which a member has added a default.
pub(super) fn likely(left: &[Value], right: &[Value], keys: &[Vec<String>]) -> Vec<Option<usize>> {
    let mut pairing = Pairing::by_value_and_keys(left, right, keys);
    pairing.by_key(&["name"]);
    pairing.by_key(&["nodePort"]);
    if keys.iter().all(|key| key == &["name"]) {
        pairing.by_agreement();
    }
    if keys.is_empty() {
        pairing.by_key(&["host"]);
    }
    pairing.found
}

/// Whether two values differ only in fields that one of them lacks.
pub(crate) fn agree(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(one), Value::Object(other)) => {
            let (few, many) = if one.len() < other.len() {
                (one, other)
            } else {
                (other, one)
            };
            few.iter()
                .all(|(key, value)| many.get(key).is_some_and(|held| agree(value, held)))
        }
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(a, b)| agree(a, b))
        }
        _ => one == other,
    }
}

struct Pairing<'a> {
    left: Vec<&'a Value>,
    /// `None` once paired.
    right: Vec<Option<&'a Value>>,
    found: Vec<Option<usize>>,
}

impl<'a> Pairing<'a> {
    fn by_value_and_keys(
        left: &'a [impl Borrow<Value>],
        right: &'a [impl Borrow<Value>],
        keys: &[Vec<String>],
    ) -> Self {
        let mut pairing = Self {
            left: left.iter().map(Borrow::borrow).collect(),
            right: right.iter().map(|item| Some(item.borrow())).collect(),
            found: vec![None; left.len()],
        };
        pairing.by_identity(|item| Some(vec![item]));
        for key in keys {
            pairing.by_key(key);
        }
        pairing
    }

    fn by_key(&mut self, fields: &[impl AsRef<str>]) {
        self.by_identity(|item| {
            let key: Vec<&Value> = fields.iter().map(|field| &item[field.as_ref()]).collect();
            key.iter().any(|part| !part.is_null()).then_some(key)
        });
    }

    /// Items that share an identity are paired in their order.
    fn by_identity(&mut self, identity: impl Fn(&'a Value) -> Option<Vec<&'a Value>>) {
        let mut free: HashMap<_, VecDeque<usize>> = HashMap::new();
        for (at, item) in self.right.iter().enumerate() {
            if let Some(identity) = item.and_then(&identity) {
                free.entry(identity).or_default().push_back(at);
            }
        }
        self.pair(|item, _| free.get_mut(&identity(item)?)?.pop_front());
    }

    fn by_agreement(&mut self) {
        if self.right.iter().flatten().count() <= MAX_COMPARED {
            self.pair(|item, right| {
                let is_like = |other: &Value| item.is_object() && agree(item, other);
                right.iter().position(|other| other.is_some_and(is_like))
            });
        }
    }

    fn pair(&mut self, mut find: impl FnMut(&'a Value, &[Option<&'a Value>]) -> Option<usize>) {
        for (item, found) in self.left.iter().zip(&mut self.found) {
            if found.is_none() {
                *found = find(item, &self.right);
                if let Some(taken) = found.and_then(|at| self.right.get_mut(at)) {
                    *taken = None;
                }
            }
        }
    }
}
