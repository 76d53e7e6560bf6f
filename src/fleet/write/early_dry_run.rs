//! Runs a write's dry run beside its reads, which saves one round trip of four.
//!
//! The write is planned twice at once: from what the members answer, and from what the scope last
//! saw of the object and its namespace. The guessed plan is only ever tried. Its reply from a member
//! counts if the real plan would send that member the very same request, about the same version of
//! its copy. So a wrong guess costs a spare dry run, and changes no outcome.

use futures::future::join_all;
use serde_json::Value;

use super::member_write::{EarlyDryRun, MemberWrite};
use super::member_writer::{MemberWriter, is_same};
use super::operation::SendOptions;
use super::plan::Plan;
use super::request::WriteRequest;
use crate::api::{ApiError, Reply};
use crate::fleet::binding::MemberId;

/// Plans the write, and leaves with each member's part the dry run that the member has passed meanwhile.
pub(super) async fn plan<F>(
    request: WriteRequest,
    planner: &impl Fn(WriteRequest) -> F,
) -> Result<Plan, ApiError>
where
    F: Future<Output = Result<Plan, ApiError>>,
{
    let planning = Box::pin(planner(request.clone()));
    // A wrong guess could show a Secret to a member that its placement leaves out.
    if !request.is_from_client || request.kind() == "Secret" || !request.waiting.is_empty() {
        return planning.await;
    }
    let guessing = async {
        match Box::pin(planner(request.clone())).await {
            Ok(guess) => Ok(try_on_members(&request, &guess).await),
            Err(_) => Ok(Vec::new()),
        }
    };
    let guessing = request.scope.recent.guessing(request.target(), guessing);
    let (mut plan, passed) = futures::try_join!(planning, guessing)?;
    for (member, dry_run) in passed {
        if let Some(write) = plan.writes.iter_mut().find(|it| it.member == member) {
            write.early_dry_run = Some(Box::new(dry_run));
        }
    }
    Ok(plan)
}

/// A refusal is left for the real dry run to meet, which knows what to make of it.
async fn try_on_members(request: &WriteRequest, guess: &Plan) -> Vec<(MemberId, EarlyDryRun)> {
    let options = guess.dry_run_options(request.dry_run);
    let tries = guess.writes.iter().map(|write| async move {
        let sent = guess
            .operation
            .request(&request.origin, write, options)
            .ok()?;
        let reply = request.scope.members[write.member]
            .send(sent.clone())
            .await
            .ok()?;
        Some((write.member, EarlyDryRun { sent, reply }))
    });
    join_all(tries).await.into_iter().flatten().collect()
}

/// The reply to an early dry run, if that was the dry run which `write` needs.
pub(super) fn take_reply(
    writer: MemberWriter<'_>,
    write: &mut MemberWrite,
    options: SendOptions,
) -> Option<Reply> {
    let EarlyDryRun { sent, reply } = *write.early_dry_run.take()?;
    let needed = writer
        .operation
        .request(writer.origin, write, options)
        .ok()?;
    let is_same_request = (
        sent.method,
        sent.target,
        sent.query,
        sent.headers,
        sent.body,
    ) == (
        needed.method,
        needed.target,
        needed.query,
        needed.headers,
        needed.body,
    );
    // A delete may be answered with a Status, and names its copy's uid.
    let is_of_copy = |copy: &Value| {
        reply.body["kind"] == "Status" || is_same(Some(copy), Some(&reply.body), "resourceVersion")
    };
    (is_same_request && write.copy.as_ref().is_none_or(is_of_copy)).then_some(reply)
}
