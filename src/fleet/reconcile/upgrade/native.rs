//! Rewrites manifests and references into the versions that a member serves by itself. Pure.

use serde_json::Value;

use crate::api::object;
use crate::convert::{self, Goal, Object};
use crate::translate::offer::Offer;

/// The version that a manifest or a reference should have on a member.
enum Fit {
    Stays,
    Moves(String),
    /// The member does not serve the kind any more, or not yet.
    Nowhere,
}

/// Of the versions that the member serves, the one that Kubernetes keeps for longest.
fn fit(offer: &Offer, api_version: &str, kind: &str) -> Fit {
    let Some(family) = offer.registry().by_kind(api_version, kind) else {
        return Fit::Stays;
    };
    let is_served = |version: &convert::Version| {
        offer
            .lookup_kind(&version.api_version, kind)
            .is_some_and(|it| it.is_native())
    };
    let life = |version: &convert::Version| (version.removed.is_none(), version.removed);
    let longest = family
        .versions()
        .iter()
        .filter(|it| is_served(it))
        .map(life)
        .max();
    match family.choose(api_version, &|it| {
        is_served(it) && Some(life(it)) == longest
    }) {
        Some(version) if version.api_version != api_version => {
            Fit::Moves(version.api_version.clone())
        }
        None if family.is_built_in() => Fit::Nowhere,
        _ => Fit::Stays,
    }
}

pub(super) fn type_of(object: &Value) -> (&str, &str) {
    let text = |key: &str| object[key].as_str().unwrap_or_default();
    (text("apiVersion"), text("kind"))
}

/// Visits the owners that an object names, and what else a controller looks up for it.
pub(super) fn visit_references(
    offer: &Offer,
    object: &mut Value,
    visit: &mut dyn FnMut(&mut Object),
) {
    let owners =
        object::get_mut(object, &["metadata", "ownerReferences"]).and_then(Value::as_array_mut);
    owners
        .into_iter()
        .flatten()
        .filter_map(Value::as_object_mut)
        .for_each(&mut *visit);
    let (api_version, kind) = type_of(object);
    if let Some(family) = offer.registry().by_kind(api_version, kind) {
        let api_version = api_version.to_owned();
        family.visit_references(object, &api_version, visit);
    }
}

/// Gives a line for each reference that it has changed.
pub(super) fn retarget(offer: &Offer, object: &mut Value) -> Vec<String> {
    let mut changes = Vec::new();
    visit_references(offer, object, &mut |reference| {
        let named = Value::Object(reference.clone());
        let (from, kind) = type_of(&named);
        if let Fit::Moves(to) = fit(offer, from, kind) {
            changes.push(format!(
                "its reference to a {kind} goes from {from} to {to}"
            ));
            reference.insert("apiVersion".to_owned(), to.into());
        }
    });
    changes
}

/// What became of a manifest.
#[derive(Default)]
pub(super) struct Converted {
    /// What was changed and lost, in words.
    pub(super) notes: Vec<String>,
    pub(super) has_new_group: bool,
}

/// Converts a manifest as `kubemeld convert` does. One whose kind the member lacks becomes null.
pub(super) fn convert(offer: &Offer, manifest: &mut Value) -> Result<Converted, String> {
    let (from, kind) = type_of(manifest);
    let subject = format!("{kind} {}", object::name(manifest));
    let mut converted = Converted::default();
    match fit(offer, from, kind) {
        Fit::Stays => {}
        Fit::Nowhere => {
            *manifest = Value::Null;
            converted.notes.push(format!(
                "{subject} is dropped, since the member has no such kind"
            ));
        }
        Fit::Moves(to) => {
            converted
                .notes
                .push(format!("{subject} goes from {from} to {to}"));
            converted.has_new_group =
                object::split_api_version(from).0 != object::split_api_version(&to).0;
            // The manifest has to say what the member holds, and a migration grants nothing.
            let rules = manifest
                .get("rules")
                .filter(|_| kind.ends_with("Role"))
                .cloned();
            let is_role = rules.is_some();
            let remarks = convert::rewrite(offer.registry(), &Goal::ApiVersion(to), manifest)
                .map_err(|error| format!("{subject}: {error}"))?;
            rules
                .into_iter()
                .for_each(|rules| manifest["rules"] = rules);
            converted.notes.extend(
                remarks
                    .iter()
                    .filter(|_| !is_role)
                    .map(|it| format!("{subject}: {it}")),
            );
        }
    }
    converted.notes.extend(
        retarget(offer, manifest)
            .iter()
            .map(|it| format!("{subject}: {it}")),
    );
    Ok(converted)
}
