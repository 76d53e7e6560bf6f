//! A map of bounded size that forgets what was written longest ago. Pure.

use std::collections::HashMap;
use std::hash::Hash;

/// When the young generation is full the old one is dropped, which needs no bookkeeping.
#[derive(Debug)]
pub(crate) struct Generations<K, V> {
    young: HashMap<K, V>,
    old: HashMap<K, V>,
}

impl<K, V> Default for Generations<K, V> {
    fn default() -> Self {
        let (young, old) = Default::default();
        Self { young, old }
    }
}

impl<K: Hash + Eq, V> Generations<K, V> {
    pub(crate) fn get(&self, key: &K) -> Option<&V> {
        self.young.get(key).or_else(|| self.old.get(key))
    }

    /// Keeps at least the last `capacity` entries, and at most twice as many.
    pub(crate) fn insert(&mut self, key: K, value: V, capacity: usize) {
        if self.young.len() >= capacity {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(key, value);
    }
}
