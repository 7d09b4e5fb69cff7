//! What the journal needs to know of the files, to carry on from them.

use recipe_core::Position;

use super::{FileKind, FileName};

#[derive(Default)]
pub(super) struct Ledger {
    pub files: Vec<FileName>,
    /// Where the latest checkpoint stands.
    pub checkpointed: Option<Position>,
    /// The numbers of the latest checkpoint, and of the latest whole one.
    latest: u64,
    latest_whole: u64,
    /// The size of the checkpoints since the last whole one.
    pub partial_bytes: u64,
    /// The size of the journal since the latest checkpoint.
    pub journal_bytes: u64,
    /// What is wrong with the files, if they lack something that was synced.
    pub damage: Option<String>,
    /// Whether any file that counts is sealed under a secret that was rotated out.
    pub has_former_key: bool,
}

impl Ledger {
    pub fn note_checkpoint(&mut self, number: u64, applied: Position, bytes: u64, is_whole: bool) {
        (self.latest, self.checkpointed) = (number, Some(applied));
        self.partial_bytes += bytes;
        if is_whole {
            // Earlier files no longer matter, whatever shape they are in.
            self.latest_whole = number;
            (self.partial_bytes, self.damage, self.has_former_key) = (0, None, false);
        }
    }

    /// Whether the journal must not carry on from these files.
    pub fn needs_replacing(&self) -> bool {
        self.damage.is_some() || self.has_former_key
    }

    /// Whether a recovery has no use for this file.
    pub fn is_obsolete(&self, file: FileName) -> bool {
        match file.kind {
            FileKind::Draft => true,
            FileKind::Journal => file.number <= self.latest,
            FileKind::Checkpoint => file.number < self.latest_whole,
        }
    }

    /// Forgets the obsolete files and returns them. No draft may be under way.
    pub fn take_obsolete(&mut self) -> Vec<FileName> {
        let (obsolete, kept) = self.files.iter().partition(|&&file| self.is_obsolete(file));
        self.files = kept;
        obsolete
    }
}
