//! An arena that its host can read and alter.

use std::sync::{Arc, Mutex, MutexGuard};

use recipe_core::store::Arena;

use crate::checks::shows_plaintext;
use crate::dice::Dice;

#[derive(Default)]
struct Memory {
    bytes: Vec<u8>,
    earlier: Vec<u8>,
    is_altered: bool,
    spoils_after_reads: bool,
    has_seen_plaintext: bool,
}

#[derive(Clone, Default)]
pub(crate) struct HostMemory(Arc<Mutex<Memory>>);

impl HostMemory {
    fn lock(&self) -> MutexGuard<'_, Memory> {
        self.0.lock().expect("nothing panics while it holds the memory")
    }

    pub fn is_altered(&self) -> bool {
        self.lock().is_altered
    }

    pub fn has_seen_plaintext(&self) -> bool {
        self.lock().has_seen_plaintext
    }

    pub fn change(&self, change: impl FnOnce(&mut [u8])) {
        let mut memory = self.lock();
        change(&mut memory.bytes);
        memory.is_altered = true;
    }

    pub fn spoil_after_reads(&self) {
        let mut memory = self.lock();
        (memory.spoils_after_reads, memory.is_altered) = (true, true);
    }

    /// Flips bits, swaps values, or puts back what it held the last time.
    pub fn alter(&self, dice: &mut Dice) {
        let earlier = {
            let memory = &mut *self.lock();
            std::mem::replace(&mut memory.earlier, memory.bytes.clone())
        };
        self.change(|bytes| match dice.below(3) {
            0 if !earlier.is_empty() => bytes[..earlier.len()].copy_from_slice(&earlier),
            1 if !bytes.is_empty() => bytes.rotate_left(16),
            _ => (0..bytes.len() / 64).for_each(|_| dice.flip_a_bit(bytes)),
        });
    }
}

impl Arena for HostMemory {
    fn grow(&self, bytes: u64) -> bool {
        self.lock().bytes.resize(bytes as usize, 0);
        true
    }

    fn read(&self, offset: u64, into: &mut [u8]) {
        let memory = &mut *self.lock();
        let stored = &mut memory.bytes[offset as usize..][..into.len()];
        into.copy_from_slice(stored);
        if memory.spoils_after_reads {
            stored.fill(0);
        }
    }

    fn write(&self, offset: u64, from: &[u8]) {
        let mut memory = self.lock();
        memory.has_seen_plaintext |= shows_plaintext(from);
        memory.bytes[offset as usize..][..from.len()].copy_from_slice(from);
    }
}
