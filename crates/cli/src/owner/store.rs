//! Keeping `owner/` current while several commands share it.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::{fs, io};

use recipe_host::{DirectoryLock, OwnerStore, replace_file};
use recipe_replica::owner::OwnerRecord;
use recipe_replica::{SignedCharter, Stored};

use crate::directory::{OWNER_RECORD, keep_charter};

pub struct Store {
    home: PathBuf,
    /// What the file held when this process began.
    first_record: OwnerRecord,
    /// Whether this process has `home` locked.
    holds_lock: bool,
    /// Writes the record for a process that only looks on. Such a process takes no generation, so
    /// nothing has to wait for its record, and on a slow disk its links would starve if they did.
    scribe: Option<(Sender<OwnerRecord>, JoinHandle<io::Result<()>>)>,
}

impl Store {
    pub fn new(home: PathBuf, first_record: OwnerRecord, holds_lock: bool) -> Self {
        Store { home, first_record, holds_lock, scribe: None }
    }

    /// Waits until the last record is written.
    fn dismiss_scribe(&mut self) -> io::Result<()> {
        let Some((records, thread)) = self.scribe.take() else { return Ok(()) };
        drop(records);
        thread.join().unwrap_or_else(|_| Err(io::Error::other("the thread that writes them died")))
    }
}

impl OwnerStore for Store {
    fn store_record(&mut self, record: OwnerRecord) -> io::Result<()> {
        if self.holds_lock {
            return replace_file(&self.home.join(OWNER_RECORD), &record.to_bytes());
        }
        let (records, _) = match &mut self.scribe {
            Some(scribe) => scribe,
            none => {
                let ((sender, records), home, held) =
                    (mpsc::channel(), self.home.clone(), self.first_record);
                let write = move || write_records(&home, held, &records);
                none.insert((sender, thread::Builder::new().spawn(write)?))
            }
        };
        // The thread ends early only with an error.
        records.send(record).or_else(|_| self.dismiss_scribe())
    }

    fn store_charter(&mut self, charter: &SignedCharter) -> io::Result<()> {
        keep_charter(&self.home, charter)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if let Err(error) = self.dismiss_scribe() {
            let home = self.home.display();
            tracing::warn!("cannot store the owner's record: {error}; make {home} writable");
        }
    }
}

/// Takes the lock for each write, so that it never keeps a cold start waiting. It leaves the record
/// to whoever has the lock, or has written another than the one that we `held`.
fn write_records(
    home: &Path,
    mut held: OwnerRecord,
    records: &Receiver<OwnerRecord>,
) -> io::Result<()> {
    let path = home.join(OWNER_RECORD);
    while let Ok(next) = records.recv() {
        let latest = records.try_iter().last().unwrap_or(next);
        if let Some(_lock) = DirectoryLock::try_acquire(home)?
            && fs::read(&path)? == held.to_bytes()
        {
            replace_file(&path, &latest.to_bytes())?;
            held = latest;
        }
    }
    Ok(())
}
