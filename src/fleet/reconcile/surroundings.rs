//! What else decides whether a copy is in line: its namespace, its autoscaler and the journal.

use std::collections::{BTreeMap, HashMap, HashSet};

use http::Method;
use indexmap::IndexSet;
use parking_lot::Mutex;
use serde_json::Value;

use super::report::{ObjectName, Pending};
use super::status;
use crate::api::media::Format;
use crate::api::{ApiError, Query, Reply, Request, Target, object};
use crate::fleet::Scope;
use crate::fleet::fan_out::MemberErrors;
use crate::fleet::object::applied;
use crate::fleet::object::copies::Copies;
use crate::fleet::read::pages;
use crate::translate;

/// Reads each namespace and each list of autoscalers as the caller, and keeps them. Several objects
/// may be examined with it at the same time.
pub(super) struct Surroundings<'a> {
    pub(super) scope: &'a Scope,
    pub(super) origin: &'a Request,
    pub(super) pending: Vec<Pending>,
    /// What earlier findings create, by member and [`ObjectName::key`].
    pub(super) coming: HashSet<(usize, String)>,
    /// For each member, the resources that could not be read and the first reason.
    pub(super) unread: Mutex<BTreeMap<usize, (IndexSet<String>, ApiError)>>,
    /// The members whose copy of a namespace is read.
    pub(super) namespace_members: Vec<usize>,
    /// Whether members are asked what their defaults and webhooks would make of an object.
    pub(super) makes_dry_runs: bool,
    namespaces: Mutex<HashMap<String, Copies>>,
    /// By member and namespace.
    autoscalers: Mutex<HashMap<(usize, String), Vec<Value>>>,
}

impl<'a> Surroundings<'a> {
    pub(super) async fn new(scope: &'a Scope, origin: &'a Request) -> Result<Self, ApiError> {
        Ok(Self {
            scope,
            origin,
            pending: status::pending(scope, origin).await?,
            coming: HashSet::new(),
            unread: Mutex::default(),
            namespace_members: scope.everyone().collect(),
            makes_dry_runs: true,
            namespaces: Mutex::default(),
            autoscalers: Mutex::default(),
        })
    }

    /// Empty if no member serves the resource any more, in which case there is no copy either.
    pub(super) fn kind_of(&self, name: &ObjectName) -> String {
        let resource = self.scope.resource(&name.target());
        resource.map(|it| it.kind.clone()).unwrap_or_default()
    }

    pub(super) async fn copies(&self, target: Target) -> Result<Copies, ApiError> {
        self.copies_on(self.scope.everyone(), target).await
    }

    async fn copies_on(
        &self,
        members: impl IntoIterator<Item = usize>,
        target: Target,
    ) -> Result<Copies, ApiError> {
        let get = translate::reporting_dormant(self.origin.derive(Method::GET, target));
        Copies::gather_stored(self.scope, members, &get).await
    }

    /// Records the members that could not tell what they hold of a resource.
    pub(super) fn note_gaps(&self, target: &Target, errors: &MemberErrors) {
        for (member, error) in errors.down.iter().chain(&errors.forbidden) {
            self.note_unread(*member, target.group_resource(), error);
        }
    }

    pub(super) fn note_unread(&self, member: usize, resource: String, error: &ApiError) {
        let mut unread = self.unread.lock();
        let (resources, _) = unread
            .entry(member)
            .or_insert_with(|| (IndexSet::new(), error.clone()));
        resources.insert(resource);
    }

    /// A line for each member that could not be read in full.
    pub(super) fn unread_notes(&self) -> Vec<String> {
        let scope = self.scope;
        let unread = self.unread.lock();
        let unread = unread.iter();
        let unread = unread.map(|(member, (resources, error))| {
            let what = match resources.first() {
                Some(only) if resources.len() == 1 => only.clone(),
                _ => format!("{} resources", resources.len()),
            };
            let name = scope.member_name(*member);
            format!("{what} of {name} were not compared: {error}")
        });
        unread.collect()
    }

    pub(super) async fn namespace(&self, name: &str) -> Result<Copies, ApiError> {
        if let Some(copies) = self.namespaces.lock().get(name) {
            return Ok(copies.clone());
        }
        let members = self.namespace_members.iter().copied();
        let copies = self.copies_on(members, namespace_target(name)).await?;
        // A caller who may write in a namespace often may not read the Namespace itself.
        for (member, error) in &copies.errors.down {
            self.note_unread(*member, "namespaces".to_owned(), error);
        }
        self.namespaces
            .lock()
            .insert(name.to_owned(), copies.clone());
        Ok(copies)
    }

    pub(super) fn is_coming(&self, member: usize, target: &Target) -> bool {
        self.coming
            .contains(&(member, ObjectName::of(target).key()))
    }

    /// Whether an autoscaler scales `copy`. If the member cannot tell, that is recorded and the answer
    /// is yes, since overwriting autoscaled replicas is the greater harm.
    pub(super) async fn is_autoscaled(&self, member: usize, copy: &Value) -> bool {
        let Some(namespace) =
            object::meta(copy, "namespace").filter(|_| copy["spec"]["replicas"].is_number())
        else {
            return false;
        };
        let key = (member, namespace.to_owned());
        if !self.autoscalers.lock().contains_key(&key) {
            let target = Target::new("autoscaling", "v1", "horizontalpodautoscalers")
                .in_namespace(Some(namespace));
            let autoscalers = match self.list(member, target.clone(), Query::default()).await {
                Ok(autoscalers) => autoscalers,
                Err(error) if error.is_not_found() => Vec::new(),
                Err(error) => {
                    self.note_unread(member, target.group_resource(), &error);
                    return true;
                }
            };
            self.autoscalers.lock().insert(key.clone(), autoscalers);
        }
        let known = self.autoscalers.lock();
        let mut autoscalers = known.get(&key).into_iter().flatten();
        autoscalers.any(|autoscaler| applied::is_scaled_by(copy, autoscaler))
    }

    /// What a member would store if `object` replaced its copy, with its defaults and the changes of
    /// its webhooks. `None` if it refuses, or may not be asked.
    pub(super) async fn dry_run(
        &self,
        member: usize,
        target: Target,
        object: &Value,
    ) -> Option<Value> {
        let member = &self.scope.members[member];
        if !self.makes_dry_runs || self.scope.policy.read_only.is_some() || member.read_only {
            return None;
        }
        let put = self.origin.derive(Method::PUT, target);
        let put = put.with_query(Query::default().with("dryRun", "All"));
        let response = member.call(put.with_body(Format::Json, object)).await;
        Some(Reply::read(response.ok()?).await.ok()?.body)
    }

    pub(super) async fn list(
        &self,
        member: usize,
        target: Target,
        query: Query,
    ) -> Result<Vec<Value>, ApiError> {
        let list = self.origin.derive(Method::GET, target).with_query(query);
        let list = translate::reporting_dormant(list);
        pages::all(&self.scope.members[member], list).await
    }
}

pub(super) fn namespace_target(name: &str) -> Target {
    Target::new("", "v1", "namespaces").named(name)
}

/// The CRD that a resource would have, if it is a custom one.
pub(super) fn definition_target(resource: &Target) -> Target {
    Target::new("apiextensions.k8s.io", "v1", "customresourcedefinitions")
        .named(&resource.group_resource())
}
