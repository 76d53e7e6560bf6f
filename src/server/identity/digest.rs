//! A credential's hash, which stands for it as a key. A lookup's timing then says nothing about it.

use aws_lc_rs::digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Digest(pub(super) [u8; digest::SHA256_OUTPUT_LEN]);

impl Digest {
    pub(super) fn of(secret: &[u8]) -> Self {
        let mut bytes = [0; digest::SHA256_OUTPUT_LEN];
        bytes.copy_from_slice(digest::digest(&digest::SHA256, secret).as_ref());
        Self(bytes)
    }
}
