//! Asks the members what the person who looks at a rollout, or acts on it, may do.

use futures::{StreamExt, TryStreamExt, stream};
use indexmap::IndexMap;

use crate::api::{ApiError, Caller, Request, Target};
use crate::fleet::binding::MemberId;
use crate::fleet::scope::Scope;
use crate::fleet::write::access;
use crate::fleet::write::staging::waiting::WaitingWrite;
use crate::journal::{Entry, Rollout};

pub(super) const MAX_PARALLEL_REVIEWS: usize = 8;

/// The requests that the caller must be allowed, each once.
#[derive(Default)]
pub(super) struct Rights(IndexMap<(MemberId, String, String), Target>);

impl Rights {
    pub(super) fn add(&mut self, member: MemberId, verb: &str, target: &Target) {
        let object = format!(
            "{} {:?} {:?}",
            target.group_resource(),
            target.namespace,
            target.name
        );
        self.0
            .entry((member, verb.to_owned(), object))
            .or_insert_with(|| target.clone());
    }

    /// Adds the right to make on `member` those of `writes` that wait for the member `name`.
    pub(super) fn add_waiting(&mut self, member: MemberId, name: &str, writes: &[WaitingWrite]) {
        for write in writes
            .iter()
            .filter(|it| !it.is_follower() && it.entry.is_staged_for(name))
        {
            self.add(member, &write.entry.verb, &write.entry.target);
            if write.adds_to(name) {
                self.add(member, "create", &write.entry.target);
            }
        }
    }

    pub(super) async fn check(&self, scope: &Scope, origin: &Request) -> Result<(), ApiError> {
        let rights = self.0.iter();
        let checks: Vec<_> = rights
            .map(|((member, verb, _), target)| {
                access::check(&scope.members[*member], origin, verb, target)
            })
            .collect();
        stream::iter(checks)
            .buffered(MAX_PARALLEL_REVIEWS)
            .try_collect()
            .await
    }
}

/// The member that says what the caller may do on `name`. Another stands in for one that is down or gone.
pub(super) fn reviewer(scope: &Scope, name: &str) -> Result<MemberId, ApiError> {
    let mut candidates = scope
        .member_named(name)
        .into_iter()
        .chain(scope.everyone().rev());
    let up = candidates.find(|it| scope.members[*it].is_up());
    up.ok_or_else(|| {
        ApiError::unavailable("no member is up to say what you may do; see `kubemeld status`")
    })
}

pub(super) fn is_own(origin: &Request, entry: &Entry) -> bool {
    let user = origin.caller.user.as_ref();
    *origin.caller == Caller::default()
        || user.is_some_and(|it| entry.user.as_ref() == Some(&it.name))
}

pub(super) async fn may_read(
    scope: &Scope,
    origin: &Request,
    target: &Target,
) -> Result<bool, ApiError> {
    let member = &scope.members[reviewer(scope, scope.member_name(0))?];
    match access::check(member, origin, "get", target).await {
        Err(error) if error.code() == http::StatusCode::FORBIDDEN => Ok(false),
        checked => checked.map(|()| true),
    }
}

/// Fails if the rollout is no longer the one that a plan was made for.
pub(super) fn check_revision(rollout: &Rollout, shown: &str) -> Result<(), ApiError> {
    match rollout.revision() == shown {
        true => Ok(()),
        false => Err(ApiError::conflict(format!(
            "{rollout} has changed since the plan was made; run the command again"
        ))),
    }
}
