//! What lies in a cluster's directory without being part of it.

use std::ffi::OsStr;
use std::path::Path;
use std::{fs, io};

use recipe_core::{MAX_SEATS, Seat};
use recipe_host::Temporary;

use super::ClusterDirectory;

/// A new cluster's directory, until it is whole.
pub const STAGING: Temporary = Temporary(".recipe-init-");
/// What file systems keep at the top of a volume, even a new one.
const FIXTURES: [&str; 4] = ["lost+found", ".snapshot", ".snapshots", ".zfs"];

pub(super) fn is_fixture(name: &OsStr) -> bool {
    FIXTURES.iter().any(|fixture| name == *fixture)
}

/// Whether a directory holds nothing that anyone has put there.
pub fn is_blank(path: &Path) -> io::Result<bool> {
    for entry in fs::read_dir(path)? {
        if !is_fixture(&entry?.file_name()) {
            return Ok(false);
        }
    }
    Ok(true)
}

impl ClusterDirectory {
    /// Removes the temporary files of commands that were killed. Some of those hold keys.
    pub fn clear_leftovers(&self) {
        STAGING.clear_directories(self.root());
        let nodes = Seat::all(MAX_SEATS.into()).map(|seat| self.node(seat));
        let others = [self.root().to_owned(), self.owner()];
        for place in nodes.chain(others).chain(self.client_homes()) {
            Temporary::REPLACEMENT.clear_files(&place);
        }
    }
}
