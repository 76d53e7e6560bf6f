//! Finds out whether someone has changed a copy behind a rollout's back. Pure.

use serde_json::Value;

use super::waiting::{Backlog, WaitingWrite};
use crate::api::object;
use crate::fleet::binding::MemberId;
use crate::fleet::scope::Scope;

/// Whether a field that the writes change holds a value that neither they nor the member had when
/// it tried the last of them. Replicas are left out, since autoscalers change them all the time.
pub(super) fn is_edited(backlog: &Backlog<'_>, copy: &Value) -> bool {
    let (scope, member) = (backlog.scope, backlog.member);
    let Some((last, effect)) = backlog
        .writes
        .last()
        .and_then(|it| Some((it, it.tried_effect(scope, member)?)))
    else {
        return false;
    };
    let mut shared = last
        .member_write(scope, member, None, Vec::new())
        .shared_form(copy);
    if let Some(counts) = scope.counts(&last.entry.target, &last.record.operation.kind)
        && let Some(numbers) = counts.read(&effect.made_to(&shared))
    {
        counts.write(&mut shared, &numbers);
    }
    effect.made_to(&shared) != shared && effect.is_contradicted_by(Some(&shared))
}

/// Whether a copy that `writes` have reached still holds what they made of it, apart from its
/// metadata and replicas. That is assumed where the member has not itself tried them all.
pub(crate) fn is_held_by(
    scope: &Scope,
    writes: &[WaitingWrite],
    member: MemberId,
    copy: &Value,
) -> bool {
    let Some(newest) = writes.iter().rposition(|it| !it.is_follower()) else {
        return true;
    };
    let last = &writes[newest];
    let written = last
        .record
        .members
        .keys()
        .filter_map(|it| scope.member_named(it));
    let since = match written.map(|it| scope.stage_of(it)).min() < Some(scope.stage_of(member)) {
        // A later stage has tried each write without the earlier ones, so their effects do not add up.
        true => newest,
        false => writes
            .iter()
            .rposition(WaitingWrite::is_delete)
            .map_or(0, |at| at + 1),
    };
    let mut held = last
        .member_write(scope, member, None, Vec::new())
        .shared_form(copy);
    let mut expected = held.clone();
    for write in writes[since..].iter().filter(|it| !it.is_scale()) {
        let effect = match write.tried_effect(scope, member) {
            _ if write.is_follower() => &write.record.effect,
            Some(effect) => effect,
            None if write.on(scope, member).is_none() || write.adds_on(scope, member) => continue,
            None => return true,
        };
        if write
            .edit(scope, &mut expected, |it| Ok(effect.made_to(it)))
            .is_err()
        {
            return true;
        }
    }
    let counts = scope.counts(&last.entry.target, &last.record.operation.kind);
    for state in [&mut held, &mut expected] {
        object::take(state, &["metadata"]);
        counts.iter().for_each(|counts| counts.strip(state));
    }
    held == expected
}
