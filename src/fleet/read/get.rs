//! Reads one object, or its `scale`.
//!
//! A `resourceVersion` in the query is not passed on: the latest state is never older than it.

use std::sync::Arc;

use http::{Method, StatusCode, header};
use serde_json::Value;

use super::pin;
use super::selection::mode_for;
use super::shown::{Form, Include};
use super::table::{self, Layout, Row, Summary};
use crate::api::media;
use crate::api::{ApiError, Query, Reply, Request, Response, object};
use crate::fleet::binding::last_applied;
use crate::fleet::fan_out::outage;
use crate::fleet::object::copies::{Copies, ObjectCopy, explains_absence};
use crate::fleet::object::locate::{Located, locate, locate_by};
use crate::fleet::object::merge;
use crate::fleet::object::view::View;
use crate::fleet::scope::{OnMemberDown, Scope};

/// An object as the client sees it.
struct Found {
    object: Value,
    /// Its name on the members.
    name: String,
    /// The member whose status it shows.
    lead: usize,
    clusters: Vec<usize>,
    /// Each copy as its member holds it, if a Table is asked for.
    copies: Vec<ObjectCopy>,
    summary: Summary,
    warnings: Vec<String>,
}

pub(super) async fn object(scope: &Arc<Scope>, request: &Request) -> Result<Response, ApiError> {
    let view = View::new(scope, request)?;
    let form = Form::of(request)?;
    let mut get = request.derive(Method::GET, request.target.clone());
    if form.accept.view == media::View::Metadata {
        get = get.accepting(form.accept.header(false));
    }
    let mode = mode_for(scope, request);
    let mut found = match locate_by(scope, &get, mode).await? {
        (Located::Fleet(copies), _) => merged(&view, &get, copies, mode, form.accept.view).await?,
        (
            Located::One {
                member,
                name,
                object,
            },
            warnings,
        ) => {
            let (object, warnings) = match object {
                Some(object) => (object, warnings),
                None => ask(scope, member, &get, &name)
                    .await
                    .map(|it| (it.body, it.warnings))?,
            };
            let asked = get.target.name.as_deref().unwrap_or_default();
            let copy = ObjectCopy { member, object };
            let copies = Vec::from_iter(form.is_table().then(|| copy.clone()));
            let mut object = view.one_copy(copy, asked).await;
            if form.accept.view == media::View::Object {
                pin::add(request, &mut object, scope.member_name(member));
            }
            Found {
                object,
                name,
                lead: member,
                clusters: vec![member],
                copies,
                summary: Summary::default(),
                warnings,
            }
        }
    };
    let body = match form.accept.view {
        media::View::Object => found.object,
        media::View::Metadata => form.metadata(found.object),
        media::View::Table => as_table(&view, &get, form, &mut found).await?,
    };
    Ok(success(body, found.warnings))
}

fn success(body: Value, warnings: Vec<String>) -> Response {
    let code = StatusCode::OK;
    Reply {
        code,
        warnings,
        body,
    }
    .into_response()
}

async fn merged(
    view: &View,
    get: &Request,
    copies: Copies,
    mode: OnMemberDown,
    form: media::View,
) -> Result<Found, ApiError> {
    let mut warnings = require_copies(&view.scope, get, &copies, mode)?;
    let clusters: Vec<usize> = copies.found.iter().map(|copy| copy.member).collect();
    let links = view.links(&copies.found[0]).await?;
    let unavailable = view.unavailable(&copies);
    let objects = copies.found.iter().map(|copy| (copy.member, &copy.object));
    view.scope
        .versions
        .record_copies(&view.origin, view.scope.member_names(), objects);
    let drift = match form {
        media::View::Object => view.last_applied_warning(&copies).await,
        _ => None,
    };
    let for_table = (form == media::View::Table).then(|| copies.found.clone());
    let mut merged = view
        .merged(copies.found, &links, &unavailable)
        .ok_or_else(|| ApiError::no_such_object(&get.target))?;
    if let Some(drift) = drift {
        // kubectl sends no patch if the object that it reads equals its manifest.
        last_applied::respell(&mut merged.object);
        warnings.push(drift);
    }
    if merged.waits && may_be_helm(get) {
        merge::hold_back(&mut merged.object);
    }
    let (object, summary) = Summary::of(merged, None);
    Ok(Found {
        name: object::name(&object).to_owned(),
        lead: clusters[summary.lead],
        object,
        summary,
        clusters,
        copies: for_table.unwrap_or_default(),
        warnings,
    })
}

/// Whether the client may wait with Helm 3's library. That polls a Deployment for its
/// `observedGeneration` alone, and takes the counts from the home's ReplicaSet, so another member's
/// progress would not make it wait. Any Go program but kubectl may be built on it.
fn may_be_helm(get: &Request) -> bool {
    let agent = get.headers.get(header::USER_AGENT);
    let agent = agent.and_then(|it| it.to_str().ok()).unwrap_or_default();
    let agent = agent.to_ascii_lowercase();
    let signs = ["helm", "terraform", " kubernetes/"];
    !agent.starts_with("kubectl") && signs.iter().any(|sign| agent.contains(sign))
}

/// Succeeds, with the answer's Warnings, if there is a copy and the members heard will do.
pub(super) fn require_copies(
    scope: &Scope,
    request: &Request,
    copies: &Copies,
    mode: OnMemberDown,
) -> Result<Vec<String>, ApiError> {
    copies.errors.refuse_unconvertible()?;
    // Programs act on a 404, so it follows the scope's policy even if a Table was asked for.
    let mode = match copies.found.is_empty() {
        true => scope.policy.on_member_down,
        false => mode,
    };
    copies.errors.allow(scope, scope.members.len(), mode)?;
    let warnings = copies.errors.explain_read(scope, &request.target);
    if copies.found.is_empty() {
        return Err(copies.not_found(&request.target).with_warnings(warnings));
    }
    Ok(warnings)
}

/// Sends `get` to one member, for the object that is called `name` there.
async fn ask(scope: &Scope, member: usize, get: &Request, name: &str) -> Result<Reply, ApiError> {
    let mut renamed = get.clone();
    renamed.target.name = Some(name.to_owned());
    scope.members[member].read(renamed).await.map_err(|error| {
        if error.fault().is_some() {
            outage(scope, member, &error)
        } else if error.is_not_found()
            && error.details().contains_key("name")
            && !explains_absence(&error)
        {
            ApiError::no_such_object(&get.target)
        } else {
            error.on_member(scope.member_name(member))
        }
    })
}

/// Makes the one-row Table of an object, with the cells of the member whose status is shown.
async fn as_table(
    view: &View,
    get: &Request,
    form: Form,
    found: &mut Found,
) -> Result<Value, ApiError> {
    let get = get
        .clone()
        .accepting(form.accept.header(false))
        .with_query(Query::default().with("includeObject", Include::None.as_str()));
    let table = ask(&view.scope, found.lead, &get, &found.name).await?.body;
    let columns = table::columns_of(&table["columnDefinitions"]).unwrap_or_default();
    let layout = Layout::of([&columns]).with_readiness(view);
    let row = Row::new(
        columns,
        &table["rows"][0]["cells"],
        &table["rows"][0]["conditions"],
    );
    let version = object::meta(&found.object, "resourceVersion").unwrap_or_default();
    let mut cells = layout.cells(view, &row, &found.object, &found.clusters, found.lead);
    found.summary.readiness = layout.readiness(view, &found.copies);
    layout.summarize(view, &mut cells, &found.object, &found.summary);
    let row = form.row(cells, &row, found.object.clone());
    Ok(form.table(version, layout.definitions(), vec![row]))
}

/// Reads a `Scale`. The parent is read too, because a `Scale` carries its parent's uid and
/// resourceVersion, but not the marks that explain them.
pub(super) async fn scale(scope: &Arc<Scope>, request: &Request) -> Result<Response, ApiError> {
    let view = View::new(scope, request)?;
    let get = request.derive(Method::GET, request.target.clone());
    let asked = request.target.name.as_deref().unwrap_or_default();
    let mode = scope.policy.on_member_down;
    let (members, uid, parents) = match locate(scope, request).await? {
        Located::One { member, name, .. } => {
            let Reply {
                body: object,
                warnings,
                ..
            } = ask(scope, member, &get, &name).await?;
            let scale = view.alone(ObjectCopy { member, object }, &Default::default(), asked);
            return Ok(success(scale, warnings));
        }
        // A role may grant the subresource alone, as an autoscaler's does.
        Located::Fleet(parents) if parents.found.is_empty() => {
            (scope.everyone().collect(), None, parents)
        }
        Located::Fleet(parents) => {
            let holders = parents.found.iter().map(|copy| copy.member);
            let down = parents.errors.down.iter().map(|(member, _)| *member);
            let mut members: Vec<usize> = holders.chain(down).collect();
            members.sort_unstable();
            let objects = parents.found.iter().map(|copy| &copy.object);
            (members, merge::uid(view.kind(), objects), parents)
        }
    };
    let scales = Copies::gather(scope, members.iter().copied(), &get).await?;
    scales.errors.allow(scope, members.len(), mode)?;
    let warnings = require_copies(scope, request, &scales, mode)?;
    let parts = scales.found.into_iter().map(|copy| merge::Part {
        member: scope.member_name(copy.member),
        object: copy.object,
    });
    let mut scale = merge::scale(parts.collect(), uid).unwrap_or_default();
    view.adjust_scale(&mut scale, &parents);
    Ok(success(scale, warnings))
}
