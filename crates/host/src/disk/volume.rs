//! The file operations that a host needs, so that a test can put a treacherous disk under it.

use std::io;
use std::ops::Range;
use std::path::Path;

use recipe_replica::FileName;

/// A directory of a replica's files.
///
/// A power cut may undo any change to its names since the last [`sync`](Self::sync), and any write
/// to a file since that file's last [`sync`](VolumeFile::sync).
pub trait Volume: Send + Sync {
    /// Where it is, for messages.
    fn path(&self) -> &Path;

    /// The replica's files, without anything else that lies there.
    fn list(&self) -> io::Result<Vec<FileName>>;

    /// Opens a file.
    fn open(&self, file: FileName, access: Access) -> io::Result<Box<dyn VolumeFile>>;

    /// Gives a file another name.
    fn rename(&self, from: FileName, to: FileName) -> io::Result<()>;

    /// Removes a file.
    fn remove(&self, file: FileName) -> io::Result<()>;

    /// Makes the names durable.
    fn sync(&self) -> io::Result<()>;

    /// If the directory is no longer where a restart would look for it, goes on with a new one there.
    /// Returns whether it had to.
    fn reclaim(&self) -> io::Result<bool> {
        Ok(false)
    }
}

/// What a file is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Reading and syncing.
    Read,
    /// Writing to a file that exists.
    Write,
    /// Writing to a new file. It never replaces one.
    Create,
}

/// An open file of a [`Volume`].
pub trait VolumeFile: Send {
    /// Reads `length` bytes, or as many as the file has.
    fn read(&mut self, offset: u64, length: usize) -> io::Result<Vec<u8>>;

    /// Writes all the bytes.
    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()>;

    /// How long the file is.
    fn length(&self) -> io::Result<u64>;

    /// Its first bytes, with nothing read ahead.
    fn head(&mut self, length: usize) -> io::Result<Vec<u8>> {
        self.read(0, length)
    }

    /// A number that differs from that of any file which takes its name.
    fn identity(&self) -> io::Result<u64> {
        Ok(0)
    }

    /// Makes its contents and its length durable.
    fn sync(&mut self) -> io::Result<()>;

    /// May start writing a range to the medium, and does not wait for it.
    fn begin_sync(&mut self, _range: Range<u64>) {}

    /// Makes the next reads from `offset` on come from the medium, and not from a cache.
    fn uncache(&mut self, _offset: u64) -> io::Result<()> {
        Ok(())
    }
}

impl Access {
    /// A replica begins a file by writing at offset 0.
    pub(super) fn to_write_at(offset: u64) -> Self {
        if offset == 0 { Access::Create } else { Access::Write }
    }
}
