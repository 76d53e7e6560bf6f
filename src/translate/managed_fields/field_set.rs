//! The set of fields that one manager owns, as `fieldsV1` spells it.
//!
//! A step is `f:NAME` for a field, `k:{…}` for a list element with those keys, and `v:VALUE` for an
//! element of a set. A place that is owned itself and also has owned children has the child `.`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use crate::schema::{ListType, Shape};

pub(super) type Path = Vec<String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct FieldSet(pub(super) BTreeSet<Path>);

impl FieldSet {
    pub(super) fn of(entry: &Value) -> Self {
        fn read(tree: &Value, path: &mut Path, set: &mut BTreeSet<Path>) {
            let children = tree.as_object().into_iter().flatten();
            for (step, child) in children {
                if step == "." {
                    set.insert(path.clone());
                    continue;
                }
                path.push(step.clone());
                if child.as_object().is_none_or(Map::is_empty) {
                    set.insert(path.clone());
                }
                read(child, path, set);
                path.pop();
            }
        }
        let mut set = BTreeSet::new();
        read(&entry["fieldsV1"], &mut Vec::new(), &mut set);
        Self(set)
    }

    pub(super) fn to_tree(&self) -> Value {
        let mut tree = Value::Object(Map::new());
        for path in &self.0 {
            let place = path.iter().fold(&mut tree, |place, step| &mut place[step]);
            *place = Map::new().into();
            if self.has_below(path) {
                place["."] = Map::new().into();
            }
        }
        tree
    }

    pub(super) fn has_below(&self, path: &Path) -> bool {
        let mut later = self
            .0
            .range::<Path, _>(path..)
            .filter(|other| *other != path);
        later.next().is_some_and(|next| next.starts_with(path))
    }

    /// Follows the fields from one form of an object to another. An updater also owns the maps that
    /// it creates, and an applier does not.
    pub(super) fn shift(&mut self, from: &Places<'_>, to: &Places<'_>, is_applier: bool) {
        let is_lost = |path: &[String]| from.0.contains_key(path) && !to.0.contains_key(path);
        self.0
            .retain(|path| !(1..=path.len()).any(|end| is_lost(&path[..end])));
        let gained = to.gained_over(from).filter(|(path, is_leaf)| {
            *is_leaf || !is_applier || path.last().is_some_and(|step| step.starts_with("k:"))
        });
        self.0.extend(gained.map(|(path, _)| path.clone()));
    }
}

/// Every place of an object that can be owned, with the value of each that is owned as a whole.
#[derive(Debug, Default)]
pub(super) struct Places<'a>(BTreeMap<Path, Option<&'a Value>>);

impl<'a> Places<'a> {
    pub(super) fn of(object: &'a Value, shape: Option<&Shape>) -> Self {
        let mut places = Self::default();
        places.add(object, shape, &mut Vec::new());
        places.0.remove(&["f:apiVersion".to_owned()][..]);
        places
    }

    /// The places that `other` lacks or has another value at, each with whether it is a leaf.
    pub(super) fn gained_over(&self, other: &Places<'_>) -> impl Iterator<Item = (&Path, bool)> {
        let gained = self
            .0
            .iter()
            .filter(|(path, value)| match other.0.get(*path) {
                Some(theirs) => value.is_some() && theirs != *value,
                None => true,
            });
        gained.map(|(path, value)| (path, value.is_some()))
    }

    fn add(&mut self, value: &'a Value, shape: Option<&Shape>, path: &mut Path) {
        for (step, child, shape) in children(value, shape).unwrap_or_default() {
            path.push(step);
            let size = self.0.len();
            self.add(child, shape.as_ref(), path);
            let is_leaf = self.0.len() == size;
            self.0.insert(path.clone(), is_leaf.then_some(child));
            path.pop();
        }
    }
}

/// The part of `value` that the tree of a field set owns, with the keys of its list elements.
pub(super) fn owned_part(tree: &Value, value: &Value, shape: Option<&Shape>) -> Value {
    let Some(children) = children(value, shape) else {
        return value.clone();
    };
    let owned = children.into_iter().filter_map(|(step, child, shape)| {
        let mut part = owned_part(tree.get(&step)?, child, shape.as_ref());
        let keys = step
            .strip_prefix("k:")
            .and_then(|keys| serde_json::from_str(keys).ok());
        if let (Some(Value::Object(keys)), Value::Object(part)) = (keys, &mut part) {
            part.extend(keys);
        }
        Some((step, part))
    });
    match value {
        Value::Array(_) => owned.map(|(_, part)| part).collect(),
        _ => owned
            .map(|(step, part)| (step[2..].to_owned(), part))
            .collect(),
    }
}

/// The step by which a field set names an element of a list with these `keys`.
pub(crate) fn element_step(element: &Value, keys: &[String]) -> String {
    let keys = keys.iter().filter_map(|key| Some((key, element.get(key)?)));
    let keys: BTreeMap<_, _> = keys.collect();
    format!("k:{}", serde_json::to_string(&keys).unwrap_or_default())
}

/// The parts of `value` that can be owned apart, each with its step. `None` if it is atomic.
fn children<'a>(
    value: &'a Value,
    shape: Option<&Shape>,
) -> Option<Vec<(String, &'a Value, Option<Shape>)>> {
    Some(match (value, shape.map(Shape::list_type)) {
        (Value::Object(fields), _) if !shape.is_some_and(Shape::is_atomic_map) => {
            let set = fields.iter().filter(|(_, value)| !value.is_null());
            set.map(|(key, value)| {
                (
                    format!("f:{key}"),
                    value,
                    shape.and_then(|it| it.child(key)),
                )
            })
            .collect()
        }
        (Value::Array(elements), Some(ListType::Map(keys))) => (elements.iter())
            .map(|it| (element_step(it, keys), it, shape.and_then(Shape::element)))
            .collect(),
        (Value::Array(elements), Some(ListType::Set)) => (elements.iter())
            .map(|element| (format!("v:{element}"), element, None))
            .collect(),
        _ => return None,
    })
}
