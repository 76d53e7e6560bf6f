//! OpenAPI v2 and v3 of everything that a scope lists.
//!
//! Members cannot describe the versions that they lack, and those before 1.24 have no v3, so the
//! documents are put together here. Paths follow from discovery. The definitions of a custom
//! resource follow from its CRD, which makes them current as soon as the CRD is; all others come
//! from the members' v2 documents and the embedded facts. v3 is derived from the same sources.
//!
//! A document is built on first use, off the async threads, and scopes with equal ones share it.

mod custom;
mod dialect;
mod library;
mod paths;
mod v2;
mod v3;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use super::document::Document;
use super::listing::Listing;
use crate::api::{ApiError, Query, media, object};
use crate::member::served::{Packed, Pool, hash_of};
use library::Library;

/// Clients ask for it with `@v1.0`, which is not a valid media type.
const PROTOBUF: &str = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf";

/// By the hash of all that they are made from.
static DOCUMENTS: LazyLock<Pool<Packed>> = LazyLock::new(Pool::default);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Part {
    V2,
    V2Protobuf,
    V3Index,
    /// Of one group and version.
    V3(String, String),
}

/// The documents that one scope has been asked for. They outlive a change to other groups.
#[derive(Default)]
pub(super) struct Shelf {
    documents: Mutex<HashMap<Part, (u128, Arc<Packed>)>>,
    /// Held while a document is built: requests for it then wait without a thread each.
    library: tokio::sync::Mutex<Option<Arc<Library>>>,
}

impl Shelf {
    /// `None` if the scope has no such group and version.
    pub(super) async fn get(
        &self,
        listing: &Arc<Listing>,
        part: Part,
        prefix: &str,
        query: &Query,
    ) -> Result<Option<Document>, ApiError> {
        let Some(hash) = part.hash_in(listing, prefix) else {
            return Ok(None);
        };
        let content_type = if part == Part::V2Protobuf {
            PROTOBUF
        } else {
            media::JSON
        };
        let is_pinned = query.get("hash") == Some(&format!("{hash:032X}"));
        let packed = match self.held(&part, hash) {
            Some(packed) => packed,
            None => {
                self.build(listing.clone(), part, prefix.to_owned(), hash)
                    .await?
            }
        };
        Ok(Some(
            Document::packed(content_type, packed, hash).immutable(is_pinned),
        ))
    }

    /// Lets go of the documents of group-versions that are no longer listed.
    pub(super) fn keep_only(&self, listing: &Listing) {
        let is_listed = |part: &Part| part.hash_in(listing, "").is_some();
        self.documents.lock().retain(|part, _| is_listed(part));
    }

    fn held(&self, part: &Part, hash: u128) -> Option<Arc<Packed>> {
        let documents = self.documents.lock();
        let (_, packed) = documents.get(part).filter(|(held, _)| *held == hash)?;
        Some(packed.clone())
    }

    async fn build(
        &self,
        listing: Arc<Listing>,
        part: Part,
        prefix: String,
        hash: u128,
    ) -> Result<Arc<Packed>, ApiError> {
        let mut held_library = self.library.lock().await;
        if let Some(packed) = self.held(&part, hash) {
            return Ok(packed);
        }
        let wanted = part.clone();
        let building = tokio::task::spawn_blocking(move || {
            let library = Library::of(&listing);
            let encode = || wanted.encode(&listing, &library, &prefix);
            (DOCUMENTS.get_or(hash, encode), library)
        });
        let (packed, library) = building.await.map_err(ApiError::internal)?;
        *held_library = Some(library);
        self.documents.lock().insert(part, (hash, packed.clone()));
        Ok(packed)
    }
}

impl Part {
    /// Stands for the document without building it.
    fn hash_in(&self, listing: &Listing, prefix: &str) -> Option<u128> {
        Some(match self {
            Self::V2 | Self::V2Protobuf => hash_of(&(self, listing.fingerprint)),
            Self::V3Index => hash_of(&(self, listing.fingerprint, prefix)),
            Self::V3(group, version) => listing.version(group, version)?.fingerprint,
        })
    }

    fn encode(&self, listing: &Listing, library: &Library, prefix: &str) -> Packed {
        match self {
            Self::V2Protobuf => Packed::from_pieces(|add| v2::protobuf(listing, library, add)),
            Self::V2 => Packed::from_pieces(|add| v2::json(listing, library, add)),
            Self::V3Index => Packed::new(&object::to_bytes(&v3::index(listing, prefix))),
            Self::V3(group, version) => Packed::from_pieces(|add| {
                if let Some(version) = listing.version(group, version) {
                    v3::document(version, library, add);
                }
            }),
        }
    }
}
