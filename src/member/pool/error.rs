//! What a failure of a connection means for the request that was on it.

use hyper::client::conn::TrySendError;

use crate::api::{ApiError, Body, text};

#[derive(Debug)]
pub(in crate::member) struct SendError {
    /// The server certainly did not act on the request.
    pub(in crate::member) unprocessed: bool,
    pub(in crate::member) problem: String,
}

pub(super) fn broken(error: &hyper::Error) -> ApiError {
    ApiError::broken_reply(text::root_cause(error))
}

impl From<TrySendError<http::Request<Body>>> for SendError {
    fn from(mut error: TrySendError<http::Request<Body>>) -> Self {
        let returned = error.take_message().is_some();
        let error = error.into_error();
        let http2 =
            std::error::Error::source(&error).and_then(|cause| cause.downcast_ref::<h2::Error>());
        // A GOAWAY fails only the streams that the server never started.
        let declined = http2.is_some_and(|error| {
            error.is_remote()
                && (error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM))
        });
        let problem = match error.is_canceled() || error.is_user() {
            true => "the connection was lost".to_owned(),
            false => text::root_cause(&error),
        };
        Self {
            unprocessed: returned || declined,
            problem,
        }
    }
}
