//! Names for views, and for places in the history that runs through them.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};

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
    #[serde(deserialize_with = "reachable")]
    pub index: Index,
}

/// No log gets this far, so counting on from an index that was read cannot overflow.
pub(crate) const MAX_INDEX: Index = 1 << 62;

fn reachable<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Index, D::Error> {
    let index = Some(Index::deserialize(deserializer)?).filter(|&index| index <= MAX_INDEX);
    index.ok_or_else(|| de::Error::custom("no log has so high an index"))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_that_no_log_reaches_is_not_read() {
        for (index, is_read) in [(MAX_INDEX, true), (MAX_INDEX + 1, false), (Index::MAX, false)] {
            let position = Position { index, ..Position::default() };
            let read = postcard::from_bytes(&postcard::to_vec(&position).unwrap());
            assert_eq!(read.ok(), is_read.then_some(position));
        }
    }
}
