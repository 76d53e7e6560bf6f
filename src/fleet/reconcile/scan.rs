//! Examines every managed object, and puts the findings in the order in which to carry them out.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::cascade::Inventories;
use super::census::{Census, MAX_PARALLEL_LISTS, rank, removal_wave, wave};
use super::drift::Examination;
use super::join;
use super::members::{self, member_named};
use super::report::{Awaited, Drift, Finding, ObjectName, Remedy};
use crate::api::{ApiError, Query, Request, object};
use crate::fleet::Scope;
use crate::fleet::binding::mark;
use crate::fleet::object::copies::Copies;

/// An object that differs takes two dry runs, so one after another would take minutes with distant members.
const MAX_PARALLEL_EXAMINATIONS: usize = 96;

type Examined<'a> = (Examination<'a>, Vec<Finding>);

/// The query has the extent, and may have `to`, `join` and `from`. Without that, each object is compared with its
/// home copy.
pub(super) async fn run(scope: &Scope, origin: &Request, query: &Query) -> Result<Drift, ApiError> {
    let from = query
        .get("from")
        .map(|name| member_named(scope, name))
        .transpose()?;
    if let Some(from) = from {
        scope.members[from].translator.member().check_up()?;
    }
    let to = members::all_named(scope, query, "to")?;
    let is_join = query.flag("join");
    if is_join {
        join::check(scope, from, &to)?;
    }
    let mut scan = Scan {
        census: Census::new(scope, origin, query).await?,
        from,
        to,
        is_join,
        findings: Vec::new(),
        deletions: Vec::new(),
        awaited: Vec::new(),
    };
    let resources = scan.census.resources().await?;
    for some in resources.chunks(MAX_PARALLEL_LISTS) {
        for listed in scan.census.list(some).await? {
            let resource = listed.resource.clone();
            let objects = scan.census.objects(listed).await?;
            let examinations = objects
                .into_iter()
                .map(|(name, copies)| scan.examine(name, &resource.kind, copies));
            let examined: Vec<_> = stream::iter(Vec::from_iter(examinations))
                .buffered(MAX_PARALLEL_EXAMINATIONS)
                .try_collect()
                .await?;
            examined.into_iter().for_each(|it| scan.add(it));
        }
    }
    scan.held_writes().await?;
    if let Some(name) = scan.census.extent.name
        && scan.census.seen.is_empty()
        && scan.census.around.unread.lock().is_empty()
    {
        return Err(ApiError::bad_request(format!(
            "no managed object of that kind is named {name:?}; only managed objects are compared"
        )));
    }
    scan.cascades().await;
    Ok(scan.finish())
}

struct Scan<'a> {
    census: Census<'a>,
    from: Option<usize>,
    /// The members that findings are wanted for; all of them if there is none.
    to: Vec<usize>,
    /// Whether the one member of `to` joins.
    is_join: bool,
    awaited: Vec<Awaited>,
    findings: Vec<(Order, Finding)>,
    /// For each finding that deletes a copy: its index, the member and that copy.
    deletions: Vec<(usize, usize, Value)>,
}

/// The sort key of the findings, which are carried out in its order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    /// What other objects need comes first. Among dependents, an owner is the older.
    Write {
        stage: u8,
        is_owned: bool,
        created: String,
    },
    Remove {
        stage: Reverse<u8>,
    },
}

impl<'a> Scan<'a> {
    /// A held write may be of an object that no list showed.
    async fn held_writes(&mut self) -> Result<(), ApiError> {
        for name in self
            .census
            .around
            .pending
            .clone()
            .into_iter()
            .filter_map(|it| it.held.and(Some(it.object)))
        {
            if self.census.extent.has_unlisted(&name) && self.census.seen.insert(name.key()) {
                let kind = self.census.around.kind_of(&name);
                let copies = self.census.around.copies(name.target()).await?;
                let examined = self.examine(name, &kind, copies).await?;
                self.add(examined);
            }
        }
        Ok(())
    }

    async fn examine<'k>(
        &self,
        name: ObjectName,
        kind: &'k str,
        copies: Copies,
    ) -> Result<Examined<'k>, ApiError>
    where
        'a: 'k,
    {
        let scope = self.census.around.scope;
        self.census.around.note_gaps(&name.target(), &copies.errors);
        let home = copies
            .found
            .iter()
            .find(|copy| mark::is_managed(&copy.object, kind));
        let source = self.from.or(home.map(|copy| copy.member)).unwrap_or(0);
        let mut examination = Examination::new(scope, name, kind, copies, source);
        examination.narrow(self.to.clone(), self.is_join);
        let findings = examination.findings(&self.census.around).await?;
        Ok((examination, findings))
    }

    fn add(&mut self, (examination, mut findings): Examined<'_>) {
        let scope = examination.scope;
        let object = examination.copy(examination.source).unwrap_or(&Value::Null);
        let stage = rank(&examination.name.group, examination.kind);
        if self.is_join {
            self.awaited
                .extend(join::adapt(&examination, self.to[0], &mut findings));
        }
        for mut finding in findings {
            let member = member_named(scope, &finding.member);
            match (finding.remedy, member) {
                (Remedy::Create, Ok(member)) => {
                    self.census
                        .around
                        .coming
                        .insert((member, finding.object.key()));
                }
                (Remedy::Delete | Remedy::Prune, Ok(member)) => {
                    let deletion = |copy: &Value| (self.findings.len(), member, copy.clone());
                    self.deletions
                        .extend(examination.copy(member).map(deletion));
                }
                _ => {}
            }
            let order = match finding.remedy {
                // A member takes its share back once it has all that the pods need.
                Remedy::Undrain => Order::Remove { stage: Reverse(0) },
                Remedy::Delete | Remedy::Prune => Order::Remove {
                    stage: Reverse(stage),
                },
                _ => Order::Write {
                    stage,
                    is_owned: object["metadata"]["ownerReferences"][0].is_object(),
                    created: object::meta(object, "creationTimestamp")
                        .unwrap_or_default()
                        .to_owned(),
                },
            };
            finding.wave = match order {
                Order::Write {
                    stage, is_owned, ..
                } => wave(stage, is_owned),
                Order::Remove { stage } => removal_wave(stage.0),
            };
            self.findings.push((order, finding));
        }
    }

    /// Adds to each deletion what the member deletes with it.
    async fn cascades(&mut self) {
        let mut planned: HashMap<usize, HashSet<&str>> = HashMap::new();
        for (_, member, copy) in &self.deletions {
            let uids = planned.entry(*member).or_default();
            uids.extend(object::meta(copy, "uid"));
        }
        let mut inventories = Inventories::new(self.census.around.scope, self.census.around.origin);
        for (at, member, copy) in &self.deletions {
            let (_, finding) = &mut self.findings[*at];
            let name = &finding.object;
            let inventory = inventories.around(*member, name).await;
            finding.takes = inventory.taken_with(name, copy, &planned[member]);
            if let Some(caveat) = inventory.caveat() {
                finding.why += &format!("; {caveat}");
            }
        }
    }

    fn finish(mut self) -> Drift {
        self.findings.sort_by(|(one, _), (other, _)| one.cmp(other));
        Drift {
            unread: self.census.around.unread_notes(),
            awaited: self.awaited,
            findings: self
                .findings
                .into_iter()
                .map(|(_, finding)| finding)
                .collect(),
        }
    }
}
