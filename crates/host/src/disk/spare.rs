//! Reuses an obsolete journal segment for the next one.
//!
//! A sync inside blocks that a file already has costs about half as much as one that allocates them,
//! and removing a large file can hold up every sync on its disk. A segment's records carry a marker
//! of its own, so what the last use left behind them is not mistaken for any.

use std::io::{self, ErrorKind};
use std::sync::{Mutex, MutexGuard, PoisonError};

use recipe_replica::{FileKind, FileName};

use super::{Access, Volume, VolumeFile};

/// No replica gives a file this number.
pub const NAME: FileName = FileName { number: 0, kind: FileKind::Draft };
/// A longer segment is not worth the space that it would keep.
pub const MAX_BYTES: u64 = 128 << 20;
/// Any segment is written a megabyte ahead.
const LEAST_MAX_BYTES: u64 = 2 << 20;

/// Shared by the thread that retires segments and the one that begins them.
pub struct Spare {
    max_bytes: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The first segment of this incarnation. Earlier ones may be under a key that was rotated out.
    first_own: Option<u64>,
    /// Set from when it has its name until it has its next one.
    is_taken: bool,
    is_ready: bool,
}

impl Spare {
    /// A segment ends somewhat past `journal_bytes`, so the room on disk allows for twice that.
    pub fn new(journal_bytes: u64) -> Self {
        let max_bytes = journal_bytes.saturating_mul(2).clamp(LEAST_MAX_BYTES, MAX_BYTES);
        Spare { max_bytes, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps an obsolete file as the spare, if it suits. Returns whether it did.
    pub fn keep(&self, volume: &dyn Volume, file: FileName) -> io::Result<bool> {
        let State { first_own, is_taken, .. } = *self.state();
        if is_taken {
            return Ok(false);
        }
        let is_own =
            file.kind == FileKind::Journal && first_own.is_some_and(|it| it <= file.number);
        if !is_own || volume.open(file, Access::Read)?.length()? > self.max_bytes {
            // An earlier incarnation may have left one.
            let _ = volume.remove(NAME);
            return Ok(false);
        }
        // If a power cut undoes this, no matter: a checkpoint has already replaced that name.
        volume.rename(file, NAME)?;
        let mut state = self.state();
        (state.is_taken, state.is_ready) = (true, true);
        Ok(true)
    }

    /// Begins a segment with `bytes`, in the spare if there is one. It is not yet durable.
    pub fn begin(
        &self,
        volume: &dyn Volume,
        name: FileName,
        bytes: &[u8],
    ) -> io::Result<Box<dyn VolumeFile>> {
        self.state().first_own.get_or_insert(name.number);
        if std::mem::take(&mut self.state().is_ready) {
            let reused = reuse(volume, name, bytes);
            self.state().is_taken = false;
            // A spare that somebody has deleted held nothing of use.
            if !reused.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                return reused;
            }
        }
        let mut file = volume.open(name, Access::Create)?;
        file.write(0, bytes).map(|()| file)
    }
}

fn reuse(volume: &dyn Volume, name: FileName, bytes: &[u8]) -> io::Result<Box<dyn VolumeFile>> {
    if volume.open(name, Access::Read).is_ok() {
        return Err(ErrorKind::AlreadyExists.into());
    }
    // Under its new name, its old header would pass for damage.
    let mut file = volume.open(NAME, Access::Write)?;
    file.write(0, bytes)?;
    file.sync()?;
    volume.rename(NAME, name)?;
    Ok(file)
}
