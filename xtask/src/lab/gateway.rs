//! An HTTPS reverse proxy on loopback, like the access gateways that stand before many clusters.
//!
//! While it has lost its way to the cluster, such a gateway keeps its clients' connections open and
//! answers every path with one status of its own.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::{Request, StatusCode, header};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::runtime::{RUNTIME, block_on};
use super::{Access, Authority, Client};

type Response = hyper::Response<UnsyncBoxBody<Bytes, anyhow::Error>>;

/// As a context, it is the member under its own name, reached through the gateway.
pub struct Gateway {
    access: Access,
    state: Arc<State>,
    _server: JoinSet<()>,
}

struct State {
    /// It has no token, so each request keeps its own.
    member: Client,
    refusal: watch::Sender<Option<StatusCode>>,
}

impl Gateway {
    pub fn to(member: impl AsRef<Access>) -> Result<Self> {
        let member = member.as_ref();
        let anonymous = Access {
            token: String::new(),
            ..member.clone()
        };
        let state = Arc::new(State {
            member: anonymous.multiplexing_client()?,
            refusal: watch::Sender::new(None),
        });
        let authority = Authority::new()?;
        let tls = authority.acceptor(&["h2", "http/1.1"])?;
        let listener = block_on(TcpListener::bind("127.0.0.1:0"))?;
        let access = Access {
            url: format!("https://{}", listener.local_addr()?),
            ca: authority.root.certificate,
            ..member.clone()
        };
        let mut server = JoinSet::new();
        server.spawn_on(serve(listener, tls, state.clone()), RUNTIME.handle());
        Ok(Self {
            access,
            state,
            _server: server,
        })
    }

    /// Breaks off the replies under way, and answers every path with a `Status` of this code.
    pub fn refuse(&self, code: u16) -> Result<()> {
        self.state.refusal.send_replace(Some(code.try_into()?));
        Ok(())
    }

    /// Passes requests on again.
    pub fn heal(&self) {
        self.state.refusal.send_replace(None);
    }
}

impl AsRef<Access> for Gateway {
    fn as_ref(&self) -> &Access {
        &self.access
    }
}

async fn serve(listener: TcpListener, tls: TlsAcceptor, state: Arc<State>) {
    let mut connections: JoinSet<Result<()>> = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let (tls, state) = (tls.clone(), state.clone());
        connections.spawn(async move {
            socket.set_nodelay(true)?;
            let socket = tls.accept(socket).await?;
            let is_http2 = socket.get_ref().1.alpn_protocol() == Some(b"h2");
            let socket = TokioIo::new(socket);
            let service = hyper::service::service_fn(|request| answer(state.clone(), request));
            if is_http2 {
                let server = http2::Builder::new(TokioExecutor::new());
                Ok(server.serve_connection(socket, service).await?)
            } else {
                Ok(http1::Builder::new()
                    .serve_connection(socket, service)
                    .await?)
            }
        });
    }
}

async fn answer(state: Arc<State>, request: Request<Incoming>) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let mut refusal = state.refusal.subscribe();
    if let Some(code) = *refusal.borrow_and_update() {
        return status(code);
    }
    parts.headers.remove(header::HOST);
    let path = parts.uri.path_and_query().map_or("/", |it| it.as_str());
    let request = state.member.request(parts.method, path);
    let Ok(reply) = request.headers(parts.headers).body(body).send().await else {
        return status(StatusCode::BAD_GATEWAY);
    };
    let (mut parts, body) = hyper::Response::from(reply).into_parts();
    parts.version = Default::default();
    let chunks = body.into_data_stream().map_err(anyhow::Error::from);
    let frames = stream::unfold((chunks, refusal), |(mut chunks, mut refusal)| async {
        let chunk = tokio::select! {
            chunk = chunks.next() => chunk?,
            _ = refusal.wait_for(Option::is_some) => Err(anyhow::anyhow!("the cluster is away")),
        };
        Some((chunk.map(Frame::data), (chunks, refusal)))
    });
    Ok(Response::from_parts(
        parts,
        StreamBody::new(frames).boxed_unsync(),
    ))
}

fn status(code: StatusCode) -> Result<Response> {
    let reason = code.canonical_reason().unwrap_or_default().replace(' ', "");
    let status = json!({
        "kind": "Status", "apiVersion": "v1", "status": "Failure",
        "code": code.as_u16(), "reason": reason, "message": "the gateway cannot reach this cluster",
    });
    let body = Full::from(status.to_string()).map_err(anyhow::Error::from);
    Ok(hyper::Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, "application/json")
        .body(body.boxed_unsync())?)
}
