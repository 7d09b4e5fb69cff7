//! Writing a new cluster's directory: all of it or nothing.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result, anyhow};
use recipe_host::{
    DirectoryLock, explain_denial, make_directory, own_like, replace_file, sync_directory,
};
use recipe_replica::Stored;
use recipe_replica::owner::DEFAULT_CLIENT;
use tempfile::TempDir;

use super::Founded;
use crate::directory::{
    CHARTER, CONFIG, ClusterDirectory, OWNER_KEYS, OWNER_RECORD, STAGING, client_pems, is_blank,
};

const PUBLIC_FILE: u32 = 0o644;

/// A directory under construction, which vanishes if it is dropped.
pub struct Staging {
    root: PathBuf,
    staged: TempDir,
    /// Keeps other commands from clearing it away.
    _lock: File,
    /// Set if the root exists. It may be a mount point or a shell's working directory, so it stays.
    existing: Option<DirectoryLock>,
}

impl Staging {
    /// `directory` must be absent or empty.
    pub fn begin(directory: &ClusterDirectory) -> Result<Self> {
        let root = directory.root();
        Staging::try_begin(root).map_err(|error| explain(root, &error))
    }

    fn try_begin(root: &Path) -> io::Result<Self> {
        let root = std::path::absolute(root)?;
        let (place, existing) = if root.symlink_metadata().is_ok() {
            let lock = DirectoryLock::try_acquire(&root)?;
            STAGING.clear_directories(&root);
            if lock.is_none() || !root.is_dir() || !is_blank(&root)? {
                return Err(ErrorKind::DirectoryNotEmpty.into());
            }
            (&*root, lock)
        } else {
            let parent = root.parent().ok_or(ErrorKind::DirectoryNotEmpty)?;
            fs::create_dir_all(parent).map_err(|error| explain_denial(parent, error))?;
            STAGING.clear_directories(parent);
            (parent, None)
        };
        let (staged, handle) = STAGING.directory_in(place)?;
        if existing.is_some() {
            // Everything that is made inside then goes to the user whom the root was prepared for.
            own_like(&handle, &root.metadata()?)?;
        }
        Ok(Staging { root, staged, _lock: handle, existing })
    }

    /// Where the files go for now.
    pub fn directory(&self) -> ClusterDirectory {
        ClusterDirectory::new(self.staged.path())
    }

    /// Adds the cluster's files, and puts the whole in place.
    pub fn finish(self, founded: &Founded) -> Result<()> {
        let root = self.root.clone();
        let filled = founded.fill(&self.directory());
        filled.and_then(|()| self.move_into_place()).map_err(|error| explain(&root, &error))
    }

    fn move_into_place(mut self) -> io::Result<()> {
        if self.existing.is_none() {
            // This fails if someone has put anything there meanwhile.
            fs::rename(self.staged.path(), &self.root)?;
            self.staged.disable_cleanup(true);
            return sync_directory(&self.root.join(".."));
        }
        let entries = fs::read_dir(self.staged.path())?.map(|entry| Ok(entry?.file_name()));
        let mut names = entries.collect::<io::Result<Vec<_>>>()?;
        // It is not a cluster's directory until this last name appears.
        names.sort_by_key(|name| name == CONFIG);
        for name in names {
            fs::rename(self.staged.path().join(&name), self.root.join(&name))?;
        }
        self.staged.close()?;
        sync_directory(&self.root)
    }
}

impl Founded {
    /// Writes the directory, which must be absent or empty.
    pub fn write(&self, directory: &ClusterDirectory) -> Result<()> {
        Staging::begin(directory)?.finish(self)
    }

    fn fill(&self, directory: &ClusterDirectory) -> io::Result<()> {
        let (secrets, owner) = (&self.secrets, directory.owner());
        make_directory(&owner)?;
        replace_file(&owner.join(OWNER_KEYS), &secrets.keys.to_bytes())?;
        replace_file(&owner.join(OWNER_RECORD), &secrets.record.to_bytes())?;
        replace_file(&owner.join(CHARTER), &secrets.charter.to_bytes())?;
        directory.write_client(DEFAULT_CLIENT, &client_pems(&secrets.client))?;
        for (seat, ticket) in self.config.seats.iter().zip(&secrets.tickets) {
            directory.write_node(seat.id, ticket, &secrets.charter)?;
        }
        replace_file(&directory.config(), self.config.to_toml().as_bytes())?;
        fs::set_permissions(directory.config(), Permissions::from_mode(PUBLIC_FILE))
    }
}

fn explain(root: &Path, error: &io::Error) -> Error {
    let root = root.display();
    match error.kind() {
        ErrorKind::DirectoryNotEmpty => {
            anyhow!("{root} already exists and is never overwritten; name a new directory")
        }
        _ => anyhow!("cannot write {root}: {error}; name a place that you can write to"),
    }
}
