//! Checks a rule set against the schemas of its CRDs.
//!
//! The steps are run over each version's schema and, backwards, over the hub's. Each must find the
//! fields that it reads, and the outcome must fit the other side.

use serde_json::Value;

use super::fit::Fit;
use crate::api::object::join_api_version;
use crate::rules::mistake::{Mistakes, Severity, nearest, suggest};
use crate::rules::schema::{FREE_FORM, Purpose};
use crate::rules::set::{RuleSet, Spoke};
use crate::rules::source::Node;
use crate::rules::step::{Action, Direction, Step, Wrapper};
use crate::schema::{FieldPath, Step as Segment};

/// One version of one CRD.
struct Described<'a> {
    api_version: String,
    kind: &'a str,
    plural: &'a str,
    schema: Option<&'a Value>,
}

pub(super) struct Crds<'a>(Vec<Described<'a>>);

/// Where a path leaves a schema.
struct DeadEnd {
    problem: String,
    suggestion: String,
    is_slip: bool,
}

impl<'a> Crds<'a> {
    /// Other objects are passed over, so that a project's whole install manifest will do.
    pub(super) fn new(objects: &[Node<'a>], mistakes: &mut Mistakes) -> Self {
        let crds = objects
            .iter()
            .filter(|object| object.value["kind"] == "CustomResourceDefinition");
        let described: Vec<_> = crds.flat_map(|crd| versions(&crd.value["spec"])).collect();
        if let Some(first) = objects.first().filter(|_| described.is_empty()) {
            mistakes.error(
                &first.location(),
                "there is no CustomResourceDefinition here",
                "give --crd the file that defines the kind",
            );
        }
        Self(described)
    }

    fn find(&self, kind: &str, api_version: &str) -> Option<&Described<'a>> {
        self.0
            .iter()
            .find(|crd| crd.kind == kind && crd.api_version == api_version)
    }

    pub(super) fn schema(&self, kind: &str, api_version: &str) -> Option<&'a Value> {
        self.find(kind, api_version)?.schema
    }

    pub(super) fn check(&self, set: &RuleSet, mistakes: &mut Mistakes) {
        if self.0.is_empty() {
            return;
        }
        self.check_names(set, mistakes);
        for spoke in &set.spokes {
            let errors = mistakes.errors();
            let directions = [Direction::ToHub, Direction::FromHub];
            let derived = directions.map(|direction| self.walk(set, spoke, direction, mistakes));
            // One wrong step makes its field look forgotten as well.
            if !spoke.is_complete || mistakes.errors() > errors {
                continue;
            }
            for (derived, direction) in derived.into_iter().zip(directions) {
                let (source, target) = direction.orient(&spoke.api_version, &set.hub);
                if let (Some(derived), Some(actual)) = (derived, self.schema(&set.kind, target)) {
                    Fit {
                        at: &spoke.at,
                        source,
                        target,
                        direction,
                        mistakes,
                    }
                    .compare(&derived, actual, &FieldPath::default());
                }
            }
        }
    }

    fn check_names(&self, set: &RuleSet, mistakes: &mut Mistakes) {
        let RuleSet {
            at, kind, plural, ..
        } = set;
        let spokes = set
            .spokes
            .iter()
            .map(|spoke| (&spoke.at, &spoke.api_version));
        for (at, api_version) in [(at, &set.hub)].into_iter().chain(spokes) {
            match self.find(kind, api_version) {
                Some(crd) if crd.plural != plural => {
                    mistakes.error(
                        &set.at,
                        format!("the CRD's plural is not `{plural}`"),
                        format!("write `plural: {}`", crd.plural),
                    );
                }
                Some(Described {
                    schema: Some(_), ..
                }) => {}
                _ => {
                    let known: Vec<_> = self
                        .0
                        .iter()
                        .map(|crd| format!("{} {}", crd.api_version, crd.kind))
                        .collect();
                    let wanted = format!("{api_version} {kind}");
                    let near = nearest(
                        &wanted,
                        known
                            .iter()
                            .map(String::as_str)
                            .filter(|known| *known != wanted),
                    );
                    let near = near
                        .map(|near| format!("; the nearest given is {near}"))
                        .unwrap_or_default();
                    let problem =
                        format!("no schema of {wanted} was given, so its paths are not checked");
                    mistakes.add(
                        Severity::Warning,
                        at,
                        problem,
                        format!("add its CRD with --crd{near}"),
                    );
                }
            }
        }
    }

    /// The schema that the steps make of the side on which they start.
    fn walk(
        &self,
        set: &RuleSet,
        spoke: &Spoke,
        direction: Direction,
        mistakes: &mut Mistakes,
    ) -> Option<Value> {
        let (source, _) = direction.orient(&spoke.api_version, &set.hub);
        let mut schema = self.schema(&set.kind, source)?.clone();
        for step in set.steps(&spoke.api_version, direction) {
            for dead_end in reads(step, direction)
                .iter()
                .filter_map(|path| follow(&schema, path))
            {
                // The field may be one of another release of the CRD, or of a step with a mistake.
                let is_doubtful = matches!(step.action, Action::Drop { .. }) || !spoke.is_complete;
                let severity = if is_doubtful && !dead_end.is_slip {
                    Severity::Warning
                } else {
                    Severity::Error
                };
                mistakes.add(
                    severity,
                    &step.at,
                    format!("in {source}, {}", dead_end.problem),
                    dead_end.suggestion,
                );
            }
            step.reshape(&mut schema, direction, Purpose::Compare);
        }
        Some(schema)
    }
}

/// Both `apiextensions.k8s.io/v1` and `v1beta1`, which may have one schema and one `version`.
fn versions(spec: &Value) -> Vec<Described<'_>> {
    let text = |value| Value::as_str(value).unwrap_or_default();
    let listed = spec["versions"].as_array().into_iter().flatten();
    let listed = listed.map(|version| {
        (
            text(&version["name"]),
            version["schema"].get("openAPIV3Schema"),
        )
    });
    let all = listed.chain(spec["version"].as_str().map(|name| (name, None)));
    all.map(|(name, schema)| Described {
        api_version: join_api_version(text(&spec["group"]), name),
        kind: text(&spec["names"]["kind"]),
        plural: text(&spec["names"]["plural"]),
        schema: schema.or(spec["validation"].get("openAPIV3Schema")),
    })
    .collect()
}

/// The paths that must exist before the step runs.
fn reads(step: &Step, direction: Direction) -> Vec<FieldPath> {
    let at = |keys: &Vec<String>| step.within.join(keys);
    match &step.action {
        Action::Move { from, to } => vec![at(direction.orient(from, to).0)],
        Action::Wrap { field, wraps, .. } if *wraps == direction => vec![at(field)],
        Action::Wrap {
            field,
            wrapper: Wrapper::List,
            ..
        } => vec![at(field).with(Segment::AnyItem)],
        Action::Wrap {
            field,
            wrapper: Wrapper::Key(key),
            ..
        } => vec![at(field).with(Segment::Key(key.clone()))],
        Action::Drop { drops, .. } if *drops != direction => Vec::new(),
        Action::Enum { field, .. } | Action::Default { field, .. } | Action::Drop { field, .. } => {
            vec![at(field)]
        }
        Action::Embed(embed) => vec![at(&embed.field)],
        Action::Cel(cel) => direction
            .orient(&cel.from, &cel.to)
            .0
            .iter()
            .map(at)
            .collect(),
    }
}

fn follow(mut schema: &Value, path: &FieldPath) -> Option<DeadEnd> {
    if path.key(0) == Some("metadata") {
        return None;
    }
    for (depth, segment) in path.0.iter().enumerate() {
        let inner = match segment {
            Segment::Key(key) | Segment::Item(key) => schema["properties"]
                .get(key)
                .or(schema.get("additionalProperties")),
            Segment::AnyItem | Segment::Index(_) => schema.get("items"),
            Segment::AnyValue => schema.get("additionalProperties"),
        };
        match inner {
            Some(inner) => schema = inner,
            None if schema[FREE_FORM] == true || *schema == true => break,
            None if *segment == Segment::AnyValue && schema["properties"].is_object() => break,
            None => {
                return Some(dead_end(
                    schema,
                    &FieldPath(path.0[..depth].to_vec()),
                    segment,
                ));
            }
        }
    }
    None
}

fn dead_end(schema: &Value, parent: &FieldPath, segment: &Segment) -> DeadEnd {
    let fields: Vec<_> = schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, _)| name.as_str())
        .collect();
    let found = schema["type"].as_str().unwrap_or("object");
    let (absent, parent) = (parent.with(segment.clone()).json_path(), parent.json_path());
    let suggestion = match (segment, found) {
        (_, "array") => format!("{parent} is a list: write `{parent}[*]` for its items"),
        (Segment::AnyItem, "object") => {
            format!("{parent} is a map: write `{parent}.*` for its values")
        }
        (Segment::Key(key), _) if !fields.is_empty() => suggest(key, &fields),
        _ => format!("{parent} is of type {found}, with nothing inside"),
    };
    DeadEnd {
        problem: format!("there is no {absent} at this step"),
        suggestion,
        is_slip: segment
            .key()
            .is_none_or(|key| found == "array" || nearest(key, fields).is_some()),
    }
}
