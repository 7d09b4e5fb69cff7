//! Changing a store.

use std::ops::Deref;
use std::sync::Arc;

use super::vault::Sealed;
use super::{Contents, Store, StoreError};

/// Fewer than fill a page.
const NEW_KEYS_PER_SWEEP: u64 = 32;
/// A piece of up to this length costs less to seal again than to keep apart.
const SHORTEST_PIECE: usize = 512;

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
        self.replace_after(None, key, value)
    }

    /// Lengthens the value of `key`, which is created if it is absent. On an error nothing has changed.
    ///
    /// Only the value's last pieces are sealed anew, so building one takes time in proportion to its
    /// length, times a logarithm.
    pub fn append(&mut self, key: &[u8], tail: &[u8]) -> Result<(), StoreError> {
        let Some(old) = self.get(key) else { return self.set(key, tail) };
        let (sealed, vault) = (&old.record.value, old.vault);
        // Each piece stays more than twice as long as the next.
        let kept = sealed.prefixes().find(|prefix| {
            let following = (sealed.len - prefix.len) as usize + tail.len();
            prefix.slot().len as usize > SHORTEST_PIECE.max(2 * following)
        });
        let mut piece = Vec::new();
        vault.open_after(kept.map_or(0, |kept| kept.len), sealed, &mut piece)?;
        piece.extend_from_slice(tail);
        self.replace_after(kept.cloned().map(Arc::new), key, &piece)
    }

    /// Makes the value of `key` its `kept` pieces, followed by `rest`.
    #[inline]
    fn replace_after(
        &mut self,
        kept: Option<Arc<Sealed>>,
        key: &[u8],
        rest: &[u8],
    ) -> Result<(), StoreError> {
        let Store { contents, sealer, space, .. } = self.store;
        let kept_nonce = kept.as_ref().map(|kept| kept.slot().nonce);
        let sealed = sealer.seal(kept, rest, &mut contents.vault, space)?;
        match contents.index.insert(key, self.version, sealed) {
            Some(old) => old
                .slots()
                .take_while(|slot| Some(slot.nonce) != kept_nonce)
                .for_each(|slot| space.retire(slot)),
            None if contents.index.keys % NEW_KEYS_PER_SWEEP == 0 => self.store.sweep(1),
            None => {}
        }
        Ok(())
    }

    /// Removes `key`, and returns whether it was there.
    pub fn remove(&mut self, key: &[u8]) -> bool {
        let old = self.store.contents.index.remove(key, self.version);
        old.map(|old| old.slots().for_each(|slot| self.store.space.retire(slot))).is_some()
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
