//! Names what a round trip through another version does not bring back.

use serde_json::Value;

use super::edit;
use crate::schema::{FieldPath, Step, path};

/// The outermost paths at which `returned` lacks or changes a value of `original`.
///
/// Additions are no loss, nor is another order, or a missing empty value, which says nothing.
pub(crate) fn lost_paths(original: &Value, returned: &Value) -> Vec<FieldPath> {
    let mut lost = Vec::new();
    compare(original, Some(returned), &mut Vec::new(), &mut lost);
    lost
}

/// A copy of `object` that lacks `field`. An item of a list stays.
///
/// If it converts as `object` does, the field is lost; otherwise it lives on in another form.
pub(crate) fn without_field(object: &Value, field: &FieldPath) -> Value {
    let mut copy = object.clone();
    path::remove(&mut copy, &field.0);
    copy
}

fn compare(
    original: &Value,
    returned: Option<&Value>,
    path: &mut Vec<Step>,
    lost: &mut Vec<FieldPath>,
) {
    let mut descend = |step, original, returned| {
        path.push(step);
        compare(original, returned, path, lost);
        path.pop();
    };
    match (original, returned) {
        (Value::Object(original), Some(Value::Object(returned))) => {
            for (key, value) in original {
                descend(Step::to_key(key), value, returned.get(key));
            }
        }
        (Value::Array(original), Some(Value::Array(returned)))
            if is_reordered(original, returned) => {}
        (Value::Array(original), Some(Value::Array(returned)))
            if original.len() == returned.len() =>
        {
            for (index, value) in original.iter().enumerate() {
                descend(Step::Index(index), value, returned.get(index));
            }
        }
        _ if returned == Some(original) => {}
        _ if edit::is_unset(Some(original)) && edit::is_unset(returned) => {}
        _ => lost.push(FieldPath(path.clone())),
    }
}

/// An autoscaler's metrics come back from v1 with the CPU target last.
fn is_reordered(original: &[Value], returned: &[Value]) -> bool {
    let sorted = |items: &[Value]| {
        let text = |item: &Value| {
            let mut item = item.clone();
            item.sort_all_objects();
            item.to_string()
        };
        let mut texts: Vec<_> = items.iter().map(text).collect();
        texts.sort();
        texts
    };
    sorted(original) == sorted(returned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn missing_and_changed_values_are_lost() {
        let original =
            json!({"a": {"b": 1, "c": 2}, "d": [{"e": 1}], "f": [1, 2], "g": {}, "x.y": 1});
        let returned = json!({"a": {"b": 1, "new": 3}, "d": [{"e": 2}], "f": [1]});
        let lost: Vec<_> = lost_paths(&original, &returned)
            .iter()
            .map(ToString::to_string)
            .collect();
        assert_eq!(lost, ["a.c", "d[0].e", "f", "[x.y]"]);
    }
}
