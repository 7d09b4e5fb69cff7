//! Writing and publishing checkpoints.

use std::io;

use recipe_replica::{FileKind, FileName};

use super::{Access, Volume, VolumeFile};

/// A draft goes to the medium in pieces of this size, because the journal's syncs queue behind each.
const FLUSH_BYTES: u64 = 512 * 1024;
/// It is synced this often, in case those pieces pile up.
const MAX_DIRTY_BYTES: u64 = 8 * 1024 * 1024;

/// Keeps the draft open: Linux may forget that a write to a closed file has failed.
#[derive(Default)]
pub struct DraftWriter(Option<(FileName, Box<dyn VolumeFile>)>);

impl DraftWriter {
    fn take(
        &mut self,
        volume: &dyn Volume,
        name: FileName,
        access: Access,
    ) -> io::Result<Box<dyn VolumeFile>> {
        match self.0.take() {
            Some((open, file)) if open == name && access != Access::Create => Ok(file),
            _ => volume.open(name, access),
        }
    }

    /// The bytes need not be durable until the draft is published.
    pub fn write(
        &mut self,
        volume: &dyn Volume,
        name: FileName,
        offset: u64,
        bytes: &[u8],
    ) -> io::Result<()> {
        let mut file = self.take(volume, name, Access::to_write_at(offset))?;
        file.write(offset, bytes)?;
        let end = offset + bytes.len() as u64;
        if end / MAX_DIRTY_BYTES > offset / MAX_DIRTY_BYTES {
            file.sync()?;
        } else if end / FLUSH_BYTES > offset / FLUSH_BYTES {
            file.begin_sync(offset - offset % FLUSH_BYTES..end - end % FLUSH_BYTES);
        }
        self.0 = Some((name, file));
        Ok(())
    }

    /// Durably turns a draft into the checkpoint of the same number.
    pub fn publish(&mut self, volume: &dyn Volume, number: u64) -> io::Result<()> {
        let name = |kind| FileName { kind, number };
        self.take(volume, name(FileKind::Draft), Access::Read)?.sync()?;
        volume.rename(name(FileKind::Draft), name(FileKind::Checkpoint))?;
        volume.sync()
    }
}
