//! Reads how one object of a rollout fares on the members that it has reached, as its last writer.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::report::{Cause, Wait};
use crate::api::{ApiError, object};
use crate::fleet::binding::MemberId;
use crate::fleet::object::copies::Copies;
use crate::fleet::object::merge::readiness;
use crate::fleet::object::view::View;
use crate::fleet::read::diagnosis::{self, CopyStatus};
use crate::fleet::read::progress::State;
use crate::fleet::reconcile::report::ObjectName;
use crate::fleet::reconcile::status::reason;
use crate::fleet::scope::Scope;
use crate::fleet::write::staging::edits::is_held_by;
use crate::fleet::write::staging::waiting::WaitingWrite;
use crate::journal::DeliveryState;

/// What speaks against letting one object into the stage `next`, each with the stage that it is about.
pub(super) async fn against(
    scope: &Arc<Scope>,
    writes: &[WaitingWrite],
    next: usize,
) -> Vec<(usize, Wait)> {
    let Some(last) = writes.iter().rfind(|it| !it.is_follower()) else {
        return Vec::new();
    };
    let has_all = |member: &MemberId| {
        let (name, mut content) = (
            scope.member_name(*member),
            writes.iter().filter(|it| !it.is_follower()),
        );
        content.clone().any(|it| it.entry.has_reached(name))
            && !content.any(|it| it.entry.is_staged_for(name))
    };
    let reached: Vec<MemberId> = scope.everyone().filter(has_all).collect();
    let found = match Reading::of(scope, writes, last).await {
        Ok(reading) => {
            let objections = reached
                .iter()
                .filter_map(|it| Some((*it, reading.objection(*it)?)));
            objections
                .chain(reading.idle_stage(&reached, next))
                .collect()
        }
        // The deletion of its CRD has taken the object with it.
        Err(error) if error.is_not_found() && last.is_delete() => Vec::new(),
        Err(error) => {
            let unread = |member: &MemberId| (*member, Wait::new(Cause::NotReady, error.message()));
            reached.iter().map(unread).collect::<Vec<_>>()
        }
    };
    let counts = |(member, wait): &(MemberId, Wait)| {
        scope.stage_of(*member) < next || wait.cause == Cause::Failed
    };
    let name = |(member, wait): (MemberId, Wait)| {
        let wait = wait
            .on(scope.member_name(member))
            .about(ObjectName::of(&last.entry.target));
        (scope.stage_of(member), wait)
    };
    found.into_iter().filter(counts).map(name).collect()
}

struct Reading<'a> {
    scope: &'a Scope,
    writes: &'a [WaitingWrite],
    last: &'a WaitingWrite,
    view: View,
    copies: Copies,
    statuses: Vec<CopyStatus>,
}

impl<'a> Reading<'a> {
    /// Every member is read, since a custom resource's copy is judged by the others.
    async fn of(
        scope: &'a Arc<Scope>,
        writes: &'a [WaitingWrite],
        last: &'a WaitingWrite,
    ) -> Result<Self, ApiError> {
        let get = last.origin();
        let view = View::new(scope, &get)?;
        let copies = Copies::gather_stored(scope, scope.everyone(), &get).await?;
        let name = get.target.name.as_deref().unwrap_or_default();
        let statuses = diagnosis::of_copies(&view, name, &copies).await;
        Ok(Self {
            scope,
            writes,
            last,
            view,
            copies,
            statuses,
        })
    }

    fn objection(&self, member: MemberId) -> Option<Wait> {
        let (scope, name) = (self.scope, self.scope.member_name(member));
        if let Some(error) = self.copies.errors.unread(member) {
            let cause = if error.fault().is_some() {
                Cause::MemberDown
            } else {
                Cause::NotReady
            };
            return Some(Wait::new(cause, error.message()));
        }
        let mut undelivered = self
            .writes
            .iter()
            .filter_map(|it| Some((&it.entry, it.entry.deliveries.get(name)?)));
        match undelivered.next() {
            Some((entry, DeliveryState::Held(why))) => {
                let why = format!(
                    "its write is held: {}; see `kubemeld status`",
                    reason(entry, why)
                );
                return Some(Wait::new(Cause::Failed, why));
            }
            Some(_) => return Some(Wait::new(Cause::NotReady, "it does not have the write yet")),
            None => {}
        }
        let unproven = |why: &str| {
            Some(Wait::new(
                Cause::Approval,
                format!("{why}, so this member proves nothing"),
            ))
        };
        let (copy, status) = (
            self.copies.on(member),
            self.statuses.iter().find(|it| it.member == name),
        );
        let described =
            |cause: Cause| Some(Wait::new(cause, status?.reason.clone().unwrap_or_default()));
        match (copy, status.map(|it| it.state)) {
            (Some(copy), _) if object::is_terminating(copy) => {
                Some(Wait::new(Cause::NotReady, "it is still being deleted"))
            }
            (Some(_), _) if self.last.is_delete() => unproven("someone has created it again"),
            (None, _) if self.last.is_delete() => None,
            (None, Some(State::Unfilled | State::Finished)) => None,
            // Placement no longer wants a copy on this member.
            (None, None) if !self.copies.found.is_empty() => None,
            (None, _) => unproven("its copy is gone"),
            (_, Some(State::Failed)) => described(Cause::Failed),
            (_, Some(state))
                if state.holds_up() && diagnosis::tells_health(scope, &self.last.entry.target) =>
            {
                described(Cause::NotReady)
            }
            (Some(copy), _) if !is_held_by(scope, self.writes, member, copy) => {
                unproven("someone has changed its copy behind the rollout")
            }
            _ => None,
        }
    }

    /// Objects if the workload goes to the stage `next`, and runs no pod on the last stage that has it.
    fn idle_stage(&self, reached: &[MemberId], next: usize) -> Option<(MemberId, Wait)> {
        let scope = self.scope;
        let mut awaited = self.writes.iter().flat_map(|it| it.entry.staged_for());
        if !awaited.any(|it| {
            scope
                .member_named(it)
                .is_some_and(|it| scope.stage_of(it) == next)
        }) {
            return None;
        }
        let mut stages: BTreeMap<usize, (MemberId, i64)> = BTreeMap::new();
        for member in reached
            .iter()
            .copied()
            .filter(|it| scope.stage_of(*it) < next)
        {
            let copy = self
                .copies
                .on(member)
                .filter(|_| self.objection(member).is_none())?;
            stages
                .entry(scope.stage_of(member))
                .or_insert((member, 0))
                .1 += self.updated_pods(copy)?;
        }
        let (_, (member, pods)) = stages.pop_last()?;
        let reason = "it runs no pod of the new version in this stage, so the stage proves nothing";
        (pods == 0).then(|| (member, Wait::new(Cause::Approval, reason)))
    }

    /// `None` for a kind that is no workload.
    fn updated_pods(&self, copy: &Value) -> Option<i64> {
        let field = match (self.view.group(), self.view.kind()) {
            ("apps" | "extensions", "Deployment" | "StatefulSet") => "updatedReplicas",
            ("apps" | "extensions", "DaemonSet") => "updatedNumberScheduled",
            ("apps" | "extensions", "ReplicaSet") | ("", "ReplicationController") => {
                "readyReplicas"
            }
            _ => return None,
        };
        Some(readiness::count(copy, field))
    }
}
