//! `POST`s that store no object: reviews, token requests, evictions and bindings.
//!
//! A review of the caller's own rights answers with what every member allows, since a write goes to
//! all. Each of the others goes to one member.

use http::{Method, StatusCode};
use serde_json::Value;

use super::access;
use super::current::CurrentObject;
use super::referents::{self, Referents};
use super::request::WriteRequest;
use super::rules_review;
use crate::api::media::Format;
use crate::api::{ApiError, Caller, Reply, Request, Target, object};
use crate::fleet::binding::MemberId;
use crate::fleet::binding::copy::MemberValues;
use crate::fleet::fan_out::{MemberErrors, fan_out};
use crate::fleet::object::copies::ObjectCopy;
use crate::fleet::object::locate::{Located, locate};
use crate::fleet::object::{references, version};

pub(super) fn stores_nothing(request: &WriteRequest) -> bool {
    request.subresource().is_some() || !request.resource.allows("get")
}

pub(super) async fn answer(request: &WriteRequest) -> Result<Reply, ApiError> {
    let (target, body) = (request.target(), request.object()?);
    match (target.group.as_str(), target.resource.as_str()) {
        _ if target.subresource.is_some() => ask_holder(request, body).await,
        ("", "bindings") => {
            let mut origin = request.origin.clone();
            origin.target.resource = "pods".to_owned();
            origin.target.name = Some(object::name(&body).to_owned());
            origin.target.subresource = Some("binding".to_owned());
            ask_holder(&WriteRequest::new(&request.scope, origin)?, body).await
        }
        ("authorization.k8s.io", "selfsubjectaccessreviews") => review_access(request, body).await,
        ("authorization.k8s.io", "selfsubjectrulesreviews") => review_rules(request, &body).await,
        _ => ask_first(request, &body).await,
    }
}

fn post(request: &WriteRequest, target: Target, body: &Value) -> Request {
    let post = request.origin.derive(Method::POST, target);
    post.with_query(request.origin.query.clone())
        .with_body(Format::Json, body)
}

/// The first member that serves the resource; while that one is down, as `onMemberDown` says.
async fn ask_first(request: &WriteRequest, body: &Value) -> Result<Reply, ApiError> {
    let (scope, mut errors) = (&request.scope, MemberErrors::default());
    for member in scope.everyone() {
        request.check_member_is_writable(member)?;
        match scope.members[member]
            .send(post(request, request.target().clone(), body))
            .await
        {
            Err(error) if error.is_not_found() || error.fault().is_some() => {
                errors.note(scope, member, error)?;
                errors.allow(scope, scope.members.len(), scope.policy.on_member_down)?;
            }
            answer => {
                let mut reply = answer?;
                reply.warnings.extend(errors.explain(scope));
                return Ok(reply);
            }
        }
    }
    Err(ApiError::unavailable("this scope has no members"))
}

/// Returns `error` if the members do not allow the caller to make the write at all. A 403 is put to
/// the member that gave it.
pub(super) async fn unless_forbidden(
    request: &WriteRequest,
    error: ApiError,
) -> Result<(), ApiError> {
    let (scope, target, is_forbidden) = (
        &request.scope,
        request.target(),
        error.code() == StatusCode::FORBIDDEN,
    );
    if !is_forbidden && *request.origin.caller == Caller::default() {
        return Ok(());
    }
    let verb = match request.origin.method {
        Method::DELETE => "delete",
        _ => request.origin.verb().as_str(),
    };
    let name = scope
        .split(request.asked())
        .map_or(request.asked(), |it| it.0);
    let review = access::review(&request.origin, verb, &target.clone().named(name));
    let refuser = error.member().filter(|_| is_forbidden);
    let asked = scope
        .everyone()
        .filter(|it| refuser.is_none_or(|name| name == scope.member_name(*it)));
    let answers = fan_out(scope, asked, |member| {
        scope.members[member].send(review.clone())
    })
    .await;
    match answers.is_ok_and(|(answers, _)| answers.iter().any(|(_, reply)| is_allowed(reply))) {
        true => Ok(()),
        false => Err(error),
    }
}

fn is_allowed(review: &Reply) -> bool {
    review.body["status"]["allowed"] == true
}

/// Posts a review to each of `members`. Gives their replies, and the Warnings about those left out.
async fn ask_all(
    request: &WriteRequest,
    members: std::ops::Range<MemberId>,
    body: &Value,
) -> Result<(Vec<(MemberId, Reply)>, Vec<String>), ApiError> {
    let (scope, review) = (
        &request.scope,
        post(request, request.target().clone(), body),
    );
    let ask = |member: MemberId| scope.members[member].send(review.clone());
    let (replies, errors) = fan_out(scope, members.clone(), ask).await?;
    if let Some((_, refusal)) = errors.forbidden.first() {
        return Err(refusal.clone());
    }
    errors.allow(scope, members.len(), scope.policy.on_member_down)?;
    Ok((replies, errors.explain(scope)))
}

async fn review_rules(request: &WriteRequest, review: &Value) -> Result<Reply, ApiError> {
    let (replies, warnings) = ask_all(request, request.scope.everyone(), review).await?;
    let common = replies
        .into_iter()
        .map(|(_, reply)| reply)
        .reduce(|mut common, other| {
            rules_review::intersect(&mut common.body["status"], &other.body["status"]);
            common
        });
    let mut reply = common.ok_or_else(|| ApiError::unavailable("no member answered"))?;
    reply.warnings.extend(
        warnings
            .into_iter()
            .chain(request.scope.policy.read_only.clone()),
    );
    Ok(reply)
}

async fn review_access(request: &WriteRequest, review: Value) -> Result<Reply, ApiError> {
    const NAME: [&str; 3] = ["spec", "resourceAttributes", "name"];
    let scope = &request.scope;
    let attributes = &review["spec"]["resourceAttributes"];
    let (mut members, mut body) = (scope.everyone(), review.clone());
    if let Some((bare, member)) = attributes["name"].as_str().and_then(|it| scope.split(it)) {
        object::set(&mut body, &NAME, bare);
        members = member..member + 1;
    }
    let (replies, warnings) = ask_all(request, members, &body).await?;
    let decisive = replies
        .into_iter()
        .min_by_key(|(_, reply)| is_allowed(reply));
    let (member, mut reply) =
        decisive.ok_or_else(|| ApiError::unavailable("no member answered"))?;
    if !is_allowed(&reply) {
        let own = reply.body["status"]["reason"].as_str().unwrap_or_default();
        let reason = format!(
            "member {:?} does not allow it. {own}",
            scope.member_name(member)
        );
        object::set(&mut reply.body, &["status", "reason"], reason.trim_end());
    }
    object::set(&mut reply.body, &["spec"], review["spec"].clone());
    reply.warnings.extend(warnings);
    if matches!(
        attributes["verb"].as_str(),
        Some("create" | "update" | "patch" | "delete")
    ) {
        reply.warnings.extend(scope.policy.read_only.clone());
    }
    Ok(reply)
}

/// Sends a subresource's `POST` to the member that holds the object; a token request goes to the first
/// holder that has that API.
async fn ask_holder(request: &WriteRequest, mut body: Value) -> Result<Reply, ApiError> {
    let scope = &request.scope;
    request.complete(&mut body);
    let (member, name) = match locate(scope, &request.origin).await? {
        Located::One { member, name, .. } => (member, name),
        Located::Fleet(copies) => {
            let current = CurrentObject::of(request, request.asked(), None, copies).await?;
            (home_of(request, &current, &mut body)?, current.name)
        }
    };
    request.check_member_is_writable(member)?;
    let member_name = scope.member_name(member);
    let referents = referents::named_in(request, &Value::Null, &body);
    let uids = Referents::find(request, referents)
        .await?
        .on(request, member)?;
    let mut body = MemberValues {
        uids,
        generations_behind: 0,
    }
    .to_member(body);
    let kind = body["kind"].as_str().unwrap_or_default().to_owned();
    references::to_member(request.group(), &kind, &mut body, member_name);
    for path in [&["metadata", "name"][..], &["name"]] {
        if let Some(given) = object::get_mut(&mut body, path).filter(|it| **it == request.asked()) {
            *given = name.as_str().into();
        }
    }
    for path in conditions("resourceVersion") {
        if let Some(version) = object::get_mut(&mut body, &path)
            && let Some(own) = version
                .as_str()
                .and_then(|it| version::on_member(it, member_name))
        {
            *version = own.into();
        }
    }
    scope.members[member]
        .send(post(request, request.target().clone().named(&name), &body))
        .await
}

/// Also gives `body` the home's own uid for the object.
fn home_of(
    request: &WriteRequest,
    current: &CurrentObject,
    body: &mut Value,
) -> Result<MemberId, ApiError> {
    let (copies, target) = (&current.copies.found, request.target());
    let has_subresource = |copy: &&ObjectCopy| {
        let offer = request.scope.members[copy.member].offer();
        let offered = offer.find(&target.group, &target.version, &target.resource);
        offered
            .zip(request.subresource())
            .is_some_and(|(it, name)| it.resource.subresource(name).is_some())
    };
    let home = copies.iter().find(has_subresource).or(copies.first());
    let home = home.ok_or_else(|| ApiError::no_such_object(target))?;
    if copies.len() > 1 && request.origin.needs_write_access() {
        let (name, member) = (&current.name, request.scope.member_name(home.member));
        return Err(request.conflict(&format!(
            "it has several copies, and this request is for one: name it {name}@{member}"
        )));
    }
    for path in conditions("uid") {
        if let Some(uid) = object::get_mut(body, &path).filter(|it| it.as_str() == current.uid()) {
            *uid = home.object["metadata"]["uid"].clone();
        }
    }
    Ok(home.member)
}

/// Where a Binding and an Eviction name the object that they expect.
fn conditions(field: &str) -> [Vec<&str>; 2] {
    [
        vec!["metadata", field],
        vec!["deleteOptions", "preconditions", field],
    ]
}
