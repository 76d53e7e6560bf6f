//! One status for all copies, such that whoever waits for the object waits for every member.
//!
//! When all copies are ready it is the home's. Otherwise it is that of the least ready copy, which
//! shows that copy's progress. It could still look finished next to the home's spec (two ready of
//! three there, one wanted here). Only then is `observedGeneration` held back, which clients read
//! as "not yet". A failure is never held back, since clients must see it to stop waiting.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::conditions;
use super::readiness::{self, Readiness};
use crate::api::object;
use crate::fleet::binding::split::Totals;

const ADDRESSES: [&str; 3] = ["status", "loadBalancer", "ingress"];
const OBSERVED: &str = "observedGeneration";

/// What came of merging the statuses.
#[derive(Default)]
pub(super) struct Summary {
    /// The index of the copy whose status is shown.
    pub(super) lead: usize,
    /// Whether the object is neither ready nor failed, and the home's own state may not say so.
    pub(super) waits: bool,
}

/// Gives the first copy the merged status. `waiting_for` is a member whose copy is down, not yet
/// made or not yet written to. `outdated` are the indexes of the copies that lack a write.
pub(super) fn merge(
    group: &str,
    kind: &str,
    copies: &mut [Value],
    waiting_for: Option<&str>,
    outdated: &[usize],
    totals: Option<&Totals<'_>>,
) -> Summary {
    let alone = copies.len() == 1 && waiting_for.is_none();
    if alone || copies.iter().all(|copy| copy.get("status").is_none()) {
        return Summary::default();
    }
    let mut ranked = readiness::of_each(group, kind, copies);
    // The write that a copy lacks may be the one that mends it.
    for at in outdated.iter().filter(|at| **at > 0) {
        if ranked[*at] == Readiness::Failed {
            ranked[*at] = Readiness::Ready;
        }
    }
    let Some((readiness, lead)) = ranked.into_iter().zip(0..).min() else {
        return Summary::default();
    };
    let is_ready = readiness == Readiness::Ready && waiting_for.is_none();
    let waits = !is_ready && readiness != Readiness::Failed;
    // Helm takes a Service's first address to mean that it is ready.
    let withheld = kind == "Service" && !is_ready;
    let addresses = if withheld {
        Vec::new()
    } else {
        addresses(copies)
    };
    let overstates = waits && overstates(&copies[lead], copies, waiting_for.is_some());
    let lead_generation = generation(&copies[lead]);
    let status = (lead > 0).then(|| object::take(&mut copies[lead], &["status"]));

    let home = &mut copies[0];
    match status {
        Some(Some(status)) => object::set(home, &["status"], status),
        Some(None) => drop(object::take(home, &["status"])),
        None => {}
    }
    if let Some(totals) = totals {
        totals.write_spec(home);
        totals.write_status(home);
    }
    // Each member counts generations by itself, so what is kept is how far behind a report is.
    if let Some((from, to)) = lead_generation
        .zip(generation(home))
        .filter(|it| it.0 != it.1)
    {
        map_generations(home, |seen| {
            to.saturating_sub(from.saturating_sub(seen).max(0))
        });
    }
    if overstates || (waits && readiness::reads_as_ready(group, kind, home)) {
        hold_back(home);
    }
    if let Some(member) = waiting_for.filter(|_| readiness == Readiness::Ready) {
        doubt(home, member);
    }
    if !addresses.is_empty() {
        object::set(home, &ADDRESSES, addresses);
    } else if withheld {
        object::take(home, &ADDRESSES);
    }
    Summary { lead, waits }
}

/// Whether `kubectl wait` would find a condition of the shown copy met that some copy may not meet.
fn overstates(shown: &Value, copies: &[Value], some_are_unknown: bool) -> bool {
    let met = |copy| -> HashSet<&str> {
        let held = conditions::top_level(copy).filter(|it| it["status"] == "True");
        let names = held.filter_map(|it| it["type"].as_str());
        names.filter(|name| conditions::is_positive(name)).collect()
    };
    let shown = met(shown);
    let falls_short = |copy| readiness::lags(copy) || !shown.is_subset(&met(copy));
    !shown.is_empty() && (some_are_unknown || copies.iter().any(falls_short))
}

fn generation(copy: &Value) -> Option<i64> {
    copy["metadata"]["generation"].as_i64()
}

/// Shows the status as a report on an earlier generation.
pub(crate) fn hold_back(object: &mut Value) {
    if let Some(generation) = generation(object) {
        map_generations(object, |seen| seen.min(generation.saturating_sub(1)));
    }
}

fn map_generations(object: &mut Value, map: impl Fn(i64) -> i64) {
    let mut edit = |report: &mut Value| {
        if let Some(seen) = report[OBSERVED].as_i64() {
            object::set(report, &[OBSERVED], map(seen).max(0));
        }
    };
    if let Some(status) = object.get_mut("status") {
        edit(status);
        conditions::edit_each(status, &mut edit);
    }
}

/// Takes back the claims of success that a copy which is not at hand may not share. Jobs, Pods and
/// old clients go by conditions and phases, and not by generations.
fn doubt(home: &mut Value, member: &str) {
    let Some(status) = home.get_mut("status") else {
        return;
    };
    if readiness::is_finished_phase(&status["phase"]) {
        object::set(status, &["phase"], "Unknown");
    }
    conditions::edit_each(status, &mut |condition| {
        let others = ["Accepted", "Programmed", "Succeeded"];
        let mut claims = conditions::READY.iter().chain(&others);
        if claims.any(|name| condition["type"] == *name) && condition["status"] == "True" {
            let message = format!(
                "the copy on member {member:?} is missing, lacks a write or cannot be read"
            );
            object::set(condition, &["status"], "Unknown");
            object::set(condition, &["reason"], "WaitingForMember");
            object::set(condition, &["message"], message);
        }
    });
}

/// Shows the object as failed, because the copy on `member` had failed when it was removed.
pub(super) fn fail(home: &mut Value, member: &str) {
    let message = format!("the copy on member {member:?} failed, and has been removed");
    if home["status"]["phase"].is_string() {
        object::set(home, &["status", "phase"], "Failed");
        object::set(home, &["status", "message"], message.as_str());
    }
    let is_replaced = |condition: &Value| {
        let others = ["Succeeded", "SuccessCriteriaMet", "Failed"];
        let mut names = conditions::READY.iter().chain(&others);
        names.any(|name| condition["type"] == *name)
    };
    let kept = conditions::top_level(home).filter(|it| !is_replaced(it));
    let failed =
        json!({"type": "Failed", "status": "True", "reason": "MemberFailed", "message": message});
    let all: Vec<Value> = kept.cloned().chain([failed]).collect();
    object::set(home, &["status", "conditions"], all);
}

/// The load balancer addresses of all copies, each once.
fn addresses(copies: &[Value]) -> Vec<Value> {
    let lists = copies
        .iter()
        .filter_map(|copy| copy["status"]["loadBalancer"]["ingress"].as_array());
    let mut seen = HashSet::new();
    let distinct = lists
        .flatten()
        .filter(|address| seen.insert(["ip", "hostname"].map(|key| address[key].as_str())));
    distinct.cloned().collect()
}
