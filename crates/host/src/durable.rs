//! File operations that survive a crash or a second process.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use crate::{Temporary, explain_denial, own_directory_like, own_like};

/// An exclusive lock on a directory, held until it is dropped or the process ends.
///
/// It locks the directory itself, so taking it changes no file and a crash leaves nothing behind.
#[derive(Debug)]
pub struct DirectoryLock {
    pub(crate) directory: File,
}

impl DirectoryLock {
    /// Takes the lock, or returns `None` if someone else has it.
    pub fn try_acquire(path: &Path) -> io::Result<Option<Self>> {
        let directory = open(path)?;
        match directory.try_lock() {
            Ok(()) => Ok(Some(DirectoryLock { directory })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

fn open(path: &Path) -> io::Result<File> {
    File::open(path).map_err(|error| explain_denial(path, error))
}

/// Durably makes a directory for its parent's owner alone, unless it exists.
pub fn make_directory(path: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(explain_denial(path, error)),
        Ok(()) => {
            let parent = open(&path.join(".."))?;
            own_directory_like(path, &parent.metadata()?)?;
            parent.sync_all()
        }
    }
}

/// Makes the names in a directory durable.
pub fn sync_directory(path: &Path) -> io::Result<()> {
    open(path)?.sync_all()
}

/// Durably gives `path` new contents, readable by its owner alone. That stays the same user, or
/// is the directory's for a new file. A crash leaves the old contents or the new ones.
pub fn replace_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    replace(path, contents, None)
}

/// Replaces a file with what `update` makes of it, if anything, and keeps its permissions. Updates
/// of one file take turns, also between processes.
pub fn update_file(
    path: &Path,
    update: impl FnOnce(&[u8]) -> io::Result<Option<Vec<u8>>>,
) -> io::Result<()> {
    let path = &fs::canonicalize(path).map_err(|error| explain_denial(path, error))?;
    let mut file = loop {
        let file = open(path)?;
        file.lock()?;
        // Whoever had the lock may have put another file in its place.
        if file.metadata()?.ino() == fs::metadata(path)?.ino() {
            break file;
        }
    };
    let mut old = Vec::new();
    file.read_to_end(&mut old)?;
    match update(&old)? {
        Some(new) if new != old => replace(path, &new, Some(file.metadata()?.permissions())),
        _ => Ok(()),
    }
}

fn replace(path: &Path, contents: &[u8], permissions: Option<fs::Permissions>) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let directory = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let mut file = Temporary::REPLACEMENT.file_in(directory)?;
    own_like(file.as_file(), &path.metadata().or_else(|_| directory.metadata())?)?;
    file.write_all(contents)?;
    if let Some(permissions) = permissions {
        file.as_file().set_permissions(permissions)?;
    }
    file.as_file().sync_all()?;
    file.persist(&path).map_err(|failed| explain_denial(&path, failed.error))?;
    sync_directory(directory)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn updates_take_turns() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("tally");
        replace_file(&path, b"").unwrap();
        let add = |_| update_file(&path, |old| Ok(Some([old, b"|"].concat()))).unwrap();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..10).for_each(add));
            }
        });
        assert_eq!(fs::read(&path).unwrap().len(), 40);
    }
}
