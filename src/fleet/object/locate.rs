//! Finds what the name in a request addresses.
//!
//! `name@member` is one copy of anything, unless an object is literally named so. A bare name is
//! the fleet object if there is one; else the local object, if just one member has it. A bare
//! Lease is the arbiter's whether or not it exists, so that an election is decided in one place.

use http::{Method, StatusCode};
use serde_json::Value;

use super::copies::{Copies, object_target};
use super::local::{is_lease, is_local, qualify};
use super::references::{split_derived, subject_field};
use crate::api::{ApiError, Request, Target};
use crate::fleet::scope::{OnMemberDown, Scope};

#[derive(Debug)]
pub(crate) enum Located {
    /// The request goes to one member, which may not have the object.
    One {
        member: usize,
        /// The name on that member.
        name: String,
        /// The copy, if it had to be read in order to find it.
        object: Option<Value>,
    },
    /// The copies of a fleet object, if any. Members that are down are the caller's to judge.
    Fleet(Copies),
}

/// Locates the object of any request that names one.
pub(crate) async fn locate(scope: &Scope, request: &Request) -> Result<Located, ApiError> {
    let asked = request.target.name.as_deref().unwrap_or_default();
    let get = request.derive(Method::GET, object_target(&request.target, asked));
    Ok(locate_by(scope, &get, scope.policy.on_member_down).await?.0)
}

/// Locates an object by sending `get`, whose reply must hold the object's metadata. Also gives
/// the Warnings about members that the search left out.
pub(crate) async fn locate_by(
    scope: &Scope,
    get: &Request,
    mode: OnMemberDown,
) -> Result<(Located, Vec<String>), ApiError> {
    let target = &get.target;
    let asked = target.name.as_deref().unwrap_or_default();
    let kind = &scope.resource(target)?.kind;
    let addressed = address(scope, &target.group, kind, asked);
    if let Some((name, member)) = addressed.clone()
        && !may_be_literal(target)
    {
        return Ok((unread(member, name), Vec::new()));
    }
    let copies = Copies::gather(scope, scope.everyone(), get).await?;
    match addressed {
        Some((name, member)) if copies.found.is_empty() => Ok((unread(member, name), Vec::new())),
        _ => {
            let warnings = copies.errors.explain_read(scope, target);
            Ok((choose(scope, target, kind, copies, mode)?, warnings))
        }
    }
}

fn unread(member: usize, name: String) -> Located {
    let object = None;
    Located::One {
        member,
        name,
        object,
    }
}

/// The name and member that a name stands for by its form alone.
pub(crate) fn address(
    scope: &Scope,
    group: &str,
    kind: &str,
    asked: &str,
) -> Option<(String, usize)> {
    if let Some((name, member)) = scope.split(asked) {
        Some((name.to_owned(), member))
    } else if subject_field(group, kind).is_some() {
        split_derived(scope, asked, '.')
    } else if (group, kind) == ("", "Pod") {
        // `kubectl debug node/n@east` calls its pod `node-debugger-n@east-x7k2p`.
        split_derived(scope, asked, '-')
    } else {
        is_lease(group, kind).then(|| (asked.to_owned(), scope.policy.arbiter))
    }
}

/// Whether the resource may allow `@` in a name, as RBAC does. Where names are DNS names, a
/// request for `name@member` troubles no other member.
pub(crate) fn may_be_literal(target: &Target) -> bool {
    match target.group.as_str() {
        "" => target.resource == "events",
        "apps" | "batch" | "coordination.k8s.io" | "discovery.k8s.io" | "metrics.k8s.io" => false,
        _ => true,
    }
}

/// Picks, among all copies of a name, those that the bare name addresses.
fn choose(
    scope: &Scope,
    target: &Target,
    kind: &str,
    mut copies: Copies,
    mode: OnMemberDown,
) -> Result<Located, ApiError> {
    let (mut local, shared): (Vec<_>, Vec<_>) = std::mem::take(&mut copies.found)
        .into_iter()
        .partition(|copy| {
            is_local(
                &target.group,
                kind,
                copy.member == scope.policy.arbiter,
                &copy.object,
            )
        });
    let name = target.name.clone().unwrap_or_default();
    if shared.is_empty() && local.len() > 1 {
        let members = local.iter().map(|copy| scope.member_name(copy.member));
        let choices: Vec<String> = members.map(|member| qualify(&name, member)).collect();
        return Err(ambiguous(target, &choices));
    }
    match local.pop() {
        Some(copy) if shared.is_empty() => {
            // A member that is down may hold another of that name.
            copies.errors.allow(scope, scope.members.len(), mode)?;
            let (member, object) = (copy.member, Some(copy.object));
            Ok(Located::One {
                member,
                name,
                object,
            })
        }
        _ => {
            copies.found = shared;
            Ok(Located::Fleet(copies))
        }
    }
}

fn ambiguous(target: &Target, choices: &[String]) -> ApiError {
    let message = format!(
        "{} {:?} exists on several members; name one of: {}",
        target.group_resource(),
        target.name.as_deref().unwrap_or_default(),
        choices.join(", "),
    );
    ApiError::new(StatusCode::CONFLICT, "Conflict", message).about(target)
}
