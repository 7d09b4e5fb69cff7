//! Writing a new cluster's directory: all of it or nothing.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Result, anyhow};
use recipe_host::{DirectoryLock, sync_directory};
use recipe_replica::Stored;
use recipe_replica::owner::OwnerRecord;
use tempfile::TempDir;

use super::Founded;
use crate::directory::{CHARTER, CONFIG, ClusterDirectory, DATA, OWNER_KEYS, OWNER_RECORD, TICKET};

const SECRET_FILE: u32 = 0o600;
const PUBLIC_FILE: u32 = 0o644;
const SECRET_DIRECTORY: u32 = 0o700;

impl Founded {
    /// Writes the directory, which must be absent or empty.
    pub fn write(&self, directory: &ClusterDirectory) -> Result<()> {
        let root = directory.root();
        let written = match root.symlink_metadata() {
            Ok(_) => self.fill(root),
            Err(_) => self.create(root),
        };
        let root = root.display();
        written.map_err(|error| match error.kind() {
            ErrorKind::DirectoryNotEmpty => {
                anyhow!("{root} already exists and is never overwritten; name a new directory")
            }
            _ => anyhow!("cannot write {root}: {error}; name a place that you can write to"),
        })
    }

    fn create(&self, root: &Path) -> io::Result<()> {
        let root = std::path::absolute(root)?;
        let parent = root.parent().ok_or(ErrorKind::DirectoryNotEmpty)?;
        fs::create_dir_all(parent)?;
        let mut staged = self.stage_in(parent)?;
        // This fails if someone has put anything there meanwhile.
        fs::rename(staged.path(), &root)?;
        staged.disable_cleanup(true);
        sync_directory(parent)
    }

    /// An existing directory may be a mount point or a shell's working directory, so it stays.
    fn fill(&self, root: &Path) -> io::Result<()> {
        let lock = DirectoryLock::try_acquire(root)?;
        if lock.is_none() || !root.is_dir() || fs::read_dir(root)?.next().is_some() {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        let staged = self.stage_in(root)?;
        let entries = fs::read_dir(staged.path())?.map(|entry| Ok(entry?.file_name()));
        let mut names = entries.collect::<io::Result<Vec<_>>>()?;
        // It is not a cluster's directory until this last name appears.
        names.sort_by_key(|name| name == CONFIG);
        for name in names {
            fs::rename(staged.path().join(&name), root.join(&name))?;
        }
        staged.close()?;
        sync_directory(root)
    }

    fn stage_in(&self, parent: &Path) -> io::Result<TempDir> {
        let staged = TempDir::with_prefix_in(".recipe-init-", parent)?;
        let directory = ClusterDirectory::new(staged.path());
        let secrets = &self.secrets;
        let charter = secrets.charter.to_bytes();

        write_directory(
            &directory.owner(),
            &[
                (OWNER_KEYS, &secrets.keys.to_bytes()),
                (OWNER_RECORD, &OwnerRecord::default().to_bytes()),
                (CHARTER, &charter),
            ],
        )?;
        write_directory(
            &directory.client(),
            &[
                ("ca.pem", secrets.client.ca_pem.as_bytes()),
                ("cert.pem", secrets.client.cert_pem.as_bytes()),
                ("key.pem", secrets.client.key_pem.as_bytes()),
            ],
        )?;
        for (seat, ticket) in self.config.seats.iter().zip(&secrets.tickets) {
            let node = directory.node(seat.id);
            write_directory(&node, &[(TICKET, &ticket.to_bytes()), (CHARTER, &charter)])?;
            write_directory(&node.join(DATA), &[])?;
            sync_directory(&node)?;
        }
        write_file(&directory.config(), self.config.to_toml().as_bytes(), PUBLIC_FILE)?;
        sync_directory(staged.path())?;
        Ok(staged)
    }
}

fn write_directory(path: &Path, files: &[(&str, &[u8])]) -> io::Result<()> {
    DirBuilder::new().mode(SECRET_DIRECTORY).create(path)?;
    for (name, contents) in files {
        write_file(&path.join(name), contents, SECRET_FILE)?;
    }
    sync_directory(path)
}

fn write_file(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
    file.write_all(contents)?;
    file.sync_all()
}
