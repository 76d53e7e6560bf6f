//! Puts retained fields into the templates that they belong to, so that controllers copy them.
//!
//! An object's own records are the authority. Each field inside a template is repeated in that
//! template's annotations, as a record of the kind that the template makes. So a ReplicaSet, a
//! revision, a Job or a Pod reads back as its owner does, and changing only a retained field rolls
//! out a new revision, as on a real server.
//!
//! A controller reuses a revision only if the template is equal, so these annotations depend on the
//! fields alone, not on who wrote them or how. Each field has a key of its own, which also lets
//! several managers apply to one template.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::anchor::{Anchor, Anchors};
use super::record::{Field, INHERITED, KEY, Record, Records};
use crate::api::ApiError;
use crate::schema::Step;
use crate::translate::change::{self, Edit};
use crate::translate::converter::Converter;

/// The kinds whose annotations a controller copies to a ReplicaSet or a revision.
const OWNERS: [&str; 3] = ["Deployment", "DaemonSet", "StatefulSet"];

/// One template of an object.
#[derive(Debug)]
pub(crate) struct Template {
    path: Vec<Step>,
    /// The apiVersion and kind of what a controller makes from it.
    makes: (&'static str, &'static str),
    /// Whether a server lets it change.
    is_mutable: bool,
    /// The records that it had.
    records: Records,
}

/// The templates of `object`, inner ones first. They have the same place in every version.
fn find(converter: &Converter, object: &Value) -> Vec<Template> {
    const POD: (&str, &str) = ("v1", "Pod");
    let template = |keys: &[&str], makes, is_mutable| Template {
        path: keys
            .iter()
            .map(|key| Step::Key((*key).to_owned()))
            .collect(),
        makes,
        is_mutable,
        records: Records::default(),
    };
    let mut templates = match (converter.client.group(), converter.kind.as_str()) {
        ("apps" | "extensions", "Deployment" | "ReplicaSet" | "DaemonSet" | "StatefulSet")
        | ("", "ReplicationController") => vec![template(&["spec", "template"], POD, true)],
        ("batch", "Job") => vec![template(&["spec", "template"], POD, false)],
        ("batch", "CronJob") => vec![
            template(&["spec", "jobTemplate", "spec", "template"], POD, true),
            template(&["spec", "jobTemplate"], ("batch/v1", "Job"), true),
        ],
        _ => return Vec::new(),
    };
    let claims = object["spec"]["volumeClaimTemplates"].as_array();
    for index in 0..claims.map_or(0, Vec::len) {
        let makes = ("v1", "PersistentVolumeClaim");
        let mut claim = template(&["spec", "volumeClaimTemplates"], makes, false);
        claim.path.push(Step::Index(index));
        templates.push(claim);
    }
    templates
}

/// Takes the records out of the templates of `object`. Those of their fields that `records`, the
/// object's own, do not mention are added to them as [`INHERITED`].
pub(super) fn take(
    converter: &Converter,
    object: &mut Value,
    records: &mut Records,
) -> Vec<Template> {
    let mut templates = find(converter, object);
    for template in &mut templates {
        if let Some(place) = change::find_mut(object, &template.path) {
            template.records = Records::take(place, template.makes.1);
        }
    }
    templates.retain(|template| !template.records.is_empty());
    let mut anchors = Anchors::of(object);
    let mut inherited = Vec::new();
    for template in &templates {
        let prefix = anchors.anchor(&template.path);
        let fields = template.records.own.values().flat_map(|it| &it.fields);
        inherited.extend(fields.map(|field| Field {
            path: [&prefix[..], &field.path].concat(),
            ..field.clone()
        }));
    }
    // A template that an earlier kubemeld wrote has no records, but its owner's were copied along.
    if templates.is_empty() && converter.kind == "ReplicaSet" {
        let prefix = ["spec", "template"].map(|key| Anchor::Key(key.to_owned()));
        inherited = records.of_owner(&OWNERS);
        inherited.retain(|field| field.path.starts_with(&prefix));
    }
    let own = records.own.values().flat_map(|record| &record.fields);
    let own: HashSet<&[Anchor]> = own.map(|field| &field.path[..]).collect();
    inherited.retain(|field| !own.contains(&field.path[..]));
    for field in &mut inherited {
        field.api_version.clone_from(&converter.client.api_version);
    }
    if !inherited.is_empty() {
        let mut record = Record::new(&converter.kind);
        record.fields = inherited;
        records.own.insert(INHERITED.to_owned(), record);
    }
    templates
}

/// What a write finds on the member.
pub(super) struct Before<'a> {
    pub(super) stored: &'a Value,
    pub(super) records: &'a Records,
    pub(super) templates: &'a [Template],
    /// What the client read and what it wants, unless it applies a configuration.
    pub(super) views: Option<(&'a Value, &'a Value)>,
}

/// Repeats the fields of `records` in the templates of `object`. A template that the write does not
/// change keeps the annotations that it has, so that the write restarts no pod.
pub(super) fn write(
    converter: &Converter,
    object: &mut Value,
    records: &Records,
    before: Option<Before<'_>>,
) -> Result<(), ApiError> {
    let templates = find(converter, object);
    let mut derived = derive(&templates, object, records);
    if let Some(before) = before {
        let earlier = derive(&templates, before.stored, before.records);
        for ((template, now), earlier) in templates.iter().zip(&mut derived).zip(earlier) {
            let at = |object| change::find(object, &template.path).unwrap_or(&Value::Null);
            // A manifest leaves out the defaults that the member has added.
            let edits = change::between(at(before.stored), at(object));
            let is_edited = edits.iter().any(|change| change.edit != Edit::Remove);
            let has_same_fields = match before.views {
                Some((read, wanted)) => now.own == earlier.own || at(read) == at(wanted),
                None => (now.own.iter()).all(|(key, it)| earlier.own.get(key) == Some(it)),
            };
            if !has_same_fields || template.is_mutable && is_edited {
                continue;
            }
            let found = before.templates.iter().find(|it| it.path == template.path);
            let found = found.map(|it| it.records.clone()).unwrap_or_default();
            match before.views {
                Some(_) => *now = found,
                None => now.own.retain(|key, _| found.own.contains_key(key)),
            }
        }
    }
    for (template, records) in templates.iter().zip(derived) {
        if let Some(place) = change::find_mut(object, &template.path) {
            records.write_to(place)?;
        }
    }
    Ok(())
}

/// For each template, the records of the fields that are in it and in no inner one.
fn derive(templates: &[Template], object: &Value, records: &Records) -> Vec<Records> {
    let mut derived = vec![Records::default(); templates.len()];
    let by_path: HashMap<_, usize> = templates.iter().map(|it| &it.path).zip(0..).collect();
    let mut anchors = Anchors::of(object);
    let ranked = records
        .ranked()
        .into_iter()
        .filter(|_| !templates.is_empty());
    for field in ranked.flat_map(|(_, record)| &record.fields) {
        let mut lengths = (2..field.path.len().min(5)).rev();
        let found = lengths.find_map(|length| {
            let path = anchors.locate(&field.path[..length])?;
            Some((*by_path.get(&path)?, &field.path[length..]))
        });
        let Some((index, path)) = found else {
            continue;
        };
        let (api_version, kind) = templates[index].makes;
        let mut edit = field.edit.clone();
        let mut identity = serde_json::json!(path);
        match &mut edit {
            Edit::Set(value) => canonicalize(value),
            Edit::Insert { index, value } => {
                canonicalize(value);
                identity = serde_json::json!([identity, index]);
            }
            Edit::Remove => {}
        }
        identity.sort_all_objects();
        let mut record = Record::new(kind);
        record.fields.push(Field {
            api_version: api_version.to_owned(),
            path: path.iter().map(Anchor::sorted).collect(),
            edit,
        });
        let key = format!("{KEY}-{:016x}", xxh3_64(identity.to_string().as_bytes()));
        derived[index].own.insert(key, record);
    }
    derived
}

/// Removes what differs between a manifest and a typed client's form of it: order and nulls.
fn canonicalize(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.sort_keys();
            fields.values_mut().for_each(canonicalize);
        }
        Value::Array(elements) => elements.iter_mut().for_each(canonicalize),
        _ => {}
    }
}
