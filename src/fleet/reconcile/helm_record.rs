//! Reads and rewrites the manifests inside Helm's record of one revision of a release. Pure.
//!
//! A record is a Secret or ConfigMap whose key `release` holds JSON, gzipped and in base64.

use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::Value;

use crate::api::{block_yaml, object, yaml};

/// The label of the object that holds a record as it was before its first migration. Its value is the
/// version of that format, which is the record's own `data`.
pub(super) const BACKUP: &str = "kubemeld.io/helm-backup";
/// The annotation of a record whose manifests have been converted for its member.
pub(super) const MIGRATED: &str = "kubemeld.io/migrated";

/// A record has at most 1 MiB when it is packed.
const MAX_BYTES: u64 = 32 << 20;

pub(super) fn is_migrated(object: &Value) -> bool {
    object::label(object, "owner") == Some("helm") && object::annotation(object, MIGRATED).is_some()
}

#[derive(Clone, PartialEq)]
pub(super) struct Release(Value);

impl Release {
    /// `kind` is that of the record. The error quotes nothing of its content.
    pub(super) fn of(record: &Value, kind: &str) -> Result<Self, &'static str> {
        let decode = |text: &[u8]| STANDARD.decode(text).map_err(|_| "it is not in base64");
        let text = record["data"]["release"]
            .as_str()
            .ok_or("it has no key `release`")?;
        let mut packed = decode(text.as_bytes())?;
        if kind == "Secret" {
            packed = decode(&packed)?;
        }
        let mut json = Vec::new();
        let unpacked = GzDecoder::new(&packed[..])
            .take(MAX_BYTES + 1)
            .read_to_end(&mut json);
        if unpacked.map_err(|_| "it is not gzipped")? as u64 > MAX_BYTES {
            return Err("it is larger than 32 MiB when unpacked");
        }
        let release = object::parse(&json).ok().filter(Value::is_object);
        release.map(Self).ok_or("it holds no release")
    }

    /// The value of the key `release`, as the API has it for a record of this kind.
    pub(super) fn encode(&self, kind: &str) -> std::io::Result<String> {
        let mut packer = GzEncoder::new(Vec::new(), Compression::best());
        packer.write_all(&object::to_bytes(&self.0))?;
        let text = STANDARD.encode(packer.finish()?);
        Ok(if kind == "Secret" {
            STANDARD.encode(text)
        } else {
            text
        })
    }

    /// Takes the manifests of `other`, and keeps all else, such as the status.
    pub(super) fn take_manifests_of(&mut self, other: &Self) {
        for key in ["manifest", "hooks"] {
            if let Some(value) = other.0.get(key) {
                self.0[key] = value.clone();
            }
        }
    }

    /// Lets `edit` change each object of the release and of its hooks, or drop it by making it null.
    /// An object that stays as it is keeps its text.
    pub(super) fn edit_objects(
        &mut self,
        edit: &mut dyn FnMut(&mut Value) -> Result<(), String>,
    ) -> Result<(), String> {
        if let Some(Value::String(manifest)) = self.0.get_mut("manifest") {
            *manifest = edited(manifest, edit)?;
        }
        let Some(Value::Array(hooks)) = self.0.get_mut("hooks") else {
            return Ok(());
        };
        let mut kept = Vec::new();
        for mut hook in hooks.drain(..) {
            if let Some(Value::String(manifest)) = hook.get_mut("manifest") {
                let before = std::mem::take(manifest);
                *manifest = edited(&before, edit)?;
                // Helm fails on a hook that has no object.
                if *manifest != before
                    && yaml::documents(manifest)
                        .iter()
                        .all(yaml::Document::is_empty)
                {
                    continue;
                }
            }
            kept.push(hook);
        }
        *hooks = kept;
        Ok(())
    }
}

fn edited(
    manifest: &str,
    edit: &mut dyn FnMut(&mut Value) -> Result<(), String>,
) -> Result<String, String> {
    let mut text = String::new();
    for document in yaml::documents(manifest) {
        let parsed = match document.is_empty() {
            true => Ok(Value::Null),
            false => document.parse_manifest(),
        };
        // The parser's own words could quote a Secret.
        let before: Value = parsed
            .map_err(|_| format!("the manifest at line {} is not valid YAML", document.line))?;
        let (mut after, is_list) = (before.clone(), before["kind"] == "List");
        match after.get_mut("items").filter(|_| is_list) {
            Some(Value::Array(items)) => {
                items.iter_mut().try_for_each(&mut *edit)?;
                items.retain(|item| !item.is_null());
            }
            _ => edit(&mut after)?,
        }
        if after == before {
            text += document.text;
            continue;
        }
        // Helm names the template in a comment.
        let is_heading = |line: &&str| line.starts_with('#') || line.trim_end() == "---";
        let heading = document
            .text
            .lines()
            .take_while(is_heading)
            .map(str::to_owned);
        let body = if after.is_null() {
            Vec::new()
        } else {
            block_yaml::lines(&after, 2)
        };
        text.extend(heading.chain(body).map(|line| line + "\n"));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_edited_objects_get_new_text() {
        let manifest = "---\n# Source: a.yaml\nkind:   Kept # why\n---\n# Source: b.yaml\nkind: Old\nnote: 'on'\n---\nkind: List\nitems: [{kind: Gone}, {kind: Kept}]\n";
        let original =
            Release(json!({"manifest": manifest, "hooks": [{"manifest": "kind: Gone"}]}));
        for kind in ["Secret", "ConfigMap"] {
            let record = json!({"data": {"release": original.encode(kind).unwrap()}});
            let mut release = Release::of(&record, kind).unwrap();
            let edit = &mut |object: &mut Value| {
                match object["kind"].as_str() {
                    Some("Old") => object["kind"] = "New".into(),
                    Some("Gone") => *object = Value::Null,
                    _ => {}
                }
                Ok(())
            };
            release.edit_objects(edit).unwrap();
            let want = "---\n# Source: a.yaml\nkind:   Kept # why\n---\n# Source: b.yaml\nkind: New\nnote: \"on\"\n---\nkind: List\nitems:\n  - kind: Kept\n";
            assert_eq!(release.0, json!({"manifest": want, "hooks": []}));
        }
    }

    #[test]
    fn a_record_that_is_damaged_or_too_large_is_refused() {
        let large = Release(json!({"manifest": " ".repeat(MAX_BYTES as usize)}))
            .encode("ConfigMap")
            .unwrap();
        for (text, why) in [("%", "base64"), ("AAAA", "gzipped"), (&large, "32 MiB")] {
            let refusal = Release::of(&json!({"data": {"release": text}}), "ConfigMap").err();
            assert!(refusal.unwrap().contains(why));
        }
    }
}
