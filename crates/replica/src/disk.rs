//! What a replica asks of its host's disk.

use std::fmt;
use std::str::FromStr;

/// What a file in the data directory holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FileKind {
    /// One segment of the journal.
    Journal,
    /// The state, or what changed in it since the checkpoint before.
    Checkpoint,
    /// A checkpoint that is not complete.
    Draft,
}

impl FileKind {
    fn name(self) -> &'static str {
        match self {
            FileKind::Journal => "journal",
            FileKind::Checkpoint => "checkpoint",
            FileKind::Draft => "draft",
        }
    }
}

/// The name of a file in the data directory, such as `journal-0000000007`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileName {
    /// Files of all kinds are numbered in the order in which they were begun.
    pub number: u64,
    /// What it holds.
    pub kind: FileKind,
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:010}", self.kind.name(), self.number)
    }
}

impl FromStr for FileName {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        let number = name.split_once('-').and_then(|(_, number)| number.parse().ok()).ok_or(())?;
        let kinds = [FileKind::Journal, FileKind::Checkpoint, FileKind::Draft];
        kinds
            .map(|kind| FileName { number, kind })
            .into_iter()
            .find(|file| file.to_string() == name)
            .ok_or(())
    }
}

/// A request to the host's disk.
///
/// Writes to the journal run in order, and so do all the other requests, but the two groups should
/// not wait for each other.
#[derive(Debug, PartialEq, Eq)]
pub enum DiskRequest {
    /// Sync every file, since a killed process leaves unsynced bytes behind, and then name them.
    List,
    /// Read from a file.
    Read {
        /// The file.
        file: FileName,
        /// Where to start.
        offset: u64,
        /// How much to read. Less is returned only at the end of the file.
        len: usize,
    },
    /// Write where the last write to this file ended. A write to the journal is synced before it is
    /// answered. Ahead of it, a journal segment may hold zeros or what is left of an obsolete one.
    Write {
        /// The file, which is created if `offset` is 0.
        file: FileName,
        /// Where to write.
        offset: u64,
        /// What to write.
        bytes: Vec<u8>,
    },
    /// Sync a draft, and durably rename it to the checkpoint of the same number.
    Publish {
        /// The draft's number.
        number: u64,
    },
    /// Remove files. This is not answered, and no other request needs to wait for it.
    Remove {
        /// The files.
        files: Vec<FileName>,
    },
}

/// The answer to a [`DiskRequest`].
#[derive(Debug, PartialEq, Eq)]
pub enum DiskReply {
    /// The files that exist.
    Listed(Vec<FileName>),
    /// What was read.
    Read(Vec<u8>),
    /// The write to this file is done.
    Written(FileName),
    /// The draft is now a checkpoint.
    Published,
    /// Files were deleted or replaced under the replica, as this describes. It answers no request.
    /// Those that are under way are still answered, though what they wrote may be gone too.
    Lost(String),
    /// A request failed, for this reason.
    Failed(String),
}
