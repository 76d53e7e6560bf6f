//! The set of fields that one manager owns, as `fieldsV1` spells it.
//!
//! The set is edited as the tree that it comes in, since a conversion changes few of its places.
//! Together with [`Difference`], that converts a list of custom resources a third faster than sets of
//! all paths do. An owned place is an empty map, or has the child `.` if it also has owned children.

use serde_json::{Map, Value};

use super::places::{Difference, Path};
use crate::api::object;

const KEY: &str = "fieldsV1";
const ITSELF: &str = ".";

#[derive(Debug, Default)]
pub(super) struct FieldSet {
    tree: Value,
    is_changed: bool,
}

impl FieldSet {
    /// Takes the set out of an entry of `managedFields`, until [`Self::put_back`].
    pub(super) fn take(entry: &mut Value) -> Self {
        Self {
            tree: entry.get_mut(KEY).map(Value::take).unwrap_or_default(),
            is_changed: false,
        }
    }

    pub(super) fn put_back(mut self, entry: &mut Value) {
        if self.is_changed {
            self.tree.sort_all_objects();
        }
        if !self.tree.is_null() {
            object::set(entry, &[KEY], self.tree);
        }
    }

    pub(super) fn tree(&self) -> &Value {
        &self.tree
    }

    pub(super) fn contains(&self, path: &[String]) -> bool {
        self.place(path).is_some_and(is_owned)
    }

    fn place(&self, path: &[String]) -> Option<&Value> {
        path.iter()
            .try_fold(&self.tree, |place, step| place.get(step))
    }

    pub(super) fn insert(&mut self, path: &[String]) {
        if self.contains(path) {
            return;
        }
        // The root is never owned, and a new place only if the path ends there.
        let (mut place, mut is_new) = (&mut self.tree, true);
        for step in path {
            if is_leaf(place) {
                let itself = (!is_new).then(|| (ITSELF.to_owned(), empty()));
                *place = Map::from_iter(itself).into();
            }
            place = &mut place[step];
            is_new = place.is_null();
        }
        match is_leaf(place) {
            true => *place = empty(),
            false => place[ITSELF] = empty(),
        }
        self.is_changed = true;
    }

    /// Removes a place and everything below it.
    pub(super) fn remove(&mut self, path: &[String]) {
        self.is_changed |= remove(&mut self.tree, path);
    }

    /// Removes one entry of a map, and the map with its last one.
    pub(super) fn remove_from_map(&mut self, path: &[String]) {
        if let Some((_, map)) = path.split_last().filter(|_| self.contains(path)) {
            self.remove(path);
            if self.place(map).is_some_and(is_leaf) {
                self.remove(map);
            }
        }
    }

    /// Gives each owned place the path that `renamed` has for it.
    pub(super) fn rename(&mut self, renamed: impl Fn(&Path) -> Path) {
        let paths = owned_paths(&self.tree, |_| true);
        let new = Vec::from_iter(paths.iter().map(renamed));
        if new != paths {
            self.tree = empty();
            new.iter().for_each(|path| self.insert(path));
        }
    }

    /// Follows the fields from one form of an object to another. An updater also owns the maps that
    /// it creates, and an applier does not.
    pub(super) fn shift(&mut self, difference: &Difference, is_applier: bool) {
        difference.lost.iter().for_each(|path| self.remove(path));
        for (path, is_leaf) in &difference.gained {
            if *is_leaf || !is_applier || path.last().is_some_and(|step| step.starts_with("k:")) {
                self.insert(path);
            }
        }
    }
}

/// The places that the tree of a set owns, and for which `is_wanted` holds.
pub(super) fn owned_paths(tree: &Value, is_wanted: impl Fn(&[&str]) -> bool) -> Vec<Path> {
    let mut found = Vec::new();
    visit(tree, &mut Vec::new(), &mut |path| {
        if is_wanted(path) {
            found.push(path.iter().map(|step| (*step).to_owned()).collect());
        }
    });
    found
}

fn empty() -> Value {
    Map::new().into()
}

fn is_leaf(place: &Value) -> bool {
    place.as_object().is_none_or(Map::is_empty)
}

fn is_owned(place: &Value) -> bool {
    is_leaf(place) || place.get(ITSELF).is_some()
}

/// Calls `found` with each owned place below `place`.
fn visit<'a>(place: &'a Value, path: &mut Vec<&'a str>, found: &mut dyn FnMut(&[&str])) {
    let children = place.as_object().into_iter().flatten();
    for (step, child) in children.filter(|(step, _)| *step != ITSELF) {
        path.push(step);
        if is_owned(child) {
            found(path);
        }
        visit(child, path, found);
        path.pop();
    }
}

/// Says whether the place was there. Parents that only led to it go too.
fn remove(place: &mut Value, path: &[String]) -> bool {
    let (Value::Object(children), [step, rest @ ..]) = (place, path) else {
        return false;
    };
    let Some(child) = children.get_mut(step) else {
        return false;
    };
    if !rest.is_empty() && !remove(child, rest) {
        return false;
    }
    match child.as_object().map_or(0, Map::len) {
        length if rest.is_empty() || length == 0 => drop(children.swap_remove(step)),
        1 if child.get(ITSELF).is_some() => *child = empty(),
        _ => {}
    }
    true
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::json;

    use super::*;

    #[test]
    fn edits_of_the_tree_agree_with_a_set_of_paths() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut entry, mut model) = (json!({}), BTreeSet::<Path>::new());
            for _ in 0..20 {
                let steps = 0..random.usize(1..=3);
                let path = Vec::from_iter(steps.map(|_| format!("f:{}", random.u8(..3))));
                let mut set = FieldSet::take(&mut entry);
                assert_eq!(set.contains(&path), model.contains(&path));
                if random.u8(..3) == 0 {
                    set.remove(&path);
                    model.retain(|it| !it.starts_with(&path));
                } else {
                    set.insert(&path);
                    model.insert(path);
                }
                set.put_back(&mut entry);
                let paths = owned_paths(&entry[KEY], |_| true);
                assert_eq!(paths, Vec::from_iter(model.clone()), "{entry}");
                assert!(!entry.to_string().contains(r#"{".":{}}"#), "{entry}");
            }
        }
    }

    #[test]
    fn a_map_goes_with_its_last_entry_and_a_misshapen_set_is_edited_too() {
        let labels =
            json!({"f:metadata": {"f:labels": {".": {}, "f:a": {}, "f:b": 7}}, "f:spec": []});
        let mut entry = json!({"fieldsV1": labels, "manager": "kubectl"});
        let mut set = FieldSet::take(&mut entry);
        for label in ["f:a", "f:absent", "f:b"] {
            assert!(set.contains(&["f:metadata", "f:labels"].map(String::from)));
            set.remove_from_map(&["f:metadata", "f:labels", label].map(String::from));
        }
        set.insert(&["f:spec", "f:size"].map(String::from));
        set.put_back(&mut entry);
        let wanted = r#"{"fieldsV1":{"f:spec":{".":{},"f:size":{}}},"manager":"kubectl"}"#;
        assert_eq!(entry.to_string(), wanted);
    }
}
