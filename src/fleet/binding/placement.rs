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
