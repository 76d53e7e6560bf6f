//! Compresses a fleet's long lists for a client that accepts gzip, as an API server does.
//!
//! It is the last step of a response, so that the steps which edit one read plain text.

use http::{HeaderValue, header};

use crate::api::{Compressible, Response};

pub(super) fn if_worthwhile(mut response: Response) -> Response {
    if response.extensions_mut().remove::<Compressible>().is_none() {
        return response;
    }
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    headers.append(header::VARY, HeaderValue::from_static("Accept-Encoding"));
    response.map(|body| body.deflated())
}
