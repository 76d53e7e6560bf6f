//! Finds the managed objects of every kind on every member.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::extent::Extent;
use super::report::ObjectName;
use super::surroundings::Surroundings;
use super::{content, members};
use crate::api::{ApiError, Query, Request, Target, object};
use crate::fleet::Scope;
use crate::fleet::binding::MemberId;
use crate::fleet::binding::mark::{self, Mark};
use crate::fleet::fan_out::{MemberErrors, fan_out};
use crate::fleet::object::copies::{Copies, ObjectCopy};
use crate::fleet::object::local;
use crate::member::served::Resource;

/// The number of objects whose copies are read at the same time.
const MAX_PARALLEL_READS: usize = 64;

/// The number of resources that are listed at the same time, and whose objects are then in memory.
pub(super) const MAX_PARALLEL_LISTS: usize = 16;

/// What the members hold of one resource.
pub(super) struct Listed {
    pub(super) resource: Arc<Resource>,
    target: Target,
    lists: Vec<(MemberId, Vec<Value>)>,
    errors: MemberErrors,
}

pub(super) struct Census<'a> {
    pub(super) around: Surroundings<'a>,
    pub(super) extent: Extent<'a>,
    /// The [`ObjectName::key`] of each object that has been found.
    pub(super) seen: HashSet<String>,
}

impl<'a> Census<'a> {
    /// The query has the [`Extent`].
    pub(super) async fn new(
        scope: &'a Scope,
        origin: &'a Request,
        query: &'a Query,
    ) -> Result<Self, ApiError> {
        Ok(Self {
            around: Surroundings::new(scope, origin).await?,
            extent: Extent::of(query)?,
            seen: HashSet::new(),
        })
    }

    /// The resources to look at, in the order in which their objects are written.
    pub(super) async fn resources(&self) -> Result<Vec<Arc<Resource>>, ApiError> {
        let scope = self.around.scope;
        // A member that was never reached may serve kinds that no list below asks for.
        for (at, member) in scope.members.iter().enumerate() {
            if member.offer().snapshot().is_none() {
                let why = member.translator.member().check_up().err();
                let why =
                    why.unwrap_or_else(|| ApiError::unavailable("its kinds are not known yet"));
                self.around.note_unread(at, "objects".to_owned(), &why);
            }
        }
        self.extent.check(&self.around).await?;
        let mut resources = members::resources(&scope.members);
        // Of the local kinds, these are the ones that a person writes for a Service or a claim.
        resources.retain(|it| {
            !local::is_local_kind(&it.group, &it.kind)
                || matches!(
                    &*it.kind,
                    "Endpoints" | "EndpointSlice" | "PersistentVolume"
                )
        });
        resources.sort_by_key(|it| rank(&it.group, &it.kind));
        Ok(resources)
    }

    /// Lists some resources, at most [`MAX_PARALLEL_LISTS`], on every member.
    pub(super) async fn list(&self, resources: &[Arc<Resource>]) -> Result<Vec<Listed>, ApiError> {
        let scope = self.around.scope;
        let asked = resources
            .iter()
            .filter_map(|it| Some((it.clone(), self.extent.query(it)?)));
        let list = async |(resource, query): (Arc<Resource>, Query)| {
            let target = resource
                .target()
                .in_namespace(self.extent.namespace.filter(|_| resource.namespaced));
            let list = |member| self.around.list(member, target.clone(), query.clone());
            let (lists, errors) = fan_out(scope, scope.everyone(), list).await?;
            Ok(Listed {
                resource,
                target,
                lists,
                errors,
            })
        };
        try_join_all(Vec::from_iter(asked).into_iter().map(list)).await
    }

    /// The managed objects of one resource that have not been seen yet, each with all its copies.
    pub(super) async fn objects(
        &mut self,
        listed: Listed,
    ) -> Result<Vec<(ObjectName, Copies)>, ApiError> {
        let Listed {
            resource,
            target,
            lists,
            errors,
        } = listed;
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
        let mut asked = Vec::new();
        for ((namespace, name), found) in objects {
            let name = ObjectName::of(
                &resource
                    .target()
                    .in_namespace(namespace.as_deref())
                    .named(&name),
            );
            let is_asked = self.extent.name.is_none_or(|asked| asked == name.name);
            if is_asked && found.iter().any(is_of_fleet) && self.seen.insert(name.key()) {
                asked.push((name, found));
            }
        }
        let (around, errors) = (&self.around, &errors);
        let complete = async |(mut name, found): (ObjectName, Vec<ObjectCopy>)| {
            let needs_beta = found
                .iter()
                .any(|copy| content::needs_beta_version(&copy.object));
            if needs_beta {
                "v1beta1".clone_into(&mut name.version);
            }
            // The selector hides namesakes, and copies that have lost a label.
            let copies = match found.len() == answered && !needs_beta {
                true => Copies {
                    found,
                    errors: errors.clone(),
                    ..Copies::default()
                },
                false => around.copies(name.target()).await?,
            };
            Ok((name, copies))
        };
        let reads: Vec<_> = asked.into_iter().map(complete).collect();
        stream::iter(reads)
            .buffered(MAX_PARALLEL_READS)
            .try_collect()
            .await
    }
}

/// Objects of a lower rank are written first, and deleted last.
pub(super) fn rank(group: &str, kind: &str) -> u8 {
    match (group, kind) {
        ("", "Namespace") => 0,
        ("apiextensions.k8s.io", _) => 1,
        // A webhook whose server does not run yet would refuse all that follows it.
        ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => 3,
        _ => 2,
    }
}

/// The [wave](super::report::Finding::wave) in which an object of this rank is written.
pub(super) fn wave(rank: u8, is_owned: bool) -> u8 {
    2 * rank + u8::from(is_owned)
}

/// Copies are deleted after all have been written, and in the reverse order.
pub(super) fn removal_wave(rank: u8) -> u8 {
    u8::MAX - rank
}
