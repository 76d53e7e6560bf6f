//! What the proxy tells `kubemeld rollout`, which is also what that prints with `-o json`.

use serde::{Deserialize, Serialize};

use crate::fleet::reconcile::report::ObjectName;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Rollouts {
    pub(crate) rollouts: Vec<RolloutStatus>,
    /// The other scopes at which the caller has a rollout.
    pub(crate) elsewhere: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RolloutStatus {
    /// A rollout of cluster-scoped objects alone has none.
    pub(crate) namespace: Option<String>,
    pub(crate) revision: String,
    pub(crate) phase: Phase,
    /// `None` is the person who runs the proxy.
    pub(crate) started_by: Option<String>,
    pub(crate) age_seconds: u64,
    pub(crate) stages: Vec<StageStatus>,
    pub(crate) objects: Vec<ObjectStatus>,
    /// How many objects are left out because the caller may not read them.
    pub(crate) hidden_objects: usize,
    pub(crate) waits_for: Vec<Wait>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Phase {
    Soaking,
    Progressing,
    NeedsApproval,
    /// The rollout does not go on until someone changes something.
    Stopped,
}

impl Phase {
    pub(crate) const ALL: [Self; 4] = [
        Self::Soaking,
        Self::Progressing,
        Self::NeedsApproval,
        Self::Stopped,
    ];

    /// A rollout needs approval only once it waits for nothing else.
    pub(crate) fn of(waits: &[Wait]) -> Self {
        let has = |phase: Self| waits.iter().any(|wait| wait.cause.phase() == phase);
        let order = [
            Self::Stopped,
            Self::Progressing,
            Self::Soaking,
            Self::NeedsApproval,
        ];
        order
            .into_iter()
            .find(|it| has(*it))
            .unwrap_or(Self::Progressing)
    }

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Soaking => "soaking",
            Self::Progressing => "progressing",
            Self::NeedsApproval => "approval",
            Self::Stopped => "stopped",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StageStatus {
    /// The first stage is 1.
    pub(crate) stage: usize,
    pub(crate) members: Vec<String>,
    /// Those of the members that have yet to get some write.
    pub(crate) waiting: Vec<String>,
    pub(crate) soak_seconds: u64,
    pub(crate) approval: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ObjectStatus {
    pub(crate) object: ObjectName,
    /// The verb of each write, oldest first.
    pub(crate) writes: Vec<String>,
    pub(crate) users: Vec<String>,
    /// The members that have yet to get some of the writes.
    pub(crate) waiting: Vec<String>,
}

/// One thing that keeps a rollout from going on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Wait {
    pub(crate) cause: Cause,
    pub(crate) member: Option<String>,
    pub(crate) object: Option<ObjectName>,
    pub(crate) reason: String,
    pub(crate) soak_left_seconds: Option<u64>,
}

impl Wait {
    pub(super) fn new(cause: Cause, reason: impl Into<String>) -> Self {
        Self {
            cause,
            member: None,
            object: None,
            reason: reason.into(),
            soak_left_seconds: None,
        }
    }

    pub(super) fn on(mut self, member: &str) -> Self {
        self.member = Some(member.to_owned());
        self
    }

    pub(super) fn about(mut self, object: ObjectName) -> Self {
        self.object = Some(object);
        self
    }

    pub(super) fn hide_object(&mut self) {
        (self.object, self.reason) = (None, "an object that you may not read".to_owned());
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Cause {
    /// Writes are still arriving, or being passed on.
    Writing,
    NotReady,
    MemberDown,
    Soak,
    Approval,
    /// A copy on an earlier stage will not become ready by waiting.
    Failed,
    /// A member has refused a write at the gate.
    Refused,
    /// A member does not hold what a write was made for, which a promotion overrules.
    Conflict,
    Aborting,
}

impl Cause {
    fn phase(self) -> Phase {
        match self {
            Self::Writing | Self::NotReady | Self::MemberDown => Phase::Progressing,
            Self::Soak => Phase::Soaking,
            Self::Approval => Phase::NeedsApproval,
            Self::Failed | Self::Refused | Self::Conflict | Self::Aborting => Phase::Stopped,
        }
    }
}

/// What a promotion would do. The client shows it, and sends it back to have it done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Promotion {
    pub(crate) revision: String,
    pub(crate) members: Vec<String>,
    pub(crate) objects: Vec<ObjectStatus>,
    /// What the rollout waits for, and would wait for no longer.
    pub(crate) skips: Vec<Wait>,
    /// The members on which a conflict is overruled.
    pub(crate) overrules: Vec<String>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Promoted {
    pub(crate) revision: String,
    pub(crate) members: Vec<String>,
    /// Those of the members that do not have everything yet.
    pub(crate) waiting: Vec<String>,
    pub(crate) waits_for: Vec<Wait>,
}

/// What an abort would do, or has done.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Abort {
    pub(crate) revision: String,
    /// The objects whose waiting writes are dropped.
    pub(crate) dropped: Vec<ObjectStatus>,
    pub(crate) steps: Vec<AbortStep>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct AbortStep {
    pub(crate) action: AbortAction,
    pub(crate) member: String,
    pub(crate) object: ObjectName,
    /// The volume claims and unmanaged objects that the copy's deletion takes with it.
    pub(crate) takes: Vec<ObjectName>,
    pub(crate) note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum AbortAction {
    Revert,
    Delete,
    Recreate,
    /// The rollout has created the copy, and deleting it would delete data.
    Leave,
}
