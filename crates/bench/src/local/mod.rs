//! Running a system on this machine, and leaving nothing behind.

mod janitor;
mod ports;
mod yard;

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use rustix::fs::{Access, access, statfs};

pub use self::{
    ports::BasePort,
    yard::{Role, Yard},
};

/// `TMPFS_MAGIC` and `RAMFS_MAGIC`, as `statfs` reports them.
const IN_MEMORY: [u32; 2] = [0x0102_1994, 0x8584_58f6];

/// What a system needs is not installed, so it is skipped.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Missing(pub(crate) String);

pub(crate) fn find_program(name: &'static str) -> Result<PathBuf> {
    let directories = env::var_os("PATH").unwrap_or_default();
    let mut candidates = env::split_paths(&directories).map(|directory| directory.join(name));
    let found = candidates.find(|path| path.is_file() && access(path, Access::EXEC_OK).is_ok());
    Ok(std::path::absolute(found.ok_or_else(|| Missing(format!("{name} is not on the PATH")))?)?)
}

/// The first line that `program --version` prints.
pub(crate) fn version_of(program: &Path) -> Result<String> {
    let output = Command::new(program).arg("--version").output();
    let output = output.with_context(|| format!("cannot run {}", program.display()))?;
    Ok(String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or_default().to_owned())
}

/// Whether `path` is on a file system that has no disk behind it.
pub fn is_in_memory(path: &Path) -> bool {
    statfs(path).is_ok_and(|found| IN_MEMORY.contains(&(found.f_type as u32)))
}

/// A temporary directory that is on a disk: in memory, a sync would cost nothing.
pub(crate) fn disk_directory() -> Result<PathBuf> {
    let is_on_disk = |path: &PathBuf| path.is_dir() && !is_in_memory(path);
    let found = [env::temp_dir(), "/var/tmp".into()].into_iter().find(is_on_disk);
    found.context("no temporary directory is on a disk; name a directory with --data-dir")
}
