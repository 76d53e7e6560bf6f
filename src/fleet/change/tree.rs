//! The parts that a change is made of.

use indexmap::IndexMap;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Change {
    /// One value for another; `None` is an absent field, which is not `null`.
    Value {
        was: Option<Value>,
        now: Option<Value>,
    },
    Fields(IndexMap<String, Change>, Presence),
    Items(Box<ListChange>, Presence),
}

/// What becomes of a map or list itself, which matters only when it ends up empty.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Presence {
    Added,
    Kept,
    Removed,
}

impl Default for Change {
    fn default() -> Self {
        Self::Fields(IndexMap::new(), Presence::Kept)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ListChange {
    /// The sets of fields that tell the items apart.
    pub(crate) keys: Vec<Vec<String>>,
    pub(crate) before: Vec<Value>,
    pub(crate) after: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Item {
    pub(crate) value: Value,
    /// Its place in `before`, unless it is new.
    pub(crate) from: Option<usize>,
    /// `None` if the write leaves the item alone.
    pub(crate) change: Option<Change>,
}

pub(super) fn field<'a>(value: Option<&'a Value>, key: &str) -> Option<&'a Value> {
    value?.get(key)
}

pub(super) fn items(value: Option<&Value>) -> &[Value] {
    value.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}
