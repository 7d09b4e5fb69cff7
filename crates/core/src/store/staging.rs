//! Taking whole pages from another store, all at once or not at all.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};

use super::index::Holding;
use super::page::{Key, Record, Table};
use super::space::Slot;
use super::{Deletions, PageId, Store, StoreError};

/// Pages that are sealed into a store's arena, but are not part of the store until it
/// [installs](Store::install) them. Dropping them frees their space.
pub struct Staging {
    pages: BTreeMap<PageId, Table>,
    store: u64,
    abandonment: mpsc::Sender<Vec<Slot>>,
}

impl Staging {
    /// How many pages it holds.
    pub fn page_count(&self) -> usize {
        self.pages.len()
    }

    /// Gives a staged page its source's deletions. Without them, its absent keys take its version.
    pub fn set_deletions(&mut self, page: PageId, deletions: Deletions) {
        self.pages.entry(page).and_modify(|table| *table.deletions = deletions);
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // This fails only if the store is gone, and its space with it.
        let _ = self.abandonment.send(self.pages.values().flat_map(Table::slots).collect());
    }
}

impl Store {
    /// Starts collecting pages.
    pub fn staging(&mut self) -> Staging {
        self.space.reclaim();
        Staging { pages: BTreeMap::new(), store: self.id, abandonment: self.space.abandonment() }
    }

    /// Adds a page, or more of one, to `staging`. An entry is a key, its version and its value.
    pub fn stage<'a>(
        &mut self,
        staging: &mut Staging,
        page: PageId,
        page_version: u64,
        entries: impl IntoIterator<Item = (&'a [u8], u64, &'a [u8])>,
    ) -> Result<(), StoreError> {
        if staging.store != self.id || !page.is_valid() {
            return Err(StoreError::Misfit);
        }
        let table = staging.pages.entry(page).or_insert_with(|| Table::new(page, page_version));
        for (key, version, value) in entries {
            let hash = self.contents.index.hash(key);
            if !page.covers(hash) || table.find(hash, key).is_some() {
                return Err(StoreError::Misfit);
            }
            let value = self.sealer.seal(None, value, &mut self.contents.vault, &mut self.space)?;
            table.add(Record { key: Key::from(key), hash, version, value });
        }
        Ok(())
    }

    /// Puts the staged pages in place of those that they overlap. On an error nothing has changed.
    pub fn install(&mut self, mut staging: Staging) -> Result<(), StoreError> {
        if staging.store != self.id {
            return Err(StoreError::Misfit);
        }
        let staged: Vec<_> =
            std::mem::take(&mut staging.pages).into_values().map(Arc::new).collect();
        let (unused, outcome) = match self.contents.index.replace(&staged) {
            Some(replaced) => (replaced, Ok(())),
            None => (staged.into_iter().map(Holding::Shared).collect(), Err(StoreError::Misfit)),
        };
        unused.iter().flat_map(|page| page.slots()).for_each(|slot| self.space.retire(slot));
        outcome
    }
}
