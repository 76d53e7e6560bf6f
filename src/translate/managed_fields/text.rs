//! Handles `managedFields` as text, since they often have more nodes than the rest of the object.
//!
//! Most entries own no field that has moved between the versions, and need only a new `apiVersion`.

use std::sync::LazyLock;

use bytes::Bytes;
use memchr::memmem::Finder;
use serde_json::Value;

use crate::api::skim::{Skim, Skimmed, Splice, Unusual};
use crate::api::{ApiError, limits, object};
use crate::schema::{Form, Shape};
use crate::translate::converter::Converter;

/// Gives entries the client's `apiVersion`, or declines if one has a field that may have moved.
pub(crate) struct Relabel {
    /// The client's apiVersion, with its quotes. `None` if the client speaks the member's version.
    api_version: Option<String>,
    /// The fields that the client's version has. `None` if all versions have the same.
    shape: Option<Shape>,
}

impl Relabel {
    /// `None` under a rule, which may move any field.
    pub(crate) fn new(converter: &Converter) -> Option<Self> {
        let (client, member) = (&converter.client, &converter.member);
        let family = converter
            .family
            .as_ref()
            .filter(|_| converter.is_translated());
        let shape = match family {
            Some(family) if family.is_built_in() => Some(client.shape.clone()?),
            Some(family) => family
                .shortcut(&member.api_version, &client.api_version)
                .map(|_| None)?,
            None => None,
        };
        let api_version = family.map(|_| format!("\"{}\"", client.api_version));
        Some(Self { api_version, shape })
    }

    /// Edits the list of entries that comes next in `splice`.
    pub(crate) fn edit(&self, splice: &mut Splice<'_>) -> Skimmed {
        let Some(api_version) = &self.api_version else {
            return splice.skip();
        };
        splice.each(&["*"], &|entry| {
            entry.fields(|splice, key| match (key, &self.shape) {
                (b"apiVersion", _) => {
                    let start = splice.text.position();
                    splice.skip()?;
                    splice.replace(start, &[api_version.as_bytes()]);
                    Ok(())
                }
                (b"fieldsV1", Some(shape)) => check_known(&mut splice.text, shape, limits::DEPTH),
                _ => splice.skip(),
            })
        })
    }
}

/// Takes a field set, unless it has a field that `shape` lacks.
fn check_known(text: &mut Skim<'_>, shape: &Shape, depth: usize) -> Skimmed {
    let depth = depth.checked_sub(1).ok_or(Unusual)?;
    text.expect("{")?;
    let has_named_fields = shape.form() == Form::Object;
    while let Some(step) = text.any_key()? {
        let child = match (step.split_first_chunk(), has_named_fields) {
            // Such an annotation holds a field that only an older version has.
            (Some((b"f:", name)), _) if name.starts_with(b"deprecated.") => return Err(Unusual),
            (Some((b"f:", name)), true) => {
                let name = str::from_utf8(name).map_err(|_| Unusual)?;
                Some(shape.field(name).ok_or(Unusual)?)
            }
            (Some((b"k:", _)), _) => shape.element(),
            _ => None,
        };
        // A pod template is alike in all versions, and holds most of a workload's fields.
        match child.filter(|it| it.type_name() != Some("PodTemplateSpec")) {
            _ if text.takes("{}") => {}
            Some(child) => check_known(text, &child, depth)?,
            None => drop(text.value()?),
        }
    }
    Ok(())
}

/// Text in a string cannot match, since its quotes are escaped.
const KEY: &str = r#""managedFields":"#;
static FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(KEY));

/// Has `change` rewrite the tree of `bytes`: an object, or an event or a row that has one as its
/// `object`. Where `relabel` can do all that its entries need, the tree has a zero in their place.
pub(crate) fn rewrite(
    bytes: &[u8],
    relabel: Option<&Relabel>,
    change: impl FnOnce(Value) -> Result<Value, ApiError>,
) -> Result<Bytes, ApiError> {
    let Some((tree, fields)) = relabel.and_then(|it| without_managed_fields(bytes, it)) else {
        return Ok(object::to_bytes(&change(object::parse(bytes)?)?));
    };
    let changed = object::to_bytes(&change(tree)?);
    let halves = split_after_key(&changed)
        .and_then(|(before, rest)| Some((before, rest.strip_prefix(b"0")?)));
    Ok(match halves {
        Some((before, after)) => [before, &fields, after].concat().into(),
        None => changed,
    })
}

/// The tree with a zero in place of the entries, and their relabelled text.
fn without_managed_fields(bytes: &[u8], relabel: &Relabel) -> Option<(Value, Vec<u8>)> {
    let (before, rest) = split_after_key(bytes)?;
    let mut text = Skim::new(rest);
    text.value().ok()?;
    let (fields, after) = rest.split_at_checked(text.position())?;
    // Another key of that name could be taken for the zero's.
    if FINDER.find(after).is_some() {
        return None;
    }
    let mut relabelled = Vec::new();
    Splice::run(fields, &mut relabelled, |splice| relabel.edit(splice)).ok()?;
    let tree = object::parse(&[before, b"0", after].concat()).ok()?;
    let is_cut = |object: &Value| object["metadata"]["managedFields"] == 0;
    (is_cut(&tree) || is_cut(&tree["object"])).then_some((tree, relabelled))
}

fn split_after_key(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    bytes.split_at_checked(FINDER.find(bytes)? + KEY.len())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_objects_own_managed_fields_are_left_out_and_all_come_back() {
        let own =
            json!({"managedFields": [{"fieldsV1": {"k:{\"name\":\"]\"}": {}}}], "name": "web"});
        let cases = [
            (
                json!({"metadata": own, "note": r#""managedFields":[]"#}),
                true,
            ),
            (json!({"type": "ADDED", "object": {"metadata": own}}), true),
            (json!({"spec": own}), false),
            (json!({"data": own, "metadata": own}), false),
            (json!({"metadata": own, "spec": own}), false),
        ];
        let native = Relabel {
            api_version: None,
            shape: None,
        };
        for (whole, is_cut) in cases {
            for text in [format!("{whole}"), format!("{whole:#}")] {
                let rewritten = rewrite(text.as_bytes(), Some(&native), |tree| {
                    assert_eq!(tree != whole, is_cut, "{text}");
                    Ok(tree)
                });
                assert_eq!(object::parse(&rewritten.unwrap()).unwrap(), whole);
            }
        }
    }
}
