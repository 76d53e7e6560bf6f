//! One member's part in a write, and the states that it goes through.

use serde_json::Value;

use crate::api::{ApiError, Reply, Request};
use crate::fleet::binding::MemberId;
use crate::fleet::binding::variant::Variant;
use crate::fleet::change::Change;

/// Each uid by which the client refers to an object, with that object's uid on one member.
pub(crate) type Uids = Vec<(String, String)>;

#[derive(Clone, Debug)]
pub(crate) struct MemberWrite {
    pub(super) member: MemberId,
    /// The member's copy as it was last read; `None` if the member is to get one.
    pub(super) copy: Option<Value>,
    /// The copy's generation when the write was planned.
    pub(super) generation: Option<i64>,
    pub(super) uids: Uids,
    /// The member's overrides and share. Without one, the write is made to the copy as it really is.
    pub(super) variant: Option<Variant>,
    pub(super) state: State,
    /// What the member answered to the write, or else to its dry run.
    pub(super) reply: Option<Reply>,
    /// What a later write has done to this copy already, which this write must not undo.
    pub(super) later: Option<Change>,
    pub(super) failure: Option<ApiError>,
    /// Why the member refused the dry run, where that does not refuse the write.
    pub(super) dry_run_refusal: Option<ApiError>,
    /// What the writes that wait in a rollout make of the copy. The dry run starts from there, so
    /// that it tries the net change.
    pub(super) after_waiting: Option<Value>,
    pub(super) early_dry_run: Option<Box<EarlyDryRun>>,
}

/// A dry run that the member passed while the write was being planned.
#[derive(Clone, Debug)]
pub(super) struct EarlyDryRun {
    pub(super) sent: Request,
    pub(super) reply: Reply,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// The write has yet to be sent.
    Pending,
    /// The write has yet to be sent, to a member whose webhook cannot take a dry run.
    NoDryRun,
    /// The copy is as the write wants it already.
    Unchanged,
    Written,
    /// The member is of a later stage, and gets the write when its rollout reaches it.
    Staged,
    /// The member is of a later stage, and has no need of the write.
    Spared,
    /// The copy was deleted meanwhile, or the member lacks the namespace.
    Gone,
    /// The member failed, and is to get the write from the journal.
    Unavailable,
    /// The member that was written first failed, and may or may not have the write.
    Unknown,
    /// The member refused the write, although its dry run had passed.
    Refused,
}

/// The part of a member that was down when the write was planned, or whose copy a rollout has yet
/// to create. It goes only to the journal.
#[derive(Clone, Debug)]
pub(crate) struct QueuedWrite {
    pub(super) member: MemberId,
    pub(super) why: ApiError,
    /// Whether the member is to get a copy if it has none.
    pub(super) adds: bool,
    /// Whether the member should have a copy.
    pub(super) is_expected: bool,
    /// Whether the member gets the write when its rollout reaches it, and not when it returns.
    pub(super) is_staged: bool,
    pub(super) variant: Option<Variant>,
}

impl MemberWrite {
    pub(super) fn new(member: MemberId, copy: Option<Value>, uids: Uids) -> Self {
        let generation = copy
            .as_ref()
            .and_then(|it| it["metadata"]["generation"].as_i64());
        Self {
            member,
            copy,
            generation,
            uids,
            variant: None,
            state: State::Pending,
            reply: None,
            later: None,
            failure: None,
            dry_run_refusal: None,
            after_waiting: None,
            early_dry_run: None,
        }
    }

    /// A state of the member's copy in the terms that all members share, without overrides and shares.
    pub(super) fn shared_form(&self, copy: &Value) -> Value {
        let Some(variant) = &self.variant else {
            return copy.clone();
        };
        let mut shared = variant.from_member(copy.clone());
        variant.strip_shares(&mut shared);
        shared
    }

    pub(super) fn fail(&mut self, state: State, failure: ApiError) {
        (self.state, self.reply, self.failure) = (state, None, Some(failure));
    }

    /// Whether the member should get the write and is not known to have it.
    pub(super) fn is_undelivered(&self) -> bool {
        self.is_pending() || self.state == State::Staged || self.failure.is_some()
    }

    pub(super) fn may_be_written(&self) -> bool {
        matches!(self.state, State::Written | State::Unknown)
    }

    pub(super) fn is_pending(&self) -> bool {
        matches!(self.state, State::Pending | State::NoDryRun)
    }
}
