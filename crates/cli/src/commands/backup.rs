//! `recipe backup`: one sealed file from a live cluster.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Error, Result, anyhow, bail};
use clap::Args;
use recipe_host::{Temporary, own_like, sync_directory};

use crate::directory::ClusterDirectory;
use crate::output::{self, shell_word};
use crate::owner::Onlooker;
use crate::signals::interruption;

const DRAFT: Temporary = Temporary(".recipe-backup-");

#[derive(Args)]
pub struct Options {
    /// The directory with cluster.toml and owner/
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// The file to write, which must not exist
    file: PathBuf,
}

pub async fn run(options: &Options) -> Result<()> {
    let (directory, interrupted) = (ClusterDirectory::new(&options.directory), interruption()?);
    let bytes = tokio::select! {
        bytes = write(&directory, &options.file) => bytes?,
        () = interrupted => bail!("interrupted, and no backup was written; run this again"),
    };
    output::print_line(format_args!(
        "Wrote {bytes} bytes to {}. Restoring it needs a copy of {}.",
        shell_word(&options.file),
        shell_word(&directory.owner()),
    ))
}

/// Returns the file's size. It gets its name only once it is whole.
async fn write(directory: &ClusterDirectory, path: &Path) -> Result<usize> {
    let unwritable = |error| explain(path, &error);
    if path.symlink_metadata().is_ok() {
        return Err(unwritable(ErrorKind::AlreadyExists.into()));
    }
    let mut parent = std::path::absolute(path).map_err(unwritable)?;
    parent.pop();
    DRAFT.clear_files(&parent);
    let mut file = DRAFT.file_in(&parent).map_err(unwritable)?;
    parent.metadata().and_then(|parent| own_like(file.as_file(), &parent)).map_err(unwritable)?;

    let mut onlooker = Onlooker::of_live_cluster(directory).await?;
    onlooker.steward().begin_backup()?;
    let mut bytes = 0;
    loop {
        let chunk = onlooker.wait_for(|steward| steward.poll_backup().transpose()).await??;
        file.write_all(&chunk.bytes).map_err(unwritable)?;
        bytes += chunk.bytes.len();
        if chunk.is_last {
            break;
        }
    }
    file.as_file().sync_all().map_err(unwritable)?;
    file.persist_noclobber(path).map_err(|error| unwritable(error.error))?;
    sync_directory(&parent).map_err(unwritable)?;
    Ok(bytes)
}

fn explain(path: &Path, error: &io::Error) -> Error {
    let path = path.display();
    match error.kind() {
        ErrorKind::AlreadyExists => {
            anyhow!("{path} already exists and is never overwritten; name a new file")
        }
        _ => anyhow!("cannot write {path}: {error}; name a place with room that you can write to"),
    }
}
