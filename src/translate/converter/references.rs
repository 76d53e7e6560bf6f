//! Makes the references in an object resolvable on the member.
//!
//! Its garbage collector and autoscaler look a reference up by `apiVersion` and `kind`. Given a
//! version that the member does not serve, the first never collects and the second never scales.

use serde_json::Value;

use crate::api::object;
use crate::convert::{Family, Object};
use crate::translate::offer::Offer;

/// Rewrites the references of an object that has the member's `version`.
pub(super) fn resolve(
    offer: &Offer,
    family: Option<&dyn Family>,
    version: &str,
    stored: &mut Value,
) {
    let mut resolve = |reference: &mut Object| {
        rewrite(reference, |api_version, kind| {
            let offered = offer.lookup_kind(api_version, kind)?;
            Some(offered.target().api_version())
        });
    };
    owners(stored).for_each(&mut resolve);
    if let Some(family) = family {
        family.visit_references(stored, version, &mut resolve);
    }
}

/// Names owners that are stored under a backing group as clients know them.
pub(super) fn show(offer: &Offer, view: &mut Value) {
    if offer.has_backing_groups() {
        for owner in owners(view) {
            rewrite(owner, |api_version, kind| {
                offer.client_api_version(api_version, kind)
            });
        }
    }
}

fn owners(object: &mut Value) -> impl Iterator<Item = &mut Object> {
    let owners = object::get_mut(object, &["metadata", "ownerReferences"]);
    let owners = owners.and_then(Value::as_array_mut).into_iter().flatten();
    owners.filter_map(Value::as_object_mut)
}

fn rewrite(reference: &mut Object, version_of: impl Fn(&str, &str) -> Option<String>) {
    let text = |key: &str| reference.get(key)?.as_str();
    let found = text("apiVersion").zip(text("kind"));
    if let Some(api_version) = found.and_then(|(api_version, kind)| version_of(api_version, kind)) {
        reference.insert("apiVersion".to_owned(), api_version.into());
    }
}
