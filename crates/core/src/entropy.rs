//! The source of a replica's randomness.

use std::ops::Range;

use rand::rngs::{ChaCha20Rng, SysRng};
use rand::{Rng, RngExt, SeedableRng};

/// A cryptographic random generator that is passed in, so that a simulation can replay it.
///
/// It cannot be cloned, because two copies would make the same keys.
pub struct Entropy(ChaCha20Rng);

impl Entropy {
    /// A generator seeded by the platform.
    ///
    /// # Panics
    /// If the platform has no source of randomness.
    pub fn from_system() -> Self {
        Entropy(ChaCha20Rng::try_from_rng(&mut SysRng).expect("the system has no randomness"))
    }

    /// A generator that anyone who knows `seed` can predict: for tests and simulations only.
    pub fn dangerous_from_seed(seed: u64) -> Self {
        Entropy(ChaCha20Rng::seed_from_u64(seed))
    }

    /// A new generator, independent of this one's further output.
    pub fn fork(&mut self) -> Self {
        Entropy(ChaCha20Rng::from_seed(self.bytes()))
    }

    /// Fills `bytes`.
    pub fn fill(&mut self, bytes: &mut [u8]) {
        self.0.fill_bytes(bytes);
    }

    /// `N` random bytes.
    pub fn bytes<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.fill(&mut bytes);
        bytes
    }

    /// A number in `range`, or its start if it is empty.
    pub fn within(&mut self, range: Range<u64>) -> u64 {
        if range.is_empty() { range.start } else { self.0.random_range(range) }
    }
}
