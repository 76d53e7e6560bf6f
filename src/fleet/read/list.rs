//! Lists: the members' pages merged into one stream in key order.
//!
//! Memory holds at most two pages of each member that lists in key order, whatever the length of
//! the list. Every page of a paged list shows each member at the version of its first page, and
//! that cursor is the list's `resourceVersion`, so a watch from it has no gap.

mod interleave;
mod listing;
mod order;
mod token;

#[cfg(any(feature = "fuzzing", test))]
pub(crate) use token::check_cursor;

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::StatusCode;
use serde_json::json;

use super::cursor::Given;
use super::selection::{Selection, invalid_options, mode_for};
use super::snapshot::{Depth, FirstPages, Page, Start, or_expired};
use crate::api::{
    ApiError, Body, Cause, Compressible, Query, Request, Response, ResponseExt, media, response,
};
use crate::fleet::scope::{OnMemberDown, Scope};
use listing::{CHUNK, Listing, OUT_OF_ORDER, upstream_size};
pub(super) use order::KeyOrders;
use token::Token;

pub(super) async fn list(
    scope: &Arc<Scope>,
    orders: &Arc<KeyOrders>,
    request: &Request,
) -> Result<Response, ApiError> {
    let selection = Arc::new(Selection::new(scope, request).await?);
    let (listing, head, warnings) = match begin(&selection, orders, request).await {
        // A member has turned out to list in another order, which the second attempt knows.
        Err(error) if error.message() == OUT_OF_ORDER => begin(&selection, orders, request).await,
        begun => begun,
    }?;
    // Like an API server, this compresses no reply that fits one piece.
    let is_compressible = !listing.ended && media::accepts_gzip(&request.headers);
    let body = if listing.ended {
        head.into()
    } else {
        let rest = stream::try_unfold(listing, |mut listing| async move {
            match listing.ended {
                true => Ok(None),
                false => {
                    // With pages at hand and a fast client, nothing else here would ever wait.
                    tokio::task::yield_now().await;
                    let out = Vec::with_capacity(CHUNK + CHUNK / 4);
                    Ok(Some((listing.chunk(out).await?, listing)))
                }
            }
        });
        Body::from_stream(stream::iter([Ok(head)]).chain(rest))
    };
    let mut response = response(StatusCode::OK, media::JSON, body);
    response.warn_all(&warnings);
    if is_compressible {
        response.extensions_mut().insert(Compressible);
    }
    Ok(response)
}

/// Makes the first piece of the reply, and its Warnings. Most lists fit one piece, and a failure
/// within it can still be answered with a `Status`.
async fn begin(
    selection: &Arc<Selection>,
    orders: &Arc<KeyOrders>,
    request: &Request,
) -> Result<(Listing, Bytes, Vec<String>), ApiError> {
    let limit = request.query.number("limit")?.filter(|limit| *limit > 0);
    let limit = limit.and_then(|limit| usize::try_from(limit).ok());
    let size = upstream_size(selection, limit);
    let read = |member: usize, start: Start| async move {
        let page = selection.page(member, &start, size, Depth::Shown).await;
        match start {
            Start::Latest => orders.secure(selection, member, page?).await,
            Start::Exactly(_) => {
                let page = page.map_err(or_expired)?;
                orders.secure(selection, member, page).await
            }
            Start::Continue(_) => page,
        }
    };
    let (first, resumed) = match resumption(selection, &request.query, limit.is_some())? {
        Resumption::Latest(given) => (latest(selection, request, &given, read).await?, None),
        Resumption::From(token) => (resume(selection, &token, read).await?, Some(token)),
    };
    let warnings = first
        .errors
        .explain_read(selection.scope(), &request.target);
    let kind = first.pages.first().map(|(_, page)| page.kind.clone());
    let mut listing = Listing::new(selection, orders, first, resumed, limit)?;
    let head = listing.chunk(listing.opening(kind)).await?;
    listing.has_begun = true;
    Ok((listing, head, warnings))
}

enum Resumption {
    Latest(Given),
    From(Token),
}

/// Reads `continue`, `resourceVersion` and `resourceVersionMatch` as the API server does.
fn resumption(selection: &Selection, query: &Query, paged: bool) -> Result<Resumption, ApiError> {
    let given = selection.membership.parse(query.get("resourceVersion"))?;
    let matching = query.get("resourceVersionMatch");
    let refuse = |problem| Err(invalid_options("resourceVersionMatch", problem));
    if query.get("sendInitialEvents").is_some() {
        return Err(invalid_options(
            "sendInitialEvents",
            "sendInitialEvents is forbidden for list",
        ));
    }
    match (query.get("continue"), matching, given) {
        (Some(_), Some(_), _) => {
            refuse("resourceVersionMatch is forbidden when continue is provided")
        }
        (Some(token), None, Given::Any) => Ok(Resumption::From(Token::decode(
            selection.membership,
            token,
        )?)),
        (Some(_), None, _) => Err(ApiError::bad_request(
            "specifying resource version is not allowed when using continue",
        )),
        (_, Some(_), _) if query.get("resourceVersion").is_none() => {
            refuse("resourceVersionMatch is forbidden unless resourceVersion is provided")
        }
        (_, Some("Exact"), Given::Any) => {
            refuse("resourceVersionMatch \"exact\" is forbidden for resourceVersion \"0\"")
        }
        (_, Some("Exact"), Given::Cursor(cursor)) => Ok(Resumption::From(Token::start(cursor))),
        (_, Some("Exact"), _) => Err(ApiError::expired(
            "a fleet can be listed exactly only at the resourceVersion of one of its lists",
        )),
        (_, None, Given::Cursor(cursor)) if paged && cursor.is_whole() => {
            Ok(Resumption::From(Token::start(cursor)))
        }
        (_, None | Some("NotOlderThan"), given) => Ok(Resumption::Latest(given)),
        (_, Some(other), _) => {
            let other = crate::api::text::excerpt(other);
            let cause = Cause {
                reason: "FieldValueNotSupported".to_owned(),
                message: format!(
                    r#"Unsupported value: {other:?}: supported values: "Exact", "NotOlderThan", """#
                ),
                field: "resourceVersionMatch".to_owned(),
            };
            Err(ApiError::invalid(
                "meta.k8s.io",
                "ListOptions",
                "",
                &[cause],
            ))
        }
    }
}

async fn latest<F: Future<Output = Result<Page, ApiError>>>(
    selection: &Selection,
    request: &Request,
    given: &Given,
    read: impl Fn(usize, Start) -> F,
) -> Result<FirstPages, ApiError> {
    let (scope, members) = (selection.scope(), selection.members());
    let read = |member| read(member, Start::Latest);
    let first = selection.on_each(&members, read).await?;
    // An informer takes whatever its second list lacks for deleted.
    let mode = match given {
        Given::Any => mode_for(scope, request),
        _ => OnMemberDown::Fail,
    };
    first.errors.allow(scope, members.len(), mode)?;
    if let Given::Cursor(floor) = given
        && let Some(member) = first.cursor.behind(floor)
    {
        return Err(too_large().on_member(scope.member_name(member)));
    }
    Ok(first)
}

/// Clients know this error by its cause, and answer it by listing without a version.
fn too_large() -> ApiError {
    let causes =
        json!([{"reason": "ResourceVersionTooLarge", "message": "Too large resource version"}]);
    let message = "Timeout: Too large resource version";
    ApiError::new(StatusCode::GATEWAY_TIMEOUT, "Timeout", message).with_detail("causes", causes)
}

/// Every member that had a part in the first page must have one in this.
async fn resume<F: Future<Output = Result<Page, ApiError>>>(
    selection: &Selection,
    token: &Token,
    read: impl Fn(usize, Start) -> F,
) -> Result<FirstPages, ApiError> {
    let mut members = selection.members();
    members.retain(|member| token.cursor.0[*member].version().is_some());
    let read = |member| read(member, token.start_of(member));
    let mut first = selection.on_each(&members, read).await?;
    first.errors.require_all(selection.scope(), members.len())?;
    first.cursor = token.cursor.clone();
    Ok(first)
}
