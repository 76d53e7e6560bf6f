//! The built-in families. A kind whose versions are all alike is one line here; any other has
//! one file beside this one as well.
//!
//! Numbers are minor releases: the one that brought v1, then those that introduced, deprecated
//! and removed v1beta1.

mod access_reviews;
mod crd;
mod devices;
mod disruption_budget;
mod endpoint_slice;
mod event;
mod flow_control;
mod hpa;
mod ingress;
mod scale;
mod signing_request;
mod webhooks;
mod workloads;

use super::builtin::{Dialect, Table, during, since};

const ADMISSION: &str = "admissionregistration.k8s.io";
const CERTIFICATES: &str = "certificates.k8s.io";
const NETWORKING: &str = "networking.k8s.io";
const RBAC: &str = "rbac.authorization.k8s.io";
const STORAGE: &str = "storage.k8s.io";

/// The kinds that have a resource of their own.
#[rustfmt::skip]
pub(super) fn resources() -> Vec<Table> {
    vec![
        workloads::deployment(),
        workloads::daemon_set(),
        workloads::replica_set(),
        workloads::stateful_set(),
        workloads::controller_revision(),
        cron_job(),
        hpa::family(),
        disruption_budget::family(),
        pod_security_policy(),
        ingress::family(),
        graduated("IngressClass", "ingressclasses", NETWORKING, 19, [18, 19, 22]),
        network_policy(),
        graduated("IPAddress", "ipaddresses", NETWORKING, 33, [31, 34, 37]),
        graduated("ServiceCIDR", "servicecidrs", NETWORKING, 33, [31, 34, 37]),
        endpoint_slice::family(),
        event::family(),
        graduated("Role", "roles", RBAC, 8, [6, 17, 22]),
        graduated("RoleBinding", "rolebindings", RBAC, 8, [6, 17, 22]),
        graduated("ClusterRole", "clusterroles", RBAC, 8, [6, 17, 22]),
        graduated("ClusterRoleBinding", "clusterrolebindings", RBAC, 8, [6, 17, 22]),
        webhooks::family("MutatingWebhookConfiguration", "mutatingwebhookconfigurations"),
        webhooks::family("ValidatingWebhookConfiguration", "validatingwebhookconfigurations"),
        graduated("ValidatingAdmissionPolicy", "validatingadmissionpolicies", ADMISSION, 30, [28, 31, 34]),
        graduated("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", ADMISSION, 30, [28, 31, 34]),
        graduated("MutatingAdmissionPolicy", "mutatingadmissionpolicies", ADMISSION, 36, [34, 37, 40]),
        graduated("MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings", ADMISSION, 36, [34, 37, 40]),
        crd::family(),
        graduated("APIService", "apiservices", "apiregistration.k8s.io", 10, [7, 19, 22]),
        signing_request::family(),
        graduated("ClusterTrustBundle", "clustertrustbundles", CERTIFICATES, 37, [33, 36, 39]),
        graduated("PodCertificateRequest", "podcertificaterequests", CERTIFICATES, 37, [35, 38, 41]),
        graduated("Lease", "leases", "coordination.k8s.io", 14, [12, 19, 22]),
        graduated("PriorityClass", "priorityclasses", "scheduling.k8s.io", 14, [11, 14, 22]),
        graduated("RuntimeClass", "runtimeclasses", "node.k8s.io", 20, [14, 22, 25]),
        graduated("StorageClass", "storageclasses", STORAGE, 6, [4, 19, 22]),
        graduated("VolumeAttachment", "volumeattachments", STORAGE, 13, [10, 19, 22]),
        graduated("CSIDriver", "csidrivers", STORAGE, 18, [14, 19, 22]),
        graduated("CSINode", "csinodes", STORAGE, 17, [14, 17, 22]),
        graduated("CSIStorageCapacity", "csistoragecapacities", STORAGE, 24, [21, 24, 27]),
        graduated("VolumeAttributesClass", "volumeattributesclasses", STORAGE, 34, [31, 34, 37]),
        graduated("StorageVersionMigration", "storageversionmigrations", "storagemigration.k8s.io", 37, [35, 38, 41]),
        flow_control::flow_schema(),
        flow_control::priority_level(),
        devices::class(),
        devices::claim(),
        devices::claim_template(),
        devices::slice(),
        device_taint_rule(),
        graduated("TokenReview", "tokenreviews", "authentication.k8s.io", 6, [4, 19, 22]),
        graduated("SelfSubjectReview", "selfsubjectreviews", "authentication.k8s.io", 28, [27, 30, 33]),
        access_reviews::family("SubjectAccessReview", "subjectaccessreviews"),
        access_reviews::family("LocalSubjectAccessReview", "localsubjectaccessreviews"),
        Table::alike("SelfSubjectAccessReview", "selfsubjectaccessreviews", access_reviews::versions()),
        Table::alike("SelfSubjectRulesReview", "selfsubjectrulesreviews", access_reviews::versions()),
    ]
}

/// The kinds that are only ever the body of a subresource.
pub(super) fn subresource_bodies() -> Vec<Table> {
    vec![
        scale::family(),
        graduated("Eviction", "evictions", "policy", 22, [5, 22, 25]),
    ]
}

/// A kind that went from v1beta1 to v1 of one group unchanged.
fn graduated(kind: &str, plural: &str, group: &str, stable: u16, beta: [u16; 3]) -> Table {
    let versions = [
        since(&format!("{group}/v1"), stable),
        during(&format!("{group}/v1beta1"), beta),
    ];
    Table::alike(kind, plural, versions)
}

fn cron_job() -> Table {
    let beta = Dialect {
        orphans_by_default: true,
        ..Dialect::HUB
    };
    Table::new(
        "CronJob",
        "cronjobs",
        [
            (since("batch/v1", 21), Dialect::HUB),
            (during("batch/v1beta1", [8, 21, 25]), beta),
        ],
    )
}

fn device_taint_rule() -> Table {
    let versions = [
        since("resource.k8s.io/v1", 37),
        during("resource.k8s.io/v1beta2", [36, 39, 42]),
    ];
    Table::alike("DeviceTaintRule", "devicetaintrules", versions)
}

fn network_policy() -> Table {
    let versions = [
        since("networking.k8s.io/v1", 7),
        during("extensions/v1beta1", [3, 9, 16]),
    ];
    Table::alike("NetworkPolicy", "networkpolicies", versions)
}

fn pod_security_policy() -> Table {
    let versions = [
        during("policy/v1beta1", [10, 21, 25]),
        during("extensions/v1beta1", [2, 11, 16]),
    ];
    Table::alike("PodSecurityPolicy", "podsecuritypolicies", versions).succeeded_by(
        "Pod Security Admission (the pod-security.kubernetes.io labels of a namespace)",
    )
}
