//! Reads one entry of `steps`, and refuses a step that could not be run both ways.

use std::sync::Arc;

use super::reader::Reader;
use crate::convert::Part;
use crate::rules::expression::Expression;
use crate::rules::mistake::{nearest, suggest};
use crate::rules::place::Keys;
use crate::rules::source::Node;
use crate::rules::step::{Action, Cel, Direction, Embed, Step, Wrapper};
use crate::rules::syntax;
use crate::schema::{FieldPath, Step as Segment};

/// A step's `within` and its action.
type Parsed = (FieldPath, Action);

impl Reader<'_> {
    /// `added` and `removed` make one step of each path; any other entry is one step.
    pub(super) fn steps(&mut self, node: &Node<'_>) -> Option<Vec<Step>> {
        let verb = self.verb(node)?;
        let subject = node.get(verb)?;
        let step = |subject: &Node<'_>, (within, action): Parsed| {
            let paths = subject.children().into_iter().chain([subject.clone()]);
            let paths: Vec<_> = paths.filter_map(|path| path.value.as_str()).collect();
            Step {
                at: subject.location(),
                title: format!("{verb} {}", paths.join(", ")),
                within,
                action,
            }
        };
        let parsed = match verb {
            "move" => self.relocation(&subject, node.get("to")),
            "rename" => self.renaming(&subject, node.get("to")),
            "wrap" => self.wrapping(&subject, node, Direction::ToHub),
            "unwrap" => self.wrapping(&subject, node, Direction::FromHub),
            "enum" => self.enumeration(&subject, node.get("values")),
            "default" => self.default(&subject, node.get("value")),
            "embed" => self.embedding(&subject, node),
            "cel" => self.computation(&subject, node),
            _ => {
                let drops = if verb == "added" {
                    Direction::FromHub
                } else {
                    Direction::ToHub
                };
                let paths = self.one_or_more(&subject)?;
                let steps = paths.iter().filter_map(|path| {
                    let (within, field) = self.field(path)?;
                    Some(step(path, (within, Action::Drop { field, drops })))
                });
                return Some(steps.collect());
            }
        };
        Some(vec![step(&subject, parsed?)])
    }

    /// Which step this is, with its keys checked.
    fn verb(&mut self, node: &Node<'_>) -> Option<&'static str> {
        let verbs: Vec<_> = syntax::STEPS.iter().map(|keys| keys[0].name).collect();
        let named: Vec<_> = syntax::STEPS
            .iter()
            .filter(|keys| node.value.get(keys[0].name).is_some())
            .collect();
        match named[..] {
            [keys] => self.keys(node, keys).map(|()| keys[0].name),
            [first, second, ..] => {
                let problem = format!("`{}` and `{}` are two steps", first[0].name, second[0].name);
                self.refuse(node, problem, "start each step with `- `")
            }
            [] => {
                let entries = node.children();
                let slip = entries
                    .iter()
                    .find(|entry| nearest(entry.key(), verbs.iter().copied()).is_some());
                match slip.or(entries.first()).filter(|_| node.value.is_object()) {
                    Some(entry) => self.refuse(
                        entry,
                        format!("unknown step `{}`", entry.key()),
                        suggest(entry.key(), &verbs),
                    ),
                    None => self.refuse(
                        node,
                        "this is not a step",
                        "write one like `- move: .spec.old` with `to: .spec.new` below it",
                    ),
                }
            }
        }
    }

    fn path(&mut self, node: &Node<'_>) -> Option<FieldPath> {
        let text = self.text(node)?;
        match FieldPath::parse_json_path(text) {
            Ok(path) => self.permitted(node, path),
            Err(suggestion) => self.refuse(node, format!("`{text}` is not a path"), suggestion),
        }
    }

    /// Names, labels and the rest of the metadata are selected by and shown without conversion.
    fn permitted(&mut self, node: &Node<'_>, path: FieldPath) -> Option<FieldPath> {
        let is_annotation = path.0.len() == 3
            && path.key(1) == Some("annotations")
            && path
                .key(2)
                .is_some_and(|key| !key.starts_with("kubemeld.io/"));
        match path.key(0) {
            Some("metadata") if is_annotation => Some(path),
            None | Some("apiVersion" | "kind" | "metadata") => self.refuse(
                node,
                format!("a step cannot change {}", path.json_path()),
                r#"name a field of the resource, or one annotation: `.metadata.annotations["example.com/key"]`"#,
            ),
            Some(_) => Some(path),
        }
    }

    /// A path that ends in a key, for steps that add or remove it.
    fn field(&mut self, node: &Node<'_>) -> Option<(FieldPath, Keys)> {
        let (within, keys) = self.path(node)?.split();
        if keys.is_empty() {
            return self.refuse(
                node,
                format!("{} is not one field", within.json_path()),
                "end the path with a field's name",
            );
        }
        Some((within, keys))
    }

    /// The keys of `other`, if a value can get there from `first` and back.
    fn reachable(&mut self, node: &Node<'_>, first: &FieldPath, other: &FieldPath) -> Option<Keys> {
        let (within, keys) = other.split();
        if within != first.split().0 {
            let (first, other) = (first.json_path(), other.json_path());
            let problem = format!("{first} and {other} are not in the same item");
            let suggestion = "both paths must be equal up to their last `[*]` or `.*`; move the list itself in a step of its own";
            return self.refuse(node, problem, suggestion);
        }
        if (first.key(0) == Some("status")) != (other.key(0) == Some("status")) {
            let problem = "a value cannot cross into or out of .status, which the API server writes separately";
            return self.refuse(
                node,
                problem,
                "list one field under `removed` and the other under `added`",
            );
        }
        Some(keys)
    }

    fn relocation(&mut self, subject: &Node<'_>, to: Option<Node<'_>>) -> Option<Parsed> {
        let source = self.path(subject);
        let to = to?;
        let target = self.path(&to)?;
        self.movement(&to, &source?, &target)
    }

    fn renaming(&mut self, subject: &Node<'_>, to: Option<Node<'_>>) -> Option<Parsed> {
        let (within, keys) = self.field(subject)?;
        let to = to?;
        let name = self.text(&to)?;
        // Only the keys of annotations and labels, which have a slash, are likely to have dots.
        if name.is_empty() || name.starts_with('.') || (name.contains('.') && !name.contains('/')) {
            return self.refuse(
                &to,
                format!("`{name}` is not a field's name"),
                "give just the new name, or use `move` with a whole path",
            );
        }
        let parent = within.join(keys.split_last()?.1);
        let target = self.permitted(&to, parent.with(Segment::Key(name.to_owned())))?;
        self.movement(&to, &within.join(&keys), &target)
    }

    fn movement(
        &mut self,
        node: &Node<'_>,
        source: &FieldPath,
        target: &FieldPath,
    ) -> Option<Parsed> {
        if source == target {
            return self.refuse(
                node,
                format!("{} moves to where it is", source.json_path()),
                "remove the step: other fields carry over as they are",
            );
        }
        let to = self.reachable(node, source, target)?;
        let (within, from) = source.split();
        Some((within, Action::Move { from, to }))
    }

    fn wrapping(
        &mut self,
        subject: &Node<'_>,
        node: &Node<'_>,
        wraps: Direction,
    ) -> Option<Parsed> {
        let path = self.path(subject);
        let wrapper = match (node.get("as"), node.get("under")) {
            (Some(word), None) => self.word(&word, &["list"]).map(|_| Wrapper::List),
            (None, Some(key)) => self.text(&key).map(|key| Wrapper::Key(key.to_owned())),
            _ => self.refuse(
                node,
                format!("`{}` needs one wrapper", subject.key()),
                "write either `as: list` or `under: KEY`",
            ),
        };
        let (within, field) = path?.split();
        Some((
            within,
            Action::Wrap {
                field,
                wrapper: wrapper?,
                wraps,
            },
        ))
    }

    fn enumeration(&mut self, subject: &Node<'_>, values: Option<Node<'_>>) -> Option<Parsed> {
        let path = self.path(subject);
        let values = values?;
        if values.value.as_object().is_none_or(|map| map.is_empty()) {
            return self.refuse(
                &values,
                "`values` must map old values to new ones",
                "write them like `rsa: RSA`, one a line",
            );
        }
        let entries = values.children();
        let pairs = entries
            .iter()
            .filter_map(|entry| Some((entry.key().to_owned(), self.text(entry)?.to_owned())));
        let values = pairs.collect();
        let (within, field) = path?.split();
        Some((within, Action::Enum { field, values }))
    }

    fn default(&mut self, subject: &Node<'_>, value: Option<Node<'_>>) -> Option<Parsed> {
        let (within, field) = self.field(subject)?;
        Some((
            within,
            Action::Default {
                field,
                value: value?.value.clone(),
            },
        ))
    }

    fn embedding(&mut self, subject: &Node<'_>, node: &Node<'_>) -> Option<Parsed> {
        let path = self.path(subject);
        let kind_node = node.get("kind")?;
        let kind = self.text(&kind_node)?;
        let families = self.built_in.families();
        let Some(family) = families.iter().find(|family| family.kind() == kind) else {
            let kinds: Vec<_> = families.iter().map(|family| family.kind()).collect();
            return self.refuse(
                &kind_node,
                format!("`{kind}` is not a built-in kind with several versions"),
                suggest(kind, &kinds),
            );
        };
        let versions: Vec<_> = family
            .versions()
            .iter()
            .map(|version| version.api_version.as_str())
            .collect();
        let [from, to] = ["from", "to"].map(|key| self.word(&node.get(key)?, &versions));
        let part_name = match node.get("part") {
            Some(part) => self.text(&part)?,
            None => "spec",
        };
        if let Some(shape) =
            crate::schema::of(to?, kind).filter(|shape| shape.field(part_name).is_none())
        {
            let parts: Vec<_> = shape.fields().map(|(name, _)| name).collect();
            let problem = format!("{kind} has no top-level field `{part_name}` to be the `part`");
            return self.refuse(
                &node.get("part").unwrap_or(kind_node),
                problem,
                suggest(part_name, &parts),
            );
        }
        let (within, field) = path?.split();
        let embed = Embed {
            field,
            kind: kind.to_owned(),
            part_name: part_name.to_owned(),
            part: Part::new(Arc::clone(family), part_name),
            from: from?.to_owned(),
            to: to?.to_owned(),
        };
        Some((within, Action::Embed(embed)))
    }

    fn computation(&mut self, subject: &Node<'_>, node: &Node<'_>) -> Option<Parsed> {
        let [to_hub, from_hub] = ["toHub", "fromHub"].map(|key| self.expression(&node.get(key)?));
        let first = self.one_or_more(subject)?.into_iter().next()?;
        let first = self.path(&first)?;
        let from = self.operands(subject, &first);
        let to = node
            .get("to")
            .map_or_else(|| from.clone(), |to| self.operands(&to, &first));
        let cel = Cel {
            from: from?,
            to: to?,
            to_hub: to_hub?,
            from_hub: from_hub?,
        };
        Some((first.split().0, Action::Cel(Box::new(cel))))
    }

    /// The fields on one side of an expression, which knows them by their last keys.
    fn operands(&mut self, node: &Node<'_>, first: &FieldPath) -> Option<Vec<Keys>> {
        let mut operands: Vec<Keys> = Vec::new();
        for entry in self.one_or_more(node)? {
            let path = self.path(&entry)?;
            let keys = self.reachable(&entry, first, &path)?;
            let clashes = |other: &Keys| {
                other.last() == keys.last() || other.starts_with(&keys) || keys.starts_with(other)
            };
            if operands.iter().any(clashes) {
                let path = path.json_path();
                let problem =
                    format!("{path} overlaps another path of this list, or ends in the same name");
                return self.refuse(
                    &entry,
                    problem,
                    "name their common parent instead, or rename one in an earlier step",
                );
            }
            operands.push(keys);
        }
        Some(operands)
    }

    fn expression(&mut self, node: &Node<'_>) -> Option<Expression> {
        match Expression::compile(self.text(node)?) {
            Ok(expression) => Some(expression),
            Err(invalid) => self.refuse(
                node,
                format!("`{}` {}", node.key(), invalid.problem),
                invalid.suggestion,
            ),
        }
    }
}
