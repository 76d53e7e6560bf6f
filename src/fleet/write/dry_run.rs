//! Has every member try its part of a write as a dry run, so that a refusal changes nothing.

use futures::future::join_all;
use serde_json::Value;

use super::early_dry_run;
use super::errors::{cannot_dry_run, is_race, lacks_namespace};
use super::execute::Ending;
use super::member_write::{MemberWrite, State};
use super::member_writer::{MemberWriter, is_same};
use super::plan::{Plan, skip_warning};
use crate::api::{ApiError, Request, object};
use crate::fleet::fan_out::{common_refusal, outage};
use crate::fleet::scope::{OnMemberDown, Scope};
use crate::schema::path::visit;

/// Leaves in each member's write whether it is still to be made. `is_asked_for` says that the
/// client itself wants a dry run, and so no write will follow. `may_wait` tells the refusals that
/// are to be tried again when a rollout reaches their member.
pub(super) async fn run(
    scope: &Scope,
    origin: &Request,
    plan: &mut Plan,
    is_asked_for: bool,
    may_wait: impl Fn(&MemberWrite, &ApiError) -> bool,
) -> Result<Ending, ApiError> {
    let has_one_target = plan.has_one_target();
    let options = plan.dry_run_options(is_asked_for);
    let Plan {
        operation,
        writes,
        warnings,
        ..
    } = plan;
    let writer = MemberWriter {
        scope,
        origin,
        operation,
        lock: None,
    };
    // A write that changes nothing is tried too, since its member may not allow the caller.
    let trials = writes.iter_mut().map(|write| async move {
        match early_dry_run::take_reply(writer, write, options) {
            Some(reply) => Ok(reply),
            None => writer.send(write, options).await,
        }
    });
    let trials = join_all(trials).await;
    let is_partial = scope.policy.on_member_down == OnMemberDown::Partial;
    let passed = trials.iter().filter(|trial| trial.is_ok()).count();
    let common = common_refusal(trials.iter().map(|trial| trial.as_ref().err()));
    tracing::debug!(passed, of = trials.len(), "tried the write as a dry run");

    let mut skipped = Vec::new();
    for (write, trial) in writes.iter_mut().zip(trials) {
        let member = scope.member_name(write.member);
        if !plan.is_repair && operation.leaves_unchanged(write) {
            write.state = State::Unchanged;
        }
        match trial {
            Ok(reply) => {
                let is_same = |copy: &Value| without_times(copy) == without_times(&reply.body);
                if !plan.is_repair
                    && !operation.is_delete()
                    && write.copy.as_ref().is_some_and(is_same)
                {
                    write.state = State::Unchanged;
                }
                write.reply = Some(reply);
            }
            Err(error) if cannot_dry_run(&error) && !is_asked_for => {
                if write.is_pending() && !has_one_target {
                    write.state = State::NoDryRun;
                    write.dry_run_refusal = Some(error);
                }
            }
            Err(error) if error.fault().is_some() && is_partial && passed > 0 => {
                if write.is_pending() {
                    write.fail(State::Unavailable, error);
                }
            }
            // Only a caller who may not read namespaces gets this far without one.
            Err(error) if lacks_namespace(&error) && write.copy.is_none() && passed > 0 => {
                write.state = State::Gone;
                warnings.push(skip_warning(member, &error));
                skipped.push(member);
            }
            Err(error) if error.fault().is_none() && passed > 0 && may_wait(write, &error) => {
                write.dry_run_refusal = Some(error);
            }
            Err(error) if is_race(&error) && write.copy.is_some() => {
                let now = writer.read(write.member).await?;
                let field = if options.fenced {
                    "resourceVersion"
                } else {
                    "uid"
                };
                return match is_same(write.copy.as_ref(), now.as_ref(), field) {
                    true => Err(common.unwrap_or(error)),
                    false => Ok(Ending::Conflict(error)),
                };
            }
            Err(error) if error.fault().is_some() => {
                return Err(outage(scope, write.member, &error));
            }
            Err(error) => return Err(common.unwrap_or(error)),
        }
    }
    skipped
        .into_iter()
        .for_each(|member| operation.skip(member));
    Ok(Ending::Done)
}

/// Old members stamp a manager's entry even if its apply changes nothing.
fn without_times(object: &Value) -> Value {
    let mut object = object.clone();
    visit(
        &mut object,
        &["metadata", "managedFields", "*"],
        &mut |entry| {
            object::take(entry, &["time"]);
        },
    );
    object
}
