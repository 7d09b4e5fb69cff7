//! Opening a file, whatever has been done to it.

use bytes::{Buf, BytesMut};
use recipe_attestation::ClusterId;
use recipe_core::cipher::TAG_BYTES;

use super::{
    FileKeys, HEADER_BYTES, Header, LENGTH_BYTES, MAGIC, MARKER, OLDEST_VERSION, VERSION, Vault,
    checksum, marker, name_of,
};
use crate::{Failure, FileName};

/// Far above any real record. It bounds what a host can make a reader buffer.
const MAX_RECORD_BYTES: usize = 1 << 30;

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

    /// Fails if a sound header names another cluster or another format.
    pub fn read_header(&mut self, vault: &Vault) -> Result<(), Failure> {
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
        if !(OLDEST_VERSION..=VERSION).contains(&version) {
            return Err(Failure::UnknownFormat { file, version });
        } else if cluster != vault.cluster {
            return Err(Failure::ForeignFile { file, cluster });
        }
        self.marker = marker(&header);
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
