//! Cuts lists and watches into their objects by scanning bytes, without building a tree.
//!
//! Only one object is held at a time. The scan finds where a value ends and does not check that
//! it is valid JSON. A body that ends early is an error, never a shorter list.

mod scan;
#[cfg(test)]
mod tests;

use bytes::{Buf, Bytes};
use serde_json::{Map, Value};

use super::{ApiError, Body, limits};
pub(super) use scan::Scan;

/// How much of the next piece is copied at a time, to complete a value that began before it.
const STEP: usize = 2 << 10;

/// Reads one JSON value after another: the events of a watch. A value that lies within one piece of
/// the body is not copied, and keeps that piece in memory.
#[derive(Debug)]
pub(crate) struct ValueReader {
    body: Body,
    unread: Bytes,
    /// What earlier pieces held of the value that is being read.
    begun: Vec<u8>,
    scan: Scan,
}

impl ValueReader {
    pub(crate) fn new(body: Body) -> Self {
        Self {
            body,
            unread: Bytes::new(),
            begun: Vec::new(),
            scan: Scan::default(),
        }
    }

    /// The next value, or `None` at an orderly end. Safe to cancel.
    pub(crate) async fn next(&mut self) -> Result<Option<Bytes>, ApiError> {
        match self.peek().await? {
            Some(_) => self.value().await.map(Some),
            None => Ok(None),
        }
    }

    /// Skips white space and gives the first byte of what comes next.
    async fn peek(&mut self) -> Result<Option<u8>, ApiError> {
        while self.begun.is_empty() {
            let blank = self.unread.len() - self.unread.trim_ascii_start().len();
            self.unread.advance(blank);
            if !self.unread.is_empty() || !self.fill().await? {
                return Ok(self.unread.first().copied());
            }
        }
        Ok(self.begun.first().copied())
    }

    /// Consumes the next byte if it is `wanted`.
    async fn skip(&mut self, wanted: u8) -> Result<bool, ApiError> {
        let found = self.peek().await?.ok_or_else(ended_early)? == wanted;
        self.unread.advance(usize::from(found));
        Ok(found)
    }

    async fn expect(&mut self, wanted: u8) -> Result<(), ApiError> {
        match self.skip(wanted).await? {
            true => Ok(()),
            false => Err(ApiError::broken_reply("it is not a JSON list object")),
        }
    }

    async fn value(&mut self) -> Result<Bytes, ApiError> {
        self.peek().await?;
        if self.begun.is_empty() {
            match self.scan.end_of_value(&self.unread) {
                Some(0) => return Err(ApiError::broken_reply("it is not JSON")),
                Some(end) => return Ok(self.unread.split_to(end)),
                None => self.begun.extend_from_slice(&self.unread),
            }
            self.unread.clear();
        }
        while self.begun.len() <= limits::OBJECT {
            if self.unread.is_empty() && !self.fill().await? {
                return Err(ended_early());
            }
            let (before, step) = (self.begun.len(), self.unread.len().min(STEP));
            self.begun.extend_from_slice(&self.unread[..step]);
            let end = self.scan.end_of_value(&self.begun);
            self.unread.advance(end.map_or(step, |end| end - before));
            if let Some(end) = end {
                self.begun.truncate(end);
                return Ok(std::mem::take(&mut self.begun).into());
            }
        }
        let problem = format!("one object is larger than {} bytes", limits::OBJECT);
        Err(ApiError::broken_reply(problem))
    }

    /// Whether there was another piece.
    async fn fill(&mut self) -> Result<bool, ApiError> {
        // An idle watch should not hold on to its last piece.
        self.unread = Bytes::new();
        let piece = self.body.chunk().await?;
        Ok(piece.map(|piece| self.unread = piece).is_some())
    }
}

fn ended_early() -> ApiError {
    ApiError::broken_reply("it ended early")
}

/// Reads the `items` of a list, or the `rows` of a Table, one at a time.
#[derive(Debug)]
pub(crate) struct ListReader {
    values: ValueReader,
    fields: Map<String, Value>,
    in_items: bool,
}

impl ListReader {
    /// Reads up to the first item.
    pub(crate) async fn open(body: Body) -> Result<Self, ApiError> {
        let mut values = ValueReader::new(body);
        values.expect(b'{').await?;
        let mut reader = Self {
            values,
            fields: Map::new(),
            in_items: false,
        };
        reader.read_fields().await?;
        Ok(reader)
    }

    /// The other fields read so far. Built-in kinds send all before their items, but **custom
    /// resources send `kind` and `metadata` after them**.
    pub(crate) fn fields(&self) -> &Map<String, Value> {
        &self.fields
    }

    /// The next item, or `None` once the whole reply is read. Not safe to cancel.
    pub(crate) async fn next(&mut self) -> Result<Option<Bytes>, ApiError> {
        while self.in_items {
            if self.values.skip(b']').await? {
                self.read_fields().await?;
            } else {
                self.values.skip(b',').await?;
                return self.values.value().await.map(Some);
            }
        }
        Ok(None)
    }

    async fn read_fields(&mut self) -> Result<(), ApiError> {
        /// A list has four fields.
        const MAX_FIELDS: usize = 32;
        self.in_items = false;
        for _ in self.fields.len()..MAX_FIELDS {
            if self.values.skip(b'}').await? {
                // Reading to the end lets the connection be used again.
                return self.values.peek().await.map(drop);
            }
            self.values.skip(b',').await?;
            let key: String = self.parse_next().await?;
            self.values.expect(b':').await?;
            let holds_items = matches!(key.as_str(), "items" | "rows");
            if holds_items && self.values.skip(b'[').await? {
                self.in_items = true;
                return Ok(());
            }
            let value: Value = self.parse_next().await?;
            if !holds_items {
                self.fields.insert(key, value);
            }
        }
        Err(ApiError::broken_reply("it is not a list"))
    }

    async fn parse_next<T: serde::de::DeserializeOwned>(&mut self) -> Result<T, ApiError> {
        let bytes = self.values.value().await?;
        serde_json::from_slice(&bytes).map_err(|_| ApiError::broken_reply("it is not JSON"))
    }
}
