//! Checks the types of values that the member never sees, and so cannot check.
//!
//! One retained value of the wrong type would fail every typed client's list.

use serde_json::Value;

use crate::schema::{Form, Shape, Step};

/// What the first wrong value should have been. `path` then leads to it.
pub(crate) fn mistyped(shape: &Shape, value: &Value, path: &mut Vec<Step>) -> Option<&'static str> {
    let mut below = |step: Step, shape: Option<Shape>, value| {
        path.push(step);
        let found = shape.and_then(|shape| mistyped(&shape, value, path));
        path.truncate(path.len() - usize::from(found.is_none()));
        found
    };
    let (fits, wanted) = match (shape.form(), value) {
        (Form::Any, _) | (_, Value::Null) => return None,
        (Form::Object | Form::Map, Value::Object(map)) => {
            return map
                .iter()
                .find_map(|(key, value)| below(Step::Key(key.clone()), shape.child(key), value));
        }
        (Form::List, Value::Array(list)) => {
            let mut elements = list.iter().enumerate();
            return elements
                .find_map(|(index, value)| below(Step::Index(index), shape.element(), value));
        }
        (Form::Object | Form::Map, _) => (false, "a map"),
        (Form::List, _) => (false, "a list"),
        (Form::Scalar(scalar), _) => (scalar.accepts(value), scalar.expectation()),
    };
    (!fits).then_some(wanted)
}
