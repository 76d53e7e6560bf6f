//! Decides what one write does to each member's share.

use serde::{Deserialize, Serialize};

use super::counts::Counts;
use super::weights::{Split, divide, redivide};

/// One field of a copy that holds a share. Its serialized form is stored in the journal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Share {
    pub(crate) path: Vec<String>,
    /// `None` leaves the number that the copy has.
    pub(crate) replicas: Option<i64>,
}

impl Share {
    /// One for each field of `counts`. An autoscaler that is to scale nothing gets 1, which is the
    /// least that a server takes.
    pub(crate) fn all(counts: &Counts, numbers: Option<&[i64]>) -> Vec<Self> {
        let least = i64::from(counts.is_of_autoscaler());
        let share = |(at, path): (usize, &Vec<String>)| Self {
            path: path.clone(),
            replicas: numbers.and_then(|it| it.get(at)).map(|it| least.max(*it)),
        };
        counts.spec.iter().enumerate().map(share).collect()
    }

    pub(crate) fn keys(&self) -> Vec<&str> {
        self.path.iter().map(String::as_str).collect()
    }
}

/// A member that holds a copy, or is to get one.
#[derive(Clone, Debug)]
pub(crate) struct Holder<'a> {
    pub(crate) name: &'a str,
    /// Whether placement selects the member. Any other has no weight.
    pub(crate) is_selected: bool,
    /// What the member counts for in the total before the write.
    pub(crate) share: Vec<i64>,
    /// The replicas that its copy runs; `None` if it has no copy yet.
    pub(crate) running: Option<i64>,
}

/// One write to an object that is split before it, or after it.
pub(crate) struct Division<'a> {
    pub(crate) counts: &'a Counts,
    /// `None` if the write removes the annotation, so that each copy gets the total.
    pub(crate) split: Option<Split>,
    /// Whether the write changes the weights, or the members that have one.
    pub(crate) is_reweighed: bool,
    /// The totals that the client saw; `None` for a new object.
    pub(crate) before: Option<Vec<i64>>,
    /// The totals that the client sent; `None` if it left them out.
    pub(crate) after: Option<Vec<i64>>,
    /// Whether this is a server-side apply, which owns every number that it sends.
    pub(crate) is_applied: bool,
    pub(crate) uid: &'a str,
}

/// What the write does on one member.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Allotment {
    pub(crate) shares: Vec<Share>,
    /// The share that the copy gets later.
    pub(crate) pending: Option<i64>,
    /// What the member counts for in the total after the write.
    pub(crate) counted: Vec<i64>,
}

impl Division<'_> {
    /// One allotment for each holder. The error says why the replicas cannot be divided.
    pub(crate) fn allot(&self, holders: &[Holder<'_>]) -> Result<Vec<Allotment>, String> {
        let is_autoscaler = self.counts.is_of_autoscaler();
        let weight = |holder: &Holder<'_>| match &self.split {
            // Reads do not count an autoscaler by placement, so its weight cannot depend on that.
            Some(_) if !holder.is_selected && !is_autoscaler => 0,
            Some(split) => split.weight(holder.name),
            None => 1,
        };
        let weights: Vec<(&str, i64)> = holders.iter().map(|it| (it.name, weight(it))).collect();
        if weights.iter().all(|(_, weight)| *weight == 0)
            && (self.is_reweighed || self.after != self.before)
        {
            let names: Vec<&str> = holders.iter().map(|it| it.name).collect();
            return Err(format!(
                "it gives no weight to any of the object's members, which are {}",
                names.join(", ")
            ));
        }
        let is_left_out = self.after.is_none() && self.is_applied;
        let default = || match self.split {
            Some(_) => vec![weights.iter().map(|(_, weight)| weight.signum()).sum()],
            None => vec![1],
        };
        let kept = self.before.clone().filter(|_| is_left_out);
        let is_kept = kept.is_some();
        let totals = self.after.clone().or(kept).unwrap_or_else(default);
        let is_unchanged =
            self.split.is_some() && !self.is_reweighed && self.before.as_ref() == Some(&totals);
        let targets = match &self.split {
            None => vec![totals; holders.len()],
            Some(_) if is_unchanged => holders.iter().map(|it| it.share.clone()).collect(),
            Some(_) if self.after.is_none() && !is_kept => weights
                .iter()
                .map(|(_, weight)| vec![weight.signum()])
                .collect(),
            Some(_) => self.targets(&totals, holders, &weights)?,
        };
        // A share that an earlier write has raised may not be ready yet either.
        let may_wait = holders.iter().zip(&targets).any(|(holder, target)| {
            let running = holder.running.unwrap_or_default();
            target[0] > running || !self.is_reweighed && holder.share[0] < running
        });
        let allot = |(holder, counted): (&Holder<'_>, Vec<i64>)| {
            let (mut sent, mut pending) = (Some(counted.clone()), None);
            match holder.running {
                // A manager that stops sending a number resets it to 1, so a zero is always sent.
                Some(0) | None if is_left_out && counted[0] == 0 && weight(holder) == 0 => {}
                None if is_left_out && counted[0] == 1 => sent = None,
                None => {}
                Some(_) if is_unchanged => sent = None,
                Some(_) if is_autoscaler => {}
                Some(running) if is_left_out || may_wait && counted[0] < running => {
                    (sent, pending) = (None, Some(counted[0]));
                }
                Some(_) => {}
            }
            let shares = Share::all(self.counts, sent.as_deref());
            Allotment {
                shares,
                pending,
                counted,
            }
        };
        Ok(holders.iter().zip(targets).map(allot).collect())
    }

    fn targets(
        &self,
        totals: &[i64],
        holders: &[Holder<'_>],
        weights: &[(&str, i64)],
    ) -> Result<Vec<Vec<i64>>, String> {
        let ones: Vec<i64> = weights.iter().map(|(_, weight)| weight.signum()).collect();
        let weighted: i64 = ones.iter().sum();
        if let Some(total) = totals
            .iter()
            .find(|it| !(0..=i64::from(i32::MAX)).contains(it))
        {
            return Err(format!(
                "{total} replicas cannot be divided; the number must be between 0 and {}",
                i32::MAX
            ));
        }
        let shares = match *totals {
            [least, most] if least < weighted || most < least => {
                return Err(format!(
                    "each of the {weighted} weighted members needs a replica, since an autoscaler ignores a target \
                     at zero; set minReplicas to at least {weighted}, and maxReplicas to no less"
                ));
            }
            [least, most] => {
                let lower = redivide(least, &ones, weights, self.uid);
                let upper = redivide(most, &lower, weights, self.uid);
                return Ok(lower
                    .into_iter()
                    .zip(upper)
                    .map(|(lower, upper)| vec![lower, upper])
                    .collect());
            }
            [total, ..] if self.is_reweighed => divide(total, weights, self.uid),
            _ => {
                let present: Vec<i64> = holders
                    .iter()
                    .map(|it| it.share[0].clamp(0, i32::MAX.into()))
                    .collect();
                redivide(totals[0], &present, weights, self.uid)
            }
        };
        Ok(shares.into_iter().map(|share| vec![share]).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The numbers that a member is sent, and its pending share.
    type Sent = (Vec<i64>, Option<i64>);

    fn allot(
        kind: (&str, &str),
        split: Option<&str>,
        running: [i64; 2],
        after: Option<Vec<i64>>,
    ) -> Result<Vec<Sent>, String> {
        let counts = Counts::of_built_in(kind.0, kind.1).unwrap();
        let holder = |name, running| Holder {
            name,
            is_selected: true,
            share: vec![running],
            running: Some(running),
        };
        let division = Division {
            counts: &counts,
            split: split.map(|it| Split::parse(it).unwrap()),
            is_reweighed: true,
            before: Some(vec![running.iter().sum()]),
            is_applied: after.is_none(),
            after,
            uid: "u",
        };
        let all = division.allot(&[holder("a", running[0]), holder("b", running[1])])?;
        Ok(all
            .into_iter()
            .map(|it| {
                (
                    it.shares.iter().filter_map(|it| it.replicas).collect(),
                    it.pending,
                )
            })
            .collect())
    }

    #[test]
    fn a_share_falls_later_only_if_another_rises() {
        let workload =
            |split, running, after| allot(("apps", "Deployment"), split, running, after).unwrap();
        assert_eq!(
            workload(Some("a=2,b=1"), [2, 4], Some(vec![6])),
            [(vec![4], None), (vec![], Some(2))]
        );
        assert_eq!(
            workload(Some("a=2,b=1"), [6, 6], Some(vec![6])),
            [(vec![4], None), (vec![2], None)]
        );
        assert_eq!(
            workload(None, [2, 4], Some(vec![6])),
            [(vec![6], None), (vec![6], None)]
        );
        assert_eq!(
            workload(Some("a=1"), [2, 4], None),
            [(vec![], Some(6)), (vec![], Some(0))]
        );
    }

    #[test]
    fn an_autoscaler_gets_a_replica_on_every_weighted_member() {
        let autoscaler = |split, after| {
            allot(
                ("autoscaling", "HorizontalPodAutoscaler"),
                Some(split),
                [1, 1],
                Some(after),
            )
        };
        assert_eq!(
            autoscaler("a=9,b=1", vec![2, 20]).unwrap(),
            [(vec![1, 18], None), (vec![1, 2], None)]
        );
        assert_eq!(
            autoscaler("a=1", vec![2, 5]).unwrap(),
            [(vec![2, 5], None), (vec![1, 1], None)]
        );
        assert!(
            autoscaler("even", vec![1, 5])
                .unwrap_err()
                .contains("at least 2")
        );
        assert!(
            autoscaler("c=1", vec![2, 5])
                .unwrap_err()
                .contains("no weight")
        );
    }
}
