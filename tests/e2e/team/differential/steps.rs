//! The kinds of the differential test, and the random requests that are made of them.

use std::collections::BTreeMap;
use std::fmt;

use fastrand::Rng;

use crate::support::*;

pub(super) struct Kind {
    pub(super) name: &'static str,
    api_version: String,
    resource: &'static str,
    /// Contents to choose from. The last is invalid.
    contents: Vec<Value>,
    /// What is written to the status subresource, if there is one.
    status: Option<Value>,
}

impl Kind {
    pub(super) fn collection(&self, namespace: &str) -> String {
        let root = if self.api_version == "v1" {
            "api"
        } else {
            "apis"
        };
        format!(
            "/{root}/{}/namespaces/{namespace}/{}",
            self.api_version, self.resource
        )
    }
}

pub(super) fn kinds(widgets_group: &str) -> Vec<Kind> {
    let kind = |name, api_version: &str, resource, contents: Value, status| Kind {
        name,
        api_version: api_version.to_owned(),
        resource,
        contents: serde_json::from_value(contents).unwrap(),
        status,
    };
    let port = |port: u32| json!({"name": format!("p{port}"), "port": port});
    let service = |ports: Value| json!({"spec": {"clusterIP": "None", "ports": ports}});
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let rule = |host: &str| json!({"host": host, "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}});
    let container = |name: &str, args: Value| json!({"name": name, "image": "web", "args": args});
    let pod =
        |containers: Value| json!({"spec": {"restartPolicy": "Never", "containers": containers}});
    let pods = [
        pod(json!([container("a", json!(["x", "y"]))])),
        pod(json!([
            container("b", json!(["y"])),
            container("a", json!(["y", "x", "x"]))
        ])),
        pod(json!([container("b", json!(["z"]))])),
        pod(json!([container("No", json!([]))])),
    ];
    let cron_job = |pod| json!({"spec": {"schedule": "0 0 1 1 *", "suspend": true, "jobTemplate": {"spec": {"template": pod}}}});
    let allow = |verbs: Value| json!({"apiGroups": [""], "resources": ["pods"], "verbs": verbs});
    let balanced = json!({"loadBalancer": {"ingress": [{"hostname": "lb.example.com"}]}});
    vec![
        kind(
            "ConfigMap",
            "v1",
            "configmaps",
            json!([
                {"data": {"a": "1"}}, {"data": {"a": "2", "b": ""}}, {"binaryData": {"c": "AAE="}}, {"data": {"no key": "x"}},
            ]),
            None,
        ),
        kind(
            "Secret",
            "v1",
            "secrets",
            json!([
                {"data": {"a": "MQ=="}}, {"stringData": {"a": "2", "b": "3"}}, {"data": {"b": "NA=="}, "immutable": true}, {"type": "kubernetes.io/tls"},
            ]),
            None,
        ),
        kind(
            "Service",
            "v1",
            "services",
            json!([
                service(json!([port(80)])),
                service(json!([port(443), port(80)])),
                service(json!([port(53)])),
                service(json!([port(70000)])),
            ]),
            Some(
                json!({"conditions": [{"type": "Seen", "status": "True", "reason": "Test", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"}]}),
            ),
        ),
        kind(
            "PodTemplate",
            "v1",
            "podtemplates",
            pods.iter().map(|pod| json!({"template": pod})).collect(),
            None,
        ),
        kind(
            "CronJob",
            "batch/v1",
            "cronjobs",
            pods.iter().map(cron_job).collect(),
            None,
        ),
        kind(
            "Ingress",
            "networking.k8s.io/v1",
            "ingresses",
            json!([
                {"spec": {"rules": [rule("a.example.com")]}},
                {"spec": {"rules": [rule("b.example.com"), rule("a.example.com")], "ingressClassName": "inner"}},
                {"spec": {"defaultBackend": backend}},
                {"spec": {"rules": [rule("10.0.0.1")]}},
            ]),
            Some(balanced),
        ),
        kind(
            "NetworkPolicy",
            "networking.k8s.io/v1",
            "networkpolicies",
            json!([
                {"spec": {"podSelector": {"matchLabels": {"app": "a"}}}},
                {"spec": {"podSelector": {"matchLabels": {"tier": "b"}}, "egress": [{}]}},
                {"spec": {"podSelector": {}, "ingress": [{"ports": [{"port": "http"}]}]}},
                {"spec": {"podSelector": {}, "ingress": [{"ports": [{"port": 70000}]}]}},
            ]),
            None,
        ),
        kind(
            "Role",
            "rbac.authorization.k8s.io/v1",
            "roles",
            json!([
                {"rules": [allow(json!(["get"]))]}, {"rules": [allow(json!(["list", "get"])), allow(json!(["get"]))]}, {"rules": []}, {"rules": [allow(json!([]))]},
            ]),
            None,
        ),
        kind(
            "Widget",
            &format!("{widgets_group}/v1"),
            "widgets",
            json!([
                {"spec": {"replicas": 1, "parts": ["a", "b"]}}, {"spec": {"replicas": 2, "more": {"deep": [{"x": 1.5}]}}}, {"spec": {"replicas": 0, "parts": ["b"]}}, {"spec": {"replicas": "many"}},
            ]),
            Some(json!({"phase": "Seen"})),
        ),
    ]
}

pub(super) fn widgets(group: &str) -> Value {
    let open = |properties: Value| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties});
    let counted = open(json!({"replicas": {"type": "integer"}}));
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"plural": "widgets", "kind": "Widget"},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": counted, "status": counted}}},
                "subresources": {"status": {}, "scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}},
            }],
        },
    })
}

pub(super) struct Step {
    method: &'static str,
    name: &'static str,
    /// What follows the collection's path.
    rest: String,
    format: &'static str,
    body: Value,
    version: Version,
}

/// The `resourceVersion` that the body is given, which is each side's own.
#[derive(Debug)]
enum Version {
    None,
    Current,
    /// The first that this name had, which may well be stale.
    First,
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            method,
            rest,
            format,
            body,
            version,
            ..
        } = self;
        write!(
            formatter,
            "{method} {rest} {format} {body} (version: {version:?})"
        )
    }
}

impl Step {
    pub(super) fn random(kind: &Kind, random: &mut Rng) -> Self {
        const JSON: &str = "application/json";
        let name = random.choice(["a", "a", "b"]).unwrap();
        let tier = random.choice(["x", "y"]).unwrap();
        let valid = kind.contents.len() - usize::from(random.u8(..4) > 0);
        let content = kind.contents[random.usize(..valid)].clone();
        let mut object = content.clone();
        let metadata = json!({"name": name, "labels": {"test": "yes", "tier": tier}});
        json_patch::merge(
            &mut object,
            &json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}),
        );
        let dry_run = if random.u8(..8) == 0 {
            "&dryRun=All"
        } else {
            ""
        };
        let options = format!(
            "?fieldManager={}{dry_run}",
            random.choice(["one", "two"]).unwrap()
        );
        let step = |method, rest: String, format, body| Self {
            method,
            name,
            rest,
            format,
            body,
            version: Version::None,
        };
        let one = format!("/{name}{options}");
        let patch = |format, body| step("PATCH", one.clone(), format, body);
        let read = |rest: String| step("GET", rest, "", Value::Null);
        let note = random
            .choice([json!({"note": tier}), json!({"note": null}), Value::Null])
            .unwrap();
        let finalizers = random
            .choice([json!(["example.com/hold"]), Value::Null, json!([])])
            .unwrap();
        match random.u8(..24) {
            0..=3 => step("POST", options, JSON, object),
            4 => step("PUT", one, JSON, object),
            5 | 6 => Self {
                version: Version::Current,
                ..step("PUT", one, JSON, object)
            },
            7 => Self {
                version: Version::First,
                ..step("PUT", one, JSON, object)
            },
            8 => patch(MERGE, content),
            9 => patch(STRATEGIC, content),
            10 => Self {
                version: Version::First,
                ..patch(MERGE, json!({"metadata": {"labels": {"tier": tier}}}))
            },
            11 => patch(MERGE, json!({"metadata": {"annotations": note}})),
            12 => patch(MERGE, json!({"metadata": {"finalizers": finalizers}})),
            13 => patch(
                JSON_PATCH,
                json!([
                    {"op": "test", "path": "/metadata/labels/tier", "value": tier},
                    {"op": "copy", "from": "/metadata/name", "path": "/metadata/labels/copied"},
                ]),
            ),
            14 | 15 => patch(APPLY, object),
            16 => step("PATCH", format!("{one}&force=true"), APPLY, object),
            17 => step(
                "PATCH",
                format!("/{name}/status{options}"),
                MERGE,
                json!({"status": kind.status}),
            ),
            18 if kind.name == "Widget" => step(
                "PATCH",
                format!("/{name}/scale{options}"),
                MERGE,
                json!({"spec": {"replicas": random.u8(..3)}}),
            ),
            18 => read(format!("/{name}")),
            19 => read(format!(
                "?labelSelector=tier={tier}&fieldSelector=metadata.name!=b"
            )),
            20 => step("DELETE", format!("/{name}?{dry_run}"), "", Value::Null),
            21 => {
                let dry_run = json!({"dryRun": ["All"]});
                let wrong_uid = json!({"preconditions": {"uid": "other"}});
                let options = random.choice([
                    dry_run,
                    wrong_uid,
                    json!({"propagationPolicy": "Background"}),
                ]);
                step("DELETE", format!("/{name}"), JSON, options.unwrap())
            }
            22 => step(
                "DELETE",
                format!("?labelSelector=tier={tier}{dry_run}"),
                "",
                Value::Null,
            ),
            _ => read("?labelSelector=test&limit=1".to_owned()),
        }
    }

    pub(super) fn send(
        &self,
        api: &Api,
        collection: &str,
        first: &BTreeMap<String, Value>,
    ) -> Reply {
        let mut body = self.body.clone();
        let version = match self.version {
            Version::None => None,
            Version::Current => api
                .get(&format!("{collection}/{}", self.name))
                .json()
                .pointer("/metadata/resourceVersion")
                .cloned(),
            Version::First => first.get(self.name).cloned(),
        };
        if let Some(version) = version {
            body["metadata"]["resourceVersion"] = version;
        }
        let request = api.request(self.method, &format!("{collection}{}", self.rest));
        match body {
            Value::Null => request.send(),
            body => request.body(self.format, body.to_string()).send(),
        }
    }
}
