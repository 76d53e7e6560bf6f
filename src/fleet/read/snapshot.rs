//! Reads what a selection selects on one member: a sorted page, all of it, or its fingerprint.
//!
//! Members are always asked for pages, and never for `resourceVersion=0`: that keeps memory flat
//! and avoids watch caches, which in most releases answer unsorted and ignore `limit`. Aggregated
//! APIs do both anyway, so each page is sorted here.

use std::pin::pin;
use std::sync::Arc;

use futures::{FutureExt, Stream, TryStreamExt};

use super::cursor::{Cursor, MAX_VERSION_LENGTH, Position};
use super::item::{Item, Unlinked};
use super::pages::{self, PageSize, RawPage};
use super::revisions;
use super::selection::{NAME, Selection};
use super::shown::{Include, Naming};
use super::table::{self, Columns};
use crate::api::media::{Accept, View};
use crate::api::{ApiError, Query, Request, compute};
use crate::fleet::fan_out::{MemberErrors, fan_out};
use crate::fleet::object::owners;
use crate::fleet::object::references::subject_field;
use crate::translate::is_unconvertible;

/// Where a page begins.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Start {
    Latest,
    Exactly(Arc<str>),
    /// The member's own continue token.
    Continue(String),
}

/// How much of each object is needed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Depth {
    Shown,
    /// Only enough to tell which objects there are, at which versions.
    Versions,
}

#[derive(Debug, Default)]
pub(super) struct Page {
    /// The list's own kind, which a CRD may choose.
    pub(super) kind: String,
    pub(super) items: Vec<Item>,
    pub(super) version: Arc<str>,
    pub(super) next: Option<String>,
    pub(super) columns: Columns,
    pub(super) warnings: Vec<String>,
    /// Whether the member sent the items in key order.
    pub(super) came_sorted: bool,
    /// See [`RawPage::fitting`].
    pub(super) fitting: usize,
}

impl Page {
    pub(super) fn sort(&mut self) {
        self.items.sort_by(|left, right| left.key.cmp(&right.key));
        self.items.dedup_by(|left, right| left.key == right.key);
    }
}

/// The first page of each member that has one.
pub(super) struct FirstPages {
    pub(super) pages: Vec<(usize, Page)>,
    pub(super) errors: MemberErrors,
    pub(super) cursor: Cursor,
}

impl Selection {
    pub(super) fn page_size(&self) -> PageSize {
        PageSize::among(self.scope().members.len())
    }

    /// Runs `read` on each of `members` at once.
    pub(super) async fn on_each<F: Future<Output = Result<Page, ApiError>>>(
        &self,
        members: &[usize],
        read: impl Fn(usize) -> F,
    ) -> Result<FirstPages, ApiError> {
        let scope = self.scope();
        let (mut pages, mut errors) = fan_out(scope, members.iter().copied(), read).await?;
        let mut cursor = Cursor(vec![Position::Excused; scope.members.len()]);
        for (member, page) in &mut pages {
            errors.warnings.append(&mut page.warnings);
            cursor.0[*member] = Position::At(page.version.clone());
        }
        errors.refuse_unconvertible()?;
        for (member, _) in &errors.down {
            cursor.0[*member] = Position::Down;
        }
        Ok(FirstPages {
            pages,
            errors,
            cursor,
        })
    }

    pub(super) async fn page(
        &self,
        member: usize,
        start: &Start,
        size: PageSize,
        depth: Depth,
    ) -> Result<Page, ApiError> {
        let query = self.query(member, |_| true);
        let mut page = self.first_page(member, query, start, size, depth).await?;
        if let Start::Exactly(version) = start
            && !version.is_empty()
            && page.version != *version
        {
            page = self.exactly_by_name(member, version, page, depth).await?;
        }
        Ok(page)
    }

    /// All of a member's objects, as one unsorted page that a watch may keep.
    pub(super) async fn snapshot(&self, member: usize, start: &Start) -> Result<Page, ApiError> {
        let first = self.page(member, start, self.page_size(), Depth::Shown);
        let caller = &self.view.origin.caller;
        self.complete(member, first.await?, |item| item.keep(caller))
            .await
    }

    /// Adds all later pages to the first, and calls `prepare` on each item as it comes.
    pub(super) async fn complete(
        &self,
        member: usize,
        mut all: Page,
        prepare: impl Fn(&mut Item) -> Result<(), ApiError>,
    ) -> Result<Page, ApiError> {
        all.items.iter_mut().try_for_each(&prepare)?;
        if let Some(token) = all.next.take() {
            let (query, start) = (self.query(member, |_| true), Start::Continue(token));
            let size = self.page_size().at_most(all.fitting);
            let mut rest = pin!(self.pages(member, query, &start, size, Depth::Shown));
            while let Some(mut page) = rest.try_next().await? {
                page.items.iter_mut().try_for_each(&prepare)?;
                all.items.append(&mut page.items);
            }
        }
        Ok(all)
    }

    /// The version of a member's list, and the XOR of its items' fingerprints.
    pub(super) async fn fingerprint(
        &self,
        member: usize,
        start: &Start,
    ) -> Result<(Arc<str>, u64), ApiError> {
        let (size, depth) = (self.page_size(), Depth::Versions);
        let add = |sum, page: &Page| {
            page.items
                .iter()
                .fold(sum, |sum, it| sum ^ it.fingerprint())
        };
        let first = self.page(member, start, size, depth).await?;
        let mut sum: u64 = add(0, &first);
        if let Some(token) = first.next {
            let (query, start) = (self.query(member, |_| true), Start::Continue(token));
            let mut rest = pin!(self.pages(member, query, &start, size, depth));
            while let Some(page) = rest.try_next().await? {
                sum = add(sum, &page);
            }
        }
        Ok((first.version, sum))
    }

    /// The member's current version, and the proof that the caller may list there.
    pub(super) async fn probe(&self, member: usize) -> Result<Page, ApiError> {
        // A role may allow one name. Any other selector would make the member search.
        let mut query = self.query(member, |term| term.field == NAME);
        query.remove("labelSelector");
        let size = self.page_size().at_most(1);
        self.first_page(member, query, &Start::Latest, size, Depth::Versions)
            .await
    }

    /// Before 1.24 a list of one name is always answered from the latest state. If the object is
    /// not known to be unchanged, it is looked for among all, which can be listed at a version.
    async fn exactly_by_name(
        &self,
        member: usize,
        version: &Arc<str>,
        mut latest: Page,
        depth: Depth,
    ) -> Result<Page, ApiError> {
        let inexact = || ApiError::expired(format!("version {version} can no longer be listed"));
        let name = self.name_on(member).ok_or_else(inexact)?;
        let number = |text: &str| text.parse::<u64>().map_err(|_| inexact());
        let wanted = number(version)?;
        if let [item] = latest.items.as_slice()
            && (number(&item.version)?..=number(&latest.version)?).contains(&wanted)
        {
            latest.version = version.clone();
            return Ok(latest);
        }
        let mut found = Page {
            version: version.clone(),
            columns: latest.columns,
            kind: latest.kind,
            ..Page::default()
        };
        let query = self.query(member, |term| !(term.equal && term.field == NAME));
        let start = Start::Exactly(version.clone());
        let mut pages = pin!(self.pages(member, query, &start, self.page_size(), depth));
        loop {
            match pages.try_next().await {
                Ok(None) => return Ok(found),
                Ok(Some(page)) if page.version == *version => {
                    let named = page.items.into_iter().filter(|item| item.name() == name);
                    found.items.extend(named);
                }
                Err(error) if matches!(error.code().as_u16(), 429 | 503) => return Err(error),
                _ => return Err(inexact()),
            }
        }
    }

    async fn first_page(
        &self,
        member: usize,
        query: Query,
        start: &Start,
        size: PageSize,
        depth: Depth,
    ) -> Result<Page, ApiError> {
        let mut pages = pin!(self.pages(member, query, start, size, depth));
        Ok(pages.try_next().await?.unwrap_or_default())
    }

    fn pages(
        &self,
        member: usize,
        mut query: Query,
        start: &Start,
        size: PageSize,
        depth: Depth,
    ) -> impl Stream<Item = Result<Page, ApiError>> {
        match start {
            // Before 1.19 the match is ignored, and a version with a limit means the same.
            Start::Exactly(version) if !version.is_empty() => {
                query.set("resourceVersion", &**version);
                query.set("resourceVersionMatch", "Exact");
            }
            Start::Continue(token) => query.set("continue", token),
            Start::Latest | Start::Exactly(_) => {}
        }
        let list = self.request(query, depth, true);
        pages::pages(&self.scope().members[member], list, size)
            .and_then(move |page| self.parse(member, page, depth))
    }

    /// A list or watch on a member, asking for what `depth` needs in the client's form.
    pub(super) fn request(&self, mut query: Query, depth: Depth, list: bool) -> Request {
        let form = self.plan.form;
        let view = match (depth, form.accept.view) {
            (Depth::Shown, View::Table) => View::Table,
            _ if self.plan.subjects.is_some() => View::Object,
            (Depth::Versions, _) => View::Metadata,
            (Depth::Shown, view) => view,
        };
        if view == View::Table {
            query.set("includeObject", self.needed_in_rows().as_str());
        }
        // A member indents its reply for curl and browsers, whose User-Agent it is given.
        query.set("pretty", "false");
        let accept = Accept {
            view,
            ..form.accept
        };
        let request = self.view.origin.clone().with_query(query);
        request.accepting(accept.header(list))
    }

    /// Choosing the least ready copy's row takes its status, and naming an event's subject its body.
    fn needed_in_rows(&self) -> Include {
        let (group, kind) = (self.view.group(), self.view.kind());
        let metadata_will_do = match (group, kind) {
            ("", "ConfigMap" | "Secret") | ("rbac.authorization.k8s.io", _) => true,
            _ => self.view.is_local_kind() && subject_field(group, kind).is_none(),
        };
        match self.plan.form.include {
            Include::None | Include::Metadata if metadata_will_do => Include::Metadata,
            _ => Include::Object,
        }
    }

    async fn parse(&self, member: usize, raw: RawPage, depth: Depth) -> Result<Page, ApiError> {
        if raw.version().len() > MAX_VERSION_LENGTH {
            return Err(ApiError::broken_reply("its version is too long"));
        }
        let columns = (raw.kind() == "Table")
            .then(|| table::columns_of(raw.field("columnDefinitions")).unwrap_or_default());
        let mut page = Page {
            kind: raw.kind().to_owned(),
            version: raw.version().into(),
            next: raw.next().map(str::to_owned),
            columns: columns.clone().unwrap_or_default(),
            warnings: raw.warnings,
            fitting: raw.fitting,
            ..Page::default()
        };
        let memory = Arc::new(raw.memory);
        let read = |bytes| {
            let mut copy = Item::read(&self.view, member, bytes, columns.as_ref())?;
            copy.item.memory = Some(memory.clone());
            Ok::<_, ApiError>(copy)
        };
        // Only the start of each object is read, so the time depends on their number.
        let copies = compute::run(raw.items.len() * pages::OBJECT_OVERHEAD, || {
            raw.items.into_iter().map(read).collect::<Result<_, _>>()
        })?;
        page.items = self.admit(member, copies, depth).await?;
        page.came_sorted = page.items.is_sorted_by(|left, right| left.key <= right.key);
        page.sort();
        Ok(page)
    }

    /// The copies that are selected, with their owners looked up.
    pub(super) async fn admit(
        &self,
        member: usize,
        mut copies: Vec<Unlinked>,
        depth: Depth,
    ) -> Result<Vec<Item>, ApiError> {
        copies.retain(|copy| self.admits(copy));
        let copies = copies.into_iter().map(|copy| (copy.item, copy.referents));
        let (mut items, referents): (Vec<Item>, Vec<_>) = copies.unzip();
        if self.plan.by_member {
            for (item, referents) in items.iter_mut().zip(referents) {
                (item.local, item.links) = (true, owners::as_local(referents));
            }
        } else if depth == Depth::Shown {
            let links = owners::resolve(self.scope(), &self.view.origin, member, &referents);
            let links = links.boxed().await?;
            for (item, links) in items.iter_mut().zip(links) {
                item.links = links;
            }
            if self.plan.naming == Naming::Listed && self.plan.form.accept.view == View::Object {
                revisions::adjust(&self.view, &mut items).boxed().await;
            }
        }
        Ok(items)
    }
}

/// Turns the refusal of a version into a 410.
///
/// Releases differ in how they refuse a version that they never had, as after a restore; some
/// answer 500. To the client it is one more reason to list again.
pub(super) fn or_expired(error: ApiError) -> ApiError {
    let code = error.code().as_u16();
    match error.fault().is_none()
        && !is_unconvertible(&error)
        && matches!(code, 400 | 422 | 500 | 504)
    {
        true => ApiError::expired(&error),
        false => error,
    }
}
