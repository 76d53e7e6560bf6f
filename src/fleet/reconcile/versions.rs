//! Each version of each kind against each member, for `kubemeld versions`.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::members;
use crate::api::{ApiError, Query, object};
use crate::fleet::Scope;
use crate::translate::offer::{Offer, Offers};

#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) members: Vec<Member>,
    pub(crate) versions: Vec<Row>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Member {
    pub(crate) name: String,
    pub(crate) release: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Row {
    pub(crate) kind: String,
    pub(crate) api_version: String,
    pub(crate) resource: String,
    pub(crate) members: indexmap::IndexMap<String, Support>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "support", rename_all = "camelCase")]
pub(crate) enum Support {
    Native,
    Translated {
        to: String,
    },
    Unavailable {
        reason: String,
    },
    /// The member could not be asked.
    Unknown,
}

/// The query may list `members` and `kinds`.
pub(super) fn of_scope(scope: &Scope, query: &Query) -> Result<Report, ApiError> {
    let named = members::all_named(scope, query, "members")?;
    let members = scope
        .everyone()
        .filter(|it| named.is_empty() || named.contains(it));
    let offers: Vec<_> = members
        .map(|it| scope.members[it].translator.offers().clone())
        .collect();
    let kinds = query.get("kinds").into_iter().flat_map(|it| it.split(','));
    Report::new(&offers, &kinds.collect::<Vec<&str>>())
}

impl Report {
    /// `wanted` are kinds in any spelling that kubectl takes; all of them if there is none.
    pub(crate) fn new(members: &[Arc<Offers>], wanted: &[&str]) -> Result<Self, ApiError> {
        let offers = members.iter();
        let offers: Vec<_> = offers
            .map(|one| (one.member().name(), one.current()))
            .collect();
        let known: BTreeSet<_> = offers
            .iter()
            .flat_map(|(_, offer)| known_to(offer))
            .collect();
        let is_named = |name: &str, row: &[&str; 4]| {
            offers.iter().any(|(_, offer)| is_named(offer, name, *row))
        };
        let is_any_reached = offers.iter().any(|(_, offer)| offer.snapshot().is_some());
        if let Some(name) = wanted
            .iter()
            .find(|name| is_any_reached && !known.iter().any(|row| is_named(name, row)))
        {
            let hint = members::suggestion(name, known.iter().map(|[_, plural, ..]| *plural));
            return Err(ApiError::bad_request(format!(
                "no member has a kind named {name:?}; `kubemeld versions` alone lists them all{hint}"
            )));
        }
        let shown = known
            .into_iter()
            .filter(|row| wanted.is_empty() || wanted.iter().any(|name| is_named(name, row)));
        let rows = shown.map(|[kind, plural, group, version]| Row {
            kind: kind.to_owned(),
            api_version: object::join_api_version(group, version),
            resource: plural.to_owned(),
            members: (offers.iter())
                .map(|(name, offer)| (name.to_string(), Support::of(offer, group, version, plural)))
                .collect(),
        });
        let members = offers.iter().map(|(name, offer)| Member {
            name: name.to_string(),
            release: offer.release().map(|release| release.to_string()),
            error: offer.check_reached().err().map(|error| error.to_string()),
        });
        Ok(Self {
            members: members.collect(),
            versions: rows.collect(),
        })
    }
}

/// Whether `word` is a row's kind, plural or short name. A group after it stands for all the groups
/// that the kind has been in.
fn is_named(offer: &Offer, word: &str, [kind, plural, group, version]: [&str; 4]) -> bool {
    let (name, suffix) = word.split_once('.').unwrap_or((word, group));
    let family = offer.registry().by_group_resource(group, plural);
    let twins = family
        .iter()
        .flat_map(|it| it.versions())
        .map(|it| (it.group(), it.name()));
    let versions: Vec<(&str, &str)> = twins.chain([(group, version)]).collect();
    let offered = versions
        .iter()
        .filter_map(|(group, version)| offer.find(group, version, plural));
    let short_names = offered
        .flat_map(|it| &it.resource.short_names)
        .map(String::as_str);
    // No member may be old enough to tell this one.
    let forgotten = (plural == "podsecuritypolicies").then_some("psp");
    let mut names = [kind, plural]
        .into_iter()
        .chain(short_names)
        .chain(forgotten);
    names.any(|it| it.eq_ignore_ascii_case(name))
        && versions.iter().any(|(group, version)| {
            suffix == *group || suffix.split_once('.') == Some((version, group))
        })
}

/// Kind, plural, group and version of what the member offers, and of what it might.
fn known_to(offer: &Offer) -> impl Iterator<Item = [&str; 4]> {
    let offered = offer.resources().map(|offered| {
        let resource = &offered.resource;
        [
            &resource.kind,
            &resource.plural,
            &resource.group,
            &resource.version,
        ]
        .map(String::as_str)
    });
    let convertible = offer.registry().families().iter().flat_map(|family| {
        let versions = family.versions().iter();
        versions.map(|version| {
            [
                family.kind(),
                family.plural(),
                version.group(),
                version.name(),
            ]
        })
    });
    offered.chain(convertible)
}

impl Support {
    fn of(offer: &Offer, group: &str, version: &str, plural: &str) -> Self {
        match offer.lookup(group, version, plural) {
            Ok(offered) if offered.is_native() => Self::Native,
            Ok(offered) => Self::Translated {
                to: offered.target().api_version(),
            },
            Err(_) if offer.snapshot().is_none() => Self::Unknown,
            Err(reason) => Self::Unavailable {
                reason: reason.to_string(),
            },
        }
    }

    pub(crate) fn word(&self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Translated { .. } => "translated",
            Self::Unavailable { .. } => "unavailable",
            Self::Unknown => "unknown",
        }
    }
}
