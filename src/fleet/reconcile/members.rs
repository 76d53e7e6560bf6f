//! What the commands need to know of a scope's members: their names, and what they serve.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::api::{ApiError, Query};
use crate::fleet::{Scope, ScopeMember};
use crate::member::served::{Resource, is_built_in_group};

pub(super) fn member_named(scope: &Scope, name: &str) -> Result<usize, ApiError> {
    scope
        .member_names()
        .position(|member| member == name)
        .ok_or_else(|| {
            let members: Vec<_> = scope.member_names().collect();
            ApiError::bad_request(format!(
                "{name:?} is not a member here; the members are {}",
                members.join(", ")
            ))
        })
}

/// The members that a parameter of the query lists.
pub(super) fn all_named(scope: &Scope, query: &Query, key: &str) -> Result<Vec<usize>, ApiError> {
    let names = query
        .get(key)
        .into_iter()
        .flat_map(|names| names.split(','));
    let mut members = names
        .map(|name| member_named(scope, name.trim()))
        .collect::<Result<Vec<_>, _>>()?;
    members.sort_unstable();
    members.dedup();
    Ok(members)
}

/// Fails unless the member is up and may be written.
pub(super) fn check_takes_writes(scope: &Scope, member: usize) -> Result<(), ApiError> {
    check_writable(scope)?;
    let member = &scope.members[member];
    if member.read_only {
        return Err(ApiError::forbidden(format!(
            "member {:?} is `readOnly` in the config file",
            member.name()
        )));
    }
    member.translator.member().check_up()
}

/// The end of an error message that proposes the nearest of `choices`, if one is near.
pub(super) fn suggestion<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> String {
    let nearest = crate::rules::nearest(word, choices);
    nearest.map_or_else(String::new, |choice| format!("; did you mean {choice:?}?"))
}

pub(crate) fn check_writable(scope: &Scope) -> Result<(), ApiError> {
    scope
        .policy
        .read_only
        .as_ref()
        .map_or(Ok(()), |why| Err(ApiError::forbidden(why)))
}

/// Every resource that stores objects, in the best version that any of `members` serves. A custom
/// one comes in all its versions, since a version may hold objects of its own.
pub(super) fn resources(members: &[ScopeMember]) -> Vec<Arc<Resource>> {
    let mut resources = Vec::new();
    for member in members {
        let offer = member.offer();
        let offered = offer.resources().filter(|it| {
            // Every kind of `extensions` is served by another group too.
            it.resource.group != "extensions"
                && (it.is_native() || !is_built_in_group(&it.resource.group))
        });
        resources.extend(offered.map(|it| it.resource.clone()));
    }
    resources.retain(|it| it.allows("list") && it.allows("create"));
    resources.sort_by_cached_key(|it| {
        let priority = crate::api::object::version_priority(&it.version);
        (it.group.clone(), it.plural.clone(), Reverse(priority))
    });
    resources.dedup_by(|later, best| {
        (&later.group, &later.plural) == (&best.group, &best.plural)
            && (later.version == best.version || is_built_in_group(&best.group))
    });
    resources
}
