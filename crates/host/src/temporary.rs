//! Files and directories that get their names once they are whole.
//!
//! Each is locked for as long as its process works on it. So one that is not locked was left by a
//! process that was killed, and anyone may remove it.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use rustix::fs::{Mode, OFlags, open};
use tempfile::{NamedTempFile, TempDir};

use crate::explain_denial;

/// How many letters and digits follow the prefix of a name.
const RANDOM_CHARACTERS: usize = 6;

/// A kind of temporary file, by the prefix of its names.
#[derive(Clone, Copy, Debug)]
pub struct Temporary(pub &'static str);

impl Temporary {
    /// What [`replace_file`](crate::replace_file) and [`update_file`](crate::update_file) write.
    /// Other programs use this prefix too, so clear it only from a cluster's own directories.
    pub const REPLACEMENT: Temporary = Temporary(".tmp");

    /// Makes a file in `place`, readable by its owner alone.
    pub fn file_in(self, place: &Path) -> io::Result<NamedTempFile> {
        loop {
            let file = self.builder().tempfile_in(place).map_err(|error| explain(place, error))?;
            if claim(file.as_file(), file.path())? {
                return Ok(file);
            }
        }
    }

    /// Makes a directory in `place`, and returns it with the handle that keeps it locked.
    pub fn directory_in(self, place: &Path) -> io::Result<(TempDir, File)> {
        loop {
            let made = self.builder().tempdir_in(place).map_err(|error| explain(place, error))?;
            // Its maker may give it away, so a link that has taken its place is not followed.
            match open_unfollowed(made.path()) {
                Ok(handle) if claim(&handle, made.path())? => return Ok((made, handle)),
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }

    fn builder(self) -> tempfile::Builder<'static, 'static> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(self.0).rand_bytes(RANDOM_CHARACTERS);
        builder
    }

    /// Removes the files of this kind that killed processes have left in `place`, as far as it can.
    pub fn clear_files(self, place: &Path) {
        self.clear(place, fs::FileType::is_file, |path| fs::remove_file(path));
    }

    /// The same for directories.
    pub fn clear_directories(self, place: &Path) {
        self.clear(place, fs::FileType::is_dir, |path| fs::remove_dir_all(path));
    }

    fn clear(
        self,
        place: &Path,
        is_of_type: fn(&fs::FileType) -> bool,
        remove: fn(&Path) -> io::Result<()>,
    ) {
        for entry in fs::read_dir(place).into_iter().flatten().flatten() {
            let (name, path) = (entry.file_name(), entry.path());
            let random = name.as_encoded_bytes().strip_prefix(self.0.as_bytes());
            let is_ours = random.is_some_and(|random| {
                random.len() == RANDOM_CHARACTERS && random.iter().all(u8::is_ascii_alphanumeric)
            });
            if is_ours
                && entry.file_type().is_ok_and(|it| is_of_type(&it))
                && let Ok(handle) = open_unfollowed(&path)
                && handle.try_lock().is_ok()
            {
                let _ = remove(&path);
            }
        }
    }
}

fn open_unfollowed(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(open(path, flags, Mode::empty())?.into())
}

/// Locks what was just made. Returns `false` if another process has cleared it away before that.
fn claim(handle: &File, path: &Path) -> io::Result<bool> {
    // Where a file system has no locks, nobody else gets the one that clearing needs.
    let _ = handle.lock();
    path.try_exists()
}

/// The error of `tempfile` names a file that was never made, and hides the system's number.
fn explain(place: &Path, error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::PermissionDenied => explain_denial(place, rustix::io::Errno::ACCESS.into()),
        _ => error,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_nobody_works_on_is_cleared() {
        let (place, kind) = (tempfile::tempdir().unwrap(), Temporary(".draft-"));
        let place = place.path();
        let (file, directory) = (kind.file_in(place).unwrap(), kind.directory_in(place).unwrap());
        let left = [
            kind.file_in(place).unwrap().keep().unwrap().1,
            kind.directory_in(place).unwrap().0.keep(),
        ];
        let other = place.join(".draft-of-a-letter");
        fs::write(&other, "").unwrap();
        kind.clear_files(place);
        kind.clear_directories(place);
        assert!(left.iter().all(|path| !path.exists()));
        assert!(file.path().exists() && directory.0.path().exists() && other.exists());
    }
}
