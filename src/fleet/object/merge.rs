//! Makes the one object that a client sees out of the members' copies. Pure.
//!
//! It is the home copy, with the fleet's uid and resourceVersion, annotations that say where it
//! lives, and a status that is ready only when every copy is.

pub(crate) mod conditions;
pub(crate) mod managed_fields;
pub(crate) mod readiness;
mod status;
#[cfg(test)]
mod tests;

use serde_json::Value;

use super::version;
use crate::api::object;
use crate::fleet::binding::mark;
use crate::fleet::binding::overrides::{Field, displaced};
use crate::fleet::binding::placement::PLACEMENT;
use crate::fleet::binding::split::{Counts, PENDING_SHARE, Totals};
pub(crate) use readiness::{are_ready, outcome};
pub(crate) use status::hold_back;

/// The fields that showing any copy reads or changes. Lists parse nothing else.
pub(crate) const IDENTITY_FIELDS: [&[&str]; 11] = [
    &["kind"],
    &["apiVersion"],
    &["metadata", "name"],
    &["metadata", "namespace"],
    &["metadata", "uid"],
    &["metadata", "creationTimestamp"],
    &["metadata", "resourceVersion"],
    &["metadata", "generation"],
    &["metadata", "labels"],
    &["metadata", "annotations"],
    &["metadata", "ownerReferences"],
];

/// The identity fields that merging reads of a copy that is not the home.
pub(crate) const WEIGHED_FIELDS: [&[&str]; 10] = [
    &["metadata", "name"],
    &["metadata", "namespace"],
    &["metadata", "resourceVersion"],
    &["metadata", "generation"],
    &["metadata", "labels", mark::MANAGED],
    &["metadata", "annotations", mark::MARK],
    &["metadata", "annotations", PLACEMENT],
    &["metadata", "annotations", PENDING_SHARE],
    &["metadata", "annotations", displaced::REPLICAS],
    &["metadata", "ownerReferences"],
];

/// The fields that merging the statuses reads or changes.
pub(crate) const STATUS_FIELDS: [&[&str]; 5] = [
    &["spec", "replicas"],
    &["spec", "ttlSecondsAfterFinished"],
    &["spec", "type"],
    &["spec", "updateStrategy"],
    &["status"],
];

/// One member's copy.
#[derive(Clone, Debug)]
pub(crate) struct Part<'a> {
    pub(crate) member: &'a str,
    pub(crate) object: Value,
}

/// The copies that are not at hand, each by the name of its member.
#[derive(Clone, Debug, Default)]
pub(crate) struct AwaitedCopies<'a> {
    /// Members that should hold a copy and do not. They are only listed in an annotation.
    pub(crate) missing: Vec<&'a str>,
    /// Members that were given a copy and hold none, which makes the object unready.
    pub(crate) absent: Vec<&'a str>,
    /// Members that are down and may hold a copy.
    pub(crate) down: Vec<&'a str>,
    /// A member whose copy is at hand, but lacks a write that the others have.
    pub(crate) pending: Option<&'a str>,
    /// The indexes of all such copies.
    pub(crate) outdated: Vec<usize>,
    /// A member whose copy had failed when it was removed.
    pub(crate) failed: Option<&'a str>,
    /// The totals of a split object, which include the shares of copies that are not at hand.
    pub(crate) totals: Option<Totals<'a>>,
}

#[derive(Debug)]
pub(crate) struct Merged {
    pub(crate) object: Value,
    /// The index of the part whose status is shown.
    pub(crate) lead: usize,
    /// Whether the object waits for some copy, which the home's own state may not show.
    pub(crate) waits: bool,
    /// The fields in which overrides make the copy whose status is shown differ from the object.
    pub(crate) displaced: Vec<Field>,
    /// Where the object has its replicas, if it is shown with other numbers than one copy's.
    pub(crate) counts: Option<Counts>,
}

/// Merges `parts`, which are in member order. `None` if there is none.
pub(crate) fn merge(
    group: &str,
    kind: &str,
    parts: Vec<Part>,
    awaited: AwaitedCopies<'_>,
) -> Option<Merged> {
    let uid = uid(kind, parts.iter().map(|part| &part.object));
    let version = version_of(&parts);
    let clusters: Vec<&str> = parts.iter().map(|part| part.member).collect();
    let mut copies: Vec<Value> = parts.into_iter().map(|part| part.object).collect();
    let waiting_for = awaited.down.first().or(awaited.absent.first());
    let waiting_for = waiting_for.copied().or(awaited.pending);
    let waiting_for = waiting_for.or(awaited.totals.as_ref().and_then(|it| it.pending));
    let waiting_for = waiting_for.filter(|_| awaited.failed.is_none());
    let status::Summary { lead, waits } = status::merge(
        group,
        kind,
        &mut copies,
        waiting_for,
        &awaited.outdated,
        awaited.totals.as_ref(),
    );

    let mut object = copies.into_iter().next()?;
    identify(&mut object, uid, version);
    if let Some(totals) = &awaited.totals {
        totals.write_spec(&mut object);
        object::take_annotation(&mut object, PENDING_SHARE);
    }
    if let Some(member) = awaited.failed {
        status::fail(&mut object, member);
    }
    managed_fields::disown_marks(&mut object);
    mark::strip_computed(&mut object);
    object::set_annotation(&mut object, mark::CLUSTERS, clusters.join(","));
    if !awaited.missing.is_empty() {
        object::set_annotation(&mut object, mark::MISSING, awaited.missing.join(","));
    }
    Some(Merged {
        object,
        lead,
        waits,
        displaced: Vec::new(),
        counts: None,
    })
}

/// Merges the copies' `Scale`s: the home's, with the status of one that has not reached its size.
pub(crate) fn scale(parts: Vec<Part>, uid: Option<String>) -> Option<Value> {
    let version = version_of(&parts);
    let size = |scale: &Value, side: &str| scale[side]["replicas"].as_i64().unwrap_or_default();
    let mut scales = parts.iter().map(|part| &part.object);
    let lagging = scales.find(|scale| size(scale, "spec") != size(scale, "status"));
    let status = lagging.and_then(|scale| scale.get("status").cloned());

    let mut scale = parts.into_iter().next()?.object;
    identify(&mut scale, uid, version);
    if let Some(status) = status {
        object::set(&mut scale, &["status"], status);
    }
    Some(scale)
}

fn identify(object: &mut Value, uid: Option<String>, version: Option<u64>) {
    if let Some(uid) = uid {
        object::set(object, &["metadata", "uid"], uid);
    }
    if let Some(version) = version {
        object::set(
            object,
            &["metadata", "resourceVersion"],
            version.to_string(),
        );
    }
}

/// The uid that the proxy minted, or else the home copy's.
pub(crate) fn uid<'a>(
    kind: &str,
    mut copies: impl Iterator<Item = &'a Value> + Clone,
) -> Option<String> {
    let minted = copies.clone().find_map(|copy| mark::Mark::of(copy, kind));
    match minted {
        Some(mark) => Some(mark.uid),
        None => object::meta(copies.next()?, "uid").map(str::to_owned),
    }
}

/// The version to show, or `None` for a kind that has no versions, such as metrics.
fn version_of(parts: &[Part]) -> Option<u64> {
    let versions: Option<Vec<_>> = parts
        .iter()
        .map(|part| Some((part.member, object::meta(&part.object, "resourceVersion")?)))
        .collect();
    versions.map(version::of)
}
