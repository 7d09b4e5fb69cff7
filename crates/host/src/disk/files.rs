//! Listing and removing files.

use std::io::{self, ErrorKind};

use recipe_replica::{FileKind, FileName};

use super::{Access, Spare, Volume, path_of, spare};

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
