//! Follows a field through a step, for error causes, field selectors and managed fields.

use super::place::Keys;
use super::step::{Action, Direction, Step, Wrapper};
use crate::schema::{FieldPath, Step as Segment};

impl Step {
    /// Where the field at `path` is after this step. Never empty.
    pub(super) fn map_path(&self, path: &FieldPath, direction: Direction) -> Vec<FieldPath> {
        let mapped = self
            .within
            .strip_from(&path.0)
            .and_then(|inside| self.map_inside(inside, direction));
        let Some(mapped) = mapped else {
            return vec![path.clone()];
        };
        let head = &path.0[..self.within.0.len()];
        mapped
            .into_iter()
            .map(|tail| FieldPath([head, &tail].concat()))
            .collect()
    }

    fn map_inside(&self, path: &[Segment], direction: Direction) -> Option<Vec<Vec<Segment>>> {
        let below = |keys: &Keys| FieldPath::default().join(keys).strip_from(path);
        match &self.action {
            Action::Move { from, to } => {
                let (source, target) = direction.orient(from, to);
                Some(vec![joined(target, below(source)?)])
            }
            Action::Wrap {
                field,
                wrapper,
                wraps,
            } => {
                let rest = below(field)?;
                let (pattern, step) = match wrapper {
                    Wrapper::List => (Segment::AnyItem, Segment::Index(0)),
                    Wrapper::Key(key) => (Segment::to_key(key), Segment::to_key(key)),
                };
                Some(vec![match *wraps == direction {
                    true => joined(field, &[&[step], rest].concat()),
                    false => joined(field, FieldPath(vec![pattern]).strip_from(rest)?),
                }])
            }
            Action::Embed(embed) => {
                let (source, target) = direction.orient(&embed.from, &embed.to);
                let mapped =
                    embed
                        .part
                        .map_path(&FieldPath(below(&embed.field)?.to_vec()), source, target);
                Some(
                    mapped
                        .iter()
                        .map(|inside| joined(&embed.field, &inside.0))
                        .collect(),
                )
            }
            // An expression may make any of its targets from any part of its sources.
            Action::Cel(cel) => {
                let (sources, targets) = direction.orient(&cel.from, &cel.to);
                sources.iter().find_map(below)?;
                Some(targets.iter().map(|target| joined(target, &[])).collect())
            }
            Action::Enum { .. } | Action::Default { .. } | Action::Drop { .. } => None,
        }
    }

    /// Whether the step does more to the value at `path` than carry it elsewhere.
    pub(super) fn changes_value(&self, path: &FieldPath, direction: Direction) -> bool {
        let covers = |keys: &Keys| self.within.join(keys).strip_from(&path.0).is_some();
        match &self.action {
            Action::Move { .. } | Action::Embed(_) => false,
            Action::Wrap { field, wrapper, .. } => {
                matches!(wrapper, Wrapper::List) && covers(field)
            }
            Action::Enum { field, .. }
            | Action::Default { field, .. }
            | Action::Drop { field, .. } => covers(field),
            Action::Cel(cel) => direction.orient(&cel.from, &cel.to).0.iter().any(covers),
        }
    }
}

fn joined(keys: &Keys, rest: &[Segment]) -> Vec<Segment> {
    keys.iter()
        .map(|key| Segment::to_key(key))
        .chain(rest.iter().cloned())
        .collect()
}
