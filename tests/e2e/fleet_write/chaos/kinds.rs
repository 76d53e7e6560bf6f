//! The kinds that writers write. Each object holds one value, by which a write is recognized.

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    ConfigMap,
    /// The members' controllers write to it too.
    Deployment,
    /// It is translated for 1.17, where its `pathType` is retained.
    Ingress,
}

impl Kind {
    pub(super) const ALL: [Self; 3] = [Self::ConfigMap, Self::Deployment, Self::Ingress];

    pub(super) fn collection(self, namespace: &str) -> String {
        match self {
            Self::ConfigMap => format!("/api/v1/namespaces/{namespace}/configmaps"),
            Self::Deployment => format!("/apis/apps/v1/namespaces/{namespace}/deployments"),
            Self::Ingress => format!("/apis/networking.k8s.io/v1/namespaces/{namespace}/ingresses"),
        }
    }

    /// What a member holds, asked directly and in a version that it serves.
    pub(super) fn stored(self, member: &Api, namespace: &str) -> Vec<Value> {
        let collection = self.collection(namespace);
        match member.get(&collection) {
            reply if reply.code == 404 => member.get(&collection.replace("/v1/", "/v1beta1/")),
            reply => reply,
        }
        .items()
    }

    pub(super) fn object(self, name: &str, value: &str) -> Value {
        let metadata = json!({"name": name});
        match self {
            Self::ConfigMap => {
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"k": value}})
            }
            Self::Deployment => {
                let labels = json!({"app": name});
                let pod = json!({"containers": [{"name": "app", "image": value}]});
                let spec = json!({
                    "replicas": 0, "revisionHistoryLimit": 1, "selector": {"matchLabels": labels},
                    "template": {"metadata": {"labels": labels}, "spec": pod},
                });
                json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})
            }
            Self::Ingress => {
                let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
                let paths = json!([{"path": "/", "pathType": "Prefix", "backend": backend}]);
                let spec = json!({"rules": [{"host": value, "http": {"paths": paths}}]});
                json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": spec})
            }
        }
    }

    pub(super) fn value(self, object: &Value) -> &Value {
        match self {
            Self::ConfigMap => &object["data"]["k"],
            Self::Deployment => &object["spec"]["template"]["spec"]["containers"][0]["image"],
            Self::Ingress => &object["spec"]["rules"][0]["host"],
        }
    }
}
