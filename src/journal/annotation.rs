//! An entry as the annotation of its Secret.
//!
//! The entry is sealed for the uid of the Secret, so a copy that someone puts back later does not open.

use std::collections::HashSet;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use serde_json::Value;

use super::namespace::ENTRY;
use super::seal::Seal;
use super::{Entry, format};
use crate::api::object;

pub(super) struct Annotations {
    pub(super) seal: Seal,
    /// The uids of Secrets that do not open and have been reported.
    foreign: Mutex<HashSet<String>>,
}

impl Annotations {
    pub(super) fn new(seal: Seal) -> Self {
        let foreign = Mutex::default();
        Self { seal, foreign }
    }

    pub(super) fn close(&self, entry: &Entry, uid: &str) -> Option<String> {
        Some(STANDARD.encode(self.seal.close(uid, &format::encode(entry))?))
    }

    /// `None` if the Secret has no entry yet, or one that does not open.
    pub(super) fn open(&self, secret: &Value) -> Option<Arc<Entry>> {
        let (sealed, uid) = object::annotation(secret, ENTRY).zip(object::meta(secret, "uid"))?;
        let json = STANDARD
            .decode(sealed)
            .ok()
            .and_then(|it| self.seal.open(uid, &it));
        let entry = json.and_then(|json| format::decode(&json));
        if entry.is_none() && self.foreign.lock().insert(uid.to_owned()) {
            tracing::error!(
                secret = object::name(secret),
                "a journal entry is left alone: it is forged, or from a replica with another key or a newer release"
            );
        }
        entry.map(Arc::new)
    }
}
