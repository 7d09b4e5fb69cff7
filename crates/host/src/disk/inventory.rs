//! Noticing that files are deleted or replaced under a running replica.
//!
//! A write to a file that has lost its name succeeds, and so does its sync. Asking at each sync would
//! slow them all, so the files are looked for at intervals.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::{Mutex, MutexGuard, PoisonError};

use recipe_replica::{FileKind, FileName};

use super::{Access, Volume};

/// Every file is looked for each time, but only so many of the latest are opened, and as many others in turn.
const OPENED_FILES: usize = 4;
/// This much of a file's header includes its random salt, and never changes.
const HEAD_BYTES: usize = 64;

/// The files that a restart would need.
#[derive(Default)]
pub struct Inventory(Mutex<State>);

#[derive(Default)]
struct State {
    files: BTreeMap<FileName, Stamp>,
    inspections: usize,
    /// The number of the latest segment that is obsolete.
    obsolete_segment: Option<u64>,
}

/// What tells a file from another that is put in its place.
#[derive(Clone)]
struct Stamp {
    identity: u64,
    head: Vec<u8>,
    length: u64,
}

impl Stamp {
    fn of(volume: &dyn Volume, file: FileName) -> io::Result<Stamp> {
        let mut file = volume.open(file, Access::Read)?;
        Ok(Stamp {
            identity: file.identity()?,
            length: file.length()?,
            head: file.head(HEAD_BYTES)?,
        })
    }

    fn has_grown_from(&self, old: &Stamp) -> bool {
        self.identity == old.identity
            && self.length >= old.length
            && self.head.starts_with(&old.head)
    }
}

impl Inventory {
    /// Never held during I/O, since the journal's thread needs it to begin a segment.
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, volume: &dyn Volume, file: FileName) -> io::Result<()> {
        let (stamp, mut state) = (Stamp::of(volume, file), self.state());
        // A checkpoint can replace a segment before the first write to that has been synced.
        if file.kind != FileKind::Journal || Some(file.number) > state.obsolete_segment {
            state.files.insert(file, stamp?);
        }
        Ok(())
    }

    /// Call it before the files are removed.
    pub fn forget(&self, files: &[FileName]) {
        let mut state = self.state();
        files.iter().for_each(|file| _ = state.files.remove(file));
        let segments = files.iter().filter(|file| file.kind == FileKind::Journal);
        state.obsolete_segment = state.obsolete_segment.max(segments.map(|it| it.number).max());
    }

    /// Says what has been lost since the last call. An error means that nothing can be written again.
    pub fn find_loss(&self, volume: &dyn Volume) -> io::Result<Option<String>> {
        let (expected, turn) = {
            let mut state = self.state();
            state.inspections = state.inspections.wrapping_add(OPENED_FILES);
            (state.files.clone(), state.inspections)
        };
        // A replica that keeps its data in memory has no use for the directory.
        let is_new = volume.reclaim().or_else(|error| match expected.is_empty() {
            true => Ok(false),
            false => Err(error),
        })?;
        // Trouble other than a loss is for the next write to find. It may be a lack of descriptors.
        let Ok(mut present) = volume.list() else { return Ok(None) };
        present.sort_unstable();
        let mut lost = Vec::new();
        for (place, (&file, old)) in expected.iter().rev().enumerate() {
            let is_due =
                place < OPENED_FILES || place.wrapping_add(turn) % expected.len() < OPENED_FILES;
            if present.binary_search(&file).is_err() {
                lost.push((file, "deleted"));
            } else if is_due {
                match Stamp::of(volume, file) {
                    Ok(new) if new.has_grown_from(old) => {
                        self.state().files.entry(file).and_modify(|stamp| *stamp = new);
                    }
                    Ok(_) => lost.push((file, "replaced or cut short")),
                    Err(error) if error.kind() == ErrorKind::NotFound => {
                        lost.push((file, "deleted"))
                    }
                    Err(_) => {}
                }
            }
        }
        // One that was forgotten meanwhile was obsolete, and is no loss.
        lost.retain(|(file, _)| self.state().files.remove(file).is_some());
        Ok(lost.first().map(|(file, fate)| match is_new {
            true => "the data directory was removed or moved while this seat ran".into(),
            false => format!("{file} was {fate} while this seat ran"),
        }))
    }
}
