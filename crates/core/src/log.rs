//! The replicated log, as one replica holds it in memory.
//!
//! Protocols use it through their [`Context`](crate::Context). The [`Log`] itself is for the
//! replica, which journals, applies, trims and transfers it.

use std::collections::VecDeque;
use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Position, ViewId};

/// An entry's place in a log, counted from 1.
pub type Index = u64;

/// Orders entries that compete for one index, as Raft's term or Paxos's ballot does.
pub type Rank = u64;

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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

/// A change to the log would skip entries or undo committed ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the entries do not continue this log")]
pub struct Mismatch;

struct Slot {
    view: ViewId,
    entry: Entry,
    /// The weight of all entries before it, so that any range is weighed in one step.
    weight_before: u64,
}

/// The recent part of a log that runs through all of a cluster's views.
#[derive(Default)]
pub struct Log {
    base: Position,
    slots: VecDeque<Slot>,
    committed: Index,
    /// The last entry that was handed to the disk.
    written: Index,
    synced: Index,
}

impl Log {
    /// An empty log that goes on from `base`, up to which all is committed. None of it counts as
    /// synced until the next [`finish_write`](Self::finish_write).
    pub fn after(base: Position) -> Self {
        Log { base, committed: base.index, written: base.index, ..Log::default() }
    }

    /// The position before the first entry that is still held.
    pub fn base(&self) -> Position {
        self.base
    }

    /// The index of the last entry.
    pub fn last_index(&self) -> Index {
        self.base.index + self.slots.len() as u64
    }

    /// The position of the last entry.
    pub fn end(&self) -> Position {
        self.position(self.last_index()).unwrap_or(self.base)
    }

    /// The index up to which entries are committed.
    pub fn committed(&self) -> Index {
        self.committed
    }

    /// The index up to which entries are on this replica's disk.
    pub fn synced(&self) -> Index {
        self.synced
    }

    fn slot(&self, index: Index) -> Option<&Slot> {
        self.slots.get(usize::try_from(index.checked_sub(self.base.index + 1)?).ok()?)
    }

    /// The entry at `index`, if it is held.
    pub fn entry(&self, index: Index) -> Option<&Entry> {
        self.slot(index).map(|slot| &slot.entry)
    }

    /// The position at `index`, if it is held or is the base.
    pub fn position(&self, index: Index) -> Option<Position> {
        let held =
            self.slot(index).map(|slot| Position { view: slot.view, rank: slot.entry.rank, index });
        held.or((index == self.base.index).then_some(self.base))
    }

    /// Whether this log runs through `position`, as far as it can still tell.
    pub fn holds(&self, position: Position) -> bool {
        self.position(position.index) == Some(position)
    }

    fn total_weight(&self) -> u64 {
        self.slots.back().map_or(0, |last| last.weight_before + last.entry.weight() as u64)
    }

    /// The [weight](Entry::weight) of the entries after `index` that are held.
    pub fn weight_after(&self, index: Index) -> u64 {
        let first = self.slot(index.max(self.base.index).saturating_add(1));
        first.map_or(0, |first| self.total_weight() - first.weight_before)
    }

    /// The entries after `index`: as many as fit in `max_weight`, but at least one if there is one.
    /// `None` if `index` is not held.
    pub fn suffix(&self, index: Index, max_weight: usize) -> Option<Suffix> {
        let after = self.position(index)?;
        let mut weight = 0;
        let slots = self.slots.range((index - self.base.index) as usize..).take_while(|slot| {
            let first = weight == 0;
            weight += slot.entry.weight();
            first || weight <= max_weight
        });
        Some(Suffix { after, entries: slots.map(|slot| (slot.view, slot.entry.clone())).collect() })
    }

    /// Adds an entry at the end.
    pub fn append(&mut self, view: ViewId, entry: Entry) -> Index {
        self.slots.push_back(Slot { view, entry, weight_before: self.total_weight() });
        self.last_index()
    }

    /// Drops the entries after `index`, none of which may be committed.
    pub fn truncate_after(&mut self, index: Index) -> Result<(), Mismatch> {
        if index < self.committed {
            return Err(Mismatch);
        }
        self.slots.truncate((index - self.base.index) as usize);
        self.written = self.written.min(index);
        self.synced = self.synced.min(index);
        Ok(())
    }

    /// Takes in a run of entries that starts at a position in this log, or before its base. It cuts
    /// entries only where they conflict, so that merging a run twice, or in parts, loses nothing.
    pub fn merge(&mut self, suffix: Suffix) -> Result<(), Mismatch> {
        if suffix.after.index >= self.base.index && !self.holds(suffix.after) {
            return Err(Mismatch);
        }
        for (index, (view, entry)) in (suffix.after.index + 1..).zip(suffix.entries) {
            if index >= self.base.index && !self.holds(Position { view, rank: entry.rank, index }) {
                self.truncate_after(index - 1)?;
                self.append(view, entry);
            }
        }
        Ok(())
    }

    /// Marks the entries up to `index` as committed.
    pub fn commit(&mut self, index: Index) -> Result<(), Mismatch> {
        if index > self.last_index() {
            return Err(Mismatch);
        }
        self.committed = self.committed.max(index);
        Ok(())
    }

    /// The next entries for the disk, if there are any. Only one write may be under way.
    pub fn start_write(&mut self, max_weight: usize) -> Option<Suffix> {
        let suffix = self.suffix(self.written, max_weight).filter(|run| !run.entries.is_empty())?;
        self.written = suffix.end().index;
        Some(suffix)
    }

    /// Counts all entries as handed to the disk, by some other way than [`start_write`](Self::start_write).
    pub fn start_writing_all(&mut self) {
        self.written = self.last_index();
    }

    /// The write that was under way is synced.
    pub fn finish_write(&mut self) {
        self.synced = self.written;
    }

    /// Forgets the entries up to `index`, as far as they are committed and written.
    pub fn trim(&mut self, index: Index) {
        if let Some(base) = self.position(index.min(self.committed).min(self.written)) {
            self.slots.drain(..(base.index - self.base.index) as usize);
            self.base = base;
        }
    }

    /// The lowest index after which the entries weigh at most `max_weight`.
    pub fn index_within(&self, max_weight: u64) -> Index {
        let total = self.total_weight();
        let excess = self.slots.partition_point(|slot| total - slot.weight_before > max_weight);
        self.base.index + excess as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log_of(ranks: &[Rank]) -> Log {
        let mut log = Log::default();
        for &rank in ranks {
            log.append(ViewId::default(), Entry { rank, batch: Batch::default() });
        }
        log
    }

    fn ranks(log: &Log) -> Vec<Rank> {
        log.slots.iter().map(|slot| slot.entry.rank).collect()
    }

    fn run(ranks: &[Rank], after: Index) -> Suffix {
        log_of(ranks).suffix(after, usize::MAX).unwrap()
    }

    #[test]
    fn merging_cuts_only_on_a_conflict() {
        let mut log = log_of(&[1, 1, 2, 2]);
        log.merge(run(&[1, 1], 0)).unwrap();
        assert_eq!(ranks(&log), [1, 1, 2, 2]);
        log.merge(run(&[1, 1, 3], 1)).unwrap();
        assert_eq!(ranks(&log), [1, 1, 3]);
        assert_eq!(log.merge(run(&[1, 1, 4, 4], 3)), Err(Mismatch));
        assert_eq!(log.merge(run(&[1, 1, 3, 3, 3], 4)), Err(Mismatch));
    }

    #[test]
    fn committed_entries_are_never_cut() {
        let mut log = log_of(&[1, 1]);
        assert_eq!(log.commit(3), Err(Mismatch));
        log.commit(2).unwrap();
        assert_eq!(log.merge(run(&[1, 2], 1)), Err(Mismatch));
        assert_eq!(ranks(&log), [1, 1]);
    }

    #[test]
    fn entries_that_replace_others_during_a_write_are_not_synced_by_it() {
        let mut log = log_of(&[1, 1, 1]);
        log.start_write(usize::MAX).unwrap();
        log.merge(run(&[1, 2, 2], 1)).unwrap();
        log.finish_write();
        assert_eq!(log.synced(), 1);
        assert_eq!(log.start_write(usize::MAX), Some(run(&[1, 2, 2], 1)));
    }

    #[test]
    fn trimming_keeps_what_is_uncommitted_or_unwritten() {
        let mut log = log_of(&[1, 2, 3, 4]);
        log.commit(3).unwrap();
        log.start_write(128).unwrap();
        log.trim(4);
        assert_eq!((log.base().rank, ranks(&log)), (2, vec![3, 4]));
        assert_eq!((log.weight_after(0), log.weight_after(3), log.index_within(64)), (128, 64, 3));
        log.merge(run(&[1, 2, 3, 4, 5], 0)).unwrap();
        assert_eq!(ranks(&log), [3, 4, 5]);
    }
}
