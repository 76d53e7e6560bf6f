//! Who still uses which version that Kubernetes has removed: what is left of a migration.

use std::collections::BTreeMap;

use http::header;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::api::{Request, Verb, text};
use crate::convert::Registry;

/// Callers choose their `User-Agent`, so past this many entries new users count as `other`.
const MAX_ENTRIES: usize = 500;
const MAX_CLIENT_LENGTH: usize = 48;

/// These clients list and watch whatever discovery offers, so that says nothing of what they need.
const LISTING_EVERYTHING: [&str; 3] = ["argocd", "kube-controller-manager", "velero"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RemovedVersionUse {
    pub(crate) api_version: String,
    pub(crate) resource: String,
    pub(crate) removed_in: String,
    pub(crate) user: String,
    /// The program and its version, from `User-Agent`.
    pub(crate) client: String,
    pub(crate) requests: u64,
    pub(crate) last_seen: jiff::Timestamp,
}

#[derive(Default)]
pub(in crate::server) struct Usage {
    built_in: Registry,
    uses: Mutex<BTreeMap<[String; 4], RemovedVersionUse>>,
}

impl Usage {
    pub(in crate::server) fn note(&self, user: &str, request: &Request) {
        let target = &request.target;
        // Kubernetes removes only alpha and beta versions.
        if !target.version.contains('a') {
            return;
        }
        let Some(family) =
            self.built_in
                .by_resource(&target.group, &target.version, &target.resource)
        else {
            return;
        };
        let api_version = target.api_version();
        let Some(removed) = family
            .version(&api_version)
            .and_then(|version| version.removed)
        else {
            return;
        };
        let agent = request
            .headers
            .get(header::USER_AGENT)
            .and_then(|agent| agent.to_str().ok());
        let client = agent
            .and_then(|agent| agent.split(' ').next())
            .unwrap_or_default();
        let is_sweep = matches!(request.verb(), Verb::List | Verb::Watch)
            && LISTING_EVERYTHING
                .iter()
                .any(|name| client.starts_with(name));
        if is_sweep {
            return;
        }
        let mut key = [
            api_version,
            target.resource.clone(),
            text::excerpt(user),
            client.chars().take(MAX_CLIENT_LENGTH).collect(),
        ];
        let mut uses = self.uses.lock();
        if uses.len() >= MAX_ENTRIES && !uses.contains_key(&key) {
            key[2..].fill("other".to_owned());
        }
        let last_seen = jiff::Timestamp::now();
        let entry = uses.entry(key).or_insert_with_key(|key| {
            let [api_version, resource, user, client] = key.clone();
            RemovedVersionUse {
                api_version,
                resource,
                removed_in: removed.to_string(),
                user,
                client,
                requests: 0,
                last_seen,
            }
        });
        entry.requests += 1;
        entry.last_seen = last_seen;
    }

    /// Since this process started.
    pub(in crate::server) fn all(&self) -> Vec<RemovedVersionUse> {
        self.uses.lock().values().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Target;

    #[test]
    fn only_removed_versions_count_and_entries_are_bounded() {
        let usage = Usage::default();
        let list = |group: &str, version: &str| {
            Request::new(
                http::Method::GET,
                Target::new(group, version, "ingresses"),
                Default::default(),
            )
        };
        usage.note("alice", &list("networking.k8s.io", "v1"));
        let mut sweep = list("extensions", "v1beta1");
        let agent = http::HeaderValue::from_static("argocd-application-controller/v0.0.0");
        sweep.headers.insert(header::USER_AGENT, agent);
        usage.note("alice", &sweep);
        assert_eq!(usage.all(), []);
        for user in 0..MAX_ENTRIES + 10 {
            usage.note(&user.to_string(), &list("extensions", "v1beta1"));
        }
        let all = usage.all();
        assert_eq!(all.len(), MAX_ENTRIES + 1);
        assert_eq!(
            all.last()
                .map(|last| (&*last.user, &*last.removed_in, last.requests)),
            Some(("other", "1.22", 10))
        );
    }
}
