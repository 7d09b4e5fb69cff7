//! The small files that `init` writes: charter, tickets, and the owner's keys and record.
//!
//! Each is a line `recipe KIND VERSION`, its value in postcard, and a SHA-256 of both.

use recipe_attestation::{SignedCharter, SigningKey};
use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::owner::{OwnerKeys, OwnerRecord};
use crate::state::Marks;

/// Why a file cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    /// It is some other file.
    #[error("it is not a Recipe {0} file")]
    WrongKind(&'static str),
    /// It was written by another release.
    #[error("it has format version {0}, which this release cannot read")]
    UnknownVersion(u32),
    /// It was cut short or altered.
    #[error("it is damaged")]
    Damaged,
}

/// A value that is kept in a file of its own.
pub trait Stored: Serialize + DeserializeOwned {
    /// Names it in the file's first line.
    const KIND: &'static str;

    /// The format that is written. All from 1 up to it are read.
    const VERSION: u32 = 1;

    /// The value that is encoded in that version of the format.
    #[doc(hidden)]
    fn decode(_version: u32, bytes: &[u8]) -> Option<Self> {
        crate::wire::decode(bytes)
    }

    /// The file's content.
    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = format!("recipe {} {}\n", Self::KIND, Self::VERSION).into_bytes();
        crate::wire::encode_into(self, &mut bytes);
        bytes.extend_from_slice(digest(&SHA256, &bytes).as_ref());
        bytes
    }

    /// The value in a file.
    fn from_bytes(bytes: &[u8]) -> Result<Self, FormatError> {
        let line = bytes.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
        let version = str::from_utf8(line).ok().and_then(|line| {
            line.strip_prefix(&format!("recipe {} ", Self::KIND))?.trim_end().parse().ok()
        });
        let version = version.ok_or(FormatError::WrongKind(Self::KIND))?;
        if !(1..=Self::VERSION).contains(&version) {
            return Err(FormatError::UnknownVersion(version));
        }
        let (content, _) = bytes
            .split_last_chunk::<SHA256_OUTPUT_LEN>()
            .filter(|(content, sum)| digest(&SHA256, content).as_ref() == *sum)
            .ok_or(FormatError::Damaged)?;
        content
            .get(line.len()..)
            .and_then(|bytes| Self::decode(version, bytes))
            .ok_or(FormatError::Damaged)
    }
}

impl Stored for SignedCharter {
    const KIND: &'static str = "charter";
}

impl Stored for SigningKey {
    const KIND: &'static str = "ticket";
}

impl Stored for OwnerKeys {
    const KIND: &'static str = "owner-keys";
}

impl Stored for OwnerRecord {
    const KIND: &'static str = "owner-record";
    const VERSION: u32 = 2;

    /// Version 1 ended before the last two fields.
    fn decode(version: u32, bytes: &[u8]) -> Option<Self> {
        let added =
            if version == 1 { crate::wire::encode(&(0u64, Marks::default())) } else { Vec::new() };
        crate::wire::decode(&[bytes, &added].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_bad_file_is_named() {
        let bytes = OwnerRecord::default().to_bytes();
        assert_eq!(OwnerRecord::from_bytes(&bytes), Ok(OwnerRecord::default()));
        assert_eq!(SigningKey::from_bytes(&bytes).err(), Some(FormatError::WrongKind("ticket")));
        assert_eq!(OwnerRecord::from_bytes(b""), Err(FormatError::WrongKind("owner-record")));
        assert_eq!(
            OwnerRecord::from_bytes(b"recipe owner-record 99\n"),
            Err(FormatError::UnknownVersion(99))
        );
        assert_eq!(OwnerRecord::from_bytes(&bytes[..bytes.len() - 1]), Err(FormatError::Damaged));
        for place in 0..bytes.len() {
            let mut altered = bytes.clone();
            altered[place] ^= 1;
            assert!(OwnerRecord::from_bytes(&altered).is_err());
        }
    }
}
