//! What a write will do on each member.

use crate::api::{ApiError, object};
use crate::fleet::binding::MemberId;
use crate::fleet::binding::mark::Mark;
use crate::fleet::binding::variant::Variant;
use crate::fleet::write::current::CurrentObject;
use crate::fleet::write::member_write::{MemberWrite, QueuedWrite, State};
use crate::fleet::write::operation::{Action, Operation, SendOptions};
use crate::fleet::write::referents::Referents;
use crate::fleet::write::request::WriteRequest;
use crate::journal::Staging;

pub(crate) struct Plan {
    pub(crate) current: CurrentObject,
    pub(crate) operation: Operation,
    /// The members that are up. Those with a copy come first, in member order.
    pub(crate) writes: Vec<MemberWrite>,
    /// The members that are down, and are to get the write when they return.
    pub(crate) queued: Vec<QueuedWrite>,
    /// Whether the write depends on the whole object being as it was read.
    pub(crate) is_conditional: bool,
    /// Whether this is a repair by `sync`. It is recorded although it has one target, and is sent
    /// even where the copy reads the same afterwards, as when a retained field takes effect.
    pub(crate) is_repair: bool,
    /// The mark that the copies get afterwards by a write of its own, since an apply cannot change
    /// it without a conflict.
    pub(crate) later_mark: Option<Mark>,
    /// The write's place in a rollout, if it is staged.
    pub(crate) staging: Option<Staging>,
    pub(crate) warnings: Vec<String>,
}

impl Plan {
    /// A plan without any member's write yet.
    pub(crate) fn new(current: CurrentObject, operation: Operation) -> Self {
        Self {
            current,
            operation,
            writes: Vec::new(),
            queued: Vec::new(),
            is_conditional: false,
            is_repair: false,
            later_mark: None,
            staging: None,
            warnings: Vec::new(),
        }
    }

    /// A plan that makes `action` on every copy, and queues it for the members that may have one.
    pub(super) fn for_copies(
        request: &WriteRequest,
        current: CurrentObject,
        action: Action,
        referents: &Referents,
    ) -> Result<Self, ApiError> {
        let operation = Operation {
            uid: current.uid().map(str::to_owned),
            options: request.options(),
            referents: referents.named().collect(),
            ..Operation::new(current.target(request), request.kind(), action)
        };
        let mut plan = Self::new(current, operation);
        plan.queued.clone_from(&plan.current.unavailable);
        for copy in &plan.current.copies.found {
            let uids = referents.on(request, copy.member)?;
            plan.writes.push(MemberWrite::new(
                copy.member,
                Some(copy.object.clone()),
                uids,
            ));
        }
        Ok(plan)
    }

    /// Every member that the write is for, whether or not it changes anything there.
    pub(crate) fn members(&self) -> impl Iterator<Item = MemberId> {
        let up = self
            .writes
            .iter()
            .filter(|write| write.state != State::Gone);
        let queued = self.queued.iter().map(|write| write.member);
        up.map(|write| write.member).chain(queued)
    }

    /// `is_asked_for` says that the client itself wants a dry run.
    pub(in crate::fleet::write) fn dry_run_options(&self, is_asked_for: bool) -> SendOptions {
        // Whether a replace needs a resourceVersion is for the member to say. A client's own dry run
        // is answered under the version that it named, so it must be made on that one.
        let is_replace = matches!(self.operation.action, Action::Replace(_));
        SendOptions {
            dry_run: true,
            fenced: self.is_conditional && (is_replace || is_asked_for),
        }
    }

    pub(crate) fn has_one_target(&self) -> bool {
        self.writes.len() + self.queued.len() <= 1
    }

    pub(crate) fn has_written(&self) -> bool {
        self.writes
            .iter()
            .any(|write| write.state == State::Written)
    }

    /// The members that have a copy or are to get one. A member that is down counts only then.
    pub(super) fn holders(&self) -> impl Iterator<Item = MemberId> {
        let added = self.queued.iter().filter(|write| write.adds);
        let added = added.map(|write| write.member);
        self.writes.iter().map(|write| write.member).chain(added)
    }

    /// Each member that is to get the write, with the place of its variant.
    pub(super) fn variants_mut(
        &mut self,
    ) -> impl Iterator<Item = (MemberId, &mut Option<Variant>)> {
        let up = self
            .writes
            .iter_mut()
            .map(|it| (it.member, &mut it.variant));
        up.chain(
            self.queued
                .iter_mut()
                .map(|it| (it.member, &mut it.variant)),
        )
    }

    pub(crate) fn variants(&self) -> impl Iterator<Item = (MemberId, &Variant)> {
        let up = self.writes.iter().map(|it| (it.member, &it.variant));
        let all = up.chain(self.queued.iter().map(|it| (it.member, &it.variant)));
        all.filter_map(|(member, variant)| Some((member, variant.as_ref()?)))
    }

    /// Whether `other` was planned for the same members, from the same versions of their copies.
    pub(crate) fn has_same_copies(&self, other: &Self) -> bool {
        fn read(plan: &Plan) -> impl Iterator<Item = (MemberId, Option<Option<&str>>)> {
            let up = plan.writes.iter().map(|write| {
                let version = write
                    .copy
                    .as_ref()
                    .and_then(|it| object::meta(it, "resourceVersion"));
                (write.member, Some(version))
            });
            up.chain(plan.queued.iter().map(|write| (write.member, None)))
        }
        read(self).eq(read(other))
    }

    pub(crate) fn into_warnings(self) -> Vec<String> {
        let replies = self.writes.into_iter().filter_map(|write| write.reply);
        replies
            .flat_map(|reply| reply.warnings)
            .chain(self.warnings)
            .collect()
    }
}

pub(crate) fn skip_warning(member: &str, why: &ApiError) -> String {
    format!("member {member:?} gets no copy: {}", why.message())
}
