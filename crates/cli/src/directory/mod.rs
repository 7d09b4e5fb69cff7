//! Where things are in a cluster's directory.

mod write;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use recipe_core::Seat;
use recipe_replica::owner::DEFAULT_CLIENT;
use recipe_replica::{SignedCharter, Stored};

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

    pub fn node(&self, seat: Seat) -> PathBuf {
        self.root.join(format!("node-{seat}"))
    }

    pub fn read_config(&self) -> Result<ConfigFile> {
        ConfigFile::read(&self.config())
    }
}

/// Reads the charter that `holder` has, and checks that `cluster.toml` agrees with it.
pub fn read_charter(holder: &Path, config: &ConfigFile) -> Result<SignedCharter> {
    let charter: SignedCharter = read_stored(&holder.join(CHARTER))?;
    config.check_against(&charter)?;
    Ok(charter)
}

/// Reads one of the binary files that `init` wrote.
pub fn read_stored<T: Stored>(path: &Path) -> Result<T> {
    let unusable = |cause: &dyn std::fmt::Display| {
        let path = path.display();
        anyhow!("cannot read {path}: {cause}; restore it from the owner's copy of the directory")
    };
    let bytes = fs::read(path).map_err(|error| unusable(&error))?;
    T::from_bytes(&bytes).map_err(|error| unusable(&error))
}
