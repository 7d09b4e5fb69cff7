//! The disk work that no acknowledgement waits for: recovery, checkpoints and trimming.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use recipe_replica::{FileKind, FileName};

use super::DataDirectory;

/// A draft is synced this often, because the journal's syncs would queue behind one huge flush.
const MAX_DIRTY_BYTES: u64 = 8 * 1024 * 1024;

/// Names the replica's files, after making them durable: a killed process leaves unsynced bytes in
/// the page cache, and the replica must not count on those.
pub fn list(directory: &DataDirectory) -> io::Result<Vec<FileName>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory.path())? {
        let entry = entry?;
        if let Some(file) = entry.file_name().to_str().and_then(|name| name.parse().ok()) {
            File::open(entry.path())?.sync_all()?;
            files.push(file);
        }
    }
    directory.sync()?;
    Ok(files)
}

/// Reads `length` bytes, or as many as the file has.
pub fn read(
    directory: &DataDirectory,
    name: FileName,
    offset: u64,
    length: usize,
) -> io::Result<Vec<u8>> {
    let mut file = File::open(directory.path_of(name))?;
    file.seek(SeekFrom::Start(offset))?;
    let mut bytes = Vec::with_capacity(length);
    file.take(length as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Writes to a draft, which need not be durable until it is published.
pub fn write(
    directory: &DataDirectory,
    name: FileName,
    offset: u64,
    bytes: &[u8],
) -> io::Result<()> {
    let file = directory.open_for_write(name, offset)?;
    file.write_all_at(bytes, offset)?;
    let end = offset + bytes.len() as u64;
    if end / MAX_DIRTY_BYTES > offset / MAX_DIRTY_BYTES {
        file.sync_data()?;
    }
    Ok(())
}

/// Durably turns a draft into the checkpoint of the same number.
pub fn publish(directory: &DataDirectory, number: u64) -> io::Result<()> {
    let path = |kind| directory.path_of(FileName { kind, number });
    File::open(path(FileKind::Draft))?.sync_all()?;
    fs::rename(path(FileKind::Draft), path(FileKind::Checkpoint))?;
    directory.sync()
}

/// Removes what it can. A file that stays only wastes space.
pub fn remove(directory: &DataDirectory, files: &[FileName]) {
    for &file in files {
        let path = directory.path_of(file);
        match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                tracing::warn!(path = %path.display(), %error, "cannot remove an obsolete file");
            }
            _ => {}
        }
    }
}
