//! Holds back the reply to a CRD write until its resources can be used.
//!
//! A server accepts a CRD at once and serves it a moment later, which is why applying a CRD and
//! its objects together fails on a plain cluster.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::api::object;
use crate::member::served::{Served, Snapshot};

/// A server with replicas waits five seconds before it establishes a CRD.
const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(25);

/// A CRD goes only after its objects, which finalizers can hold for ever.
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(5);

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// `crd` is the member's reply to the write. Gives a warning if the CRD did not become usable:
/// the write itself has happened either way.
pub(super) async fn written(served: &Served, crd: &Value) -> Option<String> {
    if object::meta(crd, "deletionTimestamp").is_some() {
        return None;
    }
    let (name, member) = (object::name(crd), served.member().name());
    let problem = match timeout(ESTABLISH_TIMEOUT, usable(served, crd)).await {
        Ok(conflict) => conflict?,
        Err(_) => "see its status.conditions".to_owned(),
    };
    Some(format!(
        "member {member:?} has accepted the CRD {name} but does not serve it as written: {problem}"
    ))
}

/// Gives the member's objection to the CRD's names, if it has one.
async fn usable(served: &Served, written: &Value) -> Option<String> {
    let name = object::name(written);
    until(served, |snapshot, is_watched| match is_watched {
        true => snapshot.crd(name).is_some_and(|crd| {
            Some(crd.uid.as_str()) == object::meta(written, "uid")
                && Some(crd.generation) >= written["metadata"]["generation"].as_i64()
                && (crd.name_conflict.is_some() || (crd.established && crd.has_its_names))
        }),
        false => served_versions(written).all(|version| lists(snapshot, name, Some(version))),
    })
    .await;
    let snapshot = served.snapshot()?;
    let crd = snapshot.crd(name)?;
    for resource in crd.resources() {
        while !served.confirms(resource).await {
            sleep(POLL_INTERVAL).await;
        }
    }
    crd.name_conflict.clone()
}

pub(super) async fn deleted(served: &Served, name: &str) {
    let gone = until(served, |snapshot, _| !lists(snapshot, name, None));
    // The entry then goes when the CRD does.
    let _ = timeout(REMOVAL_TIMEOUT, gone).await;
}

/// Without a watch of its CRDs, a member has to be asked.
async fn until(served: &Served, holds: impl Fn(&Snapshot, bool) -> bool) {
    loop {
        let is_watched = served.watches_crds();
        if !is_watched {
            served.refresh().await;
        }
        let waiting = served.until(|snapshot| holds(snapshot, is_watched));
        if timeout(2 * POLL_INTERVAL, waiting).await.is_ok() {
            return;
        }
    }
}

fn lists(snapshot: &Snapshot, name: &str, version: Option<&str>) -> bool {
    snapshot.resources.iter().any(|resource| {
        name.split_once('.') == Some((&resource.plural, &resource.group))
            && version.is_none_or(|version| version == resource.version)
    })
}

fn served_versions(crd: &Value) -> impl Iterator<Item = &str> {
    let versions = crd["spec"]["versions"].as_array().into_iter().flatten();
    let served = versions.filter(|version| version["served"] == true);
    served.filter_map(|version| version["name"].as_str())
}
