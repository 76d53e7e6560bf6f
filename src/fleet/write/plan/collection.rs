//! Finds the objects that a `deletecollection` matches, and plans the deletion of each.

use std::collections::BTreeMap;

use futures::TryStreamExt;

use super::delete::{self, DeleteOptions};
use super::planned::Plan;
use crate::api::selector::{FieldSelector, LabelSelector};
use crate::api::{ApiError, Query, object};
use crate::fleet::binding::{MemberId, mark};
use crate::fleet::fan_out::fan_out;
use crate::fleet::object::copies::object_target;
use crate::fleet::object::local;
use crate::fleet::object::references::is_selectable_reference;
use crate::fleet::read::pages;
use crate::fleet::scope::Scope;
use crate::fleet::write::current::CurrentObject;
use crate::fleet::write::request::WriteRequest;

/// One object, as the lists showed it.
pub(crate) struct Listed {
    name: String,
    /// The member of a local object.
    only: Option<MemberId>,
    /// The members whose copy matches.
    members: Vec<MemberId>,
}

impl Listed {
    pub(crate) fn shown_name(&self, scope: &Scope) -> String {
        match self.only {
            Some(member) => local::qualify(&self.name, scope.member_name(member)),
            None => self.name.clone(),
        }
    }
}

pub(crate) async fn list(request: &WriteRequest) -> Result<Vec<Listed>, ApiError> {
    let scope = &request.scope;
    let (lists, mut errors) =
        fan_out(scope, scope.everyone(), |member| list_on(request, member)).await?;
    errors.allow(scope, scope.members.len(), scope.policy.on_member_down)?;
    if let Some((_, refusal)) = errors.forbidden.pop() {
        return Err(refusal);
    }
    let mut objects: BTreeMap<_, Vec<MemberId>> = BTreeMap::new();
    for (member, keys) in lists {
        keys.into_iter()
            .for_each(|key| objects.entry(key).or_default().push(member));
    }
    let listed = |((name, only), members)| Listed {
        name,
        only,
        members,
    };
    Ok(objects.into_iter().map(listed).collect())
}

/// The name of each matching copy on one member, with that member if the object is local.
async fn list_on(
    request: &WriteRequest,
    member: MemberId,
) -> Result<Vec<(String, Option<MemberId>)>, ApiError> {
    let Some(query) = selectors(request, member)? else {
        return Ok(Vec::new());
    };
    let list = request
        .get_metadata(request.target().clone())
        .with_query(query);
    let key = |item| {
        (
            object::name(&item).to_owned(),
            request.view.is_local(member, &item).then_some(member),
        )
    };
    pages::objects(&request.scope.members[member], list)
        .map_ok(key)
        .try_collect()
        .await
}

/// `None` if the field selector asks for something on another member.
fn selectors(request: &WriteRequest, member: MemberId) -> Result<Option<Query>, ApiError> {
    let asked = |key| request.origin.query.get(key).unwrap_or_default();
    let mut fields = FieldSelector::default();
    for mut term in FieldSelector::parse(asked("fieldSelector"))?.0 {
        let holds_name = term.field == "metadata.name" && !request.allows_at_in_names()
            || is_selectable_reference(request.group(), request.kind(), &term.field);
        match request.scope.split(&term.value).filter(|_| holds_name) {
            Some((_, other)) if other != member && term.equal => return Ok(None),
            Some((_, other)) if other != member => continue,
            Some((bare, _)) => term.value = bare.to_owned(),
            None => {}
        }
        fields.0.push(term);
    }
    let query = Query::default().with("labelSelector", asked("labelSelector"));
    Ok(Some(query.with("fieldSelector", fields.to_string())))
}

pub(crate) async fn plan(
    request: &WriteRequest,
    listed: &Listed,
    options: &DeleteOptions,
) -> Result<Plan, ApiError> {
    let asked = listed
        .only
        .map_or(request.scope.everyone(), |member| member..member + 1);
    let get = request.get(object_target(request.target(), &listed.name));
    let mut copies = request.gather(asked, &get).await?;
    let labels = request
        .origin
        .query
        .get("labelSelector")
        .unwrap_or_default();
    let labels = LabelSelector::parse(labels)?;
    let is_by_labels = request.origin.query.get("fieldSelector").is_none();
    copies.found.retain(|copy| {
        // A managed object may have got another copy since it was listed.
        let is_new = is_by_labels && mark::is_managed(&copy.object, request.kind());
        let belongs = is_new || listed.members.contains(&copy.member);
        belongs && labels.matches(|key| object::label(&copy.object, key))
    });
    let current = CurrentObject::of(request, &listed.name, listed.only, copies).await?;
    delete::plan(request, current, options)
}
