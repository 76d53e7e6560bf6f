//! Moves the shares of a split object, which are not staged although the rest of their write is.

use crate::api::object;
use crate::fleet::binding::overrides::displaced::ACCEPTED;
use crate::fleet::binding::split::SPLIT;
use crate::fleet::binding::variant::Variant;
use crate::fleet::change::Change;
use crate::fleet::write::execute::{self, Ending};
use crate::fleet::write::member_write::{MemberWrite, State};
use crate::fleet::write::member_writer::MemberWriter;
use crate::fleet::write::operation::{Action, Operation};
use crate::fleet::write::plan::Plan;
use crate::fleet::write::request::WriteRequest;
use crate::journal::ObjectLock;

/// Gives the later stages their shares of a split object at once, since the shares must add up to
/// the total. A share that cannot be written now comes with the rest of the write.
pub(super) async fn move_now(request: &WriteRequest, plan: &mut Plan, lock: &ObjectLock<'_>) {
    let first = plan.writes.iter().find(|it| it.state == State::Written);
    let Some(written) = first
        .and_then(|it| it.reply.as_ref())
        .filter(|_| plan.staging.is_some())
    else {
        return;
    };
    let split = object::annotation(&written.body, SPLIT).map(str::to_owned);
    for write in plan
        .writes
        .iter_mut()
        .filter(|it| it.state == State::Staged)
    {
        let variant = write.variant.as_ref().filter(|it| !it.shares.is_empty());
        let Some((variant, copy)) = variant.zip(write.copy.as_ref()) else {
            continue;
        };
        let mut weighed = copy.clone();
        match &split {
            Some(split) => object::set_annotation(&mut weighed, SPLIT, split),
            None => drop(object::take_annotation(&mut weighed, SPLIT)),
        }
        let Operation { target, kind, .. } = &plan.operation;
        let change = Change::of(copy, &weighed);
        let action = match plan.operation.action {
            Action::Replace(_) => Action::Replace(change),
            _ => Action::Patch(change),
        };
        let operation = Operation {
            // Whoever applies the replicas must not find them owned by this write.
            managed_fields: copy["metadata"]["managedFields"]
                .as_array()
                .cloned()
                .unwrap_or_default(),
            ..Operation::new(target.clone(), kind, action)
        };
        let mut shares = MemberWrite::new(write.member, write.copy.clone(), Vec::new());
        shares.variant = Some(Variant {
            shares: variant.shares.clone(),
            pending: variant.pending,
            accepted: object::annotation(copy, ACCEPTED).map(str::to_owned),
            versions: variant.versions.clone(),
            ..Variant::default()
        });
        if operation.leaves_unchanged(&shares) {
            continue;
        }
        let writer = MemberWriter {
            scope: &request.scope,
            origin: &request.origin,
            operation: &operation,
            lock: Some(lock),
        };
        match execute::run(writer, std::slice::from_mut(&mut shares), false).await {
            Ok(Ending::Done) if shares.state == State::Written => {
                write.copy = shares.reply.map(|it| it.body)
            }
            _ => plan.warnings.push(format!(
                "member {:?} gets its share of the replicas only when the rollout reaches it",
                request.scope.member_name(write.member)
            )),
        }
    }
}
