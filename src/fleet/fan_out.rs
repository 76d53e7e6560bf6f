//! Asks several members at once, and decides what it means that some of them took no part.
//!
//! Programs do not read Warnings: to them a 404 or a shorter list means deleted. So an answer is
//! built without a member only where the member lacks the resource, where it does not allow the
//! caller, or where the scope or the kind of request says that a partial answer will do.

use futures::future::join_all;
use http::StatusCode;

use super::binding::MemberId;
use super::scope::{OnMemberDown, Scope};
use crate::api::{ApiError, Target};
use crate::translate::is_unconvertible;

/// Asks each of `members` at the same time, and sorts their answers from their errors. It fails
/// on an error that is about the request and not the member.
pub(super) async fn fan_out<T, F: Future<Output = Result<T, ApiError>>>(
    scope: &Scope,
    members: impl IntoIterator<Item = MemberId>,
    ask: impl Fn(MemberId) -> F,
) -> Result<(Vec<(MemberId, T)>, MemberErrors), ApiError> {
    let members: Vec<MemberId> = members.into_iter().collect();
    let results = join_all(members.iter().map(|member| ask(*member))).await;
    let common = common_refusal(results.iter().map(|result| result.as_ref().err()));
    if let Some(refusal) = common.filter(|refusal| Absence::of(refusal).is_none()) {
        return Err(refusal);
    }
    let (mut answers, mut errors) = (Vec::new(), MemberErrors::default());
    for (member, result) in members.into_iter().zip(results) {
        match result {
            Ok(answer) => answers.push((member, answer)),
            Err(error) => errors.note(scope, member, error)?,
        }
    }
    Ok((answers, errors))
}

/// The refusal that each of several members gave in the same words. It names no member, so the
/// client gets a real server's exact text. `None` among `errors` is a member that did not refuse.
pub(super) fn common_refusal<'a>(
    errors: impl IntoIterator<Item = Option<&'a ApiError>>,
) -> Option<ApiError> {
    let errors: Vec<&ApiError> = errors.into_iter().collect::<Option<_>>()?;
    let [first, _, ..] = errors[..] else {
        return None;
    };
    let is_same =
        |other: &&ApiError| (other.code(), other.message()) == (first.code(), first.message());
    let is_refusal = Absence::of(first) != Some(Absence::Down);
    (is_refusal && errors.iter().all(is_same)).then(|| first.clone().without_member())
}

/// The members that gave no answer. Each list holds members in their order, with their errors.
#[derive(Clone, Debug, Default)]
pub(crate) struct MemberErrors {
    pub(crate) unserved: Vec<(MemberId, ApiError)>,
    pub(crate) forbidden: Vec<(MemberId, ApiError)>,
    pub(crate) down: Vec<(MemberId, ApiError)>,
    /// The members' own Warnings.
    pub(crate) warnings: Vec<String>,
}

/// Why a member takes no part in an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Absence {
    Unserved,
    Forbidden,
    Down,
}

impl Absence {
    /// `None` for an error that is about the request and not the member, such as a bad selector.
    pub(super) fn of(error: &ApiError) -> Option<Self> {
        match error.code() {
            // A dead aggregated API or etcd is an outage, though the API server answers.
            code if error.fault().is_some() || code.is_server_error() => Some(Self::Down),
            StatusCode::FORBIDDEN => Some(Self::Forbidden),
            StatusCode::NOT_FOUND => Some(Self::Unserved),
            _ => None,
        }
    }
}

impl MemberErrors {
    /// Notes a member's failure, or returns it if it fails the whole request.
    pub(super) fn note(
        &mut self,
        scope: &Scope,
        member: MemberId,
        error: ApiError,
    ) -> Result<(), ApiError> {
        let error = error.on_member(scope.member_name(member));
        let list = match Absence::of(&error) {
            Some(Absence::Unserved) => &mut self.unserved,
            Some(Absence::Forbidden) => &mut self.forbidden,
            Some(Absence::Down) => &mut self.down,
            None => return Err(error),
        };
        list.push((member, error));
        Ok(())
    }

    /// Why it is not known what a member holds: it is down, or it does not allow the caller.
    pub(super) fn unread(&self, member: MemberId) -> Option<&ApiError> {
        let mut unread = self.down.iter().chain(&self.forbidden);
        unread.find(|(at, _)| *at == member).map(|(_, error)| error)
    }

    /// Decides whether a read of `asked` members may be answered from those that took part.
    pub(super) fn allow(
        &self,
        scope: &Scope,
        asked: usize,
        mode: OnMemberDown,
    ) -> Result<(), ApiError> {
        let nobody = self.unserved.len() + self.forbidden.len() + self.down.len() >= asked;
        if let Some((member, error)) = self.down.first()
            && (nobody || mode == OnMemberDown::Fail)
        {
            return Err(outage(scope, *member, error));
        }
        match self.forbidden.first().or(self.unserved.first()) {
            Some((_, error)) if nobody => {
                let all = self.forbidden.iter().chain(&self.unserved);
                let common = common_refusal(all.map(|(_, error)| Some(error)));
                Err(common.unwrap_or_else(|| error.clone()))
            }
            _ => Ok(()),
        }
    }

    /// An object that cannot be converted is no outage: reading on without its member would hide
    /// that object, and all its neighbours. A write may still be able to delete it.
    pub(super) fn refuse_unconvertible(&self) -> Result<(), ApiError> {
        match self.down.iter().find(|(_, error)| is_unconvertible(error)) {
            Some((_, error)) => Err(error.clone()),
            None => Ok(()),
        }
    }

    /// For a read that goes on from an earlier one, and so needs the same members.
    pub(super) fn require_all(&self, scope: &Scope, asked: usize) -> Result<(), ApiError> {
        if asked == 0 {
            return Err(ApiError::expired("that resourceVersion is of no member"));
        }
        self.allow(scope, asked, OnMemberDown::Fail)?;
        match self.forbidden.first().or(self.unserved.first()) {
            Some((_, error)) => Err(ApiError::expired(error)),
            None => Ok(()),
        }
    }

    /// The Warnings of an answer that was built without some members.
    pub(super) fn explain(&self, scope: &Scope) -> Vec<String> {
        let left_out = self.down.iter().chain(&self.forbidden);
        let left_out = left_out.map(|gap| leaves_out(scope, gap));
        self.warnings.iter().cloned().chain(left_out).collect()
    }

    /// The same for a read of `target`. A member that lacks the resource has nothing to show, but
    /// one that has it in a version which cannot be converted may.
    pub(super) fn explain_read(&self, scope: &Scope, target: &Target) -> Vec<String> {
        let hides_objects = |(member, _): &&(MemberId, ApiError)| {
            let offer = scope.members[*member].offer();
            let mut resources = offer.resources().map(|offered| &offered.resource);
            resources.any(|it| it.plural == target.resource && it.group == target.group)
        };
        let mut warnings = self.explain(scope);
        warnings.extend(
            self.unserved
                .iter()
                .filter(hides_objects)
                .map(|gap| leaves_out(scope, gap)),
        );
        warnings
    }
}

fn leaves_out(scope: &Scope, (member, error): &(MemberId, ApiError)) -> String {
    let name = scope.member_name(*member);
    format!(
        "this answer leaves out member {name:?}: {}",
        error.message()
    )
}

/// The 503 for a request that cannot do without a member.
pub(super) fn outage(scope: &Scope, member: MemberId, error: &ApiError) -> ApiError {
    ApiError::unavailable(error.message()).on_member(scope.member_name(member))
}
