//! Renames the references to local objects, in both directions.
//!
//! A client that reads `spec.nodeName` and then gets that node must reach the same member, so the
//! field reads `node-1@east`. What a client writes, or selects by, has the suffix taken off again.
//! Owner references, and the subject of an event where its kind does not tell, need a lookup: see
//! [`owners`](super::owners).

use serde_json::Value;

use super::local::{is_local_kind, qualify};
use crate::api::object;
use crate::fleet::scope::Scope;
use crate::schema::path;

/// A place in an object; `*` stands for every element of a list.
pub(crate) type Path<'a> = &'a [&'a str];

/// Fields that hold the name of a local object.
fn name_fields(group: &str, kind: &str) -> &'static [Path<'static>] {
    match (group, kind) {
        ("", "Pod") => &[&["spec", "nodeName"], &["status", "nominatedNodeName"]],
        ("", "Binding") => &[&["target", "name"]],
        ("", "Endpoints") => &[
            &["subsets", "*", "addresses", "*", "nodeName"],
            &["subsets", "*", "notReadyAddresses", "*", "nodeName"],
        ],
        ("discovery.k8s.io", "EndpointSlice") => &[&["endpoints", "*", "nodeName"]],
        ("storage.k8s.io", "VolumeAttachment") => &[
            &["spec", "nodeName"],
            &["spec", "source", "persistentVolumeName"],
        ],
        ("resource.k8s.io", "ResourceSlice") => &[&["spec", "nodeName"]],
        _ => &[],
    }
}

/// Fields that hold an `ObjectReference`, which may be to an object of any kind.
fn reference_fields(group: &str, kind: &str) -> &'static [Path<'static>] {
    match (group, kind) {
        ("", "Event") => &[&["involvedObject"], &["related"]],
        ("events.k8s.io", "Event") => &[&["regarding"], &["related"]],
        ("", "Endpoints") => &[
            &["subsets", "*", "addresses", "*", "targetRef"],
            &["subsets", "*", "notReadyAddresses", "*", "targetRef"],
        ],
        ("discovery.k8s.io", "EndpointSlice") => &[&["endpoints", "*", "targetRef"]],
        _ => &[],
    }
}

/// Every place where a kind refers to a local object.
pub(crate) fn paths(group: &str, kind: &str) -> Vec<Path<'static>> {
    [name_fields(group, kind), reference_fields(group, kind)].concat()
}

/// The places of [`paths`], if each holds just a name.
pub(crate) fn only_names(group: &str, kind: &str) -> Option<&'static [Path<'static>]> {
    reference_fields(group, kind)
        .is_empty()
        .then(|| name_fields(group, kind))
}

/// The field in which an event names what it is about.
pub(crate) fn subject_field(group: &str, kind: &str) -> Option<&'static str> {
    match (group, kind) {
        ("", "Event") => Some("involvedObject"),
        ("events.k8s.io", "Event") => Some("regarding"),
        _ => None,
    }
}

/// Whether an `ObjectReference` is to a kind that is local.
pub(crate) fn is_to_local_kind(reference: &Value) -> bool {
    names_local_kind(reference["apiVersion"].as_str(), reference["kind"].as_str())
}

/// Whether a reference's `apiVersion` and `kind` are those of a local kind.
pub(crate) fn names_local_kind(api_version: Option<&str>, kind: Option<&str>) -> bool {
    let (group, _) = object::split_api_version(api_version.unwrap_or_default());
    is_local_kind(group, kind.unwrap_or_default())
}

/// Whether a field selector's field holds the name of an object that may be local.
pub(crate) fn is_selectable_reference(group: &str, kind: &str, field: &str) -> bool {
    let is_path = |path: &Path, field: &str| path.iter().copied().eq(field.split('.'));
    // kubectl and the kubelet put a node's name where its uid belongs.
    let inside = field.strip_suffix(".name").or(field.strip_suffix(".uid"));
    let (names, references) = (name_fields(group, kind), reference_fields(group, kind));
    names.iter().any(|path| is_path(path, field))
        || inside.is_some_and(|field| references.iter().any(|path| is_path(path, field)))
}

/// Adds `@member` to the references of an object that `member` holds.
pub(crate) fn to_fleet(group: &str, kind: &str, object: &mut Value, member: &str) {
    let mut add = |name: &mut Value| {
        if let Some(bare) = name.as_str().filter(|name| !name.is_empty()) {
            *name = qualify(bare, member).into();
        }
    };
    for field in name_fields(group, kind) {
        path::visit(object, *field, &mut add);
    }
    for field in reference_fields(group, kind) {
        path::visit(object, *field, &mut |reference| {
            if is_to_local_kind(reference) {
                path::visit(reference, &["name"], &mut add);
            }
        });
    }
}

/// Takes `@member` off the references of an object or a merge patch that goes to `member`. The
/// object's own name is the caller's to set.
pub(crate) fn to_member(group: &str, kind: &str, object: &mut Value, member: &str) {
    let suffix = qualify("", member);
    visit_names(group, kind, object, &mut |name| {
        if let Some(bare) = name.as_str().and_then(|name| name.strip_suffix(&suffix)) {
            *name = bare.into();
        }
    });
}

/// The member that a new object must go to, since it refers to something there.
pub(crate) fn pinned_member(
    scope: &Scope,
    group: &str,
    kind: &str,
    object: &Value,
) -> Option<usize> {
    let mut pinned = None;
    visit_names(group, kind, &mut object.clone(), &mut |name| {
        let named = name.as_str().and_then(|name| scope.split(name));
        pinned = pinned.or(named.map(|(_, member)| member));
    });
    pinned
}

/// Splits the name of an object that a client has named after a local one, with a suffix after
/// `separator`. The event `web-0@east.17f3a` is `web-0.17f3a` on `east`.
pub(crate) fn split_derived(scope: &Scope, name: &str, separator: char) -> Option<(String, usize)> {
    let (origin, suffix) = name.rsplit_once(separator)?;
    let (bare, member) = scope.split(origin)?;
    Some((format!("{bare}{separator}{suffix}"), member))
}

fn visit_names(group: &str, kind: &str, object: &mut Value, act: &mut dyn FnMut(&mut Value)) {
    for field in name_fields(group, kind) {
        path::visit(object, *field, act);
    }
    for field in reference_fields(group, kind) {
        path::visit(object, *field, &mut |reference| {
            path::visit(reference, &["name"], act);
            path::visit(reference, &["uid"], act);
        });
    }
    path::visit(object, &["metadata", "ownerReferences", "*", "name"], act);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn references_gain_the_member_and_lose_it_again() {
        let address = |pod: &str, node: &str| json!({"subsets": [{"addresses": [{"nodeName": node, "targetRef": {"kind": "Pod", "name": pod}}]}]});
        let about = |api_version: &str, kind: &str, name: &str| json!({"involvedObject": {"apiVersion": api_version, "kind": kind, "name": name}});
        let on = |node: &str| json!({"spec": {"nodeName": node}});
        let cases = [
            ("Pod", on("n"), on("n@east")),
            ("Pod", on(""), on("")),
            ("Pod", json!({"spec": 7}), json!({"spec": 7})),
            ("ConfigMap", on("n"), on("n")),
            ("Endpoints", address("p", "n"), address("p@east", "n@east")),
            (
                "Event",
                about("v1", "Pod", "p"),
                about("v1", "Pod", "p@east"),
            ),
            (
                "Event",
                about("x.io/v1", "Pod", "p"),
                about("x.io/v1", "Pod", "p"),
            ),
        ];
        for (kind, held, shown) in cases {
            let mut object = held.clone();
            to_fleet("", kind, &mut object, "east");
            assert_eq!(object, shown);
            to_member("", kind, &mut object, "east");
            assert_eq!(object, held);
        }
    }

    #[test]
    fn another_members_name_is_left_for_the_member_to_refuse() {
        let mut pod = json!({"spec": {"nodeName": "n@west"}});
        to_member("", "Pod", &mut pod, "east");
        assert_eq!(pod["spec"]["nodeName"], "n@west");
    }
}
