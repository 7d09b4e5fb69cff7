//! A key-value store whose values lie, sealed, in memory that it does not trust.
//!
//! The index of keys, versions and tags stays in trusted memory. The values go to an [`Arena`],
//! which the host may read and change: a value that was altered, swapped or rolled back fails its
//! check and is never returned.
//!
//! There is one writer, and any number of readers on [`Snapshot`]s. Nobody takes a lock or waits:
//! the writer copies a page before it changes one that a snapshot shares, and reuses a value's
//! space only when no snapshot can see it.
//!
//! ```
//! use recipe_core::Entropy;
//! use recipe_core::cipher::Secret;
//! use recipe_core::store::{MappedArena, Store, StoreError};
//!
//! let mut entropy = Entropy::from_system();
//! let page_key = Secret::generate(&mut entropy);
//! let mut store = Store::new(Box::new(MappedArena::anonymous()), &page_key, &mut entropy);
//!
//! store.writer(1).set(b"colour", b"red")?;
//! let before = store.snapshot();
//! store.writer(2).set(b"colour", b"blue")?;
//!
//! assert_eq!(store.get(b"colour").unwrap().to_vec()?, b"blue");
//! let reader = std::thread::spawn(move || before.get(b"colour").unwrap().to_vec());
//! assert_eq!(reader.join().unwrap()?, b"red");
//! # Ok::<(), StoreError>(())
//! ```
//!
//! A keyed hash divides the keys into [`Page`]s, which split as they grow. Stores with the same
//! page key and the same writes have the same pages, so one can be brought up to date by
//! [`Staging`] only the pages that changed.

mod arena;
mod contents;
mod deletions;
mod index;
mod page;
mod scan;
mod space;
mod staging;
#[cfg(test)]
mod tests;
mod vacancies;
mod vault;
mod walk;
mod writer;

use std::ops::Deref;

pub use arena::{Arena, MappedArena};
pub use contents::{Contents, Value};
pub use deletions::Deletions;
pub use page::{Page, PageId};
pub use staging::Staging;
pub use walk::Walk;
pub use writer::Writer;

use self::index::{Holding, Index};
use self::space::{Hold, Space};
use self::vault::{Sealer, Vault};
use crate::Entropy;
use crate::cipher::Secret;

/// The size of the largest value that a store takes.
pub const MAX_VALUE_BYTES: usize = 512 << 20;

/// Why the store refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// The arena does not hold what was written there.
    #[error("a value in host memory was altered")]
    Tampered,
    /// The arena cannot grow.
    #[error("the host has no more room for values")]
    Full,
    /// The value is longer than [`MAX_VALUE_BYTES`].
    #[error("the value is longer than {MAX_VALUE_BYTES} bytes")]
    TooLarge,
    /// Staged pages leave a gap, overlap, hold a key of another page, or are another store's.
    #[error("the pages do not fit this store")]
    Misfit,
}

/// The store. It reads as its present [`Contents`].
pub struct Store {
    /// Ties a staging to the store that sealed it.
    id: u64,
    contents: Contents,
    sealer: Sealer,
    space: Space,
    /// Pages that are no longer part of it, and whose values' space has yet to be freed.
    discarded: Vec<Holding>,
}

impl Store {
    /// An empty store over `arena`. `page_key` decides which keys share a page; the key that seals
    /// values is always fresh.
    pub fn new(arena: Box<dyn Arena>, page_key: &Secret, entropy: &mut Entropy) -> Self {
        Store {
            id: u64::from_le_bytes(entropy.bytes()),
            contents: Contents { index: Index::new(page_key), vault: Vault::new(arena) },
            sealer: Sealer::new(entropy),
            space: Space::new(),
            discarded: Vec::new(),
        }
    }

    /// Starts changing the store. What the writer changes takes `version`, which should not fall
    /// from one writer to the next.
    pub fn writer(&mut self, version: u64) -> Writer<'_> {
        self.space.reclaim();
        self.sweep(2);
        Writer { store: self, version }
    }

    /// Frees up to this many of the pages that were [cleared](Writer::clear). Writes do
    /// so too, faster than they fill new ones; this is for a store that is idle.
    pub fn sweep(&mut self, pages: usize) {
        for page in self.discarded.drain(self.discarded.len().saturating_sub(pages)..) {
            page.slots().for_each(|slot| self.space.retire(slot));
        }
    }

    /// Pins the present contents, in time proportional to the number of pages.
    pub fn snapshot(&mut self) -> Snapshot {
        Snapshot { contents: self.contents.share(), _pin: self.space.pin(self.sealer.next_nonce()) }
    }

    /// How much of the arena has ever been in use.
    pub fn arena_bytes(&self) -> u64 {
        self.space.end()
    }

    /// The same, without the gaps in which a value of `value_bytes` is known to fit.
    pub fn arena_bytes_without_gaps_of(&self, value_bytes: u64) -> u64 {
        self.space.end() - self.space.vacancies.bytes_in_runs_of(value_bytes)
    }

    /// Joins the space of up to this many former values into longer gaps. Writes do so as they need
    /// to; this is for a store that takes none.
    pub fn join_gaps(&mut self, values: usize) {
        self.space.reclaim();
        self.space.vacancies.join(values);
    }

    /// No value that was ever stored is longer than this.
    pub fn longest_value_bytes(&self) -> usize {
        self.sealer.longest_bytes()
    }
}

impl Deref for Store {
    type Target = Contents;

    fn deref(&self) -> &Contents {
        &self.contents
    }
}

/// The [`Contents`] of a store at one moment, readable from any thread while the store changes.
pub struct Snapshot {
    contents: Contents,
    _pin: Hold,
}

impl Deref for Snapshot {
    type Target = Contents;

    fn deref(&self) -> &Contents {
        &self.contents
    }
}
