//! Presents a list piece by piece, so that memory stays flat whatever its length.

use bytes::Bytes;
use futures::{StreamExt, stream};
use serde_json::{Map, Value};

use super::object::{Items, Presenter, items_of};
use crate::api::split::ListReader;
use crate::api::{ApiError, Body, object};

const CHUNK: usize = 64 << 10;

/// The headers wait for this much of a list, so that a bad object in it can be answered with a
/// `Status`. Later, all that can be done is to break the stream off.
pub(super) const FIRST_CHUNK: usize = 1 << 20;

pub(crate) async fn present(presenter: Presenter, body: Body) -> Result<Body, ApiError> {
    let reader = ListReader::open(body).await?;
    let mut head = Value::Object(reader.fields().clone());
    if head["kind"] == "Status" {
        return Ok(object::to_bytes(&presenter.present(head, presenter.if_bad)?).into());
    }
    let items = items_of(&head);
    let mut list = List {
        presenter,
        reader,
        items,
        fields_sent: 0,
        items_sent: false,
        done: false,
    };
    let mut first = b"{".to_vec();
    list.presenter.relabel(&mut head);
    for field in list.unsent_fields(head) {
        first.extend(field);
        first.push(b',');
    }
    first.extend(if items == Items::Rows {
        &b"\"rows\":["[..]
    } else {
        b"\"items\":["
    });
    let size = if list.presenter.routing.is_native() {
        CHUNK
    } else {
        FIRST_CHUNK
    };
    let first = list.fill(first, size).await?;
    if list.done {
        return Ok(first.into());
    }
    let rest = stream::try_unfold(list, |mut list| async move {
        if list.done {
            return Ok(None);
        }
        let chunk = list
            .fill(Vec::with_capacity(CHUNK + CHUNK / 4), CHUNK)
            .await;
        let chunk = chunk.inspect_err(|error| tracing::warn!("a list was broken off: {error}"))?;
        Ok(Some((chunk, list)))
    });
    Ok(Body::from_stream(stream::iter([Ok(first)]).chain(rest)))
}

struct List {
    presenter: Presenter,
    reader: ListReader,
    items: Items,
    fields_sent: usize,
    items_sent: bool,
    done: bool,
}

impl List {
    async fn fill(&mut self, mut chunk: Vec<u8>, size: usize) -> Result<Bytes, ApiError> {
        while chunk.len() < size && !self.done {
            match self.reader.next().await? {
                Some(item) => {
                    if std::mem::replace(&mut self.items_sent, true) {
                        chunk.push(b',');
                    }
                    self.presenter.present_item(&item, self.items, &mut chunk)?;
                }
                None => self.finish(&mut chunk),
            }
        }
        Ok(chunk.into())
    }

    fn finish(&mut self, chunk: &mut Vec<u8>) {
        let mut fields = Value::Object(self.reader.fields().clone());
        self.presenter.relabel(&mut fields);
        chunk.push(b']');
        for field in self.unsent_fields(fields) {
            chunk.push(b',');
            chunk.extend(field);
        }
        chunk.extend(b"}\n");
        self.done = true;
    }

    fn unsent_fields(&mut self, fields: Value) -> Vec<Vec<u8>> {
        let fields = match fields {
            Value::Object(fields) => fields,
            _ => Map::new(),
        };
        let sent = std::mem::replace(&mut self.fields_sent, fields.len());
        let encode =
            |(key, value): (String, Value)| format!("{}:{value}", Value::from(key)).into_bytes();
        fields.into_iter().skip(sent).map(encode).collect()
    }
}
