//! The two outcomes of authentication: a known caller, or 401.

use std::fmt::Display;
use std::sync::Arc;

use http::StatusCode;

use crate::api::{ApiError, Caller, User};

/// An authenticated caller.
#[derive(Clone, Debug)]
pub(in crate::server) struct Principal {
    /// For the audit log and the limits. It stays the same under `kubectl --as`.
    pub(in crate::server) name: Arc<str>,
    pub(in crate::server) caller: Arc<Caller>,
}

impl Principal {
    /// Old members do not add this group to an impersonated user that has others.
    pub(super) fn of(mut user: User) -> Self {
        const AUTHENTICATED: &str = "system:authenticated";
        if !user.groups.iter().any(|group| group == AUTHENTICATED) {
            user.groups.push(AUTHENTICATED.to_owned());
        }
        Self {
            name: user.name.as_str().into(),
            caller: Arc::new(Caller::of(user)),
        }
    }
}

pub(super) fn unauthorized(why: impl Display) -> ApiError {
    ApiError::new(
        StatusCode::UNAUTHORIZED,
        "Unauthorized",
        format!("Unauthorized: {why}"),
    )
}
