//! Asks whether an API server is behind a member's address, and whether it has finished starting.
//!
//! No one path tells. A gateway may hide `/healthz`, or answer it by itself while its cluster is
//! away, and a server fails `/healthz` for faults that leave it working, such as a dead KMS provider.
//! So the proof is `/api`, which only a server that has loaded its roles gives to a credential that
//! RBAC limits. The health endpoints are read for the names of the checks that fail.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{OptionFuture, join, maybe_done};
use http::StatusCode;
use serde_json::Value;
use tokio::time::timeout;

use super::link::{self, Link, LinkError, Session, Wait};
use super::outgoing::Outgoing;
use super::timeouts::within;
use crate::api::{ApiError, media, text};

/// How much longer than `/api` the health endpoints may take. One of their checks may hang.
const CHECKS_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_REPLY: usize = 1 << 20;
/// Every release since 1.22 puts this header on all of its replies.
pub(super) const AUDIT_ID: &str = "audit-id";

/// A reply to the proxy's own request, read whole.
#[derive(Debug)]
pub(super) struct Answer {
    pub(super) status: StatusCode,
    pub(super) has_audit_id: bool,
    pub(super) body: Bytes,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Working,
    /// The server or its storage fails, or a load balancer says so. Requests get errors that cannot
    /// be mistaken for an answer, and some may succeed.
    Unhealthy(String),
    /// A gateway answers in place of the server, or the server is still starting. Its 403s and 404s
    /// are false.
    NotServing(String),
}

pub(super) async fn ask(
    link: &Link,
    session: &Session,
    path: &str,
    wait: Wait,
) -> Result<Answer, LinkError> {
    let request = Outgoing::get(path, media::JSON);
    let (head, body) = link.send_in(session, &request, wait).await?.into_parts();
    let limit = link.timeouts().request;
    let body = timeout(limit, body.read(MAX_REPLY)).await;
    let body = body.map_err(|_| LinkError::Silent(limit))?;
    Ok(Answer {
        status: head.status,
        has_audit_id: head.headers.contains_key(AUDIT_ID),
        body: body.map_err(|error| LinkError::Lost(error.to_string()))?,
    })
}

/// The verdict, with the answer to `/api`. `/readyz` also tells whether the server has loaded the
/// last of its role bindings, and is asked only if `may_be_starting`.
pub(super) async fn examine(
    link: &Link,
    session: &Session,
    wait: Wait,
    may_be_starting: bool,
) -> Result<(Verdict, Answer), LinkError> {
    let mut api = pin!(ask(link, session, "/api", wait));
    let mut healthz = pin!(maybe_done(ask(link, session, "/healthz", wait)));
    let readyz = may_be_starting.then(|| ask(link, session, "/readyz", wait));
    let mut readyz = pin!(maybe_done(OptionFuture::from(readyz)));
    let api = tokio::select! {
        api = &mut api => api?,
        _ = join(&mut healthz, &mut readyz) => api.await?,
    };
    within(CHECKS_TIMEOUT, join(&mut healthz, &mut readyz)).await;
    let healthz = healthz.take_output().and_then(Result::ok);
    let readyz = readyz.take_output().flatten().and_then(Result::ok);
    if api.status == StatusCode::UNAUTHORIZED {
        return Err(link::refused(session));
    }
    Ok((judge(&api, healthz.as_ref(), readyz.as_ref()), api))
}

fn judge(api: &Answer, healthz: Option<&Answer>, readyz: Option<&Answer>) -> Verdict {
    let failed: Vec<String> = [healthz, readyz]
        .into_iter()
        .flatten()
        .flat_map(failed_checks)
        .collect();
    let is_part_of_start = |check: &&String| {
        check.starts_with("poststarthook/")
            || ["informer-sync", "autoregister-completion"].contains(&check.as_str())
    };
    if let Some(check) = failed.iter().find(is_part_of_start) {
        return Verdict::NotServing(format!("it is still starting, and waits for {check}"));
    }
    let is_healthy = healthz.is_some_and(|answer| answer.status.is_success());
    if api.status.is_success() {
        let document: Value = serde_json::from_slice(&api.body).unwrap_or_default();
        if !matches!(
            document["kind"].as_str(),
            Some("APIVersions" | "APIGroupDiscoveryList")
        ) {
            return Verdict::NotServing("what answers /api is not an API server".to_owned());
        }
        return match failed.iter().any(|check| check == "etcd") {
            true => Verdict::Unhealthy("its check of etcd fails".to_owned()),
            false => Verdict::Working,
        };
    }
    if api.status.is_server_error() || api.status == StatusCode::TOO_MANY_REQUESTS {
        return match is_healthy {
            true => Verdict::Working,
            false => Verdict::Unhealthy(format!("/api answered {}", api.status)),
        };
    }
    let refusal = ApiError::from_reply(api.status, &api.body);
    // A proxy that only passes its callers' tokens on needs no credential of its own.
    if is_healthy && refusal.message().contains(r#"User "system:anonymous""#) {
        return Verdict::Working;
    }
    Verdict::NotServing(format!(
        "its server is starting, or a gateway answers for it: /api got {}: {}",
        api.status.as_u16(),
        text::excerpt(refusal.message())
    ))
}

/// The names in lines such as `[-]etcd failed: reason withheld`. Old releases quote those lines.
fn failed_checks(answer: &Answer) -> Vec<String> {
    let text = String::from_utf8_lossy(&answer.body);
    let lines = text.split("[-]").skip(1);
    let names = lines.filter_map(|line| line.split_whitespace().next());
    names.map(text::excerpt).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_server_that_has_started_and_authorizes_is_working() {
        const API: (u16, &str) = (200, r#"{"kind": "APIVersions"}"#);
        const OK: (u16, &str) = (200, "ok");
        let lost = (
            404,
            r#"{"kind": "Status", "reason": "NotFound", "message": "no such cluster"}"#,
        );
        let denied = (
            403,
            r#"{"kind": "Status", "message": "User \"kubemeld\" cannot get path"}"#,
        );
        let anonymous = (
            403,
            r#"{"kind": "Status", "message": "User \"system:anonymous\" cannot get path"}"#,
        );
        let kms = (
            500,
            "[+]etcd ok\n[-]kms-provider-0 failed: reason withheld\n",
        );
        let hook = (
            500,
            "[+]ping ok\n[-]poststarthook/rbac/bootstrap-roles failed\n",
        );
        let cases = [
            (API, OK, OK, "Working"),
            (API, lost, lost, "Working"),
            (API, denied, denied, "Working"),
            (API, kms, kms, "Working"),
            (API, OK, (500, "[-]shutdown failed"), "Working"),
            ((429, ""), OK, OK, "Working"),
            (anonymous, OK, OK, "Working"),
            (API, (500, "[-]etcd failed"), OK, "Unhealthy"),
            ((502, ""), (502, ""), (502, ""), "Unhealthy"),
            (API, hook, lost, "NotServing"),
            (API, OK, (500, "[-]informer-sync failed"), "NotServing"),
            (lost, lost, lost, "NotServing"),
            (lost, OK, OK, "NotServing"),
            (denied, denied, denied, "NotServing"),
            (denied, OK, OK, "NotServing"),
            (anonymous, anonymous, anonymous, "NotServing"),
            ((302, ""), (302, ""), (302, ""), "NotServing"),
            ((200, "<html>"), OK, OK, "NotServing"),
        ];
        let answer = |(status, body): (u16, &'static str)| Answer {
            status: StatusCode::from_u16(status).unwrap(),
            has_audit_id: false,
            body: body.into(),
        };
        for (api, healthz, readyz, want) in cases {
            let verdict = judge(&answer(api), Some(&answer(healthz)), Some(&answer(readyz)));
            let verdict = format!("{verdict:?}");
            assert!(
                verdict.starts_with(want),
                "{api:?} {healthz:?} {readyz:?}: {verdict}"
            );
        }
    }
}
