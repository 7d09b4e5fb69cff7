//! Pages: the keys whose hashes share a prefix.

use std::fmt;

use hashbrown::HashTable;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::space::Slot;
use super::vault::{Sealed, Vault};
use super::{Deletions, Value};

/// Pages split no further than this, which suits billions of keys.
pub(super) const MAX_DEPTH: u8 = 28;

/// Names a page by the range of hashes that it covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PageId {
    /// The first hash in the range.
    pub(super) start: u64,
    /// How many leading bits all its hashes share.
    pub(super) depth: u8,
}

impl PageId {
    pub(super) const WHOLE: PageId = PageId { start: 0, depth: 0 };

    pub(super) fn is_valid(self) -> bool {
        self.depth <= MAX_DEPTH && self.start & (u64::MAX >> self.depth) == 0
    }

    /// The last hash in the range.
    pub(super) fn last(self) -> u64 {
        self.start | (u64::MAX >> self.depth)
    }

    pub(super) fn covers(self, hash: u64) -> bool {
        (self.start..=self.last()).contains(&hash)
    }

    pub(super) fn halves(self) -> [PageId; 2] {
        [0, 1 << (63 - self.depth)]
            .map(|bit| PageId { start: self.start | bit, depth: self.depth + 1 })
    }
}

impl fmt::Display for PageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:07x}/{}", self.start >> (64 - MAX_DEPTH), self.depth)
    }
}

/// Short keys lie in their records. A lookup then misses the cache once less, and copying or
/// dropping a page does not go to the allocator for each key.
pub(super) type Key = SmallVec<u8, 32>;

pub(super) struct Record {
    pub key: Key,
    pub hash: u64,
    pub version: u64,
    pub value: Sealed,
}

impl Record {
    fn payload_bytes(&self) -> u64 {
        self.key.len() as u64 + u64::from(self.value.len)
    }
}

impl Clone for Record {
    fn clone(&self) -> Self {
        // `SmallVec`'s own `clone` goes byte by byte.
        Record { key: Key::from(&self.key[..]), value: self.value.clone(), ..*self }
    }
}

/// The records of one page.
#[derive(Clone)]
pub(super) struct Table {
    pub id: PageId,
    pub version: u64,
    pub records: HashTable<Record>,
    /// The total length of its keys and values.
    pub payload_bytes: u64,
    /// Boxed, to keep the list of pages dense for lookups.
    pub deletions: Box<Deletions>,
}

/// A page's hashes share their top bits, which are the ones that the table leans on.
fn spread(hash: u64) -> u64 {
    hash.rotate_right(16)
}

impl Table {
    /// A page that may have lost any key up to `version`.
    pub fn new(id: PageId, version: u64) -> Self {
        let deletions = Box::new(Deletions::unknown_until(version));
        Table { id, version, records: HashTable::new(), payload_bytes: 0, deletions }
    }

    #[inline]
    pub fn find(&self, hash: u64, key: &[u8]) -> Option<&Record> {
        self.records.find(spread(hash), |record| *record.key == *key)
    }

    pub fn find_mut(&mut self, hash: u64, key: &[u8]) -> Option<&mut Record> {
        self.records.find_mut(spread(hash), |record| *record.key == *key)
    }

    /// Adds a record whose key is not yet here.
    pub fn add(&mut self, record: Record) {
        self.payload_bytes += record.payload_bytes();
        self.records.insert_unique(spread(record.hash), record, |record| spread(record.hash));
    }

    pub fn remove(&mut self, hash: u64, key: &[u8]) -> Option<Record> {
        let entry = self.records.find_entry(spread(hash), |record| *record.key == *key).ok()?;
        let (record, _) = entry.remove();
        self.payload_bytes -= record.payload_bytes();
        Some(record)
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> + '_ {
        self.records.iter().flat_map(|record| record.value.slots())
    }
}

/// One page of a store's contents.
#[derive(Clone, Copy)]
pub struct Page<'a> {
    pub(super) table: &'a Table,
    pub(super) vault: &'a Vault,
}

impl<'a> Page<'a> {
    /// Its name.
    pub fn id(self) -> PageId {
        self.table.id
    }

    /// The version of the last write, removal or split that changed it.
    pub fn version(self) -> u64 {
        self.table.version
    }

    /// The total length of its keys and values.
    pub fn payload_bytes(self) -> u64 {
        self.table.payload_bytes
    }

    /// What it remembers of deleted keys, which a copy of it needs too.
    pub fn deletions(self) -> &'a Deletions {
        &self.table.deletions
    }

    /// Its keys and values, in an order that is the same each time.
    pub fn entries(self) -> impl Iterator<Item = (&'a [u8], Value<'a>)> {
        self.table
            .records
            .iter()
            .map(move |record| (&*record.key, Value { record, vault: self.vault }))
    }
}
