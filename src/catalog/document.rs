//! An encoded document of the catalog, and the HTTP caching around it.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use serde_json::Value;

use crate::api::{self, Body, Response, media, object};
use crate::member::served::{Packed, hash_of};

/// The size from which the API server compresses a reply.
const PACK_FROM: usize = 128 << 10;

/// Cheap to clone.
#[derive(Clone)]
pub(super) struct Document {
    content_type: &'static str,
    content: Content,
    /// Follows from the content alone, so every replica gives the same.
    etag: Option<HeaderValue>,
    /// Whether its URL names its content, so that a client need never ask again.
    immutable: bool,
}

#[derive(Clone)]
enum Content {
    Plain(Bytes),
    Packed(Arc<Packed>),
}

impl Document {
    pub(super) fn json(content_type: &'static str, value: &Value) -> Self {
        Self::encoded(content_type, &object::to_bytes(value))
    }

    pub(super) fn encoded(content_type: &'static str, bytes: &[u8]) -> Self {
        let hash = hash_of(bytes);
        let content = match bytes.len() {
            ..PACK_FROM => Content::Plain(Bytes::copy_from_slice(bytes)),
            _ => Content::Packed(Arc::new(Packed::new(bytes))),
        };
        Self::new(content_type, content, hash)
    }

    pub(super) fn packed(content_type: &'static str, packed: Arc<Packed>, hash: u128) -> Self {
        Self::new(content_type, Content::Packed(packed), hash)
    }

    fn new(content_type: &'static str, content: Content, hash: u128) -> Self {
        Self {
            content_type,
            content,
            etag: format!("\"{hash:032X}\"").try_into().ok(),
            immutable: false,
        }
    }

    pub(super) fn immutable(self, immutable: bool) -> Self {
        Self { immutable, ..self }
    }

    pub(super) fn respond(self, request: &HeaderMap) -> Response {
        let is_known = self.etag.as_ref().is_some_and(|etag| {
            let mut known = media::list(request, header::IF_NONE_MATCH);
            known.any(|known| known == "*" || etag == known.trim_start_matches("W/"))
        });
        let mut response = api::response(StatusCode::OK, self.content_type, Body::empty());
        match self.content {
            _ if is_known => *response.status_mut() = StatusCode::NOT_MODIFIED,
            Content::Plain(bytes) => *response.body_mut() = bytes.into(),
            Content::Packed(packed) if media::accepts_gzip(request) => {
                *response.body_mut() = packed.gzip().into();
                let gzip = HeaderValue::from_static("gzip");
                response
                    .headers_mut()
                    .insert(header::CONTENT_ENCODING, gzip);
            }
            Content::Packed(packed) => *response.body_mut() = Body::from(packed.gzip()).inflated(),
        }
        let caching = match self.immutable {
            true => "private, immutable, max-age=31536000",
            false => "no-cache, private",
        };
        let headers = response.headers_mut();
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static(caching));
        headers.insert(
            header::VARY,
            HeaderValue::from_static("Accept, Accept-Encoding, User-Agent"),
        );
        headers.extend(self.etag.map(|etag| (header::ETAG, etag)));
        response
    }
}
