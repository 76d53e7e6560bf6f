//! The v2 definitions of every listed kind that no CRD describes.
//!
//! A client may write any field of the newest release, since what an older member cannot hold is
//! retained for it. So a definition has the fields of all its sources, and where they disagree the
//! newest is right. The embedded facts count as a source of their own release; they have no prose,
//! which the members supply.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Read;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::catalog::listing::{Listing, documents_of};
use crate::member::served::{Kind, Packed, Pool, hash_of};
use crate::schema::{self, Release};

pub(super) const KINDS: &str = "x-kubernetes-group-version-kind";
pub(super) const REFERENCE: &str = "#/definitions/";
pub(super) const META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1.";

/// What paths and custom resources refer to.
const ALWAYS: [&str; 5] = ["ObjectMeta", "ListMeta", "Status", "DeleteOptions", "Patch"];

/// Room for definitions while a library or a document is built. Only the pages that are written
/// count, and glibc gives a block of more than 32 MiB back to the system, where it keeps smaller ones.
const SCRATCH: usize = 33 << 20;

static LIBRARIES: LazyLock<Pool<Library>> = LazyLock::new(Pool::default);

pub(super) struct Library {
    /// The JSON of one definition after another. It is needed only while a document is built.
    text: Packed,
    places: BTreeMap<String, Range<usize>>,
    names: HashMap<Kind, String>,
}

/// A library's definitions, unpacked.
pub(super) struct Definitions<'a> {
    text: String,
    places: &'a BTreeMap<String, Range<usize>>,
}

impl Library {
    pub(super) fn of(listing: &Listing) -> Arc<Self> {
        let mut kinds = BTreeSet::from([Kind::new("autoscaling", "v1", "Scale")]);
        for entry in listing.entries().filter(|entry| !entry.has_crd()) {
            let resource = entry.resource();
            kinds.extend([resource.object_kind(), entry.list_kind()]);
            kinds.extend(resource.subresources.iter().map(|one| one.body.clone()));
        }
        let documents = documents_of(listing.entries());
        LIBRARIES.get_or(hash_of(&(&kinds, &documents)), || {
            Self::new(kinds, &documents)
        })
    }

    fn new(kinds: BTreeSet<Kind>, documents: &[(Release, &Packed)]) -> Self {
        let mut texts = Vec::with_capacity(SCRATCH);
        let places: Vec<_> = (documents.iter())
            .map(|(release, packed)| (*release, add_definitions(packed, &mut texts)))
            .collect();
        let sources: Vec<_> = (places.into_iter())
            .filter_map(|(release, place)| Source::parse(release, &texts[place]))
            .collect();
        let mut names = HashMap::new();
        for kind in kinds {
            let named = sources.iter().find_map(|source| source.names.get(&kind));
            let embedded = || schema::openapi::definition_name(&kind.api_version(), &kind.kind);
            if let Some(name) = named.map(|name| name.to_string()).or_else(embedded) {
                names.insert(kind, name);
            }
        }
        let mut wanted: Vec<_> = names.values().cloned().collect();
        wanted.extend(ALWAYS.map(|name| format!("{META}{name}")));
        let (mut places, mut end) = (BTreeMap::new(), 0);
        let text = Packed::from_pieces(|add| {
            while let Some(name) = wanted.pop() {
                if let Entry::Vacant(slot) = places.entry(name) {
                    let definition = merged(slot.key(), &sources);
                    wanted.extend(definition.iter().flat_map(references));
                    let json = definition.map_or(ANYTHING.to_owned(), |it| it.to_string());
                    add(json.as_bytes());
                    end = slot.insert(end..end + json.len()).end;
                }
            }
        });
        Self {
            text,
            places,
            names,
        }
    }

    pub(super) fn name_of(&self, kind: &Kind) -> Option<&str> {
        self.names.get(kind).map(String::as_str)
    }

    pub(super) fn definitions(&self) -> Definitions<'_> {
        let (mut text, places) = (String::with_capacity(SCRATCH), &self.places);
        // It was packed here, from text.
        drop(self.text.reader().read_to_string(&mut text));
        Definitions { text, places }
    }
}

impl Definitions<'_> {
    /// Each name with its JSON.
    pub(super) fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        let names = self.places.keys();
        names.map(|name| (name.as_str(), self.json(name)))
    }

    /// One that is unknown allows anything.
    pub(super) fn json(&self, name: &str) -> &str {
        let place = self.places.get(name);
        place
            .and_then(|place| self.text.get(place.clone()))
            .unwrap_or(ANYTHING)
    }
}

/// Adds a document from its definitions on, and gives their place. The paths before them are most
/// of it, and hold no such key.
fn add_definitions(document: &Packed, texts: &mut Vec<u8>) -> Range<usize> {
    const KEY: &[u8] = br#""definitions":"#;
    let (mut reader, start) = (document.reader(), texts.len());
    while reader
        .by_ref()
        .take(64 << 10)
        .read_to_end(texts)
        .is_ok_and(|read| read > 0)
    {
        if let Some(offset) = memchr::memmem::find(&texts[start..], KEY) {
            texts.drain(start..start + offset + KEY.len());
            // A text that is cut short does not parse.
            drop(reader.read_to_end(texts));
            return start..texts.len();
        }
        texts.drain(start..texts.len().saturating_sub(KEY.len()).max(start));
    }
    start..start
}

/// The definitions of one member's document.
struct Source<'a> {
    release: Release,
    definitions: HashMap<&'a str, &'a RawValue>,
    names: HashMap<Kind, &'a str>,
}

impl<'a> Source<'a> {
    fn parse(release: Release, text: &'a [u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Tagged {
            #[serde(rename = "x-kubernetes-group-version-kind")]
            kinds: Vec<Kind>,
        }
        let definitions = HashMap::<&str, &RawValue>::deserialize(
            &mut serde_json::Deserializer::from_slice(text),
        )
        .inspect_err(|error| {
            tracing::warn!("the OpenAPI of a {release} member is unusable: {error}")
        })
        .ok()?;
        let mut names = HashMap::new();
        for (name, definition) in &definitions {
            let tagged = Some(definition.get()).filter(|text| text.contains(KINDS));
            if let Some(Tagged { kinds }) = tagged.and_then(|text| serde_json::from_str(text).ok())
            {
                for kind in kinds {
                    // An aggregated API may repeat a kind under a longer name, such as `Status_v2`.
                    let known = names.entry(kind).or_insert(*name);
                    *known = (*known).min(name);
                }
            }
        }
        Some(Self {
            release,
            definitions,
            names,
        })
    }
}

/// A reference that leads nowhere would make kubectl refuse the whole document.
const ANYTHING: &str = "{}";

fn merged(name: &str, sources: &[Source<'_>]) -> Option<Value> {
    let parse =
        |source: &Source<'_>| serde_json::from_str(source.definitions.get(name)?.get()).ok();
    let (current, older) =
        sources.split_at(sources.partition_point(|one| one.release >= schema::newest_release()));
    let versions = (current.iter().filter_map(parse))
        .chain(schema::openapi::definition(name))
        .chain(older.iter().filter_map(parse));
    versions.reduce(fill_from)
}

/// Adds to a definition the fields and the prose that only an older one has.
fn fill_from(mut newer: Value, mut older: Value) -> Value {
    let Value::Object(definition) = &mut newer else {
        return older;
    };
    let mut take = |key: &str| older.get_mut(key).map(Value::take);
    for key in ["description", KINDS] {
        if let Some(value) = take(key) {
            definition.entry(key).or_insert(value);
        }
    }
    // What one release may leave out is for the members to judge.
    let also_required = take("required").unwrap_or_default();
    if let Some(Value::Array(required)) = definition.get_mut("required") {
        required.retain(|name| {
            also_required
                .as_array()
                .is_some_and(|also| also.contains(name))
        });
        if required.is_empty() {
            definition.shift_remove("required");
        }
    }
    if let (Some(Value::Object(fields)), Some(Value::Object(older_fields))) =
        (definition.get_mut("properties"), take("properties"))
    {
        for (name, older_field) in older_fields {
            let prose = older_field.get("description").cloned();
            if let (Value::Object(field), Some(prose)) =
                (fields.entry(name).or_insert(older_field), prose)
            {
                field.entry("description").or_insert(prose);
            }
        }
    }
    newer
}

/// The names of the definitions that `value` refers to directly.
pub(super) fn references(value: &Value) -> Vec<String> {
    let (mut names, mut pending) = (Vec::new(), vec![value]);
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => {
                let target = fields.get("$ref").and_then(Value::as_str);
                names.extend(
                    target
                        .and_then(|to| to.strip_prefix(REFERENCE))
                        .map(str::to_owned),
                );
                pending.extend(fields.values());
            }
            _ => {}
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_definition_has_the_fields_of_every_release_and_the_newest_types() {
        let newer = json!({
            "required": ["a", "b"],
            "properties": {"a": {"$ref": "#/definitions/New"}, "b": {"type": "string"}},
        });
        let older = json!({
            "description": "Old.",
            "required": ["a", "c"],
            "properties": {"a": {"$ref": "#/definitions/Old", "description": "A."}, "c": {}},
        });
        let want = json!({
            "description": "Old.",
            "required": ["a"],
            "properties": {
                "a": {"$ref": "#/definitions/New", "description": "A."},
                "b": {"type": "string"},
                "c": {},
            },
        });
        assert_eq!(fill_from(newer, older), want);
    }
}
