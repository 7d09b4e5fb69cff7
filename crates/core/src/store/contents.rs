//! Reading a store or a snapshot.

use super::index::Index;
use super::page::Record;
use super::vault::Vault;
use super::{Page, StoreError};

/// The keys and values of a store, for reading.
pub struct Contents {
    pub(super) index: Index,
    pub(super) vault: Vault,
}

impl Contents {
    /// Not `Clone`: a copy is readable only while its space is pinned.
    pub(super) fn share(&mut self) -> Contents {
        Contents { index: self.index.share(), vault: self.vault.clone() }
    }

    /// Looks a key up in the index, without touching the arena.
    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<Value<'_>> {
        Some(Value { record: self.index.find(key)?, vault: &self.vault })
    }

    /// Looks a key up, and checks and returns its value.
    pub fn get_vec(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.get(key).map(Value::to_vec).transpose()
    }

    /// The version of the last write or removal of a key. For an absent key it may be a later one,
    /// once its page has lost many others or the store has been cleared.
    pub fn version_of(&self, key: &[u8]) -> u64 {
        let hash = self.index.hash(key);
        let page = self.index.page_of(hash);
        page.find(hash, key).map_or_else(|| page.deletions.version_of(hash), |found| found.version)
    }

    /// How many keys there are.
    pub fn key_count(&self) -> u64 {
        self.index.keys
    }

    /// The total length of all keys and values.
    pub fn payload_bytes(&self) -> u64 {
        self.index.key_bytes + self.index.value_bytes
    }

    /// The total length of all keys.
    pub fn key_bytes(&self) -> u64 {
        self.index.key_bytes
    }

    /// The page with this number. Pages are numbered from 0 without gaps, in no particular order.
    pub fn page(&self, number: usize) -> Option<Page<'_>> {
        Some(Page { table: self.index.pages.get(number)?, vault: &self.vault })
    }

    /// All pages.
    pub fn pages(&self) -> impl Iterator<Item = Page<'_>> {
        (0..).map_while(|number| self.page(number))
    }
}

/// A value that is still sealed. Its length and version come from the index, and can be trusted.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub(super) record: &'a Record,
    pub(super) vault: &'a Vault,
}

impl Value<'_> {
    /// Its length in bytes.
    pub fn size(self) -> usize {
        self.record.value.len as usize
    }

    /// The version under which it was written.
    pub fn version(self) -> u64 {
        self.record.version
    }

    /// Checks it and appends it to `out`, which is left as it was if the check fails.
    #[inline]
    pub fn append_to(self, out: &mut Vec<u8>) -> Result<(), StoreError> {
        self.vault.open(&self.record.value, out)
    }

    /// Like [`append_to`](Self::append_to) for each in turn, but faster: all are copied before any is
    /// checked, so that their cache misses overlap.
    pub fn append_all(
        mut values: impl Iterator<Item = Self> + Clone,
        out: &mut Vec<u8>,
    ) -> Result<(), StoreError> {
        let start = out.len();
        values.clone().for_each(|value| value.vault.copy(0, &value.record.value, out));
        let checked = values.try_fold(start, |offset, value| {
            let end = offset + value.size();
            value.vault.check(0, &value.record.value, &mut out[offset..end]).map(|()| end)
        });
        checked.map(drop).inspect_err(|_| out.truncate(start))
    }

    /// Checks it and returns it.
    pub fn to_vec(self) -> Result<Vec<u8>, StoreError> {
        let mut bytes = Vec::new();
        self.append_to(&mut bytes).map(|()| bytes)
    }
}
