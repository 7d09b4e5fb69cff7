//! An arena in a file, so that values can outgrow memory.

use std::fs::File;
use std::io;
use std::path::Path;

use memmap2::{MmapMut, MmapOptions};
use recipe_core::store::MappedArena;
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;

/// An arena over a nameless file in `directory`, whose space is freed however the process ends.
pub fn file_arena(directory: &Path) -> io::Result<MappedArena> {
    let file = tempfile::tempfile_in(directory)?;
    let directory = directory.to_owned();
    Ok(MappedArena::new(move |offset, length| {
        map(&file, offset, length).inspect_err(|error| {
            let directory = directory.display();
            tracing::error!("cannot grow the arena in {directory}: {error}; make room there");
        })
    }))
}

#[allow(unsafe_code)]
fn map(file: &File, offset: u64, length: usize) -> io::Result<MmapMut> {
    // Writing to a hole on a full disk would be a SIGBUS, so every block is claimed now.
    match fallocate(file, FallocateFlags::empty(), offset, length as u64) {
        // Gramine shows a file in host memory as a device, which can only be given a length.
        Err(Errno::NODEV) => file.set_len(offset + length as u64)?,
        claimed => claimed?,
    }
    // SAFETY: mapping is unsafe because others may change or shorten the file. It has no name for
    // them to open, and `MappedArena` reaches it through atomics alone, so changed bytes are data
    // that fails its check. A host that shortens it ends the process, as it can anyway.
    unsafe { MmapOptions::new().offset(offset).len(length).map_mut(file) }
}
