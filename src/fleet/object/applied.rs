//! Finds out what a manifest that `kubectl apply` has recorded asks of an object's copies.

use futures::future::join_all;
use http::Method;
use serde_json::Value;

use super::copies::Copies;
use crate::api::object::LAST_APPLIED;
use crate::api::{Request, Target, object};
use crate::fleet::binding::last_applied::{self, Applied};
use crate::fleet::binding::member_fields::{self, MemberFields};
use crate::fleet::binding::{MemberId, split};
use crate::fleet::scope::Scope;

/// What the manifest recorded in `object` asks of `copies`; `None` if there is no such manifest.
/// The members are asked for their autoscalers only if the copies' replicas may differ.
pub(crate) async fn of(
    scope: &Scope,
    origin: &Request,
    kind: &str,
    object: &Value,
    copies: &Copies,
) -> Option<Applied> {
    let mut manifest = last_applied::manifest_of(object)?;
    let stored: Vec<&Value> = copies.found.iter().map(|copy| &copy.object).collect();
    let member_fields = MemberFields::of(kind, object, &stored, &scope.policy.member_fields);
    let mut desired = object.clone();
    object::take(&mut desired, &["status"]);
    object::take(&mut desired, &["metadata", "annotations", LAST_APPLIED]);
    for part in [&mut manifest, &mut desired] {
        member_fields::strip_system(part);
        member_fields.strip(part);
    }
    if let Some(counts) = split::is_split(object, kind)
        .then(|| scope.counts(&origin.target, kind))
        .flatten()
    {
        counts.strip(&mut manifest);
        counts.strip(&mut desired);
        return Some(Applied {
            manifest,
            object: desired,
            is_autoscaled: true,
        });
    }
    let replicas = |copy: &&Value| copy["spec"]["replicas"].as_i64();
    let first = stored.first().and_then(replicas);
    let may_differ = stored.iter().any(|copy| replicas(copy) != first)
        || first.is_some() && !copies.errors.down.is_empty();
    let holders = copies.found.iter().filter(|_| may_differ);
    let asked = holders.map(|copy| is_autoscaled(scope, origin, copy.member, object));
    Some(Applied {
        manifest,
        object: desired,
        is_autoscaled: join_all(asked).await.contains(&true),
    })
}

/// Also true if the caller may not know, since setting autoscaled replicas is the greater harm.
async fn is_autoscaled(scope: &Scope, origin: &Request, member: MemberId, object: &Value) -> bool {
    let Some(namespace) = object::meta(object, "namespace") else {
        return false;
    };
    let autoscalers = Target::new("autoscaling", "v1", "horizontalpodautoscalers");
    let list = origin.derive(Method::GET, autoscalers.in_namespace(Some(namespace)));
    let Ok(list) = scope.members[member].send(list).await else {
        return true;
    };
    let mut autoscalers = list.body["items"].as_array().into_iter().flatten();
    autoscalers.any(|autoscaler| is_scaled_by(object, autoscaler))
}

pub(crate) fn is_scaled_by(object: &Value, autoscaler: &Value) -> bool {
    let scaled = &autoscaler["spec"]["scaleTargetRef"];
    scaled["kind"] == object["kind"] && scaled["name"] == object::name(object)
}
