//! The label `kubemeld.io/member`, which no object stores and by which a selector chooses members.
//! Pure.
//!
//! Under such a selector each copy is shown by itself, as `name@member`. kubectl acts on the names
//! that a list gives it, so a bare name would take `kubectl delete -l` to the other members too.

use crate::api::selector::LabelSelector;
use crate::api::{ApiError, Query};
use crate::fleet::scope::Scope;

pub(super) const MEMBER: &str = "kubemeld.io/member";

/// A label selector, divided between the proxy and the members.
pub(super) struct Divided {
    /// Whether each member is selected; `None` if the selector does not mention [`MEMBER`].
    pub(super) members: Option<Vec<bool>>,
    /// The other requirements, as the client wrote them.
    pub(super) labels: Option<String>,
}

/// Divides the `labelSelector` of a query. A name that is no member's is refused, since a mistyped
/// `!=` would select the very member that it was meant to spare.
pub(super) fn divide(scope: &Scope, query: &Query) -> Result<Divided, ApiError> {
    let asked = query.get("labelSelector");
    let (own, others) = match asked.filter(|it| it.contains(MEMBER)) {
        Some(selector) => LabelSelector::take_key(selector, MEMBER)?,
        None => Default::default(),
    };
    if own == LabelSelector::default() {
        return Ok(Divided {
            members: None,
            labels: asked.map(str::to_owned),
        });
    }
    let names: Vec<&str> = scope.member_names().collect();
    if let Some(unknown) = own.values().find(|name| !names.contains(name)) {
        return Err(ApiError::bad_request(format!(
            "the selector on {MEMBER} names {unknown:?}, which is not a member here; the members are {}",
            names.join(", ")
        )));
    }
    Ok(Divided {
        members: Some(names.iter().map(|it| own.matches(|_| Some(it))).collect()),
        labels: Some(others).filter(|it| !it.is_empty()),
    })
}

/// Fails if a query selects by member. A member would take the label for one that nothing has, so
/// that `!=` selected everything there.
pub(crate) fn refuse(scope: &Scope, query: &Query) -> Result<(), ApiError> {
    match divide(scope, query)?.members {
        None => Ok(()),
        Some(_) => Err(ApiError::bad_request(format!(
            "only a list or a watch can select by {MEMBER}, as `kubectl get` and `kubectl delete` do"
        ))),
    }
}
