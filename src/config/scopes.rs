//! Resolves the scopes of several members: `/` and each `/fleets/NAME`.

use super::error::ConfigError;
use super::file::{File, FleetEntry};
use super::member::MemberConfig;
use super::members::Found;
use super::policy::{PolicyChoices, ScopePolicy};
use super::{names, stages};
use crate::api::selector::LabelSelector;
use crate::fleet::Stages;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ScopeConfig {
    /// `/` or `/fleets/NAME`.
    pub(crate) path: String,
    selection: Selection,
    pub(crate) policy: ScopePolicy,
    pub(crate) stages: Stages,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Selection {
    Labels(LabelSelector),
    Names(Vec<String>),
}

impl ScopeConfig {
    pub(crate) fn includes(&self, member: &MemberConfig) -> bool {
        match &self.selection {
            Selection::Labels(selector) => {
                selector.matches(|key| member.labels.get(key).map(String::as_str))
            }
            Selection::Names(names) => names.contains(&member.name),
        }
    }

    /// Says so if this fleet names its members in another order than `members`, whose order counts.
    pub(crate) fn order_warning(&self, members: &[MemberConfig]) -> Option<String> {
        let Selection::Names(names) = &self.selection else {
            return None;
        };
        let position = |name: &String| members.iter().position(|member| member.name == *name);
        let included = members.iter().filter(|member| self.includes(member));
        let order: Vec<&str> = included.map(|member| member.name.as_str()).collect();
        (!names.iter().filter_map(position).is_sorted()).then(|| {
            format!(
                "{} lists its members as {}, but their order is that of the top-level members: {}. \
                 An object's home is the first of those that holds it; to change that, reorder the top-level list",
                self.path,
                names.join(", "),
                order.join(", ")
            )
        })
    }
}

pub(super) fn root(
    file: &File,
    found: &Found,
    members: &[MemberConfig],
    defaults: &PolicyChoices,
    problems: &mut ConfigError,
) -> ScopeConfig {
    const UNCHOSEN: &str = "/ is read-only, because it is every context of a kubeconfig, and that may include production. \
        To write to several clusters, name them: kubemeld serve --context A --context B. \
        To write to one, use its own context, which points at /clusters/NAME";
    let policy = match defaults.read_only {
        None if !found.named => defaults.clone().settle_with(Some(UNCHOSEN.to_owned())),
        _ => defaults.clone().settle("/"),
    };
    if file.root_member.is_some() && !file.stages.is_empty() {
        problems.add(format!(
            "{}: with `rootMember`, / is one member; put the stages on a fleet",
            file.origin.key("stages")
        ));
    }
    let members: Vec<&MemberConfig> = members.iter().collect();
    ScopeConfig {
        stages: stages::resolve(
            (&file.stages, &file.exempt),
            &file.origin.key(""),
            &members,
            problems,
        ),
        path: "/".to_owned(),
        selection: Selection::Labels(LabelSelector::default()),
        policy,
    }
}

pub(super) fn fleets(
    file: &File,
    members: &[MemberConfig],
    defaults: &PolicyChoices,
    problems: &mut ConfigError,
) -> Vec<ScopeConfig> {
    let mut fleets: Vec<ScopeConfig> = Vec::new();
    for (index, entry) in file.fleets.iter().enumerate() {
        let (key, name) = (file.origin.key(&format!("fleets[{index}]")), &entry.name);
        if !names::is_valid(name) {
            problems.add(format!(
                "{key}.name: {name:?} is not valid: {}",
                names::RULE
            ));
        } else if file.fleets[..index]
            .iter()
            .any(|earlier| earlier.name == *name)
        {
            problems.add(format!("{key}.name: {name:?} is used twice"));
        }
        entry
            .policy()
            .check(&format!("{key}.serverVersion"), problems);
        let Some(selection) = problems.keep(selection(entry, &key, members)) else {
            continue;
        };
        let path = format!("/fleets/{name}");
        let policy = entry.policy().or(defaults).settle(&path);
        let mut fleet = ScopeConfig {
            path,
            selection,
            policy,
            stages: Stages::default(),
        };
        let included: Vec<&MemberConfig> = members.iter().filter(|it| fleet.includes(it)).collect();
        fleet.stages = stages::resolve(
            (&entry.stages, &entry.exempt),
            &format!("{key}."),
            &included,
            problems,
        );
        if !members.is_empty() && included.is_empty() {
            problems.add(format!("{key}: it selects no member"));
        }
        fleets.push(fleet);
    }
    fleets
}

fn selection(
    entry: &FleetEntry,
    key: &str,
    members: &[MemberConfig],
) -> Result<Selection, ConfigError> {
    match (
        entry
            .selector
            .as_deref()
            .filter(|text| !text.trim().is_empty()),
        &entry.members,
    ) {
        (Some(selector), None) => LabelSelector::parse(selector)
            .map(Selection::Labels)
            .map_err(|error| ConfigError::one(format!("{key}.selector: {error}"))),
        (None, Some(names)) => {
            let known: Vec<&str> = members.iter().map(|member| member.name.as_str()).collect();
            match names
                .iter()
                .find(|name| !known.is_empty() && !known.contains(&name.as_str()))
            {
                Some(name) => Err(ConfigError::one(format!(
                    "{key}.members: there is no member {name:?}; there are: {}",
                    known.join(", ")
                ))),
                None => Ok(Selection::Names(names.clone())),
            }
        }
        _ => Err(ConfigError::one(format!(
            "{key}: give either selector or members"
        ))),
    }
}
