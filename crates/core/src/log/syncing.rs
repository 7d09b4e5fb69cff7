//! How much of the log is on its way to the disk, and how much is there.

use super::{Index, Log, Records, Suffix};

/// A point in what a replica has to make durable.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    index: Index,
    records: u64,
}

impl Log {
    /// The entries up to `index`, and all records so far.
    pub(crate) fn mark(&self, index: Index) -> Mark {
        Mark { index, records: self.notebook.made }
    }

    /// A mark on entries that were since cut stands for what is left of the log.
    pub(crate) fn is_synced(&self, mark: Mark) -> bool {
        mark.index.min(self.last_index()) <= self.synced && mark.records <= self.notebook.synced
    }

    /// Whether all entries and records are on this replica's disk.
    pub fn is_all_synced(&self) -> bool {
        self.is_synced(self.mark(self.last_index()))
    }

    /// The index up to which entries are on this replica's disk.
    pub fn synced(&self) -> Index {
        self.synced
    }

    /// The next entries and records for the disk, if there are any. Only one write may be under way.
    pub fn start_write(&mut self, max_weight: usize) -> Option<(Suffix, Records)> {
        if self.written == self.last_index() && !self.notebook.has_unwritten() {
            return None;
        }
        let mut suffix = self.suffix(self.written, max_weight)?;
        // Half a handover on a disk would pass for a whole one.
        if suffix.end().is_handover() {
            suffix = self.suffix(self.written, usize::MAX)?;
        }
        self.written = suffix.end().index;
        Some((suffix, self.notebook.start_write()))
    }

    /// Counts everything as handed to the disk, by some other way than [`start_write`](Self::start_write).
    pub fn start_writing_all(&mut self) {
        self.written = self.last_index();
        self.notebook.start_write();
    }

    /// The write that was under way is synced.
    pub fn finish_write(&mut self) {
        self.synced = self.written;
        self.notebook.finish_write();
    }

    /// Counts everything as synced, because it was read from the disk or there is none.
    pub fn mark_all_synced(&mut self) {
        self.start_writing_all();
        self.finish_write();
    }
}
