//! Turns the writes that wait for a member into the fewest that make their net change. Pure.
//!
//! Writes that follow one another and have one caller are a run, which becomes one write. It leaves
//! out whatever a later run replaces.

use std::ops::Range;

use serde_json::Value;

use super::waiting::{Backlog, WaitingWrite, as_stored};
use crate::api::ApiError;
use crate::fleet::change::Change;
use crate::fleet::change::superseded::{created_without_superseded, without_superseded};
use crate::fleet::write::operation::{Action, Operation};

/// The places of the runs in a backlog that holds no delete.
pub(super) fn runs(backlog: &Backlog<'_>) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for (at, write) in backlog.writes.iter().enumerate() {
        match runs.last_mut() {
            Some(run) if continues(backlog.writes[run.start], write) => run.end = at + 1,
            _ => runs.push(at..at + 1),
        }
    }
    runs
}

fn continues(first: &WaitingWrite, write: &WaitingWrite) -> bool {
    // A scale has been made already wherever there is a copy, so it only corrects the run before it.
    write.is_scale()
        || !first.is_scale()
            && first.record.caller == write.record.caller
            && first.entry.target.api_version() == write.entry.target.api_version()
            && applier(first) == applier(write)
}

fn applier(write: &WaitingWrite) -> Option<&str> {
    let operation = &write.record.operation;
    matches!(operation.action, Action::Apply(_))
        .then(|| operation.options.get("fieldManager").unwrap_or_default())
}

/// One run's write, in the member's own terms.
pub(super) struct NetWrite<'a> {
    /// The write whose caller and options it has.
    pub(super) of: &'a WaitingWrite,
    pub(super) operation: Operation,
    /// Whether it leaves out something that a later run replaces.
    pub(super) is_partial: bool,
}

/// The write that `run` makes to the member's `copy`; `None` if it needs none. `ending` edits the
/// state that the whole backlog is to leave.
pub(super) fn of_run<'a>(
    backlog: &Backlog<'a>,
    run: Range<usize>,
    copy: Option<&Value>,
    ending: impl Fn(Value) -> Value,
) -> Result<Option<NetWrite<'a>>, ApiError> {
    let writes = &backlog.writes;
    let at = run
        .clone()
        .rfind(|at| !writes[*at].is_scale())
        .unwrap_or(run.start);
    let before = backlog.part(0..at).made_to(copy.cloned())?;
    let own = backlog.part(at..at + 1).made_to(before.clone())?;
    let written = backlog.part(at + 1..run.end).made_to(own.clone())?;
    let last = backlog
        .part(run.end..writes.len())
        .made_to(written.clone())?;
    let (Some(own), Some(written), Some(last)) = (own, written, last.map(ending)) else {
        return Ok(None);
    };
    let wanted = match copy {
        Some(copy) => without_superseded(copy, &written, &last),
        None => created_without_superseded(&written, &last),
    };
    let (first, is_partial) = (writes[run.start], wanted != written);
    let is_seeded = copy.is_none() && first.record.operation.seed.is_some();
    let of = if is_seeded { first } else { writes[at] };
    let recorded = &of.record.operation;
    let mut operation = Operation {
        uid: recorded.uid.clone(),
        options: recorded.options.clone(),
        ..Operation::new(
            of.origin().target,
            &recorded.kind,
            Action::Patch(Change::default()),
        )
    };
    match (&recorded.action, copy) {
        (_, Some(copy))
            if *copy == wanted && (is_partial || applier(of).is_none() || of.is_scale()) =>
        {
            return Ok(None);
        }
        (Action::Apply(applied), _) if !is_seeded && !of.is_scale() => {
            let write =
                of.member_write(backlog.scope, backlog.member, before, backlog.uids.clone());
            let configuration =
                recorded
                    .configuration(applied, &write, None)
                    .map_err(|mistake| {
                        mistake.refusal(
                            &recorded.target,
                            &recorded.kind,
                            Some(backlog.scope.member_name(backlog.member)),
                        )
                    })?;
            operation.action = Action::Apply(match own == wanted {
                true => configuration,
                false => Change::of(&own, &wanted).made_to(&as_stored(configuration)),
            });
            if writes[run]
                .iter()
                .any(|it| it.record.operation.options.flag("force"))
            {
                operation.options.set("force", "true");
            }
        }
        (action, None) => {
            if matches!(action, Action::Create) {
                operation.action = Action::Create;
            }
            operation.seed = Some(wanted);
        }
        (action, Some(copy)) => {
            operation.options.remove("force");
            operation.action = match action {
                Action::Replace(_) => Action::Replace(Change::of(copy, &wanted)),
                _ => Action::Patch(Change::of(copy, &wanted)),
            };
        }
    }
    Ok(Some(NetWrite {
        of,
        operation,
        is_partial,
    }))
}
