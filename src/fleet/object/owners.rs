//! Finds out how the client knows the objects that a copy refers to by uid.
//!
//! On a member, an owner reference holds that member's uid of the owner. Helm, kubectl and
//! informers match children to parents by uid, so the client must see the owner's fleet uid, or
//! its `name@member` if it is local. The subject of an event is treated alike.
//!
//! Owners are read as the caller and remembered for that caller alone. A reference to an object
//! that is gone, or that the caller may not read, stays as the member has it.

mod cache;
mod links;

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use serde::Deserialize;
use serde_json::Value;

use super::copies::Copies;
use super::local::is_local;
use super::merge;
use super::references::{names_local_kind, subject_field};
use crate::api::media::Accept;
use crate::api::{ApiError, Request, Target, object};
use crate::fleet::scope::Scope;
use crate::member::is_guessing;
use cache::Identity;
pub(crate) use cache::OwnerCache;
pub(crate) use links::{Links, Rewrite};

/// Lookups in flight on one member for one request.
const MAX_PARALLEL_LOOKUPS: usize = 32;

/// An object that a copy refers to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Referent {
    api_version: String,
    kind: String,
    namespace: Option<String>,
    name: String,
    uid: String,
}

/// An owner reference, or an event's reference to its subject.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Reference {
    api_version: Option<String>,
    kind: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    pub(crate) uid: Option<String>,
    pub(crate) controller: Option<bool>,
}

impl Referent {
    /// The `owners` of an object in `namespace` and, for an event, its `subject`.
    pub(crate) fn all(
        namespace: Option<&str>,
        owners: Vec<Reference>,
        subject: Option<Reference>,
    ) -> Vec<Self> {
        let owners = owners.into_iter().map(|owner| Reference {
            namespace: namespace.map(str::to_owned),
            ..owner
        });
        let is_local =
            |it: &Reference| names_local_kind(it.api_version.as_deref(), it.kind.as_deref());
        let complete = |reference: Reference| {
            Some(Self {
                api_version: reference.api_version?,
                kind: reference.kind?,
                namespace: reference.namespace,
                name: reference.name?,
                uid: reference.uid?,
            })
        };
        let subject = subject.filter(|it| !is_local(it));
        owners.chain(subject).filter_map(complete).collect()
    }

    /// The referents of a parsed object.
    pub(crate) fn of(group: &str, kind: &str, object: &Value) -> Vec<Self> {
        let owners = Vec::deserialize(&object["metadata"]["ownerReferences"]);
        let subject = subject_field(group, kind).map(|field| &object[field]);
        let subject = subject.and_then(|subject| Reference::deserialize(subject).ok());
        let namespace = object::meta(object, "namespace");
        Self::all(namespace, owners.unwrap_or_default(), subject)
    }
}

/// The links of several objects of one member, given the referents of each.
pub(crate) async fn resolve(
    scope: &Scope,
    origin: &Request,
    member: usize,
    objects: &[Vec<Referent>],
) -> Result<Vec<Links>, ApiError> {
    let distinct: HashMap<&str, &Referent> = objects
        .iter()
        .flatten()
        .map(|referent| (referent.uid.as_str(), referent))
        .collect();
    let lookups: Vec<_> = distinct
        .into_iter()
        .map(|(uid, referent)| async move {
            Ok::<_, ApiError>((uid, identify(scope, origin, member, referent).await?))
        })
        .collect();
    let known: HashMap<&str, Identity> = stream::iter(lookups)
        .buffer_unordered(MAX_PARALLEL_LOOKUPS)
        .try_collect()
        .await?;
    let link = |referent: &Referent| {
        let identity = known.get(referent.uid.as_str())?;
        Some((referent.uid.clone(), identity.clone()))
    };
    let links = |referents: &Vec<Referent>| Links(referents.iter().filter_map(link).collect());
    Ok(objects.iter().map(links).collect())
}

/// The links of a copy whose referents are all to be shown as its own member's copies.
pub(crate) fn as_local(referents: Vec<Referent>) -> Links {
    let link = |referent: Referent| (referent.uid, Identity::Local);
    Links(referents.into_iter().map(link).collect())
}

async fn identify(
    scope: &Scope,
    origin: &Request,
    member: usize,
    referent: &Referent,
) -> Result<Identity, ApiError> {
    let remembered = scope.owners.get(&origin.caller, member, &referent.uid);
    if let Some((identity, true)) = remembered {
        return Ok(identity);
    }
    let identity = match (look_up(scope, origin, member, referent).await, remembered) {
        // Children outlive their owner for a moment, and their last events should still match it.
        (Ok(Identity::Unknown) | Err(_), Some((earlier, _))) => earlier,
        (found, _) => found?,
    };
    if !is_guessing() {
        scope
            .owners
            .put(&origin.caller, member, &referent.uid, identity.clone());
    }
    Ok(identity)
}

async fn look_up(
    scope: &Scope,
    origin: &Request,
    member: usize,
    referent: &Referent,
) -> Result<Identity, ApiError> {
    let Some(get) = metadata_request(scope, origin, member, referent) else {
        return Ok(Identity::Unknown);
    };
    let (group, kind) = (get.target.group.as_str(), referent.kind.as_str());
    let mut own = Copies::gather_stored(scope, [member], &get).await?;
    if let Some((_, error)) = own.errors.down.pop()
        && error.fault().is_some()
    {
        return Err(error);
    }
    let same = |object: &Value| object::meta(object, "uid") == Some(&referent.uid);
    let Some(own) = own.found.pop().filter(|copy| same(&copy.object)) else {
        return Ok(Identity::Unknown);
    };
    if is_local(group, kind, member == scope.policy.arbiter, &own.object) {
        return Ok(Identity::Local);
    }

    let others = scope.everyone().filter(|other| *other != member);
    let mut copies = Copies::gather(scope, others, &get).await?.found;
    copies.retain(|copy| {
        !is_local(
            group,
            kind,
            copy.member == scope.policy.arbiter,
            &copy.object,
        )
    });
    copies.push(own);
    copies.sort_by_key(|copy| copy.member);
    let Some(uid) = merge::uid(kind, copies.iter().map(|copy| &copy.object)) else {
        return Ok(Identity::Unknown);
    };
    let home = copies.first().map_or(member, |copy| copy.member);
    let identity = Identity::Fleet { uid, home };
    for copy in &copies {
        let uid = object::meta(&copy.object, "uid").unwrap_or_default();
        scope
            .owners
            .put(&origin.caller, copy.member, uid, identity.clone());
    }
    Ok(identity)
}

/// The get of a referent's metadata, or `None` if the member has no such kind or no object can have
/// that name.
fn metadata_request(
    scope: &Scope,
    origin: &Request,
    member: usize,
    referent: &Referent,
) -> Option<Request> {
    let offer = scope.members[member].offer();
    let resource = &offer
        .lookup_kind(&referent.api_version, &referent.kind)?
        .resource;
    let namespace = referent.namespace.as_deref();
    let target = Target::new(&resource.group, &resource.version, &resource.plural)
        .in_namespace(namespace.filter(|_| resource.namespaced))
        .named(&referent.name);
    target.path().ok()?;
    let get = origin.derive(Method::GET, target);
    Some(get.accepting(Accept::METADATA.header(false)))
}
