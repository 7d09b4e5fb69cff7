//! Changing a store.

use std::ops::Deref;

use super::{Contents, Store, StoreError};

/// Fewer than fill a page.
const NEW_KEYS_PER_SWEEP: u64 = 32;

/// Changes a store under one version. It reads as the store's present [`Contents`].
pub struct Writer<'a> {
    pub(super) store: &'a mut Store,
    pub(super) version: u64,
}

impl Writer<'_> {
    /// The version that its changes take: in a replica, the index of the entry being applied.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Stores `value` under `key`. On an error nothing has changed.
    pub fn set(&mut self, key: &[u8], value: &[u8]) -> Result<(), StoreError> {
        let Store { contents, sealer, space, .. } = self.store;
        let sealed = sealer.seal(value, &mut contents.vault, space)?;
        match contents.index.insert(key, self.version, sealed) {
            Some(old) => space.retire(old),
            None if contents.index.keys % NEW_KEYS_PER_SWEEP == 0 => self.store.sweep(1),
            None => {}
        }
        Ok(())
    }

    /// Removes `key`, and returns whether it was there.
    pub fn remove(&mut self, key: &[u8]) -> bool {
        let old = self.store.contents.index.remove(key, self.version);
        old.map(|old| self.store.space.retire(old)).is_some()
    }

    /// Removes every key at once. Their space is [freed](Store::sweep) later, a little at a time.
    pub fn clear(&mut self) {
        if self.key_count() > 0 {
            self.store.sweep(2);
            let mut pages = self.store.contents.index.clear(self.version);
            self.store.discarded.append(&mut pages);
        }
    }
}

impl Deref for Writer<'_> {
    type Target = Contents;

    fn deref(&self) -> &Contents {
        self.store
    }
}
