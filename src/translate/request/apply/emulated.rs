//! Apply on a member that has none: a three-way merge, with no ownership and so no conflicts.
//!
//! The manager's record notes which fields it applied, so that the next apply can remove those
//! that it leaves out. It has keys and list identities only, never a value, so no Secret's data.

use std::collections::HashSet;

use http::Method;
use serde_json::{Map, Value};

use super::applier::Applier;
use crate::api::media::Format;
use crate::api::{ApiError, object};
use crate::patch;
use crate::schema::{ListType, Shape};
use crate::translate::request::member_request::{
    Admitted, Live, MemberRequest, Write, finish, prepare,
};
use crate::translate::retained::Omission;
use crate::translate::retained::record::Record;

pub(super) fn for_member(
    write: Write<'_>,
    applier: &Applier<'_>,
    mut admitted: Admitted,
) -> Result<MemberRequest, ApiError> {
    let (shape, config) = (
        write.converter.client.shape.as_ref(),
        admitted.wanted.take(),
    );
    admitted.wanted = match write.live {
        Some(live) => {
            let view = live.view.as_ref().map_err(ApiError::clone)?;
            patch::three_way(&applied_alone(applier, live), &config, &view.object, shape)
        }
        None if applier.subresource.is_some() => {
            return Err(ApiError::no_such_object(&write.translated.request.target));
        }
        None => first_object(&config, write.translated.name())?,
    };
    let mut prepared = prepare(write, &mut admitted.wanted, &[], Omission::Patched)?;
    let record = prepared.records.own.entry(applier.key.clone());
    let record = record.or_insert_with(|| Record::new(&write.converter.kind));
    record.manager = Some(applier.manager.to_owned());
    record.applied = outline(&config, shape);
    for assigned in [
        "name",
        "namespace",
        "uid",
        "resourceVersion",
        "creationTimestamp",
    ] {
        object::take(&mut record.applied, &["metadata", assigned]);
    }
    let (stored, mut rewritten) = finish(write, admitted, prepared, true)?;
    rewritten.request.query.remove("force");
    if let Some(live) = write.live {
        return Ok(rewritten.with_difference(live, &stored));
    }
    rewritten.request.method = Method::POST;
    rewritten.request.target.name = None;
    rewritten.retries = true;
    Ok(rewritten.with_body(Format::Json, &stored))
}

/// The object to create. It goes to the collection, where the member cannot check its name against
/// the one that was `asked` for in the URL.
fn first_object(config: &Value, asked: &str) -> Result<Value, ApiError> {
    if let Some(name) = object::meta(config, "name").filter(|name| *name != asked) {
        return Err(ApiError::bad_request(format!(
            "the name of the object ({name}) does not match the name on the URL ({asked})"
        )));
    }
    if let Some(uid) = object::meta(config, "uid") {
        return Err(ApiError::conflict(format!(
            "uid mismatch: the provided object specified UID {uid}, and no existing object was found"
        )));
    }
    let mut first = config.clone();
    object::set(&mut first, &["metadata", "name"], asked);
    object::take(&mut first, &["metadata", "resourceVersion"]);
    Ok(first)
}

/// What the manager applied last time and no other manager applies too.
fn applied_alone(applier: &Applier<'_>, live: &Live) -> Value {
    let records = &live.held.records.own;
    let mut alone = records
        .get(&applier.key)
        .map(|own| own.applied.clone())
        .unwrap_or_default();
    for (_, other) in records.iter().filter(|(key, _)| **key != applier.key) {
        subtract(&mut alone, &other.applied);
    }
    alone
}

fn subtract(own: &mut Value, other: &Value) {
    match (own, other) {
        (Value::Object(own), Value::Object(other)) => own.retain(|key, own| {
            let Some(other) = other.get(key) else {
                return true;
            };
            let is_shared = own == other;
            subtract(own, other);
            !is_shared
        }),
        (Value::Array(own), Value::Array(other)) => {
            let other: HashSet<&Value> = other.iter().collect();
            own.retain(|element| !other.contains(element));
        }
        _ => {}
    }
}

/// The keys of `value`, and the identities of the elements of those lists that merge.
fn outline(value: &Value, shape: Option<&Shape>) -> Value {
    match (value, shape.map(Shape::list_type)) {
        (Value::Object(fields), _) => outline_map(fields, shape, &[]),
        (Value::Array(_), Some(ListType::Set)) => value.clone(),
        (Value::Array(elements), Some(ListType::Map(keys))) => {
            let shape = shape.and_then(Shape::element);
            let elements = elements.iter().filter_map(Value::as_object);
            elements
                .map(|fields| outline_map(fields, shape.as_ref(), keys))
                .collect()
        }
        _ => 0.into(),
    }
}

fn outline_map(fields: &Map<String, Value>, shape: Option<&Shape>, identity: &[String]) -> Value {
    let set = fields.iter().filter(|(_, value)| !value.is_null());
    let outlined = set.map(|(key, value)| match identity.contains(key) {
        true => (key.clone(), value.clone()),
        false => (
            key.clone(),
            outline(value, shape.and_then(|shape| shape.child(key)).as_ref()),
        ),
    });
    Value::Object(outlined.collect())
}
