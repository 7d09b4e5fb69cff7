//! Changing a store.

use std::ops::Deref;

use super::{Contents, Store, StoreError};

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
        if let Some(old) = contents.index.insert(key, self.version, sealed) {
            space.retire(old);
        }
        Ok(())
    }

    /// Removes `key`, and returns whether it was there.
    pub fn remove(&mut self, key: &[u8]) -> bool {
        let old = self.store.contents.index.remove(key, self.version);
        old.map(|old| self.store.space.retire(old)).is_some()
    }
}

impl Deref for Writer<'_> {
    type Target = Contents;

    fn deref(&self) -> &Contents {
        self.store
    }
}
