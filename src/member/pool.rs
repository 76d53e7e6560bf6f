//! The connections to one member that share one client certificate.
//!
//! Watches hold HTTP/2 streams for minutes, and a request on a full connection would wait behind
//! them. So streams are counted, and another connection is opened when all are full. Upgrades, and
//! servers without HTTP/2, get HTTP/1.1.
//!
//! So do gets and lists once there are many, because it costs both ends much less. Writes stay on
//! HTTP/2, where a connection that closes tells which of them it never began.
//!
//! A connection is cheapest for the runtime that opened it. No request waits for the best one: it
//! takes any that is open, and after several have had to, a better one is opened in the background.

mod error;
mod exclusive;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use futures::FutureExt;
use http_body_util::BodyExt;

use hyper::client::conn::{http1, http2};
use hyper::rt::Executor;
use hyper_util::rt::TokioTimer;
use parking_lot::Mutex;
use tokio::runtime::{self, Handle};
use tokio_util::sync::CancellationToken;
use tower::BoxError;

use super::dial::{Dialed, Dialer};
use crate::api::{Body, Response};
use error::{SendError, broken};
use exclusive::{Exclusive, Idle};

/// The least that servers allow: RFC 9113 advises no lower limit, and API servers use it.
const STREAMS: usize = 100;
/// The connection's window covers all its streams', so a client that stops reading stalls no other.
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 1 << 30;
/// An API server sends a `Warning` header for each unknown field, and hyper stops at 100 headers.
const MAX_HTTP1_HEADERS: usize = 1_000;
const MAX_HEADER_BYTES: u32 = 1 << 20;
const PING: Duration = Duration::from_secs(15);
/// How many requests must take a second-best connection before a better one is opened. Each trim
/// forgets one of them.
const MISSES_PER_OPENING: usize = 8;
const MAX_HTTP1_FOR_READS: usize = 64;
/// How many trims an idle HTTP/1.1 connection outlasts. That is half a minute, less than load
/// balancers allow.
const HTTP1_IDLE: u8 = 15;

#[derive(Debug)]
pub(super) struct Pool {
    dialer: Dialer,
    pub(super) connect_timeout: Duration,
    tasks: Tasks,
    shared: Mutex<Vec<Shared>>,
    idle: Arc<Idle>,
    /// Each HTTP/1.1 connection that is open or being opened holds a clone.
    http1_count: Arc<()>,
    misses: AtomicUsize,
    /// Held while dialling, so that a burst of requests opens one HTTP/2 connection.
    dialling: tokio::sync::Mutex<()>,
    speaks_http2: AtomicBool,
}

/// An HTTP/2 connection. Each request holds a clone until its body is dropped.
#[derive(Clone, Debug)]
pub(super) struct Shared {
    sender: Arc<http2::SendRequest<Body>>,
    /// The runtime that drives it.
    home: runtime::Id,
}

impl Shared {
    fn streams(&self) -> usize {
        Arc::strong_count(&self.sender) - 1
    }
}

pub(super) enum Connection {
    Shared(Shared),
    Exclusive(Exclusive),
}

/// What a request asks of its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    /// A get or a list: it ends soon, and may be sent twice.
    Read,
    Upgrade,
    Other,
}

/// Runs the tasks of a member's connections, and can end them all.
#[derive(Clone, Debug, Default)]
pub(super) struct Tasks(Arc<Mutex<CancellationToken>>);

impl Tasks {
    /// A token that the next [`Self::cut`] cancels.
    pub(super) fn generation(&self) -> CancellationToken {
        self.0.lock().clone()
    }

    /// Fails every request in flight, when the member has stopped answering.
    pub(super) fn cut(&self) {
        std::mem::take(&mut *self.0.lock()).cancel();
    }
}

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Tasks {
    fn execute(&self, task: F) {
        tokio::spawn(self.generation().run_until_cancelled_owned(task));
    }
}

impl Pool {
    pub(super) fn new(dialer: Dialer, connect_timeout: Duration, tasks: Tasks) -> Self {
        Self {
            dialer,
            connect_timeout,
            tasks,
            shared: Mutex::default(),
            idle: Arc::default(),
            http1_count: Arc::default(),
            misses: AtomicUsize::new(0),
            dialling: tokio::sync::Mutex::default(),
            speaks_http2: AtomicBool::new(true),
        }
    }

    /// An open connection with room for one more request.
    pub(super) fn reuse(self: &Arc<Self>, need: Need) -> Option<Connection> {
        let here = Handle::current().id();
        if need == Need::Read {
            let mut idle = self.idle.lock();
            if let Some(index) = idle.iter().rposition(|it| it.home == here) {
                return Some(Connection::Exclusive(idle.remove(index)));
            }
        }
        let found = self.any_open(here)?;
        if matches!(&found, Connection::Shared(shared) if need == Need::Read || shared.home != here)
        {
            self.note_miss(need, here);
        }
        Some(found)
    }

    fn any_open(&self, here: runtime::Id) -> Option<Connection> {
        if !self.speaks_http2.load(Ordering::Relaxed)
            && let Some(idle) = self.idle.lock().pop()
        {
            return Some(Connection::Exclusive(idle));
        }
        let mut shared = self.shared.lock();
        shared.retain(|connection| !connection.sender.is_closed());
        let roomy = shared
            .iter()
            .filter(|connection| connection.streams() < STREAMS);
        roomy
            .min_by_key(|connection| connection.home != here)
            .cloned()
            .map(Connection::Shared)
    }

    fn note_miss(self: &Arc<Self>, need: Need, here: runtime::Id) {
        if self.misses.fetch_add(1, Ordering::Relaxed) + 1 < MISSES_PER_OPENING {
            return;
        }
        self.misses.store(0, Ordering::Relaxed);
        let is_for_reads =
            need == Need::Read && Arc::strong_count(&self.http1_count) <= MAX_HTTP1_FOR_READS;
        let (pool, counted) = (self.clone(), is_for_reads.then(|| self.http1_count.clone()));
        let open = async move {
            let _counted = counted;
            if !is_for_reads
                && matches!(pool.any_open(here), Some(Connection::Shared(it)) if it.home == here)
            {
                return Ok(());
            }
            let dialed = pool.dialer.dial(!is_for_reads).await?;
            if let Connection::Exclusive(opened) = pool.handshake(dialed).await? {
                pool.idle.lock().push(opened);
            }
            Ok::<(), BoxError>(())
        };
        self.tasks
            .execute(Box::pin(tokio::time::timeout(self.connect_timeout, open)));
    }

    pub(super) async fn connect(&self, need: Need) -> Result<Connection, BoxError> {
        if need == Need::Upgrade {
            let (sender, connection) = http1_builder()
                .handshake(self.dialer.dial(false).await?.socket)
                .await?;
            self.tasks.execute(connection.with_upgrades());
            return Ok(Connection::Exclusive(Exclusive::new(
                sender,
                async {}.boxed(),
            )));
        }
        let mut dialling = Some(self.dialling.lock().await);
        if let Some(connection) = self.any_open(Handle::current().id()) {
            return Ok(connection);
        }
        dialling.take_if(|_| !self.speaks_http2.load(Ordering::Relaxed));
        let dialed = self.dialer.dial(true).await?;
        self.speaks_http2.store(dialed.http2, Ordering::Relaxed);
        self.handshake(dialed).await
    }

    async fn handshake(&self, dialed: Dialed) -> Result<Connection, BoxError> {
        if !dialed.http2 {
            let (sender, connection) = http1_builder().handshake(dialed.socket).await?;
            let counted = self.http1_count.clone();
            let driver = self
                .tasks
                .generation()
                .run_until_cancelled_owned(connection);
            let driver = driver.map(move |_| drop(counted)).boxed();
            return Ok(Connection::Exclusive(Exclusive::new(sender, driver)));
        }
        let (sender, connection) = http2::Builder::new(self.tasks.clone())
            .timer(TokioTimer::new())
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_header_list_size(MAX_HEADER_BYTES)
            .keep_alive_interval(PING)
            .keep_alive_timeout(PING)
            .handshake(dialed.socket)
            .await?;
        self.tasks.execute(connection);
        let shared = Shared {
            sender: Arc::new(sender),
            home: Handle::current().id(),
        };
        self.shared.lock().push(shared.clone());
        Ok(Connection::Shared(shared))
    }

    /// Sends `request`, which must have an absolute URI.
    pub(super) async fn send(
        &self,
        connection: Connection,
        request: http::Request<Body>,
    ) -> Result<Response, SendError> {
        match connection {
            Connection::Shared(shared) => {
                let sent = http2::SendRequest::clone(&shared.sender)
                    .try_send_request(request)
                    .await;
                if sent.is_err() {
                    // It may be closing; its other streams carry on without the pool.
                    self.shared
                        .lock()
                        .retain(|held| !Arc::ptr_eq(&held.sender, &shared.sender));
                }
                let counted = |body: hyper::body::Incoming| {
                    body.map_err(move |error| {
                        let _until_dropped = &shared;
                        broken(&error)
                    })
                };
                Ok(sent?.map(counted).map(Body::wrap))
            }
            Connection::Exclusive(exclusive) => {
                let sent = exclusive.send(request, &self.idle).await;
                // What closed this one has probably closed the others.
                sent.inspect_err(|_| self.close_idle())
            }
        }
    }

    pub(super) fn close_idle(&self) {
        self.idle.lock().clear();
    }

    /// Closes what a past burst left idle.
    pub(super) fn trim(&self) {
        let mut with_room: Vec<runtime::Id> = Vec::new();
        self.shared.lock().retain(|connection| {
            let keep = !with_room.contains(&connection.home) || connection.streams() > 0;
            with_room.extend((connection.streams() < STREAMS / 2).then_some(connection.home));
            keep
        });
        let misses = self.misses.load(Ordering::Relaxed);
        self.misses
            .store(misses.saturating_sub(1), Ordering::Relaxed);
        self.idle.lock().retain_mut(|connection| {
            connection.idle_for += 1;
            connection.idle_for <= HTTP1_IDLE
        });
    }
}

fn http1_builder() -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder
        .max_headers(MAX_HTTP1_HEADERS)
        .max_buf_size(MAX_HEADER_BYTES as usize);
    builder
}
