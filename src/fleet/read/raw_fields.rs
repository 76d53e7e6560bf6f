//! Parses only the fields of an object that merging reads, and passes the rest on as bytes. Pure.
//!
//! Building a tree is most of what a list costs, and `spec`, `data` and `managedFields` are most of
//! an object. Raw fields may also nest deeper than a tree can, so no object fails a list by that.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::api::ApiError;
use crate::api::skim::{Skim, Skimmed};
use crate::fleet::object::references::Path;

/// The order of an object's fields, and the bytes of those that were not parsed.
#[derive(Debug, Default)]
pub(super) struct RawFields<'a>(Vec<(&'a [u8], Field<'a>)>);

#[derive(Debug)]
enum Field<'a> {
    Raw(Cow<'a, [u8]>),
    Partly(RawFields<'a>),
    Open,
}

/// Parses JSON from a member. The error gives the place only: serde would quote the value, which may be a Secret's.
pub(super) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, ApiError> {
    serde_json::from_slice(bytes).map_err(|error| {
        ApiError::broken_reply(format!(
            "an object is malformed at column {}",
            error.column()
        ))
    })
}

/// Splits an object into the fields at `paths` and the rest, which is not checked. A
/// list on a path is parsed whole.
pub(super) fn open<'a>(json: &'a [u8], paths: &[Path]) -> Result<(Value, RawFields<'a>), ApiError> {
    split(&mut Skim::new(json), paths, 0).or_else(|_| Ok((decode(json)?, RawFields::default())))
}

/// Takes one map, to which the first `depth` steps of all `paths` lead.
fn split<'a>(text: &mut Skim<'a>, paths: &[Path], depth: usize) -> Skimmed<(Value, RawFields<'a>)> {
    let (mut opened, mut raw) = (
        Map::with_capacity(paths.len().min(7)),
        Vec::with_capacity(12),
    );
    text.expect("{")?;
    while let Some(key) = text.key()? {
        let inside = paths.iter().filter(|path| path[depth].as_bytes() == key);
        let inside: Vec<Path> = inside.copied().collect();
        let Some(name) = inside.first().map(|path| path[depth]) else {
            raw.push((key, Field::Raw(text.value()?.into())));
            continue;
        };
        let (value, field) = if text.peek()? == b'{' && inside.iter().all(|it| it.len() > depth + 1)
        {
            let (value, rest) = split(text, &inside, depth + 1)?;
            (Some(value), Field::Partly(rest))
        } else {
            let json = text.value()?;
            decode(json).map_or((None, Field::Raw(json.into())), |it| {
                (Some(it), Field::Open)
            })
        };
        if let Some(value) = value {
            opened.insert(name.to_owned(), value);
        }
        raw.push((key, field));
    }
    Ok((opened.into(), RawFields(raw)))
}

impl<'a> RawFields<'a> {
    /// The bytes of the unparsed field at `path`, which may be replaced.
    pub(super) fn get_mut(&mut self, path: &[&str]) -> Option<&mut Cow<'a, [u8]>> {
        let (key, rest) = path.split_first()?;
        let found = self.0.iter_mut().find(|(held, _)| *held == key.as_bytes());
        match &mut found?.1 {
            Field::Raw(json) if rest.is_empty() => Some(json),
            Field::Partly(inner) => inner.get_mut(rest),
            _ => None,
        }
    }

    /// Drops the unparsed field at `path`.
    pub(super) fn remove(&mut self, path: &[&str]) {
        self.0.retain_mut(|(key, field)| match (path, field) {
            ([last], _) => *key != last.as_bytes(),
            ([first, rest @ ..], Field::Partly(inner)) if *key == first.as_bytes() => {
                inner.remove(rest);
                true
            }
            _ => true,
        });
    }

    /// Drops every field but one.
    pub(super) fn only(mut self, key: &str) -> Self {
        self.0.retain(|(held, _)| *held == key.as_bytes());
        self
    }

    /// The same, as the field `key` of an outer object.
    pub(super) fn under(self, key: &'a str) -> Self {
        Self(vec![(key.as_bytes(), Field::Partly(self))])
    }

    /// Adds the whole object to `out`, with the opened fields as they are now.
    pub(super) fn join(&self, opened: &Value, out: &mut Vec<u8>) {
        let Value::Object(opened) = opened else {
            return write(opened, out);
        };
        let mut separator = b'{';
        let is_new = |key: &String| self.0.iter().all(|(held, _)| *held != key.as_bytes());
        for (key, value) in opened.iter().filter(|(key, _)| is_new(key)) {
            out.push(std::mem::replace(&mut separator, b','));
            write(key, out);
            out.push(b':');
            write(value, out);
        }
        for (key, field) in &self.0 {
            let now = opened.iter().find(|(name, _)| name.as_bytes() == *key);
            if now.is_some() || matches!(field, Field::Raw(_)) {
                out.extend([std::mem::replace(&mut separator, b','), b'"']);
                out.extend_from_slice(key);
                out.extend(b"\":");
            }
            match (field, now) {
                (Field::Partly(rest), Some((_, value))) => rest.join(value, out),
                (_, Some((_, value))) => write(value, out),
                (Field::Raw(json), None) => out.extend_from_slice(json),
                (Field::Partly(_) | Field::Open, None) => {}
            }
        }
        out.extend(if separator == b'{' { &b"{}"[..] } else { b"}" });
    }
}

fn write(value: &impl serde::Serialize, out: &mut Vec<u8>) {
    // There are only string keys, so this cannot fail.
    let _ = serde_json::to_writer(out, value);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const PATHS: [Path; 3] = [&["metadata", "name"], &["status"], &["list", "*", "x"]];

    fn joined(raw: &RawFields, opened: &Value) -> Vec<u8> {
        let mut out = Vec::new();
        raw.join(opened, &mut out);
        out
    }

    #[test]
    fn a_key_with_an_escape_is_found_all_the_same() {
        let (opened, raw) = open(br#"{"metadata":{"n\u0061me":"a"},"spec":{}}"#, &PATHS).unwrap();
        assert_eq!(opened["metadata"]["name"], "a");
        assert_eq!(
            joined(&raw, &opened),
            br#"{"metadata":{"name":"a"},"spec":{}}"#
        );
    }

    #[test]
    fn opened_fields_change_and_the_rest_keep_their_bytes() {
        let json =
            r#"{"metadata":{"uid":"\u0041","name":"a"},"spec":1.0e0,"list":[{"y":1}],"status":{}}"#;
        let (mut opened, raw) = open(json.as_bytes(), &PATHS).unwrap();
        assert_eq!(
            opened,
            json!({"metadata": {"name": "a"}, "list": [{"y": 1}], "status": {}})
        );
        assert_eq!(joined(&raw, &opened), json.as_bytes());

        opened = json!({"metadata": {"name": "b"}, "kind": "X"});
        let want = r#"{"kind":"X","metadata":{"uid":"\u0041","name":"b"},"spec":1.0e0}"#;
        assert_eq!(joined(&raw, &opened), want.as_bytes());
    }

    #[test]
    fn any_depth_passes() {
        let deep = "[".repeat(5000) + &"]".repeat(5000);
        let json = format!(r#"{{"spec":{deep},"status":{deep}}}"#);
        let (opened, raw) = open(json.as_bytes(), &PATHS).unwrap();
        assert_eq!(joined(&raw, &opened), json.as_bytes());
    }
}
