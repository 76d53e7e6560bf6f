//! Finds what an abort would do, and whether the caller may do it.

use std::collections::HashSet;

use serde_json::Value;

use crate::api::{ApiError, Request, object};
use crate::fleet::binding::MemberId;
use crate::fleet::reconcile::cascade::{Inventories, is_claim};
use crate::fleet::reconcile::report::ObjectName;
use crate::fleet::rollout::report::{Abort, AbortAction, AbortStep};
use crate::fleet::rollout::rights::{self, Rights};
use crate::fleet::rollout::status::objects_for;
use crate::fleet::scope::Scope;
use crate::fleet::write::staging::undo::{Steps, Undo};
use crate::fleet::write::staging::waiting::WaitingWrite;
use crate::journal::Rollout;

/// Copies whose deletion would delete data are left, unless `delete_data`.
pub(in crate::fleet::rollout) async fn plan(
    scope: &Scope,
    origin: &Request,
    rollout: &Rollout,
    delete_data: bool,
) -> Result<Abort, ApiError> {
    let (waiting, mut objects, mut rights) =
        (rollout.waiting_members(), Vec::new(), Rights::default());
    for entries in rollout.objects().iter().rev() {
        let writes = WaitingWrite::load_all(scope, entries).await?;
        for name in &waiting {
            rights.add_waiting(rights::reviewer(scope, name)?, name, &writes);
        }
        objects.push(writes);
    }
    rights.check(scope, origin).await?;

    let mut planned: Vec<(MemberId, ObjectName, Steps)> = Vec::new();
    for member in scope.everyone().rev() {
        for writes in &objects {
            let steps = Undo {
                scope,
                origin,
                writes,
                member,
            }
            .plan()
            .await?;
            planned.push((member, ObjectName::of(&writes[0].entry.target), steps));
        }
    }
    let removed = planned
        .iter()
        .filter_map(|(.., steps)| object::meta(steps.removed.as_ref()?, "uid"));
    let mut planner = Planner {
        scope,
        delete_data,
        removed: removed.collect(),
        inventories: Inventories::new(scope, origin),
    };
    let (mut steps, mut rights) = (Vec::new(), Rights::default());
    for (member, object, undo) in &planned {
        for step in planner.steps(*member, object, undo).await {
            let verb = match step.action {
                AbortAction::Revert => Some("patch"),
                AbortAction::Delete => Some("delete"),
                AbortAction::Recreate => Some("create"),
                AbortAction::Leave => None,
            };
            verb.into_iter()
                .for_each(|verb| rights.add(*member, verb, &object.target()));
            steps.push(step);
        }
    }
    rights.check(scope, origin).await?;
    Ok(Abort {
        revision: rollout.revision(),
        dropped: objects_for(rollout, &waiting),
        steps,
        warnings: warnings(scope, rollout),
    })
}

fn warnings(scope: &Scope, rollout: &Rollout) -> Vec<String> {
    let targets = rollout.stagings().flat_map(|it| &it.targets);
    let gone = targets.filter(|name| {
        scope.member_named(name).is_none() && rollout.content().any(|it| it.has_reached(name))
    });
    let gone = gone.map(|name| format!("member {name:?} has left this fleet, and is not put back"));
    let releases = rollout.stagings().filter_map(|it| it.release.as_ref()).map(|release| {
        format!("stop any `helm` that still works on the release {release:?}; a revision that it has left pending is deleted, and its hooks are not undone")
    });
    let distinct: indexmap::IndexSet<String> = gone.chain(releases).collect();
    distinct.into_iter().collect()
}

struct Planner<'a> {
    scope: &'a Scope,
    delete_data: bool,
    /// The uids of all copies that the rollout has created.
    removed: HashSet<&'a str>,
    inventories: Inventories<'a>,
}

impl Planner<'_> {
    async fn steps(
        &mut self,
        member: MemberId,
        object: &ObjectName,
        undo: &Steps,
    ) -> Vec<AbortStep> {
        let name = self.scope.member_name(member).to_owned();
        let step = |action: AbortAction| AbortStep {
            action,
            member: name.clone(),
            object: object.clone(),
            takes: Vec::new(),
            note: None,
        };
        let mut steps = Vec::new();
        if let Some(copy) = &undo.removed {
            let (takes, unlisted) = self.taken_with(member, object, copy).await;
            if (is_claim(object) || !takes.is_empty()) && !self.delete_data {
                let note =
                    Some("deleting it would delete data, which only --delete-data does".to_owned());
                return vec![AbortStep {
                    takes,
                    note,
                    ..step(AbortAction::Leave)
                }];
            }
            steps.push(AbortStep {
                takes,
                note: unlisted,
                ..step(AbortAction::Delete)
            });
        }
        steps.extend(undo.reverted.as_ref().map(|_| step(AbortAction::Revert)));
        steps.extend(undo.recreated.as_ref().map(|_| AbortStep {
            note: Some("it is a new object: its status, its data and what was deleted with it do not come back".to_owned()),
            ..step(AbortAction::Recreate)
        }));
        steps
    }

    /// The data that goes with a copy, and a note if some of it could not be looked for.
    async fn taken_with(
        &mut self,
        member: MemberId,
        object: &ObjectName,
        copy: &Value,
    ) -> (Vec<ObjectName>, Option<String>) {
        let inventory = self.inventories.around(member, object).await;
        (
            inventory.taken_with(object, copy, &self.removed),
            inventory.caveat(),
        )
    }
}
