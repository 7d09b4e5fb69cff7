//! Ed25519 keys, for the owner and for tickets.

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use recipe_core::Entropy;
use recipe_core::cipher::Secret;
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use serde::{Deserialize, Serialize};

pub(crate) const SIGNATURE_BYTES: usize = 64;

/// What a signature is for. It is signed too, so that none can serve for another purpose.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Charter = 1,
    Admission = 2,
    Hello = 3,
}

fn labelled(purpose: Purpose, message: &[u8]) -> Vec<u8> {
    [b"recipe", &[purpose as u8][..], message].concat()
}

/// A secret key: the owner's, or a seat's ticket.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SigningKey {
    seed: [u8; 32],
    /// Deriving it takes as long as a signature.
    #[serde(skip)]
    pair: Arc<OnceLock<Ed25519KeyPair>>,
}

impl SigningKey {
    /// A fresh key.
    pub fn generate(entropy: &mut Entropy) -> Self {
        SigningKey { seed: entropy.bytes(), pair: Arc::default() }
    }

    fn pair(&self) -> &Ed25519KeyPair {
        self.pair.get_or_init(|| {
            Ed25519KeyPair::from_seed_unchecked(&self.seed).expect("any 32 bytes are a seed")
        })
    }

    /// The key that checks its signatures.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.pair().public_key().as_ref().try_into().expect("Ed25519 keys have 32 bytes"))
    }

    /// A secret that follows from this key and `label`, and tells nothing of either.
    pub fn derive_secret(&self, label: &[u8]) -> Secret {
        Secret::from(Secret::from(self.seed).derive(&[b"recipe owner secret ", label]))
    }

    pub(crate) fn sign(&self, purpose: Purpose, message: &[u8]) -> Vec<u8> {
        self.pair().sign(&labelled(purpose, message)).as_ref().to_vec()
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SigningKey(..)")
    }
}

/// A signature does not verify.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the signature does not verify")]
pub struct BadSignature;

/// The public half of a [`SigningKey`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublicKey(pub(crate) [u8; 32]);

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        hex::FromHex::from_hex(text).map(PublicKey).map_err(|_| "a key has 64 hexadecimal digits")
    }
}

impl PublicKey {
    pub(crate) fn verify(
        &self,
        purpose: Purpose,
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), BadSignature> {
        let key = UnparsedPublicKey::new(&ED25519, &self.0);
        key.verify(&labelled(purpose, message), signature).map_err(|_| BadSignature)
    }
}
