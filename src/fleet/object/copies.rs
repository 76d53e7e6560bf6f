//! Reads every member's copy of one object, in parallel and as the caller.

use http::Method;
use serde_json::Value;

use crate::api::{ApiError, Request, Target};
use crate::fleet::binding::MemberId;
use crate::fleet::fan_out::{MemberErrors, fan_out};
use crate::fleet::scope::Scope;

/// An object as one member holds it, in the client's version.
#[derive(Clone, Debug)]
pub(crate) struct ObjectCopy {
    pub(crate) member: MemberId,
    pub(crate) object: Value,
}

/// A member that is in neither field serves the resource and has no such object.
#[derive(Clone, Debug, Default)]
pub(crate) struct Copies {
    /// In member order, so the first is the home copy.
    pub(crate) found: Vec<ObjectCopy>,
    pub(crate) errors: MemberErrors,
    /// A 404 that says more than that there is no such object.
    pub(crate) absence: Option<ApiError>,
}

impl Copies {
    /// The copies of `name` in the request's resource and namespace. No policy is applied to the
    /// members that are down.
    pub(crate) async fn fetch(
        scope: &Scope,
        request: &Request,
        name: &str,
    ) -> Result<Self, ApiError> {
        let get = request.derive(Method::GET, object_target(&request.target, name));
        Self::gather(scope, scope.everyone(), &get).await
    }

    /// Sends one `GET` to each of `members`. A copy that a rollout has yet to delete counts as gone.
    pub(crate) async fn gather(
        scope: &Scope,
        members: impl IntoIterator<Item = MemberId>,
        get: &Request,
    ) -> Result<Self, ApiError> {
        // The rollout may delete a copy just after it was read, or begin just before.
        let mut deleted = scope.awaiting_deletion(&get.target);
        let mut copies = Self::gather_stored(scope, members, get).await?;
        deleted.extend(scope.awaiting_deletion(&get.target));
        copies.found.retain(|copy| !deleted.contains(&copy.member));
        Ok(copies)
    }

    /// Sends one `GET` to each of `members`, and takes every copy that they hold.
    pub(crate) async fn gather_stored(
        scope: &Scope,
        members: impl IntoIterator<Item = MemberId>,
        get: &Request,
    ) -> Result<Self, ApiError> {
        let read = |member: MemberId| async move {
            match scope.members[member].read(get.clone()).await {
                Err(error) if error.is_not_found() && !scope.members[member].lacks(&get.target) => {
                    Ok(Err(error))
                }
                reply => reply.map(Ok),
            }
        };
        let (answers, errors) = fan_out(scope, members, read).await?;
        let mut copies = Self {
            errors,
            ..Self::default()
        };
        for (member, answer) in answers {
            match answer {
                Ok(reply) => {
                    copies.errors.warnings.extend(reply.warnings);
                    let object = reply.body;
                    copies.found.push(ObjectCopy { member, object });
                }
                Err(absent) => {
                    copies.absence = copies
                        .absence
                        .or(explains_absence(&absent).then_some(absent));
                }
            }
        }
        Ok(copies)
    }

    pub(crate) fn on(&self, member: MemberId) -> Option<&Value> {
        let copy = self.found.iter().find(|copy| copy.member == member)?;
        Some(&copy.object)
    }

    /// The members that hold a copy.
    pub(crate) fn holders(&self) -> impl Iterator<Item = MemberId> + Clone {
        self.found.iter().map(|copy| copy.member)
    }

    /// The answer when there is no copy.
    pub(crate) fn not_found(&self, target: &Target) -> ApiError {
        self.absence
            .clone()
            .unwrap_or_else(|| ApiError::no_such_object(target))
    }
}

/// Whether a 404 has a cause, such as that the name is held in another version.
pub(crate) fn explains_absence(error: &ApiError) -> bool {
    error.details().contains_key("causes")
}

/// The object `name` of a target's resource and namespace, without a subresource.
pub(crate) fn object_target(target: &Target, name: &str) -> Target {
    Target::new(&target.group, &target.version, &target.resource)
        .in_namespace(target.namespace.as_deref())
        .named(name)
}
