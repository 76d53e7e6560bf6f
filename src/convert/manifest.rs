//! Converts what a person wrote so that it means the same and grows as little as possible.
//!
//! A manifest leaves things to its version's defaults. Where the new version would default them
//! alike they stay unsaid; where it would not, the old default is written out.

use indexmap::IndexSet;
use serde_json::Value;

use super::{ConvertError, Family, Form};

/// Converts a manifest and adds those defaults of `from` that `to` does not share.
pub(crate) fn convert_manifest(
    family: &dyn Family,
    manifest: &mut Value,
    from: &str,
    to: &str,
) -> Result<(), ConvertError> {
    let mut explicit = manifest.clone();
    family.apply_defaults(&mut explicit, from);
    family.convert(&mut explicit, from, to, Form::Manifest)?;
    family.convert(manifest, from, to, Form::Manifest)?;

    let meaning = |object: &Value| {
        let mut object = object.clone();
        family.apply_defaults(&mut object, to);
        object
    };
    let intended = meaning(&explicit);
    let mut added = IndexSet::new();
    find_added(&explicit, Some(manifest), &mut Vec::new(), &mut added);
    for path in added {
        let mut shorter = explicit.clone();
        remove_added(&mut shorter, Some(manifest), &path);
        if meaning(&shorter) == intended {
            explicit = shorter;
        }
    }
    *manifest = explicit;
    Ok(())
}

/// Keys from the root to a field, where `None` is every item of a list. Deciding for all items at
/// once keeps the work linear in the size of the manifest.
type Pattern = Vec<Option<String>>;

/// An added map with more entries is a copy of labels, which is kept or left out as a whole.
const MAX_FIELDS: usize = 16;

/// Collects the fields of `explicit` that `written` lacks, parents before their children.
fn find_added(
    explicit: &Value,
    written: Option<&Value>,
    path: &mut Pattern,
    added: &mut IndexSet<Pattern>,
) {
    let fields = explicit.as_object().into_iter().flatten();
    let fields = fields.map(|(key, value)| {
        (
            Some(key),
            value,
            written.and_then(|written| written.get(key)),
        )
    });
    let items = explicit.as_array().into_iter().flatten().enumerate();
    let items =
        items.map(|(index, item)| (None, item, written.and_then(|written| written.get(index))));
    for (key, value, written) in fields.chain(items) {
        path.push(key.cloned());
        if key.is_some() && written.is_none() {
            added.insert(path.clone());
        }
        if value
            .as_object()
            .is_none_or(|map| written.is_some() || map.len() <= MAX_FIELDS)
        {
            find_added(value, written, path, added);
        }
        path.pop();
    }
}

/// Removes the fields at `path` that `written` lacks.
fn remove_added(explicit: &mut Value, written: Option<&Value>, path: &[Option<String>]) {
    match (explicit, path) {
        (Value::Object(fields), [Some(key), rest @ ..]) => {
            let written = written.and_then(|written| written.get(key));
            if rest.is_empty() && written.is_none() {
                fields.shift_remove(key);
            } else if let Some(value) = fields.get_mut(key) {
                remove_added(value, written, rest);
            }
        }
        (Value::Array(items), [None, rest @ ..]) => {
            for (index, item) in items.iter_mut().enumerate() {
                remove_added(item, written.and_then(|written| written.get(index)), rest);
            }
        }
        _ => {}
    }
}
