//! Plans a new object: by `POST`, or by an apply or a replace of a name that does not exist.

use http::{Method, StatusCode};
use serde_json::Value;

use super::helm::History;
use super::local_kinds::{self, Spread};
use super::planned::Plan;
use super::targets::{self, Namespaces, Targets};
use super::variants::{self, Transition};
use super::{adoption, shares, split_advice};
use crate::api::media::Format;
use crate::api::{ApiError, Verb, object};
use crate::fleet::binding::mark::{MANAGED, Mark};
use crate::fleet::binding::{MemberId, member_fields};
use crate::fleet::object::copies::{Copies, ObjectCopy, object_target};
use crate::fleet::object::{locate, references};
use crate::fleet::write::current::CurrentObject;
use crate::fleet::write::operation::Action;
use crate::fleet::write::referents::{self, Referents};
use crate::fleet::write::request::WriteRequest;

/// The body of a `POST`, and the request under the name that the body gives or has generated.
pub(crate) fn named(request: &WriteRequest) -> Result<(WriteRequest, Value), ApiError> {
    let body = request.object()?;
    if object::meta(&body, "resourceVersion").is_some_and(|version| version != "0") {
        let message = "resourceVersion should not be set on objects to be created";
        return Err(ApiError::bad_request(message));
    }
    let name = object::meta(&body, "name").map(str::to_owned);
    let Some(name) = name.or_else(|| object::meta(&body, "generateName").map(generate_name)) else {
        let message = "Required value: name or generateName is required".to_owned();
        return Err(request.invalid("metadata.name", message));
    };
    let request = request.naming(&name);
    if let Err(error) = request.target().path() {
        return Err(request.invalid("metadata.name", format!("Invalid value: {name:?}: {error}")));
    }
    Ok((request, body))
}

/// Generates a name as the API server does, but once for all members.
fn generate_name(prefix: &str) -> String {
    const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let suffix = (0..5).filter_map(|_| fastrand::choice(LETTERS).copied().map(char::from));
    prefix.chars().take(58).chain(suffix).collect()
}

/// Some kinds, such as Lease and Role, are created by a replace. The member knows which.
pub(super) async fn plan_by_replace(request: &WriteRequest, body: Value) -> Result<Plan, ApiError> {
    let was_read = ["uid", "resourceVersion"]
        .iter()
        .any(|it| object::meta(&body, it).is_some());
    if was_read || request.subresource().is_some() {
        return Err(ApiError::no_such_object(request.target()));
    }
    let plan = plan(request, body).await?;
    if let (Some(write), Some(seed)) = (plan.writes.first(), &plan.operation.seed) {
        let put = request
            .origin
            .derive(Method::PUT, plan.operation.target.clone());
        let put = put.with_query(request.options().with("dryRun", "All"));
        let trial = request.scope.members[write.member]
            .send(put.with_body(Format::Json, seed))
            .await;
        trial.map_err(|error| {
            if error.code().is_client_error() {
                error.without_member()
            } else {
                error
            }
        })?;
    }
    Ok(plan)
}

/// What the write has read already.
#[derive(Default)]
pub(super) struct Known {
    /// The members' answers, if they have shown that the name is free.
    pub(super) copies: Option<Copies>,
    pub(super) namespaces: Option<Namespaces>,
}

pub(crate) async fn plan(request: &WriteRequest, object: Value) -> Result<Plan, ApiError> {
    plan_knowing(request, object, Known::default()).await
}

pub(super) async fn plan_knowing(
    request: &WriteRequest,
    mut object: Value,
    known: Known,
) -> Result<Plan, ApiError> {
    let (scope, group, kind) = (&request.scope, request.group(), request.kind());
    let (name, only) = destination(request);
    request.complete(&mut object);
    object::set(&mut object, &["metadata", "name"], name.as_str());
    member_fields::strip_system(&mut object);
    adoption::strip_reserved(&mut object);

    let referents = referents::named_in(request, &Value::Null, &object);
    let (copies, namespaces, referents, history, spread) = tokio::try_join!(
        unless_known(known.copies, check_name_is_free(request, &object, only)),
        unless_known(known.namespaces, Namespaces::read(request)),
        Referents::find(request, referents),
        History::read(request, &object),
        local_kinds::spread(request, &object),
    )?;
    let mut warnings = Vec::new();
    let pinned = only.or_else(|| references::pinned_member(scope, group, kind, &object));
    let mut members = match pinned {
        Some(member) => {
            references::to_member(group, kind, &mut object, scope.member_name(member));
            vec![member]
        }
        None => {
            targets::check_placement(request, &object, &mut warnings)?;
            namespaces.select(request, &object, &mut warnings)?
        }
    };
    let mut mark = new_mark(request, &namespaces, &referents);
    if pinned.is_none() {
        mark.drained = namespaces.drains();
        history
            .iter()
            .for_each(|it| it.keep_off_drained(&mut members, &mut mark));
    }
    if let Spread::AllBut(unneeded) = &spread
        && members.iter().any(|member| !unneeded.contains(member))
    {
        members.retain(|member| !unneeded.contains(member));
        mark.skipped
            .extend(unneeded.iter().map(|it| scope.member_name(*it).to_owned()));
    }
    let mut targets = Targets::of(request, &members, &copies.errors, &namespaces, &referents)?;
    if targets.writes.is_empty() && targets.down.is_empty() {
        let why = targets.skipped.into_iter().next().map(|(_, why)| why);
        return Err(why.unwrap_or_else(|| ApiError::unavailable("this scope has no members")));
    }
    if matches!(spread, Spread::First) {
        local_kinds::keep_first(request, &mut targets, &mut warnings);
    }
    let holders = targets.writes.iter().map(|write| write.member);
    let holders: Vec<MemberId> = holders
        .chain(targets.down.iter().map(|(member, _)| *member))
        .collect();
    if let Some(history) = history {
        history.check(&holders)?;
    }

    let is_released = object::label(&object, MANAGED).is_some_and(|label| label != "true");
    let is_marked = name == request.asked() && !is_released;
    if is_marked {
        mark.pinned = pinned.is_some() || matches!(spread, Spread::First);
        mark.bind(scope.names_of(holders));
        adoption::default_labels(request, &mut object);
        mark.stamp(&mut object);
    }
    let written = object.clone();
    let (action, seed) = match request.origin.verb() {
        Verb::Patch => (Action::Apply(object), None),
        _ => (Action::Create, Some(object)),
    };
    let current = CurrentObject {
        name,
        only,
        copies,
        ..CurrentObject::default()
    };
    let mut plan = Plan::for_copies(request, current, action, &referents)?;
    (plan.operation.seed, plan.operation.uid) = (seed, is_marked.then_some(mark.uid));
    plan.warnings = warnings;
    targets.add_to(request, &mut plan)?;
    let transition = Transition {
        before: None,
        after: &written,
        named: &written,
    };
    variants::assign(request, &mut plan, &transition)?;
    if let Some(counts) = shares::counts(request, &transition)?.filter(|_| only.is_none())
        && let Some(shares) = shares::assign(request, &mut plan, &transition, (&counts, &written))?
    {
        plan.operation.edit_new_mark(|mark| mark.shares = shares);
    }
    let advice = Box::pin(split_advice::warnings(request, &plan, &written)).await;
    plan.warnings.extend(advice);
    Ok(plan)
}

async fn unless_known<T>(
    known: Option<T>,
    read: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    match known {
        Some(known) => Ok(known),
        None => read.await,
    }
}

/// The name on the members, and the one member that the name itself asks for.
fn destination(request: &WriteRequest) -> (String, Option<MemberId>) {
    let (group, asked) = (request.group(), request.asked());
    match locate::address(&request.scope, group, request.kind(), asked) {
        Some((name, member)) if !request.allows_at_in_names() => (name, Some(member)),
        _ => (asked.to_owned(), None),
    }
}

/// A name is taken if any member of the scope has it, whether or not that one would get a copy.
async fn check_name_is_free(
    request: &WriteRequest,
    created: &Value,
    only: Option<MemberId>,
) -> Result<Copies, ApiError> {
    let name = object::name(created);
    let members = only.map_or(request.scope.everyone(), |member| member..member + 1);
    let get = request.get_metadata(object_target(request.target(), name));
    let mut copies = request.gather(members, &get).await?;
    let found = std::mem::take(&mut copies.found).into_iter();
    let holders: Vec<_> = found
        .filter(|copy| !request.view.is_local(copy.member, &copy.object))
        .collect();
    let Some(ObjectCopy {
        member: first,
        object: held,
    }) = holders.first()
    else {
        return Ok(copies);
    };
    // A server authorizes and validates a create before it finds that the name is taken.
    let mut collection = request.target().clone();
    collection.name = None;
    let trial = request
        .origin
        .derive(Method::POST, collection)
        .with_body(Format::Json, created);
    let mut query = request.options().with("dryRun", "All");
    query.remove("force");
    let refusal = request.scope.members[*first]
        .send(trial.with_query(query))
        .await
        .err();
    let refusal = refusal.filter(|it| {
        request.origin.verb() == Verb::Create && [403, 422].contains(&it.code().as_u16())
    });
    let state = if object::is_terminating(held) {
        "object is being deleted: "
    } else {
        ""
    };
    let message = format!(
        "{state}{} {name:?} already exists",
        request.target().group_resource()
    );
    let error =
        ApiError::new(StatusCode::CONFLICT, "AlreadyExists", message).about(request.target());
    let error = refusal.map_or(error, ApiError::without_member);
    Err(match holders.len() == request.scope.members.len() {
        true => error,
        false => error.on_member(request.scope.member_name(*first)),
    })
}

fn new_mark(request: &WriteRequest, namespaces: &Namespaces, referents: &Referents) -> Mark {
    let (scope, uid) = (&request.scope, request.new_uid.to_string());
    let mut mark = Mark::new(&uid, &scope.name, request.kind(), request.asked());
    mark.within = namespaces.placement_text().map(str::to_owned);
    let is_skipped = |member: &MemberId| {
        let lacks_owner = referents
            .on(request, *member)
            .is_err_and(|it| it.reason() == "Invalid");
        lacks_owner || namespaces.is_absent_on(*member)
    };
    let skipped = scope.everyone().filter(is_skipped);
    mark.skipped = skipped
        .map(|member| scope.member_name(member).to_owned())
        .collect();
    mark
}
