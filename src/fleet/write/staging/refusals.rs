//! Tells which of a later stage's refusals a waiting write explains. Those are tried again at the gate.

use http::StatusCode;

use crate::api::ApiError;
use crate::fleet::write::errors::is_race;
use crate::fleet::write::member_write::MemberWrite;
use crate::fleet::write::request::WriteRequest;
use crate::journal::Entry;

/// Whether a member's refusal of the dry run may be gone once the member has what waits for it.
pub(crate) fn is_explained(
    request: &WriteRequest,
    write: &MemberWrite,
    refusal: &ApiError,
) -> bool {
    let scope = &request.scope;
    if write.copy.is_some() && is_race(refusal) {
        return false;
    }
    let is_forbidden = refusal.code() == StatusCode::FORBIDDEN;
    let lacks_right = is_forbidden && refusal.message().contains(" cannot ");
    if request.waits_on(write.member) {
        // The write's values may be folded into an earlier caller's write, so its own caller needs the right now.
        if lacks_right {
            return false;
        }
        // Neither a create nor an apply can be tried on what the waiting writes make of the copy.
        if write.after_waiting.is_none()
            && !is_forbidden
            && (write.copy.is_none() || refusal.is_conflict())
        {
            return true;
        }
    }
    let entries = scope.journal.pending_index().borrow().staged();
    let is_near = |entry: &Entry| {
        let namespaces = entry
            .target
            .namespace
            .as_ref()
            .zip(request.target().namespace.as_ref());
        entry.is_staged_for(scope.member_name(write.member))
            && !entry.is_to(request.target())
            && namespaces.is_none_or(|(one, other)| one == other)
    };
    let mut near = entries.iter().filter(|entry| is_near(entry));
    near.any(|entry| match lacks_right {
        true => entry.target.group == "rbac.authorization.k8s.io",
        false => {
            is_policy(entry)
                || is_named_in(entry, request, refusal)
                || may_free(entry, request, refusal)
        }
    })
}

/// Whether the written object decides what a member admits.
fn is_policy(entry: &Entry) -> bool {
    let (group, resource) = (entry.target.group.as_str(), entry.target.resource.as_str());
    matches!(
        (group, resource),
        ("", "namespaces" | "resourcequotas" | "limitranges")
            | (
                "apiextensions.k8s.io"
                    | "admissionregistration.k8s.io"
                    | "rbac.authorization.k8s.io",
                _
            )
            | (_, "podsecuritypolicies")
    )
}

/// A refusal always names the refused object, so another of the same name tells nothing.
fn is_named_in(entry: &Entry, request: &WriteRequest, refusal: &ApiError) -> bool {
    let is_boundary = |it: char| !it.is_alphanumeric() && !matches!(it, '-' | '.');
    let name = entry
        .target
        .name
        .as_deref()
        .filter(|it| *it != request.asked());
    refusal
        .message()
        .split(is_boundary)
        .any(|word| Some(word) == name)
}

/// Whether the write may give up a port, a host name or a part of a quota that the refused one needs.
fn may_free(entry: &Entry, request: &WriteRequest, refusal: &ApiError) -> bool {
    entry.verb != "create"
        && entry.target.resource == request.target().resource
        && ["already", "exceeded quota"]
            .iter()
            .any(|it| refusal.message().contains(it))
}
