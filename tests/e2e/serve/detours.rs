//! What stands between the proxy and a real member: a gateway that follows a script, and a slow line.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tower::BoxError;

use crate::support::*;

/// What the gateway does with one request.
pub(super) enum Step {
    Pass,
    Answer(u16, String),
    Hang,
}

impl Step {
    /// A well-formed `Status` that is the gateway's own.
    pub(super) fn refuse(code: u16) -> Self {
        let reason = if code == 404 { "NotFound" } else { "Forbidden" };
        let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "reason": reason, "message": "no such agent"});
        Self::Answer(code, status.to_string())
    }
}

type Script = Box<dyn FnMut(&Parts) -> Step + Send>;

/// One address that leads to several members, and chooses among them by the token.
pub(super) struct ScriptedGateway {
    /// The members as they are reached through it.
    pub(super) contexts: Vec<Access>,
    script: Arc<Mutex<Script>>,
    _server: JoinSet<()>,
}

impl ScriptedGateway {
    pub(super) fn to(members: &[Access]) -> Self {
        let authority = lab::Authority::new().unwrap();
        let tls = authority.acceptor(&["h2"]).unwrap();
        let clients: Arc<[_]> = members.iter().map(|it| it.client().unwrap()).collect();
        let script: Arc<Mutex<Script>> = Arc::new(Mutex::new(Box::new(|_| Step::Pass)));
        let current = script.clone();
        let service =
            hyper::service::service_fn(move |request: http::Request<hyper::body::Incoming>| {
                let (mut head, body) = request.into_parts();
                let (step, clients) = (current.lock()(&head), clients.clone());
                async move {
                    match step {
                        Step::Pass => {}
                        Step::Hang => std::future::pending().await,
                        Step::Answer(code, text) => {
                            let reply = http::Response::builder().status(code);
                            let body = Full::<Bytes>::from(text).map_err(io::Error::other);
                            return Ok(reply.body(body.boxed_unsync()).unwrap());
                        }
                    }
                    let token = head.headers.remove("authorization").unwrap();
                    let has_token = |it: &&lab::Client| {
                        token.as_bytes().ends_with(it.access().token.as_bytes())
                    };
                    let client = clients.iter().find(has_token).unwrap();
                    let path = head.uri.path_and_query().unwrap().as_str();
                    let request = client.request(head.method, path).headers(head.headers);
                    let body = body.collect().await.map_err(io::Error::other)?;
                    let reply = request
                        .body(body.to_bytes())
                        .send()
                        .await
                        .map_err(io::Error::other)?;
                    let mut reply = http::Response::from(reply)
                        .map(|body| body.map_err(io::Error::other).boxed_unsync());
                    reply.headers_mut().remove("transfer-encoding");
                    Ok::<_, io::Error>(reply)
                }
            });
        let (url, server) = listen(move |socket| {
            let (tls, service) = (tls.clone(), service.clone());
            async move {
                let socket = TokioIo::new(tls.accept(socket).await?);
                let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
                Ok(server.serve_connection(socket, service).await?)
            }
        });
        let behind = |member: &Access| Access {
            ca: authority.root.certificate.clone(),
            ..member.at(&url)
        };
        Self {
            contexts: members.iter().map(behind).collect(),
            script,
            _server: server,
        }
    }

    pub(super) fn follow(&self, script: impl FnMut(&Parts) -> Step + Send + 'static) {
        *self.script.lock() = Box::new(script);
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Slowness {
    pub(super) connect: Duration,
    pub(super) round_trip: Duration,
    /// Of what the member sends. The line queues the rest, as a router with deep buffers does.
    pub(super) bytes_per_second: Option<u32>,
}

/// A TCP relay that delays what passes.
pub(super) struct SlowLine {
    pub(super) access: Access,
    pub(super) slowness: Arc<Mutex<Slowness>>,
    _server: JoinSet<()>,
}

impl SlowLine {
    pub(super) fn to(member: &Access, slowness: Slowness) -> Self {
        let target = member.url.trim_start_matches("https://").to_owned();
        let slowness = Arc::new(Mutex::new(slowness));
        let current = slowness.clone();
        let (url, server) = listen(move |mut near| {
            let (target, slowness) = (target.clone(), current.clone());
            async move {
                let connect = slowness.lock().connect;
                sleep(connect).await;
                let far = TcpStream::connect(target).await?;
                let ((mut from_near, mut to_near), (from_far, mut to_far)) =
                    (near.split(), far.into_split());
                tokio::select! {
                    ended = tokio::io::copy(&mut from_near, &mut to_far) => Ok(ended.map(drop)?),
                    ended = delay(from_far, &mut to_near, &slowness) => ended,
                }
            }
        });
        Self {
            access: member.at(&url),
            slowness,
            _server: server,
        }
    }
}

async fn delay(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    slowness: &Mutex<Slowness>,
) -> Result<(), BoxError> {
    let (queue, mut queued) = tokio::sync::mpsc::unbounded_channel();
    let read = async move {
        let mut buffer = [0; 8192];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            let due = Instant::now() + slowness.lock().round_trip;
            queue.send((due, buffer[..length].to_vec()))?;
        }
        Ok::<_, BoxError>(())
    };
    let write = async {
        while let Some((due, piece)) = queued.recv().await {
            sleep_until(due).await;
            let rate = slowness.lock().bytes_per_second;
            if let Some(rate) = rate {
                sleep(Duration::from_secs(piece.len() as u64) / rate).await;
            }
            to.write_all(&piece).await?;
        }
        Ok(())
    };
    tokio::try_join!(read, write).map(drop)
}

/// Serves each connection to a new port on loopback, until the second result is dropped.
fn listen<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> (String, JoinSet<()>)
where
    F: Future<Output = Result<(), BoxError>> + Send + 'static,
{
    lab::block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let mut server = JoinSet::new();
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                connections.spawn(serve(socket));
            }
        });
        (url, server)
    })
}
