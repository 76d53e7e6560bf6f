//! Patch arithmetic, as an API server does it. Everything here is pure.
//!
//! A patch that names the fields of a version which the member lacks has to be applied by the
//! proxy, and must mean there what it would mean on a real server, refusals included. Errors name
//! places and never quote values, which may be a Secret's. After an error the object is half
//! patched and must be discarded.

mod entries;
mod error;
mod json;
mod merge;
mod order;
mod strategic;
#[cfg(test)]
mod tests;
mod three_way;

use serde_json::Value;

use error::{NOT_AN_OBJECT, PatchError};
use json::apply_json;
pub(crate) use merge::{apply_merge, diff};
use strategic::apply_strategic;
pub(crate) use three_way::three_way;

use crate::api::media::Format;
use crate::schema::Shape;

/// Applies a JSON, merge or strategic merge patch. `shape` is that of a built-in kind: custom
/// resources have none here, and take no strategic merge patch.
pub(crate) fn apply(
    format: Format,
    object: &mut Value,
    patch: &Value,
    shape: Option<&Shape>,
) -> Result<(), PatchError> {
    match (format, shape) {
        (Format::JsonPatch, _) => apply_json(object, patch),
        (Format::MergePatch, _) if patch.is_object() => {
            apply_merge(object, patch);
            Ok(())
        }
        (Format::MergePatch, _) => Err(PatchError::Rejected(NOT_AN_OBJECT.into())),
        (Format::StrategicPatch, Some(shape)) => apply_strategic(object, patch, shape),
        _ => Err(PatchError::Unsupported),
    }
}
