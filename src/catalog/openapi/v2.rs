//! `/openapi/v2`: one document for all groups, which kubectl reads whole.
//!
//! As one tree it would take ten times its size in memory, so it is encoded an entry at a time.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::dialect::Dialect;
use super::library::Library;
use super::paths::Description;
use crate::catalog::listing::Listing;
use crate::schema::openapi::v2_protobuf;

const PATHS: &str = "paths";
const DEFINITIONS: &str = "definitions";

pub(super) fn json(listing: &Listing, library: &Library, add: &mut dyn FnMut(&[u8])) {
    add(format!(r#"{{"swagger":"2.0","info":{},"paths":{{"#, info(listing)).as_bytes());
    let (mut current, mut separator) = (PATHS, "");
    for_each_entry(listing, library, |section, name, value| {
        if std::mem::replace(&mut current, section) != section {
            separator = r#"},"definitions":{"#;
        }
        add(format!("{separator}{}:{value}", Value::from(name)).as_bytes());
        separator = ",";
    });
    add(b"}}");
}

/// Protobuf messages that follow one another read as one, with their repeated fields joined.
pub(super) fn protobuf(listing: &Listing, library: &Library, add: &mut dyn FnMut(&[u8])) {
    add(&v2_protobuf(
        &json!({"swagger": "2.0", "info": info(listing)}),
    ));
    let only = |key: &str, value| Value::Object(Map::from_iter([(key.to_owned(), value)]));
    for_each_entry(listing, library, |section, name, value| {
        let value = serde_json::from_str(value).unwrap_or_default();
        add(&v2_protobuf(&only(section, only(name, value))));
    });
}

fn info(listing: &Listing) -> Value {
    json!({"title": "Kubernetes", "version": listing.newest.version.git_version})
}

/// Visits each path and then each definition, with its section, its name and its JSON.
fn for_each_entry(
    listing: &Listing,
    library: &Library,
    mut visit: impl FnMut(&'static str, &str, &str),
) {
    let mut defined = BTreeMap::new();
    for version in listing.versions() {
        let Description { paths, definitions } = Description::of(version, library, Dialect::V2);
        for (path, item) in paths {
            visit(PATHS, &path, &item.to_string());
        }
        defined.extend(
            definitions
                .into_iter()
                .map(|(name, it)| (name, it.to_string())),
        );
    }
    let custom = defined
        .iter()
        .map(|(name, it)| (name.as_str(), it.as_str()));
    let built_in = library.definitions();
    let others = built_in
        .all()
        .filter(|(name, _)| !defined.contains_key(*name));
    custom
        .chain(others)
        .for_each(|(name, definition)| visit(DEFINITIONS, name, definition));
}
