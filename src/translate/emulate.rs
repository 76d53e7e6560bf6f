//! What a member lacks beyond versions and fields, made from what it has.

pub(super) mod eviction;
pub(super) mod initial_events;
pub(super) mod rollback;
pub(super) mod scale;
