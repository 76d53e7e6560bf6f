//! The objects that a scope has lately read or written, from which a write guesses what it will read.
//!
//! Nothing here is ever shown to a client or written to a member: see `fleet::write::early_dry_run`.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::api::Target;

/// The size of one generation. Two are kept.
const MAX_GENERATION_BYTES: usize = 2 << 20;
const MAX_OBJECT_BYTES: usize = 128 << 10;
const MAX_AGE: Duration = Duration::from_secs(300);

/// A member's name, and the path of an object there.
pub(super) type Key = (String, String);

#[derive(Default)]
pub(crate) struct RecentObjects(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    young: HashMap<Key, (Instant, Bytes)>,
    young_bytes: usize,
    old: HashMap<Key, (Instant, Bytes)>,
}

impl RecentObjects {
    pub(super) fn get(&self, key: &Key) -> Option<Bytes> {
        let held = self.0.lock();
        let (stored, json) = held.young.get(key).or_else(|| held.old.get(key))?;
        (stored.elapsed() < MAX_AGE).then(|| json.clone())
    }

    /// Whether any of `members` was lately seen to hold `object`, in the version that it names.
    pub(crate) fn has_seen<'a>(
        &self,
        mut members: impl Iterator<Item = &'a str>,
        object: &Target,
    ) -> bool {
        let path = object.path().unwrap_or_default();
        members.any(|member| self.get(&(member.to_owned(), path.clone())).is_some())
    }

    /// `None` forgets the object.
    pub(super) fn set(&self, key: &Key, json: Option<&[u8]>) {
        let held = &mut *self.0.lock();
        held.old.remove(key);
        held.young.remove(key);
        let Some(json) = json.filter(|json| json.len() <= MAX_OBJECT_BYTES) else {
            return;
        };
        held.young_bytes += json.len();
        if held.young_bytes > MAX_GENERATION_BYTES {
            held.old = std::mem::take(&mut held.young);
            held.young_bytes = json.len();
        }
        // The copy keeps no spare capacity of a read buffer alive.
        let entry = (Instant::now(), Bytes::copy_from_slice(json));
        held.young.insert(key.clone(), entry);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn objects_are_forgotten_by_size_and_by_age() {
        let recent = RecentObjects::default();
        let key = |number: usize| ("east".to_owned(), number.to_string());
        let json = vec![b' '; MAX_OBJECT_BYTES];
        (0..100).for_each(|number| recent.set(&key(number), Some(&json)));
        let kept: Vec<usize> = (0..100)
            .filter(|it| recent.get(&key(*it)).is_some())
            .collect();
        assert_eq!(kept, Vec::from_iter(80..100));

        recent.set(&key(80), None);
        recent.set(&key(99), Some(&vec![b' '; MAX_OBJECT_BYTES + 1]));
        assert_eq!([recent.get(&key(80)), recent.get(&key(99))], [None, None]);
        tokio::time::advance(MAX_AGE).await;
        assert_eq!(recent.get(&key(98)), None);
    }
}
