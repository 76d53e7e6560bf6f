//! The stored format: the annotation `kubemeld.io/retained`, and one like it per applying manager.
//!
//! To server-side apply an annotation is one field with one owner. With a key each, managers do
//! not conflict over it, and the member removes a manager's record when it applies none.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::anchor::{Anchor, Anchors};
use crate::api::{ApiError, limits, object};
use crate::translate::change::{Change, Edit};

/// The key of what was written by create, replace or patch, and the start of all others.
pub(crate) const KEY: &str = "kubemeld.io/retained";

/// Finds the key of any record in a body of any format.
pub(crate) static MARKER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(KEY));

/// Stands for the fields that an object has only through a template that was copied into it. No
/// annotation has this key.
pub(crate) const INHERITED: &str = "";

const VERSION: u64 = 1;

/// All annotations of an object share 256 KiB, so a longer record is packed.
const MAX_PLAIN: usize = 16 << 10;
const PACKED: &str = "gzip:";

/// Whether an annotation holds what one member cannot. It is never copied to another member.
pub(crate) fn is_retained_key(key: &str) -> bool {
    key.strip_prefix(KEY)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}

/// The key of an applying manager's record. It is a hash, since a manager's name may hold anything.
pub(crate) fn key_of(manager: &str, subresource: Option<&str>) -> String {
    let owner = format!("{manager}\n{}", subresource.unwrap_or_default());
    format!(
        "{KEY}-{:016x}",
        xxhash_rust::xxh3::xxh3_64(owner.as_bytes())
    )
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    version: u64,
    /// The kind that it was written for. A ReplicaSet inherits its Deployment's annotations.
    kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) manager: Option<String>,
    /// Where records disagree the highest wins: it is the one that was forced last.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) rank: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) fields: Vec<Field>,
    /// On a member without server-side apply: which fields the manager applied, without values.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub(crate) applied: Value,
    /// The apiVersion in which the manager's entry of `managedFields` is shown to every client.
    #[serde(default, rename = "appliedAs", skip_serializing_if = "Option::is_none")]
    pub(crate) applied_as: Option<String>,
}

fn is_zero(rank: &u32) -> bool {
    *rank == 0
}

/// One difference between what a client of `api_version` wrote and what the member gives back.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Field {
    pub(crate) api_version: String,
    pub(super) path: Vec<Anchor>,
    pub(super) edit: Edit,
}

impl Field {
    pub(crate) fn new(api_version: &str, change: &Change, view: &mut Anchors<'_>) -> Self {
        Self {
            api_version: api_version.to_owned(),
            path: view.anchor(&change.path),
            edit: change.edit.clone(),
        }
    }

    pub(crate) fn locate(&self, view: &mut Anchors<'_>) -> Option<Change> {
        Some(Change {
            path: view.locate(&self.path)?,
            edit: self.edit.clone(),
        })
    }

    pub(crate) fn is_status(&self) -> bool {
        matches!(self.path.first(), Some(Anchor::Key(key)) if key == "status")
    }
}

impl Record {
    pub(crate) fn new(kind: &str) -> Self {
        Self {
            version: VERSION,
            kind: kind.to_owned(),
            manager: None,
            rank: 0,
            fields: Vec::new(),
            applied: Value::Null,
            applied_as: None,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.applied.is_null() && self.applied_as.is_none()
    }

    fn encode(&self) -> Result<String, ApiError> {
        let plain = serde_json::to_string(self).unwrap_or_default();
        if plain.len() <= MAX_PLAIN {
            return Ok(plain);
        }
        // A longer record could be packed, but would not be read again.
        if plain.len() > limits::REQUEST_BODY {
            return Err(ApiError::too_large(format!(
                "the {} fields that the member cannot hold are too many to retain; split this {} \
                 into smaller ones",
                self.fields.len(),
                self.kind
            )));
        }
        let mut packer = GzEncoder::new(Vec::new(), Compression::default());
        let packed = packer
            .write_all(plain.as_bytes())
            .and_then(|()| packer.finish());
        let packed = packed.map_err(ApiError::internal)?;
        Ok(format!("{PACKED}{}", STANDARD.encode(packed)))
    }
}

/// A measure, in bytes, of the work that converting `json` takes. Retained fields multiply it.
pub(crate) fn weight(json: &[u8]) -> usize {
    match MARKER.find(json) {
        None => json.len(),
        Some(_) if memchr::memmem::find(json, PACKED.as_bytes()).is_some() => limits::REQUEST_BODY,
        Some(_) => json.len() * 8,
    }
}

fn decode(text: &str) -> Option<Value> {
    let Some(packed) = text.strip_prefix(PACKED) else {
        return serde_json::from_str(text).ok();
    };
    let packed = STANDARD.decode(packed).ok()?;
    let mut plain = Vec::new();
    let mut bounded = GzDecoder::new(packed.as_slice()).take(limits::REQUEST_BODY as u64);
    bounded.read_to_end(&mut plain).ok()?;
    serde_json::from_slice(&plain).ok()
}

/// The records of one object, by annotation key.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Records {
    pub(crate) own: BTreeMap<String, Record>,
    /// Inherited from an owner, or damaged: never restored, and left as they are.
    strange: BTreeMap<String, Value>,
    /// Written by a newer kubemeld: left as they are, and never overwritten.
    newer: BTreeMap<String, Value>,
}

impl Records {
    /// Takes the records out of the object's annotations.
    pub(crate) fn take(object: &mut Value, kind: &str) -> Self {
        let annotations = object["metadata"]["annotations"].as_object();
        let keys = annotations.into_iter().flat_map(|map| map.keys());
        let keys: Vec<String> = keys.filter(|key| is_retained_key(key)).cloned().collect();
        let mut records = Self::default();
        for key in keys {
            let text = object::take_annotation(object, &key).unwrap_or_default();
            let parsed = text.as_str().and_then(decode).unwrap_or_default();
            if parsed["version"]
                .as_u64()
                .is_some_and(|version| version > VERSION)
            {
                records.newer.insert(key, text);
            } else if let Ok(record) = Record::deserialize(&parsed)
                && record.kind == kind
            {
                records.own.insert(key, record);
            } else {
                records.strange.insert(key, text);
            }
        }
        records
    }

    /// The fields of the records that a controller copied here from an owner of one of these kinds.
    pub(super) fn of_owner(&self, kinds: &[&str]) -> Vec<Field> {
        let parsed = self.strange.values().filter_map(|it| decode(it.as_str()?));
        let mut records: Vec<Record> = parsed.flat_map(|it| Record::deserialize(&it)).collect();
        records.retain(|record| kinds.contains(&record.kind.as_str()));
        records.sort_by_key(|record| record.rank);
        records.into_iter().flat_map(|it| it.fields).collect()
    }

    /// The object's own records in the order to apply them, so the one that wins comes last.
    pub(crate) fn ranked(&self) -> Vec<(&str, &Record)> {
        let mut ranked = Vec::from_iter(self.own.iter().map(|(key, it)| (key.as_str(), it)));
        ranked.sort_by_key(|(_, record)| record.rank);
        ranked
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.own.is_empty() && self.strange.is_empty() && self.newer.is_empty()
    }

    pub(crate) fn write_to(&self, object: &mut Value) -> Result<(), ApiError> {
        for (key, text) in self.strange.iter().chain(&self.newer) {
            object::set(object, &["metadata", "annotations", key], text.clone());
        }
        for (key, record) in &self.own {
            if key == INHERITED || record.is_empty() {
                continue;
            }
            if self.newer.contains_key(key) {
                return Err(ApiError::bad_request(format!(
                    "the annotation {key} was written by a newer kubemeld, and this write would \
                     overwrite it; upgrade kubemeld"
                )));
            }
            object::set_annotation(object, key, record.encode()?);
        }
        Ok(())
    }
}
