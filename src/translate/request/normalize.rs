//! What a real server would change in a written object before it stores it.
//!
//! This is done to the client's object, before anything is compared with it. Otherwise the
//! difference would be retained, and reading would undo it.

use serde_json::Value;

use super::translated::TranslatedRequest;
use crate::api::object;
use crate::convert::Form;
use crate::translate::converter::{Converter, NAME_LABEL};

/// Normalizes `wanted`, and says whether that changed it. `live` is the object as the member holds
/// it and as the client reads it.
pub(super) fn as_a_server(
    translated: &TranslatedRequest,
    wanted: &mut Value,
    live: Option<(&Value, &Value)>,
) -> bool {
    let converter = &translated.routing.converter;
    match (converter.kind.as_str(), live) {
        _ if converter.lacks_name_label() => {
            let name = object::meta(wanted, "name").or(translated.request.target.name.as_deref());
            let label = name.filter(|name| object::label(wanted, NAME_LABEL) != Some(name));
            let label = label.map(str::to_owned);
            let set = |name| object::set(wanted, &["metadata", "labels", NAME_LABEL], name);
            label.map(set).is_some()
        }
        ("PodDisruptionBudget", _) if converter.is_translated() => round_trip(converter, wanted),
        ("EndpointSlice", _) if converter.is_translated() || !keeps_node_name(converter) => {
            round_trip(converter, wanted)
        }
        // A revision's data is immutable, and was read with its retained fields restored.
        ("ControllerRevision", Some((raw, read)))
            if wanted["data"] == read["data"] && read["data"] != raw["data"] =>
        {
            object::set(wanted, &["data"], raw["data"].clone());
            true
        }
        _ => false,
    }
}

fn keeps_node_name(converter: &Converter) -> bool {
    let shape = converter.member.shape.as_ref();
    let field = shape.and_then(|slice| slice.field("endpoints")?.element()?.field("nodeName"));
    field.is_none_or(|field| field.is_kept_by(converter.release))
}

/// A server stores one form for both versions of these kinds, so what only one of them spells out
/// is added or dropped on the way.
fn round_trip(converter: &Converter, wanted: &mut Value) -> bool {
    let (client, mut object) = (&converter.client.api_version, wanted.clone());
    let is_done = converter.family.as_ref().is_some_and(|family| {
        let other = family
            .versions()
            .iter()
            .find(|it| it.api_version != *client);
        other.filter(|_| family.is_built_in()).is_some_and(|other| {
            [(client, &other.api_version), (&other.api_version, client)]
                .into_iter()
                .all(|(from, to)| family.convert(&mut object, from, to, Form::Partial).is_ok())
        })
    });
    is_done && std::mem::replace(wanted, object) != *wanted
}
