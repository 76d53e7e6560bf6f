//! Decides which retained fields still hold.
//!
//! **A field is restored only if writing the restored object would store what the member holds
//! now**, or would have before the member was upgraded. So a record never overrides a value that
//! the member holds, whether the record was forged or a direct edit has outdated it.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::Value;

use super::anchor::Anchors;
use super::dormant;
use super::record::{Field, Records};
use super::trials::{self, Units};
use super::types::mistyped;
use crate::convert::Form;
use crate::translate::change::{self, Change, Edit, applied};
use crate::translate::converter::Converter;

/// Fields of one record that still hold, and what they change in the client's view.
pub(crate) struct Recalled<'a> {
    /// The key of the record.
    pub(crate) key: &'a str,
    pub(crate) fields: Vec<&'a Field>,
    /// The changes to the view. There are none if the client's version cannot show the fields.
    pub(crate) shown: Vec<Change>,
    /// Whether the member could hold the fields by now.
    pub(crate) is_dormant: bool,
}

/// How finely to tell which field shows as which change. Each part costs conversions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grain {
    Together,
    Apart,
}

/// A retained field as a change to the object in the version that the field was written in.
struct Located<'a> {
    key: &'a str,
    field: &'a Field,
    change: Change,
}

/// The fields of `records` that still hold, in the order to apply them. `view` is `stored` in the
/// client's version.
pub(crate) fn recall<'a>(
    converter: &Converter,
    stored: &Value,
    view: &Value,
    records: &'a Records,
    grain: Grain,
) -> Vec<Recalled<'a>> {
    let mut by_version: IndexMap<&str, Vec<(&str, &Field)>> = IndexMap::new();
    for (key, record) in records.ranked() {
        for field in &record.fields {
            let fields = by_version.entry(&field.api_version).or_default();
            fields.push((key, field));
        }
    }
    let of_version =
        |(version, fields)| recall_version(converter, stored, view, version, fields, grain);
    let mut recalled = Vec::from_iter(by_version.into_iter().filter_map(of_version).flatten());
    recalled.sort_by_key(|it| (records.own.get(it.key).map(|record| record.rank), it.key));
    recalled
}

fn recall_version<'a>(
    converter: &Converter,
    stored: &Value,
    view: &Value,
    version: &str,
    fields: Vec<(&'a str, &'a Field)>,
    grain: Grain,
) -> Option<Vec<Recalled<'a>>> {
    let foreign = match version == converter.client.api_version {
        true => None,
        false => {
            let writer = converter.for_client(version)?;
            let held = converter.convert(
                stored.clone(),
                &converter.member,
                &writer.member,
                Form::Whole,
            );
            let held = held.ok()?;
            let base = writer.show(held.clone()).ok()?;
            Some((writer, held, base))
        }
    };
    let (writer, held, base) = match &foreign {
        Some((writer, held, base)) => (writer, held, base),
        None => (converter, stored, view),
    };
    let mut anchors = Anchors::of(base);
    let mut units = Vec::new();
    for record in fields.chunk_by(|a, b| a.0 == b.0) {
        let located = record.iter().filter_map(|&(key, field)| {
            let change = field.locate(&mut anchors)?;
            is_well_typed(writer, &change).then_some(Located { key, field, change })
        });
        units.extend(change::units(located.collect(), |it| &it.change));
    }
    let (unheld, rest) = unheld(writer, held, base, units, |it| &it.change);
    let dormant = dormant::among(writer, base, rest, |it| &it.change);
    let mut recalled = Vec::new();
    for (units, is_dormant) in [(unheld, false), (dormant, true)] {
        let show = |changes: Vec<Change>| match foreign {
            None => changes,
            Some(_) => {
                let restated = restate(converter, (writer, base), &changes).unwrap_or_default();
                if is_dormant {
                    return restated;
                }
                let units = change::units(restated, |change| change);
                let (shown, _) = self::unheld(converter, stored, view, units, |change| change);
                shown.into_iter().flatten().collect()
            }
        };
        let groups: Vec<_> = match grain {
            Grain::Together => by_record(units).map(|unit| shown(unit, &show)).collect(),
            Grain::Apart if foreign.is_none() || units.len() <= trials::MAX_APART => {
                units.into_iter().map(|unit| shown(unit, &show)).collect()
            }
            Grain::Apart => shown_in_rounds(units, &show),
        };
        recalled.extend(groups.into_iter().map(|(unit, shown)| Recalled {
            key: unit[0].key,
            fields: unit.iter().map(|it| it.field).collect(),
            shown,
            is_dormant,
        }));
    }
    Some(recalled)
}

/// Some fields of one record, with what they change for the client.
type Shown<'a> = (Vec<Located<'a>>, Vec<Change>);

fn shown<'a>(unit: Vec<Located<'a>>, show: &impl Fn(Vec<Change>) -> Vec<Change>) -> Shown<'a> {
    let changes = show(unit.iter().map(|it| it.change.clone()).collect());
    (unit, changes)
}

fn by_record(units: Units<Located<'_>>) -> impl Iterator<Item = Vec<Located<'_>>> {
    let mut records: IndexMap<&str, Vec<Located<'_>>> = IndexMap::new();
    for located in units.into_iter().flatten() {
        records.entry(located.key).or_default().push(located);
    }
    records.into_values()
}

/// Shows many units with few conversions, by telling from its list element which unit a change
/// comes from. Where that cannot be told, the units of a round stay together.
fn shown_in_rounds<'a>(
    units: Units<Located<'a>>,
    show: &impl Fn(Vec<Change>) -> Vec<Change>,
) -> Vec<Shown<'a>> {
    let mut groups = Vec::new();
    for round in trials::rounds(units, |it| &it.change) {
        let changes = show(round.iter().flatten().map(|it| it.change.clone()).collect());
        let places = round
            .iter()
            .map(|unit| (unit[0].change.positions(), Vec::new()));
        let mut by_place: HashMap<_, _> = places.collect();
        let is_clear = by_place.len() == round.len()
            && changes
                .iter()
                .all(|it| by_place.contains_key(&it.positions()));
        if !is_clear {
            groups.extend(by_record(round).map(|unit| shown(unit, show)));
            continue;
        }
        for change in changes {
            by_place.entry(change.positions()).or_default().push(change);
        }
        groups.extend(round.into_iter().map(|unit| {
            let changes = by_place.remove(&unit[0].change.positions());
            (unit, changes.unwrap_or_default())
        }));
    }
    groups
}

/// A record that was written directly on the member may hold anything.
fn is_well_typed(converter: &Converter, change: &Change) -> bool {
    let place = converter
        .client
        .shape
        .as_ref()
        .and_then(|shape| change::shape_at(shape, &change.path));
    let (shape, value) = match &change.edit {
        Edit::Set(value) => (place, value),
        Edit::Insert { value, .. } => (place.and_then(|list| list.element()), value),
        Edit::Remove => return true,
    };
    shape.is_none_or(|shape| mistyped(&shape, value, &mut Vec::new()).is_none())
}

/// The changes that a client of another version made to `base`, as this client would see them.
fn restate(
    converter: &Converter,
    (writer, base): (&Converter, &Value),
    changes: &[Change],
) -> Option<Vec<Change>> {
    let before = writer.show_as(base.clone(), converter).ok()?;
    let after = writer.show_as(applied(base.clone(), changes), converter);
    Some(change::between(&before, &after.ok()?))
}

/// Sorts units of changes to `view` into those that make no difference to what the member would
/// store, and the rest.
fn unheld<T>(
    converter: &Converter,
    stored: &Value,
    view: &Value,
    units: Units<T>,
    change: impl Fn(&T) -> &Change,
) -> (Units<T>, Units<T>) {
    let effect = |view: Value| Some(converter.store(view, Some(stored)).ok()?.object);
    trials::invisible(view, units, change, effect, converter.member.shape.as_ref())
}
