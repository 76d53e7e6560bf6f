//! Removes keys from JSON objects.

use serde_json::{Map, Value};

/// Keeping the order of the other keys takes time in proportion to their number. No struct has
/// this many fields, and a server sorts the keys of a map anyway.
const MAX_ORDERED_KEYS: usize = 256;

/// Removes `key` in bounded time.
pub(super) fn remove_key(entries: &mut Map<String, Value>, key: &str) -> Option<Value> {
    match entries.len() <= MAX_ORDERED_KEYS {
        true => entries.shift_remove(key),
        false => entries.swap_remove(key),
    }
}
