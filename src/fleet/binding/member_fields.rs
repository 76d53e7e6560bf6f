//! Decides which fields of an object belong to each member, and not to the fleet. Pure.
//!
//! What a member's server or controllers wrote (addresses, selectors, tokens, an injected CA bundle)
//! is never copied to another member, overwritten by `sync` or reported as drift. A field is the
//! member's if the config's `memberFields` names it, or if the built-in [`table`] or a controller's
//! entry in `managedFields` does and nothing shows that a client of the fleet chose its value.

mod evidence;
mod managers;
mod place;
mod table;
#[cfg(test)]
mod tests;

use indexmap::IndexSet;
use serde_json::Value;

use super::mark;
use crate::api::object;
use crate::api::object::LAST_APPLIED;
use evidence::{Evidence, FINALIZERS};
use place::Place;

pub(crate) const MANAGED_FIELDS: &[&str] = &["metadata", "managedFields"];

/// The part of `metadata` that the API server alone writes.
const SYSTEM: [&str; 7] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "selfLink",
];

/// One entry of the config's `memberFields`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct MemberFieldRule {
    /// `None` stands for any group.
    group: Option<String>,
    kind: String,
    places: Vec<Place>,
}

impl MemberFieldRule {
    /// The error names a path that cannot be used, and says why.
    pub(crate) fn new(group: Option<&str>, kind: &str, paths: &[String]) -> Result<Self, String> {
        let parse = |path: &String| {
            let place = place::parse(path).map_err(|why| format!("{path:?}: {why}"))?;
            if place::hides_identity(&place) {
                return Err(format!(
                    "{path:?}: every copy needs its kind, its name and kubemeld's marks; of metadata, name single labels or annotations"
                ));
            }
            Ok(place)
        };
        Ok(Self {
            group: group.map(str::to_owned),
            kind: kind.to_owned(),
            places: paths.iter().map(parse).collect::<Result<_, _>>()?,
        })
    }
}

/// The fields of one object that are each member's own.
#[derive(Debug)]
pub(crate) struct MemberFields {
    places: IndexSet<Place>,
    /// The finalizers that belong to the fleet. Any other is a member's.
    fleet_finalizers: Vec<Value>,
}

impl MemberFields {
    /// `object` is one of the `copies`, or what a write makes of one.
    pub(crate) fn of(
        kind: &str,
        object: &Value,
        copies: &[&Value],
        rules: &[MemberFieldRule],
    ) -> Self {
        let group = table::group(object);
        let rules = rules
            .iter()
            .filter(|rule| rule.kind == kind && rule.group.as_ref().is_none_or(|it| it == group));
        let mut fields = Self {
            places: rules.flat_map(|rule| rule.places.clone()).collect(),
            fleet_finalizers: Vec::new(),
        };
        let table = table::fields(kind, object);
        let finalizers = object["metadata"]["finalizers"].as_array();
        let states: Vec<&Value> = copies.iter().copied().chain([object]).collect();
        let has_controller = states.iter().any(|it| managers::has_controller(it));
        if table.is_empty() && finalizers.is_none() && !has_controller {
            return fields;
        }

        let evidence = Evidence::new(copies, &states);
        let mut listed = IndexSet::new();
        for (path, origin) in table {
            let Ok(pattern) = place::parse(path) else {
                continue;
            };
            for place in states.iter().flat_map(|it| place::expand(&pattern, it)) {
                if listed.insert(place.clone()) && evidence.is_members(&place, *origin) {
                    fields.places.insert(place);
                }
            }
        }
        let written = evidence.written_by_controllers();
        (fields.places).extend(written.filter(|place| !listed.contains(place)));
        let finalizers = finalizers.into_iter().flatten();
        let chosen = finalizers.filter(|name| evidence.is_fleet_finalizer(name));
        fields.fleet_finalizers = chosen.cloned().collect();
        fields
    }

    /// Removes the member's fields from a copy, a manifest or a patch, and with them the lists in
    /// `metadata` whose items differ from member to member.
    pub(crate) fn strip(&self, part: &mut Value) {
        for place in &self.places {
            place::remove(part, place);
        }
        for list in [FINALIZERS, MANAGED_FIELDS, &["metadata", "ownerReferences"]] {
            object::take(part, list);
        }
    }

    /// Removes from an applied configuration the member's fields in which it only repeats what the
    /// client read of the home, where other copies hold something else.
    pub(crate) fn strip_echoed(&self, copies: &[&Value], applied: &mut Value) {
        let Some((home, others)) = copies.split_first() else {
            return;
        };
        for place in self.places.iter().flat_map(|it| place::expand(it, home)) {
            let own = place::get(home, &place);
            let differs = others.iter().any(|copy| place::get(copy, &place) != own);
            if differs && place::get(applied, &place) == own {
                place::remove(applied, &place);
            }
        }
    }

    /// `object` as another member can create it.
    pub(crate) fn seed(&self, object: &Value) -> Value {
        let mut seed = object.clone();
        strip_system(&mut seed);
        object::take(&mut seed, &["status"]);
        for place in &self.places {
            place::remove(&mut seed, place);
        }
        if let Some(Value::Array(entries)) = object::get_mut(&mut seed, MANAGED_FIELDS) {
            entries.retain(managers::is_client);
        }
        match self.fleet_finalizers.as_slice() {
            [] => drop(object::take(&mut seed, FINALIZERS)),
            chosen => object::set(&mut seed, FINALIZERS, chosen),
        }
        seed
    }
}

/// Removes the uid, the version and the like, and the annotations that reading adds.
pub(crate) fn strip_system(object: &mut Value) {
    for field in SYSTEM {
        object::take(object, &["metadata", field]);
    }
    mark::strip_computed(object);
    if let Some(Value::Object(all)) = object::get_mut(object, &["metadata", "annotations"]) {
        all.retain(|key, _| !crate::translate::is_retained_key(key));
    }
}

/// Whether an entry of `managedFields` is the one that client-side apply wrote under.
pub(crate) fn is_client_side_applier(entry: &Value) -> bool {
    let annotations = &entry["fieldsV1"]["f:metadata"]["f:annotations"];
    entry["operation"] == "Update" && annotations.get(format!("f:{LAST_APPLIED}")).is_some()
}
