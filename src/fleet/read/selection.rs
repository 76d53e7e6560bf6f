//! Turns the selectors of a list or watch into one query for each member.
//!
//! Label selectors go to the members as they are, but for what [`member_label`] takes out. A field selector that names `x@east` selects on
//! `east` alone, by the bare name. One that names an event's subject by its fleet uid stands for
//! the uids of all its copies, which no selector can say, so the proxy applies that term itself.

use std::sync::Arc;

use http::Method;

use super::cursor::Membership;
use super::item::Unlinked;
use super::member_label;
use super::shown::{Form, Namer, Naming};
use crate::api::selector::{FieldSelector, FieldTerm};
use crate::api::{ApiError, Cause, Query, Request, Target, media, object};
use crate::fleet::object::copies::Copies;
use crate::fleet::object::local::is_local;
use crate::fleet::object::locate::{address, may_be_literal};
use crate::fleet::object::merge;
use crate::fleet::object::references::{is_selectable_reference, subject_field};
use crate::fleet::object::view::View;
use crate::fleet::scope::{OnMemberDown, Scope};

pub(super) const NAME: &str = "metadata.name";

pub(super) struct Selection {
    pub(super) view: View,
    pub(super) plan: Plan,
    pub(super) membership: Membership,
}

/// Two requests of one caller for one resource that have equal plans see the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Plan {
    pub(super) form: Form,
    pub(super) naming: Naming,
    labels: Option<String>,
    /// Whether the selector chooses members, so that every copy is shown as a local object.
    pub(super) by_member: bool,
    /// For each member; `None` if nothing on it can match.
    fields: Vec<Option<FieldSelector>>,
    /// The uids of which an event's subject must have one.
    pub(super) subjects: Option<Vec<String>>,
}

impl Selection {
    pub(super) async fn new(scope: &Arc<Scope>, request: &Request) -> Result<Self, ApiError> {
        let mut view = View::new(scope, request)?;
        let mut asked =
            FieldSelector::parse(request.query.get("fieldSelector").unwrap_or_default())?;
        let member_label::Divided { members, labels } =
            member_label::divide(scope, &request.query)?;
        view.origin.gzip_in_transit = media::accepts_gzip(&request.headers);
        let is_identity = |term: &FieldTerm| term.field.starts_with("metadata.");
        view.selective = labels.is_some() || !asked.0.iter().all(is_identity);

        let is_selected = |member: usize| members.as_ref().is_none_or(|it| it[member]);
        let fields = |member| is_selected(member).then(FieldSelector::default);
        let mut plan = Plan {
            form: Form::of(request)?,
            naming: Naming::Listed,
            labels,
            by_member: members.is_some(),
            fields: scope.everyone().map(fields).collect(),
            subjects: take_subjects(&view, &mut asked).await?,
        };
        for term in asked.0 {
            let addressed = addressed_by(&view, &term).await;
            if term.field == NAME && term.equal {
                plan.naming = match &addressed {
                    Some((name, _)) if *name != term.value => Naming::Copy(term.value.clone()),
                    _ if plan.by_member => Naming::Listed,
                    _ => Naming::Bare,
                };
            }
            plan.add(term, addressed);
        }
        let membership = Membership::of(scope.member_names());
        Ok(Self {
            view,
            plan,
            membership,
        })
    }

    pub(super) fn scope(&self) -> &Scope {
        &self.view.scope
    }

    /// The members on which something can match.
    pub(super) fn members(&self) -> Vec<usize> {
        let everyone = self.scope().everyone();
        everyone
            .filter(|member| self.plan.fields[*member].is_some())
            .collect()
    }

    pub(super) fn namer(&self) -> Namer {
        Namer {
            naming: self.plan.naming.clone(),
            members: self.scope().member_names().map(str::to_owned).collect(),
        }
    }

    /// The one name that is selected on `member`.
    pub(super) fn name_on(&self, member: usize) -> Option<&str> {
        self.plan.fields[member].as_ref()?.required(NAME)
    }

    /// The selectors for `member`, with the field terms that `keep` picks.
    pub(super) fn query(&self, member: usize, keep: impl Fn(&FieldTerm) -> bool) -> Query {
        let mut query = Query::default();
        if let Some(labels) = &self.plan.labels {
            query.set("labelSelector", labels);
        }
        let mut fields = self.plan.fields[member].clone().unwrap_or_default();
        fields.0.retain(keep);
        if !fields.0.is_empty() {
            query.set("fieldSelector", fields.to_string());
        }
        query
    }

    /// Whether a copy passes the term that the members were not given.
    pub(super) fn admits(&self, copy: &Unlinked) -> bool {
        let uids = self.plan.subjects.as_ref();
        uids.is_none_or(|uids| copy.subject.as_ref().is_some_and(|uid| uids.contains(uid)))
    }
}

impl Plan {
    /// Adds a term whose value may be `addressed` to one member.
    fn add(&mut self, term: FieldTerm, addressed: Option<(String, usize)>) {
        for (member, fields) in self.fields.iter_mut().enumerate() {
            let value = match &addressed {
                None => term.value.clone(),
                Some((name, there)) if *there == member => name.clone(),
                Some(_) => {
                    fields.take_if(|_| term.equal);
                    continue;
                }
            };
            if let Some(fields) = fields {
                fields.0.push(FieldTerm {
                    value,
                    ..term.clone()
                });
            }
        }
    }
}

/// What a read does about a member that is down. Tables are for people, who do read Warnings.
pub(super) fn mode_for(scope: &Scope, request: &Request) -> OnMemberDown {
    match request.accept().view {
        media::View::Table => OnMemberDown::Partial,
        media::View::Object | media::View::Metadata => scope.policy.on_member_down,
    }
}

/// The API server's 422 for list options that cannot go together.
pub(super) fn invalid_options(field: &str, problem: &str) -> ApiError {
    let cause = Cause {
        reason: "FieldValueForbidden".to_owned(),
        message: format!("Forbidden: {problem}"),
        field: field.to_owned(),
    };
    ApiError::invalid("meta.k8s.io", "ListOptions", "", &[cause])
}

/// The name and member that a term's value stands for, if it is addressed to one.
async fn addressed_by(view: &View, term: &FieldTerm) -> Option<(String, usize)> {
    let (scope, value) = (&*view.scope, term.value.as_str());
    if is_selectable_reference(view.group(), view.kind(), &term.field) {
        return scope
            .split(value)
            .map(|(name, member)| (name.to_owned(), member));
    }
    let addressed = address(scope, view.group(), view.kind(), value).filter(|_| term.field == NAME);
    if addressed.is_some() && may_be_literal(&view.origin.target) {
        let literal = Copies::fetch(scope, &view.origin, value).await;
        if literal.is_ok_and(|copies| !copies.found.is_empty()) {
            return None;
        }
    }
    addressed
}

/// If `asked` selects the events of a fleet object by uid, as `kubectl describe` does, takes that
/// term out and gives every uid that the object goes by.
async fn take_subjects(
    view: &View,
    asked: &mut FieldSelector,
) -> Result<Option<Vec<String>>, ApiError> {
    let Some(subject) = subject_field(view.group(), view.kind()) else {
        return Ok(None);
    };
    let term = |field: &str| asked.required(&format!("{subject}.{field}"));
    let (Some(uid), Some(name)) = (term("uid"), term("name")) else {
        return Ok(None);
    };
    // kubectl leaves the kind out for pods.
    let kind = term("kind").unwrap_or("Pod");
    let namespace = term("namespace").or(view.origin.target.namespace.as_deref());
    for target in resources_of_kind(&view.scope, kind, namespace) {
        let get = view.origin.derive(Method::GET, target.named(name));
        if view.scope.split(name).is_some() || get.target.path().is_err() {
            break;
        }
        let mut copies = Copies::gather(&view.scope, view.scope.everyone(), &get)
            .await?
            .found;
        copies.retain(|copy| {
            !is_local(
                &get.target.group,
                kind,
                copy.member == view.scope.policy.arbiter,
                &copy.object,
            )
        });
        let objects = copies.iter().map(|copy| &copy.object);
        if merge::uid(kind, objects.clone()).as_deref() == Some(uid) {
            let own = objects.filter_map(|object| object::meta(object, "uid"));
            let uids = own.chain([uid]).map(str::to_owned).collect();
            let field = format!("{subject}.uid");
            asked.0.retain(|term| !(term.equal && term.field == field));
            return Ok(Some(uids));
        }
    }
    Ok(None)
}

/// One version of each resource that has this kind, in any group.
fn resources_of_kind(scope: &Scope, kind: &str, namespace: Option<&str>) -> Vec<Target> {
    let mut targets: Vec<Target> = Vec::new();
    for member in &scope.members {
        let offer = member.offer();
        for resource in offer.resources().map(|offered| &offered.resource) {
            if resource.kind == kind && targets.iter().all(|it| it.group != resource.group) {
                let target = Target::new(&resource.group, &resource.version, &resource.plural);
                targets.push(target.in_namespace(namespace.filter(|_| resource.namespaced)));
            }
        }
    }
    targets
}
