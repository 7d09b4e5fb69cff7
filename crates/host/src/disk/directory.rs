//! The directory that holds everything a replica writes.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};

use recipe_replica::FileName;
#[cfg(target_os = "linux")]
use rustix::fs::{Advice, fadvise};
use rustix::fs::{AtFlags, Dir, Mode, OFlags, fstat, mkdirat, openat, renameat, statat, unlinkat};
use rustix::io::Errno;

use super::{Access, Volume, VolumeFile};
use crate::{DirectoryLock, explain_denial, make_directory, own_like};

#[cfg(target_os = "linux")]
const READ_AHEAD_BYTES: u64 = 16 << 20;
#[cfg(target_os = "linux")]
const ADVICE_BYTES: u64 = 128 << 10;

/// A replica's data directory, locked against other processes.
///
/// Files are reached through the locked directory and not by path, so a replica whose directory is
/// moved aside cannot touch the files of one that takes its place.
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
    held: RwLock<Arc<Held>>,
}

#[derive(Debug)]
struct Held {
    lock: DirectoryLock,
    /// The directory around it, which may be moved with all that it holds.
    home: File,
}

impl DataDirectory {
    /// Locks the directory, after creating it if it is missing. Returns `None` if another process
    /// has it.
    pub fn try_lock(path: &Path) -> io::Result<Option<Self>> {
        make_directory(path)?;
        let Some(lock) = DirectoryLock::try_acquire(path)? else { return Ok(None) };
        let held = Held { lock, home: File::open(home_of(path)?)? };
        Ok(Some(DataDirectory { path: path.to_owned(), held: RwLock::new(held.into()) }))
    }

    fn held(&self) -> Arc<Held> {
        self.held.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or(".".as_ref())
    }

    /// An error that does not say that the directory is gone counts for nothing here.
    fn is_in_place(&self, Held { lock, home }: &Held) -> bool {
        match (statat(home, self.name(), AtFlags::empty()), fstat(&lock.directory)) {
            (Ok(found), Ok(ours)) => (found.st_dev, found.st_ino) == (ours.st_dev, ours.st_ino),
            (found, _) => !matches!(found, Err(Errno::NOENT)),
        }
    }

    /// Locks what is in its place, after creating that if need be. Files there are somebody else's.
    fn lock_anew(&self, former: &Held) -> io::Result<Held> {
        let home = if former.home.metadata()?.nlink() > 0 {
            former.home.try_clone()?
        } else {
            let path = home_of(&self.path)?;
            make_directory(&path)?;
            File::open(path)?
        };
        match mkdirat(&home, self.name(), Mode::RWXU) {
            Ok(()) | Err(Errno::EXIST) => home.sync_all()?,
            Err(error) => return Err(error.into()),
        }
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let directory = File::from(openat(&home, self.name(), flags, Mode::empty())?);
        directory.try_lock()?;
        if !files_in(&directory)?.is_empty() {
            return Err(io::Error::other("another with data in it has taken its place"));
        }
        own_like(&directory, &home.metadata()?)?;
        Ok(Held { lock: DirectoryLock { directory }, home })
    }
}

fn home_of(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    Ok(path.parent().unwrap_or(&path).to_owned())
}

fn files_in(directory: &File) -> io::Result<Vec<FileName>> {
    let mut files = Vec::new();
    for entry in Dir::read_from(directory)? {
        let entry = entry?;
        let name = entry.file_name().to_str().ok();
        files.extend(name.and_then(|name| name.parse::<FileName>().ok()));
    }
    Ok(files)
}

impl Volume for DataDirectory {
    fn path(&self) -> &Path {
        &self.path
    }

    fn list(&self) -> io::Result<Vec<FileName>> {
        files_in(&self.held().lock.directory)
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
        let directory = &self.held().lock.directory;
        let opened = openat(directory, file.to_string(), flags, mode)
            .map(File::from)
            .map_err(|error| explain_denial(&self.path.join(file.to_string()), error.into()))?;
        if access == Access::Create {
            own_like(&opened, &directory.metadata()?)?;
        }
        Ok(Box::new(opened))
    }

    fn rename(&self, from: FileName, to: FileName) -> io::Result<()> {
        let directory = &self.held().lock.directory;
        Ok(renameat(directory, from.to_string(), directory, to.to_string())?)
    }

    fn remove(&self, file: FileName) -> io::Result<()> {
        Ok(unlinkat(&self.held().lock.directory, file.to_string(), AtFlags::empty())?)
    }

    fn sync(&self) -> io::Result<()> {
        self.held().lock.directory.sync_all()
    }

    fn reclaim(&self) -> io::Result<bool> {
        if self.is_in_place(&self.held()) {
            return Ok(false);
        }
        let mut held = self.held.write().unwrap_or_else(PoisonError::into_inner);
        // Another thread may have been first.
        if !self.is_in_place(&held) {
            *held = Arc::new(self.lock_anew(&held).map_err(|error| {
                let path = self.path.display();
                io::Error::other(format!(
                    "{path} was removed or moved, and cannot be made again: {error}; \
                     put it right, and start this seat again"
                ))
            })?);
        }
        Ok(true)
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

    fn head(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let count = self.read_at(&mut bytes, 0)?;
        bytes.truncate(count);
        Ok(bytes)
    }

    fn identity(&self) -> io::Result<u64> {
        Ok(self.metadata()?.ino())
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
