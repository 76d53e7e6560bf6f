//! What a journal entry holds: a write, its caller, and what it expects of each member's copy.
//!
//! The record holds the computed change and never the client's patch, so nothing is evaluated twice.

use std::sync::Arc;

use http::{HeaderValue, Method, header};
use indexmap::IndexMap;

use crate::api::{Caller, Request, object};
use crate::fleet::binding::MemberId;
use crate::fleet::binding::variant::Variant;
use crate::fleet::change::Change;
use crate::fleet::scope::Scope;
use crate::fleet::write::operation::Operation;
use crate::fleet::write::plan::Plan;

pub(super) struct JournalRecord {
    pub(super) caller: Arc<Caller>,
    /// The client's `User-Agent`, from which a member derives the field manager.
    pub(super) user_agent: Option<String>,
    pub(super) operation: Operation,
    /// What the write does to the first copy that it changes.
    pub(super) effect: Change,
    pub(super) members: IndexMap<String, MemberRecord>,
}

#[derive(Default)]
pub(super) struct MemberRecord {
    /// The member's address, for a journal that outlives the kubeconfig. It is not kept in a shared
    /// journal, whose replicas may each reach a member at an address of their own.
    pub(super) address: Option<String>,
    /// The uid of the member's `kube-system` namespace, if that was known.
    pub(super) cluster: Option<String>,
    /// The member's own uid for its copy, if the copy was read.
    pub(super) uid: Option<String>,
    pub(super) generation: Option<i64>,
    /// Whether the member is to get a copy if it has none.
    pub(super) adds: bool,
    /// Whether a person should hear of it if the member has no copy of this object.
    pub(super) is_expected: bool,
    /// This member's change, if it differs from [`JournalRecord::effect`].
    pub(super) effect: Option<Change>,
    pub(super) variant: Option<Variant>,
}

impl JournalRecord {
    pub(super) fn of(scope: &Scope, origin: &Request, plan: &Plan) -> Self {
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
                ..MemberRecord::default()
            };
            members.extend([identify(write.member, record)]);
        }
        members.extend(plan.queued.iter().map(|write| {
            let (adds, is_expected) = (write.adds, write.is_expected);
            identify(
                write.member,
                MemberRecord {
                    adds,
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
            members,
        }
    }

    /// The request that each replayed request derives from, so that it is the caller's.
    pub(super) fn origin(&self) -> Request {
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
