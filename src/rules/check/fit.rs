//! Compares what the steps make of one version's schema with the other version's own.
//!
//! A field that the other lacks is one that its CRD prunes and that its clients erase, unless a
//! step accounts for it.

use serde_json::Value;

use crate::rules::mistake::{Location, Mistakes, Severity};
use crate::rules::schema::FREE_FORM;
use crate::rules::step::Direction;
use crate::schema::{FieldPath, Step as Segment};

pub(super) struct Fit<'a> {
    pub(super) at: &'a Location,
    pub(super) source: &'a str,
    pub(super) target: &'a str,
    pub(super) direction: Direction,
    pub(super) mistakes: &'a mut Mistakes,
}

impl Fit<'_> {
    pub(super) fn compare(&mut self, derived: &Value, actual: &Value, path: &FieldPath) {
        let (source, target) = (self.source, self.target);
        let at = path.json_path();
        if let (Some(made), Some(wanted)) = (derived["type"].as_str(), actual["type"].as_str())
            && made != wanted
        {
            // The way back would say the same again.
            if self.direction == Direction::ToHub {
                let problem = format!(
                    "{at} is of type {made} coming from {source}, and {wanted} in {target}"
                );
                self.mistakes.error(
                    self.at,
                    problem,
                    "convert it with `wrap`, `unwrap` or `cel`",
                );
            }
            return;
        }
        if let (Some(made), Some(allowed)) = (derived["enum"].as_array(), actual["enum"].as_array())
        {
            for value in made.iter().filter(|value| !allowed.contains(value)) {
                let problem = format!("{target} refuses {value} at {at}, which {source} allows");
                self.mistakes.add(
                    Severity::Warning,
                    self.at,
                    problem,
                    "map it with `enum`, if it has a counterpart",
                );
            }
        }
        for (segment, keyword) in [
            (Segment::AnyItem, "items"),
            (Segment::AnyValue, "additionalProperties"),
        ] {
            if let (Some(derived), Some(actual)) = (derived.get(keyword), actual.get(keyword)) {
                self.compare(derived, actual, &path.with(segment));
            }
        }
        for (name, field) in derived["properties"].as_object().into_iter().flatten() {
            let path = path.with(Segment::Key(name.clone()));
            match actual["properties"]
                .get(name)
                .or(actual.get("additionalProperties"))
            {
                _ if matches!(path.key(0), Some("apiVersion" | "kind" | "metadata")) => {}
                Some(actual) => self.compare(field, actual, &path),
                None if actual[FREE_FORM] == true || is_placeholder(field) => {}
                None => {
                    let (list, _) = self.direction.orient("removed", "added");
                    let problem =
                        format!("{} of {source} has no place in {target}", path.json_path());
                    self.mistakes.add(
                        Severity::Warning,
                        self.at,
                        problem,
                        format!("`move` it, or list it under `{list}`"),
                    );
                }
            }
        }
    }
}

/// What a step put there. The walk in the other direction checks that it exists.
fn is_placeholder(schema: &Value) -> bool {
    schema[FREE_FORM] == true
        && schema
            .as_object()
            .is_some_and(|keywords| keywords.len() == 1)
}
