//! Keeping `owner/` current while several commands share it.

use std::path::PathBuf;
use std::{fs, io};

use recipe_host::{DirectoryLock, OwnerStore, replace_file};
use recipe_replica::owner::OwnerRecord;
use recipe_replica::{SignedCharter, Stored};

use crate::directory::{OWNER_RECORD, keep_charter};

pub struct Store {
    pub home: PathBuf,
    /// What this process last read from the file or wrote to it.
    pub record: OwnerRecord,
    /// Whether this process has `home` locked.
    pub holds_lock: bool,
}

impl OwnerStore for Store {
    /// A process that only looks on takes the lock for each write, so that it never keeps a cold
    /// start waiting. It leaves the record to whoever has the lock or has written it since.
    fn store_record(&mut self, record: OwnerRecord) -> io::Result<()> {
        let path = self.home.join(OWNER_RECORD);
        let lock = if self.holds_lock { None } else { DirectoryLock::try_acquire(&self.home)? };
        if self.holds_lock || lock.is_some() && fs::read(&path)? == self.record.to_bytes() {
            replace_file(&path, &record.to_bytes())?;
            self.record = record;
        }
        Ok(())
    }

    fn store_charter(&mut self, charter: &SignedCharter) -> io::Result<()> {
        keep_charter(&self.home, charter)
    }
}
