//! The difference between two forms of one object, as edits at positions of the first.
//!
//! To an API server, null, `""` and `[]` are the same as no field, so they are no difference.
//! `{}` is one where it is missing, since an empty selector or union member has a meaning.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::schema::{self, Dropped, FieldPath, Shape, Step};

/// How many elements ahead a list is searched for one that is only similar.
const MAX_LOOKAHEAD: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Edit {
    Set(Value),
    Remove,
    /// Adds an element to the list at the path. `index` is its place once all are added.
    Insert {
        index: usize,
        value: Value,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Change {
    pub(crate) path: Vec<Step>,
    pub(crate) edit: Edit,
}

impl Change {
    pub(crate) fn is_under(&self, fields: &[&str]) -> bool {
        let mut steps = self.path.iter();
        fields
            .iter()
            .all(|field| matches!(steps.next(), Some(Step::Key(key)) if key == field))
    }

    pub(crate) fn is_in_list(&self) -> bool {
        self.path.iter().any(|step| matches!(step, Step::Index(_)))
    }

    pub(crate) fn is_annotation(&self) -> bool {
        matches!(&self.path[..], [.., Step::Key(outer), Step::Key(inner), _] if outer == "metadata" && inner == "annotations")
    }

    /// The positions of the list elements that the change is in, or adds. Conversions rename
    /// fields but keep the order of lists, so these are the same in every version.
    pub(crate) fn positions(&self) -> Vec<usize> {
        let inside = self.path.iter().filter_map(|step| match step {
            Step::Index(index) => Some(*index),
            _ => None,
        });
        let added = match self.edit {
            Edit::Insert { index, .. } => Some(index),
            _ => None,
        };
        inside.chain(added).collect()
    }

    fn is_insert(&self) -> bool {
        matches!(self.edit, Edit::Insert { .. })
    }

    fn parents(&self) -> impl Iterator<Item = &[Step]> {
        (0..self.path.len()).map(|length| &self.path[..length])
    }

    /// Whether it only adds or removes a zero that a server takes for no value.
    pub(crate) fn is_idle(&self, base: &Value, shape: Option<&Shape>) -> bool {
        let Some(shape) = shape.and_then(|shape| shape_at(shape, &self.path)) else {
            return false;
        };
        let says_nothing = |value: &Value| shape.means_absent(value);
        find(base, &self.path).is_none_or(says_nothing)
            && match &self.edit {
                Edit::Set(value) => says_nothing(value),
                Edit::Remove => true,
                Edit::Insert { .. } => false,
            }
    }

    fn make(&self, object: &mut Value) -> Option<()> {
        if let Edit::Insert { index, value } = &self.edit {
            let list = find_mut(object, &self.path)?.as_array_mut()?;
            list.insert(list.len().min(*index), value.clone());
            return Some(());
        }
        let (last, parents) = self.path.split_last()?;
        match (find_mut(object, parents)?, last, &self.edit) {
            (Value::Object(map), Step::Key(key), Edit::Set(value)) => {
                overlay(map.entry(key).or_insert(Value::Null), value);
            }
            (Value::Object(map), Step::Key(key), Edit::Remove) => {
                map.shift_remove(key);
                // A server shows no empty map of annotations.
                if map.is_empty() && self.is_annotation() {
                    let metadata = find_mut(object, parents.split_last()?.1)?;
                    metadata.as_object_mut()?.shift_remove("annotations");
                }
            }
            (Value::Array(list), Step::Index(index), Edit::Set(value)) => {
                overlay(list.get_mut(*index)?, value);
            }
            _ => {}
        }
        Some(())
    }
}

/// The fields that some changes decide. Insertions decide none, so they never collide.
#[derive(Default)]
pub(crate) struct Decided<'a> {
    fields: HashSet<&'a [Step]>,
    parents: HashSet<&'a [Step]>,
}

impl<'a> Decided<'a> {
    pub(crate) fn by(changes: &'a [Change]) -> Self {
        let mut decided = Self::default();
        for change in changes.iter().filter(|change| !change.is_insert()) {
            decided.fields.insert(&change.path[..]);
            decided.parents.extend(change.parents());
        }
        decided
    }

    /// Whether `change` decides one of the fields, a part of one, or a value around one.
    pub(crate) fn overlaps(&self, change: &Change) -> bool {
        let place = &change.path[..];
        !change.is_insert()
            && (self.fields.contains(place)
                || self.parents.contains(place)
                || change.parents().any(|parent| self.fields.contains(parent)))
    }
}

/// The field as the API server's messages spell it: `spec.rules[0].host`.
impl Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        FieldPath(self.path.clone()).fmt(formatter)?;
        match self.edit {
            Edit::Insert { index, .. } => write!(formatter, "[{index}]"),
            _ => Ok(()),
        }
    }
}

/// Puts back what a release would drop.
impl From<Dropped> for Change {
    fn from(dropped: Dropped) -> Self {
        Self {
            path: dropped.path.0,
            edit: Edit::Set(dropped.value),
        }
    }
}

pub(crate) fn find<'a>(object: &'a Value, path: &[Step]) -> Option<&'a Value> {
    schema::path::get(object, path)
}

pub(crate) fn shape_at(shape: &Shape, path: &[Step]) -> Option<Shape> {
    path.iter()
        .try_fold(shape.clone(), |shape, step| match step {
            Step::Key(key) => shape.child(key),
            _ => shape.element(),
        })
}

pub(crate) fn without<'a>(object: Value, paths: impl IntoIterator<Item = &'a FieldPath>) -> Value {
    let removal = |path: &FieldPath| Change {
        path: path.0.clone(),
        edit: Edit::Remove,
    };
    applied(object, &paths.into_iter().map(removal).collect::<Vec<_>>())
}

/// Groups the changes that hold only together. Where a field gives way to a sibling, half of the
/// switch would make an object that nobody wrote.
pub(crate) fn units<T>(items: Vec<T>, change: impl Fn(&T) -> &Change) -> Vec<Vec<T>> {
    fn parent(change: &Change) -> &[Step] {
        change.path.split_last().map_or(&[], |(_, parent)| parent)
    }
    let mut switches = HashMap::new();
    for removal in items
        .iter()
        .map(&change)
        .filter(|it| it.edit == Edit::Remove)
    {
        let next = switches.len();
        switches.entry(parent(removal)).or_insert(next);
    }
    let switch_of = |item| switches.get(&parent(change(item))).copied();
    let memberships: Vec<Option<usize>> = items.iter().map(switch_of).collect();
    let mut switches: Vec<Vec<T>> = (0..switches.len()).map(|_| Vec::new()).collect();
    let mut units = Vec::new();
    for (item, switch) in items.into_iter().zip(memberships) {
        match switch {
            Some(switch) => switches[switch].push(item),
            None => units.push(vec![item]),
        }
    }
    units.extend(switches);
    units
}

pub(crate) fn find_mut<'a>(object: &'a mut Value, path: &[Step]) -> Option<&'a mut Value> {
    path.iter().try_fold(object, |place, step| match step {
        Step::Key(key) => place.get_mut(key),
        Step::Index(index) => place.get_mut(index),
        _ => None,
    })
}

/// A map that was missing when the change was taken may exist by now, and keeps its other keys.
fn overlay(place: &mut Value, value: &Value) {
    match (place, value) {
        (Value::Object(held), Value::Object(added)) => {
            for (key, value) in added {
                overlay(held.entry(key).or_insert(Value::Null), value);
            }
        }
        (place, value) => *place = value.clone(),
    }
}

/// `base` with the changes made. One whose place does not exist is skipped.
pub(crate) fn applied<'a>(mut base: Value, changes: impl IntoIterator<Item = &'a Change>) -> Value {
    let mut changes: Vec<&Change> = changes.into_iter().collect();
    // An insertion shifts the positions behind and below it, so these go last and deepest first.
    changes.sort_by_key(|change| match change.edit {
        Edit::Insert { index, .. } => Some((Reverse(change.path.len()), index)),
        _ => None,
    });
    for change in changes {
        change.make(&mut base);
    }
    base
}

/// The changes that turn `base` into `wanted`.
pub(crate) fn between(base: &Value, wanted: &Value) -> Vec<Change> {
    let mut walk = Walk::default();
    walk.values(base, wanted);
    walk.found
}

#[derive(Default)]
struct Walk {
    path: Vec<Step>,
    found: Vec<Change>,
}

impl Walk {
    fn values(&mut self, base: &Value, wanted: &Value) {
        match (base, wanted) {
            (Value::Object(base), Value::Object(wanted)) => self.maps(base, wanted),
            // This is the one empty map that the member is sent in place of another choice.
            (Value::Object(_), Value::Null) if self.is_at(&["emptyDir"]) => self.note(Edit::Remove),
            _ if base == wanted || is_hollow(base) && is_unset(wanted) => {}
            (Value::Array(base), Value::Array(wanted)) if base.len() <= wanted.len() => {
                self.lists(base, wanted);
            }
            // Others add annotations too, so each is removed by itself.
            (Value::Object(base), Value::Null) if self.is_at(&["metadata", "annotations"]) => {
                self.maps(base, &Map::new());
            }
            (_, Value::Null) if matches!(self.path.last(), Some(Step::Key(_))) => {
                self.note(Edit::Remove);
            }
            _ => self.note(Edit::Set(wanted.clone())),
        }
    }

    fn is_at(&self, keys: &[&str]) -> bool {
        let last = self.path.last().and_then(Step::key);
        last.is_some_and(|last| keys.contains(&last))
    }

    fn maps(&mut self, base: &Map<String, Value>, wanted: &Map<String, Value>) {
        let added = wanted.keys().filter(|key| !base.contains_key(*key));
        for key in base.keys().chain(added) {
            let base = base.get(key).unwrap_or(&Value::Null);
            let wanted = wanted.get(key).unwrap_or(&Value::Null);
            if base != wanted {
                self.below(Step::Key(key.clone()), base, wanted);
            }
        }
    }

    /// Conversions keep the order of a list, so each element of `base` came from the likest of
    /// those that leave room for the rest.
    fn lists(&mut self, base: &[Value], wanted: &[Value]) {
        let mut equals: HashMap<&Value, Vec<usize>> = HashMap::new();
        if wanted.len() - base.len() > MAX_LOOKAHEAD {
            for (index, element) in wanted.iter().enumerate() {
                equals.entry(element).or_default().push(index);
            }
        }
        let mut next = 0;
        for (position, element) in base.iter().enumerate() {
            let last = wanted.len() - (base.len() - position);
            let equal = equals.get(element).and_then(|indices| {
                let ahead = indices.get(indices.partition_point(|index| *index < next));
                ahead.copied().filter(|index| *index <= last)
            });
            let origin = (next..=last.min(next + MAX_LOOKAHEAD))
                .chain(equal)
                .min_by_key(|index| Reverse(likeness(element, &wanted[*index])))
                .unwrap_or(next);
            self.insertions(wanted, next..origin);
            self.below(Step::Index(position), element, &wanted[origin]);
            next = origin + 1;
        }
        self.insertions(wanted, next..wanted.len());
    }

    fn insertions(&mut self, wanted: &[Value], indices: std::ops::Range<usize>) {
        for index in indices {
            let value = wanted[index].clone();
            self.note(Edit::Insert { index, value });
        }
    }

    fn below(&mut self, step: Step, base: &Value, wanted: &Value) {
        self.path.push(step);
        self.values(base, wanted);
        self.path.pop();
    }

    fn note(&mut self, edit: Edit) {
        let path = self.path.clone();
        self.found.push(Change { path, edit });
    }
}

fn is_unset(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(list) => list.is_empty(),
        _ => false,
    }
}

/// Whether a value is unset, or consists of maps with nothing set in them.
fn is_hollow(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.values().all(is_hollow),
        _ => is_unset(value),
    }
}

/// How many leaves two values share.
fn likeness(one: &Value, other: &Value) -> usize {
    match (one, other) {
        (Value::Object(one), Value::Object(other)) => one
            .iter()
            .filter_map(|(key, value)| Some(likeness(value, other.get(key)?)))
            .sum(),
        (Value::Array(one), Value::Array(other)) => {
            one.iter().zip(other).map(|(a, b)| likeness(a, b)).sum()
        }
        _ => usize::from(one == other),
    }
}
