//! Changes that go through stages, checked by asking each member directly.

mod aborting;
mod gates;
mod helm;
mod kinds;
mod manual;
mod net_change;
mod outages;

use crate::support::*;

const IMAGE: &str = ".spec.template.spec.containers[0].image";
const REPLICAS: &str = ".spec.replicas";
const STAGES: &str =
    "stages: [{members: canary}, {members: region=eu}, {members: region=us, approval: true}]";
const AUTOMATIC: &str = "stages: [{members: canary}, {members: region=eu}]";
const GATED: &str = "stages: [{members: canary}, {members: region=eu, approval: true}]";

/// `canary` (1.34), `eu` (1.25) and `us` (1.17), with a namespace whose pods run.
struct StagedFleet {
    proxy: Proxy,
    members: [Access; 3],
    relays: [Relay; 3],
    kubelets: [Kubelet; 3],
    namespace: String,
}

impl StagedFleet {
    /// `more` is added to the config, in which the members are not in the order of their stages.
    fn start(more: &str) -> Self {
        let [canary, eu, us] = members([V1_34, V1_25, V1_17]);
        let members =
            [(canary, "canary"), (eu, "eu"), (us, "us")].map(|(it, name)| it.admin().named(name));
        let relays = members.each_ref().map(|it| Relay::to(it).unwrap());
        let proxy = Proxy::with_config(&relays, &Self::config(more), &[]);
        let (namespace, node) = (proxy.fleet().namespace("staged"), unique("node"));
        let kubelets = members
            .each_ref()
            .map(|it| Kubelet::start(it, &node, &namespace).unwrap());
        Self {
            proxy,
            members,
            relays,
            kubelets,
            namespace,
        }
    }

    /// As [`Self::start`], with `web:1` ready on every member.
    fn with_web(more: &str) -> Self {
        let fleet = Self::start(more);
        fleet.apply(&web("web:1"));
        fleet.finish();
        fleet.kubectl().ok("rollout status deploy/web");
        fleet
    }

    fn config(more: &str) -> String {
        let members =
            "[{name: us, labels: {region: us}}, {name: eu, labels: {region: eu}}, {name: canary}]";
        format!("apiVersion: kubemeld.io/v1\nmembers: {members}\n{more}")
    }

    fn kubectl(&self) -> Cli {
        self.proxy.kubectl(V1_34).namespace(&self.namespace)
    }

    fn direct(&self, member: usize) -> Cli {
        self.members[member]
            .api()
            .kubectl(V1_34)
            .namespace(&self.namespace)
    }

    #[track_caller]
    fn apply(&self, object: &Value) -> String {
        self.kubectl().stdin(object).ok("apply -f -")
    }

    fn kubemeld(&self) -> Cli {
        kubemeld().env("KUBECONFIG", self.proxy.kubeconfig())
    }

    fn rollout(&self, line: &str) -> Output {
        self.kubemeld()
            .run(&format!("rollout {line} -n {}", self.namespace))
    }

    /// The namespace's rollout, or null.
    fn status(&self) -> Value {
        let path = format!("/kubemeld/v1/rollouts?namespace={}", self.namespace);
        self.proxy.fleet().get(&path).ok()["rollouts"][0].clone()
    }

    /// Waits until the rollout waits for something whose reason has `words`, and gives that.
    #[track_caller]
    fn await_reason(&self, words: &str) -> Value {
        let mut found = Value::Null;
        let look = || {
            let status = self.status();
            let mut waits = status["waitsFor"].as_array().into_iter().flatten();
            found = waits
                .find(|it| text(&it["reason"]).contains(words))
                .cloned()
                .unwrap_or_default();
            if found.is_null() {
                status.to_string()
            } else {
                words.to_owned()
            }
        };
        eventually_eq(look, words);
        found
    }

    /// Waits until nothing but a person keeps the rollout from this stage.
    #[track_caller]
    fn await_approval(&self, stage: usize) {
        self.await_reason(&format!("stage {stage} needs approval"));
        eventually_eq(|| self.status()["phase"].clone(), "NeedsApproval");
    }

    #[track_caller]
    fn await_end(&self) {
        eventually_eq(|| self.status(), Value::Null);
    }

    /// Lets the rollout through every gate, unless it has ended by itself.
    #[track_caller]
    fn finish(&self) {
        self.rollout("promote --all --yes");
        self.await_end();
    }

    /// A JSONPath of an object on each member. It is empty where there is no copy.
    fn on_each(&self, object: &str, path: &str) -> [String; 3] {
        [0, 1, 2].map(|it| {
            self.direct(it).ok(&format!(
                "get {object} --ignore-not-found -o 'jsonpath={{{path}}}'"
            ))
        })
    }

    fn images(&self) -> [String; 3] {
        self.on_each("deploy/web", IMAGE)
    }

    /// Every image that each member's Deployment has ever had.
    fn history(&self) -> [String; 3] {
        self.on_each("replicasets", &format!(".items[*]{IMAGE}"))
            .map(|images| {
                let mut images: Vec<&str> = images.split(' ').collect();
                images.sort_unstable();
                images.join(" ")
            })
    }

    #[track_caller]
    fn assert_settled(&self) {
        self.await_end();
        eventually("the journal to be empty", || {
            self.kubemeld().run("status").code == Some(0)
        });
        self.kubemeld().ok(&format!("diff -n {}", self.namespace));
    }
}

fn web(image: &str) -> Value {
    let template = json!({
        "metadata": {"labels": {"app": "web"}},
        "spec": {"containers": [{"name": "web", "image": image}]},
    });
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {"replicas": 1, "selector": {"matchLabels": {"app": "web"}}, "template": template},
    })
}

fn settings(value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"k": value}})
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text}");
    }
}
