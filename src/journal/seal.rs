//! Encrypts entries, which hold Secrets' values and are replayed with their callers' rights.
//!
//! A sealed text is a format byte, a random nonce, and AES-256-GCM of the deflated content. It opens
//! only with the key and in the place that it was sealed for, so it cannot be moved or used again.

use std::io::{Read, Write};
use std::path::Path;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::digest::{SHA256, digest};
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;

use super::JournalError;

const FORMAT: u8 = 1;
const MIN_KEY_BYTES: usize = 32;
const MAX_KEY_BYTES: u64 = 4096;

/// Below this, setting up a compressor costs more than a commit, and saves no page.
const WORTH_PACKING: u16 = 4096;

pub(super) struct Seal(LessSafeKey);

impl Seal {
    /// Any 32 or more random bytes. What an editor adds around them does not count.
    pub(super) fn from_file(path: &Path) -> Result<Self, JournalError> {
        let failure = |problem: String| JournalError::Key {
            path: path.to_owned(),
            problem,
        };
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_KEY_BYTES).read_to_end(&mut bytes))
            .map_err(|error| failure(error.to_string()))?;
        let secret = bytes
            .strip_prefix(b"\xef\xbb\xbf")
            .unwrap_or(&bytes)
            .trim_ascii();
        let key = UnboundKey::new(&AES_256_GCM, digest(&SHA256, secret).as_ref());
        match key {
            Ok(key) if secret.len() >= MIN_KEY_BYTES => Ok(Self(LessSafeKey::new(key))),
            _ => Err(failure(format!(
                "it must hold at least {MIN_KEY_BYTES} random characters, as from `openssl rand -hex 32`"
            ))),
        }
    }

    /// `None` only if the system has no randomness.
    pub(super) fn close(&self, place: &str, content: &[u8]) -> Option<Vec<u8>> {
        let mut nonce = [0; NONCE_LEN];
        aws_lc_rs::rand::fill(&mut nonce).ok()?;
        let mut text = deflated(content)?;
        let unique = Nonce::assume_unique_for_key(nonce);
        self.0
            .seal_in_place_append_tag(unique, Aad::from(place), &mut text)
            .ok()?;
        Some([&[FORMAT], nonce.as_slice(), &text].concat())
    }

    pub(super) fn open(&self, place: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, text) = sealed.strip_prefix(&[FORMAT])?.split_first_chunk()?;
        let (nonce, mut text) = (Nonce::assume_unique_for_key(*nonce), text.to_vec());
        let deflated = self
            .0
            .open_in_place(nonce, Aad::from(place), &mut text)
            .ok()?;
        let mut content = Vec::new();
        DeflateDecoder::new(&*deflated)
            .read_to_end(&mut content)
            .ok()?;
        Some(content)
    }
}

fn deflated(content: &[u8]) -> Option<Vec<u8>> {
    if let Ok(length @ ..WORTH_PACKING) = u16::try_from(content.len()) {
        // One final block of the type "stored": RFC 1951, section 3.2.4.
        return Some(
            [
                &[1][..],
                &length.to_le_bytes(),
                &(!length).to_le_bytes(),
                content,
            ]
            .concat(),
        );
    }
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(content).ok()?;
    encoder.finish().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_of_any_length_opens_in_its_own_place_only() {
        let seal = Seal(LessSafeKey::new(
            UnboundKey::new(&AES_256_GCM, &[7; 32]).unwrap(),
        ));
        for length in [0, 1, 300, 4095, 4096, 70_000] {
            let content = vec![b'x'; length];
            let sealed = seal.close("here", &content).unwrap();
            assert_eq!(seal.open("here", &sealed), Some(content));
            assert_eq!(seal.open("there", &sealed), None);
        }
    }
}
