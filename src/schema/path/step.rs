//! Paths and their steps, as API servers spell them.

use std::fmt;

/// One step into a value. `Step<&str>` is the borrowed form that the walker takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step<S = String> {
    /// A field of an object, or an entry of a map.
    Key(S),
    /// One element of a list.
    Index(usize),
    /// Other text in brackets: a map key, as error causes spell it, or the `k:{…}` of a managed
    /// field set. Conversion carries it over without reading it.
    Item(S),
    /// `[*]`: every element of a list.
    AnyItem,
    /// `.*`: every value of a map.
    AnyValue,
}

/// The steps from the root of an object to a field.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct FieldPath(pub(crate) Vec<Step>);

impl Step {
    /// The step to a key, in brackets if the key has dots.
    pub(crate) fn to_key(key: &str) -> Self {
        match key.contains('.') {
            true => Self::Item(key.to_owned()),
            false => Self::Key(key.to_owned()),
        }
    }

    /// The key that this step names, in either spelling.
    pub(crate) fn key(&self) -> Option<&str> {
        match self {
            Self::Key(key) | Self::Item(key) => Some(key),
            _ => None,
        }
    }

    /// Whether `step` is one of those that this step stands for.
    fn covers(&self, step: &Self) -> bool {
        match (self, step) {
            (Self::AnyValue, _) | (Self::AnyItem, Self::Index(_) | Self::Item(_)) => true,
            _ => self == step || self.key().is_some_and(|key| step.key() == Some(key)),
        }
    }
}

impl<'a> From<&'a Step> for Step<&'a str> {
    fn from(step: &'a Step) -> Self {
        match step {
            Step::Key(key) => Self::Key(key),
            Step::Index(index) => Self::Index(*index),
            Step::Item(item) => Self::Item(item),
            Step::AnyItem => Self::AnyItem,
            Step::AnyValue => Self::AnyValue,
        }
    }
}

/// Lets a constant such as `&["spec", "ports", "*", "nodePort"]` be a path.
impl<'a> From<&&'a str> for Step<&'a str> {
    fn from(key: &&'a str) -> Self {
        match *key {
            "*" => Self::AnyItem,
            key => Self::Key(key),
        }
    }
}

impl From<Step<&str>> for Step {
    fn from(step: Step<&str>) -> Self {
        match step {
            Step::Key(key) => Self::Key(key.to_owned()),
            Step::Index(index) => Self::Index(index),
            Step::Item(item) => Self::Item(item.to_owned()),
            Step::AnyItem => Self::AnyItem,
            Step::AnyValue => Self::AnyValue,
        }
    }
}

/// Reads any text as steps, without allocating. Dots inside brackets belong to the key, and `[]`
/// is every element.
pub(crate) fn steps(mut text: &str) -> impl Iterator<Item = Step<&str>> + Clone {
    std::iter::from_fn(move || {
        let (step, rest) = match text.strip_prefix('[') {
            None if text.is_empty() => return None,
            None => {
                let (key, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
                (Step::Key(key), rest)
            }
            Some(inside) => {
                let (item, rest) = inside.split_once(']').unwrap_or((inside, ""));
                let is_canonical = item == "0" || !item.starts_with(['0', '+']);
                let step = match item.parse() {
                    Ok(index) if is_canonical => Step::Index(index),
                    _ if item.is_empty() => Step::AnyItem,
                    _ => Step::Item(item),
                };
                (step, rest)
            }
        };
        text = rest.strip_prefix('.').unwrap_or(rest);
        Some(step)
    })
}

impl FieldPath {
    /// See [`steps`].
    pub(crate) fn parse(text: &str) -> Self {
        Self(steps(text).map(Step::from).collect())
    }

    /// This path, continued through maps.
    pub(crate) fn join(&self, keys: &[String]) -> Self {
        let keys = keys.iter().cloned().map(Step::Key);
        Self(self.0.iter().cloned().chain(keys).collect())
    }

    pub(crate) fn with(&self, step: Step) -> Self {
        Self([&self.0[..], &[step]].concat())
    }

    /// The key of the step at `index`, if it names one.
    pub(crate) fn key(&self, index: usize) -> Option<&str> {
        self.0.get(index)?.key()
    }

    /// The part up to the last step that is no key, and the keys after it.
    pub(crate) fn split(&self) -> (Self, Vec<String>) {
        let wildcard = self.0.iter().rposition(|step| step.key().is_none());
        let (within, keys) = self.0.split_at(wildcard.map_or(0, |index| index + 1));
        let keys = keys.iter().filter_map(Step::key).map(str::to_owned);
        (Self(within.to_vec()), keys.collect())
    }

    /// The rest of `path`, if it begins with steps that this pattern covers.
    pub(crate) fn strip_from<'a>(&self, path: &'a [Step]) -> Option<&'a [Step]> {
        let (head, rest) = path.split_at_checked(self.0.len())?;
        let mut pairs = self.0.iter().zip(head);
        pairs.all(|(own, step)| own.covers(step)).then_some(rest)
    }

    /// Replaces the prefix `from` by `to`. What the wildcards of `from` match fills those of `to`,
    /// in order. `None` if the path does not start with `from`.
    pub(crate) fn moved(&self, from: &Self, to: &Self) -> Option<Self> {
        let tail = from.strip_from(&self.0)?;
        let pairs = from.0.iter().zip(&self.0);
        let mut items = pairs.filter(|(pattern, _)| **pattern == Step::AnyItem);
        let head = to.0.iter().map(|step| match step {
            Step::AnyItem => (items.next()).map_or(Step::Index(0), |(_, item)| item.clone()),
            other => other.clone(),
        });
        Some(Self(head.chain(tail.iter().cloned()).collect()))
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Key(key) if position == 0 => f.write_str(key)?,
                Step::Key(key) => write!(f, ".{key}")?,
                Step::Index(index) => write!(f, "[{index}]")?,
                Step::Item(item) => write!(f, "[{item}]")?,
                Step::AnyItem => f.write_str("[]")?,
                Step::AnyValue => f.write_str(".*")?,
            }
        }
        Ok(())
    }
}

/// A path under construction, kept on the stack so that a walk which finds nothing allocates nothing.
#[derive(Clone, Copy)]
pub(crate) enum Trail<'a> {
    Root,
    Key(&'a Trail<'a>, &'a str),
    Index(&'a Trail<'a>, usize),
}

impl Trail<'_> {
    pub(crate) fn path(&self) -> FieldPath {
        let (parent, step) = match *self {
            Trail::Root => return FieldPath::default(),
            Trail::Key(parent, key) => (parent, Step::Key(key.to_owned())),
            Trail::Index(parent, index) => (parent, Step::Index(index)),
        };
        let mut path = parent.path();
        path.0.push(step);
        path
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_survives_parsing() {
        for text in [
            "",
            "spec",
            "spec.rules[0].host",
            "metadata.labels[a.b/c]",
            "metadata.labels[007]",
            "metadata.labels[]",
            "a[0][1].b",
        ] {
            assert_eq!(FieldPath::parse(text).to_string(), text);
        }
        assert_eq!(FieldPath::parse("a[x.y].b").0.len(), 3);
    }

    #[test]
    fn a_move_carries_items_and_the_tail() {
        let moved = |path, from, to| {
            let moved =
                FieldPath::parse(path).moved(&FieldPath::parse(from), &FieldPath::parse(to));
            moved.map(|path| path.to_string())
        };
        assert_eq!(
            moved("a[3].b.c", "a[].b", "x[].y").as_deref(),
            Some("x[3].y.c")
        );
        assert_eq!(moved("a.c", "a", "x[].y").as_deref(), Some("x[0].y.c"));
        assert_eq!(moved("a[3].bb", "a[].b", "x"), None);
        assert_eq!(moved("a", "a[].b", "x"), None);
    }
}
