//! Synced writes to the journal's segments.

use std::io;

use recipe_replica::FileName;

use super::{Access, Spare, Volume, VolumeFile};

/// How far a segment is written ahead. A sync inside the file's allocated length needs no metadata
/// update, and costs half as much. Each step delays one batch, so it is kept small.
const WRITE_AHEAD_BYTES: usize = 1024 * 1024;
/// For writes of this size, putting as many zeros on the disk first costs more than it saves.
const LARGE_WRITE_BYTES: usize = 128 * 1024;

/// Writes to the journal, keeping the latest segment open.
pub struct JournalWriter {
    segment: Option<Segment>,
    zeros: Box<[u8]>,
}

struct Segment {
    name: FileName,
    file: Box<dyn VolumeFile>,
    length: u64,
}

impl JournalWriter {
    pub fn new() -> Self {
        JournalWriter { segment: None, zeros: vec![0; WRITE_AHEAD_BYTES].into() }
    }

    /// Returns once the bytes, and the name of a new segment, are durable.
    pub fn write(
        &mut self,
        volume: &dyn Volume,
        spare: &Spare,
        name: FileName,
        offset: u64,
        bytes: &[u8],
    ) -> io::Result<()> {
        let segment = match &mut self.segment {
            Some(segment) if segment.name == name && offset > 0 => segment,
            other => {
                let file = match offset {
                    0 => spare.begin(volume, name, bytes)?,
                    _ => volume.open(name, Access::Write)?,
                };
                let length = file.length()?;
                other.insert(Segment { name, file, length })
            }
        };
        if offset > 0 {
            segment.file.write(offset, bytes)?;
        }
        let end = offset + bytes.len() as u64;
        if end >= segment.length && bytes.len() < LARGE_WRITE_BYTES {
            segment.file.write(end, &self.zeros)?;
            segment.length = end + self.zeros.len() as u64;
        }
        segment.file.sync()?;
        if offset == 0 {
            volume.sync()?;
        }
        Ok(())
    }
}
