//! The replicated log, as one replica holds it in memory.
//!
//! Protocols use it through their [`Context`](crate::Context). The [`Log`] itself is for the
//! replica, which journals, applies, trims and transfers it.

mod entry;
mod records;
mod syncing;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use bytes::Bytes;

pub use self::entry::{Batch, Entry, Slot, Suffix};
pub use self::records::{Notebook, Records};
pub(crate) use self::syncing::Mark;
use crate::view::MAX_INDEX;
pub use crate::view::{Index, MAX_RANK, Rank};
use crate::{Position, ViewId};

/// A change to the log would skip entries or undo committed ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the entries do not continue this log")]
pub struct Mismatch;

struct Held {
    view: ViewId,
    entry: Entry,
    /// The weight of all entries before it, so that any range is weighed in one step.
    weight_before: u64,
}

/// The recent part of a log that runs through all of a cluster's views.
#[derive(Default)]
pub struct Log {
    base: Position,
    held: VecDeque<Held>,
    committed: Index,
    /// The last entry that was handed to the disk.
    written: Index,
    synced: Index,
    notebook: Notebook,
}

impl Log {
    /// Drops all entries, and goes on from `base`, up to which all is committed. None of it counts
    /// as synced until the next [`finish_write`](Self::finish_write).
    pub fn jump_to(&mut self, base: Position) {
        let mut notebook = std::mem::take(&mut self.notebook);
        notebook.forget_behind(base);
        *self =
            Log { base, committed: base.index, written: base.index, notebook, ..Log::default() };
    }

    /// This replica's records for slots beyond the log.
    pub fn notebook(&self) -> &Notebook {
        &self.notebook
    }

    /// Adds a record, unless the log has passed its slot.
    pub fn record(&mut self, view: ViewId, slot: Slot, record: Bytes) {
        self.notebook.add(view, slot, record);
        self.notebook.forget_behind(self.end());
    }

    /// Adds records that were read from the disk.
    pub fn restore(&mut self, Records { view, records }: Records) {
        records.into_iter().for_each(|(slot, record)| self.record(view, slot, record));
    }

    pub(crate) fn decide(&mut self, view: ViewId, slot: Slot, batch: Batch) {
        self.committed = self.append(view, Entry { rank: slot, batch });
    }

    /// Adds a handover's entries. An empty one follows, so that the log always ends in a handover.
    pub(crate) fn hand_over(&mut self, attempt: u64, batches: impl Iterator<Item = Batch>) {
        let (view, rank) = (self.end().view, (MAX_RANK + 1).saturating_add(attempt));
        for batch in batches.chain([Batch::default()]) {
            self.append(view, Entry { rank, batch });
        }
    }

    /// The position before the first entry that is still held.
    pub fn base(&self) -> Position {
        self.base
    }

    /// The index of the last entry.
    pub fn last_index(&self) -> Index {
        self.base.index + self.held.len() as u64
    }

    /// The position of the last entry.
    pub fn end(&self) -> Position {
        self.position(self.last_index()).unwrap_or(self.base)
    }

    /// The index up to which entries are committed.
    pub fn committed(&self) -> Index {
        self.committed
    }

    fn get(&self, index: Index) -> Option<&Held> {
        self.held.get(usize::try_from(index.checked_sub(self.base.index + 1)?).ok()?)
    }

    /// The entry at `index`, if it is held.
    pub fn entry(&self, index: Index) -> Option<&Entry> {
        self.get(index).map(|held| &held.entry)
    }

    /// The position at `index`, if it is held or is the base.
    pub fn position(&self, index: Index) -> Option<Position> {
        let held =
            self.get(index).map(|held| Position { view: held.view, rank: held.entry.rank, index });
        held.or((index == self.base.index).then_some(self.base))
    }

    /// Whether this log has the same entries up to `position`, as far as it can still tell. A handover
    /// repeats every slot that any member has decided, so there the two are the same entry.
    pub fn agrees_up_to(&self, position: Position) -> bool {
        self.position(position.index).is_some_and(|own| {
            own == position
                || own.view == position.view && own.is_handover() != position.is_handover()
        })
    }

    /// Whether this log runs through `position`, so that it could be cut to end there. A handover
    /// that no view follows yet cannot be cut: half of one would pass for a whole one.
    pub fn holds(&self, position: Position) -> bool {
        let is_inside_handover = self.end().is_handover()
            && position.index > self.committed
            && self.position(position.index) != Some(position)
            && !position.is_handover();
        self.agrees_up_to(position) && !is_inside_handover
    }

    /// The first index from `index` on that is not part of a handover, if one is held.
    pub fn past_handover(&self, index: Index) -> Option<Index> {
        let mut positions = (index..).map_while(|index| self.position(index));
        positions.find(|position| !position.is_handover()).map(|position| position.index)
    }

    fn total_weight(&self) -> u64 {
        self.held.back().map_or(0, |last| last.weight_before + last.entry.weight() as u64)
    }

    /// The [weight](Entry::weight) of the entries after `index` that are held.
    pub fn weight_after(&self, index: Index) -> u64 {
        let first = self.get(index.max(self.base.index).saturating_add(1));
        first.map_or(0, |first| self.total_weight() - first.weight_before)
    }

    /// The entries after `index`: as many as fit in `max_weight`, but at least one if there is one.
    /// `None` if `index` is not held.
    pub fn suffix(&self, index: Index, max_weight: usize) -> Option<Suffix> {
        let after = self.position(index)?;
        let mut weight = 0;
        let held = self.held.range((index - self.base.index) as usize..).take_while(|held| {
            let first = weight == 0;
            weight += held.entry.weight();
            first || weight <= max_weight
        });
        Some(Suffix { after, entries: held.map(|held| (held.view, held.entry.clone())).collect() })
    }

    /// Adds an entry at the end.
    pub fn append(&mut self, view: ViewId, entry: Entry) -> Index {
        self.held.push_back(Held { view, entry, weight_before: self.total_weight() });
        self.notebook.forget_behind(self.end());
        self.last_index()
    }

    /// Drops the entries after `index`, none of which may be committed.
    pub fn truncate_after(&mut self, index: Index) -> Result<(), Mismatch> {
        if index < self.committed {
            return Err(Mismatch);
        }
        self.held.truncate((index - self.base.index) as usize);
        self.written = self.written.min(index);
        self.synced = self.synced.min(index);
        Ok(())
    }

    /// Takes in a run of entries that starts at a position in this log, or before its base. It cuts
    /// entries only where they conflict, so that merging a run twice, or in parts, loses nothing.
    pub fn merge(&mut self, suffix: Suffix) -> Result<(), Mismatch> {
        let leaves_gap = suffix.after.index >= self.base.index && !self.holds(suffix.after);
        if leaves_gap || suffix.end().index > MAX_INDEX {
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

    /// Forgets the entries up to `index`, as far as they are committed and written.
    pub fn trim(&mut self, index: Index) {
        if let Some(base) = self.position(index.min(self.committed).min(self.written)) {
            self.held.drain(..(base.index - self.base.index) as usize);
            self.base = base;
        }
    }

    /// The lowest index after which the entries weigh at most `max_weight`.
    pub fn index_within(&self, max_weight: u64) -> Index {
        let total = self.total_weight();
        let excess = self.held.partition_point(|held| total - held.weight_before > max_weight);
        self.base.index + excess as u64
    }
}
