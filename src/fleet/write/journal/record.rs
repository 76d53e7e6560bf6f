//! What a journal entry holds: a write, its caller, and what it expects of each member's copy.
//!
//! The record holds the computed change and never the client's patch, so nothing is evaluated twice.

use std::sync::Arc;

use http::{HeaderValue, Method, header};
use indexmap::IndexMap;

use super::trials::Trials;
use crate::api::{Caller, Request, object};
use crate::fleet::binding::MemberId;
use crate::fleet::binding::variant::Variant;
use crate::fleet::change::Change;
use crate::fleet::scope::Scope;
use crate::fleet::write::operation::Operation;
use crate::fleet::write::plan::Plan;

pub(crate) struct JournalRecord {
    pub(crate) caller: Arc<Caller>,
    /// The client's `User-Agent`, from which a member derives the field manager.
    pub(crate) user_agent: Option<String>,
    pub(crate) operation: Operation,
    /// What the write does to the first copy that it changes.
    pub(crate) effect: Change,
    /// What takes the write back on that copy, in the terms that all members share. Only a staged
    /// write has it.
    pub(crate) undo: Option<Change>,
    pub(crate) members: IndexMap<String, MemberRecord>,
}

#[derive(Default)]
pub(crate) struct MemberRecord {
    /// The member's address, for a journal that outlives the kubeconfig. It is not kept in a shared
    /// journal, whose replicas may each reach a member at an address of their own.
    pub(crate) address: Option<String>,
    /// The uid of the member's `kube-system` namespace, if that was known.
    pub(crate) cluster: Option<String>,
    /// The member's own uid for its copy, if the copy was read.
    pub(crate) uid: Option<String>,
    pub(crate) generation: Option<i64>,
    /// Whether the member is to get a copy if it has none.
    pub(crate) adds: bool,
    /// Whether a member that was down had been given a copy before a staged write.
    pub(crate) was_bound: bool,
    /// Whether a person should hear of it if the member has no copy of this object.
    pub(crate) is_expected: bool,
    /// This member's change, if it differs from [`JournalRecord::effect`].
    pub(crate) effect: Option<Change>,
    pub(crate) variant: Option<Variant>,
    /// What takes a staged write back on this member's copy, if the member has tried the write.
    pub(crate) undo: Option<Change>,
    /// The content of the copy that a staged write creates, on the first member only.
    pub(crate) created: Option<Change>,
}

impl JournalRecord {
    pub(crate) fn of(scope: &Scope, origin: &Request, plan: &Plan) -> Self {
        let identify = |member: MemberId, record: MemberRecord| {
            let cluster = scope.members[member].translator.member();
            let address =
                Some(cluster.address()).filter(|it| !it.is_empty() && !scope.journal.is_shared());
            let record = MemberRecord {
                address: address.map(str::to_owned),
                cluster: cluster.cluster_uid().map(|uid| uid.to_string()),
                ..record
            };
            (cluster.name().to_owned(), record)
        };
        let (mut shared, mut members) = (None, IndexMap::new());
        let staged = plan.staging.as_ref().map(|_| Trials {
            scope,
            operation: &plan.operation,
        });
        let first = plan.writes.iter().find(|write| write.is_undelivered());
        for write in plan.writes.iter().filter(|write| write.is_undelivered()) {
            let (copy, effect) = (write.copy.as_ref(), plan.operation.effect(write));
            let is_own = *shared.get_or_insert_with(|| effect.clone()) != effect;
            let record = MemberRecord {
                uid: copy
                    .and_then(|copy| object::meta(copy, "uid"))
                    .map(str::to_owned),
                generation: write.generation,
                adds: copy.is_none(),
                is_expected: !copy.is_some_and(object::is_terminating),
                effect: is_own.then_some(effect),
                variant: write.variant.clone(),
                undo: staged.and_then(|it| it.own_undo(write)),
                created: staged
                    .filter(|_| members.is_empty())
                    .and_then(|it| it.created(write)),
                ..MemberRecord::default()
            };
            members.extend([identify(write.member, record)]);
        }
        let home = plan.current.objects().next().filter(|_| staged.is_some());
        let bound = home
            .map(|it| scope.binding(it, &plan.operation.kind).bound)
            .unwrap_or_default();
        members.extend(plan.queued.iter().map(|write| {
            let (adds, is_expected) = (write.adds, write.is_expected);
            identify(
                write.member,
                MemberRecord {
                    adds,
                    was_bound: bound.contains(&write.member),
                    is_expected,
                    variant: write.variant.clone(),
                    ..MemberRecord::default()
                },
            )
        }));
        let user_agent = origin.headers.get(header::USER_AGENT);
        Self {
            caller: origin.caller.clone(),
            user_agent: user_agent
                .and_then(|it| it.to_str().ok())
                .map(str::to_owned),
            operation: plan.operation.clone(),
            effect: shared.unwrap_or_default(),
            undo: staged
                .zip(first)
                .and_then(|(trials, first)| trials.shared_undo(first)),
            members,
        }
    }

    /// The request that each replayed request derives from, so that it is the caller's.
    pub(crate) fn origin(&self) -> Request {
        let mut origin = Request::new(
            Method::GET,
            self.operation.target.clone(),
            self.caller.clone(),
        );
        let user_agent = self
            .user_agent
            .as_deref()
            .and_then(|it| HeaderValue::from_str(it).ok());
        origin
            .headers
            .extend(user_agent.map(|it| (header::USER_AGENT, it)));
        origin
    }
}
