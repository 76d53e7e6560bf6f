//! Which objects a scan looks at, and the errors for names that the fleet does not have.

use super::members;
use super::report::ObjectName;
use super::surroundings::{Surroundings, namespace_target};
use crate::api::selector::LabelSelector;
use crate::api::{ApiError, Query, Target, object};
use crate::fleet::binding::mark::MANAGED;
use crate::member::served::Resource;

pub(super) struct Extent<'a> {
    pub(super) namespace: Option<&'a str>,
    selector: Option<&'a str>,
    /// A kind in any spelling that kubectl takes.
    kind: Option<&'a str>,
    pub(super) name: Option<&'a str>,
}

impl<'a> Extent<'a> {
    /// The query may have `namespace`, `labelSelector`, `kind` and `name`.
    pub(super) fn of(query: &'a Query) -> Result<Self, ApiError> {
        let selector = query.get("labelSelector");
        if let Some(Err(error)) = selector.map(LabelSelector::parse) {
            return Err(ApiError::bad_request(error));
        }
        Ok(Self {
            namespace: query.get("namespace"),
            selector,
            kind: query.get("kind"),
            name: query.get("name"),
        })
    }

    /// Fails if every member says that it has no such kind or namespace.
    pub(super) async fn check(&self, around: &Surroundings<'_>) -> Result<(), ApiError> {
        if !around.unread.lock().is_empty() {
            return Ok(());
        }
        let resources = members::resources(&around.scope.members);
        if let Some(kind) = self.kind
            && !resources.iter().any(|it| is_named(it, kind))
        {
            let hint = members::suggestion(kind, resources.iter().map(|it| it.plural.as_str()));
            return Err(ApiError::bad_request(format!(
                "no member serves the kind {kind:?}{hint}"
            )));
        }
        let Some(namespace) = self.namespace else {
            return Ok(());
        };
        let copies = around.namespace(namespace).await?;
        let is_absent =
            |member| copies.on(member).is_none() && copies.errors.unread(member).is_none();
        let mut pending = around.pending.iter();
        if !around.scope.everyone().all(is_absent) || pending.any(|it| self.is_within(&it.object)) {
            return Ok(());
        }
        let all = Target {
            name: None,
            ..namespace_target(namespace)
        };
        let all = around.list(0, all, Query::default()).await;
        let all = all.unwrap_or_default();
        let hint = members::suggestion(namespace, all.iter().map(object::name));
        Err(ApiError::bad_request(format!(
            "no member has the namespace {namespace:?}{hint}"
        )))
    }

    /// The query that lists a resource's managed objects. `None` if none of them is asked for.
    pub(super) fn query(&self, resource: &Resource) -> Option<Query> {
        self.query_with(resource, Some(&format!("{MANAGED}=true")))
    }

    /// The same for the objects that have `labels`, whether or not they are managed.
    pub(super) fn query_with(&self, resource: &Resource, labels: Option<&str>) -> Option<Query> {
        if self.kind.is_some_and(|kind| !is_named(resource, kind)) {
            return None;
        }
        let labels: Vec<&str> = labels.into_iter().chain(self.selector).collect();
        let query = Query::default().with("labelSelector", labels.join(","));
        match self.namespace {
            Some(name) if resource.group.is_empty() && resource.kind == "Namespace" => {
                Some(query.with("fieldSelector", format!("metadata.name={name}")))
            }
            Some(_) if !resource.namespaced => None,
            _ => Some(query),
        }
    }

    /// Whether an object is asked for although nothing is known of its labels or its kind.
    pub(super) fn has_unlisted(&self, object: &ObjectName) -> bool {
        self.selector.is_none() && self.kind.is_none() && self.is_within(object)
    }

    fn is_within(&self, object: &ObjectName) -> bool {
        let own = object.is_namespace().then_some(object.name.as_str());
        (self.namespace).is_none_or(|asked| object.namespace.as_deref().or(own) == Some(asked))
    }
}

/// Whether `word` is a resource's kind, plural or short name, with or without its group.
pub(super) fn is_named(resource: &Resource, word: &str) -> bool {
    let (word, group) = word.split_once('.').unwrap_or((word, &resource.group));
    let mut names = [&resource.plural, &resource.kind]
        .into_iter()
        .chain(&resource.short_names);
    group == resource.group && names.any(|name| name.eq_ignore_ascii_case(word))
}
