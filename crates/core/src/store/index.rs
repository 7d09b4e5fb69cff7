//! The trusted index: extendible hashing over pages that are shared until they change.

use std::ops::Deref;
use std::sync::Arc;

use hashbrown::HashTable;
use siphasher::sip::SipHasher13;

use super::page::{Key, MAX_DEPTH, PageId, Record, Table};
use super::vault::Sealed;
use crate::cipher::Secret;

/// A page splits when it has more keys than this: as many as a table of 256 buckets holds. Stored
/// pages depend on it.
const PAGE_KEYS: usize = 224;

/// A page that no snapshot has seen since it last changed is changed without an atomic operation,
/// which would wait for the value's stores to the arena.
pub(super) enum Holding {
    Own(Table),
    Shared(Arc<Table>),
}

impl Holding {
    #[inline]
    fn own(&mut self) -> &mut Table {
        if let Holding::Shared(shared) = self {
            let table = std::mem::replace(Arc::make_mut(shared), Table::new(PageId::WHOLE, 0));
            *self = Holding::Own(table);
        }
        let Holding::Own(table) = self else { unreachable!("it was just made so") };
        table
    }

    fn share(&mut self) -> Holding {
        let shared = match self {
            Holding::Own(table) => Arc::new(std::mem::replace(table, Table::new(PageId::WHOLE, 0))),
            Holding::Shared(shared) => shared.clone(),
        };
        *self = Holding::Shared(shared.clone());
        Holding::Shared(shared)
    }
}

impl Deref for Holding {
    type Target = Table;

    #[inline]
    fn deref(&self) -> &Table {
        match self {
            Holding::Own(table) => table,
            Holding::Shared(table) => table,
        }
    }
}

pub(super) struct Index {
    hasher: SipHasher13,
    pub pages: Vec<Holding>,
    /// For each value of a hash's leading `depth` bits, its place in `pages`.
    directory: Vec<u32>,
    depth: u8,
    pub keys: u64,
    pub key_bytes: u64,
    pub value_bytes: u64,
}

impl Index {
    pub fn new(page_key: &Secret) -> Self {
        let key = page_key.derive(&[b"pages"]);
        Index {
            hasher: SipHasher13::new_with_key(key.first_chunk().expect("32 bytes hold 16")),
            pages: vec![Holding::Own(Table::new(PageId::WHOLE, 0))],
            directory: vec![0],
            depth: 0,
            keys: 0,
            key_bytes: 0,
            value_bytes: 0,
        }
    }

    /// A copy that shares every page.
    pub fn share(&mut self) -> Index {
        let pages = self.pages.iter_mut().map(Holding::share).collect();
        Index { pages, directory: self.directory.clone(), ..*self }
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> u64 {
        self.hasher.hash(key)
    }

    fn directory_slot(&self, hash: u64) -> usize {
        hash.checked_shr(64 - u32::from(self.depth)).unwrap_or(0) as usize
    }

    fn page_number(&self, hash: u64) -> usize {
        self.directory[self.directory_slot(hash)] as usize
    }

    pub fn page_of(&self, hash: u64) -> &Table {
        &self.pages[self.page_number(hash)]
    }

    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<&Record> {
        let hash = self.hash(key);
        self.pages[self.page_number(hash)].find(hash, key)
    }

    /// Returns the value that it replaced.
    pub fn insert(&mut self, key: &[u8], version: u64, value: Sealed) -> Option<Sealed> {
        let hash = self.hash(key);
        let number = self.page_number(hash);
        let page = self.pages[number].own();
        page.version = version;
        self.value_bytes += u64::from(value.len);
        if let Some(record) = page.find_mut(hash, key) {
            let (old_bytes, new_bytes) = (u64::from(record.value.len), u64::from(value.len));
            record.version = version;
            let old = std::mem::replace(&mut record.value, value);
            self.value_bytes -= old_bytes;
            page.payload_bytes = page.payload_bytes + new_bytes - old_bytes;
            return Some(old);
        }
        if page.records.len() >= PAGE_KEYS && page.id.depth < MAX_DEPTH {
            self.split(number);
        }
        let number = self.page_number(hash);
        self.pages[number].own().add(Record { key: Key::from(key), hash, version, value });
        self.keys += 1;
        self.key_bytes += key.len() as u64;
        None
    }

    pub fn remove(&mut self, key: &[u8], version: u64) -> Option<Sealed> {
        let hash = self.find(key)?.hash;
        let number = self.page_number(hash);
        let page = self.pages[number].own();
        page.version = version;
        let value = page.remove(hash, key)?.value;
        page.deletions.note(hash, version);
        self.keys -= 1;
        self.key_bytes -= key.len() as u64;
        self.value_bytes -= u64::from(value.len);
        Some(value)
    }

    /// Removes every key, and returns the pages that held them.
    pub fn clear(&mut self, version: u64) -> Vec<Holding> {
        (self.directory, self.depth) = (vec![0], 0);
        (self.keys, self.key_bytes, self.value_bytes) = (0, 0, 0);
        std::mem::replace(&mut self.pages, vec![Holding::Own(Table::new(PageId::WHOLE, version))])
    }

    fn split(&mut self, number: usize) {
        let page = self.pages[number].own();
        let [mut low, mut high] = page.id.halves().map(|id| Table {
            id,
            version: page.version,
            records: HashTable::new(),
            payload_bytes: 0,
            deletions: Box::new(page.deletions.within(id)),
        });
        for record in page.records.drain() {
            if high.id.covers(record.hash) { high.add(record) } else { low.add(record) }
        }
        *page = low;
        if high.id.depth > self.depth {
            self.directory = self.directory.iter().flat_map(|&number| [number; 2]).collect();
            self.depth += 1;
        }
        self.pages.push(Holding::Own(high));
        self.point_at(self.pages.len() - 1);
    }

    fn point_at(&mut self, number: usize) {
        let id = self.pages[number].id;
        let slots = self.directory_slot(id.start)..=self.directory_slot(id.last());
        self.directory[slots].fill(number as u32);
    }

    /// Puts `new` pages, which are in order, in place of those that they overlap, and returns
    /// those. Changes nothing unless every hash then lies in exactly one page.
    pub fn replace(&mut self, new: &[Arc<Table>]) -> Option<Vec<Holding>> {
        let (replaced, mut pages): (Vec<_>, Vec<_>) =
            self.pages.iter_mut().map(Holding::share).partition(|old| {
                let first_reaching = new.partition_point(|page| page.id.last() < old.id.start);
                new.get(first_reaching).is_some_and(|page| page.id.start <= old.id.last())
            });
        pages.extend(new.iter().cloned().map(Holding::Shared));
        pages.sort_unstable_by_key(|page| page.id);
        let end = pages.iter().try_fold(0, |next, page| {
            (u128::from(page.id.start) == next).then(|| u128::from(page.id.last()) + 1)
        });
        if end != Some(1 << 64) {
            return None;
        }

        for record in new.iter().flat_map(|page| &page.records) {
            self.keys += 1;
            self.key_bytes += record.key.len() as u64;
            self.value_bytes += u64::from(record.value.len);
        }
        for record in replaced.iter().flat_map(|page| &page.records) {
            self.keys -= 1;
            self.key_bytes -= record.key.len() as u64;
            self.value_bytes -= u64::from(record.value.len);
        }
        self.depth = pages.iter().map(|page| page.id.depth).max().unwrap_or(0);
        self.directory = vec![0; 1 << self.depth];
        self.pages = pages;
        (0..self.pages.len()).for_each(|number| self.point_at(number));
        Some(replaced)
    }
}
