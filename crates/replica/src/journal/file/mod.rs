//! The format that journal segments and checkpoints share: a header, then sealed records.
//!
//! | Header | Record |
//! |---|---|
//! | `RECIPE\0\0` | a fixed marker, 8 bytes |
//! | format version, 32 bits | the header's last 8 bytes |
//! | cluster id, 16 bytes | length of the payload, 32 bits |
//! | name of the storage secret, 8 bytes | the payload, encrypted |
//! | random salt, 24 bytes | its tag, 16 bytes |
//! | SHA-256 of the above, first 8 bytes | |
//!
//! Numbers are little-endian. The key comes from the storage secret, the header, and the file's
//! kind and number, and a record's nonce is its offset. So no record can be moved, within a file or
//! between files, and since only the incarnation that drew the salt writes to a file, no nonce
//! repeats.

mod reader;
#[cfg(test)]
mod tests;
mod writer;

use recipe_attestation::ClusterId;
use recipe_core::cipher::{Cipher, Secret};
use ring::digest::{SHA256, digest};

pub(crate) use self::reader::FileReader;
pub(crate) use self::writer::FileWriter;
use crate::{FileKind, FileName};

const MAGIC: &[u8; 8] = b"RECIPE\0\0";
const VERSION: u32 = 4;
/// Version 4 only adds to version 3: a batch names its clients, and a checkpoint its earlier generations.
const OLDEST_VERSION: u32 = 3;
pub(super) const HEADER_BYTES: usize = 68;
const MARKER: &[u8; 8] = b"\xb7\x1e\xc0\x8d\x5a\xe3\x94\x6f";
const LENGTH_BYTES: usize = 4;
/// A file changes its key every 2^34 bytes.
const KEY_SPAN_BITS: u32 = 34;

type Header = [u8; HEADER_BYTES];

fn checksum(fields: &[u8]) -> [u8; 8] {
    *digest(&SHA256, fields).as_ref().first_chunk().expect("32 bytes hold 8")
}

/// What each of a file's records starts with. It is the file's own, so that a host can write one
/// file over another without the old records looking like later ones.
fn marker(header: &Header) -> Vec<u8> {
    [MARKER, &header[HEADER_BYTES - 8..]].concat()
}

/// What opens a cluster's files.
#[derive(Clone)]
pub(crate) struct Vault {
    pub cluster: ClusterId,
    pub secret: Secret,
    /// Secrets that were rotated out. They open files, and seal none.
    pub former: Vec<Secret>,
}

fn name_of(secret: &Secret) -> [u8; 8] {
    checksum(&secret.derive(&[b"name"]))
}

struct FileKeys {
    secret: Secret,
    label: Vec<u8>,
    latest: Option<(u64, Cipher)>,
}

impl FileKeys {
    fn new(secret: &Secret, header: &Header, file: FileName) -> Self {
        let label =
            [header, &[u8::from(file.kind == FileKind::Journal)][..], &file.number.to_le_bytes()]
                .concat();
        FileKeys { secret: secret.clone(), label, latest: None }
    }

    fn cipher(&mut self, offset: u64) -> &Cipher {
        let span = offset >> KEY_SPAN_BITS;
        self.latest.take_if(|(held, _)| *held != span);
        let derive = || (span, Cipher::new(&self.secret, &[&self.label, &span.to_le_bytes()]));
        &self.latest.get_or_insert_with(derive).1
    }
}
