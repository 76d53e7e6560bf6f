//! Finds the managed objects of every kind on every member, and examines each.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use super::cascade::Inventory;
use super::content;
use super::drift::Examination;
use super::extent::Extent;
use super::members::{self, member_named};
use super::report::{Drift, Finding, ObjectName, Remedy};
use super::surroundings::Surroundings;
use crate::api::{ApiError, Query, Request, object};
use crate::fleet::Scope;
use crate::fleet::binding::mark::{self, Mark};
use crate::fleet::fan_out::fan_out;
use crate::fleet::object::copies::{Copies, ObjectCopy};
use crate::fleet::object::local;
use crate::member::served::Resource;

/// The query has the [`Extent`], and may have `from`. Without that, each object is compared with its
/// home copy.
pub(super) async fn run(scope: &Scope, origin: &Request, query: &Query) -> Result<Drift, ApiError> {
    let from = query
        .get("from")
        .map(|name| member_named(scope, name))
        .transpose()?;
    if let Some(from) = from {
        scope.members[from].translator.member().check_up()?;
    }
    let mut scan = Scan {
        around: Surroundings::new(scope, origin).await?,
        from,
        extent: Extent::of(query)?,
        seen: HashSet::new(),
        findings: Vec::new(),
        deletions: Vec::new(),
    };
    // A member that was never reached may serve kinds that no list below asks for.
    for (at, member) in scope.members.iter().enumerate() {
        if member.offer().snapshot().is_none() {
            let why = member.translator.member().check_up().err();
            let why = why.unwrap_or_else(|| ApiError::unavailable("its kinds are not known yet"));
            scan.around.note_unread(at, "objects".to_owned(), &why);
        }
    }
    scan.extent.check(&mut scan.around).await?;
    let mut resources = members::resources(&scope.members);
    // Of the local kinds, these are the ones that a person writes for a Service or a claim.
    resources.retain(|it| {
        !local::is_local_kind(&it.group, &it.kind)
            || matches!(
                &*it.kind,
                "Endpoints" | "EndpointSlice" | "PersistentVolume"
            )
    });
    resources.sort_by_key(|it| stage(&it.group, &it.kind));
    for resource in resources {
        scan.resource(&resource).await?;
    }
    scan.held_writes().await?;
    if let Some(name) = scan.extent.name
        && scan.seen.is_empty()
        && scan.around.unread.is_empty()
    {
        return Err(ApiError::bad_request(format!(
            "no managed object of that kind is named {name:?}; only managed objects are compared"
        )));
    }
    scan.cascades().await;
    Ok(scan.finish())
}

struct Scan<'a> {
    around: Surroundings<'a>,
    from: Option<usize>,
    extent: Extent<'a>,
    /// The [`ObjectName::key`] of each object that has been examined.
    seen: HashSet<String>,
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

impl Scan<'_> {
    async fn resource(&mut self, resource: &Resource) -> Result<(), ApiError> {
        let scope = self.around.scope;
        let Some(query) = self.extent.query(resource) else {
            return Ok(());
        };
        let target = resource
            .target()
            .in_namespace(self.extent.namespace.filter(|_| resource.namespaced));
        let list = |member| self.around.list(member, target.clone(), query.clone());
        let (lists, errors) = fan_out(scope, scope.everyone(), list).await?;
        let answered = lists.len();

        let mut objects: BTreeMap<_, Vec<ObjectCopy>> = BTreeMap::new();
        for (member, list) in lists {
            for mut object in list {
                // The items of a built-in list do not say what they are.
                object::set(&mut object, &["apiVersion"], resource.api_version());
                object::set(&mut object, &["kind"], resource.kind.as_str());
                let key = (
                    object::meta(&object, "namespace").map(str::to_owned),
                    object::name(&object).to_owned(),
                );
                objects
                    .entry(key)
                    .or_default()
                    .push(ObjectCopy { member, object });
            }
        }
        self.around.note_gaps(&target, &errors);

        let is_local_kind = local::is_local_kind(&resource.group, &resource.kind);
        let is_of_fleet = |copy: &ObjectCopy| match is_local_kind {
            true => Mark::of(&copy.object, &resource.kind).is_some_and(|it| it.spans_members()),
            false => mark::is_managed(&copy.object, &resource.kind),
        };
        for ((namespace, name), found) in objects {
            let name = ObjectName::of(
                &resource
                    .target()
                    .in_namespace(namespace.as_deref())
                    .named(&name),
            );
            let is_asked = self.extent.name.is_none_or(|asked| asked == name.name);
            if is_asked && found.iter().any(is_of_fleet) && self.seen.insert(name.key()) {
                // The selector hides namesakes, and copies that have lost a label.
                let copies = match found.len() == answered {
                    true => Copies {
                        found,
                        errors: errors.clone(),
                        ..Copies::default()
                    },
                    false => self.around.copies(name.target()).await?,
                };
                self.object(name, &resource.kind, copies).await?;
            }
        }
        Ok(())
    }

    /// A held write may be of an object that no list showed.
    async fn held_writes(&mut self) -> Result<(), ApiError> {
        for name in self
            .around
            .pending
            .clone()
            .into_iter()
            .filter_map(|it| it.held.and(Some(it.object)))
        {
            if self.extent.has_unlisted(&name) && self.seen.insert(name.key()) {
                let kind = self.around.kind_of(&name);
                let copies = self.around.copies(name.target()).await?;
                self.object(name, &kind, copies).await?;
            }
        }
        Ok(())
    }

    async fn object(
        &mut self,
        mut name: ObjectName,
        kind: &str,
        mut copies: Copies,
    ) -> Result<(), ApiError> {
        let scope = self.around.scope;
        if (copies.found.iter()).any(|copy| content::needs_beta_version(&copy.object)) {
            name.version = "v1beta1".to_owned();
            copies = self.around.copies(name.target()).await?;
        }
        self.around.note_gaps(&name.target(), &copies.errors);
        let home = copies
            .found
            .iter()
            .find(|copy| mark::is_managed(&copy.object, kind));
        let source = self.from.or(home.map(|copy| copy.member)).unwrap_or(0);
        let examination = Examination::new(scope, name, kind, copies, source);
        let object = examination.copy(source).unwrap_or(&Value::Null);
        let stage = stage(&examination.name.group, kind);
        for finding in examination.findings(&mut self.around).await? {
            let member = member_named(scope, &finding.member);
            match (finding.remedy, member) {
                (Remedy::Create, Ok(member)) => {
                    self.around.coming.insert((member, finding.object.key()));
                }
                (Remedy::Delete | Remedy::Prune, Ok(member)) => {
                    let deletion = |copy: &Value| (self.findings.len(), member, copy.clone());
                    self.deletions
                        .extend(examination.copy(member).map(deletion));
                }
                _ => {}
            }
            let order = match finding.remedy {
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
            self.findings.push((order, finding));
        }
        Ok(())
    }

    /// Adds to each deletion what the member deletes with it.
    async fn cascades(&mut self) {
        let mut planned: HashMap<usize, HashSet<&str>> = HashMap::new();
        for (_, member, copy) in &self.deletions {
            let uids = planned.entry(*member).or_default();
            uids.extend(object::meta(copy, "uid"));
        }
        let mut inventories = HashMap::new();
        for (at, member, copy) in &self.deletions {
            let (_, finding) = &mut self.findings[*at];
            let name = &finding.object;
            let is_namespace = name.group.is_empty() && name.resource == "namespaces";
            let namespace = (name.namespace.clone()).or(is_namespace.then(|| name.name.clone()));
            let key = (*member, namespace.clone());
            if !inventories.contains_key(&key) {
                let (member, origin) = (&self.around.scope.members[*member], self.around.origin);
                let inventory = Inventory::read(member, origin, namespace.as_deref()).await;
                inventories.insert(key.clone(), inventory);
            }
            let inventory = &inventories[&key];
            finding.takes = inventory.taken_with(name, copy, &planned[member]);
            if let Some(caveat) = inventory.caveat() {
                finding.why += &format!("; {caveat}");
            }
        }
    }

    fn finish(mut self) -> Drift {
        self.findings.sort_by(|(one, _), (other, _)| one.cmp(other));
        let scope = self.around.scope;
        let unread = self.around.unread.iter();
        let unread = unread.map(|(member, (resources, error))| {
            let what = match resources.first() {
                Some(only) if resources.len() == 1 => only.clone(),
                _ => format!("{} resources", resources.len()),
            };
            let name = scope.member_name(*member);
            format!("{what} of {name} were not compared: {error}")
        });
        Drift {
            unread: unread.collect(),
            findings: self
                .findings
                .into_iter()
                .map(|(_, finding)| finding)
                .collect(),
        }
    }
}

/// Objects of a lower stage are written first, and deleted last.
fn stage(group: &str, kind: &str) -> u8 {
    match (group, kind) {
        ("", "Namespace") => 0,
        ("apiextensions.k8s.io", _) => 1,
        // A webhook whose server does not run yet would refuse all that follows it.
        ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => 3,
        _ => 2,
    }
}
