//! Reads of whole documents with the proxy's own credential, bounded in time and size.

use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};
use serde::de::DeserializeOwned;

use super::Packed;
use crate::api::{ApiError, Body, Response, ResponseExt, limits, media};
use crate::member::{Member, Outgoing};

pub(super) struct Document {
    pub(super) etag: Option<HeaderValue>,
    bytes: Bytes,
}

impl Document {
    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        serde_json::from_slice(&self.bytes).map_err(ApiError::broken_reply)
    }

    pub(super) fn into_bytes(self) -> Bytes {
        self.bytes
    }
}

pub(super) async fn get(member: &Member, path: &str) -> Result<Document, ApiError> {
    let document = changed(member, path, media::JSON, None).await?;
    document.ok_or_else(|| ApiError::broken_reply("a 304 that nobody asked for"))
}

/// `None` if the member still has the document of `etag`.
pub(super) async fn changed(
    member: &Member,
    path: &str,
    accept: &'static str,
    etag: Option<&HeaderValue>,
) -> Result<Option<Document>, ApiError> {
    read(member, path, accept, etag, ResponseExt::into_plain_body).await
}

/// As [`changed`], for JSON that is to be kept compressed; with its ETag.
pub(super) async fn changed_packed(
    member: &Member,
    path: &str,
    etag: Option<&HeaderValue>,
) -> Result<Option<(Packed, Option<HeaderValue>)>, ApiError> {
    let packed = |response: Response| match response.headers().get(header::CONTENT_ENCODING) {
        Some(encoding) if encoding == "gzip" => response.into_body(),
        _ => response.into_body().deflated(),
    };
    let document = read(member, path, media::JSON, etag, packed).await?;
    Ok(document.map(|it| (Packed::from_gzip(&it.bytes), it.etag)))
}

async fn read(
    member: &Member,
    path: &str,
    accept: &'static str,
    etag: Option<&HeaderValue>,
    body_of: fn(Response) -> Body,
) -> Result<Option<Document>, ApiError> {
    let mut request = Outgoing::get(path, accept);
    let headers = &mut request.headers;
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
    headers.extend(etag.map(|etag| (header::IF_NONE_MATCH, etag.clone())));
    let exchange = async {
        let response = member.send(request).await?;
        if response.status() == StatusCode::NOT_MODIFIED {
            return Ok(None);
        }
        let response = response.success().await?;
        Ok(Some(Document {
            etag: response.headers().get(header::ETAG).cloned(),
            bytes: body_of(response).read(limits::DOCUMENT).await?,
        }))
    };
    // A silent member is noticed by its probe long before; this ends a stalled handler.
    let limit = member.reachable()?.link.timeouts().request;
    let late = |_| ApiError::broken_reply(format!("{path} took over {limit:?}"));
    tokio::time::timeout(limit, exchange).await.map_err(late)?
}
