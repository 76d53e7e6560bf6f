//! The stages that a change goes through in one scope. Pure.

use std::collections::BTreeMap;
use std::time::Duration;

use super::binding::placement::Placement;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stages {
    /// In order. The members that none of them selects form one more.
    pub(crate) listed: Vec<Stage>,
    /// The users whose writes are not staged.
    pub(crate) exempt: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Stage {
    pub(crate) members: Placement,
    /// How long a change must have been ready here before it goes on.
    pub(crate) soak: Duration,
    /// Whether a person has to let a change into this stage.
    pub(crate) approval: bool,
}

impl Stages {
    pub(crate) fn is_empty(&self) -> bool {
        self.listed.is_empty()
    }

    /// The index of a member's stage, which is the first that selects it.
    pub(crate) fn of(&self, name: &str, labels: &BTreeMap<String, String>) -> usize {
        let mut listed = self.listed.iter();
        let found = listed.position(|stage| stage.members.selects(name, labels));
        found.unwrap_or(self.listed.len())
    }

    pub(crate) fn soak(&self, stage: usize) -> Duration {
        self.listed.get(stage).map(|it| it.soak).unwrap_or_default()
    }

    pub(crate) fn needs_approval(&self, stage: usize) -> bool {
        self.listed.get(stage).is_some_and(|it| it.approval)
    }
}
