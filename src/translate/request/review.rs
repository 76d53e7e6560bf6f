//! Access reviews about a resource that the member has only in another group.
//!
//! RBAC is per group, and the member authorizes the translated request. So that is the one to ask
//! about, or `kubectl auth can-i` would answer for a request that is never made.

use serde_json::Value;

use super::translated::TranslatedRequest;
use crate::api::{Verb, object};

pub(crate) const GROUP: &str = "authorization.k8s.io";

const ATTRIBUTES: [&str; 2] = ["spec", "resourceAttributes"];

/// A review as the member should get it.
pub(crate) struct Redirected {
    pub(crate) body: Value,
    /// The attributes that the client asked about.
    asked: Value,
}

impl Redirected {
    /// Puts the client's question back into the member's answer.
    pub(crate) fn restore(self, answer: &mut Value) {
        object::set(answer, &ATTRIBUTES, self.asked);
    }
}

/// `None` for any request but a review that must ask about another group.
pub(crate) fn redirect(translated: &TranslatedRequest) -> Option<Redirected> {
    let target = &translated.request.target;
    if target.group != GROUP || translated.request.verb() != Verb::Create {
        return None;
    }
    let mut review = translated.body().ok()?;
    let attributes = object::get_mut(&mut review, &ATTRIBUTES)?;
    let asked = attributes.clone();
    let text = |key: &str| asked[key].as_str().unwrap_or_default();
    let is_any_version = matches!(text("version"), "" | "*");
    let meant: Vec<_> = (translated.routing.converter.offer.as_ref()?.resources())
        .filter(|offered| {
            let resource = &offered.resource;
            resource.group == text("group")
                && resource.plural == text("resource")
                && (is_any_version || resource.version == text("version"))
        })
        .map(|offered| offered.target())
        .collect();
    let stored = meant
        .first()
        .filter(|_| meant.iter().all(|stored| stored.group != text("group")))?;
    object::set(attributes, &["group"], stored.group.as_str());
    if !is_any_version {
        object::set(attributes, &["version"], stored.version.as_str());
    }
    Some(Redirected {
        body: review,
        asked,
    })
}
