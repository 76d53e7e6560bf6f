//! Unmodified clients at `/`: to each of them, the fleet is one cluster.

mod controller;
mod discovery;
pub(crate) mod helm;
mod model;
mod pods;
mod python;
mod rollouts;

use crate::support::*;

/// A proxy with a namespace whose pods run, on a Node of one name in every member.
struct Stage {
    proxy: Proxy,
    members: Vec<&'static Member>,
    kubelets: Vec<Kubelet>,
    namespace: String,
    node: String,
}

impl Stage {
    fn new(members: &[&'static Member], stem: &str) -> Self {
        let proxy = Proxy::start(members, &[]);
        let (namespace, node) = (proxy.fleet().namespace(stem), unique("node"));
        let kubelets = members
            .iter()
            .map(|member| Kubelet::start(member, &node, &namespace).unwrap())
            .collect();
        Self {
            proxy,
            members: members.to_vec(),
            kubelets,
            namespace,
            node,
        }
    }

    fn kubectl(&self, release: Release) -> Cli {
        self.proxy.kubectl(release).namespace(&self.namespace)
    }

    /// `group_version` is like `/apis/apps/v1`, and `rest` like `deployments/web`.
    fn path(&self, group_version: &str, rest: &str) -> String {
        format!("{group_version}/namespaces/{}/{rest}", self.namespace)
    }

    /// The Deployment `web` as a member has it, or its `Status` if there is none.
    fn deployment(&self, member: &Member) -> Value {
        member
            .api()
            .get(&self.path("/apis/apps/v1", "deployments/web"))
            .json()
    }

    /// Whether all of the member's pods of `web` are ready and run this image.
    fn has_rolled_out(&self, member: &Member, image: &str) -> bool {
        let deployment = self.deployment(member);
        let (spec, status) = (&deployment["spec"], &deployment["status"]);
        spec["template"]["spec"]["containers"][0]["image"] == image
            && status["observedGeneration"] == deployment["metadata"]["generation"]
            && ["replicas", "updatedReplicas", "availableReplicas"]
                .iter()
                .all(|count| status[count] == spec["replicas"])
    }
}
