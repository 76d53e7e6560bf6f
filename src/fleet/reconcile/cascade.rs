//! Finds the data that goes with a deleted copy: volume claims, and objects that the fleet does not
//! manage and so cannot bring back.
//!
//! A member deletes all that a Namespace holds, all objects of a CRD's kind, and whatever has lost
//! its last owner. Only metadata is read.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, stream};
use http::Method;
use serde_json::Value;

use super::helm_record::BACKUP;
use super::members;
use super::report::ObjectName;
use crate::api::media::Accept;
use crate::api::{ApiError, Request, object};
use crate::fleet::binding::mark;
use crate::fleet::object::local;
use crate::fleet::read::pages;
use crate::fleet::{Scope, ScopeMember};

const MAX_CONCURRENT_LISTS: usize = 8;

/// The objects of one member, in one namespace or in all.
#[derive(Default)]
pub(crate) struct Inventory {
    objects: Vec<Listed>,
    /// For each uid, the objects that name it as an owner.
    dependents: HashMap<String, Vec<usize>>,
    /// The place of each uid's object.
    uids: HashMap<String, usize>,
    /// The resources that could not be listed, each with the reason.
    unlisted: Vec<(String, ApiError)>,
}

struct Listed {
    name: ObjectName,
    uid: String,
    owners: Vec<String>,
    is_data: bool,
    is_managed: bool,
}

/// Reads each inventory once, as the caller.
pub(crate) struct Inventories<'a> {
    scope: &'a Scope,
    origin: &'a Request,
    read: HashMap<(usize, Option<String>), Inventory>,
}

impl<'a> Inventories<'a> {
    pub(crate) fn new(scope: &'a Scope, origin: &'a Request) -> Self {
        Self {
            scope,
            origin,
            read: HashMap::new(),
        }
    }

    /// The objects that the deletion of a member's copy of `name` could take with it.
    pub(crate) async fn around(&mut self, member: usize, name: &ObjectName) -> &Inventory {
        let key = (
            member,
            name.namespace
                .clone()
                .or(name.is_namespace().then(|| name.name.clone())),
        );
        if !self.read.contains_key(&key) {
            let inventory =
                Inventory::read(&self.scope.members[member], self.origin, key.1.as_deref()).await;
            self.read.insert(key.clone(), inventory);
        }
        &self.read[&key]
    }
}

impl Inventory {
    async fn read(member: &ScopeMember, origin: &Request, namespace: Option<&str>) -> Self {
        let mut lists = Vec::new();
        for resource in members::resources(std::slice::from_ref(member)) {
            if resource.kind == "Event" || namespace.is_some() && !resource.namespaced {
                continue;
            }
            let list = origin.derive(Method::GET, resource.target().in_namespace(namespace));
            let list = list.accepting(Accept::METADATA.header(true));
            lists.push(async move { (resource, pages::all(member, list).await) });
        }
        let mut inventory = Self::default();
        let mut lists = stream::iter(lists).buffered(MAX_CONCURRENT_LISTS);
        while let Some((resource, list)) = lists.next().await {
            let target = resource.target();
            match list {
                Ok(objects) => objects.iter().for_each(|object| {
                    let name = ObjectName::in_resource(&target, object);
                    inventory.add(name, &resource.kind, object);
                }),
                Err(error) if error.is_not_found() => {}
                Err(error) => inventory.unlisted.push((target.group_resource(), error)),
            }
        }
        inventory
    }

    fn add(&mut self, name: ObjectName, kind: &str, object: &Value) {
        let uid = object::meta(object, "uid").unwrap_or_default().to_owned();
        // A custom resource is listed in each of its versions.
        if self.uids.contains_key(&uid) {
            return;
        }
        self.uids.insert(uid.clone(), self.objects.len());
        let owners = object["metadata"]["ownerReferences"].as_array();
        let owners = owners.into_iter().flatten();
        let owners: Vec<String> = owners
            .filter_map(|owner| Some(owner["uid"].as_str()?.to_owned()))
            .collect();
        for owner in &owners {
            let dependents = self.dependents.entry(owner.clone()).or_default();
            dependents.push(self.objects.len());
        }
        let is_data =
            is_claim(&name) || !mark::is_managed(object, kind) && !is_routine(&name, kind, object);
        self.objects.push(Listed {
            name,
            uid,
            owners,
            is_data,
            is_managed: mark::is_managed(object, kind),
        });
    }

    /// Says that more may go with a copy, if some resource could not be listed.
    pub(crate) fn caveat(&self) -> Option<String> {
        let ((resource, error), others) = self.unlisted.split_first()?;
        Some(format!(
            "more may go with it, since {resource} and {} other resources could not be listed: {error}",
            others.len()
        ))
    }

    /// What goes when `copy` is deleted, in a plan that deletes all the uids of `planned`.
    pub(crate) fn taken_with(
        &self,
        name: &ObjectName,
        copy: &Value,
        planned: &HashSet<&str>,
    ) -> Vec<ObjectName> {
        let taken = self.gone_with(name, copy, planned).filter(|it| it.is_data);
        taken.map(|it| it.name.clone()).collect()
    }

    /// The managed copies that would go too, although the plan does not delete them. Claims are data.
    pub(super) fn stranded_by(
        &self,
        name: &ObjectName,
        copy: &Value,
        planned: &HashSet<&str>,
    ) -> Vec<ObjectName> {
        let managed = self
            .gone_with(name, copy, planned)
            .filter(|it| it.is_managed && !it.is_data);
        managed
            .filter(|it| !planned.contains(&*it.uid))
            .map(|it| it.name.clone())
            .collect()
    }

    fn gone_with(
        &self,
        name: &ObjectName,
        copy: &Value,
        planned: &HashSet<&str>,
    ) -> impl Iterator<Item = &Listed> {
        let may_hold = name.is_container() || name.resource == "statefulsets";
        let contained = self
            .objects
            .iter()
            .take_while(|_| may_hold)
            .filter(|it| holds(name, copy, &it.name));
        let mut gone: HashSet<&str> = contained.map(|it| it.uid.as_str()).collect();
        let uid = object::meta(copy, "uid").unwrap_or_default();
        let mut unvisited: Vec<&str> = gone.iter().copied().chain([uid]).collect();
        while let Some(owner) = unvisited.pop() {
            for dependent in self.dependents.get(owner).into_iter().flatten() {
                let dependent = &self.objects[*dependent];
                let is_orphaned = dependent.owners.iter().all(|it| {
                    let it = it.as_str();
                    gone.contains(it) || planned.contains(it) || !self.uids.contains_key(it)
                });
                if is_orphaned && gone.insert(&dependent.uid) {
                    unvisited.push(&dependent.uid);
                }
            }
        }
        gone.remove(uid);
        let mut places: Vec<usize> = gone.iter().map(|uid| self.uids[*uid]).collect();
        places.sort_unstable();
        places.into_iter().map(|at| &self.objects[at])
    }
}

pub(crate) fn is_claim(name: &ObjectName) -> bool {
    name.group.is_empty() && name.resource == "persistentvolumeclaims"
}

/// Whether deleting `copy` deletes `other` although no owner reference says so.
fn holds(name: &ObjectName, copy: &Value, other: &ObjectName) -> bool {
    match (name.group.as_str(), name.resource.as_str()) {
        ("", "namespaces") => other.namespace.as_ref() == Some(&name.name),
        ("apiextensions.k8s.io", _) => other.target().group_resource() == name.name,
        // Its controller adds the references, possibly only once the set is being deleted.
        ("apps", "statefulsets") if is_claim(other) => {
            let templates = copy["spec"]["volumeClaimTemplates"].as_array();
            copy["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
                && templates.into_iter().flatten().any(|template| {
                    let stem = format!("{}-{}-", object::name(template), name.name);
                    let ordinal = other.name.strip_prefix(&stem);
                    ordinal.is_some_and(|it| it.parse::<u32>().is_ok())
                })
        }
        _ => false,
    }
}

/// Whether Kubernetes itself makes the object for every namespace or workload, so that nobody
/// would miss it.
fn is_routine(name: &ObjectName, kind: &str, object: &Value) -> bool {
    let is_owned = object["metadata"]["ownerReferences"][0].is_object();
    match (name.group.as_str(), kind) {
        // It goes with the record that it is the backup of.
        ("", _) if is_owned && object::label(object, BACKUP).is_some() => true,
        ("", "ServiceAccount") => name.name == "default",
        ("", "ConfigMap") => name.name == "kube-root-ca.crt",
        ("", "Secret") => object::annotation(object, "kubernetes.io/service-account.uid").is_some(),
        ("", "Pod") | ("apps", "ReplicaSet" | "ControllerRevision") | ("batch", "Job") => is_owned,
        (group, kind) => local::is_local_kind(group, kind) && kind != "PersistentVolume",
    }
}
