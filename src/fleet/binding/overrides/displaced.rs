//! The annotations in which a copy keeps the values that overrides have displaced.
//!
//! Each field has an annotation of its own, whose text depends on the field alone. So several
//! managers can apply to one object, and a controller finds an earlier revision equal to a template
//! that is rolled back. A field of a pod template that has revisions is recorded in that template,
//! so that a ReplicaSet or a ControllerRevision reads back as its owner did.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::field::{Field, Step};
use super::versions::Versions;
use crate::api::object;

/// The start of each annotation's key.
pub(crate) const PREFIX: &str = "kubemeld.io/displaced-";

/// The annotation that holds a digest of the `kubemeld.io/overrides` which came through a fleet.
pub(crate) const ACCEPTED: &str = "kubemeld.io/displaced-by";

/// The key of the record of `spec.replicas`, which lists read of every copy.
pub(crate) const REPLICAS: &str = "kubemeld.io/displaced-c7c36dd457087a3c";

const FORMAT: u32 = 1;
const TEMPLATE: [&str; 2] = ["spec", "template"];
const REVISION_TEMPLATE: [&str; 3] = ["data", "spec", "template"];
const ANNOTATIONS: [&str; 2] = ["metadata", "annotations"];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    v: u32,
    /// The kind and version that the path is of. A pod template is the same in all, and has neither.
    /// Controllers copy annotations to other kinds, where they count for nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    api_version: Option<String>,
    #[serde(flatten)]
    field: Field,
}

/// One annotation of a copy.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    is_in_template: bool,
    pub(crate) key: String,
    text: Value,
    /// The field, with exactly what the copy holds. `None` if the client's version has no such field.
    pub(crate) field: Option<Field>,
    /// Whether the copy still has the override's value, which is false after a direct edit.
    pub(crate) is_held: bool,
}

impl Record {
    pub(crate) fn new(object: &Value, field: Field) -> Self {
        let has_revisions = matches!(
            object["kind"].as_str(),
            Some("Deployment" | "DaemonSet" | "StatefulSet")
        ) && is_workload_version(object);
        let is_in_template =
            has_revisions && field.is_under(&TEMPLATE) && field.path.len() > TEMPLATE.len();
        let own = |key: &str| {
            object[key]
                .as_str()
                .filter(|_| !is_in_template)
                .map(str::to_owned)
        };
        let path = field.path[if is_in_template { TEMPLATE.len() } else { 0 }..].to_vec();
        let mut stored = serde_json::json!(Stored {
            v: FORMAT,
            kind: own("kind"),
            api_version: own("apiVersion"),
            field: Field {
                path,
                ..field.clone()
            },
        });
        stored.sort_all_objects();
        Self {
            is_in_template,
            key: format!(
                "{PREFIX}{:016x}",
                xxh3_64(&object::to_bytes(&stored["path"]))
            ),
            text: stored.to_string().into(),
            field: Some(field),
            is_held: true,
        }
    }

    /// Goes back to the override's value as it was sent, from what the member has made of it.
    pub(crate) fn drop_defaults(&mut self) {
        let stored = self
            .text
            .as_str()
            .and_then(|it| serde_json::from_str::<Stored>(it).ok());
        if let Some((field, stored)) = self.field.as_mut().zip(stored) {
            field.now = stored.field.now;
        }
    }

    pub(crate) fn is_stored_in(&self, copy: &Value) -> bool {
        let holder = if self.is_in_template {
            &copy["spec"]["template"]
        } else {
            copy
        };
        holder["metadata"]["annotations"][&self.key] == self.text
    }

    /// Whether both records keep the same two values of one field.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.key == other.key && self.text == other.text
    }

    /// Gives `object` the overridden values of `records`, and their annotations.
    pub(crate) fn write_all(object: &mut Value, records: &[Self]) {
        let held = records.iter().filter(|record| record.is_held);
        let fields: Vec<Field> = held.filter_map(|record| record.field.clone()).collect();
        Field::set_all(object, &fields);
        for record in records {
            let holder = if record.is_in_template {
                &TEMPLATE[..]
            } else {
                &[]
            };
            let path = [holder, &ANNOTATIONS, &[&record.key]].concat();
            object::set(object, &path, record.text.clone());
        }
    }
}

fn is_workload_version(object: &Value) -> bool {
    let group = object::split_api_version(object["apiVersion"].as_str().unwrap_or_default()).0;
    matches!(group, "apps" | "extensions")
}

/// Where the pod template is that can have records.
fn template(object: &Value) -> &'static [&'static str] {
    match object["kind"] == "ControllerRevision" {
        true => &REVISION_TEMPLATE,
        false => &TEMPLATE,
    }
}

pub(crate) fn has_records(copy: &Value) -> bool {
    let template = template(copy).iter().fold(copy, |place, key| &place[key]);
    let maps = [copy, template].map(|holder| holder["metadata"]["annotations"].as_object());
    maps.into_iter()
        .flatten()
        .flat_map(Map::keys)
        .any(|key| key.starts_with(PREFIX))
}

/// Whether every record of a copy is of `api_version`, and of a field under one of `paths`.
pub(crate) fn lie_within(copy: &Value, api_version: &str, paths: &[&[&str]]) -> bool {
    let holders = [(copy, 0), (&copy["spec"]["template"], TEMPLATE.len())];
    holders.into_iter().all(|(holder, depth)| {
        let annotations = holder["metadata"]["annotations"]
            .as_object()
            .into_iter()
            .flatten();
        let records = annotations.filter(|(key, _)| key.starts_with(PREFIX));
        let mut stored =
            records.filter_map(|(_, text)| serde_json::from_str::<Stored>(text.as_str()?).ok());
        stored.all(|it| {
            let mut keys = paths
                .iter()
                .filter_map(|path| path.strip_prefix(&TEMPLATE[..depth]));
            it.api_version.is_none_or(|own| own == api_version)
                && keys.any(|keys| it.field.is_under(keys))
        })
    })
}

/// Removes the annotations of `holder` that have the prefix, and gives them.
fn take(holder: &mut Value) -> Vec<(String, Value)> {
    let keys = holder["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flat_map(Map::keys);
    let keys: Vec<String> = keys
        .filter(|key| key.starts_with(PREFIX))
        .cloned()
        .collect();
    let taken = keys.into_iter().filter_map(|key| {
        let text = object::take_annotation(holder, &key)?;
        Some((key, text))
    });
    taken.collect()
}

/// Removes the records from what a client has sent, since only kubemeld writes them.
pub(crate) fn strip(object: &mut Value) {
    take(object);
    object::get_mut(object, &TEMPLATE).map(take);
}

/// Turns a copy back into the object that the client wrote, and gives the records that it had.
/// A field that was since changed on the member stays as it is there.
pub(crate) fn restore(copy: &mut Value, versions: &Versions) -> Vec<Record> {
    let template = template(copy);
    let own = take(copy).into_iter().map(|taken| (false, taken));
    let nested = object::get_mut(copy, template)
        .map(take)
        .into_iter()
        .flatten();
    let (mut records, mut foreign) = (Vec::new(), BTreeMap::<String, Vec<Record>>::new());
    for (is_in_template, (key, text)) in own.chain(nested.map(|taken| (true, taken))) {
        let stored = text
            .as_str()
            .and_then(|it| serde_json::from_str::<Stored>(it).ok());
        let stored = stored.filter(|it| {
            it.v == FORMAT && (is_in_template || it.kind.as_deref() == copy["kind"].as_str())
        });
        let mut record = Record {
            is_in_template,
            key,
            text,
            field: None,
            is_held: false,
        };
        let Some(Stored {
            api_version,
            mut field,
            ..
        }) = stored
        else {
            records.push(record);
            continue;
        };
        if is_in_template {
            let prefix = template.iter().map(|key| Step::Key((*key).to_owned()));
            field.path.splice(..0, prefix);
        }
        record.field = Some(field);
        match api_version.filter(|it| copy["apiVersion"] != **it) {
            Some(version) => foreign.entry(version).or_default().push(record),
            None => records.push(record),
        }
    }
    undo(copy, &mut records);
    for (version, mut group) in foreign {
        let overridden = copy.clone();
        // A copy that cannot be converted is shown as it really is.
        let _ = versions.edit(copy, &version, |copy| {
            undo(copy, &mut group);
            Ok(())
        });
        let fields = Field::between(copy, &overridden);
        if fields.is_empty() {
            records.extend(group.into_iter().map(|it| Record { field: None, ..it }));
        }
        records.extend(fields.into_iter().map(|field| Record::new(copy, field)));
    }
    records
}

fn undo(copy: &mut Value, records: &mut [Record]) {
    let mut reversed = Vec::new();
    for record in records {
        if let Some(field) = record.field.as_mut().filter(|it| it.is_held_by(copy)) {
            record.is_held = true;
            field.now = field.value_in(copy).cloned();
            reversed.push(field.reversed());
        }
    }
    Field::set_all(copy, &reversed);
}

/// The replicas that an override has displaced, as the client's and the member's number. A
/// ReplicaSet has its Deployment's record too, since their controller copies annotations.
pub(crate) fn replicas(copy: &Value) -> Option<(i64, i64)> {
    let field = serde_json::from_str::<Stored>(object::annotation(copy, REPLICAS)?)
        .ok()?
        .field;
    let was = field.was.map_or(Some(1), |it| it.as_i64());
    was.zip(field.now?.as_i64())
}

/// Shows a copy whose replicas are overridden in proportion to the number that the client wrote,
/// so that it reads as ready exactly when the member's own number is reached. Says whether it is such a copy.
pub(crate) fn rescale(copy: &mut Value) -> bool {
    let Some((was, now)) = replicas(copy).filter(|(_, now)| copy["spec"]["replicas"] == *now)
    else {
        return false;
    };
    object::set(copy, &["spec", "replicas"], was);
    let fields = copy
        .get_mut("status")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten();
    for (_, count) in fields.filter(|(key, _)| *key == "replicas" || key.ends_with("Replicas")) {
        if let Some(own) = count.as_i64() {
            *count = match own < now {
                true => own.saturating_mul(was) / now.max(1),
                false => was.saturating_add(own.saturating_sub(now)),
            }
            .into();
        }
    }
    // A server leaves out a count of zero.
    for key in [
        "replicas",
        "updatedReplicas",
        "readyReplicas",
        "availableReplicas",
    ] {
        if now == 0 && copy["status"].is_object() && copy["status"][key].is_null() {
            object::set(copy, &["status", key], was);
        }
    }
    true
}
