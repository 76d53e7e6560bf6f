//! Finds what a drain would move, delete and leave.

use std::collections::HashSet;

use serde_json::Value;

use super::claims::{has_claims, needs};
use super::handover::{Handover, Options};
use crate::api::{ApiError, Query, Request, object};
use crate::fleet::Scope;
use crate::fleet::binding::mark::{self, Mark};
use crate::fleet::object::copies::Copies;
use crate::fleet::object::merge;
use crate::fleet::read::diagnosis;
use crate::fleet::reconcile::cascade::{Inventories, is_claim};
use crate::fleet::reconcile::census::{Census, MAX_PARALLEL_LISTS, rank, removal_wave, wave};
use crate::fleet::reconcile::drift::is_finished_job;
use crate::fleet::reconcile::report::{Awaited, Drift, Finding, ObjectName, Remedy};
use crate::fleet::reconcile::surroundings::{Surroundings, definition_target, namespace_target};

/// One managed copy on the drained member.
struct Item {
    name: ObjectName,
    kind: String,
    copy: Value,
    handover: Handover,
    /// Those of the successors that have no copy yet.
    lacking: Vec<usize>,
    /// Why the object is neither moved nor deleted.
    stays: Option<String>,
    /// Why the copy is not deleted, although the others take over.
    undeleted: Option<String>,
    takes: Vec<ObjectName>,
}

pub(in crate::fleet::reconcile) async fn plan(
    scope: &Scope,
    origin: &Request,
    query: &Query,
) -> Result<Drift, ApiError> {
    let options = Options::of(scope, query)?;
    let (mut census, mut items) = (Census::new(scope, origin, query).await?, Vec::new());
    for some in census.resources().await?.chunks(MAX_PARALLEL_LISTS) {
        for listed in census.list(some).await? {
            let resource = listed.resource.clone();
            for (name, copies) in census.objects(listed).await? {
                items.extend(
                    Item::of(&mut census.around, &options, name, &resource.kind, &copies).await?,
                );
            }
        }
    }
    // A member that is down may be the one that holds an object too, or the one that is to take it.
    if let Some((_, error)) = census
        .around
        .unread
        .lock()
        .values()
        .find(|(_, it)| it.fault().is_some())
    {
        return Err(ApiError::unavailable(format!(
            "a drain needs every member to be up: {error}"
        )));
    }
    keep_what_workloads_need(&mut items);
    keep_data(scope, origin, &options, &mut items).await;
    let mut findings: Vec<Finding> = items
        .iter()
        .flat_map(|it| it.findings(scope, &options))
        .collect();
    findings.sort_by_key(|it| it.wave);
    Ok(Drift {
        findings,
        unread: census.around.unread_notes(),
        awaited: items.iter().filter_map(|it| it.awaited(scope)).collect(),
    })
}

impl Item {
    async fn of(
        around: &mut Surroundings<'_>,
        options: &Options,
        name: ObjectName,
        kind: &str,
        copies: &Copies,
    ) -> Result<Option<Self>, ApiError> {
        let (scope, target) = (around.scope, name.target());
        around.note_gaps(&target, &copies.errors);
        let Some(copy) = copies
            .on(options.member)
            .filter(|it| mark::is_managed(it, kind) && !object::is_terminating(it))
        else {
            return Ok(None);
        };
        let namespaces = match &name.namespace {
            Some(namespace) => Some((
                namespace_target(namespace),
                around.namespace(namespace).await?,
            )),
            None => None,
        };
        let can_take = |member: usize| {
            let has_namespace = namespaces.as_ref().is_none_or(|(target, all)| {
                all.on(member).is_some()
                    || all.errors.unread(member).is_some()
                    || around.is_coming(member, target)
            });
            has_namespace
                && (!scope.members[member].lacks(&target)
                    || around.is_coming(member, &definition_target(&target)))
        };
        let mut own = around
            .pending
            .iter()
            .filter(|it| it.object.key() == name.key());
        let is_pending = own.any(|it| it.verb != "rebalance");
        let handover = match () {
            () if is_pending => Err("a write to it still waits; see `kubemeld status` and `kubemeld rollout status`".to_owned()),
            () if Mark::of(copy, kind).is_none() => Err("only its label makes it managed; write it once through the fleet".to_owned()),
            () if !copies.errors.forbidden.is_empty() => Err("you may not read it on every member".to_owned()),
            () if is_claim(&name) && !options.delete_data => Err("it holds data, which only --delete-data deletes".to_owned()),
            () if has_claims(copy) && !options.move_without_data => {
                Err("it has volume claims, whose data does not move; --move-without-data moves it all the same".to_owned())
            }
            // A new copy would run again.
            () if is_finished_job(copy) => Ok(Handover::default()),
            () => Handover::of(scope, options, (copy, kind), copies, can_take),
        };
        let (stays, handover) = (
            handover.as_ref().err().cloned(),
            handover.unwrap_or_default(),
        );
        let lacking: Vec<usize> = handover
            .to
            .iter()
            .copied()
            .filter(|it| copies.on(*it).is_none())
            .collect();
        around
            .coming
            .extend(lacking.iter().map(|member| (*member, name.key())));
        let (kind, copy) = (kind.to_owned(), copy.clone());
        Ok(Some(Self {
            name,
            kind,
            copy,
            handover,
            lacking,
            stays,
            undeleted: None,
            takes: Vec::new(),
        }))
    }

    fn is_deleted(&self) -> bool {
        self.stays.is_none() && self.undeleted.is_none()
    }

    fn findings(&self, scope: &Scope, options: &Options) -> Vec<Finding> {
        let (name, rank) = (
            scope.member_name(options.member),
            rank(&self.name.group, &self.kind),
        );
        let uid = &self.copy["metadata"]["uid"];
        let finding = |remedy: Remedy, wave: u8, why: &str| Finding {
            wave,
            ..Finding::new(remedy, &self.name, name, why).of(&[uid])
        };
        let left = |why: &str| Finding {
            takes: self.takes.clone(),
            ..finding(Remedy::Leave, u8::MAX, why)
        };
        if let Some(why) = &self.stays {
            return vec![left(why)];
        }
        let is_owned = self.copy["metadata"]["ownerReferences"][0].is_object();
        let empty = if is_claim(&self.name) {
            "; the new claim is empty"
        } else {
            ""
        };
        let create = |member: &usize| Finding {
            member: scope.member_name(*member).to_owned(),
            ..finding(
                Remedy::Create,
                wave(rank, is_owned),
                &format!("it takes the place of {name}{empty}"),
            )
        };
        let mut findings: Vec<Finding> = self.lacking.iter().map(create).collect();
        let to = scope.names_of(self.handover.to.iter().copied());
        if !Mark::drains_of(&self.copy, &self.kind).contains_key(name) || !to.is_empty() {
            let takers = if to.is_empty() {
                "the others".to_owned()
            } else {
                to.join(", ")
            };
            let why = match self.handover.has_share {
                true => format!("its share of the replicas goes to {takers}"),
                false if self.lacking.is_empty() && !to.is_empty() => {
                    format!("it stays on {takers}")
                }
                false => String::new(),
            };
            // Shares move once every copy has been made.
            let drain = finding(Remedy::Drain, removal_wave(u8::MAX / 2), &why);
            findings.push(Finding {
                to: to.iter().map(|it| (*it).to_owned()).collect(),
                ..drain
            });
        }
        let remaining = scope.names_of(self.remaining());
        findings.push(match &self.undeleted {
            Some(why) => left(why),
            None => {
                let why = match remaining.is_empty() {
                    true => "it has finished".to_owned(),
                    false => format!("it goes on at {}", remaining.join(", ")),
                };
                Finding {
                    takes: self.takes.clone(),
                    ..finding(Remedy::Delete, removal_wave(rank), &why)
                }
            }
        });
        findings
    }

    fn remaining(&self) -> Vec<usize> {
        let mut members = [&self.handover.keepers[..], &self.handover.to].concat();
        members.sort_unstable();
        members.dedup();
        members
    }

    /// An object that is not ready here either, and of which nothing moves, holds up no drain.
    fn awaited(&self, scope: &Scope) -> Option<Awaited> {
        let is_ready = merge::are_ready(
            &self.name.group,
            &self.kind,
            std::slice::from_ref(&self.copy),
        );
        let was_moved = Mark::drains_of(&self.copy, &self.kind)
            .values()
            .any(|it| !it.to.is_empty());
        let is_split = crate::fleet::binding::split::is_split(&self.copy, &self.kind);
        let matters = is_ready || is_split || was_moved || !self.handover.to.is_empty();
        let members: Vec<String> = scope
            .names_of(self.remaining())
            .into_iter()
            .map(str::to_owned)
            .collect();
        let is_awaited = self.stays.is_none()
            && matters
            && !members.is_empty()
            && diagnosis::tells_health(scope, &self.name.target());
        is_awaited.then(|| Awaited {
            object: self.name.clone(),
            members,
        })
    }
}

/// A workload that stays must go on working, and go on getting the new objects of its namespace.
fn keep_what_workloads_need(items: &mut [Item]) {
    let staying = items
        .iter()
        .filter(|it| it.stays.is_some() && it.name.namespace.is_some());
    let workloads =
        staying.filter(|it| has_claims(&it.copy) || it.copy["spec"]["template"].is_object());
    let workloads: Vec<(ObjectName, Value)> = workloads
        .map(|it| (it.name.clone(), it.copy.clone()))
        .collect();
    for item in items.iter_mut().filter(|it| it.stays.is_none()) {
        let is_needed = |(name, workload): &&(ObjectName, Value)| match item.name.is_namespace() {
            true => name.namespace.as_ref() == Some(&item.name.name),
            false => name.namespace == item.name.namespace && needs(workload, &item.copy),
        };
        let Some((workload, _)) = workloads.iter().find(is_needed) else {
            continue;
        };
        // What moves may need it too, so its successors still get their copies.
        let why = Some(format!("{workload} stays, and needs it"));
        match item.lacking.is_empty() {
            true => item.stays = why,
            false => item.undeleted = why,
        }
    }
}

/// Leaves each copy whose deletion would take data with it, or a copy that stays.
async fn keep_data(scope: &Scope, origin: &Request, options: &Options, items: &mut [Item]) {
    let mut inventories = Inventories::new(scope, origin);
    loop {
        let deleted = items.iter().filter(|it| it.is_deleted());
        let before = deleted.clone().count();
        let uids: Vec<String> = deleted
            .filter_map(|it| Some(object::meta(&it.copy, "uid")?.to_owned()))
            .collect();
        let planned: HashSet<&str> = uids.iter().map(String::as_str).collect();
        for item in items.iter_mut().filter(|it| it.is_deleted()) {
            let inventory = inventories.around(options.member, &item.name).await;
            item.takes = inventory.taken_with(&item.name, &item.copy, &planned);
            let caveat = inventory.caveat().filter(|_| item.name.is_container());
            item.undeleted = match inventory
                .stranded_by(&item.name, &item.copy, &planned)
                .first()
            {
                Some(stranded) => Some(format!(
                    "deleting it would delete {stranded}, which is not moved"
                )),
                None if options.delete_data => None,
                None if !item.takes.is_empty() => {
                    Some("deleting it would delete data, which only --delete-data does".to_owned())
                }
                None => caveat.map(|it| format!("{it}; --delete-data deletes it all the same")),
            };
        }
        if items.iter().filter(|it| it.is_deleted()).count() == before {
            return;
        }
    }
}
