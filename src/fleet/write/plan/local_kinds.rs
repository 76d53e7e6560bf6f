//! Decides where a new object of a local kind goes, such as a Pod or an Endpoints.
//!
//! Most belong on one member. But what a person writes for a fleet object, or places by hand, goes
//! to every member that needs it.

use serde_json::Value;

use super::helm;
use super::targets::Targets;
use crate::api::{ApiError, Target, object};
use crate::fleet::binding::MemberId;
use crate::fleet::binding::placement::PLACEMENT;
use crate::fleet::object::local;
use crate::fleet::scope::OnMemberDown;
use crate::fleet::write::request::WriteRequest;

/// The annotation by which old controllers hold an election in an Endpoints.
const LEADER: &str = "control-plane.alpha.kubernetes.io/leader";

/// Which of the selected members get the object.
pub(super) enum Spread {
    All,
    /// All but these, which lack the object that this one was written for.
    AllBut(Vec<MemberId>),
    First,
}

pub(super) async fn spread(request: &WriteRequest, object: &Value) -> Result<Spread, ApiError> {
    let has = |key: &str| object::annotation(object, key).is_some();
    if !request.view.is_local_kind() {
        return Ok(Spread::All);
    }
    if is_written_by_controllers(request) || has(LEADER) {
        return Ok(Spread::First);
    }
    if let Some(served) = served_object(request, object) {
        let get = request.get_metadata(served);
        let copies = request.gather(request.scope.everyone(), &get).await?;
        let lacks = |member: &MemberId| {
            copies.on(*member).is_none() && copies.errors.unread(*member).is_none()
        };
        // In a manifest, the Service or claim may come after this object.
        return Ok(match copies.found.is_empty() {
            true => Spread::All,
            false => Spread::AllBut(request.scope.everyone().filter(lacks).collect()),
        });
    }
    Ok(match has(PLACEMENT) || has(helm::HOOK) {
        true => Spread::All,
        false => Spread::First,
    })
}

/// An election has one arbiter, and an event happened once.
fn is_written_by_controllers(request: &WriteRequest) -> bool {
    local::is_lease(request.group(), request.kind()) || request.kind() == "Event"
}

/// The Service or claim that `object` is written for.
fn served_object(request: &WriteRequest, object: &Value) -> Option<Target> {
    let own_namespace = request.target().namespace.as_deref();
    let claim = &object["spec"]["claimRef"];
    let (resource, namespace, name) = match request.kind() {
        "Endpoints" => ("services", own_namespace, object::name(object)),
        "EndpointSlice" => (
            "services",
            own_namespace,
            object::label(object, "kubernetes.io/service-name")?,
        ),
        "PersistentVolume" => (
            "persistentvolumeclaims",
            Some(claim["namespace"].as_str()?),
            claim["name"].as_str()?,
        ),
        _ => return None,
    };
    let target = Target::new("", "v1", resource)
        .in_namespace(namespace)
        .named(name);
    target.path().is_ok().then_some(target)
}

/// Leaves only the first member that can take the object, and says so if there were others.
pub(super) fn keep_first(
    request: &WriteRequest,
    targets: &mut Targets,
    warnings: &mut Vec<String>,
) {
    let had_choice = targets.writes.len() + targets.down.len() > 1;
    targets.writes.truncate(1);
    let first = targets
        .writes
        .first()
        .map_or(MemberId::MAX, |write| write.member);
    targets.down.retain(|(member, _)| *member < first);
    targets.skipped.retain(|(member, _)| *member < first);
    if targets.writes.is_empty() {
        return;
    }
    if request.scope.policy.on_member_down == OnMemberDown::Partial {
        targets.skipped.append(&mut targets.down);
    }
    if had_choice && !is_written_by_controllers(request) {
        warnings.push(format!(
            "this {} is on member {:?} only; to put it on others, give it the annotation {PLACEMENT}",
            request.kind(),
            request.scope.member_name(first),
        ));
    }
}
