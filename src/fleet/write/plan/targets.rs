//! Finds the members that get a new copy of an object.
//!
//! The binding says which members are selected. This module reads what the binding needs, explains
//! a placement that selects nobody, and skips with a Warning the members that cannot take a copy.

use serde_json::Value;

use super::planned::{Plan, skip_warning};
use crate::api::{ApiError, Target, object};
use crate::fleet::binding::MemberId;
use crate::fleet::binding::mark::{Drains, Mark};
use crate::fleet::binding::placement::{PLACEMENT, Placement};
use crate::fleet::fan_out::{MemberErrors, outage};
use crate::fleet::object::copies::Copies;
use crate::fleet::scope::OnMemberDown;
use crate::fleet::write::member_write::{MemberWrite, QueuedWrite};
use crate::fleet::write::referents::{self, Referents};
use crate::fleet::write::request::WriteRequest;

/// Each member's copy of the namespace that an object goes into; `None` for a cluster-scoped kind.
pub(super) struct Namespaces(Option<Copies>);

/// The selected members, sorted by whether they can take the object.
#[derive(Default)]
pub(super) struct Targets {
    pub(super) writes: Vec<MemberWrite>,
    pub(super) down: Vec<(MemberId, ApiError)>,
    pub(super) skipped: Vec<(MemberId, ApiError)>,
}

/// The members that an object's own placement selects. It is a 422 if that is none.
pub(super) fn check_placement(
    request: &WriteRequest,
    object: &Value,
    warnings: &mut Vec<String>,
) -> Result<Vec<MemberId>, ApiError> {
    let refusal = |why: String| {
        let text = object::annotation(object, PLACEMENT).unwrap_or_default();
        let field = format!("metadata.annotations[{PLACEMENT}]");
        request.invalid(&field, format!("Invalid value: {text:?}: {why}"))
    };
    let placement = Placement::of(object).map_err(|error| refusal(error.to_string()))?;
    let binding = request.scope.binding_in(object, request.kind(), None);
    let names = request.scope.names_of(binding.eligible);
    if binding.selected.is_empty() && placement != Placement::Anywhere {
        let drains = Mark::drains_of(object, request.kind());
        let name = |name: &&str| {
            format!(
                "{name}{}",
                if drains.contains_key(*name) {
                    " (drained)"
                } else {
                    ""
                }
            )
        };
        let names: Vec<String> = names.iter().map(name).collect();
        return Err(refusal(format!(
            "it selects none of the members {}",
            names.join(", ")
        )));
    }
    if let Placement::Names(listed) = &placement {
        let unknown = listed.iter().filter(|name| !names.contains(&name.as_str()));
        let names = names.join(", ");
        warnings.extend(
            unknown.map(|name| format!("{PLACEMENT} names {name:?}, which is not one of {names}")),
        );
    }
    warnings.extend(placement.mistaken_name(&request.scope.candidates()));
    Ok(binding.selected)
}

/// Whether another member could get a copy of the planned object.
pub(super) fn could_widen(request: &WriteRequest, plan: &Plan) -> bool {
    plan.current.only.is_none()
        && request.subresource().is_none()
        && plan.current.spans_members(request)
        && plan.writes.len() < request.scope.members.len()
        && !plan.current.objects().any(object::is_terminating)
}

/// Adds a write for each member that should hold `object` and does not.
pub(super) async fn widen(
    request: &WriteRequest,
    plan: &mut Plan,
    object: &Value,
) -> Result<(), ApiError> {
    // A copy that has finished and was cleaned up would run again.
    let finished = request.view.finished_elsewhere(&plan.current.copies);
    let mut settled: Vec<MemberId> = plan.writes.iter().map(|write| write.member).collect();
    settled.extend(finished);
    settled.extend(
        plan.queued
            .iter()
            .filter(|it| it.is_staged)
            .map(|it| it.member),
    );
    let selected = check_placement(request, object, &mut plan.warnings)?;
    if selected.iter().all(|member| settled.contains(member)) {
        return Ok(());
    }
    let referents = Referents::find(request, referents::named_in(request, &Value::Null, object));
    let (namespaces, referents) = tokio::try_join!(Namespaces::read(request), referents)?;
    let mut members = namespaces.select(request, object, &mut plan.warnings)?;
    members.retain(|member| !settled.contains(member));
    let targets = Targets::of(
        request,
        &members,
        &plan.current.copies.errors,
        &namespaces,
        &referents,
    )?;
    plan.operation.referents.extend(referents.named());
    targets.add_to(request, plan)
}

impl Namespaces {
    pub(super) async fn read(request: &WriteRequest) -> Result<Self, ApiError> {
        let Some(name) = &request.target().namespace else {
            return Ok(Self(None));
        };
        let get = request.get_metadata(namespace(name));
        Ok(Self(Some(
            request.gather(request.scope.everyone(), &get).await?,
        )))
    }

    fn home(&self) -> Option<&Value> {
        Some(&self.0.as_ref()?.found.first()?.object)
    }

    pub(super) fn placement_text(&self) -> Option<&str> {
        object::annotation(self.home()?, PLACEMENT)
    }

    pub(super) fn drains(&self) -> Drains {
        self.home()
            .map(|it| Mark::drains_of(it, "Namespace"))
            .unwrap_or_default()
    }

    /// The members that both the object's placement and the namespace's select. It is a 422 if the
    /// namespace's leaves none.
    pub(super) fn select(
        &self,
        request: &WriteRequest,
        object: &Value,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<MemberId>, ApiError> {
        let selected = request
            .scope
            .binding_in(object, request.kind(), self.home())
            .selected;
        if let Some(text) = self.placement_text().filter(|_| selected.is_empty()) {
            let message = format!("its {PLACEMENT} {text:?} leaves no member for this object");
            return Err(request.invalid("metadata.namespace", message));
        }
        if let Some(member) = self.drains().keys().next().filter(|_| selected.is_empty()) {
            let message = format!(
                "it was drained from {member:?}, which leaves no member for this object; change the object's {PLACEMENT}, or run `kubemeld join`"
            );
            return Err(request.invalid("metadata.namespace", message));
        }
        let refused = self
            .0
            .iter()
            .flat_map(|copies| &copies.errors.forbidden)
            .next();
        if let Some((_, refusal)) = refused.filter(|_| self.home().is_none() && selected.len() > 1)
        {
            warnings.push(format!(
                "the namespace's {PLACEMENT}, if it has one, was not heeded: {refusal}"
            ));
        }
        Ok(selected)
    }

    /// Whether the member is known not to have the namespace.
    pub(super) fn is_absent_on(&self, member: MemberId) -> bool {
        let is_absent =
            |copies: &Copies| copies.errors.unread(member).is_none() && copies.on(member).is_none();
        self.0.as_ref().is_some_and(is_absent)
    }
}

fn namespace(name: &str) -> Target {
    Target::new("", "v1", "namespaces").named(name)
}

impl Targets {
    /// `errors` are those of reading the object's name on each member.
    pub(super) fn of(
        request: &WriteRequest,
        members: &[MemberId],
        errors: &MemberErrors,
        namespaces: &Namespaces,
        referents: &Referents,
    ) -> Result<Self, ApiError> {
        let mut targets = Self::default();
        for &member in members {
            let of_member =
                |list: &[(MemberId, ApiError)]| list.iter().find(|(at, _)| *at == member).cloned();
            if let Some(error) = obstacle(request, member, namespaces) {
                targets.skipped.push((member, error));
            } else if let Some(unserved) = of_member(&errors.unserved) {
                targets.skipped.push(unserved);
            } else if let Some(down) = of_member(&errors.down) {
                targets.down.push(down);
            } else {
                match referents.on(request, member) {
                    Ok(uids) => targets.writes.push(MemberWrite::new(member, None, uids)),
                    Err(error) if error.reason() == "Invalid" => {
                        targets.skipped.push((member, error))
                    }
                    Err(error) if error.code().is_server_error() => {
                        targets.down.push((member, error))
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(targets)
    }

    /// Fails if a member is down and the scope does not go on without it.
    pub(super) fn add_to(self, request: &WriteRequest, plan: &mut Plan) -> Result<(), ApiError> {
        let scope = &request.scope;
        let skipped = self.skipped.iter();
        plan.warnings
            .extend(skipped.map(|(member, why)| skip_warning(scope.member_name(*member), why)));
        plan.writes.extend(self.writes);
        for (member, why) in self.down {
            if scope.policy.on_member_down == OnMemberDown::Fail || plan.writes.is_empty() {
                return Err(outage(scope, member, &why));
            }
            plan.queued.retain(|known| known.member != member);
            plan.queued.push(QueuedWrite {
                member,
                why,
                adds: true,
                is_expected: true,
                is_staged: false,
                variant: None,
            });
        }
        Ok(())
    }
}

fn obstacle(request: &WriteRequest, member: MemberId, namespaces: &Namespaces) -> Option<ApiError> {
    let absent = request
        .target()
        .namespace
        .as_deref()
        .filter(|_| namespaces.is_absent_on(member));
    let absent = absent.map(|absent| ApiError::no_such_object(&namespace(absent)));
    request.check_member_is_writable(member).err().or(absent)
}
