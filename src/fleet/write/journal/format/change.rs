//! A change as it is stored, in version 1.

use indexmap::IndexMap;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::fleet::change::{Change, Item, ListChange, Presence};

/// A value whose nesting is counted from its own top. A change takes up to five levels for each
/// level of its object, so the parser's limit of 128 would refuse records of valid objects.
#[derive(Serialize)]
pub(super) struct Nested<T>(pub(super) T);

pub(super) type Json = Nested<Value>;

impl<'de, T: DeserializeOwned> Deserialize<'de> for Nested<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&RawValue>::deserialize(deserializer)?.get();
        serde_json::from_str(text)
            .map(Self)
            .map_err(D::Error::custom)
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self(value)
    }
}

impl From<Json> for Value {
    fn from(stored: Json) -> Self {
        stored.0
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum ChangeV1 {
    Value {
        #[serde(
            default,
            deserialize_with = "present",
            skip_serializing_if = "Option::is_none"
        )]
        was: Option<Json>,
        #[serde(
            default,
            deserialize_with = "present",
            skip_serializing_if = "Option::is_none"
        )]
        now: Option<Json>,
    },
    Fields(IndexMap<String, Nested<ChangeV1>>, PresenceV1),
    Items(ListV1, PresenceV1),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum PresenceV1 {
    Added,
    Kept,
    Removed,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ListV1 {
    keys: Vec<Vec<String>>,
    before: Vec<Json>,
    after: Vec<ItemV1>,
}

#[derive(Serialize, Deserialize)]
struct ItemV1 {
    value: Json,
    from: Option<usize>,
    change: Option<Nested<ChangeV1>>,
}

/// A field that is `null` is not an absent one.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(deserializer).map(Some)
}

impl From<Change> for ChangeV1 {
    fn from(change: Change) -> Self {
        let stored = |presence| match presence {
            Presence::Added => PresenceV1::Added,
            Presence::Kept => PresenceV1::Kept,
            Presence::Removed => PresenceV1::Removed,
        };
        let item = |item: Item| ItemV1 {
            value: Nested(item.value),
            from: item.from,
            change: item.change.map(|change| Nested(change.into())),
        };
        match change {
            Change::Value { was, now } => Self::Value {
                was: was.map(Nested),
                now: now.map(Nested),
            },
            Change::Fields(fields, presence) => {
                let fields = fields
                    .into_iter()
                    .map(|(key, change)| (key, Nested(change.into())));
                Self::Fields(fields.collect(), stored(presence))
            }
            Change::Items(list, presence) => {
                let list = ListV1 {
                    keys: list.keys,
                    before: list.before.into_iter().map(Nested).collect(),
                    after: list.after.into_iter().map(item).collect(),
                };
                Self::Items(list, stored(presence))
            }
        }
    }
}

impl From<ChangeV1> for Change {
    fn from(stored: ChangeV1) -> Self {
        let live = |presence| match presence {
            PresenceV1::Added => Presence::Added,
            PresenceV1::Kept => Presence::Kept,
            PresenceV1::Removed => Presence::Removed,
        };
        let item = |item: ItemV1| Item {
            value: item.value.0,
            from: item.from,
            change: item.change.map(|change| change.0.into()),
        };
        match stored {
            ChangeV1::Value { was, now } => Self::Value {
                was: was.map(Value::from),
                now: now.map(Value::from),
            },
            ChangeV1::Fields(fields, presence) => {
                let fields = fields
                    .into_iter()
                    .map(|(key, change)| (key, change.0.into()));
                Self::Fields(fields.collect(), live(presence))
            }
            ChangeV1::Items(list, presence) => {
                let list = ListChange {
                    keys: list.keys,
                    before: list.before.into_iter().map(Value::from).collect(),
                    after: list.after.into_iter().map(item).collect(),
                };
                Self::Items(Box::new(list), live(presence))
            }
        }
    }
}
