//! Seals values into the arena, and checks them on their way back.

use std::sync::Arc;

use super::space::Space;
use super::{Arena, MAX_VALUE_BYTES, StoreError};
use crate::Entropy;
use crate::cipher::{Cipher, Secret, Tag};

/// A seal uses up one nonce per started KiB, so one key covers at most about 2^36 bytes.
const NONCES_PER_KEY: u64 = if cfg!(test) { 64 } else { 1 << 26 };

/// Where a value lies, and what proves it. Only this nonce and tag open it, so neither another
/// value nor an older one passes in its place.
#[derive(Clone, Copy)]
pub(super) struct Sealed {
    pub offset: u64,
    pub len: u32,
    pub nonce: u64,
    tag: Tag,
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
        let start = out.len();
        out.resize(start + sealed.len as usize, 0);
        self.arena.read(sealed.offset, &mut out[start..]);
        let cipher = &self.ciphers[(sealed.nonce / NONCES_PER_KEY) as usize];
        cipher.open(sealed.nonce, &[], &mut out[start..], sealed.tag).map_err(|_| {
            out.truncate(start);
            StoreError::Tampered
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

    pub fn seal(
        &mut self,
        value: &[u8],
        vault: &mut Vault,
        space: &mut Space,
    ) -> Result<Sealed, StoreError> {
        if value.len() > MAX_VALUE_BYTES {
            return Err(StoreError::TooLarge);
        }
        let len = value.len() as u32;
        let offset = space.allocate(len, &*vault.arena).ok_or(StoreError::Full)?;
        let nonce = self.next_nonce;
        self.next_nonce += 1 + u64::from(len >> 10);
        self.longest_bytes = self.longest_bytes.max(value.len());

        let key_number = (nonce / NONCES_PER_KEY) as usize;
        for number in vault.ciphers.len()..=key_number {
            let label = (number as u64).to_le_bytes();
            vault.ciphers.push(Arc::new(Cipher::new(&self.secret, &[&label])));
        }
        self.scratch.clear();
        self.scratch.extend_from_slice(value);
        let tag = vault.ciphers[key_number].seal(nonce, &[], &mut self.scratch);
        vault.arena.write(offset, &self.scratch);
        Ok(Sealed { offset, len, nonce, tag })
    }
}
