//! A checkpoint that is being written, and its pace.

use recipe_core::Position;
use recipe_core::store::StoreError;

use super::{DiskRequest, FileWriter};
use crate::state::Export;

/// Requests wait during a step, and small values cost by their number. A part is at most a page.
const PARTS_PER_STEP: usize = 2;
/// The disk holds the journal that grows beside a draft too, so the draft keeps this many times ahead.
const LEAD_OVER_JOURNAL: u64 = 2;

pub(super) struct Draft {
    pub writer: FileWriter,
    /// `None` once all of it has been handed to the disk.
    pub export: Option<Export>,
    pub applied: Position,
    pub is_whole: bool,
    /// The files so far do not lead to this state, so the journal waits until it is published.
    pub is_barrier: bool,
    pub is_waiting: bool,
    /// The storage key was rotated after it was begun.
    pub has_former_key: bool,
    /// Files were lost after it was begun, perhaps its own, so it must not replace any others.
    pub is_void: bool,
}

impl Draft {
    /// Whether it has not kept its lead over a journal that has grown by `journal_bytes`.
    pub fn is_behind(&self, journal_bytes: u64) -> bool {
        self.export.is_some() && self.writer.file_bytes() < journal_bytes * LEAD_OVER_JOURNAL
    }

    /// One step. The journal has grown by `journal_bytes` since the draft was begun.
    pub fn next_request(
        &mut self,
        journal_bytes: u64,
        message_bytes: usize,
    ) -> Result<DiskRequest, StoreError> {
        if self.export.is_none() {
            return Ok(DiskRequest::Publish { number: self.writer.file.number });
        }
        self.writer.reserve(3 * message_bytes);
        let mut parts = 0;
        while self.writer.unwritten_bytes() < 2 * message_bytes
            && (parts < PARTS_PER_STEP || self.is_barrier || self.is_behind(journal_bytes))
            && let Some(export) = &mut self.export
        {
            if !self.writer.record(|out| export.write_next(out))? {
                self.export = None;
            }
            parts += 1;
        }
        Ok(self.writer.write())
    }
}
