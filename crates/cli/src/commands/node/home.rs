//! A seat's own files, which the owner's commands may change while it runs.

use std::path::PathBuf;

use anyhow::Result;
use recipe_attestation::{Party, SigningKey};
use recipe_core::Seat;
use recipe_replica::SignedCharter;
use tokio::time::sleep;

use crate::config::ConfigFile;
use crate::directory::{CHARTER, TICKET, keep_charter, read_charter, read_stored};
use crate::follow::{self, Watched};

/// `node-N/`, as an incarnation found it.
#[derive(Clone)]
pub struct Home {
    pub path: PathBuf,
    pub seat: Seat,
    pub charter: SignedCharter,
    pub ticket: SigningKey,
}

/// A change to the files that an incarnation cannot follow.
pub enum Upheaval {
    NewOwnerKey,
    NewTicket,
}

impl Home {
    pub fn read(path: PathBuf, seat: Seat, config: &ConfigFile) -> Result<Self> {
        let charter = read_charter(&path, config)?;
        Ok(Home { ticket: read_stored(&path.join(TICKET))?, path, seat, charter })
    }

    /// A charter that no longer lists this ticket could not start the next incarnation.
    pub fn keep(&self, charter: &SignedCharter) {
        if charter.charter().key_of(Party::Seat(self.seat)) == Some(self.ticket.public())
            && let Err(error) = keep_charter(&self.path, charter)
        {
            let path = self.path.display();
            tracing::warn!("cannot store the new charter in {path}: {error}; make it writable");
        }
    }

    /// A file that cannot be read is passed over: it may be halfway through being copied.
    pub async fn upheaval(&self) -> Upheaval {
        let (charter_path, ticket_path) = (self.path.join(CHARTER), self.path.join(TICKET));
        let mut charter_file = Watched::new(charter_path.clone());
        let mut ticket_file = Watched::new(ticket_path.clone());
        let ours = self.charter.charter();
        loop {
            sleep(follow::PERIOD).await;
            if ticket_file.has_changed()
                && let Ok(ticket) = read_stored::<SigningKey>(&ticket_path)
                && ticket.public() != self.ticket.public()
            {
                return Upheaval::NewTicket;
            }
            if charter_file.has_changed()
                && let Ok(found) = read_stored::<SignedCharter>(&charter_path)
                && found.charter().cluster == ours.cluster
                && found.charter().owner != ours.owner
            {
                return Upheaval::NewOwnerKey;
            }
        }
    }
}
