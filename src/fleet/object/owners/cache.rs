//! Remembers owners for a while, apart for each caller, in bounded memory.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::api::Caller;
use crate::fleet::object::version::Generations;

/// How the client knows an object.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Identity {
    Local,
    Fleet { uid: String, home: usize },
    Unknown,
}

/// Entries in each of the two generations.
const CAPACITY: usize = 25_000;

type Key = (Arc<Caller>, usize, String);

#[derive(Default)]
pub(crate) struct OwnerCache(Mutex<Generations<Key, (Identity, Instant)>>);

impl OwnerCache {
    /// The identity, and whether it is recent enough to use without asking again.
    pub(super) fn get(
        &self,
        caller: &Arc<Caller>,
        member: usize,
        uid: &str,
    ) -> Option<(Identity, bool)> {
        let key = (caller.clone(), member, uid.to_owned());
        let generations = self.0.lock();
        let (identity, until) = generations.get(&key)?;
        Some((identity.clone(), Instant::now() < *until))
    }

    pub(super) fn put(&self, caller: &Arc<Caller>, member: usize, uid: &str, identity: Identity) {
        let lifetime = Duration::from_secs(match identity {
            Identity::Local => 300,
            // The home changes when copies come and go, and access may be granted.
            Identity::Fleet { .. } | Identity::Unknown => 10,
        });
        let key = (caller.clone(), member, uid.to_owned());
        let until = Instant::now() + lifetime;
        self.0.lock().insert(key, (identity, until), CAPACITY);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_owner_is_known_only_to_the_caller_who_read_it() {
        let caller = |name: &str| {
            let caller = serde_json::json!({"user": {"name": name}});
            Arc::new(serde_json::from_value::<Caller>(caller).unwrap())
        };
        let cache = OwnerCache::default();
        cache.put(&caller("a"), 0, "uid", Identity::Local);
        assert_eq!(
            cache.get(&caller("a"), 0, "uid"),
            Some((Identity::Local, true))
        );
        assert_eq!(cache.get(&caller("b"), 0, "uid"), None);
        assert_eq!(cache.get(&caller("a"), 1, "uid"), None);
    }
}
