//! Writes at `/`, checked by asking each member directly.

mod applying;
mod assigned;
mod binding;
mod chaos;
mod concurrency;
mod early_dry_runs;
mod go_between;
mod helm;
mod journal;
mod manual;
mod namesakes;
mod outages;
mod owners;
mod pending;
mod placement;
mod refusals;
mod reviews;
mod throttling;
mod verbs;
mod waiting;

use crate::support::*;

const MANAGED: &str = "kubemeld.io/managed";
const MARK: &str = "kubemeld.io/mark";
const CLUSTERS: &str = "kubemeld.io/clusters";
const PLACEMENT: &str = "kubemeld.io/placement";

/// A proxy before `east`, an old member and so the home, and `west`, a new one, with a namespace.
struct Pair {
    proxy: Proxy,
    fleet: Api,
    east: Api,
    west: Api,
    namespace: String,
}

fn contexts() -> [Access; 2] {
    let [old, new] = members([V1_17, V1_34]);
    [old.admin().named("east"), new.admin().named("west")]
}

impl Pair {
    fn start() -> Self {
        Self::behind(Proxy::start(&contexts(), &[]))
    }

    /// `config` follows the `apiVersion` line.
    fn configured(config: &str) -> Self {
        let config = format!("apiVersion: kubemeld.io/v1\n{config}");
        Self::behind(Proxy::with_config(&contexts(), &config, &[]))
    }

    fn behind(proxy: Proxy) -> Self {
        let [east, west] = contexts().map(|context| context.api());
        let fleet = proxy.fleet();
        let namespace = fleet.namespace("write");
        Self {
            proxy,
            fleet,
            east,
            west,
            namespace,
        }
    }

    /// Of `configmaps/a`, or of `apps/deployments/web` for a group's `v1`.
    fn path(&self, rest: &str) -> String {
        match rest.split_once('/') {
            Some((group @ ("apps" | "batch" | "coordination.k8s.io"), rest)) => {
                format!("/apis/{group}/v1/namespaces/{}/{rest}", self.namespace)
            }
            _ => format!("/api/v1/namespaces/{}/{rest}", self.namespace),
        }
    }

    fn members(&self) -> [&Api; 2] {
        [&self.east, &self.west]
    }

    /// What each member's copy has at a JSON pointer.
    #[track_caller]
    fn each(&self, path: &str, pointer: &str) -> [Value; 2] {
        let copies = self.members().map(|member| member.get(path).ok());
        copies.map(|copy| copy.pointer(pointer).cloned().unwrap_or_default())
    }

    fn holders(&self, path: &str) -> [bool; 2] {
        self.members().map(|member| member.get(path).code == 200)
    }

    fn kubectl(&self) -> Cli {
        self.proxy.kubectl(V1_34).namespace(&self.namespace)
    }

    fn kubemeld(&self) -> Cli {
        kubemeld().env("KUBECONFIG", self.proxy.kubeconfig())
    }

    /// Syncs the namespace.
    #[track_caller]
    fn sync(&self, args: &str) -> String {
        self.kubemeld()
            .ok(&format!("sync --yes --namespace {} {args}", self.namespace))
    }

    /// Creates a ConfigMap through the proxy, and gives its path.
    #[track_caller]
    fn create(&self, name: &str, data: Value) -> String {
        self.fleet
            .post(&self.path("configmaps"), &config_map(name, data))
            .ok();
        self.path(&format!("configmaps/{name}"))
    }
}

fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

fn deployment(name: &str, image: &str) -> Value {
    let labels = json!({"app": name});
    let template = json!({
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "app", "image": image}]},
    });
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    })
}

fn job(name: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "app", "image": "work"}]});
    json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name},
        "spec": {"template": {"spec": pod}},
    })
}

fn node_port_service(name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
        "spec": {"type": "NodePort", "ports": [{"port": 80}]},
    })
}

fn both(value: Value) -> [Value; 2] {
    [value.clone(), value]
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}

/// Reads, edits and replaces, again if a controller writes in between, as clients do.
#[track_caller]
fn replace(api: &Api, path: &str, edit: impl Fn(&mut Value)) -> Value {
    let reply = eventually_some("a replace without a conflict", || {
        let mut object = api.get(path).ok();
        edit(&mut object);
        Some(api.put(path, &object)).filter(|reply| reply.code != 409)
    });
    reply.ok()
}
