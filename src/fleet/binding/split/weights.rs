//! The annotation `kubemeld.io/split`, and the shares that its weights give.

use std::collections::BTreeMap;

use serde_json::Value;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::api::object;
use crate::fleet::binding::mark::{self, Drains, Mark};

/// The annotation that holds `even`, or weights such as `east=2,west=1`.
pub(crate) const SPLIT: &str = "kubemeld.io/split";

/// Dividing takes a step for each unit of weight.
const MAX_TOTAL_WEIGHT: i64 = 10_000;

/// A weight that passes to more members than this may be lost to rounding.
const MAX_SUCCESSORS: usize = 100;

/// Whether the copies of an object hold shares. Only its `metadata` is read.
pub(crate) fn is_split(object: &Value, kind: &str) -> bool {
    object::annotation(object, SPLIT).is_some() && mark::is_managed(object, kind)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Split {
    Even,
    Weights(BTreeMap<String, i64>),
    /// The weights as they were written, without those of the drained members or with them passed on.
    Drained(Box<Self>, Drains),
}

impl Split {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        if text.trim() == "even" {
            return Ok(Self::Even);
        }
        let mut weights = BTreeMap::new();
        for term in text.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            let parsed = term
                .split_once('=')
                .and_then(|(name, weight)| Some((name.trim(), weight.trim().parse::<u32>().ok()?)));
            let Some((name, weight)) = parsed.filter(|(name, _)| !name.is_empty()) else {
                return Err(format!(
                    "{term:?} is not a member's name with a whole weight; write `even`, or weights such as `east=2,west=1`"
                ));
            };
            if weights.insert(name.to_owned(), i64::from(weight)).is_some() {
                return Err(format!("it names {name:?} twice"));
            }
        }
        match weights.values().sum() {
            1..=MAX_TOTAL_WEIGHT => Ok(Self::Weights(weights)),
            _ => Err(format!(
                "the weights must add up to between 1 and {MAX_TOTAL_WEIGHT}"
            )),
        }
    }

    /// The weights as they hold for `object`, whose mark may say that members were drained.
    pub(crate) fn after_drains(self, object: &Value, kind: &str) -> Self {
        match Mark::drains_of(object, kind) {
            drains if drains.is_empty() => self,
            drains => Self::Drained(Box::new(self), drains),
        }
    }

    pub(crate) fn weight(&self, member: &str) -> i64 {
        match self {
            Self::Even => 1,
            Self::Weights(weights) => weights.get(member).copied().unwrap_or_default(),
            Self::Drained(_, drains) if drains.contains_key(member) => 0,
            Self::Drained(written, drains) => {
                // All weights are multiplied, so that one can be divided between several members.
                let most = drains
                    .values()
                    .map(|it| it.to.len())
                    .max()
                    .unwrap_or_default();
                let factor = most.clamp(1, MAX_SUCCESSORS) as i64;
                let own = drains
                    .iter()
                    .filter(|(_, it)| it.to.iter().any(|it| it == member));
                let parts =
                    own.map(|(from, it)| written.weight(from) * factor / it.to.len() as i64);
                written.weight(member) * factor + parts.sum::<i64>()
            }
        }
    }
}

/// The share of `total` for each member with its weight.
///
/// This is Balinski and Young's quota method: each share is its exact proportion rounded up or
/// down, and none falls when the total rises. A tie goes to the smaller share, and then by the `uid`, so that the odd replicas of
/// many objects do not all land on one member.
pub(super) fn divide(total: i64, weights: &[(&str, i64)], uid: &str) -> Vec<i64> {
    let whole: i64 = weights.iter().map(|(_, weight)| weight).sum();
    let mut shares = vec![0; weights.len()];
    if whole == 0 {
        return shares;
    }
    let seed = xxh3_64(uid.as_bytes());
    let ties = weights
        .iter()
        .map(|(name, _)| xxh3_64_with_seed(name.as_bytes(), seed));
    let ties: Vec<u64> = ties.collect();
    // Every `whole` replicas give each member exactly its weight, so only the rest is handed out.
    for handed in 1..=total % whole {
        let below_quota =
            (0..weights.len()).filter(|at| shares[*at] * whole < weights[*at].1 * handed);
        let next = below_quota.max_by(|one, other| {
            let claim = |own: usize, rival: usize| {
                (
                    weights[own].1 * (shares[rival] + 1),
                    -shares[own],
                    ties[own],
                )
            };
            claim(*one, *other).cmp(&claim(*other, *one))
        });
        next.into_iter().for_each(|at| shares[at] += 1);
    }
    let rounds = total / whole;
    shares
        .iter()
        .zip(weights)
        .map(|(rest, (_, weight))| rest + rounds * weight)
        .collect()
}

/// The shares of `total` that are nearest to the weights, such that none of the `present` ones falls
/// if the total rises, and none rises if it falls. Autoscalers move shares away from the weights.
pub(super) fn redivide(
    total: i64,
    present: &[i64],
    weights: &[(&str, i64)],
    uid: &str,
) -> Vec<i64> {
    let is_rising = total >= present.iter().sum();
    let shares_at = |level: i64| -> Vec<i64> {
        let shares = divide(level, weights, uid).into_iter().zip(present);
        let limit = if is_rising { i64::max } else { i64::min };
        shares
            .map(|(share, present)| limit(share, *present))
            .collect()
    };
    // Their sum grows by at most one with each level, so some level gives exactly the total.
    let (mut low, mut high) = (
        0,
        if is_rising {
            total
        } else {
            i64::from(i32::MAX)
        },
    );
    while low < high {
        let middle = low.midpoint(high);
        match shares_at(middle).iter().sum::<i64>() < total {
            true => low = middle + 1,
            false => high = middle,
        }
    }
    let shares = shares_at(low);
    match shares.iter().sum::<i64>() == total {
        true => shares,
        // Most replicas are on members without weight.
        false => divide(total, weights, uid),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_weights(random: &mut fastrand::Rng) -> Vec<(&'static str, i64)> {
        let names = ["a", "b", "c", "d", "e", "f"];
        let mut weights: Vec<_> = names[..random.usize(1..=6)]
            .iter()
            .map(|name| (*name, random.i64(0..12)))
            .collect();
        weights[0].1 += 1;
        weights
    }

    #[test]
    fn shares_add_up_follow_the_weights_and_never_fall_as_the_total_rises() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..300 {
            let (weights, uid) = (random_weights(&mut random), round.to_string());
            let whole: i64 = weights.iter().map(|it| it.1).sum();
            let mut earlier = vec![0; weights.len()];
            for total in (0..100).chain([i64::from(i32::MAX)]) {
                let shares = divide(total, &weights, &uid);
                assert_eq!(shares.iter().sum::<i64>(), total);
                for ((share, earlier), (_, weight)) in shares.iter().zip(&earlier).zip(&weights) {
                    assert!(
                        (share * whole - weight * total).abs() < whole,
                        "{weights:?} {total}"
                    );
                    assert!(share >= earlier, "{weights:?} {total}");
                }
                earlier = shares;
            }
        }
    }

    #[test]
    fn shares_that_autoscalers_have_moved_go_only_the_way_of_the_total() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let weights = random_weights(&mut random);
            let present: Vec<i64> = weights
                .iter()
                .map(|it| random.i64(0..20) * it.1.min(1))
                .collect();
            let (sum, total) = (present.iter().sum::<i64>(), random.i64(0..120));
            let shares = redivide(total, &present, &weights, "u");
            assert_eq!(shares.iter().sum::<i64>(), total);
            let mut moves = shares
                .iter()
                .zip(&present)
                .map(|(share, was)| (share - was).signum());
            assert!(
                moves.all(|way| way == 0 || way == (total - sum).signum()),
                "{present:?} {shares:?}"
            );
            let even = divide(sum, &weights, "u");
            assert_eq!(
                redivide(total, &even, &weights, "u"),
                divide(total, &weights, "u")
            );
        }
    }

    #[test]
    fn a_tie_goes_to_the_smaller_share() {
        for (total, want) in [(2, [1, 1]), (4, [1, 3]), (5, [2, 3])] {
            assert_eq!(divide(total, &[("a", 1), ("b", 2)], "u"), want);
        }
    }

    #[test]
    fn the_odd_replica_goes_to_another_member_for_another_object() {
        let first = |uid: i32| divide(1, &[("a", 1), ("b", 1)], &uid.to_string())[0];
        assert!((30..70).contains(&(0..100).map(first).sum::<i64>()));
    }

    #[test]
    fn a_mistake_in_the_annotation_is_named() {
        assert_eq!(
            Split::parse(" east = 2, west=1,\n").unwrap().weight("east"),
            2
        );
        for bad in [
            "", "east", "east=-1", "east=1.5", "=1", "a=1,a=2", "a=0", "a=10001", "Even",
        ] {
            assert!(Split::parse(bad).is_err(), "{bad}");
        }
    }
}
