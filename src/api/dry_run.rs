//! Reads `dryRun` from the `DeleteOptions` in a body, without building the rest of it.

use prost::encoding::{DecodeContext, WireType, bytes, decode_key, skip_field};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::media::Format;
use super::skim::{Skim, Skimmed};
use super::yaml;

/// A body that cannot be read asks for no dry run. The member refuses such a body.
pub(super) fn is_asked_in(format: Format, body: &[u8]) -> bool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct DeleteOptions {
        dry_run: Vec<IgnoredAny>,
    }

    const RAW: u32 = 2;
    const DRY_RUN: u32 = 5;
    match format {
        Format::Protobuf => body
            .strip_prefix(b"k8s\0")
            .and_then(|envelope| last_field(envelope, RAW))
            .is_some_and(|options| last_field(&options, DRY_RUN).is_some()),
        Format::Yaml => {
            yaml::from_body(body).is_ok_and(|options: DeleteOptions| !options.dry_run.is_empty())
        }
        _ => in_json(body).unwrap_or(false),
    }
}

/// Of a key that is repeated, the API server takes the last value.
fn in_json(body: &[u8]) -> Skimmed<bool> {
    let (mut json, mut is_asked) = (Skim::new(body), false);
    json.expect("{")?;
    while let Some(key) = json.any_key()? {
        let mut value = Skim::new(json.value()?);
        if *key == *b"dryRun" {
            is_asked = value.takes("[") && value.item();
        }
    }
    Ok(is_asked)
}

fn last_field(mut message: &[u8], number: u32) -> Option<Vec<u8>> {
    let mut last = None;
    while !message.is_empty() {
        let context = DecodeContext::default();
        match decode_key(&mut message).ok()? {
            (found, wire @ WireType::LengthDelimited) if found == number => {
                bytes::merge(wire, last.insert(Vec::new()), &mut message, context).ok()?;
            }
            (found, wire) => skip_field(wire, found, &mut message, context).ok()?,
        }
    }
    last
}
