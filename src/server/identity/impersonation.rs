//! `kubectl --as`, which is carried out or refused and never ignored.
//!
//! Where the caller's own credential reaches the member, the member decides. Where the proxy's does,
//! it may impersonate anyone, so it first asks each member whether the caller could.

use std::sync::Arc;

use http::HeaderMap;
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::access::Access;
use super::principal::Principal;
use crate::api::{ApiError, Caller, User};
use crate::translate::Translator;

/// Each part of an identity costs an access review on every member.
const MAX_PARTS: usize = 64;

pub(in crate::server) async fn acting_as(
    user: User,
    principal: &Principal,
    members: &[Arc<Translator>],
    access: &Access,
) -> Result<Arc<Caller>, ApiError> {
    user.check_fits_headers().map_err(ApiError::bad_request)?;
    if principal.caller.user.is_some() {
        let parts = parts(&user);
        if parts.len() > MAX_PARTS {
            return Err(ApiError::bad_request(format!(
                "an impersonated identity can have at most {MAX_PARTS} parts: its user, uid, groups and extra fields"
            )));
        }
        for Part {
            group,
            resource,
            subresource,
            namespace,
            name,
        } in parts
        {
            let spec = json!({"resourceAttributes": {
                "verb": "impersonate", "group": group, "resource": resource,
                "subresource": subresource, "namespace": namespace, "name": name,
            }});
            access
                .require(
                    members,
                    principal,
                    &spec,
                    &format!("impersonate {resource} {name:?}"),
                )
                .await?;
        }
    }
    Ok(Arc::new(Caller {
        user: Some(user),
        authorization: principal.caller.authorization.clone(),
    }))
}

/// One thing to impersonate, as RBAC names it.
#[derive(Default)]
struct Part<'a> {
    group: &'a str,
    resource: &'a str,
    subresource: &'a str,
    namespace: &'a str,
    name: &'a str,
}

fn parts<'a>(user: &'a User) -> Vec<Part<'a>> {
    const AUTHENTICATION: &str = "authentication.k8s.io";
    let part = |group: &'a str, resource: &'a str, name: &'a str| Part {
        group,
        resource,
        name,
        ..Part::default()
    };
    let account = user
        .name
        .strip_prefix("system:serviceaccount:")
        .and_then(|rest| rest.split_once(':'));
    let mut parts = vec![match account.filter(|(namespace, name)| {
        !namespace.is_empty() && !name.is_empty() && !name.contains(':')
    }) {
        Some((namespace, name)) => Part {
            namespace,
            ..part("", "serviceaccounts", name)
        },
        None => part("", "users", &user.name),
    }];
    parts.extend(user.groups.iter().map(|group| part("", "groups", group)));
    parts.extend(user.uid.iter().map(|uid| part(AUTHENTICATION, "uids", uid)));
    for (subresource, values) in &user.extra {
        parts.extend(values.iter().map(|value| Part {
            subresource,
            ..part(AUTHENTICATION, "userextras", value)
        }));
    }
    parts
}

/// The user that `Impersonate-*` headers ask to act as.
pub(in crate::server) fn requested_user(headers: &HeaderMap) -> Result<Option<User>, ApiError> {
    let mut user: Option<User> = None;
    for (name, value) in headers {
        let Some(part) = name.as_str().strip_prefix("impersonate-") else {
            continue;
        };
        let value = str::from_utf8(value.as_bytes())
            .map_err(|_| ApiError::bad_request(format!("the header {name} is not valid UTF-8")))?
            .to_owned();
        let user = user.get_or_insert_default();
        match (part, part.strip_prefix("extra-")) {
            ("user", _) if user.name.is_empty() => user.name = value,
            ("uid", _) if user.uid.is_none() => user.uid = Some(value),
            ("group", _) => user.groups.push(value),
            (_, Some(key)) => {
                let key = percent_decode_str(key).decode_utf8_lossy().into_owned();
                user.extra.entry(key).or_default().push(value);
            }
            _ => {
                return Err(ApiError::bad_request(format!(
                    "the header {name} is unknown or repeated"
                )));
            }
        }
    }
    match user {
        Some(user) if user.name.is_empty() => Err(ApiError::bad_request(
            "impersonating groups, a uid or extra fields needs Impersonate-User",
        )),
        user => Ok(user),
    }
}
