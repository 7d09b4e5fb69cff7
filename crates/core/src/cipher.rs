//! AES-128-GCM and HKDF-SHA-256 from ring, in the one shape that Recipe uses them.
//!
//! This is the layer under the [`shield`](crate::shield), the [`store`](crate::store) and the
//! journal. Prefer those: here, never repeating a nonce is the caller's duty.

use std::fmt;

use ring::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::hkdf::{HKDF_SHA256, Prk};
use serde::{Deserialize, Serialize};

use crate::{Entropy, audit};

/// False only with the feature `dangerous-no-sealing`, which exists to measure what sealing costs.
/// A [`Cipher`] then leaves bytes as they are, and accepts any tag.
pub const SEALS: bool = !cfg!(feature = "dangerous-no-sealing");

/// The size of an authentication tag.
pub const TAG_BYTES: usize = 16;

/// Proves that sealed bytes are unchanged.
pub type Tag = [u8; TAG_BYTES];

/// 256 secret bits from which keys are derived.
#[derive(Clone, Serialize, Deserialize)]
pub struct Secret([u8; 32]);

impl Secret {
    /// A fresh secret.
    pub fn generate(entropy: &mut Entropy) -> Self {
        Secret(entropy.bytes())
    }

    /// The bytes that this secret gives for `label`. The label's parts are simply joined, so all
    /// labels of one secret must keep their parts' sizes fixed.
    pub fn derive(&self, label: &[&[u8]]) -> [u8; 32] {
        let mut bytes = [0; 32];
        Prk::new_less_safe(HKDF_SHA256, &self.0)
            .expand(label, HKDF_SHA256)
            .and_then(|output| output.fill(&mut bytes))
            .expect("one block is within HKDF's limit");
        bytes
    }
}

/// The bytes must be uniformly random, as a key's or [derived](Secret::derive) ones are.
impl From<[u8; 32]> for Secret {
    fn from(bytes: [u8; 32]) -> Self {
        Secret(bytes)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// Sealed bytes were changed, or were sealed under another key or nonce.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the seal does not verify")]
pub struct BrokenSeal;

/// One key.
pub struct Cipher {
    key: LessSafeKey,
    /// Tells keys apart in an audit, and says nothing about them.
    fingerprint: [u8; 16],
}

impl Cipher {
    /// The key that `secret` gives for `label`.
    pub fn new(secret: &Secret, label: &[&[u8]]) -> Self {
        let bytes = secret.derive(label);
        let (key, fingerprint) = bytes.split_at(16);
        Cipher {
            key: LessSafeKey::new(
                UnboundKey::new(&AES_128_GCM, key).expect("the key has 128 bits"),
            ),
            fingerprint: fingerprint.try_into().expect("half of 32 bytes"),
        }
    }

    /// Encrypts `bytes` in place. No `nonce` may be used twice under one key.
    #[inline]
    pub fn seal(&self, nonce: u64, associated: &[u8], bytes: &mut [u8]) -> Tag {
        if !SEALS {
            return Tag::default();
        }
        let tag = self
            .key
            .seal_in_place_separate_tag(expand(nonce), Aad::from(associated), bytes)
            .expect("no buffer reaches GCM's limit of 64 GiB");
        let tag = tag.as_ref().try_into().expect("GCM's tag has 128 bits");
        audit::note_seal(self.fingerprint, nonce, tag);
        tag
    }

    /// Checks `bytes` and decrypts them in place. On failure their content is meaningless.
    #[inline]
    pub fn open(
        &self,
        nonce: u64,
        associated: &[u8],
        bytes: &mut [u8],
        tag: Tag,
    ) -> Result<(), BrokenSeal> {
        if !SEALS {
            return Ok(());
        }
        self.key
            .open_in_place_separate_tag(
                expand(nonce),
                Aad::from(associated),
                tag.into(),
                bytes,
                0..,
            )
            .map(drop)
            .map_err(|_| BrokenSeal)
    }
}

fn expand(nonce: u64) -> Nonce {
    let mut bytes = [0; 12];
    bytes[4..].copy_from_slice(&nonce.to_be_bytes());
    Nonce::assume_unique_for_key(bytes)
}
