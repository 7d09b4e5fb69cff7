//! A signed change, from before its first file is written until the cluster has made it.
//!
//! A change touches several files. It is first stored whole, as `owner/change`, so that whatever
//! interrupts it, the next run can write the rest and wait for the same change.

use std::collections::BTreeMap;
use std::{fs, io};

use anyhow::{Context, Result, anyhow};
use recipe_attestation::{PublicKey, SigningKey};
use recipe_core::{Seat, Seats};
use recipe_host::{DirectoryLock, replace_file, sync_directory};
use recipe_replica::owner::{Amended, DEFAULT_CLIENT, OwnerKeys};
use recipe_replica::{SignedCharter, Stored};
use serde::{Deserialize, Serialize};

use crate::config::{Host, Revision, SeatConfig};
use crate::directory::{
    CHARTER, ClusterDirectory, OWNER_CHANGE, OWNER_KEYS, client_pems, install_charter,
    keep_charter, read_stored,
};

/// What the user asked for, to tell a repeated command from a new one.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Request {
    Add(Option<Vec<Host>>),
    Remove(Seats),
    Replace(Seat, Option<Host>),
    Rotate,
}

#[derive(Serialize, Deserialize)]
pub struct Change {
    pub request: Request,
    pub charter: SignedCharter,
    /// The seats that are new or have moved.
    pub placed: Vec<SeatConfig>,
    tickets: BTreeMap<Seat, SigningKey>,
    keys: Option<(OwnerKeys, [String; 3])>,
}

impl Stored for Change {
    const KIND: &'static str = "owner-change";
}

/// Keeps two changes from running at once. The lock on `owner/` cannot, since a watcher has that.
pub fn lock_for_change(directory: &ClusterDirectory) -> Result<DirectoryLock> {
    directory.read_config()?;
    let root = directory.root().display();
    DirectoryLock::try_acquire(directory.root())
        .map_err(|error| anyhow!("cannot lock {root}: {error}; check its permissions"))?
        .with_context(|| {
            format!("another command is changing {root}; wait for it, or stop it with Ctrl-C")
        })
}

impl Change {
    /// Stores a change, and then writes its files.
    pub fn begin(
        directory: &ClusterDirectory,
        request: Request,
        Amended { charter, tickets, keys }: Amended,
        placed: Vec<SeatConfig>,
    ) -> Result<Self> {
        let keys = keys.map(|(keys, client)| (keys, client_pems(&client)));
        let change = Change { request, charter, placed, tickets, keys };
        change.revision().check(&directory.read_config()?)?;
        replace_file(&directory.owner().join(OWNER_CHANGE), &change.to_bytes())
            .map_err(|error| cannot_write(directory, &error))?;
        change.write_files(directory)?;
        Ok(change)
    }

    /// The change that was begun and not seen to its end, if any.
    pub fn unfinished(directory: &ClusterDirectory) -> Result<Option<Self>> {
        let path = directory.owner().join(OWNER_CHANGE);
        // Another process may finish it at any moment, so its absence is checked afterwards.
        read_stored(&path)
            .map(Some)
            .or_else(|error| if path.exists() { Err(error) } else { Ok(None) })
    }

    /// Writes the rest of an interrupted rotation, without which the keys and the charters disagree.
    pub fn complete_rotation(directory: &ClusterDirectory) -> Result<Option<Self>> {
        let rotation = Change::unfinished(directory)?.filter(|change| change.keys.is_some());
        rotation.map(|change| change.write_files(directory).map(|()| change)).transpose()
    }

    /// Notes that the cluster serves under `owner`, so that the next rotation makes new keys.
    pub fn finish_rotation(directory: &ClusterDirectory, owner: PublicKey) -> Result<()> {
        match Change::unfinished(directory)? {
            Some(change) if change.keys.is_some() && change.charter.charter().owner == owner => {
                Change::forget(directory)
            }
            _ => Ok(()),
        }
    }

    pub fn forget(directory: &ClusterDirectory) -> Result<()> {
        match fs::remove_file(directory.owner().join(OWNER_CHANGE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.and_then(|()| sync_directory(&directory.owner())),
        }
        .map_err(|error| cannot_write(directory, &error))
    }

    /// The seats that it gives new tickets.
    pub fn ticketed(&self) -> Seats {
        self.tickets.keys().copied().collect()
    }

    /// Writes the files, unless that was done before. The owner's charter goes last, as the sign
    /// of it: since then people may have edited or moved the others.
    pub fn write_files(&self, directory: &ClusterDirectory) -> Result<()> {
        let held: SignedCharter = read_stored(&directory.owner().join(CHARTER))?;
        let (held, ours) = (held.charter(), self.charter.charter());
        if held.owner == ours.owner && held.version >= ours.version {
            return Ok(());
        }
        let unwritable = |error| cannot_write(directory, &error);
        for (&seat, ticket) in &self.tickets {
            directory.renew_node(seat, ticket, &self.charter).map_err(unwritable)?;
        }
        self.revision().write(&directory.config())?;
        match &self.keys {
            Some((keys, client)) => self.write_keys(directory, keys, client),
            None => keep_charter(&directory.owner(), &self.charter),
        }
        .map_err(unwritable)
    }

    fn write_keys(
        &self,
        directory: &ClusterDirectory,
        keys: &OwnerKeys,
        client: &[String; 3],
    ) -> io::Result<()> {
        replace_file(&directory.owner().join(OWNER_KEYS), &keys.to_bytes())?;
        directory.write_client(DEFAULT_CLIENT, client)?;
        for &seat in self.charter.charter().tickets.keys() {
            install_charter(&directory.node(seat), &self.charter)?;
        }
        install_charter(&directory.owner(), &self.charter)
    }

    /// Removed seats stay in `cluster.toml` for now, because the change needs their votes.
    fn revision(&self) -> Revision<'_> {
        let (charter, dropped) = (self.charter.charter(), Seats::default());
        Revision { charter, placed: &self.placed, dropped }
    }
}

fn cannot_write(directory: &ClusterDirectory, error: &io::Error) -> anyhow::Error {
    let root = directory.root().display();
    anyhow!("cannot write in {root}: {error}; mend that, and run this command again")
}
