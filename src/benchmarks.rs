//! What `benches/` measures. It is built only for them, and is no part of the library.

use std::sync::LazyLock;

use bytes::Bytes;
use futures::{FutureExt, stream};

use crate::api::split::ListReader;
use crate::api::{ApiError, Body, object};
use crate::convert::{Form, Registry};

static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::default);

/// An object of `kind` in another version, by way of its tree.
pub fn convert_tree(json: &[u8], kind: &str, from: &str, to: &str) -> Option<Bytes> {
    let mut tree = object::parse(json).ok()?;
    let family = REGISTRY.by_kind(from, kind)?;
    family.convert(&mut tree, from, to, Form::Whole).ok()?;
    Some(object::to_bytes(&tree))
}

/// The same by editing its text, for a list's item, which has no `apiVersion`.
pub fn convert_text(json: &[u8], kind: &str, from: &str, to: &str) -> Option<Bytes> {
    let shortcut = REGISTRY.by_kind(from, kind)?.shortcut(from, to)?;
    shortcut.convert(json).map(Bytes::from)
}

/// How many items a list has, which arrives in pieces of the size of an HTTP/2 frame.
pub fn split(list: &Bytes) -> Option<usize> {
    let pieces = list.chunks(16 << 10).map(|piece| Ok(list.slice_ref(piece)));
    let body = Body::from_stream(stream::iter(pieces.collect::<Vec<_>>()));
    let count = async {
        let (mut reader, mut count) = (ListReader::open(body).await?, 0);
        while reader.next().await?.is_some() {
            count += 1;
        }
        Ok::<usize, ApiError>(count)
    };
    count.now_or_never()?.ok()
}

/// The one item that a list shows for these members' copies of a Deployment.
pub fn merge(copies: &[(&str, &[u8])]) -> Option<Vec<u8>> {
    crate::fleet::merge_deployments(copies)
}
