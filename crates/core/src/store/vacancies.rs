//! The arena's free space.
//!
//! A freed slot waits for a value of its own size class, which makes overwriting cheap. Slots are
//! joined only when another size finds no room, so the arena does not grow with each change of sizes.

use std::collections::{BTreeMap, BTreeSet};

/// The most slots that one allocation joins, which keeps it to milliseconds.
const MOST_JOINS: u64 = 1 << 16;

#[derive(Default)]
pub(super) struct Vacancies {
    /// By size class.
    slots: Vec<Slots>,
    slot_count: usize,
    /// The length of each joined run, by its offset. No two touch.
    runs: BTreeMap<u64, u64>,
    /// The same runs, as lengths and offsets.
    runs_by_length: BTreeSet<(u64, u64)>,
}

#[derive(Default)]
struct Slots {
    bytes: u64,
    offsets: Vec<u64>,
}

/// The class and size of the slot for a value: multiples of 16, with eight classes per doubling.
#[inline]
pub(super) fn slot_for(len: u32) -> (usize, u64) {
    let last_byte = u64::from(len.saturating_sub(1));
    let shift = (last_byte | 0xff).ilog2() - 3;
    let steps = (last_byte >> shift) + 1;
    ((u64::from(shift - 4) * 8 + steps) as usize, steps << shift)
}

impl Vacancies {
    #[inline]
    pub fn free(&mut self, offset: u64, len: u32) {
        let (class, bytes) = slot_for(len);
        if self.slots.len() <= class {
            self.slots.resize_with(class + 1, Slots::default);
        }
        self.slots[class].bytes = bytes;
        self.slots[class].offsets.push(offset);
        self.slot_count += 1;
    }

    /// The offset of a slot for a value, if there is one.
    #[inline]
    pub fn take(&mut self, len: u32) -> Option<u64> {
        let (class, bytes) = slot_for(len);
        match self.slots.get_mut(class).and_then(|slots| slots.offsets.pop()) {
            Some(offset) => {
                self.slot_count -= 1;
                Some(offset)
            }
            None => self.carve(bytes),
        }
    }

    /// Cuts a slot from the shortest run that has room. The work is in proportion to its size.
    #[inline(never)]
    fn carve(&mut self, bytes: u64) -> Option<u64> {
        let fitting = |all: &Self| all.runs_by_length.range((bytes, 0)..).next().copied();
        let (length, offset) = fitting(self).or_else(|| {
            self.join((4 + bytes / 4).min(MOST_JOINS) as usize);
            fitting(self)
        })?;
        self.remove_run(offset, length);
        if length > bytes {
            self.add_run(offset + bytes, length - bytes);
        }
        Some(offset)
    }

    /// Moves up to `most` slots into runs, the largest first.
    pub fn join(&mut self, most: usize) {
        let (mut class, rest) = (self.slots.len(), self.slot_count.saturating_sub(most));
        while self.slot_count > rest {
            let Some(mut start) = self.slots[class - 1].offsets.pop() else {
                class -= 1;
                continue;
            };
            self.slot_count -= 1;
            let mut end = start + self.slots[class - 1].bytes;
            if let Some((&offset, &length)) = self.runs.range(..start).next_back()
                && offset + length == start
            {
                self.remove_run(offset, length);
                start = offset;
            }
            if let Some(&length) = self.runs.get(&end) {
                self.remove_run(end, length);
                end += length;
            }
            self.add_run(start, end - start);
        }
    }

    /// The bytes in joined runs of at least this length.
    pub fn bytes_in_runs_of(&self, length: u64) -> u64 {
        self.runs_by_length.range((length, 0)..).map(|&(length, _)| length).sum()
    }

    fn add_run(&mut self, offset: u64, length: u64) {
        self.runs.insert(offset, length);
        self.runs_by_length.insert((length, offset));
    }

    fn remove_run(&mut self, offset: u64, length: u64) {
        self.runs.remove(&offset);
        self.runs_by_length.remove(&(length, offset));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_class_has_one_size_that_fits_with_little_waste() {
        let mut sizes = BTreeMap::new();
        for len in (0..70_000).chain([1 << 20, (1 << 20) + 1, 512 << 20]) {
            let (class, bytes) = slot_for(len);
            let len = u64::from(len);
            assert!(bytes >= len && bytes % 16 == 0 && bytes <= len + 16.max(len / 8));
            assert_eq!(*sizes.entry(class).or_insert(bytes), bytes);
        }
    }

    #[test]
    fn space_that_one_size_freed_serves_every_other_and_is_never_given_twice() {
        const FILL: u64 = 1 << 20;
        let (mut vacancies, mut end) = (Vacancies::default(), 0);
        for len in [100, 16, 3000, 48, 70_000, 256, 20_000, 700, 100] {
            let bytes = slot_for(len).1;
            let mut offsets: Vec<_> = (0..FILL / bytes)
                .map(|_| {
                    vacancies.take(len).unwrap_or_else(|| {
                        end += bytes;
                        end - bytes
                    })
                })
                .collect();
            offsets.sort_unstable();
            assert!(offsets.windows(2).all(|pair| pair[0] + bytes <= pair[1]));
            assert!(offsets[offsets.len() - 1] + bytes <= end);
            offsets.sort_by_key(|offset| offset.wrapping_mul(0x9e37_79b9_7f4a_7c15));
            offsets.into_iter().for_each(|offset| vacancies.free(offset, len));
        }
        assert!(end < 2 * FILL, "{end}");
    }
}
