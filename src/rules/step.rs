//! One step of a conversion, run in either direction on an object.
//!
//! A step whose field is absent does nothing, so the partial objects of server-side apply convert
//! like whole ones. A step never overwrites: that is an error. What it leaves out is missing after
//! a round trip, which is how the `translate` layer knows to retain it and to warn.

use serde_json::{Map, Value};

use super::expression::Expression;
use super::mistake::Location;
use super::place::Keys;
use super::place::{self, Position};
use crate::convert::{Form, Part};
use crate::schema::FieldPath;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    ToHub,
    FromHub,
}

impl Direction {
    /// Orders the version's side and the hub's side of something as source and target.
    pub(super) fn orient<T>(self, version: T, hub: T) -> (T, T) {
        match self {
            Self::ToHub => (version, hub),
            Self::FromHub => (hub, version),
        }
    }
}

#[derive(Debug)]
pub(super) struct Step {
    pub(super) at: Location,
    /// As its author wrote it: `move .spec.keySize`.
    pub(super) title: String,
    /// The action runs on each value here, and its keys start there.
    pub(super) within: FieldPath,
    pub(super) action: Action,
}

#[derive(Debug)]
pub(super) enum Action {
    Move {
        from: Keys,
        to: Keys,
    },
    /// Wraps in the direction `wraps`, and unwraps in the other.
    Wrap {
        field: Keys,
        wrapper: Wrapper,
        wraps: Direction,
    },
    /// Pairs of the version's value and the hub's. The first that matches counts.
    Enum {
        field: Keys,
        values: Vec<(String, String)>,
    },
    Default {
        field: Keys,
        value: Value,
    },
    /// A field that one side lacks: it is left out in the direction `drops`.
    Drop {
        field: Keys,
        drops: Direction,
    },
    Embed(Embed),
    Cel(Box<Cel>),
}

#[derive(Debug)]
pub(super) enum Wrapper {
    List,
    Key(String),
}

/// A field that holds part of a built-in object.
#[derive(Debug)]
pub(super) struct Embed {
    pub(super) field: Keys,
    pub(super) kind: String,
    /// The top-level field of the built-in kind, such as `spec`.
    pub(super) part_name: String,
    pub(super) part: Part,
    pub(super) from: String,
    pub(super) to: String,
}

/// Fields of the version that become fields of the hub. Several are a map by their last keys.
#[derive(Debug)]
pub(super) struct Cel {
    pub(super) from: Vec<Keys>,
    pub(super) to: Vec<Keys>,
    pub(super) to_hub: Expression,
    pub(super) from_hub: Expression,
}

impl Step {
    /// `cost` is what the expressions of this conversion have cost so far.
    pub(super) fn run(
        &self,
        object: &mut Value,
        direction: Direction,
        form: Form,
        cost: &mut usize,
    ) -> Result<(), String> {
        place::each(object, &self.within.0, &mut |value| {
            self.run_on(value, direction, form, cost)
        })
    }

    fn run_on(
        &self,
        value: &mut Value,
        direction: Direction,
        form: Form,
        cost: &mut usize,
    ) -> Result<(), String> {
        let mut in_place = |field: &Keys, change: &dyn Fn(&mut Value) -> Result<(), String>| {
            place::get_mut(value, field).map_or(Ok(()), change)
        };
        match &self.action {
            Action::Move { from, to } => {
                let (source, target) = direction.orient(from, to);
                self.relocate(value, source, target)
            }
            Action::Wrap {
                field,
                wrapper,
                wraps,
            } if *wraps == direction => in_place(field, &|found| {
                *found = wrapper.wrap(found.take());
                Ok(())
            }),
            Action::Wrap { field, wrapper, .. } => unwrap(value, field, wrapper),
            Action::Enum { field, values } => {
                in_place(field, &|found| map_enum(found, values, direction))
            }
            // The applier would come to own the default, and take it from whoever set the field.
            Action::Default { .. } if form == Form::Partial => Ok(()),
            Action::Default {
                field,
                value: default,
            } => {
                fill_in(value, field, default);
                Ok(())
            }
            Action::Drop { field, drops } => {
                if *drops == direction {
                    place::take(value, field);
                }
                Ok(())
            }
            Action::Embed(embed) => {
                in_place(&embed.field, &|found| embed.convert(found, direction, form))
            }
            Action::Cel(cel) => self.compute(value, cel, direction, cost),
        }
    }

    /// How many outer keys stay even when a step empties them: `spec` does, as CRDs require it.
    pub(super) fn fixed_keys(&self) -> usize {
        usize::from(self.within.0.is_empty())
    }

    fn relocate(&self, value: &mut Value, source: &Keys, target: &Keys) -> Result<(), String> {
        let position = Position::of(value, source, target);
        let Some(moved) = place::take(value, source) else {
            return Ok(());
        };
        place::tidy(value, source, self.fixed_keys());
        place::put(value, &self.within, target, moved, position)
    }

    fn compute(
        &self,
        value: &mut Value,
        cel: &Cel,
        direction: Direction,
        cost: &mut usize,
    ) -> Result<(), String> {
        let (sources, targets) = direction.orient(&cel.from, &cel.to);
        let (expression, _) = direction.orient(&cel.to_hub, &cel.from_hub);
        let anchor = sources
            .iter()
            .find(|source| place::get(value, source).is_some());
        let Some(anchor) = anchor else {
            return Ok(());
        };
        let positions: Vec<_> = targets
            .iter()
            .map(|target| Position::of(value, anchor, target))
            .collect();
        let results = spread(
            expression.evaluate(&self.gather(value, sources), cost)?,
            targets,
        )?;
        // Each is inserted at the same position, so the last goes in first.
        for ((target, result), position) in targets.iter().zip(results).zip(positions).rev() {
            if !result.is_null() {
                place::put(value, &self.within, target, result, position)?;
            } else if target.is_empty() {
                return Err("the expression gives nothing, which an item cannot be".to_owned());
            }
        }
        Ok(())
    }

    /// Takes the sources out of the object, as the expression's `self`.
    fn gather(&self, value: &mut Value, sources: &[Keys]) -> Value {
        let mut take = |source: &Keys| {
            let taken = place::take(value, source)?;
            place::tidy(value, source, self.fixed_keys());
            Some(taken)
        };
        match sources {
            [only] => take(only).unwrap_or_default(),
            _ => sources
                .iter()
                .filter_map(|source| Some((source.last()?.clone(), take(source)?)))
                .collect(),
        }
    }
}

/// The value of each target in an expression's result.
fn spread(result: Value, targets: &[Keys]) -> Result<Vec<Value>, String> {
    if targets.len() == 1 {
        return Ok(vec![result]);
    }
    let names: Vec<&str> = targets
        .iter()
        .filter_map(|target| target.last())
        .map(String::as_str)
        .collect();
    let wrong = || {
        format!(
            "the expression must give a map with no keys but {}",
            names.join(", ")
        )
    };
    let Value::Object(mut map) = result else {
        return Err(wrong());
    };
    let values = names
        .iter()
        .map(|name| map.shift_remove(*name).unwrap_or_default())
        .collect();
    if map.is_empty() {
        Ok(values)
    } else {
        Err(wrong())
    }
}

impl Wrapper {
    fn wrap(&self, value: Value) -> Value {
        match self {
            Self::List => vec![value].into(),
            Self::Key(key) => Map::from_iter([(key.clone(), value)]).into(),
        }
    }
}

fn unwrap(value: &mut Value, field: &Keys, wrapper: &Wrapper) -> Result<(), String> {
    let Some(found) = place::get_mut(value, field) else {
        return Ok(());
    };
    let inner = match (wrapper, &mut *found) {
        (Wrapper::List, Value::Array(items)) => items.first_mut().map(Value::take),
        (Wrapper::Key(key), Value::Object(map)) => map.shift_remove(key),
        (Wrapper::List, other) => {
            return Err(format!(
                "it needs a list, and found {}",
                place::describe(other)
            ));
        }
        (Wrapper::Key(_), other) => {
            return Err(format!(
                "it needs a map, and found {}",
                place::describe(other)
            ));
        }
    };
    match inner.filter(|inner| !inner.is_null()) {
        Some(inner) => *found = inner,
        None if field.is_empty() => return Err("an item has nothing to unwrap".to_owned()),
        None => drop(place::take(value, field)),
    }
    Ok(())
}

/// The counterpart of an enum's value. One that is not listed is the same on both sides.
pub(super) fn counterpart<'a>(
    values: &'a [(String, String)],
    text: &'a str,
    direction: Direction,
) -> &'a str {
    let mut pairs = values
        .iter()
        .map(|(version, hub)| direction.orient(version, hub));
    pairs
        .find(|(source, _)| *source == text)
        .map_or(text, |(_, target)| target)
}

fn map_enum(
    found: &mut Value,
    values: &[(String, String)],
    direction: Direction,
) -> Result<(), String> {
    let Value::String(text) = found else {
        return Err(format!(
            "it needs a string, and found {}",
            place::describe(found)
        ));
    };
    *text = counterpart(values, text, direction).to_owned();
    Ok(())
}

/// As with a CRD's own defaults, a missing parent is not made.
fn fill_in(value: &mut Value, field: &Keys, default: &Value) {
    if let Some((last, parents)) = field.split_last()
        && let Some(Value::Object(parent)) = place::get_mut(value, parents)
        && parent.get(last).is_none_or(Value::is_null)
    {
        parent.insert(last.clone(), default.clone());
    }
}

impl Embed {
    fn convert(&self, found: &mut Value, direction: Direction, form: Form) -> Result<(), String> {
        if !found.is_object() {
            return Err(format!(
                "it needs a map, and found {}",
                place::describe(found)
            ));
        }
        let (source, target) = direction.orient(&self.from, &self.to);
        if form != Form::Partial {
            self.part.apply_defaults(found, source);
        }
        // A custom resource holds just what was written, without the empty values that Go prints.
        self.part
            .convert(found, source, target, Form::Partial)
            .map_err(|error| error.to_string())
    }
}
