//! What members hold in common, so that memory grows with what differs and not with their number.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::io::{self, BufWriter, Read, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use http::HeaderValue;
use parking_lot::Mutex;
use tokio::time::Instant;
use xxhash_rust::xxh3::Xxh3;

use super::Resource;
use crate::api::limits;

/// The values that all members share.
#[derive(Default)]
pub(crate) struct Shared {
    changes: AtomicU64,
    resources: Pool<Resource>,
    schemas: Pool<Packed>,
    pub(super) downloads: Pool<Download>,
}

impl Shared {
    /// Grows whenever any member's snapshot has changed.
    pub(crate) fn changes(&self) -> u64 {
        self.changes.load(Ordering::Acquire)
    }

    pub(crate) fn note_change(&self) {
        self.changes.fetch_add(1, Ordering::Release);
    }

    pub(crate) fn resource(&self, resource: Resource) -> Arc<Resource> {
        self.resources.get_or(hash_of(&resource), || resource)
    }

    pub(super) fn schema(&self, json: &str) -> Arc<Packed> {
        let json = json.as_bytes();
        self.schemas.get_or(hash_of(json), || Packed::new(json))
    }
}

/// The OpenAPI document of all members that must have the same one.
#[derive(Default)]
pub(super) struct Download(pub(super) tokio::sync::Mutex<Option<Held>>);

pub(super) struct Held {
    pub(super) document: Arc<Packed>,
    pub(super) etag: Option<HeaderValue>,
    pub(super) checked: Instant,
}

/// Values by the hash of their content, each for as long as someone else holds it.
pub(crate) struct Pool<T>(Mutex<HashMap<u128, Weak<T>>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Pool<T> {
    pub(crate) fn get_or(&self, key: u128, make: impl FnOnce() -> T) -> Arc<T> {
        let mut entries = self.0.lock();
        if let Some(held) = entries.get(&key).and_then(Weak::upgrade) {
            return held;
        }
        if entries.len() == entries.capacity() {
            entries.retain(|_, entry| entry.strong_count() > 0);
        }
        let value = Arc::new(make());
        entries.insert(key, Arc::downgrade(&value));
        value
    }
}

/// A hash that is wide enough to stand for the content, and equal in every replica of one build.
pub(crate) fn hash_of(value: &(impl Hash + ?Sized)) -> u128 {
    struct Wide(Xxh3);
    impl Hasher for Wide {
        fn write(&mut self, bytes: &[u8]) {
            self.0.update(bytes);
        }

        fn finish(&self) -> u64 {
            self.0.digest()
        }
    }
    let mut hasher = Wide(Xxh3::new());
    value.hash(&mut hasher);
    hasher.0.digest128()
}

/// A document at rest, as gzip. Schemas shrink about tenfold, and most clients take them so.
#[derive(Clone, Debug)]
pub(crate) struct Packed {
    gzip: Bytes,
    hash: u128,
}

impl Packed {
    pub(crate) fn new(plain: &[u8]) -> Self {
        Self::from_pieces(|add| add(plain))
    }

    /// For a large document that need never be in memory whole.
    pub(crate) fn from_pieces(write: impl FnOnce(&mut dyn FnMut(&[u8]))) -> Self {
        let mut encoder = BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
        // Writing to a vector cannot fail.
        write(&mut |piece| drop(encoder.write_all(piece)));
        let gzip = encoder.into_inner().ok().and_then(|it| it.finish().ok());
        Self::from_gzip(&gzip.unwrap_or_default())
    }

    /// Copies, so that no spare capacity of a read buffer is kept for good.
    pub(super) fn from_gzip(gzip: &[u8]) -> Self {
        Self {
            hash: hash_of(gzip),
            gzip: Bytes::copy_from_slice(gzip),
        }
    }

    pub(crate) fn gzip(&self) -> Bytes {
        self.gzip.clone()
    }

    pub(crate) fn reader(&self) -> impl Read {
        GzDecoder::new(&self.gzip[..]).take(limits::DOCUMENT as u64)
    }

    pub(crate) fn unpack(&self) -> io::Result<Vec<u8>> {
        let mut plain = Vec::new();
        self.reader().read_to_end(&mut plain)?;
        Ok(plain)
    }
}

impl PartialEq for Packed {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

impl Eq for Packed {}

impl Hash for Packed {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.hash.hash(hasher);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_schemas_are_held_once_and_only_while_in_use() {
        let shared = Shared::default();
        let first = shared.schema(r#"{"type":"object"}"#);
        assert!(Arc::ptr_eq(&first, &shared.schema(r#"{"type":"object"}"#)));
        assert_ne!(first, shared.schema(r#"{"type":"string"}"#));
        assert_eq!(first.unpack().unwrap(), br#"{"type":"object"}"#);

        (0..1000).for_each(|n| drop(shared.schema(&n.to_string())));
        assert!(shared.schemas.0.lock().len() < 100);
    }
}
