//! One log line per write: who, what, on which members, and the outcome. Never a body or a query.
//!
//! Its `audit_id` is sent to the members as `Audit-ID`, so their audit logs have the same one.

use std::sync::Arc;

use http::{HeaderMap, HeaderValue, StatusCode};

use crate::api::{ApiError, Caller, Request, Response, Target, text};
use crate::member::{Outgoing, Written, recording_writes};

#[derive(Default)]
pub(in crate::server) struct Line {
    user: Arc<str>,
    acting_as: Option<String>,
    scope: String,
    verb: String,
    target: Option<Target>,
    /// The path of a request that is for no resource.
    path: Option<String>,
    dry_run: bool,
    id: String,
}

impl Line {
    /// `headers` get an `Audit-ID` if they have none.
    fn new(user: &Arc<str>, scope: &str, caller: &Caller, headers: &mut HeaderMap) -> Self {
        let fresh = || {
            HeaderValue::try_from(uuid::Uuid::new_v4().to_string())
                .unwrap_or(HeaderValue::from_static("-"))
        };
        let id = headers.entry("audit-id").or_insert_with(fresh);
        let acting_as = caller.user.as_ref().map(|user| user.name.clone());
        Self {
            acting_as: acting_as.filter(|name| name != &**user),
            user: user.clone(),
            scope: scope.to_owned(),
            id: text::excerpt(&String::from_utf8_lossy(id.as_bytes())),
            ..Self::default()
        }
    }

    pub(in crate::server) fn of_resource(
        user: &Arc<str>,
        scope: &str,
        request: &mut Request,
    ) -> Self {
        Self {
            verb: request.verb_name().to_owned(),
            target: Some(request.target.clone()),
            dry_run: request.is_dry_run(),
            ..Self::new(user, scope, &request.caller, &mut request.headers)
        }
    }

    pub(in crate::server) fn of_path(user: &Arc<str>, scope: &str, request: &mut Outgoing) -> Self {
        Self {
            verb: text::excerpt(request.method.as_str()).to_lowercase(),
            path: Some(text::excerpt(&request.path)),
            ..Self::new(user, scope, &request.caller, &mut request.headers)
        }
    }

    /// Runs `write`, and logs its outcome with the members that it reached.
    pub(in crate::server) async fn record(
        self,
        write: impl Future<Output = Result<Response, ApiError>>,
    ) -> Result<Response, ApiError> {
        let (answer, written) = recording_writes(write).await;
        self.log(
            answer
                .as_ref()
                .map_or_else(ApiError::code, Response::status),
            &written,
        );
        answer
    }

    fn log(self, code: StatusCode, written: &[Written]) {
        let target = self.target.as_ref();
        let outcome = |written: &Written| {
            let code = written
                .code
                .as_ref()
                .map_or("unanswered", StatusCode::as_str);
            format!("{}={code}", written.member)
        };
        let created = written.iter().find_map(|written| written.name.as_deref());
        tracing::info!(
            target: "kubemeld::audit",
            user = &*self.user,
            acting_as = self.acting_as,
            verb = self.verb,
            scope = self.scope,
            api_version = target.map(Target::api_version),
            resource = target.map(|it| &it.resource),
            subresource = target.and_then(|it| it.subresource.as_ref()),
            namespace = target.and_then(|it| it.namespace.as_ref()),
            name = target.and_then(|it| it.name.as_deref()).or(created),
            path = self.path,
            dry_run = self.dry_run.then_some(true),
            members = written.iter().map(outcome).collect::<Vec<String>>().join(","),
            code = code.as_u16(),
            audit_id = self.id,
            "write"
        );
    }
}
