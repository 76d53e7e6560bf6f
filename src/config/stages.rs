//! The keys `stages` and `exempt`, at the top level and on each fleet.

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::Deserialize;

use super::error::ConfigError;
use super::member::MemberConfig;
use crate::fleet::binding::placement::Placement;
use crate::fleet::{Stage, Stages};

/// A rollout needs a person after a week, so its soaks have to fit into one.
const MAX_SOAK: SignedDuration = SignedDuration::from_hours(72);

/// Members that get a change together.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct StageKeys {
    /// Member names, such as `east,west`, or a selector of member labels, such as `region=eu`. A
    /// member is in the first stage that selects it.
    members: String,
    /// How long a change must have been ready here before it goes on, such as `5m`. The default is 0s.
    soak: Option<String>,
    /// A person has to let each change into this stage, with `kubemeld rollout promote`.
    #[serde(default)]
    approval: bool,
}

/// Checks the keys of one scope, whose names start with `prefix`. `members` are the scope's, and
/// are empty if they are not all known yet.
pub(super) fn resolve(
    (keys, exempt): (&[StageKeys], &[String]),
    prefix: &str,
    members: &[&MemberConfig],
    problems: &mut ConfigError,
) -> Stages {
    if keys.is_empty() && !exempt.is_empty() {
        problems.add(format!(
            "{prefix}exempt: it has no effect without `stages` beside it"
        ));
    }
    let mut stages = Stages {
        listed: Vec::new(),
        exempt: exempt.to_vec(),
    };
    for (index, keys) in keys.iter().enumerate() {
        let mut refuse = |key: &str, problem: &str| {
            problems.add(format!("{prefix}stages[{index}].{key}: {problem}"));
        };
        let soak = keys.soak.as_deref().unwrap_or("0s").parse().ok();
        let soak = soak.filter(|it: &SignedDuration| !it.is_negative() && *it <= MAX_SOAK);
        let soak = soak.unwrap_or_else(|| {
            refuse(
                "soak",
                "it must be a length of time between 0s and 72h, such as 90s or 5m",
            );
            SignedDuration::ZERO
        });
        if index == 0 && keys.approval {
            refuse(
                "approval",
                "a write is made on the first stage at once; put `approval` on the stage that a person is to let it into",
            );
        }
        match Placement::parse(Some(&keys.members)) {
            Ok(placement) => {
                stages.listed.push(Stage {
                    members: placement,
                    soak: soak.unsigned_abs(),
                    approval: keys.approval,
                });
                if let Some(problem) = last_stage_problem(&stages, members) {
                    refuse("members", &problem);
                }
            }
            Err(error) => refuse("members", &error.to_string()),
        }
    }
    stages
}

/// A stage that is meant for a member and misses it would let changes past that member's gate.
fn last_stage_problem(stages: &Stages, members: &[&MemberConfig]) -> Option<String> {
    let (last, earlier) = stages.listed.split_last()?;
    let names: Vec<&str> = members.iter().map(|member| member.name.as_str()).collect();
    if let Placement::Names(listed) = &last.members {
        if listed.is_empty() {
            return Some("it is empty; give member names or a selector".to_owned());
        }
        let is_unknown = |name: &&String| !names.is_empty() && !names.contains(&name.as_str());
        if let Some(name) = listed.iter().find(is_unknown) {
            return Some(format!(
                "there is no member {name:?} here; there are: {}",
                names.join(", ")
            ));
        }
    }
    let is_in_it = |it: &&MemberConfig| stages.of(&it.name, &it.labels) == earlier.len();
    (!members.is_empty() && !members.iter().any(is_in_it)).then(|| {
        format!(
            "it selects no member that is not in an earlier stage; there are: {}",
            names.join(", ")
        )
    })
}
