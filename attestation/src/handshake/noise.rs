//! Noise from the `snow` crate, drawing on the randomness that it is given.

use std::cell::Cell;

use recipe_core::Entropy;
use snow::params::{CipherChoice, DHChoice, HashChoice};
use snow::resolvers::{CryptoResolver, DefaultResolver};
use snow::types::{Cipher, Dh, Hash, Random};
use snow::{Builder, Error};

const PATTERN: &str = "Noise_NN_25519_ChaChaPoly_SHA256";

/// The size of either handshake message, apart from a tag: one public key.
pub const KEY_BYTES: usize = 32;
pub const TAG_BYTES: usize = 16;
/// The longest message that Noise allows.
pub const MESSAGE_BYTES: usize = 65535;

struct Source(Entropy);

impl Random for Source {
    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Error> {
        self.0.fill(bytes);
        Ok(())
    }
}

struct Resolver(Cell<Option<Entropy>>);

impl CryptoResolver for Resolver {
    fn resolve_rng(&self) -> Option<Box<dyn Random>> {
        Some(Box::new(Source(self.0.take()?)))
    }

    fn resolve_dh(&self, choice: &DHChoice) -> Option<Box<dyn Dh>> {
        DefaultResolver.resolve_dh(choice)
    }

    fn resolve_hash(&self, choice: &HashChoice) -> Option<Box<dyn Hash>> {
        DefaultResolver.resolve_hash(choice)
    }

    fn resolve_cipher(&self, choice: &CipherChoice) -> Option<Box<dyn Cipher>> {
        DefaultResolver.resolve_cipher(choice)
    }
}

pub fn builder<'a>(prologue: &'a [u8], entropy: &mut Entropy) -> Result<Builder<'a>, Error> {
    let resolver = Resolver(Cell::new(Some(entropy.fork())));
    Builder::with_resolver(PATTERN.parse()?, Box::new(resolver)).prologue(prologue)
}
