//! Seals values into the arena, and checks them on their way back.

use std::iter::successors;
use std::ops::Range;
use std::sync::Arc;

use super::space::{Slot, Space};
use super::{Arena, MAX_VALUE_BYTES, StoreError};
use crate::Entropy;
use crate::cipher::{Cipher, Secret, Tag};

/// A seal uses up one nonce per started KiB, so one key covers at most about 2^36 bytes.
const NONCES_PER_KEY: u64 = if cfg!(test) { 64 } else { 1 << 26 };

/// Where a value lies, and what proves it. Only this nonce and tag open it, so neither another
/// value nor an older one passes in its place.
///
/// A value that was appended to lies in pieces. This is its last, which leads to the others.
#[derive(Clone)]
pub(super) struct Sealed {
    offset: u64,
    /// With the earlier pieces.
    pub len: u32,
    nonce: u64,
    tag: Tag,
    pub earlier: Option<Arc<Sealed>>,
}

impl Sealed {
    /// The space of the last piece.
    #[inline]
    pub fn slot(&self) -> Slot {
        let len = self.len - self.earlier.as_ref().map_or(0, |earlier| earlier.len);
        Slot { offset: self.offset, len, nonce: self.nonce }
    }

    /// The whole value, then the value without its last piece, and so on.
    pub fn prefixes(&self) -> impl Iterator<Item = &Sealed> {
        successors(Some(self), |sealed| sealed.earlier.as_deref())
    }

    /// The pieces after the first `skipped` bytes, each with its place in what remains.
    #[inline]
    fn pieces_after(&self, skipped: u32) -> impl Iterator<Item = (&Sealed, Range<usize>)> {
        let pieces = self.prefixes().take_while(move |it| it.len > skipped || skipped == 0);
        pieces.map(move |piece| {
            let end = (piece.len - skipped) as usize;
            (piece, end - piece.slot().len as usize..end)
        })
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.prefixes().map(Sealed::slot)
    }
}

/// The arena, and the keys that open what is in it.
#[derive(Clone)]
pub(super) struct Vault {
    arena: Arc<dyn Arena>,
    ciphers: Vec<Arc<Cipher>>,
}

impl Vault {
    pub fn new(arena: Box<dyn Arena>) -> Self {
        Vault { arena: arena.into(), ciphers: Vec::new() }
    }

    /// Appends the value to `out`. It is checked there, where the host cannot change it any more.
    #[inline]
    pub fn open(&self, sealed: &Sealed, out: &mut Vec<u8>) -> Result<(), StoreError> {
        self.open_after(0, sealed, out)
    }

    /// Like [`open`](Self::open), but leaves out the pieces that hold the first `skipped` bytes.
    #[inline]
    pub fn open_after(
        &self,
        skipped: u32,
        sealed: &Sealed,
        out: &mut Vec<u8>,
    ) -> Result<(), StoreError> {
        let start = out.len();
        self.copy(skipped, sealed, out);
        self.check(skipped, sealed, &mut out[start..]).inspect_err(|_| out.truncate(start))
    }

    /// Appends the pieces as the host has them.
    #[inline]
    pub fn copy(&self, skipped: u32, sealed: &Sealed, out: &mut Vec<u8>) {
        let start = out.len();
        out.resize(start + (sealed.len - skipped) as usize, 0);
        for (piece, range) in sealed.pieces_after(skipped) {
            self.arena.read(piece.offset, &mut out[start..][range]);
        }
    }

    /// Checks and decrypts what [`copy`](Self::copy) appended.
    #[inline]
    pub fn check(&self, skipped: u32, sealed: &Sealed, copy: &mut [u8]) -> Result<(), StoreError> {
        sealed.pieces_after(skipped).try_for_each(|(piece, range)| {
            let cipher = &self.ciphers[(piece.nonce / NONCES_PER_KEY) as usize];
            let opened = cipher.open(piece.nonce, &[], &mut copy[range], piece.tag);
            opened.map_err(|_| StoreError::Tampered)
        })
    }
}

/// The writer's side of the vault: the only place that spends nonces.
pub(super) struct Sealer {
    secret: Secret,
    next_nonce: u64,
    longest_bytes: usize,
    scratch: Vec<u8>,
}

impl Sealer {
    pub fn new(entropy: &mut Entropy) -> Self {
        let secret = Secret::generate(entropy);
        Sealer { secret, next_nonce: 0, longest_bytes: 0, scratch: Vec::new() }
    }

    pub fn next_nonce(&self) -> u64 {
        self.next_nonce
    }

    pub fn longest_bytes(&self) -> usize {
        self.longest_bytes
    }

    /// Seals `value` as a piece that follows the `earlier` ones.
    pub fn seal(
        &mut self,
        earlier: Option<Arc<Sealed>>,
        value: &[u8],
        vault: &mut Vault,
        space: &mut Space,
    ) -> Result<Sealed, StoreError> {
        let whole_bytes = earlier.as_ref().map_or(0, |earlier| earlier.len as usize) + value.len();
        if whole_bytes > MAX_VALUE_BYTES {
            return Err(StoreError::TooLarge);
        }
        let len = value.len() as u32;
        let offset = space.allocate(len, &*vault.arena).ok_or(StoreError::Full)?;
        let nonce = self.next_nonce;
        self.next_nonce += 1 + u64::from(len >> 10);
        self.longest_bytes = self.longest_bytes.max(whole_bytes);

        let key_number = (nonce / NONCES_PER_KEY) as usize;
        for number in vault.ciphers.len()..=key_number {
            let label = (number as u64).to_le_bytes();
            vault.ciphers.push(Arc::new(Cipher::new(&self.secret, &[&label])));
        }
        self.scratch.clear();
        self.scratch.extend_from_slice(value);
        let tag = vault.ciphers[key_number].seal(nonce, &[], &mut self.scratch);
        vault.arena.write(offset, &self.scratch);
        Ok(Sealed { offset, len: whole_bytes as u32, nonce, tag, earlier })
    }
}
