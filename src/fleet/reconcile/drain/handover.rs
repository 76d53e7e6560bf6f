//! Decides which members go on with one object of a drained member.

use serde_json::Value;

use crate::api::{ApiError, Query, object};
use crate::fleet::Scope;
use crate::fleet::binding::mark::{self, Mark};
use crate::fleet::binding::split::{SPLIT, Split};
use crate::fleet::object::copies::Copies;
use crate::fleet::reconcile::members::{self, member_named};

/// What the person has asked for.
pub(super) struct Options {
    pub(super) member: usize,
    /// The members that are to take over; any that can, if there is none.
    pub(super) to: Vec<usize>,
    pub(super) delete_data: bool,
    pub(super) move_without_data: bool,
}

impl Options {
    pub(super) fn of(scope: &Scope, query: &Query) -> Result<Self, ApiError> {
        // A narrower scope could not tell whether some other member holds an object.
        if scope.name != "/" {
            return Err(ApiError::bad_request(
                "a member is drained from all fleets at once: use the context fleet",
            ));
        }
        let member = member_named(scope, query.get("member").unwrap_or_default())?;
        let to = members::all_named(scope, query, "to")?;
        if to.contains(&member) || scope.members.len() == 1 {
            return Err(ApiError::bad_request(format!(
                "{:?} can only be drained to another member",
                scope.member_name(member)
            )));
        }
        for member in to.iter().chain([&member]) {
            members::check_takes_writes(scope, *member)?;
        }
        Ok(Self {
            member,
            to,
            delete_data: query.flag("deleteData"),
            move_without_data: query.flag("moveWithoutData"),
        })
    }
}

#[derive(Default)]
pub(super) struct Handover {
    /// The other members that hold the object, and are meant to.
    pub(super) keepers: Vec<usize>,
    /// The members that take the drained one's place, whether or not they hold a copy yet.
    pub(super) to: Vec<usize>,
    /// Whether the drained member has a weight or a share to pass on.
    pub(super) has_share: bool,
}

impl Handover {
    /// `copy` is the drained member's. `can_take` tells the members that could be given a copy.
    /// The error says why the object cannot be moved.
    pub(super) fn of(
        scope: &Scope,
        options: &Options,
        (copy, kind): (&Value, &str),
        copies: &Copies,
        can_take: impl Fn(usize) -> bool,
    ) -> Result<Self, String> {
        let (binding, name) = (scope.binding(copy, kind), scope.member_name(options.member));
        let holds = |member: &usize| {
            copies
                .on(*member)
                .is_some_and(|it| is_live_copy(it, copy, kind))
        };
        let others = |members: &[usize]| {
            Vec::from_iter(members.iter().copied().filter(|it| *it != options.member))
        };
        let mut keepers = others(&binding.wanted);
        keepers.retain(holds);
        let split = object::annotation(copy, SPLIT).and_then(|it| Split::parse(it).ok());
        let split = split.map(|it| it.after_drains(copy, kind));
        let weighs = |member: &usize| {
            split
                .as_ref()
                .is_some_and(|it| it.weight(scope.member_name(*member)) > 0)
        };
        let has_share = weighs(&options.member) && binding.selected.contains(&options.member);
        let drains = Mark::drains_of(copy, kind);
        let needs_successor = keepers.is_empty()
            || has_share && (!options.to.is_empty() || !keepers.iter().any(weighs));
        if !needs_successor {
            return Ok(Self {
                keepers,
                to: Vec::new(),
                has_share,
            });
        }
        let is_able = |member: &usize| {
            let is_free = copies.on(*member).is_none() && can_take(*member);
            !scope.members[*member].read_only
                && !drains.contains_key(scope.member_name(*member))
                && (holds(member) || is_free)
        };
        let choices = match options.to.is_empty() {
            true => vec![
                keepers.clone(),
                others(&binding.wanted),
                others(&binding.eligible),
            ],
            false => vec![options.to.clone()],
        };
        let mut able = choices
            .into_iter()
            .map(|it| Vec::from_iter(it.into_iter().filter(is_able)));
        let to = able.find(|it| !it.is_empty()).ok_or_else(|| {
            let which = if options.to.is_empty() { "no other member of its fleet" } else { "no member of --to" };
            format!("{which} can take it from {name}: each lacks its namespace or its kind, has another object of that name, or was drained")
        })?;
        Ok(Self {
            keepers,
            to,
            has_share,
        })
    }
}

/// Whether `other` is of the same managed object as `copy`, and is not being deleted.
pub(super) fn is_live_copy(other: &Value, copy: &Value, kind: &str) -> bool {
    let uid = |it: &Value| Mark::of(it, kind).map(|mark| mark.uid);
    mark::is_managed(other, kind)
        && uid(other).is_none_or(|it| Some(it) == uid(copy))
        && !object::is_terminating(other)
}
