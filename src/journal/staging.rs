//! What the journal knows of a write that belongs to a rollout.

use serde::{Deserialize, Serialize};

/// Its serialized form is stored in the journal. Add only optional fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Staging {
    /// The path of the scope whose stages the write goes through.
    pub(crate) scope: String,
    /// The namespace of the rollout. It is empty for a rollout of cluster-scoped objects alone.
    pub(crate) namespace: String,
    /// Tells the entries of a rollout from those that an earlier one has yet to clear.
    pub(crate) epoch: String,
    pub(crate) role: Role,
    /// Every member that the write is for, whether or not it has it yet.
    pub(crate) targets: Vec<String>,
    /// A digest of the stages that the targets were in when the write was made.
    pub(crate) stages: String,
    /// The Helm release that the object belongs to.
    pub(crate) release: Option<String>,
    /// Only the newest entry of a rollout's revision has one.
    pub(crate) approval: Option<Approval>,
    /// Whether someone has begun to abort the rollout, which then never goes on.
    pub(crate) is_aborted: bool,
}

/// What a write is to its rollout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Role {
    /// A write that has to pass the gates.
    #[default]
    Change,
    /// A write to Helm's record of a release. It travels with the changes, and needs no gate itself.
    HelmRecord,
    /// A write that was not staged. It is kept so that the writes which waited before it do not undo it.
    Follower,
}

/// A person's leave for one revision of a rollout to go to some members, whatever their gates say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Approval {
    pub(crate) revision: String,
    pub(crate) members: Vec<String>,
    /// The members on which the person was shown an objection to a write, and overruled it.
    pub(crate) overruled: Vec<String>,
}

impl Approval {
    /// Only `members` can be among the overruled.
    pub(crate) fn add(&mut self, members: &[&str], overruled: &[String]) {
        self.members
            .extend(members.iter().map(|it| (*it).to_owned()));
        self.overruled.extend(
            overruled
                .iter()
                .filter(|it| members.contains(&it.as_str()))
                .cloned(),
        );
        for names in [&mut self.members, &mut self.overruled] {
            names.sort_unstable();
            names.dedup();
        }
    }
}
