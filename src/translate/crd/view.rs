//! Shows the CRD of a side-by-side kind as it was written, in gets, lists and watches alike.
//!
//! A controller that compares a CRD with its manifest would otherwise never find them equal.

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::header;
use serde_json::Value;

use super::manifest::{self, RECORD};
use crate::api::media::View;
use crate::api::split::{ListReader, ValueReader};
use crate::api::{ApiError, Body, Request, Response, ResponseExt, Verb, limits, object};
use crate::translate::dispatch::Dispatcher;

pub(super) async fn read(member: &Dispatcher, request: Request) -> Result<Response, ApiError> {
    let (verb, accept) = (request.verb(), request.accept());
    if accept.view == View::Table {
        return member.call(request).await;
    }
    let mut request = request.accepting(accept.header(verb == Verb::List));
    request.headers.remove(header::ACCEPT_ENCODING);
    let response = member.call(request).await?;
    if !response.status().is_success() {
        return Ok(response);
    }
    let (code, warnings) = (response.status(), response.warnings());
    let body = response.into_plain_body();
    let body = match verb {
        Verb::List => list(ListReader::open(body).await?),
        Verb::Watch => watch(ValueReader::new(body)),
        _ => restored(body.read(limits::OBJECT).await?, &[])?.into(),
    };
    let mut response = crate::api::response(code, crate::api::media::JSON, body);
    response.warn_all(&warnings);
    Ok(response)
}

/// Restores the CRD that is at `path` in `json`.
fn restored(json: Bytes, path: &[&str]) -> Result<Bytes, ApiError> {
    if memchr::memmem::find(&json, RECORD.as_bytes()).is_none() {
        return Ok(json);
    }
    let mut whole = object::parse(&json)?;
    if let Some(crd) = object::get_mut(&mut whole, path) {
        manifest::restore(crd);
    }
    Ok(object::to_bytes(&whole))
}

/// CRDs are a built-in kind, so all other fields of their list come before its items.
fn list(items: ListReader) -> Body {
    let fields = items.fields().iter();
    let head: String = fields
        .map(|(key, value)| format!("{}:{value},", Value::from(key.as_str())))
        .collect();
    let head = Bytes::from(format!("{{{head}\"items\":["));
    let items = stream::try_unfold((items, &b""[..]), |(mut items, separator)| async move {
        let Some(item) = items.next().await? else {
            return Ok(None);
        };
        let item = [separator, &restored(item, &[])?].concat();
        Ok(Some((Bytes::from(item), (items, &b","[..]))))
    });
    let tail = Bytes::from_static(b"]}\n");
    Body::from_stream(
        stream::iter([Ok(head)])
            .chain(items)
            .chain(stream::iter([Ok(tail)])),
    )
}

fn watch(events: ValueReader) -> Body {
    Body::from_stream(stream::try_unfold(events, |mut events| async move {
        let Some(event) = events.next().await? else {
            return Ok(None);
        };
        let line = [&restored(event, &["object"])?[..], b"\n"].concat();
        Ok(Some((line.into(), events)))
    }))
}
