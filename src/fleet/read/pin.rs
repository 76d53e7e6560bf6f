//! Keeps kubectl on the member that `name@member` names, where it goes on without that name.
//!
//! `kubectl logs deploy/web@west` reads the Deployment and lists pods by its selector, and `kubectl
//! debug --copy-to` reads a pod and creates another from its spec. So the object that such a command
//! reads is given a **pin**: `kubemeld.io/member: west` in its selector, or in a pod's
//! `nodeSelector`. A list understands the pin, and a write has it taken out, so no member stores one.

use serde_json::Value;

use super::kubectl;
use super::member_label::MEMBER;
use crate::api::media::Format;
use crate::api::{ApiError, Request, Target, Verb, object};
use crate::fleet::object::local::qualify;
use crate::fleet::scope::Scope;
use crate::schema::protobuf;

/// The commands that find a workload's pods or revisions by its selector.
const SELECTING: [&str; 7] = [
    "attach",
    "describe",
    "exec",
    "logs",
    "port-forward",
    "rollout history",
    "rollout undo",
];

const NODE_SELECTOR: &[&str] = &["spec", "nodeSelector"];

/// The map of labels that takes a resource's pin.
fn place(target: &Target) -> Option<&'static [&'static str]> {
    match (target.group.as_str(), target.resource.as_str()) {
        ("apps" | "extensions", "deployments" | "replicasets" | "statefulsets" | "daemonsets")
        | ("batch", "jobs") => Some(&["spec", "selector", "matchLabels"]),
        ("", "services" | "replicationcontrollers") => Some(&["spec", "selector"]),
        ("", "pods") => Some(NODE_SELECTOR),
        _ => None,
    }
}

/// Pins a copy that `get` has read from `member`, if its client needs that.
pub(super) fn add(get: &Request, copy: &mut Value, member: &str) {
    let Some(place) = place(&get.target) else {
        return;
    };
    let is_needed = match place {
        NODE_SELECTOR => kubectl::may_run(get, &["debug"]),
        // A Service without a selector has no pods, and a pin alone would select all of them.
        _ => copy["spec"]["selector"].is_object() && kubectl::may_run(get, &SELECTING),
    };
    if is_needed {
        object::set(copy, &[place, &[MEMBER]].concat(), member);
    }
}

/// Takes a pin out of the body of a write. A new pod that had one is named `name@member`, which
/// creates it on that member.
pub(crate) fn remove(scope: &Scope, write: &mut Request) -> Result<(), ApiError> {
    let may_have_one = |_: &_| memchr::memmem::find(&write.body, MEMBER.as_bytes()).is_some();
    let Some(place) = place(&write.target).filter(may_have_one) else {
        return Ok(());
    };
    let mut body = write.decode(protobuf::decode)?;
    let Some(pin) = object::take(&mut body, &[place, &[MEMBER]].concat()) else {
        return Ok(());
    };
    let labels = object::get_mut(&mut body, place).and_then(|it| it.as_object());
    if labels.is_some_and(|labels| labels.is_empty()) {
        object::take(&mut body, place);
    }
    if place == NODE_SELECTOR && write.verb() == Verb::Create {
        let name = name_on_member(scope, object::name(&body), &pin)?;
        object::set(&mut body, &["metadata", "name"], name);
    }
    let format = match write.format()? {
        Format::Protobuf => Format::Json,
        text => text,
    };
    *write = write.clone().with_body(format, &body);
    Ok(())
}

fn name_on_member(scope: &Scope, name: &str, pin: &Value) -> Result<String, ApiError> {
    match scope.member_names().find(|member| pin == member) {
        _ if scope.split(name).is_some() => Ok(name.to_owned()),
        Some(member) if !name.is_empty() => Ok(qualify(name, member)),
        _ => Err(ApiError::bad_request(format!(
            "a pod whose nodeSelector has {MEMBER} needs a name, and the value must be one of {}",
            scope.names_of(scope.everyone()).join(", ")
        ))),
    }
}
