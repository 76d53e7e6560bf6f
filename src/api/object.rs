//! The parts that every object has, read and written without panicking on a wrong shape.

use bytes::Bytes;
use serde_json::{Map, Value};

use super::{ApiError, compute};

/// The annotation in which `kubectl apply` records the manifest that it has applied.
pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Parses one object of a member's reply.
pub(crate) fn parse(bytes: &[u8]) -> Result<Value, ApiError> {
    match compute::run(bytes.len(), || serde_json::from_slice(bytes)) {
        Ok(object @ Value::Object(_)) => Ok(object),
        Ok(_) => Err(ApiError::broken_reply("it is not a JSON object")),
        Err(error) => Err(ApiError::broken_reply(format!("it is not JSON: {error}"))),
    }
}

pub(crate) fn to_bytes(value: &Value) -> Bytes {
    // A `Value` has only string keys, so this cannot fail.
    serde_json::to_vec(value).unwrap_or_default().into()
}

/// A string field of `metadata`, such as `uid`; empty counts as absent.
pub(crate) fn meta<'a>(object: &'a Value, field: &str) -> Option<&'a str> {
    object["metadata"][field]
        .as_str()
        .filter(|text| !text.is_empty())
}

pub(crate) fn name(object: &Value) -> &str {
    meta(object, "name").unwrap_or_default()
}

/// Whether the object has been deleted, and waits only for its finalizers or its grace period.
pub(crate) fn is_terminating(object: &Value) -> bool {
    meta(object, "deletionTimestamp").is_some()
}

pub(crate) fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

pub(crate) fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str()
}

/// Sets a nested field, making maps on the way. It does nothing where a parent is neither a map
/// nor absent: such an object is left for the member to refuse.
pub(crate) fn set(object: &mut Value, path: &[&str], value: impl Into<Value>) {
    let mut place = object;
    for key in path {
        if place.is_null() {
            *place = Map::new().into();
        }
        let Some(map) = place.as_object_mut() else {
            return;
        };
        place = map.entry(*key).or_insert(Value::Null);
    }
    *place = value.into();
}

pub(crate) fn get_mut<'a>(object: &'a mut Value, path: &[&str]) -> Option<&'a mut Value> {
    path.iter()
        .try_fold(object, |place, key| place.get_mut(key))
}

/// Removes a nested field, keeping the order of the others.
pub(crate) fn take(object: &mut Value, path: &[&str]) -> Option<Value> {
    let (last, parents) = path.split_last()?;
    get_mut(object, parents)?
        .as_object_mut()?
        .shift_remove(*last)
}

pub(crate) fn set_annotation(object: &mut Value, key: &str, value: impl Into<String>) {
    set(object, &["metadata", "annotations", key], value.into());
}

/// Removes an annotation, and the map with its last one, as the API server would show it.
pub(crate) fn take_annotation(object: &mut Value, key: &str) -> Option<Value> {
    let taken = take(object, &["metadata", "annotations", key])?;
    if object["metadata"]["annotations"]
        .as_object()
        .is_some_and(Map::is_empty)
    {
        take(object, &["metadata", "annotations"]);
    }
    Some(taken)
}

/// Group and version; the core group is empty.
pub(crate) fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// Sorts version names as Kubernetes does, with the preferred one greatest: `v2`, `v1`, `v2beta1`,
/// `v1alpha2`, and then any other name in the order of the alphabet.
pub(crate) fn version_priority(name: &str) -> impl Ord + use<> {
    let number = |digits: &str| {
        digits
            .parse::<u32>()
            .ok()
            .filter(|_| !digits.starts_with('+'))
    };
    let known = name.strip_prefix('v').and_then(|rest| {
        match (rest.split_once("beta"), rest.split_once("alpha")) {
            (Some((major, minor)), _) => Some((2, number(major)?, number(minor)?)),
            (_, Some((major, minor))) => Some((1, number(major)?, number(minor)?)),
            _ => Some((3, number(rest)?, 0)),
        }
    });
    (known, std::cmp::Reverse(name.to_owned()))
}

pub(crate) fn join_api_version(group: &str, version: &str) -> String {
    match group {
        "" => version.to_owned(),
        _ => format!("{group}/{version}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_as_in_a_servers_discovery() {
        let names = [
            "v10",
            "v2",
            "v1",
            "v11beta2",
            "v3beta10",
            "v3beta1",
            "v12alpha1",
            "foo1",
            "v1beta",
        ];
        assert!(names.is_sorted_by(|one, other| version_priority(one) > version_priority(other)));
    }
}
