//! Finds out whether a member lists in key order, which merging pages as a stream relies on.
//!
//! etcd does. kine, the store of k3s, listed in the order of writes until mid-2024. One sorted
//! page does not tell them apart, since objects are often written in the order of their names.
//! A sorted run in which the versions do not rise does.

use dashmap::DashMap;

use crate::api::ApiError;
use crate::fleet::read::item::Item;
use crate::fleet::read::selection::Selection;
use crate::fleet::read::snapshot::{Depth, Page, Start};

/// A shorter run could be sorted by chance.
const MIN_SAMPLE: usize = 32;

/// Whether each member is known to list in key order, for each API group, since an aggregated API
/// has a store of its own.
#[derive(Default)]
pub(in crate::fleet::read) struct KeyOrders(DashMap<(usize, String), bool>);

impl KeyOrders {
    /// Makes the first page of a member safe to merge. If later pages may hold smaller keys, it
    /// becomes the member's whole list, sorted.
    pub(super) async fn secure(
        &self,
        selection: &Selection,
        member: usize,
        first: Page,
    ) -> Result<Page, ApiError> {
        if first.next.is_none() || self.is_ordered(selection, member, &first).await? {
            return Ok(first);
        }
        self.note(selection, member, false);
        let mut whole = selection.complete(member, first, |_| Ok(())).await?;
        whole.sort();
        Ok(whole)
    }

    pub(super) fn note(&self, selection: &Selection, member: usize, is_ordered: bool) {
        let store = (member, selection.view.group().to_owned());
        *self.0.entry(store).or_insert(true) &= is_ordered;
    }

    /// Reads on, in metadata only, until the order is clear.
    async fn is_ordered(
        &self,
        selection: &Selection,
        member: usize,
        first: &Page,
    ) -> Result<bool, ApiError> {
        let store = (member, selection.view.group().to_owned());
        if let Some(known) = self.0.get(&store).map(|known| *known) {
            return Ok(known && first.came_sorted);
        }
        let (mut run, mut next) = (Run::default(), first.next.clone());
        if !run.extend(first) {
            return Ok(false);
        }
        let mut pages = 0;
        while let Some(token) = next
            && !(run.defies_write_order && (pages > 0 || run.length >= MIN_SAMPLE))
        {
            let size = selection.page_size().at_most(run.length.max(MIN_SAMPLE));
            let start = Start::Continue(token);
            let page = selection.page(member, &start, size, Depth::Versions);
            let page = page.await?;
            if !run.extend(&page) {
                return Ok(false);
            }
            (next, pages) = (page.next, pages + 1);
        }
        if run.defies_write_order && run.length >= MIN_SAMPLE {
            self.note(selection, member, true);
        }
        Ok(true)
    }
}

/// The objects seen so far, all in key order.
#[derive(Default)]
struct Run {
    length: usize,
    last: Option<(String, Option<u64>)>,
    defies_write_order: bool,
}

impl Run {
    /// Whether the run is still in key order with this page added.
    fn extend(&mut self, page: &Page) -> bool {
        page.came_sorted && page.items.iter().all(|item| self.push(item))
    }

    fn push(&mut self, item: &Item) -> bool {
        let version = item.version.parse().ok();
        self.length += 1;
        let before = self.last.replace((item.key.clone(), version));
        before.is_none_or(|(key, earlier)| {
            self.defies_write_order |= version <= earlier;
            key < item.key
        })
    }
}
