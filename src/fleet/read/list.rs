//! Lists: the members' pages merged into one stream in key order.
//!
//! Memory holds at most two pages of each member that lists in key order, whatever the length of
//! the list. Every page of a paged list shows each member at the version of its first page, and
//! that cursor is the list's `resourceVersion`, so a watch from it has no gap.

mod interleave;
mod order;
mod token;

#[cfg(any(fuzzing, test))]
pub(crate) use token::check_cursor;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::cursor::{Cursor, Given, Position};
use super::pages::{PageSize, is_over_budget};
use super::render::Renderer;
use super::selection::{Selection, invalid_options, mode_for};
use super::shown::Shown;
use super::snapshot::{Depth, FirstPages, Page, Start, or_expired};
use crate::api::media::{self, View};
use crate::api::{ApiError, Body, Cause, Query, Request, Response, ResponseExt, response};
use crate::fleet::scope::{OnMemberDown, Scope};
use crate::fleet::view::UnavailableMembers;
use interleave::{Interleave, Step};
pub(super) use order::KeyOrders;
use token::Token;

const OUT_OF_ORDER: &str =
    "the member does not list in key order, which is known now; list again without continue";

/// The body is sent in pieces of about this size.
const CHUNK: usize = 128 << 10;

/// How many bytes of copies are merged before other requests get a turn.
const MAX_BYTES_PER_TURN: usize = 512 << 10;

/// How many of a reply's items a watch can begin at. More would push out what others were shown.
const MAX_RECORDED_ITEMS: usize = 1000;

/// How long a list whose reply has begun waits for room in the memory budget.
const MEMORY_TIMEOUT: Duration = Duration::from_secs(30);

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
    let warnings = first.gaps.explain_read(selection.scope(), &request.target);
    let kind = first.pages.first().map(|(_, page)| page.kind.clone());
    let mut listing = Listing::new(selection, orders, first, resumed, limit)?;
    let head = listing.chunk(listing.opening(kind)).await?;
    listing.has_begun = true;
    Ok((listing, head, warnings))
}

/// The size of the members' pages. Whatever is read and not sent is read again for the client's
/// next page, so for local objects, which are spread over the members, each is asked for its share.
fn upstream_size(selection: &Selection, limit: Option<usize>) -> PageSize {
    let sharing = match selection.view.is_local_kind() {
        true => selection.members().len().max(1),
        false => 1,
    };
    let share = limit.map_or(usize::MAX, |limit| {
        limit.div_ceil(sharing).max(limit.min(50))
    });
    selection.page_size().at_most(share)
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
    first.gaps.allow(scope, members.len(), mode)?;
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
    first.gaps.require_all(selection.scope(), members.len())?;
    first.cursor = token.cursor.clone();
    Ok(first)
}

/// A list on its way to the client.
struct Listing {
    selection: Arc<Selection>,
    orders: Arc<KeyOrders>,
    renderer: Renderer,
    interleave: Interleave,
    cursor: Cursor,
    /// The cursor's versions as numbers, or 0.
    positions: Box<[u64]>,
    unheard: UnavailableMembers,
    /// The size of each member's next page.
    sizes: Vec<PageSize>,
    limit: Option<usize>,
    sent: usize,
    /// The next page of each member, read while this one is sent. Not for paged lists, which
    /// would mostly throw it away.
    ahead: HashMap<usize, AbortOnDropHandle<Result<Page, ApiError>>>,
    /// Whether the client has the reply's status, so that a failure can only break it off.
    has_begun: bool,
    ended: bool,
}

impl Listing {
    fn new(
        selection: &Arc<Selection>,
        orders: &Arc<KeyOrders>,
        first: FirstPages,
        resumed: Option<Token>,
        limit: Option<usize>,
    ) -> Result<Self, ApiError> {
        let token = resumed.unwrap_or_else(|| Token::start(first.cursor.clone()));
        let positions = first
            .cursor
            .0
            .iter()
            .map(|it| it.number().unwrap_or_default());
        let (view, positions) = (&selection.view, positions.collect::<Box<[u64]>>());
        view.scope
            .versions
            .record_list(&view.origin.target, &positions);
        let mut listing = Self {
            positions,
            renderer: Renderer::new(selection, &first),
            interleave: Interleave::new(selection.namer(), token.place),
            unheard: UnavailableMembers {
                pending: selection.view.pending(None),
                ..first.cursor.unheard()
            },
            sizes: vec![selection.page_size(); first.cursor.0.len()],
            cursor: first.cursor,
            selection: selection.clone(),
            orders: orders.clone(),
            limit,
            sent: 0,
            ahead: HashMap::new(),
            has_begun: false,
            ended: false,
        };
        for (member, page) in first.pages {
            listing.feed(member, page)?;
        }
        Ok(listing)
    }

    fn feed(&mut self, member: usize, page: Page) -> Result<(), ApiError> {
        self.sizes[member] = upstream_size(&self.selection, self.limit).at_most(page.fitting);
        if let Some(token) = page.next.clone().filter(|_| self.limit.is_none()) {
            let task = tokio::spawn(self.fetch(member, token));
            self.ahead.insert(member, AbortOnDropHandle::new(task));
        }
        let came_sorted = page.came_sorted || page.next.is_none();
        let fed = self.interleave.feed(member, page.items, page.next);
        if fed.is_err() || !came_sorted {
            self.orders.note(&self.selection, member, false);
        }
        let name = self.selection.scope().member_name(member);
        fed.map_err(|_| ApiError::expired(OUT_OF_ORDER).on_member(name))
    }

    async fn next_page(&mut self, member: usize, token: String) -> Result<Page, ApiError> {
        let mut page = match self.ahead.remove(&member) {
            Some(ahead) => ahead.await.map_err(ApiError::internal)?,
            None => self.fetch(member, token.clone()).await,
        };
        let deadline = Instant::now() + MEMORY_TIMEOUT;
        while self.has_begun
            && page.as_ref().is_err_and(is_over_budget)
            && Instant::now() < deadline
        {
            // The pages that were read ahead can be read again, and a smaller one may fit.
            self.ahead.clear();
            let size = &mut self.sizes[member];
            *size = size.at_most(size.objects / 2);
            sleep(Duration::from_millis(250)).await;
            page = self.fetch(member, token.clone()).await;
        }
        page
    }

    fn fetch(
        &self,
        member: usize,
        token: String,
    ) -> impl Future<Output = Result<Page, ApiError>> + use<> {
        let (selection, size) = (self.selection.clone(), self.sizes[member]);
        async move {
            let page = selection
                .page(member, &Start::Continue(token), size, Depth::Shown)
                .await;
            page.map_err(|error| match is_over_budget(&error) {
                true => error,
                false => error.on_member(selection.scope().member_name(member)),
            })
        }
    }

    /// Everything before the first item. The metadata comes last, when the token is known.
    fn opening(&self, kind: Option<String>) -> Vec<u8> {
        let Renderer {
            view, form, layout, ..
        } = &self.renderer;
        let meta_version = Value::from(form.accept.meta_version);
        let text = match form.accept.view {
            View::Object => {
                let kind = Value::from(kind.unwrap_or_else(|| format!("{}List", view.kind())));
                let api_version = Value::from(view.origin.target.api_version());
                format!(r#"{{"kind":{kind},"apiVersion":{api_version},"items":["#)
            }
            View::Metadata => {
                format!(
                    r#"{{"kind":"PartialObjectMetadataList","apiVersion":{meta_version},"items":["#
                )
            }
            View::Table => {
                let columns = layout.definitions();
                format!(
                    r#"{{"kind":"Table","apiVersion":{meta_version},"columnDefinitions":{columns},"rows":["#
                )
            }
        };
        text.into_bytes()
    }

    /// Adds items to `out` until it is a piece worth sending, or the list ends.
    async fn chunk(&mut self, mut out: Vec<u8>) -> Result<Bytes, ApiError> {
        let mut merged = 0;
        while out.len() < CHUNK && !self.ended {
            let step = match self.limit == Some(self.sent) {
                true => Step::End,
                false => self.interleave.step(),
            };
            match step {
                Step::Object(shown) => {
                    out.extend((self.sent > 0).then_some(b','));
                    let version = self.renderer.render_into(&shown, &self.unheard, &mut out)?;
                    self.record(&shown, &version);
                    self.sent += 1;
                    merged += shown.size();
                    if merged > MAX_BYTES_PER_TURN {
                        merged = 0;
                        tokio::task::yield_now().await;
                    }
                }
                Step::Needs(member, token) => {
                    let page = self.next_page(member, token).await?;
                    self.feed(member, page)?;
                }
                Step::End => {
                    out.extend(format!("],\"metadata\":{}}}\n", self.metadata()).bytes());
                    self.ended = true;
                }
            }
        }
        Ok(out.into())
    }

    /// Remembers an item's version, so that a watch can begin at it.
    fn record(&self, shown: &Shown, version: &str) {
        if self.sent < MAX_RECORDED_ITEMS
            && let Ok(version) = version.parse()
        {
            let (view, mut positions) = (&self.selection.view, self.positions.clone());
            for part in &shown.parts {
                positions[part.member] = part.version.parse().unwrap_or_default();
            }
            view.scope.versions.record(&view.origin, version, positions);
        }
    }

    fn metadata(&self) -> Value {
        let membership = self.selection.membership;
        let mut metadata = json!({});
        // Metrics have no versions, and clients take that to mean that they cannot be watched.
        let unversioned = |position: &Position| position.version().is_none_or(|it| it.is_empty());
        if !self.cursor.0.iter().all(unversioned) {
            metadata["resourceVersion"] = membership.encode(&self.cursor).into();
        }
        if let Some(place) = self.interleave.place() {
            let cursor = self.cursor.clone();
            metadata["continue"] = Token { cursor, place }.encode(membership).into();
        }
        metadata
    }
}
