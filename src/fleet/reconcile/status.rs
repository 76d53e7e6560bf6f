//! The members' health and the journal's entries.
//!
//! An entry names an object, so callers see and drop only their own entries. The person who runs the
//! proxy sees them all, and so does an administrator of every member that answers.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use http::Method;
use serde_json::json;

use super::members;
use super::report::{MemberStatus, ObjectName, Pending, Status};
use crate::api::media::Format;
use crate::api::{ApiError, Caller, Query, Reply, Request, Target};
use crate::fleet::{Scope, ScopeMember};
use crate::journal::{DeliveryState, Entry, ObjectLock};

/// A write that is still being sent is reported only once it has taken this long.
const MAX_SENDING_TIME: Duration = Duration::from_secs(5);

pub(super) async fn of(scope: &Scope, origin: &Request) -> Result<Status, ApiError> {
    let mut entries = scope.journal.entries().await?;
    entries.retain(|entry| {
        entry.age() > MAX_SENDING_TIME
            || entry
                .deliveries
                .values()
                .any(|state| *state != DeliveryState::Sending)
    });
    let visibility = Visibility::of(scope, origin, &entries).await;
    let mut pending: Vec<_> = entries
        .iter()
        .filter(|entry| visibility.covers(entry))
        // A member that waits for a rollout is not behind.
        .flat_map(|entry| {
            pending_writes(entry).filter(|it| {
                !entry.is_staged_for(&it.member) || scope.member_named(&it.member).is_none()
            })
        })
        .collect();
    // At `/`, writes for former members are shown too, so that someone retires them.
    pending.retain(|it| is_root(scope) || scope.member_names().any(|name| name == it.member));
    Ok(Status {
        members: scope.members.iter().map(member_status).collect(),
        pending,
    })
}

fn member_status(scoped: &ScopeMember) -> MemberStatus {
    let member = scoped.translator.member();
    let problem = member.health().problem();
    let latency = member.latency().filter(|_| problem.is_none());
    MemberStatus {
        name: scoped.name().to_owned(),
        release: scoped
            .offer()
            .snapshot()
            .map(|it| it.version.git_version.clone()),
        latency_ms: latency.and_then(|latency| latency.as_millis().try_into().ok()),
        problem,
        read_only: scoped.read_only,
    }
}

/// The held writes that the caller may settle, and all writes that will still be made.
pub(super) async fn pending(scope: &Scope, origin: &Request) -> Result<Vec<Pending>, ApiError> {
    let entries = scope.journal.entries().await?;
    let visibility = Visibility::of(scope, origin, &entries).await;
    let mut pending = Vec::new();
    for entry in entries {
        pending.extend(
            pending_writes(&entry).filter(|it| it.held.is_none() || visibility.covers(&entry)),
        );
    }
    pending.retain(|it| scope.member_names().any(|name| name == it.member));
    Ok(pending)
}

/// Forgets the held writes of the locked object for a member.
pub(super) async fn dismiss_held(
    scope: &Scope,
    lock: &ObjectLock<'_>,
    origin: &Request,
    object: &ObjectName,
    member: &str,
) -> Result<(), ApiError> {
    let visibility = Visibility::of(scope, origin, lock.entries()).await;
    for entry in lock.own_entries().filter(|entry| visibility.covers(entry)) {
        if pending_writes(entry)
            .any(|it| it.member == member && it.held.is_some() && it.object.key() == object.key())
        {
            lock.settle(entry, member, None).await?;
        }
    }
    Ok(())
}

/// Drops the writes that wait for the query's `member`, and returns them. `dryRun` drops nothing.
pub(super) async fn retire(
    scope: &Scope,
    origin: &Request,
    query: &Query,
) -> Result<Vec<Pending>, ApiError> {
    let member = query.get("member").unwrap_or_default();
    if !is_root(scope) {
        return Err(ApiError::bad_request(
            "a member is retired from all fleets at once: use the context fleet",
        ));
    }
    // A present member would then lack acknowledged writes, and nothing would say so.
    if scope.member_names().any(|name| name == member) {
        return Err(ApiError::conflict(format!(
            "{member:?} is still a member; first remove it from the config file, or start without its --context"
        )));
    }
    let entries = scope.journal.entries().await?;
    let visibility = Visibility::of(scope, origin, &entries).await;
    let visible = entries.iter().filter(|entry| visibility.covers(entry));
    let awaited: Vec<Pending> = visible.flat_map(pending_writes).collect();
    if awaited.iter().all(|it| it.member != member) {
        let hint = members::suggestion(member, awaited.iter().map(|it| it.member.as_str()));
        return Err(ApiError::bad_request(format!(
            "no write waits for a member {member:?}, so there is nothing to retire{hint}"
        )));
    }
    let mut dropped = Vec::new();
    for entry in entries {
        if visibility.covers(&entry) && entry.deliveries.contains_key(member) {
            if !query.flag("dryRun") {
                scope.journal.dismiss(&entry, member).await?;
            }
            dropped.extend(pending_writes(&entry).filter(|it| it.member == member));
        }
    }
    Ok(dropped)
}

fn is_root(scope: &Scope) -> bool {
    scope.name == "/"
}

/// Which of the journal's entries a caller may see and settle.
enum Visibility<'a> {
    All,
    Own(&'a Caller),
}

impl<'a> Visibility<'a> {
    /// The members are asked only if some entry is another caller's.
    async fn of(scope: &Scope, origin: &'a Request, entries: &[Arc<Entry>]) -> Self {
        let own = Self::Own(&origin.caller);
        if *origin.caller == Caller::default() {
            return Self::All;
        }
        if entries.iter().all(|entry| own.covers(entry)) {
            return own;
        }
        let answers = join_all(
            scope
                .members
                .iter()
                .map(|member| is_administrator(member, origin)),
        )
        .await;
        let answers: Vec<bool> = answers
            .into_iter()
            .filter_map(|answer| match answer {
                Err(error) if error.fault().is_some() => None,
                answer => Some(answer.unwrap_or(false)),
            })
            .collect();
        if answers.contains(&true) && !answers.contains(&false) {
            Self::All
        } else {
            own
        }
    }

    fn covers(&self, entry: &Entry) -> bool {
        match self {
            Self::All => true,
            Self::Own(caller) => caller
                .user
                .as_ref()
                .is_some_and(|user| entry.user.as_ref() == Some(&user.name)),
        }
    }
}

async fn is_administrator(member: &ScopeMember, origin: &Request) -> Result<bool, ApiError> {
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": {"verb": "*", "group": "*", "resource": "*"}},
    });
    let target = Target::new("authorization.k8s.io", "v1", "selfsubjectaccessreviews");
    let request = origin
        .derive(Method::POST, target)
        .with_body(Format::Json, &review);
    Ok(Reply::read(member.call(request).await?).await?.body["status"]["allowed"] == true)
}

/// Why a write is held. A member's refusal may quote the object, so a Secret's ends where that begins.
pub(crate) fn reason(entry: &Entry, why: &str) -> String {
    let is_secret = entry.target.group.is_empty() && entry.target.resource == "secrets";
    let quotes = ["{", "map["].into_iter().filter_map(|it| why.find(it));
    match quotes.min().filter(|_| is_secret) {
        Some(start) => format!("{}(hidden)", &why[..start]),
        None => why.to_owned(),
    }
}

fn pending_writes(entry: &Arc<Entry>) -> impl Iterator<Item = Pending> {
    entry.deliveries.iter().map(|(member, state)| Pending {
        member: member.clone(),
        verb: entry.verb.clone(),
        object: ObjectName::of(&entry.target),
        user: entry.user.clone(),
        age_seconds: entry.age().as_secs(),
        held: match state {
            DeliveryState::Held(why) => Some(reason(entry, why)),
            DeliveryState::Sending
            | DeliveryState::Waiting
            | DeliveryState::Deferred
            | DeliveryState::Staged => None,
        },
    })
}
