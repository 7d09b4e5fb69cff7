//! Names for views, and for places in the history that runs through them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An entry's place in a log, counted from 1.
pub type Index = u64;

/// Orders entries that compete for one index, as Raft's term or Paxos's ballot does.
pub type Rank = u64;

/// The highest rank or slot that a protocol may use. Those above it mark a handover's entries.
pub const MAX_RANK: Rank = (0xff << 56) - 1;

/// Names a view: one stretch of a cluster's life with fixed members. Later views compare greater.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct ViewId {
    /// Rises with each cold start.
    pub generation: u64,
    /// Rises by one with each view.
    pub epoch: u64,
}

/// A place in the log. Two logs that hold the same position are the same up to it, and of two logs
/// the one that ends at the greater position is the more recent.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Position {
    /// The view in which the entry was appended.
    pub view: ViewId,
    /// The rank that the protocol gave it.
    pub rank: Rank,
    /// Its place, counted from the cluster's first entry.
    pub index: Index,
}

impl Position {
    /// Whether the entry was made by a [handover](crate::Protocol::handover).
    pub fn is_handover(self) -> bool {
        self.rank > MAX_RANK
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ViewId { generation, epoch } = self.view;
        write!(f, "entry {} of epoch {epoch}, generation {generation}", self.index)
    }
}
