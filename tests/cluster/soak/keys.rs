//! Choosing operations so that each key's history stays short enough to check.

use recipe_core::Entropy;
use recipe_sim::{Op, Outcome};

/// How many keys are being written at a time.
const LANES: usize = 4;
const WRITES_PER_KEY: usize = 100;
/// Each doubles the search for an order.
const DOUBTS_PER_KEY: usize = 4;

pub struct Keys {
    /// Registers have neither INCR nor an atomic DEL.
    has_order: bool,
    all: Vec<Key>,
    lanes: [usize; LANES],
}

#[derive(Clone, Default)]
struct Key {
    writes: usize,
    /// Writes that are under way, or whose outcome is unknown.
    doubts: usize,
}

impl Keys {
    pub fn new(has_order: bool) -> Self {
        let (all, lanes) = (vec![Key::default(); LANES], std::array::from_fn(|lane| lane));
        Keys { has_order, all, lanes }
    }

    /// An operation, and the number of its key. Clients meet on one key in each `beat`.
    pub fn draw(&mut self, beat: usize, dice: &mut Entropy) -> (usize, Op) {
        let (lane, roll) = (beat % LANES, dice.within(0..10));
        let read = |number| (number, Op::Get(name(number)));
        match roll {
            // What was written long ago has to outlast every fault since.
            0 => return read(dice.within(0..self.all.len() as u64) as usize),
            1..5 => return read(self.lanes[lane]),
            _ => {}
        }
        let Key { writes, doubts } = self.all[self.lanes[lane]];
        if writes == WRITES_PER_KEY || doubts == DOUBTS_PER_KEY {
            self.lanes[lane] = self.all.len();
            self.all.push(Key::default());
        }
        let number = self.lanes[lane];
        let key = &mut self.all[number];
        (key.writes, key.doubts) = (key.writes + 1, key.doubts + 1);
        let write = match self.has_order {
            true if lane == 0 => Op::Incr(name(number)),
            true if lane == 1 && roll == 5 => Op::Del(name(number)),
            _ => Op::Set(name(number), format!("value-{}", key.writes)),
        };
        (number, write)
    }

    pub fn note_write(&mut self, number: usize, outcome: &Outcome) {
        self.all[number].doubts -= usize::from(*outcome != Outcome::Unknown);
    }

    pub fn read_of_each(&self) -> Vec<Op> {
        (0..self.all.len()).map(|number| Op::Get(name(number))).collect()
    }
}

fn name(number: usize) -> String {
    format!("key-{number}")
}
