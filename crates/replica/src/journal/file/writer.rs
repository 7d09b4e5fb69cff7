//! Sealing a new file.

use bytes::BufMut;
use recipe_core::Entropy;
use recipe_core::cipher::TAG_BYTES;

use super::{FileKeys, LENGTH_BYTES, MAGIC, VERSION, Vault, checksum, marker, name_of};
use crate::{DiskRequest, FileName};

/// Seals records into a new file.
pub(crate) struct FileWriter {
    pub file: FileName,
    keys: FileKeys,
    marker: Vec<u8>,
    /// Where `unwritten` goes.
    offset: u64,
    unwritten: Vec<u8>,
}

impl FileWriter {
    pub fn new(file: FileName, vault: &Vault, entropy: &mut Entropy) -> Self {
        let mut bytes = [
            &MAGIC[..],
            &VERSION.to_le_bytes(),
            &vault.cluster.0,
            &name_of(&vault.secret),
            &entropy.bytes::<24>(),
        ]
        .concat();
        bytes.extend(checksum(&bytes));
        let header = bytes.first_chunk().expect("the fields fill a header");
        FileWriter {
            file,
            keys: FileKeys::new(&vault.secret, header, file),
            marker: marker(header),
            offset: 0,
            unwritten: bytes,
        }
    }

    /// Adds a record with whatever `fill` appends, unless that is nothing.
    pub fn record<T>(&mut self, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let start = self.unwritten.len();
        let prefix_bytes = self.marker.len() + LENGTH_BYTES;
        self.unwritten.put_bytes(0, prefix_bytes);
        let outcome = fill(&mut self.unwritten);
        let (mut prefix, payload) = self.unwritten[start..].split_at_mut(prefix_bytes);
        if payload.is_empty() {
            self.unwritten.truncate(start);
            return outcome;
        }
        prefix.put_slice(&self.marker);
        prefix.put_u32_le(payload.len() as u32);
        let offset = self.offset + start as u64;
        let tag = self.keys.cipher(offset).seal(offset, &[], payload);
        self.unwritten.extend_from_slice(&tag);
        outcome
    }

    pub fn reserve(&mut self, bytes: usize) {
        self.unwritten.reserve(bytes + self.marker.len() + LENGTH_BYTES + TAG_BYTES);
    }

    pub fn unwritten_bytes(&self) -> usize {
        self.unwritten.len()
    }

    pub fn file_bytes(&self) -> u64 {
        self.offset + self.unwritten.len() as u64
    }

    /// The bytes that have not been taken yet, and where they go.
    pub fn take(&mut self) -> (u64, Vec<u8>) {
        let (offset, bytes) = (self.offset, std::mem::take(&mut self.unwritten));
        self.offset += bytes.len() as u64;
        (offset, bytes)
    }

    pub fn write(&mut self) -> DiskRequest {
        let (offset, bytes) = self.take();
        DiskRequest::Write { file: self.file, offset, bytes }
    }
}
