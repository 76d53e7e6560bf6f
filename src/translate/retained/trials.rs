//! Finds which of many changes make no difference, by trying them together. Pure.
//!
//! Each trial converts the whole object, so their number must not grow with the object.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::schema::Shape;
use crate::translate::change::{self, Change, applied};

/// Bounds the work that one hostile annotation can cause.
const MAX_TRIALS: usize = 512;

/// Up to this many units may each get a conversion of their own.
pub(super) const MAX_APART: usize = 16;

/// Groups of changes that hold only together.
pub(super) type Units<T> = Vec<Vec<T>>;

/// Sorts units of changes to `base` into those that make no difference to its `effect`, which has
/// `shape`, and the rest.
pub(super) fn invisible<T>(
    base: &Value,
    units: Units<T>,
    change: impl Fn(&T) -> &Change,
    effect: impl Fn(Value) -> Option<Value>,
    shape: Option<&Shape>,
) -> (Units<T>, Units<T>) {
    let unchanged = (!units.is_empty()).then(|| effect(base.clone()));
    let Some(unchanged) = unchanged.flatten() else {
        return (Vec::new(), units);
    };
    let (mut passed, mut failed) = (Units::new(), Units::new());
    // Nearly always, all pass at once.
    let mut pending = vec![units];
    for _ in 0..MAX_TRIALS {
        let Some(mut batch) = pending.pop() else {
            break;
        };
        let changes = passed.iter().chain(&batch).flatten().map(&change);
        let tried = effect(applied(base.clone(), changes));
        let differences = tried.map(|tried| differences(&unchanged, &tried, shape));
        if differences.as_ref().is_some_and(Vec::is_empty) {
            passed.append(&mut batch);
            continue;
        }
        if batch.len() > MAX_APART {
            let mut rounds = rounds(batch, &change);
            if rounds.len() > 1 {
                pending.extend(rounds.into_iter().rev());
                continue;
            }
            // Each unit is in another list element, so a difference there is its doing.
            let places: HashSet<_> = differences
                .iter()
                .flatten()
                .map(Change::positions)
                .collect();
            let is_blamed = |unit: &Vec<T>| places.contains(&change(&unit[0]).positions());
            let blamed: Units<T>;
            (blamed, batch) = rounds.swap_remove(0).into_iter().partition(is_blamed);
            if !blamed.is_empty() {
                failed.extend(blamed);
                pending.push(batch);
                continue;
            }
        }
        if batch.len() > 1 {
            pending.push(batch.split_off(batch.len() / 2));
            pending.push(batch);
        } else {
            failed.append(&mut batch);
        }
    }
    failed.extend(pending.into_iter().flatten());
    (passed, failed)
}

/// Deals units into a few rounds, so that the units of one round are in different list elements.
/// Only where an element has more than [`MAX_APART`] units do some of them share a round.
pub(super) fn rounds<T>(units: Units<T>, change: impl Fn(&T) -> &Change) -> Vec<Units<T>> {
    let mut dealt: HashMap<Vec<usize>, usize> = HashMap::new();
    let mut rounds: Vec<Units<T>> = Vec::new();
    for unit in units {
        let count = dealt.entry(change(&unit[0]).positions()).or_default();
        match rounds.get_mut(*count % MAX_APART) {
            Some(round) => round.push(unit),
            None => rounds.push(vec![unit]),
        }
        *count += 1;
    }
    rounds
}

/// Dropping a field leaves the maps that led to it, which the member may not have kept. Those are
/// no difference.
fn differences(unchanged: &Value, tried: &Value, shape: Option<&Shape>) -> Vec<Change> {
    let mut differences = change::between(tried, unchanged);
    differences.retain(|change| !change.is_idle(tried, shape));
    differences
}
