//! Shows the revisions that a fleet workload controls in that workload's own terms.
//!
//! kubectl and Helm compare a revision's template with the workload's, and roll back to it. So it must
//! read as the client wrote it. Helm 3 also compares a ReplicaSet's ready pods with the Deployment's
//! replicas, so the latest one of a split Deployment counts those of every member.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, stream};
use http::Method;
use memchr::memmem;
use serde_json::Value;

use super::item::Item;
use super::raw_fields::decode;
use crate::api::{Target, object};
use crate::fleet::binding::overrides::displaced;
use crate::fleet::binding::split::{PENDING_SHARE, SPLIT, is_split};
use crate::fleet::object::copies::Copies;
use crate::fleet::object::merge::readiness;
use crate::fleet::object::view::View;

const REVISION: &str = "deployment.kubernetes.io/revision";

/// Deployments that are read at the same time for one page.
const MAX_PARALLEL_READS: usize = 16;

/// Rewrites those of one member's items that are such revisions. Their links must be known.
pub(super) async fn adjust(view: &View, items: &mut [Item]) {
    if !matches!(view.kind(), "ReplicaSet" | "ControllerRevision")
        || !matches!(view.group(), "apps" | "extensions")
    {
        return;
    }
    let differs = |item: &Item| {
        [displaced::PREFIX, SPLIT]
            .iter()
            .any(|it| memmem::find(&item.object, it.as_bytes()).is_some())
    };
    let controlled = items
        .iter_mut()
        .filter(|it| it.local && it.links.has_owner_at_home(it.member) && differs(it));
    let parsed = controlled.filter_map(|item| Some((decode::<Value>(&item.object).ok()?, item)));
    let mut revisions: Vec<(Value, &mut Item)> = parsed.collect();
    let owners: HashSet<Owner> = revisions
        .iter()
        .filter_map(|(it, _)| split_owner(it))
        .collect();
    let reads = stream::iter(owners).map(|owner| read(view, owner));
    let owners: HashMap<Owner, Copies> = reads.buffer_unordered(MAX_PARALLEL_READS).collect().await;
    for (revision, item) in &mut revisions {
        if let Some(copies) = split_owner(revision).and_then(|owner| owners.get(&owner)) {
            add_other_members(revision, item.member, copies);
        }
        displaced::rescale(revision);
        // The items of a list do not say what they are, and each kind has its template elsewhere.
        object::set(revision, &["kind"], view.kind());
        object::set(revision, &["apiVersion"], view.origin.target.api_version());
        view.restore(revision);
        object::take_annotation(revision, PENDING_SHARE);
        item.object = object::to_bytes(revision);
    }
}

/// A Deployment's namespace and name.
type Owner = (String, String);

/// A ReplicaSet has the annotations of its Deployment.
fn split_owner(revision: &Value) -> Option<Owner> {
    object::annotation(revision, SPLIT)?;
    let mut owners = revision["metadata"]["ownerReferences"].as_array()?.iter();
    let owner = owners.find(|it| it["controller"] == true && it["kind"] == "Deployment")?;
    Some((
        object::meta(revision, "namespace")?.to_owned(),
        owner["name"].as_str()?.to_owned(),
    ))
}

/// Copies that cannot be read add nothing, which makes a client wait.
async fn read(view: &View, owner: Owner) -> (Owner, Copies) {
    let target = Target::new("apps", "v1", "deployments")
        .in_namespace(Some(&owner.0))
        .named(&owner.1);
    let get = view.origin.derive(Method::GET, target);
    let copies = Copies::gather(&view.scope, view.scope.everyone(), &get).await;
    (owner, copies.unwrap_or_default())
}

/// Another member's Deployment says how many of its pods are up to date, and how many are ready. It
/// does not say how many are both, so every old pod is taken to be among the ready ones.
fn add_other_members(revision: &mut Value, member: usize, copies: &Copies) {
    let is_latest = |own: &Value| {
        is_split(own, "Deployment")
            && object::annotation(own, REVISION) == object::annotation(revision, REVISION)
    };
    if !copies.on(member).is_some_and(is_latest) {
        return;
    }
    let count =
        |object: &Value, part: &str, key: &str| object[part][key].as_i64().unwrap_or_default();
    for other in copies
        .found
        .iter()
        .filter(|it| it.member != member)
        .map(|it| &it.object)
    {
        let updated = if readiness::lags(other) {
            0
        } else {
            count(other, "status", "updatedReplicas")
        };
        let old = count(other, "status", "replicas") - updated;
        let of_updated = |key: &str| (count(other, "status", key) - old).max(0);
        for (part, key, more) in [
            ("spec", "replicas", count(other, "spec", "replicas")),
            ("status", "replicas", updated),
            ("status", "fullyLabeledReplicas", updated),
            ("status", "readyReplicas", of_updated("readyReplicas")),
            (
                "status",
                "availableReplicas",
                of_updated("availableReplicas"),
            ),
        ] {
            let sum = count(revision, part, key) + more;
            object::set(revision, &[part, key], sum);
        }
    }
}
