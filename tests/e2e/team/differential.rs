//! A seeded, random sequence of requests goes to one real server and to a fleet. Replies, lists and
//! watch events must be equal but for what `comparable` takes out, which `docs/operating.md` lists.
//!
//! The kinds have no controller, so that each side changes only when the test changes it.
//! `KUBEMELD_SEED=N` gives another sequence.

mod steps;

use std::collections::BTreeMap;

use regex::Regex;

use super::*;
use steps::{Kind, Step};

const STEPS_PER_KIND: usize = 30;

/// One kind in one namespace, on the real server or on the fleet.
struct Side {
    api: Api,
    namespace: String,
    collection: String,
    watch: Watch,
    /// Each object's resourceVersion, as the watch last showed it.
    watched: BTreeMap<String, String>,
    /// The resourceVersion with which each name was first seen.
    first: BTreeMap<String, Value>,
}

impl Side {
    fn new(api: &Api, namespace: &str, kind: &Kind) -> Self {
        let collection = kind.collection(namespace);
        let list = eventually_some("the kind is served", || {
            Some(api.get(&collection)).filter(|it| it.code == 200)
        });
        let version = &list.ok()["metadata"]["resourceVersion"];
        Self {
            watch: api.watch(&format!(
                "{collection}?labelSelector=test&resourceVersion={}",
                text(version)
            )),
            api: api.clone(),
            namespace: namespace.to_owned(),
            collection,
            watched: BTreeMap::new(),
            first: BTreeMap::new(),
        }
    }

    /// What a client can tell of `step`: its reply, the list after it, and the events that it caused.
    fn outcome(&mut self, step: &Step) -> Value {
        let reply = step.send(&self.api, &self.collection, &self.first);
        let list = self
            .api
            .get(&format!("{}?labelSelector=test", self.collection));
        let items = list.items();
        let meta = |object: &Value, field: &str| text(&object["metadata"][field]).to_owned();
        let listed: BTreeMap<_, _> = items
            .iter()
            .map(|it| (meta(it, "name"), meta(it, "resourceVersion")))
            .collect();
        for (name, version) in &listed {
            self.first
                .entry(name.clone())
                .or_insert(version.as_str().into());
        }
        let mut events = BTreeMap::<String, Vec<Value>>::new();
        while self.watched != listed {
            let event = self.watch.event();
            let name = meta(&event["object"], "name");
            match event["type"] == "DELETED" {
                true => self.watched.remove(&name),
                false => self
                    .watched
                    .insert(name.clone(), meta(&event["object"], "resourceVersion")),
            };
            // A fleet may have a `MODIFIED` for each copy that is added, changed or removed, so one
            // counts only as the state in which the step leaves the object.
            let mut event = self.comparable(event);
            if event["type"] == "DELETED" {
                // The object is the copy whose deletion was seen last, which can be any member's.
                let metadata = &event["object"]["metadata"];
                event["object"] = json!([metadata["name"], metadata["labels"]]);
            }
            let events = events.entry(name).or_default();
            events.pop_if(|before| before["type"] == "MODIFIED");
            if event["type"] == "MODIFIED"
                && let Some(added) = events.pop_if(|before| before["type"] == "ADDED")
            {
                event["type"] = added["type"].clone();
            }
            events.push(event);
        }
        json!({
            "code": reply.code,
            "reply": self.comparable(reply.json()),
            "warnings": (reply.code < 400).then(|| reply.warnings()),
            "list": self.comparable(list.json()),
            "events": events,
        })
    }

    fn comparable(&self, mut value: Value) -> Value {
        static UID: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").unwrap());
        match &mut value {
            Value::String(text) => {
                *text = UID
                    .replace_all(text, "UID")
                    .replace(&self.namespace, "NAMESPACE")
            }
            Value::Array(items) => items
                .iter_mut()
                .for_each(|it| *it = self.comparable(it.take())),
            Value::Object(fields) => {
                if let Some(Value::Array(items)) = fields.get_mut("items") {
                    for item in items.iter_mut().filter_map(Value::as_object_mut) {
                        item.retain(|key, _| key != "kind" && key != "apiVersion");
                    }
                    // Its resourceVersion and continue token are opaque.
                    let has_more = fields["metadata"]["continue"]
                        .as_str()
                        .is_some_and(|it| !it.is_empty());
                    fields["metadata"] = json!({"hasMore": has_more});
                }
                fields.retain(|key, field| key != "details" || *field != json!({}));
                for (key, field) in fields {
                    *field = self.comparable(field.take());
                    match (key.as_str(), field) {
                        (
                            "resourceVersion" | "creationTimestamp" | "deletionTimestamp" | "time",
                            Value::String(text),
                        ) => {
                            text.truncate(0);
                        }
                        // A server sorts these by their time, which is in whole seconds.
                        ("managedFields", Value::Array(entries)) => entries.sort_by_key(|it| {
                            ["manager", "operation", "subresource"].map(|key| it[key].to_string())
                        }),
                        // A server lists the conflicts of an apply in no fixed order.
                        ("causes", Value::Array(causes)) => causes.sort_by_key(Value::to_string),
                        // The hidden marks may have made the map before the client used it.
                        ("f:labels" | "f:annotations", Value::Object(owned)) => {
                            drop(owned.shift_remove("."))
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
        value
    }
}

/// The differences that the steps of one kind show. After the lists differ, the rest is skipped.
fn differences(
    kind: &Kind,
    [real, fleet]: &mut [Side; 2],
    random: &mut fastrand::Rng,
) -> Vec<String> {
    let mut found = Vec::new();
    let mut changes = 0;
    for _ in 0..STEPS_PER_KIND {
        let step = Step::random(kind, random);
        let (want, got) = (real.outcome(&step), fleet.outcome(&step));
        changes += usize::from(want["events"] != json!({}));
        if want != got {
            let patch = json!(json_patch::diff(&want, &got));
            found.push(format!(
                "{} {step}\n  the real server: {:.200}\n  the fleet differs by: {:.1500}",
                kind.name,
                want["reply"].to_string(),
                patch.to_string()
            ));
        }
        if want["list"] != got["list"] {
            return found;
        }
    }
    assert!(changes > 0, "no step changed a {}", kind.name);
    found
}

#[test]
fn a_fleet_answers_random_requests_as_one_real_server_does() {
    // Both members are of one release, since releases word their errors differently.
    let (new, own) = (member(V1_34), Spec::new(V1_34).start().unwrap());
    let members = [new.admin().named("first"), own.admin().named("second")];
    let config =
        "apiVersion: kubemeld.io/v1\nmarks: hidden\nmembers: [{name: first}, {name: second}]";
    let proxy = Proxy::with_config(&members, config, &[]);
    let group = format!("{}.example.com", unique("differential"));
    let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let _cleanup = new.api().delete_on_drop(&format!("{crds}/widgets.{group}"));
    proxy.fleet().post(crds, &steps::widgets(&group)).ok();
    let sides = [new.api(), proxy.fleet()].map(|api| (api.namespace("differential"), api));
    let kinds = steps::kinds(&group);
    for member in &members {
        let widgets = format!("/apis/{group}/v1/widgets");
        eventually("the CRD is served", || {
            proxy.cluster(member).get(&widgets).code == 200
        });
    }

    let seed = std::env::var("KUBEMELD_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let mut found = Vec::new();
    for kind in &kinds {
        let mut sides = sides
            .each_ref()
            .map(|(namespace, api)| Side::new(api, namespace, kind));
        found.extend(differences(kind, &mut sides, &mut random.fork()));
    }
    assert!(
        found.is_empty(),
        "{} differences:\n{}",
        found.len(),
        found.join("\n")
    );
}
