//! Protobuf request bodies, turned into the JSON that the same client would have sent.
//!
//! Protobuf names a field by number only, so the facts are needed to read it. [`decode`] refuses a
//! number beyond them, [`decode_known`] skips it as an old server would, and [`as_json`] has a newer
//! member say what it means.

mod decode;
mod newer;
mod scalar;
#[cfg(test)]
mod tests;

pub(crate) use decode::{decode, decode_known};
pub(crate) use newer::as_json;
#[cfg(test)]
#[allow(unused_imports, reason = "only `tests/oracle` uses it")]
pub(crate) use newer::as_json_knowing;
