//! Finds an object's conditions. Pure.
//!
//! Most are in `status.conditions`. Others lie deeper, as a route's do in
//! `status.parents[].conditions`.

use std::collections::HashMap;

use serde_json::Value;

const FIELD: &str = "conditions";

/// Conditions that mean ready when they are true.
pub(super) const READY: [&str; 4] = ["Ready", "Available", "Established", "Complete"];

/// Endings of the types of conditions that report trouble or unfinished work when they are true.
const NEGATIVE: [&str; 14] = [
    "Conflicted",
    "Degraded",
    "Error",
    "Failed",
    "Failure",
    "Invalid",
    "NotReady",
    "Paused",
    "Pending",
    "Progressing",
    "Reconciling",
    "Stalled",
    "Suspended",
    "Unavailable",
];

/// How many conditions of one type an object has in one place, and how many of those are unwell.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) all: usize,
    pub(super) unwell: usize,
}

/// A condition's type, and the fields that lead to it below `status`. Lists are left out of that
/// path, since their items differ from member to member.
pub(super) type Place<'a> = (&'a str, Vec<&'a str>);

pub(crate) fn is_positive(name: &str) -> bool {
    !NEGATIVE.iter().any(|ending| name.ends_with(ending))
}

pub(super) fn top_level(object: &Value) -> impl Iterator<Item = &Value> {
    object["status"][FIELD].as_array().into_iter().flatten()
}

pub(crate) fn find<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    top_level(object).find(|condition| condition["type"] == name)
}

pub(crate) fn holds(object: &Value, name: &str) -> bool {
    find(object, name).is_some_and(|condition| condition["status"] == "True")
}

/// Counts the conditions at any depth.
pub(super) fn tally(object: &Value) -> HashMap<Place<'_>, Tally> {
    let mut tallies: HashMap<_, Tally> = HashMap::new();
    for_each(object, &mut |path, condition| {
        if let Some(name) = condition["type"].as_str() {
            let tally = tallies.entry((name, path.to_vec())).or_default();
            tally.all += 1;
            tally.unwell += usize::from((condition["status"] == "True") != is_positive(name));
        }
    });
    tallies
}

/// Calls `act` on each condition at any depth, with its path.
pub(crate) fn for_each<'a>(object: &'a Value, act: &mut dyn FnMut(&[&'a str], &'a Value)) {
    fn walk<'a>(
        value: &'a Value,
        path: &mut Vec<&'a str>,
        act: &mut dyn FnMut(&[&'a str], &'a Value),
    ) {
        for item in value.as_array().into_iter().flatten() {
            walk(item, path, act);
        }
        for (key, inner) in value.as_object().into_iter().flatten() {
            if let Some(list) = inner.as_array().filter(|_| key == FIELD) {
                list.iter().for_each(|condition| act(path, condition));
            } else {
                path.push(key);
                walk(inner, path, act);
                path.pop();
            }
        }
    }
    walk(&object["status"], &mut Vec::new(), act);
}

/// Has `edit` change each condition at any depth of a status.
pub(super) fn edit_each(status: &mut Value, edit: &mut dyn FnMut(&mut Value)) {
    match status {
        Value::Array(items) => items.iter_mut().for_each(|item| edit_each(item, edit)),
        Value::Object(fields) => {
            for (key, inner) in fields {
                match inner {
                    Value::Array(list) if key == FIELD => list.iter_mut().for_each(&mut *edit),
                    inner => edit_each(inner, edit),
                }
            }
        }
        _ => {}
    }
}
