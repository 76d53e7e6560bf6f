//! How much memory a body takes once it is parsed, found without building its tree.
//!
//! Two bytes of a body can stand for a value that takes a hundred, and a YAML alias for thousands
//! of those, so the size of a body says little.

use std::fmt;

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::media::Format;
use super::split::Scan;
use super::{limits, yaml};

/// One value or key, with the spare room of the list or map that holds it.
const NODE: usize = size_of::<Value>() * 3 / 2;

/// The estimated size of the tree of `body`, in bytes. A body that is malformed counts as far as a
/// parser would get.
pub(crate) fn of(format: Format, body: &[u8]) -> usize {
    match format {
        Format::Protobuf => {
            let envelope = body.strip_prefix(b"k8s\0").unwrap_or_default();
            body.len() + NODE * protobuf_fields(envelope, limits::DEPTH)
        }
        _ if is_yaml(format, body) => {
            // No node is shorter than a byte, and only aliases can multiply them.
            let aliased = limits::YAML_ALIAS_NODES * NODE + limits::YAML_TEXT;
            let most = body.len() * NODE + if has_aliases(body) { aliased } else { 0 };
            yaml::from_body(body).map_or(most, |Weight(bytes)| bytes)
        }
        _ => body.len() + NODE * json_nodes(body),
    }
}

/// Whether `body` is read by the YAML parser. Most clients send an apply as JSON.
pub(crate) fn is_yaml(format: Format, body: &[u8]) -> bool {
    matches!(format, Format::Yaml | Format::ApplyPatch)
        && serde_json::from_slice::<serde::de::IgnoredAny>(body).is_err()
}

/// False only if the YAML in `body` cannot have an alias.
pub(crate) fn has_aliases(body: &[u8]) -> bool {
    body.contains(&b'&') && body.contains(&b'*')
}

/// Each key and value but the outermost follows one of these bytes.
fn json_nodes(mut json: &[u8]) -> usize {
    let mut nodes = 1;
    loop {
        let outside = memchr::memchr(b'"', json).unwrap_or(json.len());
        let starts_node = |byte: &&u8| matches!(byte, b',' | b':' | b'[' | b'{');
        nodes += json[..outside].iter().filter(starts_node).count();
        json = &json[outside..];
        match Scan::default().end_of_value(json) {
            Some(string) => json = &json[string..],
            None => return nodes,
        }
    }
}

/// Without the schema a string looks like a message, so this may count more fields than there are.
fn protobuf_fields(mut message: &[u8], depth: usize) -> usize {
    let mut fields = 0;
    while depth > 0 && !message.is_empty() {
        let Ok((number, wire)) = decode_key(&mut message) else {
            break;
        };
        if wire == WireType::LengthDelimited {
            let length = decode_varint(&mut message)
                .ok()
                .and_then(|it| it.try_into().ok());
            let Some(inner) = length.and_then(|length: usize| message.split_off(..length)) else {
                break;
            };
            fields += protobuf_fields(inner, depth - 1);
        } else if skip_field(wire, number, &mut message, DecodeContext::default()).is_err() {
            break;
        }
        fields += 1;
    }
    fields
}

/// Deserializes from anything, and keeps only the size that it would have as a tree.
struct Weight(usize);

impl<'de> Deserialize<'de> for Weight {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(NODE))
    }
}

impl<'de> Visitor<'de> for Weight {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<E: Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_none<E: Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E: Error>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E: Error>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self, E> {
        Ok(Self(self.0 + text.len()))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(Self(item)) = items.next_element()? {
            self.0 += item;
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some((Self(key), Self(value))) = fields.next_entry()? {
            self.0 += key + value;
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_count_in_every_format_and_punctuation_in_text_does_not() {
        let zeros = "0,".repeat(1000);
        let nodes = |format, body: &[u8]| of(format, body) / NODE / 100 * 100;
        let list = format!(r#"{{"a\"":[{zeros}0]}}"#);
        assert_eq!(nodes(Format::Json, list.as_bytes()), 1000);
        assert_eq!(nodes(Format::ApplyPatch, list.as_bytes()), 1000);
        assert_eq!(nodes(Format::Json, &list.as_bytes()[..2000]), 1000);
        assert_eq!(nodes(Format::Json, format!(r#"["{zeros}"]"#).as_bytes()), 0);

        let aliased = format!("a: &a [{zeros}]\nb: [*a, *a]\nc: [~, 1.5, yes, -1]");
        assert_eq!(nodes(Format::Yaml, aliased.as_bytes()), 3000);
        assert!(nodes(Format::Yaml, format!("{aliased}]").as_bytes()) >= 3000);

        let nested = [b"k8s\0\x12\xd0\x0f".as_slice(), &b"\x0a\0".repeat(1000)].concat();
        assert_eq!(nodes(Format::Protobuf, &nested), 1000);
    }
}
