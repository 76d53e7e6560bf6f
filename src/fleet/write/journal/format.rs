//! A journal record as it is stored, in version 1, 2 or 3.
//!
//! These types are frozen: a release must open what every earlier one has stored. They mirror the
//! live types, so that renaming a field of those cannot change the format. Add only optional fields.

mod change;

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::record::{JournalRecord, MemberRecord};
use crate::api::{Caller, Query, User};
use crate::fleet::binding::last_applied::Applied;
use crate::fleet::binding::variant::Variant;
use crate::fleet::write::operation::{Action, Operation, Referent};
use crate::journal::TargetV1;
use change::{ChangeV1, Json, Nested};

/// A record with overrides or shares has version 2, so that an earlier release, which would replay
/// it without them, holds it. A record of a rollout has version 3.
const FORMATS: [u32; 3] = [1, 2, 3];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RecordV1 {
    format: u32,
    caller: CallerV1,
    user_agent: Option<String>,
    #[serde(rename = "deed")]
    operation: OperationV1,
    effect: ChangeV1,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    undo: Option<ChangeV1>,
    #[serde(rename = "parts")]
    members: IndexMap<String, MemberV1>,
}

#[derive(Serialize, Deserialize)]
struct CallerV1 {
    user: Option<UserV1>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct UserV1 {
    name: String,
    uid: Option<String>,
    groups: Vec<String>,
    extra: BTreeMap<String, Vec<String>>,
    homes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OperationV1 {
    target: TargetV1,
    kind: String,
    uid: Option<String>,
    /// An encoded query.
    options: String,
    action: ActionV1,
    seed: Option<Json>,
    generation: Option<i64>,
    referents: Vec<ReferentV1>,
    ends_client_side_apply: bool,
    applied: Option<AppliedV1>,
    mark: Option<String>,
    #[serde(default)]
    managed_fields: Vec<Json>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum ActionV1 {
    Create,
    Replace(ChangeV1),
    Patch(ChangeV1),
    Apply(Json),
    Delete(Json),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReferentV1 {
    api_version: String,
    kind: String,
    namespace: Option<String>,
    name: String,
    uid: String,
    is_owner: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct AppliedV1 {
    manifest: Json,
    object: Json,
    is_autoscaled: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct MemberV1 {
    address: Option<String>,
    cluster: Option<String>,
    uid: Option<String>,
    generation: Option<i64>,
    adds: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    was_bound: bool,
    is_expected: bool,
    effect: Option<ChangeV1>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    variant: Option<Variant>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    undo: Option<ChangeV1>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    created: Option<ChangeV1>,
}

/// Converts a struct to its stored twin and back, field by field. A field is moved as it is, unless
/// it is given the functions that store and load it.
macro_rules! mirror {
    ($live:ident <-> $stored:ident { $($field:ident $(: $store:expr, $load:expr)?;)* }) => {
        impl From<$live> for $stored {
            fn from(live: $live) -> Self {
                Self { $($field: mirror!(@apply live.$field $(, $store)?)),* }
            }
        }
        impl From<$stored> for $live {
            fn from(stored: $stored) -> Self {
                Self { $($field: mirror!(@apply stored.$field $(, $load)?)),* }
            }
        }
    };
    (@apply $value:expr) => { $value };
    (@apply $value:expr, $convert:expr) => { $convert($value) };
}

mirror!(User <-> UserV1 { name; uid; groups; extra; homes; });
mirror!(Referent <-> ReferentV1 { api_version; kind; namespace; name; uid; is_owner; });
mirror!(Applied <-> AppliedV1 { manifest: Nested, Into::into; object: Nested, Into::into; is_autoscaled; });
mirror!(MemberRecord <-> MemberV1 {
    address; cluster; uid; generation; adds; was_bound; is_expected; variant;
    effect: optional, optional;
    undo: optional, optional;
    created: optional, optional;
});
mirror!(Operation <-> OperationV1 {
    kind; uid; generation; ends_client_side_apply; mark;
    target: Into::into, Into::into;
    options: |query: Query| query.to_string(), |text: String| Query::parse(text.trim_start_matches('?'));
    action: Into::into, Into::into;
    seed: optional, optional;
    referents: each, each;
    applied: optional, optional;
    managed_fields: each, each;
});

fn optional<A: Into<B>, B>(value: Option<A>) -> Option<B> {
    value.map(Into::into)
}

fn each<A: Into<B>, B>(values: Vec<A>) -> Vec<B> {
    values.into_iter().map(Into::into).collect()
}

impl From<Action> for ActionV1 {
    fn from(action: Action) -> Self {
        match action {
            Action::Create => Self::Create,
            Action::Replace(change) => Self::Replace(change.into()),
            Action::Patch(change) => Self::Patch(change.into()),
            Action::Apply(applied) => Self::Apply(applied.into()),
            Action::Delete(options) => Self::Delete(options.into()),
        }
    }
}

impl From<ActionV1> for Action {
    fn from(stored: ActionV1) -> Self {
        match stored {
            ActionV1::Create => Self::Create,
            ActionV1::Replace(change) => Self::Replace(change.into()),
            ActionV1::Patch(change) => Self::Patch(change.into()),
            ActionV1::Apply(applied) => Self::Apply(applied.into()),
            ActionV1::Delete(options) => Self::Delete(options.into()),
        }
    }
}

pub(crate) fn encode(record: JournalRecord, is_of_rollout: bool) -> Vec<u8> {
    let mut variants = record
        .members
        .values()
        .filter_map(|member| member.variant.as_ref());
    let format = match is_of_rollout {
        true => FORMATS[2],
        false => FORMATS[usize::from(!variants.all(Variant::is_plain))],
    };
    let members = record.members.into_iter();
    let stored = RecordV1 {
        format,
        caller: CallerV1 {
            user: optional(record.caller.user.clone()),
        },
        user_agent: record.user_agent,
        operation: record.operation.into(),
        effect: record.effect.into(),
        undo: optional(record.undo),
        members: members
            .map(|(name, member)| (name, member.into()))
            .collect(),
    };
    serde_json::to_vec(&stored).unwrap_or_default()
}

/// `None` for a later release's format.
pub(crate) fn decode(bytes: &[u8]) -> Option<JournalRecord> {
    let stored: RecordV1 = serde_json::from_slice(bytes).ok()?;
    let members = stored.members.into_iter();
    FORMATS.contains(&stored.format).then(|| JournalRecord {
        caller: Arc::new(
            optional(stored.caller.user)
                .map(Caller::of)
                .unwrap_or_default(),
        ),
        user_agent: stored.user_agent,
        operation: stored.operation.into(),
        effect: stored.effect.into(),
        undo: optional(stored.undo),
        members: members
            .map(|(name, member)| (name, member.into()))
            .collect(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::Target;
    use crate::fleet::change::{Change, PatchedFields, TypeInfo};

    #[test]
    fn a_change_as_deep_as_any_object_opens_again() {
        let nest = |leaf: Value, in_lists: bool| {
            let levels = if in_lists { 63 } else { 126 };
            (0..levels).fold(leaf, |inner, _| match in_lists {
                true => json!({"k": [inner], "name": "n"}),
                false => json!({"k": inner}),
            })
        };
        for in_lists in [false, true] {
            let (before, after) = (nest(json!(1), in_lists), nest(Value::Null, in_lists));
            let change = Change::between(
                &before,
                &after,
                &TypeInfo::default(),
                &PatchedFields::default(),
            );
            let mut operation =
                Operation::new(Target::default(), "Deep", Action::Patch(change.clone()));
            operation.seed = Some(after.clone());
            let record = JournalRecord {
                caller: Arc::default(),
                user_agent: None,
                operation,
                effect: change.clone(),
                undo: None,
                members: IndexMap::new(),
            };
            let opened = decode(&encode(record, false)).unwrap();
            assert_eq!(opened.operation.change(), Some(&change));
            assert_eq!(opened.effect.made_to(&before), after);
            assert_eq!(opened.operation.seed, Some(after));
        }
    }
}
