//! Follows a path through a JSON value.
//!
//! A path here is anything that yields steps: `&path.0`, [`steps`](super::step::steps) of a text,
//! or a constant slice of keys in which `*` is every element of a list.

use std::convert::Infallible;

use serde_json::Value;

use super::step::Step;

/// A wildcard met a value that it cannot look into.
pub(crate) struct Mismatch<'a> {
    /// Whether the wildcard needed a list, rather than a map.
    pub(crate) needs_list: bool,
    pub(crate) found: &'a Value,
}

/// The value at a path without wildcards.
pub(crate) fn get<'v, 'p>(
    value: &'v Value,
    path: impl IntoIterator<Item: Into<Step<&'p str>>>,
) -> Option<&'v Value> {
    path.into_iter()
        .try_fold(value, |parent, step| match step.into() {
            Step::Key(key) | Step::Item(key) => parent.get(key),
            Step::Index(index) => parent.get(index),
            Step::AnyItem | Step::AnyValue => None,
        })
}

/// Calls `act` with each value at `path`. Whatever is absent or of another type is passed over.
pub(crate) fn visit<'p>(
    value: &mut Value,
    path: impl IntoIterator<Item: Into<Step<&'p str>>, IntoIter: Clone>,
    act: &mut dyn FnMut(&mut Value),
) {
    let Ok(()) = try_visit::<Infallible>(value, path, &mut |found| {
        if let Ok(value) = found {
            act(value);
        }
        Ok(())
    });
}

/// Like [`visit`], but `act` also hears of each [`Mismatch`], and its first error ends the walk.
pub(crate) fn try_visit<'p, E>(
    value: &mut Value,
    path: impl IntoIterator<Item: Into<Step<&'p str>>, IntoIter: Clone>,
    act: &mut Act<'_, E>,
) -> Result<(), E> {
    descend(value, path.into_iter().map(Into::into), act)
}

type Act<'a, E> = dyn FnMut(Result<&mut Value, Mismatch<'_>>) -> Result<(), E> + 'a;

fn descend<'p, E>(
    value: &mut Value,
    mut path: impl Iterator<Item = Step<&'p str>> + Clone,
    act: &mut Act<'_, E>,
) -> Result<(), E> {
    let Some(step) = path.next() else {
        return act(Ok(value));
    };
    let mut below = |child: &mut Value| descend(child, path.clone(), act);
    match (step, value) {
        (Step::Key(key) | Step::Item(key), value) => value.get_mut(key).map_or(Ok(()), below),
        (Step::Index(index), value) => value.get_mut(index).map_or(Ok(()), below),
        (Step::AnyItem, Value::Array(items)) => items.iter_mut().try_for_each(&mut below),
        (Step::AnyValue, Value::Object(map)) => map.values_mut().try_for_each(&mut below),
        (_, Value::Null) => Ok(()),
        (step, found) => act(Err(Mismatch {
            needs_list: step == Step::AnyItem,
            found,
        })),
    }
}

/// Removes each field at `path`, and says whether there was one. The elements of a list stay.
pub(crate) fn remove<'p>(
    value: &mut Value,
    path: impl IntoIterator<Item: Into<Step<&'p str>>>,
) -> bool {
    let mut parents: Vec<Step<&str>> = path.into_iter().map(Into::into).collect();
    let Some(Step::Key(key) | Step::Item(key)) = parents.pop() else {
        return false;
    };
    let mut removed = false;
    visit(value, parents, &mut |parent| {
        if let Value::Object(parent) = parent {
            removed |= parent.shift_remove(key).is_some();
        }
    });
    removed
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::step::{FieldPath, steps};
    use super::*;

    #[test]
    fn every_form_of_a_path_finds_the_same_values() {
        let object = json!({"a": [{"b": 1}, {"c": 2}, 3, {"b": 4}], "d": {"x.y": 5}});
        let want = json!({"a": [{}, {"c": 2}, 3, {}], "d": {"x.y": 5}});
        let (mut by_keys, mut by_text, mut by_steps) =
            (object.clone(), object.clone(), object.clone());
        assert!(remove(&mut by_keys, &["a", "*", "b"]));
        assert!(remove(&mut by_text, steps("a[].b")));
        assert!(remove(&mut by_steps, &FieldPath::parse("a[].b").0));
        assert_eq!([&by_keys, &by_text, &by_steps], [&want; 3]);
        assert!(!remove(&mut by_keys, steps("d[].b")));
        assert_eq!(get(&object, steps("d[x.y]")), Some(&json!(5)));
        assert_eq!(get(&object, steps("a[3].b")), Some(&json!(4)));
    }
}
