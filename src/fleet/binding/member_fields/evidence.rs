//! Weighs last-applied, `managedFields` and the copies' values, to tell who chose a field.

use indexmap::IndexSet;
use serde_json::Value;

use super::managers::{self, Manager, Writer};
use super::place::{self, Place, Step, hides_identity, is_under};
use super::table::{self, Origin};
use crate::api::object;
use crate::api::object::LAST_APPLIED;

pub(super) const FINALIZERS: &[&str] = &["metadata", "finalizers"];

/// What the copies of an object show about who chose its values.
pub(super) struct Evidence<'a> {
    copies: &'a [&'a Value],
    /// The copies, and the object that is being written.
    states: &'a [&'a Value],
    /// Each distinct last-applied annotation, as text and parsed.
    manifests: Vec<(&'a str, Value)>,
    managers: Vec<Manager>,
}

impl<'a> Evidence<'a> {
    pub(super) fn new(copies: &'a [&'a Value], states: &'a [&'a Value]) -> Self {
        let texts = states.iter().map(|it| object::annotation(it, LAST_APPLIED));
        let texts: IndexSet<&str> = texts.flatten().collect();
        let parse = |text| Some((text, serde_json::from_str(text).ok()?));
        Self {
            copies,
            states,
            manifests: texts.into_iter().filter_map(parse).collect(),
            managers: states.iter().flat_map(|it| managers::of(it)).collect(),
        }
    }

    /// Decides a field of the built-in table.
    pub(super) fn is_members(&self, place: &[Step], origin: Origin) -> bool {
        let all = || self.states.iter().filter_map(|it| place::get(it, place));
        // A copy that lacks the whole port or webhook says nothing about this field of it.
        let parent = &place[..place.len() - 1];
        let is_field = matches!(place.last(), Some(Step::Key(_)));
        let mut holders = self.copies.to_vec();
        holders.retain(|copy| !is_field || place::get(copy, parent).is_some());
        let values: IndexSet<_> = holders.iter().map(|it| place::get(it, place)).collect();
        let is_contested = values.iter().flatten().count() > 1;

        let is_declared = match origin {
            Origin::Generated => return true,
            Origin::Token => {
                return all().any(|it| it["name"].as_str().is_some_and(table::is_token_name));
            }
            Origin::Injected => {
                let mut bundles = all().filter_map(Value::as_str);
                if self.states.iter().any(|it| table::asks_for_injection(it))
                    || self.is_owned(place, |it| it.writer == Writer::Controller)
                    || bundles.clone().all(table::is_placeholder)
                {
                    return true;
                }
                // The manifest may be of a version that has the bundle elsewhere.
                let is_quoted = |bundle: &str| {
                    let quoted = format!("\"{bundle}\"");
                    self.manifests
                        .iter()
                        .any(|(text, _)| text.contains(&quoted))
                };
                bundles.any(|it| !table::is_placeholder(it) && is_quoted(it))
                    || self.is_applied(place)
            }
            // A headless Service.
            _ if all().any(|value| *value == "None" || value[0] == "None") => return false,
            // A manifest that was exported from the fleet names the home's allocations.
            Origin::Reallocatable if !self.is_exported() => self.is_declared(place),
            _ => !is_contested && self.is_declared(place),
        };
        if is_declared || values.len() > 1 {
            return !is_declared;
        }
        // Any client may allocate by hand, but one that patches in a bundle acts as an injector.
        let chose = |manager: &Manager| match manager.writer {
            Writer::Fleet => true,
            Writer::Client => origin != Origin::Injected || holders.len() > 1,
            Writer::Controller => false,
        };
        if self.is_owned(place, chose) {
            return false;
        }
        if all().next().is_none() || holders.iter().any(|it| managers::is_tracked(it)) {
            return true;
        }
        // Where nothing tells, a claim of the wrong class or a webhook without its chart's CA is
        // worse than a claim that stays pending or a bundle that an injector has to replace.
        let is_kept_in_doubt = matches!(origin, Origin::Defaulted | Origin::Injected);
        holders.len() < 2 && !(is_kept_in_doubt && self.manifests.is_empty())
    }

    /// The fields that only controllers wrote. A value that several copies share is left out, since
    /// a controller that works through the fleet gives it to them all.
    pub(super) fn written_by_controllers(&self) -> impl Iterator<Item = Place> {
        let controllers = self.managers.iter();
        let controllers = controllers.filter(|it| it.writer == Writer::Controller);
        controllers
            .flat_map(|controller| controller.fields.places())
            .filter(|place| {
                // An autoscaler's entry outlives the autoscaler, so it does not decide the replicas.
                !hides_identity(place)
                    && !is_under(place, &["status"])
                    && !is_under(place, &["spec", "replicas"])
                    && !is_under(place, FINALIZERS)
                    && !self.is_shared(place)
                    && !self.is_declared(place)
                    && !self.is_owned(place, |it| it.writer != Writer::Controller)
            })
    }

    pub(super) fn is_fleet_finalizer(&self, name: &Value) -> bool {
        let keys = FINALIZERS.iter().map(|key| Step::Key((*key).to_owned()));
        let place: Place = keys.chain([Step::Item(name.clone())]).collect();
        self.is_declared(&place) || self.is_shared(&place)
    }

    /// Whether there are several copies, and all hold one value here.
    fn is_shared(&self, place: &[Step]) -> bool {
        let mut values = self.copies.iter().map(|copy| place::get(copy, place));
        let first = values.next().flatten();
        self.copies.len() > 1 && first.is_some() && values.all(|value| value == first)
    }

    /// Whether a manifest that was applied, on the client's side or the server's, gives a value.
    fn is_declared(&self, place: &[Step]) -> bool {
        let mut manifests = self.manifests.iter();
        let gives_value = |value: &Value| *value != "" && *value != 0;
        manifests.any(|(_, manifest)| place::get(manifest, place).is_some_and(gives_value))
            || self.is_applied(place)
    }

    fn is_applied(&self, place: &[Step]) -> bool {
        self.is_owned(place, |it| it.writer == Writer::Fleet && it.is_apply)
    }

    fn is_owned(&self, place: &[Step], by: impl Fn(&Manager) -> bool) -> bool {
        let mut managers = self.managers.iter();
        managers.any(|manager| by(manager) && manager.fields.reaches(place))
    }

    fn is_exported(&self) -> bool {
        self.manifests.iter().any(|(_, manifest)| {
            let address = manifest["spec"]["clusterIP"].as_str();
            object::meta(manifest, "uid").is_some() || address.is_some_and(|it| !it.is_empty())
        })
    }
}
