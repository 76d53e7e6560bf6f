//! Takes kubemeld's own labels and annotations out of objects, lists, Tables and watch events.

use bytes::Bytes;
use futures::{StreamExt, stream};
use serde_json::{Map, Value};

use crate::api::skim::{Splice, Unusual};
use crate::api::split::{ListReader, ValueReader};
use crate::api::{ApiError, Body, Response, ResponseExt, Verb, limits, media, object};
use crate::fleet::binding::mark::{CLUSTERS, MANAGED, MARK, MISSING};
use crate::translate::is_retained_key;

/// Where `metadata` is in an object, in a Table's row or an event, and in a Table of one row.
const IN_OBJECT: &[&str] = &["metadata"];
const IN_WRAPPER: &[&str] = &["object", "metadata"];
const IN_TABLE: &[&str] = &["rows", "*", "object", "metadata"];
const IN_TABLE_EVENT: &[&str] = &["object", "rows", "*", "object", "metadata"];

pub(super) async fn in_response(response: Response, verb: Verb) -> Result<Response, ApiError> {
    if !response.status().is_success() || !media::is_json(response.headers()) {
        return Ok(response);
    }
    let (head, body) = response.map_plain_body(|body| body).into_parts();
    let body = match verb {
        Verb::Watch => in_events(body),
        Verb::List | Verb::DeleteCollection if !http_body::Body::is_end_stream(&body) => {
            in_list(ListReader::open(body).await?)
        }
        _ => edited(
            edited(body.read(limits::OBJECT).await?, IN_OBJECT),
            IN_TABLE,
        )
        .into(),
    };
    Ok(Response::from_parts(head, body))
}

fn in_events(body: Body) -> Body {
    Body::from_stream(stream::try_unfold(
        ValueReader::new(body),
        |mut events| async move {
            let Some(event) = events.next().await? else {
                return Ok(None);
            };
            let event = edited(edited(event, IN_WRAPPER), IN_TABLE_EVENT);
            Ok(Some(([&event, &b"\n"[..]].concat().into(), events)))
        },
    ))
}

fn in_list(list: ListReader) -> Body {
    let before = list.fields().clone();
    let (key, path) = match before.get("kind").and_then(Value::as_str) {
        // The answer to deleting a collection may be one.
        Some("Status") => return object::to_bytes(&before.into()).into(),
        Some("Table") => ("rows", IN_WRAPPER),
        _ => ("items", IN_OBJECT),
    };
    let field = |(key, value): (&String, &Value)| format!("{}:{value}", Value::from(key.as_str()));
    let start: String = before.iter().map(|it| field(it) + ",").collect();
    let start = Bytes::from(format!("{{{start}\"{key}\":["));
    let sent = before.len();
    let rest = stream::try_unfold(Some((list, "")), move |state| async move {
        let Some((mut list, comma)) = state else {
            return Ok(None);
        };
        if let Some(item) = list.next().await? {
            let piece = [comma.as_bytes(), &edited(item, path)].concat();
            return Ok(Some((piece.into(), Some((list, ",")))));
        }
        let after = list.fields().iter().skip(sent);
        let end: String = after.map(|it| format!(",{}", field(it))).collect();
        Ok(Some((format!("]{end}}}\n").into(), None)))
    });
    Body::from_stream(stream::iter([Ok(start)]).chain(rest))
}

/// `json` with each `metadata` at `path` edited. Only that part is parsed.
fn edited(json: Bytes, path: &[&str]) -> Bytes {
    if memchr::memmem::find(&json, b"kubemeld.io/").is_none() {
        return json;
    }
    let edit = |splice: &mut Splice<'_>| {
        let start = splice.text.position();
        let mut metadata = object::parse(splice.text.value()?).map_err(|_| Unusual)?;
        in_metadata(&mut metadata);
        splice.replace(start, &[&object::to_bytes(&metadata)]);
        Ok(())
    };
    let mut out = Vec::new();
    match Splice::run(&json, &mut out, |splice| splice.each(path, &edit)) {
        Ok(()) => out.into(),
        // Such as a row without its object.
        Err(Unusual) => json,
    }
}

/// For fuzzing: an object comes out as text as it does as a tree, or else unchanged.
#[cfg(any(feature = "fuzzing", test))]
pub(crate) fn check_hiding(json: &[u8]) {
    let hidden = edited(Bytes::copy_from_slice(json), IN_OBJECT);
    if let Ok(mut tree) = serde_json::from_slice::<Value>(json)
        && crate::schema::duplicate_fields(json).is_empty()
        && hidden != json
    {
        tree.get_mut("metadata").into_iter().for_each(in_metadata);
        assert_eq!(serde_json::from_slice::<Value>(&hidden).ok(), Some(tree));
    }
}

fn in_metadata(metadata: &mut Value) {
    // Without a mark beside it, the label was set by a person, to adopt the object.
    let has_mark = metadata["annotations"].get(MARK).is_some();
    let is_ours = |map: &str, key: &str| match map {
        "labels" => has_mark && key == MANAGED,
        _ => [MARK, CLUSTERS, MISSING].contains(&key) || is_retained_key(key),
    };
    for map in ["labels", "annotations"] {
        remove_keys(metadata, map, |key| is_ours(map, key));
        let entries = metadata
            .get_mut("managedFields")
            .and_then(Value::as_array_mut);
        for entry in entries.into_iter().flatten() {
            let is_ours = |key: &str| key.strip_prefix("f:").is_some_and(|key| is_ours(map, key));
            if let Some(owned) = object::get_mut(entry, &["fieldsV1", "f:metadata"]) {
                remove_keys(owned, &format!("f:{map}"), is_ours);
                if owned.as_object().is_some_and(Map::is_empty) {
                    object::take(entry, &["fieldsV1", "f:metadata"]);
                }
            }
        }
    }
}

/// Removes keys from the map `parent[name]`, and that map with its last key.
fn remove_keys(parent: &mut Value, name: &str, is_removed: impl Fn(&str) -> bool) {
    let Some(map) = parent.get_mut(name).and_then(Value::as_object_mut) else {
        return;
    };
    let before = map.len();
    map.retain(|key, _| !is_removed(key));
    // In `managedFields`, the key `.` stands for the map itself.
    if map.len() < before && map.keys().all(|key| key == ".") {
        object::take(parent, &[name]);
    }
}
