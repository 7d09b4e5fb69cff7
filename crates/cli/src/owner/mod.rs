//! Acting as the cluster's owner.

mod change;
mod onlooker;
mod starter;
mod store;

use std::io;

use anyhow::{Error, Result, anyhow};
use itertools::Itertools;
use recipe_attestation::{AdmissionError, PolicyEdit};
use recipe_core::transport::Transport;
use recipe_core::{Entropy, Seats};
use recipe_host::{DirectoryLock, Owner, SystemClock};
use recipe_replica::owner::{OwnerSetup, Steward};

pub use self::change::{Change, Request, lock_for_change};
pub use self::onlooker::{Onlooker, is_steady};
pub use self::starter::{Starter, name_seats, wait_for_lock};
use self::store::Store;
use crate::directory::{ClusterDirectory, OWNER_KEYS, OWNER_RECORD, read_charter, read_stored};
use crate::follow;

enum Role<'a> {
    /// It may cold-start the cluster, so it must be the only one to write the record.
    Starter {
        without: Seats,
        _lock: &'a DirectoryLock,
    },
    Onlooker {
        without: Seats,
        policy_edit: Option<PolicyEdit>,
    },
}

/// Reads the owner's files, and starts looking for the seats.
fn attach(directory: &ClusterDirectory, role: Role<'_>) -> Result<Owner> {
    Change::complete(directory)?;
    let (home, config) = (directory.owner(), directory.read_config()?);
    directory.clear_leftovers();
    let charter = read_charter(&home, &config)?;
    let record = read_stored(&home.join(OWNER_RECORD))?;
    let transport = follow::transport(&config, &charter);
    let (may_start, without, policy_edit) = match role {
        Role::Starter { without, .. } => (true, without, None),
        Role::Onlooker { without, policy_edit } => (false, without, policy_edit),
    };
    let setup = OwnerSetup {
        charter,
        keys: read_stored(&home.join(OWNER_KEYS))?,
        record,
        platform: config.platform(),
        policy_edit,
        may_start,
        without,
        entropy: Entropy::from_system(),
        max_frame_bytes: transport.max_frame_bytes(),
    };
    let clock = SystemClock::start();
    let steward = Steward::new(setup, clock.now())
        .map_err(|error| anyhow!("{error}; restore {} from your copy of it", home.display()))?;
    let store = Store::new(home, record, may_start);
    Ok(Owner::new(steward, clock, Box::new(transport), Box::new(store)))
}

/// The seats whose evidence or build was refused, each with the reason.
pub fn refusals(steward: &Steward) -> Option<String> {
    let refused = steward.refusals().filter(|(_, error)| {
        !matches!(error, AdmissionError::Handshake | AdmissionError::WrongKey(_))
    });
    let text = refused.map(|(seat, error)| format!("seat {seat}: {error}")).join("; ");
    Some(text).filter(|text| !text.is_empty())
}

fn cannot_store(directory: &ClusterDirectory, error: &io::Error) -> Error {
    let home = directory.owner();
    anyhow!(
        "cannot store the owner's files: {error}; make sure that {} is writable",
        home.display()
    )
}
