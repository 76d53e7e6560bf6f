//! Every copy that a watch's query selects, by key, and how far each member has been read. Pure.
//!
//! Entries never change once made, so a change is the entry before and the entry after, and a
//! snapshot is a list of pointers.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use super::lines::Lines;
use crate::api::memory::Reservation;
use crate::fleet::object::view::{Pending, UnavailableMembers};
use crate::fleet::read::cursor::{Cursor, Position};
use crate::fleet::read::item::Item;
use crate::fleet::read::shown::{Namer, Shown};

/// The copies of one key.
#[derive(Debug, Default)]
pub(super) struct Entry {
    /// In member order.
    pub(super) copies: Vec<Arc<Item>>,
    /// The members that could not be read when clients were last told of this key.
    pub(super) unavailable: Arc<UnavailableMembers>,
    /// Its `ADDED` events, kept for all the watches that join a hub and begin with them.
    pub(super) added: OnceLock<(Lines, Reservation)>,
}

/// One event of one member.
#[derive(Clone, Debug)]
pub(super) struct Event {
    /// For a deletion, the copy's last state.
    pub(super) item: Arc<Item>,
    pub(super) deleted: bool,
}

/// An event and the copy that it replaced: enough to undo it and do it again.
pub(super) type Cause = (Event, Option<Arc<Item>>);

/// The entry of one key before and after a step.
#[derive(Debug, Default)]
pub(super) struct Change {
    before: Arc<Entry>,
    pub(super) after: Arc<Entry>,
    /// The last states of the copies that were deleted.
    last: Vec<Arc<Item>>,
}

/// What a change means for one object that the client sees.
#[derive(Debug)]
pub(super) enum Effect {
    Added(Shown),
    Modified(Shown),
    /// The copies are the same, but other members are unavailable, which may or may not show.
    Reconsidered(Shown, Arc<UnavailableMembers>),
    Deleted(Shown),
}

#[derive(Debug)]
pub(super) struct Store {
    entries: BTreeMap<String, Arc<Entry>>,
    cursor: Cursor,
    unavailable: Arc<UnavailableMembers>,
    fingerprints: Vec<u64>,
}

impl Store {
    pub(super) fn new(cursor: Cursor, items: impl IntoIterator<Item = Item>) -> Self {
        let mut store = Self {
            entries: BTreeMap::new(),
            unavailable: Arc::new(cursor.unavailable()),
            fingerprints: vec![0; cursor.0.len()],
            cursor,
        };
        for item in items.into_iter().map(Arc::new) {
            store.put(&item.key, item.member, Some(item.clone()));
        }
        store
    }

    pub(super) fn cursor(&self) -> &Cursor {
        &self.cursor
    }

    pub(super) fn is_down(&self, member: usize) -> bool {
        self.unavailable.down.contains(&member)
    }

    pub(super) fn fingerprint(&self, member: usize) -> u64 {
        self.fingerprints[member]
    }

    pub(super) fn entries(&self) -> Vec<Arc<Entry>> {
        self.entries.values().cloned().collect()
    }

    /// The copies of a key, in member order.
    pub(super) fn copies(&self, key: &str) -> &[Arc<Item>] {
        self.entries.get(key).map_or(&[], |entry| &entry.copies)
    }

    pub(super) fn copy(&self, key: &str, member: usize) -> Option<&Arc<Item>> {
        self.copies(key).iter().find(|copy| copy.member == member)
    }

    /// Whether the member's events are being read.
    pub(super) fn is_followed(&self, member: usize) -> bool {
        self.cursor.0[member].version().is_some() && !self.is_down(member)
    }

    /// Moves a member's position on, never back: some servers give a deletion the object's version.
    pub(super) fn advance(&mut self, member: usize, version: &str) {
        let position = &mut self.cursor.0[member];
        let known = position.number().zip(version.parse::<u64>().ok());
        if !version.is_empty() && known.is_none_or(|(old, new)| old < new) {
            *position = Position::At(version.into());
        }
    }

    /// Applies the events of several members about one key as one change.
    pub(super) fn apply<'a>(&mut self, events: impl IntoIterator<Item = &'a Event>) -> Change {
        let mut whole: Option<Change> = None;
        for Event { item, deleted } in events {
            self.advance(item.member, &item.version);
            let mut change = self.put(&item.key, item.member, (!deleted).then(|| item.clone()));
            if let Some(earlier) = whole {
                (change.before, change.last) = (earlier.before, earlier.last);
            }
            change.last.extend(deleted.then(|| item.clone()));
            whole = Some(change);
        }
        let change = whole.unwrap_or_default();
        // A fleet object has now been shown without the members that are down.
        if change.after.copies.iter().any(|copy| !copy.local) {
            for member in &self.unavailable.down {
                if let Position::At(version) = &self.cursor.0[*member] {
                    self.cursor.0[*member] = Position::Stale(version.clone());
                }
            }
        }
        change
    }

    /// Marks a member as down. Its copies stay, so that its outage deletes nothing.
    pub(super) fn lose(&mut self, member: usize) {
        if !self.is_down(member) {
            self.set_unavailable(member, |unavailable| &mut unavailable.down);
        }
    }

    /// Stops expecting anything of a member, which must hold no copy.
    pub(super) fn excuse(&mut self, member: usize) -> Vec<Change> {
        self.cursor.0[member] = Position::Excused;
        self.set_unavailable(member, |unavailable| &mut unavailable.excused);
        self.reconsider(member)
    }

    pub(super) fn pending(&self) -> &Arc<Pending> {
        &self.unavailable.pending
    }

    /// Renews the entries of the copies that have begun or ceased to lack a write.
    pub(super) fn set_pending(&mut self, pending: Arc<Pending>) -> Vec<Change> {
        let earlier = std::mem::replace(
            &mut Arc::make_mut(&mut self.unavailable).pending,
            pending.clone(),
        );
        let keys: BTreeSet<&String> = earlier
            .symmetric_difference(&pending)
            .map(|it| &it.0)
            .collect();
        let renew = |key: &String| {
            let entry = self.entries.get_mut(key)?;
            let unavailable = UnavailableMembers {
                pending: pending.clone(),
                ..UnavailableMembers::clone(&entry.unavailable)
            };
            Some(Change::renewing(entry, &Arc::new(unavailable)))
        };
        keys.into_iter().filter_map(renew).collect()
    }

    /// The member is heard again at `version`. With `items`, those replace what is held of it.
    pub(super) fn regain(
        &mut self,
        member: usize,
        version: Arc<str>,
        items: Option<Vec<Item>>,
    ) -> Vec<Change> {
        self.cursor.0[member] = Position::At(version);
        self.unavailable = Arc::new(self.unavailable_but(member));
        let mut changes = items
            .map(|items| self.replace(member, items))
            .unwrap_or_default();
        changes.extend(self.reconsider(member));
        changes
    }

    /// The changes that take a client from before the `missed` steps to the present.
    pub(super) fn replay(&self, missed: &[Vec<&Cause>]) -> Vec<Change> {
        let keys = missed.iter().flatten().map(|(event, _)| &event.item.key);
        let mut past = Self::new(self.cursor.clone(), []);
        past.unavailable = self.unavailable.clone();
        past.entries = keys
            .filter_map(|key| Some((key.clone(), self.entries.get(key)?.clone())))
            .collect();
        for (event, replaced) in missed.iter().flatten().rev() {
            past.put(&event.item.key, event.item.member, replaced.clone());
        }
        let redo = |step: &Vec<&Cause>| past.apply(step.iter().map(|(event, _)| event));
        missed.iter().map(redo).collect()
    }

    fn replace(&mut self, member: usize, items: Vec<Item>) -> Vec<Change> {
        let listed: BTreeSet<(&str, &str)> = items.iter().map(|it| (&*it.key, &*it.uid)).collect();
        let held = self.entries.values().flat_map(|entry| &entry.copies);
        let gone: Vec<Arc<Item>> = held
            .filter(|copy| copy.member == member && !listed.contains(&(&*copy.key, &*copy.uid)))
            .cloned()
            .collect();
        let mut changes: Vec<Change> = gone
            .iter()
            .map(|it| self.put(&it.key, member, None))
            .collect();
        for item in items.into_iter().map(Arc::new) {
            if self
                .copy(&item.key, member)
                .is_none_or(|held| held.version != item.version)
            {
                changes.push(self.put(&item.key, member, Some(item.clone())));
            }
        }
        changes
    }

    /// Renews the entries that were shown while `member` was unavailable.
    fn reconsider(&mut self, member: usize) -> Vec<Change> {
        let outdated = self.entries.values_mut().filter(|entry| {
            let UnavailableMembers { down, excused, .. } = &*entry.unavailable;
            (down.contains(&member) || excused.contains(&member))
                && entry.unavailable != self.unavailable
        });
        outdated
            .map(|entry| Change::renewing(entry, &self.unavailable))
            .collect()
    }

    fn put(&mut self, key: &str, member: usize, item: Option<Arc<Item>>) -> Change {
        let before = self.entries.get(key).cloned().unwrap_or_default();
        let (old, mut copies): (Vec<_>, Vec<_>) = before
            .copies
            .iter()
            .cloned()
            .partition(|copy| copy.member == member);
        for copy in old.iter().chain(&item) {
            self.fingerprints[member] ^= copy.fingerprint();
        }
        copies.extend(item);
        copies.sort_by_key(|copy| copy.member);
        let after = Entry::new(copies, &self.unavailable);
        match after.copies.is_empty() {
            true => self.entries.remove(key),
            false => self.entries.insert(key.to_owned(), after.clone()),
        };
        Change {
            before,
            after,
            last: Vec::new(),
        }
    }

    fn unavailable_but(&self, member: usize) -> UnavailableMembers {
        let mut unavailable = UnavailableMembers::clone(&self.unavailable);
        unavailable.down.retain(|other| *other != member);
        unavailable.excused.retain(|other| *other != member);
        unavailable
    }

    fn set_unavailable(
        &mut self,
        member: usize,
        list: impl Fn(&mut UnavailableMembers) -> &mut Vec<usize>,
    ) {
        let mut unavailable = self.unavailable_but(member);
        list(&mut unavailable).push(member);
        list(&mut unavailable).sort_unstable();
        self.unavailable = Arc::new(unavailable);
    }
}

impl Entry {
    fn new(copies: Vec<Arc<Item>>, unavailable: &Arc<UnavailableMembers>) -> Arc<Self> {
        let (unavailable, added) = (unavailable.clone(), OnceLock::new());
        Arc::new(Self {
            copies,
            unavailable,
            added,
        })
    }

    pub(super) fn shown(&self, namer: &Namer) -> Vec<Shown> {
        namer.group(&self.copies, &self.unavailable)
    }
}

impl Change {
    /// Replaces an entry by one with the same copies.
    fn renewing(entry: &mut Arc<Entry>, unavailable: &Arc<UnavailableMembers>) -> Self {
        let after = Entry::new(entry.copies.clone(), unavailable);
        Self {
            before: std::mem::replace(entry, after.clone()),
            after,
            last: Vec::new(),
        }
    }

    /// Deletions come first: adopting `x@a` deletes that name and adds `x`.
    pub(super) fn effects(&self, namer: &Namer) -> Vec<Effect> {
        let (before, after) = (self.before.shown(namer), self.after.shown(namer));
        let same_object = |left: &Shown, right: &Shown| left.key == right.key;
        let gone = before
            .iter()
            .filter(|old| !after.iter().any(|new| same_object(old, new)));
        let mut effects: Vec<Effect> = gone
            .map(|old| Effect::Deleted(self.at_its_end(old)))
            .collect();
        for new in after {
            effects.extend(match before.iter().find(|old| same_object(old, &new)) {
                None => Some(Effect::Added(new)),
                Some(old) if !same_parts(old, &new) => Some(Effect::Modified(new)),
                Some(_) if new.alone || self.before.unavailable == self.after.unavailable => None,
                Some(_) => Some(Effect::Reconsidered(new, self.before.unavailable.clone())),
            });
        }
        effects
    }

    /// An object that is gone, with the state and version that its last copies ended in.
    fn at_its_end(&self, old: &Shown) -> Shown {
        let mut ended = old.clone();
        for part in &mut ended.parts {
            if let Some(last) = self.last.iter().find(|last| last.member == part.member) {
                *part = last.clone();
            }
        }
        ended
    }
}

fn same_parts(left: &Shown, right: &Shown) -> bool {
    let identity = |part: &Arc<Item>| (part.member, part.fingerprint());
    left.parts
        .iter()
        .map(identity)
        .eq(right.parts.iter().map(identity))
}
