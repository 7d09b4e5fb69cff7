//! Durably writing the parts of a cluster's directory. All of them are for their owner's eyes only.

use std::fs;
use std::io;
use std::path::Path;

use recipe_attestation::SigningKey;
use recipe_core::Seat;
use recipe_host::{explain_denial, make_directory, own_directory_like, replace_file, update_file};
use recipe_replica::owner::ClientFiles;
use recipe_replica::{Charter, SignedCharter, Stored};

use super::{CHARTER, CLIENT_FILES, ClusterDirectory, DATA, TICKET, is_blank};

impl ClusterDirectory {
    pub fn write_client(&self, name: &str, pems: &[String; 3]) -> io::Result<()> {
        let home = self.client_named(name);
        home.parent().map_or(Ok(()), make_directory)?;
        make_directory(&home)?;
        let mut files = CLIENT_FILES.iter().zip(pems);
        files.try_for_each(|(file, pem)| replace_file(&home.join(file), pem.as_bytes()))
    }

    /// Replaces `ca.pem` for each client whose files are here.
    pub fn write_authorities(&self, bundle: &str) -> io::Result<()> {
        make_directory(&self.client())?;
        let mut homes = self.client_homes();
        homes.try_for_each(|home| replace_file(&home.join(CLIENT_FILES[0]), bundle.as_bytes()))
    }

    pub fn write_node(
        &self,
        seat: Seat,
        ticket: &SigningKey,
        charter: &SignedCharter,
    ) -> io::Result<()> {
        let home = self.node(seat);
        make_directory(&home)?;
        make_directory(&home.join(DATA))?;
        replace_file(&home.join(CHARTER), &charter.to_bytes())?;
        // It is not this ticket's directory until this last name appears.
        replace_file(&home.join(TICKET), &ticket.to_bytes())
    }

    /// Gives a ticket a directory of its own. One that is in the way becomes `node-N.old-K`.
    pub fn renew_node(
        &self,
        seat: Seat,
        ticket: &SigningKey,
        charter: &SignedCharter,
    ) -> io::Result<()> {
        let home = self.node(seat);
        if fs::read(home.join(TICKET)).is_ok_and(|held| held == ticket.to_bytes()) {
            return Ok(());
        }
        let is_taken = |path: &Path| path.symlink_metadata().is_ok();
        // One without a ticket or data is a new volume, or was begun by a run that was interrupted.
        let data = home.join(DATA);
        let has_data = is_taken(&data) && !is_blank(&data).unwrap_or(false);
        let is_in_the_way =
            has_data || is_taken(&home.join(TICKET)) || is_taken(&home) && !home.is_dir();
        let mut places = (1..).map(|number| home.with_extension(format!("old-{number}")));
        if let Some(aside) = places.find(|path| !is_taken(path)).filter(|_| is_in_the_way) {
            fs::rename(&home, &aside).map_err(|error| explain_denial(self.root(), error))?;
            make_directory(&home)?;
            if let Ok(former) = aside.metadata() {
                own_directory_like(&home, &former)?;
            }
            let (home, aside) = (home.display(), aside.display());
            crate::output::note(format_args!("Moved the former {home} to {aside}."));
        }
        self.write_node(seat, ticket, charter)
    }
}

/// The contents of [`CLIENT_FILES`].
pub fn client_pems(client: &ClientFiles) -> [String; 3] {
    [&client.ca_pem, &client.cert_pem, &client.key_pem].map(String::clone)
}

/// Stores a charter, unless `holder` has a later one or has moved on to another owner's key.
pub fn keep_charter(holder: &Path, charter: &SignedCharter) -> io::Result<()> {
    let new = charter.charter();
    replace_charter(holder, charter, |held| held.owner == new.owner && held.version <= new.version)
}

/// Stores a charter under a new owner's key, unless `holder` has got that far already.
pub fn install_charter(holder: &Path, charter: &SignedCharter) -> io::Result<()> {
    let new = charter.charter();
    if holder.join(CHARTER).exists() {
        return replace_charter(holder, charter, |held| held.owner != new.owner);
    }
    make_directory(holder)?;
    replace_file(&holder.join(CHARTER), &charter.to_bytes())
}

fn replace_charter(
    holder: &Path,
    charter: &SignedCharter,
    is_outdated: impl FnOnce(&Charter) -> bool,
) -> io::Result<()> {
    update_file(&holder.join(CHARTER), |held| {
        let held = SignedCharter::from_bytes(held).ok();
        Ok(held.is_none_or(|held| is_outdated(held.charter())).then(|| charter.to_bytes()))
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use recipe_core::Entropy;
    use recipe_replica::ClusterId;

    use super::*;
    use crate::directory::read_stored;

    fn signed(owner: &SigningKey, version: u64) -> SignedCharter {
        let charter = Charter {
            clauses: Vec::new(),
            cluster: ClusterId([0; 16]),
            version,
            owner: owner.public(),
            protocol: "raft".into(),
            platform: "software".into(),
            durability: Default::default(),
            seats: Seat::all(1).collect(),
            earlier: Vec::new(),
            tickets: BTreeMap::new(),
        };
        SignedCharter::new(charter, owner).unwrap()
    }

    #[test]
    fn a_stored_charter_never_goes_back_to_an_earlier_version_or_key() {
        let holder = tempfile::tempdir().unwrap();
        let holder = holder.path();
        let held = || read_stored::<SignedCharter>(&holder.join(CHARTER)).unwrap();
        let [old, new] = [(); 2].map(|()| SigningKey::generate(&mut Entropy::from_system()));
        install_charter(holder, &signed(&old, 1)).unwrap();
        for version in [3, 2] {
            keep_charter(holder, &signed(&old, version)).unwrap();
            assert_eq!(held(), signed(&old, 3));
        }
        install_charter(holder, &signed(&new, 4)).unwrap();
        keep_charter(holder, &signed(&new, 5)).unwrap();
        keep_charter(holder, &signed(&old, 9)).unwrap();
        install_charter(holder, &signed(&new, 4)).unwrap();
        assert_eq!(held(), signed(&new, 5));
    }
}
