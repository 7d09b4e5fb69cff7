//! What a log holds.

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Position, Rank, ViewId};

/// Numbers what a protocol with records of its own decides, from 1. A decided slot is an entry of
/// the log, with the slot as its rank.
pub type Slot = u64;

/// Clients' requests, opaque to a protocol and cheap to clone. The default batch does nothing.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Batch(Bytes);

impl Batch {
    /// Wraps encoded requests.
    pub fn new(bytes: Bytes) -> Self {
        Batch(bytes)
    }

    /// The encoded requests.
    pub fn bytes(&self) -> &Bytes {
        &self.0
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Batch({} bytes)", self.0.len())
    }
}

/// One entry of the log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// The rank under which it was first appended.
    pub rank: Rank,
    /// What it does when it is applied.
    pub batch: Batch,
}

impl Entry {
    /// Roughly the memory that it takes, which is what limits count.
    pub fn weight(&self) -> usize {
        self.batch.0.len() + 64
    }
}

/// A run of consecutive entries, each with the view that it was appended in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suffix {
    /// The position just before the first entry.
    pub after: Position,
    /// The entries.
    pub entries: Vec<(ViewId, Entry)>,
}

impl Suffix {
    /// The position of its last entry.
    pub fn end(&self) -> Position {
        let index = self.after.index + self.entries.len() as u64;
        let last = self.entries.last();
        last.map_or(self.after, |(view, entry)| Position { view: *view, rank: entry.rank, index })
    }
}
