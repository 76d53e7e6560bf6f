//! Finds the overrides that one object has, from the config file and from its own annotation. Pure.
//!
//! Anyone who can write to one member can put the annotation on a copy there. So it counts only if
//! a write through a fleet sets it, or if every copy has the digest that such a write leaves.

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_128;

use super::overrides::displaced::ACCEPTED;
use super::overrides::{Entry, Mistake, OVERRIDES, Override, Versions, parse_annotation};
use super::placement::Candidate;
use super::variant::Variant;
use crate::api::object;

/// An override of these kinds could grant on one member what nobody has seen in the object.
const GUARDED_GROUPS: [&str; 2] = ["rbac.authorization.k8s.io", "admissionregistration.k8s.io"];

/// The entries that hold for one state of an object, in the order in which they are made.
#[derive(Default)]
pub(crate) struct Overriding<'a> {
    configured: Vec<&'a Entry>,
    own: Vec<Entry>,
    accepted: Option<String>,
    versions: Versions,
}

/// The text of the annotation that came through a fleet, if some copy still has that.
pub(crate) fn accepted_annotation<'a>(
    copies: impl Iterator<Item = &'a Value> + Clone,
) -> Option<&'a str> {
    let mut texts = copies
        .clone()
        .filter_map(|copy| object::annotation(copy, OVERRIDES));
    texts.find(|text| {
        let digest = digest(text);
        copies
            .clone()
            .all(|copy| object::annotation(copy, ACCEPTED) == Some(&digest))
    })
}

/// Why an object's annotation has no effect, and what to do.
pub(crate) fn unaccepted_warning() -> String {
    format!(
        "{OVERRIDES} is not evaluated, since it was not set through a fleet on every copy; \
         apply or set it again here"
    )
}

fn digest(text: &str) -> String {
    format!("{:032x}", xxh3_128(text.as_bytes()))
}

impl<'a> Overriding<'a> {
    /// `annotation` is the text of the object's own entries, if they count.
    pub(crate) fn of(
        configured: &'a [Entry],
        versions: Versions,
        object: &Value,
        annotation: Option<&str>,
    ) -> Result<Self, Mistake> {
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap_or_default());
        if annotation.is_some()
            && GUARDED_GROUPS.contains(&object::split_api_version(api_version).0)
        {
            return Err(Mistake {
                entry: OVERRIDES.to_owned(),
                problem: format!(
                    "a {kind} cannot have this annotation; put the override in kubemeld's config file"
                ),
            });
        }
        let groups = versions.groups(api_version);
        let configured = configured
            .iter()
            .filter(|entry| entry.matches(object, kind, &groups));
        Ok(Self {
            configured: configured.collect(),
            own: annotation
                .map(parse_annotation)
                .transpose()?
                .unwrap_or_default(),
            accepted: annotation.map(digest),
            versions,
        })
    }

    /// Warnings about the object's own entries that select no member, or select by mistake.
    pub(crate) fn doubts(&self, members: &[Candidate<'_>]) -> Vec<String> {
        self.own
            .iter()
            .filter_map(|entry| entry.doubt(members))
            .collect()
    }

    pub(crate) fn variant(&self, member: &Candidate<'_>) -> Result<Variant, Mistake> {
        Ok(Variant {
            overrides: self.resolve(member)?,
            accepted: self.accepted.clone(),
            versions: self.versions.clone(),
            ..Variant::default()
        })
    }

    /// The variant of a write that takes the object from the state `earlier` to this one.
    pub(crate) fn variant_after(
        &self,
        earlier: &Self,
        member: &Candidate<'_>,
    ) -> Result<Variant, Mistake> {
        let mut variant = self.variant(member)?;
        let earlier = earlier.resolve(member).unwrap_or_default();
        variant.earlier = (earlier != variant.overrides).then_some(earlier);
        Ok(variant)
    }

    fn resolve(&self, member: &Candidate<'_>) -> Result<Vec<Override>, Mistake> {
        let entries = self.configured.iter().copied().chain(&self.own);
        let selecting = entries.filter(|entry| entry.selects(member));
        selecting.map(|entry| entry.resolve(member)).collect()
    }
}
