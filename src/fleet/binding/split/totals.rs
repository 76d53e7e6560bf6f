//! Adds up the shares of a split object's copies, and what they report.

use indexmap::IndexMap;
use serde_json::Value;

use super::counts::{Counts, Path, keys};
use super::weights::{SPLIT, Split};
use crate::api::object;
use crate::fleet::binding::mark::Mark;

#[derive(Clone, Debug)]
pub(crate) struct Totals<'a> {
    counts: Counts,
    /// What each member counts for.
    pub(crate) shares: IndexMap<&'a str, Vec<i64>>,
    reported: IndexMap<Path, i64>,
    /// A member whose share is yet to change.
    pub(crate) pending: Option<&'a str>,
}

impl<'a> Totals<'a> {
    /// `copies` are the members' names with their copies, the home's first. For each of the
    /// `unread` members, the share that was last written stands in.
    pub(crate) fn of(
        counts: Counts,
        kind: &str,
        copies: &[(&'a str, &Value)],
        unread: &[&'a str],
    ) -> Self {
        let home = copies.first().map_or(&Value::Null, |(_, home)| home);
        // An autoscaler needs a maximum of one even where it is to scale nothing.
        let weights = object::annotation(home, SPLIT).filter(|_| counts.is_of_autoscaler());
        let weights =
            weights.and_then(|text| Some(Split::parse(text).ok()?.after_drains(home, kind)));
        let is_counted = |member: &str| weights.as_ref().is_none_or(|it| it.weight(member) > 0);
        let (mut shares, mut reported, mut pending) = (IndexMap::new(), IndexMap::new(), None);
        for (member, copy) in copies {
            let later = counts.pending(copy);
            pending = pending.or(later.map(|_| *member));
            let share = later.map(|it| vec![it.to]).or_else(|| counts.read(copy));
            shares.extend(
                share
                    .filter(|_| is_counted(member))
                    .map(|share| (*member, share)),
            );
            for (path, count) in counts.reported(copy) {
                let sum: &mut i64 = reported.entry(path).or_default();
                *sum = sum.saturating_add(count);
            }
        }
        if let Some(mut mark) = (!unread.is_empty()).then(|| Mark::of(home, kind)).flatten() {
            shares.extend(
                unread
                    .iter()
                    .filter_map(|member| Some((*member, mark.shares.remove(*member)?))),
            );
        }
        Self {
            counts,
            shares,
            reported,
            pending,
        }
    }

    /// The total of each field that holds a share.
    pub(crate) fn spec(&self) -> Vec<i64> {
        let sum = |at: usize| {
            let shares = self.shares.values().filter_map(|share| share.get(at));
            shares.fold(0, |sum: i64, share| sum.saturating_add(*share))
        };
        (0..self.counts.spec.len()).map(sum).collect()
    }

    pub(crate) fn write_spec(&self, object: &mut Value) {
        if !self.shares.is_empty() {
            self.counts.write(object, &self.spec());
        }
    }

    pub(crate) fn write_status(&self, object: &mut Value) {
        for (path, count) in &self.reported {
            object::set(object, &keys(path), *count);
        }
    }
}
