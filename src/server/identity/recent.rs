//! Remembers answers for a short while, in bounded memory.

use std::hash::Hash;
use std::time::{Duration, Instant};

use dashmap::DashMap;

const MAX_ENTRIES: usize = 10_000;

pub(super) struct Recent<K, V> {
    answers: DashMap<K, (Instant, V)>,
    lifetime: Duration,
}

impl<K: Eq + Hash, V: Clone> Recent<K, V> {
    pub(super) fn new(lifetime: Duration) -> Self {
        Self {
            answers: DashMap::new(),
            lifetime,
        }
    }

    pub(super) fn get(&self, key: &K) -> Option<V> {
        let entry = self.answers.get(key)?;
        (entry.0.elapsed() < self.lifetime).then(|| entry.1.clone())
    }

    /// Gives the value back.
    pub(super) fn remember(&self, key: K, value: V) -> V {
        if self.answers.len() >= MAX_ENTRIES {
            self.answers.clear();
        }
        self.answers.insert(key, (Instant::now(), value.clone()));
        value
    }
}
