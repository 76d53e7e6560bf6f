//! The places of an object that a manager can own, and how they differ between two forms of it.
//!
//! A step is `f:NAME` for a field, `k:{…}` for a list element with those keys, and `v:VALUE` for an
//! element of a set. A place is a leaf if it is owned as a whole.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::schema::{ListType, Shape};

pub(super) type Path = Vec<String>;

/// A value with its shape, which says what parts it has.
pub(super) type Shaped<'a> = (&'a Value, Option<&'a Shape>);

/// What becomes of the places of an object when it takes another form.
#[derive(Debug, Default)]
pub(super) struct Difference {
    /// The places that are gone, with everything below them.
    pub(super) lost: Vec<Path>,
    /// The places that are new and the leaves that have a new value, each with whether it is a leaf.
    pub(super) gained: Vec<(Path, bool)>,
}

impl Difference {
    pub(super) fn between(from: Shaped<'_>, to: Shaped<'_>) -> Self {
        let mut difference = Self::default();
        difference.compare(Some(from), to, &mut Vec::new());
        difference
    }

    /// `from` is `None` at a new place.
    fn compare(&mut self, from: Option<Shaped<'_>>, (to, shape): Shaped<'_>, path: &mut Path) {
        let before = from.and_then(|(value, shape)| children(value, shape));
        let mut before: BTreeMap<_, _> = (before.into_iter().flatten())
            .map(|(step, value, shape)| (step, (value, shape)))
            .collect();
        let after = children(to, shape).unwrap_or_default();
        let is_leaf = after.is_empty();
        let is_gained = from.is_none_or(|(from, _)| is_leaf && (from != to || !before.is_empty()));
        if is_gained && !path.is_empty() {
            self.gained.push((path.clone(), is_leaf));
        }
        let mut kept = Vec::new();
        for (step, child, shape) in after {
            let former = before
                .get(&step)
                .map(|(value, shape)| (*value, shape.as_ref()));
            // Nobody owns the version, and metadata has one shape in all versions.
            let is_alike = path.is_empty()
                && (step == "f:apiVersion"
                    || step == "f:metadata" && former.is_some_and(|(value, _)| value == child));
            path.push(step);
            if !is_alike {
                self.compare(former, (child, shape.as_ref()), path);
            }
            kept.extend(path.pop());
        }
        kept.iter().for_each(|step| drop(before.remove(step)));
        let lost = before.into_keys().map(|step| [&path[..], &[step]].concat());
        self.lost.extend(lost);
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
                    ["f:", key].concat(),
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::schema;

    #[test]
    fn a_difference_names_the_outermost_lost_place_and_every_gained_one() {
        let pod = |api_version, container: Value| {
            let spec = json!({"containers": [{"name": "same", "args": ["1"]}, container]});
            json!({"apiVersion": api_version, "metadata": {"name": "web"}, "spec": spec})
        };
        let from = json!({"name": "app", "args": ["1"], "lifecycle": {"preStop": {}}, "resources": {"limits": {}}});
        let to = json!({"name": "app", "args": ["2"], "resources": {}, "ports": [{"containerPort": 80}]});
        let shape = schema::of("v1", "Pod");
        let (from, to) = (pod("old", from), pod("new", to));
        let difference = Difference::between((&from, shape.as_ref()), (&to, shape.as_ref()));

        let inside = |path: &Path| {
            assert_eq!(path[..3], ["f:spec", "f:containers", r#"k:{"name":"app"}"#]);
            path[3..].join(" ")
        };
        let lost = Vec::from_iter(difference.lost.iter().map(inside));
        assert_eq!(lost, ["f:resources f:limits", "f:lifecycle"]);
        let gained = difference.gained.iter();
        let gained = Vec::from_iter(gained.map(|(path, is_leaf)| (inside(path), *is_leaf)));
        let wanted = [
            ("f:args", true),
            ("f:resources", true),
            ("f:ports", false),
            (r#"f:ports k:{"containerPort":80}"#, false),
            (r#"f:ports k:{"containerPort":80} f:containerPort"#, true),
        ];
        assert_eq!(
            gained,
            wanted.map(|(path, is_leaf)| (path.to_owned(), is_leaf))
        );
    }
}
