//! The format that journal segments and checkpoints share: a header, then sealed records.
//!
//! | Header | Record |
//! |---|---|
//! | `RECIPE\0\0` | a fixed marker, 8 bytes |
//! | format version, 32 bits | the header's last 8 bytes, except in version 1 |
//! | cluster id, 16 bytes | length of the payload, 32 bits |
//! | name of the storage secret, 8 bytes | the payload, encrypted |
//! | random salt, 24 bytes | its tag, 16 bytes |
//! | SHA-256 of the above, first 8 bytes | |
//!
//! Numbers are little-endian. The key comes from the storage secret, the header, and the file's
//! kind and number, and a record's nonce is its offset. So no record can be moved, within a file or
//! between files, and since only the incarnation that drew the salt writes to a file, no nonce
//! repeats.

use bytes::{Buf, BufMut, BytesMut};
use recipe_attestation::ClusterId;
use recipe_core::Entropy;
use recipe_core::cipher::{Cipher, Secret, TAG_BYTES};
use ring::digest::{SHA256, digest};

use super::{DiskRequest, FileKind, FileName};
use crate::Failure;

const MAGIC: &[u8; 8] = b"RECIPE\0\0";
const VERSION: u32 = 3;
const HEADER_BYTES: usize = 68;
const MARKER: &[u8; 8] = b"\xb7\x1e\xc0\x8d\x5a\xe3\x94\x6f";
const LENGTH_BYTES: usize = 4;
/// Far above any real record. It bounds what a host can make a reader buffer.
const MAX_RECORD_BYTES: usize = 1 << 30;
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

/// Opens a file's records as its bytes come in, up to the first that does not verify.
pub(crate) struct FileReader {
    pub file: FileName,
    keys: Option<FileKeys>,
    /// Without a sound header it is the fixed part, which finds the records of any file.
    marker: Vec<u8>,
    /// Where `buffer` came from.
    offset: u64,
    buffer: BytesMut,
    ended: bool,
    /// Where the records stopped, and whether one was begun after that.
    stop: Option<(u64, bool)>,
    pub has_former_key: bool,
    pub has_unknown_key: bool,
}

impl FileReader {
    pub fn new(file: FileName) -> Self {
        FileReader {
            file,
            keys: None,
            marker: MARKER.to_vec(),
            offset: 0,
            buffer: BytesMut::new(),
            ended: false,
            stop: None,
            has_former_key: false,
            has_unknown_key: false,
        }
    }

    pub fn bytes_read(&self) -> u64 {
        self.offset + self.buffer.len() as u64
    }

    pub fn feed(&mut self, bytes: &[u8], ended: bool) {
        self.buffer.extend_from_slice(bytes);
        self.ended = ended;
    }

    fn take(&mut self, bytes: usize) -> BytesMut {
        self.offset += bytes as u64;
        self.buffer.split_to(bytes)
    }

    /// The next record's offset and payload. `None` when more bytes are needed, or none will do.
    pub fn next_record(&mut self, vault: &Vault) -> Result<Option<(u64, BytesMut)>, Failure> {
        if self.keys.is_none() && self.stop.is_none() {
            self.read_header(vault)?;
        }
        if self.keys.is_some() && self.stop.is_none() {
            let offset = self.offset;
            match self.open_record() {
                Ok(record) => return Ok(record.map(|payload| (offset, payload))),
                Err(()) => self.stop_at(offset),
            }
        }
        if let Some((_, followed)) = &mut self.stop {
            *followed |= memchr::memmem::find(&self.buffer, &self.marker).is_some();
            self.take(self.buffer.len().saturating_sub(self.marker.len() - 1));
        }
        Ok(None)
    }

    /// Skips the marker of the record that failed, so that only a later one is found.
    fn stop_at(&mut self, offset: u64) {
        self.stop = Some((offset, false));
        self.take(self.buffer.len().min(1));
    }

    fn read_header(&mut self, vault: &Vault) -> Result<(), Failure> {
        let Some(&header): Option<&Header> = self.buffer.first_chunk() else { return Ok(()) };
        self.take(HEADER_BYTES);
        let (fields, sum) = header.split_at(HEADER_BYTES - 8);
        let Some(mut fields) = fields.strip_prefix(MAGIC).filter(|_| sum == checksum(fields))
        else {
            self.stop_at(0);
            return Ok(());
        };
        let (file, version) = (self.file, fields.get_u32_le());
        let cluster = ClusterId(fields.get_u128().to_be_bytes());
        if !(1..=VERSION).contains(&version) {
            return Err(Failure::UnknownFormat { file, version });
        } else if cluster != vault.cluster {
            return Err(Failure::ForeignFile { file, cluster });
        }
        if version > 1 {
            self.marker = marker(&header);
        }
        let mut secrets = [&vault.secret].into_iter().chain(&vault.former).enumerate();
        match secrets.find(|(_, secret)| fields.starts_with(&name_of(secret))) {
            Some((age, secret)) => {
                (self.keys, self.has_former_key) =
                    (Some(FileKeys::new(secret, &header, file)), age > 0);
            }
            None => (self.stop, self.has_unknown_key) = (Some((0, true)), true),
        }
        Ok(())
    }

    fn open_record(&mut self) -> Result<Option<BytesMut>, ()> {
        let incomplete = if self.ended { Err(()) } else { Ok(None) };
        let prefix_bytes = self.marker.len() + LENGTH_BYTES;
        let Some(prefix) = self.buffer.get(..prefix_bytes) else { return incomplete };
        let length = prefix.strip_prefix(&self.marker[..]).ok_or(())?.get_u32_le() as usize;
        if length > MAX_RECORD_BYTES {
            return Err(());
        }
        let Some(record) = self.buffer.get(prefix_bytes..prefix_bytes + length + TAG_BYTES) else {
            return incomplete;
        };
        // Opened in a copy: a record with a damaged length may span the markers of later ones.
        let (sealed, &tag) = record.split_last_chunk().ok_or(())?;
        let mut payload = BytesMut::from(sealed);
        let cipher = self.keys.as_mut().ok_or(())?.cipher(self.offset);
        cipher.open(self.offset, &[], &mut payload, tag).map_err(drop)?;
        self.take(prefix_bytes + length + TAG_BYTES);
        Ok(Some(payload))
    }

    /// Where the records stopped verifying.
    pub fn stopped_at(&self) -> u64 {
        self.stop.map_or(self.offset, |(offset, _)| offset)
    }

    /// Whether a record was begun after one that does not verify. The journal has only one write
    /// under way at a time, so no crash leaves that behind.
    pub fn is_damaged(&self) -> bool {
        self.stop.is_some_and(|(_, followed)| followed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_written_over_another_shows_its_own_damage_alone() {
        let entropy = &mut Entropy::from_system();
        let vault = Vault {
            cluster: ClusterId([0; 16]),
            secret: Secret::generate(entropy),
            former: Vec::new(),
        };
        let name = FileName { number: 1, kind: FileKind::Journal };
        let [mut bytes, new] = [20, 3].map(|records| {
            let mut writer = FileWriter::new(name, &vault, entropy);
            (0..records).for_each(|_| writer.record(|out| out.extend([records; 50])));
            writer.take().1
        });
        bytes[..new.len()].copy_from_slice(&new);
        let read = |bytes: &[u8]| {
            let mut reader = FileReader::new(name);
            reader.feed(bytes, true);
            let records = std::iter::from_fn(|| reader.next_record(&vault).unwrap()).count();
            (records, reader.is_damaged())
        };
        assert_eq!(read(&bytes), (3, false));
        for (place, expected) in
            [(new.len() - 1, (2, false)), (HEADER_BYTES + 30, (0, true)), (40, (0, true))]
        {
            let mut altered = bytes.clone();
            altered[place] ^= 1;
            assert_eq!(read(&altered), expected);
        }
    }
}
