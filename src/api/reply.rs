//! Responses: building them, reading a member's, and their `Warning` headers.

use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};
use serde_json::Value;

use super::{ApiError, Body, limits, media, object, text};

/// A `101` carries the member's upgraded connection in its extensions: pass it on whole.
pub(crate) type Response = http::Response<Body>;

pub(crate) fn response(code: StatusCode, content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = code;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub(crate) fn json_response(code: StatusCode, body: &Value) -> Response {
    response(code, media::JSON, object::to_bytes(body).into())
}

impl ApiError {
    pub(crate) fn into_response(self) -> Response {
        let mut response = json_response(self.code(), &self.to_status());
        if let Some(seconds) = self
            .details()
            .get("retryAfterSeconds")
            .and_then(Value::as_u64)
        {
            response
                .headers_mut()
                .insert(header::RETRY_AFTER, seconds.into());
        }
        response.warn_all(self.warnings());
        response
    }
}

pub(crate) trait ResponseExt: Sized {
    /// Adds a `Warning`, which kubectl prints, unless the response has it already.
    fn warn(&mut self, warning: &str);

    fn warn_all(&mut self, warnings: &[String]) {
        warnings.iter().for_each(|warning| self.warn(warning));
    }

    fn warnings(&self) -> Vec<String>;

    /// The body, inflated if it is gzip.
    fn into_plain_body(self) -> Body;

    /// Replaces the body with what `edit` makes of the plain one.
    fn map_plain_body(self, edit: impl FnOnce(Body) -> Body) -> Self;

    /// The response, still unread, if it is a success; else the member's `Status` as an error.
    fn success(self) -> impl Future<Output = Result<Self, ApiError>> + Send;
}

impl ResponseExt for Response {
    fn warn(&mut self, warning: &str) {
        let escaped = text::printable(warning)
            .replace('\\', "\\\\")
            .replace('"', "\\\"");
        if let Ok(value) = HeaderValue::from_bytes(format!("299 - \"{escaped}\"").as_bytes())
            && !self
                .headers()
                .get_all(header::WARNING)
                .iter()
                .any(|held| held == value)
        {
            self.headers_mut().append(header::WARNING, value);
        }
    }

    fn warnings(&self) -> Vec<String> {
        let values = self.headers().get_all(header::WARNING).into_iter();
        values
            .flat_map(|value| quoted(&String::from_utf8_lossy(value.as_bytes())))
            .collect()
    }

    fn into_plain_body(self) -> Body {
        match self.headers().get(header::CONTENT_ENCODING) {
            Some(encoding) if encoding == "gzip" => self.into_body().inflated(),
            _ => self.into_body(),
        }
    }

    fn map_plain_body(mut self, edit: impl FnOnce(Body) -> Body) -> Self {
        let headers = self.headers_mut();
        headers.remove(header::CONTENT_LENGTH);
        match headers.remove(header::CONTENT_ENCODING) {
            Some(encoding) if encoding == "gzip" => self.map(|body| edit(body.inflated())),
            _ => self.map(edit),
        }
    }

    async fn success(self) -> Result<Self, ApiError> {
        let code = self.status();
        if code.is_success() {
            return Ok(self);
        }
        let warnings = self.warnings();
        let retry_after: Option<u64> = self
            .headers()
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        let body = self.into_plain_body().read(limits::OBJECT).await?;
        let error = ApiError::from_reply(code, &body).with_warnings(warnings);
        Err(match retry_after {
            Some(seconds) => error.with_detail("retryAfterSeconds", seconds.into()),
            None => error,
        })
    }
}

/// The quoted texts of a header value; something on the way may have joined several.
fn quoted(value: &str) -> Vec<String> {
    let mut texts = Vec::new();
    let mut letters = value.chars();
    while letters.any(|letter| letter == '"') {
        let mut text = String::new();
        while let Some(letter) = letters.next().filter(|letter| *letter != '"') {
            text.extend(if letter == '\\' {
                letters.next()
            } else {
                Some(letter)
            });
        }
        texts.push(text);
    }
    texts
}

/// A successful JSON reply of one object, read whole.
#[derive(Clone, Debug)]
pub(crate) struct Reply {
    pub(crate) code: StatusCode,
    pub(crate) warnings: Vec<String>,
    pub(crate) body: Value,
}

impl Reply {
    pub(crate) async fn read(response: Response) -> Result<Self, ApiError> {
        let response = response.success().await?;
        let (code, warnings) = (response.status(), response.warnings());
        let bytes: Bytes = response.into_plain_body().read(limits::OBJECT).await?;
        Ok(Self {
            code,
            warnings,
            body: object::parse(&bytes)?,
        })
    }

    pub(crate) fn into_response(self) -> Response {
        let mut response = json_response(self.code, &self.body);
        response.warn_all(&self.warnings);
        response
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_stays_one_header_whatever_it_holds() {
        let mut response = Response::new(Body::empty());
        response.warn("é \"a\\b\"\r\nSet-Cookie: x");
        response.warn("é \"a\\b\"\r\nSet-Cookie: x");
        assert_eq!(response.headers().len(), 1);
        assert_eq!(response.warnings(), ["é \"a\\b\"  Set-Cookie: x"]);
    }

    #[tokio::test]
    async fn a_failure_without_a_status_still_becomes_one() {
        let page = response(
            StatusCode::NOT_FOUND,
            "text/plain",
            "404 page not found\n".into(),
        );
        let error = Reply::read(page).await.unwrap_err();
        assert_eq!(
            (error.code(), error.reason()),
            (StatusCode::NOT_FOUND, "NotFound")
        );
    }
}
