//! Accepts connections and serves HTTP/1.1 or HTTP/2 on them, over TLS.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};

use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::identity::Presented;
use super::peer::Peer;
use super::service;
use super::shared::{Lifetime, ServerState};
use super::socket::next_connection;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that has shown no credential by then is closed.
const UNAUTHENTICATED_TIMEOUT: Duration = Duration::from_secs(30);
/// Above the 90 seconds after which Go's clients close an idle connection themselves.
const HTTP1_IDLE_TIMEOUT: Duration = Duration::from_secs(100);
const HTTP2_PING_INTERVAL: Duration = Duration::from_secs(30);
/// Room for an OIDC token with thousands of groups.
const MAX_HEADER_BYTES: u32 = 256 << 10;
const MAX_HTTP1_HEADERS: usize = 1_000;
const MAX_HTTP2_STREAMS: u32 = 1_000;

/// Serves each connection on `runtime`. Returns when the drain begins.
pub(super) async fn accept(socket: TcpListener, runtime: Handle, state: Arc<ServerState>) {
    let Lifetime {
        draining, tasks, ..
    } = &state.lifetime;
    while let Some(stream) = draining.run_until_cancelled(next_connection(&socket)).await {
        // The socket moves to the runtime that serves it.
        if let Ok(stream) = stream.into_std() {
            tasks.spawn_on(serve(stream, state.clone()), &runtime);
        }
    }
}

async fn serve(stream: std::net::TcpStream, state: Arc<ServerState>) {
    // Each step is boxed, so that an open connection holds the state of only one.
    let Some(stream) = Box::pin(handshake(stream, &state)).await else {
        return;
    };
    let session = stream.get_ref().1;
    let peer = Arc::new(Peer {
        authenticated: AtomicBool::new(false),
        certificate: session.peer_certificates().and_then(Presented::new),
    });
    let service = service_fn(|request| service::call(request, state.clone(), peer.clone()));
    if session.alpn_protocol() == Some(b"h2") {
        let connection = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(HTTP2_PING_INTERVAL)
            .max_concurrent_streams(MAX_HTTP2_STREAMS)
            .max_header_list_size(MAX_HEADER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        run(
            Box::pin(connection),
            |it| it.graceful_shutdown(),
            &state,
            &peer,
        )
        .await;
    } else {
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HTTP1_IDLE_TIMEOUT)
            .max_headers(MAX_HTTP1_HEADERS)
            .max_buf_size(MAX_HEADER_BYTES as usize)
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades();
        run(
            Box::pin(connection),
            |it| it.graceful_shutdown(),
            &state,
            &peer,
        )
        .await;
    }
}

async fn handshake(
    stream: std::net::TcpStream,
    state: &ServerState,
) -> Option<Box<TlsStream<TcpStream>>> {
    let _ = stream.set_nodelay(true);
    let accept =
        TlsAcceptor::from(state.auth().tls.clone()).accept(TcpStream::from_std(stream).ok()?);
    let accepted = state
        .lifetime
        .draining
        .run_until_cancelled(timeout(HANDSHAKE_TIMEOUT, accept));
    accepted.await?.ok()?.ok().map(Box::new)
}

async fn run<C: Future>(
    mut connection: Pin<Box<C>>,
    shut_down: fn(Pin<&mut C>),
    state: &ServerState,
    peer: &Peer,
) {
    let unauthenticated = async {
        sleep(UNAUTHENTICATED_TIMEOUT).await;
        if peer.authenticated.load(Ordering::Relaxed) {
            std::future::pending().await
        }
    };
    // A token of its own, since all who wait for one token share its lock.
    let draining = state.lifetime.draining.child_token();
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        () = unauthenticated => return,
        () = draining.cancelled() => shut_down(connection.as_mut()),
    }
    // An idle client may never answer the GOAWAY, and one without a credential has nothing to finish.
    tokio::select! {
        _ = connection => {}
        () = state.quiet() => {}
    }
}
