//! Divides a planned write between the members that get it now and those that get it from a rollout.

use std::sync::Arc;

use super::role;
use crate::api::{ApiError, object};
use crate::fleet::binding::MemberId;
use crate::fleet::fan_out::outage;
use crate::fleet::write::member_write::State;
use crate::fleet::write::plan::{Plan, helm};
use crate::fleet::write::referents::awaits_owner;
use crate::fleet::write::request::WriteRequest;
use crate::journal::{Entry, Role, Rollout, Staging};

/// Stages the plan's later members, by the journal's `entries`. For a write that is not staged, and
/// has to keep its order with writes that wait, it gives the place of a follower.
pub(crate) fn divide(
    request: &WriteRequest,
    plan: &mut Plan,
    entries: &[Arc<Entry>],
) -> Result<Option<Staging>, ApiError> {
    let rollouts = Rollout::all(entries);
    if rollouts.is_empty() && request.scope.policy.stages.is_empty() {
        return check_refusals(plan).map(|()| None);
    }
    let mut division = Division {
        request,
        plan,
        rollouts,
    };
    let follower = division.run()?;
    check_refusals(plan).map(|()| follower)
}

/// A refusal can only be tried again on a member that gets the write later.
fn check_refusals(plan: &Plan) -> Result<(), ApiError> {
    let sent = plan
        .writes
        .iter()
        .filter(|it| !matches!(it.state, State::Staged | State::Spared | State::NoDryRun));
    let mut refusals = sent.filter_map(|write| write.dry_run_refusal.clone());
    refusals.next().map_or(Ok(()), Err)
}

struct Division<'a> {
    request: &'a WriteRequest,
    plan: &'a mut Plan,
    /// Those of every scope.
    rollouts: Vec<Rollout>,
}

impl Division<'_> {
    fn run(&mut self) -> Result<Option<Staging>, ApiError> {
        let request = self.request;
        if !role::can_follow(request, self.plan) {
            self.plan.queued.retain(|write| !write.is_staged);
            return Ok(None);
        }
        self.check_other_rollouts()?;
        let namespace = self.namespace();
        let is_record =
            role::states(self.plan).any(|it| helm::is_record(request.group(), request.kind(), it));
        if role::is_unstaged(request, self.plan) || is_record && self.rollout(&namespace).is_none()
        {
            return self.leave_unstaged(&namespace);
        }
        if let Some(rollout) = self.rollout(&namespace).filter(|it| it.is_aborted()) {
            return Err(being_aborted(request, rollout));
        }
        let first = self.first_stage()?;
        let later = self.stage_later(first);
        let (scope, plan) = (&request.scope, &*self.plan);
        let joins =
            self.rollout(&namespace).is_some() && plan.writes.iter().any(|it| it.is_pending());
        if later.is_empty() && !joins {
            return Ok(None);
        }
        let now = scope.names_of(
            plan.members()
                .filter(|it| scope.stage_of(*it) == first && !later.contains(it)),
        );
        let warning = format!(
            "this write is staged: it goes to {} now, and later to {}; see `kubemeld rollout status`",
            now.join(", "),
            scope.names_of(later.iter().copied()).join(", "),
        );
        let role = if is_record {
            Role::HelmRecord
        } else {
            Role::Change
        };
        self.plan.staging = Some(self.staging(&namespace, role));
        self.plan
            .warnings
            .extend((!later.is_empty()).then_some(warning));
        Ok(None)
    }

    fn rollout(&self, namespace: &str) -> Option<&Rollout> {
        self.own_rollouts().find(|it| it.namespace == namespace)
    }

    fn own_rollouts(&self) -> impl Iterator<Item = &Rollout> {
        self.rollouts
            .iter()
            .filter(|it| it.scope == self.request.scope.name)
    }

    /// Fails if the object is in a rollout that this write cannot join.
    fn check_other_rollouts(&self) -> Result<(), ApiError> {
        let (request, plan) = (self.request, &*self.plan);
        let members = request.scope.names_of(plan.members());
        for rollout in &self.rollouts {
            let own = rollout
                .entries
                .iter()
                .filter(|it| it.is_to(&plan.operation.target));
            let mut targets = own.flat_map(|it| &it.staging).flat_map(|it| &it.targets);
            if !targets.any(|target| members.contains(&target.as_str())) {
                continue;
            }
            if rollout.is_aborted() {
                return Err(being_aborted(request, rollout));
            }
            if rollout.scope != request.scope.name || plan.is_repair {
                return Err(request.conflict(&format!(
                    "it is part of {rollout}; write it through {}, or wait until that has ended. See `kubemeld rollout status`",
                    rollout.scope,
                )));
            }
        }
        Ok(())
    }

    /// The namespace of the rollout that the write belongs to.
    fn namespace(&self) -> String {
        let (request, plan) = (self.request, &*self.plan);
        let (target, user) = (&plan.operation.target, request.origin.caller.user.as_ref());
        let has_object = |rollout: &&Rollout| rollout.entries.iter().any(|it| it.is_to(target));
        let earlier = self.own_rollouts().find(has_object);
        let of_release =
            || role::states(plan).find_map(|it| object::annotation(it, helm::RELEASE_NAMESPACE));
        let of_caller = || {
            let entries = self
                .own_rollouts()
                .flat_map(|it| it.content().map(move |entry| (entry, it)));
            let own = entries.filter(|(entry, _)| entry.user.as_ref() == user.map(|it| &it.name));
            own.max_by_key(|(entry, _)| &entry.id)
                .map(|(_, it)| it.namespace.as_str())
        };
        let itself = target
            .name
            .as_deref()
            .filter(|_| (request.group(), request.kind()) == ("", "Namespace"));
        let namespace = target
            .namespace
            .as_deref()
            .or(earlier.map(|it| it.namespace.as_str()));
        let namespace = namespace.or_else(of_release).or(itself).or_else(of_caller);
        namespace.unwrap_or_default().to_owned()
    }

    fn staging(&self, namespace: &str, role: Role) -> Staging {
        let (scope, plan) = (&self.request.scope, &*self.plan);
        let targets: Vec<String> = plan
            .members()
            .map(|it| scope.member_name(it).to_owned())
            .collect();
        let joined = self.rollout(namespace).and_then(|it| it.stagings().last());
        let release = role::states(plan).find_map(|state| match role {
            Role::HelmRecord => object::label(state, "name"),
            Role::Change | Role::Follower => object::annotation(state, helm::RELEASE_NAME),
        });
        Staging {
            scope: scope.name.clone(),
            namespace: namespace.to_owned(),
            epoch: joined.map_or_else(|| uuid::Uuid::new_v4().to_string(), |it| it.epoch.clone()),
            role,
            stages: scope.stages_digest(&targets),
            targets,
            release: release.map(str::to_owned),
            ..Staging::default()
        }
    }

    /// Whether the member cannot take the write before a rollout has reached it.
    fn must_wait(&self, member: MemberId) -> bool {
        self.request.waits_on(member) || self.lacks_owner(member)
    }

    fn lacks_owner(&self, member: MemberId) -> bool {
        let Some(write) = self.plan.writes.iter().find(|it| it.member == member) else {
            return false;
        };
        self.plan.operation.referents.iter().any(|owner| {
            write.uids.iter().all(|(shown, _)| *shown != owner.uid)
                && awaits_owner(&self.request.scope, member, owner)
        })
    }

    fn leave_unstaged(&mut self, namespace: &str) -> Result<Option<Staging>, ApiError> {
        let (request, scope) = (self.request, &self.request.scope);
        let is_new = self.plan.current.shown.is_none();
        if is_new && self.plan.members().any(|it| request.waits_on(it)) {
            return Err(request.conflict(
                "an earlier object of this name has yet to be deleted on the later stages; see `kubemeld rollout status`",
            ));
        }
        let stage = self.plan.members().next().map(|it| scope.stage_of(it));
        if is_new
            && role::is_helm_hook(self.plan)
            && self
                .plan
                .members()
                .any(|it| Some(scope.stage_of(it)) != stage)
        {
            self.plan.warnings.push(format!(
                "{} {:?} is a Helm hook, and hooks are not staged: it goes to every member at once",
                request.kind(),
                request.asked(),
            ));
        }
        let ownerless: Vec<MemberId> = self
            .plan
            .members()
            .filter(|it| self.lacks_owner(*it))
            .collect();
        if !ownerless.is_empty() && ownerless.len() == self.plan.writes.len() {
            return Err(self.unreached());
        }
        for write in &mut self.plan.writes {
            if ownerless.contains(&write.member) {
                write.state = State::Staged;
            }
        }
        let follows = !request.waiting.is_empty() || !ownerless.is_empty();
        Ok(follows.then(|| self.staging(namespace, Role::Follower)))
    }

    /// The earliest stage that the object is bound to. It fails if that stage cannot take the write,
    /// since a later one would then get what nothing has tried.
    fn first_stage(&self) -> Result<usize, ApiError> {
        let (request, scope, plan) = (self.request, &self.request.scope, &*self.plan);
        let is_bound = |member: &MemberId| {
            plan.queued
                .iter()
                .all(|it| it.member != *member || it.is_expected)
        };
        let candidates = plan
            .members()
            .filter(|it| is_bound(it) && !self.must_wait(*it));
        let earliest = candidates
            .min_by_key(|member| scope.stage_of(*member))
            .ok_or_else(|| self.unreached())?;
        let first = scope.stage_of(earliest);
        if let Some(member) = self.missing().find(|it| scope.stage_of(*it) < first) {
            return Err(request.conflict(&format!(
                "its copy on member {:?} is missing, so its first stage cannot try the write; restore the copy with `kubemeld sync`",
                scope.member_name(member),
            )));
        }
        let up = plan
            .writes
            .iter()
            .filter(|it| !matches!(it.state, State::Gone | State::Unavailable));
        if up
            .map(|it| it.member)
            .any(|it| scope.stage_of(it) == first && !self.must_wait(it))
        {
            return Ok(first);
        }
        let failed = plan
            .writes
            .iter()
            .filter_map(|it| Some((it.member, it.failure.as_ref()?)));
        let mut down = failed.chain(plan.queued.iter().map(|it| (it.member, &it.why)));
        let cause = down
            .find(|(member, _)| *member == earliest)
            .map(|(member, why)| outage(scope, member, why));
        let cause = cause.as_ref().map_or("", ApiError::message);
        Err(ApiError::unavailable(format!(
            "no member of this write's first stage is up, so nothing was changed: {cause}"
        )))
    }

    /// The members that should have a copy for the write to change, and have none.
    fn missing(&self) -> impl Iterator<Item = MemberId> {
        let (request, plan) = (self.request, &*self.plan);
        let (copies, scope) = (&plan.current.copies, &request.scope);
        let home = plan
            .current
            .objects()
            .next()
            .filter(|_| !plan.operation.is_delete());
        let binding = home.map(|home| scope.binding(home, request.kind()));
        let finished = request.view.finished_elsewhere(copies);
        scope.everyone().filter(move |member| {
            binding
                .as_ref()
                .is_some_and(|it| it.bound.contains(member) && it.wanted.contains(member))
                && plan.members().all(|it| it != *member)
                && !finished.contains(member)
                && copies.errors.unserved.iter().all(|(at, _)| at != member)
        })
    }

    fn unreached(&self) -> ApiError {
        self.request.conflict(
            "every member that this write is for waits for earlier writes; see `kubemeld rollout status`",
        )
    }

    /// Leaves the members after the `first` stage to the rollout, and gives those that need the write.
    fn stage_later(&mut self, first: usize) -> Vec<MemberId> {
        let (request, scope) = (self.request, &self.request.scope);
        let mut later: Vec<MemberId> = self.plan.members().collect();
        later.retain(|it| scope.stage_of(*it) > first || self.must_wait(*it));
        let is_now = |member: MemberId| !later.contains(&member);
        // A write that changes nothing must not send the rollout back to its first gate.
        let mut now = self.plan.writes.iter().filter(|it| is_now(it.member));
        let is_repeated = now.all(|write| !write.is_pending());
        let mut staged = Vec::new();
        for write in self.plan.writes.iter_mut().filter(|it| !is_now(it.member)) {
            let is_needed = match request.waits_on(write.member) {
                true => !is_repeated,
                false => write.state != State::Unchanged,
            };
            write.state = if is_needed {
                State::Staged
            } else {
                State::Spared
            };
            write.failure = None;
            staged.extend(is_needed.then_some(write.member));
        }
        self.plan
            .queued
            .retain(|it| !(is_repeated && request.waits_on(it.member)));
        for write in self.plan.queued.iter_mut().filter(|it| !is_now(it.member)) {
            write.is_staged = true;
            staged.push(write.member);
        }
        staged.sort_unstable();
        staged
    }
}

fn being_aborted(request: &WriteRequest, rollout: &Rollout) -> ApiError {
    request.conflict(&format!(
        "{rollout} is being aborted; if that does not end, run `kubemeld rollout abort` again"
    ))
}
