//! `/livez`, `/readyz` and `/metrics` in plain HTTP, for a kubelet and Prometheus.
//!
//! Readiness does not depend on the members. Every replica would fail it together, and callers
//! would get a refused connection in place of a `Status` that names the member.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use super::shared::ServerState;
use super::socket::next_connection;
use crate::api::{self, ApiError, Response};

const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) async fn serve(socket: TcpListener, state: Arc<ServerState>) {
    loop {
        let (stream, state) = (next_connection(&socket).await, state.clone());
        let service = service_fn(move |request: http::Request<_>| {
            let (path, state) = (request.uri().path().to_owned(), state.clone());
            async move {
                Ok::<_, Infallible>(match answer(&path, &state) {
                    Some(response) => response,
                    None if path == "/metrics" => state.metrics_page().await,
                    None => ApiError::not_found("this port has /livez, /readyz and /metrics")
                        .into_response(),
                })
            }
        });
        let connection = http1::Builder::new()
            .keep_alive(false)
            .serve_connection(TokioIo::new(stream), service);
        tokio::spawn(tokio::time::timeout(CONNECTION_TIMEOUT, connection));
    }
}

/// `None` if `path` is not a probe's.
pub(super) fn answer(path: &str, state: &ServerState) -> Option<Response> {
    match path {
        "/readyz" if state.lifetime.leaving.is_cancelled() => {
            Some(ApiError::unavailable("kubemeld is shutting down").into_response())
        }
        "/readyz" | "/livez" | "/healthz" => Some(api::response(
            StatusCode::OK,
            "text/plain; charset=utf-8",
            "ok".into(),
        )),
        _ => None,
    }
}
