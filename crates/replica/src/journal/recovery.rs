//! Reads a data directory back into a state.
//!
//! A host can hide, damage and mix files, but whatever verifies and fits together is a state that
//! some replica really had. It may be an old one, which is why it gives no vote.

use std::collections::VecDeque;

use super::file::{FileReader, HEADER_BYTES, Vault};
use super::ledger::Ledger;
use super::{DiskReply, DiskRequest, FileKind, FileName, Record};
use crate::state::{Basis, Import, ImportError, State};
use crate::{Failure, Limits, wire};

pub(crate) struct Recovery {
    pub state: State,
    pub(super) ledger: Ledger,
    pub(super) vault: Vault,
    pub(super) limits: Limits,
    /// Checkpoints in order, and then journal segments. `None` until the files are listed.
    unread: Option<VecDeque<FileName>>,
    reader: Option<FileReader>,
    /// The checkpoint that is being read, until it is complete or has failed.
    import: Option<Import>,
}

impl Recovery {
    pub fn new(state: State, vault: Vault, limits: Limits) -> (Self, DiskRequest) {
        let (ledger, unread, reader, import) = Default::default();
        let recovery = Recovery { state, ledger, vault, limits, unread, reader, import };
        (recovery, DiskRequest::List)
    }

    pub fn is_done(&self) -> bool {
        self.unread.is_some() && self.reader.is_none()
    }

    /// Of an obsolete file only the header is read. The file is about to be removed, which must not
    /// happen to one that another cluster or a later release wrote.
    fn read_bytes(&self, file: FileName) -> usize {
        match self.ledger.is_obsolete(file) {
            true => HEADER_BYTES,
            false => (4 * self.limits.message_bytes).max(1024),
        }
    }

    /// Takes the reply to the last request, and returns the next request.
    pub fn handle(&mut self, reply: DiskReply) -> Result<Option<DiskRequest>, Failure> {
        match reply {
            DiskReply::Listed(mut files) if self.unread.is_none() => {
                files.sort_by_key(|file| (file.kind == FileKind::Journal, file.number));
                self.unread = Some(files.iter().copied().collect());
                self.ledger.files = files;
            }
            DiskReply::Read(bytes) => {
                let Some(mut reader) = self.reader.take() else { return Ok(None) };
                if self.ledger.is_obsolete(reader.file) {
                    reader.feed(&bytes, true);
                    reader.read_header(&self.vault)?;
                } else {
                    let ended = bytes.len() < self.read_bytes(reader.file);
                    reader.feed(&bytes, ended);
                    self.read_records(&mut reader)?;
                    if ended { self.finish_file(&reader) } else { self.reader = Some(reader) }
                }
            }
            DiskReply::Lost(what) => return Err(Failure::Disk(what)),
            _ => return Ok(None),
        }
        if self.reader.is_none() {
            self.open_next_file();
        }
        Ok(self.reader.as_ref().map(|reader| DiskRequest::Read {
            file: reader.file,
            offset: reader.bytes_read(),
            len: self.read_bytes(reader.file),
        }))
    }

    fn open_next_file(&mut self) {
        let file = self.unread.as_mut().and_then(VecDeque::pop_front);
        self.reader = file.map(FileReader::new);
        self.import =
            file.filter(|file| file.kind == FileKind::Checkpoint).map(|_| Import::default());
    }

    fn read_records(&mut self, reader: &mut FileReader) -> Result<(), Failure> {
        while let Some((offset, record)) = reader.next_record(&self.vault)? {
            let outcome = match reader.file.kind {
                FileKind::Journal => self.replay(&record),
                _ => self.load(&record, reader),
            };
            match outcome {
                Ok(()) => {}
                Err(ImportError::Store(error)) => return Err(error.into()),
                Err(ImportError::Misfit) => {
                    self.import = None;
                    self.note_damage(format!(
                        "something is missing before byte {offset} of {}",
                        reader.file
                    ));
                }
            }
        }
        Ok(())
    }

    fn replay(&mut self, record: &[u8]) -> Result<(), ImportError> {
        let (Record { suffix, committed }, rest) =
            postcard::take_from_bytes(record).map_err(|_| ImportError::Misfit)?;
        self.state.log.merge(suffix)?;
        if !rest.is_empty() {
            self.state.log.restore(wire::decode(rest).ok_or(ImportError::Misfit)?);
        }
        self.state.log.commit(committed)?;
        self.state.apply(|_, _| Ok(()))?;
        self.state.log.start_writing_all();
        self.state.log.trim(
            self.state.applied.index.min(self.state.log.index_within(self.limits.log_bytes as u64)),
        );
        Ok(())
    }

    fn load(&mut self, part: &[u8], reader: &FileReader) -> Result<(), ImportError> {
        let Some(import) = &mut self.import else { return Ok(()) };
        let Some(image) = import.take(part, &mut self.state.store)? else { return Ok(()) };
        let is_whole = image.basis() == Basis::Nothing;
        self.state.adopt(image)?;
        let (number, bytes) = (reader.file.number, reader.bytes_read());
        self.ledger.note_checkpoint(number, self.state.applied, bytes, is_whole);
        self.import = None;
        Ok(())
    }

    fn finish_file(&mut self, reader: &FileReader) {
        if reader.file.kind == FileKind::Journal {
            self.ledger.journal_bytes += reader.stopped_at();
        }
        self.ledger.has_former_key |= reader.has_former_key;
        let (file, offset) = (reader.file, reader.stopped_at());
        if reader.has_unknown_key {
            self.note_damage(format!("{file} is sealed under a key that is no longer in use"));
        } else if let Some(page) = self.import.as_ref().and_then(Import::next_page) {
            self.note_damage(format!("{file} is damaged at byte {offset}, in page {page}"));
        } else if self.import.is_some() || reader.is_damaged() {
            self.note_damage(format!("{file} is damaged at byte {offset}"));
        }
    }

    fn note_damage(&mut self, description: String) {
        self.ledger.damage.get_or_insert(description);
    }
}
