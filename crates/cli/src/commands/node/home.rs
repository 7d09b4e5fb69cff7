//! A seat's own files, which the owner's commands may change while it runs.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use recipe_attestation::{Party, SigningKey};
use recipe_core::Seat;
use recipe_host::replace_file;
use recipe_replica::{SignedCharter, Stored};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use crate::config::ConfigFile;
use crate::directory::{CHARTER, TICKET, keep_charter, read_charter, read_stored};
use crate::follow::{self, Watched};

/// Leaves time for files that are being replaced to arrive, and for a deleted `node-N/` to be made
/// again with the data directory.
const MISSES_BEFORE_MENDING: u32 = 6;

/// `node-N/`, as an incarnation found it.
#[derive(Clone)]
pub struct Home {
    pub path: PathBuf,
    pub seat: Seat,
    pub charter: SignedCharter,
    pub ticket: SigningKey,
    /// The charter that the next incarnation should start from. Clones share it.
    latest: Arc<Mutex<SignedCharter>>,
}

/// A change to the files that an incarnation cannot follow.
pub enum Upheaval {
    NewOwnerKey,
    NewTicket,
}

impl Home {
    pub fn read(path: PathBuf, seat: Seat, config: &ConfigFile) -> Result<Self> {
        let charter = read_charter(&path, config)?;
        let latest = Arc::new(Mutex::new(charter.clone()));
        Ok(Home { ticket: read_stored(&path.join(TICKET))?, path, seat, charter, latest })
    }

    /// A charter that no longer lists this ticket could not start the next incarnation.
    pub fn keep(&self, charter: &SignedCharter) {
        if charter.charter().key_of(Party::Seat(self.seat)) != Some(self.ticket.public()) {
            return;
        }
        *self.latest() = charter.clone();
        if let Err(error) = keep_charter(&self.path, charter) {
            let path = self.path.display();
            tracing::warn!("cannot store the new charter in {path}: {error}; make it writable");
        }
    }

    fn latest(&self) -> MutexGuard<'_, SignedCharter> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Writes the ticket and the charter again if they are gone, since a restart needs both.
    fn mend(&self) {
        let charter = self.latest().to_bytes();
        for (name, bytes) in [(CHARTER, charter), (TICKET, self.ticket.to_bytes())] {
            let path = self.path.join(name);
            if is_missing(&path) {
                let outcome = match replace_file(&path, &bytes) {
                    Ok(()) => "it has been written again".into(),
                    Err(error) => format!("put it back before this seat restarts: {error}"),
                };
                tracing::warn!("{} was deleted or moved; {outcome}", path.display());
            }
        }
    }

    /// Waits for an upheaval. Reading a file can block, so that is done off the replica's thread.
    pub async fn upheaval(&self) -> Upheaval {
        let (home, (sender, found)) = (self.clone(), oneshot::channel());
        spawn_blocking(move || home.watch(|| !sender.is_closed()).map(|it| sender.send(it)));
        match found.await {
            Ok(upheaval) => upheaval,
            Err(_) => std::future::pending().await,
        }
    }

    /// A file that cannot be read is passed over: it may be halfway through being copied.
    fn watch(&self, is_wanted: impl Fn() -> bool) -> Option<Upheaval> {
        let (charter_path, ticket_path) = (self.path.join(CHARTER), self.path.join(TICKET));
        let mut charter_file = Watched::new(charter_path.clone());
        let mut ticket_file = Watched::new(ticket_path.clone());
        let ours = self.charter.charter();
        let mut misses = 0u32;
        while is_wanted() {
            std::thread::sleep(follow::PERIOD);
            let lacks_one = is_missing(&ticket_path) || is_missing(&charter_path);
            misses = if lacks_one { misses.saturating_add(1) } else { 0 };
            if misses == MISSES_BEFORE_MENDING {
                self.mend();
            }
            if ticket_file.has_changed()
                && let Ok(ticket) = read_stored::<SigningKey>(&ticket_path)
                && ticket.public() != self.ticket.public()
            {
                return Some(Upheaval::NewTicket);
            }
            if charter_file.has_changed()
                && let Ok(found) = read_stored::<SignedCharter>(&charter_path)
                && found.charter().cluster == ours.cluster
                && found.charter().owner != ours.owner
            {
                return Some(Upheaval::NewOwnerKey);
            }
        }
        None
    }
}

fn is_missing(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}
