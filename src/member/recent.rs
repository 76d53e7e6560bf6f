//! Keeps the objects that one fleet write has just read, so that translating it need not read them again.
//!
//! Each reading that is saved is a round trip. What is kept is the write's own latest reading, on which
//! it is conditional anyway, and a write to the member or a conflict there drops it.

use std::cell::RefCell;
use std::collections::HashMap;

use bytes::Bytes;
use http::{Method, StatusCode, header};

use crate::api::{ApiError, Body, Request, Response, Target, limits, media};

/// By member and path. `None` says that there was no such object.
type Readings = HashMap<(String, String), Option<Bytes>>;

tokio::task_local! {
    static READINGS: RefCell<Readings>;
}

/// All requests of `work` have to be of one caller.
pub(crate) async fn keeping_readings<T>(work: impl Future<Output = T>) -> T {
    READINGS.scope(RefCell::default(), work).await
}

/// What this task has last read of an object, if it is still good.
pub(crate) fn last_reading(member: &str, object: &Target) -> Option<Option<Bytes>> {
    let key = (member.to_owned(), object.path().ok()?);
    READINGS
        .try_with(|readings| readings.borrow().get(&key).cloned())
        .ok()?
}

/// One request to a member, within [`keeping_readings`].
pub(super) struct Exchange {
    key: (String, String),
    is_get: bool,
    is_whole: bool,
    is_write: bool,
}

impl Exchange {
    pub(super) fn begin(member: &str, request: &Request) -> Option<Self> {
        READINGS.try_with(|_| ()).ok()?;
        let (target, headers) = (&request.target, &request.headers);
        Some(Self {
            key: (member.to_owned(), target.path().ok()?),
            is_get: request.method == Method::GET
                && target.name.is_some()
                && target.subresource.is_none(),
            is_whole: request.query.iter().next().is_none()
                && headers
                    .get(header::ACCEPT)
                    .is_some_and(|it| it == media::JSON)
                && !headers.contains_key(header::ACCEPT_ENCODING),
            is_write: request.is_write() && !request.is_dry_run(),
        })
    }

    pub(super) async fn finish(
        self,
        answer: Result<Response, ApiError>,
    ) -> Result<Response, ApiError> {
        let edit = |edit: &dyn Fn(&mut Readings)| {
            READINGS
                .try_with(|it| edit(&mut it.borrow_mut()))
                .unwrap_or_default()
        };
        let code = answer.as_ref().ok().map(Response::status);
        // A dry run that fails may have failed on what was read.
        if self.is_write || !self.is_get && !code.is_some_and(|it| it.is_success()) {
            edit(&|readings| readings.retain(|(member, _), _| *member != self.key.0));
        }
        if !self.is_get {
            return answer;
        }
        edit(&|readings| drop(readings.remove(&self.key)));
        let mut response = answer?;
        let reading = match response.status() {
            StatusCode::NOT_FOUND => None,
            StatusCode::OK
                if self.is_whole && !response.headers().contains_key(header::CONTENT_ENCODING) =>
            {
                let body = std::mem::replace(response.body_mut(), Body::empty());
                let bytes = body.read(limits::OBJECT).await?;
                *response.body_mut() = bytes.clone().into();
                Some(bytes)
            }
            _ => return Ok(response),
        };
        edit(&|readings| drop(readings.insert(self.key.clone(), reading.clone())));
        Ok(response)
    }
}
