//! Turns the CRD that a client writes for a side-by-side kind into those that a member stores.
//!
//! The kind's own CRD keeps every version as it was written, but serves none that is stored
//! elsewhere and keeps its storage version. An annotation records those two changes, so reading it
//! back needs nothing else, and its resourceVersion covers the backing CRDs too. It works alike on
//! `v1` and `v1beta1` CRDs.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::object;
use crate::convert::SideBySide;
use crate::translate::offer::backing_group;

pub(super) const RECORD: &str = "kubemeld.io/side-by-side";

/// On a backing CRD: the name of the CRD that it belongs to.
pub(super) const BACKS: &str = "kubemeld.io/backs";

const FORMAT: u32 = 1;

/// What the client wrote, where the stored CRD says otherwise.
#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    storage: String,
    /// Each version that is stored elsewhere, and whether it is served.
    backed: indexmap::IndexMap<String, bool>,
}

impl Record {
    fn of(crd: &Value) -> Option<Self> {
        let record: Self = serde_json::from_str(object::annotation(crd, RECORD)?).ok()?;
        (record.format == FORMAT).then_some(record)
    }
}

/// The name of the CRD that clients write.
pub(super) fn crd_name(kind: &SideBySide) -> String {
    format!("{}.{}", kind.plural, kind.group)
}

pub(super) fn backing_name(kind: &SideBySide, version: &str) -> String {
    format!("{}.{}", kind.plural, backing_group(&kind.group, version))
}

pub(super) fn has_version(crd: &Value, name: &str) -> bool {
    versions(crd).any(|version| version["name"] == name)
}

/// The versions that a stored CRD leaves to backing CRDs.
pub(super) fn backed_versions(stored: &Value) -> Vec<String> {
    let backed = Record::of(stored).map(|record| record.backed);
    backed.unwrap_or_default().into_keys().collect()
}

/// Rewrites `wanted` for a member that now holds `current`. An error says what is wrong with
/// `spec.versions`. What the member will refuse anyway is left as it is.
pub(super) fn store(
    kind: &SideBySide,
    wanted: &mut Value,
    current: Option<&Value>,
) -> Result<(), String> {
    object::take_annotation(wanted, RECORD);
    let Some(storage) = storage_version(wanted) else {
        return Ok(());
    };
    let Some(home) = home_version(kind, wanted, current)? else {
        return Ok(());
    };
    if !has_version(wanted, &home) {
        return Err(format!(
            "{} holds the objects of {home}, so that version must stay listed; give it `served: false`",
            crd_name(kind)
        ));
    }
    let is_backed = |name: &str| name != home && kind.versions.iter().any(|one| one == name);
    let kept_storage = match is_backed(&storage) {
        true => (current.and_then(storage_version))
            .filter(|name| has_version(wanted, name))
            .unwrap_or_else(|| home.clone()),
        false => storage.clone(),
    };
    let mut backed = indexmap::IndexMap::new();
    for (name, version) in versions_mut(wanted) {
        if is_backed(&name) {
            backed.insert(name.clone(), version["served"] == true);
            object::set(version, &["served"], false);
        }
        object::set(version, &["storage"], name == kept_storage);
    }
    if !backed.is_empty() {
        let record = Record {
            format: FORMAT,
            storage,
            backed,
        };
        object::set_annotation(wanted, RECORD, json!(record).to_string());
    }
    Ok(())
}

/// The side-by-side version that the kind's own CRD stores: the one that it has held so far, or
/// else the first of the rule's.
fn home_version(
    kind: &SideBySide,
    wanted: &Value,
    current: Option<&Value>,
) -> Result<Option<String>, String> {
    let current = current.unwrap_or(&Value::Null);
    let stored = current["status"]["storedVersions"].as_array();
    let storage = storage_version(current);
    let holding: Vec<_> = (kind.versions.iter())
        .filter(|name| {
            storage.as_ref() == Some(name)
                || stored.is_some_and(|all| all.iter().any(|one| one == *name))
        })
        .collect();
    if let [first, second, ..] = holding[..] {
        return Err(format!(
            "{} may hold objects of both {first} and {second}, which cannot be told apart; \
             leave one of them in status.storedVersions",
            crd_name(kind)
        ));
    }
    let backed = backed_versions(current);
    let free = || kind.versions.iter().filter(|name| !backed.contains(name));
    let served = |name: &&String| {
        versions(current).any(|one| one["name"] == **name && one["served"] == true)
    };
    let home = (holding.first().copied())
        .or_else(|| free().find(served))
        .or_else(|| free().find(|name| has_version(wanted, name)));
    match (home, backed.first()) {
        (None, Some(name)) => Err(format!(
            "{name} has a backing CRD, and needs another version beside it"
        )),
        _ => Ok(home.cloned()),
    }
}

/// The reverse of [`store`]. Metadata alone only loses the annotation.
pub(super) fn restore(crd: &mut Value) {
    let Some(record) = Record::of(crd) else {
        return;
    };
    object::take_annotation(crd, RECORD);
    let knows_storage = has_version(crd, &record.storage);
    for (name, version) in versions_mut(crd) {
        if let Some(served) = record.backed.get(&name) {
            object::set(version, &["served"], *served);
        }
        if knows_storage {
            object::set(version, &["storage"], name == record.storage);
        }
    }
}

/// The backing CRDs that belong to a stored CRD, in its apiVersion.
pub(super) fn backing_crds(kind: &SideBySide, stored: &Value) -> Vec<Value> {
    let backed = Record::of(stored)
        .map(|record| record.backed)
        .unwrap_or_default();
    let crds = versions(stored).filter_map(|version| {
        let name = version["name"].as_str()?;
        let mut version = version.clone();
        object::set(&mut version, &["served"], *backed.get(name)?);
        object::set(&mut version, &["storage"], true);
        Some(backing_crd(kind, stored, name, version))
    });
    crds.collect()
}

fn backing_crd(kind: &SideBySide, stored: &Value, name: &str, mut version: Value) -> Value {
    let mut spec = stored["spec"].clone();
    object::set(&mut spec, &["group"], backing_group(&kind.group, name));
    object::take(&mut spec, &["conversion"]);
    if object::take(&mut spec, &["version"]).is_some() {
        // A beta CRD must state once, at the top, whatever all of its versions have in common.
        for (own, common) in [
            ("schema", "validation"),
            ("subresources", "subresources"),
            ("additionalPrinterColumns", "additionalPrinterColumns"),
        ] {
            if let Some(value) = object::take(&mut version, &[own]) {
                object::set(&mut spec, &[common], value);
            }
        }
    }
    object::set(&mut spec, &["versions"], vec![version]);
    let mut crd = json!({
        "apiVersion": stored["apiVersion"],
        "kind": stored["kind"],
        "metadata": {"name": backing_name(kind, name), "annotations": {BACKS: crd_name(kind)}},
        "spec": spec,
    });
    // Groups under k8s.io are refused without it.
    const APPROVAL: &str = "api-approved.kubernetes.io";
    if let Some(approval) = object::annotation(stored, APPROVAL) {
        object::set_annotation(&mut crd, APPROVAL, approval);
    }
    crd
}

/// The CRD's storage version, if it has exactly one.
fn storage_version(crd: &Value) -> Option<String> {
    let mut stored = versions(crd).filter(|version| version["storage"] == true);
    let name = stored.next()?["name"].as_str()?;
    stored.next().is_none().then(|| name.to_owned())
}

fn versions(crd: &Value) -> impl Iterator<Item = &Value> {
    crd["spec"]["versions"].as_array().into_iter().flatten()
}

fn versions_mut(crd: &mut Value) -> impl Iterator<Item = (String, &mut Value)> {
    let versions = object::get_mut(crd, &["spec", "versions"]).and_then(Value::as_array_mut);
    let versions = versions.into_iter().flatten();
    versions.filter_map(|version| Some((version["name"].as_str()?.to_owned(), version)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn widget() -> SideBySide {
        SideBySide {
            group: "example.com".into(),
            kind: "Widget".into(),
            plural: "widgets".into(),
            versions: vec!["v1".into(), "v2".into()],
        }
    }

    /// `+` marks a served version and `*` the storage version.
    fn crd(versions: &str) -> Value {
        let versions = versions.split(' ').map(|word| {
            let name = word.trim_end_matches(['+', '*']);
            json!({"name": name, "served": word.contains('+'), "storage": word.contains('*')})
        });
        json!({"metadata": {"name": "widgets.example.com"}, "spec": {"versions": Value::from_iter(versions)}})
    }

    #[test]
    fn the_own_crd_keeps_its_version_and_reads_back_as_written() {
        let cases = [
            (None, "v1+ v2+*", "v1+* v2", Some("v2+*")),
            (Some("v1+*"), "v1+* v2+", "v1+* v2", Some("v2+*")),
            (Some("v2+*"), "v1+* v2+", "v1 v2+*", Some("v1+*")),
            (Some("v1+*"), "v1 v2*", "v1* v2", Some("v2*")),
            (
                Some("v0+* v1+"),
                "v0+ v1+ v2+*",
                "v0+* v1+ v2",
                Some("v2+*"),
            ),
            (None, "v2+*", "v2+*", None),
            (None, "v1+* v2+*", "v1+* v2+*", None),
        ];
        for (current, written, own, backing) in cases {
            let mut stored = crd(written);
            store(&widget(), &mut stored, current.map(crd).as_ref()).unwrap();
            assert_eq!(stored["spec"], crd(own)["spec"], "{written}");
            let made = backing_crds(&widget(), &stored);
            let made: Vec<_> = made
                .iter()
                .map(|one| one["spec"]["versions"].clone())
                .collect();
            assert_eq!(
                made,
                Vec::from_iter(backing.map(|one| crd(one)["spec"]["versions"].clone()))
            );
            restore(&mut stored);
            assert_eq!(stored, crd(written));
        }
    }

    #[test]
    fn what_would_strand_or_mix_objects_is_refused() {
        let dropped = store(&widget(), &mut crd("v2+*"), Some(&crd("v1+*")));
        assert!(dropped.unwrap_err().contains("must stay listed"));

        let mut mixed = crd("v1+ v2+*");
        mixed["status"] = json!({"storedVersions": ["v1", "v2"]});
        let mixed = store(&widget(), &mut crd("v1+ v2+*"), Some(&mixed));
        assert!(mixed.unwrap_err().contains("both v1 and v2"));
    }
}
