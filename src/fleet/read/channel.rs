//! Logs, exec, attach, port-forward and proxy: bytes that pass between the client and one member.
//!
//! Only the name in the path changes. A fleet object is reached on its home.

use http::{Method, header};

use super::get::require_copies;
use crate::api::{ApiError, Request, Response};
use crate::fleet::object::copies::object_target;
use crate::fleet::object::locate::{Located, locate};
use crate::fleet::scope::Scope;

pub(super) async fn open(scope: &Scope, mut request: Request) -> Result<Response, ApiError> {
    let changes = can_change_things(&request);
    if let Some(why) = scope.policy.read_only.as_ref().filter(|_| changes) {
        return Err(ApiError::forbidden(why));
    }
    let asked = request.target.name.take().unwrap_or_default();
    let (scheme, name, port) = match request.target.subresource.as_deref() {
        Some("proxy") => split_proxy_name(&asked),
        _ => ("", asked.as_str(), ""),
    };
    let get = request.derive(Method::GET, object_target(&request.target, name));
    let (member, name) = match locate(scope, &get).await? {
        Located::One { member, name, .. } => (member, name),
        Located::Fleet(copies) => {
            require_copies(scope, &get, &copies, scope.policy.on_member_down)?;
            (copies.found[0].member, name.to_owned())
        }
    };
    let member = &scope.members[member];
    if changes && member.read_only {
        let message = format!(
            "member {:?} is read-only, and a connection into it can change things",
            member.name()
        );
        return Err(ApiError::forbidden(message));
    }
    request.target.name = Some(format!("{scheme}{name}{port}"));
    member.call(request).await
}

/// A shell or a tunnel is a write, whatever method opens it.
fn can_change_things(request: &Request) -> bool {
    let fetches = matches!(request.method, Method::GET | Method::HEAD)
        && !request.headers.contains_key(header::UPGRADE);
    let is_proxy = request.target.subresource.as_deref() == Some("proxy");
    !fetches || (request.is_connect() && !is_proxy)
}

/// Splits `[scheme:]name[:port]`; the colons stay with the scheme and the port.
fn split_proxy_name(asked: &str) -> (&str, &str, &str) {
    let (rest, port) = asked.split_at(asked.rfind(':').unwrap_or(asked.len()));
    let (scheme, name) = rest.split_at(rest.find(':').map_or(0, |colon| colon + 1));
    (scheme, name, port)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_name_may_carry_a_scheme_and_a_port() {
        assert_eq!(split_proxy_name("web@a"), ("", "web@a", ""));
        assert_eq!(split_proxy_name("web@a:80"), ("", "web@a", ":80"));
        assert_eq!(split_proxy_name("https:web@a:"), ("https:", "web@a", ":"));
    }
}
