//! A request as it goes to a member.

use std::fmt::Write;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, header};

use crate::api::{Caller, Query, Upload};

/// A request for any path of a member.
#[derive(Clone, Debug)]
pub(crate) struct Outgoing {
    pub(crate) method: Method,
    /// Encoded, with its query.
    pub(crate) path: String,
    pub(crate) headers: HeaderMap,
    pub(crate) caller: Arc<Caller>,
    pub(crate) body: Bytes,
    pub(crate) upload: Option<Upload>,
    /// Whether it gets or lists objects.
    pub(crate) is_brief_read: bool,
}

impl Outgoing {
    /// A read with the proxy's own credential, such as of discovery.
    pub(crate) fn get(path: impl Into<String>, accept: &'static str) -> Self {
        Self {
            method: Method::GET,
            path: path.into(),
            headers: HeaderMap::from_iter([(header::ACCEPT, HeaderValue::from_static(accept))]),
            caller: Arc::default(),
            body: Bytes::new(),
            upload: None,
            is_brief_read: false,
        }
    }

    pub(crate) fn with_query(mut self, query: &Query) -> Self {
        // Writing to a string cannot fail.
        let _ = write!(self.path, "{query}");
        self
    }
}
