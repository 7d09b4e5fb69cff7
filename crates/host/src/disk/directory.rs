//! The directory that holds everything a replica writes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use recipe_replica::FileName;
#[cfg(target_os = "linux")]
use rustix::fs::{Advice, fadvise};
use rustix::fs::{AtFlags, Dir, Mode, OFlags, openat, renameat, unlinkat};

use super::{Access, Volume, VolumeFile};
use crate::{DirectoryLock, explain_denial, make_directory, own_like};

#[cfg(target_os = "linux")]
const READ_AHEAD_BYTES: u64 = 16 << 20;
#[cfg(target_os = "linux")]
const ADVICE_BYTES: u64 = 128 << 10;

/// A replica's data directory, locked against other processes.
///
/// Files are reached through the locked directory and not by path, so a replica whose directory is
/// moved aside cannot touch the one that takes its place.
///
/// ```
/// use recipe_host::DataDirectory;
///
/// let home = tempfile::tempdir()?;
/// let path = home.path().join("data");
/// let held = DataDirectory::try_lock(&path)?;
/// assert!(held.is_some());
/// assert!(DataDirectory::try_lock(&path)?.is_none());
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct DataDirectory {
    path: PathBuf,
    lock: DirectoryLock,
}

impl DataDirectory {
    /// Locks the directory, after creating it if it is missing. Returns `None` if another process
    /// has it.
    pub fn try_lock(path: &Path) -> io::Result<Option<Self>> {
        make_directory(path)?;
        let lock = DirectoryLock::try_acquire(path)?;
        Ok(lock.map(|lock| DataDirectory { path: path.to_owned(), lock }))
    }
}

impl Volume for DataDirectory {
    fn path(&self) -> &Path {
        &self.path
    }

    fn list(&self) -> io::Result<Vec<FileName>> {
        let mut files = Vec::new();
        for entry in Dir::read_from(&self.lock.directory)? {
            let entry = entry?;
            let name = entry.file_name().to_str().ok();
            files.extend(name.and_then(|name| name.parse::<FileName>().ok()));
        }
        Ok(files)
    }

    fn open(&self, file: FileName, access: Access) -> io::Result<Box<dyn VolumeFile>> {
        let flags = match access {
            Access::Read => OFlags::RDONLY,
            Access::Write => OFlags::WRONLY,
            Access::Create => OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL,
        };
        // In a confidential guest the host supplies this directory, and could link to the guest's memory.
        let flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW;
        let mode = Mode::RUSR | Mode::WUSR;
        let opened = openat(&self.lock.directory, file.to_string(), flags, mode)
            .map(File::from)
            .map_err(|error| explain_denial(&self.path.join(file.to_string()), error.into()))?;
        if access == Access::Create {
            own_like(&opened, &self.lock.directory.metadata()?)?;
        }
        Ok(Box::new(opened))
    }

    fn rename(&self, from: FileName, to: FileName) -> io::Result<()> {
        let directory = &self.lock.directory;
        Ok(renameat(directory, from.to_string(), directory, to.to_string())?)
    }

    fn remove(&self, file: FileName) -> io::Result<()> {
        Ok(unlinkat(&self.lock.directory, file.to_string(), AtFlags::empty())?)
    }

    fn sync(&self) -> io::Result<()> {
        self.lock.directory.sync_all()
    }
}

impl VolumeFile for File {
    fn read(&mut self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        // Recovery reads straight through, and the disk should not rest while the replica works.
        // Linux heeds such advice for only so much at a time.
        #[cfg(target_os = "linux")]
        for ahead in
            (READ_AHEAD_BYTES..READ_AHEAD_BYTES + length as u64).step_by(ADVICE_BYTES as usize)
        {
            let _ = fadvise(&*self, offset + ahead, ADVICE_BYTES.try_into().ok(), Advice::WillNeed);
        }
        self.seek(SeekFrom::Start(offset))?;
        let mut bytes = Vec::with_capacity(length);
        self.take(length as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn length(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn sync(&mut self) -> io::Result<()> {
        self.sync_data()
    }

    /// On this advice Linux starts writing the dirty pages, and drops only those that are clean.
    #[cfg(target_os = "linux")]
    fn begin_sync(&mut self, range: std::ops::Range<u64>) {
        let length = (range.end - range.start).try_into().ok();
        let _ = fadvise(self, range.start, length, Advice::DontNeed);
    }

    #[cfg(target_os = "linux")]
    fn uncache(&mut self, offset: u64) -> io::Result<()> {
        Ok(fadvise(self, offset, None, Advice::DontNeed)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_never_followed() {
        let home = tempfile::tempdir().unwrap();
        let data = DataDirectory::try_lock(&home.path().join("data")).unwrap().unwrap();
        let (name, outside) = ("journal-0000000001", home.path().join("outside"));
        std::fs::write(&outside, "").unwrap();
        std::os::unix::fs::symlink(outside, data.path().join(name)).unwrap();
        for access in [Access::Read, Access::Write, Access::Create] {
            assert!(data.open(name.parse().unwrap(), access).is_err());
        }
    }
}
