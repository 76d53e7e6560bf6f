//! Makes of one object's findings what `kubemeld join` does: it only creates copies, on one member.

use super::cascade::is_claim;
use super::drift::{Examination, is_finished_job};
use super::members;
use super::report::{Awaited, Finding, Remedy};
use crate::api::ApiError;
use crate::fleet::Scope;
use crate::fleet::binding::mark::Mark;
use crate::fleet::read::diagnosis;

pub(super) fn check(scope: &Scope, from: Option<usize>, to: &[usize]) -> Result<(), ApiError> {
    match (from, to) {
        (Some(from), [new]) if from != *new => members::check_takes_writes(scope, *new),
        _ => Err(ApiError::bad_request(
            "name the member that joins, and another one to copy from",
        )),
    }
}

/// Also gives the copy to wait for. A copy that an interrupted join has made is among those.
pub(super) fn adapt(
    examination: &Examination<'_>,
    new: usize,
    findings: &mut Vec<Finding>,
) -> Option<Awaited> {
    let (scope, kind) = (examination.scope, examination.kind);
    let (name, from) = (
        scope.member_name(new),
        scope.member_name(examination.source),
    );
    let home = scope
        .everyone()
        .find_map(|it| Some((it, examination.managed_copy(it)?)));
    let Some((holder, home)) =
        home.filter(|(_, it)| scope.binding(it, kind).eligible.contains(&new))
    else {
        findings.clear();
        return None;
    };
    let is_wanted = scope.binding(home, kind).wanted.contains(&new);
    let has_copy = examination
        .copy(new)
        .is_some_and(|it| examination.is_copy_of(home, it));
    // A write that waits for some member concerns the join only while the copy is missing.
    findings.retain(|it| match it.remedy {
        Remedy::Create | Remedy::Update => true,
        Remedy::Leave => is_wanted && !has_copy,
        _ => false,
    });
    for finding in findings.iter_mut() {
        if finding.remedy == Remedy::Update {
            finding.remedy = Remedy::Leave;
            finding.why += &format!("; `kubemeld sync --from {from} --to {name}` updates it");
        } else if finding.remedy == Remedy::Create && is_claim(&finding.object) {
            finding.why += "; the new claim is empty";
        }
    }
    let is_missing = is_wanted && examination.copy(new).is_none() && !is_finished_job(home);
    if findings.is_empty() && is_missing && examination.managed_copy(examination.source).is_none() {
        let why = format!(
            "{from} has no copy to give it; join --from {}",
            scope.member_name(holder)
        );
        findings.push(examination.finding(Remedy::Leave, new, why));
    }
    let gets_copy = findings.iter().any(|it| it.remedy == Remedy::Create);
    let mut stored = examination.stored.found.iter();
    let is_drained = stored.any(|copy| Mark::drains_of(&copy.object, kind).contains_key(name));
    if is_drained && (has_copy || gets_copy || !is_wanted) {
        let why =
            "it was drained; the other copies are told, and give its share of the replicas back";
        findings.push(examination.finding(Remedy::Undrain, new, why.to_owned()));
    }
    let is_awaited = (gets_copy || has_copy && is_wanted)
        && diagnosis::tells_health(scope, &examination.name.target());
    is_awaited.then(|| Awaited {
        object: examination.name.clone(),
        members: vec![name.to_owned()],
    })
}
