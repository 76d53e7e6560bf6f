//! Which objects belong to one member by nature.
//!
//! Two members' `web-0` are different pods, so a local object is never merged and is listed as
//! `web-0@east`. A managed object is never local: a client made it and expects its own name back.

use serde_json::Value;

use crate::fleet::binding::mark;

/// Kinds that describe a member's machines, or what runs on them.
pub(crate) fn is_local_kind(group: &str, kind: &str) -> bool {
    match group {
        "" => matches!(
            kind,
            "Pod" | "Node" | "Event" | "Endpoints" | "PersistentVolume" | "ComponentStatus"
        ),
        "storage.k8s.io" => matches!(kind, "CSINode" | "VolumeAttachment" | "CSIStorageCapacity"),
        "certificates.k8s.io" => {
            matches!(kind, "CertificateSigningRequest" | "PodCertificateRequest")
        }
        "networking.k8s.io" => kind == "IPAddress",
        "resource.k8s.io" => kind == "ResourceSlice",
        "snapshot.storage.k8s.io" => kind == "VolumeSnapshotContent",
        "events.k8s.io"
        | "discovery.k8s.io"
        | "coordination.k8s.io"
        | "internal.apiserver.k8s.io"
        | "metrics.k8s.io" => true,
        _ => false,
    }
}

/// A bare Lease is always the first configured member's, so that an election has one arbiter.
pub(crate) fn is_lease(group: &str, kind: &str) -> bool {
    (group, kind) == ("coordination.k8s.io", "Lease")
}

/// Whether the copy that a member holds is a local object. Only its `metadata` is read.
pub(crate) fn is_local(group: &str, kind: &str, is_arbiter: bool, object: &Value) -> bool {
    let is_managed = || mark::is_managed(object, kind);
    is_local_given(group, kind, is_arbiter, has_controller(object), is_managed)
}

/// Whether a copy that is not parsed is a local object.
pub(crate) fn is_local_given(
    group: &str,
    kind: &str,
    is_arbiter: bool,
    has_controller: bool,
    is_managed: impl FnOnce() -> bool,
) -> bool {
    is_lease(group, kind) && !is_arbiter
        || (is_local_kind(group, kind) || has_controller) && !is_managed()
}

pub(crate) fn has_controller(object: &Value) -> bool {
    let owners = object["metadata"]["ownerReferences"].as_array();
    owners.is_some_and(|owners| owners.iter().any(|owner| owner["controller"] == true))
}

pub(crate) fn qualify(name: &str, member: &str) -> String {
    format!("{name}@{member}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn kind_controller_and_marks_decide() {
        let plain = json!({"metadata": {"name": "x"}});
        let owned = |controller: bool| json!({"metadata": {"name": "x", "ownerReferences": [{"controller": controller}]}});
        let managed = json!({"metadata": {"name": "x", "labels": {mark::MANAGED: "true"}}});
        let cases = [
            ("", "Pod", 0, &plain, true),
            ("", "Pod", 1, &managed, false),
            ("example.com", "Pod", 0, &plain, false),
            ("", "ConfigMap", 0, &plain, false),
            ("apps", "ReplicaSet", 0, &owned(true), true),
            ("apps", "ReplicaSet", 0, &owned(false), false),
            ("coordination.k8s.io", "Lease", 0, &managed, false),
            ("coordination.k8s.io", "Lease", 1, &managed, true),
        ];
        for (group, kind, member, object, want) in cases {
            assert_eq!(
                is_local(group, kind, member == 0, object),
                want,
                "{kind} {object}"
            );
        }
    }
}
