//! Turns the object that a client knows into one member's copy, and back.
//!
//! `from_member(to_member(x))` is `x`, and a change is made to a copy as
//! `to_member(change(from_member(copy)))`.

use serde_json::Value;

use crate::api::object;
use crate::schema::path::visit;

pub(crate) const OWNERS: &[&str] = &["metadata", "ownerReferences", "*"];

/// The places, besides its owners, where a kind refers to another object by uid. Such a reference
/// does no harm where it leads nowhere.
pub(crate) fn other_references(kind: &str) -> &'static [&'static [&'static str]] {
    match kind {
        "Event" => &[&["involvedObject"], &["regarding"], &["related"]],
        "PersistentVolume" => &[&["spec", "claimRef"]],
        "TokenRequest" => &[&["spec", "boundObjectRef"]],
        _ => &[],
    }
}

/// The values that one member has in place of those that the client knows.
#[derive(Clone, Debug, Default)]
pub(crate) struct MemberValues {
    /// Each uid by which the client refers to an object, with that object's uid on the member.
    pub(crate) uids: Vec<(String, String)>,
    /// How far the generation that the client saw is ahead of this copy's. Each member counts
    /// generations by itself.
    pub(crate) generations_behind: i64,
}

impl MemberValues {
    pub(crate) fn to_member(&self, mut object: Value) -> Value {
        replace_uids(
            &mut object,
            self.uids.iter().map(|(shown, own)| (shown, own)),
        );
        shift_observations(&mut object, self.generations_behind.saturating_neg());
        object
    }

    #[allow(
        clippy::wrong_self_convention,
        reason = "it is the inverse of `to_member`"
    )]
    pub(crate) fn from_member(&self, mut copy: Value) -> Value {
        replace_uids(&mut copy, self.uids.iter().map(|(shown, own)| (own, shown)));
        shift_observations(&mut copy, self.generations_behind);
        copy
    }
}

fn replace_uids<'a>(
    object: &mut Value,
    pairs: impl Iterator<Item = (&'a String, &'a String)> + Clone,
) {
    let others = other_references(object["kind"].as_str().unwrap_or_default());
    for path in others.iter().chain([&OWNERS]) {
        visit(object, *path, &mut |reference| {
            if let Some((_, to)) = pairs.clone().find(|(from, _)| reference["uid"] == **from) {
                object::set(reference, &["uid"], to.as_str());
            }
        });
    }
}

fn shift_observations(object: &mut Value, by: i64) {
    const OBSERVATIONS: [&[&str]; 3] = [
        &["status", "observedGeneration"],
        &["status", "conditions", "*", "observedGeneration"],
        &[
            "status",
            "parents",
            "*",
            "conditions",
            "*",
            "observedGeneration",
        ],
    ];
    for path in OBSERVATIONS {
        visit(object, path, &mut |observed| {
            if let Some(generation) = observed.as_i64() {
                *observed = generation.saturating_add(by).into();
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_copy_reads_back_as_the_object_that_it_was_made_from() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut changed = 0;
        for _ in 0..500 {
            let known = random.usize(0..4);
            let values = MemberValues {
                uids: (0..known)
                    .map(|n| (format!("fleet-{n}"), format!("own-{n}")))
                    .collect(),
                generations_behind: random.i64(-50..50),
            };
            let mut reference = || json!({"uid": format!("fleet-{}", random.usize(0..6))});
            let (owners, claim) = ([reference(), reference()], reference());
            let object = json!({
                "kind": random.choice(["PersistentVolume", "Deployment"]),
                "metadata": {"ownerReferences": owners},
                "spec": {"claimRef": claim},
                "status": {"conditions": [{"observedGeneration": random.i64(0..99)}, {}]},
            });
            let copy = values.to_member(object.clone());
            changed += usize::from(copy != object);
            assert_eq!(values.from_member(copy), object);
        }
        assert!(
            changed > 450,
            "only {changed} copies differed from their object"
        );
    }
}
