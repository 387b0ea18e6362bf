//! Keeps the last few results of some work.

use lru::LruCache;
use std::hash::Hash;
use std::num::NonZero;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A panic in one request must not end all later ones.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

type Slot<V> = Arc<Mutex<Option<Arc<V>>>>;

pub struct Cache<K, V>(Mutex<LruCache<K, Slot<V>>>);

impl<K: Hash + Eq, V> Cache<K, V> {
    pub fn new(size: usize) -> Self {
        Self(Mutex::new(LruCache::new(NonZero::new(size).unwrap_or(NonZero::<usize>::MIN))))
    }

    /// Those who ask for one key at the same time wait for the first. A failure is not kept.
    pub fn get(&self, key: K, make: impl FnOnce() -> anyhow::Result<V>) -> anyhow::Result<Arc<V>> {
        let slot = lock(&self.0).get_or_insert(key, Slot::default).clone();
        let mut value = lock(&slot);
        Ok(match &*value {
            Some(value) => value.clone(),
            None => value.insert(Arc::new(make()?)).clone(),
        })
    }
}
