//! The way of every write: plan, dry run, lock, record, execute.
//!
//! A write is planned and tried as a dry run before it takes its object's lock, so a caller whom
//! the members refuse holds up nobody. If another write may have got in between, it is planned
//! again under the lock. So a write that any member would refuse changes none, and one that is cut
//! short is finished from the journal.

use std::sync::Arc;

use super::deadline::Deadline;
use super::execute::Ending;
use super::journal::live;
use super::plan::Plan;
use super::request::WriteRequest;
use super::staging::{self, refusals};
use super::{dry_run, early_dry_run, reviews};
use crate::api::ApiError;
use crate::api::retry::Retry;
use crate::journal::{Entry, ObjectLock, Ticket};

/// A write that has been made, and that still holds its lock unless it was a dry run.
pub(crate) struct Committed<'a> {
    plan: Plan,
    pub(crate) lock: Option<ObjectLock<'a>>,
}

impl Committed<'_> {
    pub(crate) fn release(self) -> Plan {
        self.plan
    }
}

/// A write that has not yet taken its lock.
pub(super) struct PreparedWrite<'a> {
    request: &'a WriteRequest,
    ticket: Ticket<'a>,
    /// The object's writes that waited in a rollout when the plan was made.
    waiting: Vec<Arc<Entry>>,
    /// The plan that has passed its dry run. Without one, the write is planned under its lock.
    pub(super) plan: Option<Plan>,
}

impl<'a> PreparedWrite<'a> {
    /// The first half of [`commit`], for a write that is made only if others pass too.
    pub(super) async fn new<F>(
        request: &'a WriteRequest,
        planner: impl Fn(WriteRequest) -> F,
    ) -> Result<Self, ApiError>
    where
        F: Future<Output = Result<Plan, ApiError>>,
    {
        let (scope, deadline) = (&request.scope, Deadline::of(&request.origin));
        let ticket = scope.journal.ticket(request.object_key());
        let staged = scope.journal.pending_index().borrow().staged();
        let early = request.following(&staged);
        let preparing = Box::pin(deadline.limit(prepare(&early, &planner, None)));
        let mut plan = scope.recent.following(request.target(), preparing).await?;
        staging::divide(&early, &mut plan, &staged)?;
        // A plan can be divided among stages only once.
        let is_undivided = staged.is_empty() && scope.policy.stages.is_empty();
        Ok(Self {
            request,
            ticket,
            waiting: early.waiting,
            plan: is_undivided.then_some(plan),
        })
    }

    /// The second half. A member that has gone down since is met by a new plan, before any write.
    pub(super) async fn commit<F>(
        mut self,
        planner: impl Fn(WriteRequest) -> F,
    ) -> Result<Committed<'a>, ApiError>
    where
        F: Future<Output = Result<Plan, ApiError>>,
    {
        let (request, scope) = (self.request, &self.request.scope);
        self.plan
            .take_if(|plan| plan.members().any(|it| !scope.members[it].is_up()));
        let write = Box::pin(lock_and_execute(
            self,
            planner,
            Deadline::of(&request.origin),
        ));
        scope.recent.following(request.target(), write).await
    }
}

pub(crate) async fn commit<F>(
    request: &WriteRequest,
    planner: impl Fn(WriteRequest) -> F,
) -> Result<Committed<'_>, ApiError>
where
    F: Future<Output = Result<Plan, ApiError>>,
{
    let write = Box::pin(plan_and_execute(request, planner));
    request
        .scope
        .recent
        .following(request.target(), write)
        .await
}

async fn plan_and_execute<F>(
    request: &WriteRequest,
    planner: impl Fn(WriteRequest) -> F,
) -> Result<Committed<'_>, ApiError>
where
    F: Future<Output = Result<Plan, ApiError>>,
{
    let deadline = Deadline::of(&request.origin);
    let ticket = request.scope.journal.ticket(request.object_key());
    let staged = request.scope.journal.pending_index().borrow().staged();
    let early = request.following(&staged);
    let unlocked = match deadline.limit(prepare(&early, &planner, None)).await {
        Ok(mut plan) if request.dry_run => {
            staging::divide(&early, &mut plan, &staged)?;
            return Ok(Committed { plan, lock: None });
        }
        Ok(plan) => Some(plan),
        // The error may only be due to another write that was under way.
        Err(error)
            if !request.dry_run && !ticket.is_undisturbed() && !request.view.is_local_kind() =>
        {
            reviews::unless_forbidden(request, error).await?;
            None
        }
        Err(error) => return Err(error),
    };
    let prepared = PreparedWrite {
        request,
        ticket,
        waiting: early.waiting,
        plan: unlocked,
    };
    lock_and_execute(prepared, planner, deadline).await
}

async fn lock_and_execute<F>(
    prepared: PreparedWrite<'_>,
    planner: impl Fn(WriteRequest) -> F,
    deadline: Deadline,
) -> Result<Committed<'_>, ApiError>
where
    F: Future<Output = Result<Plan, ApiError>>,
{
    let PreparedWrite {
        request,
        mut ticket,
        waiting,
        plan: unlocked,
    } = prepared;
    let is_recorded =
        |plan: &Plan| !plan.has_one_target() && plan.writes.iter().any(|it| it.is_pending());
    if unlocked.as_ref().is_some_and(is_recorded) {
        ticket.expect_entry();
    }
    deadline.wait_for(ticket.wait_for_turn()).await?;
    // A write to one member's own object needs no entry, so an election goes on without the journal.
    let is_local =
        request.view.is_local_kind() && unlocked.as_ref().is_some_and(Plan::has_one_target);
    let acquired = match is_local {
        true => deadline.limit(live::lock_locally(ticket)).await?,
        false => {
            deadline
                .limit(live::lock(&request.scope, ticket, request.target()))
                .await?
        }
    };
    tracing::debug!(behind = ?acquired.behind, acquired.is_undisturbed, "locked the object");
    let mut locked = request.following(acquired.lock.entries());
    let unlocked = unlocked.filter(|_| locked.waiting == waiting);
    locked.behind = acquired.behind;
    let lock = acquired.lock;
    let mut plan = match unlocked {
        Some(plan) if acquired.is_undisturbed => plan,
        earlier => deadline.limit(prepare(&locked, &planner, earlier)).await?,
    };
    let mut retry = Retry::new();
    loop {
        deadline.check()?;
        match Box::pin(staging::execute(&locked, &mut plan, &lock)).await? {
            Ending::Done => {
                let lock = Some(lock);
                return Ok(Committed { plan, lock });
            }
            Ending::Conflict(conflict) => retry.pause_after(conflict).await?,
        }
        plan = deadline.limit(prepare(&locked, &planner, None)).await?;
    }
}

/// Plans the write and has every member try it. `earlier` is a plan that has passed its dry run,
/// and is kept if the copies have not changed since.
async fn prepare<F>(
    request: &WriteRequest,
    planner: &impl Fn(WriteRequest) -> F,
    mut earlier: Option<Plan>,
) -> Result<Plan, ApiError>
where
    F: Future<Output = Result<Plan, ApiError>>,
{
    let (scope, mut retry) = (&*request.scope, Retry::new());
    loop {
        let mut plan = match earlier {
            Some(_) => Box::pin(planner(request.clone())).await?,
            None => Box::pin(early_dry_run::plan(request.clone(), planner)).await?,
        };
        if let Some(earlier) = earlier
            .take()
            .filter(|earlier| earlier.has_same_copies(&plan))
        {
            return Ok(earlier);
        }
        tracing::debug!(
            verb = plan.operation.verb(),
            members = ?scope.names_of(plan.writes.iter().map(|write| write.member)),
            queued = ?scope.names_of(plan.queued.iter().map(|write| write.member)),
            "planned the write"
        );
        Box::pin(staging::prepare_dry_run(request, &mut plan)).await?;
        let may_wait = |write: &_, refusal: &_| refusals::is_explained(request, write, refusal);
        match Box::pin(dry_run::run(
            scope,
            &request.origin,
            &mut plan,
            request.dry_run,
            may_wait,
        ))
        .await?
        {
            Ending::Done => return Ok(plan),
            Ending::Conflict(conflict) => retry.pause_after(conflict).await?,
        }
    }
}
