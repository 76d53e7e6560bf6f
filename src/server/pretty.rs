//! Indents JSON responses for a client that asks for it, as an API server does.

use bytes::{Buf, Bytes};
use futures::stream;
use http::header;

use crate::api::{Body, Query, Response, ResponseExt, media};

/// Indentation can multiply the size of a deeply nested object, so the output goes in pieces.
const PIECE: usize = 64 << 10;

/// `?pretty` decides. Without it, the programs with which people read raw replies get indented ones.
pub(super) fn is_asked<B>(request: &http::Request<B>) -> bool {
    let query = request
        .uri()
        .query()
        .filter(|query| query.contains("pretty"));
    let is_asked = match query
        .map(Query::parse)
        .as_ref()
        .and_then(|query| query.get("pretty"))
    {
        Some(value) => matches!(value, "1" | "t" | "T" | "true" | "TRUE" | "True"),
        None => request
            .headers()
            .get(header::USER_AGENT)
            .is_some_and(|agent| {
                let starts_with = |name: &&str| agent.as_bytes().starts_with(name.as_bytes());
                ["curl", "Wget", "Mozilla"].iter().any(starts_with)
            }),
    };
    is_asked && !request.uri().path().contains("/openapi/v")
}

pub(super) fn indented(response: Response) -> Response {
    if !media::is_json(response.headers()) {
        return response;
    }
    response.map_plain_body(|body| {
        let start = (body, Bytes::new(), Indenter::default());
        Body::from_stream(stream::try_unfold(
            start,
            |(mut body, mut unread, mut indenter)| async move {
                if unread.is_empty() {
                    let Some(chunk) = body.chunk().await? else {
                        return Ok(None);
                    };
                    unread = chunk;
                }
                let mut piece = Vec::new();
                while piece.len() < PIECE && !unread.is_empty() {
                    indenter.push(unread.get_u8(), &mut piece);
                }
                Ok(Some((piece.into(), (body, unread, indenter))))
            },
        ))
    })
}

/// Lays out JSON byte by byte as Go's `json.Indent` does, whatever white space it had before.
#[derive(Default)]
struct Indenter {
    depth: usize,
    in_string: bool,
    is_escaped: bool,
    /// Whether the last token opened a map or a list. An empty one stays on its line.
    has_just_opened: bool,
}

impl Indenter {
    fn push(&mut self, byte: u8, out: &mut Vec<u8>) {
        if self.in_string {
            self.in_string = self.is_escaped || byte != b'"';
            self.is_escaped = !self.is_escaped && byte == b'\\';
            return out.push(byte);
        }
        if byte.is_ascii_whitespace() {
            return;
        }
        let closes = matches!(byte, b'}' | b']');
        self.depth = self.depth.saturating_sub(closes.into());
        if std::mem::take(&mut self.has_just_opened) != closes {
            self.new_line(out);
        }
        out.push(byte);
        match byte {
            b'"' => self.in_string = true,
            b'{' | b'[' => (self.depth, self.has_just_opened) = (self.depth + 1, true),
            b',' => self.new_line(out),
            b':' => out.push(b' '),
            _ => {}
        }
    }

    fn new_line(&self, out: &mut Vec<u8>) {
        out.push(b'\n');
        out.resize(out.len() + 2 * self.depth, b' ');
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_white_space_between_tokens_changes() {
        let value = json!({"a": [], "b": {}, "c\\": [1, {"d": "\", [ {"}, [null]], "e": "\\"});
        let want = serde_json::to_string_pretty(&value).unwrap();
        for json in [value.to_string() + "\n", want.clone()] {
            let (mut indenter, mut out) = (Indenter::default(), Vec::new());
            json.bytes().for_each(|byte| indenter.push(byte, &mut out));
            assert_eq!(String::from_utf8(out).unwrap(), want);
        }
    }
}
