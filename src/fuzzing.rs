//! What `cargo fuzz` calls: one function for each parser of outside input.
//!
//! Each takes any bytes and panics only if the code under it does, or breaks the property that the
//! function states. The tests run them on mutations of `fuzz/seeds`, so they cannot rot.

#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use bytes::Bytes;
use futures::{FutureExt, stream};
use serde_json::Value;

use crate::api::media::Format;
use crate::api::selector::{FieldSelector, LabelSelector};
use crate::api::split::ListReader;
use crate::api::{self, ApiError, Body, Parsed, Query, Target};
use crate::convert::{Destination, Family, Form, Registry};
use crate::fleet::binding::Candidate;
use crate::fleet::binding::mark::Mark;
use crate::fleet::binding::overrides::displaced;
use crate::fleet::binding::overriding::Overriding;
use crate::fleet::binding::split::{Counts, Totals};
use crate::schema::{self, Release};
use crate::{fleet, patch};

/// The path that a member is sent addresses what the client's was taken to address.
pub fn paths(data: &[u8]) {
    let Ok(uri) = http::Uri::try_from(data) else {
        return;
    };
    let query = Query::parse(uri.query().unwrap_or_default());
    let again = Query::parse(query.to_string().trim_start_matches('?'));
    assert!(query.iter().eq(again.iter()), "{uri}");
    if let Ok(Parsed::Resource(target) | Parsed::Watch(target)) = Target::parse(uri.path())
        && let Ok(path) = target.path()
    {
        assert_eq!(
            Target::parse(&path).ok(),
            Some(Parsed::Resource(target)),
            "{uri}"
        );
    }
}

/// A field selector means the same after it is written out again.
pub fn selectors(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    if let Ok(labels) = LabelSelector::parse(&text) {
        labels.matches(|key| (key.len() % 2 == 0).then_some("7"));
    }
    if let Ok(fields) = FieldSelector::parse(&text) {
        assert_eq!(
            FieldSelector::parse(&fields.to_string()).ok(),
            Some(fields),
            "{text:?}"
        );
    }
}

/// So does a cursor, and a continue token.
pub fn cursors(data: &[u8]) {
    fleet::check_cursor(&String::from_utf8_lossy(data));
}

/// A list that arrives in pieces of any size has the items that a JSON parser finds in the whole.
pub fn lists(data: &[u8]) {
    let pieces = data
        .chunks(data.len().pow(2) % 199 + 1)
        .map(Bytes::copy_from_slice);
    let body = Body::from_stream(stream::iter(pieces.map(Ok).collect::<Vec<_>>()));
    let split = async {
        let (mut reader, mut items) = (ListReader::open(body).await?, Vec::new());
        while let Some(item) = reader.next().await? {
            items.push(serde_json::from_slice(&item).map_err(ApiError::internal)?);
        }
        Ok::<Vec<Value>, ApiError>(items)
    };
    let split = split.now_or_never().and_then(Result::ok);
    if let Ok(Value::Object(list)) = serde_json::from_slice(data)
        && let Some(Value::Array(items)) = list.get("items")
        && list.len() < 10
        && !list.contains_key("rows")
        && schema::duplicate_fields(data).is_empty()
    {
        assert_eq!(split.as_ref(), Some(items));
    }
}

/// A list's item that is read and edited as text comes out as its tree does.
pub fn items(data: &[u8]) {
    fleet::check_item(data);
}

/// The input is an object. Its mark reads the same once it is written again, and can be hidden.
pub fn marks(data: &[u8]) {
    crate::server::check_hiding(data);
    let Ok(mut object) = serde_json::from_slice::<Value>(data) else {
        return;
    };
    if let Some(mut mark) = Mark::found_on(&object) {
        mark.bind(["east"]);
        mark.drain("west", Default::default());
        mark.stamp(&mut object);
        assert_eq!(Mark::found_on(&object), Some(mark));
    }
}

/// An object that is converted as text comes out as its tree does.
pub fn texts(data: &[u8]) {
    const PAIRS: [[&str; 3]; 3] = [
        ["Ingress", "networking.k8s.io/v1", "extensions/v1beta1"],
        [
            "HorizontalPodAutoscaler",
            "autoscaling/v2",
            "autoscaling/v2beta1",
        ],
        [
            "HorizontalPodAutoscaler",
            "autoscaling/v2",
            "autoscaling/v2beta2",
        ],
    ];
    static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::default);
    let both_ways =
        |[kind, one, other]: [&'static str; 3]| [[kind, one, other], [kind, other, one]];
    for [kind, from, to] in PAIRS.into_iter().flat_map(both_ways) {
        let family = REGISTRY.by_kind(from, kind).expect("it is built in");
        let shortcut = family.shortcut(from, to).expect("it has one");
        if let Some(edited) = shortcut.convert(data)
            && let Ok(mut tree) = serde_json::from_slice::<Value>(data)
            && tree.get("apiVersion").is_none()
            && schema::duplicate_fields(data).is_empty()
        {
            assert_eq!(family.convert(&mut tree, from, to, Form::Whole), Ok(()));
            assert_eq!(serde_json::from_slice::<Value>(&edited).ok(), Some(tree));
        }
    }
}

pub fn yaml(data: &[u8]) {
    let _ = api::yaml::from_bytes::<Value>(data);
    if let Ok(text) = api::yaml::decode(data) {
        for document in api::yaml::documents(&text) {
            let _ = document.parse::<Value>();
        }
    }
}

/// What is decoded has the envelope's kind, and only that kind's fields.
pub fn protobuf(data: &[u8]) {
    if let Ok(object) = schema::protobuf::decode(data) {
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap_or_default());
        let unknown = schema::of(api_version, kind).map(|shape| shape.unknown_fields(&object));
        assert_eq!(unknown, Some(Vec::new()));
    }
}

/// The input is `[POD, PATCH]`. Whatever a patch leaves can be parsed again.
pub fn patches(data: &[u8]) {
    let Ok([object, change]) = serde_json::from_slice::<[Value; 2]>(data) else {
        return;
    };
    let shape = schema::of("v1", "Pod");
    for format in [
        Format::JsonPatch,
        Format::MergePatch,
        Format::StrategicPatch,
    ] {
        let mut patched = object.clone();
        if patch::apply(format, &mut patched, &change, shape.as_ref()).is_ok() {
            assert!(serde_json::from_str::<Value>(&patched.to_string()).is_ok());
            patch::diff(&object, &patched);
            patch::three_way(&change, &patched, &object, shape.as_ref());
        }
    }
}

/// The input is `[OBJECT, ENTRIES]`. A mark, a split and overrides may be any text on a copy.
pub fn overrides(data: &[u8]) {
    let Ok([object, entries]) = serde_json::from_slice::<[Value; 2]>(data) else {
        return;
    };
    let labels = [("region".to_owned(), "eu".to_owned())].into();
    let member = Candidate {
        name: "east",
        labels: &labels,
        fleets: &[],
        read_only: false,
    };
    let entries = entries.to_string();
    let variant = Overriding::of(&[], Default::default(), &object, Some(&entries));
    let variant = variant
        .and_then(|it| it.variant(&member))
        .unwrap_or_default();
    let copy = variant.to_member(object.clone(), None).unwrap_or(object);
    let written = variant.from_member(copy.clone());
    assert!(!displaced::has_records(&written), "{written}");
    let _ = variant.to_member_applied(written, Some(&copy), "manager");
    displaced::rescale(&mut copy.clone());
    let counts = Counts::of_built_in("apps", "Deployment").expect("it has replicas");
    Totals::of(counts, "Deployment", &[("east", &copy)], &["west"]).spec();
}

/// The input is a rule file, a line `===`, and an object to convert by it.
pub fn rules(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (rules, object) = text.split_once("\n===\n").unwrap_or((&text, ""));
    let file = tempfile::NamedTempFile::with_suffix(".yaml").expect("a temporary file");
    std::fs::write(&file, rules).expect("a writable temporary file");
    match (
        crate::rules::load(&[file.path().to_owned()]),
        api::yaml::from_bytes(object.as_bytes()),
    ) {
        (Err(mistakes), _) => assert!(!mistakes.to_string().is_empty()),
        (Ok(registry), Ok(object)) => convert_to_all(&registry, &object),
        (Ok(_), Err(_)) => {}
    }
}

/// The input is an object of a built-in kind, as malformed as a client may send it.
pub fn conversions(data: &[u8]) {
    if let Ok(object) = serde_json::from_slice(data) {
        convert_to_all(&Registry::default(), &object);
    }
}

fn convert_to_all(registry: &Registry, object: &Value) {
    let [from, kind] = ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap_or_default());
    let Some(family) = registry.by_kind(from, kind) else {
        return;
    };
    let mut defaulted = object.clone();
    family.apply_defaults(&mut defaulted, from);
    family.validate(&defaulted, from, Some(object));
    for version in family.versions() {
        there_and_back(
            &**family,
            object.clone(),
            from,
            &version.api_version,
            Form::Partial,
        );
        there_and_back(
            &**family,
            defaulted.clone(),
            from,
            &version.api_version,
            Form::Manifest,
        );
    }
}

fn there_and_back(family: &dyn Family, mut object: Value, from: &str, to: &str, form: Form) {
    if family.convert(&mut object, from, to, form).is_err() {
        return;
    }
    assert_eq!(object["apiVersion"], to);
    for release in [Release::new(1, 15), schema::newest_release()] {
        let destination = Destination {
            from,
            to,
            release,
            current: None,
        };
        let _ = family.accommodate(&mut object.clone(), &destination);
    }
    let _ = family.convert(&mut object, to, from, Form::Whole);
}
