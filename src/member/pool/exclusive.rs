//! An HTTP/1.1 connection, which serves one request at a time.
//!
//! It has no task of its own: whoever waits for its reply drives it, which spares two hand-overs
//! between tasks for each piece of the reply. An idle one is not looked at, so its end is noticed by
//! the next request, which then comes back unsent.
//!
//! With all reads on HTTP/2 instead, a lone get costs 1.25 times the CPU, and a list 1.2 times.

use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, Fuse};
use http::{Uri, header};
use http_body::{Frame, SizeHint};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use parking_lot::Mutex;
use tokio::runtime::{self, Handle};

use super::error::{SendError, broken};
use crate::api::{ApiError, Body, Response};

pub(in crate::member) struct Exclusive {
    sender: http1::SendRequest<Body>,
    driver: Fuse<BoxFuture<'static, ()>>,
    /// The runtime that is told when its socket has something to read.
    pub(super) home: runtime::Id,
    /// How often the pool has been trimmed since its last request.
    pub(super) idle_for: u8,
}

/// The connections that wait for a request, the most recently used last.
pub(super) type Idle = Mutex<Vec<Exclusive>>;

impl Exclusive {
    pub(super) fn new(sender: http1::SendRequest<Body>, driver: BoxFuture<'static, ()>) -> Self {
        Self {
            sender,
            driver: driver.fuse(),
            home: Handle::current().id(),
            idle_for: 0,
        }
    }

    /// Once the reply has been read to its end, the connection goes to `idle`.
    pub(super) async fn send(
        mut self,
        mut request: http::Request<Body>,
        idle: &Arc<Idle>,
    ) -> Result<Response, SendError> {
        to_origin_form(&mut request);
        let mut reply = pin!(self.sender.try_send_request(request));
        let reply = std::future::poll_fn(|context| {
            self.drive(context);
            reply.poll_unpin(context)
        });
        let (mut head, body) = reply.await?.into_parts();
        head.headers.remove(header::TRANSFER_ENCODING);
        let body = Reading {
            body: Some(body),
            connection: Some(self),
            idle: Arc::downgrade(idle),
        };
        Ok(Response::from_parts(head, Body::wrap(body)))
    }

    fn drive(&mut self, context: &mut Context<'_>) {
        let _ = self.driver.poll_unpin(context);
    }
}

impl std::fmt::Debug for Exclusive {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Exclusive")
    }
}

struct Reading {
    body: Option<Incoming>,
    connection: Option<Exclusive>,
    idle: Weak<Idle>,
}

impl http_body::Body for Reading {
    type Data = Bytes;
    type Error = ApiError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, ApiError>>> {
        let Self {
            body: Some(body),
            connection: Some(connection),
            ..
        } = self.get_mut()
        else {
            return Poll::Ready(None);
        };
        let mut polled = Pin::new(&mut *body).poll_frame(context);
        if polled.is_pending() {
            connection.drive(context);
            polled = Pin::new(body).poll_frame(context);
        }
        polled.map_err(|error| broken(&error))
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Incoming::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body
            .as_ref()
            .map(Incoming::size_hint)
            .unwrap_or_default()
    }
}

/// A connection with some of its reply still to come does not become ready, and is closed.
impl Drop for Reading {
    fn drop(&mut self) {
        self.body = None;
        let Some((mut connection, idle)) = self.connection.take().zip(self.idle.upgrade()) else {
            return;
        };
        if !connection.sender.is_ready() {
            connection.drive(&mut Context::from_waker(Waker::noop()));
        }
        if connection.sender.is_ready() {
            connection.idle_for = 0;
            idle.lock().push(connection);
        }
    }
}

fn to_origin_form(request: &mut http::Request<Body>) {
    let uri = std::mem::take(request.uri_mut());
    if let Some(host) = uri.authority().and_then(|host| host.as_str().parse().ok()) {
        request.headers_mut().insert(header::HOST, host);
    }
    *request.uri_mut() = uri
        .path_and_query()
        .cloned()
        .map(Uri::from)
        .unwrap_or_default();
}
