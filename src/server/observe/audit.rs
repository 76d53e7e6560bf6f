//! One log line per write: who, what, on which members, and the outcome. Never a body or a query.
//!
//! Its `audit_id` is sent to the members as `Audit-ID`, so their audit logs have the same one.

use http::{HeaderValue, StatusCode};

use crate::api::{Request, Target};
use crate::member::Written;

pub(in crate::server) struct Line {
    user: std::sync::Arc<str>,
    acting_as: Option<String>,
    scope: String,
    verb: &'static str,
    target: Target,
    dry_run: bool,
    id: String,
}

impl Line {
    /// Gives `request` an `Audit-ID` if it has none.
    pub(in crate::server) fn begin(
        user: &std::sync::Arc<str>,
        scope: &str,
        request: &mut Request,
    ) -> Self {
        let fresh = || {
            HeaderValue::try_from(uuid::Uuid::new_v4().to_string())
                .unwrap_or(HeaderValue::from_static("-"))
        };
        let id = request.headers.entry("audit-id").or_insert_with(fresh);
        let id = crate::api::text::excerpt(&String::from_utf8_lossy(id.as_bytes()));
        let acting_as = request.caller.user.as_ref().map(|user| user.name.clone());
        Self {
            acting_as: acting_as.filter(|name| name != &**user),
            user: user.clone(),
            scope: scope.to_owned(),
            verb: request.verb_name(),
            target: request.target.clone(),
            dry_run: request.is_dry_run(),
            id,
        }
    }

    pub(in crate::server) fn finish(self, code: StatusCode, written: &[Written]) {
        let Self { target, .. } = &self;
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
            api_version = target.api_version(),
            resource = target.resource,
            subresource = target.subresource,
            namespace = target.namespace,
            name = target.name.as_deref().or(created),
            dry_run = self.dry_run.then_some(true),
            members = written.iter().map(outcome).collect::<Vec<String>>().join(","),
            code = code.as_u16(),
            audit_id = self.id,
            "write"
        );
    }
}
