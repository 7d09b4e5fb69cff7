//! The replies that one session may still ask for.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

const ENTRY_BYTES: usize = size_of::<(u64, u64)>();
/// Buffers as small as this are not worth shrinking.
const SPARE_BYTES: usize = 256;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct KeptReplies {
    /// Each command's number, and where its reply starts among all that were ever kept.
    entries: VecDeque<(u64, u64)>,
    bytes: VecDeque<u8>,
    forgotten_bytes: u64,
}

impl KeptReplies {
    pub fn weight(&self) -> usize {
        self.bytes.len() + ENTRY_BYTES * self.entries.len()
    }

    fn start_of(&self, entry: usize) -> usize {
        let start = self.entries.get(entry);
        start.map_or(self.bytes.len(), |&(_, start)| {
            start.wrapping_sub(self.forgotten_bytes) as usize
        })
    }

    /// Whether its entries divide its bytes, which a copy that was read has to show.
    pub fn is_consistent(&self) -> bool {
        self.start_of(0) == 0 && (0..=self.entries.len()).map(|it| self.start_of(it)).is_sorted()
    }

    fn forget_first(&mut self, count: usize) {
        let length = self.start_of(count);
        self.entries.drain(..count);
        self.bytes.drain(..length);
        self.forgotten_bytes = self.forgotten_bytes.wrapping_add(length as u64);
        // Memory follows the weight, by which the table is bounded.
        let (length, count) = (self.bytes.len(), self.entries.len());
        if self.bytes.capacity() + ENTRY_BYTES * self.entries.capacity()
            > 4 * self.weight() + SPARE_BYTES
        {
            self.bytes.shrink_to(2 * length);
            self.entries.shrink_to(2 * count);
        }
    }

    pub fn forget_before(&mut self, number: u64) {
        if self.entries.front().is_some_and(|&(first, _)| first < number) {
            self.forget_first(self.entries.partition_point(|&(kept, _)| kept < number));
        }
    }

    /// Keeps the reply to a later command than any so far. Returns how many did not fit.
    pub fn keep(&mut self, number: u64, reply: &[u8], max_weight: usize) -> u64 {
        let Some(room) = max_weight.checked_sub(reply.len() + ENTRY_BYTES) else { return 1 };
        let mut evicted = 0;
        while self.weight() > room {
            self.forget_first(1);
            evicted += 1;
        }
        self.entries
            .push_back((number, self.forgotten_bytes.wrapping_add(self.bytes.len() as u64)));
        self.bytes.extend(reply);
        evicted
    }

    /// Appends a command's reply to `out`, if it is kept.
    pub fn recall(&self, number: u64, out: &mut Vec<u8>) -> bool {
        let found = self.entries.binary_search_by_key(&number, |&(kept, _)| kept);
        found
            .map(|at| out.extend(self.bytes.range(self.start_of(at)..self.start_of(at + 1))))
            .is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_that_do_not_lie_within_their_bytes_are_inconsistent() {
        for (starts, is_consistent) in [
            (&[10, 12, 14][..], true),
            (&[], false),
            (&[9], false),
            (&[11], false),
            (&[10, 13, 12], false),
            (&[10, 15], false),
        ] {
            let entries = (0..).zip(starts.iter().copied()).collect();
            let kept = KeptReplies { entries, bytes: [0; 4].into(), forgotten_bytes: 10 };
            assert_eq!(kept.is_consistent(), is_consistent, "{starts:?}");
        }
    }
}
