//! Turns the documents of rule files into rule sets.
//!
//! It goes on after a mistake, so that one run reports them all. That is why it walks values by
//! hand: a derived deserializer stops at the first.

mod reader;
mod steps;

use std::cmp::Reverse;

use self::reader::Reader;
use super::mistake::{Location, Mistakes};
use super::set::{RuleSet, Spoke};
use super::source::{Document, Node};
use super::syntax;
use crate::api::object::split_api_version;
use crate::convert::{Registry, SideBySide, Version};

/// Complete only if no error was found.
#[derive(Debug, Default)]
pub(super) struct Rules {
    pub(super) sets: Vec<RuleSet>,
    pub(super) side_by_side: Vec<SideBySide>,
}

/// A kind in one group, which only one rule set may speak for.
struct Claim {
    at: Location,
    group: String,
    kind: String,
    plural: String,
}

/// The names that every rule set has.
struct Names<'a> {
    kind: &'a str,
    plural: &'a str,
}

pub(super) fn rules(documents: &[Document], mistakes: &mut Mistakes) -> Rules {
    let built_in = Registry::default();
    let mut reader = Reader {
        mistakes,
        built_in: &built_in,
    };
    let (mut rules, mut claims) = (Rules::default(), Vec::new());
    for document in documents {
        reader.document(&document.root(), &mut rules, &mut claims);
    }
    rules
}

impl Reader<'_> {
    fn document(
        &mut self,
        root: &Node<'_>,
        rules: &mut Rules,
        claims: &mut Vec<Claim>,
    ) -> Option<()> {
        self.format(root)?;
        self.keys(root, syntax::RULE_SET)?;
        let names = self.names(root);
        let mode = root
            .get("mode")
            .map_or(Some("convert"), |mode| self.word(&mode, &syntax::MODES))?;
        let spokes = self.spokes(root);
        let hub = root.get("hub").and_then(|hub| self.api_version(&hub));
        if let Some(names) = &names {
            let versions = spokes.iter().map(|spoke| spoke.api_version.as_str());
            self.claim(root, names, hub.into_iter().chain(versions), claims);
        }
        if mode == "sideBySide" {
            rules
                .side_by_side
                .push(self.side_by_side(root, names, &spokes)?);
        } else {
            rules.sets.push(self.rule_set(root, names, hub, spokes)?);
        }
        Some(())
    }

    /// Another kind of file, or a later format, would give a page of misleading mistakes.
    fn format(&mut self, root: &Node<'_>) -> Option<()> {
        match root.get("format") {
            Some(format) if *format.value == syntax::FORMAT => Some(()),
            Some(format) if !format.value.is_number() => {
                self.refuse(&format, "`format` must be a number", format!("write `format: {}`, without quotes", syntax::FORMAT))
            }
            Some(format) => {
                let suggestion = format!("write `format: {}`, or use a newer kubemeld", syntax::FORMAT);
                self.refuse(&format, "this kubemeld does not know that format", suggestion)
            }
            None if root.get("apiVersion").is_some() && root.get("versions").is_none() => self.refuse(
                root,
                "this is a Kubernetes object, not a rule set",
                "keep CRDs and samples out of the folder of rules; `rules check` takes them with --crd and --sample",
            ),
            None => Some(()),
        }
    }

    fn names<'a>(&mut self, root: &Node<'a>) -> Option<Names<'a>> {
        let mut name = |key, is_valid: fn(&str) -> bool, suggestion| {
            let node = root.get(key)?;
            let text = self.text(&node)?;
            if is_valid(text) {
                Some(text)
            } else {
                self.refuse(&node, format!("`{text}` cannot be a {key}"), suggestion)
            }
        };
        let kind = name(
            "kind",
            |kind| is_label(&kind.to_lowercase()),
            "use the CRD's spec.names.kind",
        );
        let plural = name(
            "plural",
            is_label,
            "use the CRD's spec.names.plural, in lower case and without the group",
        );
        Some(Names {
            kind: kind?,
            plural: plural?,
        })
    }

    fn api_version<'a>(&mut self, node: &Node<'a>) -> Option<&'a str> {
        let text = self.text(node)?;
        let (group, version) = split_api_version(text);
        if group.contains('.') && group.split('.').all(is_label) && is_label(version) {
            return Some(text);
        }
        let problem = format!("`{text}` is not the apiVersion of a custom resource");
        self.refuse(
            node,
            problem,
            "write the group and the version, such as `example.com/v1`",
        )
    }

    fn spokes(&mut self, root: &Node<'_>) -> Vec<Spoke> {
        let mut spokes: Vec<Spoke> = Vec::new();
        for node in root
            .get("versions")
            .map(|versions| self.list(&versions))
            .unwrap_or_default()
        {
            let errors = self.mistakes.errors();
            if self.keys(&node, syntax::VERSION).is_none() {
                continue;
            }
            let written = node
                .get("steps")
                .map(|steps| self.list(&steps))
                .unwrap_or_default();
            let steps = written
                .iter()
                .filter_map(|step| self.steps(step))
                .flatten()
                .collect();
            let Some(api_version) = node
                .get("apiVersion")
                .and_then(|name| self.api_version(&name))
            else {
                continue;
            };
            if spokes.iter().any(|spoke| spoke.api_version == api_version) {
                self.refuse::<()>(
                    &node,
                    format!("{api_version} is listed twice"),
                    "put all its steps in one entry",
                );
                continue;
            }
            spokes.push(Spoke {
                at: node.location(),
                api_version: api_version.to_owned(),
                steps,
                is_complete: self.mistakes.errors() == errors,
            });
        }
        spokes
    }

    fn claim<'a>(
        &mut self,
        root: &Node<'_>,
        names: &Names<'_>,
        versions: impl Iterator<Item = &'a str>,
        claims: &mut Vec<Claim>,
    ) {
        let Names { kind, plural } = *names;
        let at = root.get("kind").unwrap_or_else(|| root.clone()).location();
        let groups: indexmap::IndexSet<_> = versions
            .map(|version| split_api_version(version).0)
            .collect();
        for group in groups {
            let rival = claims.iter().find(|other| {
                other.group == group && (other.kind == kind || other.plural == plural)
            });
            if let Some(rival) = rival {
                let problem = format!("{plural}.{group} already has rules, at {}", rival.at);
                self.mistakes
                    .error(&at, problem, "put all versions of a kind in one rule set");
            } else if self.built_in.by_group_resource(group, plural).is_some() {
                let problem = format!("{plural}.{group} is built in, and converted already");
                self.mistakes.error(
                    &at,
                    problem,
                    "rules are for custom resources; remove this rule set",
                );
            }
            claims.push(Claim {
                at: at.clone(),
                group: group.to_owned(),
                kind: kind.to_owned(),
                plural: plural.to_owned(),
            });
        }
    }

    fn rule_set(
        &mut self,
        root: &Node<'_>,
        names: Option<Names<'_>>,
        hub: Option<&str>,
        mut spokes: Vec<Spoke>,
    ) -> Option<RuleSet> {
        if root.get("hub").is_none() {
            return self.refuse(
                root,
                "`hub` is missing",
                "add `hub:` with the apiVersion that all steps lead to",
            );
        }
        let hub = hub?;
        for spoke in spokes.extract_if(.., |spoke| spoke.api_version == hub) {
            if !spoke.steps.is_empty() {
                self.mistakes.error(
                    &spoke.at,
                    format!("{hub} is the hub, which has no steps"),
                    "write the steps under the other version",
                );
            }
        }
        let listed = root.get("versions")?;
        if spokes.is_empty()
            && listed
                .children()
                .iter()
                .all(|version| version.value["apiVersion"] == hub)
            && listed.value.is_array()
        {
            return self.refuse(
                &listed,
                "there is no version but the hub",
                "list the version to convert from",
            );
        }
        let others = spokes.iter().map(|spoke| spoke.api_version.as_str());
        let mut versions: Vec<_> = [hub].into_iter().chain(others).map(Version::new).collect();
        versions.sort_by_cached_key(|version| {
            Reverse(crate::api::object::version_priority(version.name()))
        });
        let names = names?;
        Some(RuleSet {
            at: root.location(),
            kind: names.kind.to_owned(),
            plural: names.plural.to_owned(),
            hub: hub.to_owned(),
            versions,
            spokes,
        })
    }

    fn side_by_side(
        &mut self,
        root: &Node<'_>,
        names: Option<Names<'_>>,
        spokes: &[Spoke],
    ) -> Option<SideBySide> {
        let unconverted = "versions side by side are never converted";
        if let Some(hub) = root.get("hub") {
            self.refuse::<()>(
                &hub,
                unconverted,
                "remove `hub`, and list every version under `versions`",
            );
        }
        let listed = root.get("versions")?;
        if listed.children().len() < 2 {
            return self.refuse(
                &listed,
                "side by side takes at least two versions",
                "list every version of the CRD",
            );
        }
        let (group, _) = split_api_version(&spokes.first()?.api_version);
        for spoke in spokes {
            if !spoke.steps.is_empty() {
                self.mistakes
                    .error(&spoke.at, unconverted, "remove `steps`, or `mode`");
            }
            if split_api_version(&spoke.api_version).0 != group {
                self.mistakes.error(
                    &spoke.at,
                    "versions side by side are those of one CRD",
                    format!("use the group {group}"),
                );
            }
        }
        let names = names?;
        Some(SideBySide {
            group: group.to_owned(),
            kind: names.kind.to_owned(),
            plural: names.plural.to_owned(),
            versions: spokes
                .iter()
                .map(|spoke| split_api_version(&spoke.api_version).1.to_owned())
                .collect(),
        })
    }
}

/// A DNS label. These names end up in URLs.
fn is_label(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=63).contains(&text.len()) && text.bytes().all(is_allowed) && text.trim_matches('-') == text
}
