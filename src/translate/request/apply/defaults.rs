//! The defaults that an applied configuration needs in order to mean the same in another version.
//!
//! A real server defaults the merged object, so a default fills only what nobody has set. Here it
//! has to travel in the configuration, which makes it the manager's own. So it is added for a new
//! object or list element, and again for as long as the manager owns it, and never over the values
//! of others.

use serde_json::Value;

use super::applier::Applier;
use crate::convert::{ConvertError, Form, convert_manifest};
use crate::schema::{ListType, Shape, Step};
use crate::translate::change::{self, Change, Edit, applied};
use crate::translate::converter::Converter;
use crate::translate::managed_fields::places::element_step;
use crate::translate::request::member_request::Live;
use crate::translate::retained::anchor::Anchors;

/// Returns `config` with the defaults of a built-in version. A rule's defaults exist only in the
/// member's version, so they are returned apart, as changes to the converted configuration.
pub(super) fn added(
    converter: &Converter,
    applier: &Applier<'_>,
    config: Value,
    live: Option<&Live>,
) -> Result<(Value, Vec<Change>), ConvertError> {
    let Some(family) = converter
        .family
        .as_ref()
        .filter(|_| converter.is_translated())
    else {
        return Ok((config, Vec::new()));
    };
    let (client, member) = (&converter.client, &converter.member);
    let bare = converter.convert(config.clone(), client, member, Form::Partial)?;
    let mut full = config.clone();
    convert_manifest(
        &**family,
        &mut full,
        &client.api_version,
        &member.api_version,
    )?;
    let mut defaults = change::between(&bare, &full);
    if let Some(live) = live {
        let owned = owned_fields(applier, &live.raw);
        let shape = member.shape.as_ref();
        let (mut config, mut stored) = (Anchors::of(&bare), Anchors::of(&live.held.stored));
        defaults.retain(|default| {
            is_in_new_element(shape, default, &mut config, &mut stored)
                || owns(owned, &default.path, &full, shape)
        });
    }
    if defaults.is_empty() || converter.is_custom() {
        return Ok((config, defaults));
    }
    let with = converter.convert(
        applied(bare.clone(), &defaults),
        member,
        client,
        Form::Partial,
    )?;
    let without = converter.convert(bare, member, client, Form::Partial)?;
    Ok((
        applied(config, &change::between(&without, &with)),
        Vec::new(),
    ))
}

/// The member defaults only what it holds. So a retained value gets its defaults here, also in
/// `config`, and what the client's version would default is not taken out on reading.
pub(super) fn fill_retained(converter: &Converter, config: &mut Value, missing: &mut Vec<Change>) {
    let Some(family) = converter
        .family
        .as_ref()
        .filter(|_| converter.is_translated())
    else {
        return;
    };
    let mut defaulted = config.clone();
    family.apply_defaults(&mut defaulted, &converter.client.api_version);
    missing.retain_mut(
        |change| match (&change.edit, change::find(&defaulted, &change.path)) {
            (Edit::Remove, Some(_)) => false,
            (Edit::Set(value), Some(full)) if change::find(config, &change.path) == Some(value) => {
                change.edit = Edit::Set(full.clone());
                *config = applied(config.take(), [&*change]);
                true
            }
            _ => true,
        },
    );
}

fn owned_fields<'a>(applier: &Applier<'_>, stored: &'a Value) -> &'a Value {
    let entries = stored["metadata"]["managedFields"].as_array();
    let own = entries.into_iter().flatten().find(|entry| {
        entry["manager"] == applier.manager
            && entry["operation"] == "Apply"
            && entry["subresource"].as_str() == applier.subresource
    });
    own.map_or(&Value::Null, |entry| &entry["fieldsV1"])
}

/// Whether a field set has the field at `path` of `object`, or an atomic value around it.
fn owns(set: &Value, path: &[Step], object: &Value, shape: Option<&Shape>) -> bool {
    let Some(members) = set.as_object() else {
        return false;
    };
    match (path.split_first(), shape.map(Shape::list_type)) {
        _ if members.is_empty() => true,
        (Some((Step::Key(key), rest)), _) => {
            let shape = shape.and_then(|shape| shape.child(key));
            owns(&set[format!("f:{key}")], rest, &object[key], shape.as_ref())
        }
        (Some((Step::Index(index), rest)), Some(ListType::Map(keys))) => {
            let (element, shape) = (&object[index], shape.and_then(Shape::element));
            owns(
                &set[element_step(element, keys)],
                rest,
                element,
                shape.as_ref(),
            )
        }
        _ => true,
    }
}

/// An atomic list is replaced whole, so all its elements are new.
fn is_in_new_element(
    shape: Option<&Shape>,
    default: &Change,
    config: &mut Anchors<'_>,
    stored: &mut Anchors<'_>,
) -> bool {
    let path = &default.path;
    let mut indices = (0..path.len()).filter(|at| matches!(path[*at], Step::Index(_)));
    indices.any(|at| {
        let list = shape.and_then(|shape| change::shape_at(shape, &path[..at]));
        list.is_none_or(|list| list.list_type() == ListType::Atomic)
            || config.follow(&path[..=at], stored).is_none()
    })
}
