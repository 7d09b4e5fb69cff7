//! A signed change, from before its first file is written until the cluster has made it.
//!
//! A change touches several files. It is first stored whole, as `owner/change`, so that whatever
//! interrupts it, the next command can write the rest, and the same command wait for the same change.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;

use anyhow::{Context, Result, anyhow, ensure};
use recipe_attestation::{PublicKey, SigningKey};
use recipe_core::{Seat, Seats};
use recipe_host::{DirectoryLock, replace_file, sync_directory};
use recipe_replica::owner::{Amended, DEFAULT_CLIENT, OwnerKeys};
use recipe_replica::{Charter, SignedCharter, Stored};
use serde::{Deserialize, Serialize};

use crate::config::{Host, Revision, SeatConfig};
use crate::directory::{
    CHARTER, ClusterDirectory, OWNER_CHANGE, OWNER_KEYS, check_access, client_pems,
    install_charter, keep_charter, read_stored,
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
///
/// Its holder may wait for seats without end, so a command that locks someone out does not take it.
/// If both sign at the same moment, the cluster takes one of the charters.
pub fn lock_for_change(directory: &ClusterDirectory) -> Result<DirectoryLock> {
    directory.read_config()?;
    let root = directory.root().display();
    DirectoryLock::try_acquire(directory.root())
        .map_err(|error| anyhow!("cannot lock {root}: {error}; check its permissions"))?
        .with_context(|| {
            format!("another command is changing {root}; wait for it, or stop it with Ctrl-C")
        })
}

/// Makes processes take turns at a change's files. Nobody waits for the cluster while holding it.
fn lock_files(directory: &ClusterDirectory) -> Result<File> {
    let path = directory.owner().join(OWNER_KEYS);
    check_access(&path)?;
    let locked = File::open(&path).and_then(|file| file.lock().map(|()| file));
    locked.map_err(|error| {
        anyhow!("cannot lock {}: {error}; mend that, and run this command again", path.display())
    })
}

fn held_charter(directory: &ClusterDirectory) -> Result<SignedCharter> {
    read_stored(&directory.owner().join(CHARTER))
}

/// Fails if the owner's keys are no longer `owner`. The charter that came with the new ones may
/// lack what was just signed under the old.
pub fn check_not_rotated(directory: &ClusterDirectory, owner: PublicKey) -> Result<()> {
    Change::complete_rotation(directory)?;
    let _turn = lock_files(directory)?;
    ensure!(
        held_charter(directory)?.charter().owner == owner,
        "the owner's keys were rotated meanwhile; run this again once the cluster serves under them"
    );
    Ok(())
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
        let _turn = lock_files(directory)?;
        ensure!(
            held_charter(directory)?.charter().version < change.charter.charter().version,
            "another command changed the cluster at the same time; run this again"
        );
        change.store(directory)?;
        change.write_files(directory)?;
        Ok(change)
    }

    fn store(&self, directory: &ClusterDirectory) -> Result<()> {
        replace_file(&directory.owner().join(OWNER_CHANGE), &self.to_bytes())
            .map_err(|error| cannot_write(directory, &error))
    }

    /// The change that was begun and not seen to its end, if any.
    pub fn unfinished(directory: &ClusterDirectory) -> Result<Option<Self>> {
        let path = directory.owner().join(OWNER_CHANGE);
        // Another process may finish it at any moment, so its absence is checked afterwards.
        read_stored(&path)
            .map(Some)
            .or_else(|error| if path.exists() { Err(error) } else { Ok(None) })
    }

    /// Writes the rest of an interrupted change, without which a seat may lack its files.
    pub fn complete(directory: &ClusterDirectory) -> Result<Option<Self>> {
        Change::complete_if(directory, |_| true)
    }

    /// The same, but only for a rotation, without which the keys and the charters disagree.
    pub fn complete_rotation(directory: &ClusterDirectory) -> Result<Option<Self>> {
        Change::complete_if(directory, |change| change.keys.is_some())
    }

    /// The same, but only for a change that gives `seat` its directory.
    pub fn complete_for(directory: &ClusterDirectory, seat: Seat) -> Result<Option<Self>> {
        Change::complete_if(directory, |change| change.tickets.contains_key(&seat))
    }

    fn complete_if(
        directory: &ClusterDirectory,
        concerns: impl FnOnce(&Change) -> bool,
    ) -> Result<Option<Self>> {
        let Some(change) = Change::unfinished(directory)?.filter(concerns) else { return Ok(None) };
        let _turn = lock_files(directory)?;
        change.write_files(directory)?;
        Ok(Some(change))
    }

    /// Notes that the cluster serves under `owner`, so that the next rotation makes new keys.
    pub fn finish_rotation(directory: &ClusterDirectory, owner: PublicKey) -> Result<()> {
        match Change::unfinished(directory)? {
            Some(change) if change.keys.is_some() && change.charter.charter().owner == owner => {
                change.finish(directory, None)
            }
            _ => Ok(()),
        }
    }

    /// Notes that it is over, unless another change has taken its place. One that it had `displaced`
    /// becomes the unfinished change again.
    pub fn finish(&self, directory: &ClusterDirectory, displaced: Option<Change>) -> Result<()> {
        let _turn = lock_files(directory)?;
        if Change::unfinished(directory)?.is_none_or(|stored| stored.charter != self.charter) {
            return Ok(());
        }
        match displaced {
            Some(displaced) => displaced.store(directory),
            None => fs::remove_file(directory.owner().join(OWNER_CHANGE))
                .and_then(|()| sync_directory(&directory.owner()))
                .map_err(|error| cannot_write(directory, &error)),
        }
    }

    /// Whether `latest` is its charter, or one that has built on that and kept its seats and tickets.
    pub fn is_part_of(&self, latest: &Charter) -> bool {
        let ours = self.charter.charter();
        let is_kept = |seat| latest.tickets.get(seat) == ours.tickets.get(seat);
        (latest.owner, latest.seats) == (ours.owner, ours.seats)
            && latest.version >= ours.version
            && self.tickets.keys().all(is_kept)
    }

    /// The seats that it gives new tickets.
    pub fn ticketed(&self) -> Seats {
        self.tickets.keys().copied().collect()
    }

    /// Writes the files, unless that was done before. The owner's charter goes last, as the sign
    /// of it: since then people may have edited or moved the others.
    fn write_files(&self, directory: &ClusterDirectory) -> Result<()> {
        let held = held_charter(directory)?;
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
