//! Makes every copy hold the manifest that `kubectl apply` has applied.
//!
//! kubectl computes its patch against the home copy alone, so the patch says nothing of a field in
//! which only another copy differs. But it also records the manifest in an annotation. So each copy
//! gets every field that the manifest names, and loses those that only its own last manifest named.

use serde_json::{Map, Value};

use super::mark;
use crate::api::object;
use crate::api::object::LAST_APPLIED;
use crate::fleet::change::{TypeInfo, pairing};

/// A manifest that was applied, with what it made of the object.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Applied {
    /// The manifest, which says which fields are meant. It has no field that belongs to a member.
    pub(crate) manifest: Value,
    /// The patched object, which gives those fields their values. It has no such field either.
    pub(crate) object: Value,
    /// Whether an autoscaler decides each copy's `spec.replicas`.
    pub(crate) is_autoscaled: bool,
}

/// The fields that an object's last manifest names, if it was written in the object's version.
pub(crate) fn manifest_of(object: &Value) -> Option<Value> {
    let mut manifest: Value =
        serde_json::from_str(object::annotation(object, LAST_APPLIED)?).ok()?;
    if !manifest.is_object() || manifest["apiVersion"] != object["apiVersion"] {
        return None;
    }
    object::take(&mut manifest, &["status"]);
    if let Some(Value::Object(metadata)) = manifest.get_mut("metadata") {
        metadata.retain(|key, _| key == "labels" || key == "annotations");
    }
    object::take(&mut manifest, &["metadata", "labels", mark::MANAGED]);
    for key in [LAST_APPLIED, mark::MARK, mark::CLUSTERS, mark::MISSING] {
        object::take(&mut manifest, &["metadata", "annotations", key]);
    }
    // A server stores a Secret's `stringData` as `data`.
    if object["kind"] == "Secret"
        && let Some(Value::Object(texts)) = object::take(&mut manifest, &["stringData"])
    {
        for (key, text) in texts {
            object::set(&mut manifest, &["data", &key], text);
        }
    }
    Some(manifest)
}

/// Gives the annotation another spelling. kubectl sends no patch for an object that equals its
/// manifest, and this makes it send one.
pub(crate) fn respell(object: &mut Value) {
    if let Some(text) = object::annotation(object, LAST_APPLIED) {
        object::set_annotation(object, LAST_APPLIED, format!(" {text}"));
    }
}

/// Gives `after` the stored annotation of `before`, if it only repeats what [`respell`] made of it.
pub(crate) fn undo_respelling(before: &Value, after: &mut Value) {
    let sent = object::annotation(after, LAST_APPLIED).and_then(|it| it.strip_prefix(' '));
    if let Some(stored) = object::annotation(before, LAST_APPLIED).filter(|it| Some(*it) == sent) {
        object::set_annotation(after, LAST_APPLIED, stored);
    }
}

impl Applied {
    /// Makes `copy` hold the manifest. `earlier` is the manifest that the copy had until now.
    pub(crate) fn hold(&self, copy: &mut Value, earlier: Option<&Value>) {
        let replicas = copy.pointer("/spec/replicas").cloned();
        let place = Place {
            named: &self.manifest,
            earlier: earlier.unwrap_or(&Value::Null),
            desired: &self.object,
            type_info: TypeInfo::of_object(&self.object),
        };
        place.hold(copy, false);
        if let Some(replicas) = replicas.filter(|_| self.is_autoscaled) {
            object::set(copy, &["spec", "replicas"], replicas);
        }
    }
}

/// One place in an object, as each of the three sources has it. `Null` stands for absent.
struct Place<'a> {
    named: &'a Value,
    earlier: &'a Value,
    desired: &'a Value,
    type_info: TypeInfo,
}

impl<'a> Place<'a> {
    /// `is_choice` says that the value is an item of a list whose items each choose one field.
    fn hold(&self, held: &mut Value, is_choice: bool) {
        let shape = self.type_info.shape();
        let retains_keys = shape.is_some_and(|shape| shape.patch_retains_keys());
        match (self.desired, held) {
            (Value::Object(desired), Value::Object(held)) => {
                let before = (is_choice || retains_keys).then(|| held.clone());
                self.hold_fields(held);
                // What the member had defaulted for another choice is invalid beside this one.
                if before.is_some_and(|before| before != *held) {
                    held.retain(|key, _| desired.contains_key(key));
                }
            }
            (Value::Array(desired), Value::Array(held)) => {
                match shape.is_some_and(|shape| shape.patch_merges() && shape.merge_key().is_some())
                {
                    true => self.hold_keyed_items(desired, held, retains_keys),
                    false => self.hold_whole_list(desired, held),
                }
            }
            (desired, held) => desired.clone_into(held),
        }
    }

    fn hold_fields(&self, held: &mut Map<String, Value>) {
        let maps = [self.named, self.earlier]
            .into_iter()
            .filter_map(Value::as_object);
        for (key, _) in maps.flatten().filter(|(_, value)| !value.is_null()) {
            let place = Place {
                named: &self.named[key],
                earlier: &self.earlier[key],
                desired: &self.desired[key],
                type_info: self.type_info.field(key),
            };
            let is_empty_map = |value: &Value| value.as_object().is_some_and(Map::is_empty);
            match (place.desired, held.get_mut(key)) {
                // The manifest's `{}` names no key, so it takes none from a copy.
                (Value::Null, Some(Value::Object(inner)))
                    if place.type_info.is_map() || is_empty_map(place.named) =>
                {
                    place.hold_fields(inner);
                }
                (Value::Null, Some(inner)) if !inner.is_null() => drop(held.shift_remove(key)),
                (Value::Null, _) => {}
                (_, Some(inner)) => place.hold(inner, false),
                (desired, None) => drop(held.insert(key.clone(), desired.clone())),
            }
        }
    }

    /// A list that kubectl merges by key keeps the items that only this copy has.
    fn hold_keyed_items(&self, desired: &'a [Value], held: &mut Vec<Value>, are_choices: bool) {
        let keys = self.type_info.keys();
        let find = |items: &[Value], within: &'a Value| -> Vec<&'a Value> {
            let within = within.as_array().map_or(&[][..], Vec::as_slice);
            let found = pairing::surely(items, within, &keys).into_iter();
            found
                .map(|at| at.map_or(&Value::Null, |at| &within[at]))
                .collect()
        };
        let fates = find(held, self.earlier)
            .into_iter()
            .zip(find(held, self.desired));
        let mut keeps = fates.map(|(earlier, desired)| earlier.is_null() || !desired.is_null());
        held.retain(|_| keeps.next().unwrap_or(true));

        let (named, earlier) = (find(desired, self.named), find(desired, self.earlier));
        let mut lacking = Vec::new();
        for (index, at) in pairing::surely(desired, held, &keys)
            .into_iter()
            .enumerate()
        {
            let place = self.item(named[index], earlier[index], &desired[index]);
            match at {
                Some(at) => place.hold(&mut held[at], are_choices),
                None if !place.named.is_null() => lacking.push((index, place.desired)),
                None => {}
            }
        }
        for (index, item) in lacking {
            held.insert(index.min(held.len()), item.clone());
        }
    }

    /// Any other list is replaced, but an item keeps the defaults that its member has added.
    fn hold_whole_list(&self, desired: &'a [Value], held: &mut Vec<Value>) {
        held.resize(desired.len(), Value::Null);
        for (index, (desired, held)) in desired.iter().zip(held).enumerate() {
            match pairing::agree(desired, held) {
                true => self
                    .item(&self.named[index], &self.earlier[index], desired)
                    .hold(held, false),
                false => desired.clone_into(held),
            }
        }
    }

    fn item(&self, named: &'a Value, earlier: &'a Value, desired: &'a Value) -> Self {
        Self {
            named,
            earlier,
            desired,
            type_info: self.type_info.element(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn deployment(spec: Value) -> Value {
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": spec})
    }

    fn pod(spec: Value) -> Value {
        json!({"template": {"spec": spec}})
    }

    #[test]
    fn a_copy_gets_the_manifest_loses_its_earlier_one_and_keeps_what_is_its_own() {
        let app = |more: Value| {
            let mut container = json!({"name": "app"});
            crate::patch::apply_merge(&mut container, &more);
            container
        };
        let containers = |all: Value| pod(json!({"containers": all}));
        let sidecar = json!({"name": "injected"});
        let probe = json!({"tcpSocket": {"port": 80}});
        // The manifest, the copy's earlier manifest, the copy, and what the copy becomes.
        let cases = [
            [
                containers(json!([app(json!({"image": "v1", "args": ["a"]}))])),
                containers(
                    json!([app(json!({"image": "v2", "livenessProbe": probe})), {"name": "extra"}]),
                ),
                containers(json!([
                    sidecar,
                    app(json!({"image": "v2", "args": ["b", "c"], "tty": true, "livenessProbe": {"timeoutSeconds": 1}})),
                    {"name": "extra"},
                ])),
                containers(json!([
                    sidecar,
                    app(json!({"image": "v1", "args": ["a"], "tty": true}))
                ])),
            ],
            [
                containers(json!([app(json!({})), {"name": "second"}])),
                json!({}),
                containers(json!([app(json!({})), sidecar])),
                containers(json!([app(json!({})), {"name": "second"}, sidecar])),
            ],
            [
                json!({"strategy": {"type": "Recreate"}}),
                json!({}),
                json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {}}, "paused": true}),
                json!({"strategy": {"type": "Recreate"}, "paused": true}),
            ],
            [
                pod(json!({"tolerations": [{"key": "a"}]})),
                json!({}),
                pod(json!({"tolerations": [{"key": "a", "operator": "Equal"}]})),
                pod(json!({"tolerations": [{"key": "a", "operator": "Equal"}]})),
            ],
        ];
        for [manifest, earlier, mut copy, want] in cases.map(|case| case.map(deployment)) {
            let applied = Applied {
                object: manifest.clone(),
                manifest,
                is_autoscaled: false,
            };
            for _ in 0..2 {
                applied.hold(&mut copy, Some(&earlier));
                assert_eq!(copy, want);
            }
        }
    }

    #[test]
    fn autoscaled_replicas_stay_each_copys_own() {
        for (is_autoscaled, want) in [(true, 7), (false, 2)] {
            let manifest = deployment(json!({"replicas": 2}));
            let mut copy = deployment(json!({"replicas": 7}));
            Applied {
                object: manifest.clone(),
                manifest,
                is_autoscaled,
            }
            .hold(&mut copy, None);
            assert_eq!(copy["spec"]["replicas"], want);
        }
    }

    #[test]
    fn a_manifest_never_names_the_proxys_own_keys() {
        let metadata = json!({"uid": "u", "labels": {mark::MANAGED: "true"}, "annotations": {mark::MARK: "x", "a": "b"}});
        let manifest = json!({"apiVersion": "v1", "metadata": metadata, "stringData": {"k": "v"}});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"annotations": {LAST_APPLIED: manifest.to_string()}}});
        let want = json!({"apiVersion": "v1", "metadata": {"labels": {}, "annotations": {"a": "b"}}, "data": {"k": "v"}});
        assert_eq!(manifest_of(&secret), Some(want));
    }
}
