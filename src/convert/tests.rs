//! Tests of conversion as a whole: recorded answers, and what those do not show.

mod docs;
mod meaning;
mod oracle;
mod paths;
mod shortcuts;

use std::sync::{Arc, LazyLock};

use serde_json::Value;

use super::{Family, Registry, lost_paths};

pub(crate) static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::default);

pub(crate) fn api_version(object: &Value) -> &str {
    object["apiVersion"].as_str().unwrap()
}

pub(crate) fn family_of(object: &Value) -> &'static Arc<dyn Family> {
    let kind = object["kind"].as_str().unwrap();
    REGISTRY.by_kind(api_version(object), kind).expect(kind)
}

/// Each place where two objects differ at all, with both values.
pub(crate) fn differences(ours: &Value, theirs: &Value) -> Vec<String> {
    fn walk(ours: Option<&Value>, theirs: Option<&Value>, at: &str, found: &mut Vec<String>) {
        match (ours, theirs) {
            (Some(Value::Object(ours)), Some(Value::Object(theirs))) => {
                for key in ours
                    .keys()
                    .chain(theirs.keys().filter(|key| !ours.contains_key(*key)))
                {
                    walk(
                        ours.get(key),
                        theirs.get(key),
                        &format!("{at}.{key}"),
                        found,
                    );
                }
            }
            (Some(Value::Array(ours)), Some(Value::Array(theirs)))
                if ours.len() == theirs.len() =>
            {
                for (index, pair) in ours.iter().zip(theirs).enumerate() {
                    walk(Some(pair.0), Some(pair.1), &format!("{at}[{index}]"), found);
                }
            }
            _ if ours == theirs => {}
            _ => {
                let show =
                    |value: Option<&Value>| value.map_or("nothing".to_owned(), Value::to_string);
                found.push(format!(
                    "{at}: we have {}, the server {}",
                    show(ours),
                    show(theirs)
                ));
            }
        }
    }
    let mut found = Vec::new();
    walk(Some(ours), Some(theirs), "", &mut found);
    found
}

fn lost(original: &Value, returned: &Value) -> Vec<String> {
    lost_paths(original, returned)
        .iter()
        .map(ToString::to_string)
        .collect()
}
