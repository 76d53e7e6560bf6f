//! JSON, merge and strategic merge patches, which mean what they mean in the client's version.

use serde_json::Value;

use super::member_request::{Live, MemberRequest, Write, admit, finish, needs_no_rewrite, prepare};
use super::translated::TranslatedRequest;
use super::validation;
use crate::api::ApiError;
use crate::api::media::Format;
use crate::translate::converter::{Converter, OLDEST_RELEASE};
use crate::translate::retained::record::MARKER;
use crate::translate::retained::{Omission, dormant};
use crate::{patch, schema};

/// The patch as the member is to get it, or `None` if the request can go as it came.
pub(crate) fn for_member(write: Write<'_>, live: &Live) -> Result<Option<MemberRequest>, ApiError> {
    let Write {
        converter,
        format,
        body,
        ..
    } = write;
    let view = match &live.view {
        Ok(view) => view,
        // The finalizers of an object that cannot be converted must still come off.
        Err(_) if touches_only_metadata(format, body) => return Ok(None),
        Err(error) => return Err(error.clone()),
    };
    let built_in = schema::of(&converter.client.api_version, &converter.kind);
    let patched = |mut object: Value| {
        patch::apply(format, &mut object, body, built_in.as_ref()).map(|()| object)
    };
    let wanted = match patched(view.object.clone()) {
        Err(_) if write.translated.routing.is_native() && !live.held.has_records() => {
            return Ok(None);
        }
        other => other?,
    };
    let mut withholding = Vec::new();
    if let Some(restored) = view.restored.as_ref().filter(|it| !it.dormant.is_empty())
        && let Ok(bare) = patched(restored.without_dormant(&view.object))
    {
        withholding = dormant::unnamed(&wanted, bare, &restored.dormant);
    }
    let mut admitted = admit(write, wanted, Some(&view.object))?;
    let prepared = prepare(write, &mut admitted.wanted, &withholding, Omission::Patched)?;
    if needs_no_rewrite(write, &admitted, &prepared) {
        return Ok(None);
    }
    let (stored, rewritten) = finish(write, admitted, prepared, true)?;
    Ok(Some(rewritten.with_difference(live, &stored)))
}

/// Whether a patch in the member's version only sets single fields that the member holds, so that
/// the object need not be read first.
pub(crate) fn is_harmless(translated: &TranslatedRequest, format: Format, patch: &Value) -> bool {
    fn only_sets(value: &Value) -> bool {
        match value {
            Value::Object(map) => map.iter().all(|(key, value)| {
                !key.starts_with('$') && key != "apiVersion" && only_sets(value)
            }),
            Value::Array(_) | Value::Null => false,
            _ => true,
        }
    }
    let (routing, request) = (&translated.routing, &translated.request);
    let converter = &routing.converter;
    // The patch may name a dormant field, whose record must then go.
    let may_be_dormant = || {
        let older = converter.before_upgrade(OLDEST_RELEASE);
        translated.is_sighted && !older.iter().all(|older| holds(older, patch))
    };
    routing.is_native()
        && format != Format::JsonPatch
        && only_sets(patch)
        && !converter.lacks_name_label()
        && MARKER.find(&request.body).is_none()
        && !validation::is_ignored_by(converter.release, &request.query)
        && holds(converter, patch)
        && !may_be_dormant()
}

fn holds(converter: &Converter, patch: &Value) -> bool {
    let stored = converter.store(patch.clone(), None);
    stored.is_ok_and(|stored| stored.object == *patch)
}

fn touches_only_metadata(format: Format, patch: &Value) -> bool {
    let in_metadata = |pointer: &Value| {
        pointer
            .as_str()
            .is_none_or(|pointer| pointer.starts_with("/metadata/"))
    };
    match patch {
        Value::Array(operations) if format == Format::JsonPatch => operations
            .iter()
            .all(|operation| in_metadata(&operation["path"]) && in_metadata(&operation["from"])),
        Value::Object(fields) => fields.keys().all(|key| key == "metadata"),
        _ => false,
    }
}
