//! Keeps what a member cannot hold in an annotation, and gives it back on reading. Pure.
//!
//! No family says what it loses. The object is converted for the member and back again, and the
//! difference is what is retained, so every family, rule and release is served alike.

pub(crate) mod anchor;
pub(crate) mod dormant;
pub(crate) mod loss;
pub(crate) mod recall;
pub(crate) mod record;
mod templates;
#[cfg(test)]
mod tests;
mod trials;
pub(crate) mod types;

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::Value;

use super::change::{self, Change, Decided, Edit, applied};
use super::converter::{Converter, Stored, Unstorable};
use crate::api::{ApiError, object};
use crate::convert::ConvertError;
use anchor::Anchors;
use loss::Loss;
use recall::{Grain, Recalled, recall};
use record::{Field, Record, Records};
use templates::{Before, Template};

/// An object as the member holds it, taken apart.
#[derive(Debug)]
pub(crate) struct Held {
    /// The object without any record.
    pub(crate) stored: Value,
    pub(crate) records: Records,
    /// The templates that had records.
    templates: Vec<Template>,
}

impl Held {
    pub(crate) fn new(mut stored: Value, converter: &Converter) -> Self {
        let mut records = Records::take(&mut stored, &converter.kind);
        let templates = templates::take(converter, &mut stored, &mut records);
        Self {
            stored,
            records,
            templates,
        }
    }

    pub(crate) fn has_records(&self) -> bool {
        !self.records.is_empty() || !self.templates.is_empty()
    }
}

/// An object in the client's version, and the retained fields that it still lacks.
#[derive(Debug)]
pub(crate) struct Restored {
    pub(crate) base: Value,
    /// What each record changes in `base`, by its key and in the order to apply.
    pub(crate) by_record: IndexMap<String, Vec<Change>>,
    /// Those of the changes that the member could hold by now.
    pub(crate) dormant: Vec<Change>,
    /// The version that a manager's entry is to be shown in, by the key of its record.
    pub(crate) applied_as: IndexMap<String, String>,
}

impl Restored {
    /// All changes. Two managers that apply one list element mean the same one, so it comes once.
    fn changes(&self) -> Vec<&Change> {
        let mut seen = HashSet::new();
        let latest_first = self.by_record.values().flatten().rev();
        let mut changes: Vec<_> = latest_first.filter(|change| seen.insert(*change)).collect();
        changes.reverse();
        changes
    }

    /// What the client reads.
    pub(crate) fn view(&self) -> Value {
        applied(self.base.clone(), self.changes())
    }

    /// The client's `view` as it would be without the dormant fields.
    pub(crate) fn without_dormant(&self, view: &Value) -> Value {
        let dormant: HashSet<&Change> = self.dormant.iter().collect();
        let others = self
            .changes()
            .into_iter()
            .filter(|it| !dormant.contains(it));
        let mut bare = applied(self.base.clone(), others);
        if let Some(entries) = view["metadata"].get("managedFields") {
            object::set(&mut bare, &["metadata", "managedFields"], entries.clone());
        }
        bare
    }
}

/// Converts `stored` for the client, hides its records, and finds which of their fields still hold.
pub(crate) fn restore(converter: &Converter, mut stored: Value) -> Result<Restored, ConvertError> {
    if converter.kind == "ControllerRevision" && converter.client.group() == "apps" {
        restore_revision(converter, &mut stored)?;
    }
    let Held {
        stored, records, ..
    } = Held::new(stored, converter);
    let (mut by_record, mut dormant) = (IndexMap::<_, Vec<_>>::new(), Vec::new());
    let base = if records.own.is_empty() {
        converter.show(stored)?
    } else {
        let base = converter.show(stored.clone())?;
        for recalled in recall(converter, &stored, &base, &records, Grain::Together) {
            if recalled.is_dormant {
                dormant.extend_from_slice(&recalled.shown);
            }
            let changes = by_record.entry(recalled.key.to_owned()).or_default();
            changes.extend(recalled.shown);
        }
        base
    };
    let pinned = records.own.into_iter();
    let applied_as = pinned
        .filter_map(|(key, record)| Some((key, record.applied_as?)))
        .collect();
    Ok(Restored {
        applied_as,
        base,
        by_record,
        dormant,
    })
}

/// A revision's `data` is a patch with the template of a DaemonSet or a StatefulSet, which
/// `kubectl rollout undo` sends back. A ReplicaSet has its template in the same place.
fn restore_revision(converter: &Converter, revision: &mut Value) -> Result<(), ConvertError> {
    let template = &revision["data"]["spec"]["template"];
    if template.is_object() {
        let annotations = &revision["metadata"]["annotations"];
        let holder = serde_json::json!({"metadata": {"annotations": annotations}, "spec": {"template": template}});
        let mut holder = restore(&converter.for_kind("apps/v1", "ReplicaSet"), holder)?.view();
        let template = holder["spec"]["template"].take();
        object::set(revision, &["data", "spec", "template"], template);
    }
    Ok(())
}

/// The part of an object that the member takes from a write. It ignores the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Whole,
    Status,
    AllButStatus,
}

impl Part {
    fn covers(self, is_status: bool) -> bool {
        self == Self::Whole || is_status == (self == Self::Status)
    }
}

/// What it means when a write lacks a retained field that the client's version has a place for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Omission {
    /// The client read the object unrestored, so it says nothing.
    Unseen,
    /// A replace: a client of an older version than the field's may not know the field.
    Replaced,
    /// A patch: a removal is meant, except that an older client sends lists whole.
    Patched,
}

/// A write as the member is to get it, with its records still apart from the object.
#[derive(Debug)]
pub(crate) struct Prepared {
    pub(crate) stored: Stored,
    pub(crate) records: Records,
    pub(crate) loss: Loss,
}

impl Prepared {
    /// Puts the records into the object. `views` is what the client read and what it wants, unless
    /// it applies a configuration.
    pub(crate) fn write_records(
        &mut self,
        converter: &Converter,
        live: Option<&Held>,
        views: Option<(&Value, &Value)>,
    ) -> Result<(), ApiError> {
        let before = live.map(|live| Before {
            stored: &live.stored,
            records: &live.records,
            templates: &live.templates,
            views,
        });
        templates::write(converter, &mut self.stored.object, &self.records, before)?;
        self.records.write_to(&mut self.stored.object)
    }
}

/// Prepares a create, replace or patch that leaves `wanted`, an object in the client's version.
/// `withholding` takes the fields out of it that are to stay dormant.
pub(crate) fn prepare(
    converter: &Converter,
    wanted: &Value,
    withholding: &[Change],
    live: Option<&Held>,
    part: Part,
    omission: Omission,
) -> Result<Prepared, Unstorable> {
    let sent = || applied(wanted.clone(), withholding);
    let mut stored = converter.store(sent(), live.map(|live| &live.stored))?;
    if let Some(live) = live.filter(|_| converter.is_translated()) {
        stored.object = with_unshown(converter, &live.stored, stored.object);
    }
    let view = converter.show(stored.object.clone())?;
    let asked = missing(converter, &stored, &view, wanted, part);
    let lost = match withholding {
        [] => asked.clone(),
        _ => missing(converter, &stored, &view, &sent(), part),
    };
    let mut loss = Loss::new(converter, &stored, &view, &lost);

    let old = live.map(|live| live.records.clone()).unwrap_or_default();
    let (is_asked, decided) = (HashSet::<_>::from_iter(&asked), Decided::by(&asked));
    let (mut kept, mut known) = (HashSet::new(), HashSet::new());
    for recalled in recall(converter, &stored.object, &view, &old, Grain::Apart) {
        let is_restated = recalled.shown.iter().all(|it| is_asked.contains(it));
        if is_restated || is_overlooked(converter, &recalled, &decided, omission) {
            kept.extend(recalled.fields.iter().map(|field| (recalled.key, *field)));
            known.extend(recalled.shown);
        }
    }
    let missing = Vec::from_iter(asked.iter().filter(|change| !known.contains(*change)));
    loss.is_new = !missing.is_empty() || asked.is_empty();

    let mut records = old.clone();
    for (key, record) in &mut records.own {
        let stays = |field: &Field| {
            !part.covers(field.is_status()) || kept.contains(&(key.as_str(), field))
        };
        record.fields.retain(stays);
    }
    if !missing.is_empty() {
        let record = records.own.entry(record::KEY.to_owned());
        let fields = &mut record
            .or_insert_with(|| Record::new(&converter.kind))
            .fields;
        let (version, mut view) = (&converter.client.api_version, Anchors::of(&view));
        fields.extend(missing.iter().map(|it| Field::new(version, it, &mut view)));
    }
    Ok(Prepared {
        stored,
        records,
        loss,
    })
}

/// The changes to retain: what `wanted` has and its round trip, `view`, lacks.
pub(crate) fn missing(
    converter: &Converter,
    stored: &Stored,
    view: &Value,
    wanted: &Value,
    part: Part,
) -> Vec<Change> {
    let mut changes = change::between(view, wanted);
    changes.retain(|change| {
        part.covers(change.is_under(&["status"]))
            && !change.is_under(&["metadata", "managedFields"])
            && !change.is_idle(view, converter.client.shape.as_ref())
    });
    // A real server adds things to a built-in kind too. There, only what was added to please the
    // member is taken out again.
    let matters = |unit: &Vec<Change>| {
        converter.is_custom()
            || !stored.notes.is_empty()
            || !stored.respelled.is_empty()
            || unit.iter().any(|change| change.edit != Edit::Remove)
    };
    let units = change::units(changes, |change| change).into_iter();
    units.filter(matters).flatten().collect()
}

/// Whether the write is silent about these fields, rather than against them.
fn is_overlooked(
    converter: &Converter,
    recalled: &Recalled<'_>,
    decided: &Decided<'_>,
    omission: Omission,
) -> bool {
    let mut fields = recalled.fields.iter();
    let is_newer = fields.all(|field| converter.is_older_than(&field.api_version));
    recalled.shown.iter().all(|change| {
        let excused = match omission {
            Omission::Unseen => true,
            Omission::Replaced => is_newer,
            Omission::Patched => is_newer && change.is_in_list(),
        };
        excused && !decided.overlaps(change)
    })
}

/// Carries over what the member holds and the client's version has no place for. This is
/// retention the other way round: a difference stays if the client cannot tell.
fn with_unshown(converter: &Converter, live: &Value, next: Value) -> Value {
    let returned = converter.show(live.clone()).ok();
    let Some(returned) = returned.and_then(|view| converter.store(view, Some(live)).ok()) else {
        return next;
    };
    let returned = returned.object;
    let (mut from, mut to) = (Anchors::of(&returned), Anchors::of(&next));
    let unshown = change::between(&returned, live)
        .into_iter()
        .filter(|change| !change.is_idle(&returned, converter.member.shape.as_ref()))
        .filter_map(|change| {
            let path = from.follow(&change.path, &mut to)?;
            Some(Change { path, ..change })
        });
    let units = change::units(unshown.collect(), |change| change);
    let effect = |stored| converter.show(stored).ok();
    let (units, _) = trials::invisible(
        &next,
        units,
        |change| change,
        effect,
        converter.client.shape.as_ref(),
    );
    applied(next, units.iter().flatten())
}
