//! The reply to a write: the object as a read would now show it.

use http::StatusCode;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::member_write::{MemberWrite, State};
use super::plan::Plan;
use super::request::WriteRequest;
use crate::api::media::View;
use crate::api::{ApiError, Reply, object};
use crate::fleet::object::copies::ObjectCopy;

pub(super) async fn of(request: &WriteRequest, plan: Plan) -> Result<Reply, ApiError> {
    let Plan {
        mut current,
        mut writes,
        mut warnings,
        queued,
        operation,
        ..
    } = plan;
    writes.sort_by_key(|write| write.member);
    for write in writes
        .iter()
        .filter(|it| operation.is_delete() && it.state == State::Written)
    {
        write
            .copy
            .iter()
            .for_each(|copy| request.view.note_deleted(write.member, copy));
    }
    warnings.extend(members_warnings(request, &writes));
    let replies = || writes.iter().filter_map(|write| write.reply.as_ref());
    let code = match current.shown {
        None => StatusCode::CREATED,
        Some(_) if replies().any(|it| it.code == StatusCode::ACCEPTED) => StatusCode::ACCEPTED,
        Some(_) => StatusCode::OK,
    };
    let status = replies()
        .map(|reply| &reply.body)
        .find(|body| is_status(body))
        .cloned();
    let failed = writes
        .iter()
        .filter_map(|write| Some((write.member, write.failure.clone()?)));
    let is_queued = |member| queued.iter().any(|it| it.member == member);
    let unasked = current
        .copies
        .errors
        .down
        .iter()
        .filter(|(member, _)| !is_queued(*member));
    warnings.extend(unasked.map(|(member, why)| {
        let name = request.scope.member_name(*member);
        format!("this write leaves out member {name:?}: {}", why.message())
    }));
    current.copies.errors.down.extend(failed);
    writes.retain(|write| write.state != State::Staged || !operation.is_delete());
    current.copies.found = writes.into_iter().filter_map(copy_after).collect();

    let shown = match request.subresource() {
        Some("scale") => current.show_scale(request),
        _ => current.show(request).await,
    };
    let body = match (shown, status) {
        (Some(mut shown), _) => {
            if request.dry_run {
                keep_version(&mut shown, current.shown.as_ref());
            }
            in_accepted_form(request, shown)
        }
        (None, Some(mut status)) => {
            object::set(&mut status, &["details", "name"], request.asked());
            object::set(&mut status, &["details", "uid"], current.uid());
            status
        }
        (None, None) => return Err(ApiError::no_such_object(request.target())),
    };
    Ok(Reply {
        code,
        warnings,
        body,
    })
}

/// The reply to a `deletecollection`, from each deleted object and the Warnings of its deletion.
pub(super) fn of_collection(request: &WriteRequest, deleted: Vec<(Value, Vec<String>)>) -> Reply {
    let (items, warnings): (Vec<Value>, Vec<Vec<String>>) = deleted.into_iter().unzip();
    let body = json!({
        "kind": format!("{}List", request.kind()),
        "apiVersion": request.target().api_version(),
        "metadata": {},
        "items": items,
    });
    Reply {
        code: StatusCode::OK,
        warnings: warnings.concat(),
        body,
    }
}

fn is_status(body: &Value) -> bool {
    body["kind"] == "Status" && body["apiVersion"] == "v1"
}

fn copy_after(write: MemberWrite) -> Option<ObjectCopy> {
    let object = match write.state {
        State::Gone | State::Unavailable | State::Unknown | State::Refused => None,
        State::Unchanged | State::Staged | State::Spared => write.copy,
        State::Pending | State::NoDryRun | State::Written => write.reply.map(|reply| reply.body),
    };
    let (member, object) = (write.member, object.filter(|body| !is_status(body))?);
    Some(ObjectCopy { member, object })
}

/// A dry run makes no new version, even if it would add a copy.
fn keep_version(shown: &mut Value, before: Option<&Value>) {
    const PATH: [&str; 2] = ["metadata", "resourceVersion"];
    match before.and_then(|before| object::meta(before, "resourceVersion")) {
        Some(version) => object::set(shown, &PATH, version),
        None => drop(object::take(shown, &PATH)),
    }
}

fn in_accepted_form(request: &WriteRequest, shown: Value) -> Value {
    let accept = request.origin.accept();
    if accept.view != View::Metadata {
        return shown;
    }
    let (api_version, metadata) = (accept.meta_version, &shown["metadata"]);
    json!({"kind": "PartialObjectMetadata", "apiVersion": api_version, "metadata": metadata})
}

/// Each text once, naming the members that gave it unless all did.
fn members_warnings(request: &WriteRequest, writes: &[MemberWrite]) -> Vec<String> {
    let mut givers: IndexMap<&String, Vec<&str>> = IndexMap::new();
    for write in writes {
        for warning in write.reply.iter().flat_map(|reply| &reply.warnings) {
            givers
                .entry(warning)
                .or_default()
                .push(request.scope.member_name(write.member));
        }
    }
    let named = |(warning, members): (&String, Vec<&str>)| {
        let quoted: Vec<String> = members.iter().map(|name| format!("{name:?}")).collect();
        match quoted.as_slice() {
            all if all.len() == request.scope.members.len() => warning.clone(),
            [one] if warning.contains(one) => warning.clone(),
            [one] => format!("{warning} (member {one})"),
            some => format!("{warning} (members {})", some.join(", ")),
        }
    };
    givers.into_iter().map(named).collect()
}
