//! Host memory that holds sealed values.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use memmap2::{MmapMut, MmapRaw};

/// Untrusted memory. The store writes only sealed bytes to it, and checks all that it reads.
///
/// Offsets are multiples of 8, and the bytes after a range, up to the next multiple, are spare.
pub trait Arena: Send + Sync {
    /// Makes the first `bytes` usable, or returns `false` if there is no room.
    fn grow(&self, bytes: u64) -> bool;

    /// Copies bytes out of the arena.
    fn read(&self, offset: u64, into: &mut [u8]);

    /// Copies bytes into the arena.
    fn write(&self, offset: u64, from: &[u8]);
}

const CHUNK_BYTES: usize = 64 << 20;
const MAX_CHUNKS: usize = 16 << 10;

type Mapper = dyn Fn(u64, usize) -> io::Result<MmapMut> + Send + Sync;

/// An arena of up to 1 TiB in mapped memory, which grows 64 MiB at a time.
pub struct MappedArena {
    /// Chunks never move, so readers on other threads need no lock while the arena grows.
    chunks: Box<[OnceLock<MmapRaw>]>,
    map: Box<Mapper>,
}

impl MappedArena {
    /// An arena in anonymous memory, which takes up only the pages that it uses.
    pub fn anonymous() -> Self {
        MappedArena::new(|_, length| {
            let map = MmapMut::map_anon(length)?;
            // Loading a large store is otherwise mostly page faults. It is only advice.
            #[cfg(target_os = "linux")]
            let _ = map.advise(memmap2::Advice::HugePage);
            Ok(map)
        })
    }

    /// An arena over whatever `map` maps, such as a file. It is called with the offset and the
    /// length of each chunk, when that is first needed.
    pub fn new(map: impl Fn(u64, usize) -> io::Result<MmapMut> + Send + Sync + 'static) -> Self {
        MappedArena {
            chunks: (0..MAX_CHUNKS).map(|_| OnceLock::new()).collect(),
            map: Box::new(map),
        }
    }

    /// The words from `offset` to the end of its chunk, if that is mapped. They are atomic because
    /// the host may change them at any moment.
    #[allow(unsafe_code)]
    fn words(&self, offset: u64) -> Option<&[AtomicU64]> {
        let chunk = self.chunks.get(usize::try_from(offset / CHUNK_BYTES as u64).ok()?)?.get()?;
        // SAFETY: `grow` checked that the mapping is aligned and long enough. It is writable, and
        // lives as long as `self`. This is the only way to it, so every access is atomic.
        let words: &[AtomicU64] =
            unsafe { std::slice::from_raw_parts(chunk.as_mut_ptr().cast(), CHUNK_BYTES / 8) };
        Some(&words[(offset % CHUNK_BYTES as u64) as usize / 8..])
    }
}

impl Arena for MappedArena {
    fn grow(&self, bytes: u64) -> bool {
        let count = usize::try_from(bytes.div_ceil(CHUNK_BYTES as u64)).unwrap_or(usize::MAX);
        let Some(chunks) = self.chunks.get(..count) else { return false };
        let unmapped = chunks.iter().rev().take_while(|chunk| chunk.get().is_none()).count();
        (count - unmapped..count).all(|number| {
            let map = (self.map)((number * CHUNK_BYTES) as u64, CHUNK_BYTES).ok();
            let map = map.filter(|map| {
                map.len() >= CHUNK_BYTES && map.as_ptr().cast::<AtomicU64>().is_aligned()
            });
            map.map(|map| chunks[number].get_or_init(|| map.into())).is_some()
        })
    }

    fn read(&self, mut offset: u64, mut into: &mut [u8]) {
        while let Some(words) = self.words(offset).filter(|_| !into.is_empty()) {
            let (part, rest) = into.split_at_mut(into.len().min(words.len() * 8));
            offset += part.len() as u64;
            let (whole, tail) = part.as_chunks_mut::<8>();
            for (bytes, word) in whole.iter_mut().zip(words) {
                *bytes = word.load(Relaxed).to_ne_bytes();
            }
            if !tail.is_empty() {
                tail.copy_from_slice(&words[whole.len()].load(Relaxed).to_ne_bytes()[..tail.len()]);
            }
            into = rest;
        }
    }

    fn write(&self, mut offset: u64, mut from: &[u8]) {
        while let Some(words) = self.words(offset).filter(|_| !from.is_empty()) {
            let (part, rest) = from.split_at(from.len().min(words.len() * 8));
            offset += part.len() as u64;
            let (whole, tail) = part.as_chunks::<8>();
            for (&bytes, word) in whole.iter().zip(words) {
                word.store(u64::from_ne_bytes(bytes), Relaxed);
            }
            if !tail.is_empty() {
                let mut bytes = [0; 8];
                bytes[..tail.len()].copy_from_slice(tail);
                words[whole.len()].store(u64::from_ne_bytes(bytes), Relaxed);
            }
            from = rest;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_may_straddle_chunks_and_end_inside_a_word() {
        let arena = MappedArena::anonymous();
        assert!(arena.grow(CHUNK_BYTES as u64 + 64));
        let bytes: Vec<u8> = (1..=45).collect();
        arena.write(CHUNK_BYTES as u64 - 16, &bytes);
        let mut read = [0; 45];
        arena.read(CHUNK_BYTES as u64 - 16, &mut read);
        assert_eq!(read[..], bytes);
    }

    #[test]
    fn it_refuses_to_outgrow_its_limit() {
        assert!(!MappedArena::anonymous().grow((CHUNK_BYTES * MAX_CHUNKS) as u64 + 1));
    }
}
