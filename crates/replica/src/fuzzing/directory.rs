//! A data directory in memory, with the real recovery and journal over it.

use std::collections::BTreeMap;
use std::sync::Arc;

use recipe_core::cipher::Secret;
use recipe_core::fuzzing::{listing, store};
use recipe_core::{Entropy, Position};

use crate::journal::{Journal, Recovery, Vault};
use crate::state::{Basis, State};
use crate::{
    ClusterId, Counters, DiskReply, DiskRequest, Failure, FileKind, FileName, KeyValue, Limits,
    wire,
};

pub(super) type Files = BTreeMap<FileName, Vec<u8>>;

/// Where a state stands, its store and its table of clients.
pub(super) type Summary = (Position, Vec<(Vec<u8>, u64, Vec<u8>)>, Vec<u8>);

/// With this, files are read 1 KiB at a time, and states are cut into many parts.
pub(super) const SMALL_MESSAGE_BYTES: usize = 100;

pub(super) fn vault() -> Vault {
    Vault { cluster: ClusterId([1; 16]), secret: Secret::from([2; 32]), former: Vec::new() }
}

fn serve(files: &mut Files, request: DiskRequest) -> Option<DiskReply> {
    Some(match request {
        DiskRequest::List => DiskReply::Listed(files.keys().copied().collect()),
        DiskRequest::Read { file, offset, len } => {
            let rest = &files[&file][offset as usize..];
            DiskReply::Read(rest[..len.min(rest.len())].to_vec())
        }
        DiskRequest::Write { file, bytes, .. } => {
            files.entry(file).or_default().extend(bytes);
            DiskReply::Written(file)
        }
        DiskRequest::Publish { number } => {
            let bytes = files.remove(&FileName { number, kind: FileKind::Draft })?;
            files.insert(FileName { number, kind: FileKind::Checkpoint }, bytes);
            DiskReply::Published
        }
        DiskRequest::Remove { files: stale } => {
            files.retain(|file, _| !stale.contains(file));
            return None;
        }
    })
}

pub(super) struct Directory {
    pub files: Files,
    pub state: State,
    pub journal: Journal,
}

impl Directory {
    pub fn recover(mut files: Files, message_bytes: usize) -> Result<Self, Failure> {
        let limits = Limits { message_bytes, kept_reply_bytes: 200, ..Limits::default() };
        let state = State::new(store(), Arc::new(KeyValue), limits.kept_reply_bytes);
        let (mut recovery, request) = Recovery::new(state, vault(), limits);
        let mut next = Some(request);
        while let Some(reply) = next.and_then(|request| serve(&mut files, request)) {
            next = recovery.handle(reply)?;
        }
        let (journal, state) = Journal::resume(recovery, Entropy::dangerous_from_seed(0));
        Ok(Directory { files, state, journal })
    }

    /// Writes whatever is due.
    pub fn sync(&mut self) {
        let counters = &mut Counters::default();
        loop {
            self.journal.step(&mut self.state, counters).unwrap();
            let Some(request) = self.journal.poll_request() else { return };
            if let Some(reply) = serve(&mut self.files, request) {
                self.journal.handle(&reply, &mut self.state.log, counters);
            }
        }
    }

    /// Replaces all files by a whole checkpoint.
    pub fn checkpoint(&mut self) {
        self.journal.note_jump(Basis::Nothing);
        self.sync();
    }

    pub fn apply(&mut self) {
        self.state.apply(|_, _| Ok(())).unwrap();
    }

    pub fn summary(&self) -> Summary {
        (self.state.applied, listing(&self.state.store), wire::encode(&self.state.clients))
    }
}
