//! The directory that holds everything a replica writes.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use recipe_replica::FileName;

use crate::{DirectoryLock, sync_directory};

/// A replica's data directory, locked against other processes.
#[derive(Debug)]
pub struct DataDirectory {
    path: PathBuf,
    _lock: DirectoryLock,
}

impl DataDirectory {
    /// Locks the directory, after creating it if it is missing. Returns `None` if another process
    /// has it.
    pub fn try_lock(path: &Path) -> io::Result<Option<Self>> {
        match DirBuilder::new().mode(0o700).create(path) {
            Ok(()) => sync_directory(&path.join(".."))?,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
        Ok(DirectoryLock::try_acquire(path)?
            .map(|lock| DataDirectory { path: path.to_owned(), _lock: lock }))
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn path_of(&self, file: FileName) -> PathBuf {
        self.path.join(file.to_string())
    }

    /// Opens a file for a write at `offset`. Offset 0 makes a new one, and never replaces one.
    pub(super) fn open_for_write(&self, file: FileName, offset: u64) -> io::Result<File> {
        OpenOptions::new().write(true).create_new(offset == 0).mode(0o600).open(self.path_of(file))
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        sync_directory(&self.path)
    }
}
