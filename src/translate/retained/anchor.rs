//! Paths that still lead to the same place after the object was edited.
//!
//! An index means nothing once someone reorders a list, and most lists that lose fields have no
//! merge key. So an element is named by its `name`, or else by its own scalar fields, with as much
//! more as tells it from its siblings. When that no longer singles out an element, the path leads
//! nowhere: data is dropped rather than restored to the wrong one.
//!
//! Each list is indexed once, so naming or finding all its elements takes linear time, also when
//! they are all alike.

use std::collections::HashMap;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::schema::Step;

/// How many fields may tell an element from its siblings, beyond its own scalars. Elements that
/// still look alike are told apart by their order.
const MAX_DISTINCTIONS: usize = 32;

/// Up to this many elements are compared one by one, which is cheaper than indexing them.
const MAX_UNINDEXED: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Anchor {
    Key(String),
    Element(Element),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Element {
    /// JSON pointers into the element, and what it holds there.
    having: Map<String, Value>,
    /// Among the elements that have all of that: this one's position, and how many there are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    twin: Option<(usize, usize)>,
}

impl Anchor {
    /// The same anchor, spelt the same whatever the order of the element's fields was.
    pub(super) fn sorted(&self) -> Self {
        let mut sorted = self.clone();
        if let Self::Element(element) = &mut sorted {
            element.having.sort_keys();
        }
        sorted
    }
}

/// Turns the paths of one object into anchors, and back.
pub(crate) struct Anchors<'a> {
    object: &'a Value,
    /// Keyed by the address of each list.
    lists: HashMap<usize, ListIndex<'a>>,
}

impl<'a> Anchors<'a> {
    pub(crate) fn of(object: &'a Value) -> Self {
        Self {
            object,
            lists: HashMap::new(),
        }
    }

    pub(crate) fn anchor(&mut self, path: &[Step]) -> Vec<Anchor> {
        let mut place = self.object;
        let anchor_step = |step: &Step| match step {
            Step::Index(index) => {
                let list = place.as_array().map_or(&[][..], Vec::as_slice);
                place = &place[index];
                Anchor::Element(self.index(list).describe(*index))
            }
            step => {
                let key = step.key().unwrap_or_default();
                place = &place[key];
                Anchor::Key(key.to_owned())
            }
        };
        path.iter().map(anchor_step).collect()
    }

    pub(crate) fn locate(&mut self, anchors: &[Anchor]) -> Option<Vec<Step>> {
        let mut place = self.object;
        let locate_step = |anchor: &Anchor| match anchor {
            Anchor::Key(key) => {
                place = place.as_object()?.get(key).unwrap_or(&Value::Null);
                Some(Step::Key(key.clone()))
            }
            Anchor::Element(element) => {
                let index = self.index(place.as_array()?).find(element)?;
                place = &place[index];
                Some(Step::Index(index))
            }
        };
        anchors.iter().map(locate_step).collect()
    }

    /// Where the place at `path` of this object is in another form of the object.
    pub(crate) fn follow(&mut self, path: &[Step], other: &mut Anchors<'_>) -> Option<Vec<Step>> {
        other.locate(&self.anchor(path))
    }

    fn index(&mut self, list: &'a [Value]) -> &mut ListIndex<'a> {
        let index = self.lists.entry(list.as_ptr().addr());
        index.or_insert_with(|| ListIndex::new(list))
    }
}

/// The elements of one list, in groups that agree on some fields. The first group has them all.
struct ListIndex<'a> {
    list: &'a [Value],
    groups: Vec<Group>,
    /// The pointers of scalar fields that any element has.
    scalar_pointers: Vec<String>,
    described: HashMap<usize, Element>,
    /// For fields that too many elements have, those elements that have no further scalars.
    exact: HashMap<Map<String, Value>, Vec<usize>>,
}

#[derive(Default)]
struct Group {
    /// Positions in the list, ascending.
    members: Vec<usize>,
    /// The group of those members that have a value at a pointer.
    subgroups: HashMap<(String, Value), usize>,
    /// Whether `subgroups` has every scalar of every member.
    is_indexed: bool,
}

impl<'a> ListIndex<'a> {
    fn new(list: &'a [Value]) -> Self {
        let pointers: IndexSet<_> = list.iter().flat_map(scalars).map(|it| it.0).collect();
        Self {
            list,
            groups: vec![Group {
                members: (0..list.len()).collect(),
                ..Group::default()
            }],
            scalar_pointers: pointers.into_iter().take(MAX_DISTINCTIONS).collect(),
            described: HashMap::new(),
            exact: HashMap::new(),
        }
    }

    fn describe(&mut self, index: usize) -> Element {
        if let Some(known) = self.described.get(&index) {
            return known.clone();
        }
        let element = self.list.get(index).unwrap_or(&Value::Null);
        let mut having = Map::new();
        if let Some(name) = element.get("name").filter(|name| name.is_string()) {
            having.insert("/name".to_owned(), name.clone());
        }
        let mut group = self.having(&having);
        if having.is_empty() || self.size(group) > 1 {
            having.extend(scalars(element).map(|(pointer, value)| (pointer, value.clone())));
            group = self.having(&having);
        }
        // A field that only a sibling has tells them apart as well.
        let mut pointers = Vec::new();
        if self.size(group) > 1 {
            pointers.clone_from(&self.scalar_pointers);
            leaves(element, "", &mut |pointer, _| {
                pointers.push(pointer.to_owned())
            });
        }
        let most = having.len() + MAX_DISTINCTIONS;
        for pointer in pointers {
            if self.size(group) <= 1 || having.len() == most {
                break;
            }
            let value = at(element, &pointer);
            let narrower = self.narrow(group, &pointer, value);
            if narrower != group {
                having.insert(pointer, value.clone());
                group = narrower;
            }
        }
        let twins = &self.groups[group].members;
        let position = twins.partition_point(|other| *other < index);
        let twin = (twins.len() > 1).then_some((position, twins.len()));
        let described = Element { having, twin };
        self.described.insert(index, described.clone());
        described
    }

    fn find(&mut self, element: &Element) -> Option<usize> {
        let (position, count) = element.twin.unwrap_or((0, 1));
        let group = self.having(&element.having);
        let mut candidates = &self.groups[group].members;
        if candidates.len() > count {
            // A newcomer that has all these fields and more is not the one.
            let (all, list) = (candidates, self.list);
            let is_exact = |index: &&usize| {
                scalars(&list[**index]).all(|(pointer, _)| element.having.contains_key(&pointer))
            };
            let exact = self.exact.entry(element.having.clone());
            candidates = exact.or_insert_with(|| all.iter().filter(is_exact).copied().collect());
        }
        (candidates.get(position).copied()).filter(|_| candidates.len() == count)
    }

    fn size(&self, group: usize) -> usize {
        self.groups[group].members.len()
    }

    /// The group of the elements that have all these fields.
    fn having(&mut self, fields: &Map<String, Value>) -> usize {
        let fields = fields.iter();
        fields.fold(0, |group, (pointer, value)| {
            self.narrow(group, pointer, value)
        })
    }

    /// The members of `group` that have `value` at `pointer`. It is `group` itself if all do.
    fn narrow(&mut self, group: usize, pointer: &str, value: &Value) -> usize {
        let is_indexable = is_set_scalar(value) && self.size(group) > MAX_UNINDEXED;
        if is_indexable && !self.groups[group].is_indexed {
            self.index(group);
        }
        let field = (pointer.to_owned(), value.clone());
        if let Some(known) = self.groups[group].subgroups.get(&field) {
            return *known;
        }
        // The index has every value that some member has.
        let members = self.groups[group]
            .members
            .iter()
            .take_while(|_| !is_indexable);
        let members = members.filter(|index| at(&self.list[**index], pointer) == value);
        self.add_subgroup(group, field, members.copied().collect())
    }

    fn index(&mut self, group: usize) {
        let mut by_field: HashMap<_, Vec<usize>> = HashMap::new();
        for index in &self.groups[group].members {
            leaves(&self.list[*index], "", &mut |pointer, value| {
                let field = (pointer.to_owned(), value.clone());
                by_field.entry(field).or_default().push(*index);
            });
        }
        for (field, members) in by_field {
            self.add_subgroup(group, field, members);
        }
        self.groups[group].is_indexed = true;
    }

    fn add_subgroup(&mut self, group: usize, field: (String, Value), members: Vec<usize>) -> usize {
        let mut subgroup = group;
        if members.len() < self.size(group) {
            subgroup = self.groups.len();
            self.groups.push(Group {
                members,
                ..Group::default()
            });
        }
        self.groups[group].subgroups.insert(field, subgroup);
        subgroup
    }
}

fn at<'a>(element: &'a Value, pointer: &str) -> &'a Value {
    element.pointer(pointer).unwrap_or(&Value::Null)
}

fn scalars(element: &Value) -> impl Iterator<Item = (String, &Value)> {
    let fields = element.as_object().into_iter().flatten();
    fields
        .filter(|(_, value)| is_set_scalar(value))
        .map(|(key, value)| (child("", key), value))
}

/// The member omits an empty string, a zero or a false that it was sent, so those identify nothing.
fn is_set_scalar(value: &Value) -> bool {
    match value {
        Value::String(text) => !text.is_empty(),
        Value::Number(number) => number.as_i64() != Some(0),
        Value::Bool(flag) => *flag,
        _ => false,
    }
}

fn leaves(value: &Value, pointer: &str, found: &mut impl FnMut(&str, &Value)) {
    match value {
        Value::Object(map) => {
            for (key, value) in map {
                leaves(value, &child(pointer, key), found);
            }
        }
        Value::Array(list) => {
            for (index, value) in list.iter().enumerate() {
                leaves(value, &format!("{pointer}/{index}"), found);
            }
        }
        _ if is_set_scalar(value) => found(pointer, value),
        _ => {}
    }
}

fn child(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}
