//! Gives one member the objects of a rollout, each under its lock, and settles their entries.

use std::sync::Arc;

use super::report::{Cause, Wait};
use crate::api::ApiError;
use crate::fleet::binding::MemberId;
use crate::fleet::reconcile::report::ObjectName;
use crate::fleet::reconcile::status::reason;
use crate::fleet::scope::Scope;
use crate::fleet::write::staging::delivery::{self, Mode, Obstacle};
use crate::fleet::write::staging::waiting::WaitingWrite;
use crate::journal::{DeliveryState, Entry, JournalError, ObjectLock, Role, Rollout};

/// Delivers in the order in which the objects were first written, and gives what is left to wait for.
pub(super) async fn member(scope: &Scope, rollout: &Rollout, name: &str) -> Vec<Wait> {
    let is_overruled = rollout.approval().overruled.iter().any(|it| it == name);
    let Some(member) = scope.member_named(name) else {
        return former_member(scope, rollout, name, is_overruled).await;
    };
    if let Err(error) = scope.members[member].translator.member().check_up() {
        return vec![Wait::new(Cause::MemberDown, error.message()).on(name)];
    }
    let mode = if is_overruled {
        Mode::Overrule
    } else {
        Mode::Write
    };
    let (mut waits, mut stop) = (Vec::new(), None::<String>);
    for entries in rollout.objects() {
        let Some(last) = entries.iter().rfind(|it| it.is_staged_for(name)) else {
            continue;
        };
        // What was written before a refused write may be what that lacks. What came later may need it.
        if stop.as_ref().is_some_and(|stop| entries[0].id > *stop) {
            break;
        }
        let (cause, why) = match object(scope, &entries, member, mode).await {
            Ok(()) => continue,
            Err(Obstacle::Superseded | Obstacle::NetChange) => return vec![Wait::new(Cause::Writing, "it has just changed")],
            Err(Obstacle::Delay(why)) => (Cause::Writing, why),
            Err(Obstacle::Refusal(error)) => (Cause::Refused, format!("the member refuses it: {}", error.message())),
            Err(Obstacle::Edited) => (
                Cause::Conflict,
                "someone has changed on this member what the rollout changes; a promotion overwrites that".to_owned(),
            ),
            Err(Obstacle::Mismatch(why)) => (Cause::Conflict, format!("{why}; a promotion leaves the write to `kubemeld sync`")),
        };
        waits.push(
            Wait::new(cause, reason(last, &why))
                .on(name)
                .about(ObjectName::of(&last.target)),
        );
        stop = Some(stop.into_iter().fold(last.id.clone(), Ord::min));
    }
    waits
}

/// Settles the writes that come to nothing on a member, such as a change and its rollback. They
/// need no gate. It gives false if some member could not be asked.
pub(super) async fn void_writes(scope: &Scope, rollout: &Rollout) -> bool {
    let mut is_complete = true;
    for entries in rollout
        .objects()
        .iter()
        .filter(|it| it[0].role() != Some(Role::HelmRecord))
    {
        for member in scope.everyone() {
            let waiting = entries
                .iter()
                .filter(|it| it.is_staged_for(scope.member_name(member)));
            if waiting.count() > 1 {
                let probed = object(scope, entries, member, Mode::Probe).await;
                is_complete &= !matches!(probed, Err(Obstacle::Delay(_) | Obstacle::Superseded));
            }
        }
    }
    is_complete
}

/// `judged` are the object's entries as they passed the gate.
async fn object(
    scope: &Scope,
    judged: &[Arc<Entry>],
    member: MemberId,
    mode: Mode,
) -> Result<(), Obstacle> {
    let lock = scope
        .journal
        .lock_to_settle(&judged[0])
        .await
        .map_err(delay)?;
    locked(scope, &lock, judged, member, mode).await
}

async fn locked(
    scope: &Scope,
    lock: &ObjectLock<'_>,
    judged: &[Arc<Entry>],
    member: MemberId,
    mode: Mode,
) -> Result<(), Obstacle> {
    let (name, entries) = (scope.member_name(member), lock.rollout_entries(&judged[0]));
    let is_judged = |entry: &Arc<Entry>| {
        entry.role() == Some(Role::Follower) || judged.iter().any(|it| it.id == entry.id)
    };
    if !entries.iter().all(is_judged)
        || entries
            .iter()
            .flat_map(|it| &it.staging)
            .any(|it| it.is_aborted)
    {
        return Err(Obstacle::Superseded);
    }
    // Another replica may have delivered them.
    let waiting: Vec<&Arc<Entry>> = entries.iter().filter(|it| it.is_staged_for(name)).collect();
    let Some(first) = waiting.first() else {
        return Ok(());
    };
    let is_behind = scope
        .journal
        .pending_index()
        .borrow()
        .has_waiting_before(name, first);
    if is_behind || lock.own_entries().any(|it| it.is_due_on(name)) {
        return Err(Obstacle::Delay(
            "the member has yet to get earlier writes; see `kubemeld status`".to_owned(),
        ));
    }
    let writes = WaitingWrite::load_all(scope, &entries)
        .await
        .map_err(delay)?;
    let state = match Box::pin(delivery::run(scope, lock, &writes, member, mode)).await {
        Err(Obstacle::Mismatch(why)) if mode == Mode::Overrule => {
            Some(DeliveryState::Held(why.to_owned()))
        }
        delivered => delivered.map(|()| None)?,
    };
    // A crash then leaves the later writes, whose values the member already has.
    for entry in waiting {
        lock.settle(entry, name, state.clone())
            .await
            .map_err(delay)?;
    }
    Ok(())
}

/// The member may only be missing from the config by mistake, so its writes wait for a person.
async fn former_member(
    scope: &Scope,
    rollout: &Rollout,
    name: &str,
    is_overruled: bool,
) -> Vec<Wait> {
    const WHY: &str = "the member has left this fleet";
    if !is_overruled {
        let advice =
            "bring it back or retire it, or promote to leave its writes to `kubemeld sync`";
        return vec![Wait::new(Cause::Conflict, format!("{WHY}; {advice}")).on(name)];
    }
    for entry in rollout.entries.iter().filter(|it| it.is_staged_for(name)) {
        let hold = |entry: &mut Entry| {
            if let Some(state) = entry.deliveries.get_mut(name) {
                *state = DeliveryState::Held(WHY.to_owned());
            }
        };
        if let Err(error) = scope.journal.edit(entry, hold).await {
            return vec![Wait::new(Cause::Writing, error.to_string()).on(name)];
        }
    }
    Vec::new()
}

fn delay(error: JournalError) -> Obstacle {
    Obstacle::Delay(ApiError::from(error).message().to_owned())
}
