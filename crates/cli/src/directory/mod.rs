//! Where things are in a cluster's directory.

mod leftovers;
mod write;

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use recipe_core::Seat;
use recipe_host::explain_denial;
use recipe_replica::owner::DEFAULT_CLIENT;
use recipe_replica::{SignedCharter, Stored};

pub use self::leftovers::{STAGING, is_blank};
pub use self::write::{client_pems, install_charter, keep_charter};
use crate::config::ConfigFile;

pub const CONFIG: &str = "cluster.toml";
/// In `owner/` and in each `node-N/`.
pub const CHARTER: &str = "charter";
/// In `owner/`.
pub const OWNER_KEYS: &str = "keys";
/// In `owner/`.
pub const OWNER_RECORD: &str = "record";
/// In `owner/`, while a change is under way.
pub const OWNER_CHANGE: &str = "change";
/// Holds a directory like `client/` for each further client.
const CLIENTS: &str = "clients";
/// In `client/`.
pub const CLIENT_FILES: [&str; 3] = ["ca.pem", "cert.pem", "key.pem"];
/// In each `node-N/`.
pub const TICKET: &str = "ticket";
/// In each `node-N/`, on a platform with hardware.
pub const COLLATERAL: &str = "collateral";
/// In each `node-N/`.
pub const DATA: &str = "data";

/// A cluster's directory, or the part of it that one machine holds.
pub struct ClusterDirectory {
    root: PathBuf,
}

impl ClusterDirectory {
    pub fn new(root: &Path) -> Self {
        let root = root.to_owned();
        ClusterDirectory { root }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn config(&self) -> PathBuf {
        self.root.join(CONFIG)
    }

    pub fn owner(&self) -> PathBuf {
        self.root.join("owner")
    }

    pub fn client(&self) -> PathBuf {
        self.root.join("client")
    }

    pub fn client_named(&self, name: &str) -> PathBuf {
        if name == DEFAULT_CLIENT { self.client() } else { self.root.join(CLIENTS).join(name) }
    }

    /// The directory of each client whose files are here.
    fn client_homes(&self) -> impl Iterator<Item = PathBuf> {
        let named = fs::read_dir(self.root.join(CLIENTS)).into_iter().flatten().flatten();
        let named = named.filter(|entry| !leftovers::is_fixture(&entry.file_name()));
        named.map(|entry| entry.path()).chain([self.client()]).filter(|home| home.is_dir())
    }

    pub fn node(&self, seat: Seat) -> PathBuf {
        self.root.join(format!("node-{seat}"))
    }

    pub fn read_config(&self) -> Result<ConfigFile> {
        check_access(&self.config())?;
        ConfigFile::read(&self.config())
    }
}

/// Reads the charter that `holder` has, and checks that `cluster.toml` agrees with it.
pub fn read_charter(holder: &Path, config: &ConfigFile) -> Result<SignedCharter> {
    let charter: SignedCharter = read_stored(&holder.join(CHARTER))?;
    config.check_against(&charter)?;
    Ok(charter)
}

/// Fails if this user may not read `path`. The file is sound then, and copying it again is no help.
pub fn check_access(path: &Path) -> Result<()> {
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => bail!(
            "cannot read {}: {}; run it as that file's owner, or mend that with chown or chmod",
            path.display(),
            explain_denial(path, error)
        ),
        _ => Ok(()),
    }
}

/// Reads one of the binary files that `init` wrote.
pub fn read_stored<T: Stored>(path: &Path) -> Result<T> {
    let unusable = |cause: &dyn std::fmt::Display| {
        let path = path.display();
        anyhow!("cannot read {path}: {cause}; restore it from the owner's copy of the directory")
    };
    check_access(path)?;
    let bytes = fs::read(path).map_err(|error| unusable(&error))?;
    T::from_bytes(&bytes).map_err(|error| unusable(&error))
}
