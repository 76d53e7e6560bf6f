//! What all rows share: the build under test, the size of the run, and the real members.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;

use super::objects;
use super::sample::{Sample, median};
use crate::lab::{self, Member, Release, Spec};

pub(super) struct Stage {
    pub(super) kubemeld: PathBuf,
    /// Other builds to compare it with.
    pub(super) beside: Vec<PathBuf>,
    brief: bool,
    members: RefCell<BTreeMap<Release, Rc<Member>>>,
}

/// One way to do a piece of work, and how to do it once more.
pub(super) type Contender<'a> = (&'a str, Box<dyn Fn() -> Result<Sample> + 'a>);

impl Stage {
    pub(super) fn new(kubemeld: PathBuf, beside: Vec<PathBuf>, brief: bool) -> Self {
        Self {
            kubemeld,
            beside,
            brief,
            members: RefCell::default(),
        }
    }

    /// How many of something that a whole run has `full` of.
    pub(super) fn count(&self, full: usize) -> usize {
        match self.brief {
            true => (full / 50).max(full.min(2)),
            false => full,
        }
    }

    /// Real servers without controllers, each started when it is first asked for.
    pub(super) fn members<const N: usize>(
        &self,
        releases: [Release; N],
    ) -> Result<[Rc<Member>; N]> {
        let mut running = self.members.borrow_mut();
        let missing = releases.iter().filter(|it| !running.contains_key(it));
        for member in lab::in_parallel(missing, |release| Spec::new(*release).start()) {
            let member = member?;
            running.insert(member.release(), Rc::new(member));
        }
        Ok(releases.map(|release| running[&release].clone()))
    }

    /// The same, each with this new namespace.
    pub(super) fn members_with<const N: usize>(
        &self,
        releases: [Release; N],
        namespace: &str,
    ) -> Result<[Rc<Member>; N]> {
        let members = self.members(releases)?;
        for member in &members {
            objects::create_namespace(member.admin(), namespace)?;
        }
        Ok(members)
    }

    /// Each contender's medians. They take turns, and another one begins each round, so that a
    /// change in the machine's mood meets all alike. The first round only warms up.
    pub(super) fn compare(&self, contenders: &[Contender<'_>]) -> Result<Vec<Sample>> {
        let rounds = match (self.brief, self.beside.is_empty()) {
            (true, _) => 1,
            (false, true) => 7,
            // Builds differ by less than seven rounds can tell.
            (false, false) => 21,
        };
        let mut samples: Vec<Vec<Sample>> = vec![Vec::new(); contenders.len()];
        for round in 0..=rounds {
            for turn in 0..contenders.len() {
                let index = (round + turn) % contenders.len();
                let sample = contenders[index].1()?;
                samples[index].extend((round > 0).then_some(sample));
            }
        }
        let medians = |samples: &Vec<Sample>| Sample {
            cpu: median(samples.iter().filter_map(|it| it.cpu)),
            p50: median(samples.iter().map(|it| it.p50)).unwrap_or_default(),
            p99: median(samples.iter().map(|it| it.p99)).unwrap_or_default(),
            peak: median(samples.iter().filter_map(|it| it.peak)),
            bytes: median(samples.iter().map(|it| it.bytes)).unwrap_or_default(),
        };
        Ok(samples.iter().map(medians).collect())
    }
}
