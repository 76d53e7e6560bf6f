//! Presents a watch event by event.

use bytes::Bytes;
use futures::stream;
use serde_json::json;

use super::object::Presenter;
use crate::api::split::ValueReader;
use crate::api::{ApiError, Body, object};

/// Each event goes out as it comes. One that cannot be presented ends the watch with an `ERROR`.
pub(crate) fn present(presenter: Presenter, body: Body) -> Body {
    let start = Some((presenter, ValueReader::new(body)));
    Body::from_stream(stream::try_unfold(start, |state| async move {
        let Some((presenter, mut events)) = state else {
            return Ok(None);
        };
        let Some(event) = events.next().await? else {
            return Ok(None);
        };
        Ok(Some(match presenter.present_event(event) {
            Ok(event) => (line(&event), Some((presenter, events))),
            Err(error) => (error_event(&error), None),
        }))
    }))
}

pub(crate) fn error_event(error: &ApiError) -> Bytes {
    line(&object::to_bytes(
        &json!({"type": "ERROR", "object": error.to_status()}),
    ))
}

pub(crate) fn line(event: &[u8]) -> Bytes {
    [event, b"\n"].concat().into()
}
