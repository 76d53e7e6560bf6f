//! Finds the retained fields that a member can hold since its upgrade, and has not been given.

use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::members;
use super::report::{Dormant, DormantFields, ObjectName};
use crate::api::{ApiError, Query, Request};
use crate::fleet::binding::mark;
use crate::fleet::object::local;
use crate::fleet::read::pages;
use crate::fleet::{Scope, ScopeMember};
use crate::member::served::Resource;
use crate::translate;

const MAX_CONCURRENT_LISTS: usize = 4;
/// `status` is run when something is wrong, so it must not wait long for any member.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(20);

/// The dormant fields of a copy that was read with [`translate::reporting_dormant`].
pub(super) fn fields(copy: &Value) -> Vec<String> {
    let annotations = &copy["metadata"]["annotations"];
    translate::take_dormant(&mut json!({"metadata": {"annotations": annotations}}))
}

/// Searches the managed objects that the caller may list, on the members that are up.
pub(super) async fn search(scope: &Scope, origin: &Request) -> Dormant {
    let members: Vec<_> = scope.members.iter().filter(|it| it.is_up()).collect();
    let searches = members.iter().map(|member| search_member(member, origin));
    let mut all = Dormant::default();
    for (member, (found, problem)) in members.iter().zip(join_all(searches).await) {
        all.dormant.extend(found);
        all.unread.extend(problem.map(|why| {
            let name = member.name();
            format!("not all of {name} was searched for retained fields: {why}")
        }));
    }
    all
}

/// What was found, and the first reason why that may not be all.
async fn search_member(
    member: &ScopeMember,
    origin: &Request,
) -> (Vec<DormantFields>, Option<String>) {
    let mut resources = members::resources(std::slice::from_ref(member));
    resources.retain(|it| !local::is_local_kind(&it.group, &it.kind));
    let lists = resources.iter().map(|it| search_list(member, origin, it));
    let mut lists = stream::iter(Vec::from_iter(lists)).buffer_unordered(MAX_CONCURRENT_LISTS);
    let (mut found, mut problem) = (Vec::new(), None);
    let search = async {
        while let Some(list) = lists.next().await {
            match list {
                Ok(list) => found.extend(list),
                Err(error) if error.is_not_found() || error.code() == StatusCode::FORBIDDEN => {}
                Err(error) => drop(problem.get_or_insert(error.to_string())),
            }
        }
    };
    if tokio::time::timeout(SEARCH_TIMEOUT, search).await.is_err() {
        problem = Some("it takes too long; `kubemeld diff` has no time limit".to_owned());
    }
    found.sort_by_cached_key(|it| it.object.key());
    found.dedup_by_key(|it| it.object.key());
    (found, problem)
}

async fn search_list(
    member: &ScopeMember,
    origin: &Request,
    resource: &Resource,
) -> Result<Vec<DormantFields>, ApiError> {
    let target = resource.target();
    // Helm's release records are large, and have no field that an older member lacks.
    let selector = format!("{}=true,owner!=helm", mark::MANAGED);
    let list = origin.derive(Method::GET, target.clone());
    let list = list.with_query(Query::default().with("labelSelector", selector));
    let mut objects = std::pin::pin!(pages::objects(member, translate::reporting_dormant(list)));
    let mut found = Vec::new();
    while let Some(copy) = objects.try_next().await? {
        let fields = fields(&copy);
        if !fields.is_empty() && mark::is_managed(&copy, &resource.kind) {
            found.push(DormantFields {
                member: member.name().to_owned(),
                object: ObjectName::in_resource(&target, &copy),
                fields,
            });
        }
    }
    Ok(found)
}
