//! Merges the members' sorted pages into one sequence, and says where to take it up again. Pure.
//!
//! The order is that of the names which the client sees. A suffix can move a name: `web-1@a` comes
//! after `web-10@a`, though `web-1` comes before `web-10`. So an object waits until no key still to
//! come can sort before it, and only objects whose names are prefixes of one another wait together.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::fleet::object::view::UnavailableMembers;
use crate::fleet::read::item::Item;
use crate::fleet::read::shown::{Namer, Shown};

/// Where a list goes on. A member's token is opaque and cannot point into a page, so a page that
/// was not used up is read again and skipped as far as `after`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Place {
    /// The last key that was sent.
    pub(super) after: String,
    /// For each member, the page to read.
    pub(super) pages: Vec<PageStart>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct PageStart {
    /// The member's token for the page; `None` for its first.
    pub(super) token: Option<String>,
    /// The greatest key of the pages before it.
    pub(super) floor: String,
}

/// A page holds a key that belongs before an earlier page's.
#[derive(Debug)]
pub(super) struct OutOfOrder;

pub(super) enum Step {
    Object(Shown),
    /// This member's page with this token must be fed first.
    Needs(usize, String),
    End,
}

pub(super) struct Interleave {
    namer: Namer,
    after: String,
    sources: Vec<Source>,
    waiting: BTreeMap<String, Shown>,
}

#[derive(Default)]
struct Source {
    items: VecDeque<Item>,
    /// The page to feed next, or the last page once that was fed.
    start: PageStart,
    has_more: bool,
    /// The start and last key of each page that was fed and had items.
    fed: Vec<(PageStart, String)>,
}

impl Interleave {
    /// The page at `place` of every member that takes part must be fed before the first step.
    pub(super) fn new(namer: Namer, place: Place) -> Self {
        let source = |start| Source {
            start,
            ..Source::default()
        };
        Self {
            namer,
            after: place.after,
            sources: place.pages.into_iter().map(source).collect(),
            waiting: BTreeMap::new(),
        }
    }

    /// Takes a member's next page, whose `items` are sorted.
    pub(super) fn feed(
        &mut self,
        member: usize,
        items: Vec<Item>,
        next: Option<String>,
    ) -> Result<(), OutOfOrder> {
        let source = &mut self.sources[member];
        if items.first().is_some_and(|it| it.key <= source.start.floor) {
            return Err(OutOfOrder);
        }
        let last = items.last().map(|last| last.key.clone());
        let fed = last.clone().map(|last| (source.start.clone(), last));
        source.fed.extend(fed);
        source.items = items.into();
        source.has_more = next.is_some();
        if source.has_more {
            let floor = last.unwrap_or_else(|| source.start.floor.clone());
            source.start = PageStart { token: next, floor };
        }
        Ok(())
    }

    pub(super) fn step(&mut self, unavailable: &UnavailableMembers) -> Step {
        loop {
            for (member, source) in self.sources.iter().enumerate() {
                if source.items.is_empty() && source.has_more {
                    return Step::Needs(member, source.start.token.clone().unwrap_or_default());
                }
            }
            let next = self.next_key().map(str::to_owned);
            if let Some(first) = self.waiting.first_entry()
                && next.as_ref().is_none_or(|next| first.key() < next)
            {
                let (key, shown) = first.remove_entry();
                self.after = key;
                return Step::Object(shown);
            }
            match next {
                Some(key) => self.take(&key, unavailable),
                None => return Step::End,
            }
        }
    }

    fn next_key(&self) -> Option<&str> {
        let fronts = self
            .sources
            .iter()
            .filter_map(|source| source.items.front());
        fronts.map(|item| item.key.as_str()).min()
    }

    fn take(&mut self, key: &str, unavailable: &UnavailableMembers) {
        let copies: Vec<Arc<Item>> = self
            .sources
            .iter_mut()
            .filter_map(|source| source.items.pop_front_if(|item| item.key == key))
            .map(Arc::new)
            .collect();
        for shown in self.namer.group(&copies, unavailable) {
            // An object literally named `x@a` wins over the local `x` of `a`, which came earlier.
            if shown.key > self.after {
                self.waiting.insert(shown.key.clone(), shown);
            }
        }
    }

    /// Where the next page of the list begins, or `None` if nothing is left.
    pub(super) fn place(&self) -> Option<Place> {
        let waiting = self
            .waiting
            .values()
            .map(|shown| shown.parts[0].key.as_str());
        let unsent = waiting.chain(self.next_key()).min();
        if unsent.is_none() && self.sources.iter().all(|source| !source.has_more) {
            return None;
        }
        let page = |source: &Source| {
            let mut fed = source.fed.iter();
            let needed = fed.find(|(_, last)| unsent.is_some_and(|unsent| last.as_str() >= unsent));
            needed.map_or(&source.start, |(start, _)| start).clone()
        };
        Some(Place {
            after: self.after.clone(),
            pages: self.sources.iter().map(page).collect(),
        })
    }
}
