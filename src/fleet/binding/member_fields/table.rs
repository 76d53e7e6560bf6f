//! The fields of built-in kinds that a member fills in. Servers before 1.18 record no managers, and
//! no server records one for what it allocates, so these have to be known.

use serde_json::Value;

use crate::api::object;

/// How a member comes to write a field, which decides whether a client can choose it instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// Only the member writes it.
    Generated,
    /// The member fills it in unless the client does, and it cannot be changed afterwards.
    Allocated,
    /// Like `Allocated`, but it can be changed.
    Reallocatable,
    /// Like `Allocated`, but the member's default is a different thing, not just another number.
    Defaulted,
    /// A CA bundle, which a manifest holds or a controller injects.
    Injected,
    /// A list item that the member added if it is named like a ServiceAccount's token.
    Token,
}

use Origin::{Allocated, Defaulted, Generated, Injected, Reallocatable, Token};

/// The paths are spelled as in `memberFields`.
pub(super) fn fields(kind: &str, object: &Value) -> &'static [(&'static str, Origin)] {
    match (group(object), kind) {
        ("", "Service") => &[
            ("spec.clusterIP", Allocated),
            ("spec.clusterIPs", Allocated),
            ("spec.ipFamilies", Allocated),
            ("spec.healthCheckNodePort", Allocated),
            ("spec.ports[*].nodePort", Reallocatable),
        ],
        ("", "PersistentVolumeClaim") => &[
            ("spec.volumeName", Allocated),
            ("spec.storageClassName", Defaulted),
            (
                "metadata.annotations['pv.kubernetes.io/bind-completed']",
                Generated,
            ),
            (
                "metadata.annotations['pv.kubernetes.io/bound-by-controller']",
                Generated,
            ),
            (
                "metadata.annotations['volume.kubernetes.io/selected-node']",
                Generated,
            ),
            (
                "metadata.annotations['volume.kubernetes.io/storage-provisioner']",
                Generated,
            ),
            (
                "metadata.annotations['volume.kubernetes.io/storage-resizer']",
                Generated,
            ),
            (
                "metadata.annotations['volume.beta.kubernetes.io/storage-provisioner']",
                Generated,
            ),
        ],
        ("", "PersistentVolume") => &[
            ("spec.claimRef.uid", Generated),
            ("spec.claimRef.resourceVersion", Generated),
            (
                "metadata.annotations['pv.kubernetes.io/bound-by-controller']",
                Generated,
            ),
        ],
        ("", "Pod") => &[
            ("spec.nodeName", Allocated),
            ("spec.volumes[*]", Token),
            ("spec.containers[*].volumeMounts[*]", Token),
            ("spec.initContainers[*].volumeMounts[*]", Token),
        ],
        ("", "Namespace") => &[("metadata.labels['kubernetes.io/metadata.name']", Generated)],
        ("", "ConfigMap" | "Endpoints") => &[(
            "metadata.annotations['control-plane.alpha.kubernetes.io/leader']",
            Generated,
        )],
        ("", "ServiceAccount") => &[("secrets[*]", Allocated), ("imagePullSecrets[*]", Token)],
        ("", "Secret") if object["type"] == "kubernetes.io/service-account-token" => &[
            ("data", Generated),
            (
                "metadata.annotations['kubernetes.io/service-account.uid']",
                Generated,
            ),
            (
                "metadata.labels['kubernetes.io/legacy-token-last-used']",
                Generated,
            ),
            (
                "metadata.labels['kubernetes.io/legacy-token-invalid-since']",
                Generated,
            ),
        ],
        ("batch", "Job") if object["spec"]["manualSelector"] == true => &JOB[..1],
        ("batch", "Job") => JOB,
        ("apps" | "extensions", "Deployment") => &[(
            "metadata.annotations['deployment.kubernetes.io/revision']",
            Generated,
        )],
        ("apps" | "extensions", "DaemonSet") => &[
            (
                "metadata.annotations['deprecated.daemonset.template.generation']",
                Generated,
            ),
            ("spec.templateGeneration", Generated),
        ],
        ("autoscaling", "HorizontalPodAutoscaler") => &[
            (
                "metadata.annotations['autoscaling.alpha.kubernetes.io/conditions']",
                Generated,
            ),
            (
                "metadata.annotations['autoscaling.alpha.kubernetes.io/current-metrics']",
                Generated,
            ),
        ],
        ("rbac.authorization.k8s.io", "ClusterRole") if object["aggregationRule"].is_object() => {
            &[("rules", Generated)]
        }
        (
            "admissionregistration.k8s.io",
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration",
        ) => &[("webhooks[*].clientConfig.caBundle", Injected)],
        ("apiextensions.k8s.io", "CustomResourceDefinition") => &[
            ("spec.conversion.webhook.clientConfig.caBundle", Injected),
            ("spec.conversion.webhookClientConfig.caBundle", Injected),
        ],
        ("apiregistration.k8s.io", "APIService") => &[("spec.caBundle", Injected)],
        _ => &[],
    }
}

/// A Job with a manual selector has only the first of these.
const JOB: &[(&str, Origin)] = &[
    (
        "metadata.annotations['batch.kubernetes.io/job-tracking']",
        Generated,
    ),
    ("spec.selector", Generated),
    ("metadata.labels.controller-uid", Generated),
    (
        "metadata.labels['batch.kubernetes.io/controller-uid']",
        Generated,
    ),
    ("metadata.labels['batch.kubernetes.io/job-name']", Generated),
    ("spec.template.metadata.labels.controller-uid", Generated),
    (
        "spec.template.metadata.labels['batch.kubernetes.io/controller-uid']",
        Generated,
    ),
    (
        "spec.template.metadata.labels['batch.kubernetes.io/job-name']",
        Generated,
    ),
];

pub(super) fn group(object: &Value) -> &str {
    object::split_api_version(object["apiVersion"].as_str().unwrap_or_default()).0
}

/// Whether an object asks cert-manager or OpenShift to inject its CA bundle.
pub(super) fn asks_for_injection(object: &Value) -> bool {
    let annotations = object["metadata"]["annotations"].as_object();
    let mut keys = annotations.into_iter().flat_map(|all| all.keys());
    keys.any(|key| key.contains("/inject-ca") || key.ends_with("/inject-apiserver-ca"))
}

/// Whether a CA bundle is only the line break that manifests hold until one is injected.
pub(super) fn is_placeholder(bundle: &str) -> bool {
    matches!(bundle, "" | "Cg==" | "XG4=")
}

/// Whether a volume or Secret has a name that a member generates for a ServiceAccount's token.
pub(super) fn is_token_name(name: &str) -> bool {
    // Generated suffixes have no vowels, and no digits that look like one.
    let is_generated = |letter| "bcdfghjklmnpqrstvwxz2456789".contains(letter);
    name.rsplit_once('-').is_some_and(|(stem, suffix)| {
        (stem == "kube-api-access" || stem.ends_with("-token") || stem.ends_with("-dockercfg"))
            && suffix.len() == 5
            && suffix.chars().all(is_generated)
    })
}
