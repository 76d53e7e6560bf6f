//! Shows `managedFields` as a server of the client's version would, and takes them back. Pure.
//!
//! The member tracks ownership, in its own version and with the annotations of retained fields.
//! A client such as Argo CD compares each entry with its manifest, so it must find its own version
//! there, the fields that it sent, and no others.
//!
//! No family says how to convert a field set. The part of the object that an entry owns is
//! converted, and the set follows the difference.

mod field_set;
pub(crate) mod places;
pub(crate) mod text;

use std::collections::HashSet;

use serde_json::Value;

use super::change::{Change, applied};
use super::converter::{Converter, NAME_LABEL, Side};
use super::retained::record::{self, INHERITED, is_retained_key};
use super::retained::{self, Restored};
use crate::api::object;
use crate::convert::{ConvertError, Form};
use crate::schema::FieldPath;
use field_set::{FieldSet, owned_paths};
use places::{Difference, Path, owned_part};

const PATH: [&str; 2] = ["metadata", "managedFields"];

/// An object as the client reads it.
#[derive(Debug)]
pub(crate) struct View {
    pub(crate) object: Value,
    /// What it was put together from, if it has records.
    pub(crate) restored: Option<Restored>,
}

impl View {
    /// Converts `stored`, restores its retained fields and shows its managers.
    pub(crate) fn of(converter: &Converter, mut stored: Value) -> Result<Self, ConvertError> {
        // Restoring copies the object several times, so the entries wait outside.
        let mut entries = object::get_mut(&mut stored, &PATH).map(Value::take);
        let restored = retained::restore(converter, stored)?;
        let (mut object, restored) =
            match restored.by_record.is_empty() && restored.applied_as.is_empty() {
                true => (restored.base, None),
                false => (restored.view(), Some(restored)),
            };
        let appliers = entries.iter().flat_map(Value::as_array).flatten();
        let mut appliers = appliers.filter(|entry| entry["operation"] == "Apply");
        let pinned = appliers.find_map(|entry| restored.as_ref()?.applied_as.get(&key_of(entry)));
        for entry in entries.iter_mut().flat_map(Value::as_array_mut).flatten() {
            show(converter, entry, Some(&object), restored.as_ref(), pinned);
        }
        if let Some(entries) = entries {
            object::set(&mut object, &PATH, entries);
        }
        Ok(Self { object, restored })
    }
}

/// Shows the entries of an object of which only the metadata is known.
pub(crate) fn show_in_metadata(converter: &Converter, object: &mut Value) {
    let entries = object::get_mut(object, &PATH).and_then(Value::as_array_mut);
    for entry in entries.into_iter().flatten() {
        show(converter, entry, None, None, None);
    }
}

/// `pinned` is the version in which one of the object's appliers must find every entry.
fn show(
    converter: &Converter,
    entry: &mut Value,
    view: Option<&Value>,
    restored: Option<&Restored>,
    pinned: Option<&String>,
) {
    let (mut set, is_applier) = (FieldSet::take(entry), entry["operation"] == "Apply");
    if converter.is_translated() {
        convert(converter, entry, &mut set, view, &converter.client);
    }
    let keys = records_in(set.tree());
    keys.iter().for_each(|path| set.remove_from_map(path));
    if is_applier && converter.lacks_name_label() {
        set.remove_from_map(&steps(&["metadata", "labels", NAME_LABEL]));
    }
    let is_clients = entry["apiVersion"] == converter.client.api_version.as_str();
    if let Some(restored) = restored.filter(|_| is_clients) {
        let owned = restored
            .by_record
            .iter()
            .filter(|(key, _)| match key.as_str() {
                INHERITED => keys.iter().any(|path| path.len() > 3),
                key => keys.contains(&steps(&["metadata", "annotations", key])),
            });
        let changes: Vec<&Change> = owned.flat_map(|(_, changes)| changes).collect();
        if !changes.is_empty() {
            let shape = converter.client.shape.as_ref();
            let with = applied(restored.base.clone(), changes);
            let difference = Difference::between((&restored.base, shape), (&with, shape));
            set.shift(&difference, is_applier);
        }
    }
    let known = pinned.and_then(|version| converter.family.as_ref()?.version(version));
    if let Some(version) = known {
        convert(
            converter,
            entry,
            &mut set,
            view,
            &converter.side(&version.api_version),
        );
    }
    set.put_back(entry);
}

/// Puts the entries of `wanted`, which a client sent, into the member's terms, and says whether that
/// changed any. `live` is the object as the member holds it and as the client reads it.
pub(crate) fn take_back(
    converter: &Converter,
    wanted: &mut Value,
    live: Option<(&Value, &View)>,
) -> bool {
    let Some(Value::Array(sent)) = object::get_mut(wanted, &PATH)
        .filter(|it| it.is_array())
        .map(Value::take)
    else {
        return false;
    };
    let mut unsent: Vec<(&Value, &Value)> = match live {
        Some((raw, view)) => entries(&view.object).iter().zip(entries(raw)).collect(),
        None => Vec::new(),
    };
    let for_member = sent.iter().map(|entry| {
        // An entry that comes back as it was shown is the member's own, exactly.
        match unsent.iter().position(|(shown, _)| *shown == entry) {
            Some(index) => unsent.remove(index).1.clone(),
            None => for_member(converter, entry.clone(), &sent, wanted, live),
        }
    });
    let taken: Vec<Value> = for_member.collect();
    let is_changed = taken != sent;
    object::set(wanted, &PATH, taken);
    is_changed
}

fn for_member(
    converter: &Converter,
    mut entry: Value,
    sent: &[Value],
    wanted: &Value,
    live: Option<(&Value, &View)>,
) -> Value {
    let mut set = FieldSet::take(&mut entry);
    let version = entry["apiVersion"].as_str().unwrap_or_default();
    let offer = converter.offer.as_ref();
    let is_served = offer
        .and_then(|offer| offer.lookup_kind(version, &converter.kind))
        .is_none_or(|offered| offered.is_native());
    let mut context = wanted;
    if let Some((raw, view)) = live
        && let Some(restored) = &view.restored
        && version == converter.client.api_version
    {
        own_records(converter, &entry, sent, &mut set, raw, restored);
        context = &restored.base;
    }
    if !is_served {
        convert(
            converter,
            &mut entry,
            &mut set,
            Some(context),
            &converter.member,
        );
    }
    set.put_back(&mut entry);
    entry
}

/// Whoever is given a retained field must own its record, or the field would stay when that manager
/// applies a configuration without it.
fn own_records(
    converter: &Converter,
    entry: &Value,
    sent: &[Value],
    set: &mut FieldSet,
    raw: &Value,
    restored: &Restored,
) {
    let shape = converter.client.shape.as_ref();
    // The record of an applier that keeps its entry stays that applier's alone.
    let appliers = sent.iter().filter(|other| other["operation"] == "Apply");
    let mut kept: HashSet<String> = appliers.map(key_of).collect();
    kept.remove(&key_of(entry));
    let records = restored.by_record.iter();
    for (key, changes) in records.filter(|(key, _)| *key != INHERITED && !kept.contains(*key)) {
        let with = applied(restored.base.clone(), changes);
        let (without, with) = ((&restored.base, shape), (&with, shape));
        let retained = Difference::between(without, with).gained;
        if !retained.iter().any(|(path, _)| set.contains(path)) {
            continue;
        }
        set.shift(
            &Difference::between(with, without),
            entry["operation"] == "Apply",
        );
        // The record's earlier owner also has its repetitions in templates.
        let annotation = steps(&["metadata", "annotations", key]);
        let owners = entries(raw).iter().map(|it| records_in(&it["fieldsV1"]));
        let repeated = owners.filter(|keys| keys.contains(&annotation)).flatten();
        repeated
            .filter(|path| path.len() > 3)
            .for_each(|path| set.insert(&path));
        set.insert(&annotation);
    }
}

/// Converts an entry and its field set to the version `to`. `view` is the object in the client's
/// version.
fn convert(
    converter: &Converter,
    entry: &mut Value,
    set: &mut FieldSet,
    view: Option<&Value>,
    to: &Side,
) {
    let Some(from) = entry["apiVersion"]
        .as_str()
        .filter(|it| *it != to.api_version)
    else {
        return;
    };
    let from = converter.side(from);
    let parts = view.and_then(|view| {
        let whole = converter.convert(view.clone(), &converter.client, &from, Form::Whole);
        let part = owned_part(set.tree(), &whole.ok()?, from.shape.as_ref());
        let converted = converter.convert(part.clone(), &from, to, Form::Partial);
        Some((part, converted.ok()?))
    });
    match parts {
        Some((part, converted)) => set.shift(
            &Difference::between(
                (&part, from.shape.as_ref()),
                (&converted, to.shape.as_ref()),
            ),
            entry["operation"] == "Apply",
        ),
        None => set.rename(|path| renamed(converter, path, &from, to)),
    }
    object::set(entry, &["apiVersion"], to.api_version.as_str());
}

/// A path as the family renames it. This is the best guess where there are no values to convert.
fn renamed(converter: &Converter, path: &Path, from: &Side, to: &Side) -> Path {
    let is_plain = |step: &String| {
        step.strip_prefix("f:")
            .is_some_and(|it| !it.contains(['.', '[']))
    };
    let (head, tail) = path.split_at(path.iter().take_while(|step| is_plain(step)).count());
    let text = Vec::from_iter(head.iter().map(|step| &step[2..])).join(".");
    let moved = converter.family.as_ref().and_then(|family| {
        let moved = family.map_path(&FieldPath::parse(&text), &from.api_version, &to.api_version);
        Some(moved.first()?.to_string())
    });
    match moved.filter(|moved| *moved != text && !moved.contains('[')) {
        Some(moved) => [&steps(&Vec::from_iter(moved.split('.'))), tail].concat(),
        None => path.clone(),
    }
}

/// The places in the tree of a set that are annotations of retained fields.
fn records_in(tree: &Value) -> Vec<Path> {
    owned_paths(tree, |path| match path {
        [.., "f:annotations", key] => key.strip_prefix("f:").is_some_and(is_retained_key),
        _ => false,
    })
}

/// The key of the record of an entry's manager.
fn key_of(entry: &Value) -> String {
    let manager = entry["manager"].as_str().unwrap_or_default();
    record::key_of(manager, entry["subresource"].as_str())
}

fn steps(fields: &[&str]) -> Path {
    fields.iter().map(|field| format!("f:{field}")).collect()
}

fn entries(object: &Value) -> &[Value] {
    let entries = object["metadata"]["managedFields"].as_array();
    entries.map_or(&[], Vec::as_slice)
}
