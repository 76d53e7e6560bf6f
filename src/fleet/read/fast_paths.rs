//! For fuzzing: each way in which a list edits an item as text must agree with a JSON parser.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;

use super::item::Item;
use super::rename::Renamer;
use super::{managed_fields, raw_fields};
use crate::api::object;
use crate::fleet::binding::mark;
use crate::fleet::object::merge::{IDENTITY_FIELDS, STATUS_FIELDS};
use crate::fleet::object::{references, version};
use crate::schema;

/// The metadata that an API server can send, as far as the fast paths read it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
    resource_version: String,
    #[serde(default, rename = "labels")]
    _labels: BTreeMap<String, String>,
    #[serde(default, rename = "annotations")]
    _annotations: BTreeMap<String, String>,
}

pub(crate) fn check_item(json: &[u8]) {
    let item = Item {
        version: "7".to_owned(),
        object: Bytes::copy_from_slice(json),
        ..Item::default()
    };
    let joined = |edit: fn(&mut raw_fields::RawFields<'_>)| {
        let paths = [&IDENTITY_FIELDS[..], &STATUS_FIELDS].concat();
        let ((opened, mut rest), mut out) = (raw_fields::open(json, &paths).ok()?, Vec::new());
        edit(&mut rest);
        rest.join(&opened, &mut out);
        serde_json::from_slice::<Value>(&out).ok()
    };
    let (whole, disowned) = (joined(|_| {}), joined(managed_fields::disown_marks));
    let (renamer, mut renamed) = (Renamer::of("", "Pod", "v1"), Vec::new());
    let is_renamed = renamer.is_some_and(|it| it.apply(&item, "west", &mut renamed).is_ok());
    let is_managed = item.is_managed("Pod");

    // Malformed text must only cause no panic.
    let Ok(mut tree) = serde_json::from_slice::<Value>(json) else {
        return;
    };
    if !schema::duplicate_fields(json).is_empty() {
        return;
    }
    assert_eq!(whole.as_ref(), Some(&tree));
    assert_eq!(
        disowned.map(|it| it["spec"].clone()),
        Some(tree["spec"].clone())
    );
    let Ok(Metadata {
        name,
        resource_version,
        ..
    }) = Metadata::deserialize(&tree["metadata"])
    else {
        return;
    };
    if name.is_empty() || resource_version.is_empty() || !tree["metadata"].is_object() {
        return;
    }
    assert!(!is_managed || mark::is_labelled(&tree));
    if is_renamed {
        references::to_fleet("", "Pod", &mut tree, "west");
        object::set(&mut tree, &["metadata", "name"], format!("{name}@west"));
        let version = version::of([("west", "7")]).to_string();
        object::set(&mut tree, &["metadata", "resourceVersion"], version);
        if tree.get("kind").is_none() {
            (tree["kind"], tree["apiVersion"]) = ("Pod".into(), "v1".into());
        }
        assert_eq!(serde_json::from_slice::<Value>(&renamed).ok(), Some(tree));
    }
}
