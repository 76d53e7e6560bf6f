//! What `kubemeld status KIND/NAME` asks of a running proxy: the object's state on each member.

use std::sync::Arc;

use http::Method;

use super::{extent, members};
use crate::api::{ApiError, Query, Request};
use crate::fleet::Scope;
use crate::fleet::object::view::View;
use crate::fleet::read::diagnosis;
pub(crate) use crate::fleet::read::diagnosis::CopyStatus;
pub(crate) use crate::fleet::read::progress::State;

/// The query has `kind`, in any spelling that kubectl takes, `name` and `namespace`.
pub(super) async fn of(
    scope: &Arc<Scope>,
    origin: &Request,
    query: &Query,
) -> Result<Vec<CopyStatus>, ApiError> {
    let [Some(kind), Some(name), Some(namespace)] =
        ["kind", "name", "namespace"].map(|key| query.get(key))
    else {
        let message = "a kind, a name and a namespace are needed, and none can be empty";
        return Err(ApiError::bad_request(message));
    };
    let resources = members::resources(&scope.members);
    let Some(resource) = resources.iter().find(|it| extent::is_named(it, kind)) else {
        let hint = members::suggestion(kind, resources.iter().map(|it| it.plural.as_str()));
        let message = format!("no member serves the kind {kind:?}{hint}");
        return Err(ApiError::bad_request(message));
    };
    let namespace = resource.namespaced.then_some(namespace);
    let collection = resource.target().in_namespace(namespace);
    let view = View::new(scope, &origin.derive(Method::GET, collection))?;
    let (name, only) = match scope.split(name) {
        Some((bare, member)) => (bare, Some(scope.member_name(member))),
        None => (name, None),
    };
    // To the command, a 404 means that the endpoint itself is missing.
    let absent = |place: String| {
        let within = namespace.map(|it| format!(" in the namespace {it:?}"));
        let (kind, within) = (&resource.kind, within.unwrap_or_default());
        ApiError::bad_request(format!("there is no {kind} {name:?}{within}{place}"))
    };
    let mut copies = match diagnosis::of(&view, name).await {
        Err(error) if error.is_not_found() => Vec::new(),
        found => found?,
    };
    copies.retain(|copy| only.is_none_or(|member| copy.member == member));
    match copies.is_empty() {
        true => Err(absent(
            only.map(|it| format!(" on {it}")).unwrap_or_default(),
        )),
        false => Ok(copies),
    }
}
