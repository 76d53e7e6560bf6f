//! What two copies of an object must have in common, and how they differ in it. Pure.
//!
//! Left out are status, finalizers, owners, kubemeld's mark and the member's own fields. So is a field
//! that one copy has and the other's release does not know, because it cannot be told from a new default.

use std::collections::HashSet;

use serde_json::Value;

use crate::api::object;
use crate::api::object::LAST_APPLIED;
use crate::fleet::binding::mark::MARK;
use crate::fleet::binding::member_fields::{self, MemberFields};
use crate::fleet::binding::overrides::displaced;
use crate::fleet::binding::split::{Counts, PENDING_SHARE};
use crate::fleet::change::{Change, PatchedFields, TypeInfo};
use crate::schema::{Release, Shape, path};

/// A copy, and the release of the member that holds it.
pub(super) type Held<'a> = (&'a Value, Option<Release>);

/// What is left out when the copies of one object are compared.
pub(super) struct Comparison {
    pub(super) member_fields: MemberFields,
    /// The replicas of an autoscaled object are each member's own.
    pub(super) is_autoscaled: bool,
    /// So are the shares of a split one.
    pub(super) counts: Option<Counts>,
}

impl Comparison {
    /// `None` if `copy` is in line with `source`.
    pub(super) fn between(&self, source: Held<'_>, copy: Held<'_>) -> Option<Difference> {
        let (mut desired, mut held) = (self.content(source.0), self.content(copy.0));
        drop_emptied(&mut desired, source.0, &held);
        drop_emptied(&mut held, copy.0, &desired);
        if let Some(shape) = TypeInfo::of_object(source.0).shape() {
            drop_unshared(shape, &mut desired, &held, copy.1);
            drop_unshared(shape, &mut held, &desired, source.1);
        }
        let last_applied = object::annotation(source.0, LAST_APPLIED);
        Difference::new(desired, held, last_applied.map(str::to_owned))
    }

    /// A difference that changes nothing.
    pub(super) fn unchanged(&self, copy: &Value) -> Difference {
        Difference {
            desired: self.content(copy),
            held: self.content(copy),
            last_applied: None,
            shown: None,
        }
    }

    /// Takes out of a difference what the source's member writes by itself. `stored` is what that
    /// member makes of `source` when it is asked to hold what the other copy does.
    pub(super) fn without_reinstated(
        &self,
        difference: Difference,
        source: &Value,
        stored: &Value,
    ) -> Option<Difference> {
        let (source, stored) = (self.content(source), self.content(stored));
        let held = Some(&difference.held);
        let desired = not_reinstated(Some(&difference.desired), held, &source, &stored)?;
        Difference::new(desired, difference.held, difference.last_applied)
    }

    /// The part of a copy that belongs to the fleet.
    pub(super) fn content(&self, copy: &Value) -> Value {
        let mut content = copy.clone();
        member_fields::strip_system(&mut content);
        self.member_fields.strip(&mut content);
        object::take(&mut content, &["status"]);
        // Each release has its own way with last-applied once an object is applied server-side.
        for annotation in [MARK, LAST_APPLIED, PENDING_SHARE] {
            object::take_annotation(&mut content, annotation);
        }
        if self.is_autoscaled {
            object::take(&mut content, &["spec", "replicas"]);
        }
        self.counts
            .iter()
            .for_each(|counts| counts.strip(&mut content));
        displaced::strip(&mut content);
        drop_changed_defaults(&mut content);
        content
    }
}

/// The content that a copy should have, and the content that it has.
pub(super) struct Difference {
    desired: Value,
    held: Value,
    /// The source's last-applied annotation. It is no drift by itself, but a mended copy gets it.
    last_applied: Option<String>,
    /// The same two with the member's overrides, where it has any.
    shown: Option<[Value; 2]>,
}

impl Difference {
    fn new(desired: Value, held: Value, last_applied: Option<String>) -> Option<Self> {
        // The change, not equality, decides: what is reported can then always be mended.
        (!change(&held, &desired).is_empty()).then_some(Self {
            desired,
            held,
            last_applied,
            shown: None,
        })
    }

    pub(super) fn shown_as(self, desired: Value, held: Value) -> Self {
        Self {
            shown: Some([desired, held]),
            ..self
        }
    }

    /// The change that mends the copy.
    pub(super) fn change(&self) -> Change {
        let mut desired = self.desired.clone();
        if let Some(manifest) = &self.last_applied {
            object::set_annotation(&mut desired, LAST_APPLIED, manifest);
        }
        change(&self.held, &desired)
    }

    /// The change that would make the source like the copy.
    pub(super) fn reverse(&self) -> Change {
        change(&self.desired, &self.held)
    }

    pub(super) fn sides(&self) -> [&Value; 2] {
        self.shown
            .as_ref()
            .map_or([&self.desired, &self.held], <[Value; 2]>::each_ref)
    }

    /// The hunks of a unified diff, in YAML.
    pub(super) fn text(&self) -> String {
        let [mut source, mut copy] = self.sides().map(Value::clone);
        if source["apiVersion"] == "v1" && source["kind"] == "Secret" {
            hide(&mut copy, &mut source, &["data"]);
            // Tools such as kapp keep the whole Secret in an annotation of their own.
            hide(&mut copy, &mut source, &["metadata", "annotations"]);
        }
        let [copy, source] = [copy, source].map(|mut value| {
            value.sort_all_objects();
            serde_saphyr::to_string(&value).unwrap_or_else(|_| format!("{value:#}\n"))
        });
        let diff = similar::TextDiff::configure()
            .timeout(std::time::Duration::from_secs(1))
            .diff_lines(&copy, &source);
        diff.unified_diff().to_string()
    }
}

fn change(from: &Value, to: &Value) -> Change {
    Change::between(
        from,
        to,
        &TypeInfo::of_object(to),
        &PatchedFields::default(),
    )
}

pub(super) fn fingerprint(values: &[&Value]) -> String {
    let mut all = Value::from_iter(values.iter().copied().cloned());
    all.sort_all_objects();
    format!(
        "{:032x}",
        xxhash_rust::xxh3::xxh3_128(&object::to_bytes(&all))
    )
}

/// Whether a copy holds something that `v1` of its kind shows but does not accept. Members without
/// `v1beta1` hold a near form and retain the original, so the copies are alike only in `v1beta1`.
pub(super) fn needs_beta_version(copy: &Value) -> bool {
    match copy["apiVersion"].as_str().unwrap_or_default() {
        "apiextensions.k8s.io/v1" => copy["spec"]["preserveUnknownFields"] == true,
        "admissionregistration.k8s.io/v1" => {
            let webhooks = copy["webhooks"].as_array().map_or(&[][..], Vec::as_slice);
            let names: HashSet<&Value> = webhooks.iter().map(|it| &it["name"]).collect();
            let mut effects = webhooks.iter().map(|it| &it["sideEffects"]);
            names.len() < webhooks.len() || effects.any(|it| *it == "Unknown" || *it == "Some")
        }
        _ => false,
    }
}

/// Removes the defaults that only some releases put into fields which all of them have.
fn drop_changed_defaults(content: &mut Value) {
    if TypeInfo::of_object(content).shape().is_none() {
        return;
    }
    if content["kind"] == "Job" && content["spec"]["manualSelector"] == false {
        object::take(content, &["spec", "manualSelector"]);
    }
    // Before 1.28, a template on the host's network got a `hostPort` for each of its ports.
    for template in [
        "template",
        "spec.template",
        "spec.jobTemplate.spec.template",
    ] {
        path::visit(content, path::steps(template), &mut |template| {
            if template["spec"]["hostNetwork"] != true {
                return;
            }
            for ports in ["spec.containers[].ports[]", "spec.initContainers[].ports[]"] {
                path::visit(template, path::steps(ports), &mut |port| {
                    if port["hostPort"] == port["containerPort"] {
                        object::take(port, &["hostPort"]);
                    }
                });
            }
        });
    }
}

/// Removes from `value` the maps and lists that `other` lacks, if all that they held in `whole` was
/// left out of the comparison.
fn drop_emptied(value: &mut Value, whole: &Value, other: &Value) {
    let is_empty = |it: &Value| {
        it.as_object().is_some_and(|map| map.is_empty()) || it.as_array().is_some_and(Vec::is_empty)
    };
    if let Value::Object(fields) = value {
        fields.retain(|key, value| {
            drop_emptied(value, &whole[key], &other[key]);
            other.get(key).is_some() || !is_empty(value) || is_empty(&whole[key])
        });
    }
}

/// `desired`, but with what is `held` wherever `stored` has come back to `source`.
fn not_reinstated(
    desired: Option<&Value>,
    held: Option<&Value>,
    source: &Value,
    stored: &Value,
) -> Option<Value> {
    match (desired, held) {
        _ if desired == held || source == stored => held.cloned(),
        (Some(Value::Object(desired)), Some(Value::Object(held))) => {
            let added = held.keys().filter(|key| !desired.contains_key(*key));
            let field = |key: &String| {
                let (desired, held) = (desired.get(key), held.get(key));
                let value = not_reinstated(desired, held, &source[key], &stored[key]);
                Some((key.clone(), value?))
            };
            Some(desired.keys().chain(added).filter_map(field).collect())
        }
        (Some(Value::Array(desired)), Some(Value::Array(held))) if desired.len() == held.len() => {
            let item = |at| not_reinstated(desired.get(at), held.get(at), &source[at], &stored[at]);
            Some((0..held.len()).filter_map(item).collect())
        }
        _ => desired.cloned(),
    }
}

/// Removes from `value` the fields that `other` lacks, if they say nothing or its release lacks them.
fn drop_unshared(shape: &Shape, value: &mut Value, other: &Value, release: Option<Release>) {
    match value {
        Value::Object(fields) => fields.retain(|key, value| {
            let Some(field) = shape.child(key) else {
                return true;
            };
            let is_unknown = release.is_some_and(|release| !field.is_kept_by(release));
            drop_unshared(&field, value, &other[key], release);
            if is_unknown {
                drop_defaults(&field, value, &other[key]);
            }
            let says_nothing = shape.map_value().is_none() && field.means_absent(value);
            other.get(key).is_some() || !(says_nothing || is_unknown)
        }),
        Value::Array(items) => {
            if let Some(element) = shape.element() {
                for (at, item) in items.iter_mut().enumerate() {
                    drop_unshared(&element, item, &other[at], release);
                }
            }
        }
        _ => {}
    }
}

/// A retained value is as the client wrote it. This removes from `value` the fields that `retained`
/// lacks, which a member that holds the value may have added as defaults.
fn drop_defaults(shape: &Shape, value: &mut Value, retained: &Value) {
    match value {
        Value::Object(fields) => fields.retain(|key, value| {
            let Some(field) = shape.field(key) else {
                return true;
            };
            drop_defaults(&field, value, &retained[key]);
            retained.get(key).is_some()
        }),
        Value::Array(items) => {
            if let Some(element) = shape.element() {
                for (at, item) in items.iter_mut().enumerate() {
                    drop_defaults(&element, item, &retained[at]);
                }
            }
        }
        _ => {}
    }
}

/// Replaces the values of a map by words that show only whether they are equal.
fn hide(copy: &mut Value, source: &mut Value, map: &[&str]) {
    let held = object::get_mut(copy, map)
        .map(|held| held.clone())
        .unwrap_or_default();
    for (side, is_source) in [(copy, false), (source, true)] {
        let entries = object::get_mut(side, map).and_then(Value::as_object_mut);
        for (key, value) in entries.into_iter().flatten() {
            let differs = is_source && held.get(key).is_some_and(|held| held != value);
            *value = if differs {
                "(hidden, and different)"
            } else {
                "(hidden)"
            }
            .into();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn between(new: &Value, old: &Value) -> Option<Difference> {
        let kind = new["kind"].as_str().unwrap();
        let comparison = Comparison {
            member_fields: MemberFields::of(kind, new, &[new, old], &[]),
            is_autoscaled: false,
            counts: None,
        };
        comparison.between(
            (new, Some(Release::new(1, 34))),
            (old, Some(Release::new(1, 17))),
        )
    }

    #[test]
    fn assignments_and_newer_defaults_are_no_drift_and_survive_a_repair() {
        let service =
            |spec| json!({"apiVersion": "v1", "kind": "Service", "metadata": {}, "spec": spec});
        let new = service(
            json!({"clusterIP": "10.0.0.1", "internalTrafficPolicy": "Cluster", "ports": [{"port": 80, "targetPort": 1, "nodePort": 30001}]}),
        );
        let old = |target| {
            service(
                json!({"clusterIP": "10.1.0.1", "ports": [{"port": 80, "targetPort": target, "nodePort": 30002}]}),
            )
        };
        assert!(between(&new, &old(1)).is_none());
        assert_eq!(
            between(&new, &old(2)).unwrap().change().made_to(&old(2)),
            old(1)
        );
    }

    #[test]
    fn what_the_sources_webhook_puts_back_is_not_spread() {
        let map =
            |data| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {}, "data": data});
        let source = map(json!({"region": "east", "text": "a"}));
        let narrowed = |text: &str| {
            let copy = map(json!({"text": text}));
            let stored = map(json!({"region": "east", "text": text}));
            let comparison = Comparison {
                member_fields: MemberFields::of("ConfigMap", &source, &[], &[]),
                is_autoscaled: false,
                counts: None,
            };
            let difference = between(&source, &copy).unwrap();
            let rest = comparison.without_reinstated(difference, &source, &stored);
            rest.map(|it| it.change().made_to(&copy))
        };
        assert_eq!(narrowed("a"), None);
        assert_eq!(narrowed("edited"), Some(map(json!({"text": "a"}))));
    }

    #[test]
    fn a_diff_shows_which_values_of_a_secret_differ_and_none_of_them() {
        let secret = |password: &str| {
            let annotations = json!({LAST_APPLIED: password, "kapp.k14s.io/original": password});
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"annotations": annotations}, "data": {"password": password, "user": "c2VjcmV0"}})
        };
        let text = between(&secret("c2VjcmV0MQ=="), &secret("c2VjcmV0Mg=="))
            .unwrap()
            .text();
        assert!(!text.contains("c2VjcmV0"), "{text}");
        assert!(
            text.contains("\n-  password: ") && text.contains("\n   user: "),
            "{text}"
        );
    }
}
