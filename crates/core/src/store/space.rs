//! Hands out the arena's space, and takes it back once no snapshot can read it.

#[cfg(not(feature = "loom"))]
use std::sync::Arc;
use std::sync::mpsc;

#[cfg(feature = "loom")]
use loom::sync::Arc;

use super::Arena;
use super::vacancies::{Vacancies, slot_for};

/// The arena is asked for more in steps of this size.
const GROWTH_BYTES: u64 = 4096;

/// The space of one sealed piece of a value.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub offset: u64,
    pub len: u32,
    /// Tells which snapshots came after it.
    pub nonce: u64,
}

/// The books of the arena. They stay in trusted memory.
pub(super) struct Space {
    end: u64,
    usable: u64,
    pub vacancies: Vacancies,
    /// Oldest first.
    pins: Vec<Pin>,
    abandoned: (mpsc::Sender<Vec<Slot>>, mpsc::Receiver<Vec<Slot>>),
}

/// A snapshot keeps this. Dropping it is all that a reader ever tells the writer.
pub(super) type Hold = Arc<()>;

/// One snapshot's hold on the values that were sealed before it.
struct Pin {
    holder: Hold,
    below_nonce: u64,
    retired: Vec<Slot>,
}

impl Space {
    pub fn new() -> Self {
        Space {
            end: 0,
            usable: 0,
            vacancies: Vacancies::default(),
            pins: Vec::new(),
            abandoned: mpsc::channel(),
        }
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn allocate(&mut self, len: u32, arena: &dyn Arena) -> Option<u64> {
        if let Some(offset) = self.vacancies.take(len) {
            return Some(offset);
        }
        let (offset, end) = (self.end, self.end + slot_for(len).1);
        if end > self.usable {
            let usable = end.next_multiple_of(GROWTH_BYTES);
            self.usable = arena.grow(usable).then_some(usable)?;
        }
        self.end = end;
        Some(offset)
    }

    /// Takes back the space of a value that the store no longer holds.
    pub fn retire(&mut self, value: Slot) {
        self.retire_under(self.pins.len(), value);
    }

    /// Frees `value`, unless one of the oldest `pins` snapshots may hold it.
    fn retire_under(&mut self, pins: usize, value: Slot) {
        if let Some(pin) = self.pins[..pins].last_mut().filter(|pin| value.nonce < pin.below_nonce)
        {
            return pin.retired.push(value);
        }
        self.vacancies.free(value.offset, value.len);
    }

    pub fn pin(&mut self, below_nonce: u64) -> Hold {
        self.reclaim();
        let holder = Arc::new(());
        self.pins.push(Pin { holder: holder.clone(), below_nonce, retired: Vec::new() });
        holder
    }

    /// Where to send values that were sealed but will never join the store.
    pub fn abandonment(&self) -> mpsc::Sender<Vec<Slot>> {
        self.abandoned.0.clone()
    }

    /// Takes back what dropped snapshots and stagings held.
    pub fn reclaim(&mut self) {
        while let Ok(values) = self.abandoned.1.try_recv() {
            values.into_iter().for_each(|value| self.retire_under(0, value));
        }
        for place in (0..self.pins.len()).rev() {
            // Unlike a count, `get_mut` orders the reader's last read before our next write.
            if Arc::get_mut(&mut self.pins[place].holder).is_some() {
                // Later snapshots never saw these values, but earlier ones may have.
                let retired = self.pins.remove(place).retired;
                retired.into_iter().for_each(|value| self.retire_under(place, value));
            }
        }
    }
}
