//! The disk work that no acknowledgement waits for: recovery, checkpoints and trimming.

use std::io::{self, ErrorKind};

use recipe_replica::{FileKind, FileName};

use super::{Access, Spare, Volume, path_of, spare};

/// A draft goes to the medium in pieces of this size, because the journal's syncs queue behind each.
const FLUSH_BYTES: u64 = 512 * 1024;
/// It is synced this often, in case those pieces pile up.
const MAX_DIRTY_BYTES: u64 = 8 * 1024 * 1024;
/// Unless a segment was the spare, its last write and the zeros ahead lie within this much of its end.
const LAST_WRITE_BYTES: u64 = 32 * 1024 * 1024;

/// Names the replica's files, after making them durable: a killed process leaves unsynced bytes in
/// the page cache, and the replica must not count on those.
pub fn list(volume: &dyn Volume) -> io::Result<Vec<FileName>> {
    let mut files = volume.list()?;
    files.retain(|&file| file != spare::NAME);
    for &file in &files {
        let mut opened = volume.open(file, Access::Read)?;
        opened.sync()?;
        // After a failed sync Linux keeps the lost bytes in its cache, and syncs them no more.
        if file.kind == FileKind::Journal {
            let length = opened.length()?;
            opened.uncache(if length > spare::MAX_BYTES {
                length - LAST_WRITE_BYTES
            } else {
                0
            })?;
        }
    }
    volume.sync()?;
    Ok(files)
}

/// Writes to a draft, which need not be durable until it is published.
pub fn write(volume: &dyn Volume, name: FileName, offset: u64, bytes: &[u8]) -> io::Result<()> {
    let mut file = volume.open(name, Access::to_write_at(offset))?;
    file.write(offset, bytes)?;
    let end = offset + bytes.len() as u64;
    if end / MAX_DIRTY_BYTES > offset / MAX_DIRTY_BYTES {
        file.sync()?;
    } else if end / FLUSH_BYTES > offset / FLUSH_BYTES {
        file.begin_sync(offset - offset % FLUSH_BYTES..end - end % FLUSH_BYTES);
    }
    Ok(())
}

/// Durably turns a draft into the checkpoint of the same number.
pub fn publish(volume: &dyn Volume, number: u64) -> io::Result<()> {
    let name = |kind| FileName { kind, number };
    volume.open(name(FileKind::Draft), Access::Read)?.sync()?;
    volume.rename(name(FileKind::Draft), name(FileKind::Checkpoint))?;
    volume.sync()
}

/// Removes what it can. A file that stays only wastes space.
pub fn remove(volume: &dyn Volume, spare: &Spare, files: &[FileName]) {
    for &file in files {
        match spare
            .keep(volume, file)
            .and_then(|is_kept| if is_kept { Ok(()) } else { volume.remove(file) })
        {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                let path = path_of(volume, file);
                tracing::warn!(path = %path.display(), %error, "cannot remove an obsolete file");
            }
            _ => {}
        }
    }
}
