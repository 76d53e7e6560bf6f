//! The annotation that narrows where an object goes. Pure.
//!
//! It holds member names (`east,west`) or a selector over the members' labels (`env=prod`). A
//! list of bare words is always names. An object goes only where both its own annotation and its
//! namespace's allow.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::api::object;
use crate::api::selector::{LabelSelector, SelectorError};

pub(crate) const PLACEMENT: &str = "kubemeld.io/placement";

/// What scheduling knows of a member.
#[derive(Clone, Copy)]
pub(crate) struct Candidate<'a> {
    pub(crate) name: &'a str,
    pub(crate) labels: &'a BTreeMap<String, String>,
    /// The name of every scope that the member is in.
    pub(crate) fleets: &'a [String],
    pub(crate) read_only: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    Anywhere,
    Names(Vec<String>),
    Labels(LabelSelector),
}

impl Placement {
    /// The placement that an object, or a namespace, asks for.
    pub(crate) fn of(object: &Value) -> Result<Self, SelectorError> {
        Self::parse(object::annotation(object, PLACEMENT))
    }

    /// An empty text names no member: it is more likely an unset variable than a wish for all.
    pub(crate) fn parse(text: Option<&str>) -> Result<Self, SelectorError> {
        let Some(text) = text else {
            return Ok(Self::Anywhere);
        };
        if text.contains(['=', '!', '(', '<', '>']) {
            return LabelSelector::parse(text).map(Self::Labels);
        }
        let names = text.split(',').map(str::trim);
        let names = names.filter(|name| !name.is_empty()).map(str::to_owned);
        Ok(Self::Names(names.collect()))
    }

    pub(crate) fn selects(&self, name: &str, labels: &BTreeMap<String, String>) -> bool {
        match self {
            Self::Anywhere => true,
            Self::Names(names) => names.iter().any(|listed| listed == name),
            Self::Labels(selector) => selector.matches(|key| labels.get(key).map(String::as_str)),
        }
    }

    /// A warning if a selector takes a member's name for a label, as `!west` does, which selects
    /// every member that has no label `west`.
    pub(crate) fn mistaken_name(&self, members: &[Candidate<'_>]) -> Option<String> {
        let Self::Labels(selector) = self else {
            return None;
        };
        let key = selector.keys().find(|key| {
            members.iter().any(|it| it.name == *key)
                && !members.iter().any(|it| it.labels.contains_key(*key))
        })?;
        Some(format!(
            "the selector has the key {key:?}, which is a member's name and no member's label; \
             to choose members by name, list the ones that you want, as in `east,north`"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_or_labels_select_a_member() {
        let labels = BTreeMap::from([("env".to_owned(), "prod".to_owned())]);
        let cases = [
            ("east", true),
            (" west , east\n", true),
            ("west", false),
            ("env", false),
            ("", false),
            ("env=prod", true),
            ("env in (dev, prod),!gpu", true),
            ("env!=prod", false),
        ];
        for (text, want) in cases {
            let placement = Placement::parse(Some(text)).expect(text);
            assert_eq!(placement.selects("east", &labels), want, "{text:?}");
        }
        assert!(Placement::parse(Some("env in (prod")).is_err());
    }
}
