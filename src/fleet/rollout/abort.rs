//! Drops what waits in a rollout, and puts the members that it has reached back, as the caller.
//!
//! The entries are marked first, so that the rollout never goes on. Each object is then put back and
//! cleared under its lock, last written first. An abort that is cut short is simply run again.

mod plan;

use std::collections::BTreeSet;
use std::sync::Arc;

use http::Method;

use super::report::{Abort, AbortAction};
use super::rights;
use crate::api::selector::is_label_value;
use crate::api::{ApiError, Query, Request, Target};
use crate::fleet::reconcile::report::ObjectName;
use crate::fleet::scope::Scope;
use crate::fleet::write;
use crate::fleet::write::staging::undo::{self, Undo};
use crate::fleet::write::staging::waiting::WaitingWrite;
use crate::journal::{DeliveryState, Entry, ObjectLock, Role, Rollout};
pub(super) use plan::plan;

pub(super) async fn run(
    scope: &Arc<Scope>,
    origin: &Request,
    rollout: &Rollout,
    shown: &Abort,
    delete_data: bool,
) -> Result<Abort, ApiError> {
    rights::check_revision(rollout, &shown.revision)?;
    plan(scope, origin, rollout, delete_data).await?;
    mark(scope, rollout).await?;
    // The rollout may have reached a member, or ended, before it was marked.
    let marked = Rollout::find(&scope.journal.survey().await?, &rollout.key());
    let Some(marked) = marked.filter(Rollout::is_aborted) else {
        return Err(ApiError::conflict(format!(
            "{rollout} has ended meanwhile, and nothing was put back"
        )));
    };
    let user = origin.caller.user.as_ref().map(|it| &it.name);
    tracing::info!(target: "kubemeld::audit", user, revision = shown.revision, "aborting {rollout}");
    put_back(scope, origin, &marked, delete_data).await.map_err(|error| {
        let message = format!("{error}; {rollout} is stopped but not yet put back, so run `kubemeld rollout abort` again");
        error.without_member().with_message(message)
    })
}

async fn mark(scope: &Scope, rollout: &Rollout) -> Result<(), ApiError> {
    let is_unmarked = |entry: &&Arc<Entry>| entry.staging.iter().any(|it| !it.is_aborted);
    for entry in rollout.entries.iter().filter(is_unmarked) {
        let mark = |entry: &mut Entry| entry.staging.iter_mut().for_each(|it| it.is_aborted = true);
        scope.journal.edit(entry, mark).await?;
    }
    Ok(())
}

async fn put_back(
    scope: &Arc<Scope>,
    origin: &Request,
    rollout: &Rollout,
    delete_data: bool,
) -> Result<Abort, ApiError> {
    // A write that joined while the others were being marked must not go on alone.
    mark(scope, rollout).await?;
    let mut done = plan(scope, origin, rollout, delete_data).await?;
    for entries in rollout.objects().iter().rev() {
        let lock = scope.journal.lock_to_settle(&entries[0]).await?;
        let undone = object(scope, origin, &lock, &entries[0], &done).await;
        undone?;
    }
    let of_helm = rollout.stagings().filter(|it| it.role != Role::Follower);
    for release in of_helm
        .filter_map(|it| it.release.as_deref())
        .collect::<BTreeSet<&str>>()
    {
        if let Err(error) = delete_pending_records(scope, origin, &rollout.namespace, release).await
        {
            done.warnings.push(format!(
                "Helm may still take its release {release:?} for busy: {error}"
            ));
        }
    }
    Ok(done)
}

async fn object(
    scope: &Scope,
    origin: &Request,
    lock: &ObjectLock<'_>,
    first: &Entry,
    plan: &Abort,
) -> Result<(), ApiError> {
    let writes = WaitingWrite::load_all(scope, &lock.rollout_entries(first)).await?;
    let key = ObjectName::of(&first.target).key();
    for member in scope.everyone().rev() {
        let mut left = plan
            .steps
            .iter()
            .filter(|it| it.action == AbortAction::Leave);
        let stays = left.any(|it| it.member == scope.member_name(member) && it.object.key() == key);
        Box::pin(
            Undo {
                scope,
                origin,
                writes: &writes,
                member,
            }
            .run(lock, !stays),
        )
        .await?;
    }
    // A crash then leaves the oldest entries, which lead back to the same state.
    for write in writes.iter().rev() {
        let mut entry = Entry::clone(&write.entry);
        entry.staging = None;
        entry
            .deliveries
            .retain(|member, _| undo::is_owed(write, member));
        entry
            .deliveries
            .values_mut()
            .for_each(|state| *state = DeliveryState::Waiting);
        lock.revise(&entry).await?;
    }
    Ok(())
}

/// Helm records a revision as pending before its first write, and refuses the release while that stays.
async fn delete_pending_records(
    scope: &Arc<Scope>,
    origin: &Request,
    namespace: &str,
    release: &str,
) -> Result<(), ApiError> {
    if namespace.is_empty() || !is_label_value(release) {
        return Ok(());
    }
    let selector = format!(
        "owner=helm,name={release},status in (pending-install,pending-upgrade,pending-rollback)"
    );
    let records = origin.derive(
        Method::DELETE,
        Target::new("", "v1", "secrets").in_namespace(Some(namespace)),
    );
    let request = records.with_query(Query::default().with("labelSelector", selector));
    Box::pin(write::call(scope, request)).await.map(drop)
}
