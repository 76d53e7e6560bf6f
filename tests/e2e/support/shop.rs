//! A fleet of `east` (1.17, the home) and `west` (1.34), with a namespace whose pods run.

use super::*;

pub(crate) struct Shop {
    pub(crate) proxy: Proxy,
    /// The members, asked directly.
    pub(crate) east: Access,
    pub(crate) west: Access,
    /// The network between the proxy and `west`.
    pub(crate) relay: Relay,
    pub(crate) kubelets: [Kubelet; 2],
    pub(crate) namespace: String,
}

impl Shop {
    pub(crate) fn open() -> Self {
        Self::with_config("")
    }

    /// `more` is added to a config in which east has `region=us`, and west `region=eu`.
    pub(crate) fn with_config(more: &str) -> Self {
        let [old, new] = members([V1_17, V1_34]);
        let (east, west) = (old.admin().named("east"), new.admin().named("west"));
        let relay = Relay::to(&west).unwrap();
        let proxy = Proxy::with_config(&[&east, relay.as_ref()], &Self::config(more), &[]);
        let (namespace, node) = (proxy.fleet().namespace("shop"), unique("node"));
        Self {
            kubelets: [&east, &west].map(|it| Kubelet::start(it, &node, &namespace).unwrap()),
            proxy,
            east,
            west,
            relay,
            namespace,
        }
    }

    pub(crate) fn config(more: &str) -> String {
        let members = "[{name: east, labels: {region: us}}, {name: west, labels: {region: eu}}]";
        format!("apiVersion: kubemeld.io/v1\nmembers: {members}\n{more}")
    }

    pub(crate) fn restart_with(&mut self, more: &str) {
        self.proxy.kill();
        self.proxy.set_config(&Self::config(more));
        self.proxy.restart();
    }

    pub(crate) fn kubectl(&self, release: Release) -> Cli {
        self.proxy.kubectl(release).namespace(&self.namespace)
    }

    pub(crate) fn kubemeld(&self) -> Cli {
        kubemeld().env("KUBECONFIG", self.proxy.kubeconfig())
    }

    pub(crate) fn path(&self, rest: &str) -> String {
        format!("/api/v1/namespaces/{}/{rest}", self.namespace)
    }

    /// The Deployment `web` as a member has it.
    pub(crate) fn web_on(&self, member: &Access) -> Value {
        let path = format!(
            "/apis/apps/v1/namespaces/{}/deployments/web",
            self.namespace
        );
        member.api().get(&path).ok()
    }

    /// A JSONPath of an object such as `deploy/web` on east and on west, asked directly.
    pub(crate) fn on_each(&self, object: &str, path: &str) -> [String; 2] {
        [&self.east, &self.west].map(|member| {
            let kubectl = member.api().kubectl(V1_34).namespace(&self.namespace);
            kubectl.ok(&format!("get {object} -o 'jsonpath={{{path}}}'"))
        })
    }

    /// The same at the fleet, where a get and a list must agree.
    #[track_caller]
    pub(crate) fn shown(&self, object: &str, path: &str) -> String {
        let (kubectl, (kind, name)) = (self.kubectl(V1_34), object.split_once('/').unwrap());
        let got = kubectl.ok(&format!("get {object} -o 'jsonpath={{{path}}}'"));
        let listed =
            format!(r#"get {kind} -o 'jsonpath={{.items[?(@.metadata.name=="{name}")]{path}}}'"#);
        assert_eq!(kubectl.ok(&listed), got, "the list differs from the get");
        got
    }

    #[track_caller]
    pub(crate) fn assert_no_drift(&self) {
        self.kubemeld().ok(&format!("diff -n {}", self.namespace));
    }
}

/// A table with single spaces between its cells.
pub(crate) fn compact(table: &str) -> Vec<String> {
    let cells = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    table.lines().map(cells).collect()
}

/// The block of a page of the manual that has `words`, without its fences.
pub(crate) fn block_of(page: &str, words: &str) -> String {
    let page = std::fs::read_to_string(repository(page)).unwrap();
    let mut blocks = page.split("```").skip(1).step_by(2);
    let block = blocks.find(|it| it.contains(words)).unwrap();
    block.split_once('\n').unwrap().1.to_owned()
}

/// The transcript of a page that has `command`: each command line, and what it prints.
pub(crate) fn transcript(page: &str, command: &str) -> Vec<(String, Vec<String>)> {
    let step = |text: &str| {
        let (line, printed) = text.split_once('\n').unwrap_or((text, ""));
        (line.to_owned(), compact(printed))
    };
    format!("\n{}", block_of(page, command))
        .split("\n$ ")
        .skip(1)
        .map(step)
        .collect()
}
