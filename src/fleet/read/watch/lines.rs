//! Watch events as they are sent: one line of JSON each. Pure.

use bytes::Bytes;

use crate::api::{ApiError, object};

/// Some encoded events.
#[derive(Clone, Debug, Default)]
pub(super) struct Lines {
    pub(super) bytes: Bytes,
    /// The version of the last object in them.
    pub(super) version: Option<u64>,
    /// The versions of the objects before that one.
    pub(super) earlier_versions: Vec<u64>,
}

pub(super) fn error(error: &ApiError) -> Bytes {
    let mut out = Vec::new();
    line(&mut out, "ERROR", &[&object::to_bytes(&error.to_status())]);
    out.into()
}

/// Adds one event to `out`. Clients split a watch at line ends, which in JSON can only be white
/// space, so any that a member sent are dropped.
pub(super) fn line(out: &mut Vec<u8>, kind: &str, object: &[&[u8]]) {
    out.extend(format!(r#"{{"type":"{kind}","object":"#).bytes());
    for piece in object {
        match memchr::memchr2(b'\n', b'\r', piece) {
            None => out.extend_from_slice(piece),
            Some(_) => out.extend(piece.iter().filter(|byte| !b"\r\n".contains(byte))),
        }
    }
    out.extend(b"}\n");
}
