//! The random choices of a simulation.

use std::ops::Range;
use std::time::Duration;

use recipe_core::Entropy;

pub(crate) struct Dice(pub Entropy);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Dice(Entropy::dangerous_from_seed(seed))
    }

    pub fn fork(&mut self) -> Self {
        Dice(self.0.fork())
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.within(0..bound as u64) as usize
    }

    pub fn percent(&mut self, chance: u32) -> bool {
        chance > 0 && self.below(100) < chance as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn choose<T>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        let mut choices: Vec<_> = choices.into_iter().collect();
        (!choices.is_empty()).then(|| choices.swap_remove(self.below(choices.len())))
    }

    pub fn millis(&mut self, range: Range<u64>) -> Duration {
        Duration::from_micros(self.0.within(range.start * 1000..range.end * 1000))
    }

    pub fn up_to(&mut self, longest: Duration) -> Duration {
        Duration::from_micros(self.0.within(0..longest.as_micros() as u64))
    }

    pub fn flip_a_bit(&mut self, bytes: &mut [u8]) {
        let place = self.below(bytes.len());
        if let Some(byte) = bytes.get_mut(place) {
            *byte ^= 1 << self.below(8);
        }
    }
}
