//! One member behind `/clusters/NAME`: every version, through every verb.

mod advice;
mod apply;
mod clients;
mod initial_events;
mod managed_fields;
mod meaning;
mod oracle;
mod passing;
mod retained;
mod rights;
mod stand_ins;
mod subresources;
mod templates;
mod upgrades;
mod verbs;

use crate::support::*;

const V1: &str = "networking.k8s.io/v1";
const BETA: &str = "extensions/v1beta1";
const RETAINED: &str = "kubemeld.io/retained";

/// One member, both through a proxy and directly, and a namespace on it.
struct Cluster {
    proxied: Api,
    direct: Api,
    namespace: String,
    proxy: Proxy,
}

impl Cluster {
    fn of(release: Release) -> Self {
        Self::with(member(release), &[])
    }

    fn with(member: &Member, args: &[&str]) -> Self {
        let proxy = Proxy::start(&[member], args);
        Self {
            proxied: proxy.cluster(member),
            direct: member.api(),
            namespace: namespace(&[member], "translate"),
            proxy,
        }
    }

    /// The path of `rest`, such as `ingresses/web?dryRun=All`, in the namespace.
    fn at(&self, api_version: &str, rest: &str) -> String {
        let root = if api_version == "v1" { "api" } else { "apis" };
        format!("/{root}/{api_version}/namespaces/{}/{rest}", self.namespace)
    }

    /// Creates an object through the proxy.
    #[track_caller]
    fn create(&self, plural: &str, object: &Value) -> Reply {
        self.proxied
            .post(&self.at(text(&object["apiVersion"]), plural), object)
    }

    #[track_caller]
    fn read(&self, api_version: &str, rest: &str) -> Value {
        self.proxied.get(&self.at(api_version, rest)).ok()
    }

    /// Applies a configuration through the proxy. `options` starts with the manager's name.
    #[track_caller]
    fn apply(&self, plural: &str, options: &str, config: &Value) -> Reply {
        let name = text(&config["metadata"]["name"]);
        let rest = format!("{plural}/{name}?fieldManager={options}");
        let path = self.at(text(&config["apiVersion"]), &rest);
        self.proxied.patch(&path, APPLY, config)
    }

    /// What the member itself answers.
    #[track_caller]
    fn stored(&self, api_version: &str, rest: &str) -> Value {
        self.direct.get(&self.at(api_version, rest)).ok()
    }
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A v1 Ingress with these paths and path types.
fn ingress(name: &str, paths: &[(&str, &str)]) -> Value {
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let paths = paths
        .iter()
        .map(|(path, kind)| json!({"path": path, "pathType": kind, "backend": backend}));
    let rule = json!({"host": "shop.example.com", "http": {"paths": paths.collect::<Value>()}});
    object(V1, "Ingress", name, json!({"rules": [rule]}))
}

fn beta_ingress(name: &str, port: u16) -> Value {
    object(
        BETA,
        "Ingress",
        name,
        json!({"backend": {"serviceName": "web", "servicePort": port}}),
    )
}

/// Each path of the first rule, with its type.
fn path_types(ingress: &Value) -> Vec<String> {
    let paths = ingress["spec"]["rules"][0]["http"]["paths"]
        .as_array()
        .unwrap();
    let describe = |path: &Value| {
        format!(
            "{} {}",
            text(&path["path"]),
            path["pathType"].as_str().unwrap_or("-")
        )
    };
    paths.iter().map(describe).collect()
}

fn template() -> Value {
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "web", "image": "web:1"}]}})
}

/// A workload that leaves its selector to the version's defaults.
fn workload(api_version: &str, kind: &str, name: &str) -> Value {
    object(api_version, kind, name, json!({"template": template()}))
}

/// An `apps/v1` workload that runs this pod.
fn running(kind: &str, name: &str, pod: &Value) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    object("apps/v1", kind, name, spec)
}

fn cron_job(api_version: &str, name: &str) -> Value {
    let mut template = template();
    template["spec"]["restartPolicy"] = "Never".into();
    let spec = json!({"schedule": "* * * * *", "jobTemplate": {"spec": {"template": template}}});
    object(api_version, "CronJob", name, spec)
}

fn has_retained(object: &Value) -> bool {
    let annotations = object["metadata"]["annotations"].as_object();
    annotations.is_some_and(|map| map.keys().any(|key| key.starts_with(RETAINED)))
}

/// Expects one warning that has all these words.
#[track_caller]
fn assert_warns(reply: &Reply, words: &[&str]) {
    let warnings = reply.warnings();
    let matching = warnings
        .iter()
        .filter(|warning| words.iter().all(|word| warning.contains(word)));
    assert_eq!(
        matching.count(),
        1,
        "{words:?} in {warnings:?} of {reply:?}"
    );
}

#[track_caller]
fn assert_says(message: &str, words: &[&str]) {
    assert!(
        words.iter().all(|word| message.contains(word)),
        "{words:?} in {message:?}"
    );
}
