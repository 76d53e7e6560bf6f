//! Members that join, are upgraded, are drained and leave old versions behind.

mod drain;
mod join;
mod migrate;
mod plan;
mod story;

use crate::support::*;

const IMAGE: &str = ".spec.template.spec.containers[0].image";
const REPLICAS: &str = ".spec.replicas";
const NAMES: [&str; 3] = ["old", "mid", "new"];

/// `old`, `mid` (1.25) and `new` (1.34), with a namespace whose pods run.
struct Fleet {
    proxy: Proxy,
    members: [Access; 3],
    kubelets: [Kubelet; 3],
    namespace: String,
}

impl Fleet {
    /// The proxy has the first `count` members, of which `old` is 1.17.
    fn start(count: usize) -> Self {
        Self::with_old(member(V1_17), count)
    }

    fn with_old(old: &Member, count: usize) -> Self {
        let [mid, new] = members([V1_25, V1_34]);
        let members = [(old, 0), (mid, 1), (new, 2)].map(|(it, at)| it.admin().named(NAMES[at]));
        let proxy = Proxy::with_config(&members, &Self::config(count), &[]);
        let (namespace, node) = (proxy.fleet().namespace("life"), unique("node"));
        let kubelets = members
            .each_ref()
            .map(|it| Kubelet::start(it, &node, &namespace).unwrap());
        Self {
            proxy,
            members,
            kubelets,
            namespace,
        }
    }

    fn config(count: usize) -> String {
        let members: Vec<Value> = NAMES[..count]
            .iter()
            .map(|name| json!({"name": name}))
            .collect();
        json!({"apiVersion": "kubemeld.io/v1", "members": members}).to_string()
    }

    fn add_new(&mut self) {
        self.proxy.kill();
        self.proxy.set_config(&Self::config(3));
        self.proxy.restart();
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
    fn apply(&self, object: &Value) {
        self.kubectl().stdin(object).ok("apply -f -");
    }

    fn kubemeld(&self) -> Cli {
        kubemeld().env("KUBECONFIG", self.proxy.kubeconfig())
    }

    /// Runs a command for the namespace, expects this exit code, and gives all that it has written.
    #[track_caller]
    fn run(&self, line: &str, code: i32) -> String {
        let output = self
            .kubemeld()
            .run(&format!("{line} -n {}", self.namespace));
        assert_eq!(output.code, Some(code), "{output}");
        (output.stdout + &output.stderr).replace(&self.namespace, "shop")
    }

    /// A JSONPath of an object on each member. It is empty where there is no copy.
    fn on_each(&self, object: &str, path: &str) -> [String; 3] {
        [0, 1, 2].map(|it| {
            self.direct(it).ok(&format!(
                "get {object} --ignore-not-found -o 'jsonpath={{{path}}}'"
            ))
        })
    }

    fn holders(&self, object: &str) -> [bool; 3] {
        self.on_each(object, ".metadata.name")
            .map(|name| !name.is_empty())
    }
}

fn workload(name: &str, replicas: u8, annotations: Value) -> Value {
    let template = json!({
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": [{"name": "app", "image": "app:1"}]},
    });
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "annotations": annotations},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template},
    })
}

fn settings(name: &str, annotations: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "annotations": annotations}, "data": {"k": "1"}})
}

/// A chart in the versions of 1.17, or in those of today.
fn write_chart(helm: &Cli, is_modern: bool) {
    let version = |old: &str, new: &str| if is_modern { new } else { old }.to_owned();
    let backend = match is_modern {
        true => json!({"service": {"name": "web", "port": {"number": 80}}}),
        false => json!({"serviceName": "web", "servicePort": 80}),
    };
    let mut path = json!({"path": "/", "backend": backend});
    if is_modern {
        path["pathType"] = "ImplementationSpecific".into();
    }
    let mut web = workload("web", 4, json!({"kubemeld.io/split": "even"}));
    web["spec"]["template"]["spec"]["containers"][0]["startupProbe"] =
        json!({"tcpSocket": {"port": 80}});
    let job = json!({"spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "job", "image": "job:1"}]}}}});
    let objects = [
        web,
        json!({
            "apiVersion": version("networking.k8s.io/v1beta1", "networking.k8s.io/v1"), "kind": "Ingress", "metadata": {"name": "web"},
            "spec": {"rules": [{"host": "v{{ .Values.tag | default 1 }}.example.com", "http": {"paths": [path]}}]},
        }),
        json!({
            "apiVersion": version("batch/v1beta1", "batch/v1"), "kind": "CronJob", "metadata": {"name": "report"},
            "spec": {"schedule": "0 3 * * *", "jobTemplate": job},
        }),
    ];
    helm.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: shop, version: 1.0.0}",
    );
    for (at, object) in objects.iter().enumerate() {
        helm.write(&format!("chart/templates/{at}.yaml"), format!("{object:#}"));
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text}");
    }
}
