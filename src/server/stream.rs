//! A response body that counts against its caller until it ends, and can be ended in good order.
//!
//! A watch ends between two events, so its client resumes as after any timeout.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, Fuse, FusedFuture};
use http::header;
use http_body::{Frame, SizeHint};

use super::quota::Permit;
use crate::api::{ApiError, Body, Response, media};

struct Held {
    body: Body,
    _permit: Permit,
    stop: Option<Fuse<BoxFuture<'static, ()>>>,
    /// Whether events end with a newline. Otherwise only a pause tells that one has ended.
    lines: bool,
    between_lines: bool,
}

/// With `stop`, the body ends once that completes.
pub(super) fn hold(
    response: Response,
    permit: Permit,
    stop: Option<BoxFuture<'static, ()>>,
) -> Response {
    if matches!(response.body(), Body::Whole(_)) {
        return response;
    }
    let headers = response.headers();
    let lines = media::is_json(headers) && !headers.contains_key(header::CONTENT_ENCODING);
    let stop = stop
        .filter(|_| response.status().is_success())
        .map(FutureExt::fuse);
    response.map(|body| {
        Body::wrap(Held {
            body,
            _permit: permit,
            stop,
            lines,
            between_lines: true,
        })
    })
}

impl http_body::Body for Held {
    type Data = Bytes;
    type Error = ApiError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, ApiError>>> {
        let this = self.get_mut();
        let stopping = this
            .stop
            .as_mut()
            .is_some_and(|stop| stop.is_terminated() || stop.poll_unpin(context).is_ready());
        if stopping && this.lines && this.between_lines {
            return Poll::Ready(None);
        }
        let polled = Pin::new(&mut this.body).poll_frame(context);
        match &polled {
            Poll::Pending if stopping && !this.lines => return Poll::Ready(None),
            Poll::Ready(Some(Ok(frame))) => {
                if let Some(last) = frame.data_ref().and_then(|data| data.last()) {
                    this.between_lines = *last == b'\n';
                }
            }
            _ => {}
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
