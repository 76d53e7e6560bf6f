//! The few calls that the differential test makes to a real API server.

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};
use xtask::lab::{self, Client, Member};

use crate::convert::Family;
use crate::schema::Release;

pub(super) struct Server {
    client: Client,
    pub(super) release: Release,
    pub(super) namespace: String,
}

/// One version of a kind, as discovery describes it.
pub(super) struct Resource {
    pub(super) api_version: String,
    collection: String,
    pub(super) is_stored: bool,
    pub(super) has_status: bool,
    pub(super) has_scale: bool,
}

pub(super) struct Refusal {
    pub(super) message: String,
    pub(super) fields: Vec<String>,
}

impl Server {
    pub(super) fn new(member: &Member) -> Self {
        let server = Self {
            client: member.admin().client().unwrap(),
            release: Release::new(1, member.release().minor().into()),
            namespace: format!("differential-{}", lab::random_hex(4)),
        };
        let namespace = json!({"metadata": {"name": server.namespace}});
        server.expect(Method::POST, "/api/v1/namespaces", Some(&namespace));
        server
    }

    /// The versions of the family that this server serves.
    pub(super) fn resources(&self, family: &dyn Family) -> Vec<Resource> {
        let plural = family.plural();
        let resources = family.versions().iter().filter_map(|version| {
            let api_version = version.api_version.clone();
            let root = format!(
                "/api{}/{api_version}",
                if version.group().is_empty() { "" } else { "s" }
            );
            let discovery = self.call(Method::GET, &root, None).unwrap_or_default();
            let find = |name: &str| {
                discovery["resources"]
                    .as_array()?
                    .iter()
                    .find(|resource| resource["name"] == name)
            };
            let found = find(plural);
            // A server that is told to serve everything serves a version for one release longer.
            if version.removed != Some(self.release) {
                assert_eq!(
                    found.is_some(),
                    version.exists_in(self.release),
                    "{api_version} {plural} in {}",
                    self.release
                );
            }
            let scope = if found?["namespaced"] == true {
                format!("/namespaces/{}", self.namespace)
            } else {
                String::new()
            };
            Some(Resource {
                api_version,
                collection: format!("{root}{scope}/{plural}"),
                is_stored: found?["verbs"].as_array()?.contains(&json!("get")),
                has_status: find(&format!("{plural}/status")).is_some(),
                has_scale: find(&format!("{plural}/scale")).is_some(),
            })
        });
        resources.collect()
    }

    /// What the server would create, without what differs between two creations.
    pub(super) fn dry_run(&self, resource: &Resource, object: &Value) -> Result<Value, Refusal> {
        let query = if resource.is_stored {
            "?dryRun=All"
        } else {
            ""
        };

        let mut created = self.call(
            Method::POST,
            &format!("{}{query}", resource.collection),
            Some(object),
        )?;
        blank_clock_readings(&mut created);
        // A review lists a user's rules in no particular order.
        for rules in ["/status/resourceRules", "/status/nonResourceRules"] {
            if let Some(Value::Array(rules)) = created.pointer_mut(rules) {
                rules.sort_by_key(Value::to_string);
            }
        }
        Ok(without(
            created,
            &["uid", "creationTimestamp", "selfLink", "managedFields"],
        ))
    }

    pub(super) fn create(&self, resource: &Resource, object: &Value) -> String {
        let created = self.expect(Method::POST, &resource.collection, Some(object));
        created["metadata"]["name"].as_str().unwrap().to_owned()
    }

    pub(super) fn patch_status(
        &self,
        resource: &Resource,
        name: &str,
        patch: &Value,
    ) -> Result<Value, Refusal> {
        self.call(
            Method::PATCH,
            &format!("{}/{name}/status", resource.collection),
            Some(patch),
        )
    }

    /// One state of an object in each version. The server's own controllers may be changing it.
    pub(super) fn views(
        &self,
        resources: &[Resource],
        name: &str,
        subresource: &str,
    ) -> Vec<Value> {
        let read = |resource: &Resource| {
            let view = self.expect(
                Method::GET,
                &format!("{}/{name}{subresource}", resource.collection),
                None,
            );
            without(view, &["selfLink"])
        };
        let settled = lab::poll("an object to settle", lab::PATIENCE, || {
            let views: Vec<_> = resources.iter().map(read).collect();
            let version = |view: &Value| view["metadata"]["resourceVersion"].clone();
            Ok(views
                .iter()
                .all(|view| version(view) == version(&views[0]))
                .then_some(views))
        });
        settled.unwrap()
    }

    /// No controller runs here that would remove a finalizer.
    pub(super) fn delete(&self, resource: &Resource, name: &str) {
        let path = format!("{}/{name}", resource.collection);
        let deleted = self.expect(
            Method::DELETE,
            &format!("{path}?propagationPolicy=Background"),
            None,
        );
        if deleted["metadata"]["finalizers"].is_array()
            && deleted["kind"] != "CustomResourceDefinition"
        {
            self.expect(
                Method::PATCH,
                &path,
                Some(&json!({"metadata": {"finalizers": null}})),
            );
        }
    }

    fn expect(&self, method: Method, path: &str, body: Option<&Value>) -> Value {
        self.call(method, path, body)
            .unwrap_or_else(|refusal| panic!("{path}: {}", refusal.message))
    }

    fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, Refusal> {
        let media = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let request = self
            .client
            .request(method, path)
            .timeout(lab::PATIENCE)
            .header("content-type", media);
        let request = request.body(body.map(Value::to_string).unwrap_or_default());
        let (status, text) = lab::block_on(async {
            let response = request.send().await.unwrap();
            (response.status(), response.text().await.unwrap())
        });
        let reply: Value = serde_json::from_str(&text).unwrap_or_default();
        if status.is_success() {
            return Ok(reply);
        }
        let causes = reply["details"]["causes"].as_array().into_iter().flatten();
        Err(Refusal {
            message: reply["message"].as_str().unwrap_or(&text).to_owned(),
            fields: causes
                .filter(|cause| cause["reason"] != "FieldValueRequired")
                .filter_map(|cause| Some(cause["field"].as_str()?.to_owned()))
                .collect(),
        })
    }
}

fn without(mut object: Value, metadata: &[&str]) -> Value {
    if let Some(fields) = object["metadata"].as_object_mut() {
        fields.retain(|key, _| !metadata.contains(&key.as_str()));
    }
    object
}

/// Takes out what the server read from its clock, which may tick between two creations. The times
/// that are generated lie years back, so they are still compared.
fn blank_clock_readings(value: &mut Value) {
    let is_today = |time: Timestamp| time.duration_until(Timestamp::now()).as_hours().abs() < 24;
    match value {
        Value::String(text) if text.parse().is_ok_and(is_today) => *text = "now".to_owned(),
        Value::Array(items) => items.iter_mut().for_each(blank_clock_readings),
        Value::Object(fields) => fields.values_mut().for_each(blank_clock_readings),
        _ => {}
    }
}
