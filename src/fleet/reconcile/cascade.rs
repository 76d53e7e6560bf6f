//! Finds the data that goes with a deleted copy: volume claims, and objects that the fleet does not
//! manage and so cannot bring back.
//!
//! A member deletes all that a Namespace holds, all objects of a CRD's kind, and whatever has lost
//! its last owner. Only metadata is read.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, stream};
use http::Method;
use serde_json::Value;

use super::members;
use super::report::ObjectName;
use crate::api::media::{Accept, View};
use crate::api::{ApiError, Request, object};
use crate::fleet::ScopeMember;
use crate::fleet::binding::mark;
use crate::fleet::object::local;
use crate::fleet::read::pages;

const MAX_CONCURRENT_LISTS: usize = 8;

/// The objects of one member, in one namespace or in all.
#[derive(Default)]
pub(crate) struct Inventory {
    objects: Vec<Listed>,
    /// For each uid, the objects that name it as an owner.
    dependents: HashMap<String, Vec<usize>>,
    uids: HashSet<String>,
    /// The resources that could not be listed, each with the reason.
    unlisted: Vec<(String, ApiError)>,
}

struct Listed {
    name: ObjectName,
    uid: String,
    owners: Vec<String>,
    is_data: bool,
}

impl Inventory {
    pub(crate) async fn read(
        member: &ScopeMember,
        origin: &Request,
        namespace: Option<&str>,
    ) -> Self {
        let metadata = Accept {
            view: View::Metadata,
            ..Accept::OBJECT
        };
        let mut lists = Vec::new();
        for resource in members::resources(std::slice::from_ref(member)) {
            if resource.kind == "Event" || namespace.is_some() && !resource.namespaced {
                continue;
            }
            let list = origin.derive(Method::GET, resource.target().in_namespace(namespace));
            let list = list.accepting(metadata.header(true));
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
        if !self.uids.insert(uid.clone()) {
            return;
        }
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
        let contained = self.objects.iter().filter(|it| holds(name, copy, &it.name));
        let mut gone: HashSet<&str> = contained.map(|it| it.uid.as_str()).collect();
        let uid = object::meta(copy, "uid").unwrap_or_default();
        let mut unvisited: Vec<&str> = gone.iter().copied().chain([uid]).collect();
        while let Some(owner) = unvisited.pop() {
            for dependent in self.dependents.get(owner).into_iter().flatten() {
                let dependent = &self.objects[*dependent];
                let is_orphaned = dependent.owners.iter().all(|it| {
                    let it = it.as_str();
                    gone.contains(it) || planned.contains(it) || !self.uids.contains(it)
                });
                if is_orphaned && gone.insert(&dependent.uid) {
                    unvisited.push(&dependent.uid);
                }
            }
        }
        let taken = self.objects.iter();
        let taken = taken.filter(|it| it.is_data && it.uid != uid && gone.contains(&*it.uid));
        taken.map(|it| it.name.clone()).collect()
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
        ("", "ServiceAccount") => name.name == "default",
        ("", "ConfigMap") => name.name == "kube-root-ca.crt",
        ("", "Secret") => object::annotation(object, "kubernetes.io/service-account.uid").is_some(),
        ("", "Pod") | ("apps", "ReplicaSet" | "ControllerRevision") | ("batch", "Job") => is_owned,
        (group, kind) => local::is_local_kind(group, kind) && kind != "PersistentVolume",
    }
}
