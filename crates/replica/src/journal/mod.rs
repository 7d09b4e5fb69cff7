//! Keeps the state on disk: a journal of entries, and checkpoints that keep it short.

mod draft;
mod file;
mod ledger;
mod recovery;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use recipe_core::log::{Log, Suffix};
use recipe_core::planted::Fault;
use recipe_core::store::{Page, StoreError};
use recipe_core::{Entropy, Index};
use serde::{Deserialize, Serialize};

use self::draft::Draft;
pub(crate) use self::file::{FileReader, FileWriter, Vault};
use self::ledger::Ledger;
pub(crate) use self::recovery::Recovery;
pub(crate) use crate::disk::{DiskReply, DiskRequest, FileKind, FileName};
use crate::state::{Basis, Export, State};
use crate::{Counters, Limits, wire};

/// One write to the journal. Its first position chains it to what came before. Any records of the
/// protocol follow it.
#[derive(Serialize, Deserialize)]
struct Record {
    suffix: Suffix,
    committed: Index,
}

pub(crate) struct Journal {
    vault: Vault,
    limits: Limits,
    entropy: Entropy,
    ledger: Ledger,
    next_number: u64,
    segment: Option<FileWriter>,
    is_syncing: bool,
    draft: Option<Draft>,
    /// Set when the state has jumped, to whether the next checkpoint must be whole.
    jumped: Option<bool>,
    /// The storage key was rotated under these files. Their writer still vouches for them, so the
    /// journal carries on while a whole checkpoint replaces them.
    is_outdated: bool,
    requests: VecDeque<DiskRequest>,
}

impl Journal {
    /// Carries on from a finished recovery, always in a segment of its own.
    pub fn resume(recovery: Recovery, entropy: Entropy) -> (Journal, State) {
        let Recovery { mut state, ledger, vault, limits, .. } = recovery;
        state.log.mark_all_synced();
        if let Some(damage) = &ledger.damage {
            tracing::warn!("{damage}; what is lost will be fetched from the other seats");
        }
        let next_number =
            ledger.files.iter().map(|file| file.number).max().unwrap_or(0).saturating_add(1);
        let (segment, is_syncing, draft, jumped, requests) = Default::default();
        let mut journal = Journal {
            vault,
            limits,
            entropy,
            ledger,
            next_number,
            segment,
            is_syncing,
            draft,
            jumped,
            is_outdated: false,
            requests,
        };
        // The disk has no room for the next checkpoint beside what a crash left of the last.
        journal.remove_obsolete_files();
        (journal, state)
    }

    fn remove_obsolete_files(&mut self) {
        let files = self.ledger.take_obsolete();
        if !files.is_empty() {
            self.requests.push_back(DiskRequest::Remove { files });
        }
    }

    pub fn damage(&self) -> Option<&String> {
        self.ledger.damage.as_ref()
    }

    /// Seals all that follows under a new key, and then what is there already.
    pub fn rotate(&mut self, vault: Vault) {
        (self.vault, self.segment, self.is_outdated) = (vault, None, !self.ledger.files.is_empty());
        self.draft.iter_mut().for_each(|draft| draft.has_former_key = true);
    }

    /// Whether any file that counts is sealed under an earlier key.
    pub fn has_former_key(&self) -> bool {
        self.is_outdated || self.ledger.has_former_key
    }

    /// The state took on pages from a peer.
    pub fn note_jump(&mut self, basis: Basis) {
        self.jumped = Some(
            self.jumped == Some(true) || basis == Basis::Nothing || self.ledger.needs_replacing(),
        );
    }

    /// The files no longer lead to the state, so no sync counts until all of it is written again.
    fn note_loss(&mut self, what: &str) {
        tracing::warn!("{what}; writing this seat's state again");
        self.ledger.damage.get_or_insert_with(|| what.into());
        self.draft.iter_mut().for_each(|draft| draft.is_void = true);
        self.note_jump(Basis::Nothing);
    }

    /// Waits for the draft's last request, whose reply would otherwise pass for the next draft's.
    fn discard_void_draft(&mut self) {
        if let Some(draft) = self.draft.take_if(|draft| draft.is_void && !draft.is_waiting) {
            let file = draft.writer.file;
            self.ledger.files.retain(|&other| other != file);
            let files = vec![file, FileName { kind: FileKind::Checkpoint, ..file }];
            self.requests.push_back(DiskRequest::Remove { files });
        }
    }

    /// Whether entries have to wait for a checkpoint before they can be synced.
    pub fn is_blocked(&self) -> bool {
        self.jumped.is_some() || self.draft.as_ref().is_some_and(|draft| draft.is_barrier)
    }

    pub fn poll_request(&mut self) -> Option<DiskRequest> {
        self.requests.pop_front()
    }

    fn create(&mut self, kind: FileKind) -> FileWriter {
        let file = FileName { number: self.next_number, kind };
        self.next_number = self.next_number.saturating_add(1);
        self.ledger.files.push(file);
        FileWriter::new(file, &self.vault, &mut self.entropy)
    }

    /// Starts whatever writes are due.
    pub fn step(&mut self, state: &mut State, counters: &mut Counters) -> Result<(), StoreError> {
        // Only a host that answers requests which it has not taken gets here with this many.
        if self.requests.len() > 8 {
            return Ok(());
        }
        // Such files are left as they are until there is something new to keep.
        if self.ledger.needs_replacing() && !self.is_blocked() && !state.log.is_all_synced() {
            self.note_jump(Basis::Nothing);
        }
        let is_long = self.ledger.journal_bytes
            > self.limits.journal_bytes.max(state.store.payload_bytes() / 2);
        let is_due = (is_long || self.is_outdated) && !self.ledger.needs_replacing();
        self.discard_void_draft();
        if self.draft.is_none() && (self.jumped.is_some() || is_due) {
            self.begin_checkpoint(state);
        }
        // Writes that outran the checkpoint for good would fill the disk.
        let excess_bytes = self.ledger.journal_bytes.saturating_sub(self.limits.journal_bytes);
        let is_ahead = self.draft.as_ref().is_some_and(|draft| draft.is_behind(excess_bytes));
        let must_wait = self.is_syncing || self.is_blocked() || is_ahead;
        if !must_wait && self.write_entries(&mut state.log) {
            counters.syncs += 1;
        }
        self.write_draft()
    }

    fn write_entries(&mut self, log: &mut Log) -> bool {
        let Some((suffix, records)) = log.start_write(self.limits.window_bytes) else {
            return false;
        };
        if Fault::AckBeforeSync.is_planted() {
            log.finish_write();
        }
        let mut segment = self.segment.take().unwrap_or_else(|| self.create(FileKind::Journal));
        let entries: usize = suffix.entries.iter().map(|(_, entry)| entry.weight()).sum();
        segment.reserve(entries + records.weight() as usize + 64);
        let record = Record { committed: log.committed().min(suffix.end().index), suffix };
        segment.record(|out| {
            wire::encode_into(&record, out);
            if !records.records.is_empty() {
                wire::encode_into(&records, out);
            }
        });
        self.ledger.journal_bytes += segment.unwritten_bytes() as u64;
        self.requests.push_back(segment.write());
        (self.segment, self.is_syncing) = (Some(segment), true);
        true
    }

    /// Only changed pages are written, for as long as all such checkpoints stay under half the data.
    fn choose_basis(&self, state: &State) -> Basis {
        let may_be_partial = self.jumped != Some(true) && !self.is_outdated;
        let Some(since) = self.ledger.checkpointed.filter(|_| may_be_partial) else {
            return Basis::Nothing;
        };
        let changed = state.store.pages().filter(|page| page.version() > since.index);
        let changed_bytes: u64 = changed.map(Page::payload_bytes).sum();
        if self.ledger.partial_bytes + changed_bytes < state.store.payload_bytes() / 2 {
            Basis::Store(since)
        } else {
            Basis::Nothing
        }
    }

    fn begin_checkpoint(&mut self, state: &mut State) {
        let (basis, end) = (self.choose_basis(state), state.log.last_index());
        let is_barrier = self.jumped.take().is_some();
        if is_barrier {
            state.log.start_writing_all();
        }
        (self.segment, self.ledger.journal_bytes) = (None, 0);
        let records = state.log.notebook().after(0);
        let export =
            Export::new(state, basis, end, self.limits.message_bytes).with_records(records);
        self.draft = Some(Draft {
            writer: self.create(FileKind::Draft),
            export: Some(export),
            applied: state.applied,
            is_whole: basis == Basis::Nothing,
            is_barrier,
            is_waiting: false,
            has_former_key: false,
            is_void: false,
        });
    }

    fn write_draft(&mut self) -> Result<(), StoreError> {
        let Some(draft) = self.draft.as_mut().filter(|draft| !draft.is_waiting) else {
            return Ok(());
        };
        let request = draft.next_request(self.ledger.journal_bytes, self.limits.message_bytes)?;
        draft.is_waiting = true;
        self.requests.push_back(request);
        Ok(())
    }

    /// Returns whether more of the log may now be synced.
    pub fn handle(&mut self, reply: &DiskReply, log: &mut Log, counters: &mut Counters) -> bool {
        let is_synced = match (reply, &mut self.draft) {
            (DiskReply::Written(FileName { kind: FileKind::Journal, .. }), _) => {
                std::mem::take(&mut self.is_syncing)
            }
            (DiskReply::Lost(what), _) => {
                self.note_loss(what);
                false
            }
            (DiskReply::Written(_), Some(draft))
            | (DiskReply::Published, Some(draft @ Draft { is_void: true, .. })) => {
                draft.is_waiting = false;
                false
            }
            (DiskReply::Published, Some(Draft { export: None, is_barrier, .. })) => {
                let is_barrier = *is_barrier;
                counters.checkpoints += 1;
                self.finish_checkpoint();
                is_barrier
            }
            _ => false,
        };
        let counts = is_synced && !self.is_blocked();
        if counts {
            log.finish_write();
        }
        counts
    }

    fn finish_checkpoint(&mut self) {
        let Some(Draft { writer, applied, is_whole, has_former_key, .. }) = self.draft.take()
        else {
            return;
        };
        let number = writer.file.number;
        self.ledger.files.push(FileName { number, kind: FileKind::Checkpoint });
        self.ledger.files.retain(|&file| file != writer.file);
        self.ledger.note_checkpoint(number, applied, writer.file_bytes(), is_whole);
        if is_whole {
            self.is_outdated = has_former_key;
        }
        self.remove_obsolete_files();
    }
}
