//! Merges the members' pages into the body of one list, a piece at a time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::interleave::{Interleave, Step};
use super::order::KeyOrders;
use super::token::Token;
use crate::api::ApiError;
use crate::api::media::View;
use crate::fleet::object::view::UnavailableMembers;
use crate::fleet::read::cursor::{Cursor, Position};
use crate::fleet::read::pages::{PageSize, is_over_budget};
use crate::fleet::read::render::Renderer;
use crate::fleet::read::selection::Selection;
use crate::fleet::read::shown::Shown;
use crate::fleet::read::snapshot::{Depth, FirstPages, Page, Start};

pub(super) const OUT_OF_ORDER: &str =
    "the member does not list in key order, which is known now; list again without continue";

/// The body is sent in pieces of about this size.
pub(super) const CHUNK: usize = 128 << 10;

/// How many bytes of copies are merged before other requests get a turn.
const MAX_BYTES_PER_TURN: usize = 512 << 10;

/// How many of a reply's items a watch can begin at. More would push out what others were shown.
const MAX_RECORDED_ITEMS: usize = 1000;

/// How long a list whose reply has begun waits for room in the memory budget.
const MEMORY_TIMEOUT: Duration = Duration::from_secs(30);

/// The size of the members' pages. Whatever is read and not sent is read again for the client's
/// next page, so for local objects, which are spread over the members, each is asked for its share.
pub(super) fn upstream_size(selection: &Selection, limit: Option<usize>) -> PageSize {
    let sharing = match selection.view.is_local_kind() {
        true => selection.members().len().max(1),
        false => 1,
    };
    let share = limit.map_or(usize::MAX, |limit| {
        limit.div_ceil(sharing).max(limit.min(50))
    });
    selection.page_size().at_most(share)
}

/// A list on its way to the client.
pub(super) struct Listing {
    selection: Arc<Selection>,
    orders: Arc<KeyOrders>,
    renderer: Renderer,
    interleave: Interleave,
    cursor: Cursor,
    /// The cursor's versions as numbers, or 0.
    positions: Box<[u64]>,
    unavailable: UnavailableMembers,
    /// The size of each member's next page.
    sizes: Vec<PageSize>,
    limit: Option<usize>,
    sent: usize,
    /// The next page of each member, read while this one is sent. Not for paged lists, which
    /// would mostly throw it away.
    ahead: HashMap<usize, AbortOnDropHandle<Result<Page, ApiError>>>,
    /// Whether the client has the reply's status, so that a failure can only break it off.
    pub(super) has_begun: bool,
    pub(super) ended: bool,
}

impl Listing {
    pub(super) fn new(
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
            unavailable: UnavailableMembers {
                pending: selection.view.pending(None),
                ..first.cursor.unavailable()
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
    pub(super) fn opening(&self, kind: Option<String>) -> Vec<u8> {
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
    pub(super) async fn chunk(&mut self, mut out: Vec<u8>) -> Result<Bytes, ApiError> {
        let mut merged = 0;
        while out.len() < CHUNK && !self.ended {
            let step = match self.limit == Some(self.sent) {
                true => Step::End,
                false => self.interleave.step(&self.unavailable),
            };
            match step {
                Step::Object(shown) => {
                    out.extend((self.sent > 0).then_some(b','));
                    let version = self
                        .renderer
                        .render_into(&shown, &self.unavailable, &mut out)?;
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
