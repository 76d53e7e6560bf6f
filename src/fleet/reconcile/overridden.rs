//! What the overrides that are now configured make of an object's copies. Pure.

use serde_json::Value;

use crate::api::{Target, object};
use crate::fleet::Scope;
use crate::fleet::binding::MemberId;
use crate::fleet::binding::overrides::{Mistake, OVERRIDES};
use crate::fleet::binding::overriding::{Overriding, accepted_annotation};
use crate::fleet::binding::variant::Variant;

/// The copies of one object as their members store them.
pub(super) struct Overridden<'a> {
    pub(super) scope: &'a Scope,
    pub(super) target: Target,
    pub(super) source: &'a Value,
    pub(super) stored: Vec<&'a Value>,
}

impl Overridden<'_> {
    /// Whether the source has overrides of its own that did not come through a fleet. Nobody then
    /// knows which ones the copies should have, so they keep theirs.
    pub(super) fn is_in_doubt(&self) -> bool {
        object::annotation(self.source, OVERRIDES)
            != accepted_annotation(self.stored.iter().copied())
    }

    /// The variant that gives every field of a member's copy its override anew.
    pub(super) fn variant(&self, member: MemberId) -> Result<Variant, Mistake> {
        let (scope, accepted) = (self.scope, accepted_annotation(self.stored.iter().copied()));
        let overriding = Overriding::of(
            &scope.policy.overrides,
            scope.versions_of(&self.target),
            self.source,
            accepted,
        )?;
        Ok(Variant {
            refreshes: !self.is_in_doubt(),
            ..overriding.variant(&scope.members[member].candidate())?
        })
    }
}
