//! The change to one list: items removed, edited, added and reordered, each found by what it is.
//!
//! Items that only a copy has keep their place. An item that the write leaves alone is not added
//! to a copy that lacks it, since it may be the home's own.

use std::collections::HashMap;

use serde_json::Value;

use super::patched_fields::PatchedField;
use super::tree::{Change, Item, ListChange};
use super::{TypeInfo, diff, pairing};

/// What the write makes of one item of a copy.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Own,
    Removed,
    /// It is this item of `after`.
    Becomes(usize),
}

impl ListChange {
    pub(super) fn between(
        before: &[Value],
        after: &[Value],
        type_info: &TypeInfo,
        named: Option<PatchedField<'_>>,
    ) -> Self {
        let (keys, element) = (type_info.keys(), type_info.element());
        let deleted = named.map(PatchedField::deleted).unwrap_or_default();
        let named = named.map(|named| named.items(after, type_info, before != after));
        let mut named = named.into_iter().flatten();
        let sources = pairing::likely(after, before, &keys);
        let item = |(value, from): (&Value, Option<usize>)| {
            let (was, named) = (from.and_then(|at| before.get(at)), named.next().flatten());
            let is_meant = was.is_none() || named.is_some();
            let change = diff::between(was, Some(value), &element, named).or_else(|| {
                let (was, now) = (was.cloned(), Some(value.clone()));
                (is_meant && !value.is_object()).then_some(Change::Value { was, now })
            });
            let value = value.clone();
            Item {
                value,
                from,
                change,
            }
        };
        let after = after.iter().zip(sources).map(item).collect();
        // An item that the patch deletes goes from a copy that has it, even if the home has not.
        let seen = pairing::surely(&deleted, before, &keys);
        let unseen = deleted.into_iter().zip(seen).filter(|(_, at)| at.is_none());
        let before = before
            .iter()
            .chain(unseen.map(|(item, _)| item))
            .cloned()
            .collect();
        Self {
            keys,
            before,
            after,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.before.len() == self.after.len()
            && !self.reorders()
            && self.after.iter().all(|item| item.change.is_none())
    }

    pub(super) fn without_repeats(&self) -> Self {
        let mut list = self.clone();
        for item in list.after.iter_mut().filter(|item| item.from.is_some()) {
            item.change = item.change.as_ref().and_then(Change::without_repeats);
        }
        list
    }

    fn reorders(&self) -> bool {
        !self.after.iter().filter_map(|item| item.from).is_sorted()
    }

    pub(super) fn make(&self, copy: &[Value]) -> Vec<Value> {
        if self.after.iter().map(|item| &item.value).eq(copy) {
            return copy.to_vec();
        }
        let (fates, lacking) = self.fates(copy);
        let mut kept: Vec<(Option<usize>, Value)> = Vec::new();
        for (held, fate) in copy.iter().zip(fates) {
            match fate {
                Fate::Own => kept.push((None, held.clone())),
                Fate::Removed => {}
                Fate::Becomes(rank) => kept.push((Some(rank), self.edited(rank, held))),
            }
        }
        if self.reorders() {
            sort_ranked(&mut kept);
        }

        let mut lacking = lacking.into_iter().peekable();
        let mut made = Vec::new();
        for (rank, held) in kept {
            while let Some((_, item)) = lacking.next_if(|(new, _)| Some(*new) < rank) {
                made.push(item.value.clone());
            }
            made.push(held);
        }
        made.extend(lacking.map(|(_, item)| item.value.clone()));
        made
    }

    fn edited(&self, rank: usize, held: &Value) -> Value {
        match self.after.get(rank).and_then(|item| item.change.as_ref()) {
            Some(change) => change.made_to(held),
            None => held.clone(),
        }
    }

    /// The fate of each item of `copy`, and the items of `after` that have to be added to it.
    fn fates(&self, copy: &[Value]) -> (Vec<Fate>, Vec<(usize, &Item)>) {
        let ranked = || self.after.iter().enumerate();
        let ranks: HashMap<usize, usize> = ranked()
            .filter_map(|(rank, item)| Some((item.from?, rank)))
            .collect();
        let fate = |from: Option<usize>| match from.map(|from| ranks.get(&from)) {
            None => Fate::Own,
            Some(None) => Fate::Removed,
            Some(Some(rank)) => Fate::Becomes(*rank),
        };
        let sources = pairing::likely(copy, &self.before, &self.keys);
        let mut fates: Vec<Fate> = sources.iter().copied().map(fate).collect();

        // A copy may have a new item already, or an edited one under its new key.
        let found: std::collections::HashSet<usize> = sources.into_iter().flatten().collect();
        let mut lacking: Vec<Option<(usize, &Item)>> = ranked()
            .filter(|(_, item)| item.change.is_some())
            .filter(|(_, item)| item.from.is_none_or(|from| !found.contains(&from)))
            .map(Some)
            .collect();
        let wanted: Vec<&Value> = lacking.iter().flatten().map(|(_, it)| &it.value).collect();
        let own = copy.iter().zip(&mut fates);
        let (own, own_fates): (Vec<_>, Vec<_>) = own.filter(|(_, it)| **it == Fate::Own).unzip();
        for (fate, at) in own_fates
            .into_iter()
            .zip(pairing::surely(&own, &wanted, &self.keys))
        {
            if let Some((rank, _)) = at.and_then(|at| lacking.get_mut(at)?.take()) {
                *fate = Fate::Becomes(rank);
            }
        }
        (fates, lacking.into_iter().flatten().collect())
    }

    pub(super) fn is_contradicted_by(&self, copy: &[Value]) -> bool {
        let (fates, lacking) = self.fates(copy);
        let is_at_odds = |(held, fate): (&Value, Fate)| {
            let Fate::Becomes(rank) = fate else {
                return false;
            };
            let change = self.after.get(rank).and_then(|item| item.change.as_ref());
            change.is_some_and(|change| change.is_contradicted_by(Some(held)))
        };
        lacking.iter().any(|(_, item)| item.from.is_some())
            || copy.iter().zip(fates).any(is_at_odds)
    }
}

/// Orders the items that have a rank among the places that they take up.
fn sort_ranked(items: &mut [(Option<usize>, Value)]) {
    let mut places: Vec<_> = items.iter_mut().filter(|it| it.0.is_some()).collect();
    let mut sorted: Vec<_> = places.iter_mut().map(|it| std::mem::take(*it)).collect();
    sorted.sort_by_key(|(rank, _)| *rank);
    for (place, item) in places.into_iter().zip(sorted) {
        *place = item;
    }
}
