//! The rules for one kind, as a [`Family`].

use serde_json::Value;

use super::mistake::Location;
use super::schema::Purpose;
use super::step::{Direction, Step};
use crate::api::{object, text};
use crate::convert::{ConvertError, Family, Form, Object, Version};
use crate::schema::FieldPath;

#[derive(Debug)]
pub(super) struct RuleSet {
    pub(super) at: Location,
    pub(super) kind: String,
    pub(super) plural: String,
    pub(super) hub: String,
    /// The hub and the spokes, the most modern first.
    pub(super) versions: Vec<Version>,
    pub(super) spokes: Vec<Spoke>,
}

/// A version other than the hub.
#[derive(Debug)]
pub(super) struct Spoke {
    pub(super) at: Location,
    pub(super) api_version: String,
    pub(super) steps: Vec<Step>,
    /// False if a step had a mistake, and was left out.
    pub(super) is_complete: bool,
}

impl RuleSet {
    /// The steps between a version and the hub, in the order in which they run.
    pub(super) fn steps(&self, version: &str, direction: Direction) -> impl Iterator<Item = &Step> {
        let spoke = self
            .spokes
            .iter()
            .find(|spoke| spoke.api_version == version);
        let mut steps = spoke.map_or(&[][..], |spoke| &spoke.steps).iter();
        std::iter::from_fn(move || match direction {
            Direction::ToHub => steps.next(),
            Direction::FromHub => steps.next_back(),
        })
    }

    /// The steps from one version to another, through the hub.
    fn way<'a>(
        &'a self,
        from: &'a str,
        to: &'a str,
    ) -> impl Iterator<Item = (&'a Step, Direction)> {
        let leg = |version, direction| {
            self.steps(version, direction)
                .map(move |step| (step, direction))
        };
        let needed = from != to;
        leg(from, Direction::ToHub)
            .chain(leg(to, Direction::FromHub))
            .filter(move |_| needed)
    }

    fn run(
        &self,
        object: &mut Object,
        version: &str,
        direction: Direction,
        form: Form,
    ) -> Result<(), ConvertError> {
        let mut value = Value::Object(std::mem::take(object));
        let mut cost = 0;
        for step in self.steps(version, direction) {
            if let Err(problem) = step.run(&mut value, direction, form, &mut cost) {
                let (source, target) = direction.orient(version, &self.hub);
                let namespace =
                    object::meta(&value, "namespace").map(|namespace| format!("{namespace}/"));
                let name = text::excerpt(&(namespace.unwrap_or_default() + object::name(&value)));
                return Err(ConvertError::Failed(format!(
                    "the rule `{}` ({}) cannot convert {} \"{name}\" from {source} to {target}: {problem}",
                    step.title,
                    step.at.short(),
                    self.kind,
                )));
            }
        }
        if let Value::Object(converted) = value {
            *object = converted;
        }
        Ok(())
    }
}

impl Family for RuleSet {
    fn kind(&self) -> &str {
        &self.kind
    }

    fn plural(&self) -> &str {
        &self.plural
    }

    fn versions(&self) -> &[Version] {
        &self.versions
    }

    fn to_hub(&self, object: &mut Object, version: &str, form: Form) -> Result<(), ConvertError> {
        self.run(object, version, Direction::ToHub, form)
    }

    fn out_of_hub(
        &self,
        object: &mut Object,
        version: &str,
        form: Form,
    ) -> Result<(), ConvertError> {
        self.run(object, version, Direction::FromHub, form)
    }

    fn map_path(&self, path: &FieldPath, from: &str, to: &str) -> Vec<FieldPath> {
        self.way(from, to)
            .fold(vec![path.clone()], |paths, (step, direction)| {
                let mapped = paths.iter().flat_map(|path| step.map_path(path, direction));
                mapped
                    .collect::<indexmap::IndexSet<_>>()
                    .into_iter()
                    .collect()
            })
    }

    /// The member compares the selector's value as it is, so only a field that keeps its value
    /// can be selected by. Any other would match the wrong objects.
    fn map_field_selector(&self, key: &str, from: &str, to: &str) -> Option<String> {
        let mapped =
            self.way(from, to)
                .try_fold(FieldPath::parse(key), |path, (step, direction)| {
                    let [mapped] =
                        <[FieldPath; 1]>::try_from(step.map_path(&path, direction)).ok()?;
                    (!step.changes_value(&path, direction)).then_some(mapped)
                });
        Some(mapped?.to_string())
    }

    fn convert_schema(&self, schema: &Value, from: &str, to: &str) -> Option<Value> {
        self.version(from).and(self.version(to))?;
        let mut schema = schema.clone();
        for (step, direction) in self.way(from, to) {
            step.reshape(&mut schema, direction, Purpose::Publish);
        }
        Some(schema)
    }
}
