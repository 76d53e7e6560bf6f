//! An entry as it is stored, in version 1 or 2. Version 2 adds what rollouts need.
//!
//! These types are frozen: a release must open what every earlier one has stored. They mirror the
//! live types, so that renaming a field of those cannot change the format. Add only optional fields.

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::entry::{DeliveryState, Entry};
use super::staging::Staging;
use crate::api::Target;

#[derive(Serialize, Deserialize)]
struct EntryV1 {
    id: String,
    target: TargetV1,
    verb: String,
    user: Option<String>,
    recorded: Timestamp,
    #[serde(rename = "debts")]
    states: IndexMap<String, StateV1>,
    bytes: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    staging: Option<Staging>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum StateV1 {
    Sending,
    Waiting,
    Deferred,
    Staged,
    Held(String),
}

/// The stored form of a [`Target`], which an entry's record uses too.
#[derive(Serialize, Deserialize)]
pub(crate) struct TargetV1 {
    group: String,
    version: String,
    resource: String,
    namespace: Option<String>,
    name: Option<String>,
    subresource: Option<String>,
    rest: String,
}

pub(super) fn encode(entry: &Entry) -> Vec<u8> {
    let entry = entry.clone();
    let state = |state| match state {
        DeliveryState::Sending => StateV1::Sending,
        DeliveryState::Waiting => StateV1::Waiting,
        DeliveryState::Deferred => StateV1::Deferred,
        DeliveryState::Staged => StateV1::Staged,
        DeliveryState::Held(why) => StateV1::Held(why),
    };
    let states = entry.deliveries.into_iter();
    let stored = EntryV1 {
        id: entry.id,
        target: entry.target.into(),
        verb: entry.verb,
        user: entry.user,
        recorded: entry.recorded,
        states: states.map(|(member, it)| (member, state(it))).collect(),
        bytes: entry.bytes,
        staging: entry.staging,
    };
    serde_json::to_vec(&stored).unwrap_or_default()
}

pub(super) fn decode(json: &[u8]) -> Option<Entry> {
    let stored: EntryV1 = serde_json::from_slice(json).ok()?;
    let state = |state| match state {
        StateV1::Sending => DeliveryState::Sending,
        StateV1::Waiting => DeliveryState::Waiting,
        StateV1::Deferred => DeliveryState::Deferred,
        StateV1::Staged => DeliveryState::Staged,
        StateV1::Held(why) => DeliveryState::Held(why),
    };
    let states = stored.states.into_iter();
    Some(Entry {
        id: stored.id,
        target: stored.target.into(),
        verb: stored.verb,
        user: stored.user,
        recorded: stored.recorded,
        deliveries: states.map(|(member, it)| (member, state(it))).collect(),
        bytes: stored.bytes,
        staging: stored.staging,
    })
}

impl From<Target> for TargetV1 {
    fn from(target: Target) -> Self {
        Self {
            group: target.group,
            version: target.version,
            resource: target.resource,
            namespace: target.namespace,
            name: target.name,
            subresource: target.subresource,
            rest: target.rest,
        }
    }
}

impl From<TargetV1> for Target {
    fn from(stored: TargetV1) -> Self {
        Self {
            group: stored.group,
            version: stored.version,
            resource: stored.resource,
            namespace: stored.namespace,
            name: stored.name,
            subresource: stored.subresource,
            rest: stored.rest,
        }
    }
}
