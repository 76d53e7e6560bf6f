//! Goes through the objects of one member as it really stores them, without any translation.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use futures::TryStreamExt;
use http::Method;
use serde_json::Value;

use crate::api::media::Accept;
use crate::api::{ApiError, Query, Request, object};
use crate::fleet::Scope;
use crate::fleet::binding::mark;
use crate::fleet::object::local;
use crate::fleet::read::pages;
use crate::fleet::reconcile::extent::Extent;
use crate::fleet::reconcile::report::ObjectName;
use crate::fleet::reconcile::surroundings::Surroundings;
use crate::fleet::write::plan::helm;
use crate::member::served::Resource;
use crate::translate::is_retained_key;

/// The kinds that name other kinds' versions outside their metadata. Of any other, only that is read.
const READ_WHOLE: [&str; 5] = [
    "Role",
    "ClusterRole",
    "HorizontalPodAutoscaler",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

pub(super) struct Stored {
    pub(super) name: ObjectName,
    pub(super) kind: String,
    /// With its `apiVersion` and `kind`. A record of Helm's is whole.
    pub(super) object: Value,
}

impl Stored {
    pub(super) fn is_helm_record(&self) -> bool {
        helm::is_record(&self.name.group, &self.kind, &self.object)
    }

    /// The manifest that `kubectl apply` has recorded, in whichever version it has.
    pub(super) fn last_applied(&self) -> Option<Value> {
        serde_json::from_str(object::annotation(&self.object, object::LAST_APPLIED)?).ok()
    }

    /// Objects that a controller has made only repeat their owner's annotations.
    pub(super) fn is_controlled(&self) -> bool {
        local::has_controller(&self.object) && !mark::is_managed(&self.object, &self.kind)
    }

    pub(super) fn has_retained_fields(&self) -> bool {
        let mut annotations = self.object["metadata"]["annotations"]
            .as_object()
            .into_iter()
            .flatten();
        annotations.any(|(key, _)| is_retained_key(key)) && !self.is_controlled()
    }
}

/// Shows `visit` each object that the query's extent has. It gives a line for what could not be listed.
pub(super) async fn each(
    scope: &Scope,
    member: usize,
    origin: &Request,
    query: &Query,
    mut visit: impl FnMut(Stored),
) -> Result<Vec<String>, ApiError> {
    let (extent, raw) = (Extent::of(query)?, scope.members[member].untranslated());
    raw.translator.member().check_up()?;
    let around = Surroundings::new(scope, origin).await?;
    extent.check(&around).await?;
    let offer = raw.offer();
    let snapshot = offer
        .snapshot()
        .ok_or_else(|| ApiError::unavailable("the member's kinds are not known yet"))?;
    let mut unread: Vec<String> = snapshot
        .failing
        .iter()
        .map(|(group, why)| format!("{group} was not searched: {why}"))
        .collect();
    let mut seen = HashSet::new();
    for resource in newest(&snapshot.resources) {
        let is_whole = READ_WHOLE.contains(&&*resource.kind);
        let lists =
            match resource.group.is_empty() && matches!(&*resource.kind, "Secret" | "ConfigMap") {
                true => vec![(Some("owner=helm"), true), (Some("owner!=helm"), false)],
                false => vec![(None, is_whole)],
            };
        let target = resource
            .target()
            .in_namespace(extent.namespace.filter(|_| resource.namespaced));
        for (query, is_whole) in lists.into_iter().filter_map(|(labels, is_whole)| {
            Some((extent.query_with(&resource, labels)?, is_whole))
        }) {
            let view = if is_whole {
                Accept::OBJECT
            } else {
                Accept::METADATA
            };
            let list = origin
                .derive(Method::GET, target.clone())
                .with_query(query)
                .accepting(view.header(true));
            let mut objects = std::pin::pin!(pages::objects(&raw, list));
            loop {
                match objects.try_next().await {
                    Ok(Some(mut object)) if seen.insert(object["metadata"]["uid"].to_string()) => {
                        object::set(&mut object, &["apiVersion"], resource.api_version());
                        object::set(&mut object, &["kind"], resource.kind.as_str());
                        visit(Stored {
                            name: ObjectName::in_resource(&target, &object),
                            kind: resource.kind.clone(),
                            object,
                        });
                    }
                    Ok(Some(_)) => {}
                    Err(error) if error.fault().is_some() => return Err(error),
                    Err(error) if !error.is_not_found() => {
                        break unread.push(format!(
                            "{} was not searched: {error}",
                            target.group_resource()
                        ));
                    }
                    _ => break,
                }
            }
        }
    }
    unread.dedup();
    Ok(unread)
}

/// Each resource in its best version. Its twin in `extensions` comes after it.
fn newest(resources: &[Arc<Resource>]) -> Vec<Arc<Resource>> {
    let mut resources = resources.to_vec();
    resources.retain(|it| it.allows("list") && it.allows("patch") && it.kind != "Event");
    resources.sort_by_cached_key(|it| {
        let priority = crate::api::object::version_priority(&it.version);
        (
            it.group == "extensions",
            it.group.clone(),
            it.plural.clone(),
            Reverse(priority),
        )
    });
    resources.dedup_by(|later, best| (&later.group, &later.plural) == (&best.group, &best.plural));
    resources
}
