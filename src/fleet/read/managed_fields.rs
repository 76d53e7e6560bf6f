//! Does to the unparsed `managedFields` of a list's item what merging does to parsed ones. Pure.
//!
//! They are often most of an object, so only the metadata of an entry that names a key of the
//! proxy's is parsed.

use memchr::memmem;

use super::raw_fields::{self, RawFields};
use crate::api::skim::Skim;
use crate::fleet::object::merge::managed_fields::{OWNED_METADATA, PATH, disown_in_entry};

const OUR_KEYS: &[u8] = b"\"f:kubemeld.io/";

pub(super) fn disown_marks(object: &mut RawFields<'_>) {
    let Some(entries) = object.get_mut(&PATH) else {
        return;
    };
    match memmem::find(entries, OUR_KEYS).and_then(|_| without_marks(entries)) {
        Some(edited) if edited == b"[]" => object.remove(&PATH),
        Some(edited) => *entries = edited.into(),
        None => {}
    }
}

fn without_marks(entries: &[u8]) -> Option<Vec<u8>> {
    let (mut text, mut out) = (Skim::new(entries), Vec::with_capacity(entries.len()));
    text.expect("[").ok()?;
    out.push(b'[');
    while text.item() {
        let (entry, start) = (text.value().ok()?, out.len());
        out.extend((start > 1).then_some(b','));
        if memmem::find(entry, OUR_KEYS).is_none() {
            out.extend_from_slice(entry);
            continue;
        }
        let (mut opened, rest) = raw_fields::open(entry, &[&OWNED_METADATA]).ok()?;
        let owned = disown_in_entry(&mut opened);
        rest.join(&opened, &mut out);
        if owned && memmem::find(&out[start..], br#""fieldsV1":{}"#).is_some() {
            out.truncate(start);
        }
    }
    out.push(b']');
    Some(out)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fleet::object::merge::{AwaitedCopies, Part, merge};

    #[test]
    fn an_entry_keeps_only_what_its_manager_sent_as_text_and_as_a_tree() {
        let (label, mark) = ("f:kubemeld.io/managed", "f:kubemeld.io/mark");
        let entry = |fields: Value| json!({"manager": "m", "fieldsV1": fields});
        let only_ours = entry(json!({"f:metadata": {"f:labels": {".": {}, label: {}}}}));
        let with_data = entry(json!({"f:data": {}, "f:metadata": {"f:annotations": {mark: {}}}}));
        let placed = json!({"f:metadata": {"f:annotations": {"f:kubemeld.io/placement": {}}}});
        let mut placed_and_marked = placed.clone();
        placed_and_marked["f:metadata"]["f:annotations"][mark] = json!({});
        let other = entry(json!({"f:status": {}}));
        let cases = [
            (json!([only_ours]), Value::Null),
            (
                json!([only_ours, with_data, other, entry(placed_and_marked)]),
                json!([entry(json!({"f:data": {}})), other, entry(placed)]),
            ),
        ];
        for (entries, want) in cases {
            let object = json!({"metadata": {"name": "x", "managedFields": entries}});
            let (json, mut out) = (object.to_string(), Vec::new());
            let (opened, mut rest) =
                raw_fields::open(json.as_bytes(), &[&["metadata", "name"]]).unwrap();
            disown_marks(&mut rest);
            rest.join(&opened, &mut out);
            let by_text: Value = serde_json::from_slice(&out).unwrap();
            assert_eq!(by_text["metadata"]["managedFields"], want);

            let parts = vec![Part {
                member: "a",
                object,
            }];
            let by_tree = merge("", "ConfigMap", parts, AwaitedCopies::default()).unwrap();
            assert_eq!(by_tree.object["metadata"]["managedFields"], want);
        }
    }
}
